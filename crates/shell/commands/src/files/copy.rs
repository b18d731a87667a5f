//! `cp`, `mv`, `ln` and `install`

use std::collections::HashMap;

use strands_shell_kit::text::{apply_mode, show};
use strands_shell_kit::vfs::{self, Kind, Metadata, Open, path};
use strands_shell_kit::{About, Context, Error, Follow, Options, Result, Step, Visit, Walk, fail};

use super::create::make_parents;
use super::paths::{Missing, relative, resolve};
use super::place::{announce, back_up, confirm, create_with_mode, each_pair, may_replace};
use crate::text::records::pour;

const CP: &str = "a,archive b backup? d f,force H i,interactive l,link L,dereference n,no-clobber no-preserve= \
    p P,no-dereference parents preserve? r,R,recursive remove-destination s,symbolic-link S,suffix= \
    t,target-directory= T,no-target-directory u update? v,verbose reflink? sparse= x,one-file-system";

struct Copier<'a> {
    options: &'a Options<'a>,
    recursive: bool,
    keep_mode: bool,
    keep_times: bool,
    /// The first copy of each file that has several names, if links are preserved.
    linked: Option<HashMap<(u64, u64), Vec<u8>>>,
}

pub(crate) fn cp(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, CP)?;
    // Where a copy may or may not share blocks or have holes, its content is the same.
    if options
        .flags
        .iter()
        .any(|flag| flag.name == "reflink" && !matches!(flag.value, Some(b"auto" | b"never")))
    {
        fail!("failed to clone: Operation not supported; use --reflink=auto");
    }
    if let Some(other) = options.value("sparse").filter(|it| !matches!(*it, b"auto" | b"always" | b"never")) {
        fail!("invalid argument '{}' for '--sparse'", show(other));
    }
    let recursive = options.last_of(&["a", "r"]).is_some();
    let follow = match options.last_of(&["a", "d", "H", "L", "P"]) {
        Some("L") => Follow::Always,
        Some("H") => Follow::Start,
        None if !recursive => Follow::Start,
        _ => Follow::Never,
    };
    let mut copier = Copier {
        options: &options,
        recursive,
        keep_mode: preserves(&options, "mode")?,
        keep_times: preserves(&options, "timestamps")?,
        linked: (options.has("d") || preserves(&options, "links")?).then(HashMap::new),
    };
    let fs = cx.fs;
    each_pair(
        cx,
        &options,
        |target| is_dir(fs, target),
        |cx, from, to| copier.copy_tree(cx, from, to, follow),
    )
}

fn is_dir(fs: &vfs::Vfs, path: &[u8]) -> bool {
    fs.metadata(path).is_ok_and(|it| it.is_dir())
}

fn preserves(options: &Options, attribute: &str) -> Result<bool> {
    let mut preserved = false;
    for flag in &options.flags {
        let list = match flag.name {
            "a" => b"all",
            "p" | "preserve" | "no-preserve" => flag.value.unwrap_or(b"mode,timestamps"),
            _ => continue,
        };
        for word in show(list).split(',') {
            if !["all", "mode", "timestamps", "links", "ownership", "xattr", "context"].contains(&word) {
                fail!("invalid argument '{word}' for '--preserve'");
            }
            preserved =
                if word == attribute || word == "all" { flag.name != "no-preserve" } else { preserved };
        }
    }
    Ok(preserved)
}

