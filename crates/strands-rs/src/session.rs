//! A conversation in [`Storage`]: the same changes that the CLI's journal holds, one value for each.
//!
//! Keys are `session/<id>/changes/<number>.json`. A `<number>.snapshot.json` holds the whole conversation, and
//! all before it is deleted. One is written when the changes have come to outnumber the messages, so a step
//! costs what is new; and after the history was rewritten, so what was redacted leaves the storage too.
//!
//! Invariant: each number has one writer. It is taken with [`Storage::create`], and since a snapshot frees the
//! numbers up to its own, `session/<id>/snapshot` says first how far they are used up.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use strands_core::hook::{AfterInvocation, BeforeInvocation, HookResult, Scope};
use strands_core::{
    AgentBuilder, AgentError, Change, Conversation, Hook, Recorder, Storage, async_trait, lock,
};

/// The format that this build writes, and the newest that it reads.
const VERSION: u32 = 1;
const CHANGE: &str = ".json";
const SNAPSHOT: &str = ".snapshot.json";
const LATEST_SNAPSHOT: &str = "snapshot";
const DIGITS: usize = 12;
const MIN_CHANGES_PER_SNAPSHOT: usize = 64;
const REQUESTS_AT_ONCE: usize = 16;

/// A conversation that outlives the process: its messages, its state and its open interrupts.
///
/// Each change is stored before it takes effect. Of two agents that use a session at once, the second to write
/// fails, and overwrites nothing.
#[derive(Clone)]
pub struct Session {
    pub(crate) id: String,
    storage: Arc<dyn Storage>,
}

#[derive(Serialize, Deserialize)]
struct Entry<C> {
    version: u32,
    changes: C,
}

#[derive(Serialize, Deserialize)]
struct LatestSnapshot {
    version: u32,
    number: u64,
}

struct Log {
    session: Session,
    position: Mutex<Position>,
}

#[derive(Default)]
struct Position {
    next: u64,
    since_snapshot: usize,
    rewritten: bool,
    /// An invocation checks the storage once. Any other write checks it each time.
    in_invocation: bool,
    /// Hashes of the writes at `next` that failed or were dropped. One may be stored, though it took no effect.
    abandoned: Vec<u64>,
}

/// Tends the log between invocations.
struct Upkeep(Arc<Log>);

impl Session {
    /// The session with this id, which is made on first use.
    pub fn new(id: impl Into<String>, storage: Arc<dyn Storage>) -> Self {
        Self { id: id.into(), storage }
    }

    /// The ids of the sessions in `storage`, sorted.
    pub async fn list(storage: &dyn Storage) -> io::Result<Vec<String>> {
        let keys = storage.list("session/").await?;
        let ids =
            keys.iter().filter_map(|key| Some(key.strip_prefix("session/")?.split_once("/changes/")?.0));
        Ok(ids.collect::<std::collections::BTreeSet<_>>().into_iter().map(Into::into).collect())
    }

    /// Removes everything that is stored for it.
    pub async fn delete(&self) -> io::Result<()> {
        self.remove(self.storage.list(&self.key("")?).await?).await
    }

    /// Where content that left the context is kept.
    pub(crate) fn stash(&self) -> io::Result<impl Storage + use<>> {
        Ok(Within { storage: self.storage.clone(), prefix: self.key("stash/")? })
    }

    /// The key of `name` among its values.
    fn key(&self, name: &str) -> io::Result<String> {
        if self.id.trim_matches('.').is_empty() || self.id.contains(['/', '\\', '\0']) {
            let text = format!("`{}` is not a session id: it must be a name without slashes", self.id);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        }
        Ok(format!("session/{}/{name}", self.id))
    }

