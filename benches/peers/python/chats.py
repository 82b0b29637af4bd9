"""Stored chats, as in benches/workload/src/chat.rs."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import bench
from bench import JOB

INSTRUCTIONS = "Answer the customer."
TEXT_BYTES = 200
WORDS = "the parcel left lisbon on monday and should be with you soon " * 4


def message(turn: int) -> str:
    return f"{turn} asks: {WORDS}"[:TEXT_BYTES]


def reply(turn: int) -> str:
    return f"{turn} answers: {WORDS}"[:TEXT_BYTES]


def model(last: str, messages: int) -> str:
    """One turn of the model. It fails unless the request has the whole chat, and no other."""
    turn = int(last[: last.index(" ")])
    # Some frameworks send the instructions as a message.
    assert (messages + 1) // 2 == turn, f"turn {turn} was sent {messages} messages"
    return reply(turn)


async def measure(send: Callable[[str, str], Awaitable[str]]) -> None:
    """Time send(chat, message), one turn that returns its reply, in all chats at once."""

    async def talk(chat: str, first: int, turns: int) -> None:
        for turn in range(first, first + turns):
            assert await send(chat, message(turn)) == reply(turn), f"wrong reply in turn {turn}"

    async def all_talk(first: int, turns: int) -> None:
        await asyncio.gather(*(talk(f"chat-{chat}", first, turns) for chat in range(JOB.agents)))

    await talk("warm-up", 1, 1)
    await all_talk(1, JOB.untimed_turns)
    start, cpu_start = time.perf_counter(), time.process_time()
    await all_talk(JOB.untimed_turns + 1, JOB.calls)
    bench.report(1, start, cpu_start)
