//! The shell sandbox's changes in a live session.

use std::fs;

use serde_json::json;
use strands_harness::commands::ShellEvent;
use strands_harness::{Command, SandboxMode, Setup, Update};
use strands_testkit::{ScriptedModel, Step};

use crate::commands::agreeable;
use crate::support::{Chat, World, results};

fn in_shell(mut setup: Setup) -> Setup {
    setup.options.sandbox = SandboxMode::Shell;
    setup.options.permission_mode = "auto".parse().expect("a mode");
    setup
}

impl Chat {
    async fn output_of(&mut self, script: &str) -> String {
        self.shell(&format!("!{script}")).await.0
    }
}

#[tokio::test]
async fn slash_commands_show_apply_and_discard() {
    let (world, model) = (World::new(), agreeable());
    let workspace = world.dir("workspace");
    let mut chat = Chat::start(in_shell(world.setup(model.clone(), json!({})))).await;
    assert_eq!(chat.text_of("/diff").await, "No changes wait to be applied.");
    chat.output_of("mkdir dir; echo 1 > 'dir/a b'; echo 2 > dir/c").await;
    assert!(chat.text_of("/diff").await.contains("+++ b/dir/a b\n@@ -0,0 +1 @@\n+1"));
    assert!(chat.text_of("/read dir/c").await.contains('2'));
    assert!(!workspace.join("dir").exists());

    assert_eq!(chat.text_of("/apply dir/a b").await, "Applied the changes to 2 paths: `dir`, `dir/a b`.");
    assert_eq!(chat.text_of("/discard --force").await, "error: /discard cannot take `--force`");
    assert_eq!(chat.text_of("/discard").await, "Discarded the changes to 1 path: `dir/c`.");
    assert_eq!(chat.output_of("ls dir").await, "a b\n");
    chat.turn("go on").await;
    let told = format!("{:?}", model.requests()[0].messages);
    assert!(told.contains("The user discarded your changes to `dir/c`."), "{told}");
}

#[tokio::test]
async fn changes_outlast_plan_mode_a_fork_and_a_fresh_conversation() {
    let world = World::new();
    let mut chat = Chat::start(in_shell(world.setup(agreeable(), json!({})))).await;
    chat.turn("hello").await;
    let original = chat.latest().session_id.clone().expect("a session");
    chat.output_of("echo 1 > note").await;

    chat.text_of("/plan on").await;
    assert!(chat.output_of("cat note; echo 2 >> note").await.starts_with("1\n"));
    assert!(chat.text_of("/apply").await.starts_with("error: nothing is applied in plan mode"));
    chat.text_of("/plan off").await;
    chat.text_of("/fork").await;
    assert_eq!(chat.output_of("echo 3 >> note; cat note").await, "1\n3\n");
    chat.text_of("/clear").await;
    assert_eq!(chat.output_of("cat note").await, "1\n3\n");
    chat.text_of(&format!("/sessions {original}")).await;
    assert_eq!(chat.output_of("cat note").await, "1\n");
    chat.text_of("/rewind last").await;
    assert_eq!(chat.output_of("ls").await, "");
}

#[tokio::test]
async fn a_live_fork_has_changes_of_its_own() {
    let world = World::new();
    let mut setup = in_shell(world.setup(agreeable(), json!({})));
    setup.options.live_forks = true;
    let mut chat = Chat::start(setup).await;
    chat.output_of("echo 1 > note").await;
    chat.type_in("/fork");
    let forked =
        chat.until(|update| if let Update::Forked(fork) = update { fork.take() } else { None }).await;
    chat.response().await.expect("an answer");
    let mut fork = Chat::from_channels(forked.0, forked.1);
    assert_eq!(fork.output_of("echo 2 >> note; cat note").await, "1\n2\n");
    assert_eq!(chat.output_of("cat note").await, "1\n");
    chat.text_of("/apply").await;
    assert!(fork.text_of("/apply").await.contains("`note` changed on the host too"));
}

#[tokio::test]
async fn a_file_that_was_rewritten_unchanged_follows_the_host_again() {
    let world = World::new();
    let note = world.dir("workspace").join("note");
    fs::write(&note, "1\n").expect("a file");
    let mut chat = Chat::start(in_shell(world.setup(agreeable(), json!({})))).await;
    chat.output_of("sed -i s/x/y/ note").await;
    fs::write(&note, "human\n").expect("a file");
    chat.turn("next").await;
    assert_eq!(chat.output_of("cat note").await, "human\n");
}

#[tokio::test]
async fn an_edit_on_the_host_during_a_command_is_a_conflict_and_a_cancel_ends_it() {
    let world = World::new();
    let note = world.dir("workspace").join("note");
    fs::write(&note, "1\n").expect("a file");
    let mut chat = Chat::start(in_shell(world.setup(agreeable(), json!({})))).await;
    chat.type_in("!echo 2 >> note; echo begun; sleep 300");
    chat.until(|update| matches!(update, Update::Shell(ShellEvent::Output(_))).then_some(())).await;
    fs::write(&note, "human\n").expect("a file");
    chat.controller.send(Command::Cancel);
    chat.until(|update| matches!(update, Update::Shell(ShellEvent::Ended { .. })).then_some(())).await;
    assert!(chat.text_of("/apply").await.contains("`note` changed on the host too"));
    assert_eq!(chat.text_of("/apply --force").await, "Applied the changes to 1 path: `note`.");
}

#[tokio::test]
async fn a_subagent_works_on_the_same_changes() {
    let world = World::new();
    let model = ScriptedModel::new([
        Step::call("subagent", json!({"task": "write"})),
        Step::call("shell", json!({"command": "echo delegated > note"})),
        Step::text("written"),
        Step::call("read", json!({"path": "note"})),
        Step::text("done"),
    ]);
    let profile = json!({"agentConfig": {"backgroundTasks": false}});
    Chat::start(in_shell(world.setup(model.clone(), profile))).await.turn("go").await;
    let results = results(model.requests().last().expect("a request"));
    assert!(results[1].contains("delegated"), "{results:?}");
    assert!(!world.dir("workspace").join("note").exists());
}
