"""The requests of the real program, judged by each vendor's own SDK."""

import base64
import copy
import json
import signal
import subprocess
import time

import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from conftest import STRANDS
from vendor_schemas import validate
from vendor_server import KEYS, URL_VARIABLES, Reply, VendorServer

MODELS = [
    "bedrock/global.anthropic.claude-opus-5",
    "bedrock-mantle/openai.gpt-5.6-sol",
    "anthropic/claude-opus-5",
    "openai/gpt-6.2-sol",
    "google/gemini-3.5-flash",
    "ollama/qwen3",
    "litellm/gpt-4.1",
]
OTHER_MODELS = [
    "bedrock/us.amazon.nova-2-lite-v1:0",
    "bedrock/qwen.qwen3-vl-235b-a22b",
    "anthropic/claude-haiku-4-5",
    "google/gemini-2.5-flash",
]
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n%%EOF\n"


@pytest.fixture
def server(world):
    server = VendorServer()
    world.env |= KEYS | dict.fromkeys(URL_VARIABLES, server.url)
    yield server
    server.close()


def arguments(model):
    return ["-p", "Go on.", "--model", model, "--session-id", "long", "--memory", "off", "--sandbox", "off"]


def turn(world, server, model, *replies, flags=()):
    server.replies.extend(replies)
    done = world.strands(*arguments(model), "--permission-mode", "bypassPermissions", *flags)
    assert (done.returncode, done.stdout.strip().endswith("Done."), len(server.replies)) == (0, True, 0), done.stderr


def cancel_a_command(world, server, model):
    server.replies.append(Reply("", [("shell", {"command": "touch started; sleep 60"})]))
    command = [STRANDS, *arguments(model), "--permission-mode", "bypassPermissions"]
    with subprocess.Popen(command, cwd=world.workspace, env=world.environment(), stdin=subprocess.DEVNULL) as process:
        while not (world.workspace / "started").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)


@pytest.mark.parametrize("model", MODELS + OTHER_MODELS)
def test_a_long_conversation_passes_the_vendors_schema(world, server, model):
    (world.workspace / "a.png").write_bytes(PNG)
    (world.workspace / "Q3 résumé.pdf").write_bytes(PDF)
    reads = [("read", {"path": str(world.workspace / name)}) for name in ("a.png", "Q3 résumé.pdf", "absent")]
    work = [Reply("Looking.", reads), Reply("", [("shell", {"command": "true"}), ("no.such tool", {})]), Reply("Done.")]

    other = next(other for other in MODELS if other.split("/")[0] != model.split("/")[0])
    turn(world, server, other, *work)
    turn(world, server, model, *work)
    cancel_a_command(world, server, model)
    turn(world, server, model, Reply("Done."), flags=["--effort", "off", "--caching", "off"])
    no_tools = ["--builtin-tools", "", "--builtin-plugins", "", "--context-manager", "off"]
    turn(world, server, model, Reply("Done."), flags=no_tools)

    assert len(server.requests) == 9
    assert server.requests[-1].body.count(base64.b64encode(PNG)) == 2
    assert b'"tools"' not in server.requests[-1].body
    for request in server.requests[2:]:
        validate(request.path, json.loads(request.body))


@pytest.mark.parametrize("model", MODELS)
def test_the_schemas_refuse_a_broken_message(world, server, model):
    turn(world, server, model, Reply("Done."))
    body = json.loads(server.requests[0].body)
    broken = copy.deepcopy(body)
    (broken.get("messages") or broken.get("input") or broken["contents"])[-1]["role"] = 7
    validate(server.requests[0].path, body)
    with pytest.raises(Exception, match="7"):
        validate(server.requests[0].path, broken)


def test_botocore_agrees_with_each_signature(world, server):
    arn = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-opus-5"
    turn(world, server, arn, *[Reply("", [("shell", {"command": "echo é"})])] * 3, Reply("Done."))
    signer = SigV4Auth(Credentials("AKIDEXAMPLE", "secret", KEYS["AWS_SESSION_TOKEN"]), "bedrock", "eu-west-1")
    for sent in server.requests:
        headers = {name: sent.headers[name] for name in ("content-type", "x-amz-date", "x-amz-security-token")}
        request = AWSRequest("POST", server.url + sent.path, headers, sent.body)
        request.context["timestamp"] = sent.headers["x-amz-date"]
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        assert sent.headers["authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize("model", MODELS)
def test_a_proxy_and_a_private_authority_are_used(world, server, model):
    authority = trustme.CA()
    authority.issue_cert("models.invalid").configure_cert(server.tls)
    world.env |= dict.fromkeys(URL_VARIABLES, "https://models.invalid") | {"HTTPS_PROXY": server.url}

    refused = world.strands(*arguments(model))
    assert (refused.returncode, "SSL_CERT_FILE" in refused.stderr, server.requests) == (1, True, []), refused.stderr
    world.env["AWS_CA_BUNDLE" if model.startswith("bedrock") else "SSL_CERT_FILE"] = str(world.home / "ca.pem")
    authority.cert_pem.write_to_path(world.home / "ca.pem")
    turn(world, server, model, Reply("Done."))
