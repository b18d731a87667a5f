//! What an agent would run outside the sandbox, and whether the user has agreed to exactly that.

mod bridge;
mod install;

use std::path::{Path, PathBuf};

pub use bridge::Bridge;
use serde_json::{Value, json};
use strands_harness::config::document;
use strands_harness::trust::TrustFile;
use strands_harness::{Error, Result, Setup};
use strands_http::sha256_hex;

use crate::project::MANIFESTS;
use crate::source::imports;
use crate::{Project, Script, options};

const MAX_FILE_BYTES: u64 = 64 << 20;
const FILES_SHOWN: usize = 20;

/// An agent's code, as it was at one moment.
pub struct Code {
    /// The entry point, or the folder that a profile's modules start from.
    place: PathBuf,
    fingerprint: String,
    description: String,
    /// What makes the source code, and not a profile.
    why_code: Option<String>,
    store: TrustFile,
    /// The project, if its dependencies are ours to install.
    installs: Option<PathBuf>,
    bridge: Option<Bridge>,
}

impl Code {
    /// `None` if the agent brings nothing that needs an agreement. Nothing is run.
    pub fn inspect(project: Option<&Project>, setup: &Setup) -> Result<Option<Self>> {
        let is_code = project.is_some_and(|project| project.profile().is_none());
        let is_bridged = is_code || !setup.profile.module_fields.is_empty();
        let Some(root) = project.map(|it| it.root.clone()).or(is_bridged.then(|| setup.profile_path("")))
        else {
            return Ok(None);
        };
        let reach = project
            .filter(|_| !is_code)
            .map(|project| reach(project, setup))
            .transpose()?
            .unwrap_or_default();
        if !is_bridged && reach.is_empty() {
            return Ok(None);
        }
        let modules = Modules::of(setup, project.filter(|_| is_code).map(|project| project.source.script))?;
        let manifests = MANIFESTS.map(|name| root.join(name)).into_iter().filter(|_| project.is_some());
        let entry = project.map(|project| project.entry().to_owned());
        let files = imports::closure(entry.clone().into_iter().chain(modules.files).chain(manifests), &root)?;
        let digest = |path: &PathBuf| -> Result<Value> {
            let digest = match project.filter(|project| project.entry() == path) {
                // These are the bytes that run.
                Some(project) => sha256_hex(&project.source.text),
                None => sha256_hex(document::read_bytes(path, MAX_FILE_BYTES)?.unwrap_or_default()),
            };
            Ok(json!([path.to_string_lossy(), digest]))
        };
        let digests = files.iter().map(digest).collect::<Result<Value>>()?;
        let fingerprint = sha256_hex(json!([digests, modules.names, reach]).to_string());

        let bridge = is_bridged.then(|| Bridge::new(modules.script, &root, project, setup));
        let installs = project.filter(|it| it.is_unpacked && (is_bridged || runs_own_script(setup, &root)));
        let mut lines = vec![match (project.and_then(|it| it.source.profile.as_ref().err()), is_bridged) {
            (Some(why), _) => format!("This agent is {} code: {why}.", modules.script.language()),
            (None, true) => {
                format!("This agent has {} modules: {}.", modules.script.language(), modules.names.join(", "))
            }
            (None, false) => {
                "This agent reaches outside the sandbox, and can be given your variables:".into()
            }
        }];
        lines.extend(reach);
        if is_bridged {
            lines.push(
                "It and all its tools run as you, with your variables, outside the sandbox and the permission rules."
                    .into(),
            );
        }
        lines.push(format!("Files, in {}:", root.display()));
        let shown = |path: &PathBuf| format!("  {:?}", path.strip_prefix(&root).unwrap_or(path));
        lines.extend(files.iter().take(FILES_SHOWN).map(shown));
        lines
            .extend((files.len() > FILES_SHOWN).then(|| format!("  and {} more", files.len() - FILES_SHOWN)));
        for command in installs.iter().flat_map(|project| install::commands(&project.root)) {
            lines.push(format!("To install its dependencies, this runs there: {}", command.join(" ")));
        }
        Ok(Some(Self {
            place: entry.unwrap_or(root),
            fingerprint,
            description: lines.join("\n"),
            why_code: project.and_then(|it| it.source.profile.as_ref().err()).map(ToString::to_string),
            store: TrustFile::new(&setup.host, "trusted-agents.json"),
            installs: installs.map(|project| project.root.clone()),
            bridge,
        }))
    }

    /// Whether the user has agreed to these very files.
    pub fn is_trusted(&self) -> bool {
        self.store.holds(&self.place, &self.fingerprint)
    }

    /// Whether Strands' own harness has to run it.
    pub fn is_bridged(&self) -> bool {
        self.bridge.is_some()
    }

    /// What agreeing would allow. The project wrote parts of it, so escape it before display.
    pub fn describe(&self) -> &str {
        &self.description
    }

