//! Runs, snapshots and commands of the host's.

use std::sync::mpsc;

use strands_shell::{Channel, Limit, Run, Shell};

use crate::check_in;

#[test]
fn state_lasts_between_runs_and_strictness_does_not() {
    let shell = &mut Shell::in_memory();
    check_in(
        shell,
        "cd /tmp; x=1; f() { echo f; }; exec 3>&1 >log; set -eu; trap 'echo t >&3' EXIT; exit 4",
        "t\n",
        4,
    );
    check_in(shell, "echo $? $PWD $x $unset; false; f >&3", "4 /tmp 1\nf\n", 0);
}

#[test]
fn bytes_pass_through_unchanged() {
    let output =
        Shell::in_memory().run(Run::new(&b"read -r x; echo \"$x\xfe\"; cat"[..]).stdin(&b"\xff\n\0\x80"[..]));
    assert_eq!(output.stdout, b"\xff\xfe\n\0\x80");
}

#[test]
fn a_script_saved_on_windows_runs() {
    let shell = &mut Shell::in_memory();
    shell.write_file("bin/s", "\u{feff}#!/bin/bash\r\nif true; then\r\n echo ok\r\nfi\r\n").unwrap();
    check_in(shell, "chmod +x bin/s; PATH=$PATH:~/bin; s; . bin/s", "ok\nok\n", 0);
}

#[test]
fn pipes_are_not_capped_by_the_limit_on_output() {
    check_in(&mut Shell::in_memory(), "head -c 100M /dev/zero > big; cat big | wc -c", "104857600\n", 0);
}

#[test]
fn snapshots_and_forks_are_independent() {
    let shell = &mut Shell::in_memory();
    shell.run("x=1; echo 1 > f");
    let (snapshot, mut fork) = (shell.snapshot(), shell.fork());
    shell.run("x=2; echo 2 >> f; mkdir d; cd d");
    let changed: Vec<_> =
        shell.changes_since(&snapshot).unwrap().into_iter().map(|change| change.path).collect();
    assert_eq!(changed, [b"/home/lash/d", b"/home/lash/f"]);
    std::thread::spawn(move || check_in(&mut fork, "echo $x *; cat f; rm f", "1 f\n1\n", 0)).join().unwrap();
    shell.restore(&snapshot);
    check_in(shell, "echo $x *; cat f", "1 f\n1\n", 0);
}

#[test]
fn output_streams_and_a_run_can_be_cancelled() {
    let (mut shell, (sender, receiver)) = (Shell::in_memory(), mpsc::channel());
    let run = Run::new("echo started; sleep 100").on_output(move |channel, bytes| {
        sender.send((channel, bytes.to_vec())).map_err(std::io::Error::other)
    });
    let canceller = shell.canceller();
    let running = std::thread::spawn(move || shell.run(run));
    assert_eq!(receiver.recv().unwrap(), (Channel::Stdout, b"started\n".to_vec()));
    canceller.cancel();
    assert_eq!(running.join().unwrap().limit, Some(Limit::Cancelled));
}

#[test]
fn the_host_can_add_a_command_and_survives_its_panic() {
    let shell = &mut Shell::in_memory();
    shell.register("count", |cx| writeln!(cx.out, "{}", cx.args.len()).map(|()| 0)).unwrap();
    shell.register("broken", |_| panic!("on purpose")).unwrap();
    assert_eq!(shell.run("f() { local x=1; broken; }; f").limit, Some(Limit::Panic));
    check_in(shell, "count a $x | cat; command -v count", "1\n/usr/bin/count\n", 0);
}
