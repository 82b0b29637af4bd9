"""OpenAI Agents SDK: a session for each chat, on SQLite or through SQLAlchemy on PostgreSQL."""

import asyncio
import functools
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NoReturn

import uvloop
from agents import Agent, Model, ModelResponse, Runner, Session, SQLiteSession, Usage
from agents.extensions.memory import SQLAlchemySession
from openai.types.responses import ResponseOutputMessage, ResponseOutputText
from sqlalchemy.ext.asyncio import create_async_engine

import chats
from bench import JOB

FULL = 2


class Scripted(Model):
    async def get_response(self, *_args: Any, **request: Any) -> ModelResponse:
        items = request["input"]
        said = chats.model(items[-1]["content"], len(items))
        text = ResponseOutputText(type="output_text", text=said, annotations=[])
        reply = ResponseOutputMessage(
            type="message",
            id=f"reply-{len(items)}",
            role="assistant",
            status="completed",
            content=[text],
        )
        return ModelResponse(output=[reply], usage=Usage(), response_id=None)

    def stream_response(self, *_args: Any, **_: Any) -> NoReturn:
        raise NotImplementedError


async def measure(open_session: Callable[[str], Session]) -> None:
    agent = Agent(name="clerk", instructions=chats.INSTRUCTIONS, model=Scripted())
    session = functools.cache(open_session)

    async def send(chat: str, message: str) -> str:
        return str((await Runner.run(agent.clone(), message, session=session(chat))).final_output)

    await chats.measure(send)


async def on_postgres(url: str) -> None:
    url = url.replace("postgres:", "postgresql+asyncpg:").replace("sslmode=", "ssl=")
    engine = create_async_engine(url, pool_size=16, max_overflow=0, pool_timeout=600)
    await SQLAlchemySession("set-up", engine=engine, create_tables=True).get_items()
    await measure(lambda chat: SQLAlchemySession(chat, engine=engine))
    await engine.dispose()


async def on_sqlite() -> None:
    # A session opens a connection on each thread that it meets, and they all take one lock.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    await measure(lambda chat: SQLiteSession(chat, JOB.db))
    # It has no setting for this, and takes the default of Python's SQLite.
    with closing(sqlite3.connect(JOB.db)) as db:
        assert db.execute("PRAGMA synchronous").fetchone() == (FULL,), "commits were not synced"


uvloop.run(on_postgres(JOB.postgres) if JOB.postgres else on_sqlite())
