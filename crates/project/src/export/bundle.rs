//! Makes a profile portable: what it names on this machine is copied under `agent/`, and named there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use strands_harness::config::Profile;
use strands_harness::{Error, Result, Setup, bucket_url, model_in_force};

use super::secrets;
use crate::archive::Files;
use crate::code::{Modules, local_files};
use crate::source::imports;
use crate::{Language, Script, options};

const DEFAULT_SKILLS: &str = ".agent/skills";
const SKILLS: &str = "./agent/skills";
/// Installed, built or kept by a run, wherever they are.
const LEFT_OUT: [&str; 10] = [
    ".agent",
    ".DS_Store",
    ".git",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".strands-dependencies",
    ".venv",
    "__pycache__",
    "node_modules",
];
/// What people keep their credentials in, besides `.env*`.
const PRIVATE: [&str; 5] = [".aws", ".netrc", ".npmrc", ".pypirc", ".ssh"];
const MAX_WALKED: usize = 10_001;
const STRANDS_PROVIDERS: [&str; 7] =
    ["bedrock", "bedrock-mantle", "anthropic", "openai", "google", "ollama", "litellm"];
/// Python has all but the last.
const SERVER_KEYS: [&str; 13] = [
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "headers",
    "transport",
    "disabled",
    "continueOnError",
    "prefix",
    "toolFilters",
    "auth",
    "tasksConfig",
];

pub(super) struct Bundle {
    pub(super) profile: Map<String, Value>,
    pub(super) files: Files,
    /// The strings in the profile that are now paths into the project.
    pub(super) paths: BTreeSet<String>,
    pub(super) notes: Vec<String>,
}

impl Bundle {
    pub(super) fn gather(setup: &Setup, language: Language) -> Result<Self> {
        let mut profile = setup.profile.to_json();
        profile.retain(|field, value| Profile::has_field(field) && !value.is_null());
        profile.insert("name".into(), setup.profile.display_name().into());
        if let Ok(model) = model_in_force(setup) {
            profile.insert("model".into(), model.into());
        }
        let mut bundle = Self { profile, files: Files::default(), paths: BTreeSet::new(), notes: Vec::new() };
        bundle.state(setup);
        bundle.skills(setup)?;
        bundle.policies(setup)?;
        bundle.servers(setup, language)?;
        bundle.modules(setup, language)?;
        if language != Language::Rust {
            bundle.check_strands_has_it(language)?;
        }
        Ok(bundle)
    }

    /// The conversation belongs to one run, and where it is kept, to one machine.
    fn state(&mut self, setup: &Setup) {
        for field in ["session", "memory"] {
            let Some(Value::Object(options)) = self.profile.get_mut(field) else { continue };
            options.shift_remove("id");
            let is_local = |dir: &Value| dir.as_str().is_some_and(|dir| dir.starts_with(['/', '~']));
            let is_bucket =
                options.get("dir").and_then(Value::as_str).and_then(|dir| bucket_url(dir.as_ref())).is_some();
            if options.get("dir").is_some_and(is_local)
                || setup.config.profile_base_dir.is_some() && !is_bucket
            {
                let note = |_| format!("It leaves out `{field}.dir`, which is a folder on this machine.");
                self.notes.extend(options.shift_remove("dir").map(note));
            }
            if options.is_empty() {
                self.profile.shift_remove(field);
            }
        }
    }

    fn skills(&mut self, setup: &Setup) -> Result<()> {
        let Some(sources) = &setup.profile.skills else { return Ok(()) };
        let (mut kept, local): (Vec<_>, Vec<_>) = sources.iter().cloned().partition(|it| it.contains("://"));
        let default = setup.host.workspace.join(DEFAULT_SKILLS);
        let mut places: Vec<_> = local.iter().map(|source| setup.profile_path(source)).collect();
        places.extend(sources.is_empty().then(|| default.clone()));

        let is_skill =
            |folder: &Path| ["SKILL.md", "skill.md"].iter().any(|name| folder.join(name).is_file());
        let mut skills = BTreeMap::new();
        for place in places {
            let children = fs::read_dir(&place).into_iter().flatten().flatten().map(|child| child.path());
            let folders: Vec<_> = match place.parent() {
                Some(folder) if place.is_file() => vec![folder.to_owned()],
                _ if is_skill(&place) => vec![place.clone()],
                _ => children.filter(|child| is_skill(child)).collect(),
            };
            if folders.is_empty() && place != default {
                return Err(
                    Error::file("bundle the skills in", &place, "there are none").hint("correct `skills`")
                );
            }
            for folder in folders {
                let real = folder.canonicalize().map_err(|error| Error::file("bundle", &folder, error))?;
                // A workspace may be anyone's, and its links could point at anything of the user's.
                if folder.starts_with(&setup.host.workspace)
                    && !real.starts_with(&setup.host.workspace)
                    && place == default
                {
                    return Err(Error::file("bundle", &folder, "it is a link out of the workspace")
                        .hint("copy it there"));
                }
                skills.insert(folder.file_name().or(real.file_name()).unwrap_or_default().to_owned(), real);
            }
        }
        for (id, folder) in &skills {
            self.copy_under(&format!("{SKILLS}/{}", id.display()), folder, files_under(folder)?)?;
        }
        if !skills.is_empty() {
            self.paths.insert(SKILLS.into());
            kept.insert(0, SKILLS.into());
        }
        match kept.is_empty() {
            true => self.profile.shift_remove("skills"),
            false => self.profile.insert("skills".into(), kept.into()),
        };
        Ok(())
    }

