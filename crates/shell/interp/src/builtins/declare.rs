//! `declare`, `local`, `export`, `readonly` and `unset`.

use std::sync::Arc;

use strands_shell_kit::fail;
use strands_shell_kit::text::show;
use strands_shell_syntax::{self as syntax, CommandKind};

use super::{for_each, parse_options, usage};
use crate::assign::{Item, Location, check_name, is_name};
use crate::flow::Outcome;
use crate::simple::Arrays;
use crate::variables::{Associative, Attributes, Key, Value};
use crate::{Interpreter, quote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Declaration {
    Declare,
    Local,
    Export,
    Readonly,
}

/// The letters given after `-` and after `+`.
struct Request {
    kind: Declaration,
    on: Vec<u8>,
    off: Vec<u8>,
}

/// `name[subscript]+=value`
struct Operand<'a> {
    name: &'a [u8],
    /// With the subscript.
    reference: &'a [u8],
    append: bool,
    value: Option<&'a [u8]>,
}

pub(crate) fn declare(
    shell: &mut Interpreter,
    kind: Declaration,
    args: &[Vec<u8>],
    arrays: Arrays,
) -> Outcome {
    let (request, skipped) = Request::parse(kind, args)?;
    let (names, mut arrays) = (&args[skipped..], arrays.into_iter().peekable());
    if kind == Declaration::Local && shell.variables.function_level() == 0 {
        fail!("can only be used in a function");
    }
    if request.has(b'f') || request.has(b'F') {
        return functions(shell, &request, names);
    }
    if names.is_empty() {
        return list(shell, &request).map(|()| 0);
    }
    for_each(shell, "declare", (skipped..).zip(names), |shell, (position, text)| {
        if request.has(b'p') && request.makes_locals() {
            let level = shell.variables.function_level();
            let variable = shell.variable(text).filter(|it| kind != Declaration::Local || it.level == level);
            let Some(variable) = variable else { fail!("{}: not found", show(text)) };
            return shell.print_line(&[&quote::declaration(text, &variable)]).map(|()| 0);
        }
        let (operand, items) = (Operand::parse(text), arrays.next_if(|it| it.0 == position).map(|it| it.1));
        let locals = if request.has(b'g') { shell.variables.expose_global(operand.name) } else { Vec::new() };
        let outcome = declare_one(shell, &request, &operand, items);
        shell.variables.cover(operand.name, locals);
        outcome.map(|()| 0)
    })
}

pub(super) fn unset(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+f n v")?;
    for_each(shell, "unset", &options.operands, |shell, &text| {
        let is_variable = shell.variables.get(text).is_some() || text.ends_with(b"]");
        if options.has("f") || (options.flags.is_empty() && !is_variable && shell.variable(text).is_none()) {
            if shell.functions.get(text).is_some_and(|function| function.readonly) {
                fail!("{}: cannot unset: readonly function", show(text));
            }
            Arc::make_mut(&mut shell.functions).remove(text);
            return Ok(0);
        }
        let emptied = text.strip_suffix(b"[@]").or(text.strip_suffix(b"[*]"));
        let Location { name, key } = match emptied {
            _ if options.has("n")
                && !shell.variables.get(text).is_some_and(|it| it.has(Attributes::NAMEREF)) =>
            {
                return Ok(0);
            }
            _ if options.has("n") => Location { name: text.into(), key: None },
            None => match Operand::parse(text) {
                // A key is taken as it is if it exists, since it has been expanded once already.
                Operand { name, reference, value: None, .. }
                    if let [b'[', key @ .., b']'] = &reference[name.len()..]
                        && let literal =
                            (Location { name: shell.follow(name)?, key: Some(Key::Name(key.to_vec())) })
                        && shell.load(&literal, |_| ()).is_some() =>
                {
                    literal
                }
                _ => shell.locate_text(text)?,
            },
            Some(array) => shell.locate_text(array)?,
        };
        if shell.check_writable(&name).is_err() {
            fail!("{}: cannot unset: readonly variable", show(&name));
        }
        let Some(variable) = shell.variables.get_mut(&name) else { return Ok(0) };
        match (&mut variable.value, key) {
            (Value::Associative(_), _) if emptied.is_some() => {
                variable.value.remove(&Key::Name(text[text.len() - 2..][..1].into()))
            }
            (Value::Indexed(_), _) if emptied.is_some() => variable.value = Value::list([]),
            (_, Some(Key::Index(..0))) => fail!("{}: bad array subscript", show(text)),
            (array, Some(key)) if array.is_array() => array.remove(&key),
            (Value::Scalar(_), Some(Key::Index(index))) if index != 0 => {
                fail!("{}: not an array variable", show(&name))
            }
            _ => {
                shell.variables.unset(&name);
                return Ok(0);
            }
        }
        Ok(variable.settle(&shell.budget).map(|()| 0)?)
    })
}

