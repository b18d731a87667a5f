//! `mkdir`, `touch`, `mktemp` and `truncate`

use std::time::SystemTime;

use strands_shell_kit::text::{apply_mode, parse_size, show};
use strands_shell_kit::vfs::{self, Kind, Open, Vfs, path};
use strands_shell_kit::{About, Context, Options, Result, fail};

use super::each_operand;
use crate::system::date::{moment, parse_date, zone};
use crate::text::records::at_most;

pub(crate) fn mkdir(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "m,mode= p,parents v,verbose")?;
    let mode = match options.value("m").map(|text| (text, apply_mode(text, 0o777, true, cx.fs.umask))) {
        Some((text, None)) => fail!("invalid mode '{}'", show(text)),
        given => given.and_then(|(_, mode)| mode),
    };
    let verb = options.has("v").then_some("created");
    each_operand(cx, &options, |cx, directory| {
        let new =
            if options.has("p") { make_parents(cx, directory, verb)? } else { make(cx, directory, verb)? };
        mode.filter(|_| new).map_or(Ok(()), |mode| cx.fs.set_mode(directory, mode).about(directory))
    })
}

/// Makes a directory and those above it, and tells whether it is new.
pub(super) fn make_parents(cx: &mut Context, directory: &[u8], verb: Option<&str>) -> Result<bool> {
    let mut new = false;
    for end in (1..directory.len()).filter(|&end| directory[end] == b'/').chain([directory.len()]) {
        match cx.fs.metadata(&directory[..end]) {
            Ok(found) if found.is_dir() || end < directory.len() => {}
            _ => new = make(cx, &directory[..end], verb)?,
        }
    }
    Ok(new)
}

fn make(cx: &mut Context, directory: &[u8], verb: Option<&str>) -> Result<bool> {
    cx.fs.create_dir(directory).cannot("create directory", directory)?;
    if let Some(verb) = verb {
        writeln!(cx.out, "{}: {verb} directory '{}'", cx.name, show(directory))?;
    }
    Ok(true)
}

pub(crate) fn touch(cx: &mut Context) -> Result<i32> {
    let options =
        Options::parse(cx.args, "a c,no-create d,date= f h,no-dereference m r,reference= t= time=")?;
    let metadata = if options.has("h") { Vfs::symlink_metadata } else { Vfs::metadata };
    let mut times = match options.value("r") {
        Some(file) => {
            metadata(cx.fs, file).map(|it| [it.accessed, it.modified]).cannot("get attributes of", file)?
        }
        None => [SystemTime::now(); 2],
    };
    for time in &mut times {
        let Some(given) = options.value("d").or(options.value("t")) else { break };
        let now = moment(*time, &zone(cx));
        let text = if options.has("d") { Some(show(given).into()) } else { stamp(&show(given), now.year()) };
        match text.and_then(|text| SystemTime::try_from(parse_date(&text, &now)?).ok()) {
            Some(parsed) => *time = parsed,
            None => fail!("invalid date format '{}'", show(given)),
        }
    }
    let (access, modify) = match options.value("time") {
        None => (options.has("a"), options.has("m")),
        Some(b"atime" | b"access" | b"use") => (true, options.has("m")),
        Some(b"mtime" | b"modify") => (options.has("a"), true),
        Some(other) => fail!("invalid argument '{}' for '--time'", show(other)),
    };
    let (accessed, modified) =
        ((access || !modify).then_some(times[0]), (modify || !access).then_some(times[1]));
    each_operand(cx, &options, |cx, file| {
        match metadata(cx.fs, file) {
            Ok(found) if found.is_symlink() => {
                return cx.fs.set_link_times(file, accessed, modified).cannot("touch", file);
            }
            Ok(found) if found.kind == Kind::Device => return Ok(()),
            Err(vfs::Error::NotFound) if options.has("c") => return Ok(()),
            Err(error) if options.has("h") => {
                return Err(error).context(|| format!("setting times of '{}'", show(file)));
            }
            Err(_) => drop(cx.fs.open(file, Open::Append).cannot("touch", file)?),
            Ok(_) => {}
        }
        cx.fs.set_times(file, accessed, modified).cannot("touch", file)
    })
}

