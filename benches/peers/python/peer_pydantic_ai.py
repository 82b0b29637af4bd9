"""Pydantic AI: `Agent.run` over a `FunctionModel`."""

import asyncio

from pydantic_ai import Agent, Tool
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits

import bench


async def scripted(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    last = messages[-1].parts[-1]
    assert isinstance(last, UserPromptPart | ToolReturnPart)
    call = await bench.model(str(last.content), len(messages), len(info.function_tools))
    part = ToolCallPart(call.name, call.args, call.id) if call else TextPart(bench.ANSWER)
    # Without a usage, FunctionModel would estimate one by reading the whole history.
    return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))


agent = Agent(
    FunctionModel(scripted),
    instructions=bench.INSTRUCTIONS,
    tools=[Tool(bench.tool, name=name, description=bench.DESCRIPTION) for name in bench.TOOL_NAMES],
)


async def run(prompt: str) -> str:
    return str((await agent.run(prompt, usage_limits=UsageLimits(request_limit=None))).output)


asyncio.run(bench.measure_agents(run))
