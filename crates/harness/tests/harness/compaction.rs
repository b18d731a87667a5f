use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Block, Event, Message, ModelErrorKind, Reasoning, Role, StopReason, ToolSpec, ToolUse};
use strands_harness::context::Compaction;
use strands_harness::{Command, Error, Update};
use strands_testkit::{ScriptedModel, SeenRequest, Step};

use crate::support::{Chat, World, results, texts};

/// A model that refuses what exceeds its window. `agent` answers the agent's own requests, by their number.
pub(crate) fn strict(
    window: u64,
    agent: impl FnMut(usize, &SeenRequest) -> Step + Send + 'static,
) -> Arc<ScriptedModel> {
    model(window, window, agent, || Step::text("NOTES"))
}

fn model(
    claimed: u64,
    real: u64,
    mut agent: impl FnMut(usize, &SeenRequest) -> Step + Send + 'static,
    mut summary: impl FnMut() -> Step + Send + 'static,
) -> Arc<ScriptedModel> {
    let mut numbers = 0..;
    ScriptedModel::from_fn(claimed, move |request| {
        if request.messages[0].role != Role::User {
            Step::error(ModelErrorKind::Fatal, "the first message is not the user's")
        } else if tokens(request) > real {
            Step::error(ModelErrorKind::Overflow, "prompt is too long")
        } else if is_summary(request) {
            summary()
        } else {
            agent(numbers.next().unwrap_or(0), request)
        }
    })
}

pub(crate) fn tokens(request: &SeenRequest) -> u64 {
    let tools: u64 = request.tools.iter().map(ToolSpec::estimate_tokens).sum();
    request.system.len() as u64 / 4
        + tools
        + request.messages.iter().map(|message| message.estimate_tokens()).sum::<u64>()
}

pub(crate) fn is_summary(request: &SeenRequest) -> bool {
    request.system.starts_with("You write the notes")
}

/// The text that the harness added to a request.
fn notes(request: &SeenRequest) -> String {
    let blocks = request.messages.iter().flat_map(|message| &message.content);
    blocks
        .filter_map(
            |block| if let Block::Injected { text, .. } = block { Some(format!("{text}\n")) } else { None },
        )
        .collect()
}

fn last(model: &ScriptedModel) -> SeenRequest {
    model.requests().pop().expect("a request")
}

/// A world with a file of about 500 tokens.
fn world() -> World {
    let world = World::new();
    std::fs::write(world.dir("workspace").join("a.txt"), "漢字 and some more words\n".repeat(60))
        .expect("a new file");
    world
}

fn read() -> Step {
    Step::call("read", json!({"path": "a.txt"}))
}

fn rounds(count: usize) -> impl FnMut(usize, &SeenRequest) -> Step + Send + 'static {
    move |step, _| if step < count { read() } else { Step::text("done") }
}

async fn run(world: &World, model: &Arc<ScriptedModel>, profile: Value) -> Chat {
    let mut chat = Chat::start(world.setup(model.clone(), profile)).await;
    assert_eq!(chat.turn("the task").await.answer(), Ok("done"));
    chat
}

async fn compact(chat: &mut Chat) -> Result<Compaction, Error> {
    chat.controller.send(Command::Compact);
    compacted(chat).await
}

async fn compacted(chat: &mut Chat) -> Result<Compaction, Error> {
    chat.until(|update| match update {
        Update::Compacted(done) => Some(Ok(*done)),
        Update::Failed(error) => Some(Err(error.clone())),
        _ => None,
    })
    .await
}

async fn saved(world: &World, id: &str) -> Vec<Arc<Message>> {
    let mut chat = Chat::start(world.setup(ScriptedModel::new([]), json!({"session": {"id": id}}))).await;
    let messages = chat
        .until(|update| if let Update::Transcript(all) = update { Some(all.clone()) } else { None })
        .await;
    chat.close().await;
    messages
}

