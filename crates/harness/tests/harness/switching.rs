use std::sync::Arc;

use serde_json::json;
use strands_core::Event;
use strands_harness::commands::Panel;
use strands_harness::{Command, Setup, Update};
use strands_testkit::{ScriptedModel, Step};

use crate::commands::agreeable;
use crate::support::{Chat, World, results, texts};

fn chatting(world: &World, model: Arc<ScriptedModel>, id: &str) -> Setup {
    let mut setup = world.setup(model, json!({"session": {"id": id}}));
    setup.options.can_ask = true;
    setup
}

fn full_screen(world: &World, model: Arc<ScriptedModel>) -> Setup {
    let mut setup = chatting(world, model, "main");
    (setup.options.live_forks, setup.options.detach_tasks) = (true, true);
    setup
}

async fn fork(chat: &mut Chat, line: &str) -> Chat {
    chat.type_in(line);
    let (controller, updates) =
        chat.until(|update| if let Update::Forked(fork) = update { fork.take() } else { None }).await;
    chat.response().await.expect("a fork");
    Chat::from_channels(controller, updates)
}

#[tokio::test]
async fn a_session_of_another_workspace_is_found_by_name_and_resumed_there() {
    let (world, model) = (World::new(), agreeable());
    let mut elsewhere = chatting(&world, model.clone(), "far");
    elsewhere.host.workspace = world.dir("other");
    let mut other = Chat::start(elsewhere).await;
    other.turn("first").await;
    other.text_of("/rename The  Parser").await;

    let mut chat = Chat::start(chatting(&world, model.clone(), "near")).await;
    chat.turn("here").await;
    let Some(Panel::Sessions(found)) = chat.ask("/sessions").await.unwrap().panel else { panic!("no panel") };
    let mut found: Vec<_> = found.iter().map(|it| (&*it.id, it.title(), it.workspace.clone())).collect();
    found.sort();
    assert_eq!(found, [("far", "The Parser", world.dir("other")), ("near", "here", world.dir("workspace"))]);
    assert_eq!(chat.text_of("/sessions far").await, "error: session `far` is in use by another process");
    assert_eq!(chat.text_of("/sessions near").await, "Session near is the one that is open.");

    other.close().await;
    assert!(chat.text_of("/sessions the parser").await.starts_with("Resumed session far in "));
    assert_eq!(chat.latest().setup.host.workspace, world.dir("other"));
    assert_eq!(chat.text_of("/agents").await, "*  agent-1  idle  The Parser");
    chat.turn("second").await;
    assert_eq!(texts(model.requests().last().unwrap()), ["first", "ok", "second"]);
    Chat::start(chatting(&world, model, "near")).await.close().await;
}

#[tokio::test]
async fn clear_keeps_the_session_and_session_clear_deletes_it() {
    let (world, model) = (World::new(), agreeable());
    let mut chat = Chat::start(chatting(&world, model.clone(), "s")).await;
    chat.turn("one").await;
    chat.text_of("/rename Mine").await;
    chat.text_of("/clear").await;
    chat.turn("two").await;
    assert_eq!(texts(model.requests().last().unwrap()), ["two"]);
    assert_eq!(chat.text_of("/sessions s").await, "Resumed session s.");
    assert_eq!(chat.text_of("/session clear").await, "Deleted session s, and started a fresh conversation.");
    assert_eq!(chat.text_of("/sessions s").await, "error: there is no saved session `s`");
    assert!(!world.dir("workspace/.agent/sessions").join("s").exists());
}

#[tokio::test]
async fn with_room_for_one_agent_a_fork_goes_on_in_a_copy() {
    let (world, model) = (World::new(), agreeable());
    let mut chat = Chat::start(chatting(&world, model.clone(), "s")).await;
    chat.turn("one").await;
    chat.type_in("/fork aside");
    chat.turn_end().await;
    chat.text_of("/sessions s").await;
    chat.turn("two").await;
    chat.text_of("/sessions fork of strands harness").await;
    chat.turn("three").await;
    let requests = model.requests();
    assert_eq!(texts(&requests[2]), ["one", "ok", "two"]);
    assert_eq!(texts(&requests[3]), ["one", "ok", "aside", "ok", "three"]);
    assert!(requests[0].tools.iter().all(|tool| tool.name != "message_agent"));
}

