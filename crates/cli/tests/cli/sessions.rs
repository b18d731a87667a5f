use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use strands_testkit::Server;

use crate::support::{World, calls, finish, results, say, shell, texts, wait_until};

const JOURNAL: &str = ".agent/sessions/s/journal.jsonl";

fn turn(world: &World, request: &str, answer: &str) -> (Server, String) {
    let model = Server::scripted([say(answer)]);
    let stderr = world.run(&model, &["--session-id", "s", "-p", request]).ok().stderr;
    (model, stderr)
}

/// Starts a run whose second call holds a lock on the file `held` for as long as it lives.
fn start_busy(world: &World, sandbox: &str) -> (Child, Server) {
    let slow = "exec 9>held; flock 9; echo x >> count; sleep 600 | cat";
    let model = Server::scripted([calls([
        ("shell", json!({"command": "echo quick"})),
        ("shell", json!({"command": slow})),
    ])]);
    let mut command = world.command(&model, &["--session-id", "s", "--sandbox", sandbox, "-p", "go"]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the program starts");
    wait_until("one call has finished and one runs", || {
        world.workspace.join("count").exists() && world.read(JOURNAL).contains("toolResult")
    });
    (child, model)
}

#[test]
fn a_resumed_request_extends_the_last_one() {
    let world = World::new();
    let first = turn(&world, "one", "1").0.requests()[0].json();
    let second = turn(&world, "two", "2").0.requests()[0].json();
    assert_eq!(second["tools"], first["tools"]);
    assert!(second["messages"].as_array().unwrap().starts_with(first["messages"].as_array().unwrap()));
    assert_eq!(second["messages"][2]["content"], "1");
}

#[test]
fn continue_takes_the_latest_session() {
    let world = World::new();
    world.run(&Server::scripted([]), &["-c", "-p", "hi"]).failed_with("no saved session");
    for answer in ["old", "new"] {
        world.run(&Server::scripted([say(answer)]), &["-p", "hi"]).ok();
    }
    let model = Server::scripted([say("ok")]);
    world.run(&model, &["--continue", "-p", "more"]).ok();
    assert_eq!(texts(&model.requests()[0], "assistant"), ["new"]);
    assert_eq!(finish(world.bare().arg("sessions")).ok().stdout.lines().count(), 2);
}

#[test]
fn the_journal_is_private_versioned_and_hidden_from_git() {
    let world = World::new();
    // As a full disk leaves it.
    world.write(".agent/sessions/s/.gitignore", "");
    turn(&world, "one", "1");
    assert_eq!(fs::metadata(world.workspace.join(JOURNAL)).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(world.read(JOURNAL).starts_with("{\"session\":{\"version\":1}}\n"));
    let git = |args: &[&str]| Command::new("git").args(args).current_dir(&world.workspace).output();
    if git(&["init", "-q"]).is_ok() {
        assert_eq!(git(&["status", "--porcelain"]).unwrap().stdout, b"");
    }
}

#[test]
fn session_off_leaves_nothing_behind() {
    let (world, model) = (World::new(), Server::scripted([shell("true"), say("ok")]));
    world.run(&model, &["--session", "off", "--session-id", "s", "-p", "hi"]).ok();
    assert_eq!([&world.workspace, &world.home].map(|dir| fs::read_dir(dir).unwrap().count()), [0, 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn after_kill_9_the_command_dies_and_the_session_resumes_without_running_it_again() {
    for sandbox in ["workspace", "off"] {
        let world = World::new();
        let (mut child, _model) = start_busy(&world, sandbox);
        child.kill().unwrap();
        child.wait().unwrap();
        let results = results(&turn(&world, "and?", "ok").0);
        assert!(results[0].contains("quick") && results[1].contains("interrupted"), "{results:?}");
        let held = fs::File::open(world.workspace.join("held")).unwrap();
        wait_until("the command has died", || held.try_lock().is_ok());
        assert_eq!(world.read("count"), "x\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_session_in_use_is_refused_and_a_signal_ends_the_run_cleanly() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let world = World::new();
        let (mut child, model) = start_busy(&world, "workspace");
        world.run(&model, &["--session-id", "s", "-p", "me too"]).failed_with("in use by another process");
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert!(results(&turn(&world, "and?", "ok").0)[1].contains("Cancelled"));
    }
}

#[test]
fn a_torn_record_costs_only_itself() {
    let world = World::new();
    turn(&world, "one", "1");
    turn(&world, "two", "漢字漢字");
    let journal = world.read(JOURNAL);
    world.write(JOURNAL, &journal.as_bytes()[..journal.find("字").unwrap() + 1]);

    let (model, stderr) = turn(&world, "three", "3");
    assert!(stderr.starts_with("warning: the session's last record was cut off"), "{stderr}");
    assert_eq!(texts(&model.requests()[0], "assistant"), ["1"]);
    let (model, stderr) = turn(&world, "four", "4");
    assert!(!stderr.contains("warning"), "{stderr}");
    assert_eq!(texts(&model.requests()[0], "assistant"), ["1", "3"]);
}

#[test]
fn a_journal_from_a_newer_version_is_refused_and_kept() {
    let (world, newer) = (World::new(), "{\"session\":{\"version\":2}}\n{\"half");
    world.write(JOURNAL, newer);
    world.run(&Server::scripted([]), &["--session-id", "s", "-p", "hi"]).failed_with("needs a newer strands");
    assert_eq!(world.read(JOURNAL), newer);
}

/// Version 1 is released: this text must open in every later build.
#[test]
fn a_version_1_journal_resumes() {
    let world = World::new();
    world.write(JOURNAL, include_str!("journal-v1.jsonl"));
    let request = turn(&world, "next", "ok").0.requests().remove(0);
    assert_eq!(texts(&request, "assistant"), ["", "It says hello."]);
    assert_eq!(texts(&request, "tool"), [r#"{"output":"hello\n","error":"","exit_code":0}"#]);
    assert!(texts(&request, "user")[0].starts_with("What is in a.txt?"));
}