#[tokio::test]
async fn one_prompt_and_many_rounds_fit_any_window() {
    for window in [4_096, 8_192, 16_000] {
        let (world, model) = (world(), strict(window, rounds(40)));
        run(&world, &model, json!({"session": {"id": "s"}})).await.close().await;
        let requests = model.requests();
        assert!(requests.iter().all(|request| tokens(request) <= window), "{window}");
        let summaries: Vec<_> = requests.iter().filter(|request| is_summary(request)).collect();
        assert!((1..30).contains(&summaries.len()), "{} summaries in {window}", summaries.len());
        for summary in summaries {
            assert!(summary.tools.is_empty() && results(summary).is_empty());
            assert!(texts(summary)[0].contains("<user>\nthe task\n</user>"));
        }
        let last = last(&model);
        assert_eq!(texts(&last), ["the task"]);
        assert_eq!(notes(&last).matches("[Summarized: ").count(), 1);
        assert!(saved(&world, "s").await.starts_with(&last.messages));
    }
}

#[tokio::test]
async fn each_request_extends_the_last_until_a_compaction() {
    let (world, model) = (world(), strict(16_000, rounds(40)));
    run(&world, &model, json!({})).await;
    for pair in model.requests().windows(2).filter(|pair| !pair.iter().any(is_summary)) {
        assert!(pair[1].messages.starts_with(&pair[0].messages));
        assert_eq!((&pair[0].system, &pair[0].tools), (&pair[1].system, &pair[1].tools));
    }
}

#[tokio::test]
async fn what_was_summarized_can_be_searched() {
    let model = strict(8_192, |step, request| match step {
        0 => Step::blocks(
            vec![
                "the code is 4711".into(),
                Block::ToolUse(ToolUse::new("a", "read", json!({"path": "a.txt"}))),
            ],
            StopReason::ToolUse,
        ),
        _ if !notes(request).contains("[ref: history]") => read(),
        _ if !results(request).concat().contains("4711") => Step::call(
            "retrieve_context",
            json!({"reference": "history", "pattern": "CODE", "context_lines": 0}),
        ),
        _ => Step::text("done"),
    });
    run(&world(), &model, json!({})).await;
    assert!(results(&last(&model)).last().unwrap().ends_with("match]\n5:the code is 4711"));
}

#[tokio::test]
async fn the_latest_prompt_stays_word_for_word() {
    let model = strict(
        8_192,
        |step, _| if step == 0 || step == 1 || step == 30 { Step::text("done") } else { read() },
    );
    let world = world();
    let mut chat = run(&world, &model, json!({})).await;
    chat.turn("second").await;
    chat.turn("third").await;
    assert_eq!(texts(&last(&model)), ["the task", "third"]);
}

#[tokio::test]
async fn a_window_smaller_than_claimed_is_recovered_from() {
    let model = model(200_000, 6_000, rounds(30), || Step::text("NOTES"));
    run(&world(), &model, json!({})).await;
    assert!(notes(&last(&model)).contains("NOTES"));
}

#[tokio::test]
async fn one_round_that_is_too_large_keeps_the_start_of_each_read() {
    let calls = || Step::calls((0..30).map(|_| ("read", json!({"path": "a.txt"}))));
    let model = strict(8_192, move |step, _| if step == 0 { calls() } else { Step::text("done") });
    run(&world(), &model, json!({})).await;
    let results = results(&last(&model));
    assert_eq!((model.requests().len(), results.len()), (2, 30));
    for result in results {
        let lines: Vec<_> = result.lines().collect();
        let shown = lines.len() - 3;
        assert_eq!(lines[shown], format!("{shown:>6}\t漢字 and some more words"));
        assert!(lines[shown + 1].ends_with(&format!("lines {}-61 ...]", shown + 1)), "{result}");
    }
}

