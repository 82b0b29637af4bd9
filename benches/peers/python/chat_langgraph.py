"""LangGraph: a thread for each chat, on the SQLite or the PostgreSQL checkpointer."""

from typing import Any

import uvloop
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

import chats
from bench import JOB


class Scripted(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *_args: Any, **_: Any) -> ChatResult:
        reply = AIMessage(chats.model(str(messages[-1].content), len(messages)))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_args: Any, **_: Any) -> ChatResult:
        return self._generate(messages)


async def measure(checkpointer: Any) -> None:
    agent = create_agent(Scripted(), system_prompt=chats.INSTRUCTIONS, checkpointer=checkpointer)

    async def send(chat: str, message: str) -> str:
        # Its fastest mode: one checkpoint, when the turn ends.
        state = await agent.ainvoke(
            {"messages": [HumanMessage(message)]},
            {"configurable": {"thread_id": chat}},
            durability="exit",
        )
        return str(state["messages"][-1].content)

    await chats.measure(send)


async def main() -> None:
    if JOB.postgres:
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        pool = AsyncConnectionPool(
            JOB.postgres, min_size=16, timeout=600, kwargs=options, open=False
        )
        async with pool:
            saver = AsyncPostgresSaver(pool)
            await saver.setup()
            await measure(saver)
    else:
        async with AsyncSqliteSaver.from_conn_string(JOB.db) as saver:
            await saver.setup()
            await saver.conn.execute(f"PRAGMA synchronous={JOB.synchronous}")
            await measure(saver)


uvloop.run(main())
