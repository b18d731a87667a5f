use std::fs;

use serde_json::json;
use strands_core::{Block, Event};
use strands_harness::Update;
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::support::{Chat, World, results, texts};

fn is_extraction(request: &SeenRequest) -> bool {
    request.system.starts_with("Extract facts")
}

#[tokio::test]
async fn every_fifth_turn_starts_an_extraction_that_the_session_counts() {
    let model = ScriptedModel::from_fn(200_000, |request| match is_extraction(request) {
        true => Step::text(r#"[{"content": "A fact."}]"#).with_usage(700, 0),
        false => Step::text("ok").with_usage(1, 0),
    });
    let world = World::new();
    let setup = world.setup(model.clone(), json!({"memory": true, "session": {"id": "s"}}));
    let mut chat = Chat::start(setup.clone()).await;
    for number in 1..=5 {
        assert!(!model.requests().iter().any(is_extraction));
        chat.turn(&format!("turn {number}")).await;
    }
    let file = world.dir("workspace").join(".agent/memory/a-fact.md");
    while fs::read(&file).unwrap_or_default().is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    // It may have ended while the fifth turn was being saved.
    let is_paid =
        |event: &Event| matches!(event, Event::Spent(spend) if spend.usage.input_tokens == Some(700));
    if !chat.seen.iter().any(|update| matches!(update, Update::Event(event) if is_paid(event))) {
        chat.until_event(is_paid).await;
    }
    assert_eq!(texts(model.requests().last().unwrap())[0].matches("user: turn").count(), 5);
    chat.close().await;

    let mut resumed = Chat::start(setup).await;
    let spend =
        resumed.until(|update| if let Update::Ready(info) = update { Some(info.spend) } else { None });
    assert_eq!(spend.await.usage.input_tokens, Some(705));
}

#[tokio::test]
async fn a_subagent_recalls_and_is_not_learned_from() {
    let model =
        ScriptedModel::from_fn(200_000, |request| match (&*texts(request)[0], results(request).len()) {
            ("about cats", _) => Step::text("child's answer"),
            (_, 0) => Step::call("subagent", json!({"task": "about cats"})),
            _ => Step::text("ok"),
        });
    let world = World::new();
    fs::write(world.dir("workspace/.agent/memory").join("cats.md"), "Cats purr.").unwrap();
    Chat::start(world.setup(model.clone(), json!({"memory": true}))).await.turn("go").await;

    let child = model.requests().into_iter().find(|request| texts(request)[0] == "about cats").unwrap();
    let recalled =
        Block::injected("memory", "<memory>\n<entry source=\"memory\">Cats purr.</entry>\n</memory>");
    assert!(child.messages[0].content.contains(&recalled));
    let store = world.dir("home/.strands/memory").read_dir().unwrap().next().unwrap().unwrap().path();
    let queued = store.join("queue-v1").read_dir().unwrap();
    let queued: Vec<_> = queued.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(
        queued.len() == 1 && queued[0].starts_with("user: go\n") && !queued[0].contains("child"),
        "{queued:?}"
    );
}