    fn policies(&mut self, setup: &Setup) -> Result<()> {
        let mut policies = setup.profile.interventions.clone();
        for (index, policy) in policies.iter_mut().enumerate().filter(|(_, it)| it.ends_with(".cedar")) {
            let path = setup.profile_path(&*policy);
            let name = path.file_name().unwrap_or_default().display();
            let names = [format!("./agent/policies/{name}"), format!("./agent/policies/{index}/{name}")];
            *policy = names[usize::from(self.paths.contains(&names[0]))].clone();
            self.files.copy(&policy[2..], &path)?;
            self.paths.insert(policy.clone());
        }
        if let Some(written) = self.profile.get_mut("interventions") {
            *written = if written.is_string() { policies.concat().into() } else { policies.into() };
        }
        Ok(())
    }

    fn servers(&mut self, setup: &Setup, language: Language) -> Result<()> {
        let mut servers = setup.profile_servers()?;
        secrets::check_servers(&servers)?;
        for (number, (name, server)) in servers.iter_mut().enumerate() {
            let Value::Object(server) = server else { continue };
            if let Some(script) = language.script() {
                respell_for_strands(name, server, script)?;
            }
            let cwd = server.get("cwd").and_then(Value::as_str).filter(|cwd| !cwd.contains("${"));
            let cwd = cwd.map(|cwd| setup.profile_path(cwd));
            let base = cwd.as_deref().unwrap_or(&setup.host.workspace);
            let is_interpreter =
                |it: &str| matches!(it.rsplit('/').next(), Some("python" | "python3" | "node" | "tsx"));
            let command = server.get("command").and_then(Value::as_str).filter(|it| is_interpreter(it));
            let script =
                server.get("args").and_then(|args| args[0].as_str()).map(|it| setup.host.absolute(base, it));
            let script =
                script.filter(|it| Script::of(it).is_some() && !it.iter().any(|part| part == "node_modules"));
            if let Some((command, script)) = command.zip(script.and_then(|script| script.canonicalize().ok()))
            {
                let command = command.rsplit('/').next().unwrap_or(command).to_owned();
                let files = imports::closure([script.clone()], script.parent().unwrap_or(base))?;
                let (folder, top) = (format!("./agent/mcp/{}", number + 1), common_folder(&files));
                self.copy_under(&folder, &top, files)?;
                let script = under(&folder, &top, &script);
                (server["command"], server["args"][0]) = (command.into(), script.as_str().into());
                self.paths.insert(script);
                // Rust has no helper for paths in arguments, so there the server starts at the project's top.
                if cwd.is_some() || language == Language::Rust {
                    server.insert("cwd".into(), ".".into());
                    self.paths.insert(".".into());
                }
            } else if let Some(cwd) = cwd {
                self.notes.push(format!("The MCP server `{name}` needs the folder {}.", cwd.display()));
                server["cwd"] = cwd.to_string_lossy().into();
            }
        }
        match servers.is_empty() {
            true => self.profile.shift_remove("mcpServers"),
            false => self.profile.insert("mcpServers".into(), servers.into()),
        };
        Ok(())
    }

