//! Commands about time, processes and the machine.

pub(crate) mod date;
mod identity;
mod process;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("date", date::date),
    Utility::new("env", process::env).failing_with(125),
    Utility::new("hostname", identity::hostname),
    Utility::new("id", identity::id),
    Utility::new("nohup", process::nohup).failing_with(125),
    Utility::new("nproc", identity::nproc),
    Utility::new("printenv", process::printenv).failing_with(2),
    Utility::new("sleep", process::sleep),
    Utility::new("stdbuf", process::stdbuf).failing_with(125),
    Utility::new("timeout", process::timeout).failing_with(125),
    Utility::new("uname", identity::uname),
    Utility::new("which", process::which),
    Utility::new("whoami", identity::whoami),
];
