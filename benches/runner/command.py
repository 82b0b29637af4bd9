"""The cases of the `korch` command, each timed from its start to its exit."""

import json
import os
import secrets
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from runner.servers import free_port
from runner.wide import Case, Trial, library_trial

TOKEN = secrets.token_hex()


def chain_file(agents: int) -> str:
    ids = [f"step_{n}" for n in range(agents)]
    return "\n".join(
        [
            "model: demo\nmodels:\n  demo:\n    provider: scripted\n    replies:",
            *(f"      {agent}: [done]" for agent in ids),
            "agents:",
            *(f"  - id: {agent}\n    instructions: Pass the work on." for agent in ids),
            "edges:",
            *(f"  - [{first}, {second}]" for first, second in zip(ids, ids[1:], strict=False)),
        ]
    )


def for_each_file(items: int) -> str:
    names = json.dumps([f"customer {n}" for n in range(items)])
    return f"""
model: demo
models:
  demo:
    provider: scripted
    replies: {{list: [{{say: {{names: {names}}}}}], each: [done]}}
agents:
  - {{id: list, output: {{type: object}}}}
  - {{id: each, for_each: list.names}}
edges:
  - [list, each]
"""


CHAT_FILE = """
model: demo
models:
  demo: {provider: scripted, replies: {friend: [done]}}
agents:
  - {id: friend}
"""
MESSAGE = "Where is the parcel that left Kraków on Monday? " * 4


@dataclass(frozen=True)
class Command:
    korch: Path
    library: Callable[[], str]

    def start(self, folder: Path, *arguments: str, typed: str = "") -> subprocess.Popen[bytes]:
        """Its streams are the files `input`, `output` and `log`."""
        env = os.environ | {"KORCH_STORE": str(folder / "runs.db"), "KORCH_SERVE_TOKEN": TOKEN}
        (folder / "input").write_text(typed)
        with (
            (folder / "input").open("rb") as stdin,
            (folder / "output").open("wb") as stdout,
            (folder / "log").open("wb") as stderr,
        ):
            command = [str(self.korch), *arguments]
            return subprocess.Popen(
                command, cwd=folder, env=env, stdin=stdin, stdout=stdout, stderr=stderr
            )

    def time(self, size: int, folder: Path, *arguments: str, prints: str, typed: str = "") -> Trial:
        """Run the command, whose output must hold that text."""
        output, log = folder / "output", folder / "log"
        start = time.perf_counter()
        with self.start(folder, *arguments, typed=typed) as process:
            _, process.returncode, used = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - start
        if process.returncode or prints not in output.read_text():
            raise RuntimeError(f"korch {' '.join(arguments)} failed: {log.read_text()[-2000:]}")
        return Trial(size, wall_s, used.ru_utime + used.ru_stime, used.ru_maxrss)

    def run_file(self, text: str, size: int, folder: Path) -> Trial:
        (folder / "swarm.yaml").write_text(text)
        return self.time(size, folder, "run", "swarm.yaml", "Go.", "--run-id=r", prints="done")

    def chain(self, size: int, folder: Path) -> Trial:
        return self.run_file(chain_file(size), size, folder)

    def for_each(self, size: int, folder: Path) -> Trial:
        return self.run_file(for_each_file(size), size, folder)

    def show(self, size: int, folder: Path) -> Trial:
        self.for_each(size, folder)
        return self.time(size, folder, "show", "r", prints="completed")

    def export(self, size: int, folder: Path) -> Trial:
        self.for_each(size, folder)
        return self.time(size, folder, "export", "r", prints=f"each[{size - 1}]")

    def replay(self, size: int, folder: Path) -> Trial:
        self.export(size, folder)
        (folder / "output").rename(folder / "run.jsonl")
        return self.time(size, folder, "replay", "run.jsonl", "--file=swarm.yaml", prints="done")

    def runs(self, size: int, folder: Path) -> Trial:
        library_trial(self.library(), "list", size, folder)
        return self.time(size, folder, "runs", prints="completed")

    def chat(self, size: int, folder: Path) -> Trial:
        (folder / "swarm.yaml").write_text(CHAT_FILE)
        lines, answers = f"{MESSAGE}\n" * size, "done\n" * size
        return self.time(
            size, folder, "chat", "swarm.yaml", "--thread=t", typed=lines, prints=answers
        )

    def late_turn(self, size: int, folder: Path) -> Trial:
        self.chat(size, folder)
        return self.time(size, folder, "run", "swarm.yaml", MESSAGE, "--thread=t", prints="done")

    def eval(self, size: int, folder: Path) -> Trial:
        (folder / "swarm.yaml").write_text(CHAT_FILE)
        case = "  - {{name: case {}, objective: Go., expect: {{contains: done}}}}\n"
        (folder / "cases.yaml").write_text("cases:\n" + "".join(map(case.format, range(size))))
        return self.time(size, folder, "eval", "cases.yaml", "--file=swarm.yaml", prints=str(size))

    def serve(self, size: int, folder: Path) -> Trial:
        (folder / "swarm.yaml").write_text(CHAT_FILE)
        port = free_port()
        with self.start(folder, "serve", "swarm.yaml", "--http", f"--port={port}") as process:
            try:
                with closing(connect(process, port)) as client:
                    start = time.perf_counter()
                    for chat in range(size):
                        open_chat(client, str(chat))
                    wall_s = time.perf_counter() - start
            finally:
                os.kill(process.pid, signal.SIGTERM)
            _, process.returncode, used = os.wait4(process.pid, 0)
        return Trial(size, wall_s, used.ru_utime + used.ru_stime, used.ru_maxrss)


def connect(server: subprocess.Popen[bytes], port: int) -> HTTPConnection:
    client = HTTPConnection("127.0.0.1", port)
    while server.poll() is None:
        with suppress(ConnectionRefusedError):
            client.connect()
            return client
        time.sleep(0.01)
    raise RuntimeError(f"korch serve ended with {server.returncode}")


def open_chat(client: HTTPConnection, chat: str) -> None:
    messages = [{"id": "m", "role": "user", "content": MESSAGE}]
    body = json.dumps({"threadId": chat, "runId": "r", "messages": messages})
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    client.request("POST", "/ag-ui", body, headers)
    events = client.getresponse().read().decode()
    if "done" not in events or "RUN_FINISHED" not in events:
        raise RuntimeError(f"the turn did not finish: {events[-2000:]}")


def cases(korch: Path, library: Callable[[], str]) -> list[Case]:
    command = Command(korch.resolve(), library)
    return [
        Case("run_chain", 1_000, "`korch run`: a file with a chain of N agents", command.chain),
        Case("run_for_each", 10_000, "`korch run`: a `for_each` over N items", command.for_each),
        Case("show", 10_000, "`korch show` of that run", command.show),
        Case("export", 10_000, "`korch export` of it", command.export),
        Case("replay_export", 10_000, "`korch replay` of that export", command.replay),
        Case("runs", 100_000, "`korch runs` over N runs", command.runs),
        Case("chat_lines", 10_000, "`korch chat`: N messages from a pipe", command.chat),
        Case("run_thread", 10_000, "`korch run --thread`: the turn after those", command.late_turn),
        Case("eval", 10_000, "`korch eval` of N cases", command.eval),
        Case("serve", 10_000, "`korch serve`: N new chats over AG-UI, in turn", command.serve),
    ]
