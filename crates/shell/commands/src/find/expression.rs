//! The expression of `find`. It is a language of its own, rather than a list of options.

use std::cmp::Ordering;
use std::time::SystemTime;

use strands_shell_kit::glob::{self, Glob};
use strands_shell_kit::regex::{Flags, Regex, Syntax, translate};
use strands_shell_kit::text::{apply_mode, parse, show};
use strands_shell_kit::vfs::{Access, Metadata, Open, USER};
use strands_shell_kit::{About, Context, Error, Follow, Result, Writer, fail};

use super::printf::{self, Directive};
use crate::system::date;

const MAX_NESTING: usize = 256;
const LS: &[u8] = br"%9i %6k %M %3n %-8u %-8g %8s %Tb %Te %TH:%TM %p";

type Test = Box<dyn Fn(&Metadata) -> bool>;

pub(super) enum Expression<'a> {
    Constant(bool),
    Not(Box<Self>),
    /// Stops at the first operand with this value: false for `-a`, true for `-o` and never for `,`.
    Sequence(Option<bool>, Vec<Self>),
    Name(Glob),
    Path(Glob),
    Target(Glob),
    Regex(Regex),
    /// With whether it is `-xtype`.
    Type(&'a [u8], bool),
    Empty,
    Access(Access),
    Metadata(Test),
    /// With the index of a file, or else to standard output.
    Print(Vec<Directive>, Option<usize>),
    Execute {
        argv: &'a [Vec<u8>],
        in_directory: bool,
        batch: Option<usize>,
    },
    Delete,
    Prune,
    Quit,
}

/// What an expression says about the whole search.
pub(super) struct Plan {
    pub(super) follow: Follow,
    pub(super) min_depth: usize,
    pub(super) max_depth: usize,
    pub(super) contents_first: bool,
    pub(super) one_device: bool,
    pub(super) files: Vec<(Vec<u8>, Writer)>,
    pub(super) batches: usize,
}

struct Parser<'a, 'p> {
    cx: &'p Context<'p>,
    rest: &'a [Vec<u8>],
    plan: Plan,
    syntax: Option<Syntax>,
    now: f64,
    has_action: bool,
    nesting: usize,
}

pub(super) fn compile<'a>(
    cx: &Context,
    args: &'a [Vec<u8>],
    follow: Follow,
) -> Result<(Expression<'a>, Plan)> {
    let plan = Plan {
        follow,
        min_depth: 0,
        max_depth: usize::MAX,
        contents_first: false,
        one_device: false,
        files: Vec::new(),
        batches: 0,
    };
    let now = seconds(SystemTime::now());
    let mut parser = Parser { cx, rest: args, plan, syntax: None, now, has_action: false, nesting: 0 };
    let mut expression = if args.is_empty() { Expression::Constant(true) } else { parser.sequence(None)? };
    if !parser.rest.is_empty() {
        fail!("invalid expression; you have too many ')'");
    }
    if !parser.has_action {
        let print = Expression::Print(printf::compile(br"%p\n")?, None);
        expression = Expression::Sequence(Some(false), vec![expression, print]);
    }
    if args.iter().any(|arg| arg == b"-delete")
        && args.iter().any(|arg| arg == b"-prune")
        && !args.iter().any(|arg| arg == b"-depth")
    {
        fail!("-delete turns on -depth, with which -prune does nothing; give -depth to go on anyway");
    }
    Ok((expression, parser.plan))
}

pub(super) fn seconds(time: SystemTime) -> f64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.map_or_else(|before| -before.duration().as_secs_f64(), |after| after.as_secs_f64())
}

