//! Commands that are written in the embedding program's language.
//!
//! The shell knows only their names. A call goes to the [`Host`] of the current run, which has the functions.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use strands_shell_kit::vfs::Vfs;
use strands_shell_kit::{Bytes, Context, Error, task};

use super::value::Argument;
use super::{Host, Result, Style, Value};

thread_local! {
    static HOST: RefCell<Option<Arc<dyn Host>>> = const { RefCell::new(None) };
}

/// A call of a registered command, which the script is waiting for.
pub struct Command {
    /// From the command's own directory.
    pub(super) fs: Vfs,
    reply: OnceLock<Result<Reply, String>>,
}

#[derive(Default)]
struct Reply {
    status: i32,
    stdout: Bytes,
    stderr: Bytes,
}

impl Command {
    /// Ends it with what its function returned: nothing, a status, its output, or a map of all three.
    pub(super) fn finish(&self, result: &Value) {
        self.reply.set(Reply::read(&Argument::new("result", result)).map_err(|error| error.message)).ok();
    }

    /// Ends it with status 1, and this after its name on standard error.
    pub(super) fn fail(&self, message: &str) {
        self.reply.set(Err(message.into())).ok();
    }
}

impl Reply {
    fn read(result: &Argument) -> Result<Self> {
        let status = |status: &Argument| status.whole(0, 255).map(|status| status as i32);
        match result.value {
            Value::Integer(_) | Value::Number(_) => Ok(Self { status: status(result)?, ..Self::default() }),
            Value::Text(_) | Value::Bytes(_) => Ok(Self { stdout: result.data()?, ..Self::default() }),
            Value::Null | Value::Map(_) => {
                let fields = result.fields(&["status", "stdout", "stderr"], Style::Snake)?;
                let stream = |name| fields.get(name).optional(Argument::data).map(Option::unwrap_or_default);
                let status = fields.get("status").optional(status)?.unwrap_or(0);
                Ok(Self { status, stdout: stream("stdout")?, stderr: stream("stderr")? })
            }
            _ => Err(result.expected("a string, bytes, a status, or `status`, `stdout` and `stderr`")),
        }
    }
}

pub(super) fn served_by<T>(host: &Arc<dyn Host>, run: impl FnOnce() -> T) -> T {
    let outer = HOST.replace(Some(host.clone()));
    let result = run();
    HOST.set(outer);
    result
}

pub(super) fn run(name: &str, reads_stdin: bool, cx: &mut Context) -> Result<i32, Error> {
    let host = HOST.with_borrow(Clone::clone).ok_or_else(|| Error::new("no program is there to run it"))?;
    let stdin = if reads_stdin { cx.stdin().read_all()? } else { Bytes::new() };
    let variable = |(name, value): (Vec<u8>, _)| (String::from_utf8_lossy(&name).into(), Value::text(value));
    let call = Value::Record(vec![
        ("name", name.into()),
        ("args", Value::list(cx.args.iter().cloned().map(Value::text))),
        ("stdin", Value::Bytes(stdin)),
        ("cwd", Value::text(cx.fs.cwd().into())),
        ("env", Value::Map(cx.process.environment().into_iter().map(variable).collect())),
    ]);
    let command = Arc::new(Command { fs: cx.fs.clone(), reply: OnceLock::new() });
    task::on_thread_stack(|| host.command(command.clone(), call));
    // The function may have taken long, or been interrupted: the watcher gets to say so first.
    task::yield_now()?;
    task::poll(|| command.reply.get().is_some())?;
    let reply = command.reply.wait().as_ref().map_err(Error::new)?;
    cx.out.write_shared(reply.stdout.clone())?;
    cx.out.flush()?;
    let mut stderr = cx.stderr();
    stderr.write(&reply.stderr)?;
    stderr.flush().map(|()| reply.status)
}
