//! The grammar of lists, pipelines and commands.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::Result;
use crate::redirect::ends_in_escape;
use crate::word::{Context, Tildes};
use crate::{
    Argument, Assignment, CaseArm, CaseEnd, Command, CommandKind, Connector, Element, ErrorKind, List,
    Parser, Part, Pipeline, Redirect, Statement, TimeFormat, Value, Word,
};

const CASE_ENDS: [(&str, CaseEnd); 3] =
    [(";;&", CaseEnd::Resume), (";;", CaseEnd::Stop), (";&", CaseEnd::FallThrough)];

/// Where a word that may be an assignment stands.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Before the command's name. A subscript may hold blanks here.
    Prefix,
    /// After `declare` or one of its kin.
    Declaration,
    /// After `eval` or `let`, where only an array assignment is special.
    Evaluation,
    Ordinary,
}

impl Parser {
    pub(crate) fn complete_command(&mut self) -> Result<Option<List>> {
        self.skip_newlines()?;
        self.expand_aliases()?;
        self.skip_newlines()?;
        let mut list = List::new();
        while self.peek().is_some() {
            let separated = self.statement(&mut list)?;
            if self.eat_newline()? {
                return Ok(Some(list));
            }
            if !separated && self.peek().is_some() {
                return Err(self.unexpected("newline"));
            }
        }
        let unended = self.source.strip_suffix(b"\n").unwrap_or(&self.source);
        if self.partial && !list.is_empty() && ends_in_escape(unended) {
            return Err(self.error(ErrorKind::Incomplete("newline")));
        }
        self.read_documents()?;
        Ok(Some(list).filter(|list| !list.is_empty()))
    }

    /// Statements up to whatever closes the enclosing construct. There may be none.
    pub(crate) fn list(&mut self) -> Result<List> {
        let mut list = List::new();
        loop {
            self.skip_newlines()?;
            self.expand_aliases()?;
            self.skip_newlines()?;
            let closed = matches!(self.peek(), None | Some(b')' | b';'))
                || matches!(
                    self.reserved(),
                    Some("}" | "do" | "done" | "elif" | "else" | "esac" | "fi" | "then")
                );
            if closed || !(self.statement(&mut list)? || self.eat_newline()?) {
                return Ok(list);
            }
        }
    }

    /// A list that may not be empty, up to `closer`.
    fn body_before(&mut self, closer: &'static str) -> Result<List> {
        let list = self.list()?;
        if list.is_empty() { Err(self.unexpected(closer)) } else { Ok(list) }
    }

    fn body(&mut self, closer: &'static str) -> Result<List> {
        let list = self.body_before(closer)?;
        self.expect_word(closer)?;
        Ok(list)
    }

    /// Adds a statement to `list`, and tells whether a `;` or `&` ended it.
    fn statement(&mut self, list: &mut List) -> Result<bool> {
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        while let Some(connector) = self.eat_one_of(&[("&&", Connector::And), ("||", Connector::Or)]) {
            self.skip_newlines()?;
            rest.push((connector, self.pipeline()?));
        }
        let background = self.eat("&");
        list.push(Statement { first, rest, background });
        Ok(background || self.eat_semicolon())
    }

    fn eat_semicolon(&mut self) -> bool {
        self.skip_blanks();
        !matches!(self.peek_second(), Some(b';' | b'&')) && self.eat(";")
    }

