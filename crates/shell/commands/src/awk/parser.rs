//! From tokens to a tree.

use std::mem::replace;

use foldhash::HashMap;
use strands_shell_kit::regex::{Flags, Regex, Syntax};
use strands_shell_kit::{Budget, Error, Result, fail};

use super::lexer::{Token, at, tokens};
use super::tree::{
    Builtin, Expression, Function, Pattern, Place, Program, Redirect, SPECIALS, Statement, slot,
};

/// Bounds the depth of the tree, and so the stack that running and dropping it take.
const MAX_NESTING: usize = 400;

const ASSIGN: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const IN: u8 = 3;
const MATCH: u8 = 4;
const COMPARE: u8 = 5;
const PIPE: u8 = 6;
const CONCATENATE: u8 = 7;
const ADD: u8 = 8;
const MULTIPLY: u8 = 9;
const POWER: u8 = 10;

struct Parser<'a> {
    source: &'a [u8],
    budget: &'a Budget,
    tokens: Vec<(Token, usize)>,
    at: usize,
    program: Program,
    globals: HashMap<String, usize>,
    /// The function that is being parsed, and the names of its parameters.
    function: Option<(usize, Vec<String>)>,
    /// A caller and its parameter, which it passes to a function as an argument.
    passed: Vec<[usize; 4]>,
    /// `>` redirects rather than compares.
    in_print: bool,
    nesting: usize,
    loops: usize,
}

pub(super) fn parse(source: &[u8], budget: &Budget) -> Result<Program> {
    let program = Program {
        begin: Vec::new(),
        begin_file: Vec::new(),
        rules: Vec::new(),
        end_file: Vec::new(),
        end: Vec::new(),
        reads_input: false,
        uses_environment: false,
        functions: Vec::new(),
        globals: SPECIALS.iter().map(|name| (*name).to_owned()).collect(),
        ranges: 0,
        lease: budget.reserve(source.len().saturating_mul(128))?,
    };
    let mut parser = Parser {
        source,
        budget,
        tokens: tokens(source)?,
        at: 0,
        program,
        globals: HashMap::default(),
        function: None,
        passed: Vec::new(),
        in_print: false,
        nesting: 0,
        loops: 0,
    };
    while parser.terminators() != &Token::End {
        parser.item()?;
    }
    let Parser { mut program, passed, .. } = parser;
    if let Some(missing) = program.functions.iter().find(|function| function.body.is_none()) {
        fail!("function `{}' not defined", missing.name);
    }
    let functions = &mut program.functions;
    while let Some(&[caller, parameter, ..]) =
        passed.iter().find(|&&[caller, parameter, callee, position]| {
            !functions[caller].parameters[parameter]
                && functions[callee].parameters.get(position) == Some(&true)
        })
    {
        budget.check()?;
        functions[caller].parameters[parameter] = true;
    }
    Ok(program)
}

