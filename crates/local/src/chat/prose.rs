//! Sorts a reply's bytes into reasoning and text as they come, and notices where a tool call begins.

use strands_core::{Block, Reasoning};

use super::Piece;
use super::calls::CallFormat;

pub(super) const THINK: &str = "<think>";
const END_THINK: &str = "</think>";

pub(super) struct Prose<'a> {
    send: &'a dyn Fn(Piece),
    /// `None` if there are no tools.
    format: Option<CallFormat>,
    is_thinking: bool,
    /// What may be the start of a marker or of a character.
    held: Vec<u8>,
    reasoning: String,
    text: String,
}

impl<'a> Prose<'a> {
    pub(super) fn new(send: &'a dyn Fn(Piece), format: Option<CallFormat>, is_thinking: bool) -> Self {
        Self { send, format, is_thinking, held: Vec::new(), reasoning: String::new(), text: String::new() }
    }

    /// Takes a token. If that completes a call's opener, says how many of its bytes belong to the opener.
    pub(super) fn push(&mut self, bytes: &[u8], is_control: bool) -> Option<usize> {
        if is_control && !self.markers().any(|marker| marker.as_bytes() == bytes) {
            return None;
        }
        self.held.extend(bytes);
        let find = |marker: &'static str| {
            Some((self.held.windows(marker.len()).position(|window| window == marker.as_bytes())?, marker))
        };
        if let Some((at, marker)) = self.markers().filter_map(find).min() {
            self.release(at);
            let rest = std::mem::take(&mut self.held).split_off(marker.len());
            if marker != THINK && marker != END_THINK {
                return Some(bytes.len().saturating_sub(rest.len()));
            }
            (self.is_thinking, self.held) = (marker == THINK, rest);
        }
        let may_begin =
            |at: &usize| self.markers().any(|marker| marker.as_bytes().starts_with(&self.held[*at..]));
        let end = (0..self.held.len()).find(may_begin).unwrap_or(self.held.len());
        let unfinished = self.held[..end].utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.release(end - unfinished);
        None
    }

    /// Whether every byte so far was passed on.
    pub(super) fn is_settled(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn finish(mut self) -> Vec<Block> {
        self.release(self.held.len());
        let reasoning = Reasoning { text: self.reasoning, ..Reasoning::default() };
        let reasoning = (!reasoning.text.is_empty()).then_some(Block::Reasoning(reasoning));
        reasoning.into_iter().chain((!self.text.is_empty()).then_some(Block::Text(self.text))).collect()
    }

    /// What would mean something at this point.
    fn markers(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_start = self.text.is_empty();
        // JSON inside an answer is not a call.
        let opener =
            self.format.filter(|&format| is_start || format != CallFormat::BARE).map(|format| format.opener);
        let markers =
            if self.is_thinking { [Some(END_THINK), None] } else { [opener, is_start.then_some(THINK)] };
        markers.into_iter().flatten()
    }

    fn release(&mut self, length: usize) {
        let bytes: Vec<_> = self.held.drain(..length).collect();
        let piece = String::from_utf8_lossy(&bytes);
        let whole = if self.is_thinking { &mut self.reasoning } else { &mut self.text };
        let piece = if whole.is_empty() { piece.trim_start() } else { &piece };
        if !piece.is_empty() {
            whole.push_str(piece);
            (self.send)(if self.is_thinking {
                Piece::Reasoning(piece.into())
            } else {
                Piece::Text(piece.into())
            });
        }
    }
}
