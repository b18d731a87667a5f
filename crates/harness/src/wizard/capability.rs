//! The things that an agent has or lacks, each behind one switch however the profile spells it.

use serde_json::{Value, json};

use super::Draft;
use crate::Result;
use crate::config::{Plugin, SearchChoice, TOOL_NAMES, tool_edits};

/// To show for as long as search goes through Exa.
pub const EXA_WARNING: &str = "Every search that the model writes goes to Exa (exa.ai), a third party, and falls \
                               under its privacy policy.";

/// Something that can be switched on or off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Capability {
    /// A built-in tool, by name.
    Tool(&'static str),
    /// A built-in plugin.
    Plugin(Plugin),
    /// The profile's `skills`.
    Skills,
    /// The `skillDiscovery` setting.
    SkillDiscovery,
    /// The `mcpDiscovery` setting.
    McpDiscovery,
    /// The profile's `memory`.
    Memory,
    /// Saved sessions: the profile's `session`.
    Sessions,
    /// Prompt caching: the profile's `caching`.
    Caching,
}

impl Capability {
    /// Those that Quickstart offers.
    pub fn basic() -> impl Iterator<Item = Self> {
        let plugins = Plugin::ALL.map(Self::Plugin);
        let others = [Self::Skills, Self::SkillDiscovery, Self::McpDiscovery, Self::Memory];
        TOOL_NAMES.map(Self::Tool).into_iter().chain(plugins).chain(others)
    }
}

impl Draft {
    /// Whether the agent would have it.
    pub fn has(&self, capability: Capability) -> bool {
        let (profile, settings) = (self.profile(), &self.setup().config.settings);
        match capability {
            Capability::Tool("web_search") => match profile.builtin_tools.web_search {
                SearchChoice::NativeIfAvailable => self.searches_natively(),
                choice => choice != SearchChoice::Off,
            },
            Capability::Tool(name) => profile.builtin_tools.names().any(|own| own == name),
            Capability::Plugin(plugin) => profile.builtin_plugins.contains(&plugin),
            Capability::Skills => profile.skills.is_some(),
            Capability::SkillDiscovery => settings.skill_discovery,
            Capability::McpDiscovery => settings.mcp_discovery,
            Capability::Memory => profile.memory.0.is_some(),
            Capability::Sessions => profile.session.0.is_some(),
            Capability::Caching => profile.caching,
        }
    }

    /// Whether the chosen model has a search of its own. If not, search is offered through Exa.
    pub fn searches_natively(&self) -> bool {
        self.capabilities().is_some_and(|model| model.native_search)
    }

    /// Switches it on or off. One that is switched back on gets the options that the file has for it.
    pub fn switch(&mut self, capability: Capability, on: bool) -> Result<()> {
        if self.has(capability) == on {
            return Ok(());
        }
        let value = |draft: &Self, keys: &[&str]| match draft.saved_value(keys) {
            _ if !on => false.into(),
            Value::Bool(false) => Value::Null,
            options => options.clone(),
        };
        let keys: &[&str] = match capability {
            Capability::Tool("web_search") if on => {
                let choice = if self.searches_natively() { Value::Null } else { "exa".into() };
                return self.set_tool("web_search", choice);
            }
            Capability::Tool(name) => {
                return self.set_tool(name, value(self, &["profile", "builtinTools", name]));
            }
            Capability::Plugin(plugin) => {
                let kept =
                    |own: &Plugin| if *own == plugin { on } else { self.has(Capability::Plugin(*own)) };
                let plugins: Vec<_> = Plugin::ALL.into_iter().filter(kept).collect();
                return self.set(&["profile", "builtinPlugins"], json!(plugins));
            }
            Capability::SkillDiscovery => return self.set(&["settings", "skillDiscovery"], on.into()),
            Capability::McpDiscovery => return self.set(&["settings", "mcpDiscovery"], on.into()),
            Capability::Skills => &["profile", "skills"],
            Capability::Memory => &["profile", "memory"],
            Capability::Sessions => &["profile", "session"],
            Capability::Caching => &["profile", "caching"],
        };
        self.set(keys, value(self, keys))?;
        // An empty list of skills is off too.
        if self.has(capability) == on { Ok(()) } else { self.set(keys, Value::Null) }
    }

    /// Switches all of [`Capability::basic`]. Queries go to a third party only by a choice of its own.
    pub fn switch_all(&mut self, on: bool) -> Result<()> {
        let skips_search = on && !self.searches_natively();
        Capability::basic()
            .filter(|capability| !(skips_search && *capability == Capability::Tool("web_search")))
            .try_for_each(|capability| self.switch(capability, on))
    }

    /// Null gives the tool its default.
    pub(super) fn set_tool(&mut self, name: &str, value: Value) -> Result<()> {
        let keys = ["profile", "builtinTools"];
        let mut edits = tool_edits(self.get(&keys));
        match value {
            Value::Null => edits.shift_remove(name),
            value => edits.insert(name.into(), value),
        };
        self.set(&keys, if edits.is_empty() { Value::Null } else { edits.into() })
    }
}