    fn pipeline(&mut self) -> Result<Pipeline> {
        let mut pipeline = Pipeline { negated: false, time: None, commands: Vec::with_capacity(1) };
        loop {
            self.count_nodes(1)?;
            self.expand_aliases()?;
            if self.eat_word("!") {
                pipeline.negated ^= true;
            } else if self.eat_word("time") {
                pipeline.time = Some(if self.eat_word("-p") { TimeFormat::Posix } else { TimeFormat::Bash });
                self.eat_word("--");
            } else {
                break;
            }
            self.skip_blanks();
            if matches!(self.peek(), None | Some(b'\n' | b';')) {
                return Ok(pipeline);
            }
        }
        loop {
            let mut command = self.command()?;
            self.skip_blanks();
            let piped = self.peek_second() != Some(b'|') && self.eat("|");
            if piped && self.eat("&") {
                command.redirects.push(Redirect::stderr_to_stdout());
            }
            pipeline.commands.push(command);
            if !piped {
                return Ok(pipeline);
            }
            self.skip_newlines()?;
            self.expand_aliases()?;
        }
    }

    fn command(&mut self) -> Result<Command> {
        if let Some(command) = self.compound()? {
            return Ok(command);
        }
        let (start, line) = (self.at, self.line());
        let kind = match self.reserved() {
            None | Some("time") => return self.simple(),
            Some("function") => {
                self.eat("function");
                let name = self.required_word(Context::WORD)?.source;
                self.attempt(|parser| Ok(parser.eat_parentheses().then_some(())))?;
                self.function(name)?
            }
            Some("coproc") => self.coprocess()?,
            Some(_) => return Err(self.unexpected("a command")),
        };
        Ok(Command { kind, redirects: Vec::new(), line, source: self.since(start) })
    }

    fn eat_parentheses(&mut self) -> bool {
        ["(", ")"].into_iter().all(|parenthesis| {
            self.skip_blanks();
            self.eat(parenthesis)
        })
    }

    fn function(&mut self, name: Bytes) -> Result<CommandKind> {
        self.skip_newlines()?;
        let latest = self.pending.last().map(|pending| pending.document.clone());
        let body = self.compound()?.ok_or_else(|| self.unexpected("{"))?;
        Ok(CommandKind::Function { name, body: Arc::new(body), documents: self.pending_since(latest) })
    }

    fn coprocess(&mut self) -> Result<CommandKind> {
        self.eat("coproc");
        self.skip_blanks();
        let named = self.attempt(|parser| {
            if let Some(body) = parser.compound()? {
                return Ok(Some((None, body)));
            }
            if parser.reserved().is_some_and(|word| word != "time") {
                return Err(parser.unexpected("a command"));
            }
            let Some(name) = parser.word(Context::WORD)? else { return Ok(None) };
            match parser.compound()? {
                None if parser.reserved().is_some_and(|word| word != "time") => {
                    Err(parser.unexpected("a command"))
                }
                body => Ok(body.map(|body| (Some(name), body))),
            }
        })?;
        let (name, body) = match named {
            Some(named) => named,
            None => (None, self.simple()?),
        };
        Ok(CommandKind::Coprocess { name, body: Box::new(body) })
    }

