//! The changes that wait in Strands Shell: showing, applying and discarding them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use strands_core::text::{error_chain, spelled_out};
use strands_core::{Block, Event, lock};
use strands_sandbox::{ApplyError, Changes, Difference, Entry, ShellSandbox};
use strands_storage::checkpoint::{Comparison, Version};

use super::store::{Store, saved_head};
use super::{cannot_set_up, policy};
use crate::checkpoints::{FileDiff, MAX_DIFF_BYTES, Tracker, patch, some_of};
use crate::link::Link;
use crate::markup::reminder;
use crate::secrets::Secrets;
use crate::session::Session;
use crate::{Error, Result, Setup, Update};

const SOURCE: &str = "sandbox";
const NOTHING_WAITS: &str = "No changes wait to be applied.";

/// A session's shell, whose changes are saved as they are made.
pub(crate) struct Staging {
    pub(crate) sandbox: Arc<ShellSandbox>,
    store: Arc<Mutex<Store>>,
    /// What has been discarded since the model last heard.
    discarded: Arc<Mutex<Vec<PathBuf>>>,
}

/// The changes that wait in a saved session, which stays locked while this lives.
pub struct SavedChanges {
    setup: Setup,
    session: Arc<Session>,
    staging: Staging,
}

impl Staging {
    /// It has no changes until they are loaded.
    pub(super) fn new(setup: &Setup, session: Option<&Arc<Session>>) -> Result<Self> {
        Self::with(setup, Arc::new(Store::new(session).into()), Arc::default())
    }

    /// The same changes under another policy.
    pub(super) async fn under(&self, setup: &Setup) -> Result<Self> {
        let next = Self::with(setup, self.store.clone(), self.discarded.clone())?;
        next.sandbox.restore(self.sandbox.changes()).await.map_err(cannot_set_up)?;
        Ok(next)
    }

    fn with(setup: &Setup, store: Arc<Mutex<Store>>, discarded: Arc<Mutex<Vec<PathBuf>>>) -> Result<Self> {
        let sandbox = ShellSandbox::new(policy(setup)).map_err(cannot_set_up)?;
        for name in setup.options.pass_env.iter().map(|name| name.trim()).chain(["TZ"]) {
            let exported = setup.host.env.get(name).map_or(Ok(()), |value| sandbox.export(name, value));
            exported.map_err(|error| {
                Error::new(format!("cannot pass `{name}` to the shell: {error}")).hint("check --pass-env")
            })?;
        }
        let saver = store.clone();
        sandbox.observe(move |changes, step| lock(&saver).save(changes, step));
        Ok(Self { sandbox: sandbox.into(), store, discarded })
    }

    /// Goes on from a saved step.
    pub(crate) async fn load(&self, head: Option<u32>) -> Result<()> {
        let store = self.store.clone();
        let loaded =
            tokio::task::spawn_blocking(move || lock(&store).load(head)).await.map_err(Error::new)?;
        let changes = loaded.map_err(|(path, error)| {
            Error::file("read the unapplied changes in", &path, error)
                .hint("restore the file, or give them up with `strands apply --discard` for that session")
        })?;
        self.sandbox.restore(changes).await.map_err(cannot_set_up)
    }

    /// Goes on from another session's changes.
    pub(crate) async fn inherit(&self, changes: Changes) -> Result<()> {
        if !changes.is_empty() {
            lock(&self.store).save(&changes, None).map_err(Error::new)?;
            self.sandbox.restore(changes).await.map_err(cannot_set_up)?;
        }
        Ok(())
    }

    /// Prepares for a turn, and gives what the model must be told.
    pub(crate) async fn begin_turn(&self) -> Result<Option<Block>> {
        self.sandbox.refresh().await.map_err(cannot_set_up)?;
        let discarded = std::mem::take(&mut *lock(&self.discarded));
        let news = || format!("The user discarded your changes to {}.", named(&discarded));
        Ok((!discarded.is_empty()).then(|| reminder(SOURCE, &news())))
    }

    /// What to tell a person who can type slash commands, if anything waits.
    pub(crate) fn notice(&self) -> Option<String> {
        let count = self.sandbox.changes().paths().len();
        (count > 0).then(|| {
            let risk =
                if lock(&self.store).is_off() { ". Sessions are off, so leaving loses them" } else { "" };
            format!(
                "changes to {} wait in the sandbox: /diff shows them, then /apply or /discard{risk}",
                paths(count)
            )
        })
    }

    pub(crate) async fn diff(&self, secrets: Arc<Secrets>) -> Result<Vec<FileDiff>> {
        let show = move |it: Difference| FileDiff { patch: describe(&it, &secrets), path: it.path };
        self.sandbox.review(show).await.map_err(Error::new)
    }

    /// Writes the changes at `only`, or all, within a checkpoint so that a rewind takes them back.
    pub(crate) async fn apply(
        &self,
        only: Vec<PathBuf>,
        force: bool,
        setup: &Setup,
        checkpoints: Option<&Tracker>,
    ) -> Result<String> {
        if self.sandbox.changes().is_empty() && only.is_empty() {
            return Ok(NOTHING_WAITS.into());
        }
        if setup.is_read_only() {
            return Err(Error::new("nothing is applied in plan mode, or with --sandbox read-only")
                .hint("leave that mode first"));
        }
        let applying = self.sandbox.apply(only, force);
        let written = match checkpoints {
            Some(checkpoints) => checkpoints.within_checkpoint(setup, applying).await,
            None => applying.await,
        };
        let written = written.map_err(|error| match &error {
            ApplyError::Conflicts(paths) => {
                Error::new(format!("nothing was applied: {} changed on the host too", named(paths)))
                    .hint("discard the changes to those paths, or apply with --force to overwrite them")
            }
            ApplyError::Refused { .. } => Error::new(format!("nothing was applied: {}", error_chain(&error)))
                .hint("discard the change to that path, or give the --allow-write that it was made with"),
            ApplyError::Failed { .. } => {
                Error::new(error_chain(&error)).hint("put that right, then apply again to write the rest")
            }
            ApplyError::Other(_) => Error::new(&error).hint("the diff shows what waits"),
        })?;
        Ok(if written.is_empty() {
            "The host already has these changes.".into()
        } else {
            list("Applied", &written)
        })
    }

