//! Arithmetic. bash expands an expression's text before it parses it, so only an expression without
//! expansions can be parsed ahead of time.

use bytes::Bytes;

use crate::error::{Result, excerpt};
use crate::parser::{continues_name, starts_name};
use crate::word::{Context, Quoting};
use crate::{ErrorKind, Parser, Part, Word};

/// An expression in a script, or a subscript.
#[derive(Debug, Clone, PartialEq)]
pub struct Arithmetic {
    pub text: Word,
    /// `None` if the text has expansions or is no expression. Expand it and call [`parse_arithmetic`].
    pub parsed: Option<Expr>,
    /// For text with expansions: the expression with an [`Expr::Hole`] for each part that is not text. It
    /// holds whenever all of those expand to plain numbers.
    pub template: Option<Box<Expr>>,
}

/// An expression over 64-bit integers.
#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    Number(i64),
    /// In a template: the value of the part with this index, which is below 64.
    Hole(usize),
    Variable(Variable),
    Unary(Unary, Box<Expr>),
    /// Each operator is applied in turn to the value so far: precedence is already in the nesting.
    Chain(Box<Expr>, Vec<(Binary, Expr)>),
    /// `test ? then : otherwise`
    Conditional(Box<[Expr; 3]>),
    /// `=`, or `+=` and its kin.
    Assign(Variable, Option<Binary>, Box<Expr>),
    /// `++` or `--`, before the variable or after it.
    Increment {
        variable: Variable,
        by: i64,
        postfix: bool,
    },
}

/// `name` or `name[subscript]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    pub name: Bytes,
    pub subscript: Option<Box<Arithmetic>>,
}

/// `+`, `-`, `!` or `~`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unary {
    Plus,
    Minus,
    Not,
    Complement,
}

/// An operator between two values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Comma,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

/// Each operator with its precedence and whether it has an assigning form, longest first.
const OPERATORS: [(&str, (Binary, u8, bool)); 19] = [
    ("||", (Binary::Or, 1, false)),
    ("&&", (Binary::And, 2, false)),
    ("==", (Binary::Equal, 6, false)),
    ("!=", (Binary::NotEqual, 6, false)),
    ("<=", (Binary::LessOrEqual, 7, false)),
    (">=", (Binary::GreaterOrEqual, 7, false)),
    ("<<", (Binary::ShiftLeft, 8, true)),
    (">>", (Binary::ShiftRight, 8, true)),
    ("**", (Binary::Power, 11, false)),
    ("|", (Binary::BitOr, 3, true)),
    ("^", (Binary::BitXor, 4, true)),
    ("&", (Binary::BitAnd, 5, true)),
    ("<", (Binary::Less, 7, false)),
    (">", (Binary::Greater, 7, false)),
    ("+", (Binary::Add, 9, true)),
    ("-", (Binary::Subtract, 9, true)),
    ("*", (Binary::Multiply, 10, true)),
    ("/", (Binary::Divide, 10, true)),
    ("%", (Binary::Remainder, 10, true)),
];

/// Stands for an expansion in a template, before a byte that gives its index.
const HOLE: u8 = 0xff;

const INCREMENTS: [(&str, i64); 2] = [("++", 1), ("--", -1)];

/// Parses text that has been expanded. Blank text is 0.
pub fn parse_arithmetic(text: impl Into<Bytes>) -> Result<Expr> {
    Parser::new(text).whole_expression()
}

/// Expressions in scripts.
impl Parser {
    pub(crate) fn arithmetic(&mut self, text: Word) -> Result<Box<Arithmetic>> {
        let line = self.line();
        let plain = text.text().map(|plain| match *plain == text.source[..] {
            true => text.source.clone(),
            false => plain.into_owned().into(),
        });
        let parsed = match plain.map(|plain| self.within(plain, line, Self::whole_expression)) {
            Some(Err(error)) if error.is_limit() => return Err(error),
            parsed => parsed.and_then(Result::ok),
        };
        let template = if text.text().is_none() { self.template(&text, line) } else { None };
        Ok(Box::new(Arithmetic { text, parsed, template }))
    }

    fn template(&mut self, text: &Word, line: u32) -> Option<Box<Expr>> {
        let mut source = Vec::new();
        for (index, part) in text.parts.iter().enumerate() {
            match part {
                // A subscript may be a key, whose text matters.
                Part::Literal(plain) | Part::Quoted(plain) if !plain.contains(&b'[') && plain.is_ascii() => {
                    source.extend_from_slice(plain);
                }
                Part::Parameter(_) | Part::Command(_) | Part::Arithmetic(_) if index < 64 => {
                    source.extend([HOLE, 0x80 + index as u8]);
                }
                _ => return None,
            }
        }
        let parse = |parser: &mut Self| {
            parser.in_template = true;
            parser.whole_expression()
        };
        self.within(source.into(), line, parse).ok().map(Box::new)
    }

    /// After one `(`: the rest of `((expression))`, unless it turns out to be a subshell.
    pub(crate) fn double_parenthesized(&mut self) -> Result<Option<Box<Arithmetic>>> {
        self.attempt(|parser| {
            if !parser.eat("(") {
                return Ok(None);
            }
            match parser.text(const { Context::new(Quoting::Inner, b"").between(b'(', b')') }) {
                Ok(text) if parser.eat("))") => parser.arithmetic(text).map(Some),
                Ok(_) if parser.peek().is_none() => Err(parser.unexpected("))")),
                Err(error) if error.is_limit() => Err(error),
                _ => Ok(None),
            }
        })
    }

