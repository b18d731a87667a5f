//! The `jq` command: its options, its inputs and its output.

use memchr::{memchr, memchr_iter, memrchr};
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Bytes, Context, Error, Lease, Options, Reader, Result, Writer, fail};

use super::compile::{Program, compile};
use super::evaluate::Machine;
use super::read::{self, Parser};
use super::value::{Entries, List, Step, Stop, Value};
use super::write::{self, Style};
use crate::heap::Meter;

const OPTIONS: &str = "n,null-input R,raw-input s,slurp c,compact-output r,raw-output raw-output0 j,join-output \
    a,ascii-output S,sort-keys C,color-output M,monochrome-output tab indent= unbuffered seq stream \
    e,exit-status f,from-file arg= argjson= slurpfile= rawfile= args jsonargs V";

/// The values that a program is run on.
pub(super) struct Inputs<'a> {
    cx: &'a Context<'a>,
    pending: &'a [&'a [u8]],
    name: &'a [u8],
    reader: Option<Reader>,
    is_raw: bool,
    /// Whole lines, how much of them is used, and how many came before them.
    text: Bytes,
    at: usize,
    lines: usize,
    lease: Lease,
    /// Values to give before any that are read, the last first.
    pub(super) ready: Vec<Value>,
    has_failed: bool,
}

pub(super) fn jq(cx: &mut Context) -> Result<i32> {
    let (cx, meter) = (&*cx, &Meter::new(cx.budget));
    let (args, mut globals) = variables(cx, meter)?;
    let mut options = Options::parse(&args, OPTIONS)?;
    if options.has("V") {
        return Err(Error::Version);
    }
    let given = if options.operands.is_empty() { &b"."[..] } else { options.operands.remove(0) };
    let text = if options.has("f") { read_file(cx, given)? } else { Bytes::copy_from_slice(given) };
    let (mut files, mut positional) = (Vec::new(), List::default());
    for (index, &operand) in options.operands.iter().enumerate() {
        match options.flags.iter().rfind(|flag| flag.name.ends_with("args") && flag.position <= index + 1) {
            None => files.push(operand),
            Some(flag) if flag.name == "args" => positional.push(Value::String(read::valid(operand))),
            Some(_) => positional
                .push(read::single(operand, meter).context(|| "invalid JSON text passed to --jsonargs")?),
        }
    }
    globals.insert(
        "ARGS".into(),
        Value::object([("positional", positional.into()), ("named", globals.clone().into())]),
    );
    let compile =
        |text: &str| compile(cx, text, &globals).context(|| "error").map_err(|error| error.with_status(3));
    let program = compile(show(&text).trim_start_matches('\u{feff}'))?;

    let events = options.has("stream").then(|| compile("[inputs | tostream]")).transpose()?;
    let mut inputs = Inputs::new(cx, if files.is_empty() { &[b"-"] } else { &files }, options.has("R"));
    if let Some(events) = &events {
        let mut list = Value::Null;
        let machine = Machine::new(cx, events, meter, inputs);
        let outcome = machine.run(Value::Null, &mut |all| {
            list = all;
            Ok(())
        });
        outcome.map_err(|stop| failure(stop, meter))?;
        inputs = machine.inputs.into_inner();
        inputs.ready.extend(list.list().unwrap_or_default().iter().rev().cloned());
    }
    if options.has("s") {
        inputs.slurp(meter)?;
    }
    let mut out = Output::new(cx, &options)?;
    let machine = Machine::new(cx, &program, meter, inputs);
    let (mut status, mut last, mut has_run) = (0, None, false);
    loop {
        out.writer.flush_unless(!options.has("unbuffered") && machine.inputs.borrow().is_ready())?;
        let input = match options.has("n") {
            true => (!std::mem::replace(&mut has_run, true)).then_some(Value::Null),
            false => machine.inputs.borrow_mut().next(meter)?,
        };
        let Some(input) = input else { break };
        let outcome = machine.run(input, &mut |value| {
            last = Some(value.is_true());
            out.value(&value, meter)
        });
        match outcome {
            Ok(()) => {}
            Err(Stop::Halt(status)) => return out.writer.flush().map(|()| status),
            Err(stop) => {
                let error = failure(stop, meter);
                if error.is_fatal() {
                    return Err(error);
                }
                out.writer.flush()?;
                let inputs = machine.inputs.borrow();
                let name = show(inputs.name().unwrap_or(b"<stdin>"));
                writeln!(cx.stderr(), "jq: error (at {name}:{}): {error}", inputs.line())?;
                status = 5;
            }
        }
    }
    out.writer.flush()?;
    Ok(match last {
        _ if machine.inputs.borrow().has_failed => 2,
        Some(false) if status == 0 && options.has("e") => 1,
        None if status == 0 && options.has("e") => 4,
        _ => status,
    })
}

