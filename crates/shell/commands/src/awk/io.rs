//! Reading records and printing: the main input, files and commands.

use std::mem::replace;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use strands_shell_kit::regex::Regex;
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::Open;
use strands_shell_kit::{About, Bytes, Error, Limit, Reader, Result, Spawn, Stream, Task, Writer, fail};

use super::machine::{Machine, Step, Stop};
use super::tree::{Expression, Place, Redirect, slot};
use super::value::{Key, Value};
use crate::heap::{Meter, Text};

/// The files that are named as arguments.
pub(super) struct Input {
    pub(super) separator: Separator,
    source: Option<Source>,
    next_argument: usize,
    has_had_file: bool,
    in_place: bool,
    /// The file that is being edited, and the real standard output.
    editing: Option<(Text, Writer)>,
}

/// What ends a record.
pub(super) enum Separator {
    Byte(u8),
    /// Blank lines.
    Paragraph,
    Regex(Regex),
}

#[derive(Default)]
pub(super) struct Streams {
    outputs: IndexMap<Text, (Writer, Option<Task>), RandomState>,
    inputs: IndexMap<Text, (Source, Option<Task>), RandomState>,
}

struct Source {
    reader: Reader,
    /// A regex needs the whole input. This is that, and how much of it has been used.
    whole: Option<(Bytes, usize)>,
}

impl Input {
    pub(super) fn new(in_place: bool) -> Self {
        let separator = Separator::Byte(b'\n');
        Self { separator, source: None, next_argument: 1, has_had_file: false, in_place, editing: None }
    }
}

impl Source {
    /// Puts the next record in `text`, and what ended it in `end`.
    #[inline]
    fn read(
        &mut self,
        separator: &Separator,
        csv: bool,
        text: &mut Vec<u8>,
        end: &mut Value,
        meter: &Meter,
    ) -> Result<bool> {
        text.clear();
        if let Separator::Regex(regex) = separator {
            let (all, at) = match &mut self.whole {
                Some(whole) => whole,
                empty => empty.insert((self.reader.read_all()?, 0)),
            };
            let mut found = regex.find_at(all, *at)?;
            while let Some(empty) = found.take_if(|found| found.start == found.end) {
                found = if empty.end < all.len() { regex.find_at(all, empty.end + 1)? } else { None };
            }
            let found = found.unwrap_or(all.len()..all.len());
            text.extend_from_slice(&all[*at..found.start]);
            *end = Value::String(all[found.clone()].into());
            return Ok(replace(at, found.end) < all.len());
        }
        if let Some((all, at)) = self.whole.take() {
            self.reader.stream().unread(all.slice(at..));
        }
        let &Separator::Byte(byte) = separator else { return self.paragraph(text, end, meter) };
        let Some(line) = self.reader.line(byte)? else { return Ok(false) };
        text.extend_from_slice(line);
        let quotes = |text: &[u8]| memchr::memchr_iter(b'"', text).count();
        let mut is_quoted = csv && quotes(text) % 2 == 1;
        while is_quoted && let Some(line) = self.reader.line(byte)? {
            is_quoted = quotes(line) % 2 == 0;
            text.extend_from_slice(line);
            meter.fits(text.len())?;
        }
        let ending = text.pop_if(|last| *last == byte);
        if end.bytes() != ending.as_slice() {
            *end = Value::String(ending.as_slice().into());
        }
        text.pop_if(|last| csv && *last == b'\r');
        Ok(true)
    }

    fn paragraph(&mut self, text: &mut Vec<u8>, end: &mut Value, meter: &Meter) -> Result<bool> {
        let mut newlines = 0;
        while let Some(&next) = self.reader.peek()?.first() {
            if next == b'\n' {
                self.reader.consume(1);
                newlines += usize::from(!text.is_empty());
            } else if newlines > 0 {
                break;
            } else {
                text.extend_from_slice(self.reader.line(b'\n')?.unwrap_or_default());
                meter.fits(text.len())?;
            }
        }
        newlines += usize::from(text.pop_if(|last| *last == b'\n').is_some());
        meter.fits(newlines)?;
        *end = Value::String(vec![b'\n'; newlines].into());
        Ok(!text.is_empty())
    }
}

