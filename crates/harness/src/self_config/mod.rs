//! `strands_config`, with which the main agent of a chat changes its own profile.
//!
//! Edits gather in a draft. The controller applies them when the turn has ended.
//!
//! Invariant: a person sees and approves each change, in every permission mode and whatever rules are saved.
//! Only the profile can be reached, so the permissions, the sandbox and the hooks cannot be changed at all.

mod patch;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use patch::Patch;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use strands_core::{
    Access, AgentBuilder, Approval, ApprovalRequest, Block, FileChange, ToolContext, ToolError, ToolUse,
    lock, tool,
};

use crate::assemble::Role;
use crate::config::{Change, Config, Plugin, Profile, TOOL_NAMES, changes};
use crate::permissions::{self, PermissionMode, Suggestions};
use crate::services::Services;
use crate::wizard::{EXA_WARNING, Reach, detect, detectable};
use crate::{Error, Result, Setup, secrets};

/// The tool's name.
pub const TOOL: &str = "strands_config";
const DESCRIPTION: &str = "Read or change your own saved profile, when the user asks for that. `inspect` first; \
                           `update` edits a draft; `apply` asks the user, and takes effect after this turn.";
const DECISION_MODEL: &str = "decisionModel";
const MAX_MODELS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    action: Action,
    /// For apply: the latest.
    revision: Option<u64>,
    /// For models.
    provider: Option<String>,
    /// For models: part of the id.
    query: Option<String>,
    /// For update. Objects merge one level, arrays replace, null resets.
    profile: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Inspect,
    Models,
    Update,
    Apply,
}

/// A session's draft. It outlives the agent that it replaces.
#[derive(Default)]
pub(crate) struct SelfConfig(Mutex<State>);

#[derive(Default)]
struct State {
    revision: u64,
    patches: Vec<Patch>,
    approved: Option<Approved>,
    /// What the agent has yet to hear of its last change.
    report: Option<String>,
}

/// A change that a person has agreed to.
pub(crate) struct Approved {
    /// For this run.
    pub(crate) profile: Profile,
    /// The saved profile before and after, each under the key `profile`.
    saved: [Value; 2],
}

pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>, role: &Role) {
    if role.depth == 0 && services.setup.options.self_config {
        let services = services.clone();
        let run = move |cx: ToolContext, input: Input| serve(services.clone(), cx, input);
        // The gate lets it pass because it asks for itself, and no rule or mode may silence that question.
        agent.tools.push(Arc::new(tool(TOOL, DESCRIPTION, run).internal()));
    }
}

impl Approved {
    /// Writes the change to where the profile came from.
    pub(crate) fn save(&self, setup: &Setup) -> Result<()> {
        let [before, after] = &self.saved;
        let Some(source) = &setup.parts.source else {
            return Config::save(&setup.host.home, &changes(before, after)).map(drop);
        };
        if before["profile"].as_object() != Some(&source.load()?) {
            return Err(Error::file("save", source.path(), "it has changed since you were asked"));
        }
        source.save(&after["profile"].as_object().cloned().unwrap_or_default())
    }
}

impl SelfConfig {
    pub(crate) fn take_approved(&self) -> Option<Approved> {
        lock(&self.0).approved.take()
    }

    /// Ends the draft. The agent reads `report` with its next prompt.
    pub(crate) fn conclude(&self, report: String) {
        let mut state = lock(&self.0);
        *state = State { revision: state.revision + 1, report: Some(report), ..State::default() };
    }

    pub(crate) fn take_report(&self) -> Option<Block> {
        let report = lock(&self.0).report.take()?;
        Some(Block::injected(TOOL, format!("<system-reminder>\n{report}\n</system-reminder>")))
    }
}

async fn serve(services: Arc<Services>, cx: ToolContext, input: Input) -> Result<Value, ToolError> {
    let answer = match input.action {
        Action::Inspect => Ok(inspect(&services)),
        Action::Models => models(&services, input.provider, &input.query.unwrap_or_default()).await,
        Action::Update => update(&services, input.profile),
        Action::Apply => apply(&services, &cx, input.revision).await,
    };
    answer.map_err(|Error { message, hint }| {
        ToolError(hint.into_iter().fold(message, |text, hint| format!("{text}; {hint}")))
    })
}

