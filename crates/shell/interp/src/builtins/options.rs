//! `set`, `shopt` and `getopts`.

use strands_shell_kit::fail;
use strands_shell_kit::text::{parse, show};

use super::{for_each, parse_options, usage};
use crate::Interpreter;
use crate::flow::Outcome;
use crate::settings::{SET_OPTIONS, SHOPT_OPTIONS, Setting, named};
use crate::variables::{Arguments, decimal};

/// The arguments after the options. `None` leaves the positional parameters as they are.
type Operands<'a> = Option<&'a [Vec<u8>]>;

pub(super) fn set(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    if args.is_empty() {
        super::declare::list_values(shell)?;
    }
    if let (_, Some(operands)) = apply_options(shell, args, b"")? {
        shell.arguments = Arguments::new(operands.to_vec(), &shell.budget)?;
    }
    Ok(0)
}

/// Applies the options of `set`. Gives those of the `others` that were among them, and what follows.
pub(crate) fn apply_options<'a>(
    shell: &mut Interpreter,
    mut args: &'a [Vec<u8>],
    others: &[u8],
) -> Outcome<(Vec<u8>, Operands<'a>)> {
    let (mut seen, invoked) = (Vec::new(), !others.is_empty());
    while let Some([sign @ (b'-' | b'+'), letters @ ..]) = args.first().map(Vec::as_slice) {
        let on = *sign == b'-';
        args = &args[1..];
        match letters {
            b"-" if on => return Ok((seen, Some(args))),
            b"" if on => {
                [Setting::XTrace, Setting::Verbose].into_iter().for_each(|it| shell.settings.set(it, false));
                break;
            }
            // There are no start-up files to read or to skip.
            b"-login" | b"-noprofile" | b"-norc" if invoked => continue,
            b"-posix" if invoked => {
                shell.settings.set(Setting::Posix, true);
                continue;
            }
            _ => {}
        }
        for &letter in letters {
            let table = if letter == b'O' && invoked { SHOPT_OPTIONS } else { SET_OPTIONS };
            let setting = match letter {
                _ if others.contains(&letter) => {
                    seen.push(letter);
                    continue;
                }
                _ if letter == b'o' || (letter == b'O' && invoked) => {
                    if args.first().is_none_or(|name| matches!(name.first(), Some(b'-' | b'+'))) {
                        table.iter().try_for_each(|it| print_option(shell, it.0, it.2, true, !on))?;
                        continue;
                    }
                    let name = args.split_off_first().map_or(&[][..], Vec::as_slice);
                    named(table, name)
                        .ok_or_else(|| usage(format_args!("{}: invalid option name", show(name))))?
                }
                _ => match table.iter().find(|option| option.1 == letter && letter != b' ') {
                    Some(option) => option.2,
                    None => return Err(usage(format_args!("{}: invalid option", show(&[*sign, letter])))),
                },
            };
            change(shell, setting, on);
        }
    }
    Ok((seen, Some(args).filter(|args| !args.is_empty())))
}

pub(super) fn shopt(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+o p q s u")?;
    let (table, wanted) = (
        if options.has("o") { SET_OPTIONS } else { SHOPT_OPTIONS },
        options.last_of(&["s", "u"]).map(|it| it == "s"),
    );
    let print = |shell: &Interpreter, name: &str, setting| match options.has("q") {
        true => Ok(()),
        false => print_option(shell, name, setting, options.has("o"), options.has("p")),
    };
    for option in
        table.iter().filter(|it| options.operands.is_empty() && wanted.is_none_or(|on| on == shell.is(it.2)))
    {
        print(shell, option.0, option.2)?;
    }
    for_each(shell, "shopt", &options.operands, |shell, name| {
        let Some(setting) = named(table, name) else { fail!("{}: invalid shell option name", show(name)) };
        match wanted {
            Some(on) => change(shell, setting, on),
            None => print(shell, &show(name), setting)?,
        }
        Ok(i32::from(wanted.is_none() && !shell.is(setting)))
    })
}

pub(super) fn getopts(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let [letters, name, given @ ..] = super::operands(args) else {
        return Err(usage("usage: getopts optstring name [arg ...]"));
    };
    let positional = shell.arguments.clone();
    let words = if given.is_empty() { positional.all() } else { given };
    let mut index = shell
        .value(b"OPTIND")
        .and_then(|index| parse::<usize>(&index))
        .unwrap_or(1)
        .clamp(1, words.len() + 1);
    let (word, silent) = (words.get(index - 1).map_or(&[][..], Vec::as_slice), letters.starts_with(b":"));
    let at = Some(shell.option_offset).filter(|&at| at > 0 && at < word.len()).unwrap_or(1);
    let ended = !word.starts_with(b"-") || word == b"-" || word == b"--";
    let (mut result, mut argument, mut offset) = (b'?', None, 0);
    if ended {
        index += usize::from(word == b"--");
    } else {
        let (letter, rest) = (word[at], &word[at + 1..]);
        let known = letters.iter().position(|&it| it == letter && letter != b':');
        let takes_value = known.is_some_and(|known| letters.get(known + 1) == Some(&b':'));
        if takes_value {
            argument = if rest.is_empty() { words.get(index).cloned() } else { Some(rest.to_vec()) };
            index += usize::from(rest.is_empty() && argument.is_some());
        }
        (index, offset) = if rest.is_empty() || takes_value { (index + 1, 0) } else { (index, at + 1) };
        match (known.is_some() && takes_value == argument.is_some(), silent) {
            (true, _) => result = letter,
            (false, true) => (result, argument) = (if takes_value { b':' } else { b'?' }, Some(vec![letter])),
            _ if shell.value(b"OPTERR").is_some_and(|it| *it == *b"0") => {}
            _ => {
                let problem = if takes_value { "option requires an argument" } else { "illegal option" };
                shell.print_error(
                    format!("{}: {problem} -- {}\n", show(&shell.name), char::from(letter)).as_bytes(),
                )?;
            }
        }
    }
    shell.set(b"OPTIND", decimal(index))?;
    shell.option_offset = offset;
    match argument {
        Some(argument) => shell.set(b"OPTARG", argument)?,
        None => shell.variables.unset(b"OPTARG"),
    }
    shell.set(name, vec![result]).map(|()| ended.into())
}

fn change(shell: &mut Interpreter, setting: Setting, on: bool) {
    match setting {
        Setting::Emacs if on => shell.settings.set(Setting::Vi, false),
        Setting::Vi if on => shell.settings.set(Setting::Emacs, false),
        _ => {}
    }
    shell.settings.set(setting, on);
}

fn print_option(
    shell: &Interpreter,
    name: &str,
    setting: Setting,
    of_set: bool,
    reusable: bool,
) -> Outcome<()> {
    let line = match (reusable, of_set, shell.is(setting)) {
        (true, true, on) => format!("set {}o {name}\n", if on { '-' } else { '+' }),
        (true, false, on) => format!("shopt -{} {name}\n", if on { 's' } else { 'u' }),
        (false, _, on) => format!("{name:15}\t{}\n", if on { "on" } else { "off" }),
    };
    shell.print(line.as_bytes())
}
