//! The working directory, its stack, and the umask.

use std::sync::Arc;

use strands_shell_kit::text::{apply_mode, parse, show};
use strands_shell_kit::vfs::path;
use strands_shell_kit::{About, Error, fail};

use super::{parse_options, usage};
use crate::Interpreter;
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::variables::Attributes;

impl Interpreter {
    /// As the script reached it, with links unresolved.
    pub(crate) fn working_directory(&self) -> Vec<u8> {
        let is_current = |path: &Vec<u8>| {
            *path == self.fs.cwd() || self.fs.canonicalize(path).is_ok_and(|it| it == self.fs.cwd())
        };
        self.get(b"PWD")
            .filter(|path| path.starts_with(b"/") && is_current(path))
            .unwrap_or_else(|| self.fs.cwd().to_vec())
    }

    pub(crate) fn directory_stack(&self) -> Vec<Vec<u8>> {
        [self.working_directory()].into_iter().chain(self.directories.iter().map(|it| it.to_vec())).collect()
    }

    fn change_directory(&mut self, to: &[u8], physical: bool) -> Outcome<()> {
        let old = self.working_directory();
        let mut new = path::normalize(&old, to);
        // `missing/..` is no directory, although its text is.
        let exists =
            !to.windows(2).any(|pair| pair == b"..") || self.fs.lookup(to).is_ok() || to.starts_with(b"..");
        if physical || !exists || self.fs.set_cwd(&new).is_err() {
            self.fs.set_cwd(to).about(to)?;
            new = self.fs.cwd().to_vec();
        }
        self.set(b"OLDPWD", old)?;
        self.variables.entry(b"OLDPWD").attributes.set(Attributes::EXPORTED, true);
        self.set(b"PWD", new)
    }

    /// Makes this the stack, going to its top unless `stay`, and prints it.
    fn set_stack(&mut self, stack: Vec<Vec<u8>>, stay: bool) -> Outcome {
        if !stay {
            self.change_directory(&stack[0], false)?;
        }
        let held = stack.into_iter().skip(1).map(|directory| self.budget.hold(directory));
        self.directories = Arc::new(held.collect::<Result<_, _>>()?);
        dirs(self, &[])
    }
}

pub(super) fn cd(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+L P")?;
    let named =
        |name: &str| shell.get(name.as_bytes()).ok_or_else(|| Error::new(format_args!("{name} not set")));
    let (mut to, mut announce) = match options.operands[..] {
        [] => (named("HOME")?, false),
        [b"-"] => (named("OLDPWD")?, true),
        [to] => (to.to_vec(), false),
        _ => fail!("too many arguments"),
    };
    if let Some(places) = shell
        .get(b"CDPATH")
        .filter(|_| !matches!(to.split(|&byte| byte == b'/').next(), Some(b"" | b"." | b"..")))
    {
        let mut paths = places.split(|&byte| byte == b':').map(|place| path::join(place, &to));
        if let Some(found) = paths.find(|path| shell.fs.metadata(path).is_ok_and(|it| it.is_dir())) {
            (announce, to) = (announce || found != to, found);
        }
    }
    if !to.is_empty() {
        shell.change_directory(
            &to,
            options.last_of(&["L", "P"]).map_or(shell.is(Setting::Physical), |it| it == "P"),
        )?;
    }
    if announce { pwd(shell, &[]) } else { Ok(0) }
}

pub(super) fn pwd(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let physical =
        parse_options(args, "+L P")?.last_of(&["L", "P"]).map_or(shell.is(Setting::Physical), |it| it == "P");
    shell
        .print_line(&[&if physical { shell.fs.cwd().to_vec() } else { shell.working_directory() }])
        .map(|()| 0)
}

pub(super) fn pushd(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let (options, mut stack) = (parse_options(args, "-n")?, shell.directory_stack());
    match options.operands[..] {
        [] if stack.len() < 2 => fail!("no other directory"),
        [] => stack.swap(0, 1),
        [place] if let Some(index) = position(place, stack.len())? => stack.rotate_left(index),
        [b"-"] => stack.insert(0, shell.get(b"OLDPWD").unwrap_or_default()),
        [directory] => stack.insert(options.has("n").into(), directory.to_vec()),
        _ => fail!("too many arguments"),
    }
    shell.set_stack(stack, options.has("n"))
}

pub(super) fn popd(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let (options, mut stack) = (parse_options(args, "-n")?, shell.directory_stack());
    let index = match options.operands.first() {
        None => options.has("n").into(),
        Some(place) => position(place, stack.len())?
            .ok_or_else(|| usage(format_args!("{}: invalid argument", show(place))))?,
    };
    if stack.len() < 2 {
        fail!("directory stack empty");
    }
    stack.remove(index);
    shell.set_stack(stack, index > 0)
}

pub(super) fn dirs(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let (options, mut stack) = (parse_options(args, "-c l p v")?, shell.directory_stack());
    if options.has("c") {
        shell.directories = Arc::default();
        return Ok(0);
    }
    if let Some(place) = options.operands.first() {
        let index = position(place, stack.len())?
            .ok_or_else(|| usage(format_args!("{}: invalid argument", show(place))))?;
        stack = vec![stack.swap_remove(index)];
    }
    let home = shell.get(b"HOME").filter(|home| home.len() > 1 && !options.has("l"));
    for (index, directory) in stack.iter_mut().enumerate() {
        if let Some(home) = home.as_ref().filter(|home| path::is_within(directory, home)) {
            directory.splice(..home.len(), *b"~");
        }
        if options.has("v") {
            directory.splice(..0, format!("{index:2}  ").into_bytes());
        }
    }
    shell
        .print_line(&[&stack.join(if options.has("p") || options.has("v") { &b'\n' } else { &b' ' })])
        .map(|()| 0)
}

pub(super) fn umask(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let (options, allowed) = (parse_options(args, "+p S")?, !shell.fs.umask & 0o777);
    if let Some(mode) = options.operands.first() {
        let Some(bits) = apply_mode(mode, allowed, true, 0) else { fail!("{}: invalid mode", show(mode)) };
        shell.fs.umask = 0o777 & if mode[0].is_ascii_digit() { bits } else { !bits };
        return Ok(0);
    }
    let letters = |shift: u32| {
        "rwx"
            .chars()
            .zip([4, 2, 1])
            .filter(|it| allowed >> shift & it.1 != 0)
            .map(|it| it.0)
            .collect::<String>()
    };
    let (prefix, text) = match options.has("S") {
        true => ("umask -S ", format!("u={},g={},o={}", letters(6), letters(3), letters(0))),
        false => ("umask ", format!("{:04o}", shell.fs.umask)),
    };
    shell.print_line(&[if options.has("p") { prefix.as_bytes() } else { b"" }, text.as_bytes()]).map(|()| 0)
}

/// `+N` from the top of the stack, or `-N` from its bottom.
fn position(text: &[u8], length: usize) -> Outcome<Option<usize>> {
    let [sign @ (b'+' | b'-'), digits @ ..] = text else { return Ok(None) };
    match parse::<usize>(digits) {
        Some(index) if index >= length => fail!("{}: directory stack index out of range", show(text)),
        index => Ok(index.map(|index| if *sign == b'+' { index } else { length - 1 - index })),
    }
}
