//! Long conversations through the real loop, against a server that enforces each protocol's rules.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::{
    Agent, Block, Change, Conversation, Document, Image, ImageFormat, MediaSource, Message, ResultBlock, Run,
    StopReason, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolStatus, async_trait, lock,
};
use strands_models::ModelSettings;
use strands_testkit::{Response, Server};

use crate::strict::{Kind, Parsed, Refusal};
use crate::support::{chats, providers, serve, spec};
use crate::wire::{Script, Wire};

/// One for each provider.
const PROVIDER_MODELS: [&str; 7] = [
    "bedrock/global.anthropic.claude-opus-5",
    "bedrock-mantle/openai.gpt-5.6-sol",
    "anthropic/claude-opus-5",
    "openai/gpt-5.6",
    "google/gemini-3.5-flash",
    "ollama/qwen3",
    "litellm/claude-sonnet-5",
];
/// Those whose requests are built differently.
const OTHER_MODELS: [&str; 7] = [
    "bedrock/us.amazon.nova-2-lite-v1:0",
    "bedrock/qwen.qwen3-vl",
    "bedrock-mantle/anthropic.claude-opus-5",
    "anthropic/claude-haiku-4-5",
    "openai/gpt-6.2-sol",
    "google/gemini-2.5-flash",
    "litellm/local",
];

/// A tool that ends in the way that its input names.
struct Probe(ToolSpec);

#[async_trait]
impl Tool for Probe {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let (status, content) = match input["x"].as_str().unwrap() {
            "nothing" => (ToolStatus::Success, vec![]),
            "blank" => (ToolStatus::Error, vec![ResultBlock::Text(" \n".into())]),
            "error" => (ToolStatus::Error, vec![ResultBlock::Text("no such file".into())]),
            "json" => (ToolStatus::Success, vec![ResultBlock::Json(json!([1, 2]))]),
            "image" => (ToolStatus::Success, vec![ResultBlock::Image(image())]),
            "document" => (ToolStatus::Success, vec![ResultBlock::Document(document())]),
            "cancel" => {
                cx.run.cancel.cancel();
                std::future::pending().await
            }
            text => (ToolStatus::Success, vec![ResultBlock::Text(text.into())]),
        };
        Ok(ToolOutput { status, content, change: None })
    }
}

fn image() -> Image {
    Image { format: ImageFormat::Png, source: MediaSource::new(b"png") }
}

fn document() -> Document {
    Document { format: "pdf".into(), name: "Q3 résumé.pdf".into(), source: MediaSource::new(b"%PDF") }
}

fn calling(inputs: &[&str]) -> Script {
    Script { calls: inputs.iter().map(|input| ("probe", json!({"x": input}))).collect(), ..Script::default() }
}

/// A strict server and one conversation with it.
struct Session {
    server: Server,
    replies: Arc<Mutex<VecDeque<Script>>>,
    agent: Agent,
}

