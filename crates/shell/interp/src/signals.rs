//! Process numbers, signals and traps. A signal is a bit that its process looks at after each pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use strands_shell_kit::Bytes;
use strands_shell_kit::text::parse;
use strands_shell_syntax::Command;

use crate::Interpreter;
use crate::flow::{Flow, Outcome};
use crate::settings::Setting;

const NAMES: &str = "EXIT HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
    STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS DEBUG ERR RETURN";

/// A signal, or another event that can be trapped: its place in `NAMES`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trap(pub(crate) u8);

#[derive(Debug, Clone, Default)]
pub(crate) struct Traps {
    /// In a subshell, these are the parent's until one is set, so that `$(trap)` lists them.
    pub(crate) actions: Arc<BTreeMap<Trap, Bytes>>,
    /// A bit for each action that applies here.
    armed: u64,
    /// A bit for each action that is running.
    running: u64,
    inherited: bool,
    /// `BASH_COMMAND`
    pub(crate) command: Bytes,
    /// The `$?` from before the running action, which a bare `exit` uses.
    pub(crate) status: Option<i32>,
    /// How many command substitutions this shell is inside, which `set -x` shows.
    pub(crate) substitutions: usize,
}

/// What other processes know of one.
#[derive(Debug, Default)]
pub(crate) struct Identity {
    pub(crate) pid: u32,
    /// `$$`
    pub(crate) shell_pid: u32,
    pub(crate) parent: Option<Arc<Identity>>,
    last_pid: Arc<AtomicU32>,
    pending: AtomicU64,
    caught: AtomicU64,
}

impl Trap {
    pub(crate) const EXIT: Self = Self(0);
    pub(crate) const KILL: Self = Self(9);
    pub(crate) const DEBUG: Self = Self(32);
    pub(crate) const ERROR: Self = Self(33);
    pub(crate) const RETURN: Self = Self(34);

    /// A number, or a name in any case, with or without `SIG`.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let upper = text.to_ascii_uppercase();
        let named =
            NAMES.split(' ').position(|name| name.as_bytes() == upper.strip_prefix(b"SIG").unwrap_or(&upper));
        named
            .map(|at| at as u8)
            .or(parse(text.trim_ascii()).filter(|&number| number < Self::DEBUG.0))
            .map(Self)
    }

    pub(crate) fn name(self) -> &'static str {
        NAMES.split(' ').nth(self.0.into()).unwrap_or_default()
    }

    pub(crate) fn is_signal(self) -> bool {
        Self::EXIT < self && self < Self::DEBUG
    }

    /// Whether it ends a process that does not catch it.
    pub(crate) fn is_deadly(self) -> bool {
        self.is_signal() && !matches!(self.0, 17..=23 | 28)
    }

    const fn bit(self) -> u64 {
        1 << self.0
    }
}

impl Identity {
    pub(crate) fn first() -> Arc<Self> {
        Arc::new(Self { pid: 1, shell_pid: 1, last_pid: Arc::new(1.into()), ..Self::default() })
    }

    pub(crate) fn child(self: &Arc<Self>, is_new_shell: bool) -> Arc<Self> {
        let pid = self.last_pid.fetch_add(1, Relaxed).wrapping_add(1);
        let shell_pid = if is_new_shell { pid } else { self.shell_pid };
        let (parent, last_pid) = (Some(self.clone()), self.last_pid.clone());
        Arc::new(Self { pid, shell_pid, parent, last_pid, pending: 0.into(), caught: 0.into() })
    }

    /// Itself, then its ancestors.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |identity| identity.parent.as_deref())
    }

    pub(crate) fn parent_of_shell(&self) -> u32 {
        self.lineage()
            .find(|identity| identity.shell_pid != self.shell_pid)
            .map_or(0, |identity| identity.pid)
    }

    pub(crate) fn send(&self, signal: Trap) {
        self.pending.fetch_or(signal.bit(), Relaxed);
    }

    pub(crate) fn has_pending(&self) -> Option<Trap> {
        Some(self.pending.load(Relaxed))
            .filter(|&bits| bits != 0)
            .map(|bits| Trap(bits.trailing_zeros() as u8))
    }

    /// Whether it must run code of its own on this signal.
    pub(crate) fn catches(&self, signal: Trap) -> bool {
        signal != Trap::KILL && self.caught.load(Relaxed) & (signal.bit() | Trap::EXIT.bit()) != 0
    }
}

