//! The agent, with the test playing the model's part.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::hook::{BeforeToolCall, HookResult};
use strands_core::{
    AgentBuilder, Hook, Image, ImageFormat, MediaSource, Message, ModelError, ModelErrorKind, Role,
    ToolContext, ToolError, ToolResult, ToolUse, async_trait, check_history, tool,
};
use strands_voice::{
    Audio, BidiAgent, BidiError, BidiInput, BidiModel, Connection, Input, ModelEvent, ModelInput,
};
use tokio::sync::{Notify, mpsc, oneshot};

const LIMIT: Duration = Duration::from_secs(400);

/// Hands each connection to the test.
struct Puppet(mpsc::UnboundedSender<Line>);

struct Line {
    connection: Connection,
    end: oneshot::Sender<ModelError>,
}

#[async_trait]
impl BidiModel for Puppet {
    fn id(&self) -> &str {
        "test/puppet"
    }

    fn input_rate(&self) -> u32 {
        16_000
    }

    fn restart_after(&self) -> Option<Duration> {
        Some(LIMIT)
    }

    async fn converse(&self, connection: Connection) -> Result<(), ModelError> {
        let (end, ended) = oneshot::channel();
        let _ = self.0.send(Line { connection, end });
        ended.await.map_or(Ok(()), Err)
    }
}

impl Line {
    async fn say(&self, events: impl IntoIterator<Item = ModelEvent>) {
        for event in events {
            self.connection.events.send(event).await.expect("the agent listens");
        }
    }

    async fn hear(&mut self) -> ModelInput {
        self.connection.inputs.recv().await.expect("the connection is open")
    }

    fn fail(self, kind: ModelErrorKind) {
        let _ = self.end.send(ModelError::new(kind, "cut"));
    }
}

struct Stage {
    agent: BidiAgent,
    lines: mpsc::UnboundedReceiver<Line>,
}

impl Stage {
    fn new(core: strands_core::Agent) -> Self {
        let (sender, lines) = mpsc::unbounded_channel();
        Self { agent: BidiAgent::new(Arc::new(Puppet(sender)), core), lines }
    }

    async fn start(parts: AgentBuilder) -> (Self, Line) {
        let mut stage = Self::new(parts.build());
        let line = stage.connect().await;
        (stage, line)
    }

    async fn connect(&mut self) -> Line {
        let (started, line) = tokio::join!(self.agent.start(), accept(&mut self.lines));
        started.expect("it starts");
        self.until("bidi_connection_start").await;
        line
    }

    /// The events up to and including the next of this type.
    async fn until(&mut self, kind: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|event| event["type"] != kind) {
            events.push(json!(self.agent.receive().await.expect("no failure").expect("more events")));
        }
        events
    }
}

async fn accept(lines: &mut mpsc::UnboundedReceiver<Line>) -> Line {
    let line = lines.recv().await.expect("the agent connects");
    line.say([ModelEvent::Ready]).await;
    line
}

fn words(role: Role, text: &str) -> ModelEvent {
    ModelEvent::Transcript(role, text.into())
}

fn call(name: &str) -> ModelEvent {
    ModelEvent::ToolUses(vec![ToolUse::new("theirs", name, json!({}))])
}

fn texts(messages: &[Arc<Message>]) -> Vec<String> {
    check_history(messages).expect("any text model could go on from it");
    let text = |message: &Arc<Message>| match (message.tool_uses().next(), message.tool_results().next()) {
        (Some(call), _) => format!("{}()", call.name),
        (_, Some(result)) => result.text(),
        _ => message.text(),
    };
    messages.iter().map(text).collect()
}

/// With a tool that returns once it is told to.
fn with_slow_tool() -> (AgentBuilder, Arc<Notify>) {
    let go = Arc::new(Notify::new());
    let told = go.clone();
    let slow = tool("slow", "Waits.", move |_, _: serde_json::Map<String, Value>| {
        let told = told.clone();
        async move {
            told.notified().await;
            Ok::<_, ToolError>("done".to_owned())
        }
    });
    (BidiAgent::parts().tool(slow), go)
}

#[tokio::test(start_paused = true)]
async fn a_barge_in_ends_the_answer_and_keeps_what_was_said() {
    let (mut stage, line) = Stage::start(BidiAgent::parts()).await;
    let sound = ModelEvent::Audio(Audio { samples: vec![1, -2], sample_rate: 24_000 });
    line.say([words(Role::Assistant, "Once"), sound, ModelEvent::BargeIn]).await;
    assert_eq!(
        json!(stage.until("bidi_response_stop").await),
        json!([
            {"type": "bidi_response_start", "response_id": "response-1"},
            {"type": "bidi_transcript_start", "role": "assistant", "content_id": "content-2"},
            {"type": "bidi_transcript_delta", "delta": "Once", "role": "assistant", "content_id": "content-2"},
            {"type": "bidi_audio_start", "content_id": "content-3"},
            {"type": "bidi_audio_delta", "audio": "AQD+/w==", "format": "pcm", "sample_rate": 24000, "channels": 1, "content_id": "content-3"},
            {"type": "bidi_barge_in"},
            {"type": "bidi_transcript_stop", "role": "assistant", "content_id": "content-2"},
            {"type": "bidi_transcript_block", "transcript": "Once", "role": "assistant", "content_id": "content-2"},
            {"type": "bidi_audio_stop", "content_id": "content-3"},
            {"type": "bidi_response_stop", "response_id": "response-1"},
        ])
    );
    assert_eq!(texts(&stage.agent.messages().await), ["Once"]);
}

