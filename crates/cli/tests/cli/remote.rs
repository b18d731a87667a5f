//! `--acp-agent`, with this program's own ACP server as the agent.

use std::process::Command;

use serde_json::{Value, json};
use strands_testkit::Server;

use crate::chat_support::{ESC, LISTENING, READY, stalling};
use crate::support::{World, call, finish, results, say, shell, texts};
use crate::terminal::Terminal;

fn drive(world: &World, model: &Server, args: &[&str]) -> Command {
    let agent = "--acp-server --name Far --model litellm/test --memory off --permission-mode default";
    let line = format!("echo a banner; echo $$ >pid; exec '{}' {agent}", env!("CARGO_BIN_EXE_strands"));
    let mut command = world.bare();
    command.env("LITELLM_BASE_URL", model.url()).args(["--acp-agent", &line]).args(args);
    command
}

#[test]
fn print_mode_gets_the_answer_and_can_resume() {
    let (world, model) =
        (World::new(), Server::scripted([call("read", json!({"path": "a"})), say("One."), say("Two.")]));
    world.write("a", "text");
    let ran = finish(&mut drive(&world, &model, &["--output-format", "json", "First"])).ok();
    assert!(ran.stderr.contains("outside the sandbox") && ran.stderr.contains("read("), "{ran:?}");
    let summary: Value = serde_json::from_str(&ran.stdout).unwrap();
    let expected =
        json!(["One.", "litellm/test", {"inputTokens": 20, "outputTokens": 10, "totalTokens": 30}]);
    assert_eq!(json!([summary["response"], summary["model"], summary["usage"]]), expected);

    let args = ["--session-id", summary["sessionId"].as_str().unwrap(), "-p", "Second"];
    assert_eq!(finish(&mut drive(&world, &model, &args)).ok().stdout, "Two.\n");
    assert_eq!(texts(&model.requests()[2], "user"), ["First", "Second"]);
}

#[test]
fn a_secret_in_the_other_agents_result_is_masked() {
    let (world, model) = (World::new(), Server::scripted([shell("cat a"), say("Read.")]));
    world.write("a", "k-1234567890abc");
    let flags = "--acp-server --model litellm/test --memory off --permission-mode bypassPermissions";
    let line = format!("unset MY_TOKEN; exec '{}' {flags}", env!("CARGO_BIN_EXE_strands"));
    let mut command = world.bare();
    command.env("LITELLM_BASE_URL", model.url()).env("MY_TOKEN", "k-1234567890abc");
    let ran = finish(command.args(["--acp-agent", &line, "--output-format", "stream-json", "Go"])).ok();
    assert!(results(&model)[0].contains("k-1234567890abc"));
    assert!(ran.stdout.contains("MY_TOKEN") && !ran.stdout.contains("k-1234567890abc"), "{ran:?}");
}

#[test]
fn with_nobody_to_ask_a_call_is_denied_unless_permissions_are_bypassed() {
    let (world, model) =
        (World::new(), Server::scripted([shell("touch a"), say("No."), shell("touch b"), say("Yes.")]));
    assert!(finish(&mut drive(&world, &model, &["-p", "Go"])).ok().stderr.contains("nobody to ask"));
    assert!(results(&model)[0].contains("declined"));
    finish(&mut drive(&world, &model, &["--permission-mode", "bypassPermissions", "-p", "Go"])).ok();
    assert_eq!(["a", "b"].map(|name| world.workspace.join(name).exists()), [false, true]);
}

#[test]
fn the_chat_asks_cancels_changes_the_model_and_outlives_a_crash() {
    let replies = [shell("touch a"), say("Made."), stalling("Thinking"), say("Back.")];
    let (world, model) = (World::new(), Server::scripted(replies));
    world.config(json!({"onboarding": {"version": 1}, "settings": {"animations": false}}));
    let mut chat = Terminal::start(drive(&world, &model, &["Go"]), None);
    chat.shows("touch a").shows(LISTENING).press("y").shows("Made.").shows(READY);
    assert!(world.workspace.join("a").exists());
    chat.enter("Wait").shows("Thinking").press(ESC).shows("Interrupted.").shows(READY);
    chat.enter("/model litellm/other").shows("The model is now litellm/other.");
    chat.enter("/fork").shows("/fork does not work");

    let pid = rustix::process::Pid::from_raw(world.read("pid").trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    chat.shows("the agent's program stopped").enter("Again").shows("Back.").shows(READY).enter("/exit");
    assert_eq!(chat.status(), Some(0));
    let last = &model.requests()[3];
    assert_eq!((&texts(last, "user")[0][..], &last.json()["model"]), ("Go", &json!("other")));
}

#[test]
fn a_program_that_is_no_agent_is_reported_with_its_last_words() {
    let world = World::new();
    let run = |args: &[&str]| finish(world.bare().args(["-p", "Hi", "--acp-agent"]).args(args));
    run(&["echo '[1]'; echo no key >&2; exit 3"]).failed_with("stopped (exit status: 3): no key");
    run(&[r#"read line; echo '{"id": 1, "result": "odd"}'; read line"#]).failed_with("speaks version null");
    run(&["true", "--model", "a/b"]).failed_with("cannot be set for an ACP agent");
}