    fn compound(&mut self) -> Result<Option<Command>> {
        let opener = self.reserved().or_else(|| (self.peek() == Some(b'(')).then_some("("));
        let parse: fn(&mut Self) -> Result<CommandKind> = match opener {
            Some("(") => Self::parenthesized,
            Some("{") => |parser| parser.body("}").map(CommandKind::Group),
            Some("[[") => |parser| Ok(CommandKind::Condition(Box::new(parser.condition()?))),
            Some("case") => Self::case,
            Some("for") => |parser| parser.for_loop(false),
            Some("select") => |parser| parser.for_loop(true),
            Some("if") => Self::conditional,
            Some("while") => |parser| parser.while_loop(false),
            Some("until") => |parser| parser.while_loop(true),
            _ => return Ok(None),
        };
        let (start, line) = (self.at, self.line());
        self.eat(opener.unwrap_or_default());
        let kind = self.nested(parse)?;
        let (mut redirects, mut end) = (Vec::new(), self.at);
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            end = self.at;
        }
        Ok(Some(Command { kind, redirects, line, source: self.source.slice(start..end) }))
    }

    fn parenthesized(&mut self) -> Result<CommandKind> {
        if let Some(expression) = self.double_parenthesized()? {
            return Ok(CommandKind::Arithmetic(expression));
        }
        let body = self.body_before(")")?;
        self.expect(")")?;
        Ok(CommandKind::Subshell(body))
    }

    fn conditional(&mut self) -> Result<CommandKind> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat_word("elif") {
            branches.push((self.body("then")?, self.body_before("fi")?));
        }
        let otherwise = if self.eat_word("else") { self.body_before("fi")? } else { List::new() };
        self.expect_word("fi")?;
        Ok(CommandKind::If { branches, otherwise })
    }

    fn while_loop(&mut self, until: bool) -> Result<CommandKind> {
        Ok(CommandKind::While { until, condition: self.body("do")?, body: self.body("done")? })
    }

    fn for_loop(&mut self, select: bool) -> Result<CommandKind> {
        self.skip_blanks();
        if !select && self.eat("((") {
            let clauses = Box::new([self.loop_clause(";")?, self.loop_clause(";")?, self.loop_clause("))")?]);
            return Ok(CommandKind::ArithmeticFor { clauses, body: self.loop_body()? });
        }
        let name = self.required_word(Context::WORD)?.source;
        self.skip_newlines()?;
        let mut words = self.eat_word("in").then(Vec::new);
        if let Some(words) = &mut words {
            while let Some(word) = self.word(Context::WORD)? {
                words.push(self.with_braces(word)?);
            }
        }
        Ok(CommandKind::For { select, name, words, body: self.loop_body()? })
    }

    fn loop_body(&mut self) -> Result<List> {
        self.eat_semicolon();
        self.skip_newlines()?;
        if self.eat_word("{") {
            return self.body("}");
        }
        self.expect_word("do")?;
        self.body("done")
    }

    fn case(&mut self) -> Result<CommandKind> {
        let subject = self.required_word(Context::WORD)?.with_tildes(Tildes::Leading);
        self.skip_newlines()?;
        self.expect_word("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_newlines()?;
            if self.eat_word("esac") {
                return Ok(CommandKind::Case { subject, arms });
            }
            self.eat("(");
            let mut patterns = Vec::new();
            while patterns.is_empty() || self.eat("|") {
                patterns.push(self.required_word(Context::WORD)?.with_tildes(Tildes::Leading));
                self.skip_blanks();
            }
            self.expect(")")?;
            let body = self.list()?;
            let end = self.eat_one_of(&CASE_ENDS);
            if end.is_none() && self.reserved() != Some("esac") {
                return Err(self.unexpected("esac"));
            }
            arms.push(CaseArm { patterns, body, end: end.unwrap_or(CaseEnd::Stop) });
        }
    }

    fn simple(&mut self) -> Result<Command> {
        let (start, line) = (self.at, self.line());
        let (mut assignments, mut arguments, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        let (mut position, mut end) = (Position::Prefix, start);
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else {
                if position == Position::Prefix {
                    self.expand_aliases()?
                } else {
                    self.expand_chained_alias()?
                }
                match self.argument(position)? {
                    None => break,
                    Some(Argument::Assignment(set)) if position == Position::Prefix => assignments.push(*set),
                    Some(Argument::Word(name)) if position == Position::Prefix => {
                        position = match &name.source[..] {
                            b"alias" | b"declare" | b"export" | b"local" | b"readonly" | b"typeset" => {
                                Position::Declaration
                            }
                            b"eval" | b"let" => Position::Evaluation,
                            _ => Position::Ordinary,
                        };
                        arguments.push(Argument::Word(name));
                    }
                    Some(argument) => arguments.push(argument),
                }
            }
            end = self.at;
        }
        let kind = match &arguments[..] {
            _ if end == start => return Err(self.unexpected("a command")),
            [Argument::Word(name)] if name.source.len() == end - start && self.peek() == Some(b'(') => {
                if !self.eat_parentheses() {
                    return Err(self.unexpected(")"));
                }
                let definition = self.function(name.source.clone())?;
                end = self.at;
                definition
            }
            _ => CommandKind::Simple { assignments, arguments },
        };
        Ok(Command { kind, redirects, line, source: self.source.slice(start..end) })
    }

    fn argument(&mut self, position: Position) -> Result<Option<Argument>> {
        if position != Position::Ordinary
            && let Some(argument) = self.attempt(|parser| parser.assignment(position))?
        {
            return Ok(Some(argument));
        }
        self.word(Context::WORD)?.map(|word| self.with_braces(word).map(Argument::Word)).transpose()
    }

    fn assignment(&mut self, position: Position) -> Result<Option<Argument>> {
        let start = self.at;
        let name = self.name();
        if name.is_empty() {
            return Ok(None);
        }
        let mut subscript = None;
        if self.eat("[") {
            let context =
                if position == Position::Prefix { Context::SUBSCRIPT } else { Context::TIGHT_SUBSCRIPT };
            subscript = Some(self.text(context)?);
            match self.expect("]") {
                Err(error) if position == Position::Prefix => return Err(error),
                Err(_) => return Ok(None),
                Ok(()) => {}
            }
        }
        let Some(append) = self.assignment_operator() else {
            let Some(inside) = subscript.filter(|_| position == Position::Prefix) else { return Ok(None) };
            return Ok(Some(Argument::Word(self.bracketed_word(start, inside)?)));
        };
        let value = if self.eat("(") {
            Value::Array(self.elements()?)
        } else {
            let value = self.text(Context::WORD)?;
            Value::Scalar(match position {
                Position::Prefix => value.with_tildes(Tildes::Assignment),
                Position::Declaration => self.find_braces(value)?.with_tildes(Tildes::Assignment),
                _ => return Ok(None),
            })
        };
        let subscript = subscript.map(|text| self.arithmetic(text)).transpose()?;
        let assignment = Assignment { name, subscript, append, value, source: self.since(start) };
        Ok(Some(Argument::Assignment(Box::new(assignment))))
    }

    /// Takes `=` or `+=`, and tells whether it appends.
    fn assignment_operator(&mut self) -> Option<bool> {
        self.eat_one_of(&[("=", false), ("+=", true)])
    }

    fn elements(&mut self) -> Result<Vec<Element>> {
        let mut elements = Vec::new();
        loop {
            self.skip_newlines()?;
            let start = self.at;
            let word = if self.eat("[") {
                let inside = self.text(Context::SUBSCRIPT)?;
                self.expect("]")?;
                match self.assignment_operator() {
                    Some(append) => {
                        let value = self.text(Context::WORD)?.with_tildes(Tildes::Assignment);
                        elements.push(Element { subscript: Some(self.arithmetic(inside)?), append, value });
                        continue;
                    }
                    None => Some(self.bracketed_word(start, inside)?),
                }
            } else {
                self.word(Context::WORD)?.map(|word| self.with_braces(word)).transpose()?
            };
            let Some(value) = word else { break };
            elements.push(Element { subscript: None, append: false, value });
        }
        self.expect(")")?;
        if !self.text(Context::WORD)?.parts.is_empty() {
            return Err(self.error(ErrorKind::Unsupported("text directly after an array assignment")));
        }
        Ok(elements)
    }

    /// Finishes a word that began like `name[inside]` and is no assignment after all.
    fn bracketed_word(&mut self, start: usize, inside: Word) -> Result<Word> {
        let end = std::mem::replace(&mut self.at, start);
        let mut parts = vec![Part::Literal([&self.name()[..], b"["].concat().into())];
        self.at = end;
        parts.extend(inside.parts);
        parts.push(Part::Literal(Bytes::from_static(b"]")));
        self.parts(&mut parts, Context::WORD)?;
        self.with_braces(Word { parts, source: self.since(start) })
    }
}
