use serde_json::json;
use strands_core::{Agent, Run};
use strands_multiagent::{Swarm, TeamStop};
use strands_testkit::{ScriptedModel, Step};

use crate::{agent, last_request};

fn handoff(to: &str) -> Step {
    Step::call("handoff_to_agent", json!({"agent_name": to, "message": "Yours.", "context": {"ticket": 7}}))
}

fn ping_pong() -> Swarm {
    let player = |to: &'static str| Agent::builder(ScriptedModel::from_fn(200_000, move |_| handoff(to)));
    Swarm::new().agent("ping", "", player("pong")).agent("pong", "", player("ping"))
}

#[tokio::test]
async fn a_handoff_carries_its_message_and_context_and_a_wrong_name_can_be_corrected() {
    let (first, first_model) = agent([handoff("nobody"), handoff("fixer")]);
    let (second, second_model) = agent([Step::text("Fixed.")]);
    let team =
        Swarm::new().agent("triage", "Sorts.", first).agent("fixer", "Fixes bugs.", second).build().unwrap();
    let outcome = team.invoke("It crashes.", &Run::default()).await.unwrap();
    assert_eq!((outcome.answer(), outcome.order.join(" ")), (Ok("Fixed."), "triage fixer".into()));
    assert!(first_model.requests()[0].tools[0].description.ends_with("\nfixer: Fixes bugs."));
    assert_eq!(
        last_request(&first_model)[2],
        "Error: you cannot hand the task to `nobody`; choose from fixer"
    );
    let rest = "From triage:\nYours.\n\nAgents so far: triage\n\nShared context: {\"ticket\":7}";
    assert!(last_request(&second_model)[0].ends_with(rest));
}

#[tokio::test]
async fn an_agent_that_gets_the_task_back_can_finish_it() {
    let team = Swarm::new().agent("a", "", agent([handoff("b"), Step::text("Done.")]).0).agent(
        "b",
        "",
        agent([handoff("a")]).0,
    );
    assert_eq!(team.build().unwrap().invoke("Go.", &Run::default()).await.unwrap().answer(), Ok("Done."));
}

#[tokio::test]
async fn a_swarm_that_ping_pongs_stops_and_keeps_its_state() {
    let repetition = TeamStop::Repetition(vec!["ping".into(), "pong".into()]);
    for (swarm, stop, runs) in
        [(ping_pong(), TeamStop::MaxNodeRuns(20), 20), (ping_pong().stop_repetition(4, 3), repetition, 4)]
    {
        let (team, run) = (swarm.build().unwrap(), Run::default());
        let outcome = team.invoke("Go.", &run).await.unwrap();
        assert_eq!(
            (outcome.stop, outcome.order.len(), &*outcome.results["pong"]),
            (Some(stop), runs, "Yours.")
        );
        assert_eq!(team.resume(Vec::new(), &outcome.journal, &run).await.unwrap().order.len(), 2 * runs);
    }
}
