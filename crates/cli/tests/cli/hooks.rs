use serde_json::{Value, json};
use strands_testkit::Server;

use crate::permissions::{can_confine, code, delegating, write};
use crate::support::{World, call, finish, results, say, shell, texts};

const RUN: [&str; 4] = ["--sandbox", "off", "-p", "go"];

fn world(hooks: Value) -> World {
    let world = World::new();
    world.config(json!({"hooks": hooks}));
    world
}

#[test]
fn a_linter_runs_after_each_edit_and_only_its_complaints_reach_the_model() {
    let lint = r#"echo "$STRANDS_HOOK_TOOL" >> log; ! grep -n text "$STRANDS_HOOK_FILE""#;
    let world = world(json!({"afterTool": [{"tools": ["Edit", "write"], "command": lint}]}));
    let edit = |old| call("edit", json!({"path": "a", "old_str": old, "new_str": "clean"}));
    let model = Server::scripted([write("a"), edit("absent"), edit("text"), shell("true"), say("done")]);
    world.run(&model, &RUN).ok();
    let results = results(&model);
    assert!(
        results[0].ends_with(&format!("the user's hook `{lint}` exited with status 1\n1:text")),
        "{results:?}"
    );
    assert!(results[1..].iter().all(|result| !result.contains("hook")));
    assert_eq!(world.read("log"), "write\nedit\n");
}

