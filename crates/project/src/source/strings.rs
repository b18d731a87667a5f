//! The value of a string literal.

use std::str::Chars;

use tree_sitter::Node;

use super::parts;
use crate::Script;

/// `None` if `node` is no string, or one that is computed or has a rare escape.
pub(super) fn value(node: Node<'_>, text: &str, script: Script) -> Option<String> {
    let is_computed = || parts(node).iter().any(|part| part.kind() == "template_substitution");
    if !matches!(node.kind(), "string" | "template_string") || is_computed() {
        return None;
    }
    // Both languages read any line ending in a source as a line feed.
    let literal = text[node.byte_range()].replace("\r\n", "\n").replace('\r', "\n");
    let (prefix, quoted) = literal.split_at(literal.find(['"', '\'', '`'])?);
    let is_triple = script == Script::Python && (quoted.starts_with("\"\"\"") || quoted.starts_with("'''"));
    let width = if is_triple { 3 } else { 1 };
    let body = quoted.get(width..quoted.len().checked_sub(width)?)?;
    match prefix {
        "r" | "R" => Some(body.to_owned()),
        "" | "u" | "U" => unescape(body, script),
        _ => None,
    }
}

/// Goes through UTF-16, since JavaScript writes a character as two escapes.
fn unescape(body: &str, script: Script) -> Option<String> {
    let (mut units, mut rest) = (Vec::with_capacity(body.len()), body.chars());
    let is_python = script == Script::Python;
    while let Some(next) = rest.next() {
        let code = match next {
            '\\' => match rest.next()? {
                '\n' => continue,
                'n' => 0x0a,
                't' => 0x09,
                'r' => 0x0d,
                'b' => 0x08,
                'f' => 0x0c,
                'v' => 0x0b,
                'a' if is_python => 0x07,
                'x' => hex(&mut rest, 2)?,
                'U' if is_python => hex(&mut rest, 8)?,
                'u' if !is_python && rest.as_str().starts_with('{') => {
                    let (digits, after) = rest.as_str()[1..].split_once('}')?;
                    rest = after.chars();
                    u32::from_str_radix(digits, 16).ok()?
                }
                'u' => hex(&mut rest, 4)?,
                '0'..='9' | 'N' => return None,
                kept @ ('\\' | '"' | '\'') => kept.into(),
                other => {
                    units.extend(is_python.then_some(u16::from(b'\\')));
                    other.into()
                }
            },
            plain => plain.into(),
        };
        match u16::try_from(code) {
            Ok(unit) => units.push(unit),
            Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
        }
    }
    String::from_utf16(&units).ok()
}

fn hex(rest: &mut Chars<'_>, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code << 4 | rest.next()?.to_digit(16)?))
}
