//! Where expansions put their text. Splitting happens as text arrives, so a word is read once.

use std::mem::take;
use std::ops::Range;

use strands_shell_kit::text::chars;
use strands_shell_kit::{Budget, Lease, Result, glob};

use crate::variables::OVERHEAD;

/// Below this many bytes, the budget is not told.
const SMALL: usize = 16 << 10;

/// The result of expanding words.
#[derive(Debug, Default)]
pub(crate) struct Fields {
    pub(crate) done: Vec<Vec<u8>>,
    pub(super) current: Vec<u8>,
    purpose: Purpose,
    /// The current field exists even if it is empty.
    pub(super) started: bool,
    /// The last field ended at white space, which a following delimiter joins.
    after_space: bool,
    /// The double quotes being expanded held a `$@` with nothing in it.
    pub(super) vanished: bool,
    /// The current field has unquoted bytes that could make it a pattern.
    wild: bool,
    /// The parts of the current field that a pattern must take literally.
    protected: Vec<Range<usize>>,
    /// Fields of the current word that are patterns: the index in `done`, and the pattern.
    pub(super) patterns: Vec<(usize, Vec<u8>)>,
    size: usize,
    lease: Option<Lease>,
}

/// What the text is for, which decides how quoted text is kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Arguments: split and globbed.
    #[default]
    Split,
    Text,
    Pattern,
    Regex,
    /// Of `${name/pattern/replacement}`, where `&` is special.
    Replacement,
}

/// `IFS`
#[derive(Debug, Clone, Copy)]
pub(crate) struct Separators<'a>(pub(super) &'a [u8]);

impl Fields {
    pub(crate) fn split() -> Self {
        Self::default()
    }

    pub(super) fn new(purpose: Purpose, current: Vec<u8>) -> Self {
        Self { size: current.len(), current, purpose, ..Self::default() }
    }

    pub(super) fn splits(&self) -> bool {
        self.purpose == Purpose::Split
    }

    /// Adds a whole field.
    #[inline]
    pub(crate) fn push(&mut self, field: Vec<u8>, budget: &Budget) -> Result<()> {
        self.charge(field.len() + OVERHEAD, budget).map(|()| self.done.push(field))
    }

    pub(super) fn quoted(&mut self, text: &[u8], budget: &Budget) -> Result<()> {
        self.charge(text.len(), budget)?;
        match self.purpose {
            Purpose::Pattern => glob::escape(&mut self.current, text),
            Purpose::Regex => self.escape(text, br"\.+*?()|[]{}^$"),
            Purpose::Replacement => self.escape(text, br"\&"),
            Purpose::Text | Purpose::Split => {
                if self.splits() && (text.len() > 32 || !text.iter().all(u8::is_ascii_alphanumeric)) {
                    self.protected.push(self.current.len()..self.current.len() + text.len());
                }
                self.append(text);
            }
        }
        Ok(())
    }

    /// Unquoted text that is not split.
    pub(super) fn literal(&mut self, text: &[u8], budget: &Budget) -> Result<()> {
        self.charge(text.len(), budget)?;
        self.wild |= self.splits() && could_be_wild(text);
        self.append(text);
        Ok(())
    }

    /// The result of an unquoted expansion.
    pub(super) fn expanded(
        &mut self,
        mut text: &[u8],
        separators: Separators,
        budget: &Budget,
    ) -> Result<()> {
        while let Some(found) = separators.find(text) {
            self.literal(&text[..found.start], budget)?;
            let is_space = separators.is_space(text[found.start]);
            if self.started {
                self.end_field(budget)?;
                self.after_space = is_space;
            } else if !is_space && !take(&mut self.after_space) {
                self.push(Vec::new(), budget)?;
            }
            text = &text[found.end..];
        }
        self.literal(text, budget)
    }

    pub(super) fn end_field(&mut self, budget: &Budget) -> Result<()> {
        if take(&mut self.wild) {
            let (mut pattern, mut done) = (Vec::new(), 0);
            for range in &self.protected {
                pattern.extend_from_slice(&self.current[done..range.start]);
                glob::escape(&mut pattern, &self.current[range.clone()]);
                done = range.end;
            }
            pattern.extend_from_slice(&self.current[done..]);
            self.charge(pattern.len() + OVERHEAD, budget)?;
            self.patterns.push((self.done.len(), pattern));
        }
        self.protected.clear();
        self.after_space = false;
        if take(&mut self.started) {
            self.charge(OVERHEAD, budget)?;
            self.done.push(take(&mut self.current));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn charge(&mut self, bytes: usize, budget: &Budget) -> Result<()> {
        self.size += bytes;
        if self.size < SMALL {
            return Ok(());
        }
        self.lease.get_or_insert_with(|| budget.lease()).set(self.size)?;
        budget.check()
    }

    fn append(&mut self, text: &[u8]) {
        self.started |= !text.is_empty();
        self.current.extend_from_slice(text);
    }

    fn escape(&mut self, text: &[u8], specials: &[u8]) {
        for &byte in text {
            self.current.extend(specials.contains(&byte).then_some(b'\\').into_iter().chain([byte]));
        }
    }
}

impl<'a> Separators<'a> {
    /// What `$*` is joined with.
    pub(super) fn joiner(self) -> &'a [u8] {
        chars(self.0).next().unwrap_or_default()
    }

    pub(crate) fn is_space(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t' | b'\n') && self.0.contains(&byte)
    }

    /// The first separator in a text.
    #[inline]
    pub(crate) fn find(self, text: &[u8]) -> Option<Range<usize>> {
        let at = match *self.0 {
            [] => None,
            [only] => memchr::memchr(only, text),
            [b' ', b'\t', b'\n'] => text.iter().position(|byte| matches!(byte, b' ' | b'\t' | b'\n')),
            _ => {
                let mut end = 0;
                return chars(text).find_map(|character| {
                    end += character.len();
                    chars(self.0).any(|separator| separator == character).then(|| end - character.len()..end)
                });
            }
        };
        at.map(|at| at..at + 1)
    }
}

#[inline]
pub(super) fn could_be_wild(text: &[u8]) -> bool {
    text.iter().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'('))
}
