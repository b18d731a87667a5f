//! A script, compiled into a flat list of commands with jumps.

use memchr::memchr;
use strands_shell_kit::regex::{Flags, Regex, Syntax};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{About, Budget, Lease, Result, fail};

use super::substitute::{Substitution, escape, replacement};
use crate::locale::Locale;

pub(super) struct Script {
    pub(super) commands: Vec<Command>,
    /// The files that `w` and `W` write.
    pub(super) outputs: Vec<Vec<u8>>,
    /// The files that `R` reads.
    pub(super) inputs: Vec<Vec<u8>>,
    lease: Lease,
}

pub(super) struct Command {
    pub(super) first: Option<Address>,
    pub(super) last: Option<Address>,
    pub(super) negated: bool,
    pub(super) action: Action,
}

pub(super) enum Address {
    Line(usize),
    Last,
    /// `None` is the last pattern used.
    Pattern(Option<Regex>),
    Step(usize, usize),
    Following(usize),
    Multiple(usize),
}

pub(super) enum Action {
    /// With the index of what follows it.
    Block(usize),
    /// `b`, `t` or `T`
    Jump(u8, usize),
    /// `a`, `i`, `c`, `r` or `e`, with its text or file.
    Text(u8, Vec<u8>),
    /// `w`, `W` or `R`, with the index of its file.
    File(u8, usize),
    /// `q`, `Q` or `l`
    Numbered(u8, Option<usize>),
    Substitute(Box<Substitution>),
    Translate(Locale, Vec<(Vec<u8>, Vec<u8>)>),
    Plain(u8),
}

