//! Running a script over the input.
//!
//! A file that is edited in place changes only once its new text is whole, so a failure loses nothing.

use std::mem::{swap, take};

use memchr::memchr;
use strands_shell_kit::regex::{Captures, Regex};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, Open, path};
use strands_shell_kit::{About, Context, Lease, Options, Reader, Result, Spawn, Stream, Writer, fail};

use super::script::{Action, Address, Command, Script};
use super::substitute::Substitution;

struct Editor<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    script: &'a Script,
    quiet: bool,
    unbuffered: bool,
    width: usize,
    terminator: u8,
    pending: &'a [&'a [u8]],
    input: Option<Reader>,
    name: &'a [u8],
    line: usize,
    status: i32,
    pattern: Vec<u8>,
    hold: Vec<u8>,
    scratch: Vec<u8>,
    /// Whether the line in the pattern space, and the one held, came without a terminator.
    is_bare: (bool, bool),
    /// The last output lacked its terminator, so more output must begin with one.
    owes_terminator: bool,
    replaced: bool,
    ranges: Vec<Range>,
    last_regex: Option<&'a Regex>,
    captures: Captures,
    appended: Vec<Appended<'a>>,
    outputs: Vec<Option<Writer>>,
    inputs: Vec<Option<Reader>>,
    lease: Lease,
}

#[derive(Clone, Copy, PartialEq)]
enum Range {
    Waiting,
    /// With its last line, where that is a number.
    Open(usize),
    Closed,
}

