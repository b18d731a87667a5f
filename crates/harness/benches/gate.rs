//! What the gate adds to a `shell` call: `cargo bench -p strands-harness --bench gate`.
//!
//! Each sample is a turn of 1,000 calls, so its milliseconds are microseconds for a call. A call has a
//! timeout of 0, so it passes the gate and starts no process. `unjudged` is the loop alone.

use std::path::PathBuf;

use divan::Bencher;
use serde_json::{Value, json};
use strands_harness::config::{Config, Profile};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Command, Controller, Host, Options, Parts, Setup, Update};
use strands_testkit::{ScriptedModel, Step};

const COMMAND: &str = "git status -s && cargo test -p core | tail -n 20";
const POLICY: &str = r#"permit(principal, action, resource) when { context.input.command like "git *" };"#;

fn main() {
    divan::main();
}

#[divan::bench(args = ["unjudged", "auto", "allow rules", "deny rules", "cedar"], sample_count = 30)]
fn thousand_calls(bencher: Bencher, case: &str) {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let root = directory.path().canonicalize().expect("it exists");
    let [workspace, home, temp_dir] = ["workspace", "home", "tmp"].map(|name| root.join(name));
    [&workspace, &home, &temp_dir].into_iter().try_for_each(std::fs::create_dir).expect("new directories");
    std::fs::write(workspace.join("policy.cedar"), POLICY).expect("a new file");

    let (mut config, mut options) = (Config::default(), Options::default());
    let mut profile = json!({"memory": false, "session": false, "contextManager": "off"});
    let mut input = json!({"command": COMMAND, "timeout": 0});
    let rules = |rules: &[&str]| rules.iter().map(|&rule| rule.to_owned()).collect();
    match case {
        "unjudged" => input["command"] = Value::Null,
        "allow rules" => {
            options.permission_mode = PermissionMode::Default;
            config.permissions.allow =
                rules(&["shell(git status *)", "shell(cargo test *)", "shell(tail *)"]);
        }
        "deny rules" => {
            config.permissions.deny = rules(&["shell(git push *)", "shell(rm -rf *)", "read(.env)"])
        }
        "cedar" => profile["interventions"] = "policy.cedar".into(),
        _ => {}
    }
    let profile = Profile::from_json(&profile).expect("a valid profile").0;
    let host = Host {
        workspace,
        home,
        temp_dir,
        executable: PathBuf::new(),
        env: Default::default(),
        opaque_env: Vec::new(),
    };
    let setup = Setup { host, config, profile, options, parts: Parts::default() };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let start = || {
        let batches = (0..50).map(|_| Step::calls(vec![("shell", input.clone()); 20]));
        let mut setup = setup.clone();
        setup.parts.model = Some(ScriptedModel::new(batches.chain([Step::text("done")])));
        runtime.block_on(Controller::start(setup)).expect("the session starts")
    };
    bencher.with_inputs(start).bench_local_refs(|(controller, updates)| {
        controller.send(Command::Prompt(vec!["go".into()]));
        runtime
            .block_on(async { while !matches!(updates.recv().await, Some(Update::TurnEnded(_)) | None) {} });
    });
}
