//! Finds the files that name servers, and merges them: a later definition replaces an earlier one.
//!
//! A mistake in a file of ours, or in one that the user named, is an error. A mistake in another tool's file
//! costs only that file or that server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use strands_mcp::{ServerConfig, Transport};

use super::entry::Entry;
use super::stand_in;
use super::trust::{PROJECT_FILES, Project};
use super::variables::{Syntax, Variables};
use crate::config::document;
use crate::{Error, Result, Setup};

/// Under the home directory, from the weakest to the strongest.
pub(super) const USER_FILES: [&str; 6] = [
    ".claude.json",
    ".kiro/settings/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
    ".strands/cli/mcp.json",
    ".strands/mcp.json",
];

/// Every server that a setup names.
#[derive(Default)]
pub(crate) struct Plan {
    pub(super) servers: BTreeMap<String, Planned>,
    /// A sentence for each file, server or key that was passed over.
    pub(super) skipped: Vec<String>,
    /// The credentials in the servers' settings.
    pub(crate) secrets: Vec<String>,
}

/// A server that has not been started.
pub(super) struct Planned {
    /// A path, `profile` or `client`.
    pub(super) source: String,
    pub(super) entry: Entry,
    /// Whether its failure stops the start.
    pub(super) required: bool,
    /// `None` if it is disabled.
    pub(super) config: Option<Result<ServerConfig, String>>,
}

#[derive(Clone)]
struct Source {
    label: String,
    owner: Owner,
    syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    OtherTool,
    Us,
    Profile,
}

struct Merge<'a> {
    setup: &'a Setup,
    entries: BTreeMap<String, (Source, Entry)>,
    skipped: Vec<String>,
}

impl Setup {
    /// Whether the user's and the project's MCP files are read without being named.
    pub fn discovers_mcp(&self) -> bool {
        let switch = self.host.env.get("STRANDS_CLI_MCP_DISCOVERY");
        self.config.settings.mcp_discovery
            && !switch.is_some_and(|word| word.trim().eq_ignore_ascii_case("off"))
    }

    /// The profile's own servers by name, as they are written there or in the file that it names.
    pub fn profile_servers(&self) -> Result<Map<String, Value>> {
        let (document, path) = match &self.profile.mcp_servers {
            Value::Null => return Ok(Map::new()),
            Value::String(path) => {
                let path = self.profile_path(path);
                (document::read(&path)?.ok_or(Error::file("read", &path, "there is no such file"))?, path)
            }
            servers => (servers.clone(), PathBuf::new()),
        };
        servers_in(&document, &path, self.project())
            .map_err(|cause| Error::new(format!("in the profile's MCP servers: {cause}")))
    }

    /// Where discovery looks for MCP files.
    pub(crate) fn usual_mcp_files(&self) -> impl Iterator<Item = PathBuf> {
        let own = USER_FILES.map(|name| self.host.home.join(name));
        own.into_iter().chain(PROJECT_FILES.map(|name| self.project().join(name)))
    }

    /// The MCP files that the user named.
    pub(crate) fn mcp_files(&self) -> impl Iterator<Item = PathBuf> {
        let profile = self.profile.mcp_servers.as_str().map(|path| self.profile_path(path));
        profile.into_iter().chain(self.options.mcp_configs.iter().cloned())
    }
}

impl Plan {
    /// Reads the configuration. With discovery off and no file named, it touches no file.
    pub(crate) fn load(setup: &Setup) -> Result<Self> {
        let mut merge = Merge { setup, entries: BTreeMap::new(), skipped: Vec::new() };
        if setup.discovers_mcp() {
            merge.discover()?;
        }
        match &setup.profile.mcp_servers {
            Value::Null => {}
            Value::String(path) => merge.named_file(&setup.profile_path(path), Owner::Profile)?,
            servers => {
                let source =
                    Source { label: "profile".into(), owner: Owner::Profile, syntax: Syntax::Braced };
                merge.add(&source, servers_in(servers, Path::new(""), &setup.host.workspace))?;
            }
        }
        for path in &setup.options.mcp_configs {
            merge.named_file(path, Owner::Us)?;
        }
        let client = Source { label: "client".into(), owner: Owner::Us, syntax: Syntax::Literal };
        merge.add(&client, Ok(setup.options.mcp_servers.clone()))?;
        merge.finish()
    }
}

