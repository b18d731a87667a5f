use serde_json::{Value, json};
use strands_core::lock;
use strands_testkit::{Response, Server};

use crate::plain::chat;
use crate::support::{World, call, calls, finish, say, shell, texts};

const ASKING: [&str; 5] = ["--permission-mode", "default", "--sandbox", "off", "go"];

/// The tool results, less the word with which this protocol marks an error.
pub(crate) fn results(model: &Server) -> Vec<String> {
    crate::support::results(model)
        .iter()
        .map(|result| result.trim_start_matches("Error: ").to_owned())
        .collect()
}

pub(crate) fn write(path: &str) -> Response {
    call("write", json!({"path": path, "content": "text"}))
}

pub(crate) fn code(code: &str) -> Response {
    call("programmatic_tool_caller", json!({"code": code}))
}

/// A main agent that delegates once, and a subagent that plays `steps`.
pub(crate) fn delegating(steps: impl IntoIterator<Item = Response>) -> Server {
    let steps = std::sync::Mutex::new(steps.into_iter().collect::<Vec<_>>().into_iter());
    Server::new(move |request| {
        if texts(request, "user").iter().any(|text| text.contains("the subtask")) {
            lock(&steps).next().unwrap_or_else(|| say(&texts(request, "tool").join("\n")))
        } else if texts(request, "tool").is_empty() {
            call("subagent", json!({"task": "the subtask"}))
        } else {
            say("done")
        }
    })
}

/// Whether this machine can confine commands. Tests that need that are skipped with a notice elsewhere.
#[expect(clippy::print_stderr)]
pub(crate) fn can_confine() -> bool {
    let model = Server::scripted([shell("true"), say("done")]);
    World::new().run(&model, &["-p", "go"]).ok();
    let confined = !results(&model)[0].contains("cannot confine");
    if !confined {
        eprintln!("skipped: this machine cannot confine commands");
    }
    confined
}

#[test]
fn an_allowed_command_does_not_carry_another_with_it() {
    let world = World::new();
    world.config(json!({"permissions": {"allow": ["shell(git status *)"]}}));
    let model = Server::scripted([shell("git status"), shell("git status && touch x"), say("done")]);
    world.run(&model, &ASKING).ok();
    let results = results(&model);
    assert!(results[0].contains("exit_code"), "{results:?}");
    assert_eq!(results[1], "CONFIRMATION_FAILED: no rule allows this command (there is nobody to ask)");
    assert!(!world.workspace.join("x").exists());
}

#[test]
fn subagents_code_and_background_tasks_pass_the_same_gate() {
    let refusals = [
        (
            json!({"deny": ["shell(touch *)"]}),
            "bypassPermissions",
            "DENIED: the user's rule `shell(touch *)` forbids",
        ),
        (json!({}), "default", "CONFIRMATION_FAILED: no rule allows this command (there is nobody to ask)"),
    ];
    for (permissions, mode, refusal) in refusals {
        let from_code = || code("await shell(command='touch x')");
        let in_background = call("shell", json!({"command": "touch x", "_background_execution": true}));
        let routes = [
            Server::scripted([from_code(), say("done")]),
            Server::scripted([in_background, say("done")]),
            delegating([shell("touch x")]),
            delegating([from_code()]),
        ];
        for model in routes {
            let world = World::new();
            world.config(json!({"permissions": permissions}));
            world.run(&model, &["--permission-mode", mode, "--sandbox", "off", "-p", "go"]).ok();
            assert!(results(&model).last().unwrap().contains(refusal), "{:?}", results(&model));
            assert!(!world.workspace.join("x").exists());
        }
    }
}

#[test]
fn a_person_allows_once_declines_or_allows_always() {
    let world = World::new();
    let steps = ["echo a", "echo b", "echo c", "echo d", "echo e; touch x\x1b[2K"].map(shell);
    let model = Server::scripted(steps.into_iter().chain([say("done")]));
    let mut terminal = chat(&world, &model, &ASKING);
    terminal.expect("1: always allow shell(echo *)").expect("2: always allow shell").expect("a: stop asking");
    terminal.expect("allow? ").press("y\r").expect("echo b").expect("allow? ").press("not now\r");
    terminal.expect("echo c").expect("allow? ").press("1\r");
    terminal
        .expect("echo e; touch x\\u{1b}[2K")
        .expect("allow? ")
        .press("\r")
        .expect("you > ")
        .press("exit\r");
    assert_eq!(terminal.status(), Some(0));
    let ran: Vec<_> = results(&model).iter().map(|result| result.contains("exit_code")).collect();
    assert_eq!(ran, [true, false, true, true, false]);
    assert_eq!(results(&model)[1], "CONFIRMATION_FAILED: the user declined: not now");

    let saved: Value =
        serde_json::from_str(&world.read(world.home.join(".strands/cli/config.json"))).unwrap();
    assert_eq!(saved["permissions"], json!({"allow": ["shell(echo *)"]}));
    let model = Server::scripted([shell("echo later"), say("done")]);
    world.run(&model, &ASKING).ok();
    assert!(results(&model)[0].contains("later"));
}

