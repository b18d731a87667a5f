//! The one gate that every tool call passes.
//!
//! A call is judged by the deny rules, then by the mode and the allow rules, then by a Cedar policy, then by
//! a review (`ask`, `smart` or a rule in words). Each can only narrow what the others permit. A person is
//! asked last, and once.

mod approver;
mod command;
mod decision;
mod grants;
mod inspect;
mod judge;
mod path;
mod planning;
mod review;
mod rule;
mod site;
mod suggest;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use approver::Asker;
pub(crate) use decision::Decider;
pub use decision::DecisionConfig;
pub(crate) use grants::Grants;
use judge::Judge;
use planning::Planning;
use review::{Review, Standard};
pub(crate) use rule::{Wildcard, is_tool_pattern};
use serde::Deserialize;
use serde::de::IgnoredAny;
use strands_cedar::Cedar;
use strands_core::{AgentBuilder, Approver, Intervention, Interventions};

use crate::config::{SearchChoice, document};
use crate::link::Link;
use crate::sandbox::{Place, SandboxMode};
use crate::{Error, Result, Setup};

const MAX_CEDAR_BYTES: u64 = 4 << 20;
const WEB_SEARCH: &str = "web_search";

/// When a person is asked before a tool runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    /// Workspace reads pass, and everything else asks.
    Default,
    /// Whatever stays inside the sandbox passes.
    #[default]
    Auto,
    /// Nothing may change.
    Plan,
    /// Nothing asks, except a command that would leave the sandbox.
    BypassPermissions,
}

impl PermissionMode {
    /// Every mode.
    pub const ALL: [Self; 4] = [Self::Default, Self::Auto, Self::Plan, Self::BypassPermissions];

    /// As flags and the configuration spell it.
    pub fn name(self) -> &'static str {
        ["default", "auto", "plan", "bypassPermissions"][self as usize]
    }

    /// One sentence, without its full stop.
    pub fn description(self) -> &'static str {
        match self {
            Self::Default => "Workspace reads pass, and everything else asks",
            Self::Auto => "Whatever stays inside the sandbox passes",
            Self::Plan => "The agent can read and plan, and nothing may change",
            Self::BypassPermissions => "Nothing asks, except a command that would leave the sandbox",
        }
    }
}

impl std::str::FromStr for PermissionMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let word = text.trim().replace('-', "");
        let found = Self::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(&word));
        found.ok_or("expected default, auto, plan or bypassPermissions")
    }
}

/// The `permissions` key of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct PermissionConfig {
    /// `default`, like no value, leaves the choice to the front end.
    pub mode: Option<PermissionMode>,
    /// The mode of the shell sandbox, if one is set.
    pub sandbox: Option<SandboxMode>,
    /// Rules, as `tool` or `tool(pattern)`, for calls that pass without a question.
    pub allow: Vec<String>,
    /// Rules for calls that never run.
    pub deny: Vec<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

/// What a person can answer besides yes and no.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Suggestions {
    /// Sets of rules for [`Command::AlwaysAllow`](crate::Command::AlwaysAllow), narrowest first. Each set lets
    /// this call pass.
    pub always: Vec<Vec<String>>,
    /// Whether [`Command::StopAsking`](crate::Command::StopAsking) lets this call pass.
    pub stop_asking: bool,
}

/// What passes without a question at present.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Granted {
    /// The allow rules in force, sorted.
    pub allow: Vec<String>,
    /// Whether [`Command::StopAsking`](crate::Command::StopAsking) is in force.
    pub stop_asking: bool,
}

/// The policies of a session, shared by all of its agents.
pub(crate) struct Gate {
    judge: Arc<Judge>,
    policies: Vec<Arc<dyn Intervention>>,
    approver: Option<Arc<dyn Approver>>,
    /// A provider's own search is no tool call, so it is on only if nothing here could object to one.
    pub(crate) permits_native_search: bool,
}

/// The values of `interventions`, by kind.
#[derive(Default)]
struct Named {
    cedar: Option<PathBuf>,
    review: Option<Standard>,
}

