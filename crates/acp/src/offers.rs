//! What a session offers the client: modes, a choice of model and effort, and commands.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::text::clip;
use strands_harness::commands::{BUILTINS, Builtin, Spec};
use strands_harness::permissions::PermissionMode;
use strands_harness::{SessionInfo, Setup, list_models};
use tokio::sync::OnceCell;

use crate::rpc::{self, Fault};

/// The models of the providers that the configuration enables. They are listed once, behind the first session.
#[derive(Default)]
pub(crate) struct Models(OnceCell<Vec<String>>);

impl Models {
    pub(crate) fn are_due(&self, setup: &Setup) -> bool {
        setup.config.providers.is_some() && !self.0.initialized()
    }

    /// A provider that cannot be reached adds nothing. `/model` says why.
    pub(crate) async fn list(self: Arc<Self>, setup: Setup) {
        let list = async {
            let mut models = Vec::new();
            for provider in setup.config.providers.as_ref().map_or(&[][..], |providers| &providers.enabled) {
                models.extend(list_models(&setup, provider).await.unwrap_or_default());
            }
            models
        };
        self.0.get_or_init(|| list).await;
    }
}

pub(crate) fn modes(info: &SessionInfo) -> Value {
    json!({"currentModeId": info.setup.options.permission_mode.name(), "availableModes": mode_list("id")})
}

pub(crate) fn options(info: &SessionInfo, models: &Models) -> Value {
    let select = |id: &str, name: &str, category: &str, current: &str, options: Value| json!({"id": id, "name": name, "category": category, "type": "select", "currentValue": current, "options": options});
    let plain =
        |values: Vec<String>| values.iter().map(|value| json!({"value": value, "name": value})).collect();
    let setup = &info.setup;
    let configured = setup.config.models.keys().filter(|name| name.contains('/'));
    let models: BTreeSet<_> =
        models.0.get().into_iter().flatten().chain(configured).chain([&info.model]).collect();
    let mut options = vec![
        select("mode", "Mode", "mode", setup.options.permission_mode.name(), mode_list("value")),
        select("model", "Model", "model", &info.model, plain(models.into_iter().cloned().collect())),
    ];
    if info.efforts.contains(&setup.profile.effort) {
        let efforts = plain(info.efforts.iter().map(ToString::to_string).collect());
        options.push(select("effort", "Effort", "thought_level", &setup.profile.effort.to_string(), efforts));
    }
    options.into()
}

/// The slash command that gives an option this value.
pub(crate) fn command_for(option: &str, value: &str) -> Result<String, Fault> {
    let invalid = |cause| Err(Fault::new(rpc::INVALID_PARAMS, cause));
    match option {
        _ if value.trim().is_empty() => invalid("the value is empty".into()),
        "mode" => Ok(format!("/permissions mode {value}")),
        "model" | "effort" => Ok(format!("/{option} {value}")),
        _ => invalid(format!("there is no option `{}`; use mode, model or effort", clip(option, 80))),
    }
}

/// The client has its own way to manage sessions and to show files, and what widens permissions is never read
/// from a prompt.
pub(crate) fn is_offered(spec: &Spec) -> bool {
    use Builtin::*;
    matches!(
        spec.builtin,
        Context
            | Compact
            | Model
            | Effort
            | Rewind
            | Diff
            | Apply
            | Discard
            | Todos
            | Rename
            | Skills
            | Mcp
            | Memory
            | Features
            | Cache
            | Eviction
            | Summarize
    )
}

/// The update that lists the built-in commands, the skills and the MCP prompts.
pub(crate) fn commands(info: &SessionInfo) -> Value {
    let command = |name: &str, description: &str, hint: &str| {
        let input = (!hint.is_empty()).then(|| json!({"hint": hint}));
        rpc::known(json!({"name": name, "description": description, "input": input}))
    };
    let builtins = BUILTINS
        .iter()
        .filter(|spec| is_offered(spec) && spec.fits(&info.setup))
        .map(|spec| command(spec.name, spec.help, spec.arguments));
    let skills = info.skills.iter().filter(|skill| !Spec::named(&skill.name).is_some_and(is_offered));
    let skills = skills.map(|skill| command(&skill.name, &skill.description, "[request]"));
    let prompts = info.mcp.servers.iter().flat_map(|server| &server.prompts);
    let prompts =
        prompts.map(|it| command(it.command.trim_start_matches('/'), &it.description, &it.arguments));
    let all: Vec<_> = builtins.chain(skills).chain(prompts).collect();
    json!({"sessionUpdate": "available_commands_update", "availableCommands": all})
}

fn mode_list(key: &str) -> Value {
    let describe = |mode: PermissionMode| {
        let name = match mode {
            PermissionMode::Default => "Ask first",
            PermissionMode::Auto => "Auto",
            PermissionMode::Plan => "Plan",
            PermissionMode::BypassPermissions => "Bypass permissions",
        };
        json!({key: mode.name(), "name": name, "description": mode.description()})
    };
    PermissionMode::ALL.into_iter().map(describe).collect()
}
