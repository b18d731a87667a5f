//! Command-line options, with GNU's conventions: clusters (`-la`), attached values (`-n5`, `--lines=5`),
//! unambiguous abbreviations, options after operands, and `--`.
//!
//! A command lists its options in one string, separated by white space. Each is its names joined by commas,
//! then `=` if it takes a value or `?` if a value may be attached. It is known by its first name.
//!
//! | In the list | Means |
//! |---|---|
//! | `n,lines=` | `-n 5`, `-n5`, `--lines 5`, `--lines=5` |
//! | `color?` | `--color`, `--color=never` |
//! | `#` | `-5`, with the digits as its value; as in `n,#,lines=` it can be another name |
//! | `+`, first | the first operand ends the options, as for `env` and `xargs` |
//! | `-`, first | an argument such as `-5` or `-.5` is an operand and ends the options, as for `seq` |

use std::str::FromStr;

use crate::text::{parse, show};
use crate::{Error, Result, fail};

/// A parsed command line.
#[derive(Debug, Default)]
pub struct Options<'a> {
    /// In the order given.
    pub flags: Vec<Flag<'a>>,
    pub operands: Vec<&'a [u8]>,
}

/// One use of an option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flag<'a> {
    /// The first of its names in the list.
    pub name: &'static str,
    pub value: Option<&'a [u8]>,
    /// How many operands came before it.
    pub position: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct Declared(&'static str);

impl<'a> Options<'a> {
    pub fn parse(args: &'a [Vec<u8>], list: &'static str) -> Result<Self> {
        let mut options = Self::default();
        let mut args = args.iter().map(Vec::as_slice);
        while let Some(arg) = args.next() {
            match arg {
                b"--" => break,
                [b'-', b'-', long @ ..] => options.long(long, &mut args, list)?,
                [b'-', b'0'..=b'9' | b'.', ..] if list.starts_with('-') => {
                    options.operands.push(arg);
                    break;
                }
                [b'-', cluster @ ..] if !cluster.is_empty() => options.cluster(cluster, &mut args, list)?,
                _ => {
                    options.operands.push(arg);
                    if list.starts_with('+') {
                        break;
                    }
                }
            }
        }
        options.operands.extend(args);
        Ok(options)
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    /// The last value given.
    pub fn value(&self, name: &str) -> Option<&'a [u8]> {
        self.flags.iter().rfind(|flag| flag.name == name)?.value
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.flags.iter().filter(move |flag| flag.name == name).filter_map(|flag| flag.value)
    }

    /// The last value as a number. If it is none, the error is `invalid WHAT: 'VALUE'`.
    pub fn number<T: FromStr>(&self, name: &str, what: &str) -> Result<Option<T>> {
        let invalid = |value| Error::new(format_args!("invalid {what}: '{}'", show(value)));
        self.value(name).map(|value| parse(value).ok_or_else(|| invalid(value))).transpose()
    }

    /// Whichever of these came last, for options that override each other.
    pub fn last_of(&self, names: &[&str]) -> Option<&'static str> {
        self.flags.iter().rfind(|flag| names.contains(&flag.name)).map(|flag| flag.name)
    }

    fn long(
        &mut self,
        text: &'a [u8],
        args: &mut dyn Iterator<Item = &'a [u8]>,
        list: &'static str,
    ) -> Result<()> {
        let mut halves = text.splitn(2, |&byte| byte == b'=');
        let (given, attached) = (halves.next().unwrap_or(text), halves.next());
        let matching = |exact: bool| {
            declared(list).filter(move |option| {
                let mut names = option.names().filter(|name| name.len() > 1).map(str::as_bytes);
                names.any(|name| if exact { name == given } else { name.starts_with(given) })
            })
        };
        let mut abbreviated = matching(false);
        let option = match (matching(true).next(), given, abbreviated.next(), abbreviated.next()) {
            (Some(option), ..) => option,
            (_, b"help", ..) => return Err(Error::Help(list)),
            (_, b"version", ..) => return Err(Error::Version),
            (_, _, Some(option), None) => option,
            (_, _, Some(_), Some(_)) => fail!("option '--{}' is ambiguous", show(given)),
            _ => fail!("unrecognized option '--{}'", show(text)),
        };
        let value = match (option.suffix(), attached) {
            (None, Some(_)) => fail!("option '--{}' doesn't allow an argument", show(given)),
            (Some(b'='), None) => match args.next() {
                None => fail!("option '--{}' requires an argument", show(given)),
                value => value,
            },
            _ => attached,
        };
        self.push(option, value);
        Ok(())
    }

    fn cluster(
        &mut self,
        mut rest: &'a [u8],
        args: &mut dyn Iterator<Item = &'a [u8]>,
        list: &'static str,
    ) -> Result<()> {
        let named = |letter: u8| declared(list).find(|it| it.names().any(|name| name.as_bytes() == [letter]));
        while let [letter, after @ ..] = rest {
            let Some(option) = named(*letter).filter(|_| *letter != b'#') else {
                let (digits, after) = rest.split_at(rest.iter().take_while(|it| it.is_ascii_digit()).count());
                match named(b'#').filter(|_| !digits.is_empty()) {
                    Some(option) => self.push(option, Some(digits)),
                    None => fail!("invalid option -- '{}'", show(&[*letter])),
                }
                rest = after;
                continue;
            };
            let value = match (option.suffix(), after) {
                (Some(b'='), []) => match args.next() {
                    None => fail!("option requires an argument -- '{}'", char::from(*letter)),
                    value => value,
                },
                (None, _) | (_, []) => None,
                _ => Some(after),
            };
            self.push(option, value);
            rest = if value.is_some() { &[] } else { after };
        }
        Ok(())
    }

    fn push(&mut self, option: Declared, value: Option<&'a [u8]>) {
        let name = option.names().next().unwrap_or_default();
        self.flags.push(Flag { name, value, position: self.operands.len() });
    }
}

impl Declared {
    fn suffix(self) -> Option<u8> {
        self.0.bytes().last().filter(|last| b"=?".contains(last))
    }

    fn names(self) -> impl Iterator<Item = &'static str> {
        self.0[..self.0.len() - usize::from(self.suffix().is_some())].split(',')
    }
}

fn declared(list: &'static str) -> impl Iterator<Item = Declared> {
    list.trim_start_matches(['+', '-']).split_ascii_whitespace().map(Declared)
}

/// A line for each option, for `--help`.
pub(crate) fn describe(list: &'static str) -> String {
    let line = |option: Declared| {
        let names = option.names().map(|name| match name {
            "#" => "-NUMBER".to_owned(),
            _ => format!("{}{name}", if name.len() > 1 { "--" } else { "-" }),
        });
        let value = option.suffix().map_or("", |suffix| if suffix == b'=' { " VALUE" } else { "[=VALUE]" });
        format!("  {}{value}\n", names.collect::<Vec<_>>().join(", "))
    };
    declared(list).map(line).collect()
}
