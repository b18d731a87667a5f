//! The conversation as the user sees it. An entry is laid out only when it is on the screen, so a frame costs the
//! same in a session of any length.

mod call;
mod entry;
mod events;
mod search;
mod todos;
mod viewport;
mod welcome;

use std::rc::Rc;

pub(crate) use call::Call;
pub(crate) use entry::{Entry, Level};
pub(crate) use search::occurrences;
use strands_harness::config::TranscriptSpacing;
pub(crate) use todos::Todos;
pub(crate) use viewport::Place;
pub(crate) use welcome::Welcome;

use crate::highlight::Provisional;
use crate::look::Look;
use crate::row::Row;

#[derive(Default)]
pub(crate) struct Transcript {
    slots: Vec<Slot>,
    /// The top row of the view. With none, the view follows the end.
    top: Option<Place>,
    /// How many entries are in the terminal's own scrollback.
    printed: usize,
    /// Where the reply that is being streamed starts.
    reply_start: Option<usize>,
    frame: u64,
}

struct Slot {
    entry: Entry,
    expanded: bool,
    layout: Option<Layout>,
}

struct Layout {
    rows: Rc<[Row]>,
    epoch: u64,
    /// The only frame that the rows are good for, if they show a clock.
    frame: Option<u64>,
    provisional: Option<Provisional>,
}

impl Transcript {
    pub(crate) fn push(&mut self, entry: Entry) {
        self.touch_last();
        self.slots.push(Slot { entry, expanded: false, layout: None });
    }

    pub(crate) fn note(&mut self, level: Level, text: impl Into<String>) {
        self.push(Entry::Note(level, text.into()));
    }

    pub(crate) fn begin_frame(&mut self) {
        self.frame += 1;
        self.split_reply();
    }

    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.slots.iter().map(|slot| &slot.entry)
    }

    /// The first entry, if it is the welcome.
    pub(crate) fn welcome(&mut self) -> Option<&mut Welcome> {
        match self.slots.first_mut()?.edit() {
            Entry::Welcome(welcome) => Some(welcome),
            _ => None,
        }
    }

    /// Shows an entry whole, or shortened again.
    pub(crate) fn toggle(&mut self, index: usize) {
        if let Some(slot) = self.slots.get_mut(index) {
            slot.expanded = !slot.expanded;
            slot.layout = None;
        }
    }

    /// The rows of an entry, with the space above it.
    pub(crate) fn rows(&mut self, index: usize, look: &Look) -> Rc<[Row]> {
        let is_open = self.is_open(index);
        let Some(slot) = self.slots.get_mut(index) else { return Rc::default() };
        let is_fresh = |layout: &&Layout| {
            layout.epoch == look.epoch
                && !look.highlighter.has_news(layout.provisional)
                && layout.frame.is_none_or(|frame| frame == self.frame)
        };
        if let Some(layout) = slot.layout.as_ref().filter(is_fresh) {
            return layout.rows.clone();
        }
        let (mut rows, provisional) =
            look.highlighter.watch(|| slot.entry.rows(look, slot.expanded != look.expanded, is_open));
        let is_spaced = look.settings.transcript_spacing == TranscriptSpacing::Comfortable
            || matches!(slot.entry, Entry::Reply { first: false, .. });
        if is_spaced && !rows.is_empty() {
            rows.insert(0, Row::default());
        }
        let frame = slot.entry.is_moving().then_some(self.frame);
        slot.layout.insert(Layout { rows: rows.into(), epoch: look.epoch, frame, provisional }).rows.clone()
    }

    /// Whether the model may still add to this entry.
    fn is_open(&self, index: usize) -> bool {
        self.reply_start.is_some_and(|start| index >= start && index + 1 == self.slots.len())
    }

    fn touch_last(&mut self) {
        if let Some(slot) = self.slots.last_mut() {
            slot.layout = None;
        }
    }
}

impl Slot {
    fn edit(&mut self) -> &mut Entry {
        self.layout = None;
        &mut self.entry
    }
}
