//! Works out the value of a source that only spells one out. An error is the node that is more than that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tree_sitter::Node;

use super::render::{ENV_HELPER, PATH_HELPERS, ROOT_HELPERS, is_word};
use super::{Layout, Spot, bare, binding, parts, strings};
use crate::Script;

const MAX_DEPTH: usize = 64;
/// Constants that repeat each other could otherwise grow without bound.
const MAX_EXPANSION_BYTES: usize = 8 << 20;

/// The imports that do nothing by themselves, as [`squeezed`] gives them.
const IMPORTS: [&str; 12] = [
    "importos",
    "importsys",
    "frompathlibimportPath",
    "from__future__importannotations",
    "fromstrands_harnessimportcreate_harness",
    "import{createHarness}from'@strands-agents/harness'",
    "import{fileURLToPath}from'node:url'",
    "import{resolve}from'node:path'",
    "import{fileURLToPath}from'url'",
    "import{resolve}from'path'",
    "importprocessfrom'node:process'",
    "exportdefaultagent",
];

/// The names that mean something to this reader, and so cannot be constants.
const RESERVED: [&str; 16] = [
    "agent",
    "create_harness",
    "createHarness",
    "env",
    "fileURLToPath",
    "os",
    "Path",
    "process",
    "project_path",
    "project_root",
    "projectPath",
    "projectRoot",
    "resolve",
    "str",
    "sys",
    "URL",
];

type Outcome<'a, T> = Result<T, Node<'a>>;

/// What the statements so far have defined.
pub(super) struct Scope<'a> {
    script: Script,
    text: &'a str,
    path: &'a Path,
    python: &'a Path,
    root: Option<PathBuf>,
    has_path_helper: bool,
    has_env_helper: bool,
    /// Each with whether it reads a variable.
    constants: HashMap<&'a str, (Value, bool)>,
    reads_variable: bool,
    expanded: usize,
}

impl<'a> Scope<'a> {
    pub(super) fn new(script: Script, text: &'a str, path: &'a Path, python: &'a Path) -> Self {
        Self {
            script,
            text,
            path,
            python,
            root: None,
            has_path_helper: false,
            has_env_helper: false,
            constants: HashMap::new(),
            reads_variable: false,
            expanded: 0,
        }
    }

