//! From POSIX's and GNU's syntax to that of the `regex` crates.

use std::fmt::Write;

use memchr::memmem;

use super::{Flags, Syntax};
use crate::text::{first_char, parse, show};
use crate::{Error, Result, fail};

/// POSIX's `RE_DUP_MAX`.
const MAX_REPEAT: u32 = 32_767;

/// A pattern in the `regex` crates' syntax, with what is known about it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Translation {
    pub source: String,
    /// Set if it matches just these bytes. Clear it after changing `source`.
    pub literal: Option<Vec<u8>>,
    /// It has back-references.
    pub backtracks: bool,
    /// Its first match may not be its longest.
    pub needs_longest: bool,
    /// It was in Perl's syntax, so it may have look-around.
    pub perl: bool,
}

struct Translator<'a> {
    rest: &'a [u8],
    syntax: Syntax,
    flags: Flags,
    out: Translation,
    /// Where the last atom starts in the output, if there is one to repeat, and whether it is repeated.
    atom: Option<(usize, bool)>,
    /// Where each open group starts in the output.
    open: Vec<usize>,
    groups: usize,
}

pub fn translate(pattern: &[u8], syntax: Syntax, flags: Flags) -> Result<Translation> {
    if syntax == Syntax::Perl && pattern.iter().any(|byte| br"\.+*?()|[]{}^$".contains(byte)) {
        let source = str::from_utf8(pattern).map_err(|_| Error::new("the pattern is not valid UTF-8"))?;
        return Ok(Translation { source: source.to_owned(), perl: true, ..Translation::default() });
    }
    let flags = Flags { escapes: flags.escapes || syntax == Syntax::Awk, ..flags };
    let out = Translation { literal: Some(Vec::new()), ..Translation::default() };
    let mut translator =
        Translator { rest: pattern, syntax, flags, out, atom: None, open: Vec::new(), groups: 0 };
    while !translator.rest.is_empty() {
        match syntax {
            Syntax::Fixed | Syntax::Perl => translator.next_character(),
            _ => translator.token()?,
        }
    }
    if !translator.open.is_empty() {
        fail!("Unmatched ( or \\(");
    }
    Ok(translator.out)
}

