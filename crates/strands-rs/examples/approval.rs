//! A call that waits for approval, and gets it in another process.
//!
//! `cargo run --example approval DIR` pauses and exits. `cargo run --example approval DIR yes` goes on.

#![allow(clippy::print_stdout)]

use std::sync::Arc;

use strands_rs::testing::{ScriptedModel, SeenRequest, Step};
use strands_rs::{Agent, BoxError, Cedar, HumanInTheLoop, LocalFileStorage, Session, json, tool};

const POLICY: &str =
    r#"permit(principal, action == Action::"refund", resource) when { context.input.dollars <= 100 };"#;

/// Pays money back to the customer.
#[tool]
async fn refund(dollars: u32) -> String {
    format!("Refunded ${dollars}.")
}

fn script(request: &SeenRequest) -> Step {
    match request.messages.last().and_then(|message| message.tool_results().next()) {
        Some(result) => Step::text(&result.text()),
        None => Step::call("refund", json!({"dollars": 40})),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut args = std::env::args().skip(1);
    let directory = args.next().ok_or("usage: approval DIR [yes|no]")?;
    let mut agent = Agent::builder()
        .model(ScriptedModel::from_fn(200_000, script))
        .tool(refund)
        .intervention(Cedar::new(POLICY)?)
        .intervention(HumanInTheLoop::new().allowed_tools(["*", "!refund"]))
        .session(Session::new("order-17", Arc::new(LocalFileStorage::new(directory))))
        .build()
        .await?;

    let result = match (args.next(), agent.interrupts()) {
        (Some(answer), open) => {
            agent.resume(open.into_iter().map(|interrupt| (interrupt.id, &*answer))).await?
        }
        (None, _) => agent.invoke("Refund order 17.").await?,
    };
    for interrupt in &result.interrupts {
        println!("Waiting: {}", interrupt.reason.as_str().unwrap_or_default());
    }
    println!("{result}");
    Ok(())
}
