//! Commands that run, find or wait for others, and the environment that they get.

use std::time::Duration;

use strands_shell_kit::text::{parse, show};
use strands_shell_kit::vfs::{Access, path};
use strands_shell_kit::{About, Context, Options, Result, Spawn, fail, task};

const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";

pub(crate) fn env(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "+0,null C,chdir= i,ignore-environment S,split-string= u,unset=")?;
    let split = options.values("S").map(split_words).collect::<Result<Vec<_>>>()?;
    let mut words =
        split.iter().flatten().map(Vec::as_slice).chain(options.operands.iter().copied()).peekable();
    let empty = words.next_if(|word| *word == b"-").is_some() || options.has("i");
    let mut environment = if empty { Vec::new() } else { cx.process.environment() };
    environment.retain(|(name, _)| options.values("u").all(|unset| unset != name));
    while let Some(at) = words.peek().and_then(|word| word.iter().position(|&byte| byte == b'='))
        && let Some((name, [_, value @ ..])) = words.next().map(|word| word.split_at(at))
    {
        match environment.iter_mut().find(|variable| variable.0 == name) {
            Some(variable) => variable.1 = value.to_vec(),
            None => environment.push((name.to_vec(), value.to_vec())),
        }
    }
    if words.peek().is_none() {
        return print_all(cx, &options, &environment);
    }
    let mut fs = cx.fs.clone();
    options.values("C").try_for_each(|it| fs.set_cwd(it).cannot("change directory to", it))?;
    cx.run(Spawn { environment: Some(environment), fs: options.has("C").then_some(fs), ..Spawn::new(words) })
}

pub(crate) fn printenv(cx: &mut Context) -> Result<i32> {
    let (options, mut status) = (Options::parse(cx.args, "+0,null")?, 0);
    if options.operands.is_empty() {
        return print_all(cx, &options, &cx.process.environment());
    }
    for name in &options.operands {
        match cx.process.env(name) {
            Some(value) => cx.out.write(&[&value, ending(&options)].concat())?,
            None => status = 1,
        }
    }
    Ok(status)
}

fn print_all(cx: &mut Context, options: &Options, environment: &[(Vec<u8>, Vec<u8>)]) -> Result<i32> {
    let mut lines =
        environment.iter().map(|(name, value)| [name, &b"="[..], value, ending(options)].concat());
    lines.try_for_each(|line| cx.out.write(&line)).map(|()| 0)
}

fn ending(options: &Options) -> &'static [u8] {
    if options.has("0") { b"\0" } else { b"\n" }
}

pub(crate) fn which(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "a s")?;
    let (mut status, search) = (i32::from(options.operands.is_empty()), cx.env("PATH").unwrap_or_default());
    for name in &options.operands {
        let mut found = Vec::from_iter(cx.process.which(name));
        if options.has("a") && !name.contains(&b'/') {
            found = search.split(|&byte| byte == b':').map(|directory| path::join(directory, name)).collect();
        }
        found.retain(|it| {
            cx.fs.metadata(it).is_ok_and(|it| it.is_file()) && cx.fs.access(it, Access::Execute).is_ok()
        });
        status |= i32::from(found.is_empty());
        found.iter().filter(|_| !options.has("s")).try_for_each(|file| cx.out.line(file))?;
    }
    Ok(status)
}

pub(crate) fn sleep(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "")?;
    if options.operands.is_empty() {
        fail!("missing operand");
    }
    let add = |sum: Duration, text: &&[u8]| interval(text).map(|it| sum.saturating_add(it));
    task::sleep(options.operands.iter().try_fold(Duration::ZERO, add)?).map(|()| 0)
}

pub(crate) fn timeout(cx: &mut Context) -> Result<i32> {
    // A signal always ends a process here, so `-k` never has anything left to do.
    let options = Options::parse(cx.args, "+foreground k,kill-after= preserve-status s,signal= v,verbose")?;
    let [limit, command @ ..] = &options.operands[..] else { fail!("missing operand") };
    let (limit, _) = (interval(limit)?, options.value("k").map(interval).transpose()?);
    let name = show(options.value("s").unwrap_or(b"TERM")).to_uppercase();
    let named =
        SIGNALS.split(' ').position(|it| it == name.trim_start_matches("SIG")).map(|at| at as i32 + 1);
    let Some(signal @ 1..=64) = named.or(name.parse().ok()) else { fail!("{name}: invalid signal") };
    let Some(program) = command.first() else { fail!("missing operand") };
    let task = cx.spawn(Spawn::new(command.iter().copied()))?;
    if let Some(status) = task.wait_at_most(if limit.is_zero() { Duration::MAX } else { limit })? {
        return Ok(status);
    }
    if options.has("v") {
        cx.warn(format_args!("sending signal {name} to command '{}'", show(program)))?;
    }
    task.kill(signal);
    task.wait().map(|status| if signal == 9 || options.has("preserve-status") { status } else { 124 })
}

/// `nohup`. Nothing hangs up on the sandbox, and its output is no terminal.
pub(crate) fn nohup(cx: &mut Context) -> Result<i32> {
    run_operands(cx, Options::parse(cx.args, "+")?)
}

/// `stdbuf`. No command holds output back while it waits, so there is no buffering to change.
pub(crate) fn stdbuf(cx: &mut Context) -> Result<i32> {
    run_operands(cx, Options::parse(cx.args, "+i,input= o,output= e,error=")?)
}

fn run_operands(cx: &mut Context, options: Options) -> Result<i32> {
    if options.operands.is_empty() {
        fail!("missing operand");
    }
    cx.run(Spawn::new(options.operands))
}

/// The words of `env -S`, in which quotes and backslashes keep white space.
fn split_words(text: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut words, mut word, mut quote, mut bytes) =
        (Vec::new(), None::<Vec<u8>>, None, text.iter().copied());
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'"' | b'\'', None) => (quote, word) = (Some(byte), Some(word.unwrap_or_default())),
            _ if quote == Some(byte) => quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            (b'\\', None | Some(b'"')) => match (bytes.next(), quote) {
                (Some(b'_'), None) => words.extend(word.take()),
                (Some(b'_'), _) => word.get_or_insert_default().push(b' '),
                (Some(b'n'), _) => word.get_or_insert_default().push(b'\n'),
                (Some(b't'), _) => word.get_or_insert_default().push(b'\t'),
                (Some(plain @ (b'"' | b'\'' | b'\\' | b'$' | b'#')), _) => {
                    word.get_or_insert_default().push(plain)
                }
                _ => fail!("invalid backslash in -S string"),
            },
            (b'$', None | Some(b'"')) => fail!("variables are not expanded in -S strings"),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if quote.is_some() {
        fail!("no terminating quote in -S string");
    }
    Ok(words.into_iter().chain(word).collect())
}

/// A number of seconds, or of the unit that a suffix names.
fn interval(text: &[u8]) -> Result<Duration> {
    let (number, unit) = match text {
        [number @ .., b's'] => (number, 1.0),
        [number @ .., b'm'] => (number, 60.0),
        [number @ .., b'h'] => (number, 3600.0),
        [number @ .., b'd'] => (number, 86400.0),
        number => (number, 1.0),
    };
    match parse::<f64>(number) {
        Some(count @ 0.0..) => Ok(Duration::try_from_secs_f64(count * unit).unwrap_or(Duration::MAX)),
        _ => fail!("invalid time interval '{}'", show(text)),
    }
}
