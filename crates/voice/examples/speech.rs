//! Measures local speech on WAV files, for the interop tests and the benchmark. Each result is a line of JSON.
//!
//! ```text
//! speech transcribe MODEL_DIR FILE…   Whisper alone
//! speech listen MODEL_DIR FILE…       voice detection, then Whisper
//! speech room REPLY PERSON            plays one file, with an echo, while the microphone hears the other
//! speech talk MODEL_DIR               one exchange with a scripted agent, on the device that the variables name
//! ```
#![allow(clippy::print_stdout)]

#[path = "../tests/voice/room.rs"]
mod room;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use serde_json::{Map, Value, json};
use strands_core::{BoxError, CancellationToken, Env, ModelError, ToolContext, tool};
use strands_testkit::{ScriptedModel, Step};
use strands_voice::audio::{AudioIo, AudioSettings, DEVICE_RATE, device};
use strands_voice::local::{Heard, Listener, LocalVoiceModel, SPEECH_RATE, Transcriber, Voice, Whisper};
use strands_voice::{Audio, BidiAgent, BidiEvent, Input, Output, TurnDetection};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["transcribe", model, ref files @ ..] => transcribe(&Whisper::load(Path::new(model), None)?, files),
        ["listen", model, ref files @ ..] => listen(Arc::new(Whisper::load(Path::new(model), None)?), files),
        ["room", reply, person] => in_a_room(reply, person).await,
        ["talk", model] => talk(Arc::new(Whisper::load(Path::new(model), None)?)).await,
        _ => Err("usage: speech transcribe|listen MODEL_DIR FILE… | speech room REPLY PERSON | speech talk MODEL_DIR".into()),
    }
}

fn transcribe(whisper: &Whisper, files: &[&str]) -> Result<(), BoxError> {
    for file in files {
        let (samples, start) = (read(file)?.resampled(SPEECH_RATE).samples, Instant::now());
        let text = whisper.transcribe(&samples, &CancellationToken::new())?;
        println!("{}", json!({"text": text, "seconds": start.elapsed().as_secs_f64()}));
    }
    Ok(())
}

fn listen(whisper: Arc<Whisper>, files: &[&str]) -> Result<(), BoxError> {
    for file in files {
        let (mut listener, reports) = listener(whisper.clone());
        listener.hear(&read(file)?.resampled(SPEECH_RATE).samples);
        listener.hear(&vec![0; SPEECH_RATE as usize]);
        let mut heard: Vec<Heard> = reports.try_iter().collect();
        let turns = heard.iter().filter(|&heard| *heard == Heard::SpeechStarted).count();
        heard.extend(reports.iter().take(2 * turns - heard.len()));
        let mut utterances = Vec::new();
        for heard in heard {
            match heard {
                Heard::Utterance(text) => utterances.push(text),
                Heard::Failed(error) => return Err(error.into()),
                Heard::SpeechStarted | Heard::Nothing => {}
            }
        }
        println!("{}", json!({"turns": turns, "utterances": utterances}));
    }
    Ok(())
}

async fn in_a_room(reply: &str, person: &str) -> Result<(), BoxError> {
    struct Deaf;
    impl Transcriber for Deaf {
        fn transcribe(&self, _: &[i16], _: &CancellationToken) -> Result<String, ModelError> {
            Ok(String::new())
        }
    }
    let (mut listener, reports) = listener(Arc::new(Deaf));
    let (person, mut barge_ins) = (read(person)?.resampled(DEVICE_RATE).samples, 0);
    let recording = room::record(read(reply)?, &person, AudioSettings::default(), &mut |io, frame| {
        listener.hear(frame);
        if reports.try_iter().any(|heard| heard == Heard::SpeechStarted) {
            barge_ins += 1;
            io.playback().clear();
        }
    })
    .await;
    let (removed_db, silent_from_ms) = (recording.removed_db(), recording.silent_from_ms());
    println!(
        "{}",
        json!({"removed_db": removed_db, "barge_ins": barge_ins, "silent_from_ms": silent_from_ms})
    );
    Ok(())
}

async fn talk(whisper: Arc<Whisper>) -> Result<(), BoxError> {
    let describe = |_: ToolContext, _: Map<String, Value>| async {
        Ok(String::from("The first function opens the window and waits for a key."))
    };
    let model = ScriptedModel::from_fn(10_000, |request| {
        let last = request.messages.last().expect("a request has messages");
        match last.tool_results().next() {
            Some(result) => Step::text(&result.text()),
            None if last.text().contains("main file") => Step::call("describe", json!({})),
            None => Step::text("I can only describe the main file."),
        }
    });
    let env: Env = std::env::vars().collect();
    let model = LocalVoiceModel::new(model, whisper, Arc::new(Voice::new(None, &env)?));
    let parts = BidiAgent::parts().tool(tool("describe", "Describe the main file.", describe));
    let mut agent = BidiAgent::new(Arc::new(model), parts.build());

    let (io, microphone) = AudioIo::open(device(&env)?, AudioSettings::from_env(&env)?).await?;
    let (mut input, mut output) = Arc::new(io).ends(microphone);
    agent.start().await?;
    let sender = agent.sender()?;
    tokio::spawn(async move {
        while let Ok(Some(sound)) = input.next().await
            && sender.send(sound).await.is_ok()
        {}
    });
    while let Some(event) = agent.receive().await? {
        output.handle(&event).await?;
        match event {
            BidiEvent::ResponseStop { .. } => break,
            BidiEvent::AudioDelta { .. } => {}
            event => println!("{}", serde_json::to_string(&event)?),
        }
    }
    output.finish().await?;
    Ok(agent.stop().await?)
}

fn listener(transcriber: Arc<dyn Transcriber>) -> (Listener, mpsc::Receiver<Heard>) {
    let (report, reports) = mpsc::channel();
    (Listener::new(transcriber, TurnDetection::Balanced, move |heard| drop(report.send(heard))), reports)
}

fn read(file: &str) -> std::io::Result<Audio> {
    Audio::from_wav(BufReader::new(File::open(file)?))
}