impl Gate {
    /// Checks the rules and loads the policies. What a person granted under `previous` still holds.
    pub(crate) fn new(
        setup: &Setup,
        sandbox: Place,
        link: &Arc<Link>,
        decider: Option<Decider>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        for key in setup.config.permissions.unknown.keys() {
            link.warn(format!(
                "`permissions.{key}` has no effect; the keys are mode, sandbox, allow and deny"
            ));
        }
        let grants =
            previous.map_or_else(|| Grants::new(&setup.host.home, link), |gate| gate.grants().clone());
        let judge = Arc::new(Judge::new(setup, sandbox, grants.clone(), link.clone())?);
        let named = Named::of(setup)?;
        let cedar = named.cedar.map(|path| load_cedar(&path)).transpose()?;

        if decider.is_some() && matches!(named.review, None | Some(Standard::Everything)) {
            link.warn("`agentConfig.decisionModel` has no effect without the intervention `smart` or a rule in words");
        }

        let permits_native_search = !judge.denies_tool(WEB_SEARCH)
            && named.review.is_none()
            && setup.parts.interventions.is_empty()
            && cedar.as_ref().is_none_or(|cedar| cedar.always_permits(WEB_SEARCH));
        if !permits_native_search && setup.profile.builtin_tools.web_search == SearchChoice::Native {
            link.warn(
                "the provider's web search is off, since your rules or interventions cannot be applied to it",
            );
        }

        let mut policies = setup.parts.interventions.clone();
        policies.push(judge.clone());
        policies.extend(cedar.map(|cedar| Arc::new(cedar) as _));
        policies.extend(named.review.map(|standard| Arc::new(Review { standard, decider, grants }) as _));
        let asker = || Arc::new(Asker { judge: judge.clone(), link: link.clone() }) as _;
        Ok(Self { approver: setup.options.can_ask.then(asker), judge, policies, permits_native_search })
    }

    /// Puts an agent behind the gate.
    pub(crate) fn install(&self, agent: &mut AgentBuilder) {
        let (handlers, approver) = (self.policies.clone(), self.approver.clone());
        agent.hooks.push(Arc::new(Interventions { handlers, approver }));
        agent.hooks.push(Arc::new(Planning(self.judge.mode == PermissionMode::Plan)));
    }

    pub(crate) fn grants(&self) -> &Arc<Grants> {
        &self.judge.grants
    }

    /// Tells the front end what is granted, now that this gate is the one in force.
    pub(crate) fn announce(&self) {
        self.grants().announce(&self.judge.allow);
    }
}

fn load_cedar(path: &Path) -> Result<Cedar> {
    let load = || {
        Cedar::new(&read_policy(path)?).map_err(|cause| Error::file("parse the Cedar policy", path, cause))
    };
    load().map_err(|error| error.hint("correct the file, or the path given to --interventions"))
}

pub(crate) fn read_policy(path: &Path) -> Result<String> {
    let missing = || Error::file("read the Cedar policy", path, "there is no such file");
    document::read_text(path, MAX_CEDAR_BYTES)?.ok_or_else(missing)
}

/// The Cedar file, which the agent must not be able to rewrite for its next start.
pub(crate) fn policy_file(setup: &Setup) -> Option<PathBuf> {
    Named::of(setup).ok()?.cedar
}

/// Fails if the profile's interventions are misspelt, or cannot be combined.
pub(crate) fn check_interventions(setup: &Setup) -> Result<()> {
    Named::of(setup).map(drop)
}

impl Named {
    fn of(setup: &Setup) -> Result<Self> {
        let mut named = Self::default();
        for value in setup.profile.interventions.iter().map(|value| value.trim()) {
            let word = value.to_lowercase();
            let standard = match word.as_str() {
                "off" => continue,
                "ask" => Standard::Everything,
                "smart" => Standard::Risk,
                _ if word.ends_with(".cedar") => {
                    if named.cedar.replace(setup.profile_path(value)).is_some() {
                        return Err(Error::new("the interventions name more than one Cedar file")
                            .hint("put all of the policies in one file"));
                    }
                    continue;
                }
                // Read as a rule in words, `none` or a misspelt path would quietly gate nothing.
                _ if word.is_ascii() && !word.contains(char::is_whitespace) => {
                    return Err(Error::new(format!("`{value}` is not an intervention"))
                        .hint("use off, ask, smart, a .cedar file or a rule in words"));
                }
                _ => Standard::Words(value.to_owned()),
            };
            if named.review.replace(standard).is_some() {
                return Err(Error::new(
                    "the interventions hold more than one of ask, smart and a rule in words",
                )
                .hint("keep one; a rule in words can have several sentences"));
            }
        }
        Ok(named)
    }
}
