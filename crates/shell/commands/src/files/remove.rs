//! `rm`, `rmdir` and `unlink`

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, Kind, path};
use strands_shell_kit::{About, Context, Follow, Options, Result, Step, Walk, fail};

use super::each_operand;
use super::place::confirm;

pub(crate) fn rm(cx: &mut Context) -> Result<i32> {
    let list = "d,dir f,force i,interactive I no-preserve-root one-file-system preserve-root r,R,recursive v,verbose";
    let options = Options::parse(cx.args, list)?;
    let (manner, count) = (options.last_of(&["f", "i", "I"]), options.operands.len());
    let asks_once = manner == Some("I") && (count > 3 || options.has("r"));
    if count == 0 && manner == Some("f")
        || asks_once && !confirm(cx, format_args!("remove {count} arguments"))?
    {
        return Ok(0);
    }
    let mut status = 0;
    let overall = each_operand(cx, &options, |cx, path| remove(cx, &options, path).map(|it| status |= it))?;
    Ok(overall | status)
}

fn remove(cx: &mut Context, options: &Options, start: &[u8]) -> Result<i32> {
    let (manner, recursive) = (options.last_of(&["f", "i", "I"]), options.has("r"));
    if recursive && matches!(path::base_name(start), b"." | b"..") {
        fail!("refusing to remove '.' or '..' directory: skipping '{}'", show(start));
    }
    if start.ends_with(b"/")
        && cx.fs.read_link(&path::join(path::parent(start), path::base_name(start))).is_ok()
    {
        fail!("cannot remove '{}': Not a directory", show(start));
    }
    let is_root = || cx.fs.read_link(start).is_err() && cx.fs.canonicalize(start).is_ok_and(|it| it == b"/");
    if recursive && !options.has("no-preserve-root") && is_root() {
        fail!(
            "it is dangerous to operate recursively on '/'; use --no-preserve-root to override this failsafe"
        );
    }
    let (mut walk, mut status) = (Walk::new(cx.fs, cx.budget, start, Follow::Never), 0);
    walk.stays_in_bind = options.has("one-file-system");
    while let Some(step) = walk.step()? {
        let (path, is_dir) = match step {
            Step::Failed { error: vfs::Error::NotFound | vfs::Error::NotADirectory, .. }
                if manner == Some("f") =>
            {
                continue;
            }
            Step::Failed { path, error } => {
                status = Err(error).cannot("remove", path).or_else(|it| cx.report(it))?;
                continue;
            }
            Step::Enter(visit) if visit.kind == Kind::Directory => {
                if !recursive {
                    walk.prune();
                }
                continue;
            }
            Step::Enter(visit) => (visit.path, false),
            Step::Leave(visit) => (visit.path, recursive || options.has("d")),
        };
        let kind = if is_dir { "directory " } else { "" };
        if manner == Some("i") && !confirm(cx, format_args!("remove {kind}'{}'", show(path)))? {
            continue;
        }
        match if is_dir { cx.fs.remove_dir(path) } else { cx.fs.remove_file(path) } {
            Ok(()) if options.has("v") => writeln!(cx.out, "removed {kind}'{}'", show(path))?,
            // What kept it from being empty has been reported.
            Err(vfs::Error::NotEmpty) if status != 0 => {}
            outcome => {
                status = outcome.map(|()| status).cannot("remove", path).or_else(|it| cx.report(it))?
            }
        }
    }
    Ok(status)
}

pub(crate) fn rmdir(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "ignore-fail-on-non-empty p,parents v,verbose")?;
    each_operand(cx, &options, |cx, mut directory| {
        loop {
            if options.has("v") {
                writeln!(cx.out, "rmdir: removing directory, '{}'", show(directory))?;
            }
            match cx.fs.remove_dir(directory) {
                Err(vfs::Error::NotEmpty) if options.has("ignore-fail-on-non-empty") => return Ok(()),
                outcome => outcome.context(|| format!("failed to remove '{}'", show(directory)))?,
            }
            if !options.has("p") || path::components(directory).count() < 2 {
                return Ok(());
            }
            directory = path::parent(directory);
        }
    })
}

pub(crate) fn unlink(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "")?;
    crate::text::records::at_most(&options, 1)?;
    each_operand(cx, &options, |cx, path| cx.fs.remove_file(path).cannot("unlink", path))
}
