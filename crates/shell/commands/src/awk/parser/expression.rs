//! Expressions, by the precedence of their operators.

use strands_shell_kit::Result;
use strands_shell_kit::regex::{Flags, Regex, Syntax};

use super::Parser;
use crate::awk::lexer::Token;
use crate::awk::tree::{Builtin, Expression, Pattern, Place, Redirect, SPECIALS};
use crate::locale::Locale;

const ASSIGN: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const IN: u8 = 3;
const MATCH: u8 = 4;
const COMPARE: u8 = 5;
const PIPE: u8 = 6;
pub(super) const CONCATENATE: u8 = 7;
const ADD: u8 = 8;
const MULTIPLY: u8 = 9;
const POWER: u8 = 10;

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expression> {
        self.binary(ASSIGN)
    }

    /// Takes operators that bind at least this tightly.
    pub(super) fn binary(&mut self, least: u8) -> Result<Expression> {
        let nesting = self.deepen()?;
        let mut left = self.unary()?;
        while let Some((level, symbol)) = self.operator().filter(|operator| operator.0 >= least) {
            self.at += usize::from(level != CONCATENATE);
            if matches!(level, ASSIGN | OR | AND) {
                self.newlines();
            }
            left = match (level, left) {
                (OR | AND, Expression::Logical(stop, mut operands)) if stop == (level == OR) => {
                    operands.push(self.binary(level + 1)?);
                    Expression::Logical(stop, operands)
                }
                (CONCATENATE, Expression::Concatenate(mut operands)) => {
                    operands.push(self.binary(level + 1)?);
                    Expression::Concatenate(operands)
                }
                (_, left) => self.combine(level, symbol, left)?,
            };
        }
        self.nesting = nesting;
        Ok(left)
    }

    fn combine(&mut self, level: u8, symbol: &str, left: Expression) -> Result<Expression> {
        self.deepen()?;
        Ok(match level {
            ASSIGN => {
                let then = self.expression()?;
                self.newlines();
                self.expect(":")?;
                self.newlines();
                Expression::Conditional([left, then, self.expression()?].into())
            }
            OR | AND => Expression::Logical(level == OR, vec![left, self.binary(level + 1)?]),
            IN => Expression::In(
                if let Expression::Group(keys) = left { keys } else { vec![left] },
                self.array()?,
            ),
            MATCH if symbol == "~" => Expression::Matches([left, self.binary(level + 1)?].into()),
            MATCH => Expression::Not(Expression::Matches([left, self.binary(level + 1)?].into()).into()),
            COMPARE => {
                let outcomes = ["", "<", "==", "<=", ">", "!=", ">="].iter().position(|it| *it == symbol);
                Expression::Compare(outcomes.unwrap_or(0) as u8, [left, self.binary(level + 1)?].into())
            }
            PIPE => {
                self.at += 1;
                Expression::Getline(Some((Redirect::FromCommand, left.into())), self.getline_target()?)
            }
            CONCATENATE => Expression::Concatenate(vec![left, self.binary(level + 1)?]),
            POWER => Expression::Arithmetic(b'^', [left, self.binary(level)?].into()),
            _ => Expression::Arithmetic(symbol.as_bytes()[0], [left, self.binary(level + 1)?].into()),
        })
    }

    fn operator(&self) -> Option<(u8, &'static str)> {
        let symbol = match self.peek() {
            Token::Symbol(symbol) => *symbol,
            Token::End => return None,
            _ => "$",
        };
        let level = match symbol {
            "?" => ASSIGN,
            "||" => OR,
            "&&" => AND,
            "in" => IN,
            "~" | "!~" => MATCH,
            ">" if self.in_print => return None,
            "<" | "<=" | "==" | "!=" | ">" | ">=" => COMPARE,
            "|" if self.tokens[self.at + 1].0 == Token::Symbol("getline") => PIPE,
            "$" | "(" | "!" | "++" | "--" => CONCATENATE,
            "+" | "-" => ADD,
            "*" | "/" | "%" => MULTIPLY,
            "^" | "**" => POWER,
            _ => return None,
        };
        Some((level, symbol))
    }

    pub(super) fn unary(&mut self) -> Result<Expression> {
        if let &Token::Symbol(sign @ ("!" | "-" | "+")) = self.peek() {
            self.at += 1;
            return Ok(match (sign, self.binary(POWER)?) {
                ("!", operand) => Expression::Not(operand.into()),
                ("-", Expression::Number(number)) => Expression::Number(-number),
                (_, operand) => {
                    let factor = Expression::Number(if sign == "-" { -1.0 } else { 1.0 });
                    Expression::Arithmetic(b'*', [factor, operand].into())
                }
            });
        }
        let place = match self.primary()? {
            Expression::Get(place) => place,
            other => return Ok(other),
        };
        let symbol = if let Token::Symbol(symbol) = self.peek() { *symbol } else { "" };
        if !matches!(symbol, "++" | "--" | "=" | "+=" | "-=" | "*=" | "/=" | "%=" | "^=" | "**=") {
            return Ok(Expression::Get(place));
        }
        self.at += 1;
        let (operator, gives_old) =
            (if symbol == "**=" { b'^' } else { symbol.as_bytes()[0] }, !symbol.ends_with('='));
        if gives_old {
            return Ok(Expression::Update { place, operator, by: Expression::Number(1.0).into(), gives_old });
        }
        self.newlines();
        Ok(match self.expression()? {
            by if symbol != "=" => Expression::Update { place, operator, by: by.into(), gives_old },
            Expression::Concatenate(mut parts) if is_append(&place, &parts) => {
                parts.remove(0);
                Expression::Append(place, parts)
            }
            value => Expression::Assign(place, value.into()),
        })
    }

    fn primary(&mut self) -> Result<Expression> {
        let nesting = self.deepen()?;
        let token = self.peek().clone();
        self.at += 1;
        let expression = match token {
            Token::Number(number) => Expression::Number(number),
            Token::String(text) => Expression::String(text.into()),
            Token::Regex(source) => {
                let regex = Regex::new(
                    &source,
                    Syntax::Awk,
                    Flags { bytes: self.program.locale == Locale::Bytes, ..Flags::default() },
                )
                .map_err(|it| self.error(it))?;
                self.program.lease.grow(regex.memory_usage())?;
                Expression::Regex(Pattern { regex, source: source.into() }.into())
            }
            Token::Symbol("(") => {
                let mut inside = self.enclosed(")")?;
                match &inside[..] {
                    [] => return Err(self.unexpected()),
                    // These would be mistaken for a target, or for a part of what surrounds them.
                    [Expression::Get(_) | Expression::Concatenate(_)] | [_, _, ..] => {
                        Expression::Group(inside)
                    }
                    [_] => inside.remove(0),
                }
            }
            Token::Symbol("$") => {
                let index = if self.is("-") { self.unary()? } else { self.primary()? };
                Expression::Get(Place::Field(index.into()))
            }
            Token::Symbol(step @ ("++" | "--")) => {
                let (place, by) = (self.place()?, Expression::Number(1.0).into());
                Expression::Update { place, operator: step.as_bytes()[0], by, gives_old: false }
            }
            Token::Symbol("getline") => {
                let target = self.getline_target()?;
                let source =
                    if self.eat("<") { Some((Redirect::Read, self.binary(ADD)?.into())) } else { None };
                Expression::Getline(source, target)
            }
            Token::Name(name) | Token::Call(name) if let Some(builtin) = Builtin::named(&name) => {
                self.builtin(&name, builtin)?
            }
            Token::Call(name) => {
                self.at += 1;
                let (callee, arguments) = (self.function_index(&name), self.enclosed(")")?);
                for (position, argument) in arguments.iter().enumerate() {
                    if let (Expression::Get(Place::Local(local)), Some((caller, _))) =
                        (argument, &self.function)
                    {
                        self.passed.push([*caller, *local, callee, position]);
                    }
                }
                Expression::Call(callee, arguments)
            }
            Token::Name(name) => {
                let mut place = self.variable(name);
                while self.eat("[") {
                    self.deepen()?;
                    self.mark_array(&place);
                    place = Place::Element(place.into(), self.enclosed("]")?);
                }
                Expression::Get(place)
            }
            _ => {
                self.at -= 1;
                return Err(self.unexpected());
            }
        };
        self.nesting = nesting;
        Ok(expression)
    }

    fn builtin(
        &mut self,
        name: &str,
        (builtin, counts): (Builtin, std::ops::RangeInclusive<usize>),
    ) -> Result<Expression> {
        let mut arguments = if self.eat("(") { self.enclosed(")")? } else { Vec::new() };
        if !counts.contains(&arguments.len()) {
            return Err(
                self.error(format_args!("{} is invalid as number of arguments for {name}", arguments.len()))
            );
        }
        for argument in builtin.arrays().iter().filter_map(|&position| arguments.get(position)) {
            let Expression::Get(place) = argument else {
                return Err(self.error(format_args!("an argument of {name} is not an array")));
            };
            self.mark_array(place);
        }
        if matches!(builtin, Builtin::Length | Builtin::Sub | Builtin::Gsub | Builtin::Gensub)
            && arguments.len() < *counts.end()
        {
            arguments.push(Expression::Get(Place::Field(Expression::Number(0.0).into())));
        }
        Ok(Expression::Builtin(builtin, arguments))
    }

    fn getline_target(&mut self) -> Result<Option<Place>> {
        matches!(self.peek(), Token::Name(_) | Token::Symbol("$")).then(|| self.place()).transpose()
    }

    fn place(&mut self) -> Result<Place> {
        if let Expression::Get(place) = self.primary()? { Ok(place) } else { Err(self.unexpected()) }
    }

    pub(super) fn array(&mut self) -> Result<Place> {
        self.place().inspect(|place| self.mark_array(place))
    }
}

/// Whether `place = parts` only adds to the end of a plain variable.
fn is_append(place: &Place, parts: &[Expression]) -> bool {
    let is_same = match (place, &parts[0]) {
        (Place::Global(a), Expression::Get(Place::Global(b))) => a == b && *a >= SPECIALS.len(),
        (Place::Local(a), Expression::Get(Place::Local(b))) => a == b,
        _ => false,
    };
    is_same && parts[1..].iter().all(assigns_nothing)
}

fn assigns_nothing(expression: &Expression) -> bool {
    match expression {
        Expression::Number(_)
        | Expression::String(_)
        | Expression::Get(Place::Global(_) | Place::Local(_)) => true,
        Expression::Get(Place::Field(index)) => assigns_nothing(index),
        Expression::Get(Place::Element(_, parts))
        | Expression::Group(parts)
        | Expression::Concatenate(parts)
        | Expression::Builtin(Builtin::Substr | Builtin::Sprintf | Builtin::Case(_), parts) => {
            parts.iter().all(assigns_nothing)
        }
        Expression::Conditional(parts) => parts.iter().all(assigns_nothing),
        Expression::Compare(_, parts) | Expression::Arithmetic(_, parts) => parts.iter().all(assigns_nothing),
        _ => false,
    }
}
