//! `[[ ]]` and `test`.

use strands_shell_kit::regex::{self, Captures, Regex, Syntax};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::vfs::{Access, Kind, Metadata};
use strands_shell_kit::{Error, fail, glob};
use strands_shell_syntax::{Comparison, Condition, Word};

use crate::Interpreter;
use crate::arithmetic::plain_number;
use crate::expand::Purpose;
use crate::flow::{Flow, Outcome};
use crate::settings::{self, SET_OPTIONS, Setting};
use crate::variables::Attributes;

impl Interpreter {
    pub(crate) fn run_condition(&mut self, condition: &Condition) -> Outcome {
        Ok(match condition {
            Condition::Unary(letter, word) => {
                let operand = self.expand_text(word)?;
                let _held = self.retain(operand.len())?;
                i32::from(!self.test_unary(*letter as u8, &operand)?)
            }
            Condition::Binary(left, comparison, right) => self.run_comparison(left, *comparison, right)?,
            Condition::Not(inner) => i32::from(self.run_condition(inner)? == 0),
            Condition::All(inner) | Condition::Any(inner) => {
                let mut status = 0;
                for operand in inner {
                    status = self.run_condition(operand)?;
                    if (status == 0) == matches!(condition, Condition::Any(_)) {
                        break;
                    }
                }
                status
            }
        })
    }

    /// The `test` builtin. Up to four arguments are read by their count, as POSIX says.
    pub(crate) fn test(&mut self, args: &[Vec<u8>]) -> Outcome {
        self.test_counted(args).map(|holds| i32::from(!holds)).map_err(|flow| match flow {
            Flow::Error(error) => error.with_status(2).into(),
            flow => flow,
        })
    }

    fn run_comparison(&mut self, left: &Word, comparison: Comparison, right: &Word) -> Outcome {
        let (left, ignore_case) = (self.expand_text(left)?, self.is(Setting::NoCaseMatch));
        let _held = self.retain(left.len())?;
        let holds = match comparison {
            Comparison::Matches | Comparison::Differs => {
                self.matches(&left, right, glob::Flags { extglob: true, ignore_case })?
                    == (comparison == Comparison::Matches)
            }
            Comparison::Regex => {
                let pattern = self.expand_for(Purpose::Regex, right)?;
                let flags = regex::Flags { ignore_case, ..regex::Flags::default() };
                let dangling = matches!(pattern.first(), Some(b'*' | b'+' | b'?' | b'{'));
                let Some(regex) = Regex::new(&pattern, Syntax::Extended, flags).ok().filter(|_| !dangling)
                else {
                    return Ok(2);
                };
                let mut captures = Captures::default();
                let found = regex.captures_at(&left, 0, &mut captures)?.is_some();
                let groups =
                    (0..=regex.group_count()).filter(|_| found).map(|group| captures.text(group, &left));
                self.budget.fits(groups.clone().map(<[u8]>::len).sum())?;
                self.set_list(b"BASH_REMATCH", groups.map(<[u8]>::to_vec))?;
                found
            }
            _ => {
                let right = self.expand_text(right)?;
                let _held = self.retain(right.len())?;
                let compared = self.compare(&left, comparison, &right, Self::evaluate_text);
                return compared
                    .map(|holds| i32::from(!holds))
                    .or_else(|flow| self.reported("[[", Err(flow)));
            }
        };
        Ok(i32::from(!holds))
    }

    fn compare(
        &mut self,
        left: &[u8],
        comparison: Comparison,
        right: &[u8],
        number: fn(&mut Self, &[u8]) -> Outcome<i64>,
    ) -> Outcome<bool> {
        let file = |path| self.fs.metadata(path).ok();
        let modified = |path| file(path).map(|file| file.modified);
        Ok(match comparison {
            Comparison::Matches | Comparison::Regex => left == right,
            Comparison::Differs => left != right,
            Comparison::SortsBefore => left < right,
            Comparison::SortsAfter => left > right,
            Comparison::NewerFile => modified(left) > modified(right),
            Comparison::OlderFile => modified(left) < modified(right),
            Comparison::SameFile => file(left).zip(file(right)).is_some_and(|(a, b)| a.is_same_file(&b)),
            Comparison::Equal => number(self, left)? == number(self, right)?,
            Comparison::NotEqual => number(self, left)? != number(self, right)?,
            Comparison::Less => number(self, left)? < number(self, right)?,
            Comparison::LessOrEqual => number(self, left)? <= number(self, right)?,
            Comparison::Greater => number(self, left)? > number(self, right)?,
            Comparison::GreaterOrEqual => number(self, left)? >= number(self, right)?,
        })
    }

