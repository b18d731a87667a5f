//! A copy of the session's folder, taken while the turn runs, is what `kill -9` would leave.

use std::fs;

use serde_json::json;
use strands_core::{Event, ModelError, ModelErrorKind};
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::support::{Chat, World, results, texts};

async fn start(world: &World, steps: impl IntoIterator<Item = Step>) -> Chat {
    let chat = Chat::start(world.setup(ScriptedModel::new(steps), json!({"session": {"id": "s"}}))).await;
    chat.prompt("one");
    chat
}

fn copy(world: &World, file: &str) {
    let [from, to] = ["s", "copy"].map(|id| world.dir(&format!("workspace/.agent/sessions/{id}")).join(file));
    fs::copy(from, to).unwrap();
}

/// What the model is sent when the copy goes on. It is opened twice, since recovery must not repeat itself.
async fn resume(world: &World) -> SeenRequest {
    let model = ScriptedModel::new([Step::text("ok")]);
    let setup = world.setup(model.clone(), json!({"session": {"id": "copy"}}));
    Chat::start(setup.clone()).await.close().await;
    Chat::start(setup).await.turn("two").await;
    assert!(!world.dir("workspace/.agent/sessions/copy").join("shown.jsonl").exists());
    model.requests().remove(0)
}

#[tokio::test]
async fn a_streaming_reply_is_kept_without_the_attempt_before_it() {
    let failure = ModelError::new(ModelErrorKind::Transient, "again");
    let failure = ModelError { retry_after: Some(std::time::Duration::from_millis(1)), ..failure };
    let world = World::new();
    let mut chat = start(&world, [Step::Fail("discarded", failure), Step::Hang("half")]).await;
    chat.until_event(|event| matches!(event, Event::TextDelta { text } if text == "half")).await;
    ["journal.jsonl", "shown.jsonl"].iter().for_each(|file| copy(&world, file));
    assert_eq!(texts(&resume(&world).await), ["one", "half", "two"]);
}

#[tokio::test]
async fn a_reply_that_was_recorded_just_before_the_crash_is_not_doubled() {
    let world = World::new();
    let mut chat = start(&world, [Step::Hang("half")]).await;
    chat.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
    copy(&world, "shown.jsonl");
    chat.close().await;
    copy(&world, "journal.jsonl");
    assert_eq!(texts(&resume(&world).await), ["one", "half", "two"]);
}

#[tokio::test]
async fn a_running_command_keeps_its_output_and_a_finished_one_its_result() {
    let slow = "until [ -e go ]; do sleep 0.01; done; echo slow; sleep 60";
    let calls = ["echo quick", slow].map(|command| ("shell", json!({"command": command})));
    let world = World::new();
    let mut chat = start(&world, [Step::calls(calls)]).await;
    chat.until_event(|event| matches!(event, Event::ToolFinished { .. })).await;
    fs::write(world.dir("workspace").join("go"), "").unwrap();
    chat.until_event(|event| matches!(event, Event::ToolOutput { text, .. } if text == "slow\n")).await;
    ["journal.jsonl", "shown.jsonl"].iter().for_each(|file| copy(&world, file));
    chat.close().await;
    let expected = [
        r#"{"output":"quick\n","error":"","exit_code":0}"#,
        "The call was cut short, and may have had effects. Its output until then:\nslow\n",
    ];
    assert_eq!(results(&resume(&world).await), expected);
}
