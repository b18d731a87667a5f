//! The files around a bundle that make it a project: its entry point, manifests and README.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use strands_harness::commands::API_KEYS;
use strands_harness::{Error, Result};

use super::bundle::Bundle;
use crate::archive::Files;
use crate::source::render::{Renderer, VARIABLE};
use crate::{Language, Script, options};

/// For each provider, its extra of `strands-harness`, and the npm package that the TypeScript SDK loads for it.
const PROVIDER_PACKAGES: [(&str, &str, &str); 6] = [
    ("anthropic", "anthropic", "@anthropic-ai/sdk"),
    ("bedrock-mantle", "openai", "openai"),
    ("google", "gemini", "@google/genai"),
    ("litellm", "litellm", "openai"),
    ("ollama", "ollama", "openai"),
    ("openai", "openai", "openai"),
];
/// The library builds this file as its example `exported`.
const RUST_MAIN: &str = include_str!("../../../strands-rs/examples/exported/main.rs");

/// Also gives the notes for the user.
pub(super) fn project(mut bundle: Bundle, language: Language, slug: &str) -> Result<(Files, Vec<String>)> {
    let profile = Value::from(bundle.profile.clone());
    let (usage, ignored, mut own) = match language {
        Language::TypeScript => {
            (include_str!("templates/typescript.md"), "dist/\nnode_modules/\n", typescript(&profile, slug))
        }
        Language::Python => {
            (include_str!("templates/python.md"), ".venv/\n__pycache__/\n", python(&profile, slug)?)
        }
        Language::Rust => (include_str!("templates/rust.md"), "target/\n", rust(&profile, slug)),
    };
    if let Some(script) = language.script() {
        own.push((script.pick("agent/agent.ts", "agent/agent.py"), entry_point(&mut bundle, script)));
    }
    let about = [&profile["name"], &profile["description"]].into_iter().filter_map(Value::as_str);
    let about: String =
        about.filter(|text| !text.is_empty()).map(|text| format!("{}\n\n", plain(text))).collect();
    own.push(("README.md", format!("# {about}{usage}")));
    own.push((".gitignore", format!(".agent/\n.env\n{ignored}")));
    own.push((".env.example", variables(&profile).iter().map(|name| format!("{name}=\n")).collect()));
    own.into_iter().try_for_each(|(name, text)| bundle.files.add_text(name, text))?;
    Ok((bundle.files, bundle.notes))
}

fn entry_point(bundle: &mut Bundle, script: Script) -> String {
    let (options, left_out) = options::from_profile(&bundle.profile, script);
    let note = |key| format!("It leaves out `{key}`, which Strands' {} harness lacks.", script.language());
    bundle.notes.extend(left_out.into_iter().map(note));

    // The loader makes one option of a field and its modules, so it gets both.
    let loaded = options::loaded_options(&bundle.profile, script);
    let is_for_loader = |field: &str| {
        let option =
            options::MODULE_FIELDS.iter().find(|(name, _)| *name == field).map_or(field, |(_, it)| it);
        field == "agentConfigModules" || loaded.contains(&options::option_name(option, script))
    };
    let modules: Map<_, _> =
        bundle.profile.clone().into_iter().filter(|(field, _)| is_for_loader(field)).collect();
    let in_project = |text: &str| bundle.paths.get(text).cloned();
    Renderer::new(script, &in_project, true).file(&options, &modules.into(), &loaded)
}

fn typescript(profile: &Value, slug: &str) -> Vec<(&'static str, String)> {
    let mut dependencies = json!({"@strands-agents/harness": "latest", "@strands-agents/sdk": "^1.19.0"});
    let cedar = has_cedar(profile).then_some("@cedar-policy/cedar-wasm");
    for package in packages(profile).map(|(_, _, package)| package).chain(cedar) {
        // The SDK's own range for it decides.
        dependencies[package] = "*".into();
    }
    for package in module_dependencies(profile) {
        let (name, version) =
            package.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((&package, "*"));
        dependencies[name] = version.into();
    }
    let declared = profile["dependencies"]["typescript"].as_object().into_iter().flatten();
    declared.for_each(|(name, version)| dependencies[name] = version.clone());
    let package = json!({
        "name": slug,
        "version": "0.1.0",
        "private": true,
        "type": "module",
        "exports": "./dist/agent/agent.js",
        "scripts": {"build": "node build.mjs", "check": "tsc --noEmit"},
        "dependencies": dependencies,
        "devDependencies": {"@types/node": ">=20", "tsx": "^4.19.0", "typescript": ">=5.8"},
    });
    vec![
        ("package.json", format!("{package:#}\n")),
        ("tsconfig.json", include_str!("templates/tsconfig.json").into()),
        ("build.mjs", include_str!("templates/build.mjs").into()),
    ]
}

