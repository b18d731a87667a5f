"""One reply, either a tool call or text in pieces, as each provider streams it."""

import json
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
Events = Callable[[Json | None, list[str], int], Iterator[bytes]]


def tools_of(request: Json) -> Iterator[Json]:
    """The declared tools, each out of its protocol's wrapper."""
    for tool in request.get("tools") or request.get("toolConfig", {}).get("tools", []):
        yield from tool.get("functionDeclarations") or [tool.get("function") or tool.get("toolSpec") or tool]


def data(event: Json) -> bytes:
    return f"data: {json.dumps(event)}\n\n".encode()


def named(kind: str, **fields: Any) -> bytes:
    return f"event: {kind}\n".encode() + data({"type": kind} | fields)


def chat_events(call: Json | None, text: list[str], prompt_tokens: int) -> Iterator[bytes]:
    def chunk(**fields: Any) -> bytes:
        frame = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
        return data(frame | fields)

    def delta(content: Json, finish: str | None = None) -> bytes:
        return chunk(choices=[{"index": 0, "delta": content, "finish_reason": finish}])

    yield delta({"role": "assistant", "content": ""})
    yield from (delta({"content": piece}) for piece in text)
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        yield delta({"tool_calls": [{"index": 0, "id": call["id"], "type": "function", "function": function}]})
    yield delta({}, "tool_calls" if call else "stop")
    yield chunk(
        choices=[], usage={"prompt_tokens": prompt_tokens, "completion_tokens": 9, "total_tokens": prompt_tokens + 9}
    )
    yield b"data: [DONE]\n\n"


def responses_events(call: Json | None, text: list[str], prompt_tokens: int) -> Iterator[bytes]:
    def event(kind: str, **fields: Any) -> bytes:
        return named(f"response.{kind}", **fields)

    yield event("created", response={"id": "resp_1"})
    item: Json
    if call:
        item = call | {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"]}
        yield event("output_item.added", output_index=0, item=item | {"arguments": ""})
        yield event("function_call_arguments.delta", output_index=0, item_id=item["id"], delta=call["arguments"])
    else:
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        yield event("output_item.added", output_index=0, item=item)
        for piece in text:
            yield event("output_text.delta", output_index=0, content_index=0, item_id="msg_1", delta=piece)
        item = item | {"content": [{"type": "output_text", "text": "".join(text), "annotations": []}]}
    yield event("output_item.done", output_index=0, item=item)
    usage = {"input_tokens": prompt_tokens, "output_tokens": 9, "total_tokens": prompt_tokens + 9}
    yield event("completed", response={"id": "resp_1", "status": "completed", "output": [item], "usage": usage})


def anthropic_events(call: Json | None, text: list[str], prompt_tokens: int) -> Iterator[bytes]:
    yield named("message_start", message={"id": "msg_1", "usage": {"input_tokens": prompt_tokens, "output_tokens": 1}})
    block: Json = (
        {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}} if call else {"type": "text"}
    )
    yield named("content_block_start", index=0, content_block=block)
    if call:
        yield named(
            "content_block_delta", index=0, delta={"type": "input_json_delta", "partial_json": call["arguments"]}
        )
    for piece in text:
        yield named("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})
    yield named("content_block_stop", index=0)
    yield named("message_delta", delta={"stop_reason": "tool_use" if call else "end_turn"}, usage={"output_tokens": 9})
    yield named("message_stop")


def gemini_events(call: Json | None, text: list[str], prompt_tokens: int) -> Iterator[bytes]:
    def candidate(part: Json, **fields: Any) -> Json:
        return {"candidates": [{"content": {"role": "model", "parts": [part]}} | fields]}

    yield from (data(candidate({"text": piece})) for piece in text)
    last = {"functionCall": {"name": call["name"], "args": json.loads(call["arguments"])}} if call else {"text": ""}
    usage = {"promptTokenCount": prompt_tokens, "candidatesTokenCount": 9}
    yield data(candidate(last, finishReason="STOP") | {"usageMetadata": usage})


def ollama_events(call: Json | None, text: list[str], prompt_tokens: int) -> Iterator[bytes]:
    def line(message: Json, **fields: Any) -> bytes:
        return (
            json.dumps({"message": {"role": "assistant", "content": ""} | message, "done": False} | fields).encode()
            + b"\n"
        )

    yield from (line({"content": piece}) for piece in text)
    if call:
        yield line({"tool_calls": [{"function": {"name": call["name"], "arguments": json.loads(call["arguments"])}}]})
    yield line({}, done=True, done_reason="stop", prompt_eval_count=prompt_tokens, eval_count=9)


def bedrock_events(call: Json | None, text: list[str], prompt_tokens: int) -> Iterator[bytes]:
    def frame(kind: str, **fields: Any) -> bytes:
        pairs = ((b":message-type", b"event"), (b":event-type", kind.encode()))
        headers = b"".join(
            bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs
        )
        payload = json.dumps(fields).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        return message + struct.pack(">I", zlib.crc32(message))

    yield frame("messageStart", role="assistant")
    if call:
        yield frame(
            "contentBlockStart", contentBlockIndex=0, start={"toolUse": {"toolUseId": call["id"], "name": call["name"]}}
        )
        yield frame("contentBlockDelta", contentBlockIndex=0, delta={"toolUse": {"input": call["arguments"]}})
    yield from (frame("contentBlockDelta", contentBlockIndex=0, delta={"text": piece}) for piece in text)
    yield frame("contentBlockStop", contentBlockIndex=0)
    yield frame("messageStop", stopReason="tool_use" if call else "end_turn")
    yield frame("metadata", usage={"inputTokens": prompt_tokens, "outputTokens": 9, "totalTokens": prompt_tokens + 9})


SSE = "text/event-stream"
# By the end of the request's path.
PROTOCOLS: dict[str, tuple[str, Events]] = {
    "/chat/completions": (SSE, chat_events),
    "/responses": (SSE, responses_events),
    "/messages": (SSE, anthropic_events),
    ":streamGenerateContent": (SSE, gemini_events),
    "/api/chat": ("application/x-ndjson", ollama_events),
    "/converse-stream": ("application/vnd.amazon.eventstream", bedrock_events),
}
