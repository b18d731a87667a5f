//! Finds where a person's turn begins and ends. It counts frames and reads no clock.

use crate::TurnDetection;
use crate::audio::{Detector, power};

/// The samples in 10 ms.
pub(super) const FRAME: usize = super::SPEECH_RATE as usize / 100;
/// A turn begins when this many of the last 32 frames are voice, which a click or a knock never is.
const START_FRAMES: u32 = 10;
/// What is kept from before that, for soft first sounds.
const LEAD_FRAMES: usize = 60;
/// After this much silence, less than any that ends a turn, the turn is worth transcribing.
const PAUSE_FRAMES: u32 = 20;
/// A longer turn goes in pieces, since Whisper takes 30 s at most.
const PIECE_FRAMES: usize = 2500;
/// A piece ends in the quietest fifth of a second of its last ten.
const CUT_FRAMES: (usize, usize) = (20, 1000);

pub(super) enum Step {
    Started,
    /// A part of a long turn, which no later step repeats.
    Piece(Vec<i16>),
    /// All of the turn since its last piece. Either `Resumed` or `Ended` follows.
    Paused(Vec<i16>),
    Resumed,
    Ended,
}

pub(super) struct Turns {
    pub(super) end_of_turn: TurnDetection,
    detector: Detector,
    samples: Vec<i16>,
    /// A bit for each of the last frames, set for voice.
    recent: u32,
    /// Within a turn, the frames since the last voice.
    silence: Option<u32>,
}

impl Turns {
    pub(super) fn new(end_of_turn: TurnDetection) -> Self {
        Self { end_of_turn, detector: Detector::new(), samples: Vec::new(), recent: 0, silence: None }
    }

    pub(super) fn step(&mut self, frame: &[i16]) -> Option<Step> {
        self.samples.extend(frame);
        let threshold = if self.silence.is_some() { Detector::POSSIBLE } else { Detector::LIKELY };
        self.recent = self.recent << 1 | u32::from(self.detector.voice(frame) > threshold);
        let Some(before) = self.silence else {
            self.samples.drain(..self.samples.len().saturating_sub(LEAD_FRAMES * FRAME));
            self.silence = (self.recent.count_ones() >= START_FRAMES).then_some(0);
            return self.silence.map(|_| Step::Started);
        };
        // A stray frame or two does not keep a turn open.
        let silence = if self.recent.trailing_ones() >= 3 { 0 } else { before + 1 };
        self.silence = Some(silence);
        if u128::from(silence) * 10 >= self.end_of_turn.silence().as_millis() {
            (self.silence, self.recent) = (None, 0);
            // What was transcribed must not lead into the next turn.
            self.samples.drain(..self.samples.len() - (silence - PAUSE_FRAMES) as usize * FRAME);
            Some(Step::Ended)
        } else if silence == PAUSE_FRAMES {
            Some(Step::Paused(self.samples.clone()))
        } else if before >= PAUSE_FRAMES {
            (silence == 0).then_some(Step::Resumed)
        } else {
            (self.samples.len() >= PIECE_FRAMES * FRAME).then(|| Step::Piece(self.cut()))
        }
    }

    fn cut(&mut self) -> Vec<i16> {
        let (width, reach) = (CUT_FRAMES.0 * FRAME, CUT_FRAMES.1 * FRAME);
        let starts = (self.samples.len() - reach..self.samples.len() - width).step_by(width / 4);
        let quietest = starts.min_by_key(|&start| power(&self.samples[start..start + width]) as u32);
        self.samples.drain(..quietest.unwrap_or(0) + width / 2).collect()
    }
}
