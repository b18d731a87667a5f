//! `file`: common formats by their first bytes, and the encoding and line endings of text.

use memchr::memmem;
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, path};
use strands_shell_kit::{Context, Options, Result};

use super::each_operand;
use crate::text::records::{display_width, records};

const OPTIONS: &str = "b,brief h,no-dereference i,mime L,dereference mime-encoding mime-type N,no-pad";
/// Where a mark lies, the mark, and the format's name and media type.
const FORMATS: &[(usize, &[u8], &str, &str)] = &[
    (0, b"\x89PNG\r\n\x1a\n", "PNG image data", "image/png"),
    (0, b"\xff\xd8\xff", "JPEG image data", "image/jpeg"),
    (0, b"GIF87a", "GIF image data", "image/gif"),
    (0, b"GIF89a", "GIF image data", "image/gif"),
    (8, b"WEBPVP8", "RIFF (little-endian) data, Web/P image", "image/webp"),
    (8, b"WAVEfmt", "RIFF (little-endian) data, WAVE audio", "audio/x-wav"),
    (0, b"%PDF-", "PDF document", "application/pdf"),
    (0, b"\x1f\x8b", "gzip compressed data", "application/gzip"),
    (4, b"1AY&SY", "bzip2 compressed data", "application/x-bzip2"),
    (0, b"\xfd7zXZ\0", "XZ compressed data", "application/x-xz"),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard compressed data", "application/zstd"),
    (0, b"PK\x03\x04", "Zip archive data", "application/zip"),
    (257, b"ustar  \0", "POSIX tar archive (GNU)", "application/x-tar"),
    (257, b"ustar\0", "POSIX tar archive", "application/x-tar"),
    (0, b"\x7fELF\x02", "ELF 64-bit", "application/x-executable"),
    (0, b"\x7fELF\x01", "ELF 32-bit", "application/x-executable"),
    (0, b"\xcf\xfa\xed\xfe", "Mach-O 64-bit", "application/x-mach-binary"),
    (0, b"\0asm", "WebAssembly (wasm) binary module", "application/wasm"),
    (0, b"SQLite format 3\0", "SQLite 3.x database", "application/vnd.sqlite3"),
];

/// A description, a media type and an encoding.
type Verdict = (String, &'static str, &'static str);

pub(crate) fn file(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let widest = options.operands.iter().map(|name| display_width(name)).max().unwrap_or(0);
    each_operand(cx, &options, |cx, name| {
        let (description, media, encoding) =
            match examine(cx, name, options.last_of(&["h", "L"]) == Some("L")) {
                Err(error) if !error.is_fatal() => {
                    (format!("cannot open `{}' ({error})", show(name)), "", "")
                }
                verdict => verdict?,
            };
        if !options.has("b") {
            let padding = if options.has("N") { 0 } else { widest - display_width(name) };
            write!(
                cx.out,
                "{}: {}",
                if name == b"-" { "/dev/stdin".into() } else { show(name) },
                " ".repeat(padding)
            )?;
        }
        match [options.has("mime-type"), options.has("mime-encoding")]
            .map(|it| (it || options.has("i")) && !media.is_empty())
        {
            [true, true] => writeln!(cx.out, "{media}; charset={encoding}"),
            [true, false] => writeln!(cx.out, "{media}"),
            [false, true] => writeln!(cx.out, "{encoding}"),
            [false, false] => writeln!(cx.out, "{description}"),
        }
    })
}

