//! Devices, the echo canceller and playback.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use strands_core::Env;
use strands_voice::Audio;
use strands_voice::audio::{AudioError, AudioIo, AudioSettings, DEVICE_RATE, Microphone, device};

use crate::room::{Recording, power, record};
use crate::sounds::{babble, hiss, silence, tone};

const SECOND: usize = DEVICE_RATE as usize;

async fn room(reply: Audio, person: &[i16], settings: AudioSettings) -> Recording {
    record(reply, person, settings, &mut |_, _| {}).await
}

async fn open(variables: &[(&str, &Path)]) -> Result<(AudioIo, Microphone), AudioError> {
    let env: Env = variables.iter().map(|(name, path)| (*name, path.to_string_lossy())).collect();
    AudioIo::open(device(&env)?, AudioSettings::default()).await
}

async fn hear(microphone: &mut Microphone, frames: usize) -> Vec<i16> {
    let mut samples = Vec::new();
    for _ in 0..frames {
        samples.extend(microphone.recv().await.expect("it is open").expect("it works"));
    }
    samples
}

pub(crate) fn install(dir: &Path, name: &str, script: &str) {
    // Written by another process: a file that this one has open, while another test forks, cannot be run.
    let (text, path) = (format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"), dir.join(name));
    let status = Command::new("sh").args(["-c", r#"printf %s "$0" > "$1""#, &text]).arg(&path).status();
    assert!(status.expect("sh runs").success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).expect("it is ours");
}

#[tokio::test]
async fn an_echo_is_removed_and_does_not_pause_playback() {
    for (rate, stream_delay_ms) in [(16_000, 0), (24_000, 40)] {
        let reply = babble(5.0, 190.0, DEVICE_RATE);
        let settings = AudioSettings { rate, stream_delay_ms, headset: false };
        let recording = room(reply.clone(), &silence(5.1, DEVICE_RATE), settings).await;
        assert!(recording.removed_db() >= 24.0, "{} dB at {rate}", recording.removed_db());
        assert!(recording.played[SECOND / 100..].starts_with(&reply.samples), "playback paused at {rate}");
    }
}

#[tokio::test]
async fn a_headset_turns_off_only_the_echo_cancellation() {
    let settings = AudioSettings { headset: true, ..AudioSettings::default() };
    let echo = room(babble(1.0, 190.0, DEVICE_RATE), &silence(1.0, DEVICE_RATE), settings).await;
    assert!(echo.removed_db() < 12.0, "{} dB", echo.removed_db());
    let noise = room(tone(0.0, 0.0, DEVICE_RATE), &hiss(3.0, 500, DEVICE_RATE), settings).await;
    assert!(noise.removed_db() > 12.0, "{} dB", noise.removed_db());
}

#[tokio::test]
async fn a_voice_pauses_playback_within_100_ms_and_nothing_is_lost() {
    let reply = babble(3.0, 190.0, DEVICE_RATE);
    let interruption = [silence(2.1, DEVICE_RATE), babble(0.5, 110.0, DEVICE_RATE).samples].concat();
    let recording = room(reply.clone(), &interruption, AudioSettings::default()).await;
    assert!((2100..=2200).contains(&recording.silent_from_ms()), "{}", recording.silent_from_ms());

    let then_silence = [interruption, silence(2.0, DEVICE_RATE)].concat();
    let played = room(reply.clone(), &then_silence, AudioSettings::default()).await.played;
    assert!(played.iter().filter(|&&it| it != 0).eq(reply.samples.iter().filter(|&&it| it != 0)));
}

#[tokio::test]
async fn clearing_empties_playback_and_muting_gives_silence() {
    let (person, mut frames) = (hiss(1.0, 3000, DEVICE_RATE), 0);
    let recording = record(tone(5.0, 440.0, 24_000), &person, AudioSettings::default(), &mut |io, _| {
        io.set_muted(true);
        frames += 1;
        if frames == 50 {
            io.playback().clear();
        }
    })
    .await;
    assert_eq!(recording.silent_from_ms(), 550);
    assert_eq!(power(&recording.clean[160..]), 0.0);
}

#[test]
fn resampling_keeps_length_pitch_and_loudness() {
    for (from, to) in [(22_050, 48_000), (44_100, 16_000), (8000, 48_000), (11_025, 16_000), (16_001, 24_000)]
    {
        let samples = tone(1.0, 440.0, from).resampled(to).samples;
        let cycles = samples[to as usize / 2..].windows(2).filter(|pair| pair[0] < 0 && pair[1] >= 0).count();
        assert_eq!(samples.len(), to as usize);
        assert!(cycles.abs_diff(220) <= 1 && (power(&samples) / 5e7 - 1.0).abs() < 0.02, "{from} to {to}");
    }
    let too_high = tone(1.0, 12_000.0, 48_000).resampled(16_000).samples;
    assert!(power(&too_high) < 5e7 / 1000.0);
    let too_low = tone(1.0, 440.0, 16_000).resampled(4000);
    assert_eq!((too_low.samples.len(), too_low.sample_rate), (8000, 8000));
}

#[test]
fn a_wav_file_may_end_early_but_not_fail() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::TimedOut.into())
        }
    }
    let (mut file, sample_format) = (io::Cursor::new(Vec::new()), hound::SampleFormat::Int);
    let spec = hound::WavSpec { channels: 1, sample_rate: 8000, bits_per_sample: 16, sample_format };
    let mut wav = hound::WavWriter::new(&mut file, spec).expect("room");
    [1, 2, 3].into_iter().try_for_each(|sample| wav.write_sample(sample)).expect("room");
    wav.finalize().expect("room");
    let start = &file.get_ref()[..file.get_ref().len() - 2];
    assert_eq!(Audio::from_wav(start).expect("it only ends early").samples, [1, 2]);
    assert_eq!(Audio::from_wav(start.chain(Failing)).expect_err("it fails").to_string(), "timed out");
}

