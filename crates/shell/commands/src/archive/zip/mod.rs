//! `zip` and `unzip`, as in Info-ZIP.

mod format;

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use format::Member;
use strands_shell_kit::glob::Glob;
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, Open, path};
use strands_shell_kit::{
    About, Bytes, Context, Error, Follow, Options, Result, Step, Stream, Walk, Writer, fail,
};

use super::gzip::level;
use super::remove_packed;
use super::target::{Attributes, Target, drain};
use crate::files::place::create_with_mode;
use crate::system::date::zone;
use crate::text::records::records;

// No extra fields are ever stored, which is what `-X` asks for.
const ZIP: &str = "0 1 2 3 4 5 6 7 8 9 @ d,delete D,no-dir-entries i,include j,junk-paths q,quiet r,recurse-paths \
    x,exclude X,no-extra y,symlinks m,move u,update";

/// The operands after the archive's name: plain ones, and the lists that follow `-i` and `-x`.
struct Names<'a> {
    plain: Vec<&'a [u8]>,
    included: Vec<Glob>,
    excluded: Vec<Glob>,
}

impl<'a> Names<'a> {
    fn new(options: &Options<'a>) -> Self {
        let mut names = Self { plain: Vec::new(), included: Vec::new(), excluded: Vec::new() };
        for (index, &operand) in options.operands.iter().enumerate().skip(1) {
            match options.flags.iter().rfind(|flag| flag.position <= index).map(|flag| flag.name) {
                Some("i") => names.included.push(Glob::new(operand.strip_prefix(b"./").unwrap_or(operand))),
                Some("x") => names.excluded.push(Glob::new(operand.strip_prefix(b"./").unwrap_or(operand))),
                _ => names.plain.push(operand),
            }
        }
        names
    }

    fn allow(&self, name: &[u8]) -> bool {
        let any = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(name));
        (self.included.is_empty() || any(&self.included)) && !any(&self.excluded)
    }
}

pub(crate) fn zip(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, ZIP)?;
    let Some(&given) = options.operands.first() else { fail!("missing the archive's name") };
    let file =
        [given, if given == b"-" || path::base_name(given).contains(&b'.') { b"" } else { b".zip" }].concat();
    let old = cx.fs.metadata(&file).ok().filter(|_| file != b"-");
    let archive = old.map(|_| cx.open(&file)?.read_all()).transpose().about(&file)?;
    let mut members = archive
        .as_ref()
        .map_or(Ok(Vec::new()), format::parse)
        .about(&file)
        .map_err(|it| it.with_status(3))?;
    let list = if options.has("@") { cx.stdin().read_all()? } else { Bytes::new() };
    let mut names = Names::new(&options);
    cx.budget.fits(list.len() * size_of::<&[u8]>())?;
    names.plain.extend(records(&list, b'\n'));
    let quiet = options.has("q") || file == b"-";
    let (mut changed, mut lease) = (false, cx.budget.lease());

    if options.has("d") {
        let globs: Vec<_> = names.plain.drain(..).map(Glob::new).collect();
        for member in members.extract_if(.., |member| globs.iter().any(|glob| glob.matches(&member.name))) {
            changed = true;
            if !quiet {
                writeln!(cx.out, "deleting: {}", show(&member.name))?;
            }
        }
    }
    let mut places: HashMap<_, _> =
        members.iter().enumerate().map(|(index, it)| (it.name.clone(), index)).collect();
    let (zone, mut status, mut moved) = (zone(cx), 0, Vec::new());
    for start in &names.plain {
        let mut walk =
            Walk::new(cx.fs, cx.budget, start, if options.has("y") { Follow::Never } else { Follow::Always });
        while let Some(step) = walk.step()? {
            match step {
                Step::Leave(_) => {}
                Step::Failed { path, error } => cx.warn(format_args!("warning: {}: {error}", show(path)))?,
                Step::Enter(visit) => {
                    let (source, name) =
                        (visit.node.metadata(cx.fs)?, member_name(visit.path, visit.kind, &options));
                    // The archive keeps times to two seconds.
                    let stored = places.get(&name).and_then(|&place| members[place].modified(&zone));
                    let is_wanted = !options.has("u")
                        || stored.is_none_or(|time| source.modified >= time + Duration::from_secs(2));
                    if !name.is_empty()
                        && is_wanted
                        && names.allow(&name)
                        && !old.is_some_and(|it| it.is_same_file(&source))
                    {
                        let content = match visit.kind {
                            Kind::Directory => Ok(Bytes::new()),
                            Kind::Symlink => Ok(visit.node.read_link(cx.fs)?.into()),
                            _ => cx.open_node(visit.node).and_then(|mut input| input.read_all()),
                        };
                        match content.about(visit.path) {
                            Err(error) => status = cx.report(error.with_status(18))?,
                            Ok(content) => {
                                let member =
                                    Member::pack(name, &source, content, level(&options), &zone, cx.budget)?;
                                lease.grow(
                                    member.packed.len() + 2 * member.name.len() + 2 * size_of::<Member>(),
                                )?;
                                let place = *places.entry(member.name.clone()).or_insert(members.len());
                                if !quiet {
                                    announce(
                                        cx,
                                        &member,
                                        if place < members.len() { "updating" } else { "  adding" },
                                    )?;
                                }
                                members.splice(place..members.len().min(place + 1), [member]);
                                changed = true;
                                moved.extend(options.has("m").then(|| visit.path.to_vec()));
                            }
                        }
                    }
                }
            }
            if !options.has("r") {
                break;
            }
        }
    }
    if !changed {
        return Err(Error::new(format_args!("error: Nothing to do! ({})", show(&file))).with_status(12));
    }
    save(cx, &members, &file, old.map(|it| it.mode)).about(&file)?;
    Ok(status.max(remove_packed(cx, &moved)?))
}

