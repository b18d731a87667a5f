use serde_json::{Value, json};
use strands_core::Event;
use strands_harness::Update;
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Chat, World, results};

const MANAGE: &str = "strands_manage_background_task";

fn in_background(command: &str) -> Step {
    Step::call("shell", json!({"command": command, "_background_execution": true}))
}

/// Answers "done" once a task's result is in the history.
fn waiting_model(first: Step) -> std::sync::Arc<ScriptedModel> {
    ScriptedModel::from_fn(200_000, move |request| match results(request).len() {
        0 => first.clone(),
        1 => Step::text("waiting"),
        _ => Step::text("done"),
    })
}

#[tokio::test]
async fn a_turn_waits_for_its_tasks_and_gets_their_results() {
    let (world, model) = (World::new(), waiting_model(in_background("echo from-task")));
    let report = Chat::start(world.setup(model.clone(), json!({}))).await.turn("go").await;
    assert_eq!(report.answer(), Ok("done"));
    let results = results(model.requests().last().unwrap());
    assert!(results[0].starts_with("Started background task"), "{results:?}");
    assert!(
        results[1].contains(r#""status":"completed""#) && results[1].contains("from-task"),
        "{results:?}"
    );
}

#[tokio::test]
async fn a_detached_result_starts_a_turn_of_its_own() {
    let (world, model) = (World::new(), waiting_model(in_background("until [ -e go ]; do sleep 0.01; done")));
    let mut setup = world.setup(model, json!({}));
    setup.options.detach_tasks = true;
    let mut chat = Chat::start(setup).await;
    assert_eq!(chat.turn("go").await.answer(), Ok("waiting"));
    std::fs::write(world.dir("workspace").join("go"), "").unwrap();
    assert_eq!(chat.turn_end().await.answer(), Ok("done"));
    assert!(
        chat.seen.iter().any(|update| matches!(update, Update::TurnStarted { input } if input.is_empty()))
    );
}

#[tokio::test]
async fn the_model_can_list_and_cancel_a_task() {
    let model = ScriptedModel::from_fn(200_000, |request| match &results(request)[..] {
        [] => in_background("sleep 60"),
        [_] => Step::call(MANAGE, json!({"mode": "list"})),
        [_, list] => {
            let list: Value = serde_json::from_str(list).unwrap();
            Step::call(MANAGE, json!({"mode": "cancel", "task_id": list["tasks"][0]["taskId"]}))
        }
        _ => Step::text("done"),
    });
    let world = World::new();
    Chat::start(world.setup(model.clone(), json!({}))).await.turn("go").await;
    let results = results(model.requests().last().unwrap());
    assert!(results.len() == 3 && results[2].contains(r#""status":"cancelled""#), "{results:?}");
}

#[tokio::test]
async fn a_task_fails_at_its_timeout() {
    let (world, model) = (World::new(), waiting_model(in_background("sleep 60")));
    let profile = json!({"agentConfig": {"backgroundTasks": {"timeout": 50}}});
    Chat::start(world.setup(model.clone(), profile)).await.turn("go").await;
    let result = results(model.requests().last().unwrap()).remove(1);
    assert!(result.contains(r#""status":"failed""#) && result.contains("timed out after 50 ms"), "{result}");
}

#[tokio::test]
async fn a_task_that_an_earlier_run_left_is_reported_and_not_run_again() {
    let (world, model) =
        (World::new(), waiting_model(in_background("echo x >> count; echo started; sleep 60")));
    let mut setup = world.setup(model.clone(), json!({"session": {"id": "a"}}));
    setup.options.detach_tasks = true;
    let mut chat = Chat::start(setup.clone()).await;
    chat.prompt("go");
    chat.until_event(|event| matches!(event, Event::ToolOutput { .. })).await;
    chat.close().await;

    assert_eq!(Chat::start(setup).await.turn("and?").await.answer(), Ok("done"));
    assert!(results(model.requests().last().unwrap())[1].contains("interrupted"));
    assert_eq!(std::fs::read_to_string(world.dir("workspace").join("count")).unwrap(), "x\n");
}

#[tokio::test]
async fn the_lists_decide_which_tools_can_be_deferred() {
    async fn deferrable(config: Value) -> Vec<String> {
        let (world, model) = (World::new(), ScriptedModel::new([Step::text("ok")]));
        let profile = json!({"builtinTools": ["shell", "read"], "agentConfig": {"backgroundTasks": config}});
        Chat::start(world.setup(model.clone(), profile)).await.turn("go").await;
        let tools = model.requests().remove(0).tools.into_iter();
        let flagged = tools.filter(|tool| {
            tool.name == MANAGE || tool.input_schema["properties"].get("_background_execution").is_some()
        });
        flagged.map(|tool| tool.name).collect()
    }
    assert_eq!(deferrable(json!(true)).await, ["shell", MANAGE]);
    assert_eq!(deferrable(json!({"agentic": ["read"], "never": ["*"]})).await, ["read", MANAGE]);
    assert_eq!(deferrable(json!({"always": ["shell"]})).await, [MANAGE]);
    assert_eq!(deferrable(json!(false)).await, [""; 0]);
}
