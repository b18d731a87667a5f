//! `strings`

use std::num::NonZeroUsize;

use strands_shell_kit::printf::Conversion;
use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Result, fail};

use crate::text::records::span;

pub(crate) fn strings(cx: &mut Context) -> Result<i32> {
    // The whole file is always scanned, which is what `-a` asks for.
    let options = Options::parse(cx.args, "a,all f,print-file-name n,#,bytes= s,output-separator= t,radix=")?;
    let least = options.number("n", "minimum string length")?.map_or(4, NonZeroUsize::get);
    let radix = match options.value("t") {
        None => None,
        Some(&[letter @ (b'd' | b'o' | b'x')]) => {
            Some(Conversion { letter, width: 7, ..Conversion::default() })
        }
        Some(other) => fail!("invalid radix '{}'", show(other)),
    };
    let (separator, named) = (options.value("s").unwrap_or(b"\n"), options.has("f"));
    let printable = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t');
    let mut lease = cx.budget.lease();
    cx.each_input(&options.operands, |cx, name, mut input| {
        // The start of a run is held until it is long enough.
        let (mut held, mut printing, mut offset) = (Vec::new(), false, 0);
        while let Some(block) = input.block()? {
            let mut rest = &block[..];
            while !rest.is_empty() {
                let (run, after) = rest.split_at(span(rest, printable));
                if !printing && held.len() + run.len() >= least {
                    if named {
                        write!(cx.out, "{}: ", show(name))?;
                    }
                    if let Some(radix) = radix {
                        radix.integer(cx.out.buffer(), (offset - held.len()) as i64);
                        cx.out.byte(b' ')?;
                    }
                    cx.out.write(&held)?;
                    printing = true;
                }
                if printing {
                    cx.out.write(run)?;
                } else if after.is_empty() {
                    lease.set(held.len() + run.len())?;
                    held.extend(run);
                }
                let gap = span(after, |byte| !printable(byte));
                if gap > 0 {
                    cx.out.write(if std::mem::take(&mut printing) { separator } else { b"" })?;
                    held.clear();
                }
                (offset, rest) = (offset + run.len() + gap, &after[gap..]);
            }
        }
        cx.out.write(if printing { separator } else { b"" })
    })
}
