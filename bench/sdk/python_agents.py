"""The benchmark's agent on strands-agents. Arguments: how many agents run at once."""

import asyncio
import sys

import openai
from strands import Agent, tool
from strands.models.openai import OpenAIModel


@tool
async def lookup(key: int) -> str:
    """Look up a record."""
    return f"record {key} {'x' * 1000}"


async def converse(agent: Agent) -> None:
    async for event in agent.stream_async("Go."):
        if "result" in event:
            print(str(event["result"]).strip())


async def main() -> None:
    # One client for all, as the others have. By default it would make one for each request.
    model = OpenAIModel(client=openai.AsyncOpenAI(timeout=None), model_id="bench")
    agents = [
        Agent(
            model=model,
            system_prompt="You look up records.",
            tools=[lookup],
            callback_handler=None,
            context_manager=False,
        )
        for _ in range(int(sys.argv[1]))
    ]
    await asyncio.gather(*map(converse, agents))


asyncio.run(main())
