//! The sound card, by way of the `strands-audio` program: it links system libraries that `strands` must not need.
//!
//! Raw samples go to its standard input and come from its standard output. It ends when either is closed.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;

use strands_core::Env;
use strands_core::text::printable;

use super::device::{AudioError, DEVICE_FRAME, DEVICE_RATE, Device, Frame};
use crate::Audio;

const PROGRAM: &str = "strands-audio";
const HOW_TO_GET_IT: &str = "no archive or package has it: in a checkout of strands-rs, run \
    `cargo install --locked --path audio`, and keep ~/.cargo/bin on PATH. That needs Rust, and on Linux pkg-config \
    and ALSA's headers (libasound2-dev or alsa-lib-devel)";

pub(super) struct Companion {
    child: Child,
    /// The last line of its standard error. ALSA writes there too, at any length, so it is read all along.
    last_words: Option<JoinHandle<String>>,
}

impl Companion {
    pub(super) fn start(env: &Env) -> Result<Self, AudioError> {
        let mut command = Command::new(PROGRAM);
        // In a group of its own, a Ctrl-C that only cancels a turn does not reach it.
        command.env_clear().envs(env.iter()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| {
            let message = match cause.kind() {
                io::ErrorKind::NotFound => format!("the microphone needs `{PROGRAM}`, which is not on PATH"),
                _ => format!("cannot start `{PROGRAM}`: {cause}"),
            };
            AudioError::new(message, HOW_TO_GET_IT)
        })?;
        let last_words = child.stderr.take().map(|stderr| {
            // As bytes, since a device's name need not be UTF-8.
            let lines = io::BufRead::split(io::BufReader::new(stderr), b'\n').map_while(Result::ok);
            std::thread::spawn(|| String::from_utf8_lossy(&lines.last().unwrap_or_default()).into_owned())
        });
        Ok(Self { child, last_words })
    }

    fn transfer(&mut self, played: &Frame) -> Option<Vec<i16>> {
        let mut bytes = [0; 2 * DEVICE_FRAME];
        self.child.stdin.as_mut()?.write_all(played.map(i16::to_le_bytes).as_flattened()).ok()?;
        self.child.stdout.as_mut()?.read_exact(&mut bytes).ok()?;
        Some(Audio::from_le_bytes(&bytes, DEVICE_RATE).samples)
    }

    fn failure(&mut self) -> AudioError {
        let _ = self.child.kill();
        let words = self.last_words.take().and_then(|reader| reader.join().ok()).unwrap_or_default();
        let message = match words.trim_start_matches("error: ") {
            "" => format!("`{PROGRAM}` ended unexpectedly"),
            words => printable(words).into_owned(),
        };
        let hint =
            "`strands-audio --list` shows the devices; STRANDS_MICROPHONE and STRANDS_SPEAKER choose them";
        AudioError::new(message, hint)
    }
}

impl Device for Companion {
    fn exchange(&mut self, played: &Frame, heard: &mut Frame) -> Result<bool, AudioError> {
        heard.copy_from_slice(&self.transfer(played).ok_or_else(|| self.failure())?);
        Ok(true)
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
