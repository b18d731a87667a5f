//! Shows a video to a model that sees only pictures. FFmpeg runs in the sandbox, as any command does, since
//! decoding a stranger's file is a risk.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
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

        let probed = self.run(format!("ffprobe {input} -show_entries format=duration -of csv=p=0")).await?;
        let length: f64 = String::from_utf8_lossy(&probed).trim().parse().map_err(|_| {
            io::Error::other("the video does not state its length; `ffmpeg -i IN -c copy OUT.mkv` adds it")
        })?;
        let start = start.unwrap_or(0) as f64;
        let span = seconds.map_or(length, |seconds| seconds.max(1) as f64).min(length - start);
        if span <= 0.0 {
            return Ok(format!("[The video lasts {length:.2} s; offset {start} is past the end.]").into());
        }

        let times = (0..FRAMES).map(|index| start + span * f64::from(index) / f64::from(FRAMES));
        let frames = stream::iter(times).map(|time| self.frame(&input, time));
        let mut frames: Vec<_> = frames.buffered(DECODERS_AT_ONCE).try_collect().await?;
        frames.retain(|(_, jpeg)| !jpeg.is_empty());
        frames.dedup_by(|(_, later), (_, earlier)| later == earlier);
        if frames.is_empty() {
            return Err(io::Error::other(format!("the video has no picture from {start} s on")));
        }
        let times: Vec<_> = frames.iter().map(|(time, _)| format!("{time:.2}")).collect();
        let mut content = vec![ResultBlock::Text(format!(
            "[The video lasts {length:.2} s. Frames at {} s follow, without sound. For a closer look, give offset \
             and limit in seconds.]",
            times.join(", ")
        ))];
        for (_, jpeg) in &frames {
            content.push(Media::Image(ImageFormat::Jpeg).load(self.path, jpeg.as_slice())?);
        }
        Ok(ToolOutput::new(content))
    }

    /// Seeks rather than decodes, so a long video costs no more than a short one. Empty after the last frame.
    async fn frame(&self, input: &str, time: f64) -> io::Result<(f64, Vec<u8>)> {
        let scale =
            format!("scale='min({MAX_SIDE},iw)':'min({MAX_SIDE},ih)':force_original_aspect_ratio=decrease");
        let output = "-frames:v 1 -c:v mjpeg -pix_fmt yuvj420p -q:v 4 -f image2pipe -";
        let script = format!("ffmpeg -nostdin -threads 1 -ss {time:.3} {input} -vf \"{scale}\" {output}");
        Ok((time, self.run(script).await?))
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
