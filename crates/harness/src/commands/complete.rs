//! Completes a command's name and its arguments.

use std::path::Path;

use super::{API_KEYS, BUILTINS, Builtin, EXPORT_LANGUAGES, Spec, report};
use crate::SessionInfo;
use crate::permissions::PermissionMode;

/// One way to finish the word that is being typed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Completion {
    /// The byte of the line from which `text` replaces it.
    pub start: usize,
    /// The whole word, with its `/` or `$` if it names a command or a skill.
    pub text: String,
    /// The arguments of a command, such as `[on|off]`.
    pub arguments: String,
    /// What the command, skill or prompt does. Empty for an argument.
    pub help: String,
}

/// The completions of `line`, which ends at the cursor, best first.
///
/// `known` gives the values that take time to find and that the front end has already seen: the models for
/// [`Builtin::Model`], the ids for [`Builtin::Sessions`] and [`Builtin::Tasks`], and the rules for
/// [`Builtin::Permissions`].
pub fn complete(line: &str, info: &SessionInfo, known: impl Fn(Builtin) -> Vec<String>) -> Vec<Completion> {
    let Some((head, word)) = line.rsplit_once(char::is_whitespace) else { return names(line, info) };
    let mut before = head.split_whitespace();
    let Some(spec) = before.next().and_then(|name| Spec::named(name.strip_prefix('/')?)) else {
        return Vec::new();
    };
    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>();
    let settings = || report::settings_of(&info.setup);
    use Builtin::*;
    let values = match (spec.builtin, before.collect::<Vec<_>>().as_slice()) {
        (Plan | Approve | Cache | Eviction | Summarize, []) | (Tasks, ["wait"]) => words(&["on", "off"]),
        (Model | Sessions, []) | (Tasks, ["cancel"]) | (Permissions, ["revoke"]) => known(spec.builtin),
        (Effort, []) => info.efforts.iter().map(ToString::to_string).collect(),
        (Tasks, []) => words(&["cancel", "wait"]),
        (Voice, []) => words(&["on", "off", "status"]),
        (Session, []) => words(&["clear"]),
        (Rewind, []) => words(&["last", "undo"]),
        (Rewind, [_]) => words(&["--force"]),
        (Memory, []) => words(&["search", "forget"]),
        (Permissions, []) => words(&["mode", "allow", "revoke"]),
        (Permissions, ["mode"]) => words(&PermissionMode::ALL.map(PermissionMode::name)),
        (Permissions, ["allow"]) => info.tools.iter().map(|tool| tool.name.clone()).collect(),
        (ApiKey, []) => words(&API_KEYS.map(|(service, _)| service)),
        (Export, []) => EXPORT_LANGUAGES.map(str::to_lowercase).into(),
        (Settings, []) => settings().into_iter().map(|(name, _)| name).collect(),
        (Settings, [name]) if settings().get(*name).is_some_and(|value| value.is_boolean()) => {
            words(&["on", "off"])
        }
        (Read | Files, []) => paths(&info.setup.host.workspace, word),
        _ => Vec::new(),
    };
    let start = line.len() - word.len();
    let completion = |text| Completion { start, text, arguments: String::new(), help: String::new() };
    best_first(values.into_iter().filter_map(|value| Some((rank(&value, word)?, completion(value)))))
}

/// Built-ins, then skills, then MCP prompts.
fn names(word: &str, info: &SessionInfo) -> Vec<Completion> {
    let Some(typed) = word.strip_prefix(['/', '$']) else { return Vec::new() };
    let slash = word.starts_with('/');
    let completion = |text, arguments: &str, help: &str| Completion {
        start: 0,
        text,
        arguments: arguments.into(),
        help: help.into(),
    };
    let builtins = BUILTINS.iter().filter(|spec| slash && spec.fits(&info.setup)).filter_map(|spec| {
        let rank = spec.names().filter_map(|name| rank(name, typed)).min()?;
        Some((rank, completion(format!("/{}", spec.name), spec.arguments, spec.help)))
    });
    let skills = info.skills.iter().filter_map(|skill| {
        let sigil = if slash && Spec::named(&skill.name).is_none() { '/' } else { '$' };
        let text = format!("{sigil}{}", skill.name);
        Some((rank(&skill.name, typed)?, completion(text, "[request]", &skill.description)))
    });
    let prompts = info.mcp.servers.iter().flat_map(|server| &server.prompts).filter(|_| slash);
    let prompts = prompts.filter_map(|prompt| {
        let found = completion(prompt.command.clone(), &prompt.arguments, &prompt.description);
        Some((rank(prompt.command.trim_start_matches('/'), typed)?, found))
    });
    best_first(builtins.chain(skills).chain(prompts))
}

/// 0 for the same word, 1 for one that starts with `typed`, and 2 for one that holds it.
fn rank(candidate: &str, typed: &str) -> Option<u8> {
    match candidate.to_lowercase().find(&typed.to_lowercase())? {
        0 => Some(u8::from(candidate.len() > typed.len())),
        _ => Some(2),
    }
}

fn best_first(ranked: impl Iterator<Item = (u8, Completion)>) -> Vec<Completion> {
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, completion)| completion).collect()
}

/// The entries of the directory that `word` has reached.
fn paths(workspace: &Path, word: &str) -> Vec<String> {
    let directory = &word[..word.rfind('/').map_or(0, |slash| slash + 1)];
    let entries = super::attach::entries(&workspace.join(directory), 1).0;
    entries.into_iter().map(|(_, name)| format!("{directory}{name}")).collect()
}