    fn modules(&mut self, setup: &Setup, language: Language) -> Result<()> {
        if let Some(field) = setup.profile.module_fields.first().filter(|_| language == Language::Rust) {
            return Err(Error::new(format!(
                "the profile's `{field}` names code that cannot be turned into Rust"
            ))
            .hint("export it in that code's language"));
        }
        let starts = Modules::of(setup, language.script())?.files;
        let files = imports::closure(starts, &setup.profile_path(""))?;
        let (folder, top) = ("./agent/modules", common_folder(&files));
        self.copy_under(folder, &top, files)?;
        for reference in options::references(&mut self.profile) {
            let names: Vec<_> =
                local_files(reference, setup)?.iter().map(|path| under(folder, &top, path)).collect();
            let listed = reference["files"].as_array().map_or(0, Vec::len).min(names.len());
            let (module, listed) = names.split_at(names.len() - listed);
            module.iter().for_each(|name| reference["module"] = name.as_str().into());
            reference.get_mut("files").into_iter().for_each(|files| *files = listed.into());
        }
        Ok(())
    }

    fn check_strands_has_it(&self, language: Language) -> Result<()> {
        let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        let model = text(self.profile.get("model"));
        let provider =
            model.split_once('/').map(|(provider, _)| provider).filter(|it| !it.starts_with("arn:"));
        let lacking = match text(self.profile.get("builtinTools").map(|tools| &tools["web_search"])).as_str()
        {
            "tavily" => "search through Tavily".to_owned(),
            _ if provider.is_some_and(|it| !STRANDS_PROVIDERS.contains(&it)) => {
                format!("the model `{model}`")
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("Strands' {language} harness does not have {lacking}"))
            .hint("change that, or export as rust"))
    }

    fn copy_under(
        &mut self,
        folder: &str,
        top: &Path,
        files: impl IntoIterator<Item = PathBuf>,
    ) -> Result<()> {
        files.into_iter().try_for_each(|path| self.files.copy(&under(folder, top, &path)[2..], &path))
    }
}

/// The files in a folder that belong to it: not ignored by git, installed, or private.
pub(super) fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let belongs = |entry: &ignore::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_env = (name.starts_with(".env") || name.ends_with(".env")) && name != ".env.example";
        !is_env && !LEFT_OUT.iter().chain(&PRIVATE).any(|left_out| *left_out == name)
    };
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).git_ignore(true).require_git(false).filter_entry(belongs);
    let mut files = Vec::new();
    for entry in walk.build() {
        let path = entry.map_err(|error| Error::file("bundle", folder, error))?.into_path();
        if path.is_symlink()
            && !path.canonicalize().is_ok_and(|real| real.starts_with(folder) && real.is_file())
        {
            return Err(Error::file("bundle", &path, "it is a link to a folder, or out of its own")
                .hint("put a copy in its place"));
        }
        files.extend((!path.is_dir()).then_some(path));
        if files.len() == MAX_WALKED {
            break;
        }
    }
    Ok(files)
}

/// The files under `root` that a literal project's skills and policies name.
pub(super) fn named_files(profile: &Value, root: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for value in [&profile["skills"], &profile["interventions"]] {
        let names = value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str);
        for path in names.map(Path::new).filter(|path| path.starts_with(root)) {
            files.extend(files_under(path)?);
        }
    }
    Ok(files)
}

/// Leaving out a key that Strands lacks could offer a tool that the key hides.
fn respell_for_strands(name: &str, server: &mut Map<String, Value>, script: Script) -> Result<()> {
    if let Some(kind) = server.shift_remove("type") {
        server.entry("transport").or_insert(kind);
    }
    if let Some(transport) = server.get_mut("transport").filter(|kind| *kind != "stdio" && *kind != "sse") {
        *transport = "streamable-http".into();
    }
    let known = script.pick(&SERVER_KEYS[..], &SERVER_KEYS[..12]);
    match server.keys().find(|key| !known.contains(&key.as_str())) {
        None => Ok(()),
        Some(key) => Err(Error::new(format!(
            "Strands' {} harness has no `{key}` for the MCP server `{name}`",
            script.language()
        ))
        .hint(format!("use only {}, or export as rust", known.join(", ")))),
    }
}

fn common_folder(files: &BTreeSet<PathBuf>) -> PathBuf {
    let mut folders = files.first().into_iter().flat_map(|first| first.ancestors().skip(1));
    folders
        .find(|folder| files.iter().all(|file| file.starts_with(folder)))
        .unwrap_or(Path::new("/"))
        .to_owned()
}

/// The place of `path`, once `top` has become `folder`.
fn under(folder: &str, top: &Path, path: &Path) -> String {
    format!("{folder}/{}", path.strip_prefix(top).unwrap_or(path).display())
}