#[tokio::test]
async fn wav_files_serve_as_a_device() {
    let dir = tempfile::tempdir().expect("a directory");
    let (input, output) = (dir.path().join("in.WAV"), dir.path().join("out.wav"));
    let (sample_rate, sample_format) = (44_100, hound::SampleFormat::Int);
    let spec = hound::WavSpec { channels: 2, sample_rate, bits_per_sample: 24, sample_format };
    let mut wav = hound::WavWriter::create(&input, spec).expect("a file");
    for sample in babble(0.3, 110.0, sample_rate).samples.into_iter().flat_map(|sample| [sample; 2]) {
        wav.write_sample(i32::from(sample) << 8).expect("room");
    }
    wav.finalize().expect("room");
    assert_eq!(
        Audio::from_wav(File::open(&input).expect("it is there")).ok(),
        Some(babble(0.3, 110.0, sample_rate))
    );

    let variables = [("STRANDS_AUDIO_INPUT", &*input), ("STRANDS_AUDIO_OUTPUT", &*output)];
    let (io, mut microphone) = open(&variables).await.expect("it opens");
    assert!(power(&hear(&mut microphone, 30).await) > 1e4);
    io.playback().play(Audio { samples: vec![7; 1000], sample_rate: DEVICE_RATE });
    io.playback().drain_to(Duration::ZERO).await;
    drop(io);
    while microphone.recv().await.is_some() {}
    let played = Audio::from_wav(File::open(output).expect("it was made")).expect("it is whole");
    assert_eq!(played.samples.iter().filter(|&&sample| sample == 7).count(), 1000);
}

#[tokio::test]
async fn a_pipe_is_silent_until_it_is_written() {
    let dir = tempfile::tempdir().expect("a directory");
    let pipe = dir.path().join("microphone");
    assert!(Command::new("mkfifo").arg(&pipe).status().expect("mkfifo runs").success());
    let (_io, mut microphone) = open(&[("STRANDS_AUDIO_INPUT", &pipe)]).await.expect("it opens");
    assert!(power(&hear(&mut microphone, 5).await) < 100.0);
    let mut writer = File::options().write(true).open(pipe).expect("it has a reader");
    writer.write_all(&babble(0.3, 110.0, DEVICE_RATE).to_le_bytes()).expect("room");
    while power(&hear(&mut microphone, 1).await) < 1e4 {}
}

#[tokio::test]
async fn a_device_that_cannot_be_had_says_why() {
    let dir = tempfile::tempdir().expect("a directory");
    let error = open(&[("PATH", dir.path())]).await.err().expect("no program");
    assert_eq!(error.message, "the microphone needs `strands-audio`, which is not on PATH");
    assert!(error.hint.contains("cargo install"));

    install(
        dir.path(),
        "strands-audio",
        r"printf 'ALSA lib: Ger\344t\n' >&2; echo 'error: there is no microphone' >&2; exit 1",
    );
    assert_eq!(
        open(&[("PATH", dir.path())]).await.err().expect("no device").message,
        "there is no microphone"
    );

    let text = dir.path().join("text.wav");
    fs::write(&text, "not a sound").expect("room");
    let error = open(&[("STRANDS_AUDIO_INPUT", &text)]).await.err().expect("no sound");
    assert!(error.message.starts_with(&format!("cannot read `{}`", text.display())), "{error}");
    let both = open(&[("STRANDS_AUDIO_INPUT", &text), ("STRANDS_AUDIO_OUTPUT", &text)]).await;
    assert!(both.err().expect("one file").message.ends_with("it is also the input"));
}

#[tokio::test]
async fn a_device_that_goes_away_is_reported_and_playback_does_not_wait_for_it() {
    let dir = tempfile::tempdir().expect("a directory");
    install(dir.path(), "strands-audio", "head -c 960; echo 'error: the speaker failed' >&2");
    let (io, mut microphone) = open(&[("PATH", dir.path())]).await.expect("it opens");
    hear(&mut microphone, 1).await;
    io.playback().play(tone(1.0, 440.0, 16_000));
    assert_eq!(
        microphone.recv().await.expect("an error").expect_err("it is gone").message,
        "the speaker failed"
    );
    io.playback().drain_to(Duration::ZERO).await;
}

#[tokio::test]
async fn settings_come_from_variables_and_are_checked() {
    let read = |name, value| AudioSettings::from_env(&Env::from_iter([(name, value)]));
    assert_eq!(read("STRANDS_AUDIO_HEADSET", " True").map(|it| it.headset), Ok(true));
    assert_eq!(
        read("STRANDS_AUDIO_HEADSET", "2").expect_err("no switch").message,
        "STRANDS_AUDIO_HEADSET is `2`"
    );
    let settings = read("STRANDS_AUDIO_STREAM_DELAY_MS", "1001").expect("a number");
    let silent = device(&Env::from_iter([("STRANDS_AUDIO_INPUT", "/dev/null")])).expect("a device");
    let error = AudioIo::open(silent, settings).await.err().expect("too long");
    assert_eq!(error.message, "a stream delay of 1001 ms is too long");
}
