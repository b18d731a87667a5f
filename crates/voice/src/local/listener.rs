//! Sound in, finished utterances out.
//!
//! Transcription starts at each short pause, and is dropped if the person goes on. So it overlaps the silence
//! that ends a turn, and the words are often ready when that is over.

use std::sync::{Arc, mpsc};

use strands_core::{CancellationToken, ModelError};

use super::turns::{FRAME, Step, Turns};
use crate::TurnDetection;

/// The sample rate of what a [`Listener`] and a [`Transcriber`] take.
pub const SPEECH_RATE: u32 = 16_000;

/// Turns speech into text.
pub trait Transcriber: Send + Sync {
    /// The words in up to 30 s of sound, or nothing if there are none. It may block. Once `cancel` is set,
    /// nobody reads the result.
    fn transcribe(&self, samples: &[i16], cancel: &CancellationToken) -> Result<String, ModelError>;
}

/// What a [`Listener`] reports. Each `SpeechStarted` is answered by one of the others, though the next may come
/// before that.
#[derive(Debug, Clone, PartialEq)]
pub enum Heard {
    /// Someone began to speak: the moment for a barge-in.
    SpeechStarted,
    /// What they said.
    Utterance(String),
    /// The sound held no words.
    Nothing,
    /// Their turn could not be transcribed. The listener goes on.
    Failed(ModelError),
}

/// Finds the turns in a stream of sound, and transcribes them on a thread of its own.
pub struct Listener {
    turns: Turns,
    /// Less than a frame.
    rest: Vec<i16>,
    report: Report,
    jobs: mpsc::Sender<Job>,
    /// Set when the listener goes.
    closed: CancellationToken,
    /// Set when the person speaks on after a pause.
    outdated: CancellationToken,
}

type Report = Arc<dyn Fn(Heard) + Send + Sync>;

enum Job {
    Piece(Vec<i16>),
    Draft(Vec<i16>, CancellationToken),
    End,
}

impl Listener {
    /// `report` is called from [`Listener::hear`] and from the other thread, and should not block.
    pub fn new(
        transcriber: Arc<dyn Transcriber>,
        end_of_turn: TurnDetection,
        report: impl Fn(Heard) + Send + Sync + 'static,
    ) -> Self {
        let (report, closed): (Report, _) = (Arc::new(report), CancellationToken::new());
        let (jobs, queue) = mpsc::channel();
        let (its_report, its_closed) = (report.clone(), closed.clone());
        std::thread::spawn(move || work(&*transcriber, &queue, &its_report, &its_closed));
        let outdated = closed.child_token();
        Self { turns: Turns::new(end_of_turn), rest: Vec::new(), report, jobs, closed, outdated }
    }

    /// Takes any amount of sound at [`SPEECH_RATE`], and does not wait for its transcription.
    pub fn hear(&mut self, samples: &[i16]) {
        self.rest.extend(samples);
        let (frames, rest) = self.rest.as_chunks::<FRAME>();
        for step in frames.iter().filter_map(|frame| self.turns.step(frame)) {
            let job = match step {
                Step::Started => {
                    (self.report)(Heard::SpeechStarted);
                    continue;
                }
                Step::Resumed => {
                    self.outdated.cancel();
                    continue;
                }
                Step::Paused(samples) => {
                    self.outdated = self.closed.child_token();
                    Job::Draft(samples, self.outdated.clone())
                }
                Step::Piece(samples) => Job::Piece(samples),
                Step::Ended => Job::End,
            };
            let _ = self.jobs.send(job);
        }
        self.rest = rest.to_vec();
    }

    /// Applies from now on, also to a turn that has begun.
    pub fn set_end_of_turn(&mut self, end_of_turn: TurnDetection) {
        self.turns.end_of_turn = end_of_turn;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

fn work(
    transcriber: &dyn Transcriber,
    jobs: &mpsc::Receiver<Job>,
    report: &Report,
    closed: &CancellationToken,
) {
    let (mut pieces, mut draft) = (Vec::new(), None);
    for job in jobs.iter().take_while(|_| !closed.is_cancelled()) {
        match job {
            Job::Piece(samples) => pieces.push(transcriber.transcribe(&samples, closed)),
            Job::Draft(_, outdated) if outdated.is_cancelled() => {}
            Job::Draft(samples, outdated) => draft = Some(transcriber.transcribe(&samples, &outdated)),
            Job::End => {
                let texts: Result<Vec<_>, _> = pieces.drain(..).chain(draft.take()).collect();
                report(match texts.map(|texts| texts.join(" ").trim().to_owned()) {
                    Ok(text) if text.is_empty() => Heard::Nothing,
                    Ok(text) => Heard::Utterance(text),
                    Err(error) => Heard::Failed(error),
                });
            }
        }
    }
}
