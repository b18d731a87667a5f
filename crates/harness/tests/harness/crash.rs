//! A copy of the session's folder, taken while the turn runs, is what `kill -9` would leave.

use std::fs;
use std::sync::Arc;

use serde_json::json;
use strands_core::{
    Block, Delta, DeltaSink, Event, Message, Model, ModelError, ModelErrorKind, ModelRequest, Reasoning,
    Reply, async_trait,
};
use strands_testkit::{ScriptedModel, SeenRequest, Step};
use tokio::sync::{Mutex, mpsc};

use crate::support::{Chat, World, results, texts};

async fn start(world: &World, steps: impl IntoIterator<Item = Step>) -> Chat {
    let chat = Chat::start(world.setup(ScriptedModel::new(steps), json!({"session": {"id": "s"}}))).await;
    chat.prompt("one");
    chat
}

fn copy(world: &World, file: &str) {
    let [from, to] = ["s", "copy"].map(|id| world.dir(&format!("workspace/.agent/sessions/{id}")).join(file));
    fs::copy(from, to).expect("a copy");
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

/// Streams the pieces that it is sent, and never ends. One in brackets is reasoning.
struct Dictated(Mutex<mpsc::UnboundedReceiver<String>>);

#[async_trait]
impl Model for Dictated {
    fn id(&self) -> &str {
        "dictated/model"
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(200_000)
    }

    async fn stream(&self, _: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        while let Some(piece) = self.0.lock().await.recv().await {
            let thought = piece.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
            sink(thought.map_or(Delta::Text(&piece), Delta::Reasoning));
        }
        std::future::pending().await
    }
}

#[tokio::test]
async fn reasoning_is_kept_as_no_models_own() {
    let thought = Block::Reasoning(Reasoning { text: "hm, [secret:KEY]".into(), ..Reasoning::default() });
    let thinking = ["(hm, sk-live-01)", "(23456789)"];
    for (answer, kept) in [(None, vec![thought.clone()]), (Some("half"), vec![thought, "half".into()])] {
        let (world, (pieces, dictation)) = (World::new(), mpsc::unbounded_channel());
        let setup = world.setup(Arc::new(Dictated(Mutex::new(dictation))), json!({"session": {"id": "s"}}));
        setup.parts.secrets.add("KEY", "sk-live-0123456789");
        let mut chat = Chat::start(setup).await;
        chat.prompt("one");
        for piece in thinking.into_iter().chain(answer) {
            pieces.send(piece.into()).unwrap();
            chat.until_event(|event| matches!(event, Event::TextDelta { .. } | Event::ReasoningDelta { .. }))
                .await;
        }
        ["journal.jsonl", "shown.jsonl"].iter().for_each(|file| copy(&world, file));
        assert_eq!(*resume(&world).await.messages[1], Message::assistant(kept));
    }
}

#[tokio::test]
async fn what_version_1_had_shown_is_kept() {
    let world = World::new();
    let mut chat = start(&world, [Step::Hang("half")]).await;
    chat.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
    copy(&world, "journal.jsonl");
    let folder = world.dir("workspace/.agent/sessions/copy");
    let after = fs::read_to_string(folder.join("journal.jsonl")).unwrap().lines().count();
    let lines =
        [json!({"version": 1, "after": after}), json!({"text": "ha"}), json!({"text": "l", "end": "f"})];
    fs::write(folder.join("shown.jsonl"), lines.map(|line| format!("{line}\n")).concat()).unwrap();
    assert_eq!(texts(&resume(&world).await), ["one", "half", "two"]);
}

#[tokio::test]
async fn a_secret_that_a_reply_spells_out_is_masked_and_the_rest_is_kept() {
    let (key, url) = ("sk-live-0123456789-hidden-part-abcdefghijklmnop", "redis://me:hidden@host/db?s");
    let cases = [
        (format!("é {key}, {url}k and s"), "é [secret:KEY], [secret:URL]k and s"),
        (format!("cut {}", &key[..27]), "cut [secret:KEY]"),
        (format!("cut {}", &url[..20]), "cut [secret:URL]"),
    ];
    for ((reply, kept), size) in cases.iter().flat_map(|case| [1, 5, 14].map(|size| (case, size))) {
        let (world, (pieces, dictation)) = (World::new(), mpsc::unbounded_channel());
        let setup = world.setup(Arc::new(Dictated(Mutex::new(dictation))), json!({"session": {"id": "s"}}));
        setup.parts.secrets.add("KEY", key);
        setup.parts.secrets.add("URL", url);
        let mut chat = Chat::start(setup).await;
        chat.prompt("one");
        for piece in reply.chars().collect::<Vec<_>>().chunks(size) {
            pieces.send(piece.iter().collect()).unwrap();
            chat.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
        }
        let shown = fs::read_to_string(world.dir("workspace/.agent/sessions/s").join("shown.jsonl")).unwrap();
        assert!(!shown.contains("hid"), "{shown}");
        // The process that recovers it does not know the secrets.
        ["journal.jsonl", "shown.jsonl"].iter().for_each(|file| copy(&world, file));
        assert_eq!(texts(&resume(&world).await), ["one", *kept, "two"], "{shown}");
    }
}
