//! The sandbox as the program sets it up, and what becomes of commands when the program ends.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;
use strands_testkit::{Response, Server};

use crate::support::{World, call, finish, results, say, shell, wait_until};

/// Has the model make these calls one after the other, and gives their results.
#[track_caller]
fn act(world: &World, flags: &[&str], steps: impl IntoIterator<Item = Response>) -> Vec<String> {
    let model = Server::scripted(steps.into_iter().chain([say("done")]));
    world.run(&model, &[flags, &["-p", "go"]].concat()).ok();
    results(&model)
}

fn write(path: &str) -> Response {
    call("write", json!({"path": path, "content": "x"}))
}

#[test]
fn by_default_only_the_workspace_is_written() {
    let world = World::new();
    let steps = [shell("touch a ../b .mcp.json"), write("c"), write("../d"), write(".mcp.json")];
    let results = act(&world, &[], steps);
    let made = ["a", "../b", "c", "../d", ".mcp.json"].map(|path| world.workspace.join(path).exists());
    assert_eq!(made, [true, false, true, false, false]);
    assert!(results[0].contains("The sandbox may have blocked this"), "{results:?}");
}

#[test]
fn the_flags_narrow_and_widen_what_is_written() {
    for (flags, expected) in [
        (&["--sandbox", "read-only"][..], [false, false, false]),
        (&["--allow-write", "../extra"], [true, true, false]),
        (&["--sandbox", "off"], [true, true, true]),
    ] {
        let world = World::new();
        world.write("../extra/old", "");
        act(&world, flags, [shell("touch a ../extra/b ../c")]);
        assert_eq!(
            ["a", "../extra/b", "../c"].map(|path| world.workspace.join(path).exists()),
            expected,
            "{flags:?}"
        );
    }
}

#[test]
fn a_port_on_the_host_takes_allow_network() {
    for (flags, reached) in [(&[][..], false), (&["--allow-network"], true)] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        act(&World::new(), flags, [shell(&format!("echo x > /dev/tcp/127.0.0.1/{port}"))]);
        server.set_nonblocking(true).unwrap();
        assert_eq!(server.accept().is_ok(), reached);
    }
}

#[test]
fn keys_do_not_reach_the_model() {
    let world = World::new();
    world.write("../home/.aws/credentials", "s3cr3t");
    world.write("../home/.strands/cli/notes", "s3cr3t");
    world.write("../home/.strands/cli/skills/a/data", "skill data");
    world.write("keys.env", "OTHER_API_KEY=s3cr3t");
    let model = Server::scripted([
        shell("cat ~/.aws/credentials ~/.strands/cli/{notes,skills/a/data} keys.env /proc/$PPID/environ"),
        call("read", json!({"path": "../home/.aws/credentials"})),
        call("read", json!({"path": "keys.env"})),
        call("read", json!({"path": "/proc/self/environ"})),
        say("done"),
    ]);
    // Too short to be masked, so only the sandbox keeps it back.
    finish(world.command(&model, &["--env-file", "keys.env", "-p", "go"]).env("OPENAI_API_KEY", "s3cr3t"))
        .ok();
    let results = results(&model).concat();
    assert!(results.contains("skill data") && !results.contains("s3cr3t"), "{results}");
}

#[test]
fn the_journal_cannot_be_changed() {
    let script = "ls -d .agent/sessions; mkdir .agent/sessions/new; rm -rf .agent/sessions; mv .agent away";
    let world = World::new();
    let results = act(&world, &[], [shell(script)]);
    assert!(world.workspace.join(".agent/sessions").is_dir(), "{results:?}");
    assert!(!world.workspace.join(".agent/sessions/new").exists() && !world.workspace.join("away").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn after_kill_9_no_command_or_temporary_file_is_left() {
    for mode in ["workspace", "read-only", "off"] {
        let world = World::new();
        world.write("lock", "");
        // Every process inherits the lock, so it is free only when all of them are gone.
        let script =
            "exec 9< lock; setsid sleep 600 & (trap '' TERM HUP; sleep 600 &); flock 9; sleep 600 | cat";
        let litter = if mode == "off" { "true" } else { "touch $TMPDIR/file" };
        let model = Server::scripted([shell(litter), shell(script)]);
        let mut command = world.command(&model, &["--sandbox", mode, "-p", "go"]);
        let mut agent = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let is_free = || File::open(world.workspace.join("lock")).unwrap().try_lock().is_ok();
        wait_until("the command runs", || !is_free());
        agent.kill().unwrap();
        // This returns only when nothing holds the agent's output.
        agent.wait_with_output().unwrap();
        wait_until("the commands are gone", is_free);
        wait_until("the temporary directory is gone", || {
            fs::read_dir(world.root.join("tmp")).unwrap().count() == 0
        });
    }
}

#[test]
fn a_background_process_does_not_hold_up_the_run() {
    let results = act(&World::new(), &[], [shell("cat; sleep 600 & echo ok")]);
    assert!(results[0].contains(r#""output":"ok\n""#), "{results:?}");
}

#[test]
fn a_flood_is_cut_and_the_cut_is_stated() {
    let results = act(&World::new(), &["--no-eviction"], [shell("yes | head -c 50000000")]);
    assert!(results[0].len() < 200_000 && results[0].contains("omitted"), "{}", results[0].len());
}
