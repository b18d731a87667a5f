use std::fs;

use serde_json::json;
use strands_core::{Event, FileChange};
use strands_harness::Update;
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Chat, World, results};

#[tokio::test]
async fn a_value_learned_later_is_masked_in_results_changes_and_the_journal() {
    let edit = Step::call("edit", json!({"path": "file", "old_str": "old", "new_str": "new"}));
    let model = ScriptedModel::new([Step::call("read", json!({"path": "file"})), edit, Step::text("ok")]);
    let world = World::new();
    let workspace = world.dir("workspace");
    fs::write(workspace.join("file"), "old 0123456789abcdef").unwrap();
    let setup = world.setup(model.clone(), json!({"session": {"id": "s"}}));
    let mut chat = Chat::start(setup.clone()).await;

    setup.parts.secrets.add("docs: Authorization", "Bearer 0123456789abcdef");
    chat.turn("my token is 0123456789abcdef").await;
    let mask = "[secret:docs__Authorization]";
    assert_eq!(results(model.requests().last().unwrap())[0], format!("     1\told {mask}"));
    let shown = chat.seen.iter().find_map(|update| match update {
        Update::Event(Event::ToolFinished { change, .. }) => change.as_deref(),
        _ => None,
    });
    let FileChange { before, after, .. } = shown.unwrap();
    assert_eq!((before, after), (&Some(format!("old {mask}")), &format!("new {mask}")));
    assert_eq!(fs::read_to_string(workspace.join("file")).unwrap(), "new 0123456789abcdef");
    assert!(
        !fs::read_to_string(workspace.join(".agent/sessions/s/journal.jsonl")).unwrap().contains("456789ab")
    );
}
