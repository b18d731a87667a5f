//! `chmod`

use strands_shell_kit::text::{apply_mode, show};
use strands_shell_kit::vfs::{Kind, Metadata, RecentDirectories};
use strands_shell_kit::{About, Context, Follow, Options, Result, Step, Visit, Walk, fail};

pub(crate) fn chmod(cx: &mut Context) -> Result<i32> {
    // A mode such as `-w` looks like an option.
    let mut args = cx.args.to_vec();
    let is_mode = |arg: &Vec<u8>| matches!(arg[..], [b'-', letter, ..] if b"rwxXstugoa".contains(&letter));
    let dashed = args.iter().take_while(|arg| *arg != b"--").position(is_mode).map(|at| args.remove(at));
    let options = Options::parse(&args, "c,changes f,silent,quiet R,recursive reference= v,verbose")?;
    let reference =
        options.value("reference").map(|file| cx.fs.metadata(file).cannot("get attributes of", file));
    let reference = reference.transpose()?.map(|file| format!("{:o}", file.mode).into_bytes());
    let (mode, files) = match (dashed.as_deref().or(reference.as_deref()), &options.operands[..]) {
        (Some(mode), files @ [_, ..]) => (mode, files),
        (None, [mode, files @ ..]) if !files.is_empty() => (*mode, files),
        _ => fail!("missing operand"),
    };
    if apply_mode(mode, 0, false, 0).is_none() {
        fail!("invalid mode: '{}'", show(mode));
    }
    let _directories = RecentDirectories::keep();
    let mut status = 0;
    for file in files {
        let mut walk = Walk::new(cx.fs, cx.budget, file, Follow::Start);
        while let Some(step) = walk.step()? {
            let outcome = match step {
                Step::Enter(visit) if visit.kind != Kind::Symlink || visit.depth == 0 => {
                    change(cx, &options, &visit, mode)
                }
                Step::Failed { path, error } => Err(error).cannot("access", path),
                _ => Ok(()),
            };
            match outcome {
                Err(error) if options.has("f") && !error.is_fatal() => status = 1,
                outcome => status = outcome.map(|()| status).or_else(|error| cx.report(error))?,
            }
            if !options.has("R") {
                break;
            }
        }
    }
    Ok(status)
}

fn change(cx: &mut Context, options: &Options, visit: &Visit, mode: &[u8]) -> Result<()> {
    let (old, name) = (visit.node.metadata(cx.fs)?, show(visit.path));
    let new =
        Metadata { mode: apply_mode(mode, old.mode, old.is_dir(), cx.fs.umask).unwrap_or(old.mode), ..old };
    // Setting the same mode would only copy an overlaid file into memory.
    if new != old || old.is_symlink() {
        cx.fs.set_mode(visit.path, new.mode).context(|| format!("changing permissions of '{name}'"))?;
    }
    let describe = |file: Metadata| format!("{:04o} ({})", file.mode, &file.mode_text()[1..]);
    match options.last_of(&["c", "v"]) {
        Some(_) if new != old => {
            writeln!(cx.out, "mode of '{name}' changed from {} to {}", describe(old), describe(new))
        }
        Some("v") => writeln!(cx.out, "mode of '{name}' retained as {}", describe(old)),
        _ => Ok(()),
    }
}
