//! WebRTC's echo canceller, driven block by block.
//!
//! It subtracts the echo that it predicts, and then turns down whatever may be left. That second stage also
//! swallows the first tenth of a second of a person who talks over the speaker, so the sound between the two
//! stages is what shows an interruption in time. WebRTC's own pipeline does not give it out.

use std::collections::VecDeque;

use sonora_aec3::block::Block;
use sonora_aec3::block_processor::BlockProcessor;
use sonora_aec3::common::BLOCK_SIZE;
use sonora_aec3::config::EchoCanceller3Config;

use super::processor::{RATE, power};

const CLIPPED: f32 = 32_700.0;
/// More than the longest delay that the canceller finds.
const REMEMBERED_FRAMES: usize = 100;
/// How many frames, from that delay on, may be the source of the echo in one.
const SOURCE_FRAMES: usize = 4;
/// What a room keeps of a sound's power from one frame to the next: 60 dB go in 0.4 s.
const REVERBERATION: f32 = 0.7;

/// Two powers that describe a frame.
#[derive(Clone, Copy)]
pub(super) struct Residue {
    /// Of what was heard, less the predicted echo.
    pub(super) left: f32,
    /// Of the sound whose echo was due.
    pub(super) source: f32,
}

pub(super) struct EchoCanceller {
    blocks: BlockProcessor,
    played: Vec<f32>,
    heard: Vec<f32>,
    clean: VecDeque<f32>,
    /// Of the frames played, newest first.
    powers: VecDeque<f32>,
    source: f32,
}

impl EchoCanceller {
    pub(super) fn new(stream_delay_ms: u32) -> Self {
        let mut blocks = BlockProcessor::new(&EchoCanceller3Config::default(), RATE as usize, 1, 1);
        if stream_delay_ms > 0 {
            blocks.set_audio_buffer_delay(stream_delay_ms as i32);
        }
        // A frame is two and a half blocks, so the output runs half a block behind.
        Self {
            blocks,
            played: Vec::new(),
            heard: Vec::new(),
            clean: vec![0.0; BLOCK_SIZE / 2].into(),
            powers: VecDeque::new(),
            source: 0.0,
        }
    }

    /// Takes the echo out of `heard`, and tells what was left after the first stage.
    pub(super) fn cancel(&mut self, played: &[f32], heard: &mut [f32]) -> Residue {
        self.played.extend(played);
        self.heard.extend(&*heard);
        let is_clipped = heard.iter().any(|sample| sample.abs() >= CLIPPED);
        let (mut block, mut linear, mut subtracted) = (Block::new(1, 1), Block::new(1, 1), Vec::<f32>::new());
        while self.heard.len() >= BLOCK_SIZE {
            take_block(&mut self.played, &mut block);
            self.blocks.buffer_render(&block);
            take_block(&mut self.heard, &mut block);
            self.blocks.process_capture(false, is_clipped, Some(&mut linear), &mut block);
            subtracted.extend(linear.view(0, 0));
            self.clean.extend(block.view(0, 0));
        }
        let clean = self.clean.drain(..heard.len());
        heard.iter_mut().zip(clean).for_each(|(slot, sample)| *slot = sample);

        self.powers.truncate(REMEMBERED_FRAMES - 1);
        self.powers.push_front(power(played));
        let delay = usize::try_from(self.blocks.get_metrics().delay_ms / 10).unwrap_or(0);
        let sources = self.powers.iter().skip(delay).take(SOURCE_FRAMES).copied();
        self.source = sources.fold(self.source * REVERBERATION, f32::max);
        Residue { left: power(&subtracted), source: self.source }
    }
}

fn take_block(samples: &mut Vec<f32>, block: &mut Block) {
    block.view_mut(0, 0).copy_from_slice(samples.drain(..BLOCK_SIZE).as_slice());
}
