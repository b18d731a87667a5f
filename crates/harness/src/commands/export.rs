//! `/export`. The program supplies the work, so that the harness needs no parser of other languages.

use std::path::Path;
use std::sync::Arc;

use super::query::{blocking, unquoted};
use super::{Panel, Response, split_word};
use crate::{Error, Result, SessionInfo, Setup};

/// Writes a setup's agent as a project, in a language and to a path if they were given, and reports on it.
pub type Exporter = Arc<dyn Fn(&Setup, Option<&str>, Option<&Path>) -> Result<String> + Send + Sync>;

/// The languages that `/export` takes, in any case.
pub const EXPORT_LANGUAGES: [&str; 3] = ["TypeScript", "Python", "Rust"];

pub(crate) async fn export(info: &SessionInfo, arguments: &str) -> Result<Response> {
    let (setup, arguments) = (info.setup.clone(), arguments.to_owned());
    let exporter = setup.parts.exporter.clone().ok_or(Error::new("this agent cannot be exported"))?;
    // An agent that came from a project has a language already.
    if arguments.is_empty() && setup.parts.source.is_none() {
        let lines = EXPORT_LANGUAGES.map(|language| format!("/export {}", language.to_lowercase()));
        return Ok(Response::panel(format!("Choose a language: {}", lines.join(", ")), Panel::Export));
    }
    blocking(move || {
        let (language, path) = split_word(&arguments);
        let [language, path] =
            [language, unquoted(path)].map(|word| Some(word).filter(|word| !word.is_empty()));
        exporter(&setup, language, path.map(Path::new)).map(Response::text)
    })
    .await
}
