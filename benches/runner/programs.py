"""Builds and installs the programs that are timed."""

import functools
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "korch-peers"
CARGO = shlex.split(os.environ.get("CARGO", "cargo"))
ALLOCATORS = ["mimalloc", "system"]

ENVIRONMENT = os.environ | {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYTHONOPTIMIZE": "",
    "PYTHONDONTWRITEBYTECODE": "1",
    "NO_PROXY": "127.0.0.1",
}

# The program of each Rust peer, and the features that it is built with.
RUST = {
    "bare": ("bare", "adk,floor"),
    "rmcp": ("mcp_client", "adk,floor"),
    "rig": ("rig", "rig"),
    "adk-rust": ("adk", "adk,floor"),
    "molo": ("molo", "molo"),
    "AutoAgents": ("autoagents", "autoagents"),
}
# The same where it needs a client for HTTP or PostgreSQL, which would slow a start.
RUST_WIRE = {
    "bare": ("bare_http", "bare-http"),
    "rig": ("rig", "rig-http"),
    "adk-rust": ("adk", "adk-wire"),
    "molo": ("molo", "molo-http"),
    "AutoAgents": ("autoagents", "autoagents-http"),
}
# The features of the programs that serve or load the timed ones.
HELPER_FEATURES = {"chat_client": "", "chat_server": "", "mcp_echo": "adk,floor"}
# How the files of each Python peer end.
PYTHON = {
    "LangGraph": "langgraph.py",
    "openai-agents": "openai_agents.py",
    "pydantic-ai": "pydantic_ai.py",
}
PEERS = [*RUST, *PYTHON]


def machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    rust = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    return (
        f"{os.cpu_count()} cores of {cpu.strip().lstrip(': ') or platform.machine()}, "
        f"{memory:.0f} GiB, Linux, Rust {rust}, Python {platform.python_version()}."
    )


def scratch() -> tempfile.TemporaryDirectory[str]:
    """Not in the system's temporary folder: on tmpfs a commit would never reach a disk."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=CACHE)


@functools.cache
def build(folder: Path, program: str, *options: str) -> str:
    """Build a program, and return a copy that a build with other options leaves alone."""
    command = [*CARGO, "build", "--release", "--message-format=json-render-diagnostics"]
    messages = subprocess.check_output([*command, "--bin", program, *options], cwd=folder)
    [built] = filter(None, (json.loads(line).get("executable") for line in messages.splitlines()))
    return str(shutil.copy(built, tempfile.mkdtemp(dir=copies().name)))


@functools.cache
def copies() -> tempfile.TemporaryDirectory[str]:
    return scratch()


def korch_bench(program: str, allocator: str, ready: Path | None) -> str:
    """The program in the folder of ready ones, or else a new build."""
    if ready:
        return str((ready / program).resolve(strict=True))
    features = "system-allocator" if allocator == "system" else ""
    return build(BENCHES.parent, program, "--package=korch-bench", f"--features={features}")


def korch_command() -> Path:
    """Built in its own folder, whose settings `cargo install` takes too."""
    return Path(build(BENCHES.parent / "korch-cli", "korch"))


def rust_peer(program: str, features: str, allocator: str) -> str:
    features += ",mimalloc" if allocator == "mimalloc" else ""
    options = ["--locked", f"--features={features}", f"--target-dir={CACHE / 'target'}"]
    return build(BENCHES / "peers/rust", program, *options)


def helper(program: str) -> str:
    return rust_peer(program, HELPER_FEATURES[program], "mimalloc")


@functools.cache
def python() -> str:
    folder, wanted = CACHE / "python", BENCHES / "peers/python/requirements.txt"
    installed = folder / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(folder / "bin/pip"), "install", "--quiet", "--requirement", str(wanted)]
        subprocess.run(pip, stdout=sys.stderr, check=True)
        shutil.copy(wanted, installed)
    return str(folder / "bin/python")


def korch_side(kind: str, allocator: str, ready: Path | None) -> list[str]:
    wire = kind in ("chat", "http", "mcp", "served")
    return [korch_bench("korch-bench-wire" if wire else "korch-bench", allocator, ready)]


def peer(name: str, kind: str, allocator: str, on_postgres: bool) -> list[str]:
    """How to start a peer for this kind of work."""
    if name in PYTHON:
        role = {"chat": "chat", "served": "serve"}.get(kind, "peer")
        return [python(), str(BENCHES / "peers/python" / f"{role}_{PYTHON[name]}")]
    if kind == "served":
        return [helper("chat_client")]
    program, features = (RUST_WIRE if kind == "http" or on_postgres else RUST)[name]
    return [rust_peer(program, features, allocator)]
