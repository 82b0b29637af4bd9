"""Starts and stops the servers that a sample needs."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from runner import programs

POSTGRES = programs.BENCHES.parent / ".ci/services/postgres"


@dataclass(frozen=True)
class Server:
    pid: int
    url: str


@contextmanager
def listening(command: list[str]) -> Iterator[Server]:
    """A program that prints its URL. It may fork, so it gets a process group."""
    with subprocess.Popen(
        command, env=programs.ENVIRONMENT, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()
            if not url.startswith("http://"):
                raise RuntimeError(f"{command} printed no URL")
            yield Server(process.pid, url)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def model() -> AbstractContextManager[Server]:
    return listening([programs.helper("chat_server")])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of an empty database. Its server is new too, so it has no earlier work to clear."""
    # This is on a disk, and open to the user that the server runs as under root.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        port, status = free_port(), Path(folder, "data/postmaster.pid")
        with subprocess.Popen([POSTGRES, str(port), folder]) as process:
            try:
                while not is_ready(status):
                    if process.poll() is not None:
                        raise RuntimeError(f"{POSTGRES} ended with {process.returncode}")
                    time.sleep(0.1)
                # Or else the new cluster's files are written out during the sample.
                os.sync()
                yield f"postgres://korch@127.0.0.1:{port}/postgres?sslmode=disable"
            finally:
                process.send_signal(signal.SIGINT)


def is_ready(status: Path) -> bool:
    try:
        return "ready" in status.read_text().split()
    except FileNotFoundError:
        return False
