//! From jaq's syntax tree to one in which every name is resolved.
//!
//! Of the library, which has a definition a line, only what a program uses is parsed.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{self, BinaryOp, Def, Term};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::{Opt, Part};
use strands_shell_kit::{Context, Result, fail};

use super::functions::{Function, function};
use super::read;
use super::syntax::{ALTERNATIVES, parse};
use super::value::{Entries, Value};

const LIBRARY: &str = include_str!("library.jq");

pub(super) struct Program {
    pub(super) main: Node,
    pub(super) definitions: Vec<Node>,
}

pub(super) struct Node {
    pub(super) kind: Kind,
    /// It gives at most one value, so nothing has to be kept for another.
    pub(super) is_single: bool,
}

/// Variables, parameters and labels are found by how many bindings lie between them and their use.
pub(super) enum Kind {
    Identity,
    Recurse,
    Iterate,
    Inputs,
    Literal(Value),
    Variable(usize),
    Parameter(usize),
    Break(usize),
    /// With a constant key.
    Field(Value),
    /// The target and the key, and whether a failure is ignored.
    Index(Box<[Node; 2]>, bool),
    Pipe(Box<[Node; 2]>),
    Comma(Vec<Node>),
    Alternative(Box<[Node; 2]>),
    If(Box<[Node; 3]>),
    Select(Box<Node>),
    Try(Box<[Node; 2]>),
    Label(Box<Node>),
    Array(Box<Node>),
    /// Keys and values, in turn.
    Object(Vec<Node>),
    Math(Math, Box<[Node; 2]>),
    Compare(Cmp, Box<[Node; 2]>),
    /// The source and the body.
    Bind(Box<[Node; 2]>),
    /// The source, the start and the update.
    Reduce(Box<[Node; 3]>),
    /// As `Reduce`, and what is extracted.
    Foreach(Box<[Node; 4]>),
    /// `|=`, to which other assignments are reduced.
    Update(Box<[Node; 2]>),
    Path(Box<Node>),
    GetPath(Box<Node>),
    Limit(Box<[Node; 2]>),
    Range(Vec<Node>),
    /// Each argument has whether it is passed by value.
    Call {
        definition: usize,
        hops: usize,
        arguments: Vec<(bool, Node)>,
    },
    Function(Function, Vec<Node>),
}

type Source<'a> = Term<&'a str>;

