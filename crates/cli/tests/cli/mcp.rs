use std::process::Stdio;

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};
use strands_testkit::Server;

use crate::support::{Ran, World, call, finish, results, say, tool_names, wait_until};

const RUN: [&str; 4] = ["--permission-mode", "bypassPermissions", "-p", "Go"];

/// A server with the one tool `t`. It runs `prologue` as it starts, and `on_call` for each call.
pub(crate) fn server(prologue: &str, on_call: &str) -> Value {
    let (script, tools) =
        (include_str!("../../../mcp/tests/mcp/server.sh"), r#"[{"name":"t","inputSchema":{}}]"#);
    json!({"command": "sh", "args": ["-c", script, "server", tools, on_call, prologue]})
}

fn with_servers(servers: Value) -> World {
    let world = World::new();
    world.config(json!({"profile": {"mcpServers": servers}}));
    world
}

fn discovering() -> World {
    let world = World::new();
    world.config(json!({"settings": {"mcpDiscovery": true}}));
    world
}

fn mcp(world: &World, args: &[&str]) -> Ran {
    finish(world.bare().arg("mcp").args(args))
}

fn is_running(pid: &str) -> bool {
    // An orphan stays a zombie where nothing reaps it, as in many containers.
    let zombie = std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    !zombie && pid.parse().ok().and_then(Pid::from_raw).is_some_and(|pid| test_kill_process(pid).is_ok())
}

#[test]
fn servers_start_together_and_their_order_of_arrival_changes_no_byte() {
    // Each waits for the other, and then the one that `LATE` names waits until the other has listed its tools.
    let entry = |own: &str, other: &str| {
        let wait = format!(
            "cd {own}; : >up; until [ -e ../{other}/up ]; do sleep 0.01; done
             [ $LATE != {own} ] || until grep -qs tools/list ../{other}/received; do sleep 0.01; done"
        );
        let mut entry = server(&format!("mkdir {own}; {wait}"), "");
        entry["env"] = json!({"LATE": "${LATE}"});
        entry
    };
    let world = with_servers(json!({"b": entry("b", "a"), "a": entry("a", "b")}));
    let model = Server::scripted([say("One"), say("Two")]);
    for late in ["a", "b"] {
        finish(world.command(&model, &["--session", "off"]).args(RUN).env("LATE", late)).ok();
        ["a", "b"].iter().for_each(|name| std::fs::remove_dir_all(world.workspace.join(name)).unwrap());
    }
    let requests = model.requests();
    assert!(tool_names(&requests[0]).windows(2).any(|pair| pair == ["a_t", "b_t"]));
    assert_eq!(requests[0].json().to_string(), requests[1].json().to_string());
}

#[test]
fn a_server_gets_the_variables_that_it_is_given_and_no_others() {
    let mut entry = server("", r#"say "$GIVEN $PORT [$OPENAI_API_KEY$OTHER] $PWD""#);
    (entry["env"], entry["cwd"]) = (json!({"GIVEN": "${FROM_FILE}", "PORT": 80}), json!("~"));
    let (world, model) = (World::new(), Server::scripted([call("s_t", json!({})), say("Done")]));
    world.write("servers.json", json!({"s": entry}).to_string());
    world.write("local.env", "FROM_FILE=yes");
    let mut command = world.command(&model, &["--mcp-config", "servers.json", "--env-file", "local.env"]);
    finish(command.args(RUN).env("OPENAI_API_KEY", "sk-not-for-servers").env("OTHER", "no")).ok();
    assert_eq!(results(&model), [format!("yes 80 [] {}", world.home.display())]);
}

#[test]
fn servers_end_with_the_agent_however_it_ends() {
    let world = with_servers(json!({"s": server("sleep 600 & printf '%s\\n' $$ $! >pids", ": >called")}));
    world.run(&Server::scripted([say("Done")]), &RUN).ok();
    assert_eq!(world.read("pids").lines().map(is_running).collect::<Vec<_>>(), [false, false]);

    let model = Server::scripted([call("s_t", json!({}))]);
    let mut agent = world.command(&model, &RUN).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the tool is called", || world.workspace.join("called").exists());
    agent.kill().and_then(|()| agent.wait()).unwrap();
    wait_until("the server has ended", || !world.read("pids").lines().any(is_running));
}

#[test]
fn a_dead_server_costs_only_its_own_tools_unless_it_is_required() {
    let mut mute = json!({"command": "sleep", "args": ["600"], "startupTimeout": 50});
    let world = with_servers(json!({"mute": mute, "frail": server("", "exit 7")}));
    let model = Server::scripted([call("frail_t", json!({})), say("Done")]);
    let ran = world.run(&model, &RUN).ok();
    assert!(ran.stderr.contains("warning: MCP server `mute` did not answer within 50ms\n"), "{ran:?}");
    assert!(results(&model)[0].ends_with("MCP server `frail` closed the connection: exit status: 7"));

    mute["continueOnError"] = false.into();
    with_servers(json!({"mute": mute})).run(&model, &RUN).failed_with("`mute` did not answer within 50ms");
}

#[test]
fn another_tools_broken_file_is_skipped_and_ours_stops_the_start() {
    let (world, model) = (discovering(), Server::scripted([say("Done")]));
    let home = world.home.display();
    world.write(world.home.join(".codex/config.toml"), "model = 'm'\n[mcp_servers");
    let servers = json!({"bad": {"args": []}, "good": server("", ""), "keyless": {"command": "${UNSET}"}});
    world.write(world.home.join(".claude.json"), json!({"mcpServers": servers}).to_string());
    let ran = world.run(&model, &RUN).ok();
    for warning in [
        format!(
            "in `{home}/.claude.json`, MCP server `bad`: it needs a `command` or a `url`; the server was skipped"
        ),
        "on line 2 column 13; its MCP servers were skipped".into(),
        "MCP server `keyless` cannot be started: the variable `UNSET` is not set".into(),
    ] {
        assert!(ran.stderr.contains(&warning), "{warning} in {ran:#?}");
    }
    assert!(tool_names(&model.requests()[0]).contains(&"good_t".into()));

    world
        .run(&model, &["--mcp-config", "absent.json", "-p", "Go"])
        .failed_with("absent.json`: there is no such file");
    world.write(world.home.join(".strands/cli/mcp.json"), "{\n  \"a\": nope\n}");
    world
        .run(&model, &RUN)
        .failed_with(&format!("{home}/.strands/cli/mcp.json"))
        .failed_with("line 2 column 8");
}

#[test]
fn a_projects_servers_run_only_while_its_files_are_trusted() {
    let (world, model) = (discovering(), Server::new(|_| say("Done")));
    let config = json!({"mcpServers": {"s": server(": >started", "")}}).to_string();
    let starts = || {
        let ran = world.run(&model, &RUN).ok();
        let started = std::fs::remove_file(world.workspace.join("started")).is_ok();
        assert_eq!(
            ran.stderr.contains("left out; review them with `strands mcp trust`"),
            !started,
            "{ran:#?}"
        );
        started
    };
    world.write(".mcp.json", &config);
    assert!(mcp(&world, &["trust"]).failed_with("were not trusted").stderr.contains(": >started"));
    assert_eq!(mcp(&world, &["list"]).ok().stdout, "No MCP server is configured.\n");
    assert!(!starts());
    mcp(&world, &["trust", "--yes"]).ok();
    assert!(starts());
    world.write(".mcp.json", config + "\n");
    assert!(!starts());
    mcp(&world, &["trust", "--yes"]).ok();
    mcp(&world, &["trust", "--revoke"]).ok();
    assert!(!starts());
}

#[test]
fn the_list_shows_each_servers_state_and_source() {
    let mut dead = server("printf 'no \\033[2Kkey\\nat all' >&2; exit 3", "");
    (dead["continueOnError"], dead["comand"]) = (false.into(), "x".into());
    let world = with_servers(json!({"up": server("", ""), "off": {"disabled": true}, "dead": dead}));
    let ran = mcp(&world, &["list"]).ok();
    let expected =
        "dead: failed: it closed the connection: exit status: 3; its stderr ends with: no [2Kkey at all
  from: profile
off: disabled
  from: profile
up: connected
  from: profile
  tools: up_t
";
    let warning = "warning: in `profile`, MCP server `dead`: the unknown key `comand` has no effect\n";
    assert_eq!((&*ran.stdout, &*ran.stderr), (expected, warning));
    mcp(&world, &["login", "up"]).failed_with("`up` cannot be signed in to: it is a local program");
    mcp(&world, &["logout", "other"]).failed_with("`other` is not configured");
}

#[test]
fn a_credential_that_a_server_repeats_is_masked() {
    let mut entry = server(r#"echo "refused $SERVICE_TOKEN in $REGION" >&2; exit 1"#, "");
    entry["env"] = json!({"SERVICE_TOKEN": "${PLAINLY_NAMED}", "REGION": "somewhere-far-away"});
    let world = with_servers(json!({"s": entry}));
    let mut command = world.bare();
    let listed = finish(command.args(["mcp", "list"]).env("PLAINLY_NAMED", "0123456789abcdef")).ok().stdout;
    assert!(listed.contains(" in somewhere-far-away") && !listed.contains("0123456789abcdef"), "{listed}");
}
