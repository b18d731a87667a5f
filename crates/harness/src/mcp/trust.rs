//! A project's MCP files can run commands, so they count only once the user has agreed to their exact bytes.
//!
//! Invariant: each file is read once, and the bytes that are fingerprinted are those that are shown and used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use strands_http::sha256_hex;

use super::sources::{USER_FILES, servers_in};
use crate::config::document;
use crate::trust::TrustFile;
use crate::{Result, Setup};

/// Under the workspace, from the weakest to the strongest.
pub(super) const PROJECT_FILES: [&str; 5] = [
    ".mcp.json",
    ".kiro/settings/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
    ".strands/mcp.json",
];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A workspace's own MCP files as they were at one moment.
pub struct Project {
    workspace: PathBuf,
    store: TrustFile,
    fingerprint: String,
    pub(super) trusted: bool,
    /// Without those that are read anyway, as the user's own or because they were named.
    pub(super) files: Vec<ProjectFile>,
}

pub(super) struct ProjectFile {
    pub(super) path: PathBuf,
    pub(super) document: Result<Value>,
}

impl Project {
    /// The project, if a front end should ask about it before it starts a session.
    pub fn awaiting_trust(setup: &Setup) -> Option<Self> {
        setup.discovers_mcp().then(|| Self::inspect(setup)).filter(Self::needs_trust)
    }

    /// Reads the files. Nothing in them is run.
    pub fn inspect(setup: &Setup) -> Self {
        let (workspace, home) = (setup.project().clone(), &setup.host.home);
        let is_read_anyway = |path: &Path| {
            let real = path.canonicalize().ok();
            let mut others = USER_FILES.iter().map(|name| home.join(name)).chain(setup.mcp_files());
            real.is_some() && others.any(|other| other.canonicalize().ok() == real)
        };
        let (mut files, mut digests) = (Vec::new(), BTreeMap::new());
        for path in PROJECT_FILES.map(|name| workspace.join(name)) {
            let Some(bytes) = document::read_bytes(&path, MAX_FILE_BYTES).transpose() else { continue };
            let document = bytes.and_then(|bytes| {
                digests.insert(path.to_string_lossy().into_owned(), sha256_hex(&bytes));
                document::from_text(&document::decode(&bytes, &path)?, &path)
            });
            if !is_read_anyway(&path) {
                files.push(ProjectFile { path, document });
            }
        }
        let digests: Vec<_> =
            digests.iter().map(|(path, digest)| json!({ "path": path, "digest": digest })).collect();
        let key = workspace.to_string_lossy();
        let fingerprint = sha256_hex(json!({ "workspace": key, "files": digests }).to_string().as_bytes());
        let store = TrustFile::new(&setup.host, "trusted-workspaces.json");
        let trusted = !files.is_empty() && store.holds(&workspace, &fingerprint);
        Self { workspace, store, fingerprint, trusted, files }
    }

    /// Whether the files define servers that the user has not agreed to.
    pub fn needs_trust(&self) -> bool {
        !self.trusted && self.servers().next().is_some()
    }

    /// Each server's whole definition, under its file. The project wrote it, so escape it before display.
    pub fn describe(&self) -> String {
        let describe = |(path, servers): (&Path, serde_json::Map<_, _>)| {
            let lines = servers.iter().map(|(name, server)| format!("  {}: {server}\n", json!(name)));
            format!("{}\n{}", path.display(), lines.collect::<String>())
        };
        self.servers().map(describe).collect()
    }

    /// Records that the user agrees to the files as they were inspected.
    pub fn trust(&self) -> Result<()> {
        self.store.record(&self.workspace, Some(&self.fingerprint))
    }

    /// Withdraws any agreement for this workspace.
    pub fn revoke(&self) -> Result<()> {
        self.store.record(&self.workspace, None)
    }

    fn servers(&self) -> impl Iterator<Item = (&Path, serde_json::Map<String, Value>)> {
        self.files.iter().filter_map(|file| {
            let servers = servers_in(file.document.as_ref().ok()?, &file.path, &self.workspace).ok()?;
            (!servers.is_empty()).then_some((file.path.as_path(), servers))
        })
    }
}
