//! `cksum`, `md5sum`, `sha1sum` and the SHA-2 family.

use sha2::Digest;
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Context, Error, Options, Reader, Result, fail, vfs};

use super::rows::push_digits;
use crate::text::records::terminator;

const OPTIONS: &str = "b,binary c,check ignore-missing quiet status strict t,text tag w,warn z,zero";

pub(crate) fn checksum<D: Digest>(cx: &mut Context) -> Result<i32> {
    run(cx, hash::<D>, <D as Digest>::output_size() * 2)
}

/// POSIX's CRC is gzip's with the bits in the other order, so the same fast routine serves.
pub(crate) fn cksum(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "")?;
    cx.each_input(&options.operands, |cx, name, mut input| {
        let (mut crc, mut size) = (crc32fast::Hasher::new_with_initial(u32::MAX), 0_u64);
        let mut add =
            |bytes: &[u8]| crc.update(&bytes.iter().map(|it| it.reverse_bits()).collect::<Vec<_>>());
        while let Some(block) = input.block()? {
            add(&block);
            size += block.len() as u64;
        }
        add(&size.to_le_bytes()[..8 - size.leading_zeros() as usize / 8]);
        write!(cx.out, "{} {size}", crc.finalize().reverse_bits())?;
        cx.out.line(&if options.operands.is_empty() { Vec::new() } else { [b" ", name].concat() })
    })
}

type Hash = fn(Reader) -> Result<Vec<u8>>;

/// In hexadecimal.
fn hash<D: Digest>(mut input: Reader) -> Result<Vec<u8>> {
    let (mut digest, mut text) = (D::new(), Vec::new());
    while let Some(block) = input.block()? {
        digest.update(&block);
    }
    digest.finalize().iter().for_each(|&byte| push_digits::<16>(&mut text, byte.into(), 2));
    Ok(text)
}

fn run(cx: &mut Context, hash: Hash, length: usize) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let (tag, mut failed) = (cx.name.trim_end_matches("sum").to_uppercase(), false);
    if !options.has("c")
        && let Some(flag) = options.last_of(&["ignore-missing", "quiet", "status", "strict"])
    {
        fail!("the --{flag} option is meaningful only when verifying checksums");
    }
    let status = cx.each_input(&options.operands, |cx, name, input| {
        if options.has("c") {
            return check(cx, &options, name, input, hash, length).map(|passed| failed |= !passed);
        }
        let (sum, escaped) = (hash(input)?, if options.has("z") { name.to_vec() } else { escape(name) });
        cx.out.write(if escaped == name { b"" } else { b"\\" })?;
        cx.out.write(&match options.last_of(&["b", "t"]) {
            _ if options.has("tag") => [tag.as_bytes(), b" (", &escaped, b") = ", &sum].concat(),
            Some("b") => [&sum[..], b" *", &escaped].concat(),
            _ => [&sum[..], b"  ", &escaped].concat(),
        })?;
        cx.out.byte(terminator(&options))
    })?;
    Ok(status | i32::from(failed))
}

fn check(
    cx: &mut Context,
    options: &Options,
    list: &[u8],
    mut input: Reader,
    hash: Hash,
    length: usize,
) -> Result<bool> {
    let (mut number, mut malformed, mut unread, mut wrong, mut right) = (0, 0, 0, 0, 0);
    let silent = options.has("status");
    while let Some(line) = input.record(b'\n')? {
        number += 1;
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
        if matches!(line, [] | [b'#', ..]) {
            continue;
        }
        let Some((sum, name)) = entry(line, length) else {
            malformed += 1;
            if options.has("w") {
                cx.warn(format_args!("{}: {number}: improperly formatted checksum line", show(list)))?;
            }
            continue;
        };
        let (count, verdict) = match cx.open(&name).and_then(hash) {
            Ok(actual) if actual.eq_ignore_ascii_case(sum) => (&mut right, "OK"),
            Ok(_) => (&mut wrong, "FAILED"),
            Err(Error::Fs(vfs::Error::NotFound)) if options.has("ignore-missing") => continue,
            Err(error) => {
                Err(error).about(&name).or_else(|error| cx.report(error))?;
                (&mut unread, "FAILED open or read")
            }
        };
        *count += 1;
        if !(silent || verdict == "OK" && options.has("quiet")) {
            cx.out.line(&[&name, &b": "[..], verdict.as_bytes()].concat())?;
        }
    }
    if unread + wrong + right == 0 {
        let reason = if options.has("ignore-missing") {
            "no file was verified"
        } else {
            "no properly formatted checksum lines found"
        };
        fail!("{}: {reason}", show(list));
    }
    for (count, one, many) in [
        (malformed, "line is improperly formatted", "lines are improperly formatted"),
        (unread, "listed file could not be read", "listed files could not be read"),
        (wrong, "computed checksum did NOT match", "computed checksums did NOT match"),
    ] {
        if count > 0 && !silent {
            cx.warn(format_args!("WARNING: {count} {}", if count == 1 { one } else { many }))?;
        }
    }
    Ok(unread + wrong == 0 && (malformed == 0 || !options.has("strict")))
}

/// The sum and the name in `SUM  NAME` or `TAG (NAME) = SUM`.
fn entry(line: &[u8], length: usize) -> Option<(&[u8], Vec<u8>)> {
    let body = line.strip_prefix(b"\\").unwrap_or(line);
    let is_sum = |text: &[u8]| text.iter().all(u8::is_ascii_hexdigit);
    let (sum, name) = match body.split_at_checked(length)? {
        (sum, [b' ', b' ' | b'*', name @ ..] | [b' ' | b'\t', name @ ..]) if is_sum(sum) => (sum, name),
        _ => {
            let (start, sum) = body.split_at(body.len() - length);
            let name =
                start.get(start.iter().position(|&byte| byte == b'(')? + 1..)?.strip_suffix(b") = ")?;
            is_sum(sum).then_some((sum, name))?
        }
    };
    let mut bytes = name.iter().copied();
    let unescaped = std::iter::from_fn(|| match bytes.next()? {
        b'\\' if body.len() < line.len() => bytes.next().map(|it| {
            if it == b'n' {
                b'\n'
            } else if it == b'r' {
                b'\r'
            } else {
                it
            }
        }),
        byte => Some(byte),
    });
    Some((sum, unescaped.collect()))
}

fn escape(name: &[u8]) -> Vec<u8> {
    let escaped = name.iter().flat_map(|byte| match byte {
        b'\\' => b"\\\\",
        b'\n' => b"\\n",
        b'\r' => b"\\r",
        _ => std::slice::from_ref(byte),
    });
    escaped.copied().collect()
}
