"""Times a supervisor on a store full of sleeping runs: idle, as a crowd falls due, and on time."""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from runner import programs
from runner.markdown import figure, table
from runner.wide import Trial, library_trial

# An idle supervisor may use this share of one core.
MAX_IDLE_LOAD = 0.01
# Sleepers may double its CPU time, and add what two processes differ by anyway.
MAX_IDLE_GROWTH, IDLE_NOISE_S = 2, 0.01
# The larger crowd may need this many times the memory of the smaller.
MAX_MEMORY_GROWTH = 1.5
# A supervisor looks every 250 ms.
MAX_MEDIAN_LATE_MS, MAX_LATE_MS = 250, 1000


@dataclass(frozen=True)
class Sizes:
    sleepers: int
    idle_ms: int
    # Each is above the 256 runs that a supervisor drives at once.
    crowds: tuple[int, int]
    timers: int


FULL = Sizes(sleepers=1_000_000, idle_ms=30_000, crowds=(1_000, 10_000), timers=100)
SMALL = Sizes(sleepers=10_000, idle_ms=2_000, crowds=(600, 1_800), timers=20)


@dataclass(frozen=True)
class Store:
    """A folder whose store lasts from case to case, each of which is a new process."""

    program: str
    folder: Path

    def time(self, name: str, size: int) -> Trial:
        print(f"timing {name} at {size:,}", file=sys.stderr)
        return library_trial(self.program, name, size, self.folder)


def row(title: str, trial: Trial) -> list[str]:
    return [title, *map(figure, [trial.wall_s, trial.cpu_s * 1e3, trial.peak_rss_kib / 1024])]


def idle_faults(empty: Trial, full: Trial) -> list[str]:
    most = min(full.wall_s * MAX_IDLE_LOAD, empty.cpu_s * MAX_IDLE_GROWTH + IDLE_NOISE_S)
    fault = f"idle: {full.cpu_s * 1e3:.0f} ms of CPU, where the target is {most * 1e3:.0f}"
    return [fault] if full.cpu_s > most else []


def crowd_faults(name: str, small: Trial, large: Trial) -> list[str]:
    growth = large.peak_rss_kib / small.peak_rss_kib
    fault = f"{name}: {large.size:,} runs need {growth:.1f} times the memory of {small.size:,}"
    return [fault] if growth > MAX_MEMORY_GROWTH else []


def report(program: str, sizes: Sizes) -> list[str]:
    """Print the tables, and return the targets that are missed."""
    with programs.scratch() as folder:
        store = Store(program, Path(folder))
        empty = store.time("idle", sizes.idle_ms)
        store.time("fill", sizes.sleepers)
        full = store.time("idle", sizes.idle_ms)
        rows = [row("Idle, on an empty store", empty), row("Idle", full)]
        faults = idle_faults(empty, full)
        for name, who in [("due", "one supervisor"), ("due_shared", "two supervisors")]:
            small, large = (store.time(name, size) for size in sizes.crowds)
            for crowd in small, large:
                rows.append(row(f"{crowd.size:,} fall due, {who}", crowd))
                print(f"{who} woke {crowd.note} runs", file=sys.stderr)
            faults += crowd_faults(name, small, large)
        late_ms = store.time("timers", sizes.timers).late_ms
    table([f"Among {sizes.sleepers:,} sleeping runs", "Seconds", "CPU ms", "MiB"], rows)

    median, worst = statistics.median(late_ms), max(late_ms)
    if median > MAX_MEDIAN_LATE_MS or worst > MAX_LATE_MS:
        faults.append(f"timers: {median:.0f} ms late by the median, and {worst} ms at worst")
    lateness = [f"{sizes.timers} timers, one at a time", figure(median), figure(worst)]
    table(["From a timer's end to its run's", "Median ms", "Worst ms"], [lateness])
    return faults