    pub(crate) async fn discard(&self, only: Vec<PathBuf>) -> Result<String> {
        if self.sandbox.changes().is_empty() && only.is_empty() {
            return Ok(NOTHING_WAITS.into());
        }
        let discarded = self.sandbox.discard(only).await;
        let discarded = discarded.map_err(|error| Error::new(error).hint("the diff shows what waits"))?;
        let text = list("Discarded", &discarded);
        lock(&self.discarded).extend(discarded);
        Ok(text)
    }
}

impl SavedChanges {
    /// Those of the session that `setup` names, or else of the workspace's latest one.
    pub fn open(setup: &Setup) -> Result<Self> {
        let off = Error::new("sessions are off, so no changes are saved").hint("add --session on");
        let session = Session::open_saved(setup)?.ok_or(off)?;
        Ok(Self { setup: setup.clone(), staging: Staging::new(setup, Some(&session))?, session })
    }

    /// How the saved changes differ from the host, file by file.
    pub async fn diff(&self) -> Result<Vec<FileDiff>> {
        self.load().await?;
        self.staging.diff(Secrets::new(&self.setup).into()).await
    }

    /// Writes the changes at and below `only`, or all, and says what it did. Warnings go to `warn`.
    pub async fn apply(&self, only: Vec<PathBuf>, force: bool, warn: impl Fn(&str)) -> Result<String> {
        self.load().await?;
        let (link, mut updates) = Link::open(Secrets::new(&self.setup));
        let checkpoints = Tracker::new(self.session.clone(), link);
        let applied = self.staging.apply(only, force, &self.setup, Some(&checkpoints)).await;
        while let Ok(update) = updates.try_recv() {
            if let Update::Event(Event::Warning { text } | Event::Notice { text }) = update {
                warn(&text);
            }
        }
        applied
    }

    /// Forgets the changes at and below `only`, or all even if they cannot be read, and says what it did.
    pub async fn discard(&self, only: Vec<PathBuf>) -> Result<String> {
        match self.load().await {
            Ok(()) => self.staging.discard(only).await,
            Err(_) if only.is_empty() => {
                lock(&self.staging.store).save(&Changes::default(), None).map_err(Error::new)?;
                Ok("Discarded the changes, which could not be read.".into())
            }
            Err(error) => Err(error),
        }
    }

    async fn load(&self) -> Result<()> {
        self.staging.load(saved_head(&self.session.load()?)).await
    }
}

/// A unified diff, after lines for whatever that does not show.
fn describe(Difference { path, host, sandbox, conflicts }: &Difference, secrets: &Secrets) -> String {
    let mode = |entry: &Entry| match *entry {
        Entry::Absent => None,
        Entry::Directory { mode } => Some(0o040_000 | mode),
        Entry::Link { .. } => Some(0o120_000),
        Entry::File { mode, .. } | Entry::Opaque { mode, .. } => Some(0o100_000 | mode),
    };
    let version = |entry: &Entry| match entry {
        Entry::Absent | Entry::Directory { .. } => Version::Absent,
        Entry::Link { target } => Version::Bytes(target.clone()),
        Entry::File { content, .. } if content.len() as u64 <= MAX_DIFF_BYTES => {
            Version::Bytes(content.to_vec())
        }
        Entry::File { .. } | Entry::Opaque { .. } => Version::Unknown,
    };
    let name = shown(path);
    let mut text = format!("diff --git a/{name} b/{name}\n");
    let kind = |entry: &Entry| if entry.is_directory() { "directory" } else { "file" };
    text += &match (mode(host), mode(sandbox)) {
        (None, Some(new)) => format!("new {} mode {new:06o}\n", kind(sandbox)),
        (Some(old), None) => format!("deleted {} mode {old:06o}\n", kind(host)),
        (Some(old), Some(new)) if old != new => format!("old mode {old:06o}\nnew mode {new:06o}\n"),
        _ => String::new(),
    };
    if *conflicts {
        text += "conflict: it has changed on the host too\n";
    }
    match (version(host), version(sandbox)) {
        (Version::Absent, Version::Absent) => text,
        (Version::Bytes(before), Version::Bytes(now)) if before == now => text,
        (before, now) => text + &patch(&Comparison { path: name.into(), before, now, modes: None }, secrets),
    }
}

/// A name's line breaks must not pass for lines of a diff or a list.
fn shown(path: &std::path::Path) -> String {
    let name = if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy() };
    spelled_out(&name).replace('\n', "\\n")
}

fn named(paths: &[PathBuf]) -> String {
    some_of(&paths.iter().map(|path| format!("`{}`", shown(path))).collect::<Vec<_>>())
}

fn list(verb: &str, changed: &[PathBuf]) -> String {
    format!("{verb} the changes to {}: {}.", paths(changed.len()), named(changed))
}

fn paths(count: usize) -> String {
    format!("{count} {}", if count == 1 { "path" } else { "paths" })
}
