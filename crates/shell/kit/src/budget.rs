//! One budget of time, memory and depth for a shell and all that it runs.
//!
//! Invariant: once a limit is hit, every later check fails until the next run begins. A command that
//! swallows the error therefore cannot make the run look successful.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;

use crate::task::{self, lock};
use crate::vfs::{self, Quota};
use crate::{Error, Result};

/// How long a task runs before the others get a turn, in nanoseconds.
const SLICE: u64 = 10_000_000;
const MIB: usize = 1 << 20;

/// The caps on a shell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// For each run.
    pub timeout: Duration,
    /// Bytes that a run returns, on both streams together. 0 is no cap. Pipes do not count.
    pub max_output: usize,
    pub max_file_size: usize,
    pub max_fds: usize,
    pub max_bg_jobs: usize,
    pub max_pipeline: usize,
    /// Bytes in the script of a run.
    pub max_input: usize,
    pub max_inodes: usize,
    /// Nested functions, scripts and subshells.
    pub max_depth: usize,
    /// Bytes in files, variables and the working memory of commands.
    pub max_memory: usize,
}

/// What ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("execution timeout exceeded (timeout)")]
    Time,
    #[error("output size limit exceeded (max_output)")]
    Output,
    #[error("{}", vfs::Error::FileTooLarge)]
    FileSize,
    #[error("too many open file descriptors (max_fds)")]
    Descriptors,
    #[error("too many background jobs (max_bg_jobs)")]
    Jobs,
    #[error("too many processes (limit of {})", task::MAX_TASKS)]
    Processes,
    #[error("pipeline too long (max_pipeline)")]
    Pipeline,
    #[error("input too large (max_input)")]
    Input,
    #[error("{}", vfs::Error::TooManyInodes)]
    Inodes,
    #[error("maximum recursion depth exceeded (max_depth)")]
    Depth,
    #[error("{}", vfs::Error::OutOfMemory)]
    Memory,
    #[error("execution cancelled")]
    Cancelled,
    #[error("internal error: a command panicked")]
    Panic,
}

/// A handle on a shell's budget. Clones share it.
#[derive(Debug, Clone)]
pub struct Budget(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    limits: Limits,
    quota: Arc<Quota>,
    deadline: AtomicU64,
    /// Until this time, a check has nothing to do.
    quiet_until: AtomicU64,
    stopped: Mutex<Option<Limit>>,
}

