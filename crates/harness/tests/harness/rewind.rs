use std::fs;
use std::path::PathBuf;

use serde_json::json;
use strands_harness::checkpoints::Target;
use strands_harness::{Command, Update};
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Chat, World, texts};

fn write(path: &str, content: &str) -> Step {
    Step::call("write", json!({"path": path, "content": content}))
}

/// The files that the rewind restored, or why it failed.
async fn rewind(chat: &mut Chat, target: Target) -> Result<Vec<PathBuf>, String> {
    chat.controller.send(Command::Rewind { target, force: false });
    chat.until(|update| match update {
        Update::Rewound(rewound) => Some(Ok(rewound.files.clone())),
        Update::Failed(error) => Some(Err(error.message.clone())),
        _ => None,
    })
    .await
}

/// The files of each turn.
async fn changed(chat: &mut Chat) -> Vec<Vec<PathBuf>> {
    chat.controller.send(Command::ListTurns);
    let turns =
        chat.until(|update| if let Update::Turns(turns) = update { Some(turns.clone()) } else { None });
    turns.await.into_iter().map(|turn| turn.files.expect("a checkpoint")).collect()
}

#[tokio::test]
async fn a_chat_lists_compares_and_rewinds_its_turns() {
    let steps = [write("a", "1\n"), Step::text("A"), write("a", "2\n"), Step::text("B"), Step::text("C")];
    let (world, model) = (World::new(), ScriptedModel::new(steps));
    let (mut chat, file) =
        (Chat::start(world.setup(model.clone(), json!({}))).await, world.dir("workspace").join("a"));
    chat.turn("one").await;
    chat.turn("two").await;
    assert_eq!(changed(&mut chat).await, [[PathBuf::from("a")], [PathBuf::from("a")]]);
    chat.controller.send(Command::Diff { turn: None });
    let patch = chat
        .until(|update| if let Update::Diff(files) = update { Some(files[0].patch.clone()) } else { None });
    assert_eq!(patch.await, "--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+2\n");

    assert_eq!(rewind(&mut chat, Target::Turn(3)).await, Err("there is no turn 3: the last is 2".into()));
    assert_eq!(rewind(&mut chat, Target::LastTurn).await, Ok(vec!["a".into()]));
    assert!(matches!(&chat.seen[chat.seen.len() - 2], Update::Transcript(messages) if messages.len() == 4));
    assert_eq!(fs::read_to_string(file).unwrap(), "1\n");
    chat.turn("three").await;
    assert_eq!(texts(model.requests().last().unwrap()), ["one", "A", "three"]);
}

#[tokio::test]
async fn a_task_that_outlives_its_turn_is_covered_throughout() {
    let script = "until [ -e ../go1 ]; do sleep 0.01; done; echo > between; until [ -e ../go2 ]; do sleep 0.01; done; \
                  echo > after; sleep 60";
    let task = Step::call("shell", json!({"command": script, "_background_execution": true}));
    let (world, model) =
        (World::new(), ScriptedModel::new([task, Step::text("started"), Step::text("hello")]));
    let mut setup = world.setup(model, json!({}));
    setup.options.detach_tasks = true;
    let (mut chat, workspace) = (Chat::start(setup).await, world.dir("workspace"));
    let release = async |signal: &str, file: &str| {
        fs::write(workspace.join(signal), "").unwrap();
        while fs::read(workspace.join(file)).unwrap_or_default().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    chat.turn("one").await;
    release("../go1", "between").await;
    chat.turn("two").await;
    release("../go2", "after").await;

    assert_eq!(changed(&mut chat).await, [[PathBuf::from("between")], [PathBuf::from("after")]]);
    assert_eq!(rewind(&mut chat, Target::Turn(1)).await, Ok(vec!["after".into(), "between".into()]));
}
