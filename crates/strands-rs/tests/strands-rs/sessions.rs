//! Sessions, context and memory.

use std::sync::Arc;

use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::*;

use crate::{results, scripted, texts};

fn storage() -> Arc<dyn Storage> {
    Arc::new(MemoryStorage::default())
}

#[tokio::test]
async fn a_long_session_resumes_whole_from_few_keys() {
    let (storage, model) = (storage(), ScriptedModel::from_fn(200_000, |_| Step::text("ok")));
    let session = Session::new("s", storage.clone());
    let agent = Agent::builder().model(model).session(session.clone()).state("turn", -1);
    let mut first = agent.clone().build().await.unwrap();
    for turn in 0..100 {
        first.invoke(format!("turn {turn}")).await.unwrap();
        first.state().set("turn", turn.into());
    }
    first.save().await.unwrap();
    let mut second = agent.clone().build().await.unwrap();
    assert_eq!((second.messages(), second.state().get("turn")), (first.messages(), json!(99)));
    assert!(storage.list("").await.unwrap().len() <= 110);

    second.clear().await.unwrap();
    assert_eq!(agent.build().await.unwrap().messages(), []);
    assert_eq!(Session::list(&*storage).await.unwrap(), ["s"]);
    session.delete().await.unwrap();
    assert!(storage.list("").await.unwrap().is_empty());
}

#[tokio::test]
async fn the_first_format_opens_and_a_newer_or_damaged_one_is_refused() {
    let open = async |id: &str, number: u8, entry: &str| {
        let storage = storage();
        storage.write(&format!("session/s/changes/{number:012}.json"), entry.into()).await.unwrap();
        let agent = scripted([]).0.session(Session::new(id, storage)).build().await;
        agent.map_or_else(|error| format!("{error:?}"), |agent| texts(&agent).concat())
    };
    let first = r#"{"version":1,"changes":[{"message":{"role":"user","content":[{"text":"hi"}]}}]}"#;
    assert_eq!(open("s", 0, first).await, "hi");
    assert!(open("s", 1, first).await.ends_with("the change before it is missing"));
    assert!(open("s", 0, r#"{"version":2,"changes":7}"#).await.ends_with("needs a newer strands-rs"));
    assert!(open("s", 0, "{").await.contains("cannot read `session/s/changes/000000000000.json`"));
    assert!(open("../s", 0, first).await.contains("is not a session id"));
}

#[tokio::test]
async fn a_large_result_is_offloaded_to_the_session_and_read_back_later() {
    /// Dumps.
    #[tool]
    async fn dump() -> String {
        (0..5000).map(|line| format!("line {line}\n")).collect()
    }
    let call = Step::blocks(vec![Block::ToolUse(ToolUse::new("c1", "dump", json!({})))], StopReason::ToolUse);
    let agent = scripted([call, Step::text("ok")]).0.tool(dump).context(ContextPolicy::auto());
    let agent = agent.session(Session::new("s", storage()));
    let mut first = agent.clone().build().await.unwrap();
    first.invoke("go").await.unwrap();
    assert!(results(&first)[0].ends_with("[ref: c1_0]") && !results(&first)[0].contains("line 2500"));
    let search = json!({"reference": "c1_0", "pattern": "line 2500"});
    assert!(
        agent.build().await.unwrap().call_tool("retrieve_context", search).await.text().contains("line 2500")
    );
}

#[tokio::test]
async fn by_default_a_full_window_drops_the_oldest_messages_and_calls_no_model() {
    let model = ScriptedModel::from_fn(2_000, |_| Step::text("ok"));
    let mut agent = Agent::builder().model(model.clone()).build().await.unwrap();
    for _ in 0..40 {
        agent.invoke("word ".repeat(100)).await.unwrap();
    }
    let tokens =
        |messages: &[Arc<Message>]| messages.iter().map(|message| message.estimate_tokens()).sum::<u64>();
    let requests = model.take_requests();
    assert_eq!(requests.len(), 40);
    assert!(requests.iter().all(|request| request.tools.is_empty() && tokens(&request.messages) < 2_000));
    assert!(agent.compact().await.unwrap().messages > 0);
}

#[tokio::test]
async fn memories_are_learned_saved_and_recalled_by_another_agent() {
    let storage = storage();
    let learner = ScriptedModel::new([Step::text(r#"[{"content": "The user drinks <green> tea."}]"#)]);
    let memory = Memory::new(storage.clone()).writable().learn_with(learner.clone());
    let (agent, _) =
        scripted([Step::call("add_memory", json!({"content": "Deploys are on Friday."})), Step::text("ok")]);
    agent.memory(memory.clone()).build().await.unwrap().invoke("I like tea").await.unwrap();
    memory.flush().await.unwrap();
    assert!(learner.requests()[0].messages[0].text().contains("user: I like tea\nassistant: ok\n"));
    memory.add("deploys are on friday").await.unwrap();
    assert_eq!(storage.list("memory/").await.unwrap().len(), 2);

    let (agent, model) = scripted([Step::text("ok")]);
    agent.memory(Memory::new(storage)).build().await.unwrap().invoke("What do I drink?").await.unwrap();
    let recalled = "<memory>\n<entry source=\"memory\">The user drinks &lt;green&gt; tea.</entry>\n</memory>";
    assert_eq!(model.requests()[0].messages[0].content[1], Block::injected("memory", recalled));
}