impl Interpreter {
    pub(crate) fn set_trap(&mut self, trap: Trap, action: Option<Bytes>) {
        let Traps { actions, armed, inherited, .. } = &mut self.traps;
        let actions = Arc::make_mut(actions);
        if std::mem::take(inherited) {
            actions.retain(|trap, _| *armed & trap.bit() != 0);
        }
        *armed = *armed & !trap.bit() | if action.is_some() { trap.bit() } else { 0 };
        match action {
            Some(action) => actions.insert(trap, action),
            None => actions.remove(&trap),
        };
        self.identity.caught.store(*armed, Relaxed);
    }

    #[inline]
    pub(crate) fn is_trapped(&self, trap: Trap) -> bool {
        self.traps.armed & !self.traps.running & trap.bit() != 0
    }

    /// Runs a trap's action, if it has one, and leaves `$?` as it was.
    #[inline]
    pub(crate) fn run_trap(&mut self, trap: Trap) -> Outcome<()> {
        if self.is_trapped(trap) { self.run_action(trap) } else { Ok(()) }
    }

    /// Before a command: notes it, and runs the `DEBUG` trap.
    #[inline]
    pub(crate) fn announce(&mut self, command: &Command) -> Outcome<()> {
        self.note_command(command);
        self.run_trap(Trap::DEBUG)
    }

    /// Sets `BASH_COMMAND`, if there is a trap that could read it.
    #[inline]
    pub(crate) fn note_command(&mut self, command: &Command) {
        if self.traps.armed != 0 && self.traps.running == 0 {
            self.traps.command = command.source.clone();
        }
    }

    #[inline]
    pub(crate) fn handle_signals(&mut self) -> Outcome<()> {
        while let Some(signal) = self.identity.has_pending() {
            self.identity.pending.fetch_and(!signal.bit(), Relaxed);
            match self.traps.armed & signal.bit() != 0 && signal != Trap::KILL {
                true => self.run_trap(signal)?,
                false if signal.is_deadly() => return Err(Flow::Exit(128 + i32::from(signal.0))),
                false => {}
            }
        }
        Ok(())
    }

    /// A subshell keeps only the signals that are ignored, and what `set -E` and `set -T` pass on.
    pub(crate) fn reset_traps(&mut self) {
        let ignored =
            self.traps.actions.iter().filter(|(trap, action)| trap.is_signal() && action.is_empty());
        self.traps.armed &= ignored.fold(self.passed_on(), |bits, (trap, _)| bits | trap.bit());
        (self.traps.inherited, self.traps.status) = (true, None);
        self.identity.caught.store(self.traps.armed, Relaxed);
    }

    /// Gives the bits to pass to [`Interpreter::restore_traps`].
    pub(crate) fn hide_traps_from_function(&mut self) -> u64 {
        let hidden = self.traps.armed
            & (Trap::DEBUG.bit() | Trap::ERROR.bit() | Trap::RETURN.bit())
            & !self.passed_on();
        self.traps.armed &= !hidden;
        hidden
    }

    pub(crate) fn restore_traps(&mut self, hidden: u64) {
        self.traps.armed |= hidden;
    }

    fn passed_on(&self) -> u64 {
        let errors = if self.is(Setting::ErrTrace) { Trap::ERROR.bit() } else { 0 };
        errors | if self.is(Setting::FuncTrace) { Trap::DEBUG.bit() | Trap::RETURN.bit() } else { 0 }
    }

    fn run_action(&mut self, trap: Trap) -> Outcome<()> {
        let Some(action) = self.traps.actions.get(&trap).cloned() else { return Ok(()) };
        let saved =
            (self.status, self.statuses.clone(), self.line, self.last_argument.clone(), self.traps.running);
        let outer_status = self.traps.status.replace(self.status);
        self.traps.running |= trap.bit();
        let line = if trap < Trap::DEBUG { 1 } else { self.line };
        let outcome = self.deeper(|shell| shell.run_text(action, line));
        self.traps.status = outer_status;
        (self.status, self.statuses, self.line, self.last_argument, self.traps.running) = saved;
        outcome.map(drop)
    }
}
