"""How many times as good as its peers korch must be, and whether it is."""

from runner.markdown import figure, table
from runner.workloads import FIRST_DELTA, Metrics

FLOORS = ["bare", "rmcp"]
BEST = "the best peer"
# The workload, the unit, a rival and the ratio to it. Runs with no store are held to the fastest
# peers that can store them, and the best of all is shown beside that.
TARGETS: list[tuple[str, str, str, float]] = [
    ("react", "µs/turn", "adk-rust", 5),
    ("long_200", "µs/turn", "adk-rust", 25),
    ("long_2000", "µs/turn", "LangGraph", 250),
    ("react_http", "CPU µs/turn", "adk-rust", 2),
    ("long_200_http", "CPU µs/turn", "adk-rust", 4),
    ("fanout_10000", "ms", "adk-rust", 4),
    ("fanout_10000", "MiB", "adk-rust", 10),
    ("fanout_100000", "ms", "bare", 1 / 8),
    ("fanout_100000", "MiB", "bare", 1 / 12),
    ("durable_200", "µs/turn", BEST, 2.5),
    ("durable_200_normal", "µs/turn", BEST, 5),
    ("chat_100", "ms/turn", BEST, 5),
    ("chat_1000", "ms/turn", BEST, 20),
    ("chats_sqlite", "µs/turn", BEST, 10),
    ("chats_postgres", "µs/turn", BEST, 3),
    ("served", "CPU ms/turn", BEST, 10),
    ("served", FIRST_DELTA, BEST, 10),
    ("mcp_stdio", "µs/call", "rmcp", 0.8),
    ("mcp_stdio_64", "µs/call", "rmcp", 0.8),
    ("cold_start", "ms", "adk-rust", 0.8),
]
# The most that a turn of `long_2000` may take, in turns of `long_200`.
FLATNESS = 1.5

# By workload, then by program. One that passed a limit has no metrics.
Medians = dict[str, dict[str, Metrics]]


def compared(figures: dict[str, float], rival: str) -> str:
    return f"{figure(figures[rival] / figures['korch'])}× {rival}" if rival in figures else ""


def check(medians: Medians, allocator: str) -> list[str]:
    """Print the ratios on one allocator, and return the targets that were missed."""
    ours = {workload: programs["korch"] for workload, programs in medians.items()}
    missed = [f"{workload}: korch passed a limit" for workload in ours if not ours[workload]]
    rows = []
    for workload, unit, wanted, times in (target for target in TARGETS if ours.get(target[0])):
        figures = {name: its[unit] for name, its in medians[workload].items() if unit in its}
        peers = [name for name in figures if name not in ["korch", *FLOORS]]
        best = min(peers, key=figures.__getitem__, default=BEST)
        rival = best if wanted == BEST else wanted
        if rival in figures:
            measured, other = compared(figures, rival), compared(figures, best)
            row = [f"{times:.3g}×", measured, "" if best == rival else other]
            rows.append([f"`{workload}`, {unit}", *row])
            if figures[rival] / figures["korch"] < times:
                missed.append(f"{workload}, {unit}: {measured}, and the target is {times:.3g}×")
    table(["korch is this many times as good", "Target", f"On {allocator}", "A better peer"], rows)
    short, long = ours.get("long_200"), ours.get("long_2000")
    if short and long and long["µs/turn"] > FLATNESS * short["µs/turn"]:
        missed.append(f"a turn of long_2000 takes over {FLATNESS} times one of long_200")
    return missed
