//! The library, with a worker in this process.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use strands_core::hook::{BeforeModelCall, HookResult, Scope};
use strands_core::{Agent, AgentBuilder, Hook, ModelErrorKind, async_trait, tool};
use strands_multiagent::{Graph, Node, NodeCall, Swarm, TeamLimits, node_fn};
use strands_temporal::{Error, Registry, RunOptions, Temporal};
use strands_testkit::{ScriptedModel, Step};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, Url};

use crate::support::DevServer;

/// Runs `node` under `id`, on a queue of that name. An error is the cause of the failure.
async fn run(server: &DevServer, id: &str, node: impl Node + 'static) -> Result<String, String> {
    let url = Url::parse(&format!("http://{}", server.address)).unwrap();
    let connection = Connection::connect(ConnectionOptions::new(url).build()).await.unwrap();
    let temporal = Temporal::new(Client::new(connection, ClientOptions::new("default").build()).unwrap(), id);
    let options = RunOptions { id: Some(id.into()), ..RunOptions::default() };
    temporal.start(id, vec!["Go.".into()], options).await.unwrap();
    let mut result = None;
    let ended = async { result = Some(temporal.result(id).await) };
    temporal.work(Registry::new().register(id, node).unwrap(), ended).await.unwrap();
    result.unwrap().map_err(|error| match error {
        Error::Failed(_, cause) => cause,
        other => panic!("{other}"),
    })
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Size {
    bytes: usize,
}

/// An agent that calls a tool with `count` results of this size.
fn filler(count: usize, bytes: usize) -> (Arc<ScriptedModel>, AgentBuilder) {
    let calls = (0..count).map(|_| Step::call("fill", json!({"bytes": bytes})));
    let model = ScriptedModel::new(calls.chain([Step::text("Full.")]));
    let fill = tool("fill", "", async |_, Size { bytes }| Ok("é".repeat(bytes / 2)));
    (model.clone(), Agent::builder(model).tool(fill))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_holds_each_message_once_and_its_limits_are_named() {
    let Some(server) = DevServer::start() else { return };
    let (model, agent) = filler(5, 600_000);
    assert_eq!(run(&server, "long", agent).await, Ok("Full.".into()));
    let seen = model.requests().pop().unwrap().messages;
    let results: Vec<_> = seen.iter().flat_map(|it| it.tool_results()).map(|it| it.text()).collect();
    assert!(results == vec!["é".repeat(300_000); 5]);
    assert!((3_000_000..3_100_000).contains(&server.history_bytes("long")));

    let (model, agent) = filler(1, 3_000_000);
    assert_eq!(run(&server, "wide", agent).await, Ok("Full.".into()));
    let result = model.requests()[1].messages[2].tool_results().next().unwrap().text();
    assert!(result.starts_with("The call ran, but its result has 3000"), "{result}");

    let cause = run(&server, "endless", filler(20, 1_900_000).1).await.unwrap_err();
    assert!(cause.starts_with("its history passed the limit of 16000000 bytes"), "{cause}");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_passing_failures_of_a_model_are_retried() {
    let Some(server) = DevServer::start() else { return };
    for (kind, answer, attempts) in [
        (ModelErrorKind::Throttled, Ok("Yes."), 2),
        (ModelErrorKind::Transient, Ok("Yes."), 2),
        (ModelErrorKind::Overflow, Err("no"), 1),
        (ModelErrorKind::Fatal, Err("no"), 1),
    ] {
        let model = ScriptedModel::new([Step::error(kind, "no"), Step::text("Yes.")]);
        let result = run(&server, &format!("{kind:?}"), Agent::builder(model.clone())).await;
        assert_eq!((result.as_deref().map_err(|it| &**it), model.requests().len()), (answer, attempts));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn swarms_functions_and_nested_teams_run() {
    let Some(server) = DevServer::start() else { return };
    let handoff = Step::call("handoff_to_agent", json!({"agent_name": "b", "message": "Yours."}));
    let swarm = Swarm::new().agent("a", "First.", Agent::builder(ScriptedModel::new([handoff]))).agent(
        "b",
        "Second.",
        Agent::builder(ScriptedModel::new([Step::text("quiet")])),
    );
    let shout = node_fn(async |call: NodeCall, _| Ok(call.inputs[0].text.to_uppercase()));
    let graph =
        Graph::new().node("swarm", swarm.build().unwrap()).node("shout", shout).edge("swarm", "shout");
    assert_eq!(run(&server, "nested", graph.build().unwrap()).await, Ok("QUIET".into()));

    let broken = Agent::builder(ScriptedModel::new([Step::error(ModelErrorKind::Fatal, "no")]));
    let graph = Graph::new().node("a", broken).build().unwrap();
    assert_eq!(run(&server, "broken", graph).await, Err("node `a` failed: no".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn time_limits_end_a_team() {
    let Some(server) = DevServer::start() else { return };
    let limit = Some(Duration::from_secs(2));
    for (id, limits, cause) in [
        ("team", TeamLimits { timeout: limit, ..TeamLimits::default() }, "the run reached its time limit"),
        (
            "node",
            TeamLimits { node_timeout: limit, ..TeamLimits::default() },
            "node `a` reached its time limit",
        ),
    ] {
        let wait = node_fn(async |_, run: strands_core::Run| {
            run.cancel.cancelled().await;
            Ok("")
        });
        let graph = Graph::new().node("a", wait).limits(limits).build().unwrap();
        assert_eq!(run(&server, id, graph).await, Err(cause.into()));
    }
}

struct Sleeper;

#[async_trait]
impl Hook for Sleeper {
    async fn before_model_call(&self, _: &mut Scope<'_>, _: &mut BeforeModelCall) -> HookResult {
        tokio::time::sleep(Duration::from_secs(100)).await;
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_that_waits_is_refused() {
    let Some(server) = DevServer::start() else { return };
    let cause = run(&server, "hook", filler(0, 0).1.hook(Sleeper)).await.unwrap_err();
    assert_eq!(cause, "a hook or middleware waits for a timer or for I/O, which workflow code must not do");
}
