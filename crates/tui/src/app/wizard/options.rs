//! The steps that shape the agent: who it is, what it can do, what it keeps, and when it asks.

use serde_json::Value;
use strands_core::text::clip;
use strands_harness::config::{Plugin, SearchChoice};
use strands_harness::permissions::PermissionMode;
use strands_harness::wizard::{Capability, Draft, EMBEDDED_MODEL, EXA_WARNING};

use super::ticked;
use crate::app::App;
use crate::panel::{Input, Item, Panel};
use crate::row::Row;

const VALUE_CHARS: usize = 24;

/// How a field is typed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Line,
    /// Several values with this between them.
    List(&'static str),
}

pub(super) fn agent(app: &App, draft: &Draft) -> Vec<Item> {
    let field = |labels, key| text_field(app, draft, labels, &["profile", key], Form::Line);
    let efforts = draft.capabilities().map(|model| model.efforts).unwrap_or_default();
    let efforts = efforts.iter().map(ToString::to_string).collect();
    vec![
        field(("Name", "Shown in the chat, and told to the model"), "name"),
        field(("Description", "What the agent is for"), "description"),
        field(("Instructions", "Added to the system prompt"), "instructions"),
        choice(app, draft, ("Effort", "How long the model reasons"), &["profile", "effort"], efforts),
    ]
}

pub(super) fn capabilities(app: &App, draft: &Draft) -> Vec<Item> {
    let all = |label, on| Item::new(label, "").does(move |app| _ = app.edit(|draft| draft.switch_all(on)));
    let is_small = draft.profile().model.as_deref() == Some(EMBEDDED_MODEL);
    let uses_exa = draft.profile().builtin_tools.web_search == SearchChoice::Exa;
    [all("Select all", true), all("Deselect all", false)]
        .into_iter()
        .chain(Capability::basic().map(|capability| switch(draft, capability)))
        .chain(uses_exa.then(|| Item::remark(EXA_WARNING, app.look.theme.warning)))
        .chain(is_small.then(|| {
            Item::remark(
                "A model this small is given fewer tools and a shorter prompt.",
                app.look.theme.muted,
            )
        }))
        .collect()
}

