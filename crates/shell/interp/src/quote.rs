//! Writing values so that the shell would read them back, in each of bash's styles.

use strands_shell_kit::text::{chars, first_char};

use crate::variables::{Attributes, Value, Variable};

/// `${name@Q}`
pub(crate) fn single(text: &[u8]) -> Vec<u8> {
    ansi(text).unwrap_or_else(|| apostrophes(text))
}

/// `alias` and `trap`.
pub(crate) fn apostrophes(text: &[u8]) -> Vec<u8> {
    let inside =
        text.iter().flat_map(|byte| if *byte == b'\'' { br"'\''" } else { std::slice::from_ref(byte) });
    b"'".iter().chain(inside).chain(b"'").copied().collect()
}

/// `set -x` and `set`.
pub(crate) fn if_needed(text: &[u8]) -> Vec<u8> {
    if text.is_empty() || has_specials(text) { single(text) } else { text.to_vec() }
}

/// `printf %q`
pub(crate) fn backslashes(text: &[u8]) -> Vec<u8> {
    if text.is_empty() {
        return b"''".to_vec();
    }
    ansi(text).unwrap_or_else(|| escaped(text, |at, byte| byte == b',' || is_special(at, byte)))
}

/// `declare -p`
pub(crate) fn double(text: &[u8]) -> Vec<u8> {
    ansi(text)
        .unwrap_or_else(|| [b"\"", &escaped(text, |_, byte| b"\"\\$`".contains(&byte))[..], b"\""].concat())
}

/// `declare -x name="value"`
pub(crate) fn declaration(name: &[u8], variable: &Variable) -> Vec<u8> {
    let letters = variable.letters();
    let mut line =
        [&b"declare -"[..], if letters.is_empty() { &b"-"[..] } else { &letters[..] }, b" ", name].concat();
    if let Some(value) = value(variable, double) {
        line.push(b'=');
        line.extend(value);
    }
    line
}

/// The right side of an assignment that would restore a variable.
pub(crate) fn value(variable: &Variable, scalar: fn(&[u8]) -> Vec<u8>) -> Option<Vec<u8>> {
    let array = match &variable.value {
        Value::Scalar(text) => return Some(scalar(text)),
        array if array.is_array() && !variable.has(Attributes::DECLARED) => array,
        _ => return None,
    };
    let pairs = array.keys().into_iter().zip(array.values());
    let pairs: Vec<_> =
        pairs.map(|(name, value)| [b"[", &key(&name)[..], b"]=", &double(&value)].concat()).collect();
    let spaced = matches!(array, Value::Associative(_)) && !pairs.is_empty();
    Some([&b"("[..], &pairs.join(&b' ')[..], if spaced { &b" )"[..] } else { b")" }].concat())
}

pub(crate) fn key(key: &[u8]) -> Vec<u8> {
    if has_specials(key) || key == b"@" { double(key) } else { key.to_vec() }
}

fn has_specials(text: &[u8]) -> bool {
    text.iter().enumerate().any(|(at, &byte)| is_special(at, byte)) || !chars(text).all(is_printable)
}

fn is_special(at: usize, byte: u8) -> bool {
    b" \t\n'\"\\|&;()<>!{}*[?]^$`".contains(&byte) || (at == 0 && b"~#".contains(&byte))
}

fn is_printable(character: &[u8]) -> bool {
    first_char(character).0.is_some_and(|character| !character.is_control())
}

fn escaped(text: &[u8], needs: impl Fn(usize, u8) -> bool) -> Vec<u8> {
    text.iter()
        .enumerate()
        .flat_map(|(at, &byte)| needs(at, byte).then_some(b'\\').into_iter().chain([byte]))
        .collect()
}

/// `$'…'`, if the text has characters that cannot be shown.
fn ansi(text: &[u8]) -> Option<Vec<u8>> {
    if chars(text).all(is_printable) {
        return None;
    }
    let mut quoted = b"$'".to_vec();
    for character in chars(text) {
        match b"\x07\x08\x1b\x0c\n\r\t\x0b\\'".iter().position(|&byte| [byte] == character) {
            Some(index) => quoted.extend([b'\\', b"abEfnrtv\\'"[index]]),
            None if is_printable(character) => quoted.extend_from_slice(character),
            None => character.iter().for_each(|byte| quoted.extend(format!("\\{byte:03o}").bytes())),
        }
    }
    quoted.push(b'\'');
    Some(quoted)
}