impl Copier<'_> {
    fn copy_tree(&mut self, cx: &mut Context, from: &[u8], to: &[u8], follow: Follow) -> Result<i32> {
        let top = if follow == Follow::Never { cx.fs.symlink_metadata(from) } else { cx.fs.metadata(from) };
        if top.cannot("stat", from)?.is_dir() && !self.recursive {
            fail!("-r not specified; omitting directory '{}'", show(from));
        }
        if self.options.has("parents") {
            cx.fs.create_dir_all(path::parent(to)).cannot("make directory", path::parent(to))?;
        }
        let (mut walk, mut status) = (Walk::new(cx.fs, cx.budget, from, follow), 0);
        walk.stays_in_bind = self.options.has("x");
        // The copy's root, and for each open directory whether its copy is new, or `None` if it has none.
        let (mut root, mut made) = (None::<Metadata>, Vec::new());
        let destination = |visit: &Visit| match &visit.path[from.len()..] {
            [] => to.to_vec(),
            below => path::join(to, below.strip_prefix(b"/").unwrap_or(below)),
        };
        while let Some(step) = walk.step()? {
            let outcome = match step {
                Step::Failed { path, error } => Err(error).cannot("access", path),
                Step::Enter(visit) if visit.kind == Kind::Directory => {
                    let source = visit.node.metadata(cx.fs)?;
                    let outcome = match root.is_some_and(|root| root.is_same_file(&source)) {
                        true => Err(into_itself(from, to)),
                        false => self.copy_directory(cx, &source, visit.path, &destination(&visit)),
                    };
                    root = root.or_else(|| cx.fs.metadata(to).ok());
                    made.push(outcome.as_ref().ok().copied());
                    outcome.map(drop).inspect_err(|_| walk.prune())
                }
                Step::Enter(visit) => {
                    self.copy_file(cx, &visit, &destination(&visit), made.last() == Some(&Some(true)))
                }
                Step::Leave(visit) => made.pop().flatten().map_or(Ok(()), |new| {
                    let (source, to) = (visit.node.metadata(cx.fs)?, destination(&visit));
                    if new && source.mode & 0o700 != 0o700 {
                        cx.fs.set_mode(&to, source.mode & !cx.fs.umask).about(&to)?;
                    }
                    self.preserve(cx, &source, &to)
                }),
            };
            status |= outcome.map(|()| 0).or_else(|error| cx.report(error))?;
        }
        Ok(status)
    }

    /// Tells whether the directory is new.
    fn copy_directory(&self, cx: &mut Context, source: &Metadata, from: &[u8], to: &[u8]) -> Result<bool> {
        match cx.fs.metadata(to) {
            Ok(old) if old.is_same_file(source) => Err(same_file(from, to)),
            Ok(old) if old.is_dir() => Ok(false),
            Ok(_) => fail!("cannot overwrite non-directory '{}' with directory '{}'", show(to), show(from)),
            Err(_) => {
                let mut fs = cx.fs.clone();
                fs.umask = (fs.umask | !source.mode) & 0o077;
                fs.create_dir(to).cannot("create directory", to)?;
                announce(cx, self.options, "", from, to, None).map(|()| true)
            }
        }
    }

    fn copy_file(
        &mut self,
        cx: &mut Context,
        visit: &Visit,
        to: &[u8],
        in_new_directory: bool,
    ) -> Result<()> {
        let (options, from, source) = (self.options, visit.path, visit.node.metadata(cx.fs)?);
        let first_copy = self.linked.as_ref().and_then(|it| it.get(&(source.device, source.inode))).cloned();
        let links = source.is_symlink() || first_copy.is_some() || options.last_of(&["l", "s"]).is_some();
        // Opened first, so that a source that cannot be read does not cost the destination.
        let input = (!links).then(|| cx.open_node(visit.node)).transpose().context(|| unreadable(from))?;
        let (mut backup, mut exists) = (None, false);
        if !in_new_directory && let Ok(name) = cx.fs.symlink_metadata(to) {
            let old = if links { name } else { cx.fs.metadata(to).unwrap_or(name) };
            if old.is_same_file(&source)
                || source.is_symlink() && cx.fs.metadata(from).is_ok_and(|it| it.is_same_file(&name))
            {
                return Err(same_file(from, to));
            } else if old.is_dir() {
                fail!("cannot overwrite directory '{}' with non-directory", show(to));
            } else if !may_replace(cx, options, &source, &old, to)? {
                return Ok(());
            }
            backup = back_up(cx, options, to)?;
            let forced = options.has("f") && (links || cx.fs.access(to, vfs::Access::Write).is_err());
            let replaces = source.is_symlink() || first_copy.is_some() || options.has("remove-destination");
            if backup.is_none() && (forced || replaces) {
                cx.fs.remove_file(to).cannot("remove", to)?;
            } else if backup.is_none() && old.is_symlink() && !links {
                fail!("not writing through dangling symlink '{}'", show(to));
            } else {
                exists = backup.is_none();
            }
        }
        announce(cx, options, "", from, to, backup)?;
        let Some(mut input) = input else {
            return match first_copy {
                _ if options.has("s") => cx.fs.symlink(from, to),
                _ if source.is_symlink() => cx.fs.symlink(&visit.node.read_link(cx.fs)?, to),
                Some(first) => cx.fs.hard_link(&first, to),
                None => cx.fs.hard_link(&cx.fs.canonicalize(from)?, to),
            }
            .cannot("create link", to);
        };
        let out = match exists {
            true => cx.create(to, Open::Write),
            false => create_with_mode(cx, to, source.mode & 0o777 & !cx.fs.umask),
        };
        let mut out = out.cannot("create regular file", to)?;
        pour(&mut input, &mut out).and_then(|()| out.flush()).about(to)?;
        if let Some(linked) = self.linked.as_mut().filter(|_| source.links > 1) {
            linked.insert((source.device, source.inode), to.to_vec());
        }
        if out.stream().metadata().is_some() { self.preserve(cx, &source, to) } else { Ok(()) }
    }

    fn preserve(&self, cx: &Context, source: &Metadata, to: &[u8]) -> Result<()> {
        if self.keep_times {
            cx.fs
                .set_times(to, Some(source.accessed), Some(source.modified))
                .cannot("preserve times for", to)?;
        }
        if self.keep_mode {
            cx.fs.set_mode(to, source.mode).cannot("preserve permissions for", to)?;
        }
        Ok(())
    }
}

