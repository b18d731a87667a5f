//! The rules that a person is offered for "always".

use std::collections::BTreeSet;

use strands_core::Access;
use strands_core::text::single_quoted;
use url::Url;

use super::command::{PlainWord, plain_commands};
use super::judge::{Judge, Verdict, allows_command};
use super::path::GLOB_CHARACTERS;
use super::rule::OUTSIDE_SANDBOX;
use super::site::host;

/// Programs whose first word says what they do.
const WITH_SUBCOMMANDS: &[&str] =
    &["cargo", "dotnet", "git", "go", "gradle", "just", "make", "mvn", "npm", "pip", "pnpm", "ruff", "yarn"];
/// Subcommands that leave it to the next word.
const OPEN_ENDED: &[&str] = &["run", "exec", "dlx", "x"];
/// Programs that do the same kind of thing whatever their arguments.
const SINGLE_PURPOSE: &[&str] =
    &["cat", "cd", "diff", "echo", "grep", "head", "ls", "mkdir", "pwd", "pytest", "tail", "wc", "which"];

/// Sets of rules that may let the call pass, narrowest first.
pub(super) fn candidates(judge: &Judge, tool: &str, access: &Access) -> Vec<Vec<String>> {
    let narrow = match access {
        Access::Command { script, .. } => {
            let leaves = !matches!(judge.verdict(tool, access, &[]), Verdict::Ask(_));
            command_rules(judge, script, leaves)
        }
        Access::ReadFile(path) => {
            let file = judge.places().sandbox.resolve(path).ok();
            let directory = file.as_ref().and_then(|file| file.parent()?.to_str());
            let directory =
                directory.filter(|directory| *directory != "/" && !directory.contains(GLOB_CHARACTERS));
            directory.map(|directory| vec![format!("{tool}({directory}/*)")])
        }
        Access::Web { url, .. } => {
            let url = Url::parse(url).ok().filter(|url| !host(url).contains('*'));
            url.map(|url| vec![format!("{tool}({}/*)", host(&url))])
        }
        _ => None,
    };
    narrow.into_iter().chain([vec![tool.to_owned()]]).collect()
}

/// A rule for each command of the script that has none yet. Outside the sandbox, for exactly that command.
fn command_rules(judge: &Judge, script: &str, leaves: bool) -> Option<Vec<String>> {
    let (commands, rules) = (plain_commands(script)?, judge.grants.in_force(&judge.allow));
    let rule = |words: &Vec<PlainWord>| match prefix_length(words) {
        _ if leaves => Some(format!("{OUTSIDE_SANDBOX}({})", quoted(words)?)),
        Some(length) => Some(format!("shell({} *)", quoted(&words[..length])?)),
        None => Some(format!("shell({})", quoted(words)?)),
    };
    let needed = commands.iter().filter(|words| !allows_command(&rules, words, leaves));
    Some(needed.map(rule).collect::<Option<BTreeSet<_>>>()?.into_iter().collect())
}

/// How many words name the action, if the rest are only its details.
fn prefix_length(words: &[PlainWord]) -> Option<usize> {
    let name = |at: usize| words.get(at)?.as_deref().filter(|word| word.starts_with(char::is_alphabetic));
    match name(0)? {
        program if SINGLE_PURPOSE.contains(&program) => Some(1),
        program if !WITH_SUBCOMMANDS.contains(&program) => None,
        _ if OPEN_ENDED.contains(&name(1)?) => name(2).map(|_| 3),
        _ => Some(2),
    }
}

fn quoted(words: &[PlainWord]) -> Option<String> {
    let is_bare = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:@%+,=".contains(c))
    };
    let quote = |word: &PlainWord| {
        word.as_deref().map(|word| if is_bare(word) { word.to_owned() } else { single_quoted(word) })
    };
    Some(words.iter().map(quote).collect::<Option<Vec<_>>>()?.join(" "))
}
