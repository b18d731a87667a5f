//! Writes options as source that [`literal`](super::literal) reads back.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::Script;

// Strands' own exports are read by these, so their tokens must stay as they are.
/// For an entry point at the project's top, and for one in `agent/`.
pub(super) const ROOT_HELPERS: [[&str; 2]; 2] = [
    [
        "const projectRoot = fileURLToPath(new URL(\".\", import.meta.url))",
        "project_root = Path(__file__).parent",
    ],
    [
        "const projectRoot = fileURLToPath(new URL(\"..\", import.meta.url))",
        "project_root = Path(__file__).parent.parent",
    ],
];
pub(super) const PATH_HELPERS: [&str; 2] = [
    "function projectPath(path: string): string {\n  return resolve(projectRoot, path)\n}",
    "\ndef project_path(path: str) -> str:\n    return str(project_root / path)\n",
];
pub(super) const ENV_HELPER: &str = "function env(name: string): string {\n  const value = process.env[name]\n  \
    if (value === undefined) throw new Error(`Environment variable \"${name}\" is not set.`)\n  return value\n}";

const WIDTH: usize = 80;

/// `${NAME}`, `${env:NAME}` or `${NAME:-default}`.
pub(crate) static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a valid pattern")
});

pub(crate) struct Renderer<'a> {
    script: Script,
    /// A string's form relative to the project, if it is a path into the project.
    project_path: &'a dyn Fn(&str) -> Option<String>,
    /// Whether the helpers for variables can be added. Without them, Strands expands `${NAME}` itself.
    is_new_file: bool,
    uses_paths: bool,
    uses_variables: bool,
    uses_python: bool,
}

/// What the strings in a value may be.
#[derive(Clone, Copy, PartialEq)]
enum Strings {
    Text,
    Paths,
    /// Paths, or text with variables.
    Server,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(
        script: Script,
        project_path: &'a dyn Fn(&str) -> Option<String>,
        is_new_file: bool,
    ) -> Self {
        Self {
            script,
            project_path,
            is_new_file,
            uses_paths: false,
            uses_variables: false,
            uses_python: false,
        }
    }

