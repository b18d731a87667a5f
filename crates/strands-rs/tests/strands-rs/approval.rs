use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use strands_rs::core::lock;
use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::*;

use crate::{add, results, scripted};

#[derive(Default)]
struct Files(AtomicU32);

#[tool]
impl Files {
    /// Deletes.
    #[tool]
    async fn delete(&self) -> u32 {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }
}

const REFUSED: &str = "CONFIRMATION_FAILED: Run `delete` with {}?";

fn delete() -> Step {
    Step::call("delete", json!({}))
}

async fn answer(agent: &mut Agent, answers: &[&str]) -> AgentResult {
    let open = agent.interrupts();
    assert_eq!(open.len(), answers.len());
    agent.resume(open.into_iter().map(|interrupt| interrupt.id).zip(answers.iter().copied())).await.unwrap()
}

#[tokio::test]
async fn an_interrupt_is_answered_by_a_later_agent_and_only_once() {
    let (directory, files) = (tempfile::tempdir().unwrap(), Arc::new(Files::default()));
    let (agent, _) =
        scripted([Step::calls([("add", json!({"a": 1, "b": 2})), ("delete", json!({}))]), Step::text("ok")]);
    let agent =
        agent.tool(add).tool(files.clone()).intervention(HumanInTheLoop::new().allowed_tools(["add"]));
    let agent = agent.session(Session::new("s", Arc::new(LocalFileStorage::new(directory.path()))));

    let mut first = agent.clone().build().await.unwrap();
    let paused = first.invoke("go").await.unwrap();
    assert_eq!(
        (paused.stop_reason, &paused.interrupts[0].reason),
        (StopReason::Interrupt, &json!("Run `delete` with {}?"))
    );

    let (mut second, id) = (agent.clone().build().await.unwrap(), &paused.interrupts[0].id);
    assert_eq!(second.interrupts(), paused.interrupts);
    assert!(matches!(second.invoke("other").await, Err(Error::Interrupt(_))));
    assert!(matches!(second.resume([("nothing", true)]).await, Err(Error::Interrupt(_))));
    assert!(matches!(second.resume([(id, Value::Null)]).await, Err(Error::Interrupt(_))));
    assert_eq!(second.resume([(id, " Yes ")]).await.unwrap().text, "ok");
    assert_eq!(results(&second), ["3", "1"]);

    assert!(matches!(first.resume([(id, true)]).await, Err(Error::Session(_))));
    assert!(matches!(first.dismiss_interrupts().await, Err(Error::Session(_))));
    assert!(matches!(agent.build().await.unwrap().resume([(id, true)]).await, Err(Error::Interrupt(_))));
    assert_eq!(files.0.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn an_approved_call_that_is_cut_short_is_not_run_again() {
    /// Hangs.
    #[tool]
    async fn hang() {
        std::future::pending().await
    }
    let (agent, _) = scripted([Step::call("hang", json!({})), Step::text("ok")]);
    let agent = agent.tool(hang).intervention(HumanInTheLoop::new());
    let agent = agent.session(Session::new("s", Arc::new(MemoryStorage::default())));
    let mut first = agent.clone().build().await.unwrap();
    let id = first.invoke("go").await.unwrap().interrupts.remove(0).id;
    let mut stream = first.resume([(id, true)]).stream();
    while !matches!(stream.next().await.unwrap(), Event::ToolStarted { .. }) {}
    drop(stream);

    let mut second = agent.build().await.unwrap();
    assert_eq!(second.invoke("and?").await.unwrap().text, "ok");
    assert!(results(&second)[0].starts_with("The call was interrupted"));
}

#[tokio::test]
async fn trust_covers_later_calls_but_not_a_refused_or_a_negated_one() {
    let script = || [Step::calls([("delete", json!({})), ("delete", json!({}))]), delete(), Step::text("ok")];
    let policy = HumanInTheLoop::new().enable_trust();
    let mut agent =
        scripted(script()).0.tool(Files::default()).intervention(policy.clone()).build().await.unwrap();
    agent.invoke("go").await.unwrap();
    assert_eq!(answer(&mut agent, &["t", "n"]).await.text, "ok");
    assert_eq!(results(&agent), ["1", REFUSED, "2"]);

    let policy = policy.allowed_tools(["*", "!delete"]);
    let mut agent = scripted(script()).0.tool(Files::default()).intervention(policy).build().await.unwrap();
    agent.invoke("go").await.unwrap();
    assert_eq!(answer(&mut agent, &["t", "y"]).await.stop_reason, StopReason::Interrupt);
    agent.dismiss_interrupts().await.unwrap();
    assert_eq!(agent.invoke("leave it").await.unwrap().text, "ok");
    assert_eq!(results(&agent)[..2], [REFUSED, "1"]);
}

#[tokio::test]
async fn a_misspelt_negation_does_not_let_its_tool_run() {
    let policy = HumanInTheLoop::new().allowed_tools(["*", "!delte"]);
    let mut agent = scripted([delete()]).0.tool(Files::default()).intervention(policy).build().await.unwrap();
    let reason = agent.invoke("go").await.unwrap().interrupts.remove(0).reason;
    assert_eq!(reason, "Run `delete` with {}? (`!delte` names none of the agent's tools)");
}

#[tokio::test]
async fn the_classifier_judges_a_call_once_and_a_failure_asks() {
    let verdicts =
        [r#"{"requiresApproval": false}"#, r#"{"requiresApproval": true, "reason": "risky"}"#, "hm"];
    let judge = ScriptedModel::new(verdicts.map(Step::text));
    let policy = HumanInTheLoop::new().classifier(ModelClassifier::risk().model(judge.clone()));
    let (agent, _) = scripted([delete(), delete(), delete(), Step::text("ok")]);
    let mut agent = agent.tool(Files::default()).intervention(policy).build().await.unwrap();
    agent.invoke("go").await.unwrap();
    let unjudged = answer(&mut agent, &["no"]).await.interrupts.remove(0).reason;
    assert_eq!(unjudged, "Run `delete` with {}? (the call could not be reviewed: the model gave no verdict)");
    answer(&mut agent, &["y"]).await;
    assert_eq!(results(&agent), ["1", &format!("{REFUSED} (flagged for approval: risky)"), "2"]);
    assert_eq!(judge.requests().len(), 3);
}

#[tokio::test]
async fn nobody_is_asked_about_what_cedar_denies_and_a_pause_counts_once() {
    let cedar =
        Cedar::new("permit(principal, action, resource) when { context.session.call_count <= 1 };").unwrap();
    let (agent, _) = scripted([delete(), delete(), Step::text("ok")]);
    let agent = agent.tool(Files::default()).intervention(cedar).intervention(HumanInTheLoop::new());
    let mut agent = agent.build().await.unwrap();
    agent.invoke("go").await.unwrap();
    assert_eq!(answer(&mut agent, &["y"]).await.text, "ok");
    assert_eq!(results(&agent), ["1", "DENIED: no Cedar policy permits this call"]);
}

#[tokio::test]
async fn cedar_sees_the_principal_its_groups_and_more_context() {
    let policy = r#"permit(principal in App::Team::"ops", action == App::Action::"delete", resource)
                    when { context.session.site == "test" };"#;
    let ada = json!({"uid": {"type": "App::User", "id": "ada"}, "attrs": {}, "parents": [{"type": "App::Team", "id": "ops"}]});
    let cedar = Cedar::new(policy).unwrap().entities(json!([ada])).unwrap().namespace("App");
    let cedar = cedar.context_enricher(|_, _| json!({"site": "test"}));
    let cedar =
        cedar.principal_resolver(|cx| Some(("App::User".into(), cx.state.get("user").as_str()?.into())));
    let agent = scripted([]).0.tool(Files::default()).intervention(cedar.clone()).build().await.unwrap();
    let attempt = async |user: Value| {
        agent.state().set("user", user);
        agent.call_tool("delete", json!({})).await.text()
    };
    assert_eq!(attempt(json!("ada")).await, "1");
    assert_eq!(attempt(json!("bob")).await, "DENIED: no Cedar policy permits this call");
    assert_eq!(attempt(Value::Null).await, "DENIED: the Cedar policy failed: there is no principal");
    assert!(cedar.reload("permit(").unwrap_err().to_string().contains("line 1"));
    cedar.reload("permit(principal, action, resource);").unwrap();
    assert_eq!(attempt(json!("bob")).await, "2");

    let schema = "entity User, Resource; action add appliesTo { principal: User, resource: Resource };";
    let misspelt =
        Cedar::new(r#"permit(principal, action == Action::"ad", resource);"#).unwrap().schema(schema);
    assert!(misspelt.err().unwrap().to_string().contains("Action::\"ad\""));
}

#[tokio::test]
async fn a_call_that_cannot_pause_is_refused_unless_a_callback_answers() {
    let agent = scripted([]).0.tool(Files::default());
    let pausing = agent.clone().intervention(HumanInTheLoop::new()).build().await.unwrap();
    assert_eq!(
        pausing.call_tool("delete", json!({})).await.text(),
        format!("{REFUSED} (there is nobody to ask)")
    );

    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let policy = HumanInTheLoop::new().ask(move |question| {
        lock(&log).push(question.call.name);
        async { true }
    });
    assert_eq!(
        agent.intervention(policy).build().await.unwrap().call_tool("delete", json!({})).await.text(),
        "1"
    );
    assert_eq!(*lock(&asked), ["delete"]);
}

/// Runs again as a child process, whose standard input the test can write.
#[tokio::test]
async fn the_terminal_is_asked_about_each_call_and_the_end_of_input_refuses() {
    use std::io::Write;
    use std::process::{Command, Stdio};

    if std::env::var_os("IS_ASKING_CHILD").is_some() {
        let calls = [1, 2, 3].map(|a| Step::call("add", json!({"a": a, "b": 0})));
        let agent = crate::scripted(calls.into_iter().chain([Step::text("ok")])).0.tool(crate::add);
        let mut agent = agent.intervention(HumanInTheLoop::new().ask_on_terminal()).build().await.unwrap();
        agent.invoke("go").await.unwrap();
        let ran: Vec<_> =
            crate::results(&agent).iter().map(|text| !text.contains("CONFIRMATION_FAILED")).collect();
        return assert_eq!(ran, [false, true, false]);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.arg("approval::the_terminal_is_asked").env("IS_ASKING_CHILD", "1");
    let mut child =
        child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"n\n Y\r\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let questions = [1, 2, 3].map(|a| format!(r#"Run `add` with {{"a":{a},"b":0}}? [y/n] "#));
    assert_eq!(String::from_utf8_lossy(&output.stderr), questions.concat());
}

#[tokio::test]
async fn a_typed_answer_beside_a_call_that_waits_does_not_hide_the_pause() {
    let calls = Step::calls([("FinalAnswer", json!({"answer": 3})), ("add", json!({"a": 1, "b": 2}))]);
    let mut agent = scripted([calls]).0.tool(add).intervention(HumanInTheLoop::new()).build().await.unwrap();
    assert!(matches!(agent.extract::<u8>("go").await, Err(Error::Stopped(StopReason::Interrupt))));
}
