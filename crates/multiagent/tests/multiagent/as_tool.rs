use serde_json::json;
use strands_core::{ModelErrorKind, Run, Start, StopReason};
use strands_multiagent::AgentTool;
use strands_testkit::Step;

use crate::{agent, asker, echoes, last_request, pausable};

fn consult(input: &str) -> Step {
    Step::call("expert", json!({"input": input}))
}

#[tokio::test]
async fn a_specialist_starts_afresh_unless_its_context_is_preserved() {
    for (preserve, seen) in [(false, &["Two?"][..]), (true, &["One?", "1", "Two?"])] {
        let (expert, model) = agent(["1", "2"].map(|text| Step::text(text).with_usage(5, 0)));
        let tool = AgentTool::new("expert", "Knows.", expert);
        let tool = if preserve { tool.preserve_context() } else { tool };
        let ((lead, lead_model), run) =
            (agent([consult("One?"), consult("Two?"), Step::text("Done.")]), Run::default());
        lead.tool(tool).build().invoke(vec!["Go.".into()], &run).await.unwrap();
        assert_eq!(last_request(&model), seen);
        assert_eq!((&*last_request(&lead_model)[4], run.spend().usage.total_tokens()), ("2", Some(10)));
    }
}

#[tokio::test]
async fn a_delegates_answer_is_final_but_its_failure_is_not() {
    let expert = agent([Step::error(ModelErrorKind::Fatal, "down"), Step::text("42")]).0;
    let tool = AgentTool::new("expert", "Knows.", echoes("z", "ez").node("e", expert).build().unwrap());
    let (lead, model) = agent([consult("Well?"), consult("Again?")]);
    let outcome =
        lead.hook(tool.delegation()).tool(tool).build().invoke(vec!["Go.".into()], &Run::default()).await;
    assert_eq!(outcome.unwrap().text, "z(42)");
    assert_eq!(last_request(&model)[2], "Error: node `expert` failed: node `e` failed: down");
}

#[tokio::test]
async fn a_specialists_interrupts_pause_its_caller() {
    let ask = || Step::call("ask", json!({}));
    let (expert, model) = asker([ask(), ask(), Step::text("42")]);
    let tool = AgentTool::new("expert", "Knows.", expert);
    let mut lead = agent([consult("Well?"), Step::text("Done.")]).0.tool(tool).build();
    let mut outcome = lead.invoke(vec!["Go.".into()], &pausable()).await.unwrap();
    for response in [1, 2] {
        let open = lead.interrupts().remove(0);
        assert_eq!((outcome.stop_reason, open.reason), (StopReason::Interrupt, json!("May I?")));
        outcome = lead.start(Start::Answers(vec![(open.id, json!(response))]), &pausable()).await.unwrap();
    }
    assert_eq!(outcome.text, "Done.");
    assert_eq!(last_request(&model), ["Well?", "", "1", "", "2"]);
}
