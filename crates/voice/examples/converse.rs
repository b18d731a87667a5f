//! Holds a conversation with a speech service, and prints each event as a line of JSON, then the history.
//!
//! ```text
//! converse bedrock|openai|google [RESTART_SECONDS]
//! ```
//!
//! Each line of standard input is a message, or the path of a `.wav` or `.png` file to send.
#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use strands_core::{BoxError, Image, ImageFormat, MediaSource, ToolError, async_trait, tool};
use strands_voice::{
    Audio, BidiAgent, BidiError, BidiEvent, BidiInput, Input, Output, Service, ServiceModel, TurnDetection,
};
use tokio::sync::mpsc;

#[derive(Deserialize, JsonSchema)]
struct Place {
    city: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, BoxError> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().unwrap_or_default();
    let services = [Service::NovaSonic, Service::OpenAiRealtime, Service::GeminiLive];
    let service = services.into_iter().find(|service| service.provider() == name);
    let service = service.ok_or("usage: converse bedrock|openai|google [RESTART_SECONDS]")?;
    let mut model =
        ServiceModel::from_env(service).voice(service.voices()[1]).turn_detection(TurnDetection::Patient);
    if let Some(seconds) = arguments.next() {
        model = model.restart_every(Duration::from_secs(seconds.parse()?));
    }
    let weather = tool("weather", "Tell the weather in a city.", |_, Place { city }| async move {
        Ok::<_, ToolError>(format!("Sunny in {city}"))
    });
    let mut agent =
        BidiAgent::new(Arc::new(model), BidiAgent::parts().system_prompt("Be brief.").tool(weather).build());

    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    let outcome = agent.run(vec![Box::new(Lines(lines))], vec![Box::new(Print)]).await;
    println!("{}", json!({"type": "history", "messages": agent.messages().await}));
    Ok(outcome.map_or_else(complain, |()| ExitCode::SUCCESS))
}

fn complain(error: BidiError) -> ExitCode {
    eprintln!("error: {error}");
    error.hint().into_iter().for_each(|hint| eprintln!("hint: {hint}"));
    ExitCode::FAILURE
}

struct Lines(mpsc::Receiver<String>);

#[async_trait]
impl Input for Lines {
    async fn next(&mut self) -> Result<Option<BidiInput>, BoxError> {
        let Some(line) = self.0.recv().await else { return Ok(None) };
        Ok(Some(match line.rsplit_once('.') {
            Some((_, "wav")) => Audio::from_wav(&std::fs::read(line)?[..])?.into(),
            Some((_, "png")) => {
                Image { format: ImageFormat::Png, source: MediaSource::new(&std::fs::read(line)?) }.into()
            }
            _ => line.into(),
        }))
    }
}

struct Print;

#[async_trait]
impl Output for Print {
    async fn handle(&mut self, event: &BidiEvent) -> Result<(), BoxError> {
        println!("{}", json!(event));
        Ok(())
    }
}
