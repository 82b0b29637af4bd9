"""The cases of the `korch` command, each timed from its start to its exit."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from runner.wide import Case, Trial, library_trial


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


@dataclass(frozen=True)
class Command:
    korch: Path
    library: Callable[[], str]

    def time(self, size: int, folder: Path, *arguments: str, prints: str) -> Trial:
        """Run the command, whose output is kept in the file `output` and must hold that text."""
        env = os.environ | {"KORCH_STORE": str(folder / "runs.db")}
        output, log = folder / "output", folder / "log"
        with output.open("wb") as stdout, log.open("wb") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(
                [self.korch, *arguments], cwd=folder, env=env, stdout=stdout, stderr=stderr
            )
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


def cases(korch: Path, library: Callable[[], str]) -> list[Case]:
    command = Command(korch.resolve(), library)
    return [
        Case("run_chain", 1_000, "`korch run`: a file with a chain of N agents", command.chain),
        Case("run_for_each", 10_000, "`korch run`: a `for_each` over N items", command.for_each),
        Case("show", 10_000, "`korch show` of that run", command.show),
        Case("export", 10_000, "`korch export` of it", command.export),
        Case("replay_export", 10_000, "`korch replay` of that export", command.replay),
        Case("runs", 100_000, "`korch runs` over N runs", command.runs),
    ]