impl Merge<'_> {
    fn discover(&mut self) -> Result<()> {
        let owner = |path: &Path| match path.ends_with(".strands/mcp.json") || path.ends_with("cli/mcp.json")
        {
            true => Owner::Us,
            false => Owner::OtherTool,
        };
        for path in USER_FILES.map(|name| self.setup.host.home.join(name)) {
            if let Some(document) = document::read(&path).transpose() {
                self.file(&path, owner(&path), document)?;
            }
        }
        let project = Project::inspect(self.setup);
        if project.needs_trust() {
            let paths: Vec<_> =
                project.files.iter().map(|file| format!("`{}`", file.path.display())).collect();
            self.skipped.push(format!(
                "the project's MCP servers in {} are not trusted and were left out; review them with `strands mcp trust`",
                paths.join(", ")
            ));
            return Ok(());
        }
        for file in project.files {
            // Nobody has agreed to an untrusted file, so it cannot stop the start either.
            let owner = if project.trusted { owner(&file.path) } else { Owner::OtherTool };
            self.file(&file.path, owner, file.document)?;
        }
        Ok(())
    }

    fn named_file(&mut self, path: &Path, owner: Owner) -> Result<()> {
        let document = document::read(path).transpose();
        self.file(
            path,
            owner,
            document.unwrap_or_else(|| Err(Error::file("read", path, "there is no such file"))),
        )
    }

    fn file(&mut self, path: &Path, owner: Owner, document: Result<Value>) -> Result<()> {
        let syntax = if path.ends_with(".gemini/settings.json") { Syntax::Gemini } else { Syntax::Braced };
        let source = Source { label: path.display().to_string(), owner, syntax };
        match document {
            Ok(document) => self.add(&source, servers_in(&document, path, self.setup.project())),
            Err(error) => self.reject(&source, "its MCP servers were", error.message),
        }
    }

    fn add(&mut self, source: &Source, servers: Result<Map<String, Value>, String>) -> Result<()> {
        let servers = match servers {
            Ok(servers) => servers,
            Err(cause) => {
                return self.reject(
                    source,
                    "its MCP servers were",
                    format!("in `{}`: {cause}", source.label),
                );
            }
        };
        for (name, value) in servers {
            let place = source.place(&name);
            match Entry::parse(&value) {
                Ok(entry) => {
                    let unknown = entry.unknown.keys().filter(|_| source.owner != Owner::OtherTool);
                    self.skipped
                        .extend(unknown.map(|key| format!("{place}: the unknown key `{key}` has no effect")));
                    self.entries.insert(name, (source.clone(), entry));
                }
                Err(cause) => self.reject(source, "the server was", format!("{place}: {cause}"))?,
            }
        }
        Ok(())
    }

    fn reject(&mut self, source: &Source, what: &str, problem: String) -> Result<()> {
        if source.owner != Owner::OtherTool {
            return Err(Error::new(problem).hint("correct the MCP configuration, or leave it out"));
        }
        self.skipped.push(format!("{problem}; {what} skipped"));
        Ok(())
    }

    /// Variables are put in last, so that a definition that was replaced needs none.
    fn finish(self) -> Result<Plan> {
        // A command such as `node server.js` is relative to the project.
        let host = &crate::Host { workspace: self.setup.project().clone(), ..self.setup.host.clone() };
        let workspace = &self.setup.host.workspace;
        // A server's operator chose where its clients' tools run, and a container's directory is not here.
        let is_stand_in = *workspace != host.workspace && !self.setup.options.tenant && workspace.is_dir();
        let mut plan = Plan { skipped: self.skipped, ..Plan::default() };
        for (name, (source, entry)) in self.entries {
            let in_profile = source.owner == Owner::Profile;
            let base = if in_profile { self.setup.profile_path("") } else { self.setup.project().clone() };
            let mut variables = Variables::new(&host.env, source.syntax);
            let mut config =
                (!entry.is_disabled()).then(|| entry.resolve(&name, host, &base, &mut variables));
            if let Some(Err(cause)) = config.as_ref().filter(|_| in_profile || entry.is_required()) {
                return Err(Error::new(format!("{}: {cause}", source.place(&name))).hint(
                    "set the variable, load it with --env-file, or mark the server `\"disabled\": true`",
                ));
            }
            if let Some(Ok(ServerConfig { transport: Transport::Stdio(program), .. })) = &mut config
                && is_stand_in
                && !entry.has_cwd()
                && !stand_in::relocate(program, workspace)
            {
                plan.skipped.push(format!(
                    "MCP server `{name}` may need the project's directory, so it starts there and can change its \
                     files; name its script by path, or give it a `cwd`"
                ));
            }
            plan.secrets.extend(variables.secrets);
            plan.servers
                .insert(name, Planned { source: source.label, required: entry.is_required(), entry, config });
        }
        Ok(plan)
    }
}

