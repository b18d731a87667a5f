//! Sounds made from formulas, so that the tests need no speech program.

use std::f32::consts::{PI, TAU};

use strands_voice::Audio;

/// Babble: four syllables a second, each a buzz near `pitch` that is shaped by a vowel's formants.
pub(crate) fn babble(seconds: f32, pitch: f32, sample_rate: u32) -> Audio {
    const VOWELS: [[f32; 3]; 4] =
        [[730.0, 1090.0, 2440.0], [400.0, 2000.0, 2550.0], [570.0, 840.0, 2410.0], [660.0, 1720.0, 2410.0]];
    let rate = sample_rate as f32;
    let (mut phase, mut states, mut random) =
        (0.0, [[0.0_f32; 2]; 3], fastrand::Rng::with_seed(pitch as u64));
    let tune: Vec<_> = (0..=(seconds * 4.0) as usize).map(|_| (random.usize(..4), random.f32())).collect();
    let wave = (0..(seconds * rate) as usize).map(|index| {
        let syllables = index as f32 / rate * 4.0;
        let (vowel, tone) = tune[syllables as usize];
        phase = (phase + pitch * (0.9 + 0.3 * tone - 0.15 * syllables.fract()) / rate).fract();
        let mut value = phase - 0.5 + 0.1 * (random.f32() - 0.5);
        for (formant, [last, before]) in VOWELS[vowel].iter().zip(&mut states) {
            let radius = (-PI * 120.0 / rate).exp();
            let (a, b) = (2.0 * radius * (TAU * formant / rate).cos(), -radius * radius);
            value = (1.0 - a - b) * value + a * *last + b * *before;
            (*last, *before) = (value, *last);
        }
        value * (3.0 * (PI * syllables.fract()).sin()).min(1.0)
    });
    Audio { samples: wave.map(|value| (value * 6000.0) as i16).collect(), sample_rate }
}

pub(crate) fn silence(seconds: f32, sample_rate: u32) -> Vec<i16> {
    vec![0; (seconds * sample_rate as f32) as usize]
}

pub(crate) fn hiss(seconds: f32, amplitude: i16, sample_rate: u32) -> Vec<i16> {
    let mut random = fastrand::Rng::with_seed(2);
    silence(seconds, sample_rate).iter().map(|_| random.i16(-amplitude..=amplitude)).collect()
}

pub(crate) fn tone(seconds: f32, hertz: f32, sample_rate: u32) -> Audio {
    let sample = |index| ((index as f32 * hertz / sample_rate as f32).fract() * TAU).sin() * 10_000.0;
    let samples = (0..(seconds * sample_rate as f32) as usize).map(|index| sample(index) as i16).collect();
    Audio { samples, sample_rate }
}
