//! Replaces a large tool result by a preview, and stashes the whole.

use std::io;
use std::sync::Arc;

use strands_core::text::{BYTES_PER_TOKEN, estimate_tokens};
use strands_core::{CommandResult, ResultBlock, ToolResult};

use crate::stash::{Stash, json_text, lines};
use crate::{Mask, Reminder};

/// Takes content out of the context. Without a stash, it is only cut.
#[derive(Clone)]
pub(crate) struct Offloader {
    pub(crate) stash: Option<Arc<Stash>>,
    pub(crate) mask: Mask,
    pub(crate) reminders: &'static [Reminder],
}

/// Which part of a text its preview shows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Ends,
    /// For a text that is read in order, from where it stops.
    Start,
}

impl Offloader {
    /// `result` with about `tokens` of its text. Media stays, and so does a command's exit status.
    pub(crate) async fn shorten(
        &self,
        result: &ToolResult,
        tokens: u64,
        part: Part,
    ) -> io::Result<ToolResult> {
        let (bytes, id) = (tokens as usize * BYTES_PER_TOKEN, &result.id);
        let content = match result.content.as_slice() {
            [ResultBlock::Json(json)] if let Some(command) = CommandResult::of(json) => {
                let (mut json, streams) = (json.clone(), [command.output, command.error]);
                for (index, key) in ["output", "error"].into_iter().enumerate() {
                    let (text, other) = (streams[index], streams[1 - index]);
                    let share = bytes - other.len().min(bytes / 2);
                    json[key] = self.preview(&format!("{id}_{index}"), text, 1, share, part).await?.into();
                }
                vec![ResultBlock::Json(json)]
            }
            blocks => {
                let texts: Vec<_> = blocks.iter().filter_map(block_text).collect();
                let preview =
                    self.preview(&format!("{id}_0"), &texts.join("\n"), texts.len(), bytes, part).await?;
                let media = blocks.iter().filter(|block| is_media(block)).cloned();
                std::iter::once(ResultBlock::Text(preview)).chain(media).collect()
            }
        };
        Ok(ToolResult { id: id.clone(), status: result.status, content }.without_blanks())
    }

    /// `result` as a note of what it was.
    pub(crate) async fn remove(&self, result: &ToolResult) -> io::Result<ToolResult> {
        let text = result.content.iter().filter_map(block_text).collect::<Vec<_>>().join("\n");
        let status = result.display_text().1.map(|code| format!(", exit code {code}")).unwrap_or_default();
        let mark = self.keep(&format!("{}_0", result.id), &text).await?;
        let note = format!("[Dropped: an old result{status}]{mark}");
        Ok(ToolResult {
            id: result.id.clone(),
            status: result.status,
            content: vec![ResultBlock::Text(note)],
        })
    }

    /// Stashes `text`, and returns a line break and the mark that says where, or nothing.
    pub(crate) async fn keep(&self, reference: &str, text: &str) -> io::Result<String> {
        let Some(stash) = self.stash.as_ref().filter(|_| !text.is_empty()) else { return Ok(String::new()) };
        Ok(format!("\n[Stashed] [ref: {}]", stash.put(reference, &self.mask.apply(text)).await?))
    }

    async fn preview(
        &self,
        reference: &str,
        text: &str,
        blocks: usize,
        bytes: usize,
        part: Part,
    ) -> io::Result<String> {
        if text.len() <= bytes {
            return Ok(text.to_owned());
        }
        let (plural, tokens) = (if blocks == 1 { "" } else { "s" }, estimate_tokens(text));
        let mark = self.keep(reference, text).await?;
        Ok(format!(
            "[Truncated: {blocks} block{plural}, ~{tokens} tokens]\n{}{mark}",
            excerpt(text, bytes, part)
        ))
    }
}

/// What the text of a result costs. Shortening it would not shrink its media.
pub(crate) fn text_tokens(result: &ToolResult) -> u64 {
    result.content.iter().filter(|block| !is_media(block)).map(ResultBlock::estimate_tokens).sum()
}

/// `text`, or about `bytes` of it with a note of what is missing. Cuts fall between lines where one is near.
pub(crate) fn excerpt(text: &str, bytes: usize, part: Part) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head_bytes = if part == Part::Start { bytes } else { bytes * 3 / 5 };
    let head = &text[..text.floor_char_boundary(head_bytes)];
    let head = head.rfind('\n').filter(|&end| end >= head.len() / 2).map_or(head, |end| &head[..=end]);
    let tail = &text[text.ceil_char_boundary(text.len() - (bytes - head_bytes))..];
    let tail = tail.find('\n').filter(|&end| end < tail.len() / 2).map_or(tail, |end| &tail[end + 1..]);

    let (start, end) = (head.len(), text.len() - tail.len());
    let last_line_before = |end: usize| lines(&text[..text.ceil_char_boundary(end)]).count();
    let (first, last, chars) =
        (last_line_before(start + 1), last_line_before(end), text[start..end].chars().count());
    let [head, tail] = [head, tail].map(|text| text.strip_suffix('\n').unwrap_or(text));
    format!("{head}\n[... {chars} chars elided, lines {first}-{last} ...]\n{tail}").trim_end().to_owned()
}

pub(crate) fn block_text(block: &ResultBlock) -> Option<String> {
    match block {
        ResultBlock::Text(text) => Some(text.clone()),
        ResultBlock::Json(json) => Some(json_text(json)),
        ResultBlock::Image(_) | ResultBlock::Document(_) => None,
    }
}

fn is_media(block: &ResultBlock) -> bool {
    matches!(block, ResultBlock::Image(_) | ResultBlock::Document(_))
}