enum Name<'a> {
    /// With whether it is a parameter, which can be called too.
    Variable(&'a str, bool),
    Parameter(&'a str),
    Label(&'a str),
    /// It takes no place at run time.
    Definition(&'a Def<&'a str>, usize),
}

struct Compiler<'a, 'cx> {
    cx: &'a Context<'cx>,
    globals: &'a Entries,
    definitions: &'a mut Vec<Node>,
    library: &'a mut Vec<(&'static str, Vec<bool>, usize)>,
    scope: Vec<Name<'a>>,
}

pub(super) fn compile(cx: &Context, text: &str, globals: &Entries) -> Result<Program> {
    let mut definitions = Vec::new();
    let term = parse(text, |parser| parser.term())?;
    let mut compiler =
        Compiler { cx, globals, definitions: &mut definitions, library: &mut Vec::new(), scope: Vec::new() };
    let main = compiler.node(&term)?;
    Ok(Program { main, definitions })
}

impl<'a> Compiler<'a, '_> {
    fn node(&mut self, term: &'a Source<'a>) -> Result<Node> {
        self.cx.budget.check_stack()?;
        let outer = self.scope.len();
        let node = match term {
            Term::Id => Kind::Identity.into(),
            Term::Recurse => Kind::Recurse.into(),
            Term::Num(digits) => literal(read::number(digits.as_bytes()).unwrap_or_default()),
            Term::Str(format, parts) => self.string(format.unwrap_or("@text"), parts)?,
            Term::Arr(None) => Kind::Array(empty().into()).into(),
            Term::Arr(Some(inside)) => Kind::Array(self.node(inside)?.into()).into(),
            Term::Obj(entries) => self.object(entries)?,
            Term::Neg(operand) => Kind::Math(Math::Sub, [literal(0.0), self.node(operand)?].into()).into(),
            Term::BinOp(left, operator, right) => self.binary(left, operator, right)?,
            Term::Label(name, body) => {
                self.scope.push(Name::Label(name));
                Kind::Label(self.node(body)?.into()).into()
            }
            Term::Break(name) => match self.find(|it| matches!(it, Name::Label(label) if label == name)) {
                Some((_, hops)) => Kind::Break(hops).into(),
                None => fail!("$*label-{} is not defined", &name[1..]),
            },
            Term::Fold(name, source, pattern, parts) => self.fold(name, source, pattern, parts)?,
            Term::TryCatch(body, handler) => {
                let handler = handler.as_ref().map_or(Ok(empty()), |it| self.node(it))?;
                Kind::Try([self.node(body)?, handler].into()).into()
            }
            Term::IfThenElse(branches, otherwise) => {
                let mut node = otherwise.as_ref().map_or(Ok(Kind::Identity.into()), |it| self.node(it))?;
                for (condition, branch) in branches.iter().rev() {
                    node = Kind::If([self.node(condition)?, self.node(branch)?, node].into()).into();
                }
                node
            }
            Term::Def(definitions, body) => {
                definitions.iter().try_for_each(|definition| self.define(definition))?;
                self.node(body)?
            }
            Term::Call(name, arguments) => self.call(name, arguments)?,
            Term::Var(name) => self.variable(name)?,
            Term::Path(target, path) => {
                let target = self.node(target)?;
                path.0
                    .iter()
                    .try_fold(target, |target, (part, optional)| self.step(target, part, *optional))?
            }
        };
        self.scope.truncate(outer);
        Ok(node)
    }

    fn step(&mut self, target: Node, part: &'a Part<Source<'a>>, optional: Opt) -> Result<Node> {
        let is_optional = matches!(optional, Opt::Optional);
        let step = match part {
            Part::Range(None, None) => Kind::Iterate,
            Part::Index(key) => match self.node(key)? {
                Node { kind: Kind::Literal(key), .. } => Kind::Field(key),
                key => return Ok(Kind::Index([target, key].into(), is_optional).into()),
            },
            Part::Range(start, end) => {
                let mut bound =
                    |it: &'a Option<_>| it.as_ref().map_or(Ok(literal(Value::Null)), |it| self.node(it));
                let key = Kind::Object(vec![literal("start"), bound(start)?, literal("end"), bound(end)?]);
                return Ok(Kind::Index([target, key.into()].into(), is_optional).into());
            }
        };
        Ok(pipe(target, if is_optional { Kind::Try([step.into(), empty()].into()) } else { step }.into()))
    }

    fn string(&mut self, format: &str, parts: &'a [StrPart<&'a str, Source<'a>>]) -> Result<Node> {
        let (mut nodes, mut text) = (Vec::new(), String::new());
        for part in parts {
            match part {
                StrPart::Str(piece) => text.push_str(piece),
                StrPart::Char(character) => text.push(*character),
                StrPart::Term(inside) => {
                    nodes.push(literal(std::mem::take(&mut text).as_str()));
                    nodes.push(pipe(self.node(inside)?, self.call(format, &[])?));
                }
            }
        }
        let join = |right, left| Node::from(Kind::Math(Math::Add, [left, right].into()));
        Ok(nodes.into_iter().rev().fold(literal(text.as_str()), join))
    }

    fn object(&mut self, entries: &'a [(Source<'a>, Option<Source<'a>>)]) -> Result<Node> {
        let mut nodes = Vec::new();
        for (key, value) in entries {
            nodes.extend(match (key, value) {
                (_, Some(value)) => [self.node(key)?, self.node(value)?],
                (Term::Var(name), None) => [literal(&name[1..]), self.node(key)?],
                _ => [
                    self.node(key)?,
                    Kind::Index([Kind::Identity.into(), self.node(key)?].into(), false).into(),
                ],
            });
        }
        Ok(Kind::Object(nodes).into())
    }

    fn binary(
        &mut self,
        mut left: &'a Source<'a>,
        operator: &'a BinaryOp<&'a str>,
        right: &'a Source<'a>,
    ) -> Result<Node> {
        let truth = |node| Node::from(Kind::If([node, literal(true), literal(false)].into()));
        let kind = match operator {
            BinaryOp::Comma => {
                let mut nodes = vec![self.node(right)?];
                while let Term::BinOp(before, BinaryOp::Comma, last) = left {
                    nodes.push(self.node(last)?);
                    left = before;
                }
                nodes.push(self.node(left)?);
                nodes.reverse();
                Kind::Comma(nodes)
            }
            BinaryOp::Pipe(Some(pattern)) => {
                let source = self.node(left)?;
                Kind::Bind([source, self.destructure(pattern, right)?].into())
            }
            BinaryOp::Assign | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt => {
                let source = self.node(right)?;
                self.scope.push(Name::Variable("", false));
                let operands = [Kind::Identity.into(), Kind::Variable(0).into()].into();
                let change = match operator {
                    BinaryOp::UpdateMath(math) => Kind::Math(*math, operands),
                    BinaryOp::UpdateAlt => Kind::Alternative(operands),
                    _ => Kind::Variable(0),
                };
                Kind::Bind([source, Kind::Update([self.node(left)?, change.into()].into()).into()].into())
            }
            _ => match (operator, self.node(left)?, self.node(right)?) {
                (BinaryOp::Or, left, right) => Kind::If([left, literal(true), truth(right)].into()),
                (BinaryOp::And, left, right) => Kind::If([left, truth(right), literal(false)].into()),
                (BinaryOp::Alt, left, right) => Kind::Alternative([left, right].into()),
                (BinaryOp::Math(math), left, right) => Kind::Math(*math, [left, right].into()),
                (BinaryOp::Cmp(comparison), left, right) => Kind::Compare(*comparison, [left, right].into()),
                (BinaryOp::Update, left, right) => Kind::Update([left, right].into()),
                (_, left, right) => return Ok(pipe(left, right)),
            },
        };
        Ok(kind.into())
    }

    fn fold(
        &mut self,
        name: &str,
        source: &'a Source<'a>,
        pattern: &'a parse::Pattern<&'a str>,
        parts: &'a [Source<'a>],
    ) -> Result<Node> {
        let (start, update, extract) = match (name, parts) {
            (_, [start, update]) => (start, update, &Term::Id),
            ("foreach", [start, update, extract]) => (start, update, extract),
            _ => fail!("syntax error: {name} needs (start; update)"),
        };
        let (source, start, update) =
            (self.node(source)?, self.node(start)?, self.destructure(pattern, update)?);
        Ok(match name {
            "reduce" => Kind::Reduce([source, start, update].into()).into(),
            _ => Kind::Foreach([source, start, update, self.destructure(pattern, extract)?].into()).into(),
        })
    }

    /// A body that runs after one value is bound, and first binds the parts of that value.
    fn destructure(&mut self, pattern: &'a parse::Pattern<&'a str>, body: &'a Source<'a>) -> Result<Node> {
        if let parse::Pattern::Arr(items) = pattern
            && let [parse::Pattern::Var(ALTERNATIVES), patterns @ ..] = &items[..]
        {
            return self.alternatives(patterns, body);
        }
        let (outer, mut sources) = (self.scope.len(), Vec::new());
        self.bind_parts(pattern, &mut sources)?;
        let body = self.node(body)?;
        self.scope.truncate(outer);
        Ok(bind_all(sources, body))
    }

    /// As `destructure`, where an error moves on to the next pattern. The body becomes a function of an array
    /// that holds the variables of every pattern.
    fn alternatives(
        &mut self,
        patterns: &'a [parse::Pattern<&'a str>],
        body: &'a Source<'a>,
    ) -> Result<Node> {
        let (outer, mut names) = (self.scope.len(), Vec::new());
        patterns.iter().for_each(|pattern| variables_of(pattern, &mut names));
        // The value, then the input.
        self.scope.extend([Name::Variable("", false), Name::Variable("", false)]);
        let base = self.scope.len();
        self.scope.extend([""].iter().chain(&names).map(|name| Name::Variable(name, false)));
        let items = (0..names.len()).map(|at| pipe(Kind::Variable(at).into(), Kind::Field(at.into()).into()));
        let body = bind_all(items.collect(), self.node(body)?);
        let definition = self.definitions.len();
        self.definitions.push(body);
        let mut attempts = Vec::new();
        for pattern in patterns {
            self.scope.truncate(base);
            let (mut sources, mut own) = (Vec::new(), Vec::new());
            self.bind_parts(pattern, &mut sources)?;
            variables_of(pattern, &mut own);
            self.cx.budget.fits(names.len() * patterns.len() * size_of::<Node>())?;
            let values = names
                .iter()
                .map(|name| if own.contains(name) { self.variable(name) } else { Ok(literal(Value::Null)) });
            let values = Node::from(Kind::Comma(values.collect::<Result<_>>()?));
            sources.insert(0, Kind::Variable(1).into());
            let arguments = vec![(true, bind_all(sources, Kind::Array(values.into()).into()))];
            attempts.push(Node::from(Kind::Call { definition, hops: 0, arguments }));
        }
        self.scope.truncate(outer);
        let or_else =
            |next, attempt| Node::from(Kind::Try([attempt, pipe(Kind::Variable(0).into(), next)].into()));
        Ok(bind_all(
            vec![Kind::Identity.into()],
            attempts.into_iter().rev().reduce(or_else).unwrap_or_else(empty),
        ))
    }

    fn bind_parts(&mut self, pattern: &'a parse::Pattern<&'a str>, sources: &mut Vec<Node>) -> Result<()> {
        self.scope
            .push(Name::Variable(if let parse::Pattern::Var(name) = pattern { name } else { "" }, false));
        let whole = sources.len();
        let mut part = |this: &mut Self, key: Node, pattern| {
            let target = Kind::Variable(sources.len() - whole).into();
            sources.push(Kind::Index([target, key].into(), false).into());
            this.bind_parts(pattern, sources)
        };
        match pattern {
            parse::Pattern::Var(_) => Ok(()),
            parse::Pattern::Arr(items) => {
                items.iter().enumerate().try_for_each(|(at, it)| part(self, literal(at), it))
            }
            parse::Pattern::Obj(entries) => {
                entries.iter().try_for_each(|(key, it)| self.node(key).and_then(|key| part(self, key, it)))
            }
        }
    }

    fn define(&mut self, definition: &'a Def<&'a str>) -> Result<()> {
        let index = self.definitions.len();
        self.definitions.push(Kind::Recurse.into());
        self.scope.push(Name::Definition(definition, index));
        let outer = self.scope.len();
        let name =
            |it: &&'a str| if it.starts_with('$') { Name::Variable(it, true) } else { Name::Parameter(it) };
        self.scope.extend(definition.args.iter().map(name));
        self.definitions[index] = self.node(&definition.body)?;
        self.scope.truncate(outer);
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Result<Node> {
        if let Some((_, hops)) =
            self.find(|it| matches!(it, Name::Variable(variable, _) if *variable == name))
        {
            return Ok(Kind::Variable(hops).into());
        }
        Ok(literal(match self.globals.get(&name.as_bytes()[1..]) {
            Some(value) => value.clone(),
            None if name == "$__loc__" => {
                Value::object([("file", "<top-level>".into()), ("line", 1.0.into())])
            }
            None if name == "$ENV" => {
                let variables = self.cx.process.environment().into_iter();
                variables
                    .map(|it| (read::valid(&it.0), Value::String(read::valid(&it.1))))
                    .collect::<Entries>()
                    .into()
            }
            None => fail!("{name} is not defined"),
        }))
    }

    fn call(&mut self, name: &str, arguments: &'a [Source<'a>]) -> Result<Node> {
        if let ("env" | "strenv", [Term::Call(variable, none)]) = (name, arguments)
            && none.is_empty()
            && self.cx.name == "yq"
        {
            let Some(text) = self.cx.env(variable) else { fail!("the variable {variable} is not set") };
            return Ok(literal(if name == "env" { super::yaml::plain_scalar(&text) } else { text.into() }));
        }
        let mut nodes = arguments.iter().map(|argument| self.node(argument)).collect::<Result<Vec<_>>>()?;
        let count = nodes.len();
        let found = self.find(|it| match it {
            Name::Variable(variable, true) => count == 0 && variable[1..] == *name,
            Name::Parameter(parameter) => count == 0 && *parameter == name,
            Name::Definition(definition, _) => definition.name == name && definition.args.len() == count,
            _ => false,
        });
        let (definition, by_value, hops) = match (found, name, count) {
            (Some((Name::Definition(definition, index), hops)), ..) => (*index, by_value(definition), hops),
            (Some((Name::Parameter(_), hops)), ..) => return Ok(Kind::Parameter(hops).into()),
            (Some((_, hops)), ..) => return Ok(Kind::Variable(hops).into()),
            (_, "env", 0) => return self.variable("$ENV"),
            (_, "null", 0) => return Ok(literal(Value::Null)),
            (_, "true" | "false", 0) => return Ok(literal(name == "true")),
            (_, "empty", 0) => return Ok(empty()),
            (_, "inputs", 0) => return Ok(Kind::Inputs.into()),
            (_, "select", 1) => return Ok(Kind::Select(nodes.remove(0).into()).into()),
            (_, "path", 1) => return Ok(Kind::Path(nodes.remove(0).into()).into()),
            (_, "getpath", 1) => return Ok(Kind::GetPath(nodes.remove(0).into()).into()),
            (_, "limit", 2) => return Ok(Kind::Limit([nodes.remove(0), nodes.remove(0)].into()).into()),
            (_, "range", 3) => return Ok(Kind::Range(nodes).into()),
            (_, "keys", 0) if self.cx.name == "yq" => return self.call("keys_unsorted", &[]),
            _ if let Some(function) = function(name, count) => {
                return Ok(Kind::Function(function, nodes).into());
            }
            _ => self.library(name, count).map(|(index, by_value)| (index, by_value, 0))?,
        };
        let arguments: Vec<_> = by_value.into_iter().zip(nodes).collect();
        let is_single =
            self.definitions[definition].is_single && arguments.iter().all(|it| !it.0 || it.1.is_single);
        Ok(Node { kind: Kind::Call { definition, hops, arguments }, is_single })
    }

    /// Its definitions use no outer bindings, so they run in any environment.
    fn library(&mut self, name: &str, count: usize) -> Result<(usize, Vec<bool>)> {
        if let Some(known) = self.library.iter().find(|it| it.0 == name && it.1.len() == count) {
            return Ok((known.2, known.1.clone()));
        }
        for line in LIBRARY
            .lines()
            .filter(|it| it[4..].strip_prefix(name).is_some_and(|it| it.starts_with(['(', ':'])))
        {
            for definition in parse(line, |parser| parser.defs())?.iter().filter(|it| it.args.len() == count)
            {
                self.library.push((definition.name, by_value(definition), self.definitions.len()));
                let (cx, globals) = (self.cx, self.globals);
                Compiler {
                    cx,
                    globals,
                    definitions: self.definitions,
                    library: self.library,
                    scope: Vec::new(),
                }
                .define(definition)?;
            }
        }
        let known = self.library.iter().find(|it| it.0 == name && it.1.len() == count);
        known.map_or_else(|| fail!("{name}/{count} is not defined"), |known| Ok((known.2, known.1.clone())))
    }

    /// With how many bindings were made after it.
    fn find(&self, is_wanted: impl Fn(&Name) -> bool) -> Option<(&Name<'a>, usize)> {
        let at = self.scope.iter().rposition(is_wanted)?;
        Some((
            &self.scope[at],
            self.scope[at + 1..].iter().filter(|it| !matches!(it, Name::Definition(..))).count(),
        ))
    }
}

