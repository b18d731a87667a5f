//! Listing and unpacking an archive.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Read};
use std::time::{Duration, UNIX_EPOCH};

use flate2::bufread::MultiGzDecoder;
use strands_shell_kit::glob::{self, Glob};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, Metadata, path};
use strands_shell_kit::{About, Context, Error, Options, Result, Stream, Writer, fail};
use tar::{Archive, Entry, EntryType};

use super::transform::Role;
use super::{Selection, covers};
use crate::archive::gzip::MAGIC;
use crate::archive::target::{Attributes, Target, drain};
use crate::system::date::{moment, zone};

/// The library reads long names and extended headers into memory, so it gets only this much for them.
const LARGEST_HEADER: u64 = 1 << 20;

struct Metered<'a> {
    input: Box<dyn Read>,
    allowance: &'a Cell<u64>,
}

pub(super) fn read(cx: &mut Context, options: &Options, selection: &Selection) -> Result<i32> {
    let file = options.value("f").unwrap_or(b"-");
    let mut input = cx.open(file).context(|| format!("{}: Cannot open", show(file)))?;
    let input: Box<dyn Read> = match input.peek()? {
        start if start.starts_with(MAGIC) => {
            Box::new(io::BufReader::with_capacity(32 << 10, MultiGzDecoder::new(input)))
        }
        [b'B', b'Z', b'h', _, b'1', b'A', ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            fail!("{}: only gzip compression is available", show(file))
        }
        _ if options.has("z") => fail!("{}: not in gzip format", show(file)),
        [] => fail!("This does not look like a tar archive"),
        _ => Box::new(input),
    };
    let allowance = Cell::new(LARGEST_HEADER);
    let mut archive = Archive::new(Metered { input, allowance: &allowance });
    let unpacks = options.has("x") && !options.has("O");
    let mut target = unpacks.then(|| Target::new(cx, &selection.directory)).transpose()?;
    let top =
        options.has("one-top-level").then(|| options.value("one-top-level").map_or_else(|| stem(file), Ok));
    let top = top.transpose()?;
    let strip = options.number("strip-components", "number of elements")?.unwrap_or(0);
    let mut wanted: Vec<_> =
        selection.names.iter().map(|(_, name)| (name, pattern(name, options), false)).collect();
    let verbosity = options.flags.iter().filter(|flag| matches!(flag.name, "t" | "v")).count();
    let (mut nowhere, mut status, mut width) = (Writer::new(Stream::null(), cx.budget), 0, 19);

    for entry in archive.entries()? {
        let mut entry = entry.about(file)?;
        cx.budget.check()?;
        allowance.set(u64::MAX);
        let name = entry.path_bytes().into_owned();
        let mut chosen = wanted.is_empty();
        for (.., found) in wanted.iter_mut().filter(|it| covers(&it.1, &name)) {
            (chosen, *found) = (true, true);
        }
        let renamed = selection.transform.apply(&name, Role::Member, cx.budget)?;
        let stripped = without_components(&renamed, strip)
            .filter(|_| !entry.header().entry_type().is_pax_global_extensions());
        if let Some(stripped) = stripped.filter(|_| chosen && !selection.excludes(&name)) {
            let stripped = &*under(top, stripped);
            let shown = if options.has("show-transformed-names") { stripped } else { &name };
            let role = if entry.header().entry_type().is_symlink() {
                Role::SymlinkTarget
            } else {
                Role::HardLinkTarget
            };
            let link = entry.link_name_bytes().map(|link| selection.transform.apply(&link, role, cx.budget));
            let link = link.transpose()?.unwrap_or_default();
            let line =
                if verbosity > 1 { describe(cx, &entry, [shown, &link], &mut width) } else { shown.to_vec() };
            match verbosity {
                0 => {}
                _ if options.has("O") => cx.stderr().line(&line)?,
                _ => cx.out.line(&line)?,
            }
            let outcome = match &mut target {
                Some(target) => unpack(cx, options, target, &mut entry, [stripped, &link], strip, top),
                None if options.has("x") => drain(&mut entry, &mut cx.out).map(drop),
                None => Ok(()),
            };
            status = outcome.map(|()| status).or_else(|error| cx.report(error))?;
        }
        drain(&mut entry, &mut nowhere).about(file)?;
        allowance.set(LARGEST_HEADER);
    }
    // The end holds gzip's checksum, and a writer on the other side of a pipe wants to finish.
    allowance.set(u64::MAX);
    drain(&mut archive.into_inner(), &mut nowhere).about(file)?;
    target.map_or(Ok(()), |target| target.finish(cx))?;
    for (name, ..) in wanted.iter().filter(|it| !it.2) {
        status = cx.report(Error::new(format_args!("{}: Not found in archive", show(name))))?;
    }
    Ok(status)
}

