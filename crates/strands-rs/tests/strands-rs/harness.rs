use std::path::Path;

use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::*;

use crate::add;

fn harness(profile: &str, home: &Path, steps: impl IntoIterator<Item = Step>) -> HarnessBuilder {
    let (workspace, home) = (home.join("work"), home.to_owned());
    std::fs::create_dir_all(&workspace).unwrap();
    let builder = Harness::from_profile_json(profile).unwrap().with_model(ScriptedModel::new(steps));
    builder
        .workspace(workspace)
        .set("memory", false)
        .configure(move |setup| setup.host.home.clone_from(&home))
}

fn results(harness: &Harness) -> Vec<String> {
    harness.messages().iter().flat_map(|message| message.tool_results()).map(ToolResult::text).collect()
}

#[tokio::test]
async fn it_runs_built_in_and_added_tools_and_resumes_its_session() {
    /// Stands in for the shell.
    #[tool]
    async fn shell() -> &'static str {
        "replaced"
    }
    let home = tempfile::tempdir().unwrap();
    let calls = [
        ("add", json!({"a": 1, "b": 2})),
        ("shell", json!({})),
        ("write", json!({"path": "note.txt", "content": "hi"})),
    ];
    let builder = harness("// mine\n{\"name\": \"a\"}", home.path(), [Step::calls(calls), Step::text("ok")]);
    let builder = builder.tool(add).tool(shell).session_id("s");
    let mut first = builder.clone().build().await.unwrap();
    assert_eq!(first.invoke("go").await.unwrap().text, "ok");
    assert_eq!(results(&first)[..2], ["3", "replaced"]);
    assert_eq!(std::fs::read_to_string(home.path().join("work/note.txt")).unwrap(), "hi");
    assert!(first.tools().iter().all(|tool| tool.name != "programmatic_tool_caller"));

    let messages = first.messages().to_vec();
    first.close().await;
    assert_eq!(builder.build().await.unwrap().messages(), messages);
}

struct OnlyOnes;

#[async_trait]
impl Approver for OnlyOnes {
    async fn approve(&self, request: ApprovalRequest) -> Approval {
        if request.call.input["a"] == 1 { Approval::Allow } else { Approval::Deny("no".into()) }
    }
}

#[tokio::test]
async fn an_approver_answers_and_a_dropped_turn_is_cancelled() {
    let home = tempfile::tempdir().unwrap();
    let calls = Step::calls([1, 2].map(|a| ("add", json!({"a": a, "b": 2}))));
    let steps = [Step::Hang("so"), calls, Step::text("ok")];
    let builder = harness(r#"{"interventions": "ask", "session": false}"#, home.path(), steps);
    let mut harness = builder.tool(add).approver(OnlyOnes).build().await.unwrap();
    assert_eq!(harness.stream("first").next_text().await.unwrap(), "so");
    assert_eq!(harness.invoke("second").await.unwrap().text, "ok");
    assert_eq!(results(&harness), ["3", "CONFIRMATION_FAILED: no"]);
}

#[test]
fn a_bad_profile_names_its_field() {
    let refusal = |text| Harness::from_profile_json(text).err().unwrap().to_string();
    assert!(refusal(r#"{"effort": "loud"}"#).starts_with("invalid value for effort"));
    assert_eq!(refusal("[]"), "the profile is not a JSON object");
}
