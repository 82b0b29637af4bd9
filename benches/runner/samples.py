"""Takes one sample of a workload, in a new process."""

import json
import os
import select
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from runner import programs, servers
from runner.workloads import FIRST_DELTA, Metrics, Workload

LIMIT_GIB = 8
# The programs that each kind of work needs beside the timed one.
HELPERS = {"http": ["chat_server"], "mcp": ["mcp_echo"], "served": ["chat_server", "chat_client"]}
# Enough chats for each process of a server to have had one.
WARM_UP_CHATS = 8 * (os.cpu_count() or 1)


class NotFinished(Exception):
    """A program passed the limit that the argument names."""


def wait_for_report(process: subprocess.Popen[bytes], limit_s: int) -> None:
    """Return once the program has printed or exited; stop it if it passes a limit first."""
    assert process.stdout
    deadline = time.monotonic() + limit_s
    while not select.select([process.stdout], [], [], 0.1)[0]:
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        too_big = pages * os.sysconf("SC_PAGE_SIZE") > LIMIT_GIB << 30
        if too_big or time.monotonic() > deadline:
            process.kill()
            raise NotFinished(f">{LIMIT_GIB} GiB" if too_big else f">{limit_s} s")


def run(command: list[str], limit_s: int) -> tuple[Any, float]:
    """A program's report, and how long it took to print it."""
    start = time.perf_counter()
    with subprocess.Popen(command, env=programs.ENVIRONMENT, stdout=subprocess.PIPE) as process:
        wait_for_report(process, limit_s)
        process_s = time.perf_counter() - start
        output, _ = process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return json.loads(output), process_s


def self_timed(command: list[str], work: Workload) -> Metrics:
    with programs.scratch() as folder, ExitStack() as started:
        job = work.job(
            db=f"{folder}/db",
            echo_server=programs.helper("mcp_echo") if work.kind == "mcp" else "",
            base_url=started.enter_context(servers.model()).url if work.kind == "http" else None,
            postgres=started.enter_context(servers.postgres()) if work.on_postgres else None,
        )
        report, process_s = run([*command, job], work.limit_s)
    wall_s, cpu_s = (report[key] / report["batches"] for key in ("wall_s", "cpu_s"))
    return work.metrics(wall_s, cpu_s, report["peak_rss_kib"] / 1024, process_s)


def cpu_seconds(group: int) -> float:
    """The user and system time of the processes in a group."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            continue
        # Fields 5, 14 and 15 of proc_pid_stat(5).
        if int(fields[2]) == group:
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def first_delta(protocol: str, url: str, work: Workload) -> Metrics:
    command = [programs.helper("chat_client"), protocol, url, str(work.agents), str(work.calls)]
    return {FIRST_DELTA: run(command, work.limit_s)[0]["first_delta_ms"]["p99"]}


def served(command: list[str], work: Workload) -> Metrics:
    """The floor's command is the client itself, which then talks straight to the model."""
    client = programs.helper("chat_client")
    with programs.scratch() as folder, servers.model() as model:
        if command == [client]:
            return first_delta("model", model.url, work)
        job = work.job(db=f"{folder}/db", base_url=model.url)
        with servers.listening([*command, job]) as server:
            run([client, "ag-ui", server.url, str(WARM_UP_CHATS), "1", "0"], work.limit_s)
            before = cpu_seconds(server.pid)
            waits = first_delta("ag-ui", server.url, work)
            cpu_s = cpu_seconds(server.pid) - before
    return {"CPU ms/turn": cpu_s * 1e3 / (work.agents * work.calls)} | waits


def sample(command: list[str], work: Workload) -> Metrics:
    return (served if work.kind == "served" else self_timed)(command, work)
