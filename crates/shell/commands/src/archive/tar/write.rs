//! Making an archive, in GNU's format.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use strands_shell_kit::text::{apply_mode, show};
use strands_shell_kit::vfs::{Kind, Metadata, Open, path};
use strands_shell_kit::{About, Context, Follow, Options, Result, Step, Visit, Walk, Writer, fail};
use tar::{Archive, EntryType, Header};

use super::Selection;
use super::transform::{Role, Transform};
use crate::archive::remove_packed;
use crate::system::date::{moment, parse_date, zone};
use crate::text::records::output;

const BLOCK: u64 = 512;
const RECORD: u64 = 20 * BLOCK;

struct Packer<'a> {
    options: &'a Options<'a>,
    transform: &'a Transform,
    out: &'a mut dyn Write,
    written: u64,
    archive: Option<Metadata>,
    /// The first name of each file that has several.
    linked: HashMap<(u64, u64), Vec<u8>>,
    time: Option<i64>,
    /// The paths to remove once the archive is whole.
    packed: &'a mut Vec<Vec<u8>>,
}

pub(super) fn create(cx: &mut Context, options: &Options, selection: &Selection) -> Result<i32> {
    if selection.names.is_empty() && !options.has("T") {
        fail!("Cowardly refusing to create an empty archive");
    }
    let file = options.value("f").unwrap_or(b"-");
    let compressed = options.has("z") || options.has("a") && file.ends_with(b"gz");
    if options.has("a") && [&b"bz2"[..], b"xz", b"zst"].iter().any(|suffix| file.ends_with(suffix)) {
        fail!("{}: only gzip compression is available", show(file));
    }
    if options.value("mode").is_some_and(|mode| apply_mode(mode, 0, false, 0).is_none()) {
        fail!("Invalid mode given on option");
    }
    let time = options.value("mtime").map(|text| {
        let parsed = parse_date(&show(text), &moment(SystemTime::now(), &zone(cx)));
        parsed.map_or_else(
            || fail!("invalid date '{}'", show(text)),
            |it| Result::<i64>::Ok(it.timestamp().as_second()),
        )
    });
    let time = time.transpose()?;
    let (mut out, written) = match options.has("r") {
        true if compressed || file == b"-" => fail!("Cannot update compressed archives or streams"),
        true => open_at_end(cx, file)?,
        false => (output(cx, Some(file))?, 0),
    };
    let (archive, mut packed) = (out.stream().metadata(), Vec::new());
    let mut pack = |out: &mut dyn Write| {
        Packer {
            options,
            transform: &selection.transform,
            out,
            written,
            archive,
            linked: HashMap::new(),
            time,
            packed: &mut packed,
        }
        .pack(cx, selection)
    };
    let status = if compressed {
        let mut encoder = GzEncoder::new(&mut out, Compression::default());
        let status = pack(&mut encoder)?;
        encoder.finish().map(|_| status)?
    } else {
        pack(&mut out)?
    };
    out.flush()?;
    Ok(status.max(remove_packed(cx, &packed)?))
}

/// Opens an archive just after its last member.
fn open_at_end(cx: &Context, file: &[u8]) -> Result<(Writer, u64)> {
    let (out, mut end) = (cx.create(file, Open::ReadWrite).about(file)?, 0);
    for entry in Archive::new(cx.open(file)?).entries()?.raw(true) {
        let entry = entry.about(file)?;
        end = entry.raw_file_position().saturating_add(entry.size().div_ceil(BLOCK).saturating_mul(BLOCK));
    }
    out.stream().seek(end);
    Ok((out, end))
}

