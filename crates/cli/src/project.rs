//! Agents other than the saved profile: `--agent`, a profile's modules, and `--acp-agent`.

use std::io::{self, BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};
use strands_acp::{Bridge, Remote, Review};
use strands_core::text::single_quoted;
use strands_harness::config::{Config, ProfileSource, SearchChoice};
use strands_harness::permissions::PermissionMode;
use strands_harness::wizard::EXA_WARNING;
use strands_harness::{Error, Host, Result, SandboxMode, Setup};
use strands_project::{Code, Project};

use crate::args::AgentArgs;
use crate::{console, mcp_questions};

/// A project, or the lack of one. Each use reads it again, so that edits count.
#[derive(Clone)]
pub(crate) struct Origin(Option<Arc<Project>>);

impl Origin {
    /// Opens the project that is named, if one is, and puts its profile in place of the saved one.
    pub(crate) fn open(args: &AgentArgs, config: &mut Config, host: &Host) -> Result<Self> {
        let saved = config.agent_project.take().filter(|_| args.acp_agent.is_none());
        let project = match (&args.agent, saved) {
            (Some(path), _) => Some(Project::open(path, host)?),
            (None, Some(path)) => open_import(path, args, config, host)?,
            (None, None) => None,
        };
        if project.is_some() || args.acp_agent.is_some() {
            config.profile = project.as_ref().and_then(Project::profile).cloned().unwrap_or_default();
            config.profile_base_dir = None;
        }
        Ok(Self(project.map(Arc::new)))
    }

    /// Lets the agent of `setup` be exported, and changed at its source.
    pub(crate) fn attach(&self, args: &AgentArgs, setup: &mut Setup) {
        setup.parts.source = self.0.clone().map(|project| Arc::new(SourceFile(project)) as _);
        let project = self.0.clone();
        let exporter = move |setup: &Setup, language: Option<&str>, path: Option<&Path>| {
            let language = language.map(str::parse).transpose()?;
            strands_project::export(setup, project.as_deref(), language, path).map(|done| done.to_string())
        };
        setup.parts.exporter = args.acp_agent.is_none().then(|| Arc::new(exporter) as _);
    }

    /// Gets the user's agreement to whatever would run outside the sandbox, and makes that the backend.
    pub(crate) fn admit(self, args: &AgentArgs, setup: &mut Setup, can_ask: bool) -> Result<()> {
        // Somebody else may have made this choice.
        if self.0.is_some() && setup.profile.builtin_tools.web_search == SearchChoice::Exa {
            setup.options.warnings.push(EXA_WARNING.into());
        }
        let remote = if let Some(line) = &args.acp_agent {
            let mut set = setup.profile.to_json().into_iter().filter(|(_, value)| !value.is_null());
            if let Some((field, _)) = set.find(|(field, _)| !is_session_id(field, args)) {
                return Err(Error::new(format!("`{field}` cannot be set for an ACP agent"))
                    .hint("give it the option in its own command"));
            }
            Remote { command: ["/bin/sh", "-c", line].map(Into::into).into(), bridge: None }
        } else {
            let Some(code) = Code::inspect(self.0.as_deref(), setup)? else { return Ok(()) };
            if code.is_bridged() {
                refuse_what_cannot_hold(args, setup)?;
            }
            if !code.is_trusted() && (args.trust_agent || can_ask && agrees(&code)) {
                code.trust()?;
            }
            code.install(setup, |command| {
                console::warn(&format!("installing the agent's dependencies: {command}"))
            })?;
            let Some(bridge) = code.bridge()? else { return Ok(()) };
            let lacking = |key| format!("`{key}` has no effect, since Strands' own harness runs this agent");
            setup.options.warnings.extend(bridge.definition(false)?.1.into_iter().map(lacking));
            Remote { command: bridge.command(), bridge: Some(Arc::new(self)) }
        };
        refuse_what_cannot_hold(args, setup)?;
        setup.options.warnings.push(
            "this agent is another program: its tools run outside the sandbox, the permission rules and the hooks".into(),
        );
        setup.parts.backend = Some(remote.into_backend());
        Ok(())
    }

    fn inspect(&self, setup: &Setup) -> Result<Code> {
        let project = self.0.as_deref().map(Project::reread).transpose()?;
        Code::inspect(project.as_ref(), setup)?.ok_or_else(no_longer_code)
    }
}