fn unreadable(path: &[u8]) -> String {
    format!("cannot open '{}' for reading", show(path))
}

fn same_file(from: &[u8], to: &[u8]) -> Error {
    Error::new(format_args!("'{}' and '{}' are the same file", show(from), show(to)))
}

fn into_itself(from: &[u8], to: &[u8]) -> Error {
    Error::new(format_args!("cannot copy a directory, '{}', into itself, '{}'", show(from), show(to)))
}

pub(crate) fn mv(cx: &mut Context) -> Result<i32> {
    let list = "b backup? f,force i,interactive n,no-clobber S,suffix= t,target-directory= T,no-target-directory \
        u update? v,verbose";
    let (options, fs) = (Options::parse(cx.args, list)?, cx.fs);
    let move_one = |cx: &mut Context, from: &[u8], to: &[u8]| {
        let (source, mut backup) = (fs.symlink_metadata(from).cannot("stat", from)?, None);
        if let Ok(old) = fs.symlink_metadata(to) {
            if old.is_same_file(&source) || fs.metadata(from).is_ok_and(|it| it.is_same_file(&old)) {
                return Err(same_file(from, to));
            } else if !may_replace(cx, &options, &source, &old, to)? {
                return Ok(0);
            }
            backup = back_up(cx, &options, to)?;
        }
        match fs.rename(from, to) {
            Err(vfs::Error::Invalid) if source.is_dir() => {
                fail!("cannot move '{}' to a subdirectory of itself, '{}'", show(from), show(to))
            }
            outcome => outcome.context(|| format!("cannot move '{}' to '{}'", show(from), show(to)))?,
        }
        announce(cx, &options, "renamed ", from, to, backup).map(|()| 0)
    };
    each_pair(cx, &options, |target| is_dir(fs, target), move_one)
}

