#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use strands_testkit::{Response, Server};

use crate::support::{Ran, World, call, finish, say, shell, texts};

/// Runs one turn of session `s`, whose model sends `replies` and then answers.
fn turn(world: &World, prompt: &str, replies: impl IntoIterator<Item = Response>) -> Ran {
    let model = Server::scripted(replies.into_iter().chain([say("ok")]));
    world.run(&model, &["--sandbox", "off", "--session-id", "s", "-p", prompt]).ok()
}

/// With no model and no key.
fn rewind(world: &World, args: &[&str]) -> Ran {
    finish(world.bare().arg("rewind").args(args))
}

fn write(path: &str, content: &str) -> Response {
    call("write", json!({"path": path, "content": content}))
}

/// Which of the prompts `one`, `two` and `three` the model sees when the session goes on. This is a turn.
fn remembered(world: &World) -> Vec<&'static str> {
    let model = Server::scripted([say("ok")]);
    world.run(&model, &["--sandbox", "off", "--session-id", "s", "-p", "next"]).ok();
    let prompts = texts(&model.requests()[0], "user").join("\n");
    ["one", "two", "three"].into_iter().filter(|word| prompts.lines().any(|line| line == *word)).collect()
}

/// `name=content` for each plain file at the top of the workspace.
fn files(world: &World) -> String {
    let paths = world.workspace.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let describe = |path: std::path::PathBuf| {
        Some(format!("{}={}", path.file_name()?.display(), fs::read_to_string(&path).ok()?.trim()))
    };
    let mut files: Vec<_> = paths.filter_map(describe).collect();
    files.sort();
    files.join(" ")
}

fn three_turns() -> World {
    let world = World::new();
    world.write("a", "0\n");
    world.write("gone", "0\n");
    turn(&world, "one", [write("a", "1\n")]);
    turn(&world, "two", [shell("echo 2 > a; echo 2 > b; rm gone")]);
    turn(&world, "three", [call("read", json!({"path": "a"}))]);
    world
}

#[test]
fn each_rewind_takes_back_one_turn_and_each_undo_one_rewind() {
    let world = three_turns();
    assert_eq!(rewind(&world, &[]).ok().stdout, "Rewound session s to before turn 3: three\n");
    assert_eq!(
        rewind(&world, &[]).ok().stdout,
        "Rewound session s to before turn 2: two\n  a\n  b\n  gone\n"
    );
    assert_eq!(files(&world), "a=1 gone=0");
    rewind(&world, &[]).ok();
    assert_eq!(files(&world), "a=0 gone=0");
    rewind(&world, &[]).failed_with("no turns");

    for expected in ["a=1 gone=0", "a=2 b=2", "a=2 b=2"] {
        rewind(&world, &["--undo"]).ok();
        assert_eq!(files(&world), expected);
    }
    rewind(&world, &["--undo"]).failed_with("no rewind to undo");
    assert_eq!(remembered(&world), ["one", "two", "three"]);
}

#[test]
fn a_numbered_turn_goes_with_all_after_it() {
    let world = three_turns();
    rewind(&world, &["--session-id", "s", "2"]).ok();
    assert_eq!(files(&world), "a=1 gone=0");
    assert_eq!(remembered(&world), ["one"]);
    rewind(&world, &["--undo"]).failed_with("no rewind to undo");
}

#[test]
fn turns_are_listed_and_compared() {
    let world = three_turns();
    let list = rewind(&world, &["--list"]).ok().stdout;
    let last_words: Vec<_> = list.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(last_words, ["one", "a", "two", "a", "b", "gone", "three"]);
    let rest = "--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+2\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-0\n";
    assert_eq!(
        rewind(&world, &["--diff"]).ok().stdout,
        format!("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-0\n+2\n{rest}")
    );
    assert_eq!(
        rewind(&world, &["--diff", "2"]).ok().stdout,
        format!("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n{rest}")
    );
}

#[test]
fn a_later_edit_is_overwritten_only_by_force_and_is_never_lost() {
    let world = three_turns();
    world.write("b", "mine");
    world.write("other", "mine");
    rewind(&world, &["1"]).failed_with("would overwrite later edits to `b`");
    assert_eq!(files(&world), "a=2 b=mine other=mine");
    rewind(&world, &["1", "--force"]).ok();
    assert_eq!(files(&world), "a=0 gone=0 other=mine");

    world.write("a", "newer");
    rewind(&world, &["--undo"]).failed_with("later edits to `a`");
    rewind(&world, &["--undo", "--force"]).ok();
    assert_eq!(files(&world), "a=2 b=mine other=mine");
    rewind(&world, &["--undo"]).ok();
    assert_eq!(files(&world), "a=newer gone=0 other=mine");
}

#[test]
fn an_edit_made_while_the_model_thinks_is_the_users() {
    let world = World::new();
    let edited = world.workspace.join("mine");
    let model = Server::new(move |request| {
        if texts(request, "tool").is_empty() {
            return shell("echo 1 > a");
        }
        // File times are only as fine as the kernel's tick.
        std::thread::sleep(Duration::from_millis(50));
        fs::write(&edited, "mine").unwrap();
        std::thread::sleep(Duration::from_millis(100));
        say("ok")
    });
    world.run(&model, &["--sandbox", "off", "-p", "go"]).ok();
    rewind(&world, &[]).failed_with("later edits to `mine`");
}

