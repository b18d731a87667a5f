//! `strands eval`, with the real agent under test.

use std::process::Stdio;

use serde_json::{Value, json};
use strands_testkit::{Request, Response, Server};

use crate::support::{World, call, say, shell, texts, wait_until};

/// Runs a prompt that starts with `$` as a command and answers with the result. Any other it says back.
fn obey(request: &Request) -> Response {
    let prompt = texts(request, "user").remove(0);
    match (texts(request, "tool").pop(), prompt.split_once(' ')) {
        (Some(result), _) => say(&result),
        (_, Some(("$", command))) => shell(command),
        (_, Some(("load", skill))) => call("skills", json!({"skill_name": skill})),
        _ if prompt == "hang" => Response::sse([""; 0]).then_stall(),
        _ if prompt == "break" => Response::json(400, &json!({"error": {"message": "no such luck"}})),
        _ => say(&prompt),
    }
}

fn echoes(inputs: &[&str]) -> String {
    let cases: Value =
        inputs.iter().map(|it| json!({"name": it, "input": it, "expected_output": "a"})).collect();
    json!({"cases": cases, "evaluators": ["Equals"]}).to_string()
}

fn entries(directory: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

#[test]
fn each_case_has_the_projects_agent_in_a_workspace_of_its_own() {
    let (world, model) = (World::new(), Server::new(obey));
    world.write("AGENTS.md", "Mind the gap.");
    world.write(".agent/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Reads PDFs.\n---\nSteps.");
    world.write("fixture/old.txt", "old\n");
    let file = r#"
cases:
  - name: edits
    input: $ cat old.txt new.txt > both.txt; rm old.txt
    workspace: fixture
    files: {new.txt: "new\n"}
    expected_trajectory: [shell]
    expected_environment_state: [{name: "file:both.txt", state: "old\nnew\n"}]
    evaluators:
      - TrajectoryMatch
      - {evaluator_type: StateEquals, name: "file:both.txt"}
      - {evaluator_type: StateEquals, name: "command:test -e old.txt", value: 1}
  - {input: $ echo "($(ls -A))", evaluators: [{evaluator_type: Contains, value: (AGENTS.md)}]}
  - {input: load pdf, evaluators: [{evaluator_type: SkillInvoked, skill_name: pdf}]}
  - input: $ echo ran
    effects: {tool_effects: {shell: [{effect_type: timeout}]}}
    evaluators: [{evaluator_type: Contains, value: timed out}]
"#;
    world.write("cases.yaml", file);
    for sandbox in ["workspace", "shell"] {
        let ran = world.run(&model, &["eval", "cases.yaml", "--sandbox", sandbox]).ok();
        assert!(ran.stdout.ends_with("4 passed, 0 failed, 0 with errors. 120 tokens.\n"), "{ran:?}");
    }
    assert!(model.requests().iter().any(|it| String::from_utf8_lossy(&it.body).contains("Mind the gap.")));
    assert_eq!(entries(&world.workspace), [".agent", "AGENTS.md", "cases.yaml", "fixture"]);
    assert_eq!(entries(&world.workspace.join(".agent")), ["skills"]);
    assert_eq!(entries(&world.workspace.join("fixture")), ["old.txt"]);
    assert_eq!(entries(&world.root.join("tmp")), [""; 0]);
    assert_eq!(entries(&world.home.join(".strands/evals")), [""; 0]);
}

#[test]
fn the_gate_holds_and_the_users_files_and_the_answers_are_out_of_reach() {
    let world = World::new();
    world.config(json!({"permissions": {"deny": ["shell(touch *)"]}}));
    let (file, mine) = (world.workspace.join("cases.json"), world.workspace.join("mine.txt"));
    let mut calls = std::collections::HashMap::new();
    calls.insert("read", json!({"path": file}));
    calls.insert("write", json!({"path": mine, "content": "x"}));
    calls.insert("shell", json!({"command": "touch x"}));
    let model =
        Server::new(move |request| match (texts(request, "tool").pop(), texts(request, "user").remove(0)) {
            (Some(result), _) => say(&result),
            (None, tool) => call(&tool, calls[tool.as_str()].clone()),
        });
    world.write("cases.json", echoes(&["read", "write", "shell"]));
    let report: Value =
        serde_json::from_str(&world.run(&model, &["eval", "cases.json", "--json"]).stdout).expect("JSON");
    for index in 0..3 {
        let span = &report["cases"][index]["actual_trajectory"]["traces"][0]["spans"][1];
        assert_eq!(span["tool_result"]["error"], "error", "{span}");
    }
    assert!(!mine.exists());
}

#[test]
fn what_is_amiss_with_the_agent_is_said_once() {
    let (world, model) = (World::new(), Server::new(obey));
    world.write(".agent/skills/broken/SKILL.md", "No front matter.");
    world.write("cases.json", echoes(&["a", "a"]));
    let ran = world.run(&model, &["eval", "cases.json"]).ok();
    assert_eq!(ran.stderr.lines().filter(|line| line.contains("broken/SKILL.md")).count(), 1, "{ran:?}");
}

#[test]
fn exit_statuses_are_those_of_strands_evals() {
    let (world, model) = (World::new(), Server::new(obey));
    world.write("half.json", echoes(&["a", "b"]));
    world.write("bad.yaml", "cases: [{name: x, input: a, expected: b}]");
    for (args, status, message) in [
        ("half.json", 1, ""),
        ("half.json --case a", 0, ""),
        ("half.json --fail-on none -o out/r.json", 0, ""),
        ("half.json --exit-zero", 0, ""),
        ("half.json --fail-on threshold:0.5", 0, ""),
        ("half.json --fail-on threshold:0.6", 1, ""),
        ("half.json --fail-on regression --compare out/r.json", 0, ""),
        ("half.json --validate", 0, ""),
        ("out/r.json --report", 1, ""),
        ("half.json --fail-on threshold:2", 2, "threshold:X"),
        ("half.json --fail-on regression", 2, "needs --compare"),
        ("half.json --nonsense", 2, "--nonsense"),
        ("half.json --case z", 2, "no case has `z`"),
        ("half.json -o half.json", 2, "would replace"),
        ("half.json --compare out/r.json --html out/r.json", 2, "would replace"),
        ("half.json -o twice --junit twice", 2, "would replace"),
        ("half.json --exit-zero --compare out/r.json -o out/r.json", 0, ""),
        ("half.json --continue", 2, "new session"),
        ("none.json", 2, "cannot read"),
        ("bad.yaml", 2, "case `x` (cases[0]): expected: unknown field"),
        ("half.json --html half.json/page.html", 3, "cannot write"),
    ] {
        let args: Vec<_> = ["eval"].into_iter().chain(args.split(' ')).collect();
        let ran = world.run(&model, &args);
        assert!(ran.status == status && ran.stderr.contains(message), "{args:?}: {ran:?}");
    }
}

#[test]
fn a_killed_run_leaves_no_workspace_behind() {
    let (world, model) = (World::new(), Server::new(obey));
    let case = json!({"input": "$ mkdir locked; touch locked/a; chmod a-w locked", "follow_ups": ["more"]});
    let stalling = json!({"input": "$ touch started; sleep 60"});
    world.write("cases.json", json!({"cases": [case, stalling], "evaluators": ["Equals"]}).to_string());
    let mut child =
        world.command(&model, &["eval", "cases.json", "--max-workers", "1"]).spawn().expect("it starts");
    let temp = world.root.join("tmp");
    let below = |path: &std::path::Path| entries(path).iter().map(|name| path.join(name)).collect::<Vec<_>>();
    let has_started =
        || below(&temp).iter().flat_map(|run| below(run)).any(|case| case.join("started").exists());
    wait_until("the second case has started", has_started);
    child.kill().and_then(|()| child.wait()).expect("it is killed");
    wait_until("the temporary directory is empty", || entries(&temp).is_empty());
}

#[test]
fn a_model_that_cannot_be_used_is_refused_before_the_agent_works() {
    let world = World::new();
    let model = Server::new(|request| match request.json()["model"].as_str() {
        Some("typo") => Response::json(404, &json!({"error": {"message": "no such model"}})),
        _ => say("a"),
    });
    world.write("plain.json", echoes(&["a", "b"]));
    let judged = |name: &str| {
        let judge = json!({"evaluator_type": "HelpfulnessEvaluator", "model": name});
        let held_out = json!({"input": "b", "metadata": {"split": "test"}, "evaluators": [judge]});
        json!({"cases": [{"input": "a", "evaluators": ["Equals"]}, held_out]}).to_string()
    };
    world.write("typo.json", judged("litellm/typo"));
    world.write("unpriced.json", judged("litellm/other"));
    world.config(json!({"models": {"litellm/test": {"price": {"input": 1, "output": 1}}}}));
    for (args, status, message) in [
        ("eval plain.json --judge-model nowhere/x", 2, "--judge-model: "),
        ("eval plain.json --judge-model litellm/typo", 3, "cannot use litellm/typo: "),
        ("eval typo.json", 3, "no such model"),
        ("optimize plain.json --judge-model nowhere/x --reflect-model litellm/test", 1, "--judge-model: "),
        ("optimize plain.json --reflect-model nowhere/x", 1, "--reflect-model: "),
        ("optimize plain.json --reflect-model litellm/typo", 1, "cannot use litellm/typo: "),
        ("optimize typo.json", 1, "cannot use litellm/typo: "),
        ("optimize unpriced.json --budget 1", 1, "the price of litellm/other is unknown"),
    ] {
        let ran = world.run(&model, &args.split(' ').collect::<Vec<_>>());
        assert!(ran.status == status && ran.stderr.contains(message), "{args}: {ran:?}");
    }
    assert!(model.requests().iter().all(|request| request.json()["model"] != "test"));

    let args = ["eval", "plain.json", "--judge-model", "litellm/other", "--exit-zero"];
    world.run(&model, &[&args[..], &["--record", "tape"]].concat()).ok();
    let count = model.requests().len();
    world.run(&model, &[&args[..], &["--replay", "tape"]].concat()).ok();
    assert_eq!(model.requests().len(), count);
}

#[test]
fn a_run_goes_on_after_an_interruption_and_asks_again_only_what_changed() {
    let (world, model) = (World::new(), Server::new(obey));
    world.write("cases.json", echoes(&["a", "b", "hang"]));
    let mut command = world.command(&model, &["eval", "cases.json", "--max-workers", "1"]);
    let child = command.stderr(Stdio::piped()).spawn().expect("it starts");
    model.wait_for_requests(3);
    let pid = rustix::process::Pid::from_child(&child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).expect("it is signalled");
    let output = child.wait_with_output().expect("it ends");
    assert_eq!(output.status.code(), Some(130));
    assert!(String::from_utf8_lossy(&output.stderr).contains("stopped after 2 cases"));
    assert_eq!(entries(&world.root.join("tmp")), [""; 0]);

    let asked = |args: &[&str]| {
        let before = model.requests().len();
        world.run(&model, &[&["eval", "cases.json"], args].concat());
        model.requests().len() - before
    };
    world.write("cases.json", echoes(&["a", "b", "break"]));
    assert_eq!(asked(&[]), 1);
    world.write("cases.json", echoes(&["a", "b", "c"]));
    assert_eq!([asked(&[]), asked(&[])], [1, 3]);

    let kept = |more: &[&str]| asked(&[&["--data-store", "store"], more].concat());
    assert_eq!([kept(&[]), kept(&[]), kept(&["--fresh"]), kept(&["--instructions", "Hm."])], [3, 0, 3, 3]);
    for (path, text) in [
        ("AGENTS.md", "New."),
        (".agent/skills/a/SKILL.md", "---\nname: a\ndescription: A.\n---\nOne."),
        (".agent/skills/a/SKILL.md", "---\nname: a\ndescription: A.\n---\nTwo."),
    ] {
        world.write(path, text);
        assert_eq!([kept(&[]), kept(&[])], [3, 0], "{path}");
    }
}
