//! A session's turns with their changes: listing them, comparing them, and taking them back.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use strands_core::{AgentError, Message};
use strands_storage::checkpoint::{self, CheckpointId, Checkpoints, Comparison, Overwrite, Version};

use super::{NOTE_PREFIX, Note, describe, some_of};
use crate::sandbox::paths_staged_in;
use crate::secrets::Secrets;
use crate::session::{History, Point, Session, Turn};
use crate::{Error, Result, Setup, diff};

const HALF_DONE: &str = "the rewind is half done; --undo takes it back";
const LIST_FLAG: &str = "--list shows the turns";
pub(crate) const MAX_DIFF_BYTES: u64 = 1 << 20;
/// After this long on one file, the diff stays correct but stops being minimal.
const DIFF_PATIENCE: Duration = Duration::from_millis(200);

/// The turns of one open session. Every method blocks.
pub struct Timeline {
    session: Arc<Session>,
    store: Checkpoints,
    secrets: Secrets,
    /// A checkpoint that has only just begun, and so holds nothing yet.
    open: Option<CheckpointId>,
}

/// Where a rewind goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// To just before the last turn.
    LastTurn,
    /// To just before the turn with this number.
    Turn(usize),
    /// To just before the latest rewind, if no turn has followed it.
    Undo,
}

/// A turn, as a person picks one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TurnSummary {
    /// From 1.
    pub number: usize,
    /// The start of the request. Empty if results of background tasks started the turn.
    pub prompt: String,
    /// RFC 3339.
    pub started_at: String,
    /// What it changed, relative to the workspace. `None` if its checkpoint is missing.
    pub files: Option<Vec<PathBuf>>,
}

/// How one file now differs from what it was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileDiff {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// A unified diff with secrets masked, or one line if a side is binary or over 1 MiB.
    pub patch: String,
}

impl FileDiff {
    /// The patch [for a person to judge](diff::readable).
    pub fn readable(&self) -> String {
        diff::readable(&self.patch)
    }
}

/// What a rewind did.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rewound {
    /// The number and prompt of the first turn that was taken back. `None` after an undo.
    pub turn: Option<(usize, String)>,
    /// The files that were restored or removed, relative to the workspace.
    pub files: Vec<PathBuf>,
    /// What was changed and stays so, each with its reason, ready to show.
    pub left_out: Vec<String>,
}

/// What the journal keeps with a rewind that can be undone.
#[derive(Serialize, Deserialize)]
struct RewindNote {
    checkpoint: Option<CheckpointId>,
}

/// The checkpoints of some turns, oldest first.
#[derive(Default)]
struct Saved {
    ids: Vec<CheckpointId>,
    /// Those that have no checkpoint although they may have changed files.
    missing: Vec<String>,
    outside: Vec<String>,
    /// What they changed in the shell sandbox, which goes back with the journal.
    staged: BTreeSet<PathBuf>,
}

/// Where a rewind goes, the first turn that it takes back, and the checkpoints on the way.
type Destination = (Point, Option<(usize, String)>, Saved);

impl Timeline {
    /// The timeline of the session that `setup` names, or else of the workspace's latest one.
    pub fn open(setup: &Setup) -> Result<Self> {
        Self::of(setup, Session::open_saved(setup)?, None)
    }

    pub(crate) fn of(
        setup: &Setup,
        session: Option<Arc<Session>>,
        open: Option<CheckpointId>,
    ) -> Result<Self> {
        let session = session.ok_or_else(sessions_are_off)?;
        Ok(Self { session, store: super::store(setup)?, secrets: Secrets::new(setup), open })
    }

    /// Whether a rewind that failed with `error` took the conversation back all the same.
    pub(crate) fn is_half_done(error: &Error) -> bool {
        error.hint.as_deref() == Some(HALF_DONE)
    }

    /// `error` with advice for someone who types slash commands.
    pub(crate) fn for_chat(error: Error) -> Error {
        if error.hint.as_deref() == Some(LIST_FLAG) { error.hint("/rewind lists the turns") } else { error }
    }

    /// The session's id.
    pub fn session_id(&self) -> &str {
        self.session.id()
    }

