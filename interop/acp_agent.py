"""An agent on the protocol's Python SDK, which checks what a client sends against the schema."""

import asyncio

import acp
from acp import schema


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return acp.NewSessionResponse(session_id="only")

    async def prompt(self, session_id, prompt, **_):
        await self.client.session_update(session_id, schema.ToolCallStart(tool_call_id="1", title="Wave"))
        kinds = ("allow_always", "allow_once", "reject_always", "reject_once")
        options = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds]
        call = schema.ToolCallUpdate(tool_call_id="1", raw_input={"hand": "left"})
        answer = await self.client.request_permission(session_id=session_id, tool_call=call, options=options)
        for update in (
            schema.ToolCallProgress(tool_call_id="1", status="completed", raw_output="waved"),
            schema.AgentMessageChunk(content={"type": "text", "text": f"{prompt[0].text}: {answer.outcome.option_id}"}),
        ):
            await self.client.session_update(session_id, update)
        return acp.PromptResponse(stop_reason="end_turn")

    async def cancel(self, **_):
        pass


asyncio.run(acp.run_agent(Agent()))
