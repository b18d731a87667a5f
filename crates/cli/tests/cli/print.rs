use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::{World, call, calls, reply, results, say, shell, texts};

fn delta(text: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {"content": text}}]})
}

#[test]
fn reads_edits_and_runs_then_prints_only_the_answer() {
    let world = World::new();
    world.write("greet.sh", "echo helo\n");
    let model = Server::scripted([
        call("read", json!({"path": "greet.sh"})),
        call("edit", json!({"path": "greet.sh", "old_str": "helo", "new_str": "hello"})),
        shell("sh greet.sh"),
        say("Fixed."),
    ]);
    let ran = world.run(&model, &["-p", "fix the typo"]).ok();
    assert_eq!(ran.stdout, "Fixed.\n");
    assert_eq!(world.read("greet.sh"), "echo hello\n");
    assert_eq!(results(&model)[2], r#"{"output":"hello\n","error":"","exit_code":0}"#);
    let tail = "⚙ shell({\"command\":\"sh greet.sh\"})\n↳ hello\n60 tokens  (40 in / 20 out)\n";
    assert!(ran.stderr.ends_with(tail), "{}", ran.stderr);
}

#[test]
fn json_is_one_object() {
    let model = Server::scripted([say("a\u{9b}b")]);
    let ran = World::new().run(&model, &["--output-format", "json", "--session-id", "My Work", "hi"]).ok();
    let expected = json!({
        "response": "a\u{9b}b",
        "stopReason": "endTurn",
        "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15},
        "sessionId": "my-work",
        "model": "litellm/test",
    });
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap(), expected);
    assert!(!ran.stdout.contains('\u{9b}'));
}

#[test]
fn stream_json_is_one_event_a_line_between_a_session_and_a_result() {
    let model = Server::scripted([call("read", json!({"path": "none"})), say("done")]);
    let ran = World::new().run(&model, &["-p", "hi", "--output-format", "stream-json"]).ok();
    let events: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let shown = ["session", "toolStarted", "toolFinished", "textDelta", "result"];
    let kinds: Vec<_> = events
        .iter()
        .filter_map(|event| event["type"].as_str())
        .filter(|kind| shown.contains(kind))
        .collect();
    assert_eq!(kinds, shown);
    assert_eq!(events.last().unwrap()["response"], "done");
}

#[test]
fn piped_input_is_the_request() {
    let (world, model) = (World::new(), Server::scripted([say("ok")]));
    let mut child = world.command(&model, &[]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all("\u{feff} from a pipe\r\n".as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(texts(&model.requests()[0], "user")[0].lines().any(|line| line == "from a pipe"));
}

#[test]
fn an_open_silent_pipe_is_not_read_when_the_request_is_an_argument() {
    let (world, model) = (World::new(), Server::scripted([shell("cat"), say("ok")]));
    let mut child =
        world.command(&model, &["-p", "hi"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let _open = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_subcommands_name_is_a_request_in_print_mode() {
    let model = Server::scripted([say("ok")]);
    assert_eq!(World::new().run(&model, &["-p", "models"]).ok().stdout, "ok\n");
}

#[test]
fn a_refused_key_fails_with_nothing_on_stdout() {
    let model = Server::scripted([Response::json(401, &json!({"error": {"message": "bad key"}}))]);
    assert_eq!(World::new().run(&model, &["-p", "hi"]).failed_with("bad key").stdout, "");
}

#[test]
fn json_reports_a_failure_too() {
    let model = Server::scripted([]);
    let ran =
        World::new().run(&model, &["hi", "--output-format", "json", "-m", "nope/x"]).failed_with("nope");
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["stopReason"], "error");
}

#[test]
fn an_empty_reply_is_asked_for_again_and_then_fails() {
    let world = World::new();
    assert_eq!(world.run(&Server::scripted([say(""), say("now")]), &["-p", "hi"]).ok().stdout, "now\n");
    world.run(&Server::scripted([say(""), say(" \n")]), &["-p", "hi"]).failed_with("gave no answer");
}

#[test]
fn a_broken_stream_is_retried_and_printed_once() {
    let model = Server::scripted([Response::sse([delta("half an ans")]).then_cut(), say("a whole answer")]);
    let ran = World::new().run(&model, &["-p", "hi"]).ok();
    assert_eq!(ran.stdout, "a whole answer\n");
    assert!(ran.stderr.contains("attempt 2 of 6"), "{}", ran.stderr);
}

#[test]
fn a_stalled_stream_is_reported_and_retried() {
    let model = Server::scripted([Response::sse([delta("so")]).then_stall(), say("ok")]);
    let ran = World::new().run(&model, &["-p", "hi", "--set", "agentConfig.streamIdleTimeoutMs=1500"]).ok();
    assert_eq!(ran.stdout, "ok\n");
    assert!(ran.stderr.starts_with("warning: "), "{}", ran.stderr);
}

#[test]
fn a_call_that_was_cut_off_never_runs() {
    let world = World::new();
    let function = json!({"name": "shell", "arguments": "{\"command\":\"touch ran"});
    let cut = |reason| reply(json!({"tool_calls": [{"index": 0, "id": "a", "function": function}]}), reason);
    world.run(&Server::scripted([cut("length")]), &["-p", "go"]).failed_with("output limit");
    let model = Server::scripted([cut("stop"), say("ok")]);
    world.run(&model, &["-p", "go"]).ok();
    assert!(results(&model)[0].contains("not valid JSON"));
    assert!(!world.workspace.join("ran").exists());
}

#[test]
fn characters_split_across_chunks_arrive_whole() {
    let model = Server::scripted([say("é漢🙂").in_chunks_of(1)]);
    assert_eq!(World::new().run(&model, &["-p", "hi"]).ok().stdout, "é漢🙂\n");
}

#[test]
fn escapes_from_the_model_and_from_tools_never_reach_the_terminal() {
    let world = World::new();
    world.write("a", format!("\x1b]52;c;eA==\x07{}\r\u{9b}2K", "漢".repeat(500)));
    let model = Server::scripted([
        calls([
            ("read", json!({"path": "a"})),
            ("read", json!({"path": format!("\x1b[2K{}", "漢".repeat(90))})),
        ]),
        say("a\x1b[2K\rb\u{202e}"),
    ]);
    let ran = world.run(&model, &["-p", "hi"]).ok();
    assert_eq!(ran.stdout, "a[2Kb\n");
    assert!(!ran.stderr.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{:?}", ran.stderr);
}

#[test]
fn limits_stop_a_run_that_can_then_continue() {
    let world = World::new();
    world.config(json!({"models": {"litellm/test": {"price": {"input": 1e5, "output": 0}}}}));
    for (flag, value, cause) in [
        ("--max-steps", "2", "step limit"),
        ("--max-tokens", "30", "token limit"),
        ("--max-cost", "1.5", "cost limit"),
    ] {
        let model = Server::new(|_| call("read", json!({"path": "none"})));
        world.run(&model, &["-p", "go", flag, value]).failed_with(cause);
        assert_eq!(model.requests().len(), 2, "{flag}");
    }
    let model = Server::scripted([say("ok")]);
    let ran = world.run(&model, &["-c", "-p", "go on"]).ok();
    assert_eq!(results(&model).len(), 2);
    assert_eq!(ran.stderr, "15 tokens  (10 in / 5 out)  $1.0000  (session $3.0000)\n");
}

#[test]
fn a_cost_limit_needs_a_price() {
    World::new()
        .run(&Server::scripted([]), &["-p", "go", "--max-cost", "1"])
        .failed_with("price of litellm/test is unknown");
}