#[tokio::test]
async fn a_call_that_is_too_large_by_itself_is_summarized() {
    let write = || Step::call("write", json!({"path": "big", "content": "word ".repeat(10_000)}));
    let model = strict(8_192, move |step, _| if step == 0 { write() } else { Step::text("done") });
    run(&world(), &model, json!({})).await;
    assert_eq!((texts(&last(&model)), results(&last(&model))), (vec!["the task".to_owned()], vec![]));
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_fails_and_does_not_poison_the_session() {
    let (world, model) = (world(), strict(8_192, rounds(0)));
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    let error = chat.turn(&"漢 long\n".repeat(8_000)).await.outcome.unwrap_err();
    assert_eq!(
        error.message,
        "the conversation does not fit the model's window, and nothing more can be removed: prompt is too long"
    );
    assert_eq!(model.take_requests().len(), 1);

    assert_eq!(chat.turn("shorter").await.answer(), Ok("done"));
    let requests = model.requests();
    assert!(requests.iter().all(|request| tokens(request) <= 8_192));
    // It is read in parts, each with the notes so far.
    assert!(texts(&requests[1])[0].starts_with("<transcript>\n<earlier_notes>\nNOTES\n"));
    assert_eq!(notes(&last(&model)).matches("<environment>").count(), 1);
}

#[tokio::test]
async fn endless_overflow_ends_in_an_error_and_loses_nothing() {
    let world = world();
    run(&world, &strict(200_000, rounds(10)), json!({"session": {"id": "s"}})).await.close().await;
    let before = saved(&world, "s").await;

    let refusing = strict(0, rounds(0));
    let refusing_but_large = model(200_000, 0, rounds(0), || Step::text("unreached"));
    for model in [refusing, refusing_but_large] {
        let mut chat = Chat::start(world.setup(model.clone(), json!({"session": {"id": "s"}}))).await;
        let error = chat.turn("more").await.outcome.unwrap_err();
        assert!(error.message.contains("summarizing it failed (prompt is too long)"), "{error}");
        assert!(model.requests().len() <= 7);
        chat.close().await;
        assert!(saved(&world, "s").await.starts_with(&before));
    }
}

#[tokio::test]
async fn recovery_is_bounded_when_only_summaries_succeed() {
    let agent = |step, _: &SeenRequest| {
        if step < 10 { read() } else { Step::error(ModelErrorKind::Overflow, "too long") }
    };
    let (world, model) = (world(), strict(200_000, agent));
    let mut chat = Chat::start(world.setup(model.clone(), json!({}))).await;
    assert!(chat.turn("the task").await.outcome.unwrap_err().message.contains("nothing more can be removed"));
    assert!(model.requests().iter().filter(|request| !is_summary(request)).count() <= 10 + 4);
}

#[tokio::test]
async fn a_failed_summary_warns_and_the_turn_goes_on() {
    let failures = [
        Step::error(ModelErrorKind::Fatal, "no"),
        Step::text(" "),
        Step::blocks(vec!["half".into()], StopReason::MaxTokens),
    ];
    for failure in failures {
        let model = model(8_192, 200_000, rounds(12), move || failure.clone());
        let chat = run(&world(), &model, json!({})).await;
        assert_eq!(results(&last(&model)).len(), 12);
        assert!(chat.seen.iter().any(|update| matches!(update, Update::Event(Event::Warning { text }) if text.contains("not compacted"))));
    }
}

#[tokio::test]
async fn a_throttle_leaves_the_history_alone() {
    let agent = |step, _: &SeenRequest| match step {
        0..6 => read(),
        6 => Step::error(ModelErrorKind::Throttled, "Too many tokens"),
        _ => Step::text("done"),
    };
    let model = strict(200_000, agent);
    run(&world(), &model, json!({"agentConfig": {"retry": {"initialDelayMs": 1}}})).await;
    let requests = model.requests();
    assert_eq!((requests.len(), &requests[6].messages), (8, &requests[7].messages));
}

#[tokio::test]
async fn compact_summarizes_now_and_a_cancel_loses_nothing() {
    let mut summaries = [Step::Hang(""), Step::text("NOTES").with_usage(70, 7)].into_iter();
    let (world, model) = (world(), model(200_000, 200_000, rounds(6), move || summaries.next().unwrap()));
    let mut chat =
        Chat::start(world.setup(model.clone(), json!({"contextManager": "off", "session": {"id": "s"}})))
            .await;
    assert_eq!(compact(&mut chat).await.unwrap().messages, 0);
    chat.turn("the task").await;

    chat.controller.send(Command::Compact);
    chat.until_event(|event| matches!(event, Event::Notice { .. })).await;
    chat.controller.send(Command::Cancel);
    assert!(compacted(&mut chat).await.unwrap_err().message.contains("cancelled"));

    let done = compact(&mut chat).await.unwrap();
    assert!(done.messages == 8 && done.tokens_after < done.tokens_before, "{done:?}");
    chat.close().await;
    assert_eq!(saved(&world, "s").await.len(), 7);
    let mut chat = Chat::start(world.setup(model, json!({"session": {"id": "s"}}))).await;
    let spend =
        chat.until(|update| if let Update::Ready(info) = update { Some(info.spend) } else { None }).await;
    assert_eq!(spend.usage.total_tokens(), Some(77));
}

#[tokio::test]
async fn signed_reasoning_does_not_outlive_what_it_signed() {
    let thought = |signature: Option<&str>| {
        Block::Reasoning(Reasoning {
            text: "hm".into(),
            signature: signature.map(String::from),
            ..Reasoning::default()
        })
    };
    let model = strict(8_192, move |step, request| {
        let call = Block::ToolUse(ToolUse::new(format!("c{step}"), "read", json!({"path": "a.txt"})));
        let reply = vec![thought(Some("sig")), thought(None), call];
        if notes(request).contains("NOTES") {
            Step::text("done")
        } else {
            Step::blocks(reply, StopReason::ToolUse)
        }
    });
    run(&world(), &model, json!({})).await;
    let blocks: Vec<_> = last(&model).messages.iter().flat_map(|message| message.content.clone()).collect();
    assert!(!blocks.contains(&thought(Some("sig"))) && blocks.contains(&thought(None)));
}

#[tokio::test]
async fn todos_and_skills_are_recalled_only_after_a_compaction() {
    let world = world();
    std::fs::write(
        world.dir("workspace/.agent/skills/tidy").join("SKILL.md"),
        "---\nname: tidy\ndescription: d\n---\nBe tidy.",
    )
    .unwrap();
    let todos = json!({"todos": [{"content": "Fix it", "activeForm": "Fixing", "status": "in_progress"}]});
    let model = strict(8_192, move |step, _| match step {
        0 => Step::calls([("todo_write", todos.clone()), ("skills", json!({"skill_name": "tidy"}))]),
        1..30 => read(),
        _ => Step::text("done"),
    });
    run(&world, &model, json!({})).await;
    for request in model.requests().iter().filter(|request| !is_summary(request)) {
        let notes = notes(request);
        let counts = ["Your todo list:\n  [in_progress] Fix it", "load it again: tidy", "<environment>"]
            .map(|text| notes.matches(text).count());
        assert_eq!(counts, if notes.contains("NOTES") { [1, 1, 1] } else { [0, 0, 1] });
    }
}

#[tokio::test]
async fn changed_instructions_survive_a_compaction() {
    let (world, model) = (world(), strict(200_000, rounds(0)));
    let mut chat = run(&world, &model, json!({})).await;
    std::fs::write(world.dir("workspace").join("AGENTS.md"), "Use tabs.").unwrap();
    for prompt in ["2", "3", "4", "5"] {
        chat.turn(prompt).await;
    }
    compact(&mut chat).await.unwrap();
    chat.turn("6").await;
    assert_eq!(texts(&last(&model)), ["the task", "4", "done", "5", "done", "6"]);
    assert_eq!(notes(&last(&model)).matches("Use tabs.").count(), 1);
}

#[tokio::test]
async fn pins_hold_across_a_resume_until_they_are_lifted() {
    let world = world();
    let profile = || json!({"contextManager": "agentic", "session": {"id": "s"}});
    let first = ScriptedModel::new([
        Step::text("done"),
        Step::call("read", json!({"path": "a.txt", "limit": 1})),
        Step::call("pin_context", json!({"select": "last_turn"})),
        Step::text("ok"),
    ]);
    let mut chat = run(&world, &first, profile()).await;
    chat.turn("never use tabs").await;
    chat.close().await;
    assert_eq!(results(&last(&first))[1], "Pinned 3 message(s).");

    let second = strict(8_192, |step, _| match step {
        30 | 60 => Step::text("done"),
        31 => Step::call("pin_context", json!({"select": [0, 1, 2, 3], "action": "unpin"})),
        _ => read(),
    });
    let mut chat = Chat::start(world.setup(second.clone(), profile())).await;
    chat.turn("go on").await;
    assert_eq!(texts(&last(&second)), ["the task", "never use tabs", "go on"]);
    assert!(results(&last(&second))[0].contains("[Showing lines 1-1"));
    chat.turn("again").await;
    assert_eq!(texts(&last(&second)), ["the task", "again"]);
}

#[tokio::test]
async fn the_model_can_summarize_and_truncate_by_itself() {
    let model = strict(20_000, |step, _| match step {
        0..12 => read(),
        12 => {
            Step::calls([("pin_context", json!({"select": 100})), ("pin_context", json!({"select": "all"}))])
        }
        13 => Step::call("summarize_context", json!({"keep_recent": 2, "summaryRatio": 0.5})),
        14 => Step::call("truncate_context", json!({"keepRecent": 1, "messageType": "tools"})),
        15 => Step::call("truncate_context", json!({})),
        _ => Step::text("done"),
    });
    run(&world(), &model, json!({"contextManager": "agentic"})).await;
    let requests: Vec<_> = model.requests().into_iter().filter(|request| !is_summary(request)).collect();
    let refusals = &results(&requests[13])[12..];
    assert!(
        refusals[0].ends_with("may take 5000; pin less") && refusals[1].contains("`select` must be"),
        "{refusals:?}"
    );
    assert!((3..7).contains(&notes(&requests[13]).matches("<context-status>").count()));
    assert!(notes(&requests[14]).contains("<context-status>\nSummarized "));
    assert!((5..12).contains(&results(&requests[14]).len()));
    assert_eq!(results(&requests[15]).len(), 1);
    assert!(notes(&requests[15]).contains("NOTES") && notes(&requests[15]).contains("[Dropped: "));
    assert!(notes(&requests[16]).contains("Nothing was removed"));
}

#[tokio::test]
async fn strategies_choose_what_happens() {
    let manager = |strategies: Value| json!({"contextManager": {"strategies": strategies}});
    let stale = strict(200_000, rounds(8));
    run(&world(), &stale, manager(json!(["staleToolCleanup"]))).await;
    let dropped: Vec<_> = results(&last(&stale))
        .iter()
        .map(|text| text.starts_with("[Dropped: an old result]\n[Stashed]"))
        .collect();
    assert_eq!(dropped, [true, true, true, false, false, false, false, false]);

    for strategies in [json!([]), json!(["overflow_protection"])] {
        let model = strict(8_192, rounds(30));
        run(&world(), &model, manager(strategies)).await;
        assert_eq!(model.requests().len(), 31);
        assert!(notes(&last(&model)).contains("[Dropped: "));
    }

    let proactive = strict(30_000, rounds(60));
    run(&world(), &proactive, manager(json!(["proactiveSummarization"]))).await;
    let largest = proactive.requests().iter().map(tokens).max().unwrap();
    assert!((20_000..21_000).contains(&largest), "{largest}");
    assert!(results(&last(&proactive)).len() > 20);
}

#[tokio::test]
async fn off_reports_an_overflow_and_changes_nothing() {
    let (world, model) = (world(), strict(8_192, rounds(30)));
    let mut chat = Chat::start(world.setup(model.clone(), json!({"contextManager": false}))).await;
    assert_eq!(chat.turn("the task").await.outcome.unwrap_err().message, "prompt is too long");
    assert!(model.requests().windows(2).all(|pair| pair[1].messages.starts_with(&pair[0].messages)));
}

#[tokio::test]
async fn a_subagent_compacts_too() {
    let mut reads = 0..30;
    let model = strict(8_192, move |step, request| match texts(request)[0].as_str() {
        "sub" if reads.next().is_some() => read(),
        _ if step == 0 => Step::call("subagent", json!({"task": "sub"})),
        _ => Step::text("done"),
    });
    run(&world(), &model, json!({"agentConfig": {"backgroundTasks": false}})).await;
    let requests = model.requests();
    assert!(notes(&requests[requests.len() - 2]).contains("NOTES"));
    assert_eq!(results(&last(&model)), ["done"]);
}