    /// One clause of `for ((;;))`, with what ends it.
    pub(crate) fn loop_clause(&mut self, end: &'static str) -> Result<Option<Arithmetic>> {
        let text = self.text(const { Context::new(Quoting::Inner, b";").between(b'(', b')') })?;
        self.expect(end)?;
        Ok(if text.source.trim_ascii().is_empty() { None } else { Some(*self.arithmetic(text)?) })
    }
}

/// The grammar of an expression, for a parser whose whole source it is.
impl Parser {
    fn whole_expression(&mut self) -> Result<Expr> {
        let expression = if self.next_token().is_none() { Expr::Number(0) } else { self.sequence()? };
        if self.next_token().is_some() { Err(self.bad_token()) } else { Ok(expression) }
    }

    fn sequence(&mut self) -> Result<Expr> {
        let (first, mut rest) = (self.assigning()?, Vec::new());
        while self.eat(",") {
            rest.push((Binary::Comma, self.assigning()?));
        }
        Ok(chain(first, rest))
    }

    fn assigning(&mut self) -> Result<Expr> {
        let left = self.ternary()?;
        let start = self.at;
        let operator = self.eat_one_of(&OPERATORS).map(|(operator, ..)| operator);
        match left {
            Expr::Variable(variable) if self.eat("=") => {
                Ok(Expr::Assign(variable, operator, Box::new(self.nested(Self::assigning)?)))
            }
            _ => {
                self.at = start;
                Ok(left)
            }
        }
    }

    fn ternary(&mut self) -> Result<Expr> {
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let then = self.nested(Self::sequence)?;
        self.expect_token(":")?;
        Ok(Expr::Conditional(Box::new([test, then, self.nested(Self::ternary)?])))
    }

    /// Operands joined by operators whose precedence is above `floor`. Stops at the next token.
    fn binary(&mut self, floor: u8) -> Result<Expr> {
        let (first, mut rest) = (self.unary()?, Vec::new());
        loop {
            self.next_token();
            let start = self.at;
            match self.eat_one_of(&OPERATORS) {
                Some((operator, precedence, assigns))
                    if precedence > floor && !(assigns && self.eat("=")) =>
                {
                    let floor = precedence - u8::from(operator == Binary::Power);
                    rest.push((operator, self.nested(|parser| parser.binary(floor))?));
                }
                _ => {
                    self.at = start;
                    return Ok(chain(first, rest));
                }
            }
        }
    }

    fn unary(&mut self) -> Result<Expr> {
        self.next_token();
        // Before anything but a variable, `--` is two signs.
        let prefix = self.attempt(|parser| {
            Ok(parser.eat_one_of(&INCREMENTS).filter(|_| parser.next_token().is_some_and(starts_name)))
        })?;
        if let Some(by) = prefix {
            return Ok(Expr::Increment { variable: self.variable()?, by, postfix: false });
        }
        let signs = [("+", Unary::Plus), ("-", Unary::Minus), ("!", Unary::Not), ("~", Unary::Complement)];
        if let Some(sign) = self.eat_one_of(&signs) {
            return Ok(Expr::Unary(sign, Box::new(self.nested(Self::unary)?)));
        }
        self.count_nodes(1)?;
        match self.peek() {
            Some(HOLE) if self.in_template => Ok(Expr::Hole(usize::from(self.take(2)[1] - 0x80))),
            Some(b'(') => {
                self.at += 1;
                let inner = self.nested(Self::sequence)?;
                self.expect_token(")").map(|()| inner)
            }
            Some(b'0'..=b'9') => {
                let digits = self.take_while(|byte| continues_name(byte) || b"#@".contains(&byte));
                number(&digits)
                    .map(Expr::Number)
                    .ok_or_else(|| self.error(ErrorKind::Arithmetic(excerpt(&digits))))
            }
            Some(byte) if starts_name(byte) => {
                let variable = self.variable()?;
                self.next_token();
                Ok(match self.eat_one_of(&INCREMENTS) {
                    Some(by) => Expr::Increment { variable, by, postfix: true },
                    None => Expr::Variable(variable),
                })
            }
            _ => Err(self.bad_token()),
        }
    }

    fn variable(&mut self) -> Result<Variable> {
        let (name, mut subscript) = (self.name(), None);
        if self.eat("[") {
            let text = self.text(Context::SUBSCRIPT)?;
            self.expect_token("]")?;
            subscript = Some(self.arithmetic(text)?);
        }
        Ok(Variable { name, subscript })
    }

    /// Skips white space, and shows the byte after it.
    fn next_token(&mut self) -> Option<u8> {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\n')) {
            self.at += 1;
        }
        self.peek()
    }

    fn expect_token(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.bad_token()) }
    }

    fn bad_token(&mut self) -> crate::SyntaxError {
        self.error(ErrorKind::Arithmetic(excerpt(self.rest())))
    }
}

fn chain(first: Expr, rest: Vec<(Binary, Expr)>) -> Expr {
    if rest.is_empty() { first } else { Expr::Chain(Box::new(first), rest) }
}

/// `255`, `0377`, `0xff` or `16#ff`. It wraps on overflow, as in bash.
fn number(text: &[u8]) -> Option<i64> {
    let (base, digits) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', digits @ ..] => (8, digits),
        _ => match memchr::memchr(b'#', text) {
            Some(at) if at + 1 < text.len() => (number(&text[..at])?, &text[at + 1..]),
            _ => (10, text),
        },
    };
    let start = (2..=64).contains(&base).then_some(0_i64)?;
    digits.iter().try_fold(start, |value, &byte| {
        let byte = if base <= 36 { byte.to_ascii_lowercase() } else { byte };
        let digit =
            memchr::memchr(byte, b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ@_")?;
        let digit = i64::try_from(digit).ok().filter(|&digit| digit < base)?;
        Some(value.wrapping_mul(base).wrapping_add(digit))
    })
}