    /// The stored conversation, which records its later changes.
    pub(crate) async fn open(&self, agent: &mut AgentBuilder) -> io::Result<Conversation> {
        let mut keys = self.entries().await?;
        let stale = keys.iter().rposition(|(_, key)| key.ends_with(SNAPSHOT)).unwrap_or(0);
        let keys = keys.split_off(stale);
        let mut expected =
            keys.first().filter(|(_, key)| key.ends_with(SNAPSHOT)).map_or(0, |(first, _)| *first);
        let mut position =
            Position { since_snapshot: keys.len(), rewritten: stale > 0, ..Position::default() };
        let mut conversation = Conversation::default();
        let read = |(number, key): (u64, String)| async move { (number, self.read(&key).await, key) };
        let mut entries = stream::iter(keys).map(read).buffered(REQUESTS_AT_ONCE);
        while let Some((number, changes, key)) = entries.next().await {
            let damaged = |cause: String| io::Error::other(format!("cannot read `{key}`: {cause}"));
            if number != expected {
                return Err(damaged("the change before it is missing".into()));
            }
            for change in changes.map_err(|error| damaged(error.to_string()))? {
                position.rewritten |= rewrites(&change);
                conversation.apply(change).map_err(|error| damaged(error.to_string()))?;
            }
            expected += 1;
        }
        let log = Arc::new(Log {
            session: self.clone(),
            position: Mutex::new(Position { next: expected, ..position }),
        });
        conversation.record_to(log.clone());
        agent.hooks.push(Arc::new(Upkeep(log)));
        Ok(conversation)
    }

    /// The keys of its changes and snapshots, in order, with their numbers.
    async fn entries(&self) -> io::Result<Vec<(u64, String)>> {
        let prefix = self.key("changes/")?;
        let number = |key: &str| key.strip_prefix(&prefix)?.get(..DIGITS)?.parse().ok();
        let keys = self.storage.list(&prefix).await?.into_iter().filter(|key| key.ends_with(CHANGE));
        Ok(keys.filter_map(|key| Some((number(&key)?, key))).collect())
    }

    async fn read(&self, key: &str) -> io::Result<Vec<Change>> {
        let bytes = self.storage.read(key).await?.ok_or(io::ErrorKind::NotFound)?;
        let Entry::<serde_json::Value> { version, changes } = serde_json::from_slice(&bytes)?;
        if version > VERSION {
            return Err(io::Error::other(format!("it has format {version}, which needs a newer strands-rs")));
        }
        Ok(serde_json::from_value(changes)?)
    }

    async fn remove(&self, keys: Vec<String>) -> io::Result<()> {
        let delete = |key: String| async move { self.storage.delete(&key).await };
        stream::iter(keys).map(delete).buffered(REQUESTS_AT_ONCE).try_collect().await
    }
}

impl Log {
    /// Finds a copy that is out of date before any hook has acted on it, and a session that was deleted.
    async fn check_current(&self) -> io::Result<()> {
        let stored = self.session.entries().await?.last().map_or(0, |(last, _)| last + 1);
        let position = lock(&self.position);
        let is_current =
            stored == position.next || stored == position.next + 1 && !position.abandoned.is_empty();
        if is_current { Ok(()) } else { Err(self.outdated()) }
    }

    fn outdated(&self) -> io::Error {
        let id = &self.session.id;
        io::Error::other(format!("`{id}` has changed in storage since this agent read it; build it again"))
    }

    fn key(&self, number: u64, suffix: &str) -> io::Result<String> {
        self.session.key(&format!("changes/{number:0DIGITS$}{suffix}"))
    }

    /// Stores the next entry and gives its number, unless another agent has taken that.
    async fn append(&self, changes: &[Change]) -> io::Result<u64> {
        let (storage, number) = (&self.session.storage, lock(&self.position).next);
        let (key, entry) =
            (self.key(number, CHANGE)?, serde_json::to_vec(&Entry { version: VERSION, changes })?);
        let abandoned = lock(&self.position).abandoned.clone();
        lock(&self.position).abandoned.push(hash(&entry));
        if !storage.create(&key, entry.clone()).await? {
            let is_own = storage.read(&key).await?.is_some_and(|stored| abandoned.contains(&hash(&stored)));
            if !is_own || storage.read(&self.key(number + 1, CHANGE)?).await?.is_some() {
                lock(&self.position).abandoned.clear();
                return Err(self.outdated());
            }
            storage.write(&key, entry).await?;
        }
        if let Some(latest) = storage.read(&self.session.key(LATEST_SNAPSHOT)?).await?
            && number <= serde_json::from_slice::<LatestSnapshot>(&latest)?.number
        {
            storage.delete(&key).await?;
            return Err(self.outdated());
        }
        let mut position = lock(&self.position);
        (position.next, position.abandoned) = (number + 1, Vec::new());
        Ok(number)
    }

