"""Runs a Strands agent on the model at the given URL, and exports its traces and metrics."""

import sys

from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.telemetry import StrandsTelemetry


@tool
def read(path: str) -> str:
    """Reads a file."""
    return "plum"


StrandsTelemetry().setup_otlp_exporter().setup_meter(enable_otlp_exporter=True)
model = OpenAIModel(client_args={"base_url": sys.argv[1], "api_key": "none"}, model_id="test")
Agent(model, tools=[read], name="Ada", system_prompt="Be brief.", callback_handler=None)("Read the note.")
