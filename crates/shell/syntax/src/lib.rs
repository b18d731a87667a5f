//! A parser for the language of bash 5.2, over bytes.
//!
//! A script is parsed once, into a tree whose words are already split into [`Part`]s. Text in the tree is
//! a shared slice of the source wherever it can be, so a tree owns its data without copying it.
//!
//! ```
//! use strands_shell_syntax::{Node, parse, walk};
//!
//! let script = parse("cd src && echo \"$(ls | wc -l) files\"")?;
//! let mut commands = Vec::new();
//! walk(&script, &mut |node| {
//!     if let Node::Command(command) = node {
//!         commands.push(command.source.clone());
//!     }
//! });
//! assert_eq!(commands, ["cd src", "echo \"$(ls | wc -l) files\"", "ls", "wc -l"]);
//! # Ok::<(), strands_shell_syntax::SyntaxError>(())
//! ```
//!
//! Invariants: no input panics; a tree is at most [`MAX_DEPTH`] constructs deep, so code may recurse over
//! it; time is linear in the input. What bash rejects only on expansion is a [`Part::Invalid`]. History is not
//! expanded, and aliases only if [`Parser::aliases`] is set.

mod alias;
mod arithmetic;
mod brace;
mod command;
mod condition;
mod error;
mod parameter;
mod parser;
mod redirect;
mod tree;
mod walk;
mod word;

pub use alias::Aliases;
pub use arithmetic::{Arithmetic, Binary, Expr, Unary, Variable, parse_arithmetic};
pub use brace::Sequence;
pub use bytes::Bytes;
pub use condition::{Comparison, Condition};
pub use error::{ErrorKind, SyntaxError};
pub use parameter::{Anchor, Fallback, LetterCase, Operator, Parameter, Subscript, parse_reference};
pub use parser::{MAX_DEPTH, Parser, parse};
pub use redirect::{Descriptor, HereDocument, Redirect, Target};
pub use tree::{
    Argument, Assignment, CaseArm, CaseEnd, Command, CommandKind, Connector, Element, List, Pipeline,
    Statement, TimeFormat, Value,
};
pub use walk::{Node, walk};
pub use word::{Part, Word, parse_text};
