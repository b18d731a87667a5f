use std::sync::{Arc, Mutex};

use strands_rs::multiagent::*;
use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::*;

use crate::{add, results, scripted};

#[tokio::test]
async fn each_run_of_a_node_starts_from_the_agents_messages_and_reaches_its_watcher() {
    let (model, heard) =
        (ScriptedModel::new(["1", "2"].map(Step::text)), Arc::new(Mutex::new(String::new())));
    let sink = heard.clone();
    let agent = Agent::builder()
        .model(model.clone())
        .messages([Message::user(vec!["Hi".into()]), Message::assistant(vec!["Hello".into()])])
        .on_event(move |event| {
            if let Event::TextDelta { text } = event {
                sink.lock().unwrap().push_str(&text);
            }
        });
    let team = Graph::new().node("a", agent.build().await.unwrap()).build().unwrap();
    for task in ["One", "Two"] {
        team.invoke(task, &Run::default()).await.unwrap();
    }
    let seen: Vec<_> = model.requests()[1].messages.iter().map(|message| message.text()).collect();
    assert_eq!((seen.join(" "), heard.lock().unwrap().clone()), ("Hi Hello Two".into(), "12".into()));
}

#[tokio::test]
async fn an_agent_with_a_session_is_refused_when_its_team_or_caller_is_built() {
    let agent = scripted([]).0.session(Session::new("s", Arc::new(MemoryStorage::default())));
    let cause = "an agent in a team or tool cannot have a session: its caller saves its work";
    let team = Graph::new().node("a", agent.clone().build().await.unwrap()).build();
    assert_eq!(team.unwrap_err().to_string(), format!("`a` cannot be a node: {cause}"));
    let caller = scripted([]).0.tool(agent.build().await.unwrap().into_tool()).build().await;
    assert_eq!(caller.unwrap_err().to_string(), format!("`agent` cannot be a tool: {cause}"));
}

#[tokio::test]
async fn a_specialists_limits_bound_each_call_within_those_of_its_caller() {
    let turns = |turns| Limits { turns: Some(turns), ..Limits::default() };
    for (budget, calls, stop) in [(9, 4, StopReason::EndTurn), (5, 3, StopReason::LimitTurns)] {
        let endless = ScriptedModel::from_fn(200_000, |_| Step::call("add", json!({"a": 1, "b": 1})));
        let specialist = Agent::builder().model(endless.clone()).tool(add).limits(turns(2));
        let ask = || Step::call("agent", json!({"input": "go"}));
        let lead = scripted([ask(), ask(), Step::text("done")]).0.limits(turns(budget));
        let mut lead = lead.tool(specialist.build().await.unwrap().into_tool()).build().await.unwrap();
        assert_eq!(lead.invoke("go").await.unwrap().stop_reason, stop);
        assert_eq!(endless.requests().len(), calls);
        assert!(results(&lead).iter().all(|result| result.contains("stopped early")));
    }
}

struct Gatekeeper;

#[async_trait]
impl NodeHook for Gatekeeper {
    async fn before_node(&self, _: &Run, call: &mut NodeCall) -> Result<Option<NodeOutcome>, BoxError> {
        call.assignment = "be brief".into();
        Ok(match (call.node.as_str(), call.response("go")) {
            ("cached", _) => Some("from the cache".into()),
            (_, None) => Some(NodeOutcome::pause("go", "May it run?")),
            (_, Some(_)) => None,
        })
    }

    async fn after_node(&self, _: &Run, _: &NodeCall, outcome: &mut NodeOutcome) -> Result<(), BoxError> {
        outcome.text = outcome.text.to_uppercase().into();
        Ok(())
    }
}

#[tokio::test]
async fn a_node_hook_answers_pauses_and_edits_and_only_one_copy_of_a_journal_resumes() {
    let (agent, model) = scripted([Step::text("shipped")]);
    let graph = Graph::new().node("cached", agent.clone().build().await.unwrap());
    let team = graph.node("ship", agent.build().await.unwrap()).edge("cached", "ship").build().unwrap();
    let (team, run, storage) = (team.hook(Gatekeeper), Run::default(), Arc::new(MemoryStorage::default()));
    let open = async || Journal::open(storage.clone(), "j").await.unwrap();
    let paused = team.start(vec!["Go.".into()], &open().await, &run).await.unwrap();
    assert_eq!(paused.answer().unwrap_err().to_string(), "waiting for a response to `ship/go`");

    let (first, second, yes) = (open().await, open().await, vec![("ship/go".to_owned(), json!(true))]);
    assert_eq!(team.resume(yes.clone(), &first, &run).await.unwrap().answer(), Ok("SHIPPED"));
    assert!(matches!(team.resume(yes, &second, &run).await, Err(TeamError::Outdated)));
    let [request] = &model.requests()[..] else { panic!("the node runs once") };
    assert!(request.messages[0].text().ends_with("from the cache\n\nYour part of the work:\nbe brief"));
}
