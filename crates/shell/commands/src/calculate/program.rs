//! The language of `bc`, parsed a statement at a time.

use std::rc::Rc;

use strands_shell_kit::printf::{Escapes, unescape};
use strands_shell_kit::text::show;
use strands_shell_kit::{Budget, Error, Result, fail};

const MAX_NESTING: usize = 256;
/// From the loosest to the tightest. As in GNU's, an assignment binds more tightly than a comparison.
const LEVELS: &[&[&str]] =
    &[&["||"], &["&&"], &["<=", ">=", "==", "!=", "<", ">"], &["+", "-"], &["*", "/", "%"]];
const SUM: usize = 3;

pub(super) enum Statement<'a> {
    /// With whether its value is printed.
    Expression(Expression<'a>, bool),
    Text(Vec<u8>),
    /// An item of `print`.
    Print(Expression<'a>),
    Block(Vec<Self>),
    If(Expression<'a>, Box<[Self; 2]>),
    /// The condition, then the body and the step.
    Loop(Expression<'a>, Box<[Self; 2]>),
    Define(&'a [u8], Rc<Function<'a>>),
    Return(Expression<'a>),
    Break,
    Continue,
    Halt,
}

pub(super) struct Function<'a> {
    pub(super) parameters: usize,
    /// The parameters and then the `auto`s, each with whether it is an array.
    pub(super) locals: Vec<(&'a [u8], bool)>,
    pub(super) body: Statement<'a>,
}

pub(super) enum Expression<'a> {
    /// Its value depends on `ibase` when it is run.
    Number(&'a [u8]),
    Get(Place<'a>),
    /// A whole array, as an argument.
    Array(&'a [u8]),
    Assign {
        place: Place<'a>,
        operator: u8,
        value: Box<Self>,
        gives_old: bool,
    },
    /// Applied from the left. It is flat, since a sum may have a million terms.
    Chain(Box<Self>, Vec<(&'static str, Self)>),
    Call(&'a [u8], Vec<Self>),
}

/// A variable, or an element of an array.
pub(super) type Place<'a> = (&'a [u8], Option<Box<Expression<'a>>>);

pub(super) struct Parser<'a> {
    source: &'a [u8],
    rest: &'a [u8],
    budget: &'a Budget,
    nesting: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(source: &'a [u8], budget: &'a Budget) -> Self {
        Self { source, rest: source, budget, nesting: 0 }
    }

    /// After an error, it goes on from the next line.
    pub(super) fn next(&mut self) -> Option<Result<Statement<'a>>> {
        self.nesting = 0;
        while self.eat("\n") || self.eat(";") {}
        (!self.rest.is_empty()).then(|| {
            let statement = self.statement().and_then(|it| {
                if self.is_at_end() || matches!(it, Statement::Define(..)) {
                    Ok(it)
                } else {
                    Err(self.error())
                }
            });
            statement.inspect_err(|_| self.rest = &self.rest[self.span(|byte| byte != b'\n')..])
        })
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        self.deepen()?;
        while self.eat("\n") {}
        let start = self.rest;
        let statement = match self.name().unwrap_or_default() {
            b"" if self.eat("{") => self.block()?,
            b"" if self.eat("\"") => Statement::Text(self.string()?.to_vec()),
            b"" if self.rest.starts_with(b";") => Statement::Block(Vec::new()),
            b"break" => Statement::Break,
            b"continue" => Statement::Continue,
            b"quit" | b"halt" => Statement::Halt,
            b"define" => self.definition()?,
            b"return" if self.is_at_end() || self.eat("()") => Statement::Return(Expression::Number(b"0")),
            b"return" => Statement::Return(self.chain(0)?),
            b"print" => Statement::Block(self.separated(Self::printed)?),
            keyword @ (b"if" | b"while") => {
                self.expect("(")?;
                let (condition, body) = (self.optional(")")?, self.statement()?);
                let is_if = keyword == b"if";
                let other =
                    if is_if && self.eat("else") { self.statement()? } else { Statement::Block(Vec::new()) };
                if is_if {
                    Statement::If(condition, [body, other].into())
                } else {
                    Statement::Loop(condition, [body, other].into())
                }
            }
            b"for" => {
                self.expect("(")?;
                let (start, condition, step) =
                    (self.optional(";")?, self.optional(";")?, self.optional(")")?);
                let repeat = Statement::Loop(
                    condition,
                    [self.statement()?, Statement::Expression(step, false)].into(),
                );
                Statement::Block(vec![Statement::Expression(start, false), repeat])
            }
            _ => {
                self.rest = start;
                let expression = self.chain(0)?;
                let text = start[..start.len() - self.rest.len()].trim_ascii();
                let is_assignment = matches!(expression, Expression::Assign { .. })
                    && text.contains(&b'=')
                    && text[0] != b'(';
                Statement::Expression(expression, !is_assignment)
            }
        };
        self.nesting -= 1;
        Ok(statement)
    }

    /// After `{`.
    fn block(&mut self) -> Result<Statement<'a>> {
        let mut statements = Vec::new();
        while !self.eat("}") {
            if !self.eat("\n") && !self.eat(";") {
                statements.push(self.statement()?);
            }
        }
        Ok(Statement::Block(statements))
    }

    fn definition(&mut self) -> Result<Statement<'a>> {
        let local = |this: &mut Self| Ok((this.name().ok_or_else(|| this.error())?, this.eat("[]")));
        let name = self.name().ok_or_else(|| self.error())?;
        self.expect("(")?;
        let mut locals = if self.eat(")") {
            Vec::new()
        } else {
            self.separated(local).and_then(|it| self.expect(")").map(|()| it))?
        };
        let parameters = locals.len();
        while self.eat("\n") {}
        self.expect("{")?;
        while self.eat("\n") {}
        if self.eat("auto ") {
            locals.extend(self.separated(local)?);
        }
        Ok(Statement::Define(name, Function { parameters, locals, body: self.block()? }.into()))
    }

    fn printed(&mut self) -> Result<Statement<'a>> {
        if !self.eat("\"") {
            return self.chain(0).map(Statement::Print);
        }
        let mut text = Vec::new();
        unescape(&mut text, show(self.string()?).replace("\\q", "\"").as_bytes(), Escapes::Format);
        Ok(Statement::Text(text))
    }

    fn chain(&mut self, level: usize) -> Result<Expression<'a>> {
        let Some(operators) = LEVELS.get(level) else { return self.power() };
        if level == SUM - 1 && self.eat("!") {
            self.deepen()?;
            let operand = self.chain(level)?;
            self.nesting -= 1;
            return Ok(Expression::Chain(operand.into(), vec![("==", Expression::Number(b"0"))]));
        }
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            rest.push((*operator, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Chain(first.into(), rest) })
    }

    fn power(&mut self) -> Result<Expression<'a>> {
        self.deepen()?;
        let mut base = self.primary()?;
        if self.eat("^") {
            base = Expression::Chain(base.into(), vec![("^", self.power()?)]);
        }
        self.nesting -= 1;
        Ok(base)
    }

    fn primary(&mut self) -> Result<Expression<'a>> {
        self.deepen()?;
        let step = |place, operator: &str, gives_old| Expression::Assign {
            place,
            operator: operator.as_bytes()[0],
            value: Expression::Number(b"1").into(),
            gives_old,
        };
        let expression = if let Some(operator) = ["++", "--"].into_iter().find(|it| self.eat(it)) {
            let Expression::Get(place) = self.primary()? else { return Err(self.error()) };
            step(place, operator, false)
        } else if self.eat("-") {
            Expression::Chain(Expression::Number(b"0").into(), vec![("-", self.primary()?)])
        } else if self.eat("(") {
            self.chain(0).and_then(|inside| self.expect(")").map(|()| inside))?
        } else if let Some(name) = self.name() {
            if self.eat("(") {
                let arguments = if self.eat(")") {
                    Vec::new()
                } else {
                    self.separated(|it| it.chain(0)).and_then(|it| self.expect(")").map(|()| it))?
                };
                Expression::Call(name, arguments)
            } else if self.eat("[]") {
                Expression::Array(name)
            } else {
                let place = (name, self.eat("[").then(|| self.optional("]").map(Box::new)).transpose()?);
                self.skip();
                let is_comparison = self.rest.starts_with(b"==");
                match ["++", "--", "+=", "-=", "*=", "/=", "%=", "^=", "="]
                    .into_iter()
                    .find(|it| !is_comparison && self.eat(it))
                {
                    Some(operator @ ("++" | "--")) => step(place, operator, true),
                    Some(operator) => Expression::Assign {
                        place,
                        operator: operator.as_bytes()[0],
                        value: self.chain(SUM)?.into(),
                        gives_old: false,
                    },
                    None => Expression::Get(place),
                }
            }
        } else {
            match self
                .rest
                .split_off(..self.span(|it| it.is_ascii_digit() || it.is_ascii_uppercase() || it == b'.'))
            {
                Some(b".") => Expression::Get((b"last", None)),
                Some(digits @ [_, ..]) if digits.split(|&it| it == b'.').count() <= 2 => {
                    Expression::Number(digits)
                }
                _ => return Err(self.error()),
            }
        };
        self.nesting -= 1;
        Ok(expression)
    }

    /// An expression and what closes it. One that is left out is true.
    fn optional(&mut self, close: &str) -> Result<Expression<'a>> {
        if self.eat(close) {
            Ok(Expression::Number(b"1"))
        } else {
            self.chain(0).and_then(|it| self.expect(close).map(|()| it))
        }
    }

    fn separated<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// After its first quote.
    fn string(&mut self) -> Result<&'a [u8]> {
        let text = self.rest.split_off(..self.span(|byte| byte != b'"')).unwrap_or_default();
        self.expect("\"").map(|()| text)
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        self.skip();
        self.rest.first().filter(|first| first.is_ascii_lowercase())?;
        self.rest.split_off(..self.span(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_'))
    }

    fn is_at_end(&mut self) -> bool {
        self.skip();
        matches!(self.rest, [] | [b'\n' | b';' | b'}', ..])
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.skip();
        self.rest.strip_prefix(symbol.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.error()) }
    }

    fn skip(&mut self) {
        loop {
            let length = match self.rest {
                [b' ' | b'\t' | b'\r', ..] => 1,
                [b'#', ..] => self.span(|byte| byte != b'\n'),
                [b'/', b'*', inside @ ..] => {
                    memchr::memmem::find(inside, b"*/").map_or(self.rest.len(), |at| at + 4)
                }
                _ => return,
            };
            self.rest = &self.rest[length..];
        }
    }

    fn span(&self, wanted: impl Fn(u8) -> bool) -> usize {
        self.rest.iter().take_while(|&&byte| wanted(byte)).count()
    }

    fn deepen(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING { fail!("nested too deeply") } else { self.budget.check_stack() }
    }

    fn error(&self) -> Error {
        let line =
            memchr::memchr_iter(b'\n', &self.source[..self.source.len() - self.rest.len()]).count() + 1;
        Error::new(format_args!("line {line}: syntax error"))
    }
}
