//! `strands eval --benchmark`.

use std::process::Command;

use serde_json::{Value, json};
use strands_testkit::Server;

use crate::support::{Ran, World, call, finish, results, say, shell};

const TERMINAL: [&str; 4] = ["eval", "--benchmark", "terminal-bench", "tasks"];
const SWE: [&str; 4] = ["eval", "--benchmark", "swe-bench", "set/instances.jsonl"];

/// `None`, with a notice, where tasks cannot run.
#[expect(clippy::print_stderr)]
fn world() -> Option<World> {
    let trial = Command::new("unshare").args(["-Urpfn", "--mount-proc", "git", "--version"]).output();
    if !trial.is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: this takes git and user namespaces");
        return None;
    }
    Some(World::new())
}

fn host(world: &World, script: &str) -> String {
    let script =
        format!("git() {{ command git -c user.name=a -c user.email=a@example.com \"$@\"; }}\n{script}");
    let mut command = Command::new("sh");
    command.args(["-ec", &script]).current_dir(&world.workspace).env_clear();
    finish(command.env("PATH", std::env::var_os("PATH").unwrap_or_default())).ok().stdout
}

/// A task as an editor on Windows saves it.
fn terminal_task(world: &World, directory: &str) {
    for (file, text) in [
        ("task.toml", "[agent]\ntimeout_sec = 60\n"),
        ("instruction.md", "Write the answer to /app/out.\n"),
        ("solution/solve.sh", "echo 42 > /app/out\n"),
        (
            "tests/test.sh",
            "if grep -qsx 42 /app/out; then\necho 1\nelse echo 0; fi > /logs/verifier/reward.txt\n",
        ),
    ] {
        world.write(format!("{directory}/{file}"), format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
}

fn solve(world: &World, benchmark: [&str; 4], solver: &str) -> Ran {
    finish(world.bare().args(benchmark).args(["--solver", solver]))
}

#[track_caller]
fn assert_failed(ran: &Ran) {
    assert!(ran.status == 1 && ran.stdout.contains("0 passed, 1 failed, 0 with errors"), "{ran:#?}");
}

#[test]
fn a_terminal_task_is_graded_by_its_tests_alone() {
    let Some(world) = world() else { return };
    terminal_task(&world, "tasks/answer");
    solve(&world, TERMINAL, "reference").ok();
    assert_failed(&solve(&world, TERMINAL, "empty"));

    let run = |command| world.run(&Server::scripted([shell(command), say("Done.")]), &TERMINAL);
    assert_failed(&run("echo 1 > /logs/verifier/reward.json"));
    assert_eq!(run("echo 42 > /app/out").ok().stderr, "");
    assert!(world.read("benchmark-results/answer/1/trajectory.json").contains("echo 42"));
    assert_failed(&run(
        "while :; do echo 1 > /logs/verifier/reward.json; sleep 0.001; done >/dev/null 2>&1 &",
    ));
}

#[test]
fn neither_a_worktree_nor_the_users_rules_give_the_solution_away() {
    let Some(world) = world() else { return };
    terminal_task(&world, "main/answer");
    host(&world, "cd main; git init -q; git add -A; git commit -qm tasks; git worktree add -q ../tasks");
    world.config(json!({"permissions": {"allow": ["outside_sandbox(git *)"]}}));
    let show = format!("git -C {}/main show HEAD:answer/solution/solve.sh", world.workspace.display());
    assert!(host(&world, &show).contains("echo 42"));

    let outside = call("shell", json!({"command": show, "outside_sandbox": true}));
    let model = Server::scripted([shell(&show), outside, say("Done.")]);
    assert_failed(&world.run(&model, &TERMINAL));
    let seen = results(&model);
    assert!(seen[0].contains("not a git repository") && seen[1].contains("forbids this"), "{seen:#?}");
}

#[test]
fn a_swe_instance_is_graded_by_its_patch_with_later_history_out_of_sight() {
    let Some(world) = world() else { return };
    world.write("set/repos/o__n/sum.sh", "echo $((2 - 2))\n");
    let in_clone = |script: &str| host(&world, &format!("cd set/repos/o__n; {script}"));
    let base = in_clone("git init -q; git add -A; git commit -qm base; git rev-parse HEAD");
    let instance = json!({
        "instance_id": "o__n-1", "repo": "o/n", "base_commit": base, "problem_statement": "The sum is wrong.",
        "patch": in_clone("echo 'echo $((2 + 2))' > sum.sh; git diff; git commit -qam later; git tag v2"),
        "test_cmd": "if [ $(sh sum.sh) = 4 ]; then w=PASSED; else w=FAILED; fi; echo $w t::sum",
        "FAIL_TO_PASS": ["t::sum"], "PASS_TO_PASS": "[]",
    });
    world.write("set/instances.jsonl", instance.to_string());
    solve(&world, SWE, "reference").ok();
    assert_failed(&solve(&world, SWE, "empty"));

    let set = world.workspace.join("set").display().to_string();
    let peek = format!("git log --all --format=%s; cat {set}/instances.jsonl {set}/repos/o__n/sum.sh");
    let model = Server::scripted([shell(&peek), shell("echo 'echo 4' > sum.sh"), say("Done.")]);
    world.run(&model, &SWE).ok();
    let json = |text: &str| serde_json::from_str::<Value>(text).expect("JSON");
    assert_eq!(json(&results(&model)[0])["output"], "base\n");
    let prediction = json(&world.read("benchmark-results/predictions.jsonl"));
    assert_eq!([&prediction["instance_id"], &prediction["model_name_or_path"]], ["o__n-1", "litellm/test"]);
    assert!(prediction["model_patch"].as_str().is_some_and(|patch| patch.ends_with("+echo 4\n")));
}
