//! Holds and shows output of any length in bounded memory.
//!
//! Secrets are masked piece by piece further on, so a cut falls at the end of a line, or failing that of a
//! word. It never falls inside a character.

use std::collections::VecDeque;

/// How far a cut may move to reach the end of a line or word.
const REACH: usize = 2_000;
/// How much of an unfinished line is held back from a watcher.
const MAX_PENDING: usize = 16 * 1024;
/// How much of one stream a watcher is shown.
const MAX_SHOWN: usize = 1024 * 1024;

/// The start and the end of a stream.
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    total: u64,
}

impl Capture {
    /// Keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: limit / 2, total: 0 }
    }

    /// Takes the next bytes of the stream.
    pub fn push(&mut self, chunk: &[u8]) {
        self.total += chunk.len() as u64;
        let (head, tail) = chunk.split_at(chunk.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(&tail[tail.len().saturating_sub(self.half)..]);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    /// What was kept, with a note in place of the rest.
    pub fn into_text(self) -> String {
        let (head, tail) = (self.head, Vec::from(self.tail));
        if self.total == (head.len() + tail.len()) as u64 {
            return String::from_utf8_lossy(&[head, tail].concat()).into_owned();
        }
        let (head, tail) = (&head[..last_break(&head)], &tail[first_break(&tail)..]);
        let omitted = self.total - (head.len() + tail.len()) as u64;
        let [head, tail] = [head, tail].map(String::from_utf8_lossy);
        format!("{}\n[... {omitted} bytes omitted ...]\n{tail}", head.strip_suffix('\n').unwrap_or(&head))
    }
}

/// Turns a stream's chunks into whole lines for a watcher.
#[derive(Default)]
pub(crate) struct Live {
    pending: Vec<u8>,
    shown: usize,
}

impl Live {
    /// The text that is ready to show, if any.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> Option<String> {
        if self.shown >= MAX_SHOWN {
            return None;
        }
        let start = self.pending.len();
        self.pending.extend(chunk);
        // A carriage return ends a line too: it is how progress bars are drawn.
        match memchr::memrchr2(b'\n', b'\r', chunk) {
            Some(end) => self.take(start + end + 1),
            None if self.pending.len() > MAX_PENDING => self.take(last_break(&self.pending)),
            None => None,
        }
    }

    /// The last, unfinished line.
    pub(crate) fn finish(mut self) -> Option<String> {
        self.take(self.pending.len())
    }

    fn take(&mut self, length: usize) -> Option<String> {
        let mut text = String::from_utf8_lossy(&self.pending[..length]).into_owned();
        self.pending.drain(..length);
        self.shown += length;
        if length > 0 && self.shown >= MAX_SHOWN {
            self.pending.clear();
            text.push_str("[further output is not shown live]\n");
        }
        (length > 0).then_some(text)
    }
}

/// The best place to cut near the end of `bytes`, which may stop inside a character.
pub(crate) fn last_break(bytes: &[u8]) -> usize {
    best_break(bytes, (0..bytes.len()).rev()).unwrap_or(bytes.len())
}

fn first_break(bytes: &[u8]) -> usize {
    best_break(bytes, 0..bytes.len()).unwrap_or(0)
}

fn best_break(bytes: &[u8], places: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    let find = |fits: fn(&u8) -> bool| places.clone().take(REACH).find(|&at| fits(&bytes[at]));
    let after_space = find(|&byte| byte == b'\n').or_else(|| find(u8::is_ascii_whitespace)).map(|at| at + 1);
    after_space.or_else(|| find(|byte| !(0x80..0xC0).contains(byte)))
}