    /// Records that the user agrees to the files as they were inspected.
    pub fn trust(&self) -> Result<()> {
        self.store.record(&self.place, Some(&self.fingerprint))
    }

    /// Installs the dependencies of a project that came in a ZIP, unless that is done. `report` hears each command.
    pub fn install(&self, setup: &Setup, report: impl Fn(&str)) -> Result<()> {
        self.check_trust()?;
        self.installs.iter().try_for_each(|root| install::run(root, &setup.host, &report))
    }

    /// The program that runs the agent, or `None` if it runs natively.
    pub fn bridge(&self) -> Result<Option<&Bridge>> {
        self.check_trust().map(|()| self.bridge.as_ref())
    }

    fn check_trust(&self) -> Result<()> {
        match self.is_trusted() {
            true => Ok(()),
            false => Err(Error::new(format!(
                "the agent in `{}` is new or has changed, and is not trusted{}",
                self.place.display(),
                self.why_code.as_ref().map(|why| format!("; it counts as code: {why}")).unwrap_or_default()
            ))
            .hint("start it in a terminal to review it, or add --trust-agent")),
        }
    }
}

/// The module references of a profile.
pub(crate) struct Modules {
    pub(crate) script: Script,
    names: Vec<String>,
    pub(crate) files: Vec<PathBuf>,
}

impl Modules {
    /// `script` is the language that they must be in, if that is settled.
    pub(crate) fn of(setup: &Setup, mut script: Option<Script>) -> Result<Self> {
        let (mut names, mut files) = (Vec::new(), Vec::new());
        for reference in options::references(&mut setup.profile.to_json()) {
            let name = reference["module"].as_str().ok_or_else(|| {
                Error::new(format!("{reference} is not a module reference"))
                    .hint(r#"write {"module": "./tools.py", "export": "name"}"#)
            })?;
            let declared = reference["language"].as_str().map(str::parse::<crate::Language>).transpose()?;
            if let Some(own) = declared.and_then(crate::Language::script).or(Script::of(Path::new(name)))
                && let wanted = *script.get_or_insert(own)
                && wanted != own
            {
                return Err(Error::new(format!(
                    "the module `{name}` is {}, not {}",
                    own.language(),
                    wanted.language()
                ))
                .hint(
                    "keep an agent's modules in one language, and export it in that; MCP servers work in any",
                ));
            }
            files.extend(local_files(reference, setup)?);
            names.push(name.to_owned());
        }
        Ok(Self { script: script.unwrap_or(Script::TypeScript), names, files })
    }
}

/// The file that a reference names and those that it lists, or none if it names an installed package.
pub(crate) fn local_files(reference: &Value, setup: &Setup) -> Result<Vec<PathBuf>> {
    let module = reference["module"].as_str().filter(|name| name.starts_with(['.', '/', '~']));
    let listed = reference["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let find = |name: &str| {
        let path = setup.profile_path(name);
        let file = Some(path.join("__init__.py")).filter(|package| package.is_file()).unwrap_or(path);
        file.canonicalize().map_err(|error| {
            Error::file("find the module's file", &file, error).hint("correct the reference")
        })
    };
    module.into_iter().chain(listed).map(find).collect()
}

/// A line for each thing in a literal project that acts outside the sandbox.
fn reach(project: &Project, setup: &Setup) -> Result<Vec<String>> {
    let has = |field: &str| project.profile().is_some_and(|profile| profile.contains_key(field));
    let servers = if has("mcpServers") { setup.profile_servers()? } else { Default::default() };
    let servers = servers.iter().map(|(name, server)| format!("  MCP server {}: {server}", json!(name)));
    let is_elsewhere = |path: &PathBuf| {
        let is_inside = path.starts_with(&setup.host.workspace) || path.starts_with(&project.root);
        !is_inside || path.components().any(|part| part.as_os_str() == "..")
    };
    let folders = [("session", setup.session_dir()), ("memory", setup.memory_dir())].into_iter();
    let folders = folders.filter(|(field, _)| has(field)).filter_map(|(field, path)| {
        Some(format!("  its {field} folder is {:?}", path.filter(is_elsewhere)?))
    });
    let own_skills = project.profile().and_then(|profile| profile.get("skills")).into_iter();
    let skills = own_skills
        .flat_map(|sources| sources.as_array().into_iter().flatten().chain([sources]))
        .filter_map(Value::as_str)
        .filter(|source| source.contains("://") || is_elsewhere(&setup.profile_path(source)))
        .map(|source| format!("  it takes skills from {source:?}"));
    Ok(servers.chain(folders).chain(skills).collect())
}

/// Whether an MCP server is a part of the project, and so needs its dependencies.
fn runs_own_script(setup: &Setup, root: &Path) -> bool {
    let is_inside = |value: &Value| value.as_str().is_some_and(|path| Path::new(path).starts_with(root));
    setup.profile_servers().unwrap_or_default().values().any(|server| {
        server["args"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&server["command"], &server["cwd"]])
            .any(is_inside)
    })
}