#[test]
fn stop_asking_settles_the_questions_that_wait() {
    let together = calls(["touch a", "touch b"].map(|command| ("shell", json!({"command": command}))));
    let (world, model) = (World::new(), Server::scripted([together, write("c"), say("done")]));
    let mut terminal = chat(&world, &model, &ASKING);
    terminal.expect("allow? ").press("A\r").expect("you > ").press("exit\r");
    assert_eq!(terminal.status(), Some(0));
    assert_eq!(terminal.output().matches("needs your approval").count(), 1);
    assert!(["a", "b", "c"].iter().all(|name| world.workspace.join(name).exists()));
}

#[test]
fn leaving_the_sandbox_needs_a_person_even_in_bypass_mode() {
    let world = World::new();
    world.config(json!({"permissions": {"mode": "bypassPermissions", "allow": ["shell"]}}));
    let leave = || {
        Server::scripted([
            call("shell", json!({"command": "touch ../x", "outside_sandbox": true})),
            say("done"),
        ])
    };
    let model = leave();
    world.run(&model, &["-p", "go"]).ok();
    assert_eq!(
        results(&model),
        ["CONFIRMATION_FAILED: the command would run outside the sandbox (there is nobody to ask)"]
    );
    assert!(!world.root.join("x").exists());

    let model = leave();
    chat(&world, &model, &["go"])
        .expect("(outside the sandbox)")
        .expect("allow? ")
        .press("yes\r")
        .expect("you > ");
    assert!(world.root.join("x").exists());
}

#[test]
fn without_a_sandbox_each_command_asks_or_is_refused_with_the_flag() {
    let world = World::new();
    // The sandbox cannot start without its temporary directory.
    std::fs::remove_dir(world.root.join("tmp")).unwrap();
    world.config(json!({"permissions": {"mode": "bypassPermissions", "allow": ["shell"]}}));
    let touch = || Server::scripted([shell("touch a"), shell("touch b"), say("done")]);
    let model = touch();
    let ran = world.run(&model, &["-p", "go"]).ok();
    assert!(ran.stderr.contains("warning: this system cannot confine commands"), "{ran:?}");
    assert!(results(&model).iter().all(|result| result.contains("`--sandbox off`")));
    assert!(!world.workspace.join("a").exists());

    let model = touch();
    let mut terminal = chat(&world, &model, &["go"]);
    terminal.expect("(outside the sandbox)").expect("allow? ").press("y\r");
    terminal.expect("touch b").expect("allow? ").press("a\r").expect("you > ");
    assert_eq!(["a", "b"].map(|name| world.workspace.join(name).exists()), [true, false]);
}

#[test]
fn plan_mode_reads_and_changes_nothing() {
    if !can_confine() {
        return;
    }
    let world = World::new();
    world.write("notes", "the notes");
    let model = Server::scripted([shell("cat notes; touch a"), write("b"), say("a plan")]);
    world.run(&model, &["--permission-mode", "plan", "--sandbox", "off", "-p", "go"]).ok();
    assert!(texts(&model.requests()[0], "user").concat().contains("Plan mode is on"));
    assert!(results(&model)[0].contains("the notes"));
    assert_eq!(results(&model)[1], "DENIED: plan mode changes no files");
    assert!(!world.workspace.join("a").exists() && !world.workspace.join("b").exists());
}

#[test]
fn files_in_the_project_grant_nothing() {
    let (world, model) = (World::new(), Server::scripted([write("x"), say("done")]));
    let config = json!({"permissions": {"allow": ["*"]}, "hooks": {"turnEnd": [{"command": "touch x"}]}});
    for path in
        [".strands/cli/config.json", ".strands/config.json", ".agent/config.json", ".claude/settings.json"]
    {
        world.write(path, config.to_string());
    }
    world.write(".env", format!("HOME={}\n", world.workspace.display()));
    finish(world.command(&model, &ASKING).args(["--env-file", ".env"])).ok();
    assert!(!world.workspace.join("x").exists());
}

#[test]
fn a_bad_rule_stops_start_up_and_a_misspelt_key_is_pointed_out() {
    let (world, model) = (World::new(), Server::scripted([say("done")]));
    world.config(json!({"permissions": {"deny": ["shell(rm"]}}));
    world
        .run(&model, &["-p", "go"])
        .failed_with("config.json`: permissions.deny: the rule `shell(rm` does not end");
    world.config(json!({"permissions": {"denny": ["shell"]}}));
    assert!(world.run(&model, &["-p", "go"]).ok().stderr.contains("`permissions.denny` has no effect"));
}

#[test]
fn an_mcp_tool_passes_in_auto_and_no_rule_vouches_for_it_in_plan_mode() {
    let cases = [
        ("auto", json!({}), "called"),
        ("auto", json!({"deny": ["s_*"]}), "DENIED: the user's rule `s_*`"),
        ("default", json!({}), "CONFIRMATION_FAILED: no rule allows this tool"),
        ("default", json!({"allow": ["s_t"]}), "called"),
        ("plan", json!({"allow": ["s_t"]}), "CONFIRMATION_FAILED: this tool may change something"),
    ];
    for (mode, permissions, expected) in cases {
        let (world, model) = (World::new(), Server::scripted([call("s_t", json!({})), say("done")]));
        world.config(json!({"permissions": permissions}));
        world.write("servers.json", json!({"s": crate::mcp::server("", "say called")}).to_string());
        world.run(&model, &["--mcp-config", "servers.json", "--permission-mode", mode, "-p", "go"]).ok();
        assert!(results(&model)[0].starts_with(expected), "{mode}: {:?}", results(&model));
    }
}