impl Session {
    fn new(model: &str) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::<Script>::new()));
        let queue = replies.clone();
        let server = serve(move |request| {
            let parsed = Parsed::new(request);
            let message = match (parsed.check(), parsed.wire) {
                (Ok(()), wire) => {
                    let thought = Some(("Hm, \"é\".\n".to_owned(), parsed.sign()));
                    return wire.reply(&Script { thought, ..lock(&queue).pop_front().unwrap() });
                }
                // No keyword of a complaint that the loop can recover from.
                (Err(Refusal::Broken(rule)), _) => return Response::new(418, "text/plain", rule),
                (_, Wire::Responses) => "The encrypted content for item rs_1 could not be verified.",
                (_, Wire::Gemini) => "Corrupted thought signature.",
                _ => "This block is bound to a different conversation.",
            };
            Response::json(400, &json!({"error": {"message": message}}))
        });
        Self { agent: agent(&server, model, true), server, replies }
    }

    /// Saves the history and goes on from it in a new agent.
    fn resume(&mut self, model: &str, has_tools: bool) {
        self.restore(&self.save(), model, has_tools);
    }

    fn save(&self) -> String {
        serde_json::to_string(self.agent.conversation().messages()).unwrap()
    }

    fn restore(&mut self, saved: &str, model: &str, has_tools: bool) {
        let mut conversation = Conversation::default();
        for message in serde_json::from_str::<Vec<Arc<Message>>>(saved).unwrap() {
            let results: Vec<_> = message.tool_results().cloned().map(Change::ToolResult).collect();
            let changes = if results.is_empty() { vec![Change::Message(message)] } else { results };
            changes.into_iter().for_each(|change| conversation.apply(change).unwrap());
        }
        self.agent = agent(&self.server, model, has_tools);
        self.agent.replace_conversation(conversation);
    }

    async fn turn(&mut self, input: Vec<Block>, replies: impl IntoIterator<Item = Script>) -> StopReason {
        lock(&self.replies).extend(replies);
        let outcome = self.agent.invoke(input, &Run::new(drop)).await;
        let model = self.agent.model().id();
        assert!(outcome.is_ok() && lock(&self.replies).is_empty(), "{model}: {outcome:?}");
        outcome.unwrap().stop_reason
    }

    /// Parallel calls, media, errors, empty results, empty and cut-off replies, and at the end a cancel.
    async fn everything(&mut self) {
        let talking =
            Script { text: vec!["Let me look.".into()], ..calling(&["a", "nothing", "blank", "error"]) };
        let replies = [talking, calling(&["image", "json", "document", "document"]), Script::saying("Done.")];
        let input = vec![Block::Image(image()), "What is this?".into(), Block::Document(document())];
        assert_eq!(self.turn(input, replies).await, StopReason::EndTurn);
        self.turn(vec![Block::Document(document())], [Script::saying(" \n")]).await;
        let cut_off = Script { hits_limit: true, ..calling(&["never"]) };
        assert_eq!(self.turn(vec!["Go on.".into()], [cut_off]).await, StopReason::MaxTokens);
        let misnamed = Script { calls: vec![("no.such tool", json!({}))], ..Script::default() };
        let stop = self.turn(vec![], [misnamed, calling(&["b", "cancel"])]).await;
        assert_eq!(stop, StopReason::Cancelled);
    }

    fn requests(&self) -> Vec<Parsed> {
        chats(&self.server).iter().map(Parsed::new).collect()
    }
}

fn agent(server: &Server, model: &str, has_tools: bool) -> Agent {
    let settings = ModelSettings { caching: true, web_search: has_tools, ..ModelSettings::default() };
    let builder =
        Agent::builder(providers(server).connect(model, &settings).unwrap()).system_prompt("Be brief.");
    if has_tools { builder.tool(Probe(spec("probe"))) } else { builder }.build()
}

fn signatures(request: &Parsed) -> usize {
    let is_real = |kind: &Kind| matches!(kind, Kind::Signature(signature) if signature.ends_with("=="));
    request.items.iter().filter(|item| is_real(&item.kind)).count()
}

#[tokio::test]
async fn each_request_of_a_long_conversation_is_valid_and_extends_the_last() {
    let mut random = fastrand::Rng::with_seed(3);
    for model in PROVIDER_MODELS.into_iter().chain(OTHER_MODELS) {
        let mut session = Session::new(model);
        session.everything().await;
        session.resume(model, true);
        let kinds = ["text", "nothing", "error", "json", "image"];
        let mut step =
            || calling(&Vec::from_iter((0..random.usize(1..4)).map(|_| kinds[random.usize(..kinds.len())])));
        let replies: Vec<_> = (0..8).map(|_| step()).chain([Script::saying("Done.")]).collect();
        session.turn(vec!["Again.".into()], replies).await;

        let requests = session.requests();
        assert_eq!(requests.len(), 16, "{model}: nothing was refused");
        assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])), "{model}");
        let last = requests.last().unwrap();
        assert!(signatures(last) >= 13 || last.wire == Wire::Ollama, "{model}: reasoning is sent back");
    }
}

