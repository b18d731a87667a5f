//! How commands start and end, in every mode.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use strands_core::sandbox::{Command, Exit, Sandbox, Stream};
use strands_sandbox::Enforcement;
use tokio_util::sync::CancellationToken;

use crate::fixture::{Fixture, eventually};
use crate::hosts::{confined, every_mode};

/// Opens and locks a file. The lock lasts as long as any process that the rest of the script starts.
const HOLD: &str = "exec 9> lock; flock 9";

fn all_ended(f: &Fixture) -> bool {
    File::open(f.path("lock")).unwrap().try_lock().is_ok()
}

fn command<'a>(script: &'a str, cancel: &'a CancellationToken) -> Command<'a> {
    Command { script, timeout: Duration::from_secs(60), cancel, unconfined: false }
}

#[test]
fn the_streams_and_the_status_are_reported() {
    every_mode(|f| {
        let (cancel, mut chunks) = (CancellationToken::new(), Vec::new());
        let mut sink = |stream, chunk: &[u8]| chunks.push((stream == Stream::Stderr, chunk.to_vec()));
        let run = f.sandbox().execute(command("printf a; printf b >&2; exit 3", &cancel), &mut sink);
        assert_eq!(f.runtime.block_on(run).unwrap(), Exit::Code(3));
        chunks.sort();
        assert_eq!(chunks, [(false, b"a".into()), (true, b"b".into())]);
        assert_eq!(f.execute("kill -9 $$", |_| {}).unwrap().0, Exit::Code(137));
        assert_eq!(f.succeeds("yes | head -n 1; echo ${PIPESTATUS[0]}"), "y\n141\n");
    });
}

#[test]
fn a_command_has_no_input_no_terminal_and_none_of_the_agents_files() {
    every_mode(|f| {
        assert_eq!(f.succeeds("cat; ls /proc/self/fd | xargs"), "0 1 2 3\n");
        f.fails(": < /dev/tty");
    });
}

#[test]
fn the_launcher_does_not_keep_the_agents_locks() {
    every_mode(|f| {
        let lock = File::create(f.path("lock")).unwrap();
        lock.lock().unwrap();
        f.succeeds("true");
        drop(lock);
        eventually(|| all_ended(&f));
    });
}

#[test]
fn a_background_process_runs_on_until_the_session_ends() {
    every_mode(|mut f| {
        assert_eq!(f.succeeds(&format!("{HOLD}; sleep 600 & setsid sleep 600 & echo ok")), "ok\n");
        f.succeeds("(until test -e go; do sleep 0.01; done; head -c 999999 /dev/zero && touch done) & :");
        f.write("go", "").unwrap();
        eventually(|| f.path("done").exists());
        assert!(!all_ended(&f));
        f.sandbox.take();
        eventually(|| all_ended(&f));
    });
}

#[test]
fn a_cancel_ends_the_whole_group_and_keeps_the_output() {
    every_mode(|f| {
        let (cancel, mut output) = (CancellationToken::new(), Vec::new());
        let script = format!(
            "{HOLD}; trap 'echo term; exit' TERM; sleep 600 | cat &
            timeout 600 sh -c 'echo up; exec sleep 600' & wait"
        );
        let mut sink = |stream, chunk: &[u8]| {
            output.extend(chunk.iter().filter(|_| stream == Stream::Stdout));
            cancel.cancel();
        };
        let exit = f.runtime.block_on(f.sandbox().execute(command(&script, &cancel), &mut sink)).unwrap();
        assert_eq!((exit, output), (Exit::Cancelled, b"up\nterm\n".into()));
        eventually(|| all_ended(&f));
    });
}

#[test]
fn a_flood_that_ignores_term_is_killed() {
    crate::hosts::unconfined(|f| {
        let cancel = CancellationToken::new();
        let script = format!("{HOLD}; trap '' TERM; yes");
        let mut sink = |_, chunk: &[u8]| {
            assert!(chunk.len() <= 1 << 20);
            cancel.cancel();
        };
        let exit = f.runtime.block_on(f.sandbox().execute(command(&script, &cancel), &mut sink)).unwrap();
        assert_eq!(exit, Exit::Cancelled);
        eventually(|| all_ended(&f));
    });
}

#[test]
fn a_timeout_ends_the_command() {
    every_mode(|f| {
        let ended = f.execute("sleep 600 | cat", |command| command.timeout = Duration::from_millis(20));
        assert_eq!(ended.unwrap().0, Exit::TimedOut);
    });
}

#[test]
fn dropping_the_future_ends_the_command() {
    every_mode(|f| {
        let (cancel, started) = (CancellationToken::new(), CancellationToken::new());
        let script = format!("{HOLD}; echo up; sleep 600");
        let mut sink = |_, _: &[u8]| started.cancel();
        let run = f.sandbox().execute(command(&script, &cancel), &mut sink);
        assert!(f.runtime.block_on(started.run_until_cancelled(run)).is_none());
        eventually(|| all_ended(&f));
    });
}

#[test]
fn commands_run_side_by_side() {
    every_mode(|f| {
        f.host("mkfifo pipe");
        f.sandbox().warm_up();
        let cancel = CancellationToken::new();
        let run = async |script| f.sandbox().execute(command(script, &cancel), &mut |_, _| {}).await.unwrap();
        let exits = f.runtime.block_on(async { tokio::join!(run("exit $(cat pipe)"), run("echo 7 > pipe")) });
        assert_eq!(exits, (Exit::Code(7), Exit::Code(0)));
    });
}

#[test]
fn a_script_that_cannot_be_passed_is_refused() {
    every_mode(|f| {
        for script in [" ".repeat(128 * 1024), "a\0b".into()] {
            assert_eq!(f.execute(&script, |_| {}).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        assert_eq!(f.succeeds(&format!("echo {} | wc -c", "x".repeat(130_000))), "130001\n");
    });
}

#[test]
fn a_killed_launcher_is_replaced() {
    every_mode(|f| {
        let _ = f.execute("kill -9 $PPID", |_| {});
        eventually(|| f.execute("true", |_| {}).is_ok());
    });
}

#[test]
fn a_command_cannot_signal_other_processes() {
    confined(|f| {
        // SAFETY: with this flag, the call only returns the version.
        let landlock = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) };
        if landlock < 6 && f.enforcement() == Enforcement::Partial {
            return eprintln!("skipped: this kernel's Landlock does not govern signals");
        }
        let mut other = std::process::Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        assert!(fs::exists(format!("/proc/{}", other.id())).unwrap());
        f.fails(&format!("kill {}", other.id()));
        drop(other.stdin.take());
        assert!(other.wait().unwrap().success());
    });
}
