//! The commands that need the shell's own state.

mod control;
mod declare;
mod directory;
mod jobs;
mod lookup;
mod options;
mod print;
mod read;

use declare::Declaration;
pub(crate) use declare::declare;
pub(crate) use options::apply_options;
pub(crate) use read::read;
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Error, Options};

use crate::Interpreter;
use crate::flow::{Flow, Outcome};

pub(crate) enum Builtin {
    Plain(fn(&mut Interpreter, &[Vec<u8>]) -> Outcome),
    Declaration(Declaration),
}

pub(crate) fn find(name: &[u8]) -> Option<Builtin> {
    Some(Builtin::Plain(match name {
        b"declare" | b"typeset" => return Some(Builtin::Declaration(Declaration::Declare)),
        b"export" => return Some(Builtin::Declaration(Declaration::Export)),
        b"local" => return Some(Builtin::Declaration(Declaration::Local)),
        b"readonly" => return Some(Builtin::Declaration(Declaration::Readonly)),
        b":" | b"true" => |_, _| Ok(0),
        b"." | b"source" => control::source,
        b"[" => |shell, args| match args.split_last() {
            Some((last, inner)) if last == b"]" => shell.test(inner),
            _ => Err(usage("missing `]'")),
        },
        b"alias" => lookup::alias,
        b"break" => |shell, args| control::leave_loop(shell, args, Flow::Break),
        b"builtin" => lookup::builtin,
        b"caller" => control::caller,
        b"cd" => directory::cd,
        b"command" => lookup::command,
        b"continue" => |shell, args| control::leave_loop(shell, args, Flow::Continue),
        b"dirs" => directory::dirs,
        b"disown" => jobs::disown,
        b"echo" => print::echo,
        b"eval" => control::eval,
        b"exec" => control::exec,
        b"exit" => control::exit,
        b"false" => |_, _| Ok(1),
        b"getopts" => options::getopts,
        b"hash" => lookup::hash,
        b"jobs" => jobs::jobs,
        b"kill" => jobs::kill,
        b"let" => control::r#let,
        b"mapfile" | b"readarray" => read::mapfile,
        b"popd" => directory::popd,
        b"printf" => print::printf,
        b"pushd" => directory::pushd,
        b"pwd" => directory::pwd,
        b"read" => read::read,
        b"return" => control::r#return,
        b"set" => options::set,
        b"shift" => control::shift,
        b"shopt" => options::shopt,
        b"test" => Interpreter::test,
        b"times" => jobs::times,
        b"trap" => jobs::trap,
        b"type" => lookup::r#type,
        b"umask" => directory::umask,
        b"unalias" => lookup::unalias,
        b"unset" => declare::unset,
        b"wait" => jobs::wait,
        _ => return None,
    }))
}

fn parse_options<'a>(args: &'a [Vec<u8>], list: &'static str) -> Outcome<Options<'a>> {
    Options::parse(args, list).map_err(usage)
}

/// For a builtin without options.
fn operands(args: &[Vec<u8>]) -> &[Vec<u8>] {
    &args[usize::from(args.first().is_some_and(|first| first == b"--"))..]
}

fn usage(message: impl std::fmt::Display) -> Flow {
    Error::new(message).with_status(2).into()
}

fn number(text: &[u8]) -> Outcome<i64> {
    parse(text.trim_ascii())
        .ok_or_else(|| Error::new(format_args!("{}: numeric argument required", show(text))).into())
}

/// Handles each operand in turn. A failure is printed, and makes the status 1.
fn for_each<T>(
    shell: &mut Interpreter,
    name: &str,
    operands: impl IntoIterator<Item = T>,
    mut each: impl FnMut(&mut Interpreter, T) -> Outcome,
) -> Outcome {
    operands.into_iter().try_fold(0, |status, operand| {
        shell.budget.check()?;
        let outcome = each(shell, operand);
        Ok(shell.reported(name, outcome)?.max(status))
    })
}
