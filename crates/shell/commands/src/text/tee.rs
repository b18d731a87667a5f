//! `tee`

use strands_shell_kit::vfs::Open;
use strands_shell_kit::{About, Context, Error, Options, Result, Writer};

pub(crate) fn tee(cx: &mut Context) -> Result<i32> {
    // Nothing can interrupt a sandboxed command from a terminal, so `-i` always holds.
    let options = Options::parse(cx.args, "a,append i,ignore-interrupts p")?;
    let how = if options.has("a") { Open::Append } else { Open::Write };
    let (mut status, mut input) = (0, cx.stdin());
    let mut outputs = vec![(&b"standard output"[..], Writer::new(cx.out.stream().clone(), cx.budget))];
    for &path in &options.operands {
        match cx.create(path, how).about(path) {
            Ok(out) => outputs.push((path, out)),
            Err(error) => status = cx.report(error)?,
        }
    }
    while !outputs.is_empty()
        && let Some(block) = input.block()?
    {
        for (path, mut out) in std::mem::take(&mut outputs) {
            match out.write_shared(block.clone()).and_then(|()| out.flush()).about(path) {
                Ok(()) => outputs.push((path, out)),
                Err(Error::BROKEN_PIPE) if options.has("p") => {}
                Err(error) => status = cx.report(error)?,
            }
        }
    }
    Ok(status)
}
