//! `print`, and what the `io` library is made of.

use std::io::SeekFrom;
use std::rc::Rc;

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, Open};
use strands_shell_kit::{Error, Limit, Reader, Result, Spawn, Stream};

use crate::call::{Call, Native, Outcome, Raise, Value};
use crate::file::{Handle, Mode};
use crate::os;
use crate::strings::Text;

pub(crate) const NATIVES: &[Native] = &[
    (c"print", print),
    (c"standard_files", standard_files),
    (c"open", open),
    (c"popen", popen),
    (c"type", kind),
    (c"read", read),
    (c"write", write),
    (c"seek", seek),
    (c"flush", flush),
    (c"setvbuf", set_buffering),
    (c"close", close),
];
/// The longest numeral that `read("n")` takes, as in Lua's own library.
const MAX_NUMERAL: usize = 200;

/// Turns a failure into Lua's three results: nil, a message and an error number.
pub(crate) fn or_failure(call: &mut Call, path: Option<&[u8]>, outcome: Outcome) -> Outcome {
    let error = match outcome {
        Err(Raise::Error(error)) if !error.is_fatal() => error,
        outcome => return outcome,
    };
    let number = match error {
        Error::Fs(vfs::Error::NotFound) => libc::ENOENT,
        Error::Fs(vfs::Error::Exists) => libc::EEXIST,
        Error::Fs(vfs::Error::NotADirectory) => libc::ENOTDIR,
        Error::Fs(vfs::Error::IsADirectory) => libc::EISDIR,
        Error::Fs(vfs::Error::NotEmpty) => libc::ENOTEMPTY,
        Error::Fs(vfs::Error::Denied) => libc::EACCES,
        Error::Fs(vfs::Error::NotPermitted) => libc::EPERM,
        Error::Fs(vfs::Error::ReadOnly) => libc::EROFS,
        Error::Fs(vfs::Error::Invalid) => libc::EINVAL,
        Error::Fs(vfs::Error::BadDescriptor) => libc::EBADF,
        Error::Fs(vfs::Error::Host(number)) => number,
        _ => libc::EIO,
    };
    let message = path.map_or_else(|| error.to_string(), |path| format!("{}: {error}", show(path)));
    call.give([Value::Nil, message.as_str().into(), Value::Integer(number.into())])
}

fn print(call: &mut Call) -> Outcome {
    let out = &call.host.files.standard[1];
    for at in 1..=call.count {
        let separator: &[u8] = if at > 1 { b"\t" } else { b"" };
        if let Ok(text) = call.bytes(at) {
            let mut file = out.file()?;
            file.write(separator).and_then(|()| file.write(text))?;
            continue;
        }
        call.push_tostring()?;
        call.push_copy(at)?;
        call.apply(1)?;
        let mut file = out.file()?;
        file.write(separator).and_then(|()| file.write(call.top_as_bytes().unwrap_or_default()))?;
        call.pop();
    }
    out.file()?.write(b"\n")?;
    Ok(0)
}

fn standard_files(call: &mut Call) -> Outcome {
    call.host.files.standard.iter().try_for_each(|file| call.push_file(file.clone())).map(|()| 3)
}

fn open(call: &mut Call) -> Outcome {
    let (cx, path, mode) = (call.host.cx, call.bytes(1)?, call.optional_bytes(2)?.unwrap_or(b"r"));
    let (letter, updates) = match mode {
        [letter @ (b'r' | b'w' | b'a'), rest @ ..] if matches!(rest, b"" | b"b" | b"+" | b"+b" | b"b+") => {
            (*letter, rest.contains(&b'+'))
        }
        _ => return Err(call.bad_argument(2, "invalid mode")),
    };
    let opened = || -> Result<Stream> {
        let how = match letter {
            b'r' => Open::Read,
            b'w' => Open::Write,
            _ => Open::Append,
        };
        // The first open is the one that fails on a missing file, or empties one.
        let file = cx.fs.open(path, how)?;
        let file = if updates { cx.fs.open(path, Open::ReadWrite)? } else { file };
        Stream::from_file(file, |number| cx.process.descriptor(number))
    };
    let (reads, writes) = (updates || letter == b'r', updates || letter != b'r');
    let mode = Mode { reads, writes, appends: letter == b'a', unbuffered: false };
    let outcome = opened().map_err(Raise::from).and_then(|stream| push_new(call, stream, mode));
    or_failure(call, Some(path), outcome.map(|_| 1))
}

