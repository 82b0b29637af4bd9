"""Drives `korch serve --http` with A2A's official client, in a folder that has swarm.yaml.

Argument: the korch binary. $KORCH_SERVE_TOKEN has the token.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
from a2a import types
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import (
    get_artifact_text,
    get_message_text,
    new_data_message,
    new_text_message,
)
from a2a.types import Role, TaskState
from a2a.utils.errors import A2AError

KORCH = sys.argv[1]
BOOKINGS = Path("bookings.txt")


@asynccontextmanager
async def served(*, streaming: bool = True) -> AsyncIterator[Client]:
    """A client of a new server, which is killed afterwards."""
    server = await asyncio.create_subprocess_exec(
        KORCH, "serve", "swarm.yaml", "--http", "--port", "0", stdout=asyncio.subprocess.PIPE
    )
    try:
        assert server.stdout
        origin = (await server.stdout.readline()).decode().strip().removesuffix("/mcp")
        headers = {"Authorization": f"Bearer {os.environ['KORCH_SERVE_TOKEN']}"}
        async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
            yield await create_client(origin, ClientConfig(streaming=streaming, httpx_client=http))
    finally:
        server.kill()
        await server.wait()


def say(client: Client, text: str, task: str | None = None) -> AsyncIterator[types.StreamResponse]:
    message = new_text_message(text, task_id=task, role=Role.ROLE_USER)
    return client.send_message(types.SendMessageRequest(message=message))


async def expect_error(kind: type[A2AError], events: AsyncIterator[object]) -> None:
    try:
        seen = [event async for event in events]
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}, but {seen}")


async def ask_for_a_booking() -> str:
    async with served() as client:
        events = [event async for event in say(client, "Book the museum")]
        task, status = events[0].task.id, events[-1].status_update.status
        assert status.state == TaskState.TASK_STATE_INPUT_REQUIRED, events
        assert "museum" in get_message_text(status.message), status
        await expect_error(types.InvalidParamsError, say(client, "yes, approve", task))
        assert not BOOKINGS.exists()
        return task


async def approve_and_hang_up(task: str) -> None:
    async with served() as client:
        status = (await client.get_task(types.GetTaskRequest(id=task))).status
        pause = status.message.parts[1].data.struct_value
        assert pause["tool"] == "demo__book", pause
        decision = {"pause": pause["pause"], "decision": "approve"}
        message = new_data_message(decision, task_id=task, role=Role.ROLE_USER)
        async for event in client.send_message(types.SendMessageRequest(message=message)):
            assert event.task.id == task, event
            break

        # The agent now waits for a signal, so the task cannot end before the client is back.
        updates = client.subscribe(types.SubscribeToTaskRequest(id=task))
        assert (await anext(updates)).task.status.state == TaskState.TASK_STATE_WORKING
        signal = await asyncio.create_subprocess_exec(KORCH, "signal", task, "paid", "true")
        assert await signal.wait() == 0
        asked = [event async for event in updates][-1].status_update.status
        assert get_message_text(asked.message) == "Anything else?", asked


async def answer_and_finish(task: str) -> None:
    async with served(streaming=False) as client:
        [done] = [event.task async for event in say(client, "No.", task)]
        assert done.status.state == TaskState.TASK_STATE_COMPLETED, done
        assert [get_artifact_text(artifact) for artifact in done.artifacts] == ["All booked."]
        assert get_message_text(done.history[-1]) == "No.", done

        [other] = [event.task async for event in say(client, "Book it again")]
        canceled = await client.cancel_task(types.CancelTaskRequest(id=other.id))
        assert canceled.status.state == TaskState.TASK_STATE_CANCELED, canceled
        listed = await client.list_tasks(types.ListTasksRequest())
        assert [it.id for it in listed.tasks] == [other.id, task], listed
        await expect_error(types.UnsupportedOperationError, say(client, "More", task))
        await expect_error(types.TaskNotFoundError, say(client, "More", "unknown"))


async def main() -> None:
    async with asyncio.timeout(120):
        task = await ask_for_a_booking()
        await approve_and_hang_up(task)
        await answer_and_finish(task)


asyncio.run(main())
