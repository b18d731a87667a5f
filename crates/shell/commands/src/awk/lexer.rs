//! From a program's text to tokens.

use strands_shell_kit::printf::{Escapes, unescape};
use strands_shell_kit::text::show;
use strands_shell_kit::{Result, fail};

use super::value::number_prefix;

/// Longer ones come first.
const SYMBOLS: &[&str] = &[
    "**=", "&&", "||", "++", "--", "+=", "-=", "*=", "/=", "%=", "^=", "**", "==", "!=", "<=", ">=", ">>",
    "!~", "{", "}", "(", ")", "[", "]", ";", "\n", ",", "+", "-", "*", "/", "%", "^", "!", ">", "<", "|",
    "?", ":", "~", "$", "=",
];
const KEYWORDS: &[&str] = &[
    "BEGIN",
    "END",
    "BEGINFILE",
    "ENDFILE",
    "function",
    "func",
    "if",
    "else",
    "while",
    "for",
    "do",
    "break",
    "continue",
    "next",
    "nextfile",
    "exit",
    "return",
    "delete",
    "in",
    "getline",
    "print",
    "printf",
    "switch",
    "case",
    "default",
];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    /// Punctuation or a keyword.
    Symbol(&'static str),
    Name(String),
    /// A name with `(` directly after it.
    Call(String),
    Number(f64),
    String(Vec<u8>),
    Regex(Vec<u8>),
    End,
}

/// Each token, with its offset.
pub(super) fn tokens(source: &[u8]) -> Result<Vec<(Token, usize)>> {
    let (mut tokens, mut rest) = (Vec::<(Token, usize)>::new(), source);
    rest = rest.strip_prefix(b"\xef\xbb\xbf").unwrap_or(rest);
    loop {
        let offset = source.len() - rest.len();
        let span = |wanted: fn(&u8) -> bool| rest.iter().take_while(|it| wanted(it)).count();
        let (token, length) = match rest {
            [] => break,
            [b' ' | b'\t' | b'\r', ..] => (None, 1),
            [b'\\', b'\n', ..] => (None, 2),
            [b'\\', b'\r', b'\n', ..] => (None, 3),
            [b'#', ..] => (None, span(|&it| it != b'\n')),
            [b'"', ..] => {
                let length = quoted(rest).ok_or_else(|| at(source, offset, "unterminated string"))?;
                (Some(Token::String(decode(&rest[1..length - 1]))), length)
            }
            [b'/', ..] if !ends_operand(&tokens) => {
                let length = quoted(rest).ok_or_else(|| at(source, offset, "unterminated regexp"))?;
                (Some(Token::Regex(rest[1..length - 1].to_vec())), length)
            }
            [b'0', b'x' | b'X', digit, digits @ ..] if digit.is_ascii_hexdigit() => {
                let length = 3 + digits.iter().take_while(|it| it.is_ascii_hexdigit()).count();
                let value = u64::from_str_radix(&show(&rest[2..length]), 16).unwrap_or(u64::MAX);
                (Some(Token::Number(value as f64)), length)
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                let (value, length) = number_prefix(rest);
                let octal = u64::from_str_radix(&show(&rest[..length]), 8).ok().filter(|_| rest[0] == b'0');
                (Some(Token::Number(octal.map_or(value, |it| it as f64))), length)
            }
            [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                let length = span(|&it| it.is_ascii_alphanumeric() || it == b'_');
                let name = show(&rest[..length]).into_owned();
                let token = match KEYWORDS.iter().find(|keyword| **keyword == name) {
                    Some(keyword) => Token::Symbol(keyword),
                    None if rest.get(length) == Some(&b'(') => Token::Call(name),
                    None => Token::Name(name),
                };
                (Some(token), length)
            }
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(symbol.as_bytes())) {
                Some(symbol) => (Some(Token::Symbol(symbol)), symbol.len()),
                None => fail!("{}", at(source, offset, "invalid character")),
            },
        };
        tokens.extend(token.map(|token| (token, offset)));
        rest = &rest[length..];
    }
    tokens.push((Token::End, source.len()));
    Ok(tokens)
}

/// An error that shows its line and points into it.
pub(super) fn at(source: &[u8], offset: usize, message: impl std::fmt::Display) -> strands_shell_kit::Error {
    let start =
        memchr::memrchr(b'\n', &source[..offset]).map_or(0, |it| it + 1).max(offset.saturating_sub(200));
    let end = memchr::memchr(b'\n', &source[offset..]).unwrap_or(source.len() - offset).min(200) + offset;
    let (line, column) = (memchr::memchr_iter(b'\n', &source[..offset]).count() + 1, offset - start);
    let text = show(&source[start..end]);
    strands_shell_kit::Error::new(format_args!("line {line}: {message}\n{text}\n{:column$}^", ""))
}

/// Decodes the escapes of a string. One that means nothing is its plain character.
pub(super) fn decode(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some(at) = memchr::memchr(b'\\', text).filter(|at| at + 1 < text.len()) {
        plain.extend_from_slice(&text[..at]);
        let digits = |skip: usize, radix| {
            skip + text[at + skip..]
                .iter()
                .take(4 - skip)
                .take_while(|it| char::from(**it).is_digit(radix))
                .count()
        };
        let length = match text[at + 1] {
            b'0'..=b'7' => digits(1, 8),
            b'x' => digits(2, 16),
            _ => 2,
        };
        match text[at + 1] {
            b'\n' => {}
            b'0'..=b'7' | b'x' | b'a' | b'b' | b'f' | b'n' | b'r' | b't' | b'v' => {
                unescape(&mut plain, &text[at..at + length], Escapes::Format);
            }
            other => plain.push(other),
        }
        text = &text[at + length..];
    }
    plain.extend_from_slice(text);
    plain
}

/// Whether a `/` here divides.
fn ends_operand(tokens: &[(Token, usize)]) -> bool {
    match tokens.last().map(|last| &last.0) {
        Some(Token::Symbol(symbol)) => matches!(*symbol, ")" | "]" | "++" | "--"),
        last => last.is_some(),
    }
}

/// The length of a string or regex, with both its delimiters.
fn quoted(text: &[u8]) -> Option<usize> {
    let (delimiter, mut at, mut brackets) = (text[0], 1, 0);
    loop {
        at += match text.get(at..)? {
            [] | [b'\n', ..] => return None,
            [b'\\', ..] => 2,
            [byte, ..] if *byte == delimiter && brackets == 0 => return Some(at + 1),
            [b'[', after @ ..] if delimiter == b'/' && (brackets == 0 || after.starts_with(b":")) => {
                brackets += 1;
                let negated = usize::from(after.starts_with(b"^"));
                1 + negated + usize::from(after[negated..].starts_with(b"]"))
            }
            [b']', ..] if brackets > 0 => {
                brackets -= 1;
                1
            }
            _ => 1,
        };
    }
}
