use std::sync::{Arc, Mutex};

use strands_rs::multiagent::Graph;
use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::{Agent, Event, Limits, MemoryStorage, Message, Run, Session};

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
async fn a_node_with_a_session_or_limits_of_its_own_is_refused() {
    let agent = Agent::builder().model(ScriptedModel::new([]));
    for (agent, cause) in [
        (
            agent.clone().session(Session::new("s", Arc::new(MemoryStorage::default()))),
            "cannot have a session",
        ),
        (agent.limits(Limits { turns: Some(1), ..Limits::default() }), "cannot have limits"),
    ] {
        let team = Graph::new().node("a", agent.build().await.unwrap()).build().unwrap();
        let outcome = team.invoke("Go.", &Run::default()).await.unwrap();
        assert!(outcome.answer().unwrap_err().to_string().contains(cause), "{outcome:?}");
    }
}
