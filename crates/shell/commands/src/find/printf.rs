//! The formats of `find -printf`.

use std::time::SystemTime;

use strands_shell_kit::printf::{Conversion, Escapes, unescape};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Kind, Metadata, Vfs, path};
use strands_shell_kit::{Result, Visit, Writer, fail};

use crate::system::date::{format_date, moment};

pub(super) enum Directive {
    Text(Vec<u8>),
    /// With the letter after `%A`, `%C` or `%T`.
    Field(Conversion, u8),
    /// The end of a line of `-ls`.
    Arrow,
}

pub(super) fn compile(mut format: &[u8]) -> Result<Vec<Directive>> {
    let mut directives = Vec::new();
    while !format.is_empty() {
        let end = memchr::memchr(b'%', format).unwrap_or(format.len());
        let mut text = Vec::new();
        unescape(&mut text, &format[..end], Escapes::Format);
        directives.extend((end > 0).then_some(Directive::Text(text)));
        let Some(rest) = format.get(end + 1..) else { break };
        format = rest;
        let conversion = Conversion::parse(&mut format, b"")?;
        directives.push(match conversion.letter {
            b'%' => Directive::Text(b"%".into()),
            b'A' | b'C' | b'T' if let Some(&field) = format.split_off_first() => {
                Directive::Field(conversion, field)
            }
            letter if b"abcdDfgGhHiklmMnpPstuUyY".contains(&letter) => Directive::Field(conversion, 0),
            letter => fail!("unrecognized format directive '%{}'", show(&[letter])),
        });
    }
    Ok(directives)
}

pub(super) fn print(
    format: &[Directive],
    fs: &Vfs,
    start: &[u8],
    visit: &Visit,
    out: &mut Writer,
) -> Result<()> {
    for directive in format {
        match directive {
            Directive::Text(text) => out.write(text)?,
            Directive::Arrow => match visit.node.read_link(fs) {
                Ok(target) => out.line(&[b" -> ", &target[..]].concat())?,
                Err(_) => out.byte(b'\n')?,
            },
            Directive::Field(conversion, detail) => {
                let (owned, whole) = (&mut Vec::new(), visit.path);
                let text: &[u8] = match conversion.letter {
                    b'p' => whole,
                    b'f' => path::base_name(whole),
                    b'h' => memchr::memrchr(b'/', whole).map_or(&b"."[..], |end| &whole[..end]),
                    b'H' => start,
                    b'P' => whole[start.len()..].strip_prefix(b"/").unwrap_or(&whole[start.len()..]),
                    letter => {
                        *owned = field(letter, *detail, fs, visit)?;
                        owned
                    }
                };
                match conversion.letter {
                    b'm' | b'd' if conversion.zero || conversion.alternate => {
                        let radix = if conversion.letter == b'm' { 8 } else { 10 };
                        let number = i64::from_str_radix(&show(text), radix).unwrap_or(0);
                        let letter = if radix == 8 { b'o' } else { b'd' };
                        Conversion { letter, ..*conversion }.integer(out.buffer(), number);
                    }
                    _ => conversion.bytes(out.buffer(), text),
                }
                out.settle()?;
            }
        }
    }
    Ok(())
}

pub(super) fn type_letter(kind: Kind) -> u8 {
    match kind {
        Kind::File => b'f',
        Kind::Directory => b'd',
        Kind::Symlink => b'l',
        Kind::Device => b'c',
        Kind::Other => b'p',
    }
}

pub(super) fn owner_id(metadata: &Metadata) -> u64 {
    if metadata.system { 0 } else { 1000 }
}

fn field(letter: u8, detail: u8, fs: &Vfs, visit: &Visit) -> Result<Vec<u8>> {
    let metadata = match letter {
        b'd' => return Ok(visit.depth.to_string().into()),
        b'y' => return Ok(vec![type_letter(visit.kind)]),
        b'Y' => return Ok(vec![fs.metadata(visit.path).map_or(b'N', |it| type_letter(it.kind))]),
        b'l' => return Ok(visit.node.read_link(fs).unwrap_or_default()),
        _ => visit.node.metadata(fs)?,
    };
    let kilobytes = if metadata.is_symlink() { 0 } else { metadata.size.div_ceil(4096) * 4 };
    let text = match letter {
        b's' => metadata.size.to_string(),
        b'k' => kilobytes.to_string(),
        b'b' => (2 * kilobytes).to_string(),
        b'm' => format!("{:o}", metadata.mode),
        b'M' => metadata.mode_text(),
        b'n' => metadata.links.to_string(),
        b'i' => metadata.inode.to_string(),
        b'D' => metadata.device.to_string(),
        b'u' | b'g' => metadata.owner().to_owned(),
        b'U' | b'G' => owner_id(&metadata).to_string(),
        b'a' | b'A' => time(metadata.accessed, detail),
        _ => time(metadata.modified, detail),
    };
    Ok(text.into())
}

fn time(time: SystemTime, field: u8) -> String {
    let time = moment(time, &jiff::tz::TimeZone::UTC);
    let single = [b'%', field];
    let format: &[u8] = match field {
        0 => b"%a %b %e %T.%N0 %Y",
        b'@' => b"%s.%N0",
        b'+' => b"%F+%T.%N0",
        b'S' => b"%S.%N0",
        b'T' | b'X' => b"%T.%N0",
        b'c' => b"%a %b %e %T %Y",
        b'x' => b"%D",
        _ => &single,
    };
    let mut text = Vec::new();
    format_date(&mut text, format, &time);
    show(&text).into_owned()
}
