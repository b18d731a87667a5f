//! OpenAI's Whisper, on the CPU.
//!
//! The model was trained on 30 s windows, and most of its work on a short request goes into the padding. So a
//! shorter window is tried first, and the whole one only if the model is unsure of the result.

mod mel;
mod network;

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use mel::{HOP, Spectrogram};
use network::{Network, Shape};
use serde::Deserialize;
use strands_core::{CancellationToken, ModelError};
use tokenizers::Tokenizer;

use super::{SPEECH_RATE, Transcriber, fatal, read_json, unreadable};

/// The encoder has a position for every two columns of the spectrogram.
const SAMPLES_PER_POSITION: usize = 2 * HOP;
const POSITIONS_PER_SECOND: usize = SPEECH_RATE as usize / SAMPLES_PER_POSITION;
/// With less silence after the speech, or a shorter window, the model often repeats itself.
const PADDING: usize = 3 * POSITIONS_PER_SECOND;
const SHORTEST_WINDOW: usize = 8 * POSITIONS_PER_SECOND;
/// Start, language, task and no-timestamps.
const PROMPT_TOKENS: usize = 4;
/// Above this probability of the no-speech token, a text is made up.
const NO_SPEECH: f32 = 0.6;
/// Mean log-probabilities of a text's tokens.
const SURE: f32 = -0.6;
const GUESSING: f32 = -1.0;

/// A [`Transcriber`] that runs any size of Whisper in Hugging Face's format.
pub struct Whisper {
    shape: Shape,
    spectrogram: Spectrogram,
    network: Network,
    tokenizer: Tokenizer,
    tokens: Tokens,
    /// The tokens of the languages that may be spoken. None for an English-only model.
    languages: Vec<u32>,
}

/// From `generation_config.json`.
#[derive(Deserialize)]
struct Tokens {
    decoder_start_token_id: u32,
    eos_token_id: u32,
    no_timestamps_token_id: u32,
    /// Symbols, with which the model would describe sounds: `[Music]`.
    suppress_tokens: Vec<u32>,
    #[serde(default)]
    lang_to_id: HashMap<String, u32>,
    #[serde(default)]
    task_to_id: HashMap<String, u32>,
}

struct Attempt {
    text: Vec<u32>,
    no_speech: f32,
    confidence: f32,
    is_complete: bool,
}

impl Whisper {
    /// The repository to use unless the user names another.
    pub const DEFAULT_MODEL: &str = "openai/whisper-base";
    /// What [`Whisper::load`] needs of a repository.
    pub const FILES: &[&str] =
        &["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"];

    /// Reads the model in `dir`, which blocks. `language` is a code such as `en`; without one, each turn's
    /// language is detected.
    pub fn load(dir: &Path, language: Option<&str>) -> Result<Self, ModelError> {
        let hint = format!("a Whisper model is a directory with {}", Self::FILES.join(", "));
        let mut whisper = Self::read(dir).map_err(|error| error.with_hint(hint))?;
        if let Some(code) = language.map(|code| code.trim().to_lowercase()) {
            match whisper.tokens.lang_to_id.get(&format!("<|{code}|>")) {
                Some(&token) => whisper.languages = vec![token],
                None if whisper.languages.is_empty() && code == "en" => {}
                None => {
                    let message = format!("this Whisper model has no language `{}`", code.escape_debug());
                    return Err(fatal(message).with_hint("give a code such as en, de or ja"));
                }
            }
        }
        Ok(whisper)
    }

    fn read(dir: &Path) -> Result<Self, ModelError> {
        let [shape, tokens, tokenizer, weights] = [0, 1, 2, 3].map(|index| dir.join(Self::FILES[index]));
        let (shape, tokens): (Shape, Tokens) = (read_json(&shape)?, read_json(&tokens)?);
        let tokenizer = Tokenizer::from_file(&tokenizer).map_err(|cause| unreadable(&tokenizer, cause))?;
        // SAFETY: the tensors are copied out before this returns, and nothing writes to a finished download.
        let mapped = unsafe { VarBuilder::from_mmaped_safetensors(&[&weights], DType::F32, &Device::Cpu) };
        let (network, spectrogram) = mapped
            .and_then(|mapped| Ok((Network::load(&shape, &mapped)?, Spectrogram::new(shape.num_mel_bins)?)))
            .map_err(|cause| unreadable(&weights, cause))?;
        let languages = tokens.lang_to_id.values().copied().collect();
        Ok(Self { shape, spectrogram, network, tokenizer, tokens, languages })
    }

