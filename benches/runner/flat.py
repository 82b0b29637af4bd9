"""Compares a late turn of a thread, or a late call of a run, with an early one."""

import json
import subprocess
import sys
from dataclasses import dataclass

from runner import programs
from runner.markdown import figure, table

# Each part, and what its cases are compared with.
BASELINES = {"threads": "turn 20", "outside": "call 100"}
# A late one may take this many times as long as an early one, by the median and by the mean.
MAX_SLOWDOWN = 2
# A process that is new to a thread has to read what it sends: here, fifty times as much.
UNBOUNDED = {"late_turn_cold"}


@dataclass(frozen=True)
class Summary:
    median_s: float
    mean_s: float
    mean_cpu_s: float
    messages: int


def compare(program: str, name: str, size: int) -> tuple[Summary, Summary]:
    print(f"timing {name}", file=sys.stderr)
    with programs.scratch() as folder:
        trial = json.loads(subprocess.check_output([program, name, str(size), folder]))
    return Summary(**trial["comparison"]["early"]), Summary(**trial["comparison"]["late"])


def report(program: str, part: str, only: list[str] | None, is_small: bool) -> list[str]:
    """Print the table, and return the cases that miss the target."""
    rows, faults = [], []
    for case in json.loads(subprocess.check_output([program])):
        name = case["name"]
        if case["module"] != part or (only and name not in only):
            continue
        size = case["size"] // (10 if is_small else 1)
        early, late = compare(program, name, size)
        ratios = [late.median_s / early.median_s, late.mean_s / early.mean_s]
        if max(ratios) > MAX_SLOWDOWN and name not in UNBOUNDED:
            faults.append(f"{name}: a late one takes {max(ratios):.1f} times as long")
        ratios.append(late.mean_cpu_s / early.mean_cpu_s)
        sizes = [f"{size:,}", f"{late.messages:,}"]
        rows.append([case["title"], *sizes, *(f"{figure(ratio)}×" for ratio in ratios)])
        times = f"{figure(early.median_s * 1e3)} ms early, {figure(late.median_s * 1e3)} ms late"
        print(f"the median is {times}", file=sys.stderr)
    table([f"Beside {BASELINES[part]}", "N", "Messages sent", "Median", "Mean", "Mean CPU"], rows)
    return faults
