"""Times korch beside its peers, and holds the ratios against the targets."""

import sys
import time
from dataclasses import dataclass, field

from runner import programs
from runner.markdown import figure, table
from runner.workloads import WORKLOADS, Metrics, NotFinished, Workload, sample

# No new sample of a program starts once its samples have taken this long.
PATIENCE_S = 4
# A start takes 2 ms, so one wake-up of the machine can double it. It is sampled more often.
STARTS_PER_SAMPLE = 10

# How many times as good korch must be on mimalloc: as the best framework, or as the floor named.
TARGETS: list[tuple[str, str, str | None, float]] = [
    ("react", "µs/turn", None, 5),
    ("long_200", "µs/turn", None, 25),
    ("long_2000", "µs/turn", None, 250),
    ("react_http", "CPU µs/turn", None, 2),
    ("long_200_http", "CPU µs/turn", None, 2),
    ("fanout_10000", "ms", None, 4),
    ("fanout_10000", "MiB", None, 10),
    ("fanout_100000", "ms", "bare", 1 / 8),
    ("fanout_100000", "MiB", "bare", 1 / 12),
    ("durable_200", "µs/turn", None, 2.5),
    ("durable_200_normal", "µs/turn", None, 5),
    ("mcp_stdio", "µs/call", "rmcp", 0.8),
    ("mcp_stdio_64", "µs/call", "rmcp", 0.8),
    ("cold_start", "ms", None, 0.8),
]
FLOORS = ["bare", "rmcp"]
# The most that a turn of `long_2000` may take, in turns of `long_200`.
FLATNESS = 1.5


@dataclass
class Series:
    """The samples of one program on one workload."""

    command: list[str]
    best: Metrics = field(default_factory=dict)
    spent_s: float = 0
    limit: str = ""

    def add_sample(self, work: Workload) -> None:
        start = time.monotonic()
        try:
            for unit, value in sample(self.command, work).items():
                self.best[unit] = min(value, self.best.get(unit, value))
        except NotFinished as limit:
            self.limit = str(limit)
        self.spent_s += time.monotonic() - start

    def show(self, unit: str) -> str:
        return figure(self.best[unit]) if self.best else self.limit


# By workload, then by program and allocator. A Python peer has one series under every allocator.
Results = dict[str, dict[tuple[str, str], Series]]


def prepare(
    work: Workload, peers: list[str], allocators: list[str]
) -> dict[tuple[str, str], Series]:
    by_command: dict[str, Series] = {}
    series = {}
    for name in ["korch", *(peer for peer in work.peers if peer in peers)]:
        for allocator in allocators:
            command = programs.command(name, allocator, work.kind)
            series[name, allocator] = by_command.setdefault(command[-1], Series(command))
    return series


def distinct(series: list[Series]) -> list[Series]:
    return list({id(one): one for one in series}.values())


def print_figures(results: Results, peers: list[str]) -> None:
    columns = [["korch"], *([peer] for peer in peers if peer not in FLOORS), FLOORS]
    rows = []
    for workload, series in results.items():
        for unit in WORKLOADS[workload].metrics(0, 0, 0, 0):
            cells = ([s for (name, _), s in series.items() if name in names] for names in columns)
            shown = [" / ".join(one.show(unit) for one in distinct(cell)) for cell in cells]
            rows.append([f"`{workload}`, {unit}", *shown])
    table(["Workload", *(names[0] for names in columns[:-1]), "No framework"], rows)


def check_targets(results: Results, allocators: list[str]) -> list[str]:
    rows, missed = [], []
    for workload, unit, floor, wanted in TARGETS:
        cells = []
        for allocator in allocators:
            series = results.get(workload, {}).items()
            best = {name: s.best[unit] for (name, on), s in series if on == allocator and s.best}
            ours = best.pop("korch", float("inf"))
            rivals = [name for name in best if (name == floor if floor else name not in FLOORS)]
            if rivals:
                rival = min(rivals, key=best.__getitem__)
                cells.append(f"{figure(best[rival] / ours)}× {rival}")
                if allocator == "mimalloc" and best[rival] / ours < wanted:
                    missed.append(
                        f"{workload}, {unit}: {cells[-1]}, and the target is {wanted:.3g}×"
                    )
        if cells:
            rows.append([f"`{workload}`, {unit}", f"{wanted:.3g}×", *cells])
    table(["korch is this many times as good", "Target", *(f"On {on}" for on in allocators)], rows)
    if "long_200" in results and "long_2000" in results:
        short, long = (results[name]["korch", allocators[0]] for name in ("long_200", "long_2000"))
        if long.best["µs/turn"] > FLATNESS * short.best["µs/turn"]:
            missed.append(f"a turn of long_2000 takes over {FLATNESS} times one of long_200")
    return missed


def report(
    peers: list[str], allocators: list[str], only: list[str] | None, repeat: int
) -> list[str]:
    """Print the tables, and return the targets that were missed."""
    chosen = {name: work for name, work in WORKLOADS.items() if not only or name in only}
    results = {name: prepare(work, peers, allocators) for name, work in chosen.items()}
    for name, work in chosen.items():
        print(f"timing {name}", file=sys.stderr)
        samples = repeat * (STARTS_PER_SAMPLE if work.kind == "cold" else 1)
        # In turn, so that a busy moment of the machine hits all alike.
        for series in distinct(list(results[name].values())) * samples:
            if series.spent_s < PATIENCE_S:
                series.add_sample(work)
    print_figures(results, peers)
    return check_targets(results, allocators)