fn inspect(services: &Services) -> Value {
    let kind = if services.setup.parts.source.is_some() { "source" } else { "config" };
    let state = lock(&services.self_config.0);
    json!({
        "revision": state.revision,
        "target": {kind: target(&services.setup).to_string_lossy()},
        "profile": redacted(services, patch::applied(&state.patches, in_force(services))),
        "builtins": {"tools": TOOL_NAMES, "plugins": Plugin::ALL},
        "fields": Profile::FIELDS,
    })
}

async fn models(services: &Services, provider: Option<String>, query: &str) -> Result<Value> {
    let own = services
        .model_name
        .split('/')
        .next()
        .filter(|own| crate::PROVIDERS.contains(own))
        .unwrap_or("bedrock");
    let name = provider.as_deref().unwrap_or(own).trim().to_lowercase();
    let provider = detectable().find(|known| *known == name).ok_or_else(|| {
        Error::new(format!("there is no list of models for `{name}`"))
            .hint(format!("use one of {}", detectable().collect::<Vec<_>>().join(", ")))
    })?;
    let (finding, query) = (detect(&services.setup, provider).await, query.to_lowercase());
    let models: Vec<_> = finding.models().filter(|model| model.to_lowercase().contains(&query)).collect();
    let shown = &models[..models.len().min(MAX_MODELS)];
    let mut answer = json!({"provider": provider, "available": matches!(finding.reach, Reach::Listed(_)), "models": shown});
    match &finding.reach {
        Reach::Absent => answer["reason"] = finding.source.as_str().into(),
        Reach::Failed(error) => answer["reason"] = error.message.as_str().into(),
        Reach::Listed(_) if models.len() > MAX_MODELS => {
            answer["omitted"] = (models.len() - MAX_MODELS).into()
        }
        Reach::Listed(_) => {}
    }
    Ok(answer)
}

fn update(services: &Services, fields: Option<Map<String, Value>>) -> Result<Value> {
    let patch = Patch::new(fields.ok_or(Error::new("`update` needs `profile`"))?, &services.secrets)?;
    let mut state = lock(&services.self_config.0);
    if state.approved.is_some() {
        return Err(
            Error::new("an approved change waits for this turn to end").hint("make others after that")
        );
    }
    let before = patch::applied(&state.patches, in_force(services));
    let after = patch::applied(std::slice::from_ref(&patch), before.clone());
    if let Some(file) = before["mcpServers"].as_str().filter(|_| after["mcpServers"].is_object()) {
        return Err(Error::new(format!("the MCP servers are in `{file}`, and this would drop them all"))
            .hint("ask the user to edit that file"));
    }
    let known = Profile::from_json(&before).map(|(_, warnings)| warnings).unwrap_or_default();
    if let Some(warning) = checked(services, &after)?.1.into_iter().find(|warning| !known.contains(warning)) {
        return Err(Error::new(warning));
    }
    state.patches.push(patch);
    state.revision += 1;
    Ok(json!({"status": "drafted", "revision": state.revision, "profile": redacted(services, after)}))
}

