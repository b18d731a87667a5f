//! Refuses an export that would carry a credential away.

use regex::Captures;
use serde_json::{Map, Value};
use strands_harness::secrets::{Secrets, holds_token, redact};
use strands_harness::{Error, Result, Setup};

use crate::archive::Files;
use crate::source::render::VARIABLE;

pub(super) fn check_servers(servers: &Map<String, Value>) -> Result<()> {
    for (name, server) in servers {
        for (field, value) in server.as_object().into_iter().flatten() {
            // Of a reference, only its default is written out. One in a URL must not excuse a password there.
            let written = |found: &Captures<'_>| {
                let kept = found.get(2).or(found.get(0).filter(|_| field != "url"));
                kept.map_or("", |text| text.as_str()).to_owned()
            };
            let plain = serde_json::from_str(&VARIABLE.replace_all(&value.to_string(), written));
            if redact(field, &mut plain.unwrap_or_else(|_| value.clone()), &Secrets::default()) {
                return Err(Error::new(format!(
                    "cannot export: `{field}` of the MCP server `{name}` holds a secret"
                ))
                .hint("put it in a variable, and write ${NAME} in its place"));
            }
        }
    }
    Ok(())
}

/// Looks for the secrets in this run's variables, for tokens and for private keys.
pub(super) fn check_files(files: &Files, setup: &Setup) -> Result<()> {
    let known = Secrets::new(setup);
    for (name, content) in files.iter() {
        let text = String::from_utf8_lossy(content);
        let is_key = |line: &str| line.trim().starts_with("-----BEGIN") && line.contains("PRIVATE KEY");
        let holds_secret =
            |text: &str| known.mask(text) != text || holds_token(text) || text.lines().any(is_key);
        if holds_secret(&text) {
            let line = text.lines().position(holds_secret).map(|index| format!(" on line {}", index + 1));
            let line = line.unwrap_or_default();
            return Err(Error::new(format!("cannot export: `{name}` would hold a secret{line}"))
                .hint("take it out, and read it from a variable instead"));
        }
    }
    Ok(())
}
