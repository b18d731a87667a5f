//! Hook events, messages and stop reasons, beside what `strands-agents` gives for the same scripts.
//!
//! `interop/test_sdk.py` holds the real package to the traces in `parity.json`.

use std::sync::{Arc, Mutex};

use serde::Deserialize;
use strands_rs::core::lock;
use strands_rs::hook::*;
use strands_rs::testing::Step;
use strands_rs::*;

use crate::{add, scripted};

/// Fails.
#[tool]
async fn fail() -> Result<String, &'static str> {
    Err("no")
}

/// Asks.
#[tool]
async fn ask(cx: &ToolContext) -> Result<Value, Unanswered> {
    cx.interrupt("question", "why")
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Point {
    x: i64,
}

struct Watch {
    trace: Arc<Mutex<Vec<String>>>,
    pending: Mutex<Value>,
    own_words: bool,
}

impl Watch {
    /// Notes the event, and gives the field that the case sets at it, with its value.
    fn at(&self, name: &str, detail: &str) -> (bool, Option<String>) {
        lock(&self.trace).push(format!("{name} {detail}").trim_end().into());
        let mut pending = lock(&self.pending);
        if pending[name][0] == "interrupt" {
            return (true, None);
        }
        let action = pending.as_object_mut().and_then(|pending| pending.remove(name));
        (false, action.map(|action| action[1].as_str().unwrap_or_default().into()))
    }

    fn describe(&self, block: &Block) -> String {
        match block {
            Block::ToolUse(call) => format!("{}={}{}", call.id, call.name, call.input),
            Block::ToolResult(result) => {
                let text = if self.own_words { String::new() } else { format!(" {}", result.text()) };
                format!("{}:{}{text}", result.id, json!(result.status).as_str().unwrap())
            }
            Block::Text(text) if !self.own_words => text.clone(),
            _ => "text".into(),
        }
    }
}

#[async_trait]
impl Hook for Watch {
    async fn before_invocation(&self, _: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        event.cancel = self.at("BeforeInvocation", "").1;
        Ok(())
    }

    async fn message_added(&self, _: &mut Scope<'_>, message: &Message) -> HookResult {
        let blocks: Vec<_> = message.content.iter().map(|block| self.describe(block)).collect();
        self.at(
            "MessageAdded",
            &format!("{}: {}", json!(message.role).as_str().unwrap(), blocks.join(" | ")),
        );
        Ok(())
    }

    async fn before_model_call(&self, cx: &mut Scope<'_>, event: &mut BeforeModelCall) -> HookResult {
        match self.at("BeforeModelCall", "") {
            (true, _) => _ = cx.interrupt("question", "why")?,
            (_, text) => event.cancel = text,
        }
        Ok(())
    }

    async fn after_model_call(&self, _: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        event.retry = self.at("AfterModelCall", "").1.is_some();
        Ok(())
    }

    async fn before_tools(&self, cx: &mut Scope<'_>, event: &mut BeforeTools<'_>) -> HookResult {
        match self.at("BeforeTools", "") {
            (true, _) => _ = cx.interrupt("question", "why")?,
            (_, text) => event.cancel = text,
        }
        Ok(())
    }

    async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        match self.at("BeforeToolCall", &event.call.id) {
            (true, _) => _ = cx.interrupt("question", "why")?,
            (_, text) => event.cancel = text,
        }
        Ok(())
    }

    async fn after_tool_call(&self, _: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        event.retry = self.at("AfterToolCall", &event.call.id).1.is_some();
        Ok(())
    }

    async fn after_tools(&self, _: &mut Scope<'_>, event: &mut AfterTools) -> HookResult {
        event.end_turn = self.at("AfterTools", "").1;
        Ok(())
    }

    async fn after_invocation(&self, _: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        event.resume = self.at("AfterInvocation", "").1.map(|text| vec![Block::Text(text)]);
        Ok(())
    }
}

fn step(reply: &Value) -> Step {
    let call =
        |call: &Value| ToolUse::new(call[0].as_str().unwrap(), call[1].as_str().unwrap(), call[2].clone());
    let calls = reply["calls"].as_array().into_iter().flatten().map(call).map(Block::ToolUse);
    let stop_reason = match reply["stop"].as_str() {
        Some("stop_sequence") => StopReason::StopSequence,
        Some("guardrail_intervened") => StopReason::GuardrailIntervened,
        Some("content_filtered") => StopReason::ContentFiltered,
        _ => StopReason::EndTurn,
    };
    let content = reply["text"].as_str().map(Block::from).into_iter().chain(calls);
    Step::blocks(content.collect(), stop_reason).with_usage(10, 5)
}

fn stop_line(reason: StopReason) -> String {
    let snake = |c: char| if c.is_uppercase() { format!("_{}", c.to_ascii_lowercase()) } else { c.into() };
    format!("stop {}", json!(reason).as_str().unwrap().chars().map(snake).collect::<String>())
}

async fn play(case: &Value) -> Vec<String> {
    let (trace, limit) = (Arc::<Mutex<Vec<String>>>::default(), |name| case["limits"][name].as_u64());
    let watch = Watch {
        trace: trace.clone(),
        pending: case["hooks"].clone().into(),
        own_words: case["ownWords"] == true,
    };
    let limits = Limits {
        turns: limit("turns"),
        total_tokens: limit("total_tokens"),
        output_tokens: limit("output_tokens"),
        cost: None,
    };
    let (agent, _) = scripted(case["replies"].as_array().unwrap().iter().map(step));
    let agent =
        agent.tool(add).tool(fail).tool(ask).executor(Executor::Sequential).hook(watch).limits(limits);
    let mut agent = agent.build().await.unwrap();
    if case["typed"] == true {
        let attempts = limit("structured_output_attempts").into_iter();
        let output = attempts.fold(Output::<Point>::new(), |output, count| output.attempts(count as u32));
        let result = agent.invoke("go").output_with(output).await.unwrap();
        lock(&trace).push(stop_line(result.stop_reason));
        lock(&trace).extend(result.output.map(|point| format!("output {}", point.x)));
    } else {
        let mut result = agent.invoke("go").await.unwrap();
        lock(&trace).push(stop_line(result.stop_reason));
        if let Some(interrupt) = result.interrupts.pop() {
            let result = agent.resume([(interrupt.id, "because")]).await.unwrap();
            lock(&trace).push(stop_line(result.stop_reason));
        }
    }
    lock(&trace).clone()
}

#[tokio::test]
async fn every_trace_equals_that_of_strands_agents() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("parity.json")).unwrap();
    assert!(cases.len() > 20);
    for case in cases {
        assert_eq!(json!(play(&case).await), case["trace"], "{}", case["name"]);
    }
}
