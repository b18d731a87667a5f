//! Text that an editor holds and has not saved. Checkpoints see only the disk, so it is saved there first.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use strands_core::Sandbox;

use super::some_of;
use crate::services::Services;
use crate::{Error, Result};

/// A larger file is taken to be open in no editor.
const MAX_BYTES: u64 = 8 << 20;

/// The workspace as it is saved, and as the front end's editor has it.
pub(crate) struct Buffers {
    disk: Arc<dyn Sandbox>,
    editor: Arc<dyn Sandbox>,
}

impl Buffers {
    /// `None` if the front end has no editor.
    pub(crate) fn of(services: &Services) -> Option<Self> {
        let layer = services.setup.parts.tool_sandbox.as_ref()?;
        let disk = services.sandbox.shared();
        Some(Self { editor: layer(disk.clone()), disk })
    }

    /// The editor's content for a file, if it is not what is saved.
    pub(super) async fn unsaved(&self, path: &Path) -> Option<Vec<u8>> {
        let saved = read(&*self.disk, path).await?;
        read(&*self.editor, path).await.filter(|buffer| *buffer != saved)
    }

    pub(super) async fn save(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        self.disk.write_file(path, content).await
    }

    /// Refuses to rewind over unsaved text. With `force` it is saved, so that an undo brings it back.
    pub(crate) async fn protect(&self, files: BTreeSet<PathBuf>, force: bool) -> Result<()> {
        let mut edited = Vec::new();
        for path in files {
            match self.unsaved(&path).await {
                Some(text) if force => {
                    self.save(&path, text).await.map_err(|error| Error::file("save", &path, error))?
                }
                Some(_) => edited.push(format!("`{}`", path.display())),
                None => {}
            }
        }
        if edited.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!("the editor has unsaved changes to {}", some_of(&edited)))
            .hint("add --force to overwrite them; --undo then brings them back"))
    }

    /// Gives the editor what a rewind has restored.
    pub(crate) async fn reload(&self, path: &Path) -> io::Result<()> {
        match read(&*self.disk, path).await {
            Some(content) => self.editor.write_file(path, content).await,
            None => Ok(()),
        }
    }
}

/// `None` for what no editor would hold: a link, or a file that is missing, hidden or too large.
async fn read(sandbox: &dyn Sandbox, path: &Path) -> Option<Vec<u8>> {
    if sandbox.workspace().join(path).is_symlink() {
        return None;
    }
    let mut file = sandbox.open(path).await.ok().filter(|file| file.size <= MAX_BYTES)?;
    let reading = move || {
        let mut bytes = Vec::new();
        file.reader.read_to_end(&mut bytes).map(|_| bytes)
    };
    tokio::task::spawn_blocking(reading).await.ok()?.ok()
}
