//! Reads a reply aloud while it is still being written.

use std::sync::Arc;
use std::time::Duration;

use strands_core::{CancellationToken, ModelError, async_trait};
use tokio::sync::mpsc;

use super::Sentences;
use crate::Audio;
use crate::audio::Playback;

/// The next sentence is made once this little sound is left, so a long reply waits as text.
const LEAD: Duration = Duration::from_secs(10);

/// Turns text into speech.
#[async_trait]
pub trait Synthesizer: Send + Sync {
    /// The sound of a sentence of plain text. Dropping the future abandons the work.
    async fn synthesize(&self, text: &str) -> Result<Audio, ModelError>;
}

/// Queues a reply for playback, sentence by sentence. Dropping it stops the speech.
pub struct Speaker {
    voice: Arc<dyn Synthesizer>,
    playback: Playback,
    sentences: Sentences,
    queue: mpsc::UnboundedSender<Sentence>,
    stopped: CancellationToken,
}

struct Sentence {
    text: String,
    voice: Arc<dyn Synthesizer>,
    stopped: CancellationToken,
}

impl Speaker {
    /// Starts a task on the current runtime. `failed` is told once for each run of sentences that fail.
    pub fn new(
        voice: Arc<dyn Synthesizer>,
        playback: Playback,
        failed: impl Fn(ModelError) + Send + 'static,
    ) -> Self {
        let (queue, sentences) = mpsc::unbounded_channel();
        tokio::spawn(speak(sentences, playback.clone(), Box::new(failed)));
        Self { voice, playback, sentences: Sentences::default(), queue, stopped: CancellationToken::new() }
    }

    /// Takes the next piece of a reply in Markdown.
    pub fn say(&mut self, text: &str) {
        self.sentences.push(text).into_iter().for_each(|sentence| self.enqueue(sentence));
    }

    /// Ends a reply, so that its last words are spoken too.
    pub fn finish(&mut self) {
        self.sentences.finish().into_iter().for_each(|sentence| self.enqueue(sentence));
    }

    /// Falls silent at once, and forgets all that was not yet spoken.
    pub fn stop(&mut self) {
        std::mem::take(&mut self.stopped).cancel();
        self.sentences = Sentences::default();
        self.playback.clear();
    }

    /// Applies to the sentences that follow.
    pub fn set_voice(&mut self, voice: Arc<dyn Synthesizer>) {
        self.voice = voice;
    }

    fn enqueue(&self, text: String) {
        let _ = self.queue.send(Sentence { text, voice: self.voice.clone(), stopped: self.stopped.clone() });
    }
}

impl Drop for Speaker {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn speak(
    mut sentences: mpsc::UnboundedReceiver<Sentence>,
    playback: Playback,
    failed: Box<dyn Fn(ModelError) + Send>,
) {
    let mut is_failing = false;
    while let Some(Sentence { text, voice, stopped }) = sentences.recv().await {
        let sound = stopped.run_until_cancelled(async {
            playback.drain_to(LEAD).await;
            voice.synthesize(&text).await
        });
        let Some(sound) = sound.await else { continue };
        let was_failing = std::mem::replace(&mut is_failing, sound.is_err());
        match sound {
            Ok(sound) => playback.play(sound),
            Err(_) if was_failing => {}
            Err(error) => failed(error),
        }
        // A stop from another thread may have cleared the queue just before that was added.
        if stopped.is_cancelled() {
            playback.clear();
        }
    }
}
