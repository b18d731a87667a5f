//! `\K`, and look-around at either end of a pattern, without backtracking.
//!
//! `BEFORE\KKEPT(?=AFTER)` matches where `BEFOREKEPTAFTER` does, so an automaton finds that and the ends are cut off.

use std::ops::Range;

use regex_automata::util::syntax;
use regex_automata::{Input, MatchKind, meta};

use super::{Flags, automaton, syntax_for};

#[derive(Debug)]
pub(super) struct Window {
    whole: meta::Regex,
    /// How far before the start of a search a look-behind may begin.
    reach: usize,
    ends: Ends,
}

#[derive(Debug)]
enum Ends {
    /// Their lengths in bytes.
    Fixed(usize, usize),
    /// The number of the group that lies between them.
    Group(usize),
}

impl Window {
    /// `None` for a pattern of any other shape.
    pub(super) fn new(source: &str, flags: Flags) -> Option<Self> {
        let parse = |source: &str| syntax::parse_with(source, &syntax_for(flags)).ok();
        let length = |source: &str| {
            let parsed = parse(source)?;
            parsed.properties().maximum_len().filter(|&most| parsed.properties().minimum_len() == Some(most))
        };
        let (rest, after) =
            source.strip_suffix(')').and_then(|it| it.rsplit_once("(?=")).unwrap_or((source, ""));
        let (before, kept, reach) = match rest.strip_prefix("(?<=") {
            Some(rest) => {
                let (before, kept, reach) = rest
                    .match_indices(')')
                    .take(8)
                    .find_map(|(end, _)| Some((&rest[..end], &rest[end + 1..], length(&rest[..end])?)))?;
                (format!("(?:{before})"), kept, reach)
            }
            None => {
                let (before, kept) = rest.split_once(r"\K").unwrap_or(("", rest));
                (before.to_owned(), kept, 0)
            }
        };
        // Each cut must lie between whole items, with no alternative or flag that reaches across it.
        let apart = format!("(?:{before})(?:{kept})(?:{after})");
        [&before, kept, after].into_iter().try_for_each(|part| parse(part).map(drop))?;
        if parse(&apart)? != parse(&format!("{before}{kept}(?:{after})"))? {
            return None;
        }
        let build = |source: &str| automaton(source, flags, MatchKind::LeftmostFirst).ok();
        if let Some((before, after)) = length(&before).zip(length(after)) {
            return Some(Self { whole: build(&apart)?, reach, ends: Ends::Fixed(before, after) });
        }
        let group = parse(&before)?.properties().explicit_captures_len() + 1;
        Some(Self {
            whole: build(&format!("(?:{before})({kept})(?:{after})"))?,
            reach,
            ends: Ends::Group(group),
        })
    }

    #[inline]
    pub(super) fn find_at(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let input = Input::new(text).range(start.saturating_sub(self.reach)..);
        match self.ends {
            Ends::Fixed(before, after) => {
                self.whole.search(&input).map(|it| it.start() + before..it.end() - after)
            }
            Ends::Group(group) => {
                let mut slots = vec![None; 2 * group + 2];
                self.whole.search_slots(&input, &mut slots)?;
                Some(slots[2 * group]?.get()..slots[2 * group + 1]?.get())
            }
        }
    }
}
