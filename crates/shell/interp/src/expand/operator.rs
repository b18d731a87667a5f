//! The operators of `${…}` that rewrite each string of a value.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use strands_shell_kit::fail;
use strands_shell_kit::glob::{self, Glob};
use strands_shell_kit::printf::{Escapes, unescape};
use strands_shell_kit::text::{first_char, lower, map_chars, upper};
use strands_shell_kit::vfs::USER;
use strands_shell_syntax::{Anchor, LetterCase, Operator, Word, parse_text};

use super::Purpose;
use super::parameter::{Selection, Strings, Subject};
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::variables::OVERHEAD;
use crate::{Interpreter, quote};

/// A pattern to search for. Most are plain text, which needs no matcher.
enum Needle {
    Text(Vec<u8>),
    Glob(Glob),
}

impl Interpreter {
    pub(super) fn transform<'a>(
        &mut self,
        subject: &'a Subject,
        operator: &Operator,
    ) -> Outcome<Strings<'a>> {
        match operator {
            Operator::RemovePrefix { longest, pattern } => {
                let needle = self.needle(pattern)?;
                self.map(subject, |_, text| Ok(text[needle.prefix(text, *longest).unwrap_or(0)..].into()))
            }
            Operator::RemoveSuffix { longest, pattern } => {
                let needle = self.needle(pattern)?;
                self.map(subject, |shell, text| {
                    Ok(text[..shell.suffix(&needle, text, *longest)?.unwrap_or(text.len())].into())
                })
            }
            Operator::Replace { anchor, pattern, replacement } => {
                let pattern = self.expand_for(Purpose::Pattern, pattern)?;
                let _held = self.retain(pattern.len())?;
                let pieces = match self.is(Setting::PatSubReplacement) {
                    true => {
                        let replacement = self.expand_for(Purpose::Replacement, replacement)?;
                        self.budget.fits(OVERHEAD * memchr::memchr_iter(b'&', &replacement).count())?;
                        around_ampersands(&replacement)
                    }
                    false => vec![self.expand_text(replacement)?],
                };
                let needle = self.compile_needle(&pattern, Some(Setting::NoCaseMatch))?;
                self.map(subject, |shell, text| shell.replace(text, &needle, *anchor, &pieces).map(Cow::from))
            }
            Operator::Case { case, all, pattern } => {
                let needle = (!pattern.parts.is_empty()).then(|| self.needle(pattern)).transpose()?;
                self.map(subject, |_, text| Ok(change_case(text, *case, *all, needle.as_ref()).into()))
            }
            Operator::Transform(letter) => self.transform_by_letter(subject, *letter),
            _ => Ok(subject.strings()),
        }
    }

    /// Expands a prompt, such as `PS4`.
    pub(crate) fn expand_prompt(&mut self, prompt: &[u8]) -> Outcome<Vec<u8>> {
        let (mut decoded, mut bytes) = (Vec::new(), prompt.iter().copied());
        while let Some(byte) = bytes.next() {
            match (byte == b'\\').then(|| bytes.next()).flatten() {
                Some(b'u') => decoded.extend(USER.bytes()),
                Some(b'h' | b'H') => decoded.extend(b"${HOSTNAME}"),
                Some(b's') => decoded.extend(b"${0##*/}"),
                Some(b'w') => decoded.extend(br"${PWD/#$HOME/\~}"),
                Some(b'W') => decoded.extend(b"${PWD##*/}"),
                Some(b'[' | b']') => {}
                Some(letter @ (b'a' | b'e' | b'n' | b'r')) => {
                    _ = unescape(&mut decoded, &[byte, letter], Escapes::Echo)
                }
                next => decoded.extend([byte].into_iter().chain(next)),
            }
            self.budget.fits(decoded.len())?;
        }
        let _held = self.check_parsable(&decoded)?;
        match parse_text(decoded) {
            Ok(word) => self.expand_text(&word),
            Err(error) => fail!("{}", error.kind),
        }
    }

    fn transform_by_letter<'a>(&mut self, subject: &'a Subject, letter: char) -> Outcome<Strings<'a>> {
        let one = |text: Vec<u8>| Ok(Strings::One(Some(text.into())));
        let whole = matches!(subject.selection, Selection::All { .. }) && subject.value().is_array();
        let letters = subject.variable.as_ref().map(|variable| variable.letters()).unwrap_or_default();
        match (letter, &subject.selection, &subject.variable) {
            ('a', Selection::One(_), _) => one(letters),
            ('a', ..) => self.map(subject, |_, _| Ok(letters.clone().into())),
            ('A', _, Some(variable)) if whole => one(quote::declaration(&subject.name, variable)),
            ('A', Selection::Arguments { arguments, .. }, _) if !arguments.all().is_empty() => {
                let quoted = arguments.all().iter().map(|argument| quote::single(argument));
                one([b"set --".to_vec()].into_iter().chain(quoted).collect::<Vec<_>>().join(&b' '))
            }
            ('A', _, Some(_)) => {
                let declare =
                    if letters.is_empty() { Vec::new() } else { [b"declare -", &letters[..], b" "].concat() };
                match subject.strings() {
                    Strings::One(None) if !declare.is_empty() => one([&declare[..], &subject.name].concat()),
                    _ => self.map(subject, |_, text| {
                        Ok([&declare[..], &subject.name, b"=", &quote::single(text)].concat().into())
                    }),
                }
            }
            ('A', ..) => Ok(Strings::One(None)),
            ('K' | 'k', ..) if whole => {
                let pairs = subject.value().keys().into_iter().zip(subject.value().values());
                if letter == 'k' {
                    return Ok(Strings::Many(pairs.flat_map(<[_; 2]>::from).collect()));
                }
                let quoted = pairs.flat_map(|(key, value)| [quote::key(&key), quote::double(&value)]);
                one(quoted.chain(letters.starts_with(b"A").then(Vec::new)).collect::<Vec<_>>().join(&b' '))
            }
            _ => self.map(subject, |shell, text| {
                Ok(Cow::Owned(match letter {
                    'U' | 'u' => change_case(text, LetterCase::Upper, letter == 'U', None),
                    'L' => change_case(text, LetterCase::Lower, true, None),
                    'P' => shell.expand_prompt(text)?,
                    'E' => {
                        let mut decoded = Vec::new();
                        unescape(&mut decoded, text, Escapes::Format);
                        decoded.split(|&byte| byte == 0).next().unwrap_or_default().to_vec()
                    }
                    _ => shell.budget.fits(4 * text.len()).map(|()| quote::single(text))?,
                }))
            }),
        }
    }

    fn map<'a>(
        &mut self,
        subject: &'a Subject,
        mut change: impl for<'t> FnMut(&mut Self, &'t [u8]) -> Outcome<Cow<'t, [u8]>>,
    ) -> Outcome<Strings<'a>> {
        let mut size = 0;
        let mut each = |text: Cow<'a, [u8]>| {
            let changed = match text {
                Cow::Borrowed(text) => change(self, text)?,
                Cow::Owned(text) => change(self, &text)?.into_owned().into(),
            };
            size += changed.len();
            self.budget.fits(size).and_then(|()| self.budget.check())?;
            Outcome::Ok(changed)
        };
        Ok(match subject.strings() {
            Strings::One(text) => Strings::One(text.map(&mut each).transpose()?),
            Strings::Many(texts) => Strings::Many(texts.into_iter().map(each).collect::<Outcome<_>>()?),
        })
    }

    fn needle(&mut self, word: &Word) -> Outcome<Needle> {
        let pattern = self.expand_for(Purpose::Pattern, word)?;
        self.compile_needle(&pattern, None)
    }

    fn compile_needle(&self, pattern: &[u8], ignore_case: Option<Setting>) -> Outcome<Needle> {
        let flags = self.settings.glob_flags(ignore_case);
        match glob::has_wildcards(pattern, flags.extglob) || (flags.ignore_case && !pattern.is_empty()) {
            true => self.compile_glob(pattern, flags).map(Needle::Glob),
            false => Ok(Needle::Text(glob::unescape(pattern))),
        }
    }

    /// Where the suffix that matches begins.
    fn suffix(&self, needle: &Needle, text: &[u8], longest: bool) -> Outcome<Option<usize>> {
        let glob = match needle {
            Needle::Text(suffix) => return Ok(text.strip_suffix(&suffix[..]).map(<[u8]>::len)),
            Needle::Glob(glob) if glob.starts_with_star() && !glob.matches(text) => return Ok(None),
            Needle::Glob(glob) => glob,
        };
        for step in 0..=text.len() {
            let start = if longest { step } else { text.len() - step };
            let is_boundary = start == 0 || text.get(start).is_none_or(|byte| byte & 0xc0 != 0x80);
            if is_boundary && glob.matches(&text[start..]) {
                return Ok(Some(start));
            }
            self.budget.check()?;
        }
        Ok(None)
    }

    /// The first match that begins at or after `from`, at its longest.
    fn find_match(&self, needle: &Needle, text: &[u8], mut from: usize) -> Outcome<Option<Range<usize>>> {
        let glob = match needle {
            Needle::Text(plain) if plain.is_empty() => return Ok(None),
            Needle::Text(plain) => {
                return Ok(memmem::find(&text[from..], plain).map(|at| from + at..from + at + plain.len()));
            }
            Needle::Glob(glob) => glob,
        };
        while let Some(skipped) = glob.first_candidate(&text[from..]) {
            from += skipped;
            if let Some(length) = glob.prefix(&text[from..], true) {
                return Ok(Some(from..from + length));
            }
            from += first_char(&text[from..]).1;
            if from == text.len() || glob.starts_with_star() {
                break;
            }
            self.budget.check()?;
        }
        Ok(None)
    }

    /// `pieces` are the replacement's text around each `&`.
    fn replace(&self, text: &[u8], needle: &Needle, anchor: Anchor, pieces: &[Vec<u8>]) -> Outcome<Vec<u8>> {
        let (mut result, mut done) = (Vec::with_capacity(text.len()), 0);
        while let Some(found) = match anchor {
            Anchor::Start => needle.prefix(text, true).map(|end| 0..end),
            Anchor::End => self.suffix(needle, text, true)?.map(|start| start..text.len()),
            Anchor::First | Anchor::All => self.find_match(needle, text, done)?,
        } {
            result.extend_from_slice(&text[done..found.start]);
            for (index, piece) in pieces.iter().enumerate() {
                let matched = if index == 0 { &[] } else { &text[found.clone()] };
                self.budget.fits(result.len() + matched.len() + piece.len())?;
                result.extend_from_slice(matched);
                result.extend_from_slice(piece);
            }
            done = found.end + if found.is_empty() { first_char(&text[found.end..]).1 } else { 0 };
            result.extend_from_slice(&text[found.end..done]);
            if anchor != Anchor::All || done == text.len() {
                break;
            }
            self.budget.check()?;
        }
        result.extend_from_slice(&text[done..]);
        Ok(result)
    }
}

