use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::permissions::{can_confine, code, delegating, results, write};
use crate::plain::chat;
use crate::support::{World, call, calls, finish, say, shell, texts};

const PERMIT_ALL: &str = "permit(principal, action, resource);\n";
const CEDAR: [&str; 6] = ["--interventions", "policy.cedar", "--sandbox", "off", "-p", "go"];

/// The result of each step under `policy`, or `ran` for a command that did.
fn under(policy: &str, steps: impl IntoIterator<Item = Response>) -> Vec<String> {
    let (world, model) = (World::new(), Server::scripted(steps.into_iter().chain([say("done")])));
    world.write("policy.cedar", policy);
    world.run(&model, &CEDAR).ok();
    results(&model)
        .into_iter()
        .map(|result| if result.contains("exit_code") { "ran".into() } else { result })
        .collect()
}

fn with(name: &str, value: Value) -> Response {
    call("shell", json!({"command": "true", name: value}))
}

#[test]
fn cedar_gets_the_request_that_strands_policies_expect() {
    let policy = "\u{feff}permit(principal == User::\"anonymous\", action == Action::\"shell\", resource == Resource::\"agent\")\r\n\
        when { context.input.command like \"echo *\" && context.session.hour_utc >= 0 && context.session.hour_utc < 24 };\r\n\
        @id(\"twice\") forbid(principal, action, resource) when { context.session.call_count > 2 };";
    let unpermitted = "DENIED: no Cedar policy permits this call";
    let steps = [shell("echo 1"), shell("true"), write("a"), shell("echo 2"), shell("echo 3")];
    assert_eq!(
        under(policy, steps),
        ["ran", unpermitted, unpermitted, "ran", "DENIED: the Cedar policy `twice` forbids this call"]
    );
}

#[test]
fn only_the_brackets_of_a_policy_count_towards_its_depth() {
    let [open, close] = ["(", ")"].map(|bracket| bracket.repeat(31));
    let policy =
        format!("// {open}\npermit(principal, action, resource) when {{ {open}\"\\\"(\" != \"\"{close} }};");
    assert_eq!(under(&policy, [shell("true")]), ["ran"]);
    let world = World::new();
    world.write("policy.cedar", policy.replace("{ (", "{ (("));
    world.run(&Server::scripted([]), &CEDAR).failed_with("nested more than 32 levels");
}

#[test]
fn a_long_chain_in_a_policy_works_up_to_its_limit_and_is_refused_past_it() {
    let policy = |link: &str, links| {
        format!("permit(principal, action, resource) when {{ {} true }};", link.repeat(links)).repeat(2)
    };
    for (link, links) in [("if false then false else ", 64), ("false || ", 200)] {
        assert_eq!(under(&policy(link, links), [shell("true")]), ["ran"]);
        let world = World::new();
        world.write("policy.cedar", policy(link, 50_000));
        world.run(&Server::scripted([]), &CEDAR).failed_with("more than 64 `if`s or 1000 operators");
    }
    assert_eq!(under(&policy("true && ", 990), [shell("true")]).len(), 1);
}

#[test]
fn call_counts_hold_across_parallel_calls_and_a_restart() {
    let world = World::new();
    world.write(
        "policy.cedar",
        "permit(principal, action, resource) when { context.session.call_count <= 3 };",
    );
    for _ in 0..2 {
        let model =
            Server::scripted([calls(vec![("shell", json!({"command": "echo >> log"})); 2]), say("done")]);
        finish(world.command(&model, &CEDAR).args(["--session-id", "s"])).ok();
    }
    assert_eq!(world.read("log"), "\n\n\n");
}

#[test]
fn a_policy_that_errors_denies_even_though_another_permits() {
    let policy =
        format!("{PERMIT_ALL}forbid(principal, action, resource) when {{ context.input.timeout > 100 }};");
    let steps = [
        shell("true"),
        with("timeout", json!(100.5)),
        with("timeout", json!(101.0)),
        with("timeout", json!(5.0)),
    ];
    let results = under(&policy, steps);
    assert!(
        results[0].starts_with("DENIED: the Cedar policy failed: ") && results[0].contains("timeout"),
        "{results:?}"
    );
    assert!(results[1].starts_with("DENIED: the Cedar policy failed: "), "{results:?}");
    assert_eq!(results[2..], ["DENIED: the Cedar policy `policy1` forbids this call", "ran"]);
}

#[test]
fn json_that_cedar_would_misread_opens_no_hole() {
    let policy = r#"permit(principal, action, resource) when {
        !(context.input has x) || context.input.x == principal || context.input.x == decimal("1.5") };"#;
    let refused = [
        json!({"__entity": {"type": "User", "id": "anonymous"}}),
        json!({"__extn": {"fn": "decimal", "arg": "1.5"}}),
        json!({"__expr": "principal"}),
        json!([null]),
        json!(u64::MAX),
        json!(1e300),
        json!(1.500001),
        (0..60).fold(json!(1), |inner, _| json!([inner])),
    ];
    let results = under(policy, refused.map(|value| with("x", value)));
    assert!(
        results.len() == 8 && results.iter().all(|result| result.starts_with("DENIED: ")),
        "{results:#?}"
    );
    assert_eq!(under(policy, [with("x", json!(null)), with("x", json!(1.5))]), ["ran", "ran"]);
}

