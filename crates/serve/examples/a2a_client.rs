//! Asks an A2A agent, and gives each further argument as the answer to what it asks back.
//!
//! `cargo run -p strands-serve --example a2a_client -- URL PROMPT [ANSWER]...`

use std::io::Write;

use strands_core::{BoxError, Run};
use strands_serve::A2aAgent;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args().skip(1);
    let (url, prompt) = arguments.next().zip(arguments.next()).ok_or("give a URL and a prompt")?;
    let (agent, run, mut output) = (A2aAgent::new(&url)?, Run::default(), std::io::stdout());
    let mut reply = agent.send(&[prompt.as_str().into()], None, &run).await?;
    while let Some(interrupt) = reply.interrupts.first() {
        writeln!(output, "{}: {}", interrupt.name, interrupt.reason)?;
        let answer = (interrupt.id.clone(), arguments.next().ok_or("the agent needs an answer")?.into());
        reply = agent.resume(&reply, &[answer], &run).await?;
    }
    Ok(writeln!(output, "{}", reply.text.trim_end())?)
}
