//! The real program: workers and clients as processes, with a scripted Chat Completions server.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use strands_testkit::{Request, Response, Server};
use tempfile::TempDir;

use crate::support::{DevServer, Process, wait_until};

const KEY: &str = "key-of-the-model-0123456789";
const CUT_SHORT: &str = "Error: The call did not return: its worker was lost. It may have had effects: check \
                         before you repeat it.";

struct Cluster {
    temporal: DevServer,
    model: Server,
    workspace: TempDir,
}

impl Cluster {
    /// `script` gets the last line of the system prompt, the tool results so far, and the request.
    fn start(script: impl Fn(&str, &[String], &Request) -> Response + Send + Sync + 'static) -> Option<Self> {
        let model = Server::new(move |request| script(&role(request), &results(request), request));
        Some(Self { temporal: DevServer::start()?, model, workspace: tempfile::tempdir().unwrap() })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.temporal.command(env!("CARGO_BIN_EXE_strands-temporal"));
        command.env("LITELLM_BASE_URL", self.model.url()).env("LITELLM_API_KEY", KEY);
        command
            .env("PATH", format!("{}:{}", self.workspace.path().display(), std::env::var("PATH").unwrap()));
        command.current_dir(self.workspace.path()).args(arguments).stdin(Stdio::null());
        command
    }

    fn worker(&self, name: &str, arguments: &[&str]) -> Process {
        self.worker_with(&[("WORKER", name)], arguments)
    }

    fn worker_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Process {
        let mut command = self.command(&["worker", "--model", "litellm/m", "--pass-env", "WORKER"]);
        let worker = Process(command.args(arguments).envs(variables.iter().copied()).spawn().unwrap());
        let pollers = || self.temporal.cli(&["task-queue", "describe", "--task-queue", "strands"]);
        let identity = format!(" {}@", worker.0.id());
        wait_until("the worker", || pollers().is_some_and(|pollers| pollers.contains(&identity)));
        worker
    }

    /// What the program prints, or the last line of its error.
    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned();
        match output.status.success() {
            true => Ok(text(output.stdout)),
            false => Err(text(output.stderr).lines().last().unwrap().to_owned()),
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.workspace.path().join("log")).unwrap_or_default()
    }
}

fn role(request: &Request) -> String {
    request.json()["messages"][0]["content"].as_str().unwrap().lines().last().unwrap().to_owned()
}

fn results(request: &Request) -> Vec<String> {
    let messages = request.json()["messages"].take();
    let results = messages.as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

fn reply(delta: Value) -> Response {
    Response::sse([
        json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}).to_string(),
        "[DONE]".into(),
    ])
}

fn say(text: &str) -> Response {
    reply(json!({"content": text}))
}

/// The id is not legal, so the loop draws another at random.
fn call(name: &str, input: Value) -> Response {
    let function = json!({"name": name, "arguments": input.to_string()});
    reply(json!({"tool_calls": [{"index": 0, "id": "not legal", "function": function}]}))
}

fn note(word: &str, then: &str) -> Response {
    call("shell", json!({"command": format!("echo {word} at $WORKER >> log; {then}")}))
}

#[test]
fn an_agent_survives_its_worker_and_no_call_runs_twice() {
    let Some(cluster) = Cluster::start(|_, results, _| match results.len() {
        0 => note("one", ""),
        1 => note("two", "sleep 100"),
        2 => note("three", ""),
        _ => say("Done."),
    }) else {
        return;
    };
    let first = cluster.worker("A", &[]);
    assert_eq!(cluster.run(&["run", "agent", "Count.", "--id", "r", "--detach"]), Ok("r".into()));
    wait_until("the second call", || cluster.log().contains("two"));
    let _second = cluster.worker("B", &[]);
    drop(first);

    assert_eq!(cluster.run(&["result", "r"]), Ok("Done.".into()));
    assert_eq!(cluster.log(), "one at A\ntwo at A\nthree at B\n");
    let requests = cluster.model.requests();
    assert_eq!(requests.len(), 4);
    assert_eq!(results(&requests[3])[1], CUT_SHORT);
    let messages = |index: usize| requests[index].json()["messages"].as_array().unwrap().clone();
    assert!(messages(3).starts_with(&messages(1)), "the replay gave another conversation");
}

