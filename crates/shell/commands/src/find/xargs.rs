//! `xargs`

use memchr::memmem;
use strands_shell_kit::printf::{Escapes, unescape};
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Budget, Context, Options, Reader, Result, Spawn, Stream, Task, fail, task};

use super::BATCH_SIZE;

const OPTIONS: &str = "+0,null a,arg-file= d,delimiter= E= e,eof? I= i,replace? L= l,max-lines? n,max-args= \
    P,max-procs= r,no-run-if-empty s,max-chars= t,verbose x,exit";

/// Splits the input into arguments.
struct Items {
    input: Reader,
    delimiter: Option<u8>,
    whole_lines: bool,
    max_size: usize,
}

struct Runner {
    running: Vec<(Task, Vec<u8>)>,
    most: usize,
    verbose: bool,
    keeps_stdin: bool,
    status: i32,
}

pub(super) fn xargs(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let count = |name: &str| match options.number::<usize>(name, &format!("number for -{name} option"))? {
        Some(0) => fail!("value 0 for -{name} option should be >= 1"),
        count => Result::<usize>::Ok(count.unwrap_or(1)),
    };
    let marker = options.last_of(&["I", "i"]).map(|name| options.value(name).unwrap_or(b"{}"));
    let (max_args, max_lines) = match options.last_of(&["n", "L", "l"]) {
        _ if marker.is_some() => (1, usize::MAX),
        Some("n") => (count("n")?, usize::MAX),
        Some(name) => (usize::MAX, count(name)?),
        None => (usize::MAX, usize::MAX),
    };
    let max_size = if options.has("s") { count("s")?.min(16 * BATCH_SIZE) } else { BATCH_SIZE };
    let delimiter = match options.last_of(&["0", "d"]).map(|name| options.value(name)) {
        None => None,
        Some(None) => Some(0),
        Some(Some(given)) => {
            let mut bytes = Vec::new();
            unescape(&mut bytes, given, Escapes::Format);
            let [byte] = bytes[..] else {
                fail!("the delimiter '{}' is not a single character", show(given))
            };
            Some(byte)
        }
    };
    let stop = options.value("E").or(options.value("e")).filter(|it| delimiter.is_none() && !it.is_empty());
    let file = options.value("a").unwrap_or(b"-");
    let input = cx.open(file).cannot("open input file", file)?;
    let mut items = Items { input, delimiter, whole_lines: marker.is_some(), max_size };
    let jobs = cx.budget.limits().max_bg_jobs.max(1);
    let most = options.number::<usize>("P", "number for -P option")?.unwrap_or(1);
    let most = if most == 0 { jobs } else { most.min(jobs) };
    let mut runner =
        Runner { running: Vec::new(), most, verbose: options.has("t"), keeps_stdin: file != b"-", status: 0 };
    let command: &[&[u8]] = if options.operands.is_empty() { &[b"echo"] } else { &options.operands };
    let base_size: usize = command.iter().map(|arg| arg.len() + 1).sum();
    let line =
        |args: &mut Vec<Vec<u8>>| command.iter().map(|arg| arg.to_vec()).chain(args.drain(..)).collect();

    let (mut args, mut size, mut lines, mut is_owed) =
        (Vec::new(), 0, 0, !options.has("r") && marker.is_none());
    let outcome = (|| {
        while runner.status < 124
            && let Some((item, ends_line)) = items.next()?
            && Some(&item[..]) != stop
        {
            is_owed = false;
            if let Some(marker) = marker {
                let argv = command.iter().map(|arg| substitute(arg, marker, &item, cx.budget));
                let argv = argv.collect::<Result<_>>()?;
                runner.start(cx, argv)?;
                continue;
            }
            if !args.is_empty() && base_size + size + item.len() >= max_size {
                if options.has("x") && max_args.min(max_lines) < usize::MAX {
                    args.clear();
                    fail!("argument list too long");
                }
                runner.start(cx, line(&mut args))?;
                (size, lines) = (0, 0);
            }
            (size, lines) = (size + item.len() + 1, lines + usize::from(ends_line));
            args.push(item);
            if args.len() == max_args || lines == max_lines {
                runner.start(cx, line(&mut args))?;
                (size, lines) = (0, 0);
            }
        }
        Ok(())
    })();
    if !args.is_empty() || (is_owed && outcome.is_ok()) {
        runner.start(cx, line(&mut args))?;
    }
    runner.wait_until(cx, 0)?;
    outcome.map(|()| runner.status)
}

