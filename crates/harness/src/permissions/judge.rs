//! Applies the deny rules, the mode and the allow rules to a call.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use strands_core::hook::BeforeToolCall;
use strands_core::{Access, BoxError, Decision, Intervention, ToolContext, async_trait};
use strands_sandbox::Enforcement;
use url::Url;

use super::command::{PlainWord, plain_commands};
use super::inspect::{Findings, Invocation, inspect, program_name};
use super::path::Places;
use super::rule::{OUTSIDE_SANDBOX, Pattern, Rule, Side};
use super::{Grants, PermissionMode};
use crate::config::Config;
use crate::link::Link;
use crate::sandbox::{Place, SandboxMode};
use crate::{Error, Result, Setup};

pub(super) const NAME: &str = "permissions";

const NO_SANDBOX: &str = "this system cannot confine commands, so each one needs approval and then runs \
                          unconfined; `--sandbox off` runs them all without asking";

pub(super) struct Judge {
    pub(super) mode: PermissionMode,
    /// As configured. [`Grants`] knows what has changed since.
    pub(super) allow: Vec<Arc<Rule>>,
    deny: Vec<Arc<Rule>>,
    pub(super) grants: Arc<Grants>,
    sandbox: Place,
    /// False with `--sandbox off`, where there is no sandbox to leave, and where there is no way to.
    confines: bool,
    home: PathBuf,
    link: Arc<Link>,
    warned: Once,
}