fn python(profile: &Value, slug: &str) -> Result<Vec<(&'static str, String)>> {
    let extras: BTreeSet<_> = packages(profile).map(|(_, extra, _)| extra).collect();
    let extras =
        if extras.is_empty() { String::new() } else { format!("[{}]", Vec::from_iter(extras).join(",")) };
    let mut requirements = vec![format!("strands-harness{extras}>=0.3.2")];
    requirements.extend(has_cedar(profile).then(|| "strands-agents[cedar]".to_owned()));
    requirements.extend(strings(&profile["dependencies"]["python"]).map(str::to_owned));
    requirements.extend(module_dependencies(profile));
    // In a requirements file, these would be options for pip.
    if let Some(odd) =
        requirements.iter().find(|it| it.contains(char::is_control) || it.trim().starts_with('-'))
    {
        return Err(Error::new(format!("{odd:?} is not a Python requirement")).hint("correct `dependencies`"));
    }
    let pyproject = include_str!("templates/pyproject.toml.in").replace("{name}", slug);
    Ok(vec![
        ("requirements.txt", requirements.join("\n") + "\n"),
        ("pyproject.toml", pyproject),
        ("agent/__init__.py", String::new()),
    ])
}

fn rust(profile: &Value, slug: &str) -> Vec<(&'static str, String)> {
    vec![
        ("Cargo.toml", include_str!("templates/Cargo.toml.in").replace("{name}", slug)),
        ("src/main.rs", RUST_MAIN.into()),
        ("src/profile.json", format!("{profile:#}\n")),
    ]
}

fn providers(profile: &Value) -> impl Iterator<Item = &str> {
    let models = [&profile["model"], &profile["builtinTools"]["web_fetch"]["model"]]
        .into_iter()
        .filter_map(Value::as_str);
    models.map(|model| {
        model.split_once('/').filter(|_| !model.starts_with("arn:")).map_or("bedrock", |(it, _)| it)
    })
}

fn packages(profile: &Value) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    providers(profile)
        .filter_map(|provider| PROVIDER_PACKAGES.into_iter().find(|(name, ..)| *name == provider))
}

fn module_dependencies(profile: &Value) -> BTreeSet<String> {
    let mut profile = profile.as_object().cloned().unwrap_or_default();
    let references = options::references(&mut profile).into_iter();
    references.filter_map(|reference| Some(reference["dependency"].as_str()?.to_owned())).collect()
}

fn has_cedar(profile: &Value) -> bool {
    strings(&profile["interventions"]).any(|policy| policy.ends_with(".cedar"))
}

/// The names of the variables that the agent reads.
fn variables(profile: &Value) -> BTreeSet<String> {
    let services = providers(profile).chain(profile["builtinTools"]["web_search"].as_str());
    let services: Vec<_> = services.map(|service| service.trim_end_matches("-mantle")).collect();
    let keys = API_KEYS
        .into_iter()
        .filter(|(service, _)| services.contains(service))
        .map(|(_, name)| name.to_owned());
    let servers = profile["mcpServers"].to_string();
    keys.chain(VARIABLE.captures_iter(&servers).map(|found| found[1].to_owned())).collect()
}

/// One string, or an array of them.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str)
}

/// Text as one line that Markdown shows as it is.
fn plain(text: &str) -> String {
    let escape = |c: char| {
        "\\`*_[]<>#|&~".contains(c).then_some('\\').into_iter().chain([if c.is_control() { ' ' } else { c }])
    };
    text.chars().flat_map(escape).collect()
}
