"""Compares a turn late in a thread, or in a full store, with an early one."""

import json
import subprocess
import sys
from dataclasses import dataclass

from runner import programs
from runner.markdown import figure, table

# A late turn may take this many times as long as an early one, by the median and by the mean.
MAX_SLOWDOWN = 2
# A process that is new to a thread has to read what it sends: here, fifty times as much.
UNBOUNDED = {"late_turn_cold"}


@dataclass(frozen=True)
class Turns:
    median_s: float
    mean_s: float
    mean_cpu_s: float
    messages: int


def compare(program: str, name: str, size: int) -> tuple[Turns, Turns]:
    print(f"timing {name}", file=sys.stderr)
    with programs.scratch() as folder:
        trial = json.loads(subprocess.check_output([program, name, str(size), folder]))
    return Turns(**trial["comparison"]["early"]), Turns(**trial["comparison"]["late"])


def report(allocator: str, only: list[str] | None) -> list[str]:
    """Print the table, and return the cases that miss the target."""
    program = programs.korch_bench("korch-bench-wide", allocator)
    rows, faults = [], []
    for case in json.loads(subprocess.check_output([program])):
        name = case["name"]
        if case["module"] != "threads" or (only and name not in only):
            continue
        early, late = compare(program, name, case["size"])
        ratios = [late.median_s / early.median_s, late.mean_s / early.mean_s]
        if max(ratios) > MAX_SLOWDOWN and name not in UNBOUNDED:
            faults.append(f"{name}: a turn takes {max(ratios):.1f} times as long as an early one")
        ratios.append(late.mean_cpu_s / early.mean_cpu_s)
        sizes = [f"{case['size']:,}", f"{late.messages:,}"]
        rows.append([case["title"], *sizes, *(f"{figure(ratio)}×" for ratio in ratios)])
        times = f"{figure(early.median_s * 1e3)} ms early, {figure(late.median_s * 1e3)} ms late"
        print(f"the median turn takes {times}", file=sys.stderr)
    table(["Beside turn 20", "N", "Messages sent", "Median", "Mean", "Mean CPU"], rows)
    return faults