async fn apply(services: &Services, cx: &ToolContext, revision: Option<u64>) -> Result<Value> {
    let setup = &services.setup;
    if setup.options.permission_mode == PermissionMode::Plan {
        return Err(Error::new("plan mode changes no configuration"));
    }
    let stale = || Error::new("`revision` is not the latest").hint("use `inspect`, and pass its revision");
    let patches = {
        let state = lock(&services.self_config.0);
        (revision == Some(state.revision)).then(|| state.patches.clone()).ok_or_else(stale)?
    };
    let versions =
        |profile: Value| [json!({"profile": profile}), json!({"profile": patch::applied(&patches, profile)})];
    let [live, next] = versions(in_force(services));
    let written = match &setup.parts.source {
        Some(source) => source.load()?,
        None => Config::load(&setup.host.home)?.profile,
    };
    let [stored, next_stored] = versions(written.into());
    let (now, saved) = (changes(&live, &next), changes(&stored, &next_stored));
    if now.is_empty() && saved.is_empty() {
        return Err(Error::new("the draft changes nothing").hint("use `update` first"));
    }
    let (profile, _) = checked(services, &next["profile"])?;
    // Flags can make the saved profile differ from the one in force, and the person must see both changes.
    let unseen =
        saved.iter().filter(|change| !now.contains(change)).map(|change| format!("In the file, {change}"));
    let usual = "It takes effect after this turn, and is saved for later runs.".to_owned();
    let policy = new_policy(setup, &profile)?;
    let reasons = unseen.chain(cautions(&[&now[..], &saved].concat())).chain(policy).chain([usual]);
    let lines = |side: fn(&Change) -> Option<&Value>| -> String {
        now.iter().filter_map(|change| Some(format!("{}: {}\n", change.path(), side(change)?))).collect()
    };
    let (before, after) = (lines(|change| change.before.as_ref()), lines(|change| change.after.as_ref()));
    let request = ApprovalRequest {
        call: ToolUse::new(&cx.tool_use_id, TOOL, json!({"action": "apply", "revision": revision})),
        access: Access::External,
        preview: Some(FileChange { path: target(setup), before: Some(before), after }),
        reasons: reasons.map(|reason| (TOOL.to_owned(), reason)).collect(),
    };
    let approval = services.link.ask(request, Suggestions::default()).await;
    let mut state = lock(&services.self_config.0);
    match approval {
        _ if revision != Some(state.revision) => Err(stale()),
        Approval::Deny(reason) => {
            (state.patches, state.revision) = (Vec::new(), state.revision + 1);
            Err(Error::new(format!("{reason}; the draft was discarded")))
        }
        Approval::Allow => {
            state.approved = Some(Approved { profile, saved: [stored, next_stored] });
            Ok(json!({"status": "approved; it takes effect when this turn ends", "revision": revision}))
        }
    }
}

fn target(setup: &Setup) -> PathBuf {
    setup.parts.source.as_ref().map_or_else(|| Config::path(&setup.host.home), |source| source.path().into())
}

/// What a diff alone would not tell a person.
fn cautions(changes: &[Change]) -> impl Iterator<Item = String> + use<> {
    let touches =
        |field: &str| changes.iter().any(|change| change.keys.get(1).is_some_and(|key| key == field));
    let adds_exa = |change: &Change| {
        change.after.as_ref().is_some_and(|after| {
            after == "exa" || after.get("web_search").is_some_and(|search| search == "exa")
        })
    };
    let names_decider = |change: &Change| {
        let holds = |side: &Option<Value>| side.as_ref().is_some_and(|it| it.get(DECISION_MODEL).is_some());
        change.keys.iter().any(|key| key == DECISION_MODEL) || holds(&change.before) || holds(&change.after)
    };
    let cautions = [
        (touches("interventions"), "This changes the policies that guard tool calls."),
        (
            changes.iter().any(names_decider),
            "This changes who judges tool calls. That model is sent each call, and the variable that `apiKeyEnv` names.",
        ),
        (touches("mcpServers"), "MCP servers run outside the sandbox, and can be given your variables."),
        (changes.iter().any(adds_exa), EXA_WARNING),
    ];
    cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned())
}

/// The text of a Cedar file that `profile` newly names, since the agent may have written it itself.
fn new_policy(setup: &Setup, profile: &Profile) -> Result<Option<String>> {
    let next = permissions::policy_file(&Setup { profile: profile.clone(), ..setup.clone() });
    let added = next.filter(|path| Some(path) != permissions::policy_file(setup).as_ref());
    added
        .map(|path| Ok(format!("{} says:\n{}", path.display(), permissions::read_policy(&path)?)))
        .transpose()
}

/// The profile of the running agent, with what flags and commands have changed.
fn in_force(services: &Services) -> Value {
    let mut json = services.setup.profile.to_json();
    json.insert("model".into(), services.model_name.as_str().into());

    json.into()
}

fn checked(services: &Services, json: &Value) -> Result<(Profile, Vec<String>)> {
    let (profile, warnings) =
        Profile::from_json(json).map_err(|cause| Error::new(format!("invalid value for {cause}")))?;
    profile.model.iter().try_for_each(|model| services.capabilities(model).map(drop))?;
    let setup = Setup { profile, ..services.setup.clone() };
    permissions::check_interventions(&setup)?;
    Ok((setup.profile, warnings))
}

fn redacted(services: &Services, mut profile: Value) -> Value {
    secrets::redact("", &mut profile, &services.secrets);
    profile
}
