//! `strands eval --record`, `--replay` and `--from-session`.

use serde_json::{Value, json};
use strands_testkit::{Request, Response, Server};

use crate::support::{World, call, finish, say, shell, texts, tool_names};

const CASES: &str = "
cases:
  - name: clock
    input: What time is it?
    tools: [{name: weather, description: Gives the weather.}]
evaluators: [{evaluator_type: TrajectoryEvaluator, rubric: It looks at a clock.}]";

/// The agent looks at the clock and calls a simulated tool. Any other caller gets an answer that fits every form.
fn respond(request: &Request) -> Response {
    let tools = tool_names(request);
    match texts(request, "tool").len() {
        _ if !tools.iter().any(|name| name == "shell") => match tools.first() {
            Some(name) => {
                call(name, json!({"score": 1, "test_pass": true, "reason": "fine", "result": "sunny"}))
            }
            None => say("sunny"),
        },
        0 => shell("date +%T.%N; pwd; echo $TMPDIR"),
        1 => call("weather", json!({})),
        _ => say("It is late."),
    }
}

#[test]
fn a_recording_replays_elsewhere_with_no_model_and_no_key() {
    let (here, there, model) = (World::new(), World::new(), Server::new(respond));
    here.write("cases.yaml", CASES);
    let recorded = here.run(&model, &["eval", "cases.yaml", "--repeats", "2", "--record", "tape.jsonl"]).ok();
    let count = model.requests().len();
    assert!(count == 10 && recorded.stderr.contains("0 replayed, 10 recorded"), "{count} {recorded:?}");

    there.write("cases.yaml", CASES);
    there.write("tape.jsonl", here.read("tape.jsonl"));
    let replay = |repeats| {
        finish(there.bare().args(["eval", "cases.yaml", "--replay", "tape.jsonl", "--repeats", repeats]))
    };
    assert!(replay("2").ok().stderr.contains("10 replayed, 0 recorded"));
    let ran = replay("3");
    assert!(ran.status == 1 && ran.stdout.contains("lacks this request"), "{ran:?}");
    assert_eq!(model.requests().len(), count);
}

#[test]
fn a_session_becomes_a_case_with_its_files_as_they_were() {
    let world = World::new();
    world.write("notes.txt", "before\n");
    world.write("guide.txt", "read only\n");
    let model = Server::scripted([
        call("read", json!({"path": "guide.txt"})),
        shell("echo after > notes.txt; echo new > made.txt"),
        say("Changed."),
        say("Welcome."),
    ]);
    world.run(&model, &["-p", "Change the notes.", "--session-id", "one"]).ok();
    world.run(&model, &["-p", "Thanks.", "--continue"]).ok();
    world.run(&model, &["eval", "--from-session", "case.json"]).ok();
    let mut file: Value = serde_json::from_str(&world.read("case.json")).expect("JSON");
    let evaluators =
        file["cases"][0].as_object_mut().and_then(|case| case.remove("evaluators")).unwrap_or_default();
    let expected = json!([{
        "name": "one",
        "input": "Change the notes.",
        "expected_output": "Welcome.",
        "expected_trajectory": ["read", "shell"],
        "files": {"guide.txt": "read only\n", "notes.txt": "before\n"},
        "follow_ups": ["Thanks."],
    }]);
    assert_eq!(file["cases"], expected);
    assert_eq!([&evaluators[0]["evaluator_type"], &evaluators[2]["tool_name"]], ["OutputEvaluator", "shell"]);
    world.run(&model, &["eval", "--validate", "case.json"]).ok();
    let again = world.run(&model, &["eval", "--from-session", "case.json"]);
    assert!(again.status == 2 && again.stderr.contains("it exists"), "{again:?}");
}

#[test]
fn a_secret_in_a_prompt_stays_out_of_the_case() {
    let (world, model, key) = (World::new(), Server::scripted([say("Noted.")]), "sk-0123456789abcdefghij");
    let run = |args: &[&str]| finish(world.command(&model, args).env("SOME_API_KEY", key)).ok();
    run(&["-p", &format!("My key is {key}.")]);
    run(&["eval", "--from-session", "case.json"]);
    let case = world.read("case.json");
    assert!(case.contains("My key is ") && !case.contains(key), "{case}");
}
