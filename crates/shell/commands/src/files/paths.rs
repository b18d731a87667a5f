//! `basename`, `dirname`, `readlink` and `realpath`

use strands_shell_kit::vfs::{self, Vfs, path};
use strands_shell_kit::{About, Context, Options, Result};

use super::each_operand;
use crate::text::records::{at_most, terminator};

const MOST_LINKS: usize = 40;

/// Which components of a path need not exist.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    None,
    Last,
    Any,
}

pub(crate) fn basename(cx: &mut Context) -> Result<i32> {
    let mut options = Options::parse(cx.args, "+a,multiple s,suffix= z,zero")?;
    let mut suffix = options.value("s");
    if suffix.is_none() && !options.has("a") && options.operands.len() > 1 {
        at_most(&options, 2)?;
        suffix = options.operands.pop();
    }
    each_operand(cx, &options, |cx, path| {
        let name = path::base_name(path);
        let stem = suffix.and_then(|suffix| name.strip_suffix(suffix)).filter(|stem| !stem.is_empty());
        print(cx, &options, stem.unwrap_or(name))
    })
}

pub(crate) fn dirname(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "z,zero")?;
    each_operand(cx, &options, |cx, path| print(cx, &options, path::parent(path)))
}

pub(crate) fn readlink(cx: &mut Context) -> Result<i32> {
    let list = "e,canonicalize-existing f,canonicalize m,canonicalize-missing n,no-newline q,s,quiet,silent \
        v,verbose z,zero";
    let (options, mut status) = (Options::parse(cx.args, list)?, 0);
    let overall = each_operand(cx, &options, |cx, path| {
        match missing(&options).map_or_else(|| cx.fs.read_link(path), |missing| resolve(cx.fs, path, missing))
        {
            Ok(target) if options.has("n") && options.operands.len() == 1 => cx.out.write(&target)?,
            Err(_) if options.last_of(&["q", "v"]) != Some("v") => status = 1,
            outcome => print(cx, &options, &outcome.about(path)?)?,
        }
        Ok(())
    })?;
    Ok(overall | status)
}

pub(crate) fn realpath(cx: &mut Context) -> Result<i32> {
    let list = "e,canonicalize-existing m,canonicalize-missing L,logical P,physical q,quiet relative-base= \
        relative-to= s,strip,no-symlinks z,zero";
    let (options, fs, mut status) = (Options::parse(cx.args, list)?, cx.fs, 0);
    let missing = missing(&options).unwrap_or(Missing::Last);
    let real = |given: &[u8]| {
        let normal = path::normalize(&fs.cwd(), given);
        match options.last_of(&["L", "P", "s"]) {
            Some("s") if missing == Missing::None => fs.lookup(given).map(|_| normal),
            Some("s") => Ok(normal),
            Some("L") => resolve(fs, &normal, missing),
            _ => resolve(fs, given, missing),
        }
        .about(given)
    };
    let base = options.value("relative-base").map(real).transpose()?;
    let from = options.value("relative-to").map(real).transpose()?.or(base.clone());
    let below_base = |it: &[u8]| base.as_ref().is_none_or(|base| path::is_within(it, base));
    let overall = each_operand(cx, &options, |cx, path| {
        match (real(path), &from) {
            (Ok(real), Some(from)) if below_base(&real) && below_base(from) => {
                print(cx, &options, &relative(&real, from))?
            }
            (Err(_), _) if options.has("q") => status = 1,
            (outcome, _) => print(cx, &options, &outcome?)?,
        }
        Ok(())
    })?;
    Ok(overall | status)
}

fn missing(options: &Options) -> Option<Missing> {
    options.last_of(&["e", "f", "m"]).map(|flag| match flag {
        "e" => Missing::None,
        "f" => Missing::Last,
        _ => Missing::Any,
    })
}

fn print(cx: &mut Context, options: &Options, path: &[u8]) -> Result<()> {
    cx.out.write(path)?;
    cx.out.byte(terminator(options))
}

/// The absolute path without links, of a file that may not exist.
pub(super) fn resolve(fs: &Vfs, given: &[u8], missing: Missing) -> vfs::Result<Vec<u8>> {
    match fs.canonicalize(given) {
        Err(error) if missing != Missing::None && !given.is_empty() && error != vfs::Error::NameTooLong => {}
        outcome => return outcome,
    }
    let mut resolved = if given.starts_with(b"/") { b"/".to_vec() } else { fs.cwd().to_vec() };
    let mut pending: Vec<_> = path::components(given).rev().map(<[u8]>::to_vec).collect();
    let mut links = 0;
    while let Some(name) = pending.pop() {
        let next = path::join(&resolved, &name);
        match fs.read_link(&next) {
            Ok(_) if links == MOST_LINKS => return Err(vfs::Error::Loop),
            Ok(target) => {
                links += 1;
                resolved.truncate(if target.starts_with(b"/") { 1 } else { resolved.len() });
                pending.extend(path::components(&target).rev().map(<[u8]>::to_vec));
                continue;
            }
            Err(vfs::Error::Invalid) => {}
            Err(vfs::Error::NotFound) if pending.is_empty() => {}
            Err(_) if missing == Missing::Any => {}
            Err(error) => return Err(error),
        }
        resolved = path::normalize(b"/", &next);
    }
    Ok(resolved)
}

/// The way to one canonical path from another.
pub(super) fn relative(to: &[u8], from: &[u8]) -> Vec<u8> {
    let shared = path::components(to).zip(path::components(from)).take_while(|(a, b)| a == b).count();
    let up = path::components(from).skip(shared).map(|_| &b".."[..]);
    let names: Vec<_> = up.chain(path::components(to).skip(shared)).collect();
    if names.is_empty() { b".".to_vec() } else { names.join(&b'/') }
}
