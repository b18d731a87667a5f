//! The agent of the `strands` command, in a program of your own.
//!
//! `cargo run --example harness DIR` plays a script there. Add a model's name to use a real one.

#![allow(clippy::print_stdout)]

use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::{BoxError, Event, Harness, json};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    strands_rs::enable_code_mode();
    let mut args = std::env::args().skip(1);
    let harness =
        Harness::from_profile_json(r#"{"instructions": "Be brief.", "session": false, "memory": false}"#)?;
    let harness = harness.workspace(args.next().ok_or("usage: harness DIR [MODEL]")?);
    let harness = match args.next() {
        Some(model) => harness.model(&model),
        None => harness.with_model(ScriptedModel::new([
            Step::call("write", json!({"path": "hello.txt", "content": "Hello.\n"})),
            Step::text("I wrote hello.txt."),
        ])),
    };
    let mut harness = harness.build().await?;

    let mut stream = harness.stream("Write a greeting to hello.txt.");
    while let Some(event) = stream.next().await {
        if let Event::ToolStarted { call } = event {
            println!("[{}]", call.name);
        }
    }
    println!("{}", stream.finish().await?);
    harness.close().await;
    Ok(())
}
