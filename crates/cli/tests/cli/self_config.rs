//! `strands_config` and the usage ping, which only the full-screen chat has.

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::chat_support::{LISTENING, READY, Stage};
use crate::support::{call, reminders, results, say, texts, tool_names};

const TOOL: &str = "strands_config";

fn update(profile: Value) -> Response {
    call(TOOL, json!({"action": "update", "profile": profile}))
}

fn apply(revision: u64) -> Response {
    call(TOOL, json!({"action": "apply", "revision": revision}))
}

#[test]
fn an_approved_change_is_applied_after_the_turn_and_saved_alone() {
    let change = json!({"instructions": "Be brief.", "builtinTools": {"shell": false}});
    let stage = Stage::new([update(change), apply(1), say("Changed."), say("Yes.")]);
    let file = |profile: &str| {
        format!(
            "{{\n  // mine\n  \"settings\": {{\"animations\": false}},\n  \"profile\": {{\n    {profile}\n  }}\n}}"
        )
    };
    stage.world.config(file(r#""builtinTools": ["shell", "read"]"#));
    let mut chat = stage.open(&["--permission-mode", "bypassPermissions", "Reshape"]);
    chat.shows(LISTENING).matches("approve-config");
    chat.press("y").shows("in force, and saved").shows(READY).enter("Brief now?").shows("Yes.");
    let requests = stage.model.requests();
    let has = |request: usize, name: &str| tool_names(&requests[request]).iter().any(|tool| tool == name);
    assert!(has(2, "shell") && !has(3, "shell") && has(3, "read") && !has(3, "edit"));
    assert!(
        texts(&requests[3], "system")[0].contains("Be brief.")
            && texts(&requests[3], "user")[0].contains("Reshape")
    );
    let saved = stage.world.read(stage.world.home.join(".strands/cli/config.json"));
    assert!(
        saved.contains("// mine") && saved.contains("Be brief.") && !saved.contains("litellm"),
        "{saved}"
    );
}

#[test]
fn a_refused_change_starts_nothing_and_saves_nothing() {
    let servers = json!({"mcpServers": {"x": {"command": "touch", "args": ["started"]}}});
    let mut stage = Stage::new([update(servers), apply(1), apply(2), say("Left.")]);
    stage.size = (100, 50);
    let before = json!({"settings": {"animations": false}, "permissions": {"allow": [TOOL]}});
    stage.world.config(&before);
    let mut chat = stage.open_freely();
    chat.enter("/approve on").shows("Auto-approve is on").enter("Add it");
    chat.shows(LISTENING)
        .shows(r#"+ profile.mcpServers: {"x":{"command":"touch","args":["started"]}}"#)
        .shows("run outside the sandbox")
        .press("n")
        .shows("Left.");
    assert!(results(&stage.model)[2].contains("changes nothing"));
    assert!(stage.saved() == before && !stage.world.workspace.join("started").exists());
}

#[test]
fn a_change_of_the_decision_model_is_pointed_out() {
    let change = json!({"agentConfig": {"decisionModel": {"model": "litellm/small"}}});
    let mut stage = Stage::new([update(change), apply(1), say("Left.")]);
    stage.size = (100, 50);
    stage.open(&["Change it"]).shows(LISTENING).shows("who judges tool calls").press("n").shows("Left.");
}

#[test]
fn a_failed_rebuild_keeps_the_old_agent_and_tells_it_why() {
    let mut stage =
        Stage::new([update(json!({"model": "openai/gpt-5"})), apply(1), say("Asked."), say("Still me.")]);
    stage.size = (100, 50);
    let before = stage.saved();
    let mut chat = stage.open(&["Switch"]);
    chat.shows(LISTENING)
        .shows("In the file")
        .press("y")
        .shows("stays as it was")
        .enter("And?")
        .shows("Still me.");
    let told = reminders(&stage.model.requests()[3]).concat();
    assert!(told.contains("change failed") && told.contains("OPENAI_API_KEY"), "{told}");
    assert_eq!(stage.saved(), before);
}

#[test]
fn what_may_not_be_changed_is_refused_and_secrets_are_not_shown() {
    let header = |value: &str| json!({"mcpServers": {"a": {"url": "https://a.invalid", "disabled": true, "headers": {"Authorization": value}}}});
    let cases = [
        (update(json!({"permissions": {"mode": "bypassPermissions"}})), "unknown name `permissions`"),
        (call(TOOL, json!({"action": "update", "permissionMode": "auto"})), "unknown field"),
        (update(json!({"sandbox": "mine.ts"})), "unknown name `sandbox`"),
        (update(json!({"effort": "ludicrous"})), "invalid value for effort"),
        (update(json!({"agentConfig": {"speed": 1}})), "has no effect"),
        (update(json!({"mcpServers": "mcp.json"})), "only the user can point"),
        (update(header("Bearer abc")), "secrets are never saved"),
        (update(header("[redacted]")), "would overwrite"),
        (call(TOOL, json!({"action": "inspect"})), r#""Authorization":"[redacted]""#),
        (update(header("Bearer ${TOKEN}")), r#""revision":1"#),
        (apply(1), "plan mode"),
    ];
    let (replies, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let stage = Stage::new(replies.into_iter().chain([say("Done.")]));
    stage.world.config(json!({"profile": header("Bearer short")}));
    stage.open(&["--permission-mode", "plan", "Go"]).shows("Done.");
    for (result, expected) in results(&stage.model).iter().zip(expected) {
        assert!(result.contains(expected), "expected {expected} in {result}");
    }
}

#[test]
fn models_are_listed_and_a_stale_revision_is_refused() {
    let list = Response::json(200, &json!({"data": [{"id": "large"}, {"id": "small"}]}));
    let stage = Stage::new([
        call(TOOL, json!({"action": "models", "query": "SM"})),
        list,
        update(json!({"name": "B"})),
        apply(0),
        say("Done."),
    ]);
    stage.open(&["Go"]).shows("Done.");
    let results = results(&stage.model);
    assert_eq!(results[0], r#"{"provider":"litellm","available":true,"models":["litellm/small"]}"#);
    assert!(results[2].contains("not the latest"));
}

#[test]
fn the_ping_goes_only_from_the_chat_and_only_where_it_is_wanted() {
    const ENDPOINT: &str = "STRANDS_CLI_TELEMETRY_ENDPOINT";
    let (stage, listener) =
        (Stage::new((0..5).map(|_| say("Hello."))), Server::new(|_| Response::json(200, &json!({}))));
    crate::support::finish(stage.world.command(&stage.model, &["-p", "Hi"]).env(ENDPOINT, listener.url()))
        .ok();
    assert!(!tool_names(&stage.model.requests()[0]).contains(&TOOL.to_owned()));
    let chat = |name: &str, value: &str| {
        let args = ["--builtin-tools", "shell,read", "--builtin-plugins", "todos", "Hi"];
        let mut chat = stage.launch(&args, |command| command.env(ENDPOINT, listener.url()).env(name, value));
        chat.shows("Hello.");
        chat
    };
    let _quiet = [chat("DO_NOT_TRACK", "1"), chat("STRANDS_CLI_TELEMETRY", "Off")];
    stage.settings(json!({"telemetry": false}));
    let _also_quiet = chat("DO_NOT_TRACK", "0");
    stage.settings(json!({}));
    let _loud = chat("DO_NOT_TRACK", "0");
    listener.wait_for_requests(1);
    let payload = json!({
        "v": 1, "cli_version": env!("CARGO_PKG_VERSION"), "provider": "litellm",
        "builtin_tools": ["shell", "read"], "builtin_plugins": ["todos"],
    });
    assert_eq!(listener.requests().iter().map(|request| request.json()).collect::<Vec<_>>(), [payload]);
}

#[test]
fn adding_a_server_does_not_drop_those_in_a_file() {
    let stage = Stage::new([update(json!({"mcpServers": {"x": {"command": "x"}}})), say("Done.")]);
    stage.world.write("mine.json", r#"{"a": {"command": "a", "disabled": true}}"#);
    stage.world.config(json!({"profile": {"mcpServers": "mine.json"}}));
    stage.open(&["Go"]).shows("Done.");
    assert!(results(&stage.model)[0].contains("would drop them all"));
}

#[test]
fn a_new_policy_is_shown_before_it_is_approved() {
    let stage = Stage::new([update(json!({"interventions": ["open.cedar"]})), apply(1), say("Asked.")]);
    stage.world.write("open.cedar", "permit(principal, action, resource);");
    let mut chat = stage.open(&["Loosen"]);
    chat.shows(LISTENING).shows("permit(principal, action, resource);").press("n").shows("Asked.");
}
