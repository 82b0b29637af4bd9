"""The work that korch and its peers all do, and how one sample of it is taken."""

import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from runner import programs

LIMIT_S = 30
LIMIT_GIB = 8
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYTHONOPTIMIZE": "",
    "PYTHONDONTWRITEBYTECODE": "1",
    "NO_PROXY": "127.0.0.1",
}

Metrics = dict[str, float]


@dataclass(frozen=True)
class Workload:
    kind: str
    peers: tuple[str, ...]
    agents: int = 1
    calls: int = 1
    result_bytes: int = 16
    latency_ms: int = 0
    seconds: float = 0
    warm_up: bool = True
    synchronous: str | None = None

    def metrics(self, wall_s: float, cpu_s: float, mib: float, process_s: float) -> Metrics:
        """Under their units. Less is better in each."""
        turns = self.calls + 1
        return {
            "cold": {"ms": process_s * 1e3},
            "fanout": {"ms": wall_s * 1e3, "MiB": mib},
            "http": {"CPU µs/turn": cpu_s * 1e6 / turns},
            "mcp": {"µs/call": wall_s * 1e6 / (self.agents * self.calls)},
        }.get(self.kind, {"µs/turn": wall_s * 1e6 / turns})


# A peer is left out where it lacks the feature, or needs minutes.
RUST = ("bare", "rig", "adk-rust")
EVERY = (*RUST, *programs.PYTHON)
REACT = Workload("turns", EVERY, calls=8, seconds=1)
LONG = replace(REACT, calls=200, result_bytes=1024)
FANOUT = Workload("fanout", RUST, calls=2, latency_ms=50)
DURABLE = replace(LONG, kind="durable", peers=("bare", "adk-rust", "LangGraph"), seconds=0)
MCP = Workload("mcp", ("rmcp",), calls=100, seconds=1)
WORKLOADS = {
    "react": REACT,
    "long_200": LONG,
    "long_2000": replace(LONG, peers=("bare", "rig", "LangGraph"), calls=2000),
    "react_http": replace(REACT, kind="http", peers=("rig", "adk-rust")),
    "long_200_http": replace(LONG, kind="http", peers=("rig", "adk-rust")),
    "fanout_10000": replace(FANOUT, agents=10_000),
    "fanout_100000": replace(FANOUT, peers=("bare",), agents=100_000),
    "durable_200": replace(DURABLE, synchronous="FULL"),
    "durable_200_normal": replace(DURABLE, synchronous="NORMAL"),
    "mcp_stdio": MCP,
    "mcp_stdio_64": replace(MCP, agents=64),
    "cold_start": Workload("cold", EVERY, warm_up=False),
}


class NotFinished(Exception):
    """A program passed the limit that the argument names."""


@contextmanager
def servers(work: Workload) -> Iterator[dict[str, str | None]]:
    """The servers that the work needs, as its job names them."""
    echo = programs.server("mcp_echo") if work.kind == "mcp" else ""
    if work.kind != "http":
        yield {"echo_server": echo, "base_url": None}
        return
    chat = subprocess.Popen([programs.server("chat_server")], stdout=subprocess.PIPE, text=True)
    with chat:
        try:
            assert chat.stdout
            yield {"echo_server": echo, "base_url": chat.stdout.readline().strip()}
        finally:
            chat.kill()


def wait_for_report(process: subprocess.Popen[bytes]) -> None:
    """Return once the program has printed or exited; stop it if it passes a limit first."""
    assert process.stdout
    deadline = time.monotonic() + LIMIT_S
    while not select.select([process.stdout], [], [], 0.1)[0]:
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        too_big = pages * os.sysconf("SC_PAGE_SIZE") > LIMIT_GIB << 30
        if too_big or time.monotonic() > deadline:
            process.kill()
            raise NotFinished(f">{LIMIT_GIB} GiB" if too_big else f">{LIMIT_S} s")


def sample(command: list[str], work: Workload) -> Metrics:
    """Run one new process, and turn its report into metrics."""
    with programs.scratch() as folder, servers(work) as named:
        job = asdict(work) | named | {"db": f"{folder}/db"}
        del job["peers"]
        command, env = [*command, json.dumps(job)], os.environ | QUIET
        start = time.perf_counter()
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            wait_for_report(process)
            process_s = time.perf_counter() - start
            output, _ = process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    report = json.loads(output)
    wall_s, cpu_s = (report[key] / report["batches"] for key in ("wall_s", "cpu_s"))
    return work.metrics(wall_s, cpu_s, report["peak_rss_kib"] / 1024, process_s)
