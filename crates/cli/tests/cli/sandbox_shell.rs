//! `--sandbox shell`, `--apply` and `strands apply`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::{Ran, World, call, calls, finish, results, say, shell, tool_names};

/// Runs a turn that makes these calls in order, and gives their results.
#[track_caller]
fn turn(world: &World, flags: &[&str], steps: impl IntoIterator<Item = Response>) -> (Ran, Vec<String>) {
    let steps: Vec<_> = steps.into_iter().collect();
    let count = steps.len();
    let model = Server::scripted(steps.into_iter().chain([say("Done.")]));
    let ran = world.run(&model, &[&["--sandbox", "shell", "-p", "go"], flags].concat());
    assert!(!model.requests().is_empty(), "{ran:#?}");
    let mut all = results(&model);
    (ran, all.split_off(all.len() - count))
}

fn strands(world: &World, args: &[&str]) -> Ran {
    finish(world.bare().args(args))
}

#[track_caller]
fn field(result: &str, name: &str) -> Value {
    serde_json::from_str::<Value>(result).expect(result)[name].take()
}

fn exists(world: &World, path: &str) -> bool {
    world.workspace.join(path).symlink_metadata().is_ok()
}

#[test]
fn changes_are_shown_and_reach_the_host_only_when_applied() {
    let world = World::new();
    world.write("note", "one\n");
    let steps = [
        call("edit", json!({"path": "note", "old_str": "one", "new_str": "two"})),
        shell("cat note; echo three >> note; pwd"),
        call("read", json!({"path": "note"})),
    ];
    let (ran, results) = turn(&world, &[], steps);
    assert_eq!(field(&results[1], "output"), format!("two\n{}\n", world.workspace.display()), "{results:?}");
    assert!(results[2].contains("three"), "{results:?}");
    let patch = "diff --git a/note b/note\n--- a/note\n+++ b/note\n@@ -1 +1,2 @@\n-one\n+two\n+three\n";
    assert!(ran.stderr.contains("strands apply --session-id"), "{ran:#?}");
    assert_eq!((ran.ok().stdout, world.read("note")), (format!("Done.\n\n{patch}"), "one\n".into()));

    assert_eq!(strands(&world, &["apply", "--diff"]).ok().stdout, patch);
    assert_eq!(strands(&world, &["apply"]).ok().stdout, "Applied the changes to 1 path: `note`.\n");
    assert_eq!(world.read("note"), "two\nthree\n");
    assert_eq!(strands(&world, &["apply"]).ok().stdout, "No changes wait to be applied.\n");
}

#[test]
fn every_kind_of_change_survives_a_resume_and_is_applied() {
    let world = World::new();
    for path in ["old/a", "old/deep/b", "gone/c", "to-dir", "to-file/d", "tool", "locked"] {
        world.write(path, path);
    }
    let script = r"set -e; mv old new; rm -r gone to-dir to-file; mkdir to-dir empty; echo in > to-dir/e
        echo flat > to-file; chmod 755 tool; ln -s tool link; printf '\0\377' > $'odd\n\377'
        echo more >> locked; chmod 400 locked; mkdir /tmp/made; echo moved > /tmp/made/f; mv /tmp/made .";
    let look = r"find . -name .agent -prune -o -printf '%p %y\n' | sort | od -c; cat link locked made/f";
    let (_, first) = turn(&world, &[], [shell(script), shell(look)]);
    assert_eq!(
        (field(&first[0], "exit_code"), field(&first[1], "error")),
        (json!(0), json!("")),
        "{first:?}"
    );
    assert!(exists(&world, "old/a") && !exists(&world, "new"));

    let (ran, second) = turn(&world, &["-c", "--apply", "--output-format", "json"], [shell(look)]);
    assert_eq!(second[0], first[1]);
    assert_eq!(field(&ran.ok().stdout, "applied"), true);
    assert_eq!(turn(&world, &[], [shell(look)]).1[0], first[1]);
    let mode = |path| world.workspace.join(path).metadata().expect(path).permissions().mode() & 0o777;
    assert_eq!((mode("tool"), mode("locked")), (0o755, 0o400));
    assert_eq!(world.read("new/deep/b") + &world.read("to-file"), "old/deep/bflat\n");
    assert!(!exists(&world, "old") && !exists(&world, "gone") && exists(&world, "empty"));
}