/// What ended a program, as an error of the command's.
pub(super) fn failure(stop: Stop, meter: &Meter) -> Error {
    match stop {
        Stop::Fatal(error) => *error,
        Stop::Thrown(value) => match &*value {
            Value::String(message) => Error::new(show(message)),
            _ => write::compact(&value, meter)
                .map_or_else(|it| it, |it| Error::new(format_args!("{} (not a string)", show(&it)))),
        },
        Stop::Halt(status) => Error::new("halted").with_status(status),
        Stop::Break(_) => Error::new("break outside its label"),
    }
}

/// Takes out the options that have two values, and gives the other arguments and the variables.
pub(super) fn variables(cx: &Context, meter: &Meter) -> Result<(Vec<Vec<u8>>, Entries)> {
    let (mut rest, mut others, mut variables) = (cx.args, Vec::new(), Entries::default());
    while let Some(option) = rest.split_off_first() {
        if !matches!(&option[..], b"--arg" | b"--argjson" | b"--slurpfile" | b"--rawfile") {
            // What begins with a minus sign and a digit or a dot is a program, such as `-1` or `-.a`.
            let is_program = matches!(option[..], [b'-', b'0'..=b'9' | b'.' | b'(' | b' ', ..]);
            others.push(if is_program && !others.iter().any(|it| it == b"--args") {
                [b" ", &option[..]].concat()
            } else {
                option.clone()
            });
            if option == b"--" {
                others.extend_from_slice(rest);
                break;
            }
            continue;
        }
        let Some([name, given]) = rest.split_off(..2) else {
            fail!("{0} takes two parameters (e.g. {0} name value)", show(option))
        };
        let value = match &option[2..] {
            b"arg" => Value::String(read::valid(given)),
            b"argjson" => read::single(given, meter).context(|| "invalid JSON text passed to --argjson")?,
            b"rawfile" => Value::String(read::valid(&read_file(cx, given)?)),
            _ => {
                let text = read_file(cx, given)?;
                let mut parser = Parser::new(&text, 0, meter);
                std::iter::from_fn(|| parser.next().transpose()).collect::<Result<_>>().about(given)?
            }
        };
        variables.insert(name[..].into(), value);
    }
    Ok((others, variables))
}

pub(super) fn read_file(cx: &Context, name: &[u8]) -> Result<Bytes> {
    cx.open(name).and_then(|mut file| file.read_all()).cannot("open", name)
}

impl<'a> Machine<'a> {
    pub(super) fn new(cx: &Context, program: &'a Program, meter: &'a Meter<'a>, inputs: Inputs<'a>) -> Self {
        Self { program, meter, inputs: inputs.into(), stderr: cx.stderr().into() }
    }
}

