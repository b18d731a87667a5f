//! What `cp`, `mv`, `ln` and `install` share: pairing sources with destinations, and clearing the way.

use strands_shell_kit::text::{parse, show};
use strands_shell_kit::vfs::{Metadata, Open, RecentDirectories, path};
use strands_shell_kit::{About, Context, Options, Result, Stream, Writer, fail};

/// Calls `each` with every source and its destination. A failure is reported and the next is tried.
pub(super) fn each_pair(
    cx: &mut Context,
    options: &Options,
    is_directory: impl Fn(&[u8]) -> bool,
    mut each: impl FnMut(&mut Context, &[u8], &[u8]) -> Result<i32>,
) -> Result<i32> {
    let (sources, target) = match (options.value("t"), &options.operands[..]) {
        (Some(_), _) if options.has("T") => {
            fail!("cannot combine --target-directory (-t) and --no-target-directory (-T)")
        }
        (_, []) => fail!("missing file operand"),
        (Some(target), sources) => (sources, target),
        (None, [only]) => fail!("missing destination file operand after '{}'", show(only)),
        (None, [_, _, extra, ..]) if options.has("T") => fail!("extra operand '{}'", show(extra)),
        (None, [sources @ .., target]) => (sources, *target),
    };
    let into = !options.has("T") && is_directory(target);
    if !into && (sources.len() > 1 || options.last_of(&["t", "parents"]).is_some()) {
        cx.fs.metadata(target).context(|| format!("target '{}'", show(target)))?;
        fail!("target '{}': Not a directory", show(target));
    }
    let _directories = RecentDirectories::keep();
    let mut status = 0;
    for &source in sources {
        cx.budget.check()?;
        let destination = match path::base_name(source) {
            _ if !into => target.to_vec(),
            _ if options.has("parents") => {
                path::join(target, &path::components(source).collect::<Vec<_>>().join(&b'/'))
            }
            b".." | b"/" => path::join(target, b"."),
            name => path::join(target, name),
        };
        status |= each(cx, source, &destination).or_else(|error| cx.report(error))?;
    }
    Ok(status)
}

/// Whether `-n`, `-u` and `-i` let an existing file be replaced.
pub(super) fn may_replace(
    cx: &mut Context,
    options: &Options,
    new: &Metadata,
    old: &Metadata,
    path: &[u8],
) -> Result<bool> {
    let update = match options.value("update") {
        None => options.last_of(&["u", "update"]).is_none() || new.modified > old.modified,
        Some(b"all") => true,
        Some(b"none") => false,
        Some(b"older") => new.modified > old.modified,
        Some(other) => fail!("invalid argument '{}' for '--update'", show(other)),
    };
    match options.last_of(if cx.name == "cp" { &["i", "n"] } else { &["f", "i", "n"] }) {
        Some("n") => Ok(false),
        Some("i") if update => confirm(cx, format_args!("overwrite '{}'", show(path))),
        _ => Ok(update),
    }
}

/// Asks on standard error, and reads the answer from standard input.
pub(super) fn confirm(cx: &mut Context, question: impl std::fmt::Display) -> Result<bool> {
    cx.out.flush()?;
    write!(cx.stderr(), "{}: {question}? ", cx.name)?;
    Ok(matches!(cx.stdin().record(b'\n')?, Some([b'y' | b'Y', ..])))
}

/// Renames an existing file if a backup is wanted, and gives its new name.
pub(super) fn back_up(cx: &Context, options: &Options, file: &[u8]) -> Result<Option<Vec<u8>>> {
    if options.last_of(&["b", "backup", "S"]).is_none() {
        return Ok(None);
    }
    let stem = [path::base_name(file), b".~"].concat();
    let entries = cx.fs.read_dir(path::parent(file)).unwrap_or_default();
    let numbers =
        entries.iter().filter_map(|it| parse::<u32>(it.name.strip_prefix(&stem[..])?.strip_suffix(b"~")?));
    let suffix = match (options.value("backup").unwrap_or(b"existing"), numbers.max()) {
        (b"none" | b"off", _) => return Ok(None),
        (b"simple" | b"never", _) | (b"existing" | b"nil", None) => {
            options.value("S").unwrap_or(b"~").to_vec()
        }
        (b"numbered" | b"t" | b"existing" | b"nil", last) => {
            format!(".~{}~", last.map_or(0, u64::from) + 1).into()
        }
        (other, _) => fail!("invalid argument '{}' for 'backup type'", show(other)),
    };
    let backup = [file, &suffix].concat();
    cx.fs.rename(file, &backup).cannot("backup", file)?;
    Ok(Some(backup))
}

/// The line that `-v` prints.
pub(super) fn announce(
    cx: &mut Context,
    options: &Options,
    verb: &str,
    from: &[u8],
    to: &[u8],
    backup: Option<Vec<u8>>,
) -> Result<()> {
    if !options.has("v") {
        return Ok(());
    }
    let backup = backup.map(|name| format!(" (backup: '{}')", show(&name))).unwrap_or_default();
    writeln!(cx.out, "{verb}'{}' -> '{}'{backup}", show(from), show(to))
}

/// Makes a new file with exactly this mode. It is at no time open to more people than that.
pub(crate) fn create_with_mode(cx: &Context, path: &[u8], mode: u32) -> Result<Writer> {
    let mut fs = cx.fs.clone();
    fs.umask = !mode & 0o077;
    let stream = Stream::from_file(fs.open(path, Open::CreateNew)?, |_| None)?;
    if stream.metadata().is_some_and(|file| file.mode != mode) {
        fs.set_mode(path, mode)?;
    }
    Ok(Writer::new(stream, cx.budget))
}
