//! Shows a video to a model that sees only pictures. FFmpeg runs in the sandbox, as any command does, since
//! decoding a stranger's file is a risk.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use strands_core::sandbox::{Command, Exit, Stream};
use strands_core::text::{clip, single_quoted};
use strands_core::{CancellationToken, ImageFormat, ResultBlock, Sandbox, ToolOutput};

use crate::media::Media;

const FRAMES: u32 = 8;
const MAX_SIDE: u32 = 768;
const DECODERS_AT_ONCE: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(60);
/// Several times what a frame needs.
const MAX_OUTPUT_BYTES: usize = 4 << 20;
const NOT_FOUND: i32 = 127;

pub(crate) struct Video<'a> {
    pub(crate) sandbox: &'a dyn Sandbox,
    pub(crate) path: &'a Path,
    pub(crate) format: &'static str,
    pub(crate) cancel: &'a CancellationToken,
}

impl Video<'_> {
    /// Evenly spaced frames of `seconds` from `start`, which by default is all of it.
    pub(crate) async fn sample(
        &self,
        start: Option<usize>,
        seconds: Option<usize>,
    ) -> io::Result<ToolOutput> {
        // With its format forced, the file cannot pose as a playlist of other files or of URLs.
        let demuxer = if matches!(self.format, "webm" | "mkv") { "matroska" } else { self.format };
        let file = single_quoted(&format!("file:{}", self.sandbox.resolve(self.path)?.display()));
        let input = format!("-v error -protocol_whitelist file -f {demuxer} -i {file}");

        let length = self.length(&input).await?;
        let start = start.unwrap_or(0) as f64;
        let span = seconds.map_or(length, |seconds| seconds.max(1) as f64).min(length - start);
        if span <= 0.0 {
            return Ok(format!("[The video lasts {length:.2} s; offset {start} is past the end.]").into());
        }

        let times = (0..FRAMES).map(|index| start + span * f64::from(index) / f64::from(FRAMES));
        let decoding = stream::iter(times).map(|time| self.frame(&input, time));
        let decoded: Vec<_> = decoding.buffered(DECODERS_AT_ONCE).collect().await;
        let (mut frames, mut missing, mut failure) = (Vec::new(), Vec::new(), None);
        for (time, frame) in decoded {
            let time = format!("{time:.2}");
            match frame {
                Ok(jpeg) if !jpeg.is_empty() => frames.push((time, jpeg)),
                other => {
                    missing.push(time);
                    failure = failure.or(other.err());
                }
            }
        }
        if frames.is_empty() {
            let blank = || io::Error::other(format!("the video has no picture from {start} s on"));
            return Err(failure.unwrap_or_else(blank));
        }
        frames.dedup_by(|(_, later), (_, earlier)| later == earlier);
        let times: Vec<_> = frames.iter().map(|(time, _)| time.as_str()).collect();
        let gaps = if missing.is_empty() {
            String::new()
        } else {
            format!(" No picture could be decoded at {} s.", missing.join(", "))
        };
        let mut content = vec![ResultBlock::Text(format!(
            "[The video lasts {length:.2} s. Frames at {} s follow, without sound or repeats.{gaps} For a closer \
             look, give offset and limit in seconds.]",
            times.join(", ")
        ))];
        for (_, jpeg) in &frames {
            content.push(Media::Image(ImageFormat::Jpeg).load(self.path, jpeg.as_slice())?);
        }
        Ok(ToolOutput::new(content))
    }

    /// In seconds.
    async fn length(&self, input: &str) -> io::Result<f64> {
        let entries = "-select_streams V:0 -show_entries stream=index:format=duration";
        let probed = self.run(format!("ffprobe {input} {entries}")).await?;
        if last_number(&probed, "index=").is_none() {
            return Err(io::Error::other("it has no pictures"));
        }
        if let Some(length) = last_number(&probed, "duration=") {
            return Ok(length);
        }
        // What a browser records, or a recorder that was killed, does not state its length.
        let walk = format!("ffmpeg -nostdin {input} -map 0:V:0 -c copy -progress pipe:1 -f null -");
        let microseconds = last_number(&self.run(walk).await?, "out_time_us=");
        Ok(microseconds.ok_or_else(|| io::Error::other("it has no pictures"))? / 1e6)
    }

    /// What is on screen at `time`, or nothing after the end. It seeks, so a long video costs no more than a short one.
    async fn frame(&self, input: &str, time: f64) -> (f64, io::Result<Vec<u8>>) {
        // An exact seek gives the next frame, which in a screen recording can come much later.
        let (seek, hold) = (format!("-noaccurate_seek -ss {time:.3}"), "fps=1000:start_time=0");
        let scale =
            format!("scale='min({MAX_SIDE},iw)':'min({MAX_SIDE},ih)':force_original_aspect_ratio=decrease");
        let output = "-map 0:V:0 -frames:v 1 -c:v mjpeg -pix_fmt yuvj420p -q:v 4 -f image2pipe -";
        let script = format!("ffmpeg -nostdin -threads 1 {seek} {input} -vf \"{hold},{scale}\" {output}");
        (time, self.run(script).await)
    }

    async fn run(&self, script: String) -> io::Result<Vec<u8>> {
        let command = Command { script: &script, timeout: TIMEOUT, cancel: self.cancel, unconfined: false };
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let mut sink = |stream, chunk: &[u8]| {
            let kept = if stream == Stream::Stdout { &mut output } else { &mut complaint };
            kept.extend_from_slice(&chunk[..chunk.len().min(MAX_OUTPUT_BYTES - kept.len())]);
        };
        Err(io::Error::other(match self.sandbox.execute(command, &mut sink).await? {
            Exit::Code(0) => return Ok(output),
            Exit::Code(NOT_FOUND) => {
                "viewing a video needs `ffmpeg` and `ffprobe`, which are not installed".into()
            }
            Exit::Code(_) => {
                let complaint = String::from_utf8_lossy(&complaint);
                format!(
                    "FFmpeg cannot decode it: {}",
                    clip(complaint.lines().last().unwrap_or_default(), 300)
                )
            }
            Exit::TimedOut => format!("FFmpeg took more than {} s", TIMEOUT.as_secs()),
            Exit::Cancelled => "it was cancelled".into(),
        }))
    }
}

/// The value on the last line of FFmpeg's `output` that starts with `key`.
fn last_number(output: &[u8], key: &str) -> Option<f64> {
    String::from_utf8_lossy(output).lines().rev().find_map(|line| line.strip_prefix(key))?.parse().ok()
}
