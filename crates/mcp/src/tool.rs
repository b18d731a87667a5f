//! Servers' tools as an agent's tools.
//!
//! The same servers always give the same names, schemas and order, however fast each of them started.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::{Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait};
use strands_http::sha256_hex;

use crate::{Server, content, schema};

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 16_000;
const MAX_SCHEMA_BYTES: usize = 256 << 10;
/// The tool that a server with resources is given, unless it has one of this name.
const READ_RESOURCE: &str = "read_resource";

/// The tools of some servers.
#[derive(Clone, Default)]
pub struct Toolset {
    /// In the order of the servers, then by the server's name for them.
    pub tools: Vec<Arc<McpTool>>,
    /// A sentence for each tool that could not be offered.
    pub skipped: Vec<String>,
}

/// A tool on a server.
pub struct McpTool {
    spec: ToolSpec,
    server: Arc<Server>,
    target: Target,
}

enum Target {
    /// With the server's names for the tool, and for the parameters that the model knows by another.
    Tool {
        name: String,
        renamed: BTreeMap<String, String>,
    },
    Resources,
}

impl Toolset {
    /// Gives every tool a name that providers accept, that no other has and that is not in `reserved`.
    pub fn new(servers: &[Arc<Server>], reserved: &[&str]) -> Self {
        let (mut tools, mut skipped) = (Vec::new(), Vec::new());
        for server in servers {
            let (catalog, filter) = (server.catalog(), &server.handler.config.filter);
            let mut seen = HashSet::new();
            for definition in &catalog.tools {
                let name = definition["name"].as_str().unwrap_or_default();
                let first = seen.insert(name);
                match filter.admits(name).then(|| McpTool::new(server, name, definition, first)) {
                    Some(Ok(tool)) => tools.push(tool),
                    Some(Err(reason)) => skipped.push(format!(
                        "skipped the tool `{}` of MCP server `{}`: {reason}",
                        clip(name, MAX_NAME_CHARS),
                        server.name()
                    )),
                    None => {}
                }
            }
            if catalog.has_resources && filter.admits(READ_RESOURCE) && !seen.contains(READ_RESOURCE) {
                tools.push(McpTool::resources(server));
            }
        }
        let wanted = tools.iter().map(|tool| {
            let name = match tool.server.handler.config.prefix.as_str() {
                "" => tool.spec.name.clone(),
                prefix => format!("{}_{}", prefix.replace(|c| !is_portable(c), "_"), tool.spec.name),
            };
            if name.starts_with(|c: char| c.is_ascii_digit() || c == '-') { format!("_{name}") } else { name }
        });
        let names = portable_names(&wanted.collect::<Vec<_>>(), reserved, |_| false);
        let named = tools
            .into_iter()
            .zip(names)
            .map(|(tool, name)| McpTool { spec: ToolSpec { name, ..tool.spec }, ..tool });
        Self { tools: named.map(Arc::new).collect(), skipped }
    }
}

impl McpTool {
    /// The name of its server.
    pub fn server(&self) -> &str {
        self.server.name()
    }

    fn new(server: &Arc<Server>, name: &str, definition: &Value, first: bool) -> Result<Self, String> {
        let schema = &definition["inputSchema"];
        let flaws = [
            (name.is_empty(), "it has no name".to_owned()),
            (!first, "the server lists that name twice".to_owned()),
            (
                schema.to_string().len() > MAX_SCHEMA_BYTES,
                format!("its schema is over {} KiB", MAX_SCHEMA_BYTES >> 10),
            ),
        ];
        if let Some((_, flaw)) = flaws.into_iter().find(|(flawed, _)| *flawed) {
            return Err(flaw);
        }
        let (input_schema, renamed) = schema::adapt(schema)?;
        let texts = [&definition["description"], &definition["title"], &definition["annotations"]["title"]];
        let text = texts.into_iter().filter_map(Value::as_str).map(str::trim).find(|text| !text.is_empty());
        let description = clip(text.unwrap_or(name), MAX_DESCRIPTION_CHARS).into();
        let spec = ToolSpec { name: name.to_owned(), description, input_schema: input_schema.into() };
        Ok(Self { spec, server: server.clone(), target: Target::Tool { name: name.to_owned(), renamed } })
    }

    fn resources(server: &Arc<Server>) -> Self {
        let description = format!(
            "Read a resource of the `{}` MCP server. Without `uri`, list its resources and URI templates.",
            server.name()
        );
        let input_schema = json!({ "type": "object", "properties": { "uri": { "type": "string" } } }).into();
        let spec = ToolSpec { name: READ_RESOURCE.into(), description, input_schema };
        Self { spec, server: server.clone(), target: Target::Resources }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let cx = self.server.handler.during(cx);
        match (&self.target, input["uri"].as_str()) {
            (Target::Resources, None | Some("")) => {
                let lines: Vec<_> = self.server.resources().await?.iter().map(content::describe).collect();
                Ok(lines.join("\n").into())
            }
            (Target::Resources, Some(uri)) => Ok(ToolOutput::new(self.server.read_resource(uri).await?)),
            (Target::Tool { name, renamed }, _) => {
                let fields = input.as_object().into_iter().flatten();
                let arguments =
                    fields.map(|(key, value)| (renamed.get(key).unwrap_or(key), value.clone())).collect();
                let report = |line: &str| cx.progress(format!("{line}\n"));
                Ok(content::tool_output(&self.server.call(name, arguments, &report).await?))
            }
        }
    }
}

/// Makes names unique and of the form `[A-Za-z0-9_-]{1,64}`, with any characters that `also` allows.
///
/// A name that is fine as it is keeps it, unless an earlier one is the same. Where replacing characters is
/// not enough, a name ends in a hash of the original.
pub(crate) fn portable_names(wanted: &[String], reserved: &[&str], also: fn(char) -> bool) -> Vec<String> {
    let allowed = |c: char| is_portable(c) || also(c);
    let mut names: Vec<_> = wanted.iter().map(|name| name.replace(|c| !allowed(c), "_")).collect();
    let mut taken: HashSet<String> = reserved.iter().map(|&name| name.to_owned()).collect();
    let (intact, changed): (Vec<_>, Vec<_>) =
        (0..names.len()).partition(|&index| names[index] == wanted[index]);
    for index in intact.into_iter().chain(changed) {
        let stem = &names[index][..names[index].len().min(MAX_NAME_CHARS - 9)];
        let hashed =
            (0..).map(|salt| format!("{stem}_{:.8}", sha256_hex(format!("{salt}{}", wanted[index]))));
        let mut candidates = [names[index].clone()].into_iter().chain(hashed);
        let free =
            candidates.find(|name| (1..=MAX_NAME_CHARS).contains(&name.len()) && taken.insert(name.clone()));
        names[index] = free.expect("the candidates never run out");
    }
    names
}

fn is_portable(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