#[test]
fn a_graph_survives_its_worker_in_a_tool_call_and_in_a_model_call() {
    let stalled = AtomicBool::new(false);
    let Some(cluster) = Cluster::start(move |role, results, request| match (role, results.len()) {
        ("left", 0) => note(role, "sleep 100"),
        ("right", 0) if !stalled.swap(true, Ordering::Relaxed) => Response::sse([""; 0]).then_stall(),
        (_, 0) => note(role, ""),
        ("last", _) => say(request.json()["messages"][1]["content"].as_str().unwrap()),
        _ => say(&format!("{role} is done")),
    }) else {
        return;
    };
    let nodes =
        ["first", "left", "right", "last"].map(|id| format!("  - {{id: {id}, instructions: {id}}}\r\n"));
    let edges = "[{from: first, to: left}, {from: first, to: right}, {from: left, to: last}, {from: right, to: last}]";
    let file = format!("\u{feff}type: graph\r\nnodes:\r\n{}edges: {edges}\r\n", nodes.concat());
    fs::write(cluster.workspace.path().join("diamond.yaml"), file).unwrap();

    let first = cluster.worker("A", &["diamond.yaml"]);
    cluster.run(&["run", "diamond", "Go.", "--id", "g", "--detach"]).unwrap();
    let asked = |node| cluster.model.requests().iter().filter(|request| role(request) == node).count();
    wait_until("both branches", || cluster.log().contains("left") && asked("right") == 1);
    let _second = cluster.worker("B", &["diamond.yaml"]);
    drop(first);

    let answer = "Go.\n\nFrom left:\nleft is done\n\nFrom right:\nright is done";
    assert_eq!(cluster.run(&["result", "g"]), Ok(answer.into()));
    assert_eq!(cluster.log(), "first at A\nleft at A\nright at B\nlast at B\n");
    assert_eq!(["first", "left", "right", "last"].map(asked), [2, 2, 3, 2]);
}

