//! Streams, middleware, plugins, retries and limits.

use std::sync::Arc;
use std::time::Duration;

use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::*;

use crate::{add, results, scripted, texts};

#[tokio::test]
async fn a_stream_gives_text_and_then_the_result() {
    let (agent, _) = scripted([Step::text("Hello.").with_usage(7, 3)]);
    let mut agent = agent.build().await.unwrap();
    let mut stream = agent.stream("Hi");
    assert_eq!([stream.next_text().await, stream.next_text().await], [Some("Hello.".into()), None]);
    let result = stream.finish().await.unwrap();
    assert_eq!(
        (result.to_string(), result.usage.total_tokens(), result.cost),
        ("Hello.".into(), Some(10), Some(1e-5))
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_or_a_token_cancels_and_keeps_the_text_so_far() {
    let (agent, _) = scripted([Step::Hang("one"), Step::Hang("two")]);
    let (mut agent, token) = (agent.build().await.unwrap(), CancellationToken::new());
    let result = agent.invoke("a").cancel_on(&token).timeout(Duration::from_secs(1)).await.unwrap();
    assert_eq!((result.stop_reason, token.is_cancelled()), (StopReason::Cancelled, false));
    let canceller = token.clone();
    let cancel = move |event| {
        if let Event::TextDelta { .. } = event {
            canceller.cancel();
        }
    };
    agent.invoke("b").cancel_on(&token).on_event(cancel).await.unwrap();
    assert_eq!(texts(&agent), ["a", "one", "b", "two"]);
}

#[tokio::test(start_paused = true)]
async fn each_back_off_waits_as_it_says() {
    let waits = async |backoff, jitter| {
        let (initial_delay, max_delay) = (Duration::from_secs(1), Duration::from_secs(5));
        let retry = RetryPolicy { max_attempts: 5, initial_delay, max_delay, backoff, jitter };
        let (agent, _) = scripted(vec![Step::error(ModelErrorKind::Throttled, "slow down"); 5]);
        let (mut agent, mut waits) = (agent.retry(retry).build().await.unwrap(), Vec::new());
        let mut stream = agent.stream("go");
        while let Some(event) = stream.next().await {
            if let Event::Retrying { delay_ms, .. } = event {
                waits.push(delay_ms);
            }
        }
        assert_eq!(stream.finish().await.unwrap_err().to_string(), "slow down (gave up after 5 attempts)");
        waits
    };
    assert_eq!(waits(Backoff::Constant, Jitter::None).await, [1000; 4]);
    assert_eq!(waits(Backoff::Linear, Jitter::None).await, [1000, 2000, 3000, 4000]);
    assert_eq!(waits(Backoff::Exponential, Jitter::None).await, [1000, 2000, 4000, 5000]);
    for (jitter, range) in
        [(Jitter::Full, 0..=1000), (Jitter::Equal, 500..=1000), (Jitter::Decorrelated, 1000..=5000)]
    {
        assert!(waits(Backoff::Constant, jitter).await.iter().all(|wait| range.contains(wait)));
    }
}

/// Falls back on another model, and doubles what `add` is given.
struct Fallback(Arc<dyn Model>);

#[async_trait]
impl Middleware for Fallback {
    async fn call_model(&self, mut call: ModelCall<'_>, next: NextModel<'_>) -> Result<Reply, ModelError> {
        if let Ok(reply) = next.run(call.clone()).await {
            return Ok(reply);
        }
        call.model = self.0.clone();
        call.system.to_mut().push_str(" Stand in.");
        next.run(call).await
    }

    async fn call_tool(&self, mut call: ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        call.input["a"] = (call.input["a"].as_i64().unwrap() * 2).into();
        next.run(call).await
    }
}

struct Sums(Arc<dyn Model>);

impl Plugin for Sums {
    fn name(&self) -> &str {
        "sums"
    }

    fn install(self: Arc<Self>, agent: AgentBuilder) -> AgentBuilder {
        agent.tool(add).instructions("Use add.").middleware(Fallback(self.0.clone()))
    }
}

#[tokio::test]
async fn a_plugin_brings_middleware_that_changes_single_calls() {
    let spare = ScriptedModel::new([Step::call("add", json!({"a": 2, "b": 1}))]);
    let (agent, model) = scripted([Step::error(ModelErrorKind::Fatal, "down"), Step::text("ok")]);
    let agent = agent.plugin(Sums(spare.clone())).system_prompt("Hi.");
    let twice = agent.clone().plugin(Sums(spare.clone())).build().await.unwrap_err();
    assert_eq!(format!("{twice:?}"), "the plugin `sums` is there twice\nhint: add it once");

    let mut agent = agent.build().await.unwrap();
    assert_eq!(agent.invoke("go").await.unwrap().text, "ok");
    assert_eq!(results(&agent), ["5"]);
    assert_eq!(spare.requests()[0].system, "Hi.\n\nUse add. Stand in.");
    assert_eq!(model.requests()[1].system, "Hi.\n\nUse add.");
}

#[tokio::test]
async fn input_that_no_provider_would_take_is_refused() {
    let (agent, _) = scripted([Step::text("ok")]);
    let call = Block::ToolUse(ToolUse::new("c1", "add", json!({})));
    let open = agent.clone().messages([Message::assistant(vec![call.clone()])]).build().await.unwrap_err();
    assert_eq!(open.to_string(), "cannot start from these messages: it ends in an unanswered call");

    let mut agent = agent.messages([Message::user(vec!["earlier".into()])]).build().await.unwrap();
    assert_eq!(agent.invoke(" \n").await.unwrap_err().to_string(), "the prompt is empty");
    assert!(matches!(agent.invoke(vec![call]).await, Err(Error::Invalid { .. })));
    agent.invoke(Vec::new()).await.unwrap();
    assert_eq!(texts(&agent), ["earlier", "ok"]);
}
