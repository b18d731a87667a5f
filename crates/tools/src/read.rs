//! The `read` tool. It streams, so memory does not depend on the size of the file or of its lines.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use strands_core::sandbox::OpenFile;
use strands_core::{Access, CancellationToken, ResultBlock, Tool, ToolContext, ToolError, ToolOutput};

use crate::builtin::{Builtin, page_limit};
use crate::capture::last_break;
use crate::frames::Video;
use crate::media::Media;

const DEFAULT_LINES: usize = 2_000;
const MAX_BYTES: usize = 100_000;
/// How much of a file is looked at to tell what it is.
const SNIFF_BYTES: u64 = 8 * 1024;

/// Reads a file as numbered lines, an image, a document, or frames of a video. Without `media`, the last three
/// are only described.
pub fn read(media: bool) -> impl Tool + 'static {
    let kinds = if media { ", or view an image, PDF or Office document" } else { "" };
    ReadTool { media }.named("read", format!("Read a text file as numbered lines{kinds}."))
}

/// The image or document that `content` is, within the limits of every provider, or `None` if it is neither.
pub fn load_media(path: &Path, content: impl Read) -> io::Result<Option<ResultBlock>> {
    let (head, rest) = sniff(content)?;
    let media = Media::detect(path, &head)?.filter(|media| !matches!(media, Media::Video(_)));
    media.map(|media| media.load(path, head.as_slice().chain(rest))).transpose()
}

#[derive(Clone, Copy)]
struct ReadTool {
    media: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    path: PathBuf,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines, default 2000
    limit: Option<usize>,
}

#[async_trait]
impl Builtin for ReadTool {
    type Input = Input;

    fn access(&self, input: Input) -> Access {
        Access::ReadFile(input.path)
    }

    async fn call(&self, cx: ToolContext, input: Input) -> Result<ToolOutput, ToolError> {
        let (tool, path) = (*self, input.path.clone());
        let opened = cx.sandbox()?.open(plain(&path)?).await;
        let page = Page {
            first: input.offset.unwrap_or(1).max(1),
            max_lines: input.limit.unwrap_or(DEFAULT_LINES).max(1),
            max_bytes: page_limit(&cx, MAX_BYTES).await,
        };
        let cancel = cx.run.cancel.clone();
        let reading = move || tool.read(&input.path, opened?, page, &cancel);
        let output = match tokio::task::spawn_blocking(reading).await? {
            Ok(Content::Shown(output)) => Ok(output),
            Ok(Content::Video(format)) => {
                let video = Video { sandbox: &**cx.sandbox()?, path: &path, format, cancel: &cx.run.cancel };
                video.sample(input.offset, input.limit).await
            }
            Err(error) => Err(error),
        };
        output.map_err(|error| cannot("read", &path, error))
    }
}

