"""NeMo Fabric itself runs `strands --fabric-adapter` from the shipped descriptor."""

import asyncio
import errno
import os
import sys

import nemo_fabric as fabric
import pytest
from conftest import ROOT, STRANDS

DESCRIPTOR = ROOT / "crates/acp/strands-rs.fabric-adapter.json"


@pytest.fixture(autouse=True)
def environment(world, monkeypatch, tmp_path):
    """Fabric starts the adapter with its own environment."""
    monkeypatch.setenv("PATH", f"{STRANDS.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("MODEL_KEY", "a-key-from-the-parent")


def configured(workspace, model, mode="append", timeout=None, **settings):
    endpoint = fabric.ModelConfig(provider="openai", model="served", base_url=model.url, api_key_env="MODEL_KEY")
    return fabric.FabricConfig(
        metadata=fabric.MetadataConfig(name="test"),
        discovery=fabric.DiscoveryConfig(local_paths=[DESCRIPTOR]),
        harness=fabric.HarnessConfig(adapter_id="strands-rs.fabric.strands", settings=settings),
        models={"default": endpoint},
        instructions=fabric.InstructionsConfig(system=fabric.InstructionConfig(mode=mode, content="Be brief.")),
        environment=fabric.EnvironmentConfig(provider="local", workspace=workspace),
        runtime=fabric.RuntimeConfig(input_schema="text", output_schema="message", timeout_seconds=timeout),
    )


def start(config, world):
    return fabric.Fabric().start_runtime(config, base_dir=world.home)


def test_a_runtime_has_tools_and_history_and_leaves_nothing(world, chat_model, tmp_path):
    model = chat_model(("probe_locate", {"place": {"city": "oslo"}}), ("shell", {"command": "echo hi"}), "one", "two")
    config = configured(world.workspace, model, max_invocations=2)
    arguments = [str(ROOT / "interop/mcp_server.py"), "stdio"]
    config.add_mcp_server("probe", transport="stdio", url=sys.executable, args=arguments)

    async def run():
        async with await start(config, world) as runtime:
            results = [await runtime.invoke(input=text) for text in ("first", "second", "third")]
            await runtime.stop()
        return results

    first, second, third = asyncio.run(run())
    assert [(it.status, it.output["response"]) for it in (first, second)] == [
        ("succeeded", "one"),
        ("succeeded", "two"),
    ]
    assert [it.usage["total_tokens"] for it in (first, second)] == [45, 15]
    assert first.metadata["adapter"] == {"session_id": first.runtime_id, "stop_reason": "end_turn"}
    assert (third.status, third.error["code"]) == ("failed", "invocation_limit")
    located, echoed = model.results()
    assert "OSLO" in located and "hi" in echoed and "Be brief." in str(model.requests[-1]["messages"][0])
    assert not [*world.workspace.iterdir(), *tmp_path.glob("strands-*")]


def test_two_runtimes_stay_isolated(world, chat_model):
    look = ("shell", {"command": "ls ~; touch ~/mark-$$"})
    models = [chat_model(look, "a"), chat_model(look, "b")]

    async def run():
        configs = [configured(world.workspace, model) for model in models]
        async with await start(configs[0], world) as one, await start(configs[1], world) as other:
            await one.invoke(input="the word is plum")
            return await other.invoke(input="which word?")

    assert asyncio.run(run()).output["response"] == "b"
    assert "plum" not in str(models[1].requests) and "mark" not in models[1].results()[0]


def test_a_deadline_ends_the_commands_processes(world, chat_model):
    model = chat_model(("shell", {"command": "mkfifo alive; exec 3<>alive; sleep 600 & wait"}))

    async def run():
        async with await start(configured(world.workspace, model, timeout=12), world) as runtime:
            result = await runtime.invoke(input="go")
            assert (result.status, result.error["code"]) == ("failed", "deadline_exceeded")
            with pytest.raises(OSError) as nobody_reads:
                os.open(world.workspace / "alive", os.O_WRONLY | os.O_NONBLOCK)
            assert nobody_reads.value.errno == errno.ENXIO

    asyncio.run(run())


def test_a_bad_configuration_fails_planning_or_the_start(world, chat_model, monkeypatch):
    model = chat_model()
    for config in configured(world.workspace, model, mode="replace"), configured(world.workspace, model, unknown=1):
        with pytest.raises(fabric.FabricError):
            fabric.Fabric().plan(config, base_dir=world.home)
    monkeypatch.delenv("MODEL_KEY")
    with pytest.raises(fabric.FabricError, match="MODEL_KEY, which is not set"):
        asyncio.run(start(configured(world.workspace, model), world))