fn popen(call: &mut Call) -> Outcome {
    let (mut command, (output, input)) = (Spawn::shell(call.bytes(1)?), Stream::pipe());
    let (stream, reads) = match call.optional_bytes(2)?.unwrap_or(b"r") {
        b"r" => {
            command.stdout = Some(input);
            (output, true)
        }
        b"w" => {
            command.stdin = Some(output);
            (input, false)
        }
        _ => return Err(call.bad_argument(2, "invalid mode")),
    };
    let handle = push_new(call, stream, Mode { reads, writes: !reads, ..Mode::default() })?;
    handle.file()?.process = Some(os::spawn(call, command)?);
    Ok(1)
}

fn push_new(call: &mut Call, stream: Stream, mode: Mode) -> Outcome<Rc<Handle>> {
    let (files, budget) = (&call.host.files, call.host.cx.budget);
    let is_full = || files.count() >= budget.limits().max_fds;
    if is_full() {
        call.collect_garbage();
        if is_full() {
            return Err(budget.stop(Limit::Descriptors).into());
        }
    }
    let handle = files.add(stream, mode, budget);
    call.push_file(handle.clone()).map(|()| handle)
}

fn kind(call: &mut Call) -> Outcome {
    let kind = call.file(1).map(|handle| if handle.file().is_ok() { "file" } else { "closed file" });
    call.give([kind.map_or(Value::Nil, Value::from)])
}

fn read(call: &mut Call) -> Outcome {
    let handle = call.file(1)?;
    if !handle.file()?.reader().is_ok_and(|reader| reader.is_ready()) {
        call.host.files.flush_output()?;
    }
    let mut file = handle.file()?;
    let last = call.count.max(2);
    for at in 2..=last {
        let format = match call.argument(at) {
            Value::Integer(_) | Value::Float(_) => {
                Format::Bytes(call.optional_integer(at)?.unwrap_or(0) as usize)
            }
            _ => match call.optional_bytes(at)?.unwrap_or(b"l").iter().find(|&&byte| byte != b'*') {
                Some(b'l') => Format::Line,
                Some(b'L') => Format::WholeLine,
                Some(b'a') => Format::All,
                Some(b'n') => Format::Number,
                _ => return Err(call.bad_argument(at - 1, "invalid format")),
            },
        };
        let outcome = file.reader().map_err(Raise::from).and_then(|reader| format.read(call, reader));
        if outcome.is_err() || call.value(-1) == Value::Nil {
            return or_failure(call, None, outcome.map(|()| at - 1));
        }
    }
    Ok(last - 1)
}

enum Format {
    Line,
    WholeLine,
    All,
    Number,
    Bytes(usize),
}

impl Format {
    /// Pushes what it read, or nil.
    fn read(self, call: &mut Call, reader: &mut Reader) -> Outcome<()> {
        match self {
            Self::Line => call.push(reader.record(b'\n')?.map_or(Value::Nil, Value::from)),
            Self::WholeLine => call.push(reader.line(b'\n')?.map_or(Value::Nil, Value::from)),
            Self::All => call.push(&*reader.read_all()?),
            Self::Number => call.push_number(numeral(reader)?),
            Self::Bytes(_) if reader.is_at_end()? => call.push(Value::Nil),
            Self::Bytes(count) => {
                let mut text = Text::new(call);
                while text.bytes.len() < count && !reader.is_at_end()? {
                    let ready = reader.peek()?;
                    let taken = ready.len().min(count - text.bytes.len());
                    text.add(call, &ready[..taken])?;
                    reader.consume(taken);
                }
                call.push(text.bytes.as_slice())
            }
        }
    }
}

