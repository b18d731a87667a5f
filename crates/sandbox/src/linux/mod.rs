//! Confinement on Linux.

mod process;

pub(crate) use process::{SPAWN_SETSID, adopt_orphans, close_from, kill_orphans, signal_other_groups};
