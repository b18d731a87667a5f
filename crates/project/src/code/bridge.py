"""Builds an agent with Strands' Python harness, and speaks the Agent Client Protocol for it."""

# ruff: noqa: E402
import sys

# `-c` puts the workspace first on the path, and nobody has agreed to run what is in there.
sys.path[:] = [entry for entry in sys.path if entry]

import asyncio
import base64
import builtins
import importlib
import itertools
import json
import os
import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

Json = dict[str, Any]
USAGE = {
    "inputTokens": "inputTokens",
    "outputTokens": "outputTokens",
    "cacheReadInputTokens": "cachedReadTokens",
    "cacheWriteInputTokens": "cachedWriteTokens",
}
STOP_REASONS = {
    "cancelled": "cancelled",
    "max_tokens": "max_tokens",
    "content_filtered": "refusal",
    "guardrail_intervened": "refusal",
}


class Wire:
    """JSON-RPC on the standard streams, which the agent's own code can then neither read nor write."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.requests: queue.Queue[Json | None] = queue.Queue()
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock, self._ids = threading.Lock(), itertools.count()
        self._waiting: dict[int, Future[Json]] = {}
        threading.Thread(target=self._read, args=(cancel,), daemon=True).start()

    def send(self, **message: Any) -> None:
        with self._lock:
            print(json.dumps({"jsonrpc": "2.0", **message}, default=encode), file=self._output, flush=True)

    async def ask(self, method: str, params: Json) -> Json:
        number = next(self._ids)
        answer = self._waiting[number] = Future()
        self.send(id=number, method=method, params=params)
        return await asyncio.wrap_future(answer)

    def _read(self, cancel: Callable[[], None]) -> None:
        for line in self._input:
            message = json.loads(line, object_hook=decode)
            if "method" not in message:
                self._waiting.pop(message["id"]).set_result(message.get("result", {}))
            elif message["method"] == "session/cancel":
                cancel()
            else:
                self.requests.put(message)
        cancel()
        for answer in self._waiting.values():
            answer.set_result({})
        self.requests.put(None)


class Bridge:
    def __init__(self) -> None:
        self.agent: Any = None
        self.cancelled = self.prompting = False
        self.calls: list[str] = []
        self.wire = Wire(self.cancel)

    def serve(self) -> None:
        loop = asyncio.new_event_loop()
        methods: dict[str, Callable[[Json], Json]] = {
            "initialize": lambda _: {
                "protocolVersion": 1,
                "agentCapabilities": {"promptCapabilities": {"image": True}},
            },
            "session/new": self.open,
            "session/prompt": lambda params: loop.run_until_complete(self.prompt(params)),
            "_strands/messages": lambda _: {"messages": self.agent.messages},
        }
        while request := self.wire.requests.get():
            try:
                self.wire.send(id=request["id"], result=methods[request["method"]](request["params"]))
            except Exception as error:  # noqa: BLE001 - whatever the agent's code raises is the user's to see.
                self.wire.send(id=request["id"], error=self.describe(error))
        if self.agent:
            self.agent.shutdown()

    def cancel(self) -> None:
        self.cancelled = True
        if self.prompting:
            self.agent.cancel()

    def open(self, params: Json) -> Json:
        spec, messages = params["_meta"]["strands"], params["_meta"]["messages"]
        self.root, model = spec["root"], None

        def build(factory: Callable[..., Any], options: Json) -> Any:
            nonlocal model
            override(options, spec)
            if spec["configTool"]:
                options["tools"] = [*(options.get("tools") or []), self.config_tool()]
            model = options.get("model")
            built = factory(**{"callback_handler": None, **options})
            # A resumed session brings back its old prompt, which would undo flags and edits.
            usual = importlib.import_module("strands_harness").build_system_prompt(options.get("instructions"))
            if built.messages and not options.get("messages"):
                built.system_prompt = options.get("system_prompt", usual)
            return built

        if spec["entry"]:
            vars(builtins)["__strands_build__"] = lambda factory: lambda **options: build(factory, options)
            agent = load(Path(spec["entry"]), spec["source"], spec["root"]).agent
        else:
            agent = build(importlib.import_module("strands_harness").create_harness, {})
        if messages is not None:
            agent.messages[:] = messages
        for message in agent.messages if messages is None else []:
            self.show(message, with_text=True)
        self.agent = agent
        model = model if isinstance(model, str) else agent.model.get_config().get("model_id")
        saved = getattr(agent, "_session_manager", None) is not None
        about = {"name": agent.name, "model": model, "tools": agent.tool_names, "saved": saved}
        return {"sessionId": agent.session_id, "_meta": {"strands": about}}

    async def prompt(self, params: Json) -> Json:
        content = [from_protocol(block) for block in params["prompt"]]
        usage: dict[str, int] = {}
        self.cancelled, self.prompting = False, True
        try:
            while (result := await self.stream(content, usage)).stop_reason == "interrupt":
                content = [await self.answer(interrupt) for interrupt in result.interrupts]
        finally:
            self.prompting = False
        return {"stopReason": STOP_REASONS.get(result.stop_reason, "end_turn"), "usage": usage}

    async def stream(self, content: list[Json], usage: dict[str, int]) -> Any:
        result = None
        async for event in self.agent.stream_async(content):
            if self.cancelled and "result" not in event:
                self.agent.cancel()
            if isinstance(event.get("data"), str):
                self.update("agent_message_chunk", content=text(event["data"]))
            elif event.get("reasoningText"):
                self.update("agent_thought_chunk", content=text(event["reasoningText"]))
            elif "message" in event:
                self.show(event["message"], with_text=False)
            for name, count in event.get("event", {}).get("metadata", {}).get("usage", {}).items():
                if name in USAGE:
                    usage[USAGE[name]] = usage.get(USAGE[name], 0) + count
            result = event.get("result", result)
        return result

    async def answer(self, interrupt: Any) -> Json:
        call = {"toolCallId": next((it for it in self.calls if f":{it}:" in interrupt.id), interrupt.id)}
        reason = [{"type": "content", "content": text(str(interrupt.reason or interrupt.name))}]
        options = [
            {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
            {"optionId": "no", "name": "Deny", "kind": "reject_once"},
        ]
        params = {"toolCall": {**call, "title": interrupt.name, "content": reason}, "options": options}
        chosen = (await self.wire.ask("session/request_permission", params)).get("outcome", {})
        return {"interruptResponse": {"interruptId": interrupt.id, "response": chosen.get("optionId", "no")}}

    def show(self, message: Json, with_text: bool) -> None:
        speaker = "user" if message["role"] == "user" else "agent"
        for block in message["content"]:
            if call := block.get("toolUse"):
                self.calls.append(call["toolUseId"])
                about = {"title": call["name"], "name": call["name"], "rawInput": call["input"]}
                self.update("tool_call", toolCallId=call["toolUseId"], status="in_progress", **about)
            elif result := block.get("toolResult"):
                self.calls = [it for it in self.calls if it != result["toolUseId"]]
                content = [{"type": "content", "content": text(words(part))} for part in result["content"]]
                status = "failed" if result.get("status") == "error" else "completed"
                self.update("tool_call_update", toolCallId=result["toolUseId"], status=status, content=content)
            elif with_text and "text" in block:
                self.update(f"{speaker}_message_chunk", content=text(block["text"]))

    def update(self, kind: str, **fields: Any) -> None:
        self.wire.send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})

    def config_tool(self) -> Any:
        async def strands_config(action: str) -> str:
            """Change yourself, when the user asks: find your source file, edit it, then have it loaded again.

            Args:
                action: `inspect` names the file. `apply` asks the user, and takes effect after this turn.
            """
            return json.dumps(await self.wire.ask("_strands/config", {"action": action}))

        return importlib.import_module("strands").tool(strands_config)

    def describe(self, error: Exception) -> Json:
        frames = [it for it in traceback.extract_tb(error.__traceback__) if "-packages" not in it.filename]
        own = [it for it in frames if it.filename.startswith(self.root)]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        hint = "correct the agent's code or its options"
        if isinstance(error, ImportError):
            hint = f"install its dependencies: in {self.root}, make a .venv that has strands-harness and the rest"
        return {"code": -32603, "message": f"{type(error).__name__}: {error}{place}", "data": {"hint": hint}}


def override(options: Json, spec: Json) -> None:
    """Puts the profile's options over the source's. Objects merge one level, as `--set` does."""
    if not spec["options"]:
        return
    loader = importlib.import_module("strands_harness").harness_agent_kwargs_from_config
    loaded = loader(spec["config"], spec["base"])
    for name in dict.fromkeys(spec["options"]):
        old, new = options.pop(name, None), loaded.get(name)
        if name == "builtin_tools" and isinstance(old, (list, tuple)) and isinstance(new, dict):
            old = {"*": False, **dict.fromkeys(old, True)}
        if isinstance(old, dict) and (isinstance(new, dict) or new is True):
            options[name] = old if new is True else {**old, **new}
        elif name in loaded:
            options[name] = new


def load(entry: Path, source: str, root: str) -> Any:
    """Imports the entry point with `source` as its text, as a member of its package if it has one."""
    names = [entry.stem]
    for folder in entry.parents:
        if not (folder / "__init__.py").is_file():
            break
        names.insert(0, folder.name)
    sys.path[:0] = dict.fromkeys([str(folder), str(entry.parent), root])
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        return compile(source, entry, "exec") if loader.path == str(entry) else usual(loader, name)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010 - the type checker forbids assigning a method.
    return importlib.import_module(".".join(names))


def text(value: str) -> Json:
    return {"type": "text", "text": value.encode(errors="replace").decode()}


def words(part: Json) -> str:
    if "json" in part:
        return json.dumps(part["json"], ensure_ascii=False, default=str)
    return str(part.get("text", f"[{next(iter(part), 'content')}]"))


def from_protocol(block: Json) -> Json:
    if block["type"] == "text":
        return {"text": block["text"]}
    source = {"bytes": base64.b64decode(block["data"])}
    return {"image": {"format": block["mimeType"].removeprefix("image/"), "source": source}}


def encode(value: object) -> object:
    return {"__bytes__": base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)


def decode(value: Json) -> object:
    return base64.b64decode(value["__bytes__"]) if "__bytes__" in value else value


Bridge().serve()
