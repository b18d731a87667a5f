use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use strands_core::{Block, ModelErrorKind, Run, StopReason, Storage};
use strands_multiagent::{Graph, Journal, Node, Record, Scheduler, Team, TeamOutcome, TeamStop};
use strands_storage::MemoryStorage;
use strands_testkit::Step;

use crate::{agent, asker, echo, echoes, last_request, pausable, slow};

async fn open(storage: &Arc<MemoryStorage>) -> Journal {
    Journal::open(storage.clone(), "run").await.expect("a readable journal")
}

fn nested(first: impl Node + 'static, second: impl Node + 'static) -> Team {
    let inner = Graph::new().node("x", first).node("y", second).edge("x", "y").build().expect("valid");
    echoes("az", "ai iz").node("i", inner).build().expect("valid")
}

fn interrupt_ids(outcome: &TeamOutcome) -> Vec<String> {
    let Some(TeamStop::Interrupted(open)) = &outcome.stop else { panic!("not paused: {outcome:?}") };
    open.iter().map(|interrupt| interrupt.id.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_run_that_died_goes_on_from_the_last_finished_node_even_inside_a_nested_team() {
    let (storage, run) = (Arc::<MemoryStorage>::default(), Run::default());
    let (team, journal) = (nested(agent([Step::text("once")]).0, slow(9999)), open(&storage).await);
    tokio::time::timeout(Duration::from_secs(1), team.start(vec!["Go.".into()], &journal, &run))
        .await
        .unwrap_err();

    for _ in 0..2 {
        let outcome =
            nested(agent([]).0, echo()).resume(Vec::new(), &open(&storage).await, &run).await.unwrap();
        assert_eq!((outcome.answer(), outcome.order.concat()), (Ok("z(y(once))"), "aiz".into()));
    }
}

#[tokio::test]
async fn an_agent_that_failed_goes_on_from_its_last_message() {
    let steps = [
        Step::call("absent", json!({})),
        Step::error(ModelErrorKind::Fatal, "no credit"),
        Step::text("Done."),
    ];
    let ((node, model), run) = (agent(steps), Run::default());
    let team = echoes("a", "ab").node("b", node).build().unwrap();
    let outcome = team.invoke("Go.", &run).await.unwrap();
    assert_eq!(outcome.answer().unwrap_err().to_string(), "node `b` failed: no credit");
    assert_eq!(team.resume(Vec::new(), &outcome.journal, &run).await.unwrap().answer(), Ok("Done."));
    assert_eq!(last_request(&model).len(), 3);
}

#[tokio::test]
async fn an_agent_that_was_cut_short_is_asked_for_its_whole_answer() {
    let steps = [Step::blocks(vec!["One, t".into()], StopReason::MaxTokens), Step::text("One, two.")];
    let ((node, model), run) = (agent(steps), Run::default());
    let team = Graph::new().node("a", node).build().unwrap();
    let outcome = team.invoke("Go.", &run).await.unwrap();
    assert_eq!(team.resume(Vec::new(), &outcome.journal, &run).await.unwrap().answer(), Ok("One, two."));
    let last = model.requests().pop().unwrap().messages.last().unwrap().clone();
    assert!(matches!(&last.content[..], [Block::Injected { text, .. }] if text.contains("whole answer")));
}

#[tokio::test]
async fn an_interrupt_pauses_its_branch_and_is_answered_in_another_process() {
    let storage = Arc::<MemoryStorage>::default();
    let team = nested(echo(), asker([Step::call("ask", json!({}))]).0);
    let paused = team.start(vec!["Go.".into()], &open(&storage).await, &pausable()).await.unwrap();
    let [id] = &interrupt_ids(&paused)[..] else { panic!("one interrupt") };
    assert!(id.starts_with("i/y/"), "{id}");

    let (node, model) = asker([Step::text("Thanks.")]);
    let (team, journal, run) = (nested(agent([]).0, node), open(&storage).await, pausable());
    let error = team.resume(vec![("i/y/other".into(), json!(1))], &journal, &run).await.unwrap_err();
    assert_eq!(error.to_string(), "no node waits for a response to `i/y/other`");
    assert_eq!(team.resume(Vec::new(), &journal, &run).await.unwrap().stop, paused.stop);
    let outcome = team.resume(vec![(id.clone(), json!(42))], &journal, &run).await.unwrap();
    assert_eq!((outcome.answer(), &*last_request(&model)[2]), (Ok("z(Thanks.)"), "42"));
}

#[tokio::test]
async fn paused_branches_are_answered_one_at_a_time_while_others_go_on() {
    let node = || asker([Step::call("ask", json!({})), Step::text("ok")]).0;
    let team = echoes("cdz", "cd az bz dz").node("a", node()).node("b", node()).build().unwrap();
    let mut outcome = team.invoke("Go.", &pausable()).await.unwrap();
    for order in ["cd", "cda"] {
        assert_eq!(outcome.order.concat(), order);
        let response = (interrupt_ids(&outcome).remove(0), json!(true));
        outcome = team.resume(vec![response], &outcome.journal, &pausable()).await.unwrap();
    }
    assert_eq!(outcome.answer(), Ok("z(ok,ok,d(c()))"));
}

#[tokio::test]
async fn a_journal_of_version_1_opens_and_one_that_does_not_fit_is_refused() {
    let (storage, run) = (Arc::<MemoryStorage>::default(), Run::default());
    let write = async |index: u32, text: &str| {
        storage.write(&format!("multiagent/run/00000{index}.json"), text.into()).await.unwrap();
    };
    write(0, r#"{"version":1,"record":{"began":{"task":[{"text":"Go."}],"shape":["node a","node b","edge a -> b","entry a"]}}}"#).await;
    write(1, r#"{"version":1,"record":{"finished":{"step":0,"node":"a","outcome":{"status":"completed","text":"old"},"taken":[0]}}}"#).await;
    let journal = open(&storage).await;
    let error = echoes("ab", "ba").build().unwrap().resume(Vec::new(), &journal, &run).await.unwrap_err();
    assert!(error.to_string().ends_with("where it had `edge a -> b`, there is now `edge b -> a`"), "{error}");
    // The recorded edge holds, although its condition would now fail.
    let team = echoes("ab", "a!b").build().unwrap();
    assert!(
        team.start(Vec::new(), &journal, &run).await.unwrap_err().to_string().contains("already holds a run")
    );
    assert_eq!(team.resume(Vec::new(), &journal, &run).await.unwrap().answer(), Ok("b(old)"));

    for (text, cause) in [(r#"{"version":2}"#, "it has version 2"), ("{", "EOF")] {
        write(1, text).await;
        let error = Journal::open(storage.clone(), "run").await.unwrap_err().to_string();
        assert!(error.contains("multiagent/run/000001.json") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_replay_of_any_prefix_hands_out_the_work_that_was_open() {
    let graph = echoes("abcde", "ab ac bd cd de").edge_if("d", "a", "", |results| results.visits("d") < 3);
    let team = graph.entry("a").build().unwrap();
    let (mut live, first) = Scheduler::begin(team.plan().clone(), vec!["Go.".into()]);
    let (mut records, mut open) = (vec![first], Vec::new());
    loop {
        open.extend(std::iter::from_fn(|| live.next_call()));
        let stored: Vec<Record> = serde_json::from_value(json!(records)).unwrap();
        let mut replayed = Scheduler::replay(team.plan().clone(), &stored).unwrap();
        replayed.resume(Vec::new()).unwrap();
        assert_eq!(std::iter::from_fn(|| replayed.next_call()).collect::<Vec<_>>(), open);
        let Some(call) = open.pop() else { break };
        records.push(live.finish(call.step, format!("step {}", call.step).into()).unwrap());
    }
    assert_eq!((live.stop(), live.order().filter(|&node| node == "d").count()), (None, 3));
}