/// Skips white space, and takes what could be a number.
fn numeral(reader: &mut Reader) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    while let Some(byte) =
        reader.peek()?.first().map(u8::to_ascii_lowercase).filter(|_| text.len() < MAX_NUMERAL)
    {
        let is_hex = text.contains(&b'x');
        let exponent = if is_hex { b'p' } else { b'e' };
        match byte {
            b' ' | b'\t'..=b'\r' if text.is_empty() => {}
            b'+' | b'-' if text.last().is_none_or(|&last| last == exponent) => text.push(byte),
            b'x' if matches!(text.as_slice(), b"0" | b"-0" | b"+0") => text.push(byte),
            b'.' if !text.contains(&b'.') => text.push(byte),
            b'0'..=b'9' => text.push(byte),
            b'a'..=b'f' if is_hex => text.push(byte),
            _ if byte == exponent && !text.is_empty() && !text.contains(&byte) => text.push(byte),
            _ => break,
        }
        reader.consume(1);
    }
    Ok(text)
}

fn write(call: &mut Call) -> Outcome {
    let handle = call.file(1)?;
    if Rc::ptr_eq(&handle, &call.host.files.standard[2]) {
        call.host.files.flush_output()?;
    }
    let mut file = handle.file()?;
    for at in 2..=call.count {
        // The file does not count as an argument.
        let not_text =
            |_| call.bad_argument(at - 1, format_args!("string expected, got {}", call.type_name(at)));
        if let Err(error) = file.write(call.bytes(at).map_err(not_text)?) {
            return or_failure(call, None, Err(error.into()));
        }
    }
    call.push_copy(1).map(|()| 1)
}

fn seek(call: &mut Call) -> Outcome {
    let offset = call.optional_integer(3)?.unwrap_or(0);
    let to = match call.optional_bytes(2)?.unwrap_or(b"cur") {
        b"set" => SeekFrom::Start(offset.cast_unsigned()),
        b"cur" => SeekFrom::Current(offset),
        b"end" => SeekFrom::End(offset),
        other => return Err(call.bad_argument(1, format_args!("invalid option '{}'", show(other)))),
    };
    let position = call.file(1)?.file()?.seek(to).map_err(Raise::from);
    let outcome = position.and_then(|position| call.give([Value::Integer(position.cast_signed())]));
    or_failure(call, None, outcome)
}

fn flush(call: &mut Call) -> Outcome {
    let flushed = call.file(1)?.file()?.flush().map_err(Raise::from);
    let outcome = flushed.and_then(|()| call.push_copy(1));
    or_failure(call, None, outcome.map(|()| 1))
}

fn set_buffering(call: &mut Call) -> Outcome {
    call.file(1)?.file()?.mode.unbuffered = match call.bytes(2)? {
        b"no" | b"line" => true,
        b"full" => false,
        other => return Err(call.bad_argument(1, format_args!("invalid option '{}'", show(other)))),
    };
    call.give([Value::Boolean(true)])
}

fn close(call: &mut Call) -> Outcome {
    let handle = call.file(1)?;
    if call.host.files.standard.iter().any(|standard| Rc::ptr_eq(standard, &handle)) {
        return call.give([Value::Nil, "cannot close standard file".into()]);
    }
    if handle.file()?.process.is_some() {
        call.host.files.flush_output()?;
    }
    match handle.close() {
        Ok(Some(status)) => os::give_status(call, status),
        Ok(None) => call.give([Value::Boolean(true)]),
        Err(error) => or_failure(call, None, Err(error.into())),
    }
}
