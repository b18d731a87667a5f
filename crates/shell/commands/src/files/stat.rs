//! `stat`

use std::time::SystemTime;

use strands_shell_kit::printf::{Conversion, Escapes, unescape};
use strands_shell_kit::vfs::{Kind, Metadata};
use strands_shell_kit::{About, Context, Options, Result};

use super::{allocated, each_operand};
use crate::system::date::{moment, zone};
use crate::text::records::span;

const FULL: &[u8] =
    b"  File: %N\n  Size: %-10s\tBlocks: %-10b IO Block: %-6o %F\nDevice: 0,%d\tInode: %-11i \
    Links: %h\nAccess: (%04a/%10.10A)  Uid: (%5u/%8U)   Gid: (%5g/%8G)\nAccess: %x\nModify: %y\nChange: %z\n \
    Birth: %w";
const TERSE: &[u8] = b"%n %s %b %f %u %g %D %i %h %t %T %X %Y %Z %W %o";

pub(crate) fn stat(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "c,format= L,dereference printf= t,terse")?;
    let chosen = options.last_of(&["c", "printf"]);
    let format =
        chosen.and_then(|name| options.value(name)).unwrap_or(if options.has("t") { TERSE } else { FULL });
    each_operand(cx, &options, |cx, path| {
        let file = if options.has("L") { cx.fs.metadata(path) } else { cx.fs.symlink_metadata(path) };
        let (file, mut text) = (file.cannot("statx", path)?, Vec::new());
        let mut rest = format;
        while let Some((&first, after)) = rest.split_first() {
            if first == b'%' {
                rest = after;
                field(cx, &mut text, Conversion::parse(&mut rest, b"")?, path, &file, chosen.is_some())?;
            } else {
                let literal;
                (literal, rest) = rest.split_at(span(rest, |&byte| byte != b'%'));
                if chosen == Some("printf") {
                    unescape(&mut text, literal, Escapes::Format);
                } else {
                    text.extend(literal);
                }
            }
            cx.out.write(&std::mem::take(&mut text))?;
        }
        cx.out.write(if chosen == Some("printf") { b"" } else { b"\n" })
    })
}

fn field(
    cx: &Context,
    out: &mut Vec<u8>,
    conversion: Conversion,
    path: &[u8],
    file: &Metadata,
    quote: bool,
) -> Result<()> {
    let mut number = |letter, value: u64| Conversion { letter, ..conversion }.integer(out, value as i64);
    // The time of the last change of status is not kept, so that of the content stands for it.
    let time = if conversion.letter.eq_ignore_ascii_case(&b'x') { file.accessed } else { file.modified };
    let (type_bits, type_name) = match file.kind {
        Kind::File => (0o100_000, if file.size == 0 { "regular empty file" } else { "regular file" }),
        Kind::Directory => (0o040_000, "directory"),
        Kind::Symlink => (0o120_000, "symbolic link"),
        Kind::Device => (0o020_000, "character special file"),
        Kind::Other => (0o010_000, "fifo"),
    };
    match conversion.letter {
        b'a' => number(b'o', file.mode.into()),
        b'b' => number(b'u', allocated(file) / 512),
        b'B' => number(b'u', 512),
        b'd' => number(b'u', file.device),
        b'D' => number(b'x', file.device),
        b'f' => number(b'x', type_bits | u64::from(file.mode)),
        b'g' | b'u' => number(b'u', if file.system { 0 } else { 1000 }),
        b'h' => number(b'u', file.links),
        b'i' => number(b'u', file.inode),
        b'o' => number(b'u', 4096),
        b's' => number(b'u', file.size),
        b't' | b'T' | b'W' => number(b'u', 0),
        b'X' | b'Y' | b'Z' => {
            let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let mut text = format!("{}.{:09}", since.as_secs(), since.subsec_nanos());
            text.truncate(text.len() - conversion.precision.map_or(10, |digits| 9 - digits.clamp(1, 9)));
            Conversion { precision: None, ..conversion }.bytes(out, text.as_bytes());
        }
        b'A' => conversion.bytes(out, file.mode_text().as_bytes()),
        b'F' => conversion.bytes(out, type_name.as_bytes()),
        b'G' | b'U' => conversion.bytes(out, file.owner().as_bytes()),
        b'n' => conversion.bytes(out, path),
        b'N' => {
            let mark: &[u8] = if quote { b"'" } else { b"" };
            conversion.bytes(out, &[mark, path, mark].concat());
            if file.is_symlink() {
                out.extend([&b" -> "[..], mark, &cx.fs.read_link(path)?, mark].concat());
            }
        }
        b'w' => conversion.bytes(out, b"-"),
        b'x' | b'y' | b'z' => {
            conversion.bytes(out, moment(time, &zone(cx)).strftime("%F %T.%N %z").to_string().as_bytes());
        }
        b'%' | 0 => out.push(b'%'),
        _ => out.push(b'?'),
    }
    Ok(())
}
