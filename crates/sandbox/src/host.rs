//! The [`Sandbox`] of the machine that the agent runs on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use strands_core::sandbox::{Command, Exit, OpenFile, OutputSink, Sandbox};

use crate::files;
use crate::launcher::Launcher;
use crate::policy::{Enforcement, Mode, Policy};

/// Runs commands and file operations on this machine, within a [`Policy`].
pub struct HostSandbox {
    policy: Policy,
    launcher: Mutex<Option<Arc<Launcher>>>,
}

impl HostSandbox {
    /// Checks the policy. No process starts yet.
    pub fn new(mut policy: Policy) -> io::Result<Self> {
        policy.workspace = policy.workspace.canonicalize()?;
        Ok(Self { policy, launcher: Mutex::default() })
    }

    /// Starts the launcher ahead of the first command.
    pub fn warm_up(&self) {
        let _ = self.launcher();
    }

    /// How commands are confined here.
    pub async fn enforcement(&self) -> Enforcement {
        Enforcement::None
    }

    fn launcher(&self) -> io::Result<Arc<Launcher>> {
        let mut slot = self.launcher.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(launcher) if launcher.is_alive() => Ok(launcher.clone()),
            _ => Ok(slot.insert(Arc::new(Launcher::plain(&self.policy, &[])?)).clone()),
        }
    }
}

#[async_trait]
impl Sandbox for HostSandbox {
    fn workspace(&self) -> &Path {
        &self.policy.workspace
    }

    fn confinement(&self) -> Option<String> {
        None
    }

    async fn execute(&self, command: Command<'_>, sink: OutputSink<'_>) -> io::Result<Exit> {
        if self.policy.mode != Mode::Off && !command.unconfined {
            let message = "commands cannot be confined here; pass `--sandbox off` to run them unconfined";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        self.launcher()?.run(&command, sink).await
    }

    async fn open(&self, path: &Path) -> io::Result<OpenFile> {
        let (file, metadata) = files::open(&self.resolve(path)?)?;
        Ok(OpenFile { size: metadata.len(), reader: Box::new(file) })
    }

    async fn write_file(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        files::write(&self.resolve(path)?, &content, |_| Ok(()))
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        files::resolve(&self.policy.workspace.join(path))
    }
}
