"""An agent on the official SDK, which asks one question before it refunds.

Usage: agent.py BINDING streaming|polling. Prints its address, and then each message and
cancellation that it gets, as a line of JSON.
"""

import json
import socket
import sys

import uvicorn
from a2a.helpers import (
    new_data_part,
    new_raw_part,
    new_task_from_user_message,
    new_text_part,
)
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import (
    create_agent_card_routes,
    create_jsonrpc_routes,
    create_rest_routes,
)
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


def updater(context: RequestContext, queue: EventQueue) -> TaskUpdater:
    assert context.task_id and context.context_id
    return TaskUpdater(queue, context.task_id, context.context_id)


class Billing(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task, said = updater(context, event_queue), context.get_user_input()
        print(json.dumps(said), flush=True)
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            await task.start_work(task.new_agent_message([new_text_part("Reading the order")]))
            await task.requires_input(task.new_agent_message([new_text_part("Which card?")]))
            return
        await task.add_artifact([new_text_part("Refunded to ")], artifact_id="note")
        await task.add_artifact([new_text_part(said)], artifact_id="note", append=True)
        receipt = new_raw_part(b"order,cents\n7,700", "text/csv", "receipt.csv")
        await task.add_artifact([receipt, new_data_part({"cents": 700})])
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        print(json.dumps("(cancelled)"), flush=True)
        await updater(context, event_queue).cancel()


def main(binding: str, mode: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    interface = AgentInterface(url=f"{url}/a2a", protocol_binding=binding, protocol_version="1.0")
    card = AgentCard(
        name="Billing",
        description="Refunds orders.",
        version="1",
        supported_interfaces=[interface],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain", "text/csv", "application/json"],
        skills=[AgentSkill(id="refund", name="Refund", description="Pays back.", tags=["money"])],
        capabilities=AgentCapabilities(streaming=mode == "streaming"),
    )
    handler = DefaultRequestHandler(Billing(), InMemoryTaskStore(), card)
    routes = (
        create_jsonrpc_routes(handler, "/a2a")
        if binding == "JSONRPC"
        else create_rest_routes(handler, path_prefix="/a2a")
    )
    app = Starlette(routes=[*create_agent_card_routes(card), *routes])
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
