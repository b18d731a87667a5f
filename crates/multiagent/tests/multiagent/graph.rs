use std::time::Duration;

use strands_core::{Event, Limits, Run, StopReason, lock};
use strands_multiagent::{
    Graph, Join, NodeCall, Swarm, Task, TeamError, TeamLimits, TeamStop, Workflow, node_fn,
};
use strands_testkit::{Step, events_run};

use crate::{agent, echo, echoes, last_request, run, slow};

#[tokio::test]
async fn a_join_waits_for_every_branch_that_was_taken() {
    for (nodes, edges, answer) in [
        ("abcd", "ab ac bd cd", "d(b(a()),c(a()))"),
        ("abcd", "ab bc cd ad", "d(c(b(a())),a())"),
        ("abcd", "ab a!c bd cd", "d(b(a()))"),
        ("abcde", "ab a!c cd de be", "e(b(a()))"),
        ("abc", "a!b bc", "a()"),
        ("abc", "ab ac", "From b:\nb(a())\n\nFrom c:\nc(a())"),
    ] {
        assert_eq!(run(echoes(nodes, edges)).await.answer(), Ok(answer), "{edges}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_branch_does_not_make_a_join_wait_for_unrelated_work() {
    assert_eq!(run(echoes("abcd", "ab a!c bd cd").node("z", slow(9))).await.order, ["a", "b", "d", "z"]);
}

#[tokio::test(start_paused = true)]
async fn a_join_on_any_runs_for_the_first_answer_and_again_for_later_ones() {
    let graph = echoes("ac", "ac bc").node("b", slow(9)).join("c", Join::Any);
    let outcome = run(graph).await;
    assert_eq!((outcome.order.concat(), outcome.answer()), ("acbc".into(), Ok("c(a(),b())")));
}

#[tokio::test]
async fn a_join_after_a_loop_waits_for_the_loop_to_end() {
    // The loop holds a join of its own, one of whose branches is never taken.
    let graph = echoes("shxyjz", "sh sz hx h!y xj yj")
        .edge_if("j", "h", "again", |results| results.visits("j") < 3)
        .edge_if("j", "z", "done", |results| results.visits("j") == 3);
    assert_eq!(run(graph).await.order.concat(), "shxjhxjhxjz");
}

#[tokio::test]
async fn an_agent_in_a_loop_keeps_its_conversation_unless_it_is_reset() {
    for (reset, messages) in [(false, 3), (true, 1)] {
        let (writer, model) = agent(["Draft 1.", "Draft 2."].map(Step::text));
        let graph = Graph::new()
            .node("write", writer)
            .node("review", agent(["REVISE it.", "Good."].map(Step::text)).0)
            .edge("write", "review")
            .edge_if("review", "write", "revise", |results| results.text().contains("REVISE"))
            .entry("write")
            .reset_on_revisit(reset);
        let outcome = run(graph).await;
        assert_eq!((outcome.answer(), &*outcome.results["write"]), (Ok("Good."), "Draft 2."));
        let seen = last_request(&model);
        assert_eq!(seen.len(), messages);
        assert!(
            seen[messages - 1].starts_with("Go.") && seen[messages - 1].ends_with("From review:\nREVISE it.")
        );
    }
}

#[tokio::test]
async fn an_endless_loop_stops_by_default() {
    let outcome = run(Graph::new().node("a", node_fn(async |_, _| Ok(""))).edge("a", "a").entry("a")).await;
    assert_eq!((outcome.stop, outcome.order.len()), (Some(TeamStop::MaxNodeRuns(100)), 100));
}

#[test]
fn a_bad_shape_is_refused_with_its_cause() {
    let cycle = |edges: &[(&str, &[&str])]| {
        let task = |(id, after): &(&str, &[&str])| Task::new(*id, "", echo()).after(after.iter().copied());
        edges.iter().map(task).fold(Workflow::new(), Workflow::task).build()
    };
    for (built, cause) in [
        (echoes("", "").build(), "there are no nodes"),
        (
            echoes("ab", "ax").build(),
            "the edge from `a` to `x` names the unknown node `x`; the nodes are a, b",
        ),
        (echoes("a", "").entry("x").build(), "the entry names the unknown node `x`"),
        (echoes("ab", "ab ba").build(), "there is no way in"),
        (echoes("abc", "bc cb").build(), "no path leads from an entry to `b`"),
        (echoes("aa", "").build(), "two nodes are called `a`"),
        (echoes("ab", "ab ab").build(), "there are two edges from `a` to `b`"),
        (echoes("/", "").build(), "`/` cannot be a node's id"),
        (Swarm::new().agent("a", "", echo()).entry("x").build(), "the entry names the unknown node `x`"),
        (cycle(&[("a", &["b"]), ("b", &["a"])]), "`a` can never start"),
        (cycle(&[("s", &[]), ("a", &["s", "b"]), ("b", &["a"])]), "`a` can never start"),
        (cycle(&[("a", &["x"])]), "the task `a` names the unknown node `x`"),
    ] {
        let error = built.unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_panic_running_nodes_finish_and_none_starts() {
    let crash = node_fn(async |call: NodeCall, _| if call.visit > 0 { panic!("oh no") } else { Ok("") });
    let outcome = run(echoes("c", "bc").node("a", crash).node("b", slow(5))).await;
    assert_eq!(outcome.answer().unwrap_err().to_string(), "node `a` failed: it panicked: oh no");
    assert_eq!(outcome.order, ["b"]);

    let outcome = run(echoes("ab", "").edge_if("a", "b", "", |_| panic!("bad test"))).await;
    assert!(outcome.answer().unwrap_err().to_string().ends_with("because it panicked: bad test"));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_hangs_is_given_up_on() {
    let (graph, second) = (|| echoes("a", "ab").node("b", slow(9999)), Some(Duration::from_secs(1)));
    for (limits, stop) in [
        (TeamLimits { node_timeout: second, ..TeamLimits::default() }, TeamStop::NodeTimedOut("b".into())),
        (TeamLimits { timeout: second, ..TeamLimits::default() }, TeamStop::TimedOut),
    ] {
        let outcome = run(graph().limits(limits)).await;
        assert_eq!((outcome.stop, outcome.order), (Some(stop), vec!["a".into()]));
    }
}

#[tokio::test]
async fn nested_teams_share_one_budget() {
    let spender = || agent([Step::text("x").with_usage(60, 0)]).0;
    let inner = Graph::new().node("b", spender()).node("c", spender()).edge("b", "c").build().unwrap();
    let team = Graph::new().node("a", spender()).node("inner", inner).edge("a", "inner").build().unwrap();
    let run = Run::default().with_limits(Limits { total_tokens: Some(100), ..Limits::default() });
    let outcome = team.invoke("Go.", &run).await.unwrap();
    let stop = TeamStop::NodeStopped { node: "inner".into(), reason: StopReason::LimitTotalTokens };
    assert_eq!((outcome.stop, outcome.spend.usage.total_tokens()), (Some(stop), Some(120)));
    // Each script has one step, so this passes only if no finished node runs again.
    assert_eq!(team.resume(Vec::new(), &outcome.journal, &Run::default()).await.unwrap().answer(), Ok("x"));
}

#[tokio::test]
async fn a_workflow_starts_ready_tasks_by_priority() {
    let (last, model) = agent([Step::text("Done.")]);
    let team = Workflow::new()
        .task(Task::new("report", "Sum it up.", last).after(["low", "high"]))
        .task(Task::new("low", "", echo()))
        .task(Task::new("high", "", echo()).priority(5))
        .limits(TeamLimits { max_concurrency: Some(1), ..TeamLimits::default() });
    let outcome = team.build().unwrap().invoke("", &Run::default()).await.unwrap();
    assert_eq!(outcome.order, ["high", "low", "report"]);
    assert_eq!(
        last_request(&model),
        ["From low:\nlow()\n\nFrom high:\nhigh()\n\nYour part of the work:\nSum it up."]
    );
}

#[tokio::test]
async fn events_tell_of_nodes_and_of_the_work_inside_them() {
    let (run, events) = events_run();
    let team = echoes("b", "ab").node("a", agent([Step::text("Hi")]).0).build().unwrap();
    team.invoke("Go.", &run).await.unwrap();
    let line = |event: &Event| match event {
        Event::NodeStarted { node, visit } => Some(format!("{node} starts {visit}")),
        Event::NodeStopped { node, status, text } => Some(format!("{node} {status} {text}")),
        Event::Handoff { from, to } => Some(format!("{from} to {to}")),
        Event::Nested { tool_use_id, event } => match &**event {
            Event::TextDelta { text } => Some(format!("{tool_use_id} says {text}")),
            _ => None,
        },
        _ => None,
    };
    let lines: Vec<_> = lock(&events).iter().filter_map(line).collect();
    assert_eq!(
        lines,
        ["a starts 1", "a says Hi", "a completed Hi", "a to b", "b starts 1", "b completed b(Hi)"]
    );
}

#[tokio::test]
async fn a_long_chain_needs_no_deep_stack() {
    let node = |graph: Graph, id: u32| graph.node(id.to_string(), node_fn(async |_, _| Ok("")));
    let graph = (1..20_000)
        .fold(node(Graph::new(), 0), |graph, id| node(graph, id).edge((id - 1).to_string(), id.to_string()));
    assert_eq!(run(graph).await.order.len(), 20_000);
}

#[test]
fn a_drawing_keeps_labels_as_text() {
    let swarm = Swarm::new().agent("x", "", echo()).agent("y", "", echo()).build().unwrap();
    let team =
        echoes("a", "").node("end", swarm).edge_if("a", "end", "\"]\nclick", |_| true).build().unwrap();
    let chart = r##"flowchart TD
    n0(["a"])
    subgraph n1 ["end"]
        n1_0(["x"])
        n1_1["y"]
        n1_handoff{{"handoff"}}
        n1_0 <-.-> n1_handoff
        n1_1 <-.-> n1_handoff
    end
    n0 -.->|"#34;#93;#10;click"| n1
"##;
    assert_eq!(team.to_mermaid(), chart);
}

#[tokio::test]
async fn no_model_is_called_with_an_empty_task() {
    let ((first, model), run) = (agent([]), Run::default());
    let graph = Graph::new().node("a", first.clone()).build().unwrap();
    let swarm = Swarm::new().agent("a", "First.", first.clone()).build().unwrap();
    for team in [graph, swarm] {
        for task in ["", " \n"] {
            assert!(matches!(team.invoke(task, &run).await, Err(TeamError::EmptyTask)));
        }
    }
    let workflow = Workflow::new().task(Task::new("a", "", first)).task(Task::new("b", "Go.", echo()));
    let stop = workflow.build().unwrap().invoke("", &run).await.unwrap().stop.unwrap();
    assert_eq!(stop.to_string(), "node `a` failed: the task is empty");
    assert_eq!(model.requests().len(), 0);
}
