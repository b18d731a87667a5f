//! `strands run`, and decision models as the reviewer of calls.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::chat_support::stalling;
use crate::support::{World, call, finish, results, say, shell, texts, tool_names};

const LOOP: &str = "\
type: graph
nodes:
  - {id: write, instructions: Make the change.}
  - id: review
    instructions: Judge it.
    tools: [Read]
edges:
  - {from: write, to: review}
  - {from: review, to: write, unless: ^APPROVED$}
entry: write
";

const JOURNAL: &str = ".agent/sessions/job/journal.jsonl";

fn world_with(name: &str, text: &str) -> World {
    let world = World::new();
    world.write(name, text);
    world
}

#[test]
fn a_graph_loops_until_its_condition_holds_however_the_file_was_saved() {
    for text in [LOOP.to_owned(), format!("\u{feff}{}", LOOP.replace('\n', "\r\n"))] {
        let model = Server::scripted(["One.", "No.", "Two.", "APPROVED\n"].map(say));
        let ran = world_with("team.YML", &text).run(&model, &["run", "team.YML", "Fix it."]).ok();
        assert_eq!(ran.stdout, "APPROVED\n");
        assert!(ran.stderr.starts_with("▶ write\n■ write completed\n▶ review\n"), "{}", ran.stderr);
        let requests = model.requests();
        assert!(texts(&requests[1], "system")[0].ends_with("Judge it."));
        let tools = tool_names(&requests[1]);
        assert!(tools.contains(&"read".into()) && !tools.contains(&"shell".into()), "{tools:?}");
        assert_eq!(texts(&requests[2], "assistant"), ["One."]);
    }
}

