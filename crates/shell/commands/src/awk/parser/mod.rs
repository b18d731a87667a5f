//! From tokens to a tree.

mod expression;

use std::mem::replace;

use foldhash::HashMap;
use strands_shell_kit::{Budget, Error, Result, fail};

use super::lexer::{Token, at, tokens};
use super::tree::{Builtin, Expression, Function, Place, Program, Redirect, SPECIALS, Statement, slot};
use crate::locale::Locale;

/// Bounds the depth of the tree, and so the stack that running and dropping it take.
const MAX_NESTING: usize = 400;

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

pub(super) fn parse(source: &[u8], locale: Locale, budget: &Budget) -> Result<Program> {
    let program = Program {
        locale,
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
                let target =
                    redirect.map(|(_, how)| self.binary(expression::CONCATENATE).map(|name| (how, name)));
                self.in_print = false;
                Statement::Print { formatted: keyword == "printf", arguments, target: target.transpose()? }
            }
            _ => {
                self.at -= 1;
                Statement::Expression(self.expression()?)
            }
        })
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