fn examine(cx: &Context, name: &[u8], follow: bool) -> Result<Verdict> {
    let binary = |description: &str, media| Ok((description.to_owned(), media, "binary"));
    let found =
        (name != b"-").then(|| if follow { cx.fs.metadata(name) } else { cx.fs.symlink_metadata(name) });
    match found.transpose()?.map_or(Kind::File, |file| file.kind) {
        Kind::Directory => return binary("directory", "inode/directory"),
        Kind::Device => return binary("character special", "inode/chardevice"),
        Kind::Other => return binary("fifo (named pipe)", "inode/fifo"),
        Kind::Symlink => {
            let state = if cx.fs.lookup(name).is_ok() { "" } else { "broken " };
            return binary(
                &format!("{state}symbolic link to {}", show(&cx.fs.read_link(name)?)),
                "inode/symlink",
            );
        }
        Kind::File => {}
    }
    let start = cx.open(name)?.block()?.unwrap_or_default();
    let format =
        FORMATS.iter().find(|(at, mark, ..)| start.get(*at..).is_some_and(|it| it.starts_with(mark)));
    match (format, &start[..]) {
        (Some((.., description, media)), _) => binary(description, media),
        (_, []) => binary("empty", "inode/x-empty"),
        (_, [0xff, 0xfe, ..]) => {
            Ok(("Unicode text, UTF-16, little-endian text".into(), "text/plain", "utf-16le"))
        }
        (_, [0xfe, 0xff, ..]) => {
            Ok(("Unicode text, UTF-16, big-endian text".into(), "text/plain", "utf-16be"))
        }
        (_, text) if text.iter().any(|it| matches!(it, 0..=6 | 14..=25 | 28..=31 | 127)) => {
            binary("data", "application/octet-stream")
        }
        (_, text) => Ok(describe_text(text)),
    }
}

fn describe_text(text: &[u8]) -> Verdict {
    let (name, encoding) = match str::from_utf8(text) {
        _ if text.is_ascii() => ("ASCII text", "us-ascii"),
        Err(error) if error.error_len().is_some() => ("ISO-8859 text", "iso-8859-1"),
        _ if text.starts_with(b"\xef\xbb\xbf") => ("Unicode text, UTF-8 (with BOM) text", "utf-8"),
        _ => ("Unicode text, UTF-8 text", "utf-8"),
    };
    let first = records(text, b'\n').next().unwrap_or_default().to_ascii_lowercase();
    let words =
        first.strip_prefix(b"#!").map(|line| line.split(u8::is_ascii_whitespace).map(path::base_name));
    let program = words.and_then(|mut words| words.find(|word| !matches!(*word, [] | b"env" | [b'-', ..])));
    let (kind, media) = match program {
        Some(b"sh") => ("POSIX shell script, ".into(), "text/x-shellscript"),
        Some(b"bash") => ("Bourne-Again shell script, ".into(), "text/x-shellscript"),
        Some(b"node") => ("Node.js script, ".into(), "application/javascript"),
        Some(program) if program.starts_with(b"python") => ("Python script, ".into(), "text/x-script.python"),
        Some(program) => (format!("a {} script, ", show(program)), "text/plain"),
        None if first.starts_with(b"<?xml") => ("XML 1.0 document, ".into(), "text/xml"),
        None if first.starts_with(b"<!doctype html") || first.starts_with(b"<html") => {
            ("HTML document, ".into(), "text/html")
        }
        None if is_json(text) => return ("JSON text data".into(), "application/json", encoding),
        None => (String::new(), "text/plain"),
    };
    let mut description = format!("{kind}{name}{}", if program.is_some() { " executable" } else { "" });
    if let Some(longest @ 301..) = records(text, b'\n').map(<[u8]>::len).max() {
        description += &format!(", with very long lines ({longest})");
    }
    let [pairs, returns, feeds] = ["\r\n", "\r", "\n"].map(|ending| memmem::find_iter(text, ending).count());
    let endings = [("CRLF", pairs > 0), ("CR", returns > pairs), ("LF", feeds > pairs)];
    match endings.iter().filter(|it| it.1).map(|it| it.0).collect::<Vec<_>>().join(", ").as_str() {
        "LF" => {}
        "" => description += ", with no line terminators",
        endings => description += &format!(", with {endings} line terminators"),
    }
    if text.contains(&0x1b) {
        description += ", with escape sequences";
    }
    (description, media, encoding)
}

/// By its shape: one pair of brackets, and outside strings only what JSON has there.
fn is_json(text: &[u8]) -> bool {
    let (mut quoted, mut escaped) = (false, false);
    matches!(text.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']'])
        && text.iter().all(|byte| {
            quoted ^= *byte == b'"' && !escaped;
            escaped = *byte == b'\\' && !escaped;
            quoted || byte.is_ascii_digit() || b"\"{}[]:,+-.E \t\r\ntruefalsn".contains(byte)
        })
}