enum Appended<'a> {
    Text(&'a [u8]),
    File(&'a [u8]),
    Line(usize),
}

/// How a cycle ends.
enum End {
    Print,
    Delete,
    Restart,
    Quit { print: bool },
}

pub(super) fn run(cx: &mut Context, script: &Script, options: &Options, quiet: bool) -> Result<i32> {
    let output = |name: &Vec<u8>| match &name[..] {
        b"/dev/stdout" => Ok(None),
        _ => cx.create(name, Open::Write).map(Some).cannot("open file", name).map_err(|it| it.with_status(4)),
    };
    let mut editor = Editor {
        script,
        quiet,
        unbuffered: options.has("u"),
        width: options.number("l", "line length")?.unwrap_or(70),
        terminator: if options.has("z") { 0 } else { b'\n' },
        pending: &[],
        input: None,
        name: b"-",
        line: 0,
        status: 0,
        pattern: Vec::new(),
        hold: Vec::new(),
        scratch: Vec::new(),
        is_bare: (false, false),
        owes_terminator: false,
        replaced: false,
        ranges: Vec::new(),
        last_regex: None,
        captures: Captures::default(),
        appended: Vec::new(),
        outputs: script.outputs.iter().map(output).collect::<Result<_>>()?,
        inputs: Vec::new(),
        lease: cx.budget.lease(),
        cx,
    };
    if options.has("i") && options.operands.is_empty() {
        fail!("no input files");
    }
    let files: &[&[u8]] = if options.operands.is_empty() { &[b"-"] } else { &options.operands };
    for files in files.chunks(if options.has("i") || options.has("s") { 1 } else { files.len() }) {
        let has_quit =
            if options.has("i") { editor.in_place(files, options)? } else { editor.stream(files)? };
        if has_quit {
            break;
        }
    }
    editor.outputs.iter_mut().flatten().try_for_each(Writer::flush)?;
    Ok(editor.status)
}

impl<'a> Editor<'a, '_> {
    fn in_place(&mut self, files: &'a [&'a [u8]], options: &Options) -> Result<bool> {
        let (fs, budget) = (self.cx.fs, self.cx.budget);
        let Ok(metadata) = fs.metadata(files[0]) else {
            return self.stream(files);
        };
        if !metadata.is_file() {
            self.cx.warn(format_args!("couldn't edit {}: not a regular file", show(files[0])))?;
            self.status = 4;
            return Ok(false);
        }
        let capture = Stream::capture(budget);
        let stdout = std::mem::replace(&mut self.cx.out, Writer::new(capture.clone(), budget));
        let status = take(&mut self.status);
        let has_quit = self.stream(files);
        let mut edited = std::mem::replace(&mut self.cx.out, stdout);
        let has_quit = has_quit?;
        edited.flush()?;
        drop(edited);
        self.owes_terminator = false;
        if self.status != 0 && !has_quit {
            return Ok(false);
        }
        self.status = self.status.max(status);

        let name =
            if options.has("follow-symlinks") { fs.canonicalize(files[0])? } else { files[0].to_vec() };
        let text = capture.into_captured()?;
        let backup = options.value("i").filter(|suffix| !suffix.is_empty()).map(|suffix| {
            let around: Vec<_> = suffix.split(|&byte| byte == b'*').collect();
            match around.len() {
                1 => [&name[..], suffix].concat(),
                _ => path::join(path::parent(&name), &around.join(path::base_name(&name))),
            }
        });
        let replaced = crate::replace::replace_file(fs, &name, text, backup.as_deref());
        replaced.context(|| format!("couldn't edit {}", show(&name))).map_err(|it| it.with_status(4))?;
        Ok(has_quit)
    }

    /// Treats the files as one input, which sees nothing of an earlier one. Tells whether the script quit.
    fn stream(&mut self, files: &'a [&'a [u8]]) -> Result<bool> {
        (self.pending, self.input, self.line) = (files, None, 0);
        self.hold.clear();
        self.is_bare = (false, false);
        // Dropped first, so that a pipe gets back what was read ahead.
        self.inputs.clear();
        self.inputs.extend(self.script.inputs.iter().map(|name| self.cx.open(name).ok()));
        let begins_open = |it: &Command| matches!(it.first, Some(Address::Line(0)));
        let range = |it| if begins_open(it) { Range::Open(0) } else { Range::Waiting };
        self.ranges = self.script.commands.iter().map(range).collect();
        let mut end = End::Print;
        loop {
            if !matches!(end, End::Restart) {
                self.pattern.clear();
                if !self.read()? {
                    return Ok(false);
                }
                self.replaced = false;
            }
            end = self.cycle()?;
            if matches!(end, End::Print | End::Quit { print: true }) && !self.quiet {
                self.print()?;
            }
            if let End::Quit { print: false } = end {
                return Ok(true);
            }
            self.append()?;
            if let End::Quit { .. } = end {
                return self.write(b"").map(|()| true);
            }
        }
    }

    #[inline]
    fn cycle(&mut self) -> Result<End> {
        let (script, mut next) = (self.script, 0);
        while let Some(command) = script.commands.get(next) {
            let index = next;
            next += 1;
            if self.selects(command, index)? == command.negated {
                if let Action::Block(end) = command.action {
                    next = end;
                }
                continue;
            }
            match &command.action {
                Action::Block(_) => {}
                Action::Substitute(substitution) => self.substitute(substitution)?,
                Action::Jump(letter, target) => {
                    if *letter == b'b' || take(&mut self.replaced) == (*letter == b't') {
                        next = *target;
                    }
                    self.account()?;
                    self.cx.budget.check()?;
                }
                Action::Text(b'a', text) => self.appended.push(Appended::Text(text)),
                Action::Text(b'r', name) => self.appended.push(Appended::File(name)),
                Action::Text(b'i', text) => self.write(text)?,
                Action::Text(b'c', text) => {
                    if !matches!(self.ranges[index], Range::Open(_)) {
                        self.write(text)?;
                    }
                    return Ok(End::Delete);
                }
                Action::Text(_, command) if command.is_empty() => self.execute_pattern()?,
                Action::Text(_, command) => {
                    let output = self.execute(command)?;
                    self.write(&output)?;
                }
                Action::File(b'R', file) => self.appended.push(Appended::Line(*file)),
                Action::File(b'W', file) => self.write_to(*file, self.first_line())?,
                Action::File(_, file) => self.write_to(*file, self.pattern.len())?,
                Action::Numbered(b'l', width) => self.list(width.unwrap_or(self.width))?,
                Action::Numbered(letter, status) => {
                    self.status = status.map_or(self.status, |status| (status % 256) as i32);
                    return Ok(End::Quit { print: *letter == b'q' });
                }
                Action::Translate(locale, pairs) => {
                    self.scratch.clear();
                    for character in locale.chars(&self.pattern) {
                        let pair = pairs.iter().find(|pair| pair.0[0] == character[0] && pair.0 == character);
                        self.scratch.extend_from_slice(pair.map_or(character, |pair| &pair.1));
                    }
                    swap(&mut self.pattern, &mut self.scratch);
                }
                Action::Plain(letter) => {
                    if let Some(end) = self.plain(*letter)? {
                        return Ok(end);
                    }
                }
            }
        }
        Ok(End::Print)
    }

    #[inline]
    fn plain(&mut self, letter: u8) -> Result<Option<End>> {
        match letter {
            b'p' => self.print()?,
            b'd' => return Ok(Some(End::Delete)),
            b'D' if self.first_line() == self.pattern.len() => return Ok(Some(End::Delete)),
            b'D' => {
                self.pattern.drain(..=self.first_line());
                return self.cx.budget.check().map(|()| Some(End::Restart));
            }
            b'P' if self.first_line() == self.pattern.len() => self.print()?,
            b'P' => {
                self.write(b"")?;
                let end = self.first_line();
                self.cx.out.write(&self.pattern[..=end])?;
            }
            b'=' => self.write(format!("{}\n", self.line).as_bytes())?,
            b'F' => self.write(&[self.name, b"\n"].concat())?,
            b'z' => self.pattern.clear(),
            b'x' => {
                swap(&mut self.pattern, &mut self.hold);
                self.is_bare = (self.is_bare.1, self.is_bare.0);
            }
            b'g' => {
                self.pattern.clone_from(&self.hold);
                self.is_bare.0 = self.is_bare.1;
            }
            b'h' => {
                self.hold.clone_from(&self.pattern);
                self.is_bare.1 = self.is_bare.0;
            }
            b'G' => {
                self.pattern.push(self.terminator);
                self.pattern.extend_from_slice(&self.hold);
                self.is_bare.0 = self.is_bare.1;
            }
            b'H' => {
                self.hold.push(self.terminator);
                self.hold.extend_from_slice(&self.pattern);
                self.is_bare.1 = self.is_bare.0;
            }
            _ if self.is_last()? => return Ok(Some(End::Print)),
            _ => {
                if letter == b'N' {
                    self.pattern.push(self.terminator);
                } else {
                    if !self.quiet {
                        self.print()?;
                    }
                    self.pattern.clear();
                }
                self.append()?;
                self.read()?;
            }
        }
        self.account().map(|()| None)
    }

    #[inline]
    fn selects(&mut self, command: &'a Command, index: usize) -> Result<bool> {
        let Some(first) = &command.first else { return Ok(true) };
        let Some(last) = &command.last else { return self.matches(first) };
        let (line, is_numbered) = (self.line, !matches!(last, Address::Pattern(_) | Address::Last));
        if let Range::Open(end) = self.ranges[index] {
            if if is_numbered { line >= end } else { self.matches(last)? } {
                self.ranges[index] = Range::Closed;
            }
            if !is_numbered || line <= end {
                return Ok(true);
            }
        }
        let begins = match (first, last) {
            // The first line may have been passed while the command was not reached.
            (Address::Line(start), Address::Line(end)) if line > *start && line > *end => false,
            (Address::Line(start), _) => line >= *start && self.ranges[index] == Range::Waiting,
            _ => self.matches(first)?,
        };
        if begins {
            let end = match *last {
                Address::Line(end) => end,
                Address::Following(count) => line.saturating_add(count),
                Address::Multiple(step) => line.checked_next_multiple_of(step).unwrap_or(line),
                Address::Step(start, step) if start < line => {
                    start.saturating_add((line - start).checked_next_multiple_of(step).unwrap_or(usize::MAX))
                }
                Address::Step(start, _) => start,
                Address::Last if self.is_last()? => line,
                _ => usize::MAX,
            };
            self.ranges[index] = if end > line { Range::Open(end) } else { Range::Closed };
        }
        Ok(begins)
    }

    #[inline]
    fn matches(&mut self, address: &'a Address) -> Result<bool> {
        match *address {
            Address::Line(line) => Ok(self.line == line),
            Address::Step(first, step) => Ok(self.line >= first && (self.line - first).is_multiple_of(step)),
            Address::Pattern(ref regex) => self.regex(regex)?.is_match(&self.pattern),
            _ => self.is_last(),
        }
    }

    #[inline]
    fn regex(&mut self, regex: &'a Option<Regex>) -> Result<&'a Regex> {
        self.last_regex = regex.as_ref().or(self.last_regex);
        let Some(regex) = self.last_regex else { fail!("no previous regular expression") };
        Ok(regex)
    }

    #[inline]
    fn substitute(&mut self, substitution: &'a Substitution) -> Result<()> {
        let regex = self.regex(&substitution.regex)?;
        if !substitution.apply(regex, &self.pattern, &mut self.scratch, &mut self.captures, self.cx.budget)? {
            return Ok(());
        }
        swap(&mut self.pattern, &mut self.scratch);
        self.replaced = true;
        if substitution.execute {
            self.execute_pattern()?;
        }
        if substitution.print {
            self.print()?;
        }
        substitution.output.map_or(Ok(()), |file| self.write_to(file, self.pattern.len()))
    }

    fn execute_pattern(&mut self) -> Result<()> {
        let command = take(&mut self.pattern);
        self.pattern = self.execute(&command)?;
        self.pattern.pop_if(|last| *last == b'\n');
        Ok(())
    }

    fn execute(&mut self, command: &[u8]) -> Result<Vec<u8>> {
        let capture = Stream::capture(self.cx.budget);
        self.cx.run(Spawn { stdout: Some(capture.clone()), ..Spawn::shell(command) })?;
        capture.into_captured()
    }

    /// Adds the next line to the pattern space.
    #[inline]
    fn read(&mut self) -> Result<bool> {
        loop {
            if let Some(input) = &mut self.input {
                self.cx.out.flush_unless(!self.unbuffered && input.is_ready())?;
                if let Some(line) = input.line(self.terminator)? {
                    self.is_bare.0 = line.last() != Some(&self.terminator);
                    self.pattern.extend_from_slice(&line[..line.len() - usize::from(!self.is_bare.0)]);
                    self.line += 1;
                    return Ok(true);
                }
            }
            if !self.open_next()? {
                return Ok(false);
            }
        }
    }

    fn is_last(&mut self) -> Result<bool> {
        while self.input.as_mut().map_or(Ok(true), Reader::is_at_end)? {
            if !self.open_next()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn open_next(&mut self) -> Result<bool> {
        let Some(&name) = self.pending.split_off_first() else { return Ok(false) };
        self.name = name;
        self.input = match self.cx.open(name).context(|| format!("can't read {}", show(name))) {
            Ok(input) => Some(input),
            Err(error) => {
                self.cx.report(error)?;
                self.status = 2;
                None
            }
        };
        Ok(true)
    }

    #[inline]
    fn print(&mut self) -> Result<()> {
        self.write(b"")?;
        self.cx.out.write(&self.pattern)?;
        self.owes_terminator = self.is_bare.0;
        if self.is_bare.0 { Ok(()) } else { self.cx.out.byte(self.terminator) }
    }

    #[inline]
    fn write(&mut self, text: &[u8]) -> Result<()> {
        if take(&mut self.owes_terminator) {
            self.cx.out.byte(self.terminator)?;
        }
        if text.is_empty() { Ok(()) } else { self.cx.out.write(text) }
    }

    fn write_to(&mut self, file: usize, length: usize) -> Result<()> {
        let mut stdout = None;
        let out = match &mut self.outputs[file] {
            Some(out) => out,
            // Not `cx.out`, which stands for the file that is edited in place.
            None => {
                self.cx.out.flush()?;
                stdout.insert(self.cx.create(b"/dev/stdout", Open::Append)?)
            }
        };
        out.write(&self.pattern[..length])?;
        out.byte(self.terminator)
    }

    #[inline]
    fn append(&mut self) -> Result<()> {
        if self.appended.is_empty() {
            return Ok(());
        }
        for appended in take(&mut self.appended) {
            match appended {
                Appended::Text(text) => self.write(text)?,
                Appended::File(name) => {
                    self.write(b"")?;
                    // A file that cannot be read counts as empty.
                    match self.cx.open(name).and_then(|mut file| file.read_all()) {
                        Ok(text) => self.cx.out.write_shared(text)?,
                        Err(error) if error.is_fatal() => return Err(error),
                        Err(_) => {}
                    }
                }
                Appended::Line(file) => {
                    let input = self.inputs[file].as_mut().map(|input| input.line(self.terminator));
                    if let Some(line) = input.transpose()?.flatten().map(vfs::Bytes::copy_from_slice) {
                        self.write(&line)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, width: usize) -> Result<()> {
        self.write(b"")?;
        let mut column = 0;
        for &byte in &self.pattern {
            let shown = match memchr(byte, b"\\\x07\x08\x0c\n\r\t\x0b") {
                Some(at) => format!("\\{}", char::from(b"\\abfnrtv"[at])),
                None if (b' '..=b'~').contains(&byte) => char::from(byte).into(),
                None => format!("\\{byte:03o}"),
            };
            if width > 0 && column + shown.len() >= width {
                self.cx.out.write(b"\\\n")?;
                column = 0;
            }
            column += shown.len();
            self.cx.out.write(shown.as_bytes())?;
        }
        self.cx.out.write(b"$\n")
    }

    fn first_line(&self) -> usize {
        memchr(self.terminator, &self.pattern).unwrap_or(self.pattern.len())
    }

    #[inline]
    fn account(&mut self) -> Result<()> {
        let queued = self.appended.len() * size_of::<Appended>();
        self.lease.set(self.pattern.capacity() + self.hold.capacity() + self.scratch.capacity() + queued)
    }
}
