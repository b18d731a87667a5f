"""The real strands-agents on the scripted conversations that the Rust library's `parity` test plays.

Both must give the trace in `parity.json`: every hook event, every message and every stop reason, in order.
"""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel
from strands import Agent, hooks, tool
from strands.models import Model
from strands.tools.executors import SequentialToolExecutor

CASES = Path(__file__).parent.parent / "crates/strands-rs/tests/strands-rs/parity.json"


class Scripted(Model):
    def __init__(self, replies):
        self.replies = iter(replies)

    def update_config(self, **config):
        raise NotImplementedError

    def get_config(self):
        return {}

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, *args, **kwargs):
        reply = next(self.replies)
        yield {"messageStart": {"role": "assistant"}}
        if "text" in reply:
            yield {"contentBlockDelta": {"delta": {"text": reply["text"]}}}
            yield {"contentBlockStop": {}}
        for id, name, input in reply.get("calls", []):
            yield {"contentBlockStart": {"start": {"toolUse": {"toolUseId": id, "name": name}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(input)}}}}
            yield {"contentBlockStop": {}}
        stop = reply.get("stop", "tool_use" if "calls" in reply else "end_turn")
        yield {"messageStop": {"stopReason": stop}}
        usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 0}}}


@tool
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@tool
def fail() -> str:
    """Fails."""
    raise ValueError("no")


@tool(context=True)
def ask(tool_context) -> str:
    """Asks."""
    return tool_context.interrupt("question", reason="why")


class Point(BaseModel):
    x: int


def describe(block, own_words):
    """With `own_words`, what each library writes in words of its own is left out."""
    if "toolUse" in block:
        call = block["toolUse"]
        return f"{call['toolUseId']}={call['name']}{json.dumps(call['input'], separators=(',', ':'))}"
    if "toolResult" in block:
        result = block["toolResult"]
        text = "" if own_words else " " + "".join(part["text"] for part in result["content"])
        return f"{result['toolUseId']}:{result['status']}{text}"
    return "text" if own_words else block["text"]


def play(case):
    trace, pending = [], dict(case.get("hooks", {}))

    def watch(event):
        name = type(event).__name__.removesuffix("Event")
        line = name
        if name == "MessageAdded":
            blocks = (describe(block, case.get("ownWords")) for block in event.message["content"])
            line += f" {event.message['role']}: {' | '.join(blocks)}"
        elif name.endswith("ToolCall"):
            line += f" {event.tool_use['toolUseId']}"
        trace.append(line)
        # Each hook acts once, but for a question, which is asked again to get its answer.
        if pending.get(name) == ["interrupt", True]:
            event.interrupt("question", reason="why")
        elif name in pending:
            field, value = pending.pop(name)
            setattr(event, "cancel_tool" if (name, field) == ("BeforeToolCall", "cancel") else field, value)

    agent = Agent(
        model=Scripted(case["replies"]),
        tools=[add, fail, ask],
        tool_executor=SequentialToolExecutor(),
        callback_handler=None,
    )
    for point in ["Invocation", "ModelCall", "Tools", "ToolCall"]:
        for side in ["Before", "After"]:
            agent.hooks.add_callback(getattr(hooks, f"{side}{point}Event"), watch)
    agent.hooks.add_callback(hooks.MessageAddedEvent, watch)

    prompt = "go"
    while prompt:
        result = agent(prompt, limits=case.get("limits"), structured_output_model=Point if case.get("typed") else None)
        trace.append(f"stop {result.stop_reason}")
        if result.structured_output:
            trace.append(f"output {result.structured_output.x}")
        prompt = [
            {"interruptResponse": {"interruptId": interrupt.id, "response": "because"}}
            for interrupt in result.interrupts or []
        ]
    return trace


@pytest.mark.parametrize("case", json.loads(CASES.read_text()), ids=lambda case: case["name"])
def test_strands_agents_gives_the_same_trace(case):
    assert play(case) == case["trace"]