#[tokio::test]
async fn the_history_is_the_same_bytes_in_every_request() {
    for model in PROVIDER_MODELS {
        let mut session = Session::new(model);
        session.everything().await;
        let without_marks = |body: &[u8]| {
            let body = String::from_utf8(body.to_vec()).unwrap();
            body.replace(r#","cache_control":{"type":"ephemeral"}"#, "")
                .replace(r#",{"cachePoint":{"type":"default"}}"#, "")
        };
        let bodies: Vec<_> =
            chats(&session.server).iter().map(|request| without_marks(&request.body)).collect();
        assert!(
            bodies.windows(2).all(|pair| pair[1].starts_with(pair[0].trim_end_matches([']', '}']))),
            "{model}"
        );
    }
}

#[tokio::test]
async fn a_session_goes_on_with_every_other_provider() {
    for first in PROVIDER_MODELS {
        let mut origin = Session::new(first);
        origin.everything().await;
        for second in PROVIDER_MODELS.into_iter().filter(|second| *second != first) {
            let mut session = Session::new(second);
            session.restore(&origin.save(), second, true);
            session.turn(vec![], [calling(&["c"]), Script::saying("Done.")]).await;
            session.resume(first, true);
            session.turn(vec!["And back.".into()], [Script::saying("Hello again.")]).await;

            let requests = session.requests();
            assert_eq!((requests.len(), signatures(&requests[0])), (3, 0), "{first} to {second}");
            let results = requests[0].items.iter().filter(|item| matches!(item.kind, Kind::Result { .. }));
            assert_eq!(results.count(), 11, "{first} to {second}");
        }
    }
}

#[tokio::test]
async fn without_tools_old_calls_become_text() {
    for model in PROVIDER_MODELS {
        let mut session = Session::new(model);
        session.turn(vec!["Go.".into()], [calling(&["error", "image", "cancel"])]).await;
        session.resume(model, false);
        session.turn(vec!["Sum it up.".into()], [Script::saying("Summary.")]).await;
        let body = String::from_utf8(chats(&session.server)[1].body.clone()).unwrap();
        assert!(body.contains(r#"[Called `probe` with {\"x\":\"error\"}]"#), "{body}");
        assert!(body.contains(r"[Result of `probe`]\nError: no such file"), "{body}");
    }
}

#[tokio::test]
async fn reasoning_that_compaction_made_stale_is_dropped_once() {
    for model in PROVIDER_MODELS.into_iter().filter(|model| !model.starts_with("ollama")) {
        let mut session = Session::new(model);
        session.turn(vec!["Go.".into()], [calling(&["a"]), calling(&["b"]), Script::saying("Done.")]).await;
        let summary = Arc::new(Message::user(vec!["A summary.".into()]));
        let change = Change::Replace { start: 0, end: 3, messages: vec![summary] };
        session.agent.commit(change, &Run::new(drop)).await.unwrap();
        session.turn(vec!["More.".into()], [calling(&["c"]), Script::saying("Done.")]).await;
        let counts: Vec<_> = session.requests().iter().map(signatures).collect();
        assert_eq!(counts, [0, 1, 2, 2, 0, 1], "{model}");
    }
}

#[tokio::test]
async fn a_history_that_the_assistant_starts_and_ends_is_made_valid() {
    for model in PROVIDER_MODELS {
        let mut session = Session::new(model);
        for content in [vec!["Hello.".into()], vec![Block::Image(image())]] {
            session.agent.append(Message::assistant(content), &Run::new(drop)).await.unwrap();
        }
        session.turn(vec![], [Script::saying("Done.")]).await;
    }
}

#[tokio::test]
async fn a_broken_attempt_runs_no_tool_and_leaves_no_trace() {
    for wire in Wire::ALL {
        let events = wire.events(&Script { text: vec!["Lost.".into()], ..calling(&["cancel"]) });
        let kept = events.len() - [3, 1, 1, 2, 1, 1][wire as usize];
        let replies = [wire.response(events[..kept].concat()), wire.reply(&Script::saying("Done."))];
        let replies = Mutex::new(replies.into_iter());
        let server = serve(move |_| lock(&replies).next().unwrap());
        let (mut agent, mut run) = (agent(&server, wire.model(), true), Run::new(drop));
        run.retry.initial_delay = Duration::ZERO;
        assert_eq!(agent.invoke(vec!["Go.".into()], &run).await.unwrap().text, "Done.");
        let texts: Vec<_> = agent.conversation().messages().iter().map(|message| message.text()).collect();
        assert_eq!(texts, ["Go.", "Done."], "{wire:?}");
        let [first, second] = &chats(&server)[..] else { panic!("two attempts") };
        assert_eq!(first.body, second.body);
    }
}
