//! From a list of patterns to the quickest way of finding the lines that match one.

use std::ops::Range;

use foldhash::HashSet;
use memchr::{memchr, memrchr};
use strands_shell_kit::regex::{Flags, Regex, Syntax, Translation, may_span_lines, translate};
use strands_shell_kit::{About, Bytes, Context, Options, Result};

use super::pcre::from_pcre;

/// How much of a line a match must cover.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Any,
    Word,
    Line,
}

pub(super) struct Matcher<'a> {
    pub(super) regex: Regex,
    /// It matches the same lines, perhaps more quickly.
    finder: Regex,
    strategy: Strategy<'a>,
}

enum Strategy<'a> {
    /// No match can hold a newline, so many lines are searched at once.
    Block,
    /// As `Block`, but a match that runs past its line proves nothing.
    Verified,
    EachLine,
    /// Whole lines of plain text, however many.
    Set(HashSet<&'a [u8]>),
}

/// The texts of `-e` and `-f`, or else the first operand, which is taken. Each line is a pattern.
pub(super) fn pattern_texts(cx: &Context, options: &mut Options) -> Result<Option<Vec<Bytes>>> {
    let mut texts: Vec<_> = options.values("e").map(Bytes::copy_from_slice).collect();
    for path in options.values("f") {
        let text = cx.open(path).and_then(|mut file| file.read_all()).about(path)?;
        if !text.is_empty() {
            texts.push(text.slice(..text.len() - usize::from(text.ends_with(b"\n"))));
        }
    }
    if !options.has("e") && !options.has("f") {
        if options.operands.is_empty() {
            return Ok(None);
        }
        texts.push(Bytes::copy_from_slice(options.operands.remove(0)));
    }
    if options.last_of(&["E", "F", "G", "P"]) == Some("P") || options.value("engine") == Some(b"pcre2") {
        texts.iter_mut().for_each(|text| *text = from_pcre(text));
    }
    Ok(Some(texts))
}

impl<'a> Matcher<'a> {
    /// `flags.multi_line` says that lines end in newlines.
    pub(super) fn new(
        patterns: impl Iterator<Item = &'a [u8]>,
        syntax: Syntax,
        flags: Flags,
        extent: Extent,
    ) -> Result<Self> {
        if syntax == Syntax::Fixed && extent == Extent::Line && !flags.ignore_case {
            let regex = Regex::new(b"(?s).+", Syntax::Perl, flags)?;
            return Ok(Self { finder: regex.clone(), regex, strategy: Strategy::Set(patterns.collect()) });
        }
        let mut parts = patterns.map(|it| translate(it, syntax, flags)).collect::<Result<Vec<_>>>()?;
        let mut pattern = if parts.len() == 1 { parts.swap_remove(0) } else { union(parts, syntax, flags)? };
        let plain = (pattern.perl && extent == Extent::Any).then(|| without_look_around(&pattern.source));
        let source = plain.as_ref().unwrap_or(&pattern.source);
        let needs_line = [r"\A", r"\z", r"\Z", r"\K", "(?=", "(?!", "(?<", "(?-m"];
        let strategy = match pattern.perl {
            _ if !flags.multi_line || pattern.backtracks => Strategy::EachLine,
            _ if needs_line.iter().any(|it| source.contains(it)) => Strategy::EachLine,
            true if may_span_lines(source, flags) => Strategy::Verified,
            _ => Strategy::Block,
        };
        if extent != Extent::Any {
            pattern.source = match extent {
                Extent::Word => format!(r"\b{{start-half}}(?:{source})\b{{end-half}}"),
                _ => format!("^(?:{source})$"),
            };
            pattern.literal = None;
        }
        let plain = plain.map(|source| Translation { source, ..pattern.clone() });
        let regex = Regex::from_translation(pattern, flags)?;
        let finder = plain.map_or_else(|| Ok(regex.clone()), |it| Regex::from_translation(it, flags))?;
        Ok(Self { regex, finder, strategy })
    }

    /// The first matching line at or after `at`, without its terminator. `text` lacks its last terminator.
    #[inline]
    pub(super) fn next_line(&self, text: &[u8], mut at: usize, end: u8) -> Result<Option<Range<usize>>> {
        let line_end = |from: usize| memchr(end, &text[from..]).map_or(text.len(), |it| from + it);
        let around = |at: usize, offset: usize| {
            memrchr(end, &text[at..offset]).map_or(at, |it| at + it + 1)..line_end(offset)
        };
        while at <= text.len() {
            let (line, matches) = match &self.strategy {
                Strategy::Block => return Ok(self.finder.locate(text, at)?.map(|offset| around(at, offset))),
                Strategy::Verified => {
                    let Some(found) = self.finder.find_at(text, at)? else { break };
                    let line = around(at, found.start);
                    (line.clone(), found.end <= line.end || self.finder.is_match(&text[line])?)
                }
                Strategy::EachLine => {
                    let line = at..line_end(at);
                    (line.clone(), self.finder.is_match(&text[line])?)
                }
                Strategy::Set(lines) => {
                    let line = at..line_end(at);
                    (line.clone(), lines.contains(&text[line]))
                }
            };
            if matches {
                return Ok(Some(line));
            }
            at = line.end + 1;
        }
        Ok(None)
    }
}

/// `\K`, and look-around at either end, change a match's extent but not whether there is one.
fn without_look_around(source: &str) -> String {
    if source.contains(r"\\") || source.contains(r"\Q") {
        return source.to_owned();
    }
    let mut plain = source.replace(r"\K", "");
    if plain.starts_with("(?<=") {
        plain.replace_range(..4, "(?:");
    }
    if let Some((before, inside)) = plain.strip_suffix(')').and_then(|it| it.rsplit_once("(?="))
        && !before.ends_with('\\')
        && !inside.contains(['(', ')'])
    {
        plain = format!("{before}(?:{inside})");
    }
    plain
}

fn union(parts: Vec<Translation>, syntax: Syntax, flags: Flags) -> Result<Translation> {
    let backtracks = parts.iter().any(|part| part.backtracks);
    let perl = parts.iter().any(|part| part.perl);
    let (mut sources, mut groups) = (Vec::new(), 0);
    for part in parts {
        let mut source = if part.perl { format!("(?:{})", part.source) } else { part.source.clone() };
        if backtracks {
            // Groups are numbered through the whole pattern.
            for group in (1..=9).rev() {
                source = source.replace(&format!(r"(?:\{group})"), &format!(r"(?:\{})", group + groups));
            }
            groups += Regex::from_translation(part, flags)?.group_count();
        }
        sources.push(source);
    }
    let source = if sources.is_empty() { "[a&&b]".to_owned() } else { sources.join("|") };
    Ok(Translation { source, literal: None, backtracks, needs_longest: syntax != Syntax::Perl, perl })
}
