//! What a name means: aliases, and the builtins that ask or choose.

use std::sync::Arc;

use strands_shell_kit::fail;
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::Access;

use super::{find, for_each, operands, parse_options, usage};
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::{Interpreter, quote};

const KEYWORDS: &str =
    "! [[ ]] { } case coproc do done elif else esac fi for function if in select then time until while";

/// One meaning of a name.
struct Meaning {
    /// `type -t`
    kind: &'static str,
    /// `command -v`
    short: Vec<u8>,
    /// What follows "NAME is ".
    long: Vec<u8>,
}

pub(super) fn alias(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+p")?;
    for (name, text) in shell.aliases.iter().filter(|_| options.has("p") || options.operands.is_empty()) {
        shell.print_line(&[&definition(name, text)])?;
    }
    for_each(shell, "alias", options.operands, |shell, operand| {
        match (operand.iter().position(|&byte| byte == b'='), shell.aliases.get(operand)) {
            (Some(at @ 1..), _)
                if at > 255 || operand[..at].iter().any(|byte| b" \t\n|&;()<>/$`'\"\\".contains(byte)) =>
            {
                fail!("`{}': invalid alias name", show(&operand[..at]));
            }
            (Some(at @ 1..), _) => {
                let text = shell.budget.hold(operand.to_vec())?.slice(at + 1..);
                Arc::make_mut(&mut shell.aliases).insert(operand[..at].to_vec(), text);
            }
            (_, Some(text)) => shell.print_line(&[&definition(operand, text)])?,
            (_, None) => fail!("{}: not found", show(operand)),
        }
        Ok(0)
    })
}

pub(super) fn unalias(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+a")?;
    if options.has("a") {
        shell.aliases = Arc::default();
    } else if options.operands.is_empty() {
        return Err(usage("usage: unalias [-a] name [name ...]"));
    }
    for_each(shell, "unalias", options.operands, |shell, name| {
        match Arc::make_mut(&mut shell.aliases).remove(name) {
            Some(_) => Ok(0),
            None => fail!("{}: not found", show(name)),
        }
    })
}

pub(super) fn builtin(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    shell.budget.check_stack()?;
    match operands(args) {
        [] => Ok(0),
        [name, ..] if find(name).is_none() => fail!("{}: not a shell builtin", show(name)),
        argv => shell.run_unshadowed(argv, Vec::new()),
    }
}

pub(super) fn command(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    shell.budget.check_stack()?;
    let options = parse_options(args, "+p v V")?;
    let (flag, standard, argv) =
        (options.last_of(&["v", "V"]), options.has("p"), &args[args.len() - options.operands.len()..]);
    drop(options);
    let mut status = i32::from(!argv.is_empty());
    if flag.is_none() && standard && status != 0 && find(&argv[0]).is_none() && !argv[0].contains(&b'/') {
        return shell.run_program(&[&[[b"/usr/bin/", &argv[0][..]].concat()], &argv[1..]].concat());
    } else if flag.is_none() && status != 0 {
        return shell.run_unshadowed(argv, Vec::new());
    }
    for name in argv {
        match (meanings(shell, name).first(), flag) {
            (Some(meaning), Some("v")) => shell.print_line(&[&meaning.short]).map(|()| status = 0)?,
            (Some(meaning), _) => shell.print_line(&[name, b" is ", &meaning.long]).map(|()| status = 0)?,
            (None, Some("V")) => shell.warn(format_args!("command: {}: not found", show(name)))?,
            (None, _) => {}
        }
    }
    Ok(status)
}

pub(super) fn r#type(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+a f p P t")?;
    for_each(shell, "type", &options.operands, |shell, name| {
        let mut all = meanings(shell, name);
        all.retain(|it| {
            (it.kind == "file" || !options.has("P")) && (it.kind != "function" || !options.has("f"))
        });
        let style = options.last_of(&["p", "P", "t"]);
        for meaning in all.iter().take(if options.has("a") { usize::MAX } else { 1 }) {
            match style {
                Some("t") => shell.print_line(&[meaning.kind.as_bytes()])?,
                Some(_) if meaning.kind == "file" => shell.print_line(&[&meaning.short])?,
                Some(_) => {}
                None => shell.print_line(&[name, b" is ", &meaning.long])?,
            }
        }
        if all.is_empty() && style.is_none() {
            fail!("{}: not found", show(name));
        }
        Ok(all.is_empty().into())
    })
}

/// Paths are never remembered, so the table is always empty and `-r` has nothing to do.
pub(super) fn hash(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    if args.is_empty() {
        shell.print(b"hash: hash table empty\n")?;
    }
    for_each(shell, "hash", parse_options(args, "+r")?.operands, |shell, name| {
        match meanings(shell, name).is_empty() {
            true => fail!("{}: not found", show(name)),
            false => Ok(0),
        }
    })
}

/// In the order that they are tried.
fn meanings(shell: &Interpreter, name: &[u8]) -> Vec<Meaning> {
    let named = |kind, long: &[u8]| Meaning { kind, short: name.to_vec(), long: long.to_vec() };
    let alias = shell.aliases.get(name).filter(|_| shell.is(Setting::ExpandAliases)).map(|text| Meaning {
        short: definition(name, text),
        ..named("alias", &[b"aliased to `", &text[..], b"'"].concat())
    });
    let keyword =
        KEYWORDS.split(' ').any(|it| it.as_bytes() == name).then(|| named("keyword", b"a shell keyword"));
    let function = shell
        .functions
        .get(name)
        .map(|it| named("function", &[b"a function\n", &it.definition(name)[..]].concat()));
    let builtin = find(name).map(|_| named("builtin", b"a shell builtin"));
    let files = shell.search(name, Access::Execute).map(|path| Meaning {
        kind: "file",
        short: path.clone(),
        long: path,
    });
    [alias, keyword, function, builtin].into_iter().flatten().chain(files).collect()
}

fn definition(name: &[u8], text: &[u8]) -> Vec<u8> {
    [b"alias ", name, b"=", &quote::apostrophes(text)].concat()
}
