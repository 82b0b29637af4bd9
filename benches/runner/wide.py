"""Times each feature at a size and at a tenth of it, to show how its cost grows."""

import functools
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from runner import programs
from runner.markdown import figure, table

# Ten times the job may cost this many times as much: the smaller one has the processor's caches.
MOST_GROWTH = 25
# Each follow-up takes over the whole history, so a chat's job is the square of its length.
SQUARED = {"chat", "stored_chat", "chat_lines"}
# No new sample starts once a case has taken this long at one size.
PATIENCE_S = 2
# The modules whose cases have tables and targets of their own.
OWN_TABLES = {"threads", "outside", "waits"}


@dataclass(frozen=True)
class Trial:
    size: int
    wall_s: float
    cpu_s: float
    peak_rss_kib: int
    note: str = ""
    late_ms: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    title: str
    run: Callable[[int, Path], Trial]


def library_trial(program: str, name: str, size: int, folder: Path) -> Trial:
    command = [program, name, str(size), str(folder)]
    return Trial(**json.loads(subprocess.check_output(command)))


def cases(program: str) -> list[Case]:
    return [
        Case(**case, run=functools.partial(library_trial, program, case["name"]))
        for case in json.loads(subprocess.check_output([program]))
        if case.pop("module") not in OWN_TABLES
    ]


def best(case: Case, size: int, repeat: int) -> Trial:
    trials: list[Trial] = []
    stop = time.monotonic() + PATIENCE_S
    while not trials or (len(trials) < repeat and time.monotonic() < stop):
        with programs.scratch() as folder:
            trials.append(case.run(size, Path(folder)))
    return min(trials, key=lambda trial: trial.wall_s)


def report(every: list[Case], heading: str, only: list[str] | None, repeat: int) -> list[str]:
    """Print the table, and return the cases that grow too fast."""
    rows, faults = [], []
    for case in (case for case in every if not only or case.name in only):
        print(f"timing {case.name}", file=sys.stderr)
        small, large = (best(case, size, repeat) for size in (case.size // 10, case.size))
        growth = max(large.cpu_s / small.cpu_s, large.peak_rss_kib / small.peak_rss_kib)
        if growth > MOST_GROWTH * (10 if case.name in SQUARED else 1):
            faults.append(f"{case.name}: ten times the job costs {growth:.0f} times as much")
        note = large.note and f": {large.note}"
        times = [figure(trial.wall_s * 1e3) for trial in (small, large)]
        memory = [figure(trial.peak_rss_kib / 1024) for trial in (small, large)]
        rows.append([case.title + note, f"{case.size:,}", *times, *memory])
    table([heading, "N", "ms at N/10", "ms at N", "MiB at N/10", "MiB at N"], rows)
    return faults
