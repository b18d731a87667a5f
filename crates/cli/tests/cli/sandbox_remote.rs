//! `--sandbox docker:…` and `ssh:…`, against stand-ins that note their arguments and run the shell here.
//! `interop/test_ssh.py` uses a real server.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::{World, call, finish, reminders, results, say, shell, wait_until};

const START: &str = "command -v bash >/dev/null && exec bash --norc --noprofile; exec sh";
const DOCKER: &str = r#"while [ "$1" != -- ]; do shift; done; shift 2; exec "$@""#;
/// As in an image that has no bash.
const DOCKER_WITH_SH: &str = "exec sh";
const SSH: &str = r#"echo Welcome; while [ "$1" != -- ]; do shift; done; exec sh -c "$3""#;

struct Remote {
    world: World,
    /// Where the stand-in starts.
    home: PathBuf,
}

impl Remote {
    fn new(program: &str, body: &str) -> Self {
        let world = World::new();
        let home = world.root.join("remote");
        fs::create_dir_all(home.join("it's $(here)")).expect("a directory");
        let prelude = format!("cd {}\n(IFS='|'; echo \"$*\") >> ../calls\n", home.display());
        let remote = Self { world, home };
        remote.install(program, &(prelude + body));
        remote
    }

    fn install(&self, program: &str, script: &str) {
        let (source, installed) =
            (self.world.root.join("stand-in"), self.world.root.join("bin").join(program));
        self.world.write(&source, format!("#!/bin/sh\n{script}"));
        // A file that this process has had open for writing may be busy while another test forks.
        let status = Command::new("install").arg("-D").arg(source).arg(installed).status();
        assert!(status.is_ok_and(|status| status.success()));
    }

    fn command(&self, model: &Server, target: &str) -> Command {
        let mut command = self.world.command(model, &["--sandbox", target, "-p", "go"]);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.world.root.join("bin").display()));
        command
    }

    #[track_caller]
    fn run(&self, target: &str, steps: impl IntoIterator<Item = Response>) -> Vec<String> {
        let model = Server::scripted(steps.into_iter().chain([say("Done.")]));
        finish(&mut self.command(&model, target)).ok();
        results(&model)
    }

    fn calls(&self) -> Vec<String> {
        self.world.read(self.world.root.join("calls")).lines().map(String::from).collect()
    }

    /// How many of the processes whose ids are in the file `pids` still run.
    fn survivors(&self) -> usize {
        let runs =
            |pid: &&str| fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| !it.contains(") Z "));
        self.world.read(self.home.join("pids")).lines().filter(runs).count()
    }
}

#[track_caller]
fn parsed(result: &str) -> Value {
    serde_json::from_str(result).expect(result)
}

#[test]
fn docker_gets_these_arguments_and_is_started_only_twice() {
    let remote = Remote::new("docker", DOCKER);
    let steps =
        [shell("pwd; echo oops >&2; exit 3"), shell("printf 'a\\036b'; cat"), shell("if"), shell("true")];
    let model = Server::scripted(steps.into_iter().chain([say("Done.")]));
    finish(&mut remote.command(&model, "docker:app@box.1:it's $(here)")).ok();
    let (results, directory) = (results(&model), format!("{}/it's $(here)", remote.home.display()));
    assert_eq!(
        parsed(&results[0]),
        json!({"output": format!("{directory}\n"), "error": "oops\n", "exit_code": 3})
    );
    assert_eq!(parsed(&results[1])["exit_code"], 0);
    assert_eq!(parsed(&results[2])["exit_code"], 2);
    assert_eq!(parsed(&results[3]), json!({"output": "", "error": "", "exit_code": 0}));
    assert!(reminders(&model.requests()[0]).concat().contains(&format!("Working directory: {directory}")));
    assert_eq!(remote.calls(), [&*format!("exec|--interactive|--user|app|--|box.1|sh|-c|{START}"); 2]);
}

#[test]
fn ssh_gets_these_arguments_and_its_banner_is_no_output() {
    let remote = Remote::new("ssh", SSH);
    assert_eq!(parsed(&remote.run("SSH:me@[::1]:2222", [shell("echo hi")])[0])["output"], "hi\n");
    let options = "-T|-o|BatchMode=yes|-o|ForwardAgent=no|-o|ForwardX11=no|-o|ClearAllForwardings=yes|-o|\
                   RemoteCommand=none|-o|ServerAliveInterval=30";
    assert_eq!(remote.calls()[0], format!("{options}|-l|me|-p|2222|--|::1|exec sh -c '{START}'"));
}

#[test]
fn a_hard_linked_file_grows_and_shrinks_and_survives_a_full_disk() {
    for (is_full, content) in [(false, "a longer text"), (false, "o"), (true, "a longer text")] {
        let remote = Remote::new("docker", DOCKER);
        if is_full {
            // There is room for the new copy, and then for one more byte.
            remote.install("tail", "printf x; exit 1");
        }
        remote.world.write(remote.home.join("file"), "old");
        fs::hard_link(remote.home.join("file"), remote.home.join("twin")).expect("a link");
        let steps = [
            call("read", json!({"path": "file"})),
            call("write", json!({"path": "file", "content": content})),
        ];
        remote.run("docker:box", steps);
        assert_eq!(remote.world.read(remote.home.join("twin")), if is_full { "old" } else { content });
    }
}

