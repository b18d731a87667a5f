//! A bidirectional agent from the ordinary builder.

use serde_json::json;
use strands_rs::voice::{BidiModel, Connection, ModelEvent, ModelInput};
use strands_rs::{Agent, HumanInTheLoop, Limits, ModelError, ToolUse, async_trait, tool};

/// Calls `launch`, and writes out the result.
struct Caller;

#[async_trait]
impl BidiModel for Caller {
    fn id(&self) -> &str {
        "test/caller"
    }

    fn input_rate(&self) -> u32 {
        16_000
    }

    async fn converse(&self, Connection { mut inputs, events, .. }: Connection) -> Result<(), ModelError> {
        let _ = events.send(ModelEvent::Ready).await;
        let _ = events.send(ModelEvent::ToolUses(vec![ToolUse::new("1", "launch", json!({}))])).await;
        while let Some(ModelInput::ToolResults(results)) = inputs.recv().await {
            let _ = events.send(ModelEvent::Text(results[0].1.text())).await;
            let _ = events.send(ModelEvent::ResponseStop).await;
        }
        Ok(())
    }
}

/// Launches it.
#[tool]
fn launch() -> String {
    "Launched.".into()
}

async fn last_words(builder: strands_rs::AgentBuilder) -> strands_rs::Result<String> {
    let mut agent = builder.tool(launch).build_bidi(Caller).await?;
    agent.run(Vec::new(), Vec::new()).await?;
    Ok(agent.messages().await.last().map(|message| message.text()).unwrap_or_default())
}

#[tokio::test(start_paused = true)]
async fn calls_pass_the_builders_policies() -> strands_rs::Result<()> {
    assert_eq!(last_words(Agent::builder()).await?, "Launched.");
    let refused = last_words(Agent::builder().intervention(HumanInTheLoop::default())).await?;
    assert!(refused.starts_with("CONFIRMATION_FAILED"), "{refused}");
    Ok(())
}

#[tokio::test]
async fn limits_are_refused_rather_than_ignored() {
    let built = last_words(Agent::builder().limits(Limits { turns: Some(1), ..Limits::default() })).await;
    assert_eq!(built.expect_err("refused").to_string(), "a bidirectional agent cannot have limits");
}
