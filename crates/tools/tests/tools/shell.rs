use serde_json::{Value, json};
use strands_core::{Access, CancellationToken, Event, Run, Tool, ToolOutput, ToolStatus, lock};
use strands_tools::{OUTSIDE_SANDBOX, shell};

use crate::Workspace;

async fn run(workspace: &Workspace, command: &str) -> Value {
    serde_json::from_str(&workspace.text(&shell(None, None), json!({ "command": command })).await).unwrap()
}

fn shown(workspace: &Workspace) -> Vec<String> {
    let text = |event: &Event| match event {
        Event::ToolOutput { text, .. } => Some(text.clone()),
        _ => None,
    };
    lock(&workspace.events).iter().filter_map(text).collect()
}

fn failure(output: &str, code: i32, note: &str) -> ToolOutput {
    let result = json!({ "output": output, "error": "", "exit_code": code, "note": note });
    ToolOutput { status: ToolStatus::Error, ..result.into() }
}

#[tokio::test]
async fn a_command_that_fails_is_still_a_successful_call() {
    let input = json!({ "command": "cat f; echo oops >&2; exit 3" });
    let output = Workspace::with("f", "here\n").call(&shell(None, None), input).await;
    assert_eq!(output, Ok(json!({ "output": "here\n", "error": "oops\n", "exit_code": 3 }).into()));
}

#[tokio::test]
async fn output_is_shown_in_whole_lines_and_whole_characters() {
    let workspace = Workspace::new();
    let command = r"for b in 303 251 346 274 242 012 360 237 231 202; do printf \\$b; sleep 0.01; done";
    assert_eq!(run(&workspace, command).await["output"], "é漢\n🙂");
    assert_eq!(shown(&workspace), ["é漢\n", "🙂"]);
}

#[tokio::test]
async fn a_flood_keeps_its_first_and_last_lines() {
    let workspace = Workspace::new();
    let lines = |range: std::ops::RangeInclusive<u32>| range.map(|n| format!("{n}\n")).collect::<String>();
    let (head, tail) = (lines(1..=5_221), lines(996_430..=1_000_000));
    let omitted = lines(1..=1_000_000).len() - head.len() - tail.len();
    let expected = format!("{head}[... {omitted} bytes omitted ...]\n{tail}");
    assert_eq!(run(&workspace, "seq -f %.0f 1000000").await["output"], expected);

    let shown = shown(&workspace).concat();
    assert!(shown.len() < 2_000_000 && shown.ends_with("\n[further output is not shown live]\n"));
}

#[tokio::test]
async fn one_long_line_is_cut_between_characters() {
    let line = "漢".repeat(100_000);
    let workspace = Workspace::with("f", &line);
    let kept = "漢".repeat(8_333);
    let expected = format!("{kept}\n[... 250002 bytes omitted ...]\n{kept}");
    assert_eq!(run(&workspace, "cat f").await["output"], expected);
    assert_eq!(shown(&workspace).concat(), line);
}

#[tokio::test]
async fn a_timeout_is_an_error_with_status_124() {
    let input = json!({ "command": "sleep 600", "timeout": 0.05 });
    let output = Workspace::new().call(&shell(None, None), input).await;
    assert_eq!(output, Ok(failure("", 124, "Timed out after 0.05 seconds.")));
}

#[tokio::test]
async fn any_number_is_a_usable_timeout_or_a_clear_error() {
    let (workspace, tool) = (Workspace::new(), shell(None, None));
    let text = async |timeout| workspace.text(&tool, json!({ "command": ":", "timeout": timeout })).await;
    assert_eq!(text(1e300).await, r#"{"output":"","error":"","exit_code":0}"#);
    assert_eq!(text(-1.0).await, "Error: `timeout` must be more than 0 seconds");
}

#[tokio::test]
async fn a_cancel_returns_the_output_so_far() {
    let cancel = CancellationToken::new();
    let trigger = cancel.clone();
    let mut run = Run::new(move |_| trigger.cancel());
    run.cancel = cancel;
    let input = json!({ "command": "echo started; sleep 600" });
    let output = Workspace::watched_by(&run).call(&shell(None, None), input).await;
    assert_eq!(output, Ok(failure("started\n", 130, "Cancelled while it ran.")));
}

#[test]
fn leaving_the_sandbox_is_offered_only_inside_one_and_always_declared() {
    let [free, confined] = [None, Some("No network.".into())].map(|limits| shell(None, limits));
    let offered = |tool: &dyn Tool| tool.spec().input_schema["properties"].get(OUTSIDE_SANDBOX).is_some();
    assert_eq!([offered(&free), offered(&confined)], [false, true]);
    for (value, unconfined) in [(json!(true), true), (json!(false), false), (json!(null), false)] {
        let access = free.access(&json!({ "command": "ls", OUTSIDE_SANDBOX: value }));
        assert_eq!(access, Access::Command { script: "ls".into(), unconfined });
    }
}

#[tokio::test]
async fn only_a_failure_that_looks_blocked_is_explained() {
    let (workspace, tool) = (Workspace::new(), shell(None, Some("No network.".into())));
    let note = async |command: &str, outside: bool| {
        let text = workspace.text(&tool, json!({ "command": command, OUTSIDE_SANDBOX: outside })).await;
        serde_json::from_str::<Value>(&text).unwrap()["note"].take()
    };
    let blocked = "echo Read-only file system >&2; false";
    let explanation = "The sandbox may have blocked this. No network. If the task needs more, call again with \
                       `outside_sandbox: true`, and the user will decide.";
    assert_eq!(note(blocked, false).await, explanation);
    assert_eq!(note(blocked, true).await, Value::Null);
    assert_eq!(note("echo Permission denied", false).await, Value::Null);
    assert_eq!(note("echo 1 test failed; false", false).await, Value::Null);
}