pub(crate) fn ln(cx: &mut Context) -> Result<i32> {
    let list = "b backup? f,force i,interactive L,logical n,no-dereference P,physical r,relative s,symbolic \
        S,suffix= t,target-directory= T,no-target-directory v,verbose";
    let (mut options, fs) = (Options::parse(cx.args, list)?, cx.fs);
    if options.operands.len() == 1 && options.last_of(&["t", "T"]).is_none() {
        options.operands.push(b".");
    }
    let symbolic = options.has("s");
    if options.has("r") && !symbolic {
        fail!("cannot do --relative without --symbolic");
    }
    let is_directory =
        |target: &[u8]| is_dir(fs, target) && !(options.has("n") && fs.read_link(target).is_ok());
    each_pair(cx, &options, is_directory, |cx, given, to| {
        let from = if options.has("r") {
            relative(&resolve(fs, given, Missing::Any)?, &resolve(fs, path::parent(to), Missing::Any)?)
        } else if !symbolic && options.last_of(&["L", "P"]) == Some("L") {
            fs.canonicalize(given).cannot("access", given)?
        } else {
            given.to_vec()
        };
        if !symbolic && fs.symlink_metadata(&from).cannot("access", &from)?.is_dir() {
            fail!("{}: hard link not allowed for directory", show(&from));
        }
        let link = |at: &[u8]| if symbolic { fs.symlink(&from, at) } else { fs.hard_link(&from, at) };
        let replace = options.last_of(&["f", "i"]);
        let mut outcome = link(to);
        if outcome == Err(vfs::Error::Exists) && options.last_of(&["f", "i", "b", "backup", "S"]).is_some() {
            let place = |it: &[u8]| {
                fs.canonicalize(path::parent(it)).map(|dir| path::join(&dir, path::base_name(it)))
            };
            if place(given) == place(to) {
                return Err(same_file(given, to));
            } else if replace == Some("i") && !confirm(cx, format_args!("replace '{}'", show(to)))? {
                return Ok(0);
            } else if back_up(cx, &options, to)?.is_some() {
                outcome = link(to);
            } else {
                // The old file stays unless the new link can be made.
                let temporary =
                    path::join(path::parent(to), format!(".ln{:016x}", fastrand::u64(..)).as_bytes());
                outcome = link(&temporary).and_then(|()| fs.rename(&temporary, to));
                fs.remove_file(&temporary).ok();
            }
        }
        let (kind, arrow) = if symbolic { ("symbolic", "->") } else { ("hard", "=>") };
        outcome.context(|| format!("failed to create {kind} link '{}'", show(to)))?;
        if options.has("v") {
            writeln!(cx.out, "'{}' {arrow} '{}'", show(to), show(&from))?;
        }
        Ok(0)
    })
}

pub(crate) fn install(cx: &mut Context) -> Result<i32> {
    // `-c` asks for what always happens: a copy.
    let list = "b backup? c C,compare d,directory D m,mode= p,preserve-timestamps S,suffix= t,target-directory= \
        T,no-target-directory v,verbose";
    let (options, fs) = (Options::parse(cx.args, list)?, cx.fs);
    let given = options.value("m").unwrap_or(b"755");
    let Some(mode) = apply_mode(given, 0, options.has("d"), 0) else {
        fail!("invalid mode '{}'", show(given))
    };
    let verb = options.has("v").then_some("creating");
    if options.has("d") {
        return super::each_operand(cx, &options, |cx, directory| {
            make_parents(cx, directory, verb)?;
            fs.set_mode(directory, mode).cannot("change permissions of", directory)
        });
    }
    if let Some(directory) = options.value("t").filter(|_| options.has("D")) {
        make_parents(cx, directory, verb)?;
    }
    let install_one = |cx: &mut Context, from: &[u8], to: &[u8]| {
        let node = fs.lookup(from).cannot("stat", from)?;
        let source = node.metadata(fs)?;
        if source.is_dir() {
            fail!("omitting directory '{}'", show(from));
        }
        let (content, mut backup) = (cx.open_node(&node).context(|| unreadable(from))?.read_all()?, None);
        if let Ok(old) = fs.symlink_metadata(to) {
            if old.is_same_file(&source) {
                return Err(same_file(from, to));
            } else if options.has("C") && old.mode == mode && fs.read(to).is_ok_and(|old| old == content) {
                return Ok(0);
            }
            backup = back_up(cx, &options, to)?;
            backup.as_ref().map_or_else(|| fs.remove_file(to), |_| Ok(())).cannot("remove", to)?;
        } else if options.has("D") {
            make_parents(cx, path::parent(to), verb)?;
        }
        let mut out = create_with_mode(cx, to, mode).cannot("create regular file", to)?;
        out.write_shared(content).and_then(|()| out.flush()).about(to)?;
        if options.has("p") {
            fs.set_times(to, Some(source.accessed), Some(source.modified)).about(to)?;
        }
        announce(cx, &options, "", from, to, backup).map(|()| 0)
    };
    each_pair(cx, &options, |target| is_dir(fs, target), install_one)
}
