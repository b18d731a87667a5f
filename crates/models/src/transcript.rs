//! A request body that only grows, so that a step encodes, copies and hashes only what is new.
//!
//! The body is one JSON object whose last field lists the conversation. The buffer holds it without its
//! closing brackets and without cache points; both are spliced in as the body is sent. So are the wrappers
//! that show a guardrail the latest message.
//!
//! Invariant: bytes in the buffer never change, so each request extends the one before it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use ring::digest::{self, Digest};
use serde_json::Value;
use strands_core::Role;

/// The newest point writes the cache. The one before it finds the last write, however many blocks back.
const MOVING_CACHE_POINTS: usize = 2;

#[derive(Clone)]
pub(crate) struct Transcript {
    /// What comes before the buffer, if other transcripts start alike. Offsets count from its start.
    head: Bytes,
    /// Shared with a body while that is being sent.
    buffer: Arc<Vec<u8>>,
    /// The role of the item whose list of blocks is still open.
    open_turn: Option<Role>,
    /// Whether the last block is a tool result, for a protocol that needs to remember it.
    pub(crate) ends_in_result: bool,
    /// What to insert where, in rising order.
    cache_points: VecDeque<(usize, &'static str)>,
    /// Likewise, the two ends of each guarded block.
    guards: Vec<(usize, &'static str)>,
    /// Whether the model has spoken since those blocks, so that the next one displaces them.
    guards_are_answered: bool,
    /// The SHA-256 state after this many bytes.
    hashed: Option<(digest::Context, usize)>,
}

impl Transcript {
    /// Starts a body with the fields of `envelope`, an object, and a list named `list`.
    pub(crate) fn new(envelope: &Value, list: &str) -> Self {
        let mut head = envelope.to_string();
        head.pop();
        head.extend([if head.len() > 1 { ",\"" } else { "\"" }, list, "\":["]);
        let buffer = Arc::new(head.into_bytes());
        Self {
            head: Bytes::new(),
            buffer,
            open_turn: None,
            ends_in_result: false,
            cache_points: VecDeque::new(),
            guards: Vec::new(),
            guards_are_answered: false,
            hashed: None,
        }
    }

    /// The same body, whose clones copy nothing of what it holds so far.
    pub(crate) fn shared(self) -> Self {
        // The last byte says whether the next item needs a comma.
        let (settled, last) = self.buffer.split_at(self.buffer.len() - 1);
        Self { head: [&self.head, settled].concat().into(), buffer: Arc::new(last.into()), ..self }
    }

    /// Puts `field` first in the object that `opening` starts. It is for a body that has not been sent.
    pub(crate) fn insert_field(&mut self, opening: &str, field: &str) {
        Arc::make_mut(&mut self.buffer).splice(..0, std::mem::take(&mut self.head));
        let Some(start) = self.buffer.windows(opening.len()).position(|bytes| bytes == opening.as_bytes())
        else {
            return;
        };
        let at = start + opening.len();
        Arc::make_mut(&mut self.buffer).splice(at..at, field.bytes().chain([b',']));
        self.cache_points
            .iter_mut()
            .chain(&mut self.guards)
            .for_each(|(offset, _)| *offset += field.len() + 1);
    }

    /// Adds an item to the list, or a block to the open turn.
    pub(crate) fn push(&mut self, item: &Value) {
        let buffer = self.separated();
        serde_json::to_writer(buffer, item).expect("a JSON value can be written to memory");
    }

    /// Adds a block that is sent between `opening` and `closing`, until a later message displaces it.
    pub(crate) fn push_guarded(&mut self, block: &Value, (opening, closing): (&'static str, &'static str)) {
        if std::mem::take(&mut self.guards_are_answered) {
            self.guards.clear();
        }
        let start = self.position() + usize::from(self.buffer.last() != Some(&b'['));
        self.push(block);
        self.guards.extend([(start, opening), (self.position(), closing)]);
    }

    /// Sends later blocks to a `{"role", "content"}` item: the open one, if it has this role.
    pub(crate) fn open_turn(&mut self, role: Role) {
        self.guards_are_answered |= role == Role::Assistant;
        match self.open_turn.replace(role) {
            Some(open) if open == role => return,
            Some(_) => Arc::make_mut(&mut self.buffer).extend(b"]}"),
            None => {}
        }
        self.separated().extend(match role {
            Role::User => br#"{"role":"user","content":["#.as_slice(),
            Role::Assistant => br#"{"role":"assistant","content":["#,
        });
    }

    /// A number that is different after every push, and the same whenever this history is encoded.
    pub(crate) fn position(&self) -> usize {
        self.head.len() + self.buffer.len()
    }

    /// Marks the object that was last pushed with `cache_control`, until later marks displace it.
    pub(crate) fn mark_cache_control(&mut self) {
        self.mark(self.position() - 1, r#","cache_control":{"type":"ephemeral"}"#);
    }

    /// Follows the block that was last pushed with a `cachePoint` block, until later ones displace it.
    pub(crate) fn mark_cache_point(&mut self) {
        self.mark(self.position(), r#",{"cachePoint":{"type":"default"}}"#);
    }

    /// The body as it stands.
    pub(crate) fn body(&self) -> Body {
        Body(self.pieces_from(0))
    }

    /// The SHA-256 of [`Transcript::body`].
    pub(crate) fn sha256(&mut self) -> Digest {
        let settled = self.splices().first().map_or(self.position(), |&(offset, _)| offset);
        let (mut state, done) = self.hashed.take().unwrap_or((digest::Context::new(&digest::SHA256), 0));
        self.slice(done..settled).iter().for_each(|piece| state.update(piece));
        self.hashed = Some((state.clone(), settled));
        self.pieces_from(settled).iter().for_each(|piece| state.update(piece));
        state.finish()
    }

    fn separated(&mut self) -> &mut Vec<u8> {
        let buffer = Arc::make_mut(&mut self.buffer);
        if buffer.last() != Some(&b'[') {
            buffer.push(b',');
        }
        buffer
    }

    fn mark(&mut self, offset: usize, text: &'static str) {
        self.cache_points.push_back((offset, text));
        if self.cache_points.len() > MOVING_CACHE_POINTS {
            self.cache_points.pop_front();
        }
    }

    /// In rising order. At one offset, a guard closes before a cache point follows it.
    fn splices(&self) -> Vec<(usize, &'static str)> {
        let mut splices: Vec<_> = self.guards.iter().chain(&self.cache_points).copied().collect();
        splices.sort_by_key(|&(offset, _)| offset);
        splices
    }

    /// What the head and the buffer hold of a range.
    fn slice(&self, Range { start, end }: Range<usize>) -> [Bytes; 2] {
        let (seam, buffer) = (self.head.len(), Bytes::from_owner(Lent(self.buffer.clone())));
        [
            self.head.slice(start.min(seam)..end.min(seam)),
            buffer.slice(start.saturating_sub(seam)..end.saturating_sub(seam)),
        ]
    }

    fn pieces_from(&self, mut start: usize) -> VecDeque<Bytes> {
        let closing = (self.position(), if self.open_turn.is_some() { "]}]}" } else { "]}" });
        let mut pieces = VecDeque::new();
        for &(offset, text) in self.splices().iter().chain([&closing]) {
            pieces.extend(self.slice(start..offset));
            pieces.push_back(Bytes::from_static(text.as_bytes()));
            start = offset;
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

struct Lent(Arc<Vec<u8>>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A request body of known length, in pieces.
pub(crate) struct Body(VecDeque<Bytes>);

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}