impl Machine<'_, '_> {
    pub(super) fn record_separator(&mut self, text: &[u8]) -> Step<Separator> {
        Ok(match *text {
            [] => Separator::Paragraph,
            [byte] => Separator::Byte(byte),
            _ => Separator::Regex(self.compile(text)?),
        })
    }

    /// Reads from the main input.
    #[inline]
    pub(super) fn next_record(&mut self, text: &mut Vec<u8>) -> Step<bool> {
        loop {
            if let Some(source) = &mut self.input.source {
                self.cx.out.flush_unless(source.reader.is_ready())?;
                if source.read(
                    &self.input.separator,
                    self.is_csv,
                    text,
                    &mut self.globals[slot::RT],
                    &self.meter,
                )? {
                    for slot in [slot::NR, slot::FNR] {
                        self.globals[slot] = Value::Number(self.globals[slot].number() + 1.0);
                    }
                    return Ok(true);
                }
                self.end_file()?;
            }
            if !self.next_file()? {
                return Ok(false);
            }
        }
    }

    fn next_file(&mut self) -> Step<bool> {
        let name = loop {
            self.meter.check()?;
            let index = self.input.next_argument;
            if index as f64 >= self.globals[slot::ARGC].number() {
                if self.input.has_had_file {
                    return Ok(false);
                }
                break "-".into();
            }
            self.input.next_argument += 1;
            let argument =
                self.array(&Place::Global(slot::ARGV))?.borrow_mut().slot(Key::Integer(index as i64)).clone();
            let argument = self.to_text(argument);
            if self.cx.fs.metadata(&argument).is_ok_and(|it| it.is_dir()) {
                self.input.has_had_file = true;
                self.cx.warn(format_args!("warning: `{}' is a directory: skipped", show(&argument)))?;
            } else if !argument.is_empty() && !self.assign_argument(&argument)? {
                self.globals[slot::ARGIND] = index.into();
                break argument;
            }
        };
        let reader =
            self.cx.open(&name).context(|| format!("cannot open file `{}' for reading", show(&name)))?;
        (self.input.has_had_file, self.input.source) = (true, Some(Source { reader, whole: None }));
        (self.globals[slot::FILENAME], self.globals[slot::FNR]) =
            (Value::String(name.clone()), Value::Number(0.0));
        if self.input.in_place && *name != *b"-" {
            let capture = Writer::new(Stream::capture(self.cx.budget), self.cx.budget);
            self.input.editing = Some((name, replace(&mut self.cx.out, capture)));
        }
        match self.block(&self.program.begin_file) {
            Err(Stop::NextFile) => self.end_file().map(|()| true),
            outcome => outcome.map(|_| true),
        }
    }

    pub(super) fn end_file(&mut self) -> Step<()> {
        self.input.source = None;
        self.block(&self.program.end_file)?;
        Ok(self.end_edit(true)?)
    }

    fn end_edit(&mut self, saves: bool) -> Result<()> {
        let Some((name, stdout)) = self.input.editing.take() else { return Ok(()) };
        let mut edited = replace(&mut self.cx.out, stdout);
        edited.flush()?;
        let capture = edited.stream().clone();
        drop(edited);
        match saves {
            true => crate::replace::replace_file(self.cx.fs, &name, capture.into_captured()?, None)
                .cannot("edit", &name),
            false => Ok(()),
        }
    }

    #[inline(never)]
    pub(super) fn getline(
        &mut self,
        source: Option<&(Redirect, Box<Expression>)>,
        target: Option<&Place>,
    ) -> Step<f64> {
        let mut text = self.buffer();
        let has_record = match source {
            None => self.next_record(&mut text)?,
            Some((how, name)) => {
                let name = self.text(name)?;
                match self.read_from(*how, name, &mut text) {
                    Err(error) if !error.is_fatal() => return Ok(-1.0),
                    outcome => outcome?,
                }
            }
        };
        match target {
            _ if !has_record => {}
            Some(place) => self.assign(place, Value::Input(text[..].into()))?,
            None => self.record.replace(&mut text),
        }
        self.recycle(text);
        Ok(has_record.into())
    }

