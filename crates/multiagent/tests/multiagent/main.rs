//! Teams through their public surface.

mod as_tool;
mod graph;
mod resume;
mod swarm;

use std::sync::Arc;

use serde_json::Value;
use strands_core::{Agent, AgentBuilder, Run, ToolContext, ToolError, tool};
use strands_multiagent::{Graph, Node, NodeCall, TeamOutcome, node_fn};
use strands_testkit::{ScriptedModel, Step};

/// Answers with its id and its inputs, as in `c(a(),b())`.
fn echo() -> impl Node {
    slow(0)
}

/// The same, after some seconds of paused time.
fn slow(seconds: u64) -> impl Node {
    node_fn(move |call: NodeCall, _| async move {
        if seconds > 0 {
            tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
        }
        let inputs: Vec<_> = call.inputs.iter().map(|input| &*input.text).collect();
        Ok(format!("{}({})", call.node, inputs.join(",")))
    })
}

/// A graph of echoes with one-letter ids. `ab` is an edge, and `a!b` one that is never taken.
fn echoes(nodes: &str, edges: &str) -> Graph {
    let graph = nodes.chars().fold(Graph::new(), |graph, id| graph.node(id, echo()));
    edges.split_whitespace().fold(graph, |graph, edge| match edge.split_once('!') {
        Some((from, to)) => graph.edge_if(from, to, "never", |_| false),
        None => graph.edge(&edge[..1], &edge[1..]),
    })
}

async fn run(graph: Graph) -> TeamOutcome {
    graph.build().expect("a valid graph").invoke("Go.", &Run::default()).await.expect("it runs")
}

fn agent(steps: impl IntoIterator<Item = Step>) -> (AgentBuilder, Arc<ScriptedModel>) {
    let model = ScriptedModel::new(steps);
    (Agent::builder(model.clone()), model)
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

/// An agent with the tool `ask`, which pauses for a response and returns it.
fn asker(steps: impl IntoIterator<Item = Step>) -> (AgentBuilder, Arc<ScriptedModel>) {
    let ask = async |cx: ToolContext, _: Nothing| Ok::<Value, ToolError>(cx.interrupt("consent", "May I?")?);
    let (agent, model) = agent(steps);
    (agent.tool(tool("ask", "Ask.", ask)), model)
}

fn pausable() -> Run {
    let mut run = Run::default();
    run.can_pause = true;
    run
}

/// The text of each message, and of each tool result, in a model's last request.
fn last_request(model: &ScriptedModel) -> Vec<String> {
    let request = model.requests().pop().expect("a request");
    let text = |message: &Arc<strands_core::Message>| {
        message.text() + &message.tool_results().map(|result| result.text()).collect::<String>()
    };
    request.messages.iter().map(text).collect()
}
