//! WAV files and pipes as a device. They run in real time, and give silence when they have nothing else.
//!
//! A name that ends in `.wav` is a WAV file. Anything else carries raw samples at the device's rate.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hound::{SampleFormat, WavSpec, WavWriter};

use super::device::{AudioError, DEVICE_FRAME, DEVICE_RATE, Device, Frame};
use crate::Audio;

const FRAME_TIME: Duration = Duration::from_millis(10);
/// A WAV file's length is 32 bits, which is a little over 12 hours.
const MAX_WAV_SAMPLES: u32 = 12 * 3600 * DEVICE_RATE;
const WAV: WavSpec =
    WavSpec { channels: 1, sample_rate: DEVICE_RATE, bits_per_sample: 16, sample_format: SampleFormat::Int };

pub(super) struct Files {
    input: Option<(PathBuf, Input)>,
    output: Option<(PathBuf, Output)>,
    due: Option<Instant>,
}

enum Input {
    Wav(std::vec::IntoIter<i16>),
    /// With the bytes of a frame that is not yet whole.
    Raw(File, Vec<u8>),
}

enum Output {
    Wav(WavWriter<BufWriter<File>>),
    Raw(File),
}

impl Files {
    pub(super) fn open(input: Option<&Path>, output: Option<&Path>) -> Result<Self, AudioError> {
        if let Some(path) = output
            && let (Ok(output), Some(Ok(input))) = (path.canonicalize(), input.map(Path::canonicalize))
            && output == input
        {
            return Err(unwritable(path, "it is also the input"));
        }
        let input = input.map(|path| match Input::open(path) {
            Ok(input) => Ok((path.to_owned(), input)),
            Err(cause) => Err(unreadable(path, cause)),
        });
        let input = input.transpose()?;
        let output = output.map(|path| match Output::open(path) {
            Ok(output) => Ok((path.to_owned(), output)),
            Err(cause) => Err(unwritable(path, cause)),
        });
        Ok(Self { input, output: output.transpose()?, due: None })
    }
}

impl Device for Files {
    fn exchange(&mut self, played: &Frame, heard: &mut Frame) -> Result<bool, AudioError> {
        if let Some((path, output)) = &mut self.output {
            output.write(played).map_err(|cause| unwritable(path, cause))?;
        }
        let due = self.due.get_or_insert_with(Instant::now);
        *due += FRAME_TIME;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        heard.fill(0);
        if let Some((path, input)) = &mut self.input {
            input.read(heard).map_err(|cause| unreadable(path, cause))?;
        }
        Ok(true)
    }
}

impl Input {
    fn open(path: &Path) -> io::Result<Self> {
        if is_wav(path) {
            let sound = Audio::from_wav(BufReader::new(File::open(path)?))?;
            return Ok(Self::Wav(sound.resampled(DEVICE_RATE).samples.into_iter()));
        }
        Ok(Self::Raw(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?, Vec::new()))
    }

    fn read(&mut self, heard: &mut Frame) -> io::Result<()> {
        match self {
            Self::Wav(samples) => heard.iter_mut().zip(samples).for_each(|(slot, sample)| *slot = sample),
            Self::Raw(file, bytes) => {
                let missing = 2 * DEVICE_FRAME - bytes.len();
                unless_blocked(file.take(missing as u64).read_to_end(bytes))?;
                if bytes.len() == 2 * DEVICE_FRAME {
                    heard.copy_from_slice(&Audio::from_le_bytes(&std::mem::take(bytes), DEVICE_RATE).samples);
                }
            }
        }
        Ok(())
    }
}

impl Output {
    fn open(path: &Path) -> hound::Result<Self> {
        if is_wav(path) {
            return WavWriter::create(path, WAV).map(Self::Wav);
        }
        let mut options = File::options();
        // Open for reading too, a pipe needs no reader yet.
        options.read(true).write(true).create(true).truncate(true).custom_flags(libc::O_NONBLOCK);
        Ok(Self::Raw(options.open(path)?))
    }

    fn write(&mut self, played: &Frame) -> hound::Result<()> {
        match self {
            Self::Wav(file) if file.len() >= MAX_WAV_SAMPLES => Err(io::Error::other("it is full").into()),
            Self::Wav(file) => {
                played.iter().try_for_each(|&sample| file.write_sample(sample))?;
                // The header then tells the truth at any moment, however the program ends.
                file.flush()
            }
            Self::Raw(file) => Ok(unless_blocked(file.write(played.map(i16::to_le_bytes).as_flattened()))?),
        }
    }
}

/// Like a sound card, a pipe never holds up the clock: when empty it is silent, and when full it drops frames.
fn unless_blocked(result: io::Result<usize>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

fn is_wav(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wav"))
}

fn unreadable(path: &Path, cause: impl Display) -> AudioError {
    let hint = "STRANDS_AUDIO_INPUT names a WAV file, or a pipe of 16-bit mono samples at 48 kHz";
    AudioError::new(format!("cannot read `{}`: {cause}", path.display()), hint)
}

fn unwritable(path: &Path, cause: impl Display) -> AudioError {
    let hint = "STRANDS_AUDIO_OUTPUT names a WAV file to write, or a pipe";
    AudioError::new(format!("cannot write `{}`: {cause}", path.display()), hint)
}