impl Request {
    /// Also gives how many arguments were options.
    fn parse(kind: Declaration, args: &[Vec<u8>]) -> Outcome<(Self, usize)> {
        let (allowed, implied): (&[u8], &[u8]) = match kind {
            Declaration::Export => (b"aAfnp", b"x"),
            Declaration::Readonly => (b"aAfp", b"r"),
            _ => (b"aAfFgiIlnprtux", b""),
        };
        let (mut request, mut count) = (Self { kind, on: implied.to_vec(), off: Vec::new() }, 0);
        while let Some([sign @ (b'-' | b'+'), letters @ ..]) =
            args.get(count).map(Vec::as_slice).filter(|it| it.len() > 1)
        {
            count += 1;
            if letters == b"-" {
                break;
            }
            if let Some(&unknown) = letters.iter().find(|letter| !allowed.contains(letter)) {
                return Err(usage(format_args!("-{}: invalid option", char::from(unknown))));
            }
            if *sign == b'-' { &mut request.on } else { &mut request.off }.extend(letters);
        }
        if kind == Declaration::Export && request.has(b'n') {
            request.on.retain(|letter| !b"nx".contains(letter));
            request.off.push(b'x');
        }
        Ok((request, count))
    }

    fn has(&self, letter: u8) -> bool {
        self.on.contains(&letter)
    }

    fn makes_locals(&self) -> bool {
        matches!(self.kind, Declaration::Declare | Declaration::Local)
    }
}

impl<'a> Operand<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let mut depth = 0;
        let equals = text.iter().position(|&byte| {
            depth += isize::from(byte == b'[') - isize::from(byte == b']');
            byte == b'=' && depth <= 0
        });
        let left = &text[..equals.unwrap_or(text.len())];
        let reference = left.strip_suffix(b"+").filter(|_| equals.is_some()).unwrap_or(left);
        let name = reference.split(|&byte| byte == b'[').next().unwrap_or(reference);
        Self {
            name,
            reference,
            append: reference.len() < left.len(),
            value: equals.map(|at| &text[at + 1..]),
        }
    }
}

fn declare_one(
    shell: &mut Interpreter,
    request: &Request,
    operand: &Operand,
    items: Option<Vec<Item>>,
) -> Outcome<()> {
    let Operand { name, reference, append, value } = *operand;
    if request.kind == Declaration::Local && name == b"-" {
        shell.frame.iter().for_each(|frame| _ = frame.settings.set(shell.settings));
        return Ok(());
    }
    check_name(if request.makes_locals() { name } else { reference })?;
    let level = shell.variables.function_level();
    if request.makes_locals()
        && level > 0
        && !request.has(b'g')
        && shell.variables.get(name).is_none_or(|it| it.level != level)
    {
        let outer = shell.variables.get(name).cloned();
        if outer.as_ref().is_none_or(|outer| outer.level == 0) {
            shell.check_writable(name)?;
        }
        let local = shell.variables.bind_local(name);
        if let Some(outer) = outer {
            local.attributes.set(Attributes::EXPORTED, outer.has(Attributes::EXPORTED));
            if request.has(b'I') {
                (local.value, local.attributes) = (outer.value.clone(), outer.attributes);
            }
        }
    }
    let concerns_reference = request.has(b'n') || request.off.contains(&b'n');
    let target = if concerns_reference { name.into() } else { shell.follow(name)? };
    if !is_name(&target) {
        return value.map_or(Ok(()), |value| shell.set(&target, value.to_vec()));
    }
    if value.is_some() || request.off.contains(&b'r') {
        shell.check_writable(&target)?;
    }
    if request.has(b'n')
        && let Some(referent) = value
            .map(<[u8]>::to_vec)
            .or(shell.variables.get(name).and_then(|it| it.value.get(None).map(<[u8]>::to_vec)))
    {
        shell.check_referent(name, &referent)?;
    }
    let shaped = request.makes_locals() || value.is_some();
    set_attributes(shell, request, &target, shaped, reference.len() > name.len())?;
    let is_array = shell.variables.entry(&target).value.is_array()
        && (request.makes_locals() || request.has(b'a') || request.has(b'A'));
    match (items, value) {
        (Some(items), _) => shell.store_items(&target, items, append)?,
        (_, Some(text @ [b'(', .., b')'])) if is_array && reference == name => {
            let items = parse_items(shell, text, shell.is_associative(&target))?;
            shell.store_items(&target, items, append)?;
        }
        (_, Some(referent)) if request.has(b'n') => {
            shell.variables.entry(name).value = Value::Scalar(referent.to_vec())
        }
        (_, Some(value)) => {
            let location = if reference == name {
                Location { name: target[..].into(), key: None }
            } else {
                shell.locate_text(reference)?
            };
            shell.store(location, value.to_vec(), append)?;
        }
        (_, None) => {}
    }
    let variable = shell.variables.entry(&target);
    variable.attributes.set(Attributes::READONLY, request.has(b'r') || variable.has(Attributes::READONLY));
    Ok(variable.settle(&shell.budget)?)
}

