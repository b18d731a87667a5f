use std::sync::Arc;

use serde_json::json;
use strands_core::{Agent, Block, Event, Image, ImageFormat, MediaSource, Run, Start, StopReason};
use strands_multiagent::Graph;
use strands_serve::{A2aAgent, A2aError, Auth, Options, Version};
use strands_testkit::{ScriptedModel, Step};

use crate::{World, parrot, write};

#[tokio::test]
async fn both_versions_carry_a_token_a_conversation_and_an_image() {
    let (world, model, token) = (World::new(), parrot(), "0123456789abcdef");
    let served =
        world.serve(model.clone(), Options { auth: Auth::Bearer(token.into()), ..Options::default() }).await;
    let (agent, run) = (A2aAgent::new(&served.url("")).unwrap(), Run::default());
    let refused = agent.send(&["a".into()], None, &run).await.unwrap_err().to_string();
    assert!(refused.contains("HTTP 401"), "{refused}");
    let image =
        Block::Image(Image { format: ImageFormat::Png, source: MediaSource { base64: "AAEC".into() } });
    for version in [Version::V0_3, Version::V1_0] {
        let agent = agent.clone().bearer(token).version(version);
        let first = agent.send(&["a".into(), image.clone()], None, &run).await.unwrap();
        assert!(model.requests().pop().unwrap().messages[0].content.contains(&image));
        assert_eq!(agent.send(&["b".into()], Some(&first), &run).await.unwrap().text, "a+b");
        let failed = A2aError::Ended { state: "failed".into(), message: "no such model".into() };
        assert_eq!(agent.send(&["fail".into()], None, &run).await, Err(failed));
    }
}

#[tokio::test]
async fn a_remote_agent_is_a_node_of_a_graph() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let remote = A2aAgent::new(&served.url("/")).unwrap();
    let local = Agent::builder(ScriptedModel::new([Step::text("Notes.")]));
    let team =
        Graph::new().node("local", local).node("remote", remote).edge("local", "remote").build().unwrap();
    let outcome = team.invoke("Tides.", &Run::default()).await.unwrap();
    let answer = outcome.answer().unwrap();
    assert!(answer.starts_with("Tides.") && answer.ends_with("From local:\nNotes."), "{answer}");
}

#[tokio::test]
async fn as_a_tool_it_passes_a_pause_on_to_its_caller() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let tool = A2aAgent::new(&served.url("")).unwrap().into_tool("remote", "Writes files.");
    let (mut agent, mut run) = (Agent::builder(parrot()).tool(tool).build(), Run::default());
    run.can_pause = true;
    let prompt = format!("remote {}", json!({"input": write("a.txt", "x")}));
    assert_eq!(
        agent.invoke(vec![Block::Text(prompt)], &run).await.unwrap().stop_reason,
        StopReason::Interrupt
    );
    let answers = vec![(agent.interrupts()[0].id.clone(), json!(true))];
    let text = agent.start(Start::Answers(answers), &run).await.unwrap().text;
    assert!(text.starts_with("Success: Success"), "{text}");
}

#[tokio::test]
async fn a_cancel_reaches_the_remote_task() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let (agent, heard) = (A2aAgent::new(&served.url("")).unwrap(), Arc::new(tokio::sync::Notify::new()));
    let listener = heard.clone();
    let run = Run::new(move |event| {
        if event == (Event::TextDelta { text: "So far".into() }) {
            listener.notify_one();
        }
    });
    let cancel = async {
        heard.notified().await;
        run.cancel.cancel();
    };
    let prompt = ["hang".into()];
    assert_eq!(tokio::join!(agent.send(&prompt, None, &run), cancel).0, Err(A2aError::Cancelled));
    served.until_status("Healthy").await;
}
