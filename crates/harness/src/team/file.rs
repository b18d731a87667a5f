//! The file that declares a graph, swarm or workflow, in YAML, JSON or TOML.

use std::path::{Path, PathBuf};

use strands_core::HintedError;
use strands_multiagent::{Declaration, Team};

use crate::config::document;
use crate::{Error, Result};

const MAX_BYTES: u64 = 4 << 20;

/// A checked file that declares a team.
#[derive(Debug)]
pub struct TeamFile {
    path: PathBuf,
    pub(super) root: Declaration,
    /// The team with nodes that do nothing.
    outline: Team,
}

impl TeamFile {
    /// Reads and checks a file: JSON or TOML if its name ends so, and otherwise YAML.
    pub fn load(path: &Path) -> Result<Self> {
        let text = document::read_text(path, MAX_BYTES)?;
        let text =
            text.ok_or_else(|| Error::file("read", path, "there is no such file").hint("check the path"))?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let parsed = match extension.to_str() {
            Some("json" | "jsonc" | "toml") => document::from_text(&text, path),
            // `when: YES` and `id: no` are words.
            _ => document::yaml(&text, serde_saphyr::options! { strict_booleans: true })
                .map_err(|cause| Error::file("parse", path, cause)),
        };
        let value = parsed.map_err(|error| error.hint("correct the file's syntax"))?;
        let (root, outline) = Declaration::read(&value).map_err(|error| unusable(path, error))?;
        Ok(Self { path: path.to_owned(), root, outline })
    }

    /// The team as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.outline.to_mermaid()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn default_task(&self) -> Option<&str> {
        self.root.default_task()
    }
}

pub(super) fn unusable(path: &Path, error: HintedError) -> Error {
    let hint = error.hint.unwrap_or("correct the file; `strands run --help` shows its form".into());
    Error::file("use", path, error.message).hint(hint)
}