impl Needle {
    /// The length of the prefix that matches.
    fn prefix(&self, text: &[u8], longest: bool) -> Option<usize> {
        match self {
            Self::Text(prefix) => text.starts_with(prefix).then_some(prefix.len()),
            Self::Glob(glob) => glob.prefix(text, longest),
        }
    }
}

fn around_ampersands(replacement: &[u8]) -> Vec<Vec<u8>> {
    let (mut pieces, mut piece, mut bytes) = (Vec::new(), Vec::new(), replacement.iter().copied().peekable());
    while let Some(byte) = bytes.next() {
        match byte {
            b'&' => pieces.push(std::mem::take(&mut piece)),
            b'\\' => piece.push(bytes.next_if(|next| b"&\\".contains(next)).unwrap_or(byte)),
            _ => piece.push(byte),
        }
    }
    pieces.push(piece);
    pieces
}

fn change_case(text: &[u8], case: LetterCase, all: bool, only: Option<&Needle>) -> Vec<u8> {
    let (changing, rest) = text.split_at(if all { text.len() } else { first_char(text).1 });
    let mut changed = map_chars(changing, |character| {
        let length = Some(character.len_utf8());
        match case {
            _ if only.is_some_and(|it| {
                it.prefix(character.encode_utf8(&mut [0; 4]).as_bytes(), true) != length
            }) =>
            {
                character
            }
            LetterCase::Upper => upper(character),
            LetterCase::Toggle if character.is_lowercase() => upper(character),
            LetterCase::Lower | LetterCase::Toggle => lower(character),
        }
    });
    changed.extend_from_slice(rest);
    changed
}
