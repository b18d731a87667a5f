//! The benchmark's agent on strands-rs. Arguments: how many agents run at once; or a graph's shape and size.

#![allow(clippy::print_stdout)]

use std::time::Instant;

use strands_rs::multiagent::Graph;
use strands_rs::{Agent, BoxError, ModelConfig, Run, tool};

/// Look up a record.
#[tool]
async fn lookup(key: u64) -> String {
    format!("record {key} {}", "x".repeat(1000))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let model = ModelConfig::new("litellm/bench").connect()?;
    let builder = Agent::builder().model(model).system_prompt("You look up records.").tool(lookup);
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let count: usize = arguments.last().ok_or("how many agents?")?.parse()?;
    if let [shape, _] = &arguments[..] {
        let began = Instant::now();
        let mut graph = Graph::new();
        for node in 0..count {
            graph = graph.node(node.to_string(), builder.clone().build().await?);
            let sources = match shape.as_str() {
                "chain" => node.saturating_sub(1)..node,
                _ if node == count - 1 => 1..node,
                _ => 0..node.min(1),
            };
            graph = sources.fold(graph, |graph, source| graph.edge(source.to_string(), node.to_string()));
        }
        let outcome = graph.build()?.invoke("Go.", &Run::default()).await?;
        outcome.answer()?;
        println!("{} {}", outcome.order.len(), began.elapsed().as_secs_f64());
        return Ok(());
    }
    let mut running = tokio::task::JoinSet::new();
    for _ in 0..count {
        let mut agent = builder.clone().build().await?;
        running.spawn(async move {
            let mut stream = agent.stream("Go.");
            while stream.next().await.is_some() {}
            println!("{}", stream.finish().await.expect("the agent works").text);
        });
    }
    running.join_all().await;
    Ok(())
}
