//! An agent's entry point as text: where it builds the agent, and whether literals say all there is to say.
//!
//! Invariant: a source counts as literal only if every statement in it is understood. One that is not could
//! add a tool or a guard, and then the file must really run.

mod edit;
pub(crate) mod imports;
mod literal;
pub(crate) mod render;
mod strings;

use std::ops::Range;
use std::path::{Path, PathBuf};

use literal::Scope;
use serde_json::{Map, Value};
use tree_sitter::{Node, Parser, Tree};

use crate::{Script, options};

pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) script: Script,
    pub(crate) text: String,
    /// What stands for `sys.executable`.
    python: PathBuf,
    /// The profile, or else why this is real code.
    pub(crate) profile: Result<Map<String, Value>, String>,
    /// The name of the factory, in the call that builds the agent.
    factory: Option<Range<usize>>,
    layout: Layout,
}

/// Where a literal source has its options, and what they may use.
#[derive(Default)]
struct Layout {
    /// With its brackets.
    list: Range<usize>,
    options: Vec<Spot>,
    /// What the path helper starts from, if there is one.
    root: Option<PathBuf>,
}

struct Spot {
    name: String,
    whole: Range<usize>,
    /// The comma after it.
    comma: Option<Range<usize>>,
}

impl Source {
    pub(crate) fn parse(path: PathBuf, script: Script, text: String, python: &Path) -> Self {
        let (mut factory, mut layout) = (None, Layout::default());
        let profile = tree(script, &text).ok_or_else(|| "it cannot be parsed".to_owned()).and_then(|tree| {
            let call = parts(tree.root_node()).into_iter().rev().find_map(|it| factory_call(it, &text));
            factory =
                call.and_then(|call| call.child_by_field_name("function")).map(|name| name.byte_range());
            let scope = Scope::new(script, &text, &path, python);
            let (options, found) = scope
                .read(tree.root_node(), call)
                .map_err(|node| format!("line {} is more than a literal", node.start_position().row + 1))?;
            layout = found;
            options::to_profile(options, script).map_err(|name| format!("it has the option `{name}`"))
        });
        Self { path, script, text, python: python.to_owned(), profile, factory, layout }
    }

    /// The text with the factory passed through the function `wrapper`, or `None` if it calls no factory.
    pub(crate) fn with_factory_in(&self, wrapper: &str) -> Option<String> {
        let Range { start, end } = self.factory.clone()?;
        Some(format!("{}{wrapper}({}){}", &self.text[..start], &self.text[start..end], &self.text[end..]))
    }
}

fn tree(script: Script, text: &str) -> Option<Tree> {
    let grammar = script.pick(tree_sitter_typescript::LANGUAGE_TYPESCRIPT, tree_sitter_python::LANGUAGE);
    let mut parser = Parser::new();
    parser.set_language(&grammar.into()).ok()?;
    parser.parse(text, None)
}

/// A node's named children, less the comments.
fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra() || child.is_error()).collect()
}

/// The name and the value, if a statement gives one name a value.
fn binding<'a>(statement: Node<'a>, text: &'a str) -> Option<(&'a str, Node<'a>)> {
    let declaration = statement.child_by_field_name("declaration").unwrap_or(statement);
    let [inner] = parts(declaration)[..] else { return None };
    let fields = match (declaration.kind(), inner.kind()) {
        ("expression_statement", "assignment") => ["left", "right"],
        ("lexical_declaration", "variable_declarator") => ["name", "value"],
        _ => return None,
    };
    let [name, value] = fields.map(|field| inner.child_by_field_name(field));
    Some((&text[name.filter(|name| name.kind() == "identifier")?.byte_range()], value?))
}

/// An expression without what only groups it or gives it a type.
fn bare(mut node: Node<'_>) -> Node<'_> {
    while matches!(
        node.kind(),
        "parenthesized_expression"
            | "await_expression"
            | "as_expression"
            | "satisfies_expression"
            | "non_null_expression"
    ) && let Some(&inner) = parts(node).first()
    {
        node = inner;
    }
    node
}

/// The call, if a statement makes `agent` with the harness factory.
fn factory_call<'a>(statement: Node<'a>, text: &'a str) -> Option<Node<'a>> {
    let call = bare(binding(statement, text).filter(|(name, _)| *name == "agent")?.1);
    let callee = &text[call.child_by_field_name("function")?.byte_range()];
    matches!(callee.rsplit('.').next(), Some("create_harness" | "createHarness")).then_some(call)
}