    fn test_unary(&mut self, letter: u8, operand: &[u8]) -> Outcome<bool> {
        let number =
            || if operand == b"/dev/stdin" { Some(0) } else { parse(operand.strip_prefix(b"/dev/fd/")?) };
        let stream = || self.descriptors.get(number()?);
        let file = |test: fn(Metadata) -> bool| {
            stream().and_then(|it| it.metadata()).or(self.fs.metadata(operand).ok()).is_some_and(test)
        };
        Ok(match letter {
            b'n' => !operand.is_empty(),
            b'z' => operand.is_empty(),
            b'v' => self.is_set(operand)?,
            b'R' => self.variables.get(operand).is_some_and(|variable| variable.has(Attributes::NAMEREF)),
            b'o' => settings::named(SET_OPTIONS, operand).is_some_and(|setting| self.is(setting)),
            b'a' | b'e' => file(|_| true) && (number().is_none() || stream().is_some()),
            b'p' => stream().is_some_and(|stream| stream.is_pipe()),
            b'c' => file(|it| it.kind == Kind::Device) && !stream().is_some_and(|stream| stream.is_pipe()),
            b'd' => file(|it| it.is_dir()),
            b'f' => file(|it| it.is_file()),
            b's' => file(|it| it.size > 0),
            b'g' => file(|it| it.mode & 0o2000 != 0),
            b'k' => file(|it| it.mode & 0o1000 != 0),
            b'u' => file(|it| it.mode & 0o4000 != 0),
            b'G' | b'O' => file(|it| !it.system),
            b'N' => file(|it| it.modified > it.accessed),
            b'h' | b'L' => self.fs.symlink_metadata(operand).is_ok_and(|it| it.is_symlink()),
            b'r' => self.fs.access(operand, Access::Read).is_ok(),
            b'w' => self.fs.access(operand, Access::Write).is_ok(),
            b'x' => self.fs.access(operand, Access::Execute).is_ok(),
            // There are no terminals, sockets or block devices.
            _ => false,
        })
    }

    fn test_counted(&mut self, args: &[Vec<u8>]) -> Outcome<bool> {
        match args {
            [] => Ok(false),
            [only] => Ok(!only.is_empty()),
            [left, operator, right] if let Some(comparison) = binary(operator) => {
                self.compare(left, comparison, right, integer)
            }
            [left, operator, right] if operator == b"-a" => Ok(!left.is_empty() && !right.is_empty()),
            [left, operator, right] if operator == b"-o" => Ok(!left.is_empty() || !right.is_empty()),
            [not, rest @ ..] if not == b"!" && rest.len() < 4 => Ok(!self.test_counted(rest)?),
            [operator, operand] => match unary(operator) {
                Some(letter) => self.test_unary(letter, operand),
                None => fail!("{}: unary operator expected", show(operator)),
            },
            [open, inner @ .., close] if open == b"(" && close == b")" && inner.len() < 3 => {
                self.test_counted(inner)
            }
            [_, operator, _] => fail!("{}: binary operator expected", show(operator)),
            mut rest => match self.test_any(&mut rest)? {
                holds if rest.is_empty() => Ok(holds),
                _ => fail!("too many arguments"),
            },
        }
    }

    fn test_any(&mut self, rest: &mut &[Vec<u8>]) -> Outcome<bool> {
        let (mut any, mut all) = (false, self.test_term(rest)?);
        loop {
            match rest.split_first() {
                Some((operator, after)) if operator == b"-a" || operator == b"-o" => {
                    *rest = after;
                    if operator == b"-o" {
                        (any, all) = (any || all, true);
                    }
                    all &= self.test_term(rest)?;
                }
                _ => return Ok(any || all),
            }
        }
    }

    fn test_term(&mut self, rest: &mut &[Vec<u8>]) -> Outcome<bool> {
        self.budget.check_stack()?;
        let args = *rest;
        let Some((first, after)) = args.split_first() else { fail!("argument expected") };
        *rest = after;
        match after {
            _ if first == b"!" => Ok(!self.test_term(rest)?),
            _ if first == b"(" => match (self.test_any(rest)?, rest.split_off_first()) {
                (holds, Some(close)) if close == b")" => Ok(holds),
                _ => fail!("`)' expected"),
            },
            [operator, right, after @ ..] if let Some(comparison) = binary(operator) => {
                *rest = after;
                self.compare(first, comparison, right, integer)
            }
            [operand, after @ ..] if let Some(letter) = unary(first) => {
                *rest = after;
                self.test_unary(letter, operand)
            }
            _ => Ok(!first.is_empty()),
        }
    }
}

fn integer(_: &mut Interpreter, text: &[u8]) -> Outcome<i64> {
    let number = plain_number(text).or_else(|| parse(text.trim_ascii()));
    number.ok_or_else(|| Error::new(format_args!("{}: integer expression expected", show(text))).into())
}

fn unary(operator: &[u8]) -> Option<u8> {
    if let [b'-', letter] = operator {
        b"abcdefghknoprstuvwxzGLNORS".contains(letter).then_some(*letter)
    } else {
        None
    }
}

fn binary(operator: &[u8]) -> Option<Comparison> {
    Some(match operator {
        b"=" | b"==" => Comparison::Matches,
        b"!=" => Comparison::Differs,
        b"<" => Comparison::SortsBefore,
        b">" => Comparison::SortsAfter,
        b"-eq" => Comparison::Equal,
        b"-ne" => Comparison::NotEqual,
        b"-lt" => Comparison::Less,
        b"-le" => Comparison::LessOrEqual,
        b"-gt" => Comparison::Greater,
        b"-ge" => Comparison::GreaterOrEqual,
        b"-nt" => Comparison::NewerFile,
        b"-ot" => Comparison::OlderFile,
        b"-ef" => Comparison::SameFile,
        _ => return None,
    })
}