#[test]
fn a_file_that_the_host_changed_meanwhile_is_overwritten_only_by_force() {
    let world = World::new();
    ["both", "ours", "dir/old"].iter().for_each(|path| world.write(path, "start\n"));
    turn(&world, &[], [shell("for f in both ours fresh; do echo agent > $f; done; rm -r dir")]).0.ok();
    ["both", "fresh", "dir/new"].iter().for_each(|path| world.write(path, "human\n"));

    let (ran, _) = turn(&world, &["-c", "--apply"], [shell("echo again >> both")]);
    assert!(ran.stdout.contains("conflict: it has changed on the host too"), "{ran:#?}");
    ran.failed_with("nothing was applied: `both`, `dir`, `fresh` changed on the host too");
    assert_eq!(world.read("ours"), "start\n");

    strands(&world, &["apply", "ours"]).ok();
    strands(&world, &["apply", "nothing"]).failed_with("there is no change to `nothing`");
    strands(&world, &["apply", "--discard", "fresh"]).ok();
    strands(&world, &["apply", "--force"]).ok();
    let texts = ["both", "ours", "fresh", "dir/new"].map(|path| world.read(path));
    assert_eq!(texts, ["agent\nagain\n", "agent\n", "human\n", "human\n"]);
    assert!(!exists(&world, "dir/old"));
    strands(&world, &["rewind"]).ok();
    assert_eq!(world.read("both"), "human\n");
}

#[test]
fn protected_and_hidden_files_are_as_in_the_default_sandbox() {
    let world = World::new();
    world.write(".git/config", "[core]\n");
    world.write(".git/hooks/keep", "");
    world.write("private.env", "COLOUR=mauve\n");
    world.write(world.root.join("beside"), "mauve");
    symlink(world.root.join("beside"), world.workspace.join("out")).expect("a link");
    let refused = [
        "echo x > .git/hooks/pre-commit",
        "echo x >> .git/config",
        "rm .git/hooks/keep",
        "ln -s .git/hooks h && echo x > h/pre-push",
        "ln .git/config other",
        "echo {} > .mcp.json",
        "mkdir -p /tmp/r/.git/hooks && mv /tmp/r nested",
        "cat private.env",
        "grep -r mauve --exclude-dir=.agent .",
        "cat out",
        "cat ../beside",
    ];
    let tools = [
        call("write", json!({"path": ".git/hooks/pre-commit", "content": "x"})),
        call("read", json!({"path": "private.env"})),
    ];
    let flags = ["--env-file", "private.env", "--apply"];
    let (ran, results) = turn(&world, &flags, refused.map(shell).into_iter().chain(tools));
    for (command, result) in refused.iter().zip(&results) {
        assert!(field(result, "exit_code") != 0 && field(result, "output") == "", "{command}: {result}");
    }
    assert!(results[11].contains("protects it") && results[12].contains("hides it"), "{results:?}");
    ran.ok();
    assert!(!exists(&world, "nested/.git") && !exists(&world, ".git/hooks/pre-commit"));

    let link = shell("mkdir -p x/settings; echo {} > x/settings/mcp.json; ln -s x .kiro");
    turn(&world, &["--apply"], [link]).0.failed_with("`.kiro` may not be changed");
    assert!(!exists(&world, "x"));
}

#[test]
fn changes_do_not_follow_a_link_that_the_host_has_since_made() {
    let world = World::new();
    world.write("dir/old", "");
    turn(&world, &[], [shell("echo x > dir/new")]).0.ok();
    fs::rename(world.workspace.join("dir"), world.root.join("away")).expect("a rename");
    symlink(world.root.join("away"), world.workspace.join("dir")).expect("a link");
    strands(&world, &["apply", "--force"]).failed_with("has become a file or a link");
    assert!(!world.root.join("away/new").exists());
}

#[test]
fn nothing_leads_to_a_process_of_the_host() {
    let world = World::new();
    let escape = call("shell", json!({"command": "touch made; git --version", "outside_sandbox": true}));
    let model = Server::scripted([escape, shell("echo \"$PLAIN/$PASSED\""), say("Done.")]);
    let mut command = world.command(&model, &["--sandbox", "Shell", "--pass-env", "PASSED", "-p", "go"]);
    finish(command.env("PLAIN", "a").env("PASSED", "b")).ok();
    let results = results(&model);
    assert_eq!((field(&results[0], "exit_code"), field(&results[1], "output")), (json!(127), json!("/b\n")));
    assert!(!exists(&world, "made") && !world.home.join(".strands/checkpoints").exists());

    let request = &model.requests()[0];
    assert!(!tool_names(request).contains(&"programmatic_tool_caller".to_owned()));
    let tool = request.json()["tools"][0]["function"].take();
    assert!(tool["description"].as_str().is_some_and(|text| text.contains(" awk ")), "{tool}");
    assert!(tool["parameters"]["properties"]["outside_sandbox"].is_null(), "{tool}");
}