#[test]
fn cedar_holds_for_subagents_and_code_and_in_bypass_mode() {
    let world = World::new();
    world.config(json!({"permissions": {"mode": "bypassPermissions", "allow": ["write"]}}));
    world.write(
        "policy.cedar",
        format!("{PERMIT_ALL}forbid(principal, action == Action::\"write\", resource);"),
    );
    for model in
        [delegating([write("x")]), Server::scripted([code("await write(path='x', content='')"), say("done")])]
    {
        world.run(&model, &CEDAR).ok();
        assert!(results(&model).last().unwrap().contains("DENIED: the Cedar policy `policy1` forbids"));
        assert!(!world.workspace.join("x").exists());
    }
}

#[test]
fn the_agent_cannot_rewrite_its_policy() {
    if !can_confine() {
        return;
    }
    let (world, model) =
        (World::new(), Server::scripted([write("policy.cedar"), shell("echo >> policy.cedar"), say("done")]));
    world.write("policy.cedar", PERMIT_ALL);
    world.run(&model, &["--interventions", "policy.cedar", "-p", "go"]).ok();
    assert_eq!(world.read("policy.cedar"), PERMIT_ALL);
}

#[test]
fn a_bad_policy_or_list_stops_start_up() {
    let (world, model) = (World::new(), Server::scripted([]));
    world.write("broken.cedar", format!("// é\n{PERMIT_ALL}forbid(principal action, resource);"));
    world.write("template.cedar", "forbid(principal == ?principal, action, resource);");
    let cases: [(&[&str], &str); 6] = [
        (&["broken.cedar"], "on line 3 column 18"),
        (&["template.cedar"], "it has a template"),
        (&["missing.cedar"], "missing.cedar`: there is no such file"),
        (&["a.cedar", "b.cedar"], "more than one Cedar file"),
        (&["ask", "smart"], "more than one of ask, smart"),
        (&["false"], "`false` is not an intervention"),
    ];
    for (values, cause) in cases {
        let flags = values.iter().flat_map(|value| ["--interventions", value]);
        finish(world.command(&model, &["-p", "go"]).args(flags)).failed_with(cause);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn ask_needs_a_person_for_every_call_and_asks_once() {
    let (world, model) = (World::new(), Server::scripted([write("x"), say("done"), write("x"), say("done")]));
    world.run(&model, &["--interventions", " Ask ", "-p", "go"]).ok();
    assert_eq!(results(&model), ["CONFIRMATION_FAILED: every call needs approval (there is nobody to ask)"]);
    assert!(!world.workspace.join("x").exists());

    let mut terminal =
        chat(&world, &model, &["--interventions", "ask", "--permission-mode", "default", "go"]);
    terminal
        .expect("no rule allows")
        .expect("every call needs approval")
        .expect("allow? ")
        .press("y\r")
        .expect("you > ");
    assert_eq!(world.read("x"), "text");
}

#[test]
fn smart_asks_about_what_the_model_flags_or_fails_to_judge() {
    let verdicts = [
        say("```json\n{\"requiresApproval\": false, \"reason\": \"routine\"}\n```"),
        say(r#"{"requiresApproval": true, "reason": "it is risky"}"#),
        say("looks fine"),
        Response::json(400, &json!({"error": {"message": "no"}})),
    ];
    let steps =
        ["a", "b", "c", "d"].into_iter().zip(verdicts).flat_map(|(path, verdict)| [write(path), verdict]);
    let (world, model) = (World::new(), Server::scripted(steps.chain([say("done")])));
    world.run(&model, &["--interventions", "smart", "-p", "go"]).ok();
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| world.workspace.join(name).exists()),
        [true, false, false, false]
    );
    let results = results(&model);
    assert_eq!(results[1], "CONFIRMATION_FAILED: flagged for approval: it is risky (there is nobody to ask)");
    assert!(results[2..].iter().all(|result| result.contains("the call could not be reviewed")));
    assert_eq!(
        texts(&model.requests()[1], "user"),
        [r#"{"tool":"write","input":{"path":"a","content":"text"}}"#]
    );
}

#[test]
fn a_rule_in_words_is_what_the_reviewer_judges_by() {
    let model = Server::scripted([write("x"), say(r#"{"requiresApproval": true}"#), say("done")]);
    World::new().run(&model, &["--interventions", "Ask before creating files", "-p", "go"]).ok();
    let system = texts(&model.requests()[1], "system").concat();
    assert!(system.contains("\nAsk before creating files\n") && !system.contains("destroy"), "{system}");
    assert!(results(&model)[0].starts_with("CONFIRMATION_FAILED: flagged"));
}

#[test]
fn the_providers_own_search_is_off_unless_nothing_could_object_to_it() {
    let searches = |deny: &[&str], intervention: &str, policy: &str| {
        let (world, model) = (World::new(), Server::new(|_| Response::json(400, &json!({}))));
        world.config(json!({"permissions": {"deny": deny}}));
        world.write("policy.cedar", policy);
        let mut command = world.bare();
        command.env("ANTHROPIC_BASE_URL", model.url()).env("ANTHROPIC_API_KEY", "key");
        finish(command.args([
            "--model",
            "anthropic/claude-sonnet-4-6",
            "--interventions",
            intervention,
            "-p",
            "go",
        ]));
        let body = model.requests().last().unwrap().json();
        body["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "web_search")
    };
    let forbid = |action| {
        format!(
            "{PERMIT_ALL}forbid(principal, {action}, resource) when {{ context.session.call_count > 5 }};"
        )
    };
    assert!(searches(&["shell"], "off", ""));
    assert!(searches(&[], "policy.cedar", &forbid("action == Action::\"shell\"")));
    assert!(!searches(&["web_search"], "off", ""));
    assert!(!searches(&[], "smart", ""));
    assert!(!searches(&[], "policy.cedar", ""));
    assert!(!searches(&[], "policy.cedar", &forbid("action")));
}
