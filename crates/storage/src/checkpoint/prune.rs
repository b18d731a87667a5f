//! Keeps stores from growing for ever. It runs as a turn begins, never on the way out of the program.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Options;
use super::pack::{Digest, Pack};
use super::store::{HEAD, Store};
use super::tree::{Content, Tree};

/// A store is pruned this many times within [`Options::max_age`]: daily, by default.
const ROUNDS_PER_AGE: u32 = 30;
/// And whenever it has grown by this fraction of [`Options::max_history_bytes`].
const ROUNDS_PER_HISTORY: u64 = 4;

pub(super) fn if_due(store: &mut Store, options: &Options) -> io::Result<()> {
    let interval = options.max_age / ROUNDS_PER_AGE;
    if let Some((time, bytes)) = store.head.pruned {
        let growth = store.pack.len().saturating_sub(bytes);
        if age(time) < interval && growth <= options.max_history_bytes / ROUNDS_PER_HISTORY {
            return Ok(());
        }
        // It is tried again next round. A disk too full to copy the pack may still have room for a turn.
        if let Err(error) = prune(store, options) {
            tracing::warn!(%error, "cannot prune the checkpoint store");
        }
    }
    if let Some(Err(error)) = store.directory.parent().map(|stores| sweep(stores, options.max_age)) {
        tracing::warn!(%error, "cannot remove unused checkpoint stores");
    }
    store.head.pruned = Some((SystemTime::now(), store.pack.len()));
    store.save_head()
}

fn prune(store: &mut Store, options: &Options) -> io::Result<()> {
    let mut live = Live { pack: &store.pack, digests: HashSet::new(), bytes: 0 };
    let open = store.open_turns()?.into_iter().filter_map(|turn| turn.before?.tree());
    let mut trees: Vec<_> = open.chain(store.latest()).collect();
    while let Some(digest) = trees.pop() {
        if live.add(digest) {
            for (_, node) in Tree::load(&store.pack, &digest).unwrap_or_default().entries {
                match node.content {
                    Content::Tree(tree) => trees.push(tree),
                    Content::Blob(blob) => _ = live.add(blob),
                    Content::LeftOut(_) => {}
                }
            }
        }
    }

    // The checkpoint that crosses the limit stays, so the newest always does.
    let limit = live.bytes.saturating_add(options.max_history_bytes);
    for (time, id) in store.finished()? {
        if live.bytes > limit || age(time) >= options.max_age {
            store.forget(id)?;
            continue;
        }
        // Of the later version a rewind needs only the digest.
        for before in store.changes(id)?.into_iter().flatten().filter_map(|change| change.before) {
            if let Content::Blob(blob) = before.content {
                live.add(blob);
            }
        }
    }

    let Live { digests, bytes, .. } = live;
    if store.pack.len().saturating_sub(bytes) > bytes / 2 { store.pack.retain(&digests) } else { Ok(()) }
}

/// The objects that are still needed.
struct Live<'a> {
    pack: &'a Pack,
    digests: HashSet<Digest>,
    bytes: u64,
}

impl Live<'_> {
    fn add(&mut self, digest: Digest) -> bool {
        let new = self.digests.insert(digest);
        if new {
            self.bytes += self.pack.size_of(&digest).unwrap_or(0);
        }
        new
    }
}

/// Removes the stores of workspaces that have not been used for `max_age`.
fn sweep(stores: &Path, max_age: Duration) -> io::Result<()> {
    let marker = stores.join("swept");
    let idle = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).map(age);
    if idle(&marker).is_ok_and(|idle| idle < max_age / ROUNDS_PER_AGE) {
        return Ok(());
    }
    File::create(marker)?;
    for entry in fs::read_dir(stores)? {
        let directory = entry?.path();
        let head = directory.join(HEAD);
        if let Ok(lock) = File::open(&head)
            && idle(&head)? >= max_age
            && lock.try_lock().is_ok()
        {
            // Moved aside first, so that a session that starts there now gets a whole new store.
            let doomed = directory.with_extension("old");
            fs::rename(directory, &doomed)?;
            fs::remove_dir_all(doomed)?;
        }
    }
    Ok(())
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}