#[test]
fn changes_survive_a_kill() {
    let world = World::new();
    let model = Server::scripted([shell("echo saved > note"), Response::sse([""; 0]).then_stall()]);
    let mut command = world.command(&model, &["--sandbox", "shell", "-p", "go"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("it starts");
    model.wait_for_requests(2);
    #[cfg(target_os = "linux")]
    for thread in fs::read_dir(format!("/proc/{}/task", child.id())).expect("it runs").flatten() {
        assert_eq!(fs::read_to_string(thread.path().join("children")).unwrap_or_default(), "");
    }
    child.kill().and_then(|()| child.wait()).expect("it ends");

    let elsewhere = world.run(&Server::scripted([say("Hi.")]), &["-c", "-p", "hi"]).ok();
    assert!(elsewhere.stderr.contains("changes that were never applied"), "{elsewhere:#?}");
    strands(&world, &["apply"]).ok();
    assert_eq!(world.read("note"), "saved\n");
}

#[test]
fn a_rewind_takes_back_what_waits_and_what_was_applied() {
    let world = World::new();
    turn(&world, &[], [shell("echo 1 > first")]).0.ok();
    turn(&world, &["-c"], [shell("echo 2 > second; echo 2 >> first")]).0.ok();
    let added = || {
        let diff = strands(&world, &["apply", "--diff"]).ok().stdout;
        diff.lines().filter(|line| line.len() == 2).collect::<String>()
    };
    assert!(strands(&world, &["rewind", "--list"]).ok().stdout.contains("second"));
    assert!(strands(&world, &["rewind"]).ok().stdout.ends_with("  first\n  second\n"));
    assert_eq!(added(), "+1");
    strands(&world, &["rewind", "--undo"]).ok();
    assert_eq!(added(), "+1+2+2");

    strands(&world, &["apply"]).ok();
    strands(&world, &["rewind"]).ok();
    assert_eq!((added().as_str(), exists(&world, "first"), exists(&world, "second")), ("+1", false, false));
}

#[test]
fn calls_run_side_by_side_and_a_timeout_keeps_what_was_written() {
    let world = World::new();
    let together = calls([
        ("shell", json!({"command": "echo a > a; while :; do :; done", "timeout": 0.5})),
        ("shell", json!({"command": "echo b > b"})),
    ]);
    let model = Server::scripted([together, say("Done.")]);
    world.run(&model, &["--sandbox", "shell", "--session", "off", "--apply", "go"]).ok();
    assert!(results(&model)[0].contains("Timed out"), "{:?}", results(&model));
    assert_eq!(world.read("a") + &world.read("b"), "a\nb\n");
}

#[test]
fn hooks_run_in_the_shell_unless_they_ask_for_the_host() {
    let world = World::new();
    let inside = json!({"command": "jq -r .tool >> \"$STRANDS_HOOK_FILE\"", "tools": ["write"]});
    let outside = json!({"command": "touch told", "outsideSandbox": true});
    world.config(json!({"hooks": {"afterTool": [inside], "turnEnd": [outside]}}));
    let (ran, _) = turn(&world, &[], [call("write", json!({"path": "note", "content": "text\n"}))]);
    assert!(ran.stdout.ends_with("+text\n+write\n"), "{ran:#?}");
    assert!(exists(&world, "told") && !exists(&world, "note"));
}

#[test]
fn a_turn_that_fails_applies_nothing() {
    let world = World::new();
    let model =
        Server::scripted([shell("touch half"), Response::json(400, &json!({"error": {"message": "no"}}))]);
    assert_eq!(world.run(&model, &["--sandbox", "shell", "--apply", "go"]).status, 1);
    assert!(!exists(&world, "half"));
    assert!(strands(&world, &["apply", "--diff"]).ok().stdout.contains("b/half"));
}

#[test]
fn damaged_changes_are_named_and_can_be_given_up() {
    let world = World::new();
    turn(&world, &["--session-id", "s"], [shell("echo text > note")]).0.ok();
    let mut steps = fs::read_dir(world.workspace.join(".agent/sessions/s/staged")).expect("steps").flatten();
    let step = steps.next().expect("one step").path();
    let whole = fs::read(&step).expect("a file");
    // Version 1, which every later one must read.
    assert!(whole.ends_with(b"}\n\x01\0\x04note\x01\x01\0\x03\xa4\x03\x05text\n"), "{whole:?}");
    world.write(&step, &whole[..whole.len() - 1]);
    strands(&world, &["apply"]).failed_with("it is damaged");
    world.write(&step, "{\"version\":2}\n");
    strands(&world, &["apply"]).failed_with("a later version");
    strands(&world, &["apply", "--discard"]).ok();
    turn(&world, &["-c"], [shell("true")]).0.ok();
}

#[test]
fn doctor_names_it() {
    let ran = strands(&World::new(), &["doctor", "--sandbox", "shell"]);
    assert!(ran.stdout.contains("shell, in /"), "{ran:#?}");
}

#[test]
fn misused_flags_are_refused() {
    let (world, model) = (World::new(), Server::scripted([]));
    world.run(&model, &["--apply", "go"]).failed_with("--apply needs --sandbox shell");
    world.run(&model, &["--sandbox", "shel", "go"]).failed_with("unknown sandbox mode `shel`");
    strands(&world, &["apply"]).failed_with("there is no saved session");
}

#[test]
fn a_diff_spells_out_controls_and_a_carriage_return_ends_no_line() {
    let world = World::new();
    world.write("f", "same\r\nold\r");
    let (ran, _) = turn(&world, &[], [shell(r"printf 'same\r\na\rb\033[2J\342\200\256\n' > f")]);
    let hunk =
        "@@ -1,2 +1,2 @@\n same\\r\n-old\\r\n\\ No newline at end of file\n+a\\rb\\u{1b}[2J\\u{202e}\n";
    for shown in [ran.ok().stdout, strands(&world, &["apply", "--diff"]).ok().stdout] {
        assert!(shown.ends_with(hunk), "{shown}");
    }
}

#[test]
fn a_move_that_fails_leaves_nothing_to_apply() {
    let world = World::new();
    ["old/a", "old/sub/b"].iter().for_each(|path| world.write(path, "text"));
    let made = std::process::Command::new("mkfifo").arg(world.workspace.join("old/sub/pipe")).status();
    assert!(made.expect("mkfifo runs").success());
    let (ran, results) = turn(&world, &[], [shell("mv old new")]);
    assert_eq!((field(&results[0], "exit_code"), ran.ok().stdout), (json!(1), "Done.\n".into()));
}

#[test]
fn each_step_is_recorded_among_many_that_wait() {
    let world = World::new();
    world.write("dir/host", "host\n");
    let steps = [
        "mkdir -p dir/a/b; for n in {1..60}; do echo $n > dir/a/b/$n; done; ln dir/a/b/1 twin",
        "echo more >> twin",
        "rm dir/a/b/20; echo reused > dir/a/b/fresh",
        "chmod 600 dir/a/b/40",
        "mv dir/a/b/59 dir/a/b/30",
        "rm dir/host",
        "mv dir/a/b dir/a/c",
        "echo last > dir/a/c/50",
    ];
    turn(&world, &["--apply"], steps.map(shell)).0.ok();
    let texts = ["1", "fresh", "30", "50"].map(|name| world.read(format!("dir/a/c/{name}")));
    assert_eq!(texts, ["1\nmore\n", "reused\n", "59\n", "last\n"]);
    assert_eq!(
        world.workspace.join("dir/a/c/40").metadata().expect("40").permissions().mode() & 0o777,
        0o600
    );
    assert!(["dir/host", "dir/a/b", "dir/a/c/20", "dir/a/c/59"].iter().all(|path| !exists(&world, path)));
}

#[test]
fn a_diff_shows_a_change_of_only_line_endings_or_secrets() {
    let (world, keys) = (World::new(), ["sk-proxy-0123456789abcdefghij", "sk-proxy-jihgfedcba9876543210"]);
    world.write("dos", "a\r\n");
    world.write("key", keys[0]);
    world.write("next", keys[1]);
    let model = Server::scripted([shell("echo a > dos; cp next key"), say("Done.")]);
    let mut command = world.command(&model, &["--sandbox", "shell", "-p", "go"]);
    let shown = finish(command.env("MY_API_KEY", keys.join("\n"))).ok().stdout;
    assert!(shown.contains("@@ -1 +1 @@\n-a\\r\n+a\n"), "{shown}");
    assert!(shown.contains("Secrets in a/key and b/key differ\n"), "{shown}");
}
