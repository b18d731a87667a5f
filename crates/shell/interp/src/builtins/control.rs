//! Builtins that steer the script.

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::Access;
use strands_shell_kit::{Bytes, Error, Process, Spawn, fail};

use super::{number, operands, parse_options, usage};
use crate::Interpreter;
use crate::flow::{Flow, Outcome};
use crate::settings::Setting;
use crate::variables::{Arguments, decimal};

pub(super) fn leave_loop(shell: &mut Interpreter, args: &[Vec<u8>], flow: fn(usize) -> Flow) -> Outcome {
    if shell.loops == 0 {
        return shell.warn("break and continue are only meaningful in a loop").map(|()| 0);
    }
    match sole_number(shell, args)?.unwrap_or(Ok(1)) {
        Ok(count @ 1..) => {
            shell.status = 0;
            Err(flow(shell.loops.min(count as usize)))
        }
        Ok(count) => {
            shell.warn(format_args!("{count}: loop count out of range"))?;
            shell.status = 1;
            Err(Flow::Break(shell.loops))
        }
        Err(flow) => Err(Flow::Exit(shell.reported("", Err(flow)).map(|_| shell.status | 128)?)),
    }
}

pub(super) fn exit(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    Err(Flow::Exit(status_given(shell, args)?.unwrap_or(shell.traps.status.unwrap_or(shell.status))))
}

pub(super) fn r#return(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    if !shell.frame.as_ref().is_some_and(|frame| frame.returns) {
        return Err(usage("can only `return' from a function or sourced script"));
    }
    Err(Flow::Return(status_given(shell, args)?.unwrap_or(shell.status)))
}

pub(super) fn shift(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    match usize::try_from(sole_number(shell, args)?.unwrap_or(Ok(1))?) {
        Ok(count) if count > shell.arguments.all().len() => Ok(1),
        Ok(count) => Ok(shell.arguments.shift(count, &shell.budget).map(|()| 0)?),
        Err(_) => fail!("shift count out of range"),
    }
}

pub(super) fn eval(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let text = shell.budget.hold(parse_options(args, "+")?.operands.join(&b' '))?;
    shell.deeper(|shell| shell.run_text(text, shell.line))
}

pub(super) fn source(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let Some((file, arguments)) = operands(args).split_first() else {
        return Err(usage("filename argument required"));
    };
    let path = shell
        .search(file, Access::Read)
        .next()
        .filter(|_| shell.is(Setting::SourcePath))
        .unwrap_or(file.clone());
    let text = shell.read_script(&path).map_err(|flow| flow.into_error().with_status(1))?;
    let outer = match arguments {
        [] => None,
        _ => {
            Some(std::mem::replace(&mut shell.arguments, Arguments::new(arguments.to_vec(), &shell.budget)?))
        }
    };
    let outcome = shell.in_frame(Bytes::from_static(b"source"), path.into(), |shell| shell.run_text(text, 1));
    if let Some(outer) = outer {
        shell.arguments = outer;
    }
    outcome
}

pub(super) fn exec(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+c")?;
    if options.operands.is_empty() {
        return Ok(0);
    }
    let command = Spawn {
        environment: options.has("c").then(Vec::new),
        ..Spawn::new(options.operands.iter().copied())
    };
    shell.traps = Default::default();
    Err(Flow::Exit(shell.spawn(command)?.wait()?))
}

pub(super) fn r#let(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let last =
        operands(args).iter().try_fold(None, |_, expression| shell.evaluate_text(expression).map(Some))?;
    Ok(i32::from(last.ok_or_else(|| Error::new("expression expected"))? == 0))
}

pub(super) fn caller(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let depth = args.first().map(|depth| number(depth)).transpose()?;
    let Some(frame) = shell.frames().nth(depth.unwrap_or(0) as usize) else { return Ok(1) };
    let line = decimal(frame.line);
    match (&frame.caller, depth) {
        (Some(caller), Some(_)) => shell.print_line(&[&line, b" ", &caller.name, b" ", &caller.source])?,
        (Some(caller), None) => shell.print_line(&[&line, b" ", &caller.source])?,
        (None, None) => shell.print_line(&[&line, b" NULL"])?,
        (None, Some(_)) => return Ok(1),
    }
    Ok(0)
}

fn status_given(shell: &Interpreter, args: &[Vec<u8>]) -> Outcome<Option<i32>> {
    let status = |given: Outcome<i64>| {
        given.map(|it| it as i32 & 0xff).or_else(|flow| shell.reported("", Err(flow)).map(|_| 2))
    };
    sole_number(shell, args)?.map(status).transpose()
}

/// A second argument drops the rest of the line, as in bash.
fn sole_number(shell: &Interpreter, args: &[Vec<u8>]) -> Outcome<Option<Outcome<i64>>> {
    match operands(args) {
        [first, extra, ..] if number(first).is_ok() => {
            Err(shell.aborted(Error::new(format_args!("{}: too many arguments", show(extra))).into()))
        }
        args => Ok(args.first().map(|only| number(only))),
    }
}