/// What becomes of a call that no deny rule covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Pass,
    Ask(&'static str),
    /// Ask even if the person has chosen not to be asked.
    Insist(&'static str),
    Refuse(&'static str),
}

impl Judge {
    pub(super) fn new(setup: &Setup, sandbox: Place, grants: Arc<Grants>, link: Arc<Link>) -> Result<Self> {
        let (permissions, home) = (&setup.config.permissions, setup.host.home.clone());
        let parse = |texts, side, key| {
            Rule::parse_all(texts, side).map_err(|cause| {
                Error::new(format!("in `{}`: permissions.{key}: {cause}", Config::path(&home).display()))
                    .hint("rules look like `edit`, `shell(git status *)`, `read(~/notes)` or `web_fetch(docs.rs)`")
            })
        };
        Ok(Self {
            mode: setup.options.permission_mode,
            allow: parse(&permissions.allow, Side::Allow, "allow")?,
            deny: parse(&permissions.deny, Side::Deny, "deny")?,
            confines: matches!(setup.sandbox_mode(), SandboxMode::Workspace | SandboxMode::ReadOnly),
            warned: Once::new(),
            grants,
            sandbox,
            home,
            link,
        })
    }

    pub(super) fn denies_tool(&self, name: &str) -> bool {
        self.deny.iter().any(|rule| rule.covers_tool(name))
    }

    /// The verdict under the rules in force, and `more`.
    pub(super) fn verdict(&self, tool: &str, access: &Access, more: &[Arc<Rule>]) -> Verdict {
        use PermissionMode::{Auto, BypassPermissions, Default, Plan};
        let rules = || [&self.grants.in_force(&self.allow), more].concat();
        let question = match (self.mode, access) {
            (_, Access::Internal) => return Verdict::Pass,
            (Plan, Access::WriteFile(_)) => return Verdict::Refuse("plan mode changes no files"),
            (Plan, Access::Web { read_only: false, .. }) => {
                return Verdict::Refuse("plan mode sends only plain GET requests");
            }
            (Plan, Access::Command { unconfined: true, .. }) => {
                return Verdict::Refuse("plan mode runs nothing outside its read-only sandbox");
            }
            (Plan, Access::Command { .. }) if self.sandbox.remote().is_some() => {
                return Verdict::Refuse(
                    "plan mode runs no commands here, since it cannot make them read-only",
                );
            }
            (Plan, Access::External) => {
                return Verdict::Insist("this tool may change something, and this is plan mode");
            }
            (_, Access::Command { script, unconfined: true }) if self.confines => {
                return match allows_script(&rules(), script, true) {
                    true => Verdict::Pass,
                    false => Verdict::Insist("the command would run outside the sandbox"),
                };
            }
            (BypassPermissions, _) => return Verdict::Pass,
            (_, Access::Web { read_only: false, .. }) => "the request is more than a plain GET",
            (Auto | Plan, _) => return Verdict::Pass,
            (Default, Access::ReadFile(path)) if self.is_in_workspace(path) => return Verdict::Pass,
            (Default, Access::ReadFile(_)) => "the file is outside the workspace",
            (Default, Access::WriteFile(_)) => "no rule allows changing this file",
            (Default, Access::Command { .. }) => "no rule allows this command",
            (Default, Access::Web { .. }) => "no rule allows this site",
            (Default, Access::External) => "no rule allows this tool",
        };
        if self.grants.stopped_asking() || self.allows(&rules(), tool, access) {
            return Verdict::Pass;
        }
        Verdict::Ask(question)
    }

    pub(super) fn places(&self) -> Places<'_> {
        Places { sandbox: &*self.sandbox, home: &self.home }
    }

    fn is_in_workspace(&self, path: &Path) -> bool {
        self.sandbox.resolve(path).is_ok_and(|path| path.starts_with(self.sandbox.workspace()))
    }

    fn allows(&self, rules: &[Arc<Rule>], tool: &str, access: &Access) -> bool {
        let allows = |rule: &Arc<Rule>| match (&rule.pattern, access) {
            // Saved for reading pages, a rule for the whole tool must not also send data anywhere.
            (Pattern::Any, Access::Web { read_only: false, .. }) => false,
            (Pattern::Any, _) => rule.covers_tool(tool),
            _ if rule.tool != tool => false,
            (Pattern::Path(pattern), Access::ReadFile(path) | Access::WriteFile(path)) => {
                pattern.allows(path, self.places())
            }
            (Pattern::Site(pattern), Access::Web { url, .. }) => {
                Url::parse(url).is_ok_and(|url| pattern.allows(&url))
            }
            _ => false,
        };
        rules.iter().any(allows)
            || matches!(access, Access::Command { script, .. } if allows_script(rules, script, false))
    }

    /// Why a deny rule stops the call, if one does.
    fn denial(&self, event: &BeforeToolCall, access: &Access, unconfined: bool) -> Option<String> {
        let findings = match access {
            Access::Command { script, .. }
                if self.deny.iter().any(|rule| !matches!(rule.pattern, Pattern::Any)) =>
            {
                inspect(script)
            }
            _ => Findings::default(),
        };
        let mut in_scope = self.deny.iter().filter(|rule| unconfined || rule.tool != OUTSIDE_SANDBOX);
        let is_named = |rule: &Rule| {
            rule.covers_tool(&event.call.name)
                || event.tool.aliases().iter().any(|alias| rule.covers_tool(alias))
                || rule.tool == OUTSIDE_SANDBOX && rule.covers_tool(OUTSIDE_SANDBOX)
        };
        if let Some(rule) =
            in_scope.clone().find(|rule| is_named(rule) || self.denies(rule, access, &findings))
        {
            return Some(format!("the user's rule `{}` forbids this. Do not work around it.", rule.text));
        }
        let why = findings
            .obscurity
            .filter(|_| in_scope.any(|rule| matches!(rule.pattern, Pattern::Command(_))))?;
        Some(format!(
            "the command cannot be checked against the user's deny rules ({why}). Write it more plainly."
        ))
    }

    fn denies(&self, rule: &Rule, access: &Access, findings: &Findings) -> bool {
        let places = self.places();
        let mut arguments = findings.invocations.iter().flat_map(used_arguments);
        match (&rule.pattern, access) {
            (Pattern::Command(pattern), _) => {
                findings.invocations.iter().any(|invocation| pattern.denies(invocation))
            }
            (Pattern::Path(pattern), Access::ReadFile(path)) => {
                rule.tool == "read" && pattern.denies(path, places)
            }
            // Either tool could do the other's work, and an edit shows what the file holds.
            (Pattern::Path(pattern), Access::WriteFile(path)) => pattern.denies(path, places),
            (Pattern::Path(pattern), _) => {
                let denies = |path: &String| pattern.denies(path.as_ref(), places);
                let exists = |word: &&String| {
                    let unknown = self.sandbox.remote().is_some();
                    !word.is_empty() && (unknown || self.sandbox.has(&places.absolute(word.as_ref())))
                };
                findings.writes.iter().any(denies)
                    || rule.tool == "read"
                        && findings.reads.iter().chain(arguments.filter(exists)).any(denies)
            }
            (Pattern::Site(pattern), Access::Web { url, .. }) => {
                Url::parse(url).ok().is_none_or(|url| pattern.denies(&url))
            }
            (Pattern::Site(pattern), _) => {
                arguments.any(|word| Url::parse(word).is_ok_and(|url| pattern.denies(&url)))
            }
            (Pattern::Any, _) => false,
        }
    }
}

#[async_trait]
impl Intervention for Judge {
    fn name(&self) -> &str {
        NAME
    }

    async fn before_tool_call(
        &self,
        _: &ToolContext,
        event: &mut BeforeToolCall,
    ) -> Result<Decision, BoxError> {
        let mut access = event.tool.access(&event.call.input);
        let (mut leaves, mut no_sandbox) = (false, false);
        if let Access::Command { unconfined, .. } = &mut access {
            no_sandbox =
                self.confines && !*unconfined && self.sandbox.host.enforcement().await == Enforcement::None;
            *unconfined |= no_sandbox;
            leaves = self.confines && *unconfined;
        }
        if let Some(reason) = self.denial(event, &access, leaves) {
            return Ok(Decision::Deny(reason));
        }
        let mut verdict = self.verdict(&event.call.name, &access, &[]);
        if no_sandbox {
            self.warned.call_once(|| self.link.warn(NO_SANDBOX));
            // The later policies and the person must see the call as it will run.
            let input = event.call.input.as_object_mut().ok_or("the input is not an object")?;
            input.insert(OUTSIDE_SANDBOX.into(), true.into());
            if verdict != Verdict::Pass {
                verdict = Verdict::Insist(NO_SANDBOX);
            }
        }
        Ok(match verdict {
            Verdict::Pass => Decision::Proceed,
            Verdict::Ask(reason) | Verdict::Insist(reason) => Decision::Confirm(reason.into()),
            Verdict::Refuse(reason) => Decision::Deny(reason.into()),
        })
    }
}

/// Only a rule written for it lets a command leave the sandbox: one that was saved for a confined `make`
/// says nothing of an unconfined one.
pub(super) fn allows_command(rules: &[Arc<Rule>], words: &[PlainWord], leaves: bool) -> bool {
    let mut fitting = rules.iter().filter(|rule| !leaves || rule.tool == OUTSIDE_SANDBOX);
    fitting.any(|rule| matches!(&rule.pattern, Pattern::Command(pattern) if pattern.allows(words)))
}

fn allows_script(rules: &[Arc<Rule>], script: &str, leaves: bool) -> bool {
    plain_commands(script)
        .is_some_and(|commands| commands.iter().all(|words| allows_command(rules, words, leaves)))
}

/// The arguments that may name a file or a site that the program uses.
fn used_arguments(invocation: &Invocation) -> &[String] {
    match invocation.words.split_first() {
        Some((program, arguments)) if !matches!(program_name(program).as_str(), "echo" | "printf") => {
            arguments
        }
        _ => &[],
    }
}
