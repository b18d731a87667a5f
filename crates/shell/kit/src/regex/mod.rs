//! Regular expressions in the dialects of grep, sed, awk and `[[ =~ ]]`, with POSIX's longest match.
//!
//! A plain string is found with `memmem`, and anything regular with automata in linear time. Only
//! back-references and look-around backtrack, and that is bounded. Compiled patterns are cached.

mod translate;
mod window;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fancy_regex::BytesMode;
use memchr::memmem::Finder;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind, meta};
use regex_syntax::hir::{Class, Hir, HirKind};
pub use translate::{Translation, translate};
use window::Window;

use crate::text::first_char;
use crate::{Error, Result, task};

const CACHED: usize = 32;
const BACKTRACK_LIMIT: usize = 5_000_000;
/// For the compiled form, in bytes.
const SIZE_LIMIT: usize = 64 << 20;
/// In bytes of pattern. Parsing takes a few hundred times as much memory.
const PATTERN_LIMIT: usize = 1 << 20;

/// The dialect of a pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Fixed,
    /// With GNU's `\+`, `\?`, `\|`, `\w`, `\s`, `\b`, `\<` and `\>`.
    Basic,
    Extended,
    /// As `Extended`, with C's escapes, in brackets too, and `\y` for a word boundary.
    Awk,
    /// Perl's and ripgrep's. The first alternative that matches wins, not the longest.
    Perl,
}

/// How a pattern matches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags {
    pub ignore_case: bool,
    /// `^` and `$` match at each line, and `.`, `[^x]` and `\s` no newline: for searching many lines at once.
    pub multi_line: bool,
    /// `\n`, `\t`, `\x41` and their kin are characters, as in sed.
    pub escapes: bool,
    /// Every byte is a character, and classes are ASCII's, as in the C locale.
    pub bytes: bool,
    /// With `multi_line`, a line may also end in CRLF.
    pub crlf: bool,
}

/// A compiled pattern. Clones are cheap, and may be used on other threads.
#[derive(Debug, Clone)]
pub struct Regex(Arc<Engine>, Flags);

/// Where a match and its groups lie. Reuse one across searches.
#[derive(Debug, Default, Clone)]
pub struct Captures {
    slots: Vec<Option<regex_automata::util::primitives::NonMaxUsize>>,
}

#[derive(Debug)]
enum Engine {
    Literal(Box<Finder<'static>>),
    Automaton {
        first: meta::Regex,
        longest: Option<Box<Longest>>,
    },
    /// With a quicker way to find a match, for some. The engine is then needed only for groups.
    Backtracking(Box<Backtracker>, Option<Window>),
}

#[derive(Debug)]
struct Backtracker {
    pattern: Translation,
    flags: Flags,
    built: OnceLock<Result<fancy_regex::Regex>>,
}

/// What it takes to turn Perl's match into POSIX's, built when first needed.
#[derive(Debug)]
struct Longest {
    source: String,
    flags: Flags,
    end: OnceLock<Result<meta::Regex>>,
    /// The pattern, then the end of the text.
    groups: OnceLock<Result<meta::Regex>>,
}

thread_local! {
    static CACHE: RefCell<Vec<(Translation, Flags, Regex)>> = const { RefCell::new(Vec::new()) };
}

impl Regex {
    pub fn new(pattern: &[u8], syntax: Syntax, flags: Flags) -> Result<Self> {
        Self::from_translation(translate(pattern, syntax, flags)?, flags)
    }

    /// For a pattern that was put together from several, or wrapped.
    pub fn from_translation(pattern: Translation, flags: Flags) -> Result<Self> {
        let cached = CACHE.with_borrow(|cache| {
            cache.iter().rfind(|it| it.0 == pattern && it.1 == flags).map(|it| it.2.clone())
        });
        if let Some(regex) = cached {
            return Ok(regex);
        }
        let regex = Self(Arc::new(Engine::new(&pattern, flags)?), flags);
        if regex.memory_usage() < SIZE_LIMIT / CACHED {
            CACHE.with_borrow_mut(|cache| {
                cache.drain(..cache.len().saturating_sub(CACHED - 1));
                cache.push((pattern, flags, regex.clone()));
            });
        }
        Ok(regex)
    }

    /// The text that it matches, if it is a plain string.
    pub fn literal(&self) -> Option<&[u8]> {
        if let Engine::Literal(finder) = &*self.0 { Some(finder.needle()) } else { None }
    }

    /// How many groups it has, not counting the whole match.
    pub fn group_count(&self) -> usize {
        match &*self.0 {
            Engine::Literal(_) => 0,
            Engine::Automaton { first, .. } => first.captures_len() - 1,
            Engine::Backtracking(regex, _) => regex.get().map_or(0, |regex| regex.captures_len() - 1),
        }
    }

