//! `expr`

use num_bigint::{BigInt, Sign};
use strands_shell_kit::regex::{Captures, Flags, Regex, Syntax};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Budget, Context, Result, fail};

use super::decimal::MAX_DIGITS;
use crate::locale::Locale;

/// From the loosest to the tightest.
const LEVELS: &[&[&str]] =
    &[&["|"], &["&"], &["<", "<=", "=", "==", "!=", ">=", ">"], &["+", "-"], &["*", "/", "%"], &[":"]];

struct Parser<'a> {
    rest: &'a [Vec<u8>],
    budget: &'a Budget,
    locale: Locale,
}

pub(super) fn expr(cx: &mut Context) -> Result<i32> {
    let mut parser = Parser {
        rest: cx.args.strip_prefix(&[b"--".to_vec()]).unwrap_or(cx.args),
        budget: cx.budget,
        locale: Locale::of(cx),
    };
    let value = parser.binary(0, true)?;
    if let Some(extra) = parser.rest.first() {
        fail!("syntax error: unexpected argument '{}'", show(extra));
    }
    cx.out.line(&value).map(|()| is_null(&value).into())
}

impl Parser<'_> {
    /// An operand that is not `live` is only parsed, as it cannot change the result.
    fn binary(&mut self, level: usize, live: bool) -> Result<Vec<u8>> {
        let Some(operators) = LEVELS.get(level) else { return self.primary(live) };
        let mut left = self.binary(level + 1, live)?;
        while let Some(&operator) =
            operators.iter().find(|it| self.rest.first().is_some_and(|next| next == it.as_bytes()))
        {
            self.rest = &self.rest[1..];
            let is_decided = (operator == "|" && !is_null(&left)) || (operator == "&" && is_null(&left));
            let right = self.binary(level + 1, live && !is_decided)?;
            if live {
                left = apply(operator, left, right, self.locale)?;
            }
        }
        Ok(left)
    }

    fn primary(&mut self, live: bool) -> Result<Vec<u8>> {
        self.budget.check_stack()?;
        let Some(word) = self.rest.split_off_first() else { fail!("syntax error: missing argument") };
        let locale = self.locale;
        Ok(match &word[..] {
            b"+" if let Some(quoted) = self.rest.split_off_first() => quoted.clone(),
            b"(" => {
                let inside = self.binary(0, live)?;
                if self.rest.split_off_first().is_none_or(|close| close != b")") {
                    fail!("syntax error: expecting ')'");
                }
                inside
            }
            b")" => fail!("syntax error: unexpected ')'"),
            b"length" => locale.count(&self.primary(live)?).to_string().into(),
            b"match" => apply(":", self.primary(live)?, self.primary(live)?, locale)?,
            b"index" => {
                let (text, wanted) = (self.primary(live)?, self.primary(live)?);
                let wanted: foldhash::HashSet<_> = locale.chars(&wanted).collect();
                locale
                    .chars(&text)
                    .position(|it| wanted.contains(it))
                    .map_or(0, |at| at + 1)
                    .to_string()
                    .into()
            }
            b"substr" => {
                match (self.primary(live)?, parse::<usize>(&self.primary(live)?), parse(&self.primary(live)?))
                {
                    (text, Some(start @ 1..), Some(length)) => {
                        let rest = &text[locale.offset(&text, start - 1)..];
                        rest[..locale.offset(rest, length)].to_vec()
                    }
                    _ => Vec::new(),
                }
            }
            _ => word.clone(),
        })
    }
}

fn apply(operator: &str, left: Vec<u8>, right: Vec<u8>, locale: Locale) -> Result<Vec<u8>> {
    let text = match (operator, integer(&left).zip(integer(&right))) {
        ("|", _) => return Ok([left, right].into_iter().find(|it| !is_null(it)).unwrap_or(b"0".into())),
        ("&", _) => return Ok(if is_null(&left) || is_null(&right) { b"0".into() } else { left }),
        (":", _) => {
            let (regex, mut captures) = (
                Regex::new(
                    &right,
                    Syntax::Basic,
                    Flags { bytes: locale == Locale::Bytes, ..Flags::default() },
                )?,
                Captures::default(),
            );
            let found = regex.captures_at(&left, 0, &mut captures)?.filter(|found| found.start == 0);
            if regex.group_count() > 0 {
                return Ok(found.map_or(Vec::new(), |_| captures.text(1, &left).to_vec()));
            }
            found.map_or(0, |found| locale.count(&left[found])).to_string()
        }
        ("+" | "-" | "*" | "/" | "%", None) => fail!("non-integer argument"),
        ("/" | "%", Some((_, b))) if b.sign() == Sign::NoSign => fail!("division by zero"),
        ("+", Some((a, b))) => (a + b).to_string(),
        ("-", Some((a, b))) => (a - b).to_string(),
        ("*", Some((a, b))) => (a * b).to_string(),
        ("/", Some((a, b))) => (a / b).to_string(),
        ("%", Some((a, b))) => (a % b).to_string(),
        (_, integers) => {
            let order = integers.map_or_else(|| left.cmp(&right), |(a, b)| a.cmp(&b));
            let holds = if operator == "!=" {
                order.is_ne()
            } else {
                operator.contains(['<', '=', '>'][(order as i8 + 1) as usize])
            };
            u8::from(holds).to_string()
        }
    };
    Ok(text.into())
}

fn integer(text: &[u8]) -> Option<BigInt> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    (digits.len() <= MAX_DIGITS && digits.iter().all(u8::is_ascii_digit)).then(|| parse(text))?
}

fn is_null(text: &[u8]) -> bool {
    text != b"-" && text.strip_prefix(b"-").unwrap_or(text).iter().all(|&byte| byte == b'0')
}