    /// The turns, oldest first.
    pub fn turns(&self) -> Result<Vec<TurnSummary>> {
        let turns = self.history()?.turns;
        let mut changed =
            self.changed(&turns.iter().flat_map(checkpoint_ids).collect::<Vec<_>>())?.into_iter();
        let summarize = |(index, turn): (usize, Turn)| {
            let lists: Vec<_> = changed.by_ref().take(checkpoint_ids(&turn).count()).collect();
            let saved = !notes(&turn).any(|note| matches!(note, Note::Unsaved));
            let files = lists.into_iter().collect::<Option<Vec<_>>>().filter(|_| saved).map(|lists| {
                let mut files = lists.concat();
                files.extend(paths_staged_in(&turn));
                files.sort_unstable();
                files.dedup();
                files
            });
            TurnSummary { number: index + 1, prompt: turn.prompt, started_at: turn.started_at, files }
        };
        Ok(turns.into_iter().enumerate().map(summarize).collect())
    }

    /// How the files that turns changed now differ from what they were before `turn`, or before the session.
    /// Turns whose checkpoints are missing are passed over.
    pub fn diff(&self, turn: Option<usize>) -> Result<Vec<FileDiff>> {
        Ok(self
            .compare(turn)?
            .into_iter()
            .map(|file| FileDiff { patch: patch(&file, &self.secrets), path: file.path })
            .collect())
    }

    /// What [`Self::diff`] is made from. Secrets are not masked.
    pub fn compare(&self, turn: Option<usize>) -> Result<Vec<Comparison>> {
        let turns = self.history()?.turns;
        let first = turn.map_or(Ok(0), |number| index_of(number, &turns))?;
        let ids = self.saved(&turns, first)?.ids;
        Ok(if ids.is_empty() { Vec::new() } else { self.store.compare(&ids, MAX_DIFF_BYTES)? })
    }

    /// Every prompt and reply, those that were compacted too. The results of tools are left out.
    pub fn transcript(&self) -> Result<Vec<Arc<Message>>> {
        self.session.transcript()
    }

    /// The files that a rewind may touch, relative to the workspace.
    pub(crate) fn files(&self, target: Target) -> Result<BTreeSet<PathBuf>> {
        Ok(self.changed(&self.locate(target)?.2.ids)?.into_iter().flatten().flatten().collect())
    }

    fn locate(&self, target: Target) -> Result<Destination> {
        let history = self.history()?;
        Ok(if target == Target::Undo {
            let rewind = history.rewind.ok_or_else(|| {
                Error::new("there is no rewind to undo")
                    .hint("a rewind can be undone until the next turn starts")
            })?;
            let id = RewindNote::deserialize(&rewind.note).ok().and_then(|note| note.checkpoint);
            let mut saved = Saved::default();
            let mut kept = self.changed(id.as_slice())?.into_iter().map(|files| files.is_some());
            saved.add("the rewind".into(), id.into_iter().map(Note::Saved), &mut kept);
            (rewind.before, None, saved)
        } else {
            let number = if let Target::Turn(number) = target { number } else { history.turns.len() };
            let first = index_of(number, &history.turns)?;
            let Turn { before, prompt, .. } = &history.turns[first];
            (*before, Some((number, prompt.clone())), self.saved(&history.turns, first)?)
        })
    }

    /// Restores files and conversation. Without `force`, it changes nothing if it would overwrite a later
    /// edit or if a checkpoint is missing.
    pub fn rewind(&self, target: Target, force: bool) -> Result<Rewound> {
        let (point, turn, saved) = self.locate(target)?;
        if !saved.missing.is_empty() && !force {
            return Err(Error::new(format!("there is no checkpoint of {}", some_of(&saved.missing)))
                .hint("add --force to rewind the conversation and the files that have one"));
        }

        let (mut files, left_out) = self.restore(point, &saved.ids, force, target != Target::Undo)?;
        let restored = files.iter().cloned().collect();
        files.extend(saved.staged.difference(&restored).cloned());
        let missing = saved.missing.iter().map(|what| format!("the changes of {what} (no checkpoint)"));
        let outside = saved.outside.iter().map(|path| format!("`{path}` (outside the workspace)"));
        Ok(Rewound { turn, files, left_out: left_out.into_iter().chain(outside).chain(missing).collect() })
    }

    /// An undo is not itself undoable, so that the next one reaches the rewind before. One that overwrites
    /// edits is, since it holds their only copy.
    fn restore(
        &self,
        point: Point,
        ids: &[CheckpointId],
        force: bool,
        mut undoable: bool,
    ) -> Result<(Vec<PathBuf>, Vec<String>)> {
        let record =
            |note: Option<RewindNote>| self.session.rewind(point, json!(note)).map_err(AgentError::Record);
        if ids.is_empty() {
            record(undoable.then_some(RewindNote { checkpoint: None }))?;
            return Ok(Default::default());
        }
        let plan = match self.store.plan(ids, Overwrite::Refuse) {
            Err(checkpoint::Error::Conflict(_)) if force => {
                undoable = true;
                self.store.plan(ids, Overwrite::Force)?
            }
            plan => plan?,
        };
        let outcome = (plan.files(), plan.left_out().iter().map(describe).collect());
        if undoable {
            // On record first, so that a rewind that stops halfway can be undone too.
            record(Some(RewindNote { checkpoint: Some(plan.id()) }))?;
            plan.apply().map_err(|error| Error::from(error).hint(HALF_DONE))?;
        } else {
            plan.apply()?;
            record(None)?;
        }
        Ok(outcome)
    }

