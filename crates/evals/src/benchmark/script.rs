//! Writing scripts, and reading what programs print.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use strands_core::text::single_quoted;

use crate::{Error, Result};

/// Runs a program of the host's to its end, and gives what it printed. `purpose` completes "cannot".
pub(super) async fn finish(command: &mut tokio::process::Command, purpose: &str) -> Result<String> {
    let failed = |cause: &str| Error::new(format!("cannot {purpose}: {cause}"));
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output =
        output.map_err(|error| failed(&format!("{}: {error}", command.as_std().get_program().display())))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(failed(&ending(&String::from_utf8_lossy(&output.stderr)))),
    }
}

/// The lines of a script that export these variables.
pub(super) fn exports(env: &BTreeMap<String, String>) -> String {
    env.iter()
        .map(|(name, value)| format!("export {}\n", single_quoted(&format!("{name}={value}"))))
        .collect()
}

/// The end of an output on one line, which is where its cause usually is.
pub(super) fn ending(output: &str) -> String {
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(400))..];
    end.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Replaces `$NAME`, `${NAME}` and `${NAME:-default}`.
pub(super) fn expand<'a>(text: &str, value_of: &dyn Fn(&str) -> Option<&'a str>) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z0-9_]+)(?::-([^}]*))?\})")
            .expect("the pattern is valid")
    });
    let replace = |found: &Captures| {
        let part = |index| found.get(index).map(|part| part.as_str());
        part(1).or(part(2)).and_then(value_of).or(part(3)).unwrap_or_default().to_owned()
    };
    REFERENCE.replace_all(text, replace).into_owned()
}