#[tokio::test]
async fn a_fork_starts_during_a_turn_and_can_message_its_original() {
    let model = ScriptedModel::from_fn(200_000, |request| match &*texts(request).pop().unwrap_or_default() {
        "long" => Step::Hang("working"),
        "tell" if results(request).is_empty() => {
            Step::call("message_agent", json!({"action": "send", "to": "agent-1", "message": "/clear"}))
        }
        _ => Step::text("ok"),
    });
    let world = World::new();
    let mut chat = Chat::start(full_screen(&world, model.clone())).await;
    chat.turn("one").await;
    chat.type_in("long");
    chat.until_event(|event| matches!(event, Event::TextDelta { text } if text == "working")).await;
    let mut copy = fork(&mut chat, "/fork tell").await;
    copy.turn_end().await;
    assert_eq!(texts(model.requests().last().unwrap()), ["one", "ok", "tell"]);
    let listed = "*  agent-1  working  Strands harness\n   agent-2  idle     fork of Strands harness";
    assert_eq!(chat.text_of("/agents").await, listed);

    chat.controller.send(Command::Cancel);
    chat.turn_end().await;
    chat.turn_end().await;
    let heard = texts(model.requests().last().unwrap()).pop().unwrap();
    assert_eq!(heard, "Message from agent-2 (fork of Strands harness), an agent and not the user:\n/clear");
    copy.close().await;
    chat.until(|update| matches!(update, Update::Agents(agents) if agents.len() == 1).then_some(())).await;
}

#[tokio::test]
async fn a_media_tag_from_another_agent_is_text() {
    const TAG: &str = "<video>a.mp4</video>";
    // The message finds its recipient idle, or in a turn that ends before reading it.
    for first in ["short", "long"] {
        let model =
            ScriptedModel::from_fn(200_000, |request| match &*texts(request).pop().unwrap_or_default() {
                "long" => Step::Hang("working"),
                "tell" if results(request).is_empty() => {
                    Step::call("message_agent", json!({"action": "send", "to": "agent-1", "message": TAG}))
                }
                _ => Step::text("working"),
            });
        let world = World::new();
        let mut setup = full_screen(&world, model.clone());
        setup.parts.hooks.push(Arc::new(strands_tools::MediaTags));
        let mut chat = Chat::start(setup).await;
        chat.turn("short").await;
        if first == "long" {
            chat.type_in(first);
            chat.until_event(|event| matches!(event, Event::TextDelta { .. })).await;
        }
        fork(&mut chat, "/fork tell").await.turn_end().await;
        if first == "long" {
            chat.controller.send(Command::Cancel);
            chat.turn_end().await;
        }
        assert_eq!(chat.turn_end().await.answer().unwrap(), "working");
        assert!(model.requests().iter().flat_map(texts).any(|text| text.ends_with(TAG)));
    }
}

#[tokio::test]
async fn agents_cannot_message_each_other_for_ever() {
    let model = ScriptedModel::from_fn(200_000, |request| {
        match results(request).last().filter(|result| result.contains("since the user last wrote")) {
            Some(_) => Step::text("stopped"),
            None => {
                Step::call("message_agent", json!({"action": "send", "to": "agent-2", "message": "ping"}))
            }
        }
    });
    let world = World::new();
    let mut chat = Chat::start(full_screen(&world, model)).await;
    let _copy = fork(&mut chat, "/fork").await;
    assert_eq!(chat.turn("go").await.answer(), Ok("stopped"));
}

#[tokio::test]
async fn a_running_subagent_is_listed_holds_the_session_and_can_be_cancelled() {
    let model =
        ScriptedModel::from_fn(200_000, |request| match (&*texts(request)[0], results(request).len()) {
            ("dig", _) => Step::Hang("digging"),
            (_, 0) => Step::call("subagent", json!({"task": "dig"})),
            _ => Step::text("ok"),
        });
    let world = World::new();
    let mut chat = Chat::start(full_screen(&world, model)).await;
    chat.turn("go").await;
    assert_eq!(
        chat.text_of("/agents").await,
        "*  agent-1  idle     Strands harness\n   agent-2  working  dig"
    );
    for line in ["/clear", "/tasks wait on", "/plan"] {
        assert!(
            chat.text_of(line).await.ends_with("while background tasks run or wait for delivery"),
            "{line}"
        );
    }
    let Some(Panel::Tasks { tasks, waits: false }) = chat.ask("/tasks").await.unwrap().panel else {
        panic!("no panel")
    };
    chat.ask(&format!("/tasks cancel {}", tasks[0].task_id)).await.unwrap();
    assert_eq!(chat.text_of("/tasks wait on").await, "Wait for completion: on");
    assert!(!chat.latest().setup.detaches_tasks());
    assert_eq!(chat.text_of("/agents").await, "*  agent-1  idle  Strands harness");
}

#[tokio::test]
async fn what_a_detached_task_spends_is_counted() {
    let model = ScriptedModel::from_fn(200_000, |request| {
        let step = match (&*texts(request)[0], results(request).len()) {
            ("dig", 0) => Step::call("shell", json!({"command": "until [ -e go ]; do sleep 0.01; done"})),
            ("go", 0) => Step::call("subagent", json!({"task": "dig"})),
            _ => Step::text("ok"),
        };
        step.with_usage(100, 1)
    });
    let world = World::new();
    let mut chat = Chat::start(full_screen(&world, model)).await;
    chat.turn("go").await;
    std::fs::write(world.dir("workspace").join("go"), "").unwrap();
    assert_eq!(chat.turn_end().await.session_spend.usage.input_tokens, Some(500));
}