enum Content {
    Shown(ToolOutput),
    /// In this format. Only a command can show it.
    Video(&'static str),
}

impl ReadTool {
    fn read(
        self,
        path: &Path,
        file: OpenFile,
        page: Page,
        cancel: &CancellationToken,
    ) -> io::Result<Content> {
        let (head, rest) = sniff(file.reader)?;
        let whole = head.as_slice().chain(rest);
        Ok(Content::Shown(match Media::detect(path, &head)? {
            Some(Media::Video(format)) if self.media => return Ok(Content::Video(format)),
            Some(media) if self.media => ToolOutput::new(vec![media.load(path, whole)?]),
            Some(media) => format!("[{media}, {} bytes. This model cannot view it.]", file.size).into(),
            None => {
                let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(whole);
                let (head, text) = sniff(text)?;
                if head.contains(&0) {
                    return Err(io::Error::other(format!("it is a binary file of {} bytes", file.size)));
                }
                let text = BufReader::with_capacity(64 * 1024, head.as_slice().chain(text));
                page.render(text, cancel)?.into()
            }
        }))
    }
}

/// The start of a stream, however many reads that takes, and the rest.
pub(crate) fn sniff<R: Read>(mut stream: R) -> io::Result<(Vec<u8>, R)> {
    let mut head = Vec::new();
    stream.by_ref().take(SNIFF_BYTES).read_to_end(&mut head)?;
    Ok((head, stream))
}

/// The part of a file that one call shows.
struct Page {
    first: usize,
    max_lines: usize,
    max_bytes: usize,
}

impl Page {
    /// Lines are the pieces between line feeds, so a final line feed shows as an empty last line.
    fn render(&self, mut text: impl BufRead, cancel: &CancellationToken) -> io::Result<String> {
        let mut line_feeds = skip_lines(&mut text, self.first - 1, cancel)?;
        if line_feeds < self.first - 1 {
            return Ok(format!(
                "[File has {} lines; offset {} is past the end.]",
                line_feeds + 1,
                self.first
            ));
        }
        let (mut page, mut line, mut shown) = (String::new(), Vec::new(), 0);
        while shown < self.max_lines && page.len() < self.max_bytes {
            line.clear();
            let room = self.max_bytes - page.len();
            let length = text.by_ref().take(room as u64).read_until(b'\n', &mut line)?;
            let ended = line.pop_if(|byte| *byte == b'\n').is_some();
            line.pop_if(|byte| ended && *byte == b'\r');
            line_feeds += usize::from(ended);
            if !ended && length == room {
                if shown > 0 {
                    break;
                }
                line.truncate(last_break(&line));
                line.extend(format!(" [line cut after {} bytes]", line.len()).bytes());
            }
            push_numbered(&mut page, self.first + shown, &String::from_utf8_lossy(&line));
            shown += 1;
            if !ended {
                break;
            }
        }
        let total = line_feeds + skip_lines(&mut text, usize::MAX, cancel)? + 1;
        if shown < total {
            let (first, last) = (self.first, self.first + shown - 1);
            let out_of_room = last < total && shown < self.max_lines;
            let next = if out_of_room { format!("offset={}", last + 1) } else { "offset/limit".into() };
            page += &format!("\n[Showing lines {first}-{last} of {total}. Use {next} to read more.]");
        }
        Ok(page)
    }
}

/// Consumes up to `count` line feeds and says how many there were.
fn skip_lines(text: &mut impl BufRead, count: usize, cancel: &CancellationToken) -> io::Result<usize> {
    let mut skipped = 0;
    while skipped < count && !cancel.is_cancelled() {
        let buffer = text.fill_buf()?;
        if buffer.is_empty() {
            break;
        }
        let found = memchr::memchr_iter(b'\n', buffer).count().min(count - skipped);
        skipped += found;
        let last = (skipped == count).then(|| memchr::memchr_iter(b'\n', buffer).nth(found - 1)).flatten();
        let length = last.map_or(buffer.len(), |at| at + 1);
        text.consume(length);
    }
    Ok(skipped)
}

/// Adds a line as `cat -n` would show it.
pub(crate) fn push_numbered(page: &mut String, number: usize, line: &str) {
    let separator = if page.is_empty() { "" } else { "\n" };
    write!(page, "{separator}{number:>6}\t{line}").expect("a string grows");
}

/// Refuses a path that only a shell would understand, lest a write make a directory named `~`.
pub(crate) fn plain(path: &Path) -> Result<&Path, ToolError> {
    if path.starts_with("~") {
        return Err(ToolError::new("`~` is not expanded; give an absolute path or one in the workspace"));
    }
    let first = path.iter().next().and_then(|name| name.to_str()).unwrap_or_default();
    let variable = first.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    if first != "$TMPDIR"
        && variable.is_some_and(|name| name.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
    {
        return Err(ToolError(format!("`{first}` is not expanded; of variables, only `$TMPDIR` is")));
    }
    Ok(path)
}

pub(crate) fn cannot(action: &str, path: &Path, cause: impl std::fmt::Display) -> ToolError {
    ToolError(format!("cannot {action} `{}`: {cause}", path.display()))
}
