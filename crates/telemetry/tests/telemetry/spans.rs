use futures_util::FutureExt;
use serde_json::{Value, json};
use strands_core::trace::{TraceContext, Work};
use strands_core::{ModelErrorKind, Run};
use strands_multiagent::{AgentTool, Graph};
use strands_testkit::Step;

use crate::{Traced, agent, echoing, mail, named};

/// Each span's name and status, indented under its parent.
fn tree(spans: &[Value], parent: &Value, depth: usize) -> String {
    let children = spans.iter().filter(|span| span["parent_id"] == *parent);
    let show = |span: &Value| {
        let [name, status] =
            [&span["name"], &span["status"]["status_code"]].map(|text| text.as_str().unwrap());
        format!(
            "{}{name} {status}\n{}",
            " ".repeat(depth),
            tree(spans, &span["context"]["span_id"], depth + 1)
        )
    };
    children.map(show).collect()
}

#[tokio::test]
async fn a_trace_follows_a_graph_into_its_nodes_and_their_specialists() {
    let specialist = AgentTool::new("ask", "Asks.", agent("Bo", [Step::text("Yes.").with_usage(100, 1)]));
    let steps = [
        Step::call("ask", json!({"input": "Well?"})).with_usage(10, 5),
        Step::text("Done.").with_usage(20, 2),
    ];
    let team = Graph::new().node("first", agent("Ada", steps).tool(specialist)).build().unwrap();
    let traced = Traced::new(&[]);
    team.invoke("Go.", &traced.run).await.unwrap();

    let spans = traced.spans();
    let expected = "\
invoke_graph OK
 invoke_agent Ada OK
  execute_event_loop_cycle OK
   chat OK
   execute_tool ask OK
    invoke_agent Bo OK
     execute_event_loop_cycle OK
      chat OK
  execute_event_loop_cycle OK
   chat OK
";
    assert_eq!(tree(&spans, &Value::Null, 0), expected);
    let tokens = |name| named(&spans, name)["attributes"]["gen_ai.usage.total_tokens"].clone();
    assert_eq!([tokens("invoke_agent Ada"), tokens("invoke_agent Bo")], [37, 101]);
}

#[tokio::test]
async fn a_failure_and_an_abandoned_invocation_end_their_spans() {
    let traced = Traced::new(&[]);
    let mut agent =
        agent("Ada", [Step::error(ModelErrorKind::Fatal, "no such model"), Step::Hang("So")]).build();
    agent.invoke(vec!["Go.".into()], &traced.run).await.unwrap_err();
    assert!(agent.invoke(vec!["Again.".into()], &traced.run).now_or_never().is_none());

    let spans = traced.spans();
    let expected = "\
invoke_agent Ada ERROR
 execute_event_loop_cycle OK
  chat ERROR
invoke_agent Ada UNSET
 execute_event_loop_cycle OK
  chat UNSET
";
    assert_eq!(tree(&spans, &Value::Null, 0), expected);
    assert_eq!(named(&spans, "chat")["attributes"]["error.type"], "ModelFatal");
}

#[tokio::test]
async fn a_callers_trace_is_joined_and_its_choice_not_to_sample_is_kept() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let traced = Traced::new(&[]);
    for parent in
        [format!("00-{TRACE}-b7ad6b7169203331-01"), format!("00-{TRACE}-00f067aa0ba902b7-00"), "junk".into()]
    {
        let (mut run, caller) = (Run::default(), TraceContext { parent, state: "a=b".into() });
        run.tracer = traced.run.tracer.as_ref().map(|tracer| tracer.begin(Work::Remote(&caller)));
        let passed_on = run.tracer.as_ref().unwrap().context();
        assert_eq!(passed_on, Some(caller).filter(|caller| caller.parent != "junk"));
        echoing(mail()).invoke(vec!["Go.".into()], &run).await.unwrap();
    }
    let spans = traced.spans();
    let agents = spans.iter().filter(|span| span["name"] == "invoke_agent Ada");
    let places: Vec<_> =
        agents.map(|span| (span["context"]["trace_id"] == TRACE, span["parent_id"].as_str())).collect();
    assert_eq!(places, [(true, Some("b7ad6b7169203331")), (false, None)]);
}