    async fn snapshot(&self, conversation: &Conversation) -> io::Result<()> {
        let history = Change::Replace { start: 0, end: 0, messages: conversation.messages().to_vec() };
        let state =
            conversation.state().entries().into_iter().map(|(key, value)| Change::State { key, value });
        let changes: Vec<_> = [history].into_iter().chain(state).collect();
        // An empty entry takes the number. The snapshot sorts after it, and so stands in its place.
        let (storage, number) = (&self.session.storage, self.append(&[]).await?);
        let earlier = self.session.entries().await?.into_iter().filter(|(earlier, _)| *earlier <= number);
        storage
            .write(&self.key(number, SNAPSHOT)?, serde_json::to_vec(&Entry { version: VERSION, changes })?)
            .await?;
        storage
            .write(
                &self.session.key(LATEST_SNAPSHOT)?,
                serde_json::to_vec(&LatestSnapshot { version: VERSION, number })?,
            )
            .await?;
        self.session.remove(earlier.map(|(_, key)| key).collect()).await?;
        let mut position = lock(&self.position);
        (position.since_snapshot, position.rewritten) = (0, false);
        Ok(())
    }
}

#[async_trait]
impl Recorder for Log {
    async fn record(&self, change: &Change) -> io::Result<()> {
        if !lock(&self.position).in_invocation {
            self.check_current().await?;
        }
        self.append(std::slice::from_ref(change)).await?;
        let mut position = lock(&self.position);
        position.since_snapshot += 1;
        position.rewritten |= rewrites(change);
        Ok(())
    }
}

#[async_trait]
impl Hook for Upkeep {
    /// After the hooks that may rewrite the history as an invocation ends.
    fn order(&self) -> i32 {
        100
    }

    async fn before_invocation(&self, _: &mut Scope<'_>, _: &mut BeforeInvocation) -> HookResult {
        self.0.check_current().await.map_err(AgentError::Record)?;
        lock(&self.0.position).in_invocation = true;
        Ok(())
    }

    async fn after_invocation(&self, cx: &mut Scope<'_>, _: &mut AfterInvocation) -> HookResult {
        let (conversation, count) = (cx.agent.conversation(), cx.agent.conversation().messages().len());
        let Position { since_snapshot, rewritten, .. } = *lock(&self.0.position);
        lock(&self.0.position).in_invocation = false;
        let is_due = rewritten || since_snapshot > MIN_CHANGES_PER_SNAPSHOT.max(count / 2);
        if is_due && conversation.can_cut_at(count) {
            self.0.snapshot(conversation).await.map_err(AgentError::Record)?;
        }
        Ok(())
    }
}

/// The keys of a storage that start with a prefix.
struct Within {
    storage: Arc<dyn Storage>,
    prefix: String,
}

#[async_trait]
impl Storage for Within {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        // The model chooses this key, and not every storage would refuse one that leads elsewhere.
        if key.contains(['/', '\\']) {
            Ok(None)
        } else {
            self.storage.read(&(self.prefix.clone() + key)).await
        }
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        self.storage.write(&(self.prefix.clone() + key), value).await
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        self.storage.delete(&(self.prefix.clone() + key)).await
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        let keys = self.storage.list(&(self.prefix.clone() + prefix)).await?;
        Ok(keys.iter().filter_map(|key| key.strip_prefix(&self.prefix)).map(Into::into).collect())
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Whether earlier entries hold something that this change takes out of the conversation.
fn rewrites(change: &Change) -> bool {
    matches!(change, Change::Replace { start, end, .. } if start < end)
}
