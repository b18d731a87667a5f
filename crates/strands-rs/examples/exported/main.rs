//! Answers the request on the command line with the agent that `profile.json` describes.

use std::io::Write;

use strands_rs::{Harness, StopReason};

type Error = Box<dyn std::error::Error>;

fn main() -> Result<(), Error> {
    // Code mode starts this program again as its worker, so this comes first.
    strands_rs::enable_code_mode();
    let request = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let answered = tokio::runtime::Runtime::new()?.block_on(answer(request));
    answered.map_err(|error| error.to_string().into())
}

async fn answer(request: String) -> Result<(), Error> {
    let mut agent = Harness::from_profile_json(include_str!("profile.json"))?
        // The profile's paths start at the top of this project.
        .configure(|setup| setup.config.profile_base_dir = Some(env!("CARGO_MANIFEST_DIR").into()))
        .build()
        .await?;
    let result = agent.invoke(request).await;
    agent.close().await;

    let result = result?;
    writeln!(std::io::stdout(), "{}", result.text)?;
    match result.stop_reason {
        StopReason::EndTurn => Ok(()),
        other => Err(format!("the agent stopped early: {other:?}").into()),
    }
}
