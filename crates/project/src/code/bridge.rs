//! Starts one of the two bridges, and tells it which agent to build.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use strands_harness::{Error, Result, Setup, bucket_url};

use crate::project::python_in;
use crate::{Project, Script, options};

/// The function through which a bridge gets at the options on their way to the factory.
const WRAPPER: &str = "__strands_build__";

/// A small program in an agent's language, which builds the agent and speaks the Agent Client Protocol for it.
pub struct Bridge {
    script: Script,
    root: PathBuf,
    python: PathBuf,
    /// The entry point, if it is code.
    entry: Option<Entry>,
    config: Map<String, Value>,
    base: PathBuf,
}

struct Entry {
    path: PathBuf,
    text: String,
    calls_factory: bool,
}

impl Bridge {
    pub(super) fn new(script: Script, root: &Path, project: Option<&Project>, setup: &Setup) -> Self {
        let entry =
            project.filter(|project| project.profile().is_none()).map(|Project { source, .. }| {
                let wrapped = source.with_factory_in(WRAPPER);
                Entry {
                    path: source.path.clone(),
                    calls_factory: wrapped.is_some(),
                    text: wrapped.unwrap_or(source.text.clone()),
                }
            });
        let python = python_in(root, project.is_some_and(|project| project.is_unpacked));
        let mut config = setup.profile.to_json();
        // A new start of the bridge goes on in the open session, and after `/clear`, in a new one.
        let id = setup.profile.session.0.as_ref().and_then(|session| session.id.as_deref());
        match (id, config.get_mut("session").and_then(Value::as_object_mut)) {
            (Some(id), Some(session)) => _ = session.insert("id".into(), id.into()),
            (None, Some(session)) => _ = session.shift_remove("id"),
            (Some(id), None) if entry.as_ref().is_none_or(|entry| entry.calls_factory) => {
                config.insert("session".into(), json!({ "id": id }));
            }
            _ => {}
        }
        Self { script, root: root.to_owned(), python, entry, config, base: setup.profile_path("") }
    }

    /// The program and its arguments. The bridge is one of those, so there is no file for anyone to replace.
    pub fn command(&self) -> Vec<OsString> {
        match self.script {
            Script::Python => vec![self.python.clone().into(), "-c".into(), include_str!("bridge.py").into()],
            Script::TypeScript => {
                ["node", "--input-type=module", "-e", include_str!("bridge.mjs")].map(Into::into).into()
            }
        }
    }

    /// What the bridge expects under `_meta.strands` in `session/new`, and the keys that it cannot be given.
    pub fn definition(&self, with_config_tool: bool) -> Result<(Value, Vec<String>)> {
        let place = |field: &str| bucket_url(self.config.get(field)?["dir"].as_str()?.as_ref());
        if let Some(url) = place("session").or(place("memory")) {
            return Err(Error::new(format!(
                "an agent that runs its own code cannot keep its data in `{url}`"
            ))
            .hint("name a directory, or give the agent a storage in its code"));
        }
        let (literal, left_out) = options::from_profile(&self.config, self.script);
        let mut names = options::loaded_options(&self.config, self.script);
        names.extend(literal.keys().cloned());
        if let Some(entry) = self.entry.as_ref().filter(|entry| !entry.calls_factory)
            && let Some(name) = names.first()
        {
            let factory = self
                .script
                .pick("export const agent = await createHarness({…})", "agent = create_harness(…)");
            return Err(Error::new(format!(
                "cannot set `{name}`: `{}` builds its agent in another way",
                entry.path.display()
            ))
            .hint(format!("declare it as `{factory}`, or leave out the flag")));
        }
        // Strands' loader takes the profile's own spelling, but for the options of the loop.
        let mut config = self.config.clone();
        let own = config.get("agentConfig").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let own: Vec<_> = own.map(|key| options::option_name(key, self.script)).collect();
        config.insert(
            "agentConfig".into(),
            literal.into_iter().filter(|(name, _)| own.contains(name)).collect(),
        );
        config.retain(|_, value| !value.is_null());
        let definition = json!({
            "root": self.root.to_string_lossy(),
            "entry": self.entry.as_ref().map(|entry| entry.path.to_string_lossy()),
            "source": self.entry.as_ref().map(|entry| &entry.text),
            "config": config,
            "base": self.base.to_string_lossy(),
            "options": names,
            "configTool": with_config_tool && self.entry.is_some(),
        });
        Ok((definition, left_out))
    }
}
