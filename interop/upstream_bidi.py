"""Strands' own `BidiAgent` on each vendor's client, with the command line of the Rust example `converse`."""

import asyncio
import json
import os
import sys
import wave

from strands import tool
from strands.bidi import BidiAgent
from strands.bidi.types.media import AudioDelta


@tool
def weather(city: str) -> str:
    """Tell the weather in a city."""
    return f"Sunny in {city}"


def nova():
    from awscrt import io
    from strands.bidi.models import bedrock

    # Strands has no setting for the address, and the AWS runtime none for a certificate authority.
    resolve, create = bedrock.AsyncBedrockRuntimeConfig.resolve, io.ClientTlsContext.__init__

    def on_loopback(**settings):
        return resolve(**settings | {"endpoint_uri": os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]})

    def trusting(context, options):
        options.override_default_trust_store_from_path(ca_filepath=os.environ["SSL_CERT_FILE"])
        create(context, options)

    bedrock.AsyncBedrockRuntimeConfig.resolve, io.ClientTlsContext.__init__ = on_loopback, trusting
    return bedrock.BedrockNovaSonicModel(model_id="amazon.nova-2-sonic-v1:0", voice="tiffany", region="us-east-1")


def openai():
    from strands.bidi.models.openai.realtime import OpenAIRealtimeModel

    return OpenAIRealtimeModel(model_id="gpt-realtime-2.1", transcription_model_id="whisper-1", voice="cedar")


def gemini():
    from strands.bidi.models.google import GoogleGeminiLiveModel

    return GoogleGeminiLiveModel(model_id="gemini-3.8-live", voice="Charon")


async def main():
    model = {"bedrock": nova, "openai": openai, "google": gemini}[sys.argv[1]]()
    agent = BidiAgent(model=model, tools=[weather], system_prompt="Be brief.")
    await agent.start()

    async def show():
        async for event in agent.receive():
            print(json.dumps(dict(event), default=str), flush=True)

    showing = asyncio.create_task(show())
    while line := (await asyncio.to_thread(sys.stdin.readline)).strip():
        if not line.endswith(".wav"):
            await agent.send(line)
            continue
        with wave.open(line) as sound:
            while data := sound.readframes(1600):
                await agent.send(AudioDelta(format="pcm", source={"bytes": data}))
    showing.cancel()
    await agent.stop()


asyncio.run(main())
