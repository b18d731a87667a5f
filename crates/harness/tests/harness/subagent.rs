use serde_json::{Value, json};
use strands_core::{Block, Event, StopReason};
use strands_harness::{Command, Update};
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::support::{Chat, World, results, texts};

fn foreground() -> Value {
    json!({"agentConfig": {"backgroundTasks": false}})
}

fn delegate(input: Value) -> Step {
    Step::call("subagent", input)
}

fn has_tool(request: &SeenRequest, name: &str) -> bool {
    request.tools.iter().any(|tool| tool.name == name)
}

#[tokio::test]
async fn a_child_runs_in_the_background_and_its_usage_is_rolled_up() {
    let model = ScriptedModel::from_fn(200_000, |request| {
        match (texts(request)[0].as_str(), results(request).len()) {
            ("count", _) => Step::text("forty-two").with_usage(1000, 100),
            (_, 0) => delegate(json!({"task": "count"})).with_usage(10, 1),
            (_, 1) => Step::text("waiting"),
            _ => Step::text("done"),
        }
    });
    let world = World::new();
    let report = Chat::start(world.setup(model.clone(), json!({}))).await.turn("go").await;
    assert_eq!((report.answer(), report.spend.usage.total_tokens()), (Ok("done"), Some(1111)));
    assert!(results(model.requests().last().unwrap())[1].ends_with("forty-two"));
}

#[tokio::test]
async fn a_limit_covers_parent_and_child_together() {
    let steps = [delegate(json!({"task": "t"})), Step::call("read", json!({"path": "x"})).with_usage(100, 0)];
    let (world, model) = (World::new(), ScriptedModel::new(steps));
    let mut setup = world.setup(model.clone(), foreground());
    setup.options.limits.total_tokens = Some(50);
    let report = Chat::start(setup).await.turn("go").await;
    assert_eq!(
        (report.outcome.unwrap().stop_reason, model.requests().len()),
        (StopReason::LimitTotalTokens, 2)
    );
}

#[tokio::test]
async fn tools_can_only_narrow_and_depth_is_limited() {
    let model = ScriptedModel::new([
        delegate(json!({"task": "child", "tools": ["read", "subagent"]})),
        delegate(json!({"task": "grandchild", "tools": ["shell"]})),
        delegate(json!({"task": "grandchild"})),
        delegate(json!({"task": "too deep"})),
        Step::text("2"),
        Step::text("1"),
        Step::text("0"),
    ]);
    let world = World::new();
    assert_eq!(
        Chat::start(world.setup(model.clone(), foreground())).await.turn("go").await.answer(),
        Ok("0")
    );
    let requests = model.requests();
    assert!(results(&requests[2])[0].contains("cannot hold `shell`"));
    assert!(has_tool(&requests[3], "read") && !has_tool(&requests[3], "shell"));
    assert!(results(&requests[4])[0].contains("depth of 2"));
}

#[tokio::test]
async fn a_child_sees_as_much_history_as_it_is_given() {
    async fn child_request(input: Value) -> SeenRequest {
        let read = Step::call("read", json!({"path": "x"}));
        let model =
            ScriptedModel::new([read, Step::text("a1"), delegate(input), Step::text("c"), Step::text("a2")]);
        let world = World::new();
        let mut chat = Chat::start(world.setup(model.clone(), foreground())).await;
        chat.turn("q1").await;
        assert_eq!(chat.turn("q2").await.answer(), Ok("a2"));
        model.requests().remove(3)
    }
    assert_eq!(texts(&child_request(json!({"task": "t"})).await), ["t"]);
    let all = child_request(json!({"task": "t", "context": "all"})).await;
    assert_eq!((texts(&all), results(&all).len()), (["q1", "a1", "q2", "t"].map(String::from).to_vec(), 1));
    assert_eq!(
        texts(&child_request(json!({"task": "t", "context": "all", "last_messages": 1})).await),
        ["q2", "t"]
    );
    let plain = child_request(json!({"task": "t", "context": "no_tools"})).await;
    let context =
        Block::injected("subagent", "<parent_context>\nuser: q1\nassistant: a1\nuser: q2\n</parent_context>");
    assert!(plain.messages.iter().any(|message| message.content.contains(&context)));
}

#[tokio::test]
async fn a_cancel_reaches_the_child() {
    let model = ScriptedModel::new([delegate(json!({"task": "t"})), Step::Hang("so far"), Step::text("ok")]);
    let world = World::new();
    let mut chat = Chat::start(world.setup(model.clone(), foreground())).await;
    chat.prompt("go");
    chat.until_event(
        |event| matches!(event, Event::Nested { event, .. } if matches!(**event, Event::TextDelta { .. })),
    )
    .await;
    chat.controller.send(Command::Cancel);
    chat.turn_end().await;
    chat.turn("and?").await;
    assert_eq!(results(&model.requests()[2]), ["Error: the subagent stopped early (\"cancelled\")\nso far"]);
}

#[tokio::test]
async fn a_markdown_file_defines_a_named_subagent_and_a_bad_one_is_skipped() {
    let world = World::new();
    let agents = world.dir("workspace/.agent/agents");
    let reviewer = "\u{feff}---\r\ndescription: Use when: code needs review\r\ntools: Read, Bash\r\nhint: [a] [b]\r\n---\r\nBe strict.\r\n";
    std::fs::write(agents.join("reviewer.md"), reviewer).unwrap();
    std::fs::write(agents.join("broken.md"), "no front matter").unwrap();
    let model = ScriptedModel::new([
        delegate(json!({"task": "t", "agent_type": "reviewer"})),
        Step::text("c"),
        Step::text("p"),
    ]);
    let mut chat = Chat::start(world.setup(model.clone(), foreground())).await;
    chat.turn("go").await;

    let requests = model.requests();
    let spec = requests[0].tools.iter().find(|tool| tool.name == "subagent").unwrap();
    let types = "generalist (default)\nreviewer: Use when: code needs review";
    assert_eq!(spec.input_schema["properties"]["agent_type"]["description"], types);
    assert!(requests[1].system.contains("Be strict."));
    assert_eq!(["read", "write", "shell"].map(|name| has_tool(&requests[1], name)), [true, false, true]);
    let warned = |update: &Update| matches!(update, Update::Event(Event::Warning { text }) if text.contains("broken.md"));
    assert!(chat.seen.iter().any(warned));
}