impl<'a> Parser<'a, '_> {
    fn sequence(&mut self, stop: Option<bool>) -> Result<Expression<'a>> {
        let mut operands = Vec::new();
        loop {
            operands.push(match stop {
                None => self.sequence(Some(true))?,
                Some(true) => self.sequence(Some(false))?,
                Some(false) => self.unary()?,
            });
            match (stop, self.rest.first().map(Vec::as_slice)) {
                (None, Some(b","))
                | (Some(true), Some(b"-o" | b"-or"))
                | (Some(false), Some(b"-a" | b"-and")) => self.rest = &self.rest[1..],
                (None | Some(true), _) | (_, None | Some(b"," | b"-o" | b"-or" | b")")) => break,
                _ => {}
            }
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { Expression::Sequence(stop, operands) })
    }

    fn unary(&mut self) -> Result<Expression<'a>> {
        let Some(word) = self.rest.split_off_first() else {
            fail!("invalid expression: an operand is missing")
        };
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            fail!("the expression is nested more than {MAX_NESTING} deep");
        }
        self.cx.budget.check_stack()?;
        let expression = match &word[..] {
            b"!" | b"-not" => Expression::Not(self.unary()?.into()),
            b"(" => {
                let inside = self.sequence(None)?;
                if self.rest.split_off_first().is_none() {
                    fail!("invalid expression; I was expecting to find a ')' somewhere but did not see one.");
                }
                inside
            }
            b")" | b"," | b"-o" | b"-or" | b"-a" | b"-and" => {
                fail!("invalid expression; there is nothing before '{}'", show(word))
            }
            [b'-', name @ ..] => self.primary(&show(name))?,
            _ => fail!("paths must precede expression: `{}'", show(word)),
        };
        self.nesting -= 1;
        Ok(expression)
    }

    fn primary(&mut self, name: &str) -> Result<Expression<'a>> {
        let ignore_case = name.starts_with('i');
        let glob = |pattern| Glob::with_flags(pattern, glob::Flags { extglob: false, ignore_case });
        Ok(match name {
            "true" => Expression::Constant(true),
            "false" | "nouser" | "nogroup" => Expression::Constant(false),
            "name" | "iname" => Expression::Name(glob(self.argument(name)?)),
            "path" | "ipath" | "wholename" | "iwholename" => Expression::Path(glob(self.argument(name)?)),
            "lname" | "ilname" => Expression::Target(glob(self.argument(name)?)),
            "regex" | "iregex" => Expression::Regex(self.regex(name)?),
            "type" | "xtype" => {
                let letters = self.argument(name)?;
                if !letters.split(|&it| it == b',').all(|it| matches!(it, [one] if b"bcdflps".contains(one)))
                {
                    fail!("Unknown argument to -{name}: {}", show(letters));
                }
                Expression::Type(letters, name == "xtype")
            }
            "empty" => Expression::Empty,
            "readable" => Expression::Access(Access::Read),
            "writable" => Expression::Access(Access::Write),
            "executable" => Expression::Access(Access::Execute),
            "prune" => Expression::Prune,
            "quit" => Expression::Quit,
            "delete" => {
                (self.has_action, self.plan.contents_first) = (true, true);
                Expression::Delete
            }
            "print" | "print0" | "printf" | "ls" | "fprint" | "fprint0" | "fprintf" | "fls" => {
                self.print(name)?
            }
            "exec" | "execdir" => self.execute(name)?,
            "-help" | "help" => return Err(Error::Help("H L P")),
            "-version" | "version" => return Err(Error::Version),
            _ if self.setting(name)? => Expression::Constant(true),
            _ => Expression::Metadata(self.test(name)?),
        })
    }

    fn setting(&mut self, name: &str) -> Result<bool> {
        match name {
            "maxdepth" | "mindepth" => {
                let given = self.argument(name)?;
                let depth = parse(given).ok_or_else(|| invalid(name, given))?;
                *(if name == "maxdepth" { &mut self.plan.max_depth } else { &mut self.plan.min_depth }) =
                    depth;
            }
            "depth" | "d" => self.plan.contents_first = true,
            "follow" => self.plan.follow = Follow::Always,
            "xdev" | "mount" => self.plan.one_device = true,
            "daystart" => self.now = (self.now / 86_400.0).ceil() * 86_400.0,
            // These switch off what is never done here.
            "noleaf" | "nowarn" => {}
            "regextype" => {
                self.syntax = match self.argument(name)? {
                    b"emacs" | b"findutils-default" => None,
                    b"posix-basic" | b"grep" | b"sed" | b"ed" => Some(Syntax::Basic),
                    b"posix-extended" | b"posix-egrep" | b"egrep" => Some(Syntax::Extended),
                    b"awk" | b"posix-awk" | b"gnu-awk" => Some(Syntax::Awk),
                    other => return Err(invalid(name, other)),
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn test(&mut self, name: &str) -> Result<Test> {
        let time = |letter: u8| move |it: &Metadata| if letter == b'a' { it.accessed } else { it.modified };
        let reference =
            |cx: &Context, path: &[u8]| cx.fs.metadata(path).context(|| format!("'{}'", show(path)));
        Ok(match name.as_bytes() {
            b"size" => {
                let given = self.argument(name)?;
                let unit = given.last().and_then(|last| memchr::memchr(*last, b"cwbkMG"));
                let number = &given[..given.len() - usize::from(unit.is_some())];
                let (order, size) = comparison::<u64>(number).ok_or_else(|| invalid(name, given))?;
                let unit = [1, 2, 512, 1 << 10, 1 << 20, 1 << 30][unit.unwrap_or(2)];
                Box::new(move |it| it.size.div_ceil(unit).cmp(&size) == order)
            }
            b"links" | b"inum" | b"uid" | b"gid" => {
                let given = self.argument(name)?;
                let (order, wanted) = comparison::<u64>(given).ok_or_else(|| invalid(name, given))?;
                let field: fn(&Metadata) -> u64 = match name {
                    "links" => |it| it.links,
                    "inum" => |it| it.inode,
                    _ => printf::owner_id,
                };
                Box::new(move |it| field(it).cmp(&wanted) == order)
            }
            b"user" | b"group" => {
                let id = match self.argument(name)? {
                    b"root" => 0,
                    given if given == USER.as_bytes() => 1000,
                    given => parse(given).ok_or_else(|| invalid(name, given))?,
                };
                Box::new(move |it| printf::owner_id(it) == id)
            }
            b"perm" => {
                let given = self.argument(name)?;
                let kind = given.first().copied().filter(|first| b"-/".contains(first));
                let mode = apply_mode(&given[usize::from(kind.is_some())..], 0, false, 0);
                let mode = mode.ok_or_else(|| invalid(name, given))?;
                Box::new(move |it| match kind {
                    None => it.mode == mode,
                    Some(b'-') => it.mode & mode == mode,
                    Some(_) => it.mode & mode != 0 || mode == 0,
                })
            }
            b"samefile" => {
                let other = reference(self.cx, self.argument(name)?)?;
                Box::new(move |it| it.is_same_file(&other))
            }
            [letter @ (b'a' | b'c' | b'm'), unit @ ..] if unit == b"time" || unit == b"min" => {
                let given = self.argument(name)?;
                let (order, count) = comparison::<f64>(given).ok_or_else(|| invalid(name, given))?;
                let (time, now, in_days) = (time(*letter), self.now, unit == b"time");
                Box::new(move |it| {
                    let age = (now - seconds(time(it))) / if in_days { 86_400.0 } else { 60.0 };
                    // Days are rounded down, and minutes up.
                    let end = count + f64::from(in_days);
                    match order {
                        Ordering::Less => age < count,
                        Ordering::Greater => age > end,
                        Ordering::Equal => (end - 1.0..end).contains(&age),
                    }
                })
            }
            b"newer" | b"anewer" | b"cnewer" => {
                let (time, then) =
                    (time(name.as_bytes()[0]), reference(self.cx, self.argument(name)?)?.modified);
                Box::new(move |it| time(it) > then)
            }
            &[
                b'n',
                b'e',
                b'w',
                b'e',
                b'r',
                ours @ (b'a' | b'c' | b'm'),
                theirs @ (b'a' | b'c' | b'm' | b't'),
            ] => {
                let given = self.argument(name)?;
                let then = match theirs {
                    b't' => parse_date(self.cx, given)?,
                    _ => time(theirs)(&reference(self.cx, given)?),
                };
                Box::new(move |it| time(ours)(it) > then)
            }
            _ => fail!("unknown predicate `-{name}'"),
        })
    }

    fn regex(&mut self, name: &str) -> Result<Regex> {
        let mut pattern = self.argument(name)?.to_vec();
        if self.syntax.is_none() {
            // Emacs's syntax is the basic one, except that `+` and `?` are operators when not quoted.
            let (given, mut in_brackets) = (std::mem::take(&mut pattern), false);
            for byte in given {
                let is_quoted = pattern.last() == Some(&b'\\');
                in_brackets = if in_brackets { byte != b']' } else { byte == b'[' && !is_quoted };
                if b"+?".contains(&byte) && !in_brackets && pattern.pop_if(|_| is_quoted).is_none() {
                    pattern.push(b'\\');
                }
                pattern.push(byte);
            }
        }
        let flags = Flags { ignore_case: name == "iregex", ..Flags::default() };
        let mut whole = translate(&pattern, self.syntax.unwrap_or(Syntax::Basic), flags)?;
        (whole.source, whole.literal) = (format!("^(?:{})$", whole.source), None);
        Regex::from_translation(whole, flags)
    }

    fn print(&mut self, name: &str) -> Result<Expression<'a>> {
        self.has_action = true;
        let mut file = None;
        if name.starts_with('f') {
            let path = self.argument(name)?;
            let known = self.plan.files.iter().position(|file| file.0 == path);
            file = known.or(Some(self.plan.files.len()));
            if known.is_none() {
                self.plan.files.push((path.to_vec(), self.cx.create(path, Open::Write).about(path)?));
            }
        }
        let format = match name.trim_start_matches('f') {
            "print" => printf::compile(br"%p\n")?,
            "print0" => printf::compile(br"%p\0")?,
            "ls" => printf::compile(LS)?.into_iter().chain([Directive::Arrow]).collect(),
            _ => printf::compile(self.argument(name)?)?,
        };
        Ok(Expression::Print(format, file))
    }

    fn execute(&mut self, name: &str) -> Result<Expression<'a>> {
        self.has_action = true;
        let rest = self.rest;
        let is_end = |&at: &usize| rest[at] == b";" || (rest[at] == b"+" && rest[at - 1] == b"{}");
        let Some(end) = (1..rest.len()).find(is_end) else { fail!("missing argument to `-{name}'") };
        self.rest = &rest[end + 1..];
        let batch = (rest[end] == b"+").then_some(self.plan.batches);
        self.plan.batches += usize::from(batch.is_some());
        let argv = &rest[..end - usize::from(batch.is_some())];
        if batch.is_some() && argv.iter().any(|arg| memchr::memmem::find(arg, b"{}").is_some()) {
            fail!("Only one instance of {{}} is supported with -{name} ... +");
        }
        Ok(Expression::Execute { argv, in_directory: name == "execdir", batch })
    }

    fn argument(&mut self, name: &str) -> Result<&'a [u8]> {
        let Some(argument) = self.rest.split_off_first() else { fail!("missing argument to `-{name}'") };
        Ok(argument)
    }
}

/// `+N`, `-N` or `N`.
fn comparison<T: std::str::FromStr>(text: &[u8]) -> Option<(Ordering, T)> {
    match text {
        [b'+', number @ ..] => Some((Ordering::Greater, parse(number)?)),
        [b'-', number @ ..] => Some((Ordering::Less, parse(number)?)),
        _ => Some((Ordering::Equal, parse(text)?)),
    }
}

fn invalid(name: &str, given: &[u8]) -> Error {
    Error::new(format_args!("invalid argument `{}' to `-{name}'", show(given)))
}

fn parse_date(cx: &Context, given: &[u8]) -> Result<SystemTime> {
    let time = date::parse_date(&show(given), &date::moment(SystemTime::now(), &date::zone(cx)));
    time.and_then(|time| time.timestamp().try_into().ok()).ok_or_else(|| invalid("newermt", given))
}