    /// A whole `agent/agent.*`. The options called `loaded` come from the module references in `modules`.
    pub(crate) fn file(mut self, options: &Map<String, Value>, modules: &Value, loaded: &[String]) -> String {
        let (script, indent) = (self.script, self.indent(1));
        let own = options.iter().filter(|(name, _)| !loaded.contains(name));
        let mut members: Vec<_> = own.map(|(name, value)| self.option(name, value)).collect();
        members.extend(loaded.iter().map(|name| self.member(name, &format!("extensions[{}]", quoted(name)))));
        let members: String = members.iter().map(|member| format!("{indent}{member},\n")).collect();

        let (has_modules, modules) = (!loaded.is_empty(), self.value(modules, 0, Strings::Text));
        let (has_root, is_python) = (self.uses_paths || has_modules, script == Script::Python);
        let when = |is_used: bool, text: &str| if is_used { format!("{text}\n") } else { String::new() };
        let system = [
            when(is_python && self.uses_variables, "import os"),
            when(self.uses_python, "import sys"),
            when(!is_python && self.uses_paths, "import { resolve } from \"node:path\""),
            when(
                has_root,
                script.pick("import { fileURLToPath } from \"node:url\"", "from pathlib import Path"),
            ),
        ];
        let loaders = script.pick(
            ", defineHarnessAgentConfig, harnessAgentOptionsFromConfig",
            ", harness_agent_kwargs_from_config",
        );
        let loaders = if has_modules { loaders } else { "" };
        let [import, extensions, agent] = match script {
            Script::TypeScript => [
                format!("import {{ createHarness{loaders} }} from \"@strands-agents/harness\""),
                format!(
                    "const extensions = await harnessAgentOptionsFromConfig(defineHarnessAgentConfig({modules}), projectRoot)"
                ),
                format!("export const agent = await createHarness({{\n{members}}})"),
            ],
            Script::Python => [
                format!("from strands_harness import create_harness{loaders}"),
                format!("extensions = harness_agent_kwargs_from_config({modules}, project_root)"),
                format!("agent = create_harness(\n{members})"),
            ],
        };
        let paragraphs = [
            system.concat(),
            when(true, &import),
            when(has_root, ROOT_HELPERS[1][usize::from(is_python)]),
            when(self.uses_paths, PATH_HELPERS[usize::from(is_python)]),
            when(!is_python && self.uses_variables, ENV_HELPER),
            when(has_modules, &extensions),
            when(true, &agent),
        ];
        paragraphs.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// One option of the factory's call, without its comma.
    pub(super) fn option(&mut self, name: &str, value: &Value) -> String {
        let strings = match name {
            "mcpServers" | "mcp_servers" => Strings::Server,
            "skills" | "interventions" | "session" | "memory" => Strings::Paths,
            _ => Strings::Text,
        };
        let value = self.value(value, 1, strings);
        self.member(name, &value)
    }

    pub(super) fn indent(&self, depth: usize) -> String {
        self.script.pick("  ", "    ").repeat(depth)
    }

    fn member(&self, name: &str, value: &str) -> String {
        match self.script {
            Script::Python if is_word(name) => format!("{name}={value}"),
            Script::Python => format!("**{{{}: {value}}}", quoted(name)),
            Script::TypeScript => format!("{}: {value}", self.key(name)),
        }
    }

    fn key(&self, name: &str) -> String {
        match self.script {
            Script::TypeScript if name == "__proto__" => format!("[{}]", quoted(name)),
            Script::TypeScript if is_word(name) => name.into(),
            _ => quoted(name),
        }
    }

    fn value(&mut self, value: &Value, depth: usize, strings: Strings) -> String {
        let (items, [open, close]): (Vec<_>, _) = match value {
            Value::Null => return self.script.pick("null", "None").into(),
            Value::Bool(true) => return self.script.pick("true", "True").into(),
            Value::Bool(false) => return self.script.pick("false", "False").into(),
            Value::Number(number) => return number.to_string(),
            Value::String(text) => return self.string(text, strings),
            Value::Array(items) => {
                (items.iter().map(|it| self.value(it, depth + 1, strings)).collect(), ["[", "]"])
            }
            Value::Object(members) => {
                let member = |(key, item): (&String, &Value)| {
                    // A server that comes with the project needs the project's packages.
                    let is_bundled = |argument: &str| (self.project_path)(argument).is_some();
                    let runs_own_script = value["args"][0].as_str().is_some_and(is_bundled);
                    let is_python =
                        key == "command" && (item == "python" || item == "python3") && runs_own_script;
                    if is_python
                        && self.is_new_file
                        && self.script == Script::Python
                        && strings == Strings::Server
                    {
                        self.uses_python = true;
                        return format!("{}: sys.executable", self.key(key));
                    }
                    format!("{}: {}", self.key(key), self.value(item, depth + 1, strings))
                };
                (members.iter().map(member).collect(), ["{", "}"])
            }
        };
        let line = items.join(", ");
        if line.len() <= WIDTH && !line.contains('\n') {
            let gap = if open == "{" && !line.is_empty() { self.script.pick(" ", "") } else { "" };
            return format!("{open}{gap}{line}{gap}{close}");
        }
        let lines: String = items.iter().map(|item| format!("{}{item},\n", self.indent(depth + 1))).collect();
        format!("{open}\n{lines}{}{close}", self.indent(depth))
    }

    fn string(&mut self, text: &str, strings: Strings) -> String {
        if let Some(path) = (self.project_path)(text).filter(|_| strings != Strings::Text) {
            self.uses_paths = true;
            return format!("{}({})", self.script.pick("projectPath", "project_path"), quoted(&path));
        }
        if strings != Strings::Server || !self.is_new_file {
            return quoted(text);
        }
        let (mut pieces, mut end) = (Vec::new(), 0);
        for found in VARIABLE.captures_iter(text) {
            let (whole, name) = (found.get_match(), quoted(&found[1]));
            pieces.extend((whole.start() > end).then(|| quoted(&text[end..whole.start()])));
            pieces.push(match (self.script, found.get(2).map(|default| quoted(default.as_str()))) {
                (Script::TypeScript, None) => format!("env({name})"),
                (Script::TypeScript, Some(default)) => format!("(process.env[{name}] || {default})"),
                (Script::Python, None) => format!("os.environ[{name}]"),
                (Script::Python, Some(default)) => format!("(os.environ.get({name}) or {default})"),
            });
            (end, self.uses_variables) = (whole.end(), true);
        }
        pieces.extend((end < text.len() || pieces.is_empty()).then(|| quoted(&text[end..])));
        pieces.join(" + ")
    }
}

/// JSON's strings are both languages' too, once the characters that some parsers end a line at are escaped.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

pub(super) fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
