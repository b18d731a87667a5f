//! Aliases. An alias may hold any fragment of syntax, so its text is spliced into the source.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use crate::error::Result;
use crate::parser::METACHARACTERS;
use crate::{ErrorKind, Parser};

/// Each splice copies the source. One complete command may copy this many bytes.
const MAX_COPIED: usize = 64 << 20;

/// The text that each name stands for.
pub type Aliases = BTreeMap<Vec<u8>, Bytes>;

/// The splices in the command being parsed.
#[derive(Debug, Default)]
pub(crate) struct Splices {
    /// Where each alias's text lies. An alias is not expanded inside itself.
    made: Vec<(Vec<u8>, Range<usize>)>,
    /// The end of a text that ends in a blank, which makes the next word an alias too.
    chained: Option<usize>,
    copied: usize,
}

impl Parser {
    /// Where a command's name may stand.
    pub(crate) fn expand_aliases(&mut self) -> Result<()> {
        let Some(aliases) = self.aliases.clone() else { return Ok(()) };
        loop {
            self.skip_blanks();
            let length = self.rest().iter().take_while(|&&byte| !METACHARACTERS.has(byte)).count();
            let (start, end) = (self.at, self.at + length);
            let Some((name, text)) = aliases.get_key_value(&self.source[start..end]) else { return Ok(()) };
            if self.splices.made.iter().any(|(made, range)| made == name && range.contains(&start)) {
                return Ok(());
            }
            self.splices.copied += self.source.len() + text.len() + 16 * self.splices.made.len();
            if self.splices.copied > MAX_COPIED {
                return Err(self.error(ErrorKind::TooLarge));
            }
            self.source = [&self.source[..start], text, &self.source[end..]].concat().into();
            let ends = self.splices.made.iter_mut().map(|(_, range)| &mut range.end);
            for later in ends.chain(&mut self.splices.chained).filter(|later| **later >= end) {
                *later = *later - length + text.len();
            }
            self.splices.made.push((name.clone(), start..start + text.len()));
            if matches!(text.last(), Some(b' ' | b'\t')) {
                self.splices.chained = self.splices.chained.max(Some(start + text.len()));
            }
        }
    }

    /// Where an argument stands.
    pub(crate) fn expand_chained_alias(&mut self) -> Result<()> {
        match self.splices.chained.take_if(|end| *end <= self.at) {
            Some(_) => self.expand_aliases(),
            None => Ok(()),
        }
    }
}