    /// The number of the group with this name.
    pub fn group_named(&self, name: &str) -> Option<usize> {
        match &*self.0 {
            Engine::Literal(_) => None,
            Engine::Automaton { first, .. } => first.group_info().to_index(Default::default(), name),
            Engine::Backtracking(regex, _) => {
                regex.get().ok()?.capture_names().position(|it| it == Some(name))
            }
        }
    }

    /// In bytes, for a caller that keeps many.
    pub fn memory_usage(&self) -> usize {
        if let Engine::Automaton { first, .. } = &*self.0 { first.memory_usage() } else { 1024 }
    }

    #[inline]
    pub fn is_match(&self, text: &[u8]) -> Result<bool> {
        match &*self.0 {
            Engine::Automaton { first, .. } => Ok(first.is_match(text)),
            _ => Ok(self.find_at(text, 0)?.is_some()),
        }
    }

    /// An offset in or at the end of a match at or after `start`: the quickest way to find a matching line.
    #[inline]
    pub fn locate(&self, text: &[u8], start: usize) -> Result<Option<usize>> {
        match &*self.0 {
            Engine::Automaton { first, .. } => {
                Ok(first.search_half(&Input::new(text).range(start..).earliest(true)).map(|it| it.offset()))
            }
            _ => Ok(self.find_at(text, start)?.map(|found| found.start)),
        }
    }

    /// The first match at or after `start`. Anchors see the whole text.
    #[inline]
    pub fn find_at(&self, text: &[u8], start: usize) -> Result<Option<Range<usize>>> {
        match &*self.0 {
            Engine::Literal(finder) => {
                Ok(finder.find(&text[start..]).map(|at| start + at..start + at + finder.needle().len()))
            }
            Engine::Automaton { first, longest } => {
                match (first.search(&Input::new(text).range(start..)), longest) {
                    (Some(found), Some(longest)) => {
                        Ok(Some(found.start()..longest.end(text, found.range())?))
                    }
                    (found, _) => Ok(found.map(|found| found.range())),
                }
            }
            Engine::Backtracking(_, Some(window)) => Ok(window.find_at(text, start)),
            Engine::Backtracking(regex, None) => {
                task::check()?;
                Ok(regex.get()?.find_from_pos(text, start).map_err(Error::new)?.map(|found| found.range()))
            }
        }
    }

    /// Where the next search begins: one character on, if the match is empty.
    #[inline]
    pub fn resume_after(&self, text: &[u8], found: &Range<usize>) -> usize {
        match found.is_empty() {
            false => found.end,
            true if self.1.bytes => found.end + 1,
            true => found.end + first_char(&text[found.end..]).1.max(1),
        }
    }

    /// Successive matches. As in sed, an empty one directly after another is skipped.
    pub fn find_iter<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Result<Range<usize>>> + 'a {
        let (mut at, mut last_end) = (0, None);
        std::iter::from_fn(move || {
            while at <= text.len() {
                let found = match self.find_at(text, at).transpose()? {
                    Ok(found) => found,
                    failed => return Some(failed),
                };
                at = self.resume_after(text, &found);
                if last_end.replace(found.end) != Some(found.end) {
                    return Some(Ok(found));
                }
            }
            None
        })
    }

    /// As [`Regex::find_at`], with the groups.
    pub fn captures_at(
        &self,
        text: &[u8],
        start: usize,
        captures: &mut Captures,
    ) -> Result<Option<Range<usize>>> {
        captures.slots.clear();
        match &*self.0 {
            Engine::Literal(_) => captures.push(self.find_at(text, start)?),
            Engine::Automaton { first, longest } => {
                captures.slots.resize(2 * first.captures_len(), None);
                if first.search_slots(&Input::new(text).range(start..), &mut captures.slots).is_none() {
                    captures.slots.clear();
                }
                if let (Some(found), Some(longest)) = (captures.get(0), longest) {
                    longest.extend(text, found, captures)?;
                }
            }
            Engine::Backtracking(regex, _) => {
                task::check()?;
                if let Some(found) = regex.get()?.captures_from_pos(text, start).map_err(Error::new)? {
                    found.iter().for_each(|group| captures.push(group.map(|group| group.range())));
                }
            }
        }
        Ok(captures.get(0))
    }
}

impl Captures {
    /// Group 0 is the whole match.
    #[inline]
    pub fn get(&self, group: usize) -> Option<Range<usize>> {
        Some((*self.slots.get(2 * group)?)?.get()..(*self.slots.get(2 * group + 1)?)?.get())
    }

    /// A group's text, which is empty if it took no part.
    #[inline]
    pub fn text<'t>(&self, group: usize, text: &'t [u8]) -> &'t [u8] {
        self.get(group).map_or(&[], |range| &text[range])
    }

    fn push(&mut self, range: Option<Range<usize>>) {
        let ends = [range.as_ref().map(|it| it.start), range.map(|it| it.end)];
        self.slots.extend(ends.map(|end| end.and_then(regex_automata::util::primitives::NonMaxUsize::new)));
    }
}