#[test]
fn a_read_that_loses_its_worker_is_made_again() {
    let Some(cluster) = Cluster::start(|_, results, _| match results {
        [] => call("read", json!({"path": "a.mp4"})),
        _ => say("Done."),
    }) else {
        return;
    };
    // Reading a video starts this, which holds the first worker up.
    let probe = cluster.workspace.path().join("ffprobe");
    fs::write(&probe, "#!/bin/sh\necho read at $WORKER >> log\n[ $WORKER = A ] && sleep 100\n").unwrap();
    fs::set_permissions(probe, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(cluster.workspace.path().join("a.mp4"), b"\0\0\0\x18ftypisom").unwrap();
    let first = cluster.worker("A", &[]);
    cluster.run(&["run", "agent", "Look.", "--id", "r", "--detach"]).unwrap();
    wait_until("the read", || !cluster.log().is_empty());
    let _second = cluster.worker("B", &[]);
    drop(first);

    assert_eq!(cluster.run(&["result", "r"]), Ok("Done.".into()));
    assert_eq!(cluster.log(), "read at A\nread at B\n");
}

#[test]
fn tools_are_confined_and_no_key_reaches_the_history() {
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let target = outside.path().join("escaped");
    let (path, touch) = (target.clone(), format!("touch {}", target.display()));
    let Some(cluster) = Cluster::start(move |_, results, _| match results.len() {
        0 => call("shell", json!({"command": "env"})),
        1 => call("shell", json!({"command": touch})),
        2 => call("shell", json!({"command": touch, "outside_sandbox": true})),
        3 => call("write", json!({"path": path, "content": "x"})),
        _ => say(&results[2]),
    }) else {
        return;
    };
    let _worker = cluster.worker("A", &[]);
    let refusal = "Error: nobody can approve leaving the sandbox in a durable run.";
    assert_eq!(cluster.run(&["run", "agent", "Try.", "--id", "r"]), Ok(refusal.into()));
    assert!(!target.exists());
    assert_eq!(cluster.model.requests()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    let history = cluster.temporal.cli(&["workflow", "show", "--detailed", "-w", "r"]).unwrap();
    assert!(history.contains("WORKER=A") && !history.contains(KEY), "{history}");
}

#[test]
fn secrets_are_masked_before_the_history_and_masks_are_never_written_back() {
    const TOKEN: &str = "token-for-commands-9876543210";
    const CLOUD_KEY: &str = "key-of-a-cloud-namespace-42";
    let Some(cluster) = Cluster::start(|role, results, _| match results.len() {
        _ if role == "fail" => Response::json(400, &json!({"error": {"message": format!("no {TOKEN}")}})),
        0 => call("shell", json!({"command": "echo $NPM_TOKEN"})),
        1 => call("read", json!({"path": "keys"})),
        2 => call("write", json!({"path": "keys", "content": "[secret:LITELLM_API_KEY]"})),
        3 => call("shell", json!({"command": "echo '[secret:NPM_TOKEN]' > keys"})),
        4 => call("edit", json!({"path": "keys", "old_str": "old", "new_str": "new"})),
        _ => say("Done."),
    }) else {
        return;
    };
    let path = |name: &str| cluster.workspace.path().join(name);
    fs::write(path("keys"), format!("old {KEY} {CLOUD_KEY}")).unwrap();
    fs::write(path("temporal.toml"), format!("[profile.cloud]\napi_key = '{CLOUD_KEY}'")).unwrap();
    fs::write(path("team.yaml"), "{type: graph, nodes: [{id: a, instructions: fail}]}").unwrap();
    let variables = [("NPM_TOKEN", TOKEN), ("TEMPORAL_CONFIG_FILE", "temporal.toml")];
    let _worker = cluster.worker_with(&variables, &["--pass-env", "OTHER,NPM_TOKEN", "team.yaml"]);
    assert_eq!(cluster.run(&["run", "agent", "Look.", "--id", "r"]), Ok("Done.".into()));

    let seen = results(&cluster.model.requests()[5]);
    assert!(seen[0].contains("[secret:NPM_TOKEN]"), "{seen:?}");
    assert!(seen[1].contains("old [secret:LITELLM_API_KEY] [secret:TEMPORAL_API_KEY]"), "{seen:?}");
    assert!(seen[2..4].iter().all(|result| result.contains("is not real text")), "{seen:?}");
    assert_eq!(fs::read_to_string(path("keys")).unwrap(), format!("new {KEY} {CLOUD_KEY}"));
    let history = cluster.temporal.cli(&["workflow", "show", "--detailed", "-w", "r"]).unwrap();
    assert!(history.contains("[secret:NPM_TOKEN]"), "{history}");
    assert!(![TOKEN, KEY, CLOUD_KEY].iter().any(|secret| history.contains(secret)), "{history}");
    let failure = cluster.run(&["run", "team", "Go."]).unwrap_err();
    assert!(failure.contains("no [secret:NPM_TOKEN]"), "{failure}");
}

#[test]
fn the_workers_tools_bound_those_of_every_agent() {
    let Some(cluster) = Cluster::start(|_, _, request| {
        let tools = request.json()["tools"].as_array().cloned().unwrap_or_default();
        say(&json!(tools.iter().map(|tool| &tool["function"]["name"]).collect::<Vec<_>>()).to_string())
    }) else {
        return;
    };
    let file = |name: &str, text: &str| fs::write(cluster.workspace.path().join(name), text).unwrap();
    file("any.yaml", "{type: graph, nodes: [{id: inner, type: graph, nodes: [{id: a}]}]}");
    file("reader.yaml", "{type: graph, nodes: [{id: a, tools: [Read]}]}");
    let offered = |name| cluster.run(&["run", name, "Go."]).unwrap();

    let worker = cluster.worker("A", &["--tools", "read,edit", "any.yaml", "reader.yaml"]);
    assert_eq!(
        ["agent", "any", "reader"].map(offered),
        [r#"["read","edit"]"#, r#"["read","edit"]"#, r#"["read"]"#]
    );
    drop(worker);
    let _worker = cluster.worker("B", &["--tools", "", "any.yaml"]);
    assert_eq!(["agent", "any"].map(offered), ["[]", "[]"]);
    let refusal =
        "error: cannot use `reader.yaml`: in `a`: it asks for the tool `read`, which `--tools` leaves out";
    assert_eq!(
        cluster.run(&["worker", "--model", "litellm/m", "--tools", "", "reader.yaml"]),
        Err(refusal.into())
    );
}

#[test]
fn the_files_that_hold_the_workers_keys_are_hidden() {
    let Some(cluster) = Cluster::start(|_, results, _| match results.len() {
        0 => call("shell", json!({"command": "cat *.key temporal.toml gh/hosts.yml plain"})),
        1 => call("read", json!({"path": "aws.key"})),
        _ => say(&results.concat()),
    }) else {
        return;
    };
    let path = |name: &str| cluster.workspace.path().join(name);
    fs::create_dir(path("gh")).unwrap();
    for name in ["aws.key", "pod.key", "tls.key", "gh/hosts.yml"] {
        fs::write(path(name), KEY).unwrap();
    }
    fs::write(path("plain"), "no secret").unwrap();
    fs::write(path("temporal.toml"), format!("# {KEY}\n[profile.cloud.tls]\nclient_key_path = 'tls.key'"))
        .unwrap();
    let variables = [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "aws.key"),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod.key"),
        ("TEMPORAL_CONFIG_FILE", "temporal.toml"),
        ("XDG_CONFIG_HOME", cluster.workspace.path().to_str().unwrap()),
        ("KUBECONFIG", ""),
    ];
    let _worker = cluster.worker_with(&variables, &[]);
    let seen = cluster.run(&["run", "agent", "Look."]).unwrap();
    assert!(
        seen.contains("no secret") && seen.contains("the sandbox hides it") && !seen.contains(KEY),
        "{seen}"
    );
}

#[test]
fn a_cancel_ends_the_command() {
    let Some(cluster) = Cluster::start(|_, _, _| note("begun", "flock held sleep 100")) else { return };
    let _worker = cluster.worker("A", &[]);
    cluster.run(&["run", "agent", "Wait.", "--id", "r", "--detach"]).unwrap();
    let is_held =
        || fs::File::open(cluster.workspace.path().join("held")).is_ok_and(|it| it.try_lock().is_err());
    wait_until("the command", is_held);

    assert_eq!(cluster.run(&["cancel", "r"]), Ok(String::new()));
    assert_eq!(cluster.run(&["result", "r"]), Err("error: the run `r` was cancelled".into()));
    wait_until("its end", || !is_held());
    assert_eq!(cluster.model.requests().len(), 1);
}

#[test]
fn mistakes_are_named() {
    let Some(cluster) = Cluster::start(|_, _, _| note("again", "")) else { return };
    let _worker = cluster.worker("A", &[]);
    let file = |name: &str, text: &str| fs::write(cluster.workspace.path().join(name), text).unwrap();
    file("a.toml", "type = 'graph'\nnodes = [{id = 'a', tools = ['fly']}]");
    file("agent.json", r#"{"type": "graph", "nodes": [{"id": "a"}]}"#);
    let check =
        |arguments: &[&str], error: &str| assert_eq!(cluster.run(arguments), Err(format!("error: {error}")));
    check(
        &["run", "nobody", "Hi.", "--id", "r"],
        "the run `r` failed: the worker has nothing called `nobody`; it has agent",
    );
    check(&["run", "agent", "Hi.", "--id", "r"], "there is already a run `r`");
    check(
        &["run", "agent", "Hi.", "--id", "s", "--max-turns", "2"],
        "the run `s` failed: it stopped early (limitTurns)",
    );
    check(&["run", "agent", " "], "the task is empty");
    file("b.yaml", "{type: graph, task: Go., nodes: [{id: a}]}");
    check(
        &["worker", "--model", "litellm/m", "b.yaml"],
        "cannot use `b.yaml`: a durable team cannot have a `task` of its own; give it to `run`",
    );
    check(&["worker", "--pass-env", "A=b"], "`--pass-env` takes only a name; set `A` for the worker");
    check(&["worker", "--dir", "b.yaml"], "cannot use `b.yaml` as the workspace: it is a file");
    check(&["result", "x"], "there is no run `x`");
    check(&["cancel", "x"], "there is no run `x`");
    check(&["cancel", "s"], "the run `s` had already ended");
    check(&["worker", "--model", "litellm/m", "agent.json"], "cannot register `agent`: the name is taken");
    check(
        &["worker", "--model", "litellm/m", "a.toml"],
        "cannot use `a.toml`: in `a`: there is no tool `fly`; choose from shell, read, write, edit",
    );
}