    /// The options of `call`, provided that the rest of `module` only supports it.
    pub(super) fn read(
        mut self,
        module: Node<'a>,
        call: Option<Node<'a>>,
    ) -> Outcome<'a, (Map<String, Value>, Layout)> {
        let mut found = None;
        for statement in parts(module) {
            if statement.has_error() {
                return Err(statement);
            }
            match call.filter(|call| statement.byte_range().contains(&call.start_byte())) {
                Some(call) => found = Some(self.options(call)?),
                None => self.define(statement)?,
            }
        }
        found.filter(|_| !module.has_error()).ok_or(module)
    }

    fn define(&mut self, statement: Node<'a>) -> Outcome<'a, ()> {
        let text = squeezed(self.source(statement));
        let is = |helper: &str| text == squeezed(helper);
        let is_inert = match statement.kind() {
            "hash_bang_line" | "empty_statement" => true,
            "expression_statement" => matches!(parts(statement)[..], [only] if self.string(only).is_some()),
            // An entry point is imported, so this never runs.
            "if_statement" => {
                text.starts_with("if__name__=='__main__':")
                    && statement.child_by_field_name("alternative").is_none()
            }
            _ => IMPORTS.contains(&text.as_str()),
        };
        let levels =
            ROOT_HELPERS.iter().position(|[typescript, python]| is(self.script.pick(typescript, python)));
        if let Some(levels) = levels {
            self.root = self.path.ancestors().nth(levels + 1).map(Path::to_owned);
        } else if PATH_HELPERS.iter().any(|helper| is(helper)) {
            self.has_path_helper = true;
        } else if is(ENV_HELPER) {
            self.has_env_helper = true;
        } else if !is_inert {
            let (name, value) =
                binding(statement, self.text).filter(|(it, _)| !RESERVED.contains(it)).ok_or(statement)?;
            self.reads_variable = false;
            let value = self.value(value, 0)?;
            self.constants.insert(name, (value, self.reads_variable));
        }
        Ok(())
    }

    fn options(&mut self, call: Node<'a>) -> Outcome<'a, (Map<String, Value>, Layout)> {
        let arguments = call.child_by_field_name("arguments").ok_or(call)?;
        let factory = self.script.pick("createHarness", "create_harness");
        call.child_by_field_name("function").filter(|name| self.source(*name) == factory).ok_or(call)?;
        let list = match (arguments.kind(), &parts(arguments)[..]) {
            ("argument_list", _) | ("arguments", []) => arguments,
            ("arguments", [object]) if bare(*object).kind() == "object" => bare(*object),
            _ => return Err(arguments),
        };
        let (mut options, mut spots) = (Map::new(), Vec::new());
        for member in parts(list) {
            self.reads_variable = false;
            let (name, value) = self.member(member, 0)?;
            // Only there does a profile have variables.
            if self.reads_variable && name != self.script.pick("mcpServers", "mcp_servers") {
                return Err(member);
            }
            let mut following = std::iter::successors(member.next_sibling(), Node::next_sibling);
            let comma = following.find(|next| !next.is_extra()).filter(|next| next.kind() == ",");
            spots.push(Spot {
                name: name.clone(),
                whole: member.byte_range(),
                comma: comma.map(|it| it.byte_range()),
            });
            options.insert(name, value);
        }
        let root = self.root.clone().filter(|_| self.has_path_helper);
        Ok((options, Layout { list: list.byte_range(), options: spots, root }))
    }

    fn member(&mut self, member: Node<'a>, depth: usize) -> Outcome<'a, (String, Value)> {
        let (key, value) = match (member.kind(), &parts(member)[..]) {
            ("pair" | "keyword_argument", &[key, value]) => (key, value),
            ("shorthand_property_identifier", _) => (member, member),
            _ => return Err(member),
        };
        let is_unquoted = key.kind().ends_with("property_identifier") || member.kind() == "keyword_argument";
        let name = match (key.kind(), &parts(key)[..]) {
            _ if is_unquoted => Some(self.source(key).to_owned()),
            ("computed_property_name", &[inner]) => self.string(inner),
            _ => self.string(key),
        };
        // Written plainly, JavaScript takes it for the object's prototype.
        let sets_prototype = self.script == Script::TypeScript && key.kind() != "computed_property_name";
        let name = name.filter(|name| !(sets_prototype && name == "__proto__")).ok_or(key)?;
        Ok((name, self.value(value, depth + 1)?))
    }

    fn value(&mut self, node: Node<'a>, depth: usize) -> Outcome<'a, Value> {
        let node = bare(node);
        let (source, children) = (self.source(node), parts(node));
        if depth > MAX_DEPTH {
            return Err(node);
        }
        if let Some(name) = self.variable(node) {
            self.reads_variable = true;
            return Ok(format!("${{{name}}}").into());
        }
        Ok(match node.kind() {
            "true" => true.into(),
            "false" => false.into(),
            "none" | "null" => Value::Null,
            "number" | "integer" | "float" | "unary_operator" | "unary_expression" => {
                serde_json::from_str(&source.replace('_', "")).map(Value::Number).or(Err(node))?
            }
            "string" | "template_string" => self.string(node).ok_or(node)?.into(),
            "concatenated_string" => {
                children.iter().map(|it| self.string(*it)).collect::<Option<String>>().ok_or(node)?.into()
            }
            "list" | "tuple" | "array" => {
                children.iter().map(|it| self.value(*it, depth + 1)).collect::<Result<_, _>>()?
            }
            "dictionary" | "object" => {
                Value::Object(children.iter().map(|it| self.member(*it, depth)).collect::<Result<_, _>>()?)
            }
            "identifier" | "shorthand_property_identifier" => {
                let (value, reads_variable) = self.constants.get(source).ok_or(node)?;
                self.reads_variable |= reads_variable;
                self.expanded += value.to_string().len();
                if self.expanded > MAX_EXPANSION_BYTES || depth + nesting(value) > MAX_DEPTH {
                    return Err(node);
                }
                value.clone()
            }
            "attribute" if source == "sys.executable" => self.python.to_string_lossy().into(),
            "binary_operator" | "binary_expression" | "boolean_operator" => self.joined(node, depth)?.into(),
            "call" | "call_expression" => {
                let helper = self.script.pick("projectPath", "project_path");
                let argument = self.argument_of(node, helper).filter(|_| self.has_path_helper).ok_or(node)?;
                let relative = self.text_value(argument, depth)?;
                let path: PathBuf = self.root.as_ref().ok_or(node)?.join(relative).components().collect();
                path.to_string_lossy().into()
            }
            _ => return Err(node),
        })
    }

    /// Two strings added, or a variable with a default.
    fn joined(&mut self, node: Node<'a>, depth: usize) -> Outcome<'a, String> {
        let field = |name| node.child_by_field_name(name).ok_or(node);
        let (left, operator, right) = (field("left")?, field("operator")?, field("right")?);
        match operator.kind() {
            "+" => Ok(self.text_value(left, depth)? + &self.text_value(right, depth)?),
            "or" | "||" => {
                let name = self.argument_of(left, "os.environ.get").and_then(|name| self.string(name));
                let name = name.or_else(|| self.variable(left)).filter(|name| is_word(name));
                let (name, default) =
                    name.zip(self.string(right).filter(|it| !it.contains('}'))).ok_or(node)?;
                self.reads_variable = true;
                Ok(format!("${{{name}:-{default}}}"))
            }
            _ => Err(node),
        }
    }

    fn text_value(&mut self, node: Node<'a>, depth: usize) -> Outcome<'a, String> {
        match self.value(node, depth + 1)? {
            Value::String(text) => Ok(text),
            _ => Err(node),
        }
    }

    /// The name of the environment variable that `node` reads.
    fn variable(&self, node: Node<'a>) -> Option<String> {
        let is_environment = |it: Node<'a>| self.source(it) == self.script.pick("process.env", "os.environ");
        let name = match (node.kind(), &parts(node)[..]) {
            ("subscript" | "subscript_expression", &[object, key]) if is_environment(object) => {
                self.string(key)
            }
            ("member_expression", &[object, key]) if is_environment(object) => {
                Some(self.source(key).to_owned())
            }
            _ if self.has_env_helper => self.string(self.argument_of(node, "env")?),
            _ => None,
        };
        name.filter(|name| is_word(name))
    }

    /// The only argument, if `node` calls `function`.
    fn argument_of(&self, node: Node<'a>, function: &str) -> Option<Node<'a>> {
        node.child_by_field_name("function").filter(|name| self.source(*name) == function)?;
        let [argument] = parts(node.child_by_field_name("arguments")?)[..] else { return None };
        Some(argument)
    }

    fn string(&self, node: Node<'a>) -> Option<String> {
        strings::value(node, self.text, self.script)
    }

    fn source(&self, node: Node<'a>) -> &'a str {
        &self.text[node.byte_range()]
    }
}

/// Without what a formatter may change.
fn squeezed(code: &str) -> String {
    code.chars()
        .filter(|c| !c.is_whitespace() && *c != ';')
        .map(|c| if c == '"' { '\'' } else { c })
        .collect()
}

fn nesting(value: &Value) -> usize {
    let items =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
    items.map(|item| nesting(item) + 1).max().unwrap_or(0)
}
