//! Where PCRE, which `-P` means, and the `regex` crates read a pattern differently.

use std::borrow::Cow;

use strands_shell_kit::Bytes;

pub(super) fn from_pcre(pattern: &[u8]) -> Bytes {
    let (mut out, mut rest, mut in_class) = (Vec::new(), pattern, false);
    while let [byte, ..] = *rest {
        let (text, length): (Cow<[u8]>, _) = match rest {
            [b'\\', b'Q', quoted @ ..] => {
                let end = memchr::memmem::find(quoted, br"\E").unwrap_or(quoted.len());
                (quoted[..end].iter().flat_map(|&it| literal(it)).collect(), 2 + end)
            }
            [b'\\', b'E', ..] => (Cow::default(), 2),
            [b'\\', b'h', ..] => (br"[ \t]"[..].into(), 2),
            [b'\\', b'H', ..] => (br"[^ \t]"[..].into(), 2),
            [b'\\', b'v', ..] => (br"[\n-\r]"[..].into(), 2),
            [b'\\', b'V', ..] => (br"[^\n-\r]"[..].into(), 2),
            [b'\\', b'e', ..] => (br"\x1b"[..].into(), 2),
            [b'\\', b'0', digits @ ..] => {
                let digits = digits.iter().take(2).map_while(|&it| char::from(it).to_digit(8));
                let (count, code) = digits.fold((0, 0), |(count, code), digit| (count + 1, code * 8 + digit));
                (format!(r"\x{code:02x}").into_bytes().into(), 2 + count)
            }
            [b'\\', b'<' | b'>', ..] => (rest[1..2].into(), 2),
            [b'\\', _, ..] => (rest[..2].into(), 2),
            [b'[', b':', name @ ..] if in_class && let Some(end) = memchr::memmem::find(name, b":]") => {
                (rest[..end + 4].into(), end + 4)
            }
            // Classes do not nest, and have no operators.
            [b'[' | b'&' | b'~', ..] if in_class => (literal(byte).collect(), 1),
            [b'[', after @ ..] => {
                in_class = true;
                let caret = usize::from(after.starts_with(b"^"));
                let length = 1 + caret + usize::from(after[caret..].starts_with(b"]"));
                (rest[..length].into(), length)
            }
            _ => {
                in_class &= byte != b']' && byte != b'\n';
                (rest[..1].into(), 1)
            }
        };
        out.extend_from_slice(&text);
        rest = &rest[length..];
    }
    out.into()
}

fn literal(byte: u8) -> impl Iterator<Item = u8> {
    br"\.+*?()|[]{}^$#&-~".contains(&byte).then_some(b'\\').into_iter().chain([byte])
}
