//! Threads for calls that must not block an event loop.
//!
//! A script may sleep for its whole timeout, so a small fixed pool such as libuv's would starve. This one
//! grows when every thread is busy, and a thread with nothing to do ends.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::{Error, ErrorKind, Result, lock};

pub(super) type Work = Box<dyn FnOnce() + Send>;

/// Beyond this, work waits for a thread.
const MAX_THREADS: usize = 1024;
const LINGER: Duration = Duration::from_secs(5);

static POOL: Mutex<Pool> = Mutex::new(Pool { process: 0, waiting: VecDeque::new(), threads: 0, idle: 0 });
static WORK_CAME: Condvar = Condvar::new();

struct Pool {
    /// A child of `fork` has none of its parent's threads.
    process: u32,
    waiting: VecDeque<Work>,
    threads: usize,
    idle: usize,
}

/// Runs `work` on another thread.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let (mut pool, process) = (lock(&POOL), std::process::id());
    if pool.process != process {
        *pool = Pool { process, waiting: VecDeque::new(), threads: 0, idle: 0 };
    }
    if pool.waiting.len() >= pool.idle && pool.threads < MAX_THREADS {
        match std::thread::Builder::new().name("strands-shell".into()).stack_size(8 << 20).spawn(serve) {
            Ok(_) => pool.threads += 1,
            Err(_) if pool.threads > 0 => {}
            Err(error) => {
                return Err(Error::new(ErrorKind::Runtime, format!("cannot start a thread: {error}")));
            }
        }
    }
    pool.waiting.push_back(Box::new(work));
    drop(pool);
    WORK_CAME.notify_one();
    Ok(())
}

fn serve() {
    loop {
        let mut pool = lock(&POOL);
        pool.idle += 1;
        let woken = WORK_CAME.wait_timeout_while(pool, LINGER, |pool| pool.waiting.is_empty());
        let mut pool = woken.unwrap_or_else(PoisonError::into_inner).0;
        pool.idle -= 1;
        let Some(work) = pool.waiting.pop_front() else {
            pool.threads -= 1;
            return;
        };
        drop(pool);
        catch_unwind(AssertUnwindSafe(work)).ok();
    }
}