impl Engine {
    fn new(pattern: &Translation, flags: Flags) -> Result<Self> {
        let caseless =
            |text: &&Vec<u8>| !flags.ignore_case || text.iter().all(|it| matches!(it, ..b'A' | b'_'));
        if let Some(text) = pattern.literal.as_ref().filter(caseless) {
            return Ok(Self::Literal(Finder::new(text).into_owned().into()));
        }
        if pattern.source.len() > PATTERN_LIMIT {
            return Err(too_big());
        }
        let automaton =
            (!pattern.backtracks).then(|| automaton(&pattern.source, flags, MatchKind::LeftmostFirst));
        match automaton {
            Some(Ok(first)) => {
                let (source, end, groups) = (pattern.source.clone(), OnceLock::new(), OnceLock::new());
                let longest = pattern.needs_longest.then(|| Longest { source, flags, end, groups }.into());
                Ok(Self::Automaton { first, longest })
            }
            Some(Err(error)) if !pattern.perl || error == too_big() => Err(error),
            _ => {
                let window = pattern.perl.then(|| Window::new(&pattern.source, flags)).flatten();
                let regex = Backtracker { pattern: pattern.clone(), flags, built: OnceLock::new() };
                if window.is_none() {
                    regex.get()?;
                }
                Ok(Self::Backtracking(regex.into(), window))
            }
        }
    }
}

impl Backtracker {
    fn get(&self) -> Result<&fancy_regex::Regex> {
        let Self { pattern, flags, built } = self;
        let build = || {
            fancy_regex::RegexOptionsBuilder::new()
                .bytes_mode(if flags.bytes { BytesMode::Ascii } else { BytesMode::UnicodeBytes })
                .case_insensitive(flags.ignore_case)
                .multi_line(flags.multi_line)
                .crlf(flags.crlf)
                .dot_matches_new_line(!flags.multi_line && !pattern.perl)
                .leftmost_longest(pattern.needs_longest)
                .backtrack_limit(BACKTRACK_LIMIT)
                .build(pattern.source.clone())
                .map_err(Error::new)
        };
        built.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

impl Longest {
    fn end(&self, text: &[u8], found: Range<usize>) -> Result<usize> {
        if found.end == text.len() {
            return Ok(found.end);
        }
        let all = self.end.get_or_init(|| automaton(&self.source, self.flags, MatchKind::All));
        let input = Input::new(text).range(found.start..).anchored(Anchored::Yes);
        Ok(all.as_ref().map_err(Clone::clone)?.search_half(&input).map_or(found.end, |end| end.offset()))
    }

    fn extend(&self, text: &[u8], found: Range<usize>, captures: &mut Captures) -> Result<()> {
        let end = self.end(text, found.clone())?;
        if end > found.end {
            let build =
                || automaton(&format!(r"(?:{})\z", self.source), self.flags, MatchKind::LeftmostFirst);
            let groups = self.groups.get_or_init(build).as_ref().map_err(Clone::clone)?;
            let (input, mut slots) = (Input::new(&text[..end]).range(found.start..), captures.slots.clone());
            if groups.search_slots(&input.anchored(Anchored::Yes), &mut slots).is_some() {
                captures.slots = slots;
            }
        }
        Ok(())
    }
}

/// Whether a match could hold a newline, which is assumed of a pattern that is not regular.
pub fn may_span_lines(source: &str, flags: Flags) -> bool {
    fn has_newline(pattern: &Hir) -> bool {
        match pattern.kind() {
            HirKind::Literal(literal) => literal.0.contains(&b'\n'),
            HirKind::Class(Class::Unicode(class)) => {
                class.iter().any(|it| (it.start()..=it.end()).contains(&'\n'))
            }
            HirKind::Class(Class::Bytes(class)) => {
                class.iter().any(|it| (it.start()..=it.end()).contains(&b'\n'))
            }
            other => other.subs().iter().any(has_newline),
        }
    }
    source.len() > PATTERN_LIMIT
        || syntax::parse_with(source, &syntax_for(flags)).map_or(true, |it| has_newline(&it))
}

fn syntax_for(flags: Flags) -> syntax::Config {
    syntax::Config::new()
        .utf8(false)
        .unicode(!flags.bytes)
        .case_insensitive(flags.ignore_case)
        .multi_line(flags.multi_line)
        .crlf(flags.crlf)
}

fn automaton(source: &str, flags: Flags, kind: MatchKind) -> Result<meta::Regex> {
    // A full DFA is slower to build than most commands are to run.
    let config =
        meta::Config::new().match_kind(kind).utf8_empty(false).dfa(false).nfa_size_limit(Some(SIZE_LIMIT));
    meta::Builder::new().syntax(syntax_for(flags)).configure(config).build(source).map_err(|error| {
        error.syntax_error().map_or_else(too_big, |syntax| {
            Error::new(syntax.to_string().rsplit("error: ").next().unwrap_or_default())
        })
    })
}

fn too_big() -> Error {
    Error::new("Regular expression too big")
}