impl Bridge for Origin {
    fn definition(&self, setup: &Setup) -> Result<Value> {
        let code = self.inspect(setup)?;
        Ok(code.bridge()?.ok_or_else(no_longer_code)?.definition(setup.options.can_ask)?.0)
    }

    fn source(&self) -> Option<PathBuf> {
        self.0.as_ref().map(|project| project.entry().to_owned())
    }

    fn review(&self, setup: &Setup) -> Result<Review> {
        let code = self.inspect(setup)?;
        Ok(Review { description: code.describe().into(), accept: Box::new(move || code.trust()) })
    }
}

struct SourceFile(Arc<Project>);

impl ProfileSource for SourceFile {
    fn path(&self) -> &Path {
        self.0.entry()
    }

    fn load(&self) -> Result<Map<String, Value>> {
        let is_code =
            || Error::file("change", self.path(), "it is code now").hint("start strands again to run it");
        self.0.reread()?.profile().cloned().ok_or_else(is_code)
    }

    fn save(&self, profile: &Map<String, Value>) -> Result<()> {
        self.0.reread()?.save(profile)
    }
}

/// The flag that chose the agent, as a shell would take it, after a space. Empty if none did.
pub(crate) fn flag(args: &AgentArgs) -> String {
    let project = args.agent.as_ref().map(|path| ("--agent", path.display().to_string()));
    let chosen = project.or(args.acp_agent.clone().map(|line| ("--acp-agent", line)));
    chosen.map(|(flag, value)| format!(" {flag} {}", single_quoted(&value))).unwrap_or_default()
}

/// Setup is where a broken import is removed, so one does not stop it.
fn open_import(path: String, args: &AgentArgs, config: &mut Config, host: &Host) -> Result<Option<Project>> {
    let error = match Project::open(path.as_ref(), host) {
        Ok(project) => return Ok(Some(project)),
        Err(error) => error,
    };
    if Config::load(&host.home)?.agent_project != Some(path) {
        return Err(error);
    }
    if !args.in_setup {
        return Err(
            error.hint("it is your imported agent: mend it, or remove the import in `strands --setup`")
        );
    }
    config.warnings.push(format!("{}; your own profile runs in its place", error.message));
    Ok(None)
}

fn no_longer_code() -> Error {
    Error::new("the agent's source is now made only of literals")
        .hint("start strands again to run it natively")
}

fn is_session_id(field: &str, args: &AgentArgs) -> bool {
    field == "session" && args.session.is_none() && args.set.is_empty()
}

/// Another program does its own work, so a limit that was asked for would not be one.
fn refuse_what_cannot_hold(args: &AgentArgs, setup: &Setup) -> Result<()> {
    let options = &setup.options;
    let asked = [
        ("plan mode", options.permission_mode == PermissionMode::Plan),
        ("a read-only sandbox", options.sandbox == SandboxMode::ReadOnly),
        ("--sandbox", args.sandbox.as_ref().is_some_and(|mode| *mode != SandboxMode::Off)),
        ("the configured sandbox", !options.sandbox.is_on_host()),
        ("--max-steps", args.max_steps.is_some()),
        ("--max-tokens", args.max_tokens.is_some()),
        ("--max-cost", args.max_cost.is_some()),
        ("--continue", args.continue_latest),
        ("--mcp-config", !args.mcp_config.is_empty()),
        ("a flag for eviction or summaries", options.context != Default::default()),
    ];
    match asked.into_iter().find(|(_, is_asked)| *is_asked) {
        None => Ok(()),
        Some(("--continue", _)) => {
            Err(Error::new("--continue cannot find the sessions of an agent that is another program")
                .hint("name one with --session-id"))
        }
        Some((what, _)) => {
            Err(Error::new(format!("{what} cannot be applied to an agent that is another program"))
                .hint("leave it out, or set it in the agent's own options"))
        }
    }
}

/// The default answer is no.
fn agrees(code: &Code) -> bool {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return false;
    }
    mcp_questions::show(&format!("{}\n{}", code.describe(), mcp_questions::TRUST_QUESTION));
    let _ = io::stderr().flush();
    io::stdin().lock().lines().next().is_some_and(|line| line.is_ok_and(|line| mcp_questions::is_yes(&line)))
}
