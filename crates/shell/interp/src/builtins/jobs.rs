//! Jobs, signals and traps.

use std::sync::Arc;

use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Error, fail, task};

use super::{for_each, parse_options, usage};
use crate::execute::{minutes, processor_time};
use crate::flow::Outcome;
use crate::process::Job;
use crate::signals::Trap;
use crate::variables::decimal;
use crate::{Interpreter, quote};

pub(super) fn wait(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+f n p=")?;
    let awaited = |job: &Job| job.number > 0 && !job.collected;
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for operand in &options.operands {
        if !operand.starts_with(b"%") && parse::<u32>(operand).is_none() {
            fail!("`{}': not a pid or valid job spec", show(operand));
        }
        groups.push(find(shell, operand).into_iter().collect());
    }
    if options.operands.is_empty() {
        groups = shell
            .jobs
            .list
            .iter()
            .enumerate()
            .filter(|(_, job)| awaited(job))
            .map(|(at, _)| vec![at])
            .collect();
    }
    if options.has("n") {
        groups = vec![groups.concat()];
    }
    let mut status = 0;
    for group in groups {
        let ended = || group.iter().find_map(|&at| Some((at, shell.jobs.list[at].task.status()?)));
        task::wait(|| group.is_empty() || ended().is_some() || shell.identity.has_pending().is_some())?;
        status = match (ended(), shell.identity.has_pending()) {
            (Some((at, status)), _) => {
                Arc::make_mut(&mut shell.jobs.list)[at].collected = true;
                let pid = shell.jobs.list[at].identity.pid;
                options
                    .value("p")
                    .map_or(Ok(status), |name| shell.set(name, decimal(pid)).map(|()| status))?
            }
            (None, Some(signal)) => return Ok(128 + i32::from(signal.0)),
            (None, None) if options.has("n") => 127,
            (None, None) => shell.warn("wait: no such job in this shell").map(|()| 127)?,
        };
    }
    Ok(if options.operands.is_empty() && !options.has("n") { 0 } else { status })
}

pub(super) fn jobs(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+l p r")?;
    task::yield_now()?;
    let running: Vec<_> = shell
        .jobs
        .list
        .iter()
        .filter(|it| it.number > 0 && !it.collected && it.task.status().is_none())
        .collect();
    for (index, job) in running.iter().enumerate() {
        let (mark, pid) = (["+", "-"].get(running.len() - 1 - index).unwrap_or(&" "), job.identity.pid);
        let long = if options.has("l") { pid.to_string() } else { String::new() };
        let line = format!("[{}]{mark} {long} {:24}{} &", job.number, "Running", show(&job.text));
        if options.operands.is_empty()
            || options
                .operands
                .iter()
                .any(|it| find(shell, it).is_some_and(|at| shell.jobs.list[at].identity.pid == pid))
        {
            shell.print_line(&[if options.has("p") { pid.to_string() } else { line }.as_bytes()])?;
        }
    }
    Ok(0)
}

pub(super) fn disown(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+a")?;
    if options.has("a") {
        Arc::make_mut(&mut shell.jobs.list).iter_mut().for_each(|job| job.number = 0);
        return Ok(0);
    }
    for_each(
        shell,
        "disown",
        if options.operands.is_empty() { vec![&b"%%"[..]] } else { options.operands },
        |shell, job| {
            let Some(at) = find(shell, job) else { fail!("{}: no such job", show(job)) };
            Arc::make_mut(&mut shell.jobs.list)[at].number = 0;
            Ok(0)
        },
    )
}

