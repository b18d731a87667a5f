//! Every method but `run`, by its name in snake case.

use std::sync::Arc;

use strands_shell_kit::vfs::Vfs;

use super::error::without_panic;
use super::value::Argument;
use super::{Command, Error, ErrorKind, Handle, Job, Result, Value, command, options};
use crate::config::check_variable;
use crate::{Change, Config, FileError, FileInfo, Shell, Snapshot, files};

/// Something that the other language holds without looking inside.
#[derive(Clone)]
pub enum Object {
    Shell(Handle),
    /// With the config of the shell that took it, which is how its forks are recognised.
    Snapshot(Arc<(Snapshot, Arc<Config>)>),
    Command(Arc<Command>),
    Job(Arc<Job>),
}

impl Object {
    /// Calls a method on this thread. While it waits for a busy shell, it gives up if `is_interrupted`.
    /// `config`, `cancel`, `finish` and `fail` never wait.
    pub fn call(
        &self,
        method: &str,
        arguments: &[Value],
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Value> {
        match (self, method) {
            (Self::Shell(shell), "config") => return Ok(options::describe(shell.config())),
            (Self::Shell(shell), "cancel") => shell.cancel(),
            (Self::Shell(shell), "close") => shell.close(is_interrupted),
            (Self::Shell(shell), _) => {
                return shell.with(is_interrupted, |it| call_shell(it, method, arguments));
            }
            (Self::Job(job), "cancel") => job.cancel(),
            (Self::Command(command), "finish") => command.finish(arguments.first().unwrap_or(&Value::Null)),
            (Self::Command(command), "fail") => command.fail(Argument::at(arguments, 0, "message").text()?),
            (Self::Command(command), _) => {
                return without_panic(|| call_files(&command.fs, method, arguments));
            }
            _ => return Err(unknown(method)),
        }
        Ok(Value::Null)
    }
}

fn call_shell(shell: &mut Shell, method: &str, arguments: &[Value]) -> Result<Value> {
    let argument = |index, name| Argument::at(arguments, index, name);
    let unreadable = |cause| Error::new(ErrorKind::File, format!("cannot compare the files: {cause}"));
    Ok(match method {
        "get_env" => shell.get_env(argument(0, "key").text()?).map(Value::text).into(),
        "set_env" => {
            let (key, value) = (argument(0, "key").checked(check_variable)?, argument(1, "value").text()?);
            shell.set_env(&key, value).map_err(|error| Error::new(ErrorKind::Value, error))?;
            Value::Null
        }
        "commands" => Value::list(shell.commands()),
        "register" => {
            let (name, reads_stdin) = (argument(0, "name").text()?, argument(1, "stdin").flag()?);
            let known_as = name.to_owned();
            shell.register(name, move |cx| command::run(&known_as, reads_stdin, cx)).map_err(|cause| {
                match cause {
                    FileError::Invalid => argument(0, "name").invalid("not a valid command name"),
                    _ => Error::file(name.as_bytes(), cause),
                }
            })?;
            Value::Null
        }
        "fork" => Value::Object(Object::Shell(shell.fork().into())),
        "snapshot" => Value::Object(Object::Snapshot(Arc::new((shell.snapshot(), shell.config.clone())))),
        "restore" => {
            shell.restore(own_snapshot(shell, &argument(0, "snapshot"))?);
            Value::Null
        }
        "changes" => {
            let since = argument(0, "since").optional(|it| own_snapshot(shell, it))?;
            Value::list(
                since.map_or_else(|| shell.changes(), |it| shell.changes_since(it)).map_err(unreadable)?,
            )
        }
        "diff" => shell.diff().map_err(unreadable)?.into(),
        "commit" => Value::list(shell.commit()?),
        _ => call_files(shell.fs(), method, arguments)?,
    })
}

fn call_files(fs: &Vfs, method: &str, arguments: &[Value]) -> Result<Value> {
    let path = Argument::at(arguments, 0, "path").data()?;
    let outcome = match method {
        "read_file" => fs.read(&path).map(Value::Bytes),
        "write_file" => {
            files::write(fs, &path, Argument::at(arguments, 1, "content").bytes()?).map(|()| Value::Null)
        }
        "remove_file" => match fs.remove_file(&path) {
            // As strands-shell reports it, and POSIX allows.
            Err(FileError::IsADirectory) => Err(FileError::Denied),
            removed => removed.map(|()| Value::Null),
        },
        "list_files" => files::list(fs, &path).map(Value::list),
        _ => return Err(unknown(method)),
    };
    outcome.map_err(|cause| Error::file(&path, cause))
}

/// Another shell's snapshot would bring its binds and credentials with it.
fn own_snapshot<'a>(shell: &Shell, snapshot: &Argument<'a>) -> Result<&'a Snapshot> {
    match snapshot.value {
        Value::Object(Object::Snapshot(taken)) if Arc::ptr_eq(&taken.1, &shell.config) => Ok(&taken.0),
        Value::Object(Object::Snapshot(_)) => Err(snapshot.invalid("it is of an unrelated shell")),
        _ => Err(snapshot.expected("a snapshot")),
    }
}

fn unknown(method: &str) -> Error {
    Error::new(ErrorKind::Type, format!("no method `{method}`"))
}

impl From<FileInfo> for Value {
    fn from(FileInfo { name, is_dir, size }: FileInfo) -> Self {
        let size = size.map(|size| Self::Integer(size as i64));
        Self::Record(vec![("name", Self::text(name)), ("is_dir", Self::Bool(is_dir)), ("size", size.into())])
    }
}

impl From<Change> for Value {
    fn from(Change { path, before, after }: Change) -> Self {
        let kind = match (before, after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "modified",
        };
        let is_dir = after.or(before).is_some_and(|file| file.is_dir());
        Self::Record(vec![("path", Self::text(path)), ("kind", kind.into()), ("is_dir", Self::Bool(is_dir))])
    }
}