#[test]
fn file_tools_act_there_and_names_stay_text() {
    for body in [DOCKER, DOCKER_WITH_SH] {
        let remote = Remote::new("docker", body);
        let at = |name: &str| remote.home.join(name);
        remote.world.write(at("tool"), "one\n");
        remote.world.write(at("shared"), "one\n");
        fs::set_permissions(at("tool"), fs::Permissions::from_mode(0o751)).expect("a mode");
        symlink("tool", at("link")).and_then(|()| fs::hard_link(at("shared"), at("twin"))).expect("links");
        let (odd, text) = ("-n/it's `touch x` $(touch x)\"; *\n.txt", "'; touch x\n\u{1e}é".repeat(20_000));
        let write = |path: &str, content: &str| call("write", json!({"path": path, "content": content}));
        let results = remote.run(
            "docker:box",
            [
                call("read", json!({"path": "missing"})),
                write("tool/below", "touch x\n"),
                call("read", json!({"path": "."})),
                write(odd, &text),
                write("empty", ""),
                write("twin", "two\n"),
                call("edit", json!({"path": "link", "old_str": "one", "new_str": "two"})),
                call("read", json!({"path": "tool"})),
            ],
        );
        for (index, part) in [(0, "No such file"), (1, "cannot write"), (2, "directory"), (7, "two")] {
            assert!(results[index].contains(part), "{results:?}");
        }
        assert!(remote.world.read(at(odd)) == text && !at("x").exists() && at("link").is_symlink());
        assert_eq!(["empty", "shared"].map(|name| remote.world.read(at(name))), ["", "two\n"]);
        assert_eq!(at("tool").metadata().expect("a file").mode() & 0o777, 0o751);
        assert!(!remote.world.workspace.join("empty").exists());
        assert_eq!(remote.calls().len(), 2);
    }
}

#[test]
fn a_timeout_ends_the_command_and_its_children() {
    for body in [DOCKER, DOCKER_WITH_SH] {
        let remote = Remote::new("docker", body);
        let script =
            "trap '' TERM; sleep 300 & echo $! > pids; setsid sleep 300 & echo $! >> pids; echo $$ >> pids
            echo so far; wait";
        let slow = call("shell", json!({"command": script, "timeout": 2}));
        let results = remote.run("docker:box", [slow, shell("echo next")]);
        assert!(results[0].contains("Timed out") && results[0].contains("so far"), "{results:?}");
        assert_eq!(parsed(&results[1]), json!({"output": "next\n", "error": "", "exit_code": 0}));
        wait_until("they have ended", || remote.survivors() == 0);
    }
}

#[test]
fn a_background_process_runs_on_unheard_until_the_agent_is_killed() {
    for body in [DOCKER, DOCKER_WITH_SH] {
        let remote = Remote::new("docker", body);
        let model = Server::scripted([
            shell("while echo noise; do touch beat; sleep 0.01; done & echo $! > pids"),
            shell("rm -f beat; until [ -e beat ]; do sleep 0.01; done; echo alive"),
            shell("echo $$ >> pids; touch begun; sleep 300"),
        ]);
        let mut command = remote.command(&model, "docker:box");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("it starts");
        wait_until("the last command runs", || remote.home.join("begun").exists());
        assert_eq!(parsed(&results(&model)[1])["output"], "alive\n");
        assert_eq!(remote.survivors(), 2);
        child.kill().and_then(|()| child.wait()).expect("it ends");
        wait_until("they have ended", || remote.survivors() == 0);
    }
}

#[test]
fn hooks_run_there_and_a_rewind_says_what_it_cannot_restore() {
    let remote = Remote::new("docker", DOCKER);
    remote.world.config(
        json!({"hooks": {"afterTool": [{"command": "cat > fed; echo \"$STRANDS_HOOK_COMMAND\" > told"}]}}),
    );
    remote.run("docker:box", [shell("echo 'it' $HOME")]);
    assert_eq!(parsed(&remote.world.read(remote.home.join("fed")))["command"], "echo 'it' $HOME");
    assert_eq!(remote.world.read(remote.home.join("told")), "echo 'it' $HOME\n");
    let rewound = finish(remote.world.bare().arg("rewind")).ok();
    assert!(rewound.stderr.contains("not restored: `docker:box`"), "{rewound:#?}");
}

#[test]
fn plan_mode_runs_no_command() {
    let remote = Remote::new("docker", DOCKER);
    let model = Server::scripted([shell("touch made"), say("Done.")]);
    finish(remote.command(&model, "docker:box").args(["--permission-mode", "plan"])).ok();
    assert!(results(&model)[0].contains("plan mode runs no commands") && !remote.home.join("made").exists());
}

#[test]
fn what_cannot_be_reached_fails_before_the_model_is_called() {
    let (model, remote) =
        (Server::scripted([]), Remote::new("docker", "echo 'No such container: box' >&2; exit 1"));
    finish(&mut remote.command(&model, "docker:box"))
        .failed_with("cannot use docker:box: No such container: box");
    for target in
        ["docker", "docker:", "docker:--privileged", "docker:a b", "docker:-u@box", "ssh:$(x)", "ssh:a:0"]
    {
        finish(&mut remote.command(&model, target)).failed_with("does not have the form");
    }
    let remote = Remote::new("docker", DOCKER);
    finish(&mut remote.command(&model, "docker:box:/no/such")).failed_with("No such file");
    finish(remote.command(&model, "docker:box").env("PATH", &remote.home))
        .failed_with("cannot start `docker`");
    assert!(model.requests().is_empty());
}
