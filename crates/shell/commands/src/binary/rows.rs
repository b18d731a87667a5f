//! Reading input as rows of a fixed width, for the dumps.

use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::{Context, Options, Result, Writer, fail};

use crate::text::records::skip;

pub(super) const HEX: &[u8; 16] = b"0123456789abcdef";

/// Which bytes of the joined inputs to show, and how.
pub(super) struct Rows {
    pub(super) start: u64,
    pub(super) limit: u64,
    pub(super) width: usize,
    /// Whether a `*` stands for rows that repeat the one before.
    pub(super) squeeze: bool,
}

impl Rows {
    /// Calls `print` with each row and its offset. Gives the exit status, and the offset of the end.
    pub(super) fn dump(
        &self,
        cx: &mut Context,
        paths: &[&[u8]],
        mut print: impl FnMut(&mut Vec<u8>, u64, &[u8]),
    ) -> Result<(i32, u64)> {
        let (mut offset, end) = (0, self.start.saturating_add(self.limit));
        let (mut partial, mut previous, mut starred) = (Vec::new(), Vec::new(), false);
        let mut emit = |out: &mut Writer, after: u64, row: &[u8]| {
            let repeats = self.squeeze && row == previous;
            match (repeats, std::mem::replace(&mut starred, repeats)) {
                (true, true) => {}
                (true, false) => out.buffer().extend(b"*\n"),
                (false, _) => {
                    print(out.buffer(), after - row.len() as u64, row);
                    row.clone_into(&mut previous);
                }
            }
            out.settle()
        };
        let status = cx.each_input(paths, |cx, _, mut input| {
            offset += skip(&mut input, self.start.saturating_sub(offset))?;
            while offset < end && !input.is_at_end()? {
                let block = input.peek()?;
                let length = (block.len().min(self.width - partial.len()) as u64).min(end - offset) as usize;
                offset += length as u64;
                if length == self.width {
                    emit(&mut cx.out, offset, &block[..length])?;
                } else {
                    partial.extend(&block[..length]);
                }
                if partial.len() == self.width {
                    emit(&mut cx.out, offset, &std::mem::take(&mut partial))?;
                }
                input.consume(length);
            }
            Ok(())
        })?;
        if !partial.is_empty() {
            emit(&mut cx.out, offset, &partial)?;
        }
        Ok((status, offset))
    }
}

/// An option's value: decimal with a suffix such as `K`, hexadecimal after `0x`, or octal after `0`.
pub(super) fn amount(options: &Options, name: &str) -> Result<Option<u64>> {
    let Some(text) = options.value(name) else { return Ok(None) };
    let number = match text.strip_prefix(b"+").unwrap_or(text) {
        [b'0', b'x' | b'X', digits @ ..] => u64::from_str_radix(&show(digits), 16).ok(),
        [b'0', digits @ ..] if !digits.is_empty() => u64::from_str_radix(&show(digits), 8).ok(),
        decimal => parse_size(decimal),
    };
    if number.is_none() {
        fail!("invalid -{name} argument '{}'", show(text));
    }
    Ok(number)
}

/// Appends at least `least` digits.
#[inline]
pub(super) fn push_digits<const BASE: u64>(out: &mut Vec<u8>, mut value: u64, least: usize) {
    let (mut digits, mut start) = ([b'0'; 24], 24);
    while value > 0 {
        start -= 1;
        (digits[start], value) = (HEX[(value % BASE) as usize], value / BASE);
    }
    out.extend_from_slice(&digits[start.min(24 - least)..]);
}

/// Appends the bytes, with a dot for each that is not printable.
pub(super) fn push_printable(out: &mut Vec<u8>, row: &[u8]) {
    out.extend(row.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte } else { b'.' }));
}