impl Translator<'_> {
    fn token(&mut self) -> Result<()> {
        let (basic, whole) = (self.syntax == Syntax::Basic, self.rest);
        let (escaped, byte) = match *whole {
            [b'\\'] => fail!("Trailing backslash"),
            [b'\\', byte, ..] => (true, byte),
            _ => (false, whole[0]),
        };
        self.rest = &whole[1 + usize::from(escaped)..];
        let is_operator = escaped == basic;
        let at_start =
            self.out.source.is_empty() || (self.atom.is_none() && self.out.source.ends_with(['(', '|']));
        match byte {
            b'(' if is_operator => {
                self.open.push(self.out.source.len());
                self.groups += 1;
                self.mark("(");
            }
            b')' if is_operator && let Some(start) = self.open.pop() => {
                self.mark(")");
                self.atom = Some((start, false));
            }
            b')' if is_operator && basic => fail!("Unmatched ) or \\)"),
            b'|' if is_operator => {
                self.out.needs_longest = true;
                self.mark("|");
            }
            b'*' if !escaped && self.atom.is_some() => self.repeat("*"),
            b'+' if is_operator && self.atom.is_some() => self.repeat("+"),
            b'?' if is_operator && self.atom.is_some() => self.repeat("?"),
            b'*' | b'+' | b'?' if !escaped && !basic && self.syntax != Syntax::Awk => {}
            b'{' if is_operator
                && self.atom.is_some()
                && let Some(counts) = self.interval()? =>
            {
                self.repeat(&counts)
            }
            b'^' if !escaped && (!basic || at_start) => self.mark("^"),
            b'$' if !escaped && (!basic || matches!(self.rest, [] | [b'\\', b')' | b'|', ..])) => {
                self.mark("$")
            }
            b'.' if !escaped => self.atom(if self.flags.multi_line { "." } else { "(?s:.)" }),
            b'[' if !escaped => {
                let class = self.bracket()?;
                self.atom(&class);
            }
            _ if !escaped => {
                self.rest = whole;
                self.next_character();
            }
            b'1'..=b'9' if self.syntax != Syntax::Awk => {
                if usize::from(byte - b'0') > self.groups {
                    fail!("Invalid back reference");
                }
                self.out.backtracks = true;
                self.atom(&format!("(?:\\{})", char::from(byte)));
            }
            b'w' => self.atom(r"\w"),
            b'W' => self.atom(if self.flags.multi_line { r"[^\w\n]" } else { r"\W" }),
            b's' => self.atom(if self.flags.multi_line { r"[^\S\n]" } else { r"\s" }),
            b'S' => self.atom(r"\S"),
            b'b' if self.syntax != Syntax::Awk => self.mark(r"\b"),
            b'y' if self.syntax == Syntax::Awk => self.mark(r"\b"),
            b'B' => self.mark(r"\B"),
            b'<' => self.mark(r"\<"),
            b'>' => self.mark(r"\>"),
            b'`' => self.mark(r"\A"),
            b'\'' => self.mark(r"\z"),
            _ => {
                self.rest = &whole[1..];
                match self.escape() {
                    Some(byte) => self.character(&[byte]),
                    None => self.next_character(),
                }
            }
        }
        Ok(())
    }

    /// After a backslash: takes an escape that stands for a byte.
    fn escape(&mut self) -> Option<u8> {
        let awk = self.syntax == Syntax::Awk;
        let (skip, radix, most) = match *self.rest.first().filter(|_| self.flags.escapes)? {
            b'x' => (1, 16, 2),
            b'o' if !awk => (1, 8, 3),
            b'd' if !awk => (1, 10, 3),
            b'0'..=b'7' if awk => (0, 8, 3),
            letter => {
                let index = b"afnrtvb"[..6 + usize::from(awk)].iter().position(|&it| it == letter)?;
                self.rest = &self.rest[1..];
                return Some(b"\x07\x0c\n\r\t\x0b\x08"[index]);
            }
        };
        let digits = self.rest[skip..].iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
        self.rest = &self.rest[if count == 0 { 0 } else { skip + count }..];
        (count > 0).then_some(value as u8)
    }

    /// After `{`. In the extended syntax, what is no interval is text.
    fn interval(&mut self) -> Result<Option<String>> {
        let basic = self.syntax == Syntax::Basic;
        let (inside, after) =
            self.rest.split_at(self.rest.iter().take_while(|it| b"0123456789,".contains(it)).count());
        let mut counts = inside.splitn(2, |&byte| byte == b',').map(|it| (it.is_empty(), parse::<u32>(it)));
        let range = match (counts.next(), counts.next()) {
            (Some((_, Some(exactly))), None) => Some((exactly, Some(exactly))),
            (Some((no_least, least)), Some((no_most, most))) if no_most || most.is_some() => {
                least.or(no_least.then_some(0)).map(|least| (least, most))
            }
            _ => None,
        };
        match (range, after.strip_prefix(if basic { &br"\}"[..] } else { &b"}"[..] })) {
            (Some((least, most)), Some(_)) if most.unwrap_or(least) > MAX_REPEAT => Err(super::too_big()),
            (Some((least, most)), Some(after)) if most.is_none_or(|most| least <= most) => {
                self.rest = after;
                Ok(Some(format!("{{{least},{}}}", most.map(|most| most.to_string()).unwrap_or_default())))
            }
            (None, _) | (_, None) if !basic => Ok(None),
            (_, None) if after.is_empty() => fail!("Unmatched \\{{"),
            _ => fail!("Invalid content of \\{{\\}}"),
        }
    }

    /// After `[`.
    fn bracket(&mut self) -> Result<String> {
        let negated = self.rest.starts_with(b"^");
        self.rest = &self.rest[usize::from(negated)..];
        let (mut members, mut has_newline) = (String::new(), negated);
        loop {
            match self.rest {
                [b']', after @ ..] if !members.is_empty() => {
                    self.rest = after;
                    let class = format!("[{}{members}]", if negated { "^" } else { "" });
                    return Ok(if has_newline && self.flags.multi_line {
                        format!(r"[{class}&&[^\n]]")
                    } else {
                        class
                    });
                }
                [b'[', b':', name @ ..] if let Some(end) = memmem::find(name, b":]") => {
                    has_newline |= matches!(&name[..end], b"space" | b"cntrl");
                    let class = named_class(&name[..end])?;
                    match self.flags.bytes {
                        true => members.push_str(&format!("[:{}:]", show(&name[..end]))),
                        false => members.push_str(class),
                    }
                    self.rest = &name[end + 2..];
                }
                _ => {
                    let low = self.member()?;
                    self.push_member(&mut members, low);
                    if matches!(self.rest, [b'-', next, ..] if *next != b']') {
                        self.rest = &self.rest[1..];
                        let high = self.member()?;
                        if high < low {
                            fail!("Invalid range end");
                        }
                        has_newline |= (low..=high).contains(&'\n');
                        members.push('-');
                        self.push_member(&mut members, high);
                    }
                }
            }
        }
    }

    fn push_member(&self, members: &mut String, member: char) {
        match self.flags.bytes && !member.is_ascii() {
            true => members.push_str(&format!(r"\x{:02x}", u32::from(member))),
            false => push_escaped(members, member),
        }
    }

    /// The next character, if it is valid, and its length.
    fn peek(&self) -> (Option<char>, usize) {
        first_char(if self.flags.bytes { &self.rest[..self.rest.len().min(1)] } else { self.rest })
    }

    fn member(&mut self) -> Result<char> {
        match *self.rest {
            [] => fail!("Unmatched [, [^, [:, [., or [="),
            [b'[', open @ (b'.' | b'='), byte, close, b']', ..] if open == close => {
                self.rest = &self.rest[5..];
                return Ok(byte.into());
            }
            [b'\\', next, ..] => {
                let whole = self.rest;
                self.rest = &whole[1..];
                if let Some(byte) = self.escape() {
                    return Ok(byte.into());
                }
                // Only awk lets a backslash quote here. In sed, `[\\n]` has an `n` rather than a newline.
                if self.syntax != Syntax::Awk && !(self.flags.escapes && next == b'\\') {
                    self.rest = whole;
                }
            }
            _ => {}
        }
        let (character, length) = self.peek();
        let character = character.unwrap_or(self.rest[0].into());
        self.rest = &self.rest[length..];
        Ok(character)
    }

    fn next_character(&mut self) {
        let (character, rest) = self.rest.split_at(self.peek().1);
        self.rest = rest;
        self.character(character);
    }

    fn character(&mut self, bytes: &[u8]) {
        self.atom = Some((self.out.source.len(), false));
        self.out.literal.iter_mut().for_each(|literal| literal.extend_from_slice(bytes));
        match first_char(bytes).0 {
            Some(character) => push_escaped(&mut self.out.source, character),
            None => drop(write!(self.out.source, r"(?-u:\x{:02x})", bytes[0])),
        }
    }

    fn atom(&mut self, text: &str) {
        let start = self.out.source.len();
        self.mark(text);
        self.atom = Some((start, false));
    }

    /// Writes something that cannot be repeated.
    fn mark(&mut self, text: &str) {
        self.out.source.push_str(text);
        (self.out.literal, self.atom) = (None, None);
    }

    fn repeat(&mut self, operator: &str) {
        let Some((start, repeated)) = self.atom else { return };
        // In POSIX, `a+?` repeats a repetition. It is not lazy.
        if repeated {
            self.out.source.insert_str(start, "(?:");
            self.out.source.push(')');
        }
        self.out.needs_longest |=
            self.out.source[start..].starts_with('(') && &self.out.source[start..] != "(?s:.)";
        self.mark(operator);
        self.atom = Some((start, true));
    }
}

fn push_escaped(out: &mut String, character: char) {
    out.extend(r"\.+*?()|[]{}^$#&-~".contains(character).then_some('\\'));
    out.push(character);
}

fn named_class(name: &[u8]) -> Result<&'static str> {
    Ok(match name {
        b"alnum" => r"\p{Alphabetic}0-9",
        b"alpha" => r"\p{Alphabetic}",
        b"blank" => r" \t",
        b"cntrl" => r"\x00-\x1f\x7f-\x9f",
        b"digit" => "0-9",
        b"graph" => r"!-\~\xa1-\x{10ffff}",
        b"lower" => r"\p{Lowercase}",
        b"print" => r" -\~\xa0-\x{10ffff}",
        b"punct" => r"[:punct:]\xa1-\xa9\xab-\xb4\xbb\xbf\x{2010}-\x{2027}",
        b"space" => r"\s",
        b"upper" => r"\p{Uppercase}",
        b"xdigit" => "0-9A-Fa-f",
        _ => fail!("Invalid character class name: {}", show(name)),
    })
}