/// All but `-r`, which comes after the assignment. `shaped` says whether `-a` and `-A` count.
fn set_attributes(
    shell: &mut Interpreter,
    request: &Request,
    name: &[u8],
    shaped: bool,
    subscripted: bool,
) -> Outcome<()> {
    let computed =
        shell.variables.get(name).is_none().then(|| shell.variable(name).map(|it| it.into_owned())).flatten();
    let variable = shell.variables.entry(name);
    if let Some(computed) = computed {
        (variable.value, variable.attributes) = (computed.value.clone(), computed.attributes);
    }
    let was_unset = matches!(variable.value, Value::Unset);
    match (&variable.value, shaped && request.has(b'A'), shaped && request.has(b'a')) {
        (Value::Indexed(_), true, _) => fail!("{}: cannot convert indexed to associative array", show(name)),
        (Value::Associative(_), false, true) => {
            fail!("{}: cannot convert associative to indexed array", show(name))
        }
        (array, ..) if array.is_array() && request.off.iter().any(|letter| b"aA".contains(letter)) => {
            fail!("{}: cannot destroy array variables in this way", show(name));
        }
        (Value::Associative(_), ..) => {}
        (_, true, _) => {
            if let Value::Scalar(old) =
                std::mem::replace(&mut variable.value, Value::Associative(Associative::default()))
            {
                variable.value.update(None, |value| *value = old);
            }
        }
        (_, _, indexed) if indexed || subscripted => _ = variable.value.make_indexed(),
        _ => {}
    }
    if was_unset && variable.value.is_array() {
        variable.attributes.set(Attributes::DECLARED, true);
    }
    for (bit, &letter) in Attributes::LETTERS.iter().enumerate().filter(|(_, letter)| **letter != b'r') {
        let displaced = (letter == b'l' && request.has(b'u')) || (letter == b'u' && request.has(b'l'));
        let on = (request.has(letter) || variable.has(Attributes(1 << bit)))
            && !displaced
            && !request.off.contains(&letter);
        variable.attributes.set(Attributes(1 << bit), on);
    }
    Ok(variable.settle(&shell.budget)?)
}

/// The elements of a quoted `(…)`.
fn parse_items(shell: &mut Interpreter, text: &[u8], associative: bool) -> Outcome<Vec<Item>> {
    let _held = shell.check_parsable(text)?;
    if let Ok([statement]) = syntax::parse([b"_=", text].concat()).as_deref()
        && let [command] = &statement.first.commands[..]
        && let CommandKind::Simple { assignments, .. } = &command.kind
        && let [syntax::Assignment { value: syntax::Value::Array(elements), source, .. }] = &assignments[..]
        && source.len() == text.len() + 2
    {
        return shell.expand_items(elements, associative);
    }
    fail!("{}: syntax error in an array's elements", show(text))
}

pub(super) fn list_values(shell: &Interpreter) -> Outcome<()> {
    shell.variables.sorted().into_iter().try_for_each(|(name, variable)| {
        let value =
            quote::value(variable, |text| if text.is_empty() { Vec::new() } else { quote::if_needed(text) });
        value.map_or(Ok(()), |value| shell.print_line(&[name, b"=", &value]))
    })
}

fn list(shell: &Interpreter, request: &Request) -> Outcome<()> {
    if request.kind == Declaration::Declare && request.on.is_empty() {
        return list_values(shell);
    }
    for (name, variable) in shell.variables.sorted() {
        let letters = variable.letters();
        if request.on.iter().all(|letter| b"gp".contains(letter) || letters.contains(letter))
            && (request.kind != Declaration::Local || variable.level == shell.variables.function_level())
        {
            shell.print_line(&[&quote::declaration(name, variable)])?;
        }
    }
    Ok(())
}

fn functions(shell: &mut Interpreter, request: &Request, names: &[Vec<u8>]) -> Outcome {
    let (export, readonly, unexport) = (request.has(b'x'), request.has(b'r'), request.off.contains(&b'x'));
    let wanted =
        shell.functions.iter().filter(|(_, it)| (it.exported || !export) && (it.readonly || !readonly));
    let mut all: Vec<_> = wanted.map(|(name, _)| name.to_vec()).collect();
    all.sort();
    for_each(shell, "declare", if names.is_empty() { &all[..] } else { names }, |shell, name| {
        let Some(function) = Arc::make_mut(&mut shell.functions).get_mut(&name[..]) else { return Ok(1) };
        if !names.is_empty() && (export || readonly || unexport) {
            function.exported = (function.exported || export) && !unexport;
            function.readonly |= readonly;
            return Ok(0);
        }
        let line = match (request.has(b'F'), names.is_empty()) {
            (true, true) => {
                let letters = [(true, "f"), (function.readonly, "r"), (function.exported, "x")]
                    .map(|(on, it)| if on { it } else { "" });
                [b"declare -", letters.concat().as_bytes(), b" ", name].concat()
            }
            (true, false) => name.clone(),
            (false, _) => function.definition(name),
        };
        shell.print_line(&[&line]).map(|()| 0)
    })
}