struct Parser<'a> {
    rest: &'a [u8],
    syntax: Syntax,
    sandbox: bool,
    locale: Locale,
    script: Script,
    open: Vec<usize>,
    labels: Vec<(&'a [u8], usize)>,
    jumps: Vec<(&'a [u8], usize)>,
}

pub(super) fn compile(
    text: &[u8],
    extended: bool,
    sandbox: bool,
    locale: Locale,
    budget: &Budget,
) -> Result<Script> {
    let script = Script { commands: vec![], outputs: vec![], inputs: vec![], lease: budget.lease() };
    let syntax = if extended { Syntax::Extended } else { Syntax::Basic };
    let mut parser =
        Parser { rest: text, syntax, sandbox, locale, script, open: vec![], labels: vec![], jumps: vec![] };
    loop {
        budget.check()?;
        parser.take_while(|byte| byte.is_ascii_whitespace() || byte == b';');
        if parser.rest.is_empty() {
            break;
        }
        let parsed = parser.command();
        parsed.context(|| format!("-e expression #1, char {}", text.len() - parser.rest.len()))?;
    }
    let Parser { mut script, open, labels, jumps, .. } = parser;
    if !open.is_empty() {
        fail!("-e expression #1, char 0: unmatched `{{'");
    }
    for (name, index) in jumps {
        budget.check()?;
        let target = match labels.iter().find(|label| label.0 == name) {
            _ if name.is_empty() => script.commands.len(),
            Some(label) => label.1,
            None => {
                fail!("-e expression #1, char {}: can't find label for jump to `{}'", text.len(), show(name))
            }
        };
        if let Action::Jump(_, to) = &mut script.commands[index].action {
            *to = target;
        }
    }
    Ok(script)
}

impl<'a> Parser<'a> {
    fn command(&mut self) -> Result<()> {
        let first = self.address()?;
        self.blanks();
        let mut last = None;
        if first.is_some() && self.eat(b',') {
            self.blanks();
            last = match () {
                () if self.eat(b'+') => self.number().map(Address::Following),
                () if self.eat(b'~') => self.number().map(Address::Multiple),
                () => self.address()?,
            };
            if last.is_none() {
                fail!("unexpected `,'");
            }
        }
        if matches!(first, Some(Address::Line(0))) && !matches!(last, Some(Address::Pattern(_))) {
            fail!("invalid usage of line address 0");
        }
        let negated = self.take_while(|byte| b"! \t".contains(&byte)).contains(&b'!');
        let index = self.script.commands.len();
        let Some(letter) = self.next().filter(|byte| !b"\n;".contains(byte)) else {
            fail!("missing command")
        };
        let action = match letter {
            b'#' | b':' | b'}' if first.is_some() => {
                fail!("{} doesn't want any addresses", char::from(letter))
            }
            b'#' => {
                self.take_while(|byte| byte != b'\n');
                return Ok(());
            }
            b':' => {
                let label = self.label();
                if label.is_empty() {
                    fail!("\":\" lacks a label");
                }
                self.labels.push((label, index));
                return Ok(());
            }
            b'}' => {
                let Some(start) = self.open.pop() else { fail!("unexpected `}}'") };
                self.script.commands[start].action = Action::Block(index);
                return self.end();
            }
            b'{' => {
                self.open.push(index);
                Action::Block(0)
            }
            b'b' | b't' | b'T' => {
                let label = self.label();
                self.jumps.push((label, index));
                Action::Jump(letter, 0)
            }
            b'a' | b'i' | b'c' => Action::Text(letter, self.text()?),
            b'e' => Action::Text(letter, self.outside()?.to_vec()),
            b'r' => Action::Text(letter, self.file_name()?.to_vec()),
            b'w' | b'W' | b'R' => Action::File(letter, self.file(letter != b'R')?),
            b'q' | b'Q' | b'l' => {
                self.blanks();
                let number = self.number();
                self.end().map(|()| Action::Numbered(letter, number))?
            }
            b's' => Action::Substitute(self.substitution()?.into()),
            b'y' => Action::Translate(self.locale, self.translation()?),
            _ if b"=dDFgGhHnNpPxz".contains(&letter) => self.end().map(|()| Action::Plain(letter))?,
            _ => fail!("unknown command: `{}'", show(&[letter])),
        };
        self.script.lease.grow(2 * size_of::<Command>())?;
        self.script.commands.push(Command { first, last, negated, action });
        Ok(())
    }

    fn address(&mut self) -> Result<Option<Address>> {
        if let Some(line) = self.number() {
            let step = if self.eat(b'~') { self.number().unwrap_or(0) } else { 0 };
            return Ok(Some(if step > 0 { Address::Step(line, step) } else { Address::Line(line) }));
        }
        let delimiter = match () {
            () if self.eat(b'$') => return Ok(Some(Address::Last)),
            () if self.eat(b'/') => b'/',
            () if self.eat(b'\\') => self.next().unwrap_or(b'\n'),
            () => return Ok(None),
        };
        let Some(pattern) = self.delimited(delimiter, true) else { fail!("unterminated address regex") };
        let flags = self.take_while(|byte| b"IM".contains(&byte));
        Ok(Some(Address::Pattern(self.regex(&pattern, flags.contains(&b'I'), flags.contains(&b'M'))?)))
    }

    fn regex(&mut self, pattern: &[u8], ignore_case: bool, multi_line: bool) -> Result<Option<Regex>> {
        if pattern.is_empty() {
            return Ok(None);
        }
        let regex = Regex::new(
            pattern,
            self.syntax,
            Flags {
                ignore_case,
                multi_line,
                escapes: true,
                bytes: self.locale == Locale::Bytes,
                crlf: false,
            },
        )?;
        self.script.lease.grow(regex.memory_usage())?;
        Ok(Some(regex))
    }

    fn substitution(&mut self) -> Result<Substitution> {
        let delimiter = self.next().unwrap_or(b'\n');
        let parts =
            self.delimited(delimiter, true).and_then(|it| Some((it, self.delimited(delimiter, false)?)));
        let Some((pattern, template)) = parts else { fail!("unterminated `s' command") };
        let mut substitution = Substitution { occurrence: 1, locale: self.locale, ..replacement(&template) };
        let (mut ignore_case, mut multi_line) = (false, false);
        loop {
            match self.number() {
                Some(0) => fail!("number option to `s' command may not be zero"),
                Some(occurrence) => substitution.occurrence = occurrence,
                None if matches!(self.rest, [] | [b'\n' | b';' | b'}' | b'#', ..]) => break,
                None => match self.next() {
                    Some(b'g') => substitution.global = true,
                    Some(b'p') => substitution.print = true,
                    Some(b'i' | b'I') => ignore_case = true,
                    Some(b'm' | b'M') => multi_line = true,
                    Some(b'e') if !self.sandbox => substitution.execute = true,
                    Some(b'w') => substitution.output = Some(self.file(true)?),
                    Some(b' ' | b'\t' | b'\r') => {}
                    _ => fail!("unknown option to `s'"),
                },
            }
        }
        substitution.regex = self.regex(&pattern, ignore_case, multi_line)?;
        if substitution.regex.as_ref().is_some_and(|it| it.group_count() < substitution.last_group) {
            fail!("invalid reference \\{} on `s' command's RHS", substitution.last_group);
        }
        Ok(substitution)
    }

    fn translation(&mut self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let delimiter = self.next().unwrap_or(b'\n');
        let mut side = || -> Result<Vec<Vec<u8>>> {
            let Some(text) = self.delimited(delimiter, false) else { fail!("unterminated `y' command") };
            Ok(self.locale.chars(&unescape(&text)).map(Vec::from).collect())
        };
        let (from, to) = (side()?, side()?);
        if from.len() != to.len() {
            fail!("strings for `y' command are different lengths");
        }
        self.end().map(|()| from.into_iter().zip(to).collect())
    }

    /// Up to the delimiter, which loses the backslash that quotes it. In a pattern, brackets hide it.
    fn delimited(&mut self, delimiter: u8, is_pattern: bool) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            match self.next()? {
                b'\n' => return None,
                byte if byte == delimiter => return Some(text),
                b'\\' => match self.next()? {
                    byte if byte == delimiter && (is_pattern || byte != b'&') => text.push(byte),
                    b'\n' => text.push(b'\n'),
                    byte => text.extend([b'\\', byte]),
                },
                b'[' if is_pattern => {
                    text.push(b'[');
                    text.extend_from_slice(self.rest.split_off(..bracket_length(self.rest)?)?);
                }
                byte => text.push(byte),
            }
        }
    }

    /// Of `a`, `i` and `c`, with its newline.
    fn text(&mut self) -> Result<Vec<u8>> {
        self.blanks();
        if self.rest.is_empty() {
            fail!("expected \\ after `a', `c' or `i'");
        }
        if self.eat(b'\\') {
            if self.rest.is_empty() {
                return Ok(Vec::new());
            }
            let blanks = self.rest.iter().take_while(|byte| b" \t".contains(byte)).count();
            if self.rest.get(blanks) == Some(&b'\n') {
                self.rest = &self.rest[blanks + 1..];
            }
        }
        let mut is_quoted = false;
        let line = self.take_while(|byte| {
            let goes_on = is_quoted || byte != b'\n';
            is_quoted = !is_quoted && byte == b'\\';
            goes_on
        });
        let mut text = unescape(line);
        text.push(b'\n');
        Ok(text)
    }

    fn file(&mut self, is_output: bool) -> Result<usize> {
        let name = self.file_name()?;
        let files = if is_output { &mut self.script.outputs } else { &mut self.script.inputs };
        Ok(files.iter().position(|file| file == name).unwrap_or_else(|| {
            files.push(name.to_vec());
            files.len() - 1
        }))
    }

    fn file_name(&mut self) -> Result<&'a [u8]> {
        match self.outside()? {
            [] => fail!("missing filename in r/R/w/W commands"),
            name => Ok(name),
        }
    }

    /// The rest of the line, which names a file or a command.
    fn outside(&mut self) -> Result<&'a [u8]> {
        if self.sandbox {
            fail!("e/r/w commands disabled in sandbox mode");
        }
        self.blanks();
        Ok(self.take_while(|byte| byte != b'\n'))
    }

    fn label(&mut self) -> &'a [u8] {
        self.blanks();
        self.take_while(|byte| !byte.is_ascii_whitespace() && !b";}".contains(&byte))
    }

    fn end(&mut self) -> Result<()> {
        self.take_while(|byte| b" \t\r".contains(&byte));
        match self.rest {
            [] | [b'\n' | b';' | b'}' | b'#', ..] => Ok(()),
            _ => {
                self.next();
                fail!("extra characters after command")
            }
        }
    }

    fn number(&mut self) -> Option<usize> {
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        (!digits.is_empty()).then(|| parse(digits).unwrap_or(usize::MAX))
    }

    fn blanks(&mut self) {
        self.take_while(|byte| byte == b' ' || byte == b'\t');
    }

    fn take_while(&mut self, mut wanted: impl FnMut(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|&&byte| wanted(byte)).count();
        self.rest.split_off(..length).unwrap_or_default()
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.next().is_some()
    }
}

/// After `[`: the length up to and with its `]`.
fn bracket_length(text: &[u8]) -> Option<usize> {
    let mut at = usize::from(text.starts_with(b"^"));
    at += usize::from(text[at..].starts_with(b"]"));
    loop {
        at += match text.get(at..)? {
            [] | [b'\n', ..] => return None,
            [b']', ..] => return Some(at + 1),
            [b'[', b':' | b'.' | b'=', name @ ..] => memchr(b']', name)? + 3,
            _ => 1,
        };
    }
}

fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some(&byte) = text.split_off_first() {
        plain.extend(if byte == b'\\' { escape(&mut text) } else { Some(byte) });
    }
    plain
}