impl Parser<'_> {
    fn item(&mut self) -> Result<()> {
        if self.eat("function") || self.eat("func") {
            return self.definition();
        }
        if let &Token::Symbol(when @ ("BEGIN" | "END" | "BEGINFILE" | "ENDFILE")) = self.peek() {
            self.at += 1;
            let (block, program) = (self.block()?, &mut self.program);
            program.reads_input |= when != "BEGIN";
            match when {
                "BEGIN" => program.begin.extend(block),
                "END" => program.end.extend(block),
                "BEGINFILE" => program.begin_file.extend(block),
                _ => program.end_file.extend(block),
            }
            return Ok(());
        }
        self.program.reads_input = true;
        if self.is("{") {
            let block = self.block()?;
            self.program.rules.extend(block);
            return Ok(());
        }
        let mut pattern = self.expression()?;
        if self.eat(",") {
            self.newlines();
            pattern = Expression::Range(self.program.ranges, [pattern, self.expression()?].into());
            self.program.ranges += 1;
        }
        let action = match self.is("{") {
            true => self.statement()?,
            false => {
                self.end().map(|()| Statement::Print { formatted: false, arguments: vec![], target: None })?
            }
        };
        self.program.rules.push(Statement::If(vec![(pattern, action)], None));
        Ok(())
    }

    fn definition(&mut self) -> Result<()> {
        let (Token::Name(name) | Token::Call(name)) = self.peek().clone() else {
            return Err(self.unexpected());
        };
        let index = self.function_index(&name);
        if self.program.functions[index].body.is_some() || Builtin::named(&name).is_some() {
            return Err(self.error(format_args!("function `{name}' is already defined")));
        }
        self.at += 1;
        self.expect("(")?;
        let mut names = Vec::new();
        while let Token::Name(name) = self.newlines().clone() {
            names.push(name);
            self.at += 1;
            self.eat(",");
        }
        self.expect(")")?;
        self.newlines();
        self.program.functions[index].parameters = vec![false; names.len()];
        self.function = Some((index, names));
        self.program.functions[index].body = Some(self.block()?);
        self.function = None;
        Ok(())
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.expect("{")?;
        let statements = self.statements()?;
        self.expect("}").map(|()| statements)
    }

    fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while !matches!(self.terminators(), Token::Symbol("}" | "case" | "default")) {
            statements.push(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Statement> {
        let nesting = self.deepen()?;
        let keyword = if let Token::Symbol(keyword) = self.newlines() { *keyword } else { "" };
        let statement = match keyword {
            "{" => match <[_; 1]>::try_from(self.block()?) {
                Ok([only]) => only,
                Err(statements) => Statement::Block(statements),
            },
            ";" => self.end().map(|()| Statement::Block(Vec::new()))?,
            "if" => self.conditional()?,
            "while" | "do" | "for" | "switch" => {
                (self.at, self.loops) = (self.at + 1, self.loops + 1);
                let statement = self.compound(keyword)?;
                self.loops -= 1;
                statement
            }
            _ => {
                let statement = self.simple(keyword)?;
                self.end().map(|()| statement)?
            }
        };
        self.nesting = nesting;
        Ok(statement)
    }

    fn conditional(&mut self) -> Result<Statement> {
        let mut branches = Vec::new();
        while self.eat("if") {
            branches.push((self.parenthesized()?, self.statement()?));
            let after = self.at;
            if self.terminators() != &Token::Symbol("else") {
                self.at = after;
                return Ok(Statement::If(branches, None));
            }
            self.at += 1;
            self.newlines();
        }
        Ok(Statement::If(branches, Some(self.statement()?.into())))
    }

    fn compound(&mut self, keyword: &str) -> Result<Statement> {
        if keyword == "while" {
            let condition = Some(self.parenthesized()?);
            return Ok(Statement::Loop {
                tests_first: true,
                condition,
                step: None,
                body: self.statement()?.into(),
            });
        }
        if keyword == "do" {
            let body = self.statement()?.into();
            self.terminators();
            self.expect("while")?;
            let condition = Some(self.parenthesized()?);
            return self.end().map(|()| Statement::Loop { tests_first: false, condition, step: None, body });
        }
        if keyword == "switch" {
            let (subject, mut cases) = (self.parenthesized()?, Vec::new());
            self.newlines();
            self.expect("{")?;
            while self.terminators() != &Token::Symbol("}") {
                let value = if self.eat("default") {
                    None
                } else {
                    Some(self.expect("case").and_then(|()| self.unary())?)
                };
                self.expect(":")?;
                cases.push((value, self.statements()?));
            }
            return self.expect("}").map(|()| Statement::Switch(subject, cases));
        }
        self.expect("(")?;
        let start = self.optional()?;
        if self.is(")")
            && let Some(Expression::In(mut keys, array)) = start
        {
            let Some(Expression::Get(key)) = keys.pop() else { return Err(self.unexpected()) };
            self.at += 1;
            return Ok(Statement::ForIn(key, array, self.statement()?.into()));
        }
        let mut part = || {
            self.expect(";")?;
            self.newlines();
            self.optional()
        };
        let (condition, step) = (part()?, part()?);
        self.expect(")")?;
        let repeat = Statement::Loop { tests_first: true, condition, step, body: self.statement()?.into() };
        Ok(Statement::Block(start.map(Statement::Expression).into_iter().chain([repeat]).collect()))
    }

    fn simple(&mut self, keyword: &str) -> Result<Statement> {
        self.at += 1;
        Ok(match keyword {
            "break" | "continue" if self.loops == 0 => {
                return Err(self.error(format_args!("`{keyword}' is not in a loop")));
            }
            "return" if self.function.is_none() => return Err(self.error("`return' is not in a function")),
            "break" => Statement::Break,
            "continue" => Statement::Continue,
            "next" => Statement::Next,
            "nextfile" => Statement::NextFile,
            "exit" => Statement::Exit(self.optional()?),
            "return" => Statement::Return(self.optional()?),
            "delete" => Statement::Delete(self.array()?),
            "print" | "printf" => {
                self.in_print = true;
                let is_bare = self.is_at_end() || self.is(">") || self.is(">>") || self.is("|");
                let mut arguments = if is_bare { Vec::new() } else { self.list()? };
                if let [Expression::Group(inside)] = &mut arguments[..] {
                    arguments = std::mem::take(inside);
                }
                if is_bare && keyword == "printf" {
                    return Err(self.error("printf needs a format"));
                }
                let redirects =
                    [(">", Redirect::Write), (">>", Redirect::Append), ("|", Redirect::ToCommand)];
                let redirect = redirects.into_iter().find(|redirect| self.eat(redirect.0));
                let target = redirect.map(|(_, how)| self.binary(CONCATENATE).map(|name| (how, name)));
                self.in_print = false;
                Statement::Print { formatted: keyword == "printf", arguments, target: target.transpose()? }
            }
            _ => {
                self.at -= 1;
                Statement::Expression(self.expression()?)
            }
        })
    }

    fn expression(&mut self) -> Result<Expression> {
        self.binary(ASSIGN)
    }

    /// Takes operators that bind at least this tightly.
    fn binary(&mut self, least: u8) -> Result<Expression> {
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

    fn unary(&mut self) -> Result<Expression> {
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
                let regex =
                    Regex::new(&source, Syntax::Awk, Flags::default()).map_err(|it| self.error(it))?;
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

    fn array(&mut self) -> Result<Place> {
        self.place().inspect(|place| self.mark_array(place))
    }

    fn mark_array(&mut self, place: &Place) {
        if let (Place::Local(local), Some((function, _))) = (place, &self.function) {
            self.program.functions[*function].parameters[*local] = true;
        }
    }

    fn variable(&mut self, name: String) -> Place {
        if let Some(local) = self.function.as_ref().and_then(|it| it.1.iter().position(|it| *it == name)) {
            return Place::Local(local);
        }
        if let Some(special) = SPECIALS.iter().position(|special| *special == name) {
            self.program.uses_environment |= special == slot::ENVIRON;
            return Place::Global(special);
        }
        Place::Global(*self.globals.entry(name).or_insert_with_key(|name| {
            self.program.globals.push(name.clone());
            self.program.globals.len() - 1
        }))
    }

    fn function_index(&mut self, name: &str) -> usize {
        let functions = &mut self.program.functions;
        functions.iter().position(|function| function.name == name).unwrap_or_else(|| {
            functions.push(Function { name: name.to_owned(), ..Function::default() });
            functions.len() - 1
        })
    }

    fn parenthesized(&mut self) -> Result<Expression> {
        self.expect("(")?;
        let inside = self.expression()?;
        self.expect(")").map(|()| inside)
    }

    fn enclosed(&mut self, close: &str) -> Result<Vec<Expression>> {
        let in_print = replace(&mut self.in_print, false);
        self.newlines();
        let inside = if close == ")" && self.is(close) { Vec::new() } else { self.list()? };
        self.in_print = in_print;
        self.newlines();
        self.expect(close).map(|()| inside)
    }

    fn list(&mut self) -> Result<Vec<Expression>> {
        let mut list = vec![self.expression()?];
        while self.eat(",") {
            self.newlines();
            list.push(self.expression()?);
        }
        Ok(list)
    }

    fn optional(&mut self) -> Result<Option<Expression>> {
        (!self.is_at_end() && !self.is(")")).then(|| self.expression()).transpose()
    }

    /// Gives the nesting to go back to.
    fn deepen(&mut self) -> Result<usize> {
        self.budget.check_stack()?;
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self.error(format_args!("nested more than {MAX_NESTING} deep")));
        }
        Ok(self.nesting - 1)
    }

    fn end(&mut self) -> Result<()> {
        if self.eat(";") || self.is_at_end() { Ok(()) } else { Err(self.unexpected()) }
    }

    fn is_at_end(&self) -> bool {
        matches!(self.peek(), Token::End | Token::Symbol(";" | "\n" | "}"))
    }

    fn newlines(&mut self) -> &Token {
        while self.eat("\n") {}
        self.peek()
    }

    fn terminators(&mut self) -> &Token {
        while self.eat("\n") || self.eat(";") {}
        self.peek()
    }

    fn peek(&self) -> &Token {
        self.tokens.get(self.at).map_or(&Token::End, |token| &token.0)
    }

    fn is(&self, symbol: &str) -> bool {
        matches!(self.peek(), Token::Symbol(next) if *next == symbol)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_next = self.is(symbol);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.error(format_args!("syntax error: expected `{symbol}'")))
        }
    }

    fn unexpected(&self) -> Error {
        self.error("syntax error")
    }

    fn error(&self, message: impl std::fmt::Display) -> Error {
        at(self.source, self.tokens.get(self.at).map_or(self.source.len(), |token| token.1), message)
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
