"""Runs on a2a-sdk 1.x: `client URL TOKEN` calls a served agent, and `server MODE` serves one that asks back."""

import asyncio
import json
import socket
import sys
import uuid

import httpx
import uvicorn
from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette


async def client(url: str, token: str) -> None:
    """Three tasks that pause: one is answered in a stream, one without, and one is cancelled."""
    report = {}
    for name, streaming in [("streamed", True), ("blocking", False), ("cancelled", True)]:
        http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60)
        agent = await create_client(url, ClientConfig(httpx_client=http, streaming=streaming))
        ids = {"context_id": name}
        for text in ["Write it."] if name == "cancelled" else ["Write it.", "yes"]:
            message = a2a.Message(message_id=uuid.uuid4().hex, role=a2a.ROLE_USER, parts=[a2a.Part(text=text)], **ids)
            events = [event async for event in agent.send_message(a2a.SendMessageRequest(message=message))]
            ids["task_id"] = events[0].task.id
        if name == "cancelled":
            await agent.cancel_task(a2a.CancelTaskRequest(id=ids["task_id"]))
        task = await agent.get_task(a2a.GetTaskRequest(id=ids["task_id"]))
        assert list((await agent.list_tasks(a2a.ListTasksRequest(context_id=name, include_artifacts=True))).tasks) == [
            task
        ]
        report[name] = {"task": MessageToDict(task), "events": [event.WhichOneof("payload") for event in events]}
    print(json.dumps(report))


class Greeter(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task:
            for index, text in enumerate(["Hello, ", context.get_user_input()]):
                await updater.add_artifact([a2a.Part(text=text)], artifact_id="greeting", append=index > 0)
            await updater.complete()
        else:
            status = a2a.TaskStatus(state=a2a.TASK_STATE_SUBMITTED)
            await event_queue.enqueue_event(a2a.Task(id=context.task_id, context_id=context.context_id, status=status))
            await updater.requires_input(updater.new_agent_message([a2a.Part(text="Who are you?")]))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def server(streaming: bool) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = a2a.AgentCard(
        name="Greeter",
        supported_interfaces=[a2a.AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=a2a.AgentCapabilities(streaming=streaming),
    )
    handler = DefaultRequestHandler(agent_executor=Greeter(), task_store=InMemoryTaskStore(), agent_card=card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    if sys.argv[1] == "client":
        asyncio.run(client(*sys.argv[2:]))
    else:
        server(sys.argv[2] == "streaming")
