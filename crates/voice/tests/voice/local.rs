//! The listener, the speaker and the local model, around stand-ins for Whisper and the speech programs.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use strands_core::{
    CancellationToken, Delta, DeltaSink, Env, Model, ModelError, ModelRequest, Reply, ResultBlock, Role,
    ToolResult, ToolSpec, ToolStatus, async_trait, lock,
};
use strands_testkit::{ScriptedModel, Step};
use strands_voice::audio::Playback;
use strands_voice::local::{
    Heard, Listener, LocalVoiceModel, SPEECH_RATE, Sentences, Speaker, Synthesizer, Transcriber, Voice,
    Whisper,
};
use strands_voice::{Audio, BidiModel, Connection, ModelEvent, ModelInput, TurnDetection};
use tokio::sync::{Notify, mpsc};

use crate::audio::install;
use crate::sounds::{babble, hiss, silence, tone};

/// Says how many loud samples it was given.
struct Counter;

impl Transcriber for Counter {
    fn transcribe(&self, samples: &[i16], _: &CancellationToken) -> Result<String, ModelError> {
        assert!(samples.len() <= 30 * SPEECH_RATE as usize);
        Ok(loud(samples).to_string())
    }
}

/// Gives the next of its texts for each turn.
struct Script(Mutex<Vec<&'static str>>);

impl Transcriber for Script {
    fn transcribe(&self, _: &[i16], _: &CancellationToken) -> Result<String, ModelError> {
        Ok(lock(&self.0).remove(0).into())
    }
}

/// Speaks each sentence as its bytes, and tells of it. It never finishes one that says `slow`.
struct Bytes(mpsc::UnboundedSender<String>);

#[async_trait]
impl Synthesizer for Bytes {
    async fn synthesize(&self, text: &str) -> Result<Audio, ModelError> {
        let _ = self.0.send(text.into());
        if text.contains("slow") {
            std::future::pending::<()>().await;
        }
        Ok(bytes_of(text))
    }
}

fn bytes_of(text: &str) -> Audio {
    Audio { samples: text.bytes().map(i16::from).collect(), sample_rate: 10_000 }
}

fn loud(samples: &[i16]) -> usize {
    samples.iter().filter(|sample| sample.unsigned_abs() > 100).count()
}

fn speech(seconds: f32, then_silence: f32) -> Vec<i16> {
    [babble(seconds, 110.0, SPEECH_RATE).samples, silence(then_silence, SPEECH_RATE)].concat()
}

/// The loud samples of each turn in `samples`.
fn turns(samples: &[i16], detection: TurnDetection) -> Vec<usize> {
    let (report, reports) = std::sync::mpsc::channel();
    let mut listener = Listener::new(Arc::new(Counter), detection, move |heard| drop(report.send(heard)));
    samples.chunks(333).for_each(|chunk| listener.hear(chunk));
    let early: Vec<Heard> = reports.try_iter().collect();
    let started = early.iter().filter(|&heard| *heard == Heard::SpeechStarted).count();
    let counts = early.into_iter().chain(&reports).filter_map(|heard| match heard {
        Heard::Utterance(text) => Some(text.split(' ').flat_map(str::parse::<usize>).sum()),
        _ => None,
    });
    counts.take(started).collect()
}

#[test]
fn a_pause_ends_a_turn_sooner_or_later() {
    let samples = [speech(1.0, 0.45), speech(1.0, 0.9), speech(1.0, 2.0)].concat();
    let one = loud(&speech(1.0, 0.0));
    assert_eq!(turns(&samples, TurnDetection::Fast), [one; 3]);
    assert_eq!(turns(&samples, TurnDetection::Balanced), [2 * one, one]);
    assert_eq!(turns(&samples, TurnDetection::Patient), [3 * one]);
}

#[test]
fn nothing_of_a_long_turn_is_lost() {
    let samples = speech(65.0, 1.0);
    assert_eq!(turns(&samples, TurnDetection::Balanced), [loud(&samples)]);
}

#[test]
fn silence_noise_and_clicks_begin_no_turn() {
    let click = [hiss(0.02, 20_000, SPEECH_RATE), silence(0.5, SPEECH_RATE)].concat();
    for sound in [
        silence(1.0, SPEECH_RATE),
        click.repeat(5),
        hiss(5.0, 3000, SPEECH_RATE),
        tone(5.0, 120.0, SPEECH_RATE).samples,
    ] {
        assert_eq!(turns(&[sound, silence(1.0, SPEECH_RATE)].concat(), TurnDetection::Fast), [0; 0]);
    }
}

#[track_caller]
fn check(markdown: &str, expected: &[&str]) {
    for markdown in [markdown.to_owned(), markdown.replace('\n', "\r\n")] {
        let mut sentences = Sentences::default();
        let mut actual: Vec<_> =
            markdown.chars().flat_map(|next| sentences.push(&next.to_string())).collect();
        actual.extend(sentences.finish());
        assert_eq!(actual, expected);
    }
}

#[test]
fn markdown_becomes_plain_sentences() {
    check("Done. It is 3.5 m, e.g. here! Why?", &["Done.", "It is 3.5 m, e.g. here!", "Why?"]);
    check(
        "# Plan\n\n1. Read `my_file.rs`.\n    - **Fix. It** now\n---",
        &["Plan", "Read my file.rs.", "Fix.", "It now"],
    );
    check("Run:\n````sh\nrm x. y\n```\nz\n````\n\n    let a = 1;\nThen go", &["Run:", "Then go"]);
    check("See [the docs](https://a.b/c) or https://a.b/d now", &["See the docs or link now"]);
    check("| a | b |\n|---|---|\n| 1 | 2 |", &["a, b", "1, 2"]);
    check("Use `Vec<u8>` or `find . -name '*.rs' -exec grep -l main {} + | sort`", &["Use Vec u8 or code"]);
    check("你好。再见。", &["你好。", "再见。"]);
    check(&"é".repeat(400), &[&"é".repeat(301), &"é".repeat(99)]);
}

#[test]
fn a_number_is_spoken_unless_it_marks_an_item() {
    check("42.", &["42."]);
    check("When? 1945. It ended.", &["When?", "1945. It ended."]);
    check("How cold? - 5 at most. > 3 is rare.", &["How cold?", "- 5 at most.", "3 is rare."]);
    check("1. Go. Now.\n2) Stop.", &["Go.", "Now.", "Stop."]);
}

#[tokio::test]
async fn a_speaker_speaks_each_sentence_as_it_ends_and_stops_at_once() {
    let ((told, mut spoken), playback) = (mpsc::unbounded_channel(), Playback::default());
    let mut speaker = Speaker::new(Arc::new(Bytes(told)), playback.clone(), |error| panic!("{error}"));
    speaker.say("One. A slow one. Never. Nor th");
    assert_eq!([spoken.recv().await, spoken.recv().await], ["One.", "A slow one."].map(|it| Some(it.into())));
    assert_eq!(playback.queued(), Duration::from_micros(400));
    speaker.stop();
    assert_eq!(playback.queued(), Duration::ZERO);
    speaker.say("Again");
    speaker.finish();
    assert_eq!(spoken.recv().await.as_deref(), Some("Again"));
}

#[tokio::test]
async fn voices_are_found_and_are_given_text_only_as_text() {
    let dir = tempfile::tempdir().expect("a directory");
    let env = Env::from_iter(["PATH", "XDG_DATA_HOME"].map(|name| (name, dir.path().to_string_lossy())));
    let error = Voice::new(None, &env).err().expect("none is installed");
    assert!(error.hint.is_some_and(|hint| hint.starts_with("install espeak-ng")));

    install(dir.path(), "espeak-ng", "echo 'Error: no such voice' >&2; exit 1");
    let error =
        Voice::new(Some("xx"), &env).expect("it is installed").synthesize("Hi").await.expect_err("no voice");
    assert_eq!(error.message, "`espeak-ng` cannot speak as `xx`: Error: no such voice");

    let bin = tempfile::tempdir().expect("a directory");
    install(bin.path(), "piper", "cat");
    fs::create_dir(dir.path().join("piper")).expect("room");
    fs::write(dir.path().join("piper/amy.onnx"), "").expect("room");
    fs::write(dir.path().join("piper/amy.onnx.json"), r#"{"audio": {"sample_rate": 22050}}"#).expect("room");
    let env = Env::from_iter(
        [("PATH", bin.path()), ("XDG_DATA_HOME", dir.path())].map(|(a, b)| (a, b.to_string_lossy())),
    );
    assert_eq!(Voice::installed(&env), ["amy"]);
    let voice = Voice::new(None, &env).expect("it is installed");
    for _ in 0..2 {
        let expected = Audio::from_le_bytes(b"--help   a    \n", 22_050);
        assert_eq!(voice.synthesize("--help [[a]]\u{1}\n").await, Ok(expected));
    }
}

#[test]
fn a_directory_without_a_model_is_refused() {
    let dir = tempfile::tempdir().expect("a directory");
    let error = Whisper::load(dir.path(), None).err().expect("no model");
    assert!(error.message.starts_with(&format!("cannot read `{}/config.json`", dir.path().display())));
}

struct Call {
    inputs: mpsc::Sender<ModelInput>,
    events: mpsc::Receiver<ModelEvent>,
}

impl Call {
    fn to(model: Arc<dyn Model>, utterances: &[&'static str]) -> Self {
        let ((inputs, its_inputs), (its_events, events)) = (mpsc::channel(8), mpsc::channel(64));
        let transcriber = Arc::new(Script(utterances.to_vec().into()));
        let model = LocalVoiceModel::new(model, transcriber, Arc::new(Bytes(mpsc::unbounded_channel().0)));
        let clock = ToolSpec {
            name: "clock".into(),
            description: "Time".into(),
            input_schema: json!({"type": "object"}).into(),
        };
        let (system, tools, messages) = (String::new(), vec![clock], Vec::new());
        let connection =
            Connection { system, tools, messages, resume: None, inputs: its_inputs, events: its_events };
        tokio::spawn(async move { model.converse(connection).await });
        Self { inputs, events }
    }

    async fn send(&self, input: ModelInput) {
        self.inputs.send(input).await.expect("it is open");
    }

    async fn speak(&self) {
        self.send(ModelInput::Audio(Audio { samples: speech(1.0, 1.0), sample_rate: SPEECH_RATE })).await;
    }

    /// The events up to the first that `is_last`, without usage.
    async fn until(&mut self, is_last: impl Fn(&ModelEvent) -> bool) -> Vec<ModelEvent> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&is_last) {
            events.push(self.events.recv().await.expect("it is open"));
        }
        events.retain(|event| !matches!(event, ModelEvent::Usage(_)));
        events
    }
}

fn speech_in(events: &[ModelEvent]) -> Vec<Audio> {
    events
        .iter()
        .filter_map(|event| if let ModelEvent::Audio(audio) = event { Some(audio.clone()) } else { None })
        .collect()
}

#[tokio::test]
async fn a_tool_outlives_an_interruption_and_the_answer_is_spoken() {
    let model = ScriptedModel::new([Step::call("clock", json!({})), Step::text("It is **noon**. Bye.")]);
    let mut call = Call::to(model.clone(), &["What time is it?", "In London."]);
    call.speak().await;
    let mut events = call.until(|event| matches!(event, ModelEvent::ToolUses(_))).await;
    let Some(ModelEvent::ToolUses(mut calls)) = events.pop() else { unreachable!() };
    let heard = ModelEvent::Transcript(Role::User, "What time is it?".into());
    assert_eq!(
        events,
        [ModelEvent::Ready, ModelEvent::BargeIn, heard, ModelEvent::UtteranceStop, ModelEvent::ResponseStart]
    );

    call.speak().await;
    call.until(|event| *event == ModelEvent::UtteranceStop).await;
    let content = vec![ResultBlock::Text("12:00".into())];
    let result = ToolResult { id: calls[0].id.clone(), status: ToolStatus::Success, content };
    call.send(ModelInput::ToolResults(vec![(calls.remove(0), result.clone())])).await;
    let events = call.until(|event| *event == ModelEvent::ResponseStop).await;
    assert_eq!(speech_in(&events), ["It is noon.", "Bye."].map(bytes_of));
    let messages = &model.requests()[1].messages;
    assert_eq!(messages[2].tool_results().collect::<Vec<_>>(), [&result]);
    assert_eq!(messages[3].text(), "In London.");
}

#[tokio::test]
async fn words_cancel_an_answer_and_a_noise_does_not() {
    let model = ScriptedModel::new([Step::Hang("A slow one. Never. "), Step::text("Yes.")]);
    let mut call = Call::to(model.clone(), &["", "Stop."]);
    call.send(ModelInput::Text("Talk.".into())).await;
    call.until(|event| matches!(event, ModelEvent::Transcript(..))).await;
    call.speak().await;
    call.speak().await;
    let events = call.until(|event| *event == ModelEvent::ResponseStop).await;
    assert_eq!(speech_in(&events), [bytes_of("Yes.")]);
    let last = |request: &strands_testkit::SeenRequest| request.messages.last().map(|message| message.text());
    assert_eq!(model.requests().iter().filter_map(last).collect::<Vec<_>>(), ["Talk.", "Stop."]);
}

#[tokio::test]
async fn a_noise_during_a_code_block_does_not_have_the_code_read_aloud() {
    /// Opens a code block, and goes on once it is told to.
    struct Halting(Notify, Arc<ScriptedModel>);
    #[async_trait]
    impl Model for Halting {
        fn id(&self) -> &str {
            self.1.id()
        }

        async fn context_window(&self) -> Result<u64, ModelError> {
            self.1.context_window().await
        }

        async fn stream(&self, request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
            sink(Delta::Text("```sh\n"));
            self.0.notified().await;
            self.1.stream(request, sink).await
        }
    }
    let model =
        Arc::new(Halting(Notify::new(), ScriptedModel::new([Step::text("make all\n```\nThat builds it.")])));
    let mut call = Call::to(model.clone(), &[""]);
    call.send(ModelInput::Text("How?".into())).await;
    call.until(|event| matches!(event, ModelEvent::Transcript(..))).await;
    call.speak().await;
    call.until(|event| *event == ModelEvent::BargeIn).await;
    model.0.notify_one();
    let events = call.until(|event| *event == ModelEvent::ResponseStop).await;
    assert_eq!(speech_in(&events), [bytes_of("That builds it.")]);
}
