use std::time::Duration;

use serde_json::json;
use strands_core::ModelErrorKind::*;
use strands_core::{
    Agent, Block, Event, Image, ImageFormat, MediaSource, ModelError, Reasoning, Run, StopReason, ToolUse,
    lock,
};
use strands_testkit::{ScriptedModel, Step, events_run};

use crate::ask;

#[tokio::test(start_paused = true)]
async fn a_failed_attempt_is_repeated_and_leaves_no_trace() {
    let asked_to_wait =
        ModelError { retry_after: Some(Duration::from_secs(9999)), ..ModelError::new(Throttled, "slow") };
    let model = ScriptedModel::new([
        Step::Fail("half", ModelError::new(Transient, "cut")),
        Step::Fail("", asked_to_wait),
        Step::text("whole"),
    ]);
    let (mut agent, (run, events)) = (Agent::builder(model.clone()).build(), events_run());
    assert_eq!(ask(&mut agent, &run).await.text, "whole");
    assert_eq!(agent.conversation().messages().len(), 2);
    assert_eq!(model.requests()[2].messages, model.requests()[0].messages);
    let capped = Event::Retrying { attempt: 3, max_attempts: 6, delay_ms: 240_000, reason: "slow".into() };
    assert!(lock(&events).contains(&capped));
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_and_other_errors_are_not_retried() {
    for (kind, attempts) in [(Throttled, 6), (Transient, 6), (Fatal, 1), (Overflow, 1), (MediaRejected, 1)] {
        let model = ScriptedModel::from_fn(1000, move |_| Step::error(kind, "no"));
        let failed = Agent::builder(model.clone()).build().invoke(vec!["go".into()], &Run::default()).await;
        assert_eq!((failed.is_err(), model.requests().len()), (true, attempts), "{kind:?}");
    }
}

#[tokio::test]
async fn a_cancel_ends_a_wait_at_once() {
    let error =
        ModelError { retry_after: Some(Duration::from_secs(200)), ..ModelError::new(Throttled, "slow") };
    let cancel = strands_core::CancellationToken::new();
    let mut run = Run::new({
        let cancel = cancel.clone();
        move |event| _ = matches!(event, Event::Retrying { .. }).then(|| cancel.cancel())
    });
    run.cancel = cancel;
    let mut agent = Agent::builder(ScriptedModel::new([Step::Fail("", error)])).build();
    assert_eq!(ask(&mut agent, &run).await.stop_reason, StopReason::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn silence_is_reported() {
    let (mut agent, (run, events)) =
        (Agent::builder(ScriptedModel::new([Step::Hang("")])).build(), events_run());
    assert!(tokio::time::timeout(Duration::from_secs(31), ask(&mut agent, &run)).await.is_err());
    assert!(lock(&events).ends_with(&[Event::Stalled { seconds: 15 }, Event::Stalled { seconds: 30 }]));
}

#[tokio::test]
async fn a_blank_reply_is_never_sent_back() {
    let model =
        ScriptedModel::new([Step::text(" \n"), Step::blocks(vec![], StopReason::EndTurn), Step::text("ok")]);
    let mut agent = Agent::builder(model).build();
    for expected in ["", "", "ok"] {
        assert_eq!(ask(&mut agent, &Run::default()).await.text, expected);
    }
}

#[tokio::test]
async fn refused_media_becomes_a_note() {
    let model = ScriptedModel::new([Step::error(MediaRejected, "bad image"), Step::text("ok")]);
    let image = Block::Image(Image { format: ImageFormat::Png, source: MediaSource::new(b"x") });
    Agent::builder(model.clone()).build().invoke(vec![image], &Run::default()).await.unwrap();
    assert!(model.requests()[1].messages[0].text().contains("refused"));
}

#[tokio::test]
async fn refused_reasoning_is_dropped_once() {
    let thought = Block::Reasoning(Reasoning {
        text: "hm".into(),
        signature: Some("s".into()),
        ..Reasoning::default()
    });
    let stale = Step::error(StaleReasoning, "bad signature");
    let model = ScriptedModel::new([
        Step::blocks(vec![thought, "a".into()], StopReason::EndTurn),
        stale.clone(),
        stale,
    ]);
    let mut agent = Agent::builder(model.clone()).build();
    ask(&mut agent, &Run::default()).await;
    assert!(agent.invoke(vec!["more".into()], &Run::default()).await.is_err());
    assert_eq!(model.requests()[2].messages[1].content, ["a".into()]);
}

#[tokio::test]
async fn call_ids_become_unique_and_legal() {
    let reply = |ids: &[&str]| {
        let calls = ids.iter().map(|id| Block::ToolUse(ToolUse::new(*id, "none", json!({}))));
        Step::blocks(calls.collect(), StopReason::ToolUse)
    };
    let model =
        ScriptedModel::new([reply(&["", "", "call_0", "a.b:c"]), reply(&["call_0"]), Step::text("ok")]);
    let mut agent = Agent::builder(model).build();
    ask(&mut agent, &Run::default()).await;
    let calls = agent.conversation().messages().iter().flat_map(|message| message.tool_uses());
    let ids: std::collections::HashSet<_> = calls.map(|call| call.id.as_str()).collect();
    assert!(
        ids.len() == 5 && ids.contains("call_0") && ids.iter().all(|id| id.starts_with("call_")),
        "{ids:?}"
    );
}
