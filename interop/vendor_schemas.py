"""Checks a request body against the schema in its vendor's own SDK. Unknown fields are errors too."""

import base64
import functools
import json
import re
from typing import Any
from urllib.parse import unquote

import botocore.session
import jsonschema
import pydantic
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from botocore.validate import validate_parameters
from conftest import Json
from google.genai import types as gemini
from ollama._types import ChatRequest, Message
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

TYPED_DICTS = {
    "messages": MessageCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "completions": CompletionCreateParamsStreaming,
}


class GeminiRequest(pydantic.BaseModel, extra="forbid"):
    contents: list[gemini.Content]
    systemInstruction: gemini.Content | None = None
    tools: list[gemini.Tool] | None = None
    toolConfig: gemini.ToolConfig | None = None
    generationConfig: gemini.GenerationConfig | None = None


def validate(path: str, body: Json) -> None:
    route = path.rsplit("/")[-1]
    if route in TYPED_DICTS:
        _validator(route).validate(body)
    elif route == "converse-stream":
        request = body | {"modelId": unquote(path.split("/")[2])}
        validate_parameters(request, _converse_shape())
        _check_limits(request, _converse_shape())
    elif route == "chat":
        ChatRequest.model_validate(body)
        # As part of a request, any mapping passes for a message.
        for message in body["messages"]:
            Message.model_validate(message | {"images": [{"value": image} for image in message.get("images", [])]})
        # The Python client has no names for these two.
        assert set(body) <= {*ChatRequest.model_fields, "truncate", "shift"}
    else:
        GeminiRequest.model_validate_json(json.dumps(body))


@functools.cache
def _validator(route: str) -> jsonschema.Draft202012Validator:
    # Pydantic itself checks lists lazily, and so passes broken messages.
    schema = pydantic.TypeAdapter(TYPED_DICTS[route]).json_schema()
    for definition in [schema, *schema["$defs"].values()]:
        if "properties" in definition:
            definition["additionalProperties"] = False
    return jsonschema.Draft202012Validator(schema)


@functools.cache
def _converse_shape() -> Any:
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    return service.operation_model("ConverseStream").input_shape


def _check_limits(value: Any, shape: Any) -> None:
    """What botocore's validator leaves to the server."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            _check_limits(member, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            _check_limits(item, shape.member)
    elif shape.type_name == "blob":
        base64.b64decode(value, validate=True)
    elif shape.type_name == "string":
        assert value in shape.metadata.get("enum", [value]), shape
        assert re.fullmatch(shape.metadata.get("pattern", ".*"), value, re.DOTALL), shape
        assert len(value) <= shape.metadata.get("max", len(value)), shape
