//! What the sandbox adds to a command, and what it costs to set up.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use divan::Bencher;
use strands_core::sandbox::{Command, Exit, Sandbox};
use strands_sandbox::{HostSandbox, Mode, Policy};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

const CAT: &str = "cat note";

fn main() {
    divan::main();
}

fn prepare(mode: Mode) -> (Policy, Runtime, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    for name in ["home/.ssh", "work/.git/hooks", "temp"] {
        std::fs::create_dir_all(dir.path().join(name)).unwrap();
    }
    std::fs::write(dir.path().join("work/note"), "text").unwrap();
    let mut policy = Policy::new(mode, dir.path().join("work"));
    (policy.home, policy.temp_dir) = (Some(dir.path().join("home")), dir.path().join("temp"));
    policy.env = vec![("PATH".into(), "/usr/bin:/bin".into()), ("SHELL".into(), "/bin/bash".into())];
    (policy, Builder::new_current_thread().enable_all().build().unwrap(), dir)
}

fn repeat(bencher: Bencher, mode: Mode, script: &str) {
    let (policy, runtime, _dir) = prepare(mode);
    let (sandbox, cancel) = (HostSandbox::new(policy).unwrap(), Default::default());
    let command = Command { script, timeout: Duration::from_secs(60), cancel: &cancel, unconfined: false };
    let run = || runtime.block_on(sandbox.execute(command.clone(), &mut |_, _| {})).unwrap();
    assert_eq!(run(), Exit::Code(0));
    bencher.bench_local(run);
}

#[divan::bench(sample_count = 500)]
fn cat_without_launcher(bencher: Bencher) {
    let (policy, _, _dir) = prepare(Mode::Off);
    let mut command = std::process::Command::new("/bin/bash");
    command.args(["-c", CAT]).current_dir(policy.workspace).env_clear().envs(policy.env);
    bencher.bench_local(|| command.output().unwrap());
}

#[divan::bench(args = [Mode::Off, Mode::Workspace], sample_count = 500)]
fn cat(bencher: Bencher, mode: Mode) {
    repeat(bencher, mode, CAT);
}

#[divan::bench(args = [Mode::Off, Mode::Workspace], sample_count = 20)]
fn write_1000_files(bencher: Bencher, mode: Mode) {
    repeat(bencher, mode, "for name in {1..1000}; do : >> $name; done");
}

#[divan::bench(sample_count = 50)]
fn set_up(bencher: Bencher) {
    let (policy, runtime, _dir) = prepare(Mode::Workspace);
    bencher.bench_local(|| runtime.block_on(HostSandbox::new(policy.clone()).unwrap().enforcement()));
}
