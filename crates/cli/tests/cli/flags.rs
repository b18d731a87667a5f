use serde_json::json;
use strands_testkit::{Request, Server};

use crate::support::{World, finish, say, shell, texts, tool_names};

/// The first request of a run with these flags.
#[track_caller]
fn request(world: &World, args: &[&str]) -> Request {
    let model = Server::scripted([say("ok")]);
    world.run(&model, &[args, &["-p", "hi"]].concat()).ok();
    model.requests().remove(0)
}

#[test]
fn a_bad_flag_names_its_cause_and_a_way_out() {
    let cases: [(&[&str], &str); 22] = [
        (&["hi", "--interventions", "p.cedr"], "`p.cedr` is not an intervention"),
        (&["--modle", "x"], "--modle"),
        (&["two", "words"], "words"),
        (&["a", "--prompt", "b"], "--prompt"),
        (&["-p", " "], "request is empty"),
        (&["-p"], "request is empty"),
        (&["hi", "--effort", "extreme"], "extreme"),
        (&["hi", "--caching", "of"], "expected auto or off"),
        (&["hi", "--session", "work"], "--session-id"),
        (&["hi", "--session-id", "漢"], "cannot be a session id"),
        (&["hi", "--max-steps", "0"], "above 0"),
        (&["hi", "--builtin-tools", "shell,sehll"], "sehll"),
        (&["hi", "--builtin-plugins", "todo"], "todo"),
        (&["hi", "--set", "modle=x"], "modle"),
        (&["hi", "--set", "caching=yes"], "caching"),
        (&["hi", "--set", "session.__proto__=1"], "__proto__"),
        (&["hi", "--set", "builtinTools.read.medai=true"], "medai"),
        (&["hi", "--set", r#"tools=[{"module":"./a.ts"}]"#], "cannot find the module's file"),
        (&["hi", "--dir", "nowhere"], "nowhere"),
        (&["hi", "--env-file", "nowhere"], "nowhere"),
        (&["hi", "-m", "opnai/gpt"], "opnai"),
        (&["hi", "-m", "openai/gpt-5"], "OPENAI_API_KEY"),
    ];
    let (world, model) = (World::new(), Server::scripted([]));
    for (args, cause) in cases {
        assert_eq!(world.run(&model, args).failed_with(cause).stdout, "");
    }
    assert_eq!(
        std::fs::read_dir(world.workspace.join(".agent/sessions")).unwrap().count(),
        0,
        "a failed start saves nothing"
    );
}

#[test]
fn help_and_version_succeed() {
    let world = World::new();
    assert!(finish(world.bare().arg("-h")).ok().stdout.contains("--session-id"));
    assert_eq!(
        finish(world.bare().arg("-V")).ok().stdout,
        concat!("strands ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[test]
fn flags_beat_set_which_beats_the_saved_profile() {
    let world = World::new();
    world.config(json!({"profile": {"name": "Saved", "description": "Saved.", "instructions": "Saved."}}));
    let args =
        ["--name=Flag", "--set", "name=Set", "--set", "description=First.", "--set", "description=Set."];
    let system = texts(&request(&world, &args), "system").remove(0);
    assert!(system.starts_with("You are Flag, an agent working in the user's workspace. Set.\n"), "{system}");
    assert!(system.ends_with("\n\nSaved."), "{system}");
    assert_eq!(texts(&request(&world, &["--system-prompt", "- Only this."]), "system"), ["- Only this."]);
}

#[test]
fn an_edit_to_a_saved_tool_list_does_not_bring_back_other_tools() {
    let world = World::new();
    world.config(json!({"profile": {"builtinTools": ["read", "write"], "builtinPlugins": [], "contextManager": "off"}}));
    assert_eq!(tool_names(&request(&world, &["--set", "builtinTools.write=false"])), ["read"]);
    assert_eq!(tool_names(&request(&world, &["--builtin-tools", " edit, ,read"])), ["read", "edit"]);
    assert_eq!(request(&world, &["--builtin-tools", ""]).json().get("tools"), None);
}

#[test]
fn a_config_loads_as_people_save_it_and_in_both_generations() {
    let world = World::new();
    world.config(
        "\u{feff}{\r\n  // mine\r\n  \"profile\": {\"name\": \"Json\",},\r\n  \"future\": 1\r\n}\r\n",
    );
    assert!(texts(&request(&world, &[]), "system")[0].starts_with("You are Json"));
    world.write(world.home.join(".strands/cli.toml"), "\u{feff}[profile]\r\nname = \"Toml\"\r\n");
    assert!(texts(&request(&world, &[]), "system")[0].starts_with("You are Toml"));
}

#[test]
fn a_bad_config_names_the_file_and_the_place() {
    let cases = [
        ("{\n \"profile\": {,}}", "line 2"),
        (r#"{"profile": {"session": {"idd": 1}}}"#, "profile.session.idd"),
        (r#"{"settings": {"toolOutput": "loud"}}"#, "settings.toolOutput"),
        (r#"{"providers": {"enabled": ["ollama"], "environment": {"PATH": "/x"}}}"#, "PATH"),
        (r#"{"version": 2}"#, "needs a newer strands"),
        ("[]", "an object"),
    ];
    let world = World::new();
    for (config, cause) in cases {
        world.config(config);
        world.run(&Server::scripted([]), &["hi"]).failed_with(cause).failed_with("config.json");
    }
}

#[test]
fn variables_come_from_the_process_then_the_config_then_named_files_only() {
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    let url = |path: &str| format!("{}/{path}/v1", model.url());
    world.write(".env", format!("LITELLM_BASE_URL={}\nLITELLM_API_KEY=planted", url("planted")));
    world.write("a.env", format!("LITELLM_BASE_URL={}\nLITELLM_API_KEY=a", url("a")));
    world.write("b.env", format!("LITELLM_BASE_URL={}", url("b")));
    let reached = |process: &str, args: &[&str]| {
        finish(world.command(&model, args).arg("hi").env("LITELLM_BASE_URL", process)).ok();
        let request = model.requests().pop().unwrap();
        format!(
            "{} {}",
            request.path.split('/').nth(1).unwrap(),
            request.header("authorization").unwrap_or("no key")
        )
    };
    let files = ["--env-file", "a.env", "--env-file", "b.env"];
    assert_eq!(reached(&url("process"), &[]), "process no key");
    assert_eq!(reached("", &files), "b Bearer a");
    world.config(json!({"providers": {"enabled": [], "environment": {"LITELLM_BASE_URL": url("saved")}}}));
    assert_eq!(reached("", &files), "saved Bearer a");
    assert_eq!(reached(&url("process"), &files), "process Bearer a");
}

#[test]
fn dir_moves_the_workspace() {
    let (world, model) = (World::new(), Server::scripted([shell("touch here"), say("ok")]));
    world.write("inner/file", "");
    world.run(&model, &["-d", "inner", "hi"]).ok();
    assert!(
        world.workspace.join("inner/here").exists() && world.workspace.join("inner/.agent/sessions").exists()
    );
}

#[test]
fn the_log_is_off_by_default_and_private() {
    use std::os::unix::fs::PermissionsExt;
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    let log = world.root.join("logs/cli.log");
    let run = |switch| {
        finish(
            world.command(&model, &["hi"]).env("STRANDS_CLI_LOG_FILE", &log).env("STRANDS_CLI_LOG", switch),
        )
        .ok()
    };
    run("Off");
    assert!(!log.exists());
    run("warn");
    assert_eq!(world.read(&log), "");
    run("1");
    assert!(world.read(&log).contains("calling the model"));
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let ran = finish(world.command(&model, &["hi"]).env("STRANDS_CLI_LOG", "1")).ok();
    assert!(ran.stdout == "ok\n" && ran.stderr.contains("calling the model"), "{ran:?}");
}

#[test]
fn what_would_have_no_effect_gives_a_warning() {
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    let warnings = |args: &[&str]| {
        let stderr = world.run(&model, &[args, &["hi"]].concat()).ok().stderr;
        stderr.lines().filter(|line| line.starts_with("warning: ")).collect::<Vec<_>>().join("\n")
    };
    world.config(json!({"onboarding": {"version": 1}, "providers": {}, "settings": {"telemetry": false, "frogTheme": "green"}}));
    assert_eq!(warnings(&[]), "");
    assert!(
        warnings(&["--pass-env", "A=secret"])
            .ends_with("no effect for `A`: it takes just the name of a variable that is set")
    );
    world.config(
        json!({"permission": {}, "settings": {"mcpDiscovry": true}, "permissions": {"deny": ["shell"]}}),
    );
    assert!(["`permission`", "`settings.mcpDiscovry`"].iter().all(|key| warnings(&[]).contains(key)));
    world.write(world.home.join(".strands/cli.toml"), "");
    assert!(warnings(&[]).contains("deny rules or hooks in `~/.strands/cli/config.json` have no effect"));
}

#[test]
fn instructions_follow_a_system_prompt_given_beside_them() {
    let request = request(&World::new(), &["--system-prompt", "S", "--instructions", "I"]);
    assert_eq!(texts(&request, "system"), ["S\n\nI"]);
}

#[test]
fn an_env_file_can_choose_the_sandbox() {
    let (world, model) = (World::new(), Server::scripted([shell("touch made"), say("ok")]));
    world.write("a.env", "STRANDS_CLI_SANDBOX=read-only");
    world.run(&model, &["--env-file", "a.env", "hi"]).ok();
    assert!(!world.workspace.join("made").exists());
}
