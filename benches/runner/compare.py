"""Times korch beside its peers, and prints the medians."""

import statistics
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner import programs, targets
from runner.markdown import figure, table
from runner.samples import HELPERS, NotFinished, sample
from runner.targets import FLOORS
from runner.workloads import WORKLOADS, Metrics, Workload

# The limit of one sample once the slow peers take part.
SLOW_LIMIT_S = 1200


@dataclass(frozen=True)
class Choice:
    """What the command line asks for."""

    peers: list[str]
    allocators: list[str]
    only: list[str] | None
    samples: int | None
    slow_peers: bool
    small: bool
    korch_bench: Path | None

    def workloads(self) -> dict[str, Workload]:
        names = [name for name in WORKLOADS if not self.only or name in self.only]
        return {name: self.adjust(WORKLOADS[name]) for name in names}

    def adjust(self, work: Workload) -> Workload:
        if self.slow_peers:
            work = replace(work, peers=work.peers + work.slow_peers, limit_s=SLOW_LIMIT_S)
        peers = tuple(peer for peer in work.peers if peer in self.peers)
        work = replace(work, peers=peers, samples=self.samples or work.samples)
        return work.small() if self.small else work


@dataclass
class Series:
    """The samples of one program on one workload. They end if one passes a limit."""

    command: list[str]
    samples: list[Metrics] = field(default_factory=list)
    limit: str = ""

    def add_sample(self, work: Workload) -> None:
        try:
            if not self.limit:
                self.samples.append(sample(self.command, work))
        except NotFinished as limit:
            self.limit = str(limit)

    def medians(self) -> Metrics:
        units = [] if self.limit else list(self.samples[0])
        return {unit: statistics.median(one[unit] for one in self.samples) for unit in units}

    def show(self, unit: str) -> str:
        medians = self.medians()
        return figure(medians[unit]) if unit in medians else self.limit


# By workload, then by program and allocator. A Python peer has one series under every allocator.
Results = dict[str, dict[tuple[str, str], Series]]


def prepare(work: Workload, choice: Choice) -> dict[tuple[str, str], Series]:
    by_command: dict[str, Series] = {}
    series = {}
    # Built now, so that no build runs between samples.
    for helper in HELPERS.get(work.kind, []):
        programs.helper(helper)
    for allocator in choice.allocators:
        ours = programs.korch_side(work.kind, allocator, choice.korch_bench)
        theirs = {
            name: programs.peer(name, work.kind, allocator, work.on_postgres) for name in work.peers
        }
        for name, command in ({"korch": ours} | theirs).items():
            series[name, allocator] = by_command.setdefault(command[-1], Series(command))
    return series


def distinct(series: list[Series]) -> list[Series]:
    return list({id(one): one for one in series}.values())


def print_figures(results: Results) -> None:
    timed = {name for series in results.values() for name, _ in series}
    peers = [name for name in programs.PEERS if name in timed and name not in FLOORS]
    columns = [["korch"], *([peer] for peer in peers), FLOORS]
    rows = []
    for workload, series in results.items():
        units = dict.fromkeys(unit for one in series.values() for unit in one.medians())
        for unit in units or ["unfinished"]:
            cells = ([s for (name, _), s in series.items() if name in names] for names in columns)
            shown = [" / ".join(one.show(unit) for one in distinct(cell)) for cell in cells]
            rows.append([f"`{workload}`, {unit}", *shown])
    table(["Workload", "korch", *peers, "No framework"], rows)


def take_samples(name: str, work: Workload, series: dict[tuple[str, str], Series]) -> None:
    print(f"timing {name}", end="", file=sys.stderr, flush=True)
    start = time.monotonic()
    # In turn, so that a busy moment of the machine hits all alike.
    for one in distinct(list(series.values())) * work.samples:
        one.add_sample(work)
    print(f": {time.monotonic() - start:.0f} s", file=sys.stderr)


def report(choice: Choice) -> list[str]:
    """Print the tables, and return the targets that were missed."""
    chosen = choice.workloads()
    results = {name: prepare(work, choice) for name, work in chosen.items()}
    for name, work in chosen.items():
        take_samples(name, work, results[name])
    print_figures(results)
    missed = {}
    # The targets are for the full sizes.
    for allocator in [] if choice.small else choice.allocators:
        medians = {
            workload: {name: one.medians() for (name, on), one in series.items() if on == allocator}
            for workload, series in results.items()
        }
        missed[allocator] = targets.check(medians, allocator)
    return missed.get("mimalloc", [])