/// Empty for what is not to be stored.
fn member_name(at: &[u8], kind: Kind, options: &Options) -> Vec<u8> {
    let name = path::components(at).filter(|it| *it != b".").collect::<Vec<_>>().join(&b'/');
    match kind {
        Kind::Directory if name.is_empty() || options.last_of(&["D", "j"]).is_some() => Vec::new(),
        Kind::Directory => [&name[..], b"/"].concat(),
        _ if options.has("j") => path::base_name(at).to_vec(),
        _ => name,
    }
}

fn announce(cx: &mut Context, member: &Member, verb: &str) -> Result<()> {
    let saved = 100.0 * (member.size as f64 - member.packed.len() as f64) / member.size.max(1) as f64;
    writeln!(
        cx.out,
        "{verb}: {} ({} {saved:.0}%)",
        show(&member.name),
        if member.is_stored() { "stored" } else { "deflated" }
    )
}

/// An old archive stays until the new one is whole.
fn save(cx: &mut Context, members: &[Member], file: &[u8], old_mode: Option<u32>) -> Result<()> {
    match old_mode {
        _ if file == b"-" => format::write(members, &mut cx.out),
        None => format::write(members, &mut cx.create(file, Open::Write)?),
        Some(mode) => {
            let temporary =
                path::join(path::parent(file), format!(".zip{:016x}", fastrand::u64(..)).as_bytes());
            let written = format::write(members, &mut create_with_mode(cx, &temporary, mode)?);
            written
                .and_then(|()| Ok(cx.fs.rename(&temporary, file)?))
                .inspect_err(|_| _ = cx.fs.remove_file(&temporary))
        }
    }
}

