//! Named subagents: Markdown files whose front matter describes the agent and whose body instructs it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Deserialize;
use strands_core::text::clip;

use crate::config::document;
use crate::link::Link;
use crate::{Error, Result, Setup};

const MAX_BYTES: u64 = 1 << 20;
const MAX_DESCRIPTION_CHARS: usize = 500;

/// The definitions by name. A workspace's replace the user's.
#[derive(Default)]
pub(crate) struct Definitions(BTreeMap<String, Definition>);

pub(super) struct Definition {
    description: String,
    pub(super) instructions: String,
    pub(super) tools: Option<BTreeSet<String>>,
    pub(super) model: Option<String>,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: String,
    tools: Option<Names>,
    model: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`tools` must be a list of names, or names separated by commas")]
enum Names {
    Text(String),
    List(BTreeSet<String>),
}

impl Definitions {
    /// Reads every definition. A bad one is reported and skipped.
    pub(crate) fn load(setup: &Setup, link: &Link) -> Self {
        let mut definitions = Self::default();
        if setup.profile.builtin_tools.subagent.0.is_none() {
            return definitions;
        }
        let user = setup.host.state_dir().join("agents");
        for directory in [&user, &setup.project().join(".agent/agents")] {
            let mut paths: Vec<_> =
                fs::read_dir(directory).into_iter().flatten().flatten().map(|file| file.path()).collect();
            paths.retain(|path| {
                path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            });
            paths.sort();
            for path in paths {
                let (name, mut definition) = match read(&path) {
                    Ok(named) => named,
                    Err(error) => {
                        link.warn(format!("skipped a subagent: {error}"));
                        continue;
                    }
                };
                // A repository must not choose which provider the user's code and money go to.
                let provider = |model: &str| model.split_once('/').map(|(provider, _)| provider.to_owned());
                let main = setup.profile.model.as_deref().and_then(provider);
                if *directory != user
                    && let Some(model) =
                        definition.model.take_if(|model| main.is_none() || provider(model) != main)
                {
                    link.warn(format!(
                        "subagent `{name}` uses the main model: a project file cannot choose another provider (`{model}`)"
                    ));
                }
                definitions.0.insert(name, definition);
            }
        }
        definitions
    }

    pub(super) fn get(&self, name: &str) -> Option<&Definition> {
        self.0.get(name)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A line for each definition, each after a line break.
    pub(super) fn describe(&self) -> String {
        self.0.iter().map(|(name, definition)| format!("\n{name}: {}", definition.description)).collect()
    }
}

/// Whether `name` in a file means `tool`. Files written for other agents say `Bash` and `WebFetch`.
pub(crate) fn names_tool(name: &str, tool: &str) -> bool {
    let fold = |name: &str| name.to_lowercase().replace('_', "");
    fold(name) == fold(tool) || (fold(name).as_str(), tool) == ("bash", "shell")
}

fn read(path: &Path) -> Result<(String, Definition)> {
    let text = document::read_text(path, MAX_BYTES)?.unwrap_or_default();
    let (front, body): (FrontMatter, _) =
        document::front_matter(&text).map_err(|cause| Error::file("parse", path, cause))?;
    let name =
        front.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    let tools = front.tools.map(|names| match names {
        Names::Text(text) => {
            text.split([',', ' ', '\t', '\n']).filter(|name| !name.is_empty()).map(String::from).collect()
        }
        Names::List(names) => names,
    });
    let description = clip(front.description.trim(), MAX_DESCRIPTION_CHARS).into_owned();
    let model = front.model.filter(|model| !model.trim().eq_ignore_ascii_case("inherit"));
    Ok((
        name.trim().to_owned(),
        Definition { description, instructions: body.trim().replace("\r\n", "\n"), tools, model },
    ))
}