    fn read_from(&mut self, how: Redirect, name: Text, text: &mut Vec<u8>) -> Result<bool> {
        if !self.streams.inputs.contains_key(&name) {
            self.make_room()?;
            let (reader, task) = if how == Redirect::Read {
                (self.cx.open(&name)?, None)
            } else {
                let (ours, theirs) = Stream::pipe();
                let task = self.start(Spawn { stdout: Some(theirs), ..Spawn::shell(&name) })?;
                (Reader::new(ours, self.cx.budget), Some(task))
            };
            self.streams.inputs.insert(name.clone(), (Source { reader, whole: None }, task));
        }
        let source = &mut self.streams.inputs[&name].0;
        source.read(&self.input.separator, self.is_csv, text, &mut self.globals[slot::RT], &self.meter)
    }

    pub(super) fn print(
        &mut self,
        formatted: bool,
        arguments: &[Expression],
        target: Option<&(Redirect, Expression)>,
    ) -> Step<()> {
        let mut text = self.buffer();
        if formatted {
            self.format(arguments, &mut text)?;
        } else {
            if arguments.is_empty() {
                text.extend_from_slice(self.line()?);
            }
            for (index, argument) in arguments.iter().enumerate() {
                if index > 0 {
                    self.globals[slot::OFS].write(&mut text, &self.globals[slot::CONVFMT]);
                }
                self.write(argument, &mut text, slot::OFMT)?;
            }
            self.globals[slot::ORS].write(&mut text, &self.globals[slot::CONVFMT]);
        }
        match target {
            None => self.cx.out.write(&text)?,
            Some((how, name)) => self.text(name).and_then(|name| Ok(self.print_to(*how, name, &text)?))?,
        }
        self.recycle(text);
        Ok(())
    }

    fn print_to(&mut self, how: Redirect, name: Text, text: &[u8]) -> Result<()> {
        match &*name {
            b"" => fail!("expression for redirection has null string value"),
            b"/dev/stdout" | b"-" => return self.cx.out.write(text),
            b"/dev/stderr" => return self.cx.out.flush().and_then(|()| self.cx.stderr().write(text)),
            _ => {}
        }
        if !self.streams.outputs.contains_key(&name) {
            let output = if how == Redirect::ToCommand {
                self.make_room()?;
                let (theirs, ours) = Stream::pipe();
                let task = self.start(Spawn { stdin: Some(theirs), ..Spawn::shell(&name) })?;
                (Writer::new(ours, self.cx.budget), Some(task))
            } else {
                self.make_room()?;
                let how = if how == Redirect::Append { Open::Append } else { Open::Write };
                (self.cx.create(&name, how).cannot("redirect to", &name)?, None)
            };
            self.streams.outputs.insert(name.clone(), output);
        }
        self.streams.outputs[&name].0.write(text)
    }

    fn make_room(&self) -> Result<()> {
        let is_full =
            self.streams.inputs.len() + self.streams.outputs.len() >= self.cx.budget.limits().max_fds;
        if is_full { Err(self.cx.budget.stop(Limit::Descriptors)) } else { Ok(()) }
    }

    fn start(&mut self, command: Spawn) -> Result<Task> {
        self.flush()?;
        self.cx.spawn(command)
    }

    pub(super) fn system(&mut self, command: &[u8]) -> Result<i32> {
        self.start(Spawn::shell(command))?.wait()
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.cx.out.flush()?;
        self.streams.outputs.values_mut().try_for_each(|output| output.0.flush())
    }

    /// Gives the status of a command, 0 for a file, or -1 if nothing of that name is open.
    pub(super) fn close(&mut self, name: &[u8]) -> Result<i32> {
        let mut task = self.streams.inputs.swap_remove(name).map(|input| input.1);
        if let Some((mut writer, command)) = self.streams.outputs.shift_remove(name) {
            self.cx.out.flush()?;
            match writer.flush() {
                Err(Error::BROKEN_PIPE) if command.is_some() => {}
                flushed => flushed.about(name)?,
            }
            task = Some(command);
        }
        task.map_or(Ok(-1), |task| task.map_or(Ok(0), |task| task.wait()))
    }

    /// As in gawk, commands finish before the output that is still buffered is written.
    pub(super) fn finish(&mut self, succeeded: bool) -> Result<()> {
        self.end_edit(succeeded)?;
        self.streams.inputs.clear();
        while let Some((name, (mut writer, command))) = self.streams.outputs.pop() {
            match writer.flush() {
                Err(Error::BROKEN_PIPE) if command.is_some() => {}
                flushed => flushed.about(&name)?,
            }
            drop(writer);
            command.map(|task| task.wait()).transpose()?;
        }
        Ok(())
    }
}