    /// Takes the likeliest token at each step, with the sound padded to so many of the encoder's positions.
    fn attempt(
        &self,
        samples: &[i16],
        positions: usize,
        cancel: &CancellationToken,
    ) -> candle_core::Result<Attempt> {
        let Self { network, tokens, .. } = self;
        let mut cache = network.listen(&self.spectrogram.of(samples, 2 * positions)?, cancel)?;
        let mut read = |token| network.read(token, &mut cache, cancel);

        let first = network.predict(&read(tokens.decoder_start_token_id)?)?;
        // The token before no-timestamps, under one of two names.
        let no_speech = probability(&first, tokens.no_timestamps_token_id.wrapping_sub(1));
        let mut attempt = Attempt { text: Vec::new(), no_speech, confidence: 0.0, is_complete: false };
        if let Some(language) = likeliest(&first, self.languages.iter().copied()) {
            read(language)?;
            tokens.task_to_id.get("transcribe").map(|&task| read(task)).transpose()?;
        }

        let limit = self.shape.max_target_positions.saturating_sub(PROMPT_TOKENS);
        let (mut token, mut log_sum) = (tokens.no_timestamps_token_id, 0.0);
        while !attempt.is_complete && attempt.text.len() < limit {
            let mut next = network.predict(&read(token)?)?;
            for &suppressed in &tokens.suppress_tokens {
                next.get_mut(suppressed as usize).into_iter().for_each(|slot| *slot = 0.0);
            }
            // The tokens after the end of text are all special.
            token = likeliest(&next, 0..=tokens.eos_token_id).unwrap_or(tokens.eos_token_id);
            log_sum += probability(&next, token).ln();
            attempt.is_complete = token == tokens.eos_token_id;
            attempt.text.push(token);
            attempt.confidence = log_sum / attempt.text.len() as f32;
            if let Some(surplus) = circling(&attempt.text) {
                attempt.text.truncate(attempt.text.len() - surplus);
                break;
            }
        }
        Ok(attempt)
    }

    fn words(&self, samples: &[i16], cancel: &CancellationToken) -> candle_core::Result<Vec<u32>> {
        let whole = self.shape.max_source_positions;
        let short = (samples.len() / SAMPLES_PER_POSITION + PADDING).max(SHORTEST_WINDOW).min(whole);
        let mut attempt = self.attempt(samples, short, cancel)?;
        let is_sure = attempt.is_complete
            && attempt.no_speech <= NO_SPEECH
            && attempt.confidence > SURE
            && !repeats(&attempt.text);
        if short < whole && !is_sure {
            attempt = self.attempt(samples, whole, cancel)?;
        }
        let is_made_up = attempt.no_speech > NO_SPEECH
            || attempt.no_speech > NO_SPEECH / 2.0 && attempt.confidence < GUESSING;
        Ok(if is_made_up { Vec::new() } else { attempt.text })
    }
}

impl Transcriber for Whisper {
    fn transcribe(&self, samples: &[i16], cancel: &CancellationToken) -> Result<String, ModelError> {
        let failed = |cause: &dyn std::fmt::Display| fatal(format!("cannot transcribe speech: {cause}"));
        if samples.len() > self.shape.max_source_positions * SAMPLES_PER_POSITION {
            return Err(
                failed(&"it is over 30 s long").with_hint("a `Listener` cuts longer speech into pieces")
            );
        }
        let words = self.words(samples, cancel).map_err(|cause| failed(&cause))?;
        Ok(self.tokenizer.decode(&words, true).map_err(|cause| failed(&cause))?.trim().to_owned())
    }
}

fn probability(probabilities: &[f32], token: u32) -> f32 {
    probabilities.get(token as usize).copied().unwrap_or(0.0)
}

fn likeliest(probabilities: &[f32], among: impl Iterator<Item = u32>) -> Option<u32> {
    among.max_by(|&a, &b| probability(probabilities, a).total_cmp(&probability(probabilities, b)))
}

/// If `text` ends in one phrase over and over, as it would for ever, how many tokens follow the first of them.
fn circling(text: &[u32]) -> Option<usize> {
    (1..=text.len() / 4).find_map(|period| {
        // A short phrase may really be said a few times.
        let surplus = period * 3.max(12 / period);
        let tail = &text[text.len().checked_sub(surplus + period)?..];
        (tail[period..] == tail[..surplus]).then_some(surplus)
    })
}

/// Whether the text's first tokens come again: in a short window, the model's usual fault is to start over.
fn repeats(text: &[u32]) -> bool {
    let start = &text[..(text.len() / 3).clamp(1, 3).min(text.len())];
    !start.is_empty() && text.windows(start.len()).skip(1).any(|later| later == start)
}