impl From<Kind> for Node {
    fn from(kind: Kind) -> Self {
        let all = |nodes: &[Self]| nodes.iter().all(|node| node.is_single);
        let is_single = match &kind {
            Kind::Identity
            | Kind::Literal(_)
            | Kind::Variable(_)
            | Kind::Field(_)
            | Kind::Array(_)
            | Kind::Update(_) => true,
            Kind::Index(nodes, _)
            | Kind::Pipe(nodes)
            | Kind::Alternative(nodes)
            | Kind::Try(nodes)
            | Kind::Math(_, nodes)
            | Kind::Compare(_, nodes)
            | Kind::Bind(nodes) => all(&nodes[..]),
            Kind::If(nodes) => all(&nodes[..]),
            Kind::Object(nodes) | Kind::Function(_, nodes) => all(nodes),
            Kind::Select(node) | Kind::GetPath(node) => node.is_single,
            Kind::Reduce(nodes) => nodes[1].is_single,
            Kind::Comma(nodes) => nodes.is_empty(),
            _ => false,
        };
        Self { kind, is_single }
    }
}

fn bind_all(sources: Vec<Node>, body: Node) -> Node {
    sources.into_iter().rev().fold(body, |body, source| Kind::Bind([source, body].into()).into())
}

fn variables_of<'a>(pattern: &parse::Pattern<&'a str>, names: &mut Vec<&'a str>) {
    match pattern {
        parse::Pattern::Var(name) => names.push(name),
        parse::Pattern::Arr(items) => items.iter().for_each(|it| variables_of(it, names)),
        parse::Pattern::Obj(entries) => entries.iter().for_each(|it| variables_of(&it.1, names)),
    }
}

fn by_value(definition: &Def<&str>) -> Vec<bool> {
    definition.args.iter().map(|name| name.starts_with('$')).collect()
}

fn literal(value: impl Into<Value>) -> Node {
    Kind::Literal(value.into()).into()
}

fn empty() -> Node {
    Kind::Comma(Vec::new()).into()
}

fn pipe(left: Node, right: Node) -> Node {
    if let Kind::Identity = left.kind { right } else { Kind::Pipe([left, right].into()).into() }
}