    fn history(&self) -> Result<History> {
        let mut history = self.session.load()?;
        if let Some((turn, id)) = history.turns.last_mut().zip(self.open) {
            turn.notes.retain(|_, note| *note != json!(Note::Saved(id)));
        }
        Ok(history)
    }

    fn saved(&self, turns: &[Turn], first: usize) -> Result<Saved> {
        let mut saved = Saved::default();
        let ids: Vec<_> = turns[first..].iter().flat_map(checkpoint_ids).collect();
        let mut kept = self.changed(&ids)?.into_iter().map(|files| files.is_some());
        for (index, turn) in turns.iter().enumerate().skip(first) {
            saved.add(format!("turn {}", index + 1), notes(turn), &mut kept);
            saved.staged.extend(paths_staged_in(turn));
        }
        Ok(saved)
    }

    fn changed(&self, ids: &[CheckpointId]) -> Result<Vec<Option<Vec<PathBuf>>>> {
        // Asking would create the store.
        Ok(if ids.is_empty() { Vec::new() } else { self.store.changed(ids)? })
    }
}

impl Saved {
    /// `kept` says, for each checkpoint in turn, whether the store still has it.
    fn add(
        &mut self,
        name: String,
        notes: impl Iterator<Item = Note>,
        kept: &mut impl Iterator<Item = bool>,
    ) {
        let mut whole = true;
        for note in notes {
            match note {
                Note::Saved(id) if kept.next() == Some(true) => self.ids.push(id),
                Note::Saved(_) | Note::Unsaved => whole = false,
                Note::Outside(path) if self.outside.contains(&path) => {}
                Note::Outside(path) => self.outside.push(path),
            }
        }
        self.missing.extend((!whole).then_some(name));
    }
}

/// A unified diff with secrets masked, or one line if a side is not text or the masks hide the whole change.
pub(crate) fn patch(Comparison { path, before, now, modes }: &Comparison, secrets: &Secrets) -> String {
    let side = |version: &Version, root: &str| match version {
        Version::Absent => ("/dev/null".to_owned(), Some(String::new())),
        Version::Unknown => (format!("{root}/{}", path.display()), None),
        Version::Bytes(bytes) => {
            let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            (format!("{root}/{}", path.display()), text.map(|text| secrets.mask(text).into_owned()))
        }
    };
    let header = modes.map_or_else(String::new, |[old, new]| {
        format!("diff --git a/{0} b/{0}\nold mode {old:06o}\nnew mode {new:06o}\n", path.display())
    });
    let is_present = *before != Version::Absent && *now != Version::Absent;
    let content = match (side(before, "a"), side(now, "b")) {
        ((from, Some(old)), (to, Some(new))) if old != new || !is_present => {
            format!("--- {from}\n+++ {to}\n{}", diff::hunks(&old, &new, DIFF_PATIENCE))
        }
        _ if before == now && *now != Version::Unknown => String::new(),
        ((from, Some(_)), (to, Some(_))) => format!("Secrets in {from} and {to} differ\n"),
        ((from, _), (to, _)) => format!("Files {from} and {to} differ\n"),
    };
    header + &content
}

fn notes(turn: &Turn) -> impl Iterator<Item = Note> {
    let ours = turn.notes.iter().filter(|(key, _)| key.starts_with(NOTE_PREFIX));
    ours.map(|(_, value)| Note::deserialize(value).unwrap_or(Note::Unsaved))
}

fn checkpoint_ids(turn: &Turn) -> impl Iterator<Item = CheckpointId> {
    notes(turn).filter_map(|note| if let Note::Saved(id) = note { Some(id) } else { None })
}

fn index_of(number: usize, turns: &[Turn]) -> Result<usize> {
    match turns.len() {
        0 => Err(Error::new("the session has no turns").hint("--undo takes back a rewind")),
        last if (1..=last).contains(&number) => Ok(number - 1),
        last => Err(Error::new(format!("there is no turn {number}: the last is {last}")).hint(LIST_FLAG)),
    }
}

fn sessions_are_off() -> Error {
    Error::new("sessions are off, so there are no turns to rewind").hint("add --session on")
}