impl<'a> Inputs<'a> {
    pub(super) fn new(cx: &'a Context<'a>, pending: &'a [&'a [u8]], is_raw: bool) -> Self {
        let (text, lease) = (Bytes::new(), cx.budget.lease());
        Self {
            cx,
            pending,
            name: b"-",
            reader: None,
            is_raw,
            text,
            at: 0,
            lines: 0,
            lease,
            ready: Vec::new(),
            has_failed: false,
        }
    }

    pub(super) fn name(&self) -> Option<&'a [u8]> {
        Some(self.name).filter(|name| *name != b"-")
    }

    pub(super) fn line(&self) -> usize {
        let used = &self.text[..self.text.len().min(self.at + usize::from(!self.is_raw))];
        self.lines + memchr_iter(b'\n', used).count()
    }

    pub(super) fn next(&mut self, meter: &Meter) -> Result<Option<Value>> {
        if let Some(value) = self.ready.pop() {
            return Ok(Some(value));
        }
        loop {
            meter.check()?;
            let rest = &self.text[self.at..];
            if self.is_raw && !rest.is_empty() {
                let end = memchr(b'\n', rest).unwrap_or(rest.len());
                self.at += rest.len().min(end + 1);
                return Ok(Some(Value::String(read::valid(&rest[..end]))));
            }
            let mut parser = Parser::new(&self.text, self.at, meter);
            let (outcome, end) = (parser.next(), parser.at);
            drop(parser);
            match outcome {
                Ok(Some(value)) => {
                    self.at = end;
                    return Ok(Some(value));
                }
                Ok(None) => {
                    self.at = end;
                    if !self.read_more()? && !self.open_next()? {
                        return Ok(None);
                    }
                }
                Err(error) if !error.is_fatal() && end == self.text.len() && self.read_more()? => {}
                Err(error) => {
                    let before = &self.text[..end];
                    let line = self.lines + memchr_iter(b'\n', before).count() + 1;
                    let column = end - memrchr(b'\n', before).map_or(0, |at| at + 1) + 1;
                    let name = show(self.name().unwrap_or(b"<stdin>"));
                    return Err(error)
                        .context(|| format!("parse error in {name} at line {line}, column {column}"));
                }
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.at + 1 < self.text.len() || self.reader.as_ref().is_none_or(Reader::is_ready)
    }

    /// Makes all the input one value.
    fn slurp(&mut self, meter: &Meter) -> Result<()> {
        let (mut list, mut text) = (List::default(), crate::heap::Text::default());
        while self.is_raw && self.open_next()? {
            if let Some(mut reader) = self.reader.take() {
                text.append(show(&reader.read_all()?).as_bytes(), meter)?;
            }
        }
        while let Some(value) = self.next(meter)? {
            list.push(value);
        }
        self.ready.push(if self.is_raw { Value::String(text) } else { list.into() });
        Ok(())
    }

    /// An unfinished value is parsed again from its start, so the text grows by a large factor each time.
    fn read_more(&mut self) -> Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        let unfinished = self.text.len() - self.at;
        let is_large_file = unfinished > 1 << 16 && reader.metadata().is_some();
        let Some(mut more) = (if is_large_file { Some(reader.read_all()?) } else { reader.lines(b'\n')? })
            .filter(|it| !it.is_empty())
        else {
            return Ok(false);
        };
        self.lines += memchr_iter(b'\n', &self.text[..self.at]).count();
        if unfinished > 0 {
            self.lease.set(unfinished + more.len())?;
            let mut joined = [&self.text[self.at..], &more].concat();
            while joined.len() < 8 * unfinished
                && (unfinished > 1 << 16 || reader.is_ready())
                && let Some(lines) = reader.lines(b'\n')?
            {
                self.lease.grow(lines.len())?;
                joined.extend_from_slice(&lines);
            }
            more = joined.into();
        }
        (self.text, self.at) = (more, 0);
        Ok(true)
    }

    fn open_next(&mut self) -> Result<bool> {
        let Some(&name) = self.pending.split_off_first() else { return Ok(false) };
        (self.name, self.text, self.at, self.lines) = (name, Bytes::new(), 0, 0);
        self.reader = match self.cx.open(name) {
            Ok(reader) => Some(reader),
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) => {
                writeln!(self.cx.stderr(), "jq: error: Could not open {}: {error}", show(name))?;
                self.has_failed = true;
                None
            }
        };
        Ok(true)
    }
}

struct Output {
    writer: Writer,
    style: Style,
    is_raw: bool,
    start: &'static [u8],
    end: &'static [u8],
    text: Vec<u8>,
}

impl Output {
    fn new(cx: &Context, options: &Options) -> Result<Self> {
        let indent: &[u8] =
            match (options.last_of(&["c", "tab", "indent"]), options.number("indent", "indent")?) {
                (_, Some(8..)) => fail!("Cannot indent more than 7 characters"),
                (Some("c"), _) => b"",
                (Some("tab"), _) => b"\t",
                (_, width) => &b"       "[..width.unwrap_or(2)],
            };
        let colored = options.has("C") && !options.has("M");
        let raw = options.last_of(&["j", "raw-output0"]);
        Ok(Self {
            writer: Writer::new(cx.out.stream().clone(), cx.budget),
            style: Style { indent, sorted: options.has("S"), ascii: options.has("a"), colored },
            is_raw: (options.has("r") || raw.is_some()) && !options.has("a"),
            start: if options.has("seq") { b"\x1e" } else { b"" },
            end: raw.map_or(b"\n", |flag| if flag == "j" { b"" } else { b"\0" }),
            text: Vec::new(),
        })
    }

    fn value(&mut self, value: &Value, meter: &Meter) -> Step {
        let writer = &mut self.writer;
        let mut write = || {
            writer.write(self.start)?;
            self.text.clear();
            match value {
                Value::String(text) if self.is_raw => writer.write(text)?,
                _ => self.style.write(value, 0, &mut self.text, &mut |text| {
                    if text.len() >= 1 << 16 {
                        writer.write(text)?;
                        text.clear();
                    }
                    meter.budget.check_stack()
                })?,
            }
            writer.write(&self.text)?;
            writer.write(self.end)
        };
        write().map_err(|error| Stop::Fatal(error.into()))
    }
}
