//! `--transform`: sed's `s` command, on the names of members and the targets of links.

use strands_shell_kit::regex::{Captures, Flags, Regex, Syntax};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Budget, Options, Result, fail};

use crate::sed::substitute::{Substitution, replacement};

/// What a name is. Each is the flag that selects it, which in upper case leaves it out.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Role {
    Member = b'r',
    SymlinkTarget = b's',
    HardLinkTarget = b'h',
}

pub(super) struct Transform(Vec<Rule>);

struct Rule {
    regex: Regex,
    substitution: Substitution,
    flags: Vec<u8>,
}

impl Transform {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let (mut rules, mut scope) = (Vec::new(), &b""[..]);
        for whole in options.values("transform") {
            let mut rest = whole;
            while !rest.is_empty() {
                if let Some(flags) = rest.strip_prefix(b"flags=") {
                    rest = flags;
                    scope = until_semicolon(&mut rest);
                    continue;
                }
                let Some((pattern, template)) = operands(&mut rest) else {
                    fail!("Invalid transform expression: {}", show(whole));
                };
                let flags =
                    [if scope.is_empty() { b"rsh" } else { scope }, until_semicolon(&mut rest)].concat();
                if let Some(unknown) =
                    flags.iter().find(|it| !it.is_ascii_digit() && !b"gixrRsShH".contains(it))
                {
                    fail!("Unknown flag in transform expression: {}", show(&[*unknown]));
                }
                let syntax = if flags.contains(&b'x') { Syntax::Extended } else { Syntax::Basic };
                let regex = Regex::new(
                    &pattern,
                    syntax,
                    Flags { ignore_case: flags.contains(&b'i'), ..Flags::default() },
                )?;
                let digits: Vec<_> = flags.iter().copied().filter(u8::is_ascii_digit).collect();
                let (occurrence, global) = (parse(&digits).unwrap_or(1).max(1), flags.contains(&b'g'));
                let substitution = Substitution { occurrence, global, ..replacement(&template) };
                if substitution.last_group > regex.group_count() {
                    fail!("Invalid transform replacement: back reference out of range");
                }
                rules.push(Rule { regex, substitution, flags });
            }
        }
        Ok(Self(rules))
    }

    /// A directory's final slash is hidden from the rules.
    pub(super) fn apply(&self, name: &[u8], role: Role, budget: &Budget) -> Result<Vec<u8>> {
        let stem = name.strip_suffix(b"/").filter(|it| !it.is_empty()).unwrap_or(name);
        let (mut current, mut changed) = (stem.to_vec(), Vec::new());
        for Rule { regex, substitution, flags } in &self.0 {
            let applies =
                flags.iter().rfind(|it| it.eq_ignore_ascii_case(&(role as u8))) == Some(&(role as u8));
            if applies
                && substitution.apply(regex, &current, &mut changed, &mut Captures::default(), budget)?
            {
                std::mem::swap(&mut current, &mut changed);
            }
        }
        if !current.is_empty() && !current.ends_with(b"/") {
            current.extend_from_slice(&name[stem.len()..]);
        }
        Ok(current)
    }
}

/// Takes `s/PATTERN/REPLACEMENT/`.
fn operands(rest: &mut &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let &[b's', delimiter] = rest.split_off(..2)? else { return None };
    let mut part = || {
        let mut text = Vec::new();
        loop {
            match *rest.split_off_first()? {
                byte if byte == delimiter => return Some(text),
                b'\\' => match *rest.split_off_first()? {
                    byte if byte == delimiter => text.push(byte),
                    byte => text.extend([b'\\', byte]),
                },
                byte => text.push(byte),
            }
        }
    };
    part().zip(part())
}

fn until_semicolon<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let mut halves = rest.splitn(2, |&byte| byte == b';');
    let first = halves.next().unwrap_or_default();
    *rest = halves.next().unwrap_or_default();
    first
}