/// Turns `[[CC]YY]MMDDhhmm[.ss]` into an ISO date.
fn stamp(text: &str, this_year: i16) -> Option<String> {
    let (digits, seconds) = text.split_once('.').unwrap_or((text, "00"));
    if !digits.bytes().chain(seconds.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (year, rest) = digits.split_at(digits.len().checked_sub(8)?);
    let year = match year.len() {
        0 => this_year.to_string(),
        2 | 4 => year.to_owned(),
        _ => return None,
    };
    Some(format!("{year}-{}-{} {}:{}:{seconds}", &rest[..2], &rest[2..4], &rest[4..6], &rest[6..]))
}

pub(crate) fn mktemp(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "d,directory p= q,quiet suffix= t tmpdir? u,dry-run")?;
    at_most(&options, 1)?;
    let template = options.operands.first().copied().unwrap_or(b"tmp.XXXXXXXXXX");
    let end = template.iter().rposition(|&byte| byte == b'X').map_or(0, |last| last + 1);
    let count = template[..end].iter().rev().take_while(|&&byte| byte == b'X').count();
    if count < 3 {
        fail!("too few X's in template '{}'", show(template));
    }
    let mut name = [template, options.value("suffix").unwrap_or_default()].concat();
    let after = name.len() - end;
    if options.operands.is_empty() || options.last_of(&["p", "t", "tmpdir"]).is_some() {
        let choices = [options.value("p").or(options.value("tmpdir")).map(<[u8]>::to_vec), cx.env("TMPDIR")];
        let directory = choices.into_iter().flatten().find(|it| !it.is_empty());
        name = path::join(directory.as_deref().unwrap_or(b"/tmp"), &name);
    }
    let (pattern, end, mut fs) = (name.clone(), name.len() - after, cx.fs.clone());
    fs.umask |= 0o077;
    loop {
        cx.budget.check()?;
        name[end - count..end].fill_with(|| fastrand::alphanumeric() as u8);
        let outcome = match options.has("d") {
            _ if options.has("u") => fs.lookup_link(&name).map_or(Ok(()), |_| Err(vfs::Error::Exists)),
            true => fs.create_dir(&name),
            false => fs.open(&name, Open::CreateNew).map(drop),
        };
        match outcome {
            Err(vfs::Error::Exists) => {}
            Err(_) if options.has("q") => return Ok(1),
            outcome => {
                let kind = if options.has("d") { "directory" } else { "file" };
                outcome.context(|| format!("failed to create {kind} via template '{}'", show(&pattern)))?;
                return cx.out.line(&name).map(|()| 0);
            }
        }
    }
}

pub(crate) fn truncate(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "c,no-create r,reference= s,size=")?;
    let reference = options.value("r").map(|file| cx.fs.metadata(file).cannot("stat", file)).transpose()?;
    let Some(given) = options.value("s").or(reference.map(|_| &b"+0"[..])) else {
        fail!("you must specify either '--size' or '--reference'");
    };
    let (operator, digits) = given.split_at(given.first().is_some_and(|it| b"+-<>/%".contains(it)).into());
    let Some(amount) = parse_size(digits).filter(|&it| it > 0 || !matches!(operator, b"/" | b"%")) else {
        fail!("invalid number: '{}'", show(given));
    };
    each_operand(cx, &options, |cx, path| {
        if options.has("c") && cx.fs.lookup(path).is_err() {
            return Ok(());
        }
        let mut file =
            cx.fs.open(path, Open::Append).context(|| format!("cannot open '{}' for writing", show(path)))?;
        let old = reference.map_or_else(|| file.metadata(), Ok)?.size;
        let size = match operator {
            b"+" => old.saturating_add(amount),
            b"-" => old.saturating_sub(amount),
            b"<" => old.min(amount),
            b">" => old.max(amount),
            b"/" => old - old % amount,
            b"%" => old.div_ceil(amount).saturating_mul(amount),
            _ => amount,
        };
        file.set_len(size).cannot("truncate", path)
    })
}