#[tokio::test(start_paused = true)]
async fn talk_goes_on_while_a_tool_runs() {
    let (parts, go) = with_slow_tool();
    let (mut stage, mut line) = Stage::start(parts).await;
    line.say([call("slow"), words(Role::User, "Still there?"), ModelEvent::UtteranceStop]).await;
    stage.until("bidi_transcript_block").await;
    stage.agent.send(Audio { samples: vec![0; 480], sample_rate: 48_000 }).await.expect("sent");
    assert_eq!(line.hear().await, ModelInput::Audio(Audio { samples: vec![0; 160], sample_rate: 16_000 }));
    go.notify_one();
    let ModelInput::ToolResults(results) = line.hear().await else { panic!("no results") };
    assert_eq!((&*results[0].1.id, &*results[0].1.text()), ("theirs", "done"));
    assert_eq!(texts(&stage.agent.messages().await), ["Still there?", "slow()", "done"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_can_refuse_a_call() {
    struct Refuse;
    #[async_trait]
    impl Hook for Refuse {
        async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
            event.cancel = Some(format!("No {}, nested: {}", cx.tool_use_id, cx.nested));
            Ok(())
        }
    }
    let (_stage, mut line) = Stage::start(with_slow_tool().0.hook(Refuse)).await;
    line.say([call("slow")]).await;
    let refused =
        (ToolUse::new("theirs", "slow", json!({})), ToolResult::error("theirs", "No theirs, nested: false"));
    assert_eq!(line.hear().await, ModelInput::ToolResults(vec![refused]));
}

#[tokio::test(start_paused = true)]
async fn a_restart_warns_and_waits_for_the_answer() {
    let (mut stage, mut line) = Stage::start(BidiAgent::parts()).await;
    stage.agent.send("Hi").await.expect("sent");
    assert_eq!(line.hear().await, ModelInput::Text("Hi".into()));
    line.say([words(Role::Assistant, "Hello")]).await;
    assert_eq!(
        stage.until("bidi_connection_warning").await.pop(),
        Some(json!({"type": "bidi_connection_warning", "time_left_s": 10.0}))
    );
    tokio::time::sleep(Duration::from_secs(15)).await;
    assert!(!line.connection.inputs.is_closed());
    line.say([ModelEvent::ResponseStop]).await;
    assert_eq!(
        stage.until("bidi_connection_restart").await.pop(),
        Some(
            json!({"type": "bidi_connection_restart", "reason": "scheduled", "timeout_error": null, "turn_interrupted": false})
        )
    );
    assert_eq!(texts(&accept(&mut stage.lines).await.connection.messages), ["Hi", "Hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_outlives_its_connection_is_sent_as_words() {
    let (parts, go) = with_slow_tool();
    let (mut stage, line) = Stage::start(parts).await;
    line.say([ModelEvent::Resumable("stale".into()), words(Role::Assistant, "One moment"), call("slow")])
        .await;
    line.fail(ModelErrorKind::Transient);
    assert_eq!(stage.until("bidi_connection_restart").await.pop().expect("one")["turn_interrupted"], true);
    let mut line = accept(&mut stage.lines).await;
    assert_eq!(
        (texts(&line.connection.messages), &line.connection.resume),
        (vec!["One moment".to_owned()], &None)
    );
    stage.until("bidi_connection_start").await;
    go.notify_one();
    let ModelInput::Text(text) = line.hear().await else { panic!("not text") };
    assert!(text.ends_with(r#"{"tool":"slow","input":{},"status":"success","result":"done"}]"#), "{text}");
}

#[tokio::test(start_paused = true)]
async fn a_refused_handle_gives_way_to_the_history() {
    let (mut stage, line) = Stage::start(BidiAgent::parts()).await;
    line.say([ModelEvent::Resumable("handle".into()), ModelEvent::Expiring]).await;
    let second = stage.lines.recv().await.expect("a second connection");
    assert_eq!(second.connection.resume.as_deref(), Some("handle"));
    second.fail(ModelErrorKind::Fatal);
    assert_eq!(accept(&mut stage.lines).await.connection.resume, None);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_keeps_dropping_is_given_up() {
    let (Stage { mut agent, mut lines }, first) = Stage::start(BidiAgent::parts()).await;
    first.fail(ModelErrorKind::Transient);
    tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            line.say([ModelEvent::Ready]).await;
            line.fail(ModelErrorKind::Transient);
        }
    });
    let error = loop {
        match agent.receive().await {
            Ok(event) => assert!(event.is_some()),
            Err(error) => break error,
        }
    };
    assert_eq!(error.to_string(), "cut (gave up after 6 attempts)");
    assert!(matches!(agent.send("Hi").await, Err(BidiError::NotRunning)));
}

#[tokio::test(start_paused = true)]
async fn stopping_cancels_tools_and_the_agent_can_start_again() {
    let (mut stage, line) = Stage::start(with_slow_tool().0).await;
    line.say([call("slow")]).await;
    stage.until("bidi_tool_use_blocks").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    stage.agent.stop().await.expect("it stops");
    stage.until("bidi_connection_stop").await;
    assert_eq!(stage.agent.receive().await.expect("no failure"), None);
    let history = texts(&stage.connect().await.connection.messages);
    assert_eq!(history, ["slow()", "Cancelled while it ran. It may have had effects."]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_crash_cut_short_is_reported_and_not_run_again() {
    let (mut stage, line) = Stage::start(with_slow_tool().0).await;
    line.say([call("slow"), ModelEvent::ResponseStop]).await;
    stage.until("bidi_response_stop").await;
    let resumed = with_slow_tool().0.build();
    for (key, value) in stage.agent.state().entries() {
        resumed.conversation().state().set(&key, value);
    }
    let history = texts(&Stage::new(resumed).connect().await.connection.messages);
    assert!(
        matches!(&history[..], [call, result] if call == "slow()" && result.contains("interrupted")),
        "{history:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_refused_and_the_conversation_goes_on() {
    let (stage, mut line) = Stage::start(BidiAgent::parts()).await;
    let image = Image { format: ImageFormat::Png, source: MediaSource::new(b"x") };
    for (input, reason) in [
        (BidiInput::from(" \n"), "the message is empty"),
        (image.into(), "this model takes no images"),
        (
            Audio { samples: vec![0], sample_rate: 0 }.into(),
            "audio must have 8,000 to 192,000 samples a second, not 0",
        ),
    ] {
        assert_eq!(stage.agent.send(input).await.expect_err("refused").to_string(), reason);
    }
    stage.agent.send("Hi").await.expect("sent");
    assert_eq!(line.hear().await, ModelInput::Text("Hi".into()));
}

#[tokio::test(start_paused = true)]
async fn sending_waits_for_a_model_that_does_not_read_and_stopping_does_not() {
    let (mut stage, _line) = Stage::start(BidiAgent::parts()).await;
    let (frame, mut sent) = (Audio { samples: vec![0; 160], sample_rate: 16_000 }, 0);
    while tokio::time::timeout(Duration::from_secs(1), stage.agent.send(frame.clone())).await.is_ok() {
        sent += 1;
        assert!(sent < 1000);
    }
    stage.agent.stop().await.expect("it stops");
}

#[tokio::test(start_paused = true)]
async fn run_returns_once_the_last_input_is_answered() {
    struct Once(Option<BidiInput>);
    #[async_trait]
    impl Input for Once {
        async fn next(&mut self) -> Result<Option<BidiInput>, strands_core::BoxError> {
            Ok(self.0.take())
        }
    }
    let Stage { mut agent, mut lines } = Stage::new(BidiAgent::parts().build());
    let model = async {
        let mut line = accept(&mut lines).await;
        line.hear().await;
        tokio::time::sleep(Duration::from_secs(20)).await;
        line.say([words(Role::Assistant, "Hello"), ModelEvent::ResponseStop]).await;
        assert_eq!(line.connection.inputs.recv().await, None);
    };
    tokio::join!(agent.run(vec![Box::new(Once(Some("Hi".into())))], Vec::new()), model)
        .0
        .expect("it ends well");
    assert_eq!(texts(&agent.messages().await), ["Hi", "Hello"]);
}

#[tokio::test(start_paused = true)]
async fn an_agent_whose_run_was_dropped_can_start_again() {
    let (mut stage, _line) = Stage::start(BidiAgent::parts()).await;
    let running = stage.agent.run(Vec::new(), Vec::new());
    assert!(tokio::time::timeout(Duration::from_secs(1), running).await.is_err());
    let mut line = tokio::time::timeout(LIMIT, stage.connect()).await.expect("it connects again");
    stage.agent.send("Hi").await.expect("sent");
    assert_eq!(line.hear().await, ModelInput::Text("Hi".into()));
}

#[tokio::test(start_paused = true)]
async fn sound_that_fills_no_block_is_sent_when_its_stream_ends() {
    let (stage, mut line) = Stage::start(BidiAgent::parts()).await;
    let short = |sample_rate| Audio { samples: vec![7; 40], sample_rate };
    let padded = Audio { samples: [vec![7; 40], vec![0; 120]].concat(), sample_rate: 16_000 };
    for audio in [short(16_000), Audio { samples: Vec::new(), ..short(8000) }, short(16_000)] {
        stage.agent.send(audio).await.expect("sent");
    }
    stage.agent.sender().expect("it runs").finish().await.expect("sent");
    for _ in 0..2 {
        assert_eq!(line.hear().await, ModelInput::Audio(padded.clone()));
    }
}