/// `text` with each `marker` replaced.
pub(super) fn substitute(text: &[u8], marker: &[u8], with: &[u8], budget: &Budget) -> Result<Vec<u8>> {
    let (mut result, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(text, marker).take_while(|_| !marker.is_empty()) {
        result.extend_from_slice(&text[copied..at]);
        result.extend_from_slice(with);
        copied = at + marker.len();
        if result.len() > text.len() + 16 * BATCH_SIZE {
            fail!("argument list too long");
        }
    }
    result.extend_from_slice(&text[copied..]);
    budget.check().map(|()| result)
}

impl Items {
    /// With whether it is the last of its line.
    fn next(&mut self) -> Result<Option<(Vec<u8>, bool)>> {
        if let Some(delimiter) = self.delimiter {
            return match self.input.record(delimiter)? {
                Some(item) if item.len() > self.max_size => fail!("argument line too long"),
                item => Ok(item.map(|item| (item.to_vec(), true))),
            };
        }
        let (mut item, mut quote, mut has_begun) = (Vec::new(), None, false);
        loop {
            match (self.byte()?, quote) {
                (None | Some(b'\n'), Some(quote)) => fail!(
                    "unmatched {} quote; by default quotes are special to xargs unless you use the -0 option",
                    if quote == b'"' { "double" } else { "single" }
                ),
                (None, None) => return Ok(has_begun.then_some((item, true))),
                (Some(b' ' | b'\t' | b'\n'), None) if !has_begun => continue,
                (Some(b'\n'), None) => return Ok(Some((item, true))),
                (Some(b' ' | b'\t'), None) if !self.whole_lines => return Ok(Some((item, false))),
                (Some(byte @ (b'"' | b'\'')), None) => quote = Some(byte),
                (Some(b'\\'), None) => item.extend(self.byte()?),
                (byte, _) if byte == quote => quote = None,
                (Some(byte), _) => item.push(byte),
            }
            has_begun = true;
            if item.len() > self.max_size {
                fail!("argument line too long");
            }
        }
    }

    #[inline]
    fn byte(&mut self) -> Result<Option<u8>> {
        let byte = self.input.peek()?.first().copied();
        self.input.consume(1);
        Ok(byte)
    }
}

impl Runner {
    fn start(&mut self, cx: &mut Context, argv: Vec<Vec<u8>>) -> Result<()> {
        if self.status >= 124 {
            return Ok(());
        }
        if self.verbose {
            cx.stderr().line(&argv.join(&b' '))?;
        }
        let (name, stdin) = (argv[0].clone(), (!self.keeps_stdin).then(Stream::null));
        self.running.push((cx.spawn(Spawn { argv, stdin, ..Spawn::default() })?, name));
        self.wait_until(cx, self.most - 1)
    }

    fn wait_until(&mut self, cx: &mut Context, left: usize) -> Result<()> {
        while self.running.len() > left {
            task::wait(|| self.running.iter().any(|it| it.0.status().is_some()))?;
            for (task, name) in self.running.extract_if(.., |it| it.0.status().is_some()) {
                let is_missing = || cx.process.which(&name).is_none();
                self.status = self.status.max(match task.wait()? {
                    0 => 0,
                    status @ (126 | 127) if is_missing() => status,
                    141 => cx.warn(format_args!("{}: terminated by signal 13", show(&name))).map(|()| 125)?,
                    255 => cx
                        .warn(format_args!("{}: exited with status 255; aborting", show(&name)))
                        .map(|()| 124)?,
                    _ => 123,
                });
            }
        }
        Ok(())
    }
}
