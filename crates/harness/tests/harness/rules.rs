//! What the modes and rules make of single calls. None of these calls runs: the `ask` intervention holds
//! each one, the test declines it, and the question shows whether the gate had asked too.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use strands_core::Approval;
use strands_harness::permissions::PermissionMode::{self, Auto, BypassPermissions, Plan};
use strands_harness::{Command, Controller, SandboxMode, Setup, Update};
use strands_testkit::{ScriptedModel, Step};

use crate::support::{Chat, World, results};

use Fate::{Asks, Denied, Passes};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Passes,
    Asks,
    Denied,
}

type Call = (&'static str, Value);

struct Gate {
    world: World,
    mode: PermissionMode,
    sandbox: SandboxMode,
    permissions: Value,
}

impl Gate {
    fn new(permissions: Value) -> Self {
        Self { world: World::new(), mode: PermissionMode::Default, sandbox: SandboxMode::Off, permissions }
    }

    fn setup(&self, model: std::sync::Arc<ScriptedModel>) -> Setup {
        let mut setup = self.world.setup(model, json!({"interventions": "ask", "session": false}));
        setup.config.permissions =
            serde_json::from_value(self.permissions.clone()).expect("valid permissions");
        (setup.options.permission_mode, setup.options.sandbox) = (self.mode, self.sandbox.clone());
        setup.options.can_ask = true;
        setup
    }

    async fn check(&self, expected: Fate, calls: impl IntoIterator<Item = Call>) {
        for (tool, input) in calls {
            let model = ScriptedModel::new([Step::call(tool, input.clone()), Step::text("done")]);
            let mut chat = Chat::start(self.setup(model.clone())).await;
            chat.prompt("go");
            let question = chat.until(|update| match update {
                Update::ApprovalRequested { id, request, .. } => Some(Some((*id, request.reasons.len()))),
                Update::TurnEnded(_) => Some(None),
                _ => None,
            });
            let fate = match question.await {
                Some((id, reasons)) => {
                    chat.controller.send(Command::Approve { id, approval: Approval::Deny("no".into()) });
                    if reasons == 1 { Passes } else { Asks }
                }
                None => {
                    let result = &results(&model.requests()[1])[0];
                    assert!(result.starts_with("DENIED: "), "{input}: {result}");
                    Denied
                }
            };
            chat.close().await;
            assert_eq!(fate, expected, "{tool} {input} in {:?} under {}", self.mode, self.permissions);
        }
    }

    async fn commands(&self, expected: Fate, commands: &[&str]) {
        self.check(expected, commands.iter().map(|command| shell(command))).await;
    }
}

fn shell(command: &str) -> Call {
    ("shell", json!({"command": command}))
}

fn outside(command: &str) -> Call {
    ("shell", json!({"command": command, "outside_sandbox": true}))
}

fn read(path: &str) -> Call {
    ("read", json!({"path": path}))
}

fn write(path: &str) -> Call {
    ("write", json!({"path": path, "content": ""}))
}

fn get(url: &str) -> Call {
    ("web_fetch", json!({"url": url}))
}

fn post(url: &str) -> Call {
    ("web_fetch", json!({"url": url, "method": "POST"}))
}

#[tokio::test]
async fn each_mode_passes_asks_and_refuses_its_own_set() {
    let table = [
        (read("a"), [Passes, Passes, Passes, Passes]),
        (read("../a"), [Asks, Passes, Passes, Passes]),
        (("subagent", json!({"task": "t"})), [Passes, Passes, Passes, Passes]),
        (write("a"), [Asks, Passes, Denied, Passes]),
        (get("https://a.test"), [Asks, Passes, Passes, Passes]),
        (post("https://a.test"), [Asks, Asks, Denied, Passes]),
        (outside("true"), [Asks, Asks, Denied, Asks]),
    ];
    for (call, fates) in table {
        for (mode, fate) in [PermissionMode::Default, Auto, Plan, BypassPermissions].into_iter().zip(fates) {
            let gate = Gate { mode, sandbox: SandboxMode::Workspace, ..Gate::new(json!({})) };
            gate.check(fate, [call.clone()]).await;
        }
    }
    Gate { mode: Auto, ..Gate::new(json!({})) }.check(Passes, [shell("true"), outside("true")]).await;
    Gate { mode: Plan, ..Gate::new(json!({"allow": ["write"]})) }.check(Denied, [write("a")]).await;
}

#[tokio::test]
async fn an_allow_rule_covers_only_plain_commands_that_it_spells_out() {
    let rules =
        ["shell(git status *)", " Shell( ls * ) ", "shell(make)", "shell(npm run test:*)", "shell(echo '*')"];
    let gate = Gate::new(json!({"allow": rules}));
    let passing = [
        "git status",
        "git  'status' -s \"a b\"",
        "git status && ls *.rs ~ {a,b} | ls; (make)\nls # touch x",
        "ls '$(touch x)' '>' x",
        "npm run test:unit",
        "echo '*'",
    ];
    gate.commands(Passes, &passing).await;
    let asking = [
        "git status && touch x",
        "git status; touch x",
        "git status\ntouch x",
        "git status & touch x",
        "git status | tee x",
        "git status $(touch x)",
        "git status \"`ls`\"",
        "git status <(ls)",
        "git status $X",
        "git status $((1))",
        "git status > x",
        "git status 2>&1",
        "{ git status; } > x",
        "ls <<< x",
        "ls $'a'",
        "ls\r",
        "GIT_PAGER=x git status",
        "PATH=.; git status",
        "git() { ls; }; git status",
        "for PATH in .; do ls; done",
        "./git status",
        "env git status",
        "git statusx",
        "git -c a=b status",
        "git stat*",
        "'git status'",
        "make install",
        "npm run test:unit x",
        "echo x",
        "echo *",
        "git status '",
        "",
    ];
    gate.commands(Asks, &asking).await;
}

#[tokio::test]
async fn only_a_rule_written_for_it_lets_a_command_leave_the_sandbox() {
    let rules = json!({"allow": ["*", "shell", "shell(make *)", "outside_sandbox(git fetch *)"]});
    let mut gate = Gate { sandbox: SandboxMode::Workspace, ..Gate::new(rules) };
    gate.check(Passes, [outside("git fetch origin")]).await;
    gate.check(Asks, [outside("make"), outside("git fetch; make"), outside("git fetch > x")]).await;
    gate.permissions["deny"] = json!(["outside_sandbox"]);
    gate.check(Denied, [outside("git fetch")]).await;
    gate.check(Passes, [read("a")]).await;
}

#[tokio::test]
async fn a_deny_rule_sees_through_wrappers_paths_quotes_and_nested_shells() {
    let rules = json!({"allow": ["shell"], "deny": ["shell(wipe -rf *)", "shell(vcs push *)", "shell(vcs tag --force)"]});
    let gate = Gate::new(rules);
    let denied = [
        "wipe -rf x",
        "wipe -fr x",
        "wipe x -f -v -r",
        "true && (false || wipe -rf x) | cat",
        "/usr/bin/wipe -rf x",
        "\"$HOME\"/bin/WIPE -rf x",
        "w'i'\"p\"\\e -rf x",
        "$'\\x77ipe' -rf x",
        "A=1 wipe -rf x",
        "echo \"$(wipe -rf x)\"",
        "echo ${a:-`wipe -rf x`}",
        "cat <<E\n$(wipe -rf x)\nE",
        "f() { wipe -rf x; }",
        "env -u B A=1 nice -n 5 timeout -s KILL 3 wipe -rf x",
        "env -S 'wipe -rf' x",
        "command wipe -rf x",
        "ls | xargs -n 1 wipe -rf",
        "find . -exec wipe -rf {} +",
        "uv run wipe -rf x",
        "sh -c 'wipe -rf x'",
        "bash -euo pipefail -c \"sh -c 'env wipe -rf $x'\"",
        "nohup bash -lc -- 'wipe -rf x'",
        "bash <<'E'\nwipe -rf x\nE",
        "sh <<< 'wipe -rf x'",
        "eval 'wipe' -rf x",
        "trap 'wipe -rf x' EXIT",
        "alias w='wipe -rf'",
        "vcs push",
        "vcs -C dir --no-pager push origin",
        "vcs tag v1 --force=yes",
        // What cannot be told is refused.
        "vcs $verb",
        "$program x",
        "timeout 5 $program",
        "{wipe,-rf,x}",
        "/bin/wip? -rf x",
        "echo x | sh",
        "echo x | env bash -s a",
        "eval \"$x\"",
        "true\n(",
    ];
    gate.commands(Denied, &denied).await;
    let passing = [
        "wipe x",
        "wipe -r \"$x\"",
        "wiper -rf x",
        "echo wipe -rf x",
        "grep 'vcs push' x",
        "vcs stash push",
        "vcs tag v1",
        "vcs -C \"$dir\" commit -m \"$(cat x)\"",
        "command -v vcs push",
        "find . -name wipe -rf",
        "[ -f x ] && $HOME/bin/tool \"$x\" *.rs",
        "ls | xargs grep \"$x\"",
        "sh -c 'echo \"$1\"' _ \"$x\"",
        "bash script.sh -s",
        "cat <<'E'\nwipe -rf x\nE",
    ];
    gate.commands(Passes, &passing).await;
    for mode in [Auto, Plan, BypassPermissions] {
        Gate { mode, ..Gate::new(gate.permissions.clone()) }.commands(Denied, &["vcs push"]).await;
    }
}

#[tokio::test]
async fn a_script_built_to_exhaust_the_check_is_refused() {
    let gate = Gate::new(json!({"allow": ["shell"], "deny": ["shell(wipe *)"]}));
    let scripts = ["eval ", "env eval ", "env ", "env -S", "$("].map(|piece| piece.repeat(10_000) + "true");
    gate.check(Denied, scripts.iter().map(|script| shell(script))).await;
    gate.commands(Passes, &[&"true a b; ".repeat(10_000)]).await;
}

#[tokio::test]
async fn paths_are_judged_by_where_they_lead() {
    let allow = ["write(src/*)", "write(docs)", "write(*.md)", "read(~/notes/)"];
    let gate = Gate::new(
        json!({"allow": allow, "deny": ["read(.env)", "read(~/notes/private)", "edit(src/gen/*)"]}),
    );
    let [workspace, home, source] = ["workspace", "home", "workspace/src"].map(|name| gate.world.dir(name));
    std::fs::write(workspace.join(".env"), "").unwrap();
    symlink(&home, source.join("home")).unwrap();
    symlink(&home, workspace.join("docs")).unwrap();
    symlink(".env", workspace.join("settings")).unwrap();
    symlink("../settings.txt", source.join(".env")).unwrap();

    let absolute = source.join("a").display().to_string();
    gate.check(Passes, [write("src/a/b.rs"), write("x/../src/a"), write(&absolute), write("a/b.md")]).await;
    gate.check(Passes, [read("../home/notes/a"), read("src/gen/a"), read(".envrc")]).await;
    gate.check(
        Asks,
        [write("src/../a"), write("srcs/a"), write("src/home/a"), write("docs/a"), write("../a.md")],
    )
    .await;
    gate.check(Asks, [read("src/home/a"), read("../workspace2/a"), read("../home/notes/../a")]).await;
    gate.check(
        Denied,
        [".env", "a/b/.env", "src/../.ENV", "settings", "src/.env", "docs/notes/private/a"].map(read),
    )
    .await;
    gate.check(Denied, [write("src/gen/a"), write(".env")]).await;
    gate.commands(Denied, &["cat .env", "wc < settings", "sh -c 'echo x >> src/gen/a'"]).await;
    gate.commands(Asks, &["echo .env >> .gitignore", "cat src/gen/a 2>&1"]).await;
}

#[tokio::test]
async fn sites_are_judged_by_host_port_and_path() {
    let allow = ["web_fetch(A.test/*)", "web_fetch(*.b.test)", "web_fetch(https://c.test:443/docs/*)"];
    let gate = Gate::new(
        json!({"allow": allow, "deny": ["web_fetch(bad.b.test)", "web_fetch(https://a.test/admin)"]}),
    );
    let passing = [
        "http://a.test",
        "https://A.TEST.:81/x?y",
        "https://x.y.b.test/",
        "https://c.test/docs",
        "http://a.test/admins",
    ];
    gate.check(Passes, passing.map(get)).await;
    let asking = [
        "https://a.test.d.test/",
        "https://xa.test/",
        "https://d.test/a.test/",
        "https://d.test/x.b.test",
        "http://c.test:443/docs/a",
        "https://c.test:444/docs/a",
        "https://c.test/docs/../a",
        "https://c.test/docs/..%2Fa",
    ];
    gate.check(Asks, asking.map(get)).await;
    gate.check(
        Denied,
        ["https://BAD.b.test.:8/x", "http://a.test//%41dmin/x", "http://a.test/admin?x"].map(get),
    )
    .await;
    gate.commands(Denied, &["fetcher 'https://bad.b.test/x'"]).await;
    gate.check(Passes, [post("https://a.test")]).await;

    Gate::new(json!({"allow": ["web_fetch"]})).check(Asks, [post("https://a.test")]).await;
    for rule in ["web_*", "fetch_url", "WEB_FETCH"] {
        let calls = [get("https://a.test"), ("http_request", json!({"url": "https://a.test"}))];
        Gate::new(json!({"allow": ["web_fetch"], "deny": [rule]})).check(Denied, calls).await;
    }
}

#[tokio::test]
async fn a_bad_rule_stops_start_up_and_is_named() {
    let rules = [
        ("", "is not of the form"),
        ("git status", "is not of the form"),
        ("shell(git", "does not end with `)`"),
        ("shell()", "has an empty pattern"),
        ("Bash(ls *)", "has a pattern, which only"),
        ("Bash(*)", "has a pattern, which only"),
        ("shell(a && b)", "must be one command"),
        ("shell(a $b)", "must be one command"),
        ("shell(* x)", "must start with a program"),
        ("outside_sandbox", "must name a command"),
        ("edit(a/[b)", "has a bad pattern"),
        ("edit(*/../a)", "has `..` after a wildcard"),
        ("web_fetch(/a)", "needs a host"),
        ("web_fetch(domain:a.test)", "needs a host"),
    ];
    for (rule, cause) in rules {
        let gate = Gate::new(json!({"allow": ["edit", rule]}));
        let error = Controller::start(gate.setup(ScriptedModel::new([]))).await.unwrap_err();
        assert!(error.message.contains(&format!("permissions.allow: the rule `{rule}` {cause}")), "{error}");
    }
}
