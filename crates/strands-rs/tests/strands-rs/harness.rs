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

#[tokio::test]
async fn it_gives_a_typed_answer_after_using_its_tools_and_then_text_again() {
    let home = tempfile::tempdir().unwrap();
    let answer = |answer| Step::call("FinalAnswer", json!({"answer": answer}));
    let steps = [Step::call("add", json!({"a": 1, "b": 2})), answer(json!("three")), answer(json!(3))];
    let steps = steps.into_iter().chain([answer(json!(4)), Step::text("ok")]);
    let mut harness = harness("{}", home.path(), steps).tool(add).build().await.unwrap();
    assert_eq!(harness.extract::<u8>("sum").await.unwrap(), 3);

    let never = Output::<u8>::new().validate(|_| Err("no".into())).attempts(1);
    let failed = harness.stream_with("again", never).finish().await.unwrap();
    assert_eq!((failed.stop_reason, failed.output), (StopReason::LimitStructuredOutputAttempts, None));
    assert_eq!(harness.invoke("in words").await.unwrap().text, "ok");
}

#[tokio::test]
async fn its_tools_act_in_a_sandbox_that_the_program_gives() {
    use strands_rs::sandbox::{Mode, Policy, ShellSandbox};
    let home = tempfile::tempdir().unwrap();
    let write = Step::call("write", json!({"path": "note.txt", "content": "hi"}));
    let steps = [write, Step::call("shell", json!({"command": "tr a-z A-Z < note.txt"})), Step::text("ok")];
    let builder = harness("{}", home.path(), steps);
    let workspace = home.path().join("work").canonicalize().unwrap();
    let sandbox = ShellSandbox::new(Policy::new(Mode::Workspace, &workspace)).unwrap();
    let mut harness = builder.sandbox(std::sync::Arc::new(sandbox)).build().await.unwrap();
    harness.invoke("go").await.unwrap();
    assert!(results(&harness)[1].contains("HI"), "{:?}", results(&harness));
    assert!(!workspace.join("note.txt").exists());
}

#[tokio::test]
async fn a_front_end_of_your_own_drives_the_controller() {
    use strands_rs::harness::{Command, Controller, Update};
    let home = tempfile::tempdir().unwrap();
    let setup = harness("{}", home.path(), [Step::text("ok")]).setup().unwrap();
    let (controller, mut updates) = Controller::start(setup).await.unwrap();
    controller.send(Command::Prompt(vec!["go".into()]));
    let report = loop {
        if let Update::TurnEnded(report) = updates.recv().await.unwrap() {
            break report;
        }
    };
    assert_eq!(report.answer().unwrap(), "ok");
}

#[tokio::test]
async fn a_run_that_is_refused_leaves_no_session_to_hide_the_latest() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("team.yaml");
    std::fs::write(&file, "{type: graph, nodes: [{id: a, tools: [reed]}]}").unwrap();
    let team = std::sync::Arc::new(strands_rs::harness::team::TeamFile::load(&file).unwrap());
    let builder = harness("{}", home.path(), []).session_id("s");
    let mut harness =
        builder.configure(move |setup| setup.options.team = Some(team.clone())).build().await.unwrap();
    assert!(harness.invoke("go").await.unwrap_err().to_string().contains("there is no tool `reed`"));
    harness.close().await;
    assert!(!home.path().join("work/.agent/sessions/s/journal.jsonl").exists());
}
