"""Times live runs that wait for their model, and decisions from another process among them."""

import statistics
import sys
from contextlib import ExitStack
from dataclasses import replace

from runner import programs, samples, servers
from runner.markdown import figure, table
from runner.workloads import Workload

# The share of one core that all the waiting runs may use.
MAX_LOAD = 0.02
MAX_DELAY_MS = 25
WORK = Workload("live", (), limit_s=120, agents=10_000, calls=100, seconds=10)


def report(program: str, small: bool) -> list[str]:
    """Print the table, and return the targets that are missed."""
    work = replace(WORK.small(), seconds=1) if small else WORK
    rows, faults = [], []
    for store in ["SQLite", "PostgreSQL"]:
        print(f"timing live runs on {store}", file=sys.stderr)
        with programs.scratch() as folder, ExitStack() as started:
            url = started.enter_context(servers.postgres()) if store == "PostgreSQL" else None
            job = work.job(db=f"{folder}/db", postgres=url)
            measured, _ = samples.run([program, job], work.limit_s)
        load, delays = measured["load"], measured["delays_ms"]
        median, late = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
        rows.append([store, *map(figure, [load * 100, median, late, max(delays)])])
        if load >= MAX_LOAD:
            faults.append(f"waiting on {store}: {load:.1%} of a core")
        if late >= MAX_DELAY_MS:
            faults.append(f"a decision on {store}: {late:.0f} ms at the 95th percentile")
    title = f"{work.agents:,} runs wait for their model"
    table([title, "% of a core", "A decision, median ms", "p95 ms", "Worst ms"], rows)
    return faults