pub(super) fn kill(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let (signal, targets) = match args {
        [list] if list == b"-l" || list == b"-L" => return list_signals(shell),
        [list, signals @ ..] if list == b"-l" || list == b"-L" => {
            return for_each(shell, "kill", signals, |shell, signal| {
                let line = match parse::<u8>(signal) {
                    Some(status) => signal_named(&decimal(status % 128))?.name().into(),
                    None => decimal(signal_named(signal)?.0),
                };
                shell.print_line(&[&line]).map(|()| 0)
            });
        }
        [flag, name, rest @ ..] if flag == b"-s" || flag == b"-n" => (signal_named(name)?, rest),
        [flag, rest @ ..] if flag.starts_with(b"-") && flag != b"--" => (signal_named(&flag[1..])?, rest),
        _ => (signal_named(b"TERM")?, args),
    };
    if super::operands(targets).is_empty() {
        return Err(usage("usage: kill [-s sigspec | -sigspec] pid | jobspec ... or kill -l [sigspec]"));
    }
    // A job that has not had a turn yet gets one, to set its traps.
    task::yield_now()?;
    for_each(shell, "kill", super::operands(targets), |shell, target| {
        let job =
            find(shell, target).map(|at| &shell.jobs.list[at]).filter(|job| job.task.status().is_none());
        match (job, shell.identity.lineage().find(|identity| Some(identity.pid) == parse(target))) {
            (None, None) => fail!("({}) - No such process", show(target)),
            _ if !signal.is_signal() => {}
            (Some(job), _) if job.identity.catches(signal) => job.identity.send(signal),
            (Some(job), _) if signal.is_deadly() => job.task.kill(signal.0.into()),
            (Some(_), _) => {}
            (None, Some(ancestor)) => ancestor.send(signal),
        }
        Ok(0)
    })
}

pub(super) fn trap(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+l p")?;
    let print = |shell: &Interpreter, trap: Trap| {
        let Some(action) = shell.traps.actions.get(&trap) else { return Ok(()) };
        let prefix: &[u8] = if trap.is_signal() { b" SIG" } else { b" " };
        shell.print_line(&[b"trap -- ", &quote::apostrophes(action), prefix, trap.name().as_bytes()])
    };
    let (action, traps) = match &options.operands[..] {
        _ if options.has("l") => return list_signals(shell),
        [] => return shell.traps.actions.keys().try_for_each(|&trap| print(shell, trap)).map(|()| 0),
        traps if options.has("p") => {
            return for_each(shell, "trap", traps, |shell, it| print(shell, signal_named(it)?).map(|()| 0));
        }
        [only] if Trap::parse(only).is_none() => {
            return Err(usage("usage: trap [-lp] [[arg] signal_spec ...]"));
        }
        traps @ [first, rest @ ..]
            if rest.is_empty() || (first.iter().all(u8::is_ascii_digit) && Trap::parse(first).is_some()) =>
        {
            (None, traps)
        }
        [action, traps @ ..] => {
            ((*action != b"-").then(|| shell.budget.hold(action.to_vec())).transpose()?, traps)
        }
    };
    for_each(shell, "trap", traps, |shell, name| {
        shell.set_trap(signal_named(name)?, action.clone());
        Ok(0)
    })
}

pub(super) fn times(shell: &mut Interpreter, _: &[Vec<u8>]) -> Outcome {
    let (used, none) = (minutes(processor_time(), 3), minutes(0.0, 3));
    shell.print(format!("{used} {none}\n{none} {none}\n").as_bytes()).map(|()| 0)
}

fn list_signals(shell: &Interpreter) -> Outcome {
    let entry = |number| {
        format!(
            "{number:2}) SIG{}{}",
            Trap(number).name(),
            if number % 5 == 0 || number == 31 { '\n' } else { '\t' }
        )
    };
    shell.print((1..32).map(entry).collect::<String>().as_bytes()).map(|()| 0)
}

fn signal_named(text: &[u8]) -> Outcome<Trap> {
    Trap::parse(text)
        .ok_or_else(|| Error::new(format_args!("{}: invalid signal specification", show(text))).into())
}

/// The index of the job that a process number or `%spec` names.
fn find(shell: &Interpreter, spec: &[u8]) -> Option<usize> {
    let mut current =
        shell.jobs.list.iter().enumerate().rev().filter(|(_, job)| job.number > 0 && !job.collected);
    let found = match spec {
        b"%" | b"%%" | b"%+" => current.next(),
        b"%-" => current.nth(1),
        [b'%', rest @ ..] => current
            .find(|(_, job)| parse(rest).map_or(job.text.starts_with(rest), |it: usize| it == job.number)),
        _ => return shell.jobs.list.iter().rposition(|job| Some(job.identity.pid) == parse(spec)),
    };
    found.map(|(at, _)| at)
}
