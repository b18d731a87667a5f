//! `dd`. Every block is a full one, as with `iflag=fullblock`.

use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::vfs::Open;
use strands_shell_kit::{About, Context, Options, Result, fail};

use crate::text::records::skip;

pub(crate) fn dd(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "")?;
    let (mut from, mut to, mut sizes) = (&b"-"[..], None, [512_u64; 2]);
    let (mut count, mut skipped, mut sought, mut words) = (u64::MAX, 0, 0, Vec::new());
    for operand in &options.operands {
        let (key, value) =
            operand.split_at(operand.iter().position(|&byte| byte == b'=').map_or(0, |at| at + 1));
        let number = || match parse_size(value.strip_suffix(b"c").unwrap_or(value)) {
            Some(number) if number > 0 || !key.ends_with(b"bs=") => Result::<u64>::Ok(number),
            _ => fail!("invalid number: '{}'", show(value)),
        };
        match key {
            b"if=" => from = value,
            b"of=" => to = Some(value),
            b"bs=" => sizes = [number()?; 2],
            b"ibs=" => sizes[0] = number()?,
            b"obs=" => sizes[1] = number()?,
            b"count=" => count = number()?,
            b"skip=" => skipped = number()?,
            b"seek=" => sought = number()?,
            b"conv=" | b"iflag=" | b"oflag=" | b"status=" => words.extend(value.split(|&byte| byte == b',')),
            _ => fail!("unrecognized operand '{}'", show(operand)),
        }
    }
    let known = [
        "append",
        "fullblock",
        "lcase",
        "none",
        "notrunc",
        "noxfer",
        "progress",
        "ucase",
        "count_bytes",
        "skip_bytes",
        "seek_bytes",
    ];
    if let Some(word) = words.iter().find(|word| !known.contains(&&*show(word))) {
        fail!("invalid flag or conversion: '{}'", show(word));
    }
    let has = |word: &str| words.contains(&word.as_bytes());
    let bytes = |number: u64, flag, size| if has(flag) { number } else { number.saturating_mul(size) };
    let (mut input, start) = (cx.open(from).cannot("open", from)?, bytes(sought, "seek_bytes", sizes[1]));
    if let Some(to) = to {
        if !has("notrunc") {
            cx.fs.open(to, Open::Append).and_then(|mut file| file.set_len(start)).cannot("open", to)?;
        }
        cx.out =
            cx.create(to, if has("append") { Open::Append } else { Open::ReadWrite }).cannot("open", to)?;
    }
    if start > 0 && !cx.out.stream().seek(start) {
        fail!("cannot seek in the output");
    }
    skip(&mut input, bytes(skipped, "skip_bytes", sizes[0]))?;
    let (mut copied, wanted) = (0, bytes(count, "count_bytes", sizes[0]));
    while copied < wanted && !input.is_at_end()? {
        let block = input.peek()?;
        let length = (wanted - copied).min(block.len() as u64) as usize;
        match &block[..length] {
            block if has("ucase") => cx.out.write(&block.to_ascii_uppercase())?,
            block if has("lcase") => cx.out.write(&block.to_ascii_lowercase())?,
            block => cx.out.write(block)?,
        }
        input.consume(length);
        copied += length as u64;
    }
    cx.out.flush()?;
    if !has("none") {
        let [read, written] = sizes.map(|size| format!("{}+{}", copied / size, u8::from(copied % size > 0)));
        let total = if has("noxfer") { String::new() } else { format!("{copied} bytes copied\n") };
        write!(cx.stderr(), "{read} records in\n{written} records out\n{total}")?;
    }
    Ok(0)
}