#[test]
fn a_killed_turn_can_be_rewound() {
    let world = World::new();
    world.write("a", "0");
    let stall = Response::sse([""; 0]).then_stall();
    let model = Server::scripted([shell("echo 1 > a; echo 1 > b"), stall]);
    let mut command = world.command(&model, &["--sandbox", "off", "-p", "go"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    model.wait_for_requests(2);
    rewind(&world, &[]).failed_with("in use by another process");
    child.kill().and_then(|()| child.wait()).unwrap();
    rewind(&world, &[]).ok();
    assert_eq!(files(&world), "a=0");
}

#[test]
fn changes_of_subagents_and_background_tasks_belong_to_the_turn() {
    let world = World::new();
    let model = Server::new(|request| {
        let is_child = texts(request, "user").join("\n").contains("child task");
        match (is_child, texts(request, "tool").len()) {
            (true, 0) => write("child", "1"),
            (false, 0) => call("subagent", json!({"task": "child task"})),
            (false, 1) => call(
                "shell",
                json!({"command": "sleep 0.2; echo 1 > late; sleep 0.1", "_background_execution": true}),
            ),
            _ => say("ok"),
        }
    });
    world.run(&model, &["--sandbox", "off", "-p", "go"]).ok();
    assert_eq!(files(&world), "child=1 late=1");
    rewind(&world, &[]).ok();
    assert_eq!(files(&world), "");
}

#[test]
fn changes_of_script_hooks_belong_to_the_turn() {
    for event in ["afterTool", "turnEnd"] {
        let world = World::new();
        world.config(json!({"hooks": {event: [{"command": "sleep 0.05; echo 1 > formatted; sleep 0.1"}]}}));
        turn(&world, "one", [write("a", "1")]);
        assert_eq!(files(&world), "a=1 formatted=1");
        rewind(&world, &[]).ok();
        assert_eq!(files(&world), "");
    }
}

#[test]
fn what_is_left_out_is_named() {
    let world = World::new();
    world.write(".gitignore", "ignored\n");
    world.write("ignored", "0");
    File::create(world.workspace.join("huge")).unwrap().set_len(33 << 20).unwrap();
    let outside = world.root.join("outside").display().to_string();
    let ran =
        turn(&world, "one", [shell("echo 1 > huge; echo 1 > ignored; echo 1 > a"), write(&outside, "1")]);
    assert!(
        ran.stderr.contains("note: a rewind will not restore `huge` (over the size limit"),
        "{}",
        ran.stderr
    );
    let expected = format!(
        "warning: not restored: `huge` (over the size limit for one file)\n\
         warning: not restored: `ignored` (ignored by .gitignore)\n\
         warning: not restored: `{outside}` (outside the workspace)\n"
    );
    assert_eq!(rewind(&world, &[]).ok().stderr, expected);
    assert_eq!(files(&world), ".gitignore=ignored huge=1 ignored=1");
}

#[test]
fn git_and_our_own_output_are_not_touched() {
    let world = World::new();
    world.write("a", "0");
    let git = |args: &[&str]| {
        finish(Command::new("git").args(args).current_dir(&world.workspace).env("HOME", &world.home))
    };
    if Command::new("git").arg("--version").output().is_err() {
        return;
    }
    git(&["init", "-q"]).ok();
    git(&["add", "a"]).ok();
    let index = fs::read(world.workspace.join(".git/index")).unwrap();
    let model = Server::scripted([shell("echo 1 > a"), say("answer")]);
    let log = File::create(world.workspace.join("log")).unwrap();
    let mut command = world.command(&model, &["--sandbox", "off", "-p", "go"]);
    assert!(command.stdout(log.try_clone().unwrap()).stderr(log).status().unwrap().success());
    assert!(rewind(&world, &[]).ok().stdout.ends_with("go\n  a\n"));
    assert_eq!(fs::read(world.workspace.join(".git/index")).unwrap(), index);
    assert_eq!(git(&["status", "--short"]).stdout, "A  a\n?? log\n");
}

#[test]
fn reading_and_sessionless_turns_take_no_checkpoint() {
    let world = World::new();
    let model = Server::scripted([shell("echo 1 > a"), say("ok")]);
    world.run(&model, &["--sandbox", "off", "--session", "off", "-p", "go"]).ok();
    rewind(&world, &[]).failed_with("no saved session");
    turn(&world, "one", [call("read", json!({"path": "a"}))]);
    rewind(&world, &["--list"]).ok();
    assert!(!world.home.join(".strands/checkpoints").exists());

    rewind(&world, &["--session", "off"]).failed_with("sessions are off");
    rewind(&world, &["--session-id", "typo"]).failed_with("no saved session `typo`");
    rewind(&world, &["0"]).failed_with("no turn 0");
    rewind(&world, &["2"]).failed_with("no turn 2");
    rewind(&world, &["s"]).failed_with("expected a turn's number");
    assert!(!world.workspace.join(".agent/sessions/typo").exists());
}

#[test]
fn without_a_checkpoint_the_work_goes_on_and_a_rewind_needs_force() {
    let world = World::new();
    let store = world.home.join(".strands/checkpoints");
    world.write(&store, "a file is in the way");
    let ran = turn(&world, "one", [write("a", "1"), write("b", "1")]);
    assert_eq!(
        ran.stderr.matches("warning: this turn's changes cannot be rewound").count(),
        1,
        "{}",
        ran.stderr
    );
    fs::remove_file(&store).unwrap();
    turn(&world, "two", [write("a", "2")]);
    fs::remove_dir_all(&store).unwrap();
    turn(&world, "three", [write("b", "3")]);

    rewind(&world, &["1"]).failed_with("no checkpoint of turn 1, turn 2");
    assert!(rewind(&world, &["1", "--force"]).ok().stderr.contains("the changes of turn 2 (no checkpoint)"));
    assert_eq!(files(&world), "a=2 b=1");
    assert_eq!(remembered(&world), [""; 0]);
}
