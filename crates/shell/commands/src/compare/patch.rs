//! `patch`. It never asks: each question gets the answer that GNU's takes without a terminal.

use std::io::Write;

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Open, Vfs, path};
use strands_shell_kit::{About, Budget, Bytes, Context, Options, Result, Writer, fail};

use super::hunks::{self, FilePatch, Hunk};
use crate::replace::replace_file;

const OPTIONS: &str = "p,strip= i,input= o,output= d,directory= r,reject-file= R,reverse N,forward f,force \
    t,batch F,fuzz= l,ignore-whitespace b,backup z,suffix= backup-if-mismatch no-backup-if-mismatch \
    E,remove-empty-files s,silent,quiet verbose dry-run binary u,unified c,context n,normal";

struct Patcher<'a> {
    options: &'a Options<'a>,
    fs: Vfs,
    budget: &'a Budget,
    strip: Option<usize>,
    fuzz: usize,
    /// For `-o`.
    output: Option<Writer>,
    messages: Writer,
}

/// A file with hunks applied.
#[derive(Default)]
struct Patched {
    text: Vec<u8>,
    rejects: Vec<u8>,
    failures: usize,
    is_inexact: bool,
}

pub(super) fn patch(cx: &mut Context) -> Result<i32> {
    let options = &Options::parse(cx.args, OPTIONS)?;
    if let Some(extra) = options.operands.get(2) {
        fail!("extra operand '{}'", show(extra));
    }
    let mut fs = cx.fs.clone();
    if let Some(directory) = options.value("d") {
        fs.set_cwd(directory).cannot("change to directory", directory)?;
    }
    let text = match options.value("i").or(options.operands.get(1).copied()) {
        None | Some(b"-") => cx.stdin().read_all()?,
        Some(name) => cx
            .open(&path::join(&fs.cwd(), name))
            .and_then(|mut it| it.read_all())
            .cannot("open patch file", name)?,
    };
    let (mut lines, _lease) = super::lines(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text), cx.budget)?;
    // A last line that lacks its newline is only cut short. A patch says so in words where it means it.
    let last = lines.pop_if(|last| !last.ends_with(b"\n")).map(|last| [last, b"\n"].concat());
    lines.extend(last.as_deref());
    let patches = hunks::read(&lines)?;
    if patches.is_empty() && !lines.is_empty() {
        fail!("**** Only garbage was found in the patch input.");
    }
    let stdout = || Writer::new(cx.out.stream().clone(), cx.budget);
    let (output, messages) = match options.value("o").filter(|_| !options.has("dry-run")) {
        Some(b"-") => (Some(stdout()), cx.stderr()),
        Some(name) => (Some(cx.create(&path::join(&fs.cwd(), name), Open::Write).about(name)?), stdout()),
        None => (None, stdout()),
    };
    let (strip, fuzz) =
        (options.number("p", "strip count")?, options.number("F", "fuzz factor")?.unwrap_or(2));
    let (mut patcher, mut status) =
        (Patcher { options, fs, budget: cx.budget, strip, fuzz, output, messages }, 0);
    for patch in patches {
        let outcome = patcher.file(patch);
        patcher.messages.flush()?;
        status = status.max(outcome.or_else(|error| cx.report(error))?);
    }
    patcher.output.iter_mut().try_for_each(Writer::flush).map(|()| status)
}