#[test]
fn a_stopped_run_resumes_without_repeating_a_node_and_keeps_no_secret() {
    let world = world_with("team.yaml", LOOP);
    let model = Server::scripted(["One.", "APPROVED"].map(say));
    let secret = "sk-0123456789abcdefghij";
    let first = ["run", "team.yaml", &format!("Use {secret}."), "--max-steps", "1", "--session-id", "job"];
    let ran = finish(world.command(&model, &first).env("MY_API_KEY", secret));
    let stderr = ran.failed_with("stopped at its step limit").stderr;
    assert!(
        stderr.contains("node `review` stopped early (limitTurns)") && stderr.contains("--session-id job")
    );
    assert_eq!(world.read(JOURNAL).matches(r#""stopReason":"limitTurns""#).count(), 1);
    let runs = std::fs::read_dir(world.workspace.join(".agent/sessions/job/multiagent")).unwrap();
    for record in runs.flat_map(|run| std::fs::read_dir(run.unwrap().path()).unwrap()) {
        assert!(!world.read(record.unwrap().path()).contains(secret));
    }

    world.run(&model, &["run", "team.yaml", "Other.", "--continue"]).failed_with("a run with another task");
    world.write("changed.yaml", LOOP.replace("review", "check"));
    world.run(&model, &["run", "changed.yaml", "--continue"]).failed_with("where it had `node review`");
    for _ in 0..2 {
        assert_eq!(world.run(&model, &["run", "team.yaml", "--session-id", "job"]).ok().stdout, "APPROVED\n");
    }
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_cancelled_run_is_recorded_as_cancelled_and_resumes() {
    let world = world_with("team.yaml", LOOP);
    let model = Server::scripted([say("One."), stalling("APP"), say("APPROVED")]);
    let args = ["run", "team.yaml", "Go.", "--session-id", "job", "--output-format", "json"];
    let child = world.command(&model, &args).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    model.wait_for_requests(2);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &summary["stopReason"]), (Some(130), &json!("cancelled")));
    assert_eq!(world.read(JOURNAL).matches(r#""stopReason":"cancelled""#).count(), 1);
    assert_eq!(world.run(&model, &["run", "team.yaml", "--continue"]).ok().stdout, "APPROVED\n");
}

#[test]
fn the_gate_holds_for_nodes_and_their_specialists() {
    let file = json!({"type": "workflow", "nodes": [
        {"id": "lead", "task": "Tidy up.", "agents": [{"id": "helper", "description": "Helps."}]},
    ]});
    let world = world_with("team.json", &file.to_string());
    world.config(json!({"permissions": {"deny": ["shell(touch *)"]}}));
    let consult = call("helper", json!({"input": "You try."}));
    let model =
        Server::scripted([shell("touch a"), consult, shell("touch b"), say("Refused."), say("Done.")]);
    assert_eq!(world.run(&model, &["run", "team.json"]).ok().stdout, "Done.\n");
    assert!(results(&model)[0].starts_with("Error: DENIED") && results(&model)[1] == "Refused.");
    assert!(texts(&model.requests()[3], "tool")[0].starts_with("Error: DENIED"));
    assert!(!world.workspace.join("a").exists() && !world.workspace.join("b").exists());
}

#[test]
fn nodes_share_the_shell_sandbox_whose_changes_wait_for_apply() {
    let text = "{type: workflow, nodes: [{id: a, task: Write.}, {id: b, task: Read., dependsOn: [a]}]}";
    for apply in [&[][..], &["--apply"]] {
        let world = world_with("t.yaml", text);
        let model = Server::scripted([shell("echo shared > out"), say("A."), shell("cat out"), say("B.")]);
        world.run(&model, &[&["run", "t.yaml", "--sandbox", "shell"], apply].concat()).ok();
        assert!(results(&model)[0].contains("shared"));
        assert_eq!(world.workspace.join("out").exists(), !apply.is_empty());
    }
}

#[test]
fn rewinding_a_run_restores_its_files_and_forgets_it() {
    let world = world_with("team.yaml", "{type: workflow, nodes: [{id: a, task: Write.}]}");
    let write = call("write", json!({"path": "out.txt", "content": "x"}));
    let model = Server::scripted([write, say("First."), say("Second.")]);
    world.run(&model, &["run", "team.yaml", "--session-id", "job"]).ok();
    assert_eq!(world.read("out.txt"), "x");
    world.run(&model, &["rewind", "--session-id", "job"]).ok();
    assert!(!world.workspace.join("out.txt").exists());
    assert_eq!(world.run(&model, &["run", "team.yaml", "--session-id", "job"]).ok().stdout, "Second.\n");
}

#[test]
fn a_swarm_streams_its_handoffs_and_one_that_ping_pongs_stops() {
    let text = "type = 'swarm'\ntask = 'Go.'\nnodes = [{id = 'a'}, {id = 'b'}]\nrepetition = {window = 3, distinct = 3}";
    let handoff = |to| call("handoff_to_agent", json!({"agent_name": to, "message": "Yours."}));
    let model = Server::scripted(["b", "a", "b"].map(handoff));
    let ran =
        world_with("team.toml", text).run(&model, &["run", "team.toml", "--output-format", "stream-json"]);
    let ran = ran.failed_with("the agents keep handing the task back and forth: a, b");
    let events: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.contains(&json!({"type": "handoff", "from": "b", "to": "a"})));
    assert_eq!(events.last().unwrap()["usage"]["totalTokens"], 45);
}

#[test]
fn a_bad_file_is_refused_before_any_model_call() {
    let (world, model) = (World::new(), Server::scripted([]));
    world.run(&model, &["run", "absent.yaml"]).failed_with("there is no such file");
    for (text, cause) in [
        (String::new(), "it needs a `type`"),
        ("type: [".into(), "cannot parse"),
        ("type: graph\ntype: swarm".into(), "line 2 column 1: duplicate mapping key: type"),
        ("type: tree".into(), "type must be graph, swarm or workflow"),
        ("{version: 2, type: graph}".into(), "its version is 2"),
        ("{type: graph, nodes: [a]}".into(), "nodes[0] must be an object"),
        ("{type: graph, nodes: [{model: m}]}".into(), "nodes[0] has no `id`"),
        ("{type: swarm, nodes: [{id: a, dependsOn: []}]}".into(), "in nodes[0]: unknown name `dependsOn`"),
        (
            "{type: graph, nodes: [{id: a, timeout: -1}]}".into(),
            "nodes[0].timeout: expected a number of seconds",
        ),
        ("{type: graph, nodes: [{id: a, type: swarm}]}".into(), "in `a`: there are no nodes"),
        (LOOP.replace("to: review", "to: reviw"), "unknown node `reviw`; the nodes are write, review"),
        (LOOP.replace("entry: write", ""), "there is no way in"),
        (LOOP.replace("^APPROVED$", "("), "is no regular expression: unclosed group"),
        (LOOP.replace("Read", "raed"), "in `review`: there is no tool `raed`"),
        (LOOP.into(), "there is no task"),
    ] {
        world.write("team.yaml", text);
        world.run(&model, &["run", "team.yaml"]).failed_with(cause);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn drawing_a_file_needs_no_model() {
    let ran = finish(world_with("team.yaml", LOOP).bare().args(["run", "team.yaml", "--mermaid"])).ok();
    assert!(
        ran.stdout.ends_with("    n0 --> n1\n    n1 -.->|\"unless #94;APPROVED#36;\"| n0\n"),
        "{}",
        ran.stdout
    );
}

#[test]
fn yes_and_no_are_words_and_a_type_may_have_capitals() {
    let text = "{type: Graph, nodes: [{id: y}, {id: no}], edges: [{from: y, to: no, when: YES}]}";
    let model = Server::scripted(["YES", "Taken."].map(say));
    assert_eq!(world_with("t.yaml", text).run(&model, &["run", "t.yaml", "Go."]).ok().stdout, "Taken.\n");
}

#[test]
fn a_decision_server_reviews_calls() {
    let world = World::new();
    let decider = Server::scripted(
        [0.02, 0.1].map(|yes| Response::json(200, &json!({"answers": {"q1": {"noul": yes}}}))),
    );
    let config = json!({"endpoint": decider.url(), "apiKeyEnv": "DECIDER", "minConfidence": 0.9});
    world.config(json!({"profile": {"interventions": "smart", "agentConfig": {"decisionModel": config}}}));
    let model = Server::scripted([shell("echo ${#DECIDER} > a"), shell("touch b"), say("Done.")]);
    world.run(&model, &["-p", "Go."]).failed_with("`apiKeyEnv` names is not set");
    finish(world.command(&model, &["-p", "Go."]).env("DECIDER", "k-123456789")).ok();
    assert_eq!(world.read("a"), "0\n", "commands go without the key");
    assert!(!world.workspace.join("b").exists());
    assert!(results(&model)[1].contains("not sure whether it is risky (confidence 0.80)"));
    assert_eq!(decider.requests()[0].header("authorization"), Some("Bearer k-123456789"));
}

#[test]
fn any_model_can_be_the_decision_model() {
    let model = Server::scripted([shell("touch a"), say(r#"{"q1": {"yes": 1}}"#), say("Done.")]);
    let set = "agentConfig.decisionModel.model=litellm/small";
    World::new().run(&model, &["--set", set, "--interventions", "ask before new files", "-p", "Go."]).ok();
    assert_eq!(model.requests()[1].json()["model"], "small");
    assert!(results(&model)[0].contains("finds that it falls under the rule"));
}