impl Packer<'_> {
    fn pack(&mut self, cx: &mut Context, selection: &Selection) -> Result<i32> {
        let follow = if self.options.has("h") { Follow::Always } else { Follow::Never };
        let mut status = 0;
        for (directory, given) in &selection.names {
            let start = path::join(directory, given);
            let unsafe_part = given.windows(3).rposition(|it| it == b"../").map_or(0, |at| at + 3);
            let unsafe_part =
                unsafe_part + given[unsafe_part..].iter().take_while(|&&byte| byte == b'/').count();
            if unsafe_part > 0 {
                cx.warn(format_args!(
                    "Removing leading `{}' from member names",
                    show(&given[..unsafe_part])
                ))?;
            }
            let mut walk = Walk::new(cx.fs, cx.budget, &start, follow);
            walk.stays_in_bind = self.options.has("one-file-system");
            while let Some(step) = walk.step()? {
                let outcome = match step {
                    Step::Enter(visit) => {
                        let shown = &visit.path[start.len() - given.len()..];
                        let excluded = selection.excludes(shown);
                        let outcome =
                            if excluded { Ok(()) } else { self.member(cx, &visit, shown, unsafe_part)? };
                        if excluded || self.options.has("no-recursion") {
                            walk.prune();
                        }
                        outcome
                    }
                    Step::Leave(_) => Ok(()),
                    Step::Failed { path, error } => {
                        Err(error).context(|| format!("{}: Cannot stat", show(path)))
                    }
                };
                if let Err(error) = outcome {
                    let failure = cx.report(error)?;
                    status = if self.options.has("ignore-failed-read") { 0 } else { failure };
                }
            }
        }
        self.zeros((self.written + 2 * BLOCK).next_multiple_of(RECORD) - self.written).map(|()| status)
    }

    /// The outer error spoils the archive. The inner one only leaves this member out.
    fn member(
        &mut self,
        cx: &mut Context,
        visit: &Visit,
        shown: &[u8],
        unsafe_part: usize,
    ) -> Result<Result<()>> {
        let file = visit.node.metadata(cx.fs)?;
        let slash: &[u8] = if file.is_dir() && !shown.ends_with(b"/") { b"/" } else { b"" };
        let name =
            if shown.len() == unsafe_part { b"./".to_vec() } else { [&shown[unsafe_part..], slash].concat() };
        let first_name = self.linked.get(&(file.device, file.inode)).cloned();
        let (kind, link, mut content) = match (visit.kind, first_name) {
            _ if self.archive.is_some_and(|it| it.is_same_file(&file)) => {
                return cx.warn(format_args!("{}: file is the archive; not dumped", show(shown))).map(Ok);
            }
            (Kind::Directory, _) => (EntryType::Directory, Vec::new(), None),
            (Kind::Symlink, _) => (
                EntryType::Symlink,
                self.transform.apply(&visit.node.read_link(cx.fs)?, Role::SymlinkTarget, cx.budget)?,
                None,
            ),
            (Kind::File, Some(first)) => {
                (EntryType::Link, self.transform.apply(&first, Role::HardLinkTarget, cx.budget)?, None)
            }
            (Kind::File, None) => match cx.open_node(visit.node) {
                Ok(input) => (EntryType::Regular, Vec::new(), Some(input)),
                Err(error) => return Ok(Err(error).context(|| format!("{}: Cannot open", show(shown)))),
            },
            _ => return cx.warn(format_args!("{}: special file ignored", show(shown))).map(Ok),
        };
        if self.options.has("remove-files") {
            cx.budget.fits(self.packed.len() * 256)?;
            self.packed.push(visit.path.to_vec());
        }
        if kind == EntryType::Regular && file.links > 1 {
            self.linked.insert((file.device, file.inode), name.clone());
        }
        let name =
            Some(self.transform.apply(&name, Role::Member, cx.budget)?).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| [b".", slash].concat());
        let line =
            if self.options.has("show-transformed-names") { name.clone() } else { [shown, slash].concat() };
        match (self.options.has("v"), self.options.value("f").unwrap_or(b"-")) {
            (true, b"-") => cx.stderr().line(&line)?,
            (true, _) => cx.out.line(&line)?,
            _ => {}
        }
        for (kind, text) in [(EntryType::GNULongLink, &link), (EntryType::GNULongName, &name)] {
            if text.len() > 100 {
                self.entry(
                    kind,
                    [b"././@LongLink", b""],
                    &Metadata { size: text.len() as u64 + 1, ..file },
                    &mut &text[..],
                )?;
            }
        }
        match &mut content {
            Some(input) => self.entry(kind, [&name, &link], &file, input),
            None => self.entry(kind, [&name, &link], &Metadata { size: 0, ..file }, &mut io::empty()),
        }
        .map(Ok)
    }

    /// Writes a header and exactly the size that it states, even if the file has changed.
    fn entry(
        &mut self,
        kind: EntryType,
        [name, link]: [&[u8]; 2],
        file: &Metadata,
        content: &mut dyn io::BufRead,
    ) -> Result<()> {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (field, text) in [(&mut fields.name, name), (&mut fields.linkname, link)] {
            field.iter_mut().zip(text).for_each(|(to, &from)| *to = from);
        }
        let [(user, user_name), (group, group_name)] = ["owner", "group"].map(|option| {
            let given = self.options.value(option).map_or(file.owner().into(), show);
            let id = given.rsplit(':').next().and_then(|it| it.parse::<u32>().ok());
            let name = given
                .split(':')
                .next()
                .filter(|it| it.parse::<u32>().is_err())
                .unwrap_or(if id == Some(0) { "root" } else { "" });
            let id = id.unwrap_or(if name == "root" { 0 } else { 1000 });
            (id, if self.options.has("numeric-owner") { String::new() } else { name.to_owned() })
        });
        header.set_uid(user.into());
        header.set_gid(group.into());
        header.set_username(&user_name)?;
        header.set_groupname(&group_name)?;
        header.set_entry_type(kind);
        let mode = self.options.value("mode").map(|mode| apply_mode(mode, file.mode, file.is_dir(), 0));
        header.set_mode(mode.flatten().unwrap_or(file.mode));
        header.set_size(file.size);
        let modified = file.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        header.set_mtime(self.time.map_or(modified, |time| time.max(0) as u64));
        header.set_cksum();
        self.out.write_all(header.as_bytes())?;
        let (mut content, end) =
            (content.take(file.size), self.written + BLOCK + file.size.next_multiple_of(BLOCK));
        self.written += BLOCK;
        while let block @ [_, ..] = io::BufRead::fill_buf(&mut content)? {
            let length = block.len();
            self.out.write_all(block)?;
            io::BufRead::consume(&mut content, length);
            self.written += length as u64;
        }
        self.zeros(end - self.written)
    }

    fn zeros(&mut self, count: u64) -> Result<()> {
        self.written += io::copy(&mut io::repeat(0).take(count), self.out)?;
        Ok(())
    }
}
