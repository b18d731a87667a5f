//! `cat`

use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::{pour, repeat, span};

const OPTIONS: &str = "A,show-all b,number-nonblank e E,show-ends n,number s,squeeze-blank t T,show-tabs u \
    v,show-nonprinting";

pub(crate) fn cat(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let any = |names: &[&str]| options.last_of(names).is_some();
    let (ends, tabs, controls) = (any(&["A", "e", "E"]), any(&["A", "t", "T"]), any(&["A", "e", "t", "v"]));
    let (number, number_blank, squeeze) = (any(&["b", "n"]), !any(&["b"]), any(&["s"]));
    let (mut count, mut at_line_start, mut after_blank) = (0_u64, true, false);
    let output = cx.out.stream().metadata();

    cx.each_input(&options.operands, |cx, name, mut input| {
        if output.zip(input.metadata()).is_some_and(|(out, it)| it.is_same_file(&out) && it.size > 0) {
            fail!("{}: input file is output file", show(name));
        }
        if !(ends || tabs || controls || number || squeeze) {
            return pour(&mut input, &mut cx.out);
        }
        while let Some(line) = input.line(b'\n')? {
            let blank = at_line_start && line == b"\n";
            if std::mem::replace(&mut after_blank, blank) && blank && squeeze {
                continue;
            }
            if number && at_line_start && (number_blank || !blank) {
                count += 1;
                repeat(&mut cx.out, b' ', 5_usize.saturating_sub(count.ilog10() as usize))?;
                cx.out.number(count)?;
                cx.out.byte(b'\t')?;
            }
            at_line_start = line.ends_with(b"\n");
            if !(ends || tabs || controls) {
                cx.out.write(line)?;
                continue;
            }
            let mut rest = line;
            loop {
                let (plain, special) = rest.split_at(printable_length(rest));
                cx.out.write(plain)?;
                let Some((&byte, after)) = special.split_first() else { break };
                let out = cx.out.buffer();
                match byte {
                    b'\n' if ends => out.extend(b"$\n"),
                    b'\t' if tabs => out.extend(b"^I"),
                    b'\r' if ends && after == b"\n" => out.extend(b"^M"),
                    _ if controls && !matches!(byte, b'\n' | b'\t') => push_visible(out, byte),
                    _ => out.push(byte),
                }
                rest = after;
            }
        }
        Ok(())
    })
}

fn printable_length(text: &[u8]) -> usize {
    let is_printable = |byte: &u8| matches!(byte, b' '..=b'~');
    // Without an early exit, a chunk is tested in one vector operation.
    let chunks = text.as_chunks::<16>().0.iter();
    let whole =
        16 * chunks.take_while(|chunk| chunk.iter().fold(true, |all, byte| all & is_printable(byte))).count();
    whole + span(&text[whole..], is_printable)
}

fn push_visible(out: &mut Vec<u8>, byte: u8) {
    if !byte.is_ascii() {
        out.extend(b"M-");
    }
    match byte & 0x7f {
        control @ (..b' ' | 0x7f) => out.extend([b'^', control ^ 0x40]),
        printable => out.push(printable),
    }
}
