//! `tac` and `rev`

use memchr::{memmem, memrchr_iter};
use strands_shell_kit::text::chars;
use strands_shell_kit::{Context, Options, Result, Writer};

use super::records::records;

pub(crate) fn tac(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "b,before s,separator=")?;
    let separator = options.value("s").map_or(&b"\n"[..], |it| if it.is_empty() { b"\0" } else { it });
    let shift = if options.has("b") { 0 } else { separator.len() };
    cx.each_input(&options.operands, |cx, _, mut input| {
        let text = input.read_all()?;
        match *separator {
            [byte] => backwards(&mut cx.out, &text, memrchr_iter(byte, &text).map(|at| at + shift)),
            _ => backwards(&mut cx.out, &text, memmem::rfind_iter(&text, separator).map(|at| at + shift)),
        }
    })
}

fn backwards(out: &mut Writer, text: &[u8], starts: impl Iterator<Item = usize>) -> Result<()> {
    let mut end = text.len();
    starts.chain([0]).try_for_each(|start| out.write(&text[start..std::mem::replace(&mut end, start)]))
}

pub(crate) fn rev(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "0,zero")?;
    let terminator = if options.has("0") { 0 } else { b'\n' };
    cx.each_input(&options.operands, |cx, _, mut input| {
        while let Some(block) = input.lines(terminator)? {
            cx.budget.fits(block.len())?;
            let buffer = cx.out.buffer();
            let mut start = buffer.len();
            buffer.extend_from_slice(&block);
            for line in records(&block, terminator) {
                let copy = &mut buffer[start..start + line.len()];
                if line.is_ascii() {
                    copy.reverse();
                } else {
                    chars(line).fold(line.len(), |end, character| {
                        copy[end - character.len()..end].copy_from_slice(character);
                        end - character.len()
                    });
                }
                start += line.len() + 1;
            }
            cx.out.settle()?;
            cx.out.flush_unless(input.is_ready())?;
        }
        Ok(())
    })
}
