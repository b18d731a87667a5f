//! One run, from when it is asked for to when it ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use strands_shell_kit::{Bytes, Stream, task};

use super::value::Argument;
use super::{Command, Handle, Result, Value, command};
use crate::{Channel, Limit, Output, Run};

/// The program that asked for a run. It is called on the run's thread, on that thread's own stack.
pub trait Host: Send + Sync {
    /// Whether it wants [`Host::output`], in place of output that is kept.
    fn streams(&self) -> bool;

    /// `channel` is `stdout` or `stderr`. The run waits until this returns.
    fn output(&self, channel: &'static str, bytes: &[u8]);

    /// Starts a registered command, which ends when its `finish` or `fail` is called, from any thread.
    /// `call` is a record of its name, args, stdin, cwd and env.
    fn command(&self, command: Arc<Command>, call: Value);

    /// Whether to cancel the run. It is asked very often.
    fn is_interrupted(&self) -> bool;
}

/// A run whose arguments have been checked. Cancelling works before it starts too.
pub struct Job {
    shell: Handle,
    script: Bytes,
    stdin: Option<Bytes>,
    timeout: Option<Duration>,
    /// How often the shell had been cancelled when this was asked for.
    cancellations: u64,
    cancelled: AtomicBool,
}

impl Job {
    pub fn new(shell: &Handle, command: &Value, stdin: &Value, timeout: &Value) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            script: Bytes::copy_from_slice(Argument::new("command", command).text()?.as_bytes()),
            stdin: Argument::new("stdin", stdin).optional(Argument::data)?,
            timeout: Argument::new("timeout", timeout).optional(Argument::seconds)?,
            cancellations: shell.cancellations(),
            cancelled: false.into(),
            shell: shell.clone(),
        }))
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Waits for the shell, and runs on this thread.
    pub fn run(self: Arc<Self>, host: Arc<dyn Host>) -> Result<Output> {
        let (script, stdin) = (self.script.clone(), self.stdin.clone().map(Stream::from_bytes));
        let (job, watcher) = (self.clone(), host.clone());
        let mut run = Run { script, stdin, timeout: self.timeout, ..Run::default() }
            .cancel_when(move || job.is_cancelled() || watcher.is_interrupted());
        if host.streams() {
            let host = host.clone();
            run = run.on_output(move |channel, bytes| {
                let channel = if channel == Channel::Stdout { "stdout" } else { "stderr" };
                task::on_thread_stack(|| host.output(channel, bytes));
                Ok(())
            });
        }
        self.shell.with(&|| host.is_interrupted(), |shell| Ok(command::served_by(&host, || shell.run(run))))
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed) || self.shell.cancellations() != self.cancellations
    }
}

/// The setting that was exceeded, or another word for what ended a run. In snake case.
pub fn limit_name(limit: Limit) -> &'static str {
    match limit {
        Limit::Time => "timeout",
        Limit::Output => "max_output",
        Limit::FileSize => "max_file_size",
        Limit::Descriptors => "max_fds",
        Limit::Jobs => "max_bg_jobs",
        Limit::Processes => "processes",
        Limit::Pipeline => "max_pipeline",
        Limit::Input => "max_input",
        Limit::Inodes => "max_inodes",
        Limit::Depth => "max_depth",
        Limit::Memory => "max_memory",
        Limit::Cancelled => "cancelled",
        Limit::Panic => "internal_error",
    }
}