pub(super) fn data(app: &App, draft: &Draft) -> Vec<Item> {
    let field = |labels, keys: &[&'static str], form| {
        text_field(app, draft, labels, &[&["profile"], keys].concat(), form)
    };
    let folder =
        |capability, labels, key| draft.has(capability).then(|| field(labels, &[key, "dir"], Form::Line));
    let modes = ["auto", "agentic", "off"].map(String::from).into();
    let skills = ("Skill folders", "By default ./.agent/skills");
    [
        Some(choice(
            app,
            draft,
            ("Context", "How a full window is handled"),
            &["profile", "contextManager"],
            modes,
        )),
        Some(switch(draft, Capability::Caching)),
        Some(switch(draft, Capability::Sessions)),
        folder(Capability::Sessions, ("Session folder", "By default ./.agent/sessions"), "session"),
        Some(switch(draft, Capability::Memory)),
        folder(Capability::Memory, ("Memory folder", "By default ./.agent/memory"), "memory"),
        draft.has(Capability::Skills).then(|| field(skills, &["skills"], Form::List(","))),
        Some(field(("MCP file", "A file of servers to start"), &["mcpServers"], Form::Line)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub(super) fn approvals(app: &App, draft: &Draft) -> Vec<Item> {
    let (theme, permissions) = (&app.look.theme, &draft.setup().config.permissions);
    let mode = permissions.mode.unwrap_or(PermissionMode::Default);
    let modes = PermissionMode::ALL.map(|mode| mode.name().to_owned()).into();
    let sandboxes = ["workspace", "read-only", "shell", "off"].map(String::from).into();
    let policies = ("Interventions", "ask, smart, a .cedar file or a rule");
    let mut items = vec![
        choice(app, draft, ("Mode", "When you are asked"), &["permissions", "mode"], modes),
        choice(app, draft, ("Sandbox", "What commands may write"), &["permissions", "sandbox"], sandboxes),
        text_field(app, draft, policies, &["profile", "interventions"], Form::List(" |")),
        Item::remark(
            format!("{}.", mode.description()),
            if mode == PermissionMode::BypassPermissions { theme.warning } else { theme.muted },
        ),
    ];
    items.extend(match draft.get(&["permissions", "sandbox"]).as_str() {
        Some("off") => {
            Some(Item::remark("Without the sandbox, commands have all of your rights.", theme.warning))
        }
        Some("shell") => Some(Item::remark(
            "Changes wait until you /apply them. No git, compiler or tests run.",
            theme.muted,
        )),
        _ => None,
    });
    items
}

fn switch(draft: &Draft, capability: Capability) -> Item {
    let (label, purpose) = match capability {
        Capability::Tool(name) => (name, tool_purpose(draft, name)),
        Capability::Plugin(Plugin::Todos) => ("todos", "Keep a list of steps"),
        Capability::Plugin(Plugin::Environment) => ("environment", "Know the workspace and its AGENTS.md"),
        Capability::Skills => ("Skills", "Agent Skills from your folders"),
        Capability::SkillDiscovery => ("Skill discovery", "Also use other tools' skills"),
        Capability::McpDiscovery => ("MCP discovery", "Start the MCP servers that you have set up"),
        Capability::Memory => ("Memory", "Remember across conversations"),
        Capability::Sessions => ("Sessions", "Save conversations"),
        Capability::Caching => ("Caching", "Reuse the prompt between calls"),
    };
    let is_on = draft.has(capability);
    ticked(is_on, label, purpose).does(move |app| _ = app.edit(|draft| draft.switch(capability, !is_on)))
}

fn tool_purpose(draft: &Draft, name: &str) -> &'static str {
    match (name, draft.profile().builtin_tools.web_search) {
        ("shell", _) => "Run commands",
        ("read", _) => "Read files",
        ("write", _) => "Create files",
        ("edit", _) => "Change files",
        ("web_fetch", _) => "Read web pages",
        ("web_search", SearchChoice::Tavily) => "Search through Tavily, a third party",
        ("web_search", choice) if choice != SearchChoice::Exa && draft.searches_natively() => {
            "The provider's own search"
        }
        ("web_search", _) => "Search through Exa, a third party",
        ("programmatic_tool_caller", _) => "Call tools from code",
        _ => "Delegate to a generalist",
    }
}

/// A field that turns through `values`, of which the first is the default.
fn choice(
    app: &App,
    draft: &Draft,
    (label, purpose): (&str, &str),
    keys: &[&'static str],
    values: Vec<String>,
) -> Item {
    let (now, keys) = (draft.get(keys), keys.to_vec());
    let index = values.iter().position(|value| now == value).or(now.is_null().then_some(0));
    let shown = index.and_then(|index| values.get(index)).cloned().unwrap_or_else(|| preview(now));
    Item::new(label, purpose).value(Row::new(shown, app.look.theme.hover)).turns(move |app, by| {
        let next =
            index.map_or(0, |index| (index + values.len()).saturating_add_signed(by) % values.len().max(1));
        let value = values.get(next).filter(|_| next > 0).map_or(Value::Null, |value| value.as_str().into());
        app.edit(|draft| draft.set(&keys, value));
    })
}

/// A field that is typed. Leaving it empty gives it its default.
pub(super) fn text_field(
    app: &App,
    draft: &Draft,
    (label, purpose): (&'static str, &'static str),
    keys: &[&'static str],
    form: Form,
) -> Item {
    let (now, keys) = (draft.get(keys), keys.to_vec());
    let item = Item::new(label, purpose).value(Row::new(preview(now), app.look.theme.hover));
    let text = match (now, form) {
        (Value::Object(_), _) => {
            return item.footnote("It is written out in the configuration file; change it there.");
        }
        (Value::Array(items), Form::List(separator)) => {
            items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(&format!("{separator} "))
        }
        _ => now.as_str().unwrap_or_default().to_owned(),
    };
    item.does(move |app| {
        let (keys, before) = (keys.clone(), text.clone());
        let explanation = match form {
            Form::Line => purpose.to_owned(),
            Form::List(separator) => format!("{purpose}\nPut `{}` between several.", separator.trim()),
        };
        let mut input = Input::new(label, explanation, move |app, typed| {
            let value = match form {
                _ if typed == before.trim() => return,
                _ if typed.is_empty() => Value::Null,
                Form::Line => typed.into(),
                Form::List(separator) => {
                    typed.split(separator.trim()).map(str::trim).filter(|item| !item.is_empty()).collect()
                }
            };
            app.edit(|draft| draft.set(&keys, value));
        });
        input.editor.set(&text);
        app.panels.push(Panel::Input(input));
    })
}

fn preview(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(true) => String::new(),
        Value::Bool(false) => "off".into(),
        Value::Object(_) => "custom".into(),
        Value::Array(items) => {
            clip(&items.iter().map(preview).collect::<Vec<_>>().join(", "), VALUE_CHARS).into()
        }
        other => clip(other.as_str().unwrap_or_default(), VALUE_CHARS).into(),
    }
}
