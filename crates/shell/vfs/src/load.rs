//! Reading a copy bind into memory. Threads share both the listing of directories and the reading of files.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustix::fs::OFlags;

use crate::arena::Arena;
use crate::host::{HostNode, Mount};
use crate::tree::{Body, Id, Inode, Slot, Tree};
use crate::{Error, Kind, Result};

/// Files read by one thread at a time.
const BATCH: usize = 64;
const MAX_THREADS: usize = 8;

/// A directory, or a batch of other entries, with the number of the directory that holds them.
type Job = (usize, Vec<HostNode>);

#[derive(Default)]
struct Jobs {
    queue: Mutex<Queue>,
    changed: Condvar,
    /// The last number given to a directory. The one that holds the bind is 0.
    directories: AtomicUsize,
}

#[derive(Default)]
struct Queue {
    /// Taken from the end: going deep first keeps few directories open.
    waiting: Vec<Job>,
    running: usize,
    idle: usize,
    failure: Option<Error>,
}

#[derive(Default)]
struct Worker {
    arena: Arena,
    loaded: Vec<Loaded>,
}

struct Loaded {
    parent: usize,
    name: Arc<[u8]>,
    inode: Inode,
    /// For a directory.
    number: Option<usize>,
}

impl Tree {
    /// Reads a whole bind into inodes that do not count against the quota.
    pub(crate) fn load(&mut self, mount: &Arc<Mount>) -> Result<Id> {
        let (jobs, mut worker) = (Jobs::default(), Worker::default());
        jobs.queue().waiting.push((0, vec![mount.node()]));
        let mut loaded = std::thread::scope(|scope| {
            let (mut is_alone, mut others) = (true, Vec::new());
            while let Some(waiting) = jobs.do_one(&mut worker) {
                if is_alone && waiting > 1 {
                    is_alone = false;
                    let (step_aside, jobs) = (avoiding_this_core(), &jobs);
                    let work = move || {
                        step_aside();
                        let mut worker = Worker::default();
                        while jobs.do_one(&mut worker).is_some() {}
                        worker.loaded
                    };
                    let threads =
                        std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
                    others.extend(
                        (1..threads).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work)),
                    );
                    std::thread::yield_now();
                }
            }
            others
                .into_iter()
                .map(|other| other.join().map_err(|_| Error::Invalid))
                .collect::<Result<Vec<_>>>()
        })?;
        if let Some(failure) = jobs.queue().failure {
            return Err(failure);
        }
        loaded.push(worker.loaded);

        let count = jobs.directories.into_inner() + 1;
        let (mut ids, mut entries) = (vec![None; count], vec![Vec::new(); count]);
        for Loaded { parent, name, inode, number } in loaded.into_iter().flatten() {
            let id = self.insert(inode);
            entries[parent].push((name, id));
            number.inspect(|&number| ids[number] = Some(id));
        }
        let root = entries[0].first().ok_or(Error::NotFound)?.1;
        for (id, entries) in ids.into_iter().zip(entries) {
            if let Some(id) = id
                && let Body::Directory(directory) = &mut self.get_mut(id)?.body
            {
                let slots = entries.into_iter().map(|(name, id)| (name, Slot::Inode(id)));
                Arc::make_mut(directory).slots = slots.collect::<BTreeMap<_, _>>();
            }
        }
        Ok(root)
    }
}

impl Jobs {
    /// Waits for a job and does it. Gives the number that then wait, or `None` when all are done.
    fn do_one(&self, worker: &mut Worker) -> Option<usize> {
        let mut queue = self.queue();
        queue.idle += 1;
        let none_yet = |queue: &mut Queue| queue.waiting.is_empty() && queue.running > 0;
        queue = self.changed.wait_while(queue, none_yet).unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        let (parent, nodes) = queue.waiting.pop()?;
        queue.running += 1;
        drop(queue);

        let mut more = Vec::new();
        let done = nodes.into_iter().try_for_each(|node| match self.read(parent, &node, worker, &mut more) {
            // It was removed after it was listed.
            Err(Error::NotFound) => Ok(()),
            read => read,
        });

        let mut queue = self.queue();
        queue.running -= 1;
        queue.failure = queue.failure.or(done.err());
        queue.waiting.append(&mut more);
        if queue.failure.is_some() {
            queue.waiting.clear();
        }
        if queue.idle > 0 {
            self.changed.notify_all();
        }
        Some(queue.waiting.len())
    }

    fn read(&self, parent: usize, node: &HostNode, worker: &mut Worker, more: &mut Vec<Job>) -> Result<()> {
        let mut number = None;
        let inode = match node.kind {
            Kind::Directory => {
                let mut inode = Inode::like(&node.metadata()?, Body::directory());
                match node.list() {
                    Err(Error::Denied) if !node.path.is_empty() => inode.mode = 0,
                    children => {
                        let own = *number.insert(self.directories.fetch_add(1, Ordering::Relaxed) + 1);
                        let (directories, mut others): (Vec<_>, Vec<_>) =
                            children?.into_iter().partition(|it| it.kind == Kind::Directory);
                        others.retain(|it| it.kind != Kind::Other);
                        more.extend(directories.into_iter().map(|directory| (own, vec![directory])));
                        while !others.is_empty() {
                            more.push((own, others.split_off(others.len().saturating_sub(BATCH))));
                        }
                    }
                }
                inode
            }
            Kind::Symlink => Inode::like(&node.metadata()?, Body::Symlink(node.read_link()?.into())),
            _ => match node.open(OFlags::RDONLY) {
                Ok((file, metadata)) => {
                    Inode::like(&metadata, Body::File(worker.arena.read(file, metadata.size)?))
                }
                // It stays unreadable, rather than passing for an empty file.
                Err(Error::Denied) => Inode::system(Body::File(Default::default()), 0),
                Err(error) => return Err(error),
            },
        };
        worker.loaded.push(Loaded { parent, name: node.name().into(), inode, number });
        Ok(())
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives a function that moves its caller off the core that this was called on. Some virtual machines leave a new
/// thread on its parent's core for longer than a load takes, while the others idle.
#[cfg(target_os = "linux")]
fn avoiding_this_core() -> impl Fn() + Copy + Send {
    // SAFETY: it takes no arguments, and gives -1 if it fails.
    let core = unsafe { libc::sched_getcpu() };
    move || {
        // SAFETY: zeros are an empty set, the calls get its true size, and the core is checked to lie within it.
        unsafe {
            let (mut allowed, size) = (std::mem::zeroed::<libc::cpu_set_t>(), size_of::<libc::cpu_set_t>());
            if (0..8 * size as i32).contains(&core) && libc::sched_getaffinity(0, size, &raw mut allowed) == 0
            {
                let mut others = allowed;
                libc::CPU_CLR(core as usize, &mut others);
                libc::sched_setaffinity(0, size, &raw const others);
                // It may come back, in case the other cores are busy.
                libc::sched_setaffinity(0, size, &raw const allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn avoiding_this_core() -> impl Fn() + Copy + Send {
    || {}
}
