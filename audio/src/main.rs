//! The microphone and the speaker of `strands`, as a program of their own because they link system libraries.

mod streams;

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use cpal::traits::{DeviceTrait, HostTrait};
use streams::{FRAME, Speaker};

const USAGE: &str = "\
Plays standard input on the speaker, and writes what the microphone hears to standard output.
Both are 16-bit little-endian mono samples at 48 kHz, in real time. It ends when either is closed.

Usage: strands-audio [--list | --version | --help]

STRANDS_MICROPHONE and STRANDS_SPEAKER choose devices by the ids that --list shows.";
/// A second. Beyond it, what the microphone hears is dropped.
const UNREAD_FRAMES: usize = 100;
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[expect(clippy::large_enum_variant, reason = "a box would allocate in the sound card's callback")]
enum Event {
    Heard([i16; FRAME]),
    Failed(String),
    InputClosed,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let result = match arguments.join(" ").as_str() {
        "" => run(),
        "--list" => list(),
        "--version" | "-V" => say(concat!("strands-audio ", env!("CARGO_PKG_VERSION"))),
        "--help" | "-h" => say(USAGE),
        other => Err(format!("unknown arguments `{other}`; see --help").into()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // `strands` shows the last line.
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let (sender, events) = mpsc::sync_channel(UNREAD_FRAMES);
    let host = cpal::default_host();
    let microphone = choose(&host, "microphone", host.default_input_device())?;
    let speaker = choose(&host, "speaker", host.default_output_device())?;
    let (_playing, mut speaker) =
        Speaker::open(&speaker, &sender).map_err(|cause| format!("cannot open the speaker: {cause}"))?;
    let _recording = streams::record(&microphone, &sender)
        .map_err(|cause| format!("cannot open the microphone: {cause}"))?;
    thread::spawn(move || {
        let mut bytes = [[0; 2]; FRAME];
        while io::stdin().read_exact(bytes.as_flattened_mut()).is_ok() {
            speaker.play(&bytes.map(i16::from_le_bytes));
        }
        sender.send(Event::InputClosed).ok()
    });
    let mut stdout = io::stdout().lock();
    loop {
        let frame = match events.recv_timeout(SILENCE_TIMEOUT).map_err(|_| "the microphone gives no sound")? {
            Event::Heard(frame) => frame.map(i16::to_le_bytes),
            Event::Failed(message) => return Err(message.into()),
            Event::InputClosed => return Ok(()),
        };
        if stdout.write_all(frame.as_flattened()).and_then(|()| stdout.flush()).is_err() {
            return Ok(());
        }
    }
}

fn choose(host: &cpal::Host, role: &str, default: Option<cpal::Device>) -> Result<cpal::Device> {
    let variable = format!("STRANDS_{}", role.to_uppercase());
    let id = env::var(&variable).unwrap_or_default();
    Ok(match id.trim() {
        "" => default.ok_or_else(|| format!("there is no {role}"))?,
        id => (id.parse().ok().and_then(|id| host.device_by_id(&id)))
            .ok_or_else(|| format!("there is no {role} `{id}`, which {variable} names"))?,
    })
}

fn list() -> Result<()> {
    for device in cpal::default_host().devices()? {
        let roles = match (device.supports_input(), device.supports_output()) {
            (true, true) => "both",
            (true, false) => "microphone",
            (false, true) => "speaker",
            (false, false) => continue,
        };
        say(&format!("{}\t{roles}\t{device}", device.id()?))?;
    }
    Ok(())
}

fn say(line: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}
