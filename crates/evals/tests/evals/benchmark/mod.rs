//! Tasks of our own in both public formats. `docker` is always a stand-in.
#![cfg(target_os = "linux")]
#![allow(clippy::print_stderr)]

mod swe;
mod terminal;

use std::process::Command;
use std::sync::Arc;

use serde_json::json;
use strands_evals::benchmark::{Benchmark, Engine, Format, Plan, Solver};
use strands_evals::{HarnessTask, Report, Result, Runner};
use strands_testkit::{ScriptedModel, Step};

use crate::machine::Machine;

/// An image is a directory under `images`, and a container is a copy of it with the host's programs mounted in.
const DOCKER: &str = r#"#!/bin/sh
cd "$(dirname "$0")/.." && [ -d images ] || { echo "no engine here" >&2; exit 1; }
echo "$*" >> docker-calls
verb=$1 workdir=/
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    case $1 in --name) name=$2 ;; --workdir=*) workdir=${1#*=} ;; esac
    shift
done
case $verb in
    build) echo built ;;
    run)
        [ -d "images/$2" ] || { echo "no such image" >&2; exit 125; }
        cp -a "images/$2" "$name" && mkdir -p "$name/tmp" "$name$workdir" && echo "$workdir" > "$name.workdir"
        exec sh -c "$4" ;;
    cp) cp -a "$2" "${3%%:*}${3#*:}" ;;
    exec)
        name=$2 && shift 2
        exec unshare -Urm sh -c 'for top in bin dev etc lib lib64 proc usr; do
            [ ! -d /$top ] || { mkdir -p "$0/$top" && mount --rbind /$top "$0/$top"; }
        done
        exec unshare --root="$0" --wd="$(cat "$0.workdir")" "$@"' "$name" "$@" ;;
esac
"#;

/// `None`, with a notice, where tasks cannot run.
fn machine() -> Option<Machine> {
    let trial = Command::new("unshare").args(["-Urpfn", "--mount-proc", "git", "--version"]).output();
    if !trial.is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: this takes git and user namespaces");
        return None;
    }
    let machine = Machine::new();
    machine.write("stand-in", DOCKER);
    // A file that this process has had open for writing may be busy while another test forks.
    machine.sh("install -D stand-in bin/docker");
    Some(machine)
}

/// An agent that runs these commands, one after another.
fn agent(commands: &[&str]) -> Arc<ScriptedModel> {
    let steps = commands.iter().map(|command| Step::call("shell", json!({"command": command})));
    ScriptedModel::new(steps.chain([Step::text("Done.")]))
}

/// What each of the agent's calls gave.
fn outputs(model: &ScriptedModel) -> Vec<String> {
    let messages = model.requests().pop().expect("a request").messages;
    messages.iter().flat_map(|message| message.tool_results()).map(|result| result.display_text().0).collect()
}

fn plan(machine: &Machine, format: Format, solver: Solver) -> Plan {
    Plan {
        format,
        path: machine.root.join("tasks"),
        solver,
        engine: Engine::Auto,
        artifacts: machine.root.join("out"),
    }
}

async fn run(machine: &Machine, plan: Plan, model: Arc<ScriptedModel>) -> Result<Report> {
    let setup = machine.setup(model, &[("SOME_API_KEY", "sk-0123456789abcdefghij")]);
    let benchmark = Benchmark::open(plan, HarnessTask::new(setup)).await?;
    let report = Runner::default().run(&benchmark.experiment()?, &benchmark).await?;
    benchmark.save_predictions(&report).map(|_| report)
}

/// The reason of each verdict.
async fn grades(machine: &Machine, plan: Plan, model: Arc<ScriptedModel>) -> Vec<(bool, String)> {
    let report = run(machine, plan, model).await.expect("a report");
    report.verdicts().map(|verdict| (verdict.passed, verdict.reason.clone())).collect()
}
