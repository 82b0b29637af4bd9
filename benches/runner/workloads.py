"""The work that korch and its peers all do."""

import json
from dataclasses import dataclass, replace
from typing import Self

from runner import programs

Metrics = dict[str, float]
FIRST_DELTA = "p99 ms to the first delta"


@dataclass(frozen=True)
class Workload:
    kind: str
    peers: tuple[str, ...]
    # These need minutes, and are timed only on request.
    slow_peers: tuple[str, ...] = ()
    samples: int = 5
    limit_s: int = 30
    agents: int = 1
    calls: int = 1
    untimed_turns: int = 0
    result_bytes: int = 16
    latency_ms: int = 0
    seconds: float = 0
    warm_up: bool = True
    synchronous: str | None = None
    on_postgres: bool = False

    def job(self, **places: str | None) -> str:
        """A program's argument. The places are its file and its servers."""
        sizes = ["agents", "calls", "untimed_turns", "result_bytes", "latency_ms", "seconds"]
        job = {name: getattr(self, name) for name in ["kind", *sizes, "warm_up", "synchronous"]}
        job["in_place"] = self.kind == "turns"
        return json.dumps(job | {"echo_server": "", "base_url": None} | places)

    def small(self) -> Self:
        """Enough to show that every program does the work."""
        return replace(
            self,
            agents=min(self.agents, 20),
            calls=min(self.calls, 8),
            untimed_turns=min(self.untimed_turns, 8),
            seconds=0,
        )

    def metrics(self, wall_s: float, cpu_s: float, mib: float, process_s: float) -> Metrics:
        """Of a program that times itself, under their units. Less is better in each."""
        turns, all_calls = self.calls + 1, self.agents * self.calls
        one_chat, many_chats = {"ms/turn": wall_s * 1e3 / all_calls}, wall_s * 1e6 / all_calls
        return {
            "chat": one_chat if self.agents == 1 else {"µs/turn": many_chats},
            "cold": {"ms": process_s * 1e3},
            "fanout": {"ms": wall_s * 1e3, "MiB": mib},
            "http": {"CPU µs/turn": cpu_s * 1e6 / turns},
            "mcp": {"µs/call": wall_s * 1e6 / all_calls},
        }.get(self.kind, {"µs/turn": wall_s * 1e6 / turns})


# A peer is in neither list where it lacks the feature, or needs over 8 GiB.
RUST = ("bare", "rig", "adk-rust", "molo", "AutoAgents")
EVERY = (*RUST, *programs.PYTHON)
STORING_PYTHON = ("LangGraph", "openai-agents")
REACT = Workload("turns", EVERY, calls=8, seconds=1)
LONG = replace(REACT, calls=200, result_bytes=1024)
FANOUT = Workload("fanout", RUST, samples=3, calls=2, latency_ms=50)
DURABLE = replace(LONG, kind="durable", peers=("bare", "adk-rust", "LangGraph"), seconds=0)
MCP = Workload("mcp", ("rmcp",), samples=11, calls=100, seconds=1)
CHAT = Workload("chat", ("adk-rust", *STORING_PYTHON), calls=50, synchronous="FULL")
LONG_CHAT = replace(CHAT, peers=("adk-rust",), slow_peers=STORING_PYTHON, samples=3, limit_s=120)
WORKLOADS = {
    "react": REACT,
    "long_200": replace(LONG, samples=3),
    "long_2000": replace(
        LONG, peers=("bare", "rig", "molo", "AutoAgents", "LangGraph"), samples=3, calls=2000
    ),
    "react_http": replace(REACT, kind="http", peers=RUST),
    "long_200_http": replace(LONG, kind="http", peers=RUST),
    "fanout_10000": replace(FANOUT, agents=10_000),
    "fanout_100000": replace(FANOUT, peers=("bare",), agents=100_000),
    "durable_200": replace(DURABLE, synchronous="FULL"),
    "durable_200_normal": replace(DURABLE, synchronous="NORMAL"),
    "chat_100": replace(CHAT, samples=11, untimed_turns=75),
    "chat_1000": replace(LONG_CHAT, untimed_turns=975),
    "chats_sqlite": replace(LONG_CHAT, agents=500),
    "chats_postgres": replace(LONG_CHAT, agents=500, on_postgres=True),
    "served": Workload(
        "served", ("bare", "pydantic-ai"), samples=3, limit_s=180, agents=500, calls=2
    ),
    "mcp_stdio": MCP,
    "mcp_stdio_64": replace(MCP, agents=64),
    # A start takes 2 ms, so one wake-up of the machine can double it.
    "cold_start": Workload("cold", EVERY, samples=21, warm_up=False),
}