#[test]
fn the_event_arrives_as_data_whatever_it_holds() {
    let record = r#"cat > event; printf %s "$STRANDS_HOOK_FILE" > file"#;
    let world = world(json!({"beforeTool": [{"tools": ["write"], "command": record}]}));
    let input = json!({"path": "-a '\"; touch x\n$(touch x) `touch x`", "content": "é".repeat(200_000)});
    let model = Server::scripted([
        call("write", input.clone()),
        shell("cat; echo \"[$STRANDS_HOOK_FILE]\""),
        say("done"),
    ]);
    finish(world.command(&model, &RUN).args(["--session-id", "s"])).ok();
    let file = world.workspace.join(input["path"].as_str().unwrap());
    let expected = json!({
        "event": "beforeTool", "tool": "write", "input": input, "file": file, "workspace": world.workspace, "session": "s",
    });
    assert!(serde_json::from_str::<Value>(&world.read("event")).unwrap() == expected);
    assert_eq!(world.read("file"), file.to_str().unwrap());
    assert!(!world.workspace.join("x").exists());
    // The next command gets neither the input nor the variables.
    assert!(results(&model)[1].starts_with(r#"{"output":"[]\n""#), "{:?}", results(&model));
}

#[test]
fn a_hook_that_fails_or_hangs_blocks_the_call_on_every_route() {
    let guard =
        r#"case "$STRANDS_HOOK_COMMAND" in *no*) echo not that >&2; exit 2;; *slow*) sleep 60;; esac"#;
    let hook = |timeout| json!({"beforeTool": [{"tools": ["sh*"], "command": guard, "timeout": timeout}]});
    let routes = [
        (Server::scripted([shell("touch no"), say("done")]), 60.0, "exited with status 2\nnot that"),
        (Server::scripted([code("await shell(command='touch no')"), say("done")]), 60.0, "not that"),
        (delegating([shell("touch no")]), 60.0, "not that"),
        (Server::scripted([shell("touch slow"), say("done")]), 0.1, "timed out after 0.1 seconds"),
        (Server::scripted([shell("touch no\0"), say("done")]), 60.0, "could not run"),
    ];
    for (model, timeout, reason) in routes {
        let world = world(hook(timeout));
        world.run(&model, &RUN).ok();
        let result = results(&model).pop().unwrap();
        assert!(result.contains("DENIED: the user's hook") && result.contains(reason), "{result}");
        assert!(!world.workspace.join("no").exists() && !world.workspace.join("slow").exists());
    }
}

#[test]
fn reports_on_calls_from_code_reach_the_model_and_leave_the_code_its_values() {
    let world = world(json!({"afterTool": [{"tools": ["shell"], "command": "seq 100000; exit 1"}]}));
    let model = Server::scripted([code("print((await shell(command='echo hi'))['output'])"), say("done")]);
    finish(world.command(&model, &RUN).args(["--context-manager", "off"])).ok();
    let result = &results(&model)[0];
    assert!(result.starts_with("hi\n") && result.ends_with("\n100000") && result.len() < 9_000, "{result}");
}

#[test]
fn a_background_call_meets_its_hook_once_it_has_run() {
    let world = world(json!({"afterTool": [{"tools": ["shell"], "command": "cat >> log"}]}));
    let start = call("shell", json!({"command": "echo hi", "_background_execution": true}));
    world.run(&Server::scripted([start, say("waiting"), say("done")]), &RUN).ok();
    let event: Value = serde_json::from_str(&world.read("log")).unwrap();
    assert!(event["result"].as_str().unwrap().contains("exit_code"));
}

#[test]
fn the_end_of_turn_hook_sends_the_model_back_until_it_passes() {
    let world = world(json!({"turnEnd": [{"command": "test -e a || { echo a is missing; exit 1; }"}]}));
    let model = Server::scripted([say("done"), write("a"), say("really done")]);
    assert!(world.run(&model, &RUN).ok().stdout.contains("really done"));
    assert!(texts(&model.requests()[1], "user").last().unwrap().contains("status 1\na is missing"));
}

#[test]
fn the_end_of_turn_hook_cannot_loop_and_is_not_for_subagents() {
    let (world, model) =
        (world(json!({"turnEnd": [{"command": "cat >> log; false"}]})), delegating([say("child")]));
    assert!(world.run(&model, &RUN).ok().stderr.contains("warning: after 3 more tries"));
    let events =
        world.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let seen: Value = events.iter().map(|event| json!([event["round"], event["answer"]])).collect();
    assert_eq!(seen, json!([[0, "done"], [1, "done"], [2, "done"], [3, "done"]]));
}

#[test]
fn hooks_run_in_the_sandbox_unless_told_otherwise_and_never_see_secrets() {
    if !can_confine() {
        return;
    }
    const KEY: &str = r"sk-0123456789\abcdef";
    let world = world(json!({"afterTool": [
        {"command": "cat > event; env >> event; touch ../inside"},
        {"command": "touch ../outside", "outsideSandbox": true},
    ]}));
    world.write("a", KEY);
    let model = Server::scripted([call("read", json!({"path": "a"})), say("done")]);
    let run = finish(world.command(&model, &["-p", "go"]).env("OPENAI_API_KEY", KEY)).ok();
    assert!(!run.stderr.contains("could not run"), "{}", run.stderr);
    assert_eq!(["inside", "outside"].map(|name| world.root.join(name).exists()), [false, true]);
    let event = world.read("event");
    assert!(
        event.contains("\"result\"")
            && event.contains("STRANDS_HOOK_TOOL=read")
            && !event.contains("0123456789")
    );
}

#[test]
fn a_hook_that_could_never_run_stops_start_up() {
    let cases = [
        (json!({"PostToolUse": []}), "unknown field `PostToolUse`"),
        (json!({"afterTool": [{"command": " "}]}), "hooks.afterTool[0].command: is empty"),
        (json!({"afterTool": [{"command": "x", "tools": ["edit|write"]}]}), "expected a list of tool names"),
        (json!({"beforeTool": [{"command": "x", "timeout": 0}]}), "timeout: must be above 0"),
        (json!({"turnEnd": [{"command": "x", "tools": ["edit"]}]}), "`tools` has no meaning"),
    ];
    for (hooks, cause) in cases {
        world(hooks).run(&Server::scripted([]), &RUN).failed_with(cause);
    }
}
