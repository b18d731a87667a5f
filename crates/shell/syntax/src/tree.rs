//! The shape of commands. Chains are vectors rather than nested pairs, so only real nesting adds depth.

use std::sync::Arc;

use bytes::Bytes;

use crate::{Arithmetic, Condition, HereDocument, Redirect, Word};

/// Statements that run in order.
pub type List = Vec<Statement>;

/// Pipelines joined by `&&` and `||`.
#[derive(Debug, Clone, PartialEq)]
pub struct Statement {
    pub first: Pipeline,
    pub rest: Vec<(Connector, Pipeline)>,
    /// Ends in `&`.
    pub background: bool,
}

/// `&&` or `||`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connector {
    And,
    Or,
}

/// Commands joined by `|`. `a |& b` is stored as `a 2>&1 | b`.
#[derive(Debug, Clone, PartialEq)]
pub struct Pipeline {
    pub negated: bool,
    pub time: Option<TimeFormat>,
    /// Empty only for a lone `!` or `time`.
    pub commands: Vec<Command>,
}

/// `time` or `time -p`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeFormat {
    Bash,
    Posix,
}

/// One stage of a pipeline.
#[derive(Debug, Clone, PartialEq)]
pub struct Command {
    pub kind: CommandKind,
    pub redirects: Vec<Redirect>,
    /// Where it starts, counted from 1.
    pub line: u32,
    /// As written, without the bodies of here-documents that follow it.
    pub source: Bytes,
}

/// What a command does.
#[derive(Debug, Clone, PartialEq)]
pub enum CommandKind {
    /// The first argument names the command. Either list, or both, may be empty.
    Simple {
        assignments: Vec<Assignment>,
        arguments: Vec<Argument>,
    },
    /// `{ list; }`
    Group(List),
    /// `( list )`
    Subshell(List),
    /// The condition and body of `if` and of each `elif`, then the `else` body, which may be empty.
    If {
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    /// `while`, or `until`.
    While {
        until: bool,
        condition: List,
        body: List,
    },
    /// `for`, or `select`. Without `in`, there are no words and it goes over `"$@"`.
    For {
        select: bool,
        /// As written: bash checks it when the loop runs.
        name: Bytes,
        words: Option<Vec<Word>>,
        body: List,
    },
    /// `for ((start; test; step))`. A clause may be absent.
    ArithmeticFor {
        clauses: Box<[Option<Arithmetic>; 3]>,
        body: List,
    },
    Case {
        subject: Word,
        arms: Vec<CaseArm>,
    },
    /// `(( expression ))`
    Arithmetic(Box<Arithmetic>),
    /// `[[ condition ]]`
    Condition(Box<Condition>),
    /// A definition. Its redirections belong to the body.
    Function {
        /// As written: bash checks it when the definition runs.
        name: Bytes,
        body: Arc<Command>,
        /// Its here-documents whose bodies come after its end, each with its delimiter.
        documents: Vec<(Bytes, HereDocument)>,
    },
    Coprocess {
        name: Option<Word>,
        body: Box<Command>,
    },
}

/// A word of a simple command.
#[derive(Debug, Clone, PartialEq)]
pub enum Argument {
    Word(Word),
    /// An argument of `declare` and its kin that has the form of an assignment, and so is neither split
    /// nor globbed; or an array assignment given to `eval` or `let`.
    Assignment(Box<Assignment>),
}

/// `name=value`, `name[subscript]+=value` or `name=(elements)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub name: Bytes,
    pub subscript: Option<Box<Arithmetic>>,
    pub append: bool,
    pub value: Value,
    pub source: Bytes,
}

/// The right side of an assignment.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Scalar(Word),
    Array(Vec<Element>),
}

/// `value` or `[subscript]=value` in an array assignment.
#[derive(Debug, Clone, PartialEq)]
pub struct Element {
    pub subscript: Option<Box<Arithmetic>>,
    pub append: bool,
    pub value: Word,
}

/// `pattern | pattern) body ;;`
#[derive(Debug, Clone, PartialEq)]
pub struct CaseArm {
    pub patterns: Vec<Word>,
    pub body: List,
    pub end: CaseEnd,
}

/// What follows an arm that matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CaseEnd {
    /// `;;`
    Stop,
    /// `;&` runs the next body too.
    FallThrough,
    /// `;;&` goes on testing patterns.
    Resume,
}
