//! Deletes the served sessions that nobody has come back to.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use strands_harness::config::MemoryConfig;
use strands_harness::memory::Store;
use strands_harness::session::Session;
use strands_harness::{Error, Setup};

use crate::harness::{root_of, text_of};

/// Deletes each session of [`Server::harness`](crate::Server::harness) that has had no turn for `age`, with its
/// files, tasks and memory. One that any process has open stays. It blocks.
pub fn expire_sessions(setup: &Setup, age: Duration) -> Result<(), Error> {
    let (mut setup, root) = (setup.clone(), root_of(setup));
    // Another place may hold sessions that are not a server's.
    let mut config =
        setup.profile.session.0.take().filter(|session| session.dir.is_none()).ok_or_else(|| {
            Error::new("sessions can expire only in their usual place").hint(
                "leave sessions on and `session.dir` unset, or delete old ones with that store's own tools",
            )
        })?;
    let sessions = root.join("sessions");
    config.dir = Some(text_of(&sessions));
    let mut outcome = Ok(());
    for saved in Session::list(&sessions) {
        let is_stale = || is_untouched(&sessions.join(&saved.id), age);
        config.id = Some(saved.id.clone());
        setup.profile.session.0 = Some(config.clone());
        // Checked again under the lock, since a turn may have come in between.
        let locked = is_stale().then(|| Session::open(&setup, Default::default()).ok()).flatten();
        let Some(_lock) = locked.filter(|_| is_stale()) else { continue };
        // The session goes last, so that the next sweep finishes one that was cut short.
        let [files, memory, tasks, session] =
            ["files", "memory", "tasks", "sessions"].map(|part| root.join(part).join(&saved.id));
        setup.profile.memory.0 = Some(MemoryConfig { dir: Some(text_of(&memory)) });
        let queue = Store::new(&setup).map(|store| store.state_directory().to_owned());
        for path in queue.into_iter().chain([files, memory, tasks, session]) {
            if let Err(error) = fs::remove_dir_all(&path)
                && error.kind() != ErrorKind::NotFound
            {
                // One that cannot go must not keep the others.
                outcome = Err(Error::file("delete", &path, error));
                break;
            }
        }
    }
    outcome
}

fn is_untouched(folder: &Path, age: Duration) -> bool {
    let age_of =
        |entry: std::io::Result<fs::DirEntry>| entry.ok()?.metadata().ok()?.modified().ok()?.elapsed().ok();
    fs::read_dir(folder)
        .is_ok_and(|mut entries| entries.all(|entry| age_of(entry).is_some_and(|it| it >= age)))
}