impl Patcher<'_> {
    fn file(&mut self, mut patch: FilePatch) -> Result<i32> {
        let options = self.options;
        if options.has("R") {
            reverse(&mut patch);
        }
        let count = patch.hunks.len();
        let (source, target) = match self.choose(&patch) {
            Ok(names) => names,
            Err(reason) => {
                return writeln!(self.messages, "{reason}\n{count} out of {} ignored", hunks_of(count))
                    .map(|()| 1);
            }
        };
        let exists = self.fs.symlink_metadata(&source).is_ok();
        let old = if exists { self.fs.read(&source).about(&source)? } else { Bytes::new() };
        let shown = options.value("o").unwrap_or(&target);
        if !options.has("s") {
            let verb = if options.has("dry-run") { "checking" } else { "patching" };
            let origin = (source != shown)
                .then(|| format!(" ({} from {})", patch.movement.unwrap_or("read"), show(&source)));
            let quote = if shown.contains(&b' ') { "'" } else { "" };
            writeln!(
                self.messages,
                "{verb} file {quote}{}{quote}{}",
                show(shown),
                origin.unwrap_or_default()
            )?;
        }
        let ((lines, _lease), mut skips) = (super::lines(&old, self.budget)?, false);
        if !options.has("f") && self.seems_reversed(&patch, &lines)? {
            skips = options.has("N") || !options.has("t");
            let which = if options.has("R") { "Unreversed" } else { "Reversed (or previously applied)" };
            writeln!(
                self.messages,
                "{which} patch detected!  {}",
                if skips { "Skipping patch." } else { "Assuming -R." }
            )?;
            if !skips {
                reverse(&mut patch);
            }
        }
        let patched = self.apply(&patch.hunks, &lines, skips)?;
        let rejects = options.value("r").map_or_else(|| [shown, b".rej"].concat(), Vec::from);
        let saves_rejects = patched.failures > 0 && !options.has("dry-run") && rejects != b"-";
        if patched.failures > 0 {
            let saving = if saves_rejects {
                format!(" -- saving rejects to file {}", show(&rejects))
            } else {
                String::new()
            };
            writeln!(
                self.messages,
                "{} out of {} {}{saving}",
                patched.failures,
                hunks_of(count),
                if skips { "ignored" } else { "FAILED" }
            )?;
        }
        if saves_rejects {
            self.fs
                .write(&rejects, [b"--- ", &source[..], b"\n+++ ", &target, b"\n", &patched.rejects].concat())
                .about(&rejects)?;
        }
        let status = i32::from(patched.failures > 0);
        if !skips && !options.has("dry-run") {
            self.save(&patch, [&source, &target], exists.then_some(old.clone()), patched).about(&target)?;
        }
        Ok(status)
    }

    /// The file to read and the file to write, or why there is none.
    fn choose(&self, patch: &FilePatch) -> Result<(Vec<u8>, Vec<u8>), String> {
        if patch.is_binary || patch.modes.iter().flatten().any(|mode| mode & 0o170_000 != 0o100_000) {
            return Err(format!("File {}: binary files and links cannot be patched.", show(&patch.names[1])));
        }
        if let Some(given) = self.options.operands.first() {
            return Ok((given.to_vec(), given.to_vec()));
        }
        let [old, new] = patch.names.each_ref().map(|name| match self.strip {
            None => path::base_name(name).to_vec(),
            Some(count) => name
                .splitn(count.saturating_add(1), |&byte| byte == b'/')
                .nth(count)
                .unwrap_or_default()
                .to_vec(),
        });
        if let Some(name) = [&old, &new]
            .into_iter()
            .find(|it| it.starts_with(b"/") || path::components(it).any(|it| it == b".."))
        {
            return Err(format!("Ignoring potentially dangerous file name {}", show(name)));
        }
        let exists = |name: &&Vec<u8>| !name.is_empty() && self.fs.symlink_metadata(name).is_ok();
        let creates = patch.is_absent[0]
            || matches!(&patch.hunks[..], [only] if only.starts[0] == 0 && only.lines.iter().all(|it| it.0 == b'+'));
        let best = [&old, &new]
            .into_iter()
            .filter(exists)
            .min_by_key(|it| (path::components(it).count(), path::base_name(it).len(), it.len()));
        match best {
            _ if patch.movement.is_some() && exists(&&old) && !new.is_empty() => Ok((old, new)),
            Some(name) => Ok((name.clone(), name.clone())),
            None if creates && !new.is_empty() => Ok((new.clone(), new)),
            None => Err(format!(
                "can't find file to patch: {}\nPerhaps you used the wrong -p or --strip option?\nNo file to patch.  Skipping patch.",
                show(&patch.names[usize::from(patch.names[0].is_empty())])
            )),
        }
    }

    fn seems_reversed(&self, patch: &FilePatch, lines: &[&[u8]]) -> Result<bool> {
        let Some(first) = patch.hunks.first() else { return Ok(false) };
        if patch.is_absent[0] && !lines.is_empty() {
            return Ok(true);
        }
        let forward = self.locate(first, lines, 0, 0)?.map_or(usize::MAX, |found| found.1);
        let reversed = first.reversed();
        Ok(forward > 0
            && reversed.lines.iter().any(|it| it.0 != b'+')
            && self.locate(&reversed, lines, 0, 0)?.is_some_and(|it| it.1 < forward))
    }

    fn apply(&mut self, hunks: &[Hunk], lines: &[&[u8]], skips: bool) -> Result<Patched> {
        let (mut patched, mut copied, mut offset, mut growth) = (Patched::default(), 0, 0, 0);
        let crlf = lines.first().map(|line| line.ends_with(b"\r\n")).filter(|_| !self.options.has("binary"));
        for (index, hunk) in hunks.iter().enumerate() {
            let found = if skips { None } else { self.locate(hunk, lines, copied, offset)? };
            let Some((start, fuzz)) = found else {
                if !skips && !self.options.has("s") {
                    writeln!(
                        self.messages,
                        "Hunk #{} FAILED at {}.",
                        index + 1,
                        hunk.starts[0].saturating_add_signed(growth) + 1
                    )?;
                }
                (patched.failures, patched.is_inexact) = (patched.failures + 1, true);
                reject(hunk, &mut patched.rejects);
                continue;
            };
            offset = start as isize - hunk.starts[0] as isize;
            patched.is_inexact |= fuzz > 0 || offset != 0;
            if (fuzz > 0 || offset != 0 || self.options.has("verbose")) && !self.options.has("s") {
                let fuzz = if fuzz > 0 { format!(" with fuzz {fuzz}") } else { String::new() };
                let moved = (offset != 0)
                    .then(|| format!(" (offset {offset} line{})", if offset == 1 { "" } else { "s" }));
                let line = start.saturating_add_signed(growth) + 1;
                writeln!(
                    self.messages,
                    "Hunk #{} succeeded at {line}{fuzz}{}.",
                    index + 1,
                    moved.unwrap_or_default()
                )?;
            }
            let mut at = start;
            for &(mark, text) in &hunk.lines {
                if mark != b' ' {
                    lines[copied..at.clamp(copied, lines.len())]
                        .iter()
                        .for_each(|line| push_line(&mut patched.text, line));
                    copied = (at + usize::from(mark == b'-')).clamp(copied, lines.len());
                    growth += if mark == b'+' { 1 } else { -1 };
                }
                match (mark, crlf) {
                    // New lines end as the file's do, unless the patch is about line endings.
                    (b'+', Some(crlf))
                        if text.ends_with(b"\n")
                            && hunk
                                .lines
                                .iter()
                                .find(|it| it.0 != b'+')
                                .is_none_or(|it| it.1.ends_with(b"\r\n") != crlf) =>
                    {
                        push_line(
                            &mut patched.text,
                            &[without_ending(text), if crlf { b"\r\n" } else { b"\n" }].concat(),
                        )
                    }
                    (b'+', _) => push_line(&mut patched.text, text),
                    _ => at += 1,
                }
            }
        }
        lines[copied..].iter().for_each(|line| push_line(&mut patched.text, line));
        Ok(patched)
    }

    /// The nearest place where a hunk fits with the least fuzz, and that fuzz.
    fn locate(
        &self,
        hunk: &Hunk,
        lines: &[&[u8]],
        copied: usize,
        offset: isize,
    ) -> Result<Option<(usize, usize)>> {
        let old: Vec<_> = hunk.lines.iter().filter(|line| line.0 != b'+').map(|line| line.1).collect();
        let is_context = |line: &&(u8, &[u8])| line.0 == b' ';
        let (before, after) = (
            hunk.lines.iter().take_while(is_context).count(),
            hunk.lines.iter().rev().take_while(is_context).count(),
        );
        let (context, least) = (before.max(after), copied.saturating_sub(before));
        let words = |line| <[u8]>::split(line, u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let (is_loose, is_exact) = (self.options.has("l"), self.options.has("binary"));
        let is_same = |a, b| {
            a == b
                || (!is_exact && without_ending(a) == without_ending(b))
                || (is_loose && words(a).eq(words(b)))
        };
        for fuzz in 0..=self.fuzz.min(context) {
            let (skip, trim) =
                ((fuzz + before).saturating_sub(context), (fuzz + after).saturating_sub(context));
            let Some(wanted) = old.get(skip..old.len().saturating_sub(trim)) else { break };
            let Some(most) = lines.len().checked_sub(skip + wanted.len()).filter(|&most| most >= least)
            else {
                continue;
            };
            let guess = hunk.starts[0].saturating_add_signed(offset).clamp(least, most);
            // Less context on one side says that the hunk is at that end of the file.
            let (first, last) = match () {
                () if fuzz + before < context && hunk.starts[0] == 0 => (least, 0),
                () if fuzz + after < context => (most, most),
                () => (least, most),
            };
            for distance in 0..=most - least {
                self.budget.check()?;
                let mut places = [Some(guess + distance), guess.checked_sub(distance)].into_iter().flatten();
                let fits = |at: &usize| {
                    (first..=last).contains(at)
                        && wanted.iter().zip(&lines[at + skip..]).all(|(a, b)| is_same(*a, *b))
                };
                if let Some(at) = places.find(fits) {
                    return Ok(Some((at, fuzz)));
                }
            }
        }
        Ok(None)
    }

    fn save(
        &mut self,
        patch: &FilePatch,
        [source, target]: [&[u8]; 2],
        old: Option<Bytes>,
        patched: Patched,
    ) -> Result<()> {
        let (options, fs) = (self.options, &self.fs);
        if let Some(output) = &mut self.output {
            return output.write(&patched.text);
        }
        if options.has("b") || (patched.is_inexact && !options.has("no-backup-if-mismatch")) {
            fs.write(
                &[source, options.value("z").unwrap_or(b".orig")].concat(),
                old.clone().unwrap_or_default(),
            )?;
        }
        if patched.text.is_empty() && (patch.is_absent[1] || options.has("E")) {
            fs.remove_file(source)?;
        } else {
            fs.create_dir_all(path::parent(target))?;
            if patch.movement == Some("renamed") {
                fs.rename(source, target)?;
            }
            match fs.canonicalize(target) {
                Ok(existing) => replace_file(fs, &existing, patched.text, None)?,
                Err(_) => fs.write(target, patched.text)?,
            }
            patch.modes[1].map_or(Ok(()), |mode| fs.set_mode(target, mode & 0o777))?;
        }
        let mut directory = path::parent(source);
        while directory != b"." && fs.remove_dir(directory).is_ok() {
            directory = path::parent(directory);
        }
        Ok(())
    }
}

fn reverse(patch: &mut FilePatch) {
    patch.names.reverse();
    patch.is_absent.reverse();
    patch.modes.reverse();
    patch.hunks.iter_mut().for_each(|hunk| *hunk = hunk.reversed());
}

fn reject(hunk: &Hunk, out: &mut Vec<u8>) {
    let [old, new] = [(0, b'+'), (1, b'-')].map(|(side, other)| {
        match hunk.lines.iter().filter(|it| it.0 != other).count() {
            1 => (hunk.starts[side] + 1).to_string(),
            count => format!("{},{count}", hunk.starts[side] + count.min(1)),
        }
    });
    writeln!(out, "@@ -{old} +{new} @@").ok();
    for (mark, text) in &hunk.lines {
        let end: &[u8] = if text.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
        out.extend([&[*mark], *text, end].concat());
    }
}

fn push_line(text: &mut Vec<u8>, line: &[u8]) {
    text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
    text.extend_from_slice(line);
}

fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

fn hunks_of(count: usize) -> String {
    format!("{count} hunk{}", if count == 1 { "" } else { "s" })
}
