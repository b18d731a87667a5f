//! A function whose body is a model, which may write code and must pass a check.
//!
//! `cargo run --example ai_function` plays a script. Add a model's name to use a real one.

#![allow(clippy::print_stdout)]

use strands_rs::testing::{ScriptedModel, SeenRequest, Step};
use strands_rs::{ModelChoice, Result, ai_function, json};

/// Find the smallest prime factor of {number}.
#[ai_function(model = model, code_execution, post_conditions = [|&factor| factor > 1 && number.is_multiple_of(factor)])]
async fn smallest_factor(model: ModelChoice, number: u64) -> Result<u64> {}

fn script(request: &SeenRequest) -> Step {
    let code = "print(min(n for n in range(2, 1000) if 10403 % n == 0))";
    match request.messages.last().and_then(|message| message.tool_results().next()) {
        Some(printed) => {
            Step::call("FinalAnswer", json!({"answer": printed.text().trim().parse::<u64>().unwrap_or(0)}))
        }
        None => Step::call("programmatic_tool_caller", json!({"code": code})),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    strands_rs::enable_code_mode();
    let model =
        std::env::args().nth(1).map_or_else(|| ScriptedModel::from_fn(200_000, script).into(), Into::into);
    println!("{}", smallest_factor(model, 10403).await?);
    Ok(())
}
