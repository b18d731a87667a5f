//! `base64`

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use memchr::memchr;
use strands_shell_kit::{Context, Error, Options, Reader, Result, Writer};

use crate::text::records::{only_input, records};

const ENGINE: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(crate) fn base64(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "d,decode i,ignore-garbage w,wrap=")?;
    let (wrap, mut input) = (options.number("w", "wrap size")?.unwrap_or(76), only_input(cx, &options, 1)?);
    match options.has("d") {
        true => decode(&mut input, &mut cx.out, options.has("i")),
        false => encode(&mut input, &mut cx.out, wrap),
    }
    .map(|()| 0)
}

fn encode(input: &mut Reader, out: &mut Writer, wrap: usize) -> Result<()> {
    let (mut pending, mut text, mut column) = (Vec::new(), String::new(), 0);
    loop {
        let block = input.block()?;
        pending.extend_from_slice(block.as_deref().unwrap_or_default());
        let whole = if block.is_some() { pending.len() / 3 * 3 } else { pending.len() };
        text.clear();
        ENGINE.encode_string(&pending[..whole], &mut text);
        pending.drain(..whole);
        let mut rest = text.as_bytes();
        while wrap > 0
            && let Some(line) = rest.split_off(..wrap - column)
        {
            out.line(line)?;
            column = 0;
        }
        out.write(rest)?;
        column += rest.len();
        if block.is_none() {
            return out.write(if wrap > 0 && column > 0 { b"\n" } else { b"" });
        }
    }
}

/// What comes before a fault is still written.
fn decode(input: &mut Reader, out: &mut Writer, ignore_garbage: bool) -> Result<()> {
    let in_alphabet = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let mut pending = Vec::new();
    let mut write = |text: &[u8]| -> Result<()> {
        let start = out.buffer().len();
        if text.len().is_multiple_of(4) && ENGINE.decode_vec(text, out.buffer()).is_ok() {
            return out.settle();
        }
        out.buffer().truncate(start);
        let valid = text.iter().take_while(|byte| in_alphabet(byte)).count();
        ENGINE.decode_vec(&text[..valid - usize::from(valid % 4 == 1)], out.buffer()).ok();
        Err(Error::new("invalid input"))
    };
    while let Some(block) = input.block()? {
        records(&block, b'\n')
            .for_each(|line| pending.extend_from_slice(line.strip_suffix(b"\r").unwrap_or(line)));
        if ignore_garbage {
            pending.retain(|byte| in_alphabet(byte) || *byte == b'=');
        }
        let whole = pending.len() / 4 * 4;
        let mut rest = &pending[..whole];
        // Padding ends one text, and another may follow it.
        while let Some(text) = memchr(b'=', rest).and_then(|at| rest.split_off(..at / 4 * 4 + 4)) {
            write(text)?;
        }
        write(rest)?;
        pending.drain(..whole);
    }
    write(&pending)
}
