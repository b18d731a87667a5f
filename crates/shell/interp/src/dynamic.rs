//! Variables that the shell computes when they are read. They are looked for only after the table has no
//! such name, so they cost nothing at start-up.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use crate::Interpreter;
use crate::settings::{SET_OPTIONS, SHOPT_OPTIONS};
use crate::simple::Frame;
use crate::variables::{Attributes, Value, Variable, decimal};

/// The minimal standard generator, as in bash. The state is 0 until it is first used.
#[derive(Debug, Default)]
pub(crate) struct Random(AtomicU32);

impl Interpreter {
    /// A variable, without following a nameref.
    #[inline]
    pub(crate) fn variable(&self, name: &[u8]) -> Option<Cow<'_, Arc<Variable>>> {
        match self.variables.get(name) {
            Some(variable) => Some(Cow::Borrowed(variable)),
            None => self.computed(name).map(|variable| Cow::Owned(variable.into())),
        }
    }

    /// Takes an assignment to a computed variable, and tells whether it is one that stays computed.
    pub(crate) fn assign_computed(&mut self, name: &[u8], value: &[u8]) -> bool {
        let number = || strands_shell_kit::text::parse::<i64>(value).unwrap_or(0);
        match name {
            b"RANDOM" => {
                self.random = Random(if number() as u32 == 0 { 123_459_876 } else { number() as u32 }.into())
            }
            b"SECONDS" => self.clock = (Instant::now(), number()),
            b"_" | b"LINENO" | b"BASHPID" | b"EPOCHSECONDS" | b"EPOCHREALTIME" | b"SRANDOM" | b"FUNCNAME"
            | b"PIPESTATUS" => {}
            _ => return false,
        }
        true
    }

    /// Whether the locale is C, in which every byte is a character.
    pub(crate) fn counts_bytes(&self) -> bool {
        let mut named =
            [&b"LC_ALL"[..], b"LC_CTYPE", b"LANG"].into_iter().filter_map(|name| self.value(name));
        named.find(|locale| !locale.is_empty()).is_some_and(|locale| matches!(&*locale, b"C" | b"POSIX"))
    }

    pub(crate) fn frames(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.frame.as_deref(), |frame| frame.caller.as_deref())
    }

    fn computed(&self, name: &[u8]) -> Option<Variable> {
        let text = |text: &str| Value::Scalar(text.into());
        let number = |number: i64| Value::Scalar(decimal(number));
        let epoch = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let readonly = |value| Some(Variable::of(value, Attributes::READONLY));
        let value = match name {
            b"_" => Value::Scalar(self.last_argument.to_vec()),
            b"BASH" | b"SHELL" => text("/bin/bash"),
            b"BASHOPTS" => return readonly(Value::Scalar(self.settings.names(SHOPT_OPTIONS))),
            b"BASHPID" => number(self.identity.pid.into()),
            b"BASH_COMMAND" => Value::Scalar(self.traps.command.to_vec()),
            b"BASH_LINENO" => Value::list(self.frames().map(|frame| decimal(frame.line))),
            b"BASH_SOURCE" => Value::list(self.frames().map(|frame| frame.source.to_vec())),
            b"BASH_SUBSHELL" => number(self.subshells as i64),
            b"BASH_VERSINFO" => {
                return readonly(Value::list(
                    ["5", "2", "15", "1", "release", "x86_64-pc-linux-gnu"].map(Vec::from),
                ));
            }
            b"BASH_VERSION" => text("5.2.15(1)-release"),
            b"DIRSTACK" => Value::list(self.directory_stack()),
            b"EPOCHREALTIME" => text(&format!("{}.{:06}", epoch().as_secs(), epoch().subsec_micros())),
            b"EPOCHSECONDS" => number(epoch().as_secs().cast_signed()),
            b"EUID" | b"UID" => return readonly(number(1000)),
            b"FUNCNAME" if self.variables.function_level() > 0 => {
                Value::list(self.frames().map(|frame| frame.name.to_vec()))
            }
            b"GROUPS" => Value::list([decimal(1000)]),
            b"HOSTNAME" => text("sandbox"),
            b"HOSTTYPE" => text("x86_64"),
            b"LINENO" => number(self.line.into()),
            b"MACHTYPE" => text("x86_64-pc-linux-gnu"),
            b"OPTERR" | b"SHLVL" => number(1),
            b"OSTYPE" => text("linux-gnu"),
            b"PIPESTATUS" => Value::list(self.statuses.iter().copied().map(decimal)),
            b"PPID" => return readonly(number(self.identity.parent_of_shell().into())),
            b"RANDOM" => number(self.random.next().into()),
            b"SECONDS" => number(self.clock.1.wrapping_add_unsigned(self.clock.0.elapsed().as_secs())),
            b"SHELLOPTS" => return readonly(Value::Scalar(self.settings.names(SET_OPTIONS))),
            b"SRANDOM" => number(entropy().into()),
            _ => return None,
        };
        Some(Variable::of(value, Attributes::default()))
    }
}

impl Random {
    fn next(&self) -> u32 {
        let state = Some(self.0.load(Relaxed)).filter(|&state| state != 0).unwrap_or_else(entropy);
        let state = (u64::from(state) * 16_807 % 0x7fff_ffff) as u32;
        self.0.store(state, Relaxed);
        (state >> 16 ^ state) & 0x7fff
    }
}

impl Clone for Random {
    /// A subshell has numbers of its own.
    fn clone(&self) -> Self {
        Self::default()
    }
}

fn entropy() -> u32 {
    RandomState::new().hash_one(0) as u32
}
