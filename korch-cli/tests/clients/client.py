"""Calls a served swarm with the official Python client, and prints what it saw as JSON.

Arguments: legacy|auto  absent|approves|declines  (URL AUTHORIZATION | COMMAND ARGUMENT...)
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client


async def main(revision: str, person: str, target: str, *rest: str) -> None:
    questions: list[str] = []
    news: list[str | None] = []

    async def ask(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        questions.append(params.message)
        if person == "approves":
            return types.ElicitResult(action="accept", content={"approve": True})
        return types.ElicitResult(action="decline")

    async def note(progress: float, total: float | None, message: str | None) -> None:
        news.append(message)

    async with (
        httpx2.AsyncClient(headers={"Authorization": rest[0]}, trust_env=False, timeout=60) as http,
        Client(
            streamable_http_client(target, http_client=http)
            if target.startswith("http://")
            else StdioServerParameters(command=target, args=list(rest)),
            mode=revision,
            elicitation_callback=None if person == "absent" else ask,
        ) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool("run", {"objective": "Book it"}, progress_callback=note)
    text = "".join(part.text for part in result.content if isinstance(part, types.TextContent))
    print(json.dumps({"tools": tools, "progress": news, "questions": questions, "text": text}))


asyncio.run(main(*sys.argv[1:]))
