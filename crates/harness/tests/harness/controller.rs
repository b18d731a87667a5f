use serde_json::json;
use strands_core::{Event, ModelErrorKind, StopReason};
use strands_harness::{Command, Update};
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Chat, World, results, texts};

#[tokio::test]
async fn prompts_sent_during_a_turn_wait_their_turn() {
    let (world, model) = (World::new(), ScriptedModel::new([Step::text("1"), Step::text("2")]));
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    chat.prompt("one");
    chat.prompt("two");
    assert_eq!(chat.turn_end().await.answer(), Ok("1"));
    assert_eq!(chat.turn_end().await.answer(), Ok("2"));
    assert_eq!(texts(&model.requests()[1]), ["one", "1", "two"]);
}

#[tokio::test]
async fn steering_joins_the_turn_before_the_next_model_call() {
    let wait = json!({"command": "until [ -e go ]; do sleep 0.01; done"});
    let (world, model) =
        (World::new(), ScriptedModel::new([Step::call("shell", wait), Step::text("turned")]));
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    chat.prompt("start");
    chat.until_event(|event| matches!(event, Event::ToolStarted { .. })).await;
    chat.controller.send(Command::Steer(vec!["turn left".into()]));
    std::fs::write(world.dir("workspace").join("go"), "").unwrap();
    assert_eq!(chat.turn_end().await.answer(), Ok("turned"));
    assert_eq!(texts(&model.requests()[1]), ["start", "turn left"]);
}

#[tokio::test]
async fn a_cancel_keeps_what_finished_and_answers_every_call() {
    let calls =
        [("shell", json!({"command": "echo quick"})), ("shell", json!({"command": "echo slow; sleep 60"}))];
    let (world, model) = (World::new(), ScriptedModel::new([Step::calls(calls), Step::text("ok")]));
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    chat.prompt("start");
    chat.until_event(|event| matches!(event, Event::ToolFinished { .. })).await;
    chat.controller.send(Command::Cancel);
    assert_eq!(chat.turn_end().await.outcome.unwrap().stop_reason, StopReason::Cancelled);
    assert_eq!(chat.turn("again").await.answer(), Ok("ok"));
    let results = results(&model.requests()[1]);
    assert!(results[0].contains("quick") && results[1].contains("Cancelled"), "{results:?}");
}

#[tokio::test]
async fn a_failed_turn_leaves_a_session_that_works() {
    let model = ScriptedModel::new([Step::error(ModelErrorKind::Fatal, "no"), Step::text("yes")]);
    let world = World::new();
    let mut chat = Chat::start(world.setup(model, json!({}))).await;
    assert_eq!(chat.turn("one").await.answer().unwrap_err().message, "no");
    assert_eq!(chat.turn("two").await.answer(), Ok("yes"));
}

#[tokio::test]
async fn reconfiguring_keeps_the_conversation_and_a_failure_keeps_the_agent() {
    let world = World::new();
    let (old, new) =
        (ScriptedModel::new([Step::text("1"), Step::text("2")]), ScriptedModel::new([Step::text("3")]));
    let mut chat = Chat::start(world.setup(old, json!({}))).await;
    chat.turn("one").await;

    let broken = world.setup(new.clone(), json!({"builtinTools": {"web_search": true}}));
    chat.controller.send(Command::Reconfigure(Box::new(broken)));
    assert_eq!(chat.turn("two").await.answer(), Ok("2"));
    assert!(
        chat.seen
            .iter()
            .any(|update| matches!(update, Update::Failed(error) if error.message.contains("web_search")))
    );

    let renamed = world.setup(new.clone(), json!({"name": "Ada"}));
    chat.controller.send(Command::Reconfigure(Box::new(renamed)));
    assert_eq!(chat.turn("three").await.answer(), Ok("3"));
    assert_eq!(texts(&new.requests()[0]), ["one", "1", "two", "2", "three"]);
    assert!(new.requests()[0].system.starts_with("You are Ada"));
}

#[tokio::test]
async fn closing_in_the_middle_of_a_reply_saves_it_and_frees_the_session() {
    let (world, model) = (World::new(), ScriptedModel::new([Step::Hang("half"), Step::text("ok")]));
    let setup = world.setup(model.clone(), json!({"session": {"id": "a"}}));
    let mut chat = Chat::start(setup.clone()).await;
    chat.prompt("one");
    chat.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
    chat.close().await;
    Chat::start(setup).await.turn("two").await;
    assert_eq!(texts(&model.requests()[1]), ["one", "half", "two"]);
}

#[tokio::test]
async fn a_lazy_sandbox_keeps_temporary_files_and_background_processes_between_turns() {
    let scripts = [
        "echo kept > $TMPDIR/a",
        "sleep 60 & echo $! > $TMPDIR/pid",
        "kill $(cat $TMPDIR/pid) && cat $TMPDIR/a",
    ];
    let steps = scripts.map(|command| [Step::call("shell", json!({"command": command})), Step::text("ok")]);
    let (world, model) = (World::new(), ScriptedModel::new(steps.into_iter().flatten()));
    let mut setup = world.setup(model.clone(), json!({}));
    (setup.options.lazy_sandbox, setup.options.sandbox) = (true, strands_harness::SandboxMode::Workspace);
    let mut chat = Chat::start(setup).await;
    for _ in scripts {
        chat.turn("go").await;
    }
    assert_eq!(results(&model.requests()[5])[2], r#"{"output":"kept\n","error":"","exit_code":0}"#);
}
