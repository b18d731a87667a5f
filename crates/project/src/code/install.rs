//! Installs the dependencies of an unpacked project, inside its own folder.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use strands_harness::{Error, Host, Result};
use strands_http::sha256_hex;

use crate::project::MANIFESTS;

/// Holds a digest of the manifests that were installed.
const MARKER: &str = ".strands-dependencies";

/// What has to run in `root`.
pub(super) fn commands(root: &Path) -> Vec<Vec<&'static str>> {
    let [requirements, pyproject, package, lock, shrinkwrap] =
        MANIFESTS.map(|name| root.join(name).is_file());
    let lines = [
        (requirements || pyproject, "python3 -m venv .venv"),
        (requirements, ".venv/bin/python -m pip install --quiet -r requirements.txt"),
        (pyproject && !requirements, ".venv/bin/python -m pip install --quiet ."),
        (package && (lock || shrinkwrap), "npm ci --no-audit --no-fund"),
        // A new lockfile would be a change that the user had to agree to.
        (package && !lock && !shrinkwrap, "npm install --no-audit --no-fund --no-package-lock"),
    ];
    lines.into_iter().filter(|(is_due, _)| *is_due).map(|(_, line)| line.split(' ').collect()).collect()
}

pub(super) fn run(root: &Path, host: &Host, report: impl Fn(&str)) -> Result<()> {
    let failed = |cause: io::Error| {
        Error::file("install the dependencies in", root, cause).hint("mend the cause above, and start again")
    };
    let lock = File::open(root).map_err(failed)?;
    lock.lock().map_err(failed)?;
    let digest = sha256_hex(MANIFESTS.map(|name| fs::read(root.join(name)).unwrap_or_default()).join(&0));
    if fs::read(root.join(MARKER)).is_ok_and(|done| done == digest.as_bytes()) {
        return Ok(());
    }
    for words in commands(root) {
        let line = words.join(" ");
        report(&line);
        let mut command =
            Command::new(if words[0].contains('/') { root.join(words[0]) } else { words[0].into() });
        command.args(&words[1..]).current_dir(root).env_clear().envs(host.env.iter());
        // Standard output may carry an answer or a protocol.
        let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
        match status
            .map_err(|error| failed(io::Error::other(format!("cannot start `{}`: {error}", words[0]))))?
        {
            status if status.success() => {}
            status => return Err(failed(io::Error::other(format!("`{line}` failed ({status})")))),
        }
    }
    fs::write(root.join(MARKER), digest).map_err(failed)
}