fn pattern(name: &[u8], options: &Options) -> Glob {
    let (name, mut literal) = (name.strip_suffix(b"/").unwrap_or(name), Vec::new());
    glob::escape(&mut literal, name);
    Glob::new(if options.has("wildcards") { name } else { &literal })
}

/// An archive's name, without its directory and suffix.
fn stem(file: &[u8]) -> Result<&[u8]> {
    let stem =
        [&b".tar"[..], b".tar.gz", b".tgz"].iter().find_map(|it| path::base_name(file).strip_suffix(*it));
    stem.filter(|it| !it.is_empty())
        .ok_or_else(|| Error::new("Cannot deduce top-level directory name; use --one-top-level=DIR"))
}

/// Puts a name in the top-level directory, unless it is there already.
fn under<'a>(top: Option<&[u8]>, name: &'a [u8]) -> Cow<'a, [u8]> {
    let top = top.filter(|top| !path::is_within(name.strip_prefix(b"./").unwrap_or(name), top));
    top.map_or(name.into(), |top| [top, name].join(&b'/').into())
}

fn without_components(name: &[u8], count: usize) -> Option<&[u8]> {
    let first = path::components(name).nth(count)?;
    Some(&name[first.as_ptr().addr() - name.as_ptr().addr()..])
}

fn unpack(
    cx: &Context,
    options: &Options,
    target: &mut Target,
    entry: &mut Entry<Metered>,
    [name, link]: [&[u8]; 2],
    strip: usize,
    top: Option<&[u8]>,
) -> Result<()> {
    let file = metadata(entry);
    let exact = options.last_of(&["p", "no-same-permissions"]) == Some("p");
    let mode = file.mode & if exact { 0o1777 } else { 0o777 & !cx.fs.umask };
    let attributes = Attributes { mode, modified: (!options.has("m")).then_some(file.modified) };
    if file.is_dir() || name.ends_with(b"/") {
        return target.directory(cx, name, attributes);
    }
    match options.last_of(&["k", "overwrite", "skip-old-files"]) {
        None | Some("overwrite") => {}
        _ if cx.fs.lookup_link(&target.place(cx, name)?).is_err() => {}
        Some("k") => fail!("{}: Cannot open: File exists", show(name)),
        Some(_) => return Ok(()),
    }
    match file.kind {
        Kind::Symlink => target.symlink(cx, name, link),
        Kind::File if entry.header().entry_type() == EntryType::Link => {
            target.hard_link(cx, name, &under(top, without_components(link, strip).unwrap_or(link)))
        }
        Kind::File => target.file(cx, name, attributes, entry),
        _ => fail!("{}: Cannot mknod: Operation not permitted", show(name)),
    }
}

fn metadata(entry: &Entry<Metered>) -> Metadata {
    let header = entry.header();
    let kind = match header.entry_type() {
        EntryType::Directory => Kind::Directory,
        EntryType::Symlink => Kind::Symlink,
        EntryType::Char | EntryType::Block => Kind::Device,
        EntryType::Fifo => Kind::Other,
        _ => Kind::File,
    };
    let modified = UNIX_EPOCH + Duration::from_secs(header.mtime().unwrap_or(0).min(1 << 37));
    let (mode, size) = (header.mode().unwrap_or(0o644) & 0o7777, entry.size());
    Metadata { kind, mode, size, links: 1, modified, accessed: modified, system: false, device: 0, inode: 0 }
}

/// A line of the long listing. The column of owner and size only ever widens.
fn describe(cx: &Context, entry: &Entry<Metered>, [name, link]: [&[u8]; 2], width: &mut usize) -> Vec<u8> {
    let (header, file) = (entry.header(), metadata(entry));
    let [user, group] = [(header.username_bytes(), header.uid()), (header.groupname_bytes(), header.gid())]
        .map(|(name, id)| {
            name.filter(|it| !it.is_empty()).map_or_else(|| id.unwrap_or(0).to_string(), |it| show(it).into())
        });
    let (owner, size, mut mode) = (format!("{user}/{group}"), file.size.to_string(), file.mode_text());
    *width = (*width).max(owner.len() + 1 + size.len());
    let arrow: &[u8] = match header.entry_type() {
        EntryType::Symlink => b" -> ",
        EntryType::Link => {
            mode.replace_range(..1, "h");
            b" link to "
        }
        _ => b"",
    };
    let time = moment(file.modified, &zone(cx)).strftime("%F %R").to_string();
    let start = format!("{mode} {owner}{size:>0$} {time} ", *width - owner.len());
    [start.as_bytes(), name, arrow, link].concat()
}

impl Read for Metered<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(into)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a member's header is larger than 1 MiB"))?);
        Ok(count)
    }
}
