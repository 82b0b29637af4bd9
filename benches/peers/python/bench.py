"""The scripted model, the tool body and the timing loop shared by the Python peers."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

TOOL_NAMES = [f"tool_{index}" for index in range(10)]
INSTRUCTIONS = "Call tools until none are left, then answer."
DESCRIPTION = "Look up a record."
ANSWER = "done"


@dataclass(frozen=True)
class Job:
    """One measurement, passed as JSON in the first argument."""

    kind: str
    agents: int
    calls: int
    result_bytes: int
    latency_ms: int
    seconds: float
    warm_up: bool
    synchronous: str | None
    db: str
    echo_server: str
    base_url: str | None
    postgres: str | None = None
    untimed_turns: int = 0
    in_place: bool = False


class Call(NamedTuple):
    id: str
    name: str
    args: dict[str, Any]


JOB = Job(**json.loads(sys.argv[1]))
_counts: dict[str, int] = {}


async def tool(left: int, query: str, limit: int) -> str:
    assert (query, limit) == ("lisbon", 5)
    _counts["tool"] += 1
    return f"{left} ".ljust(JOB.result_bytes, "x")


async def model(last: str, messages: int, tools: int) -> Call | None:
    """One model turn, decided by the last message alone. None means "answer now"."""
    assert tools == len(TOOL_NAMES)
    _counts["model"] += 1
    _counts["messages"] += messages
    if JOB.latency_ms:
        await asyncio.sleep(JOB.latency_ms / 1000)
    left = int(last[: last.index(" ")]) - 1
    if left < 0:
        return None
    name = TOOL_NAMES[left % len(TOOL_NAMES)]
    return Call(f"call_{left}", name, {"left": left, "query": "lisbon", "limit": 5})


async def measure_agents(run: Callable[[str], Awaitable[str]]) -> None:
    """Time concurrent calls of run(prompt), one whole agent run that returns its answer."""
    await measure_swarm(lambda prompt, agents: asyncio.gather(*map(run, [prompt] * agents)))


async def measure_swarm(run: Callable[[str, int], Awaitable[list[str]]]) -> None:
    """Time run(prompt, agents), which returns every agent's answer, and check the work done."""

    async def batch(agents: int, calls: int) -> None:
        _counts.update(model=0, tool=0, messages=0)
        assert await run(f"{calls} calls left", agents) == [ANSWER] * agents, "wrong answer"
        assert _counts["model"] == agents * (calls + 1), "wrong number of model calls"
        assert _counts["tool"] == agents * calls, "wrong number of tool calls"
        assert _counts["messages"] >= agents * (calls + 1) ** 2, "history was cut"

    await measure(batch)


async def measure(batch: Callable[[int, int], Awaitable[None]]) -> None:
    """Repeat batch(agents, calls) for the job's duration and print the report."""
    if JOB.warm_up:
        await batch(1, 1)
    start, cpu_start, batches = time.perf_counter(), time.process_time(), 0
    while batches == 0 or time.perf_counter() - start < JOB.seconds:
        await batch(JOB.agents, JOB.calls)
        batches += 1
    report(batches, start, cpu_start)


def report(batches: int, start: float, cpu_start: float) -> None:
    """Print the line that the runner reads."""
    figures = {
        "batches": batches,
        "wall_s": time.perf_counter() - start,
        "cpu_s": time.process_time() - cpu_start,
        "peak_rss_kib": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]),
    }
    print(json.dumps(figures), flush=True)
