"""How many times as good as its peers korch must be, and whether it is."""

from runner.markdown import figure, table
from runner.workloads import FIRST_DELTA, Metrics

FLOORS = ["bare", "rmcp"]
BEST = "the best peer"
# The workload, the unit, and the ratio to each rival. To reach one of them is enough.
TARGETS: list[tuple[str, str, dict[str, float]]] = [
    ("react", "µs/turn", {BEST: 5}),
    ("long_200", "µs/turn", {BEST: 25}),
    ("long_2000", "µs/turn", {BEST: 250}),
    ("react_http", "CPU µs/turn", {BEST: 4, "bare": 1 / 1.25}),
    ("long_200_http", "CPU µs/turn", {BEST: 4, "bare": 1 / 1.25}),
    ("fanout_10000", "ms", {BEST: 4}),
    ("fanout_10000", "MiB", {BEST: 10}),
    ("fanout_100000", "ms", {"bare": 1 / 8}),
    ("fanout_100000", "MiB", {"bare": 1 / 12}),
    ("durable_200", "µs/turn", {BEST: 2.5}),
    ("durable_200_normal", "µs/turn", {BEST: 5}),
    ("chat_100", "ms/turn", {BEST: 5}),
    ("chat_1000", "ms/turn", {BEST: 20}),
    ("chats_sqlite", "µs/turn", {BEST: 10}),
    ("chats_postgres", "µs/turn", {BEST: 10}),
    ("served", "CPU ms/turn", {BEST: 10}),
    ("served", FIRST_DELTA, {BEST: 10}),
    ("mcp_stdio", "µs/call", {"rmcp": 0.8}),
    ("mcp_stdio_64", "µs/call", {"rmcp": 0.8}),
    ("cold_start", "ms", {BEST: 0.8}),
]
# The most that a turn of `long_2000` may take, in turns of `long_200`.
FLATNESS = 1.5

# By workload, then by program. One that passed a limit has no metrics.
Medians = dict[str, dict[str, Metrics]]


def ratios(figures: dict[str, float], wanted: dict[str, float]) -> list[tuple[str, float, bool]]:
    """For each rival that was timed: its name, korch's ratio to it, and whether that is enough."""
    peers = [name for name in figures if name not in ["korch", *FLOORS]]
    best = min(peers, key=figures.__getitem__, default=BEST)
    found = []
    for rival, times in wanted.items():
        if (name := best if rival == BEST else rival) in figures:
            ratio = figures[name] / figures["korch"]
            found.append((name, ratio, ratio >= times))
    return found


def check(medians: Medians, allocator: str) -> list[str]:
    """Print the ratios on one allocator, and return the targets that were missed."""
    ours = {workload: programs["korch"] for workload, programs in medians.items()}
    missed = [f"{workload}: korch passed a limit" for workload in ours if not ours[workload]]
    rows = []
    for workload, unit, wanted in (target for target in TARGETS if ours.get(target[0])):
        figures = {name: its[unit] for name, its in medians[workload].items() if unit in its}
        found = ratios(figures, wanted)
        target = " or ".join(f"{times:.3g}× {rival}" for rival, times in wanted.items())
        measured = ", ".join(f"{figure(ratio)}× {name}" for name, ratio, _ in found)
        if found:
            rows.append([f"`{workload}`, {unit}", target, measured])
            if not any(enough for _, _, enough in found):
                missed.append(f"{workload}, {unit}: {measured}, and the target is {target}")
    table(["korch is this many times as good", "Target", f"On {allocator}"], rows)
    short, long = ours.get("long_200"), ours.get("long_2000")
    if short and long and long["µs/turn"] > FLATNESS * short["µs/turn"]:
        missed.append(f"a turn of long_2000 takes over {FLATNESS} times one of long_200")
    return missed