impl Source {
    fn place(&self, server: &str) -> String {
        format!("in `{}`, MCP server `{server}`", self.label)
    }
}

/// The servers in the document at `path`, by name.
pub(super) fn servers_in(
    document: &Value,
    path: &Path,
    workspace: &Path,
) -> Result<Map<String, Value>, String> {
    let root = document.as_object().ok_or("expected an object of MCP servers")?;
    let container = |holder: &Value| {
        // VS Code says `servers`, which in a bare map can also be the name of a server.
        let is_list = |key: &&String| match key.to_lowercase().replace(['_', '-'], "").as_str() {
            "mcpservers" => !holder[key].is_null(),
            "servers" => holder[key].as_object().is_some_and(|list| list.values().all(Value::is_object)),
            _ => false,
        };
        let keys = holder.as_object().into_iter().flat_map(Map::keys);
        let key = keys.filter(is_list).min_by_key(|key| key.eq_ignore_ascii_case("servers"));
        key.map(|key| holder[key].as_object().cloned().ok_or(format!("`{key}` is not an object"))).transpose()
    };
    // These hold a program's other settings too, so their keys are never servers.
    let is_settings = USER_FILES[..4].iter().any(|name| path.ends_with(name));
    let mut servers = match container(document)? {
        None if !is_settings => return Ok(root.clone()),
        servers => servers.unwrap_or_default(),
    };

    let mut opt_outs = vec![&document["mcp"]["excluded"]];
    for (directory, project) in document["projects"].as_object().into_iter().flatten() {
        let (own, opt_out) = (&project["mcpServers"], &project["disabledMcpServers"]);
        // Most of the hundreds of projects that Claude Code lists have neither, and some are on slow mounts.
        let matters = own.as_object().is_some_and(|own| !own.is_empty()) || !opt_out[0].is_null();
        if matters && Path::new(directory).canonicalize().is_ok_and(|directory| directory == workspace) {
            servers.extend(container(project)?.unwrap_or_default());
            opt_outs.push(opt_out);
        }
    }
    let allowed = document["mcp"]["allowed"].as_array();
    for (name, server) in &mut servers {
        let name = Value::from(name.as_str());
        let opted_out =
            opt_outs.iter().filter_map(|names| names.as_array()).any(|names| names.contains(&name));
        if opted_out || allowed.is_some_and(|names| !names.contains(&name)) {
            *server = json!({ "disabled": true });
        }
    }
    Ok(servers)
}