pub(crate) fn unzip(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "1 c d= j l n o p q t x Z")?;
    let Some(&given) = options.operands.first() else { fail!("missing the archive's name") };
    if options.has("Z") != options.has("1") {
        fail!("of zipinfo's formats, only -Z1 is available");
    }
    let suffixed = [given, b".zip"].concat();
    let file = if !cx.fs.metadata(given).is_ok_and(|it| it.is_file()) && cx.fs.lookup(&suffixed).is_ok() {
        &suffixed
    } else {
        given
    };
    let members = cx.open(file).and_then(|mut input| format::parse(&input.read_all()?));
    let mut members = members.about(file).map_err(|error| error.with_status(9))?;
    let mut names = Names::new(&options);
    names.included = names.plain.iter().map(|name| Glob::new(name)).collect();
    members.retain(|member| names.allow(&member.name));
    let quiet = options.flags.iter().filter(|flag| flag.name == "q").count()
        + 2 * usize::from(options.last_of(&["p", "Z"]).is_some());
    if quiet == 0 {
        writeln!(cx.out, "Archive:  {}", show(file))?;
    }
    let mut status = match options.last_of(&["c", "l", "p", "t", "Z"]) {
        Some("l") => list(cx, &members, quiet < 2).map(|()| 0)?,
        Some("Z") => members.iter().try_for_each(|member| cx.out.line(&member.name)).map(|()| 0)?,
        Some("c" | "p") => each(cx, &members, |cx, member| {
            if quiet == 0 {
                writeln!(cx.out, "{}", progress(member, &member.name))?;
            }
            drain(&mut member.open()?, &mut cx.out).about(&member.name)?;
            cx.out.write(if quiet == 0 { b"\n" } else { b"" })
        })?,
        Some(_) => {
            let status = each(cx, &members, |cx, member| {
                drain(&mut member.open()?, &mut Writer::new(Stream::null(), cx.budget))
                    .about(&member.name)?;
                if quiet == 0 {
                    writeln!(cx.out, "    testing: {:22}   OK", show(&member.name))
                } else {
                    Ok(())
                }
            })?;
            if status == 0 && quiet < 2 {
                writeln!(cx.out, "No errors detected in compressed data of {}.", show(file))?;
            }
            status
        }
        None => {
            let directory = options.value("d").unwrap_or_default();
            cx.fs.create_dir_all(&path::join(directory, b".")).about(directory)?;
            let mut target = Target::new(cx, directory)?;
            let status = each(cx, &members, |cx, member| unpack(cx, &options, &mut target, member))?;
            target.finish(cx).map(|()| status)?
        }
    };
    for (name, glob) in names.plain.iter().zip(&names.included) {
        if !members.iter().any(|member| glob.matches(&member.name)) {
            status =
                cx.report(Error::new(format_args!("filename not matched:  {}", show(name))).with_status(11))?;
        }
    }
    Ok(status)
}

fn each(
    cx: &mut Context,
    members: &[Member],
    mut job: impl FnMut(&mut Context, &Member) -> Result<()>,
) -> Result<i32> {
    members.iter().try_fold(0, |status, member| {
        cx.budget.check()?;
        job(cx, member).map(|()| status).or_else(|error| cx.report(error))
    })
}

fn list(cx: &mut Context, members: &[Member], framed: bool) -> Result<()> {
    if framed {
        cx.out.line(b"  Length      Date    Time    Name\n---------  ---------- -----   ----")?;
    }
    for member in members {
        writeln!(
            cx.out,
            "{:9}  {}   {}",
            member.size,
            member.local_time().strftime("%F %R"),
            show(&member.name)
        )?;
    }
    if framed {
        let (total, count) = (members.iter().map(|it| it.size as u128).sum::<u128>(), members.len());
        writeln!(
            cx.out,
            "---------{:21}-------\n{total:9}{:21}{count} file{}",
            "",
            "",
            if count == 1 { "" } else { "s" }
        )?;
    }
    Ok(())
}

fn unpack(cx: &mut Context, options: &Options, target: &mut Target, member: &Member) -> Result<()> {
    let is_dir = member.name.ends_with(b"/");
    let name = if options.has("j") { path::base_name(&member.name) } else { &member.name };
    let mode = Some(member.mode & 0o777)
        .filter(|&mode| mode != 0)
        .unwrap_or(if is_dir { 0o777 } else { 0o666 } & !cx.fs.umask);
    let attributes = Attributes { mode, modified: member.modified(&zone(cx)) };
    let shown = path::join(options.value("d").unwrap_or_default(), name);
    let exists = cx.fs.lookup_link(&target.place(cx, name)?).is_ok();
    if is_dir && (exists || options.has("j")) || exists && options.last_of(&["n", "o"]) == Some("n") {
        return Ok(());
    } else if exists && !options.has("o") {
        fail!("{} already exists; use -o to replace it", show(&shown));
    }
    let line = if is_dir {
        target.directory(cx, name, attributes)?;
        format!("   creating: {}", show(&shown))
    } else if member.is_symlink() {
        let mut link = Vec::new();
        member.open().about(name)?.take(4096).read_to_end(&mut link).about(name)?;
        target.symlink(cx, name, &link)?;
        format!("    linking: {:22}  -> {} ", show(&shown), show(&link))
    } else {
        target.file(cx, name, attributes, &mut member.open().about(name)?)?;
        progress(member, &shown)
    };
    if options.has("q") { Ok(()) } else { cx.out.line(line.as_bytes()) }
}

fn progress(member: &Member, name: &[u8]) -> String {
    format!("{}: {:22}  ", if member.is_stored() { " extracting" } else { "  inflating" }, show(name))
}
