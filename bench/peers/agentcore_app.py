"""A bedrock-agentcore app on strands-agents, with an agent for each request so that callers share no history."""

import os
import socket
import sys
from collections.abc import AsyncIterator
from typing import Any

import uvicorn
from bedrock_agentcore.runtime import BedrockAgentCoreApp  # type: ignore[import-not-found]
from openai import DEFAULT_CONNECTION_LIMITS, AsyncOpenAI, DefaultAsyncHttpxClient
from strands import Agent
from strands.models.openai import OpenAIModel

app = BedrockAgentCoreApp()
# One client for all requests, which is the peer at its fastest. Its default pool would stop at 1,000 connections.
http = DefaultAsyncHttpxClient(limits=type(DEFAULT_CONNECTION_LIMITS)(max_keepalive_connections=100))
model = OpenAIModel(client=AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], http_client=http), model_id="bench")


async def pieces(agent: Agent, prompt: str) -> AsyncIterator[dict[str, str]]:
    async for event in agent.stream_async(prompt):
        if "data" in event:
            yield {"text": event["data"]}


async def invoke(payload: dict[str, Any]) -> object:
    agent = Agent(model, callback_handler=None)
    if payload.get("stream"):
        return pieces(agent, payload["prompt"])
    return {"result": str(await agent.invoke_async(payload["prompt"]))}


app.entrypoint(invoke)
listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", backlog=4096)).run([listener])
