//! Sessions, context and memory.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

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

const OUTDATED: &str =
    "cannot use the session: `s` has changed in storage since this agent read it; build it again";

#[tokio::test(flavor = "multi_thread")]
async fn of_two_agents_that_answer_one_interrupt_at_once_only_one_runs_the_call() {
    for _ in 0..10 {
        let (directory, runs) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = runs.clone();
        let pay = tool_fn("pay", "Pays.", move |_, _: std::collections::BTreeMap<String, Value>| {
            counter.fetch_add(1, Ordering::Relaxed);
            async { Ok(ToolOutput::from("paid".to_owned())) }
        });
        let agent = scripted([Step::call("pay", json!({})), Step::text("done")]).0.tool(pay);
        let session = Session::new("s", Arc::new(LocalFileStorage::new(directory.path())));
        let agent = agent.intervention(HumanInTheLoop::new()).session(session);
        let mut first = agent.clone().build().await.unwrap();
        let yes = [(first.invoke("go").await.unwrap().interrupts.remove(0).id, "yes")];
        let mut second = agent.clone().build().await.unwrap();

        let (one, other) =
            tokio::join!(first.resume(yes.clone()).into_future(), second.resume(yes).into_future());
        let mut ends = [one, other].map(|end| end.map_or_else(|error| format!("{error:?}"), |end| end.text));
        ends.sort();
        assert_eq!((ends, runs.load(Ordering::Relaxed)), ([OUTDATED, "done"].map(String::from), 1));
        assert_eq!(results(&agent.build().await.unwrap()), ["paid"]);
    }
}

#[tokio::test]
async fn an_agent_that_is_overtaken_in_an_invocation_overwrites_nothing() {
    // After 50 more invocations, a snapshot has deleted the entry that the slow agent writes next.
    for count in [1, 50] {
        let session = Session::new("s", storage());
        let model = ScriptedModel::from_fn(200_000, |_| Step::text("ok"));
        let agent = Agent::builder().model(model).session(session.clone());
        let mut slow = scripted([Step::Hang("so")]).0.session(session).build().await.unwrap();
        let mut stream = slow.stream("slow");
        stream.next_text().await.unwrap();
        let mut fast = agent.clone().build().await.unwrap();
        for _ in 0..count {
            fast.invoke("fast").await.unwrap();
        }
        stream.cancel();
        assert_eq!(format!("{:?}", stream.finish().await.unwrap_err()), OUTDATED);
        assert_eq!(agent.build().await.unwrap().messages(), fast.messages());
    }
}

/// Stores a value, and the first time never says so. It has only the methods that a storage must have.
#[derive(Default)]
struct LosesAReply(MemoryStorage, AtomicBool);

#[async_trait]
impl Storage for LosesAReply {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.read(key).await
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        self.0.write(key, value).await?;
        if self.1.swap(true, Ordering::Relaxed) { Ok(()) } else { std::future::pending().await }
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        self.0.delete(key).await
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        self.0.list(prefix).await
    }
}

#[tokio::test(start_paused = true)]
async fn an_invocation_that_is_dropped_in_a_write_leaves_an_agent_that_goes_on() {
    let agent = scripted([Step::text("ok")]).0.session(Session::new("s", Arc::new(LosesAReply::default())));
    let mut first = agent.clone().build().await.unwrap();
    tokio::time::timeout(std::time::Duration::from_secs(1), first.invoke("dropped")).await.unwrap_err();
    first.invoke("again").await.unwrap();
    assert_eq!(texts(&agent.build().await.unwrap()), ["again", "ok"]);
}

#[tokio::test]
async fn a_session_in_a_bucket_resumes_and_refuses_a_second_writer() {
    let s3 = strands_testkit::FakeS3::default();
    let storage = S3Storage::new("s3://bucket/app", s3.variables().into_iter().collect()).unwrap();
    let (storage, model) = (Arc::new(storage), ScriptedModel::from_fn(200_000, |_| Step::text("ok")));
    let session = Session::new("s", storage.clone());
    let agent = Agent::builder().model(model).session(session.clone());
    let (mut first, mut stale) = (agent.clone().build().await.unwrap(), agent.clone().build().await.unwrap());
    first.invoke("one").await.unwrap();
    assert!(matches!(stale.invoke("two").await, Err(Error::Session(_))));
    assert_eq!(texts(&agent.build().await.unwrap()), ["one", "ok"]);
    assert_eq!(Session::list(&*storage).await.unwrap(), ["s"]);
    session.delete().await.unwrap();
    assert!(storage.list("").await.unwrap().is_empty());
}
