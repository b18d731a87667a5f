"""Stand-ins for Nova Sonic, OpenAI Realtime and Gemini Live, on loopback over TLS.

All three act the same part, in `Call`. Each refuses what its protocol does not allow, and notes it in `faults`.
"""

import array
import base64
import contextlib
import hashlib
import hmac
import json
import os
import socket
import ssl
import struct
import threading
import zlib
from datetime import UTC, datetime

import h2.config
import h2.connection
import h2.events
import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.eventstream import EventStreamBuffer
from google.genai import types as gemini
from openai.types.realtime import RealtimeClientEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

KEY = "the-right-secret"
TOKEN = "the-session-token"
HEARD = "What is the weather in Paris?"
STORY = "Tell a story."
DROP = "Drop the line."
SOUND = base64.b64encode(array.array("h", [3000, -3000] * 1200).tobytes()).decode()
slow = pytest.mark.skipif("STRANDS_FULL_VOICE" not in os.environ, reason="waits in real time: run .ci/voice")


class Call:
    """One connection. It hears `HEARD` in any sound, and calls `weather` if it can. It reads any text aloud."""

    def __init__(self, server):
        self.system, self.voice, self.turn, self.tools = "", None, None, []
        self.history, self.texts, self.images, self.results = [], [], [], []
        self.loud_seconds, self.quiet_seconds, self.is_hearing = 0.0, 0.0, False
        self.is_telling, self.is_closed = False, False
        server.calls.append(self)

    def take_audio(self, data, rate):
        samples = array.array("h", data)
        for start in range(0, len(samples), rate // 100):
            frame = samples[start : start + rate // 100]
            if max(frame) > 1000:
                self.loud_seconds += len(frame) / rate
                if not self.is_hearing:
                    self.speech_started()
                self.is_hearing, self.is_telling, self.quiet_seconds = True, False, 0
            elif self.is_hearing:
                self.quiet_seconds += len(frame) / rate
                if self.quiet_seconds > 0.5:
                    self.is_hearing = False
                    self.heard(HEARD)
                    self.call("weather", {"city": "Paris"}) if self.tools else self.say("OK")

    def take_text(self, text):
        self.texts.append(text)
        if text == DROP:
            raise ConnectionAbortedError
        self.is_telling = text == STORY
        self.say("Once upon" if self.is_telling else text)

    def take_result(self, call_id, content):
        assert call_id == "call-1", call_id
        self.results.append(content)
        self.say("It is sunny.")


class Server:
    def __init__(self, directory):
        self.calls, self.faults = [], []
        authority, self.ca = trustme.CA(), directory / "ca.pem"
        authority.cert_pem.write_to_path(self.ca)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1", "localhost").configure_cert(self.tls)
        # As the real ones do, so that a WebSocket client must know not to offer the first.
        self.tls.set_alpn_protocols(["h2", "http/1.1"])
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://localhost:{self.listener.getsockname()[1]}"
        self.start()

    def refuse(self):
        """Fails every handshake from now on."""
        self.tls.sni_callback = lambda *_: ssl.ALERT_DESCRIPTION_INTERNAL_ERROR

    @contextlib.contextmanager
    def noting_faults(self):
        try:
            yield
        except (OSError, ConnectionClosed):
            pass
        except Exception as fault:
            self.faults.append(fault)
            raise


class WebSocketServer(Server):
    def start(self):
        self.server = serve(self.converse, sock=self.listener, ssl=self.tls, process_request=self.admit)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self):
        self.server.shutdown()

    def converse(self, connection):
        with self.noting_faults():
            assert connection.socket.selected_alpn_protocol() != "h2"
            call = self.Call(self)
            call.send = lambda message: connection.send(self.encode(message))
            call.cut = lambda: connection.socket.shutdown(socket.SHUT_RDWR)
            try:
                for message in connection:
                    call.take(json.loads(message))
                call.is_closed = True
            except ConnectionAbortedError:
                call.cut()


class OpenAi(WebSocketServer):
    encode = staticmethod(json.dumps)

    def environment(self, key=KEY):
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": key, "SSL_CERT_FILE": str(self.ca)}

    def admit(self, connection, request):
        assert request.path == "/v1/realtime?model=gpt-realtime-2.1", request.path
        if (given := request.headers["authorization"]) != f"Bearer {KEY}":
            return connection.respond(401, json.dumps({"error": {"message": f"Incorrect API key: {given}"}}))

    class Call(Call):
        schema = TypeAdapter(RealtimeClientEvent)
        responses, is_responding, answers_speech, unanswered = 0, False, True, None

        def emit(self, kind, **fields):
            ids = {"event_id": "e", "item_id": "i", "response_id": f"r{self.responses}", "content_index": 0}
            self.send({"type": kind, "output_index": 0} | ids | fields)

        def take(self, message):
            self.schema.validate_python(message)
            item = message.get("item", {})
            match message["type"], item.get("type"):
                case "session.update", _:
                    session = message["session"]
                    detection = session["audio"]["input"].get("turn_detection", {})
                    self.system, self.voice = session["instructions"], session["audio"]["output"].get("voice")
                    self.tools = [tool["name"] for tool in session.get("tools", [])]
                    self.turn = detection.get("silence_duration_ms")
                    self.answers_speech = detection.get("create_response", True)
                    self.emit("session.updated", session=session)
                case "input_audio_buffer.append", _:
                    self.take_audio(base64.b64decode(message["audio"]), 24000)
                case "conversation.item.create", "message" if "image_url" in item["content"][-1]:
                    self.images.append(base64.b64decode(item["content"][-1]["image_url"].split(",")[1]))
                case "conversation.item.create", "message":
                    self.history.append((item["role"], item["content"][0]["text"]))
                case "conversation.item.create", "function_call_output":
                    self.unanswered = item
                case "response.create", _:
                    assert not self.is_responding
                    if result := self.unanswered:
                        self.unanswered = None
                        self.take_result(result["call_id"], result["output"])
                    else:
                        self.take_text(self.history.pop()[1])
            if item:
                self.emit("conversation.item.added", item=item)

        def begin(self):
            self.responses, self.is_responding = self.responses + 1, True
            self.emit("response.created", response={"id": f"r{self.responses}"})

        def end(self, status="completed", **fields):
            usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
            self.is_responding = False
            self.emit("response.done", response={"id": f"r{self.responses}", "status": status, "usage": usage} | fields)

        def speech_started(self):
            self.emit("input_audio_buffer.speech_started", audio_start_ms=0)
            if self.is_telling:
                self.end("cancelled", status_details={"type": "cancelled", "reason": "turn_detected"})

        def heard(self, words):
            self.emit("input_audio_buffer.committed")
            self.emit("conversation.item.input_audio_transcription.completed", transcript=words)

        def call(self, name, arguments):
            self.begin()
            item = {"type": "function_call", "status": "completed", "call_id": "call-1", "name": name}
            self.emit("response.output_item.done", item=item | {"arguments": json.dumps(arguments)})
            self.end()

        def say(self, words):
            if words == "OK" and not self.answers_speech:
                return
            self.begin()
            self.emit("response.output_audio_transcript.delta", delta=words)
            self.emit("response.output_audio.delta", delta=SOUND)
            if not self.is_telling:
                self.end()


class Gemini(WebSocketServer):
    @staticmethod
    def encode(message):
        return json.dumps(message).encode()

    def environment(self, key=KEY):
        return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": key, "SSL_CERT_FILE": str(self.ca)}

    def admit(self, connection, request):
        path = "ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
        assert request.path.lstrip("/") == path, request.path

    def converse(self, connection):
        if (given := connection.request.headers["x-goog-api-key"]) != KEY:
            return connection.close(1007, f"API key not valid: {given}")
        super().converse(connection)

    class Call(Call):
        is_set_up, awaits_history = False, False

        def take(self, raw):
            # Google's types take both spellings of a key, and refuse any that they do not know.
            if "setup" in raw:
                assert not self.is_set_up
                # The client sends this one, though its type for the setup lacks it.
                if config := raw["setup"].pop("realtimeInputConfig", None):
                    detection = gemini.RealtimeInputConfig.model_validate(config).automatic_activity_detection
                    self.turn = detection.silence_duration_ms
                setup = gemini.LiveClientSetup.model_validate(raw["setup"])
                assert setup.model == "models/gemini-3.8-live" and setup.input_audio_transcription is not None
                self.system = setup.system_instruction.parts[0].text
                self.tools = [each.name for tool in setup.tools or [] for each in tool.function_declarations]
                self.voice = setup.generation_config.speech_config.voice_config.prebuilt_voice_config.voice_name
                self.is_set_up, self.awaits_history = True, setup.history_config is not None
                return self.send({"setupComplete": {}})
            assert self.is_set_up
            message = gemini.LiveClientMessage.model_validate_json(json.dumps(raw))
            if message.realtime_input:
                assert message.realtime_input.audio.mime_type == "audio/pcm;rate=16000"
                self.take_audio(message.realtime_input.audio.data, 16000)
            elif message.tool_response:
                (response,) = message.tool_response.function_responses
                assert response.name == "weather"
                self.take_result(response.id, json.dumps(response.response))
            elif self.awaits_history:
                roles = {"user": "user", "model": "assistant"}
                self.history = [(roles[turn.role], turn.parts[0].text) for turn in message.client_content.turns]
                self.awaits_history = False
            elif (part := message.client_content.turns[0].parts[0]).inline_data:
                self.images.append(part.inline_data.data)
            else:
                assert message.client_content.turn_complete
                self.take_text(part.text)

        def speech_started(self):
            if self.is_telling:
                self.send({"serverContent": {"interrupted": True}})
                self.send({"serverContent": {"turnComplete": True}})

        def heard(self, words):
            for piece in (words[:7], words[7:]):
                self.send({"serverContent": {"inputTranscription": {"text": piece}}})

        def call(self, name, arguments):
            self.send({"toolCall": {"functionCalls": [{"id": "call-1", "name": name, "args": arguments}]}})

        def say(self, words):
            self.send({"serverContent": {"outputTranscription": {"text": words}}})
            part = {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": SOUND}}
            self.send({"serverContent": {"modelTurn": {"parts": [part]}}})
            if not self.is_telling:
                usage = {"promptTokenCount": 10, "responseTokenCount": 5, "totalTokenCount": 15}
                self.send({"serverContent": {"turnComplete": True}, "usageMetadata": usage})


class Nova(Server):
    """Verifies the signature of the request, and the chain of signatures on its frames."""

    def environment(self, key=KEY):
        keys = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": key, "AWS_SESSION_TOKEN": TOKEN}
        place = {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url}
        return keys | place | {"SSL_CERT_FILE": str(self.ca)}

    def start(self):
        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=self.converse, args=self.listener.accept()[:1], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def converse(self, plain):
        with self.noting_faults(), self.tls.wrap_socket(plain, server_side=True) as tls:
            http = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="utf-8"))
            http.initiate_connection()
            call, frames = None, EventStreamBuffer()
            while data := tls.recv(1 << 16):
                for event in http.receive_data(data):
                    if isinstance(event, h2.events.RequestReceived):
                        call = self.admit(http, event.stream_id, dict(event.headers))
                    elif isinstance(event, h2.events.DataReceived) and call:
                        http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                        frames.add_data(event.data)
                        for frame in frames:
                            call.take_frame(frame)
                    elif isinstance(event, h2.events.StreamEnded) and call:
                        http.end_stream(event.stream_id)
                tls.sendall(http.data_to_send())

    def admit(self, http, stream, headers):
        path = headers[":path"].removesuffix("?")
        assert path == "/model/amazon.nova-2-sonic-v1%3A0/invoke-with-bidirectional-stream", path
        assert headers["x-amz-content-sha256"] == "STREAMING-AWS4-HMAC-SHA256-EVENTS"
        claim = dict(part.strip(",").split("=") for part in headers["authorization"].split()[1:])
        headers["host"] = headers[":authority"]
        signed = {name: headers[name] for name in claim["SignedHeaders"].split(";")}
        request = AWSRequest("POST", self.url + path, signed)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("AKIDEXAMPLE", KEY, TOKEN), "bedrock", "us-east-1")
        canonical = signer.canonical_request(request)
        if signer.signature(signer.string_to_sign(request, canonical), request) != claim["Signature"]:
            http.send_headers(stream, [(":status", "403"), ("x-amzn-errortype", "InvalidSignatureException")])
            complaint = {"message": f"The signature does not match. It should be of: {canonical}"}
            return http.send_data(stream, json.dumps(complaint).encode(), end_stream=True)
        assert signed["x-amz-security-token"] == TOKEN
        http.send_headers(stream, [(":status", "200"), ("content-type", "application/vnd.amazon.eventstream")])
        call = self.Call(self)
        call.signature, call.send = claim["Signature"], lambda frame: http.send_data(stream, frame)
        return call

    class Call(Call):
        prompt, blocks, verified = None, None, 0

        def take_frame(self, frame):
            stamp = datetime.fromtimestamp(frame.headers[":date"] / 1000, UTC).strftime("%Y%m%dT%H%M%SZ")
            scope = [stamp[:8], "us-east-1", "bedrock", "aws4_request"]
            date = b"\x05:date\x08" + struct.pack(">q", frame.headers[":date"])
            hashes = [hashlib.sha256(part).hexdigest() for part in (date, frame.payload)]
            text = "\n".join(["AWS4-HMAC-SHA256-PAYLOAD", stamp, "/".join(scope), self.signature, *hashes])
            digest = f"AWS4{KEY}".encode()
            for part in [*scope, text]:
                digest = hmac.digest(digest, part.encode(), "sha256")
            assert frame.headers[":chunk-signature"] == digest
            self.signature, self.verified = digest.hex(), self.verified + 1
            inner = EventStreamBuffer()
            inner.add_data(frame.payload)
            for chunk in inner:
                assert (chunk.headers[":message-type"], chunk.headers[":event-type"]) == ("event", "chunk")
                self.take(*json.loads(base64.b64decode(json.loads(chunk.payload)["bytes"]))["event"].popitem())

        def take(self, name, body):
            if name == "sessionStart":
                self.blocks = {}
                self.turn = body.get("turnDetectionConfiguration", {}).get("endpointingSensitivity")
                return
            if name in ("sessionEnd", "connectionEnd"):
                self.is_closed = True
                return
            assert body["promptName"] == (self.prompt or body["promptName"])
            block = self.blocks.get(body.get("contentName"))
            match name:
                case "promptStart":
                    self.prompt, self.voice = body["promptName"], body["audioOutputConfiguration"]["voiceId"]
                    specs = [tool["toolSpec"] for tool in body.get("toolConfiguration", {}).get("tools", [])]
                    self.tools = [spec["name"] for spec in specs if json.loads(spec["inputSchema"]["json"])]
                case "contentStart":
                    assert block is None
                    self.blocks[body["contentName"]] = body
                case "contentEnd":
                    del self.blocks[body["contentName"]]
                case "promptEnd":
                    assert not self.blocks
                case "audioInput":
                    rate = block["audioInputConfiguration"]["sampleRateHertz"]
                    self.take_audio(base64.b64decode(body["content"]), rate)
                case "toolResult":
                    assert isinstance(json.loads(body["content"]), dict)
                    self.take_result(block["toolResultInputConfiguration"]["toolUseId"], body["content"])
                case "textInput" if block["role"] == "SYSTEM":
                    self.system = body["content"]
                case "textInput" if block["interactive"]:
                    self.take_text(body["content"])
                case "textInput":
                    self.history.append((block["role"].lower(), body["content"]))
                case _:
                    raise AssertionError(name)

        def emit(self, name, **body):
            fields = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
            headers = b"".join(
                bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
                for key, value in fields.items()
            )
            event = base64.b64encode(json.dumps({"event": {name: body}}).encode()).decode()
            payload = json.dumps({"bytes": event}).encode()
            frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
            frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
            self.send(frame + struct.pack(">I", zlib.crc32(frame)))

        def block(self, kind, role, name, stop, stage=None, **body):
            fields = {"additionalModelFields": json.dumps({"generationStage": stage})} if stage else {}
            self.emit("contentStart", type=kind, role=role, contentId=f"c{self.verified}{name}{role}", **fields)
            self.emit(name, role=role, **body)
            self.emit("contentEnd", type=kind, stopReason=stop)

        def speech_started(self):
            if self.is_telling:
                self.block("TEXT", "ASSISTANT", "textOutput", "INTERRUPTED", "FINAL", content='{"interrupted":true}')

        def heard(self, words):
            for piece in words.split(" ", 1):
                self.block("TEXT", "USER", "textOutput", "PARTIAL_TURN", "FINAL", content=piece)

        def call(self, name, arguments):
            fields = {"toolUseId": "call-1", "toolName": name, "content": json.dumps(arguments)}
            self.block("TOOL", "TOOL", "toolUse", "TOOL_USE", **fields)

        def say(self, words):
            self.block("TEXT", "ASSISTANT", "textOutput", "PARTIAL_TURN", "SPECULATIVE", content=words)
            if not self.is_telling:
                counts = {
                    "input": {"speechTokens": 7, "textTokens": 3},
                    "output": {"speechTokens": 4, "textTokens": 1},
                }
                self.emit("usageEvent", details={"delta": counts})
            self.block(
                "AUDIO", "ASSISTANT", "audioOutput", "PARTIAL_TURN" if self.is_telling else "END_TURN", content=SOUND
            )
            if not self.is_telling:
                self.block("TEXT", "ASSISTANT", "textOutput", "END_TURN", "FINAL", content=words)


SERVERS = {"bedrock": Nova, "openai": OpenAi, "google": Gemini}
