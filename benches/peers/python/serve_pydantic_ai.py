"""Pydantic AI: its AG-UI adapter under uvicorn, with a process for each core.

It prints its URL, and serves until its process group is killed. It stores nothing: the history is
the list of messages that the client sends.
"""

import os
import socket

import uvicorn
from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import chats
from bench import JOB

# Every client may connect at once.
BACKLOG = 2048
# Under full load the event loop lags by more than the default timeouts.
PATIENCE_S = 600


def application() -> Starlette:
    # The OpenAI SDK advises aiohttp for many requests at once.
    http = DefaultAioHttpClient()
    client = AsyncOpenAI(
        base_url=JOB.base_url, api_key="none", http_client=http, timeout=PATIENCE_S
    )
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, name="clerk", instructions=chats.INSTRUCTIONS)

    async def turn(request: Request) -> Response:
        return await AGUIAdapter.dispatch_request(request, agent=agent)

    return Starlette(routes=[Route("/", turn, methods=["POST"])])


def listen(port: int) -> socket.socket:
    """With a socket each on one port, the processes get even shares of the connections."""
    return socket.create_server(("127.0.0.1", port), backlog=BACKLOG, reuse_port=True)


def main() -> None:
    listener = listen(0)
    port = listener.getsockname()[1]
    for other in [listen(port) for _ in range(len(os.sched_getaffinity(0)) - 1)]:
        if os.fork() == 0:
            listener = other
            break
    else:
        print(f"http://127.0.0.1:{port}/", flush=True)
    config = uvicorn.Config(
        application(),
        loop="uvloop",
        http="httptools",
        log_level="warning",
        access_log=False,
        backlog=BACKLOG,
        timeout_keep_alive=PATIENCE_S,
    )
    uvicorn.Server(config).run([listener])


main()