/// Memory taken from the budget, and given back on drop.
#[derive(Debug)]
pub struct Lease {
    budget: Budget,
    used: usize,
    /// At least `used`: growth is taken in steps, so that counting each line is cheap.
    held: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            max_output: 16 * MIB,
            max_file_size: 512 * MIB,
            max_fds: 1024,
            max_bg_jobs: 128,
            max_pipeline: 64,
            max_input: 16 * MIB,
            max_inodes: 1_000_000,
            max_depth: 1024,
            max_memory: 1024 * MIB,
        }
    }
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        let quota = Quota::new(limits.max_file_size, limits.max_inodes, limits.max_memory).into();
        let (deadline, quiet_until) = (u64::MAX.into(), 0.into());
        Self(Arc::new(Inner { limits, quota, deadline, quiet_until, stopped: Mutex::default() }))
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn quota(&self) -> &Arc<Quota> {
        &self.0.quota
    }

    /// Fails if the run is over or the process was killed, and lets other processes have a turn. It takes
    /// a few nanoseconds.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if now() < self.0.quiet_until.load(Relaxed) && self.0.quota.exceeded().is_none() {
            return Ok(());
        }
        self.attend()
    }

    /// As [`Budget::check`], and fails well before the stack would overflow (1 MiB is left).
    #[inline]
    pub fn check_stack(&self) -> Result<()> {
        if task::is_stack_low() { Err(self.stop(Limit::Depth)) } else { self.check() }
    }

    /// Fails unless this many more bytes fit in memory. Call it before building a large value.
    #[inline]
    pub fn fits(&self, bytes: usize) -> Result<()> {
        self.0.quota.fits(bytes).map_err(|_| self.stop(Limit::Memory))
    }

    /// An empty lease.
    pub fn lease(&self) -> Lease {
        Lease { budget: self.clone(), used: 0, held: 0 }
    }

    pub fn reserve(&self, bytes: usize) -> Result<Lease> {
        let mut lease = self.lease();
        lease.grow(bytes).map(|()| lease)
    }

    /// These bytes, charged until they are dropped.
    pub fn hold(&self, bytes: Vec<u8>) -> Result<Bytes> {
        Ok(self.reserve(bytes.len() + size_of::<Leased>())?.attach(bytes))
    }

    /// Bytes that could still be reserved.
    pub fn free_memory(&self) -> usize {
        self.0.quota.free()
    }

    pub fn time_left(&self) -> Duration {
        Duration::from_nanos(self.0.deadline.load(Relaxed).saturating_sub(now()))
    }

    /// Ends the run, from any thread, and gives the error to return. The first cause is kept.
    #[cold]
    pub fn stop(&self, limit: Limit) -> Error {
        let first = *lock(&self.0.stopped).get_or_insert(limit);
        self.interrupt();
        Error::Limit(first)
    }

    /// What ended the run, if anything has.
    pub fn stopped(&self) -> Option<Limit> {
        lock(&self.0.stopped).or(self.0.quota.exceeded().map(|error| match error {
            vfs::Error::FileTooLarge => Limit::FileSize,
            vfs::Error::TooManyInodes => Limit::Inodes,
            _ => Limit::Memory,
        }))
    }

    /// Starts the clock for a run, and forgets what ended the last.
    pub fn begin(&self, timeout: Duration) {
        let timeout = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
        self.0.deadline.store(now().saturating_add(timeout), Relaxed);
        *lock(&self.0.stopped) = None;
        self.0.quota.forgive();
    }

    pub(crate) fn begin_slice(&self) {
        self.0.quiet_until.store(self.0.deadline.load(Relaxed).min(now() + SLICE), Relaxed);
    }

    /// Makes the next check look closely.
    pub(crate) fn interrupt(&self) {
        self.0.quiet_until.store(0, Relaxed);
    }

    pub(crate) fn check_limits(&self) -> Result<()> {
        match self.stopped().or_else(|| self.time_left().is_zero().then_some(Limit::Time)) {
            Some(limit) => Err(self.stop(limit)),
            None => Ok(()),
        }
    }

    #[cold]
    fn attend(&self) -> Result<()> {
        self.check_limits()?;
        task::yield_now()
    }
}

impl Lease {
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.set(self.used.saturating_add(bytes))
    }

    #[inline]
    pub fn shrink(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes);
        if self.held - self.used > MIB {
            self.hold(self.used);
        }
    }

    /// Makes the lease this large.
    #[inline]
    pub fn set(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.held {
            self.budget.fits(bytes - self.held)?;
            self.hold(bytes + (bytes / 8).min(MIB / 16));
        }
        self.used = bytes;
        self.shrink(0);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.used
    }

    pub fn is_from(&self, budget: &Budget) -> bool {
        Arc::ptr_eq(&self.budget.0, &budget.0)
    }

    /// Makes the lease last as long as these bytes.
    pub fn attach(self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Leased { bytes, _lease: self })
    }

    fn hold(&mut self, bytes: usize) {
        self.budget.0.quota.adjust(self.held, bytes);
        self.held = bytes;
    }
}

struct Leased {
    bytes: Vec<u8>,
    _lease: Lease,
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.hold(0);
    }
}

/// Nanoseconds on a clock that is a few milliseconds coarse, and several times cheaper than `Instant`.
#[inline]
fn now() -> u64 {
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a valid `timespec`, which is all that the call writes.
    unsafe { libc::clock_gettime(CLOCK, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
