use std::fs;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use strands_testkit::{FakeS3, Response, Server};

use crate::acp_client::{Client, LINGER, choose, remote_mcp, wait_until_gone};
use crate::support::{World, call, finish, reply, results, say, shell, texts, tool_names, wait_until};

fn connect(world: &World, model: &Server, args: &[&str], capabilities: Value) -> Client {
    let mut command = world.command(model, &[&["--acp-server"], args].concat());
    command.stderr(Stdio::null());
    let mut client = Client::start(command);
    let hello = client.call("initialize", json!({"protocolVersion": 2, "clientCapabilities": capabilities}));
    assert_eq!(hello["protocolVersion"], 1);
    client
}

fn session(world: &World, model: &Server, args: &[&str]) -> (Client, Value) {
    let mut client = connect(world, model, args, json!({}));
    let session = client.open(&world.workspace);
    (client, session)
}

#[test]
fn a_turn_shows_calls_diffs_and_the_plan_and_comes_back_on_load() {
    let model = Server::scripted([
        call("todo_write", json!({"todos": [{"content": "Fix", "status": "in_progress"}]})),
        call("edit", json!({"path": "a.txt", "old_str": "two", "new_str": "2"})),
        say("Fixed."),
        say("Again."),
    ]);
    let world = World::new();
    world.write("a.txt", "one\ntwo\n");
    let (mut client, id) = session(&world, &model, &[]);
    let usage = json!({"inputTokens": 30, "outputTokens": 15, "totalTokens": 45});
    assert_eq!(client.prompt(&id, "fix it"), json!({"stopReason": "end_turn", "usage": usage}));
    let path = world.workspace.join("a.txt");
    let (started, ended) = (client.updates("tool_call")[1], client.updates("tool_call_update")[1]);
    assert_eq!([&started["title"], &started["kind"]], ["edit: a.txt", "edit"]);
    assert_eq!(
        ended["content"],
        json!([{"type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n2\n"}])
    );
    assert_eq!(ended["locations"], json!([{"path": path, "line": 2}]));
    let plan = json!([{"content": "Fix", "priority": "medium", "status": "in_progress"}]);
    assert_eq!((&client.updates("plan")[0]["entries"], client.updates("usage_update").len()), (&plan, 1));

    let load = json!({"sessionId": id, "cwd": world.workspace, "mcpServers": []});
    assert_eq!(client.call("session/load", load.clone()), -32602);
    assert_eq!(client.call("session/close", json!({"sessionId": id})), json!({}));
    let listed = &client.call("session/list", json!({}))["sessions"][0];
    assert_eq!([&listed["sessionId"], &listed["title"]], [&id, &json!("fix it")]);

    let mut client = connect(&world, &model, &[], json!({}));
    assert_eq!(client.call("session/load", load)["modes"]["currentModeId"], "auto");
    assert_eq!([client.said("user_message_chunk"), client.said("agent_message_chunk")], ["fix it", "Fixed."]);
    assert_eq!((client.updates("tool_call").len(), &client.updates("plan")[0]["entries"]), (2, &plan));
    assert_eq!(client.prompt(&id, "more")["usage"]["totalTokens"], 15);
    assert_eq!(texts(model.requests().last().unwrap(), "user"), ["fix it", "more"]);
}

#[test]
fn bad_messages_get_their_errors_and_the_server_goes_on() {
    let (world, model) =
        (World::new(), Server::scripted([Response::json(401, &json!({"error": "bad key"})), say("ok")]));
    let (mut client, id) = session(&world, &model, &[]);
    let lines = [
        ("{not json".to_owned(), -32700),
        ("[".repeat(100_000), -32700),
        ("[]".into(), -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"initialize"}"#.into(), -32600),
        (r#"{"id":"x","method":"initialize"}"#.into(), -32600),
        (format!("\"{}\"", "x".repeat(33 << 20)), -32600),
        ("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"x\",\"method\":\"nope\"}\r\n".into(), -32601),
    ];
    for (line, code) in lines {
        client.write(line);
        assert_eq!(client.until(|message| message["error"].is_object())["error"]["code"], code);
    }
    let cwd = &world.workspace;
    let requests = [
        ("initialize", json!({}), -32602),
        ("session/new", json!({"cwd": "relative", "mcpServers": []}), -32602),
        ("session/new", json!({"cwd": cwd, "mcpServers": [{"name": "x"}]}), -32602),
        ("session/new", json!({"cwd": cwd, "_meta": {"strands/agent-definition": {"name": "x"}}}), -32602),
        ("session/load", json!({"sessionId": "../x", "cwd": cwd}), -32602),
        ("session/load", json!({"sessionId": "unsaved", "cwd": cwd}), -32002),
        ("session/prompt", json!({"sessionId": "x", "prompt": [{"type": "text", "text": "hi"}]}), -32002),
        ("session/prompt", json!({"sessionId": id, "prompt": []}), -32602),
        ("session/prompt", json!({"sessionId": id, "prompt": [{"type": "image", "data": "AAAA"}]}), -32602),
        ("session/set_mode", json!({"sessionId": id, "modeId": "wild"}), -32602),
        (
            "session/set_config_option",
            json!({"sessionId": id, "configId": "model", "value": "no/such"}),
            -32602,
        ),
    ];
    for (method, params, code) in requests {
        assert_eq!(client.call(method, params.clone()), code, "{method} {params}");
    }
    assert_eq!(client.prompt(&id, "hi"), -32603);
    assert_eq!(client.prompt(&id, "hi")["stopReason"], "end_turn");
    assert_eq!(client.hang_up().status(), Some(0));
    finish(world.bare().args(["--acp-server", "-p"])).failed_with("cannot be used with");
}

#[test]
fn sessions_in_two_workspaces_run_at_once_and_one_is_cancelled() {
    let model = Server::scripted([shell(LINGER), shell("cat; pwd"), say("done")]);
    let world = World::new();
    let (mut client, slow) = session(&world, &model, &[]);
    let running = client.begin(&slow, "linger");
    wait_until("the command starts", || world.workspace.join("started").exists());
    assert_eq!(client.prompt(&slow, "another"), -32600);

    fs::create_dir(world.root.join("other")).unwrap();
    let quick = client.open(&world.root.join("other"));
    assert_eq!(client.prompt(&quick, "where?")["stopReason"], "end_turn");
    assert!(results(&model)[0].contains("/other"));
    client.write(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": slow}}));
    assert_eq!(client.outcome(running)["stopReason"], "cancelled");
    wait_until_gone(&world.workspace);
}

#[test]
fn the_end_of_input_or_a_signal_ends_everything() {
    for status in [0, 143] {
        let (world, model) = (World::new(), Server::scripted([shell(LINGER)]));
        let (mut client, id) = session(&world, &model, &[]);
        let running = client.begin(&id, "linger");
        wait_until("the command starts", || world.workspace.join("started").exists());
        if status == 0 {
            _ = client.hang_up()
        } else {
            client.signal(Signal::TERM)
        }
        assert_eq!(
            (client.outcome(running)["stopReason"].take(), client.status()),
            (json!("cancelled"), Some(status))
        );
        wait_until_gone(&world.workspace);
    }
}

#[test]
fn only_an_option_that_allows_lets_a_call_run() {
    let script = ["touch a", "touch b", "touch c", "touch d"]
        .into_iter()
        .flat_map(|command| [shell(command), say("ok")]);
    let (world, model) = (World::new(), Server::scripted(script));
    let (mut client, id) = session(&world, &model, &[]);
    assert_eq!(client.call("session/set_mode", json!({"sessionId": id, "modeId": "default"})), json!({}));
    assert_eq!(client.updates("current_mode_update")[0]["currentModeId"], "default");
    let answers: [fn(&Value) -> Option<Value>; 4] =
        [|_| choose("made-up"), |_| choose("allow"), |_| choose("always-1"), |_| choose("reject")];
    for answer in answers {
        client.answer = answer;
        client.prompt(&id, "go");
    }
    assert_eq!(["a", "b", "c"].map(|name| world.workspace.join(name).exists()), [false, true, true]);
    let asked = client.seen.iter().find(|message| message["method"] == "session/request_permission").unwrap();
    assert_eq!(asked["params"]["toolCall"]["toolCallId"], client.updates("tool_call")[0]["toolCallId"]);
    assert_eq!(asked["params"]["toolCall"]["content"][0]["content"]["text"], "```sh\ntouch a\n```");
    assert!(world.read(world.home.join(".strands/cli/config.json")).contains("shell(touch"));
}

#[test]
fn a_cancel_withdraws_the_open_question() {
    let (world, model) = (World::new(), Server::scripted([shell("touch a")]));
    let (mut client, id) = session(&world, &model, &["--permission-mode", "default"]);
    client.answer = |_| None;
    let running = client.begin(&id, "go");
    let asked = client.until(|message| message["method"] == "session/request_permission");
    client.write(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": id}}));
    assert_eq!(
        client.until(|message| message["method"] == "$/cancel_request")["params"]["requestId"],
        asked["id"]
    );
    client.write(json!({"jsonrpc": "2.0", "id": asked["id"], "result": choose("allow")}));
    assert_eq!(client.outcome(running)["stopReason"], "cancelled");
    assert_eq!(client.hang_up().status(), Some(0));
    assert!(!world.workspace.join("a").exists());
}

#[test]
fn tools_see_unsaved_buffers_but_nothing_that_the_sandbox_hides() {
    let world = World::new();
    world.write("a.txt", "\u{feff}saved\r\n");
    world.write(world.home.join(".ssh/id_rsa"), "key");
    let model = Server::scripted([
        call("read", json!({"path": world.home.join(".ssh/id_rsa")})),
        call("edit", json!({"path": "a.txt", "old_str": "typed", "new_str": "edited"})),
        say("ok"),
    ]);
    let mut client =
        connect(&world, &model, &[], json!({"fs": {"readTextFile": true, "writeTextFile": true}}));
    client.answer = |_| Some(json!({"content": "saved\ntyped\n"}));
    let id = client.open(&world.workspace);
    client.prompt(&id, "go");
    assert_eq!(world.read("a.txt"), "\u{feff}saved\r\nedited\r\n");
    let asked = client
        .seen
        .iter()
        .filter(|message| message["method"].as_str().is_some_and(|it| it.starts_with("fs/")));
    let asked: Vec<_> = asked.map(|message| json!([message["method"], message["params"]["path"]])).collect();
    let path = world.workspace.join("a.txt");
    assert_eq!(asked.last(), Some(&json!(["fs/write_text_file", path])));
    assert!(asked.iter().all(|request| request[1] == json!(path)));
}

#[test]
fn commands_and_the_model_can_be_chosen_but_text_runs_nothing() {
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    world.write(".agent/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Ships\n---\nShip it.");
    let (mut client, id) = session(&world, &model, &[]);
    assert_eq!(client.prompt(&id, "/todos"), json!({"stopReason": "end_turn"}));
    assert_eq!(client.said("agent_message_chunk"), "The todo list is empty.");
    let commands = client.updates("available_commands_update")[0]["availableCommands"].as_array().unwrap();
    assert_eq!(
        commands.last().unwrap(),
        &json!({"name": "deploy", "description": "Ships", "input": {"hint": "[request]"}})
    );
    let choice = json!({"sessionId": id, "configId": "model", "value": "litellm/other"});
    assert_eq!(
        client.call("session/set_config_option", choice)["configOptions"][1]["currentValue"],
        "litellm/other"
    );
    assert_eq!(
        client.call("session/set_title", json!({"sessionId": id, "title": "My\nwork"})),
        json!({"title": "My work"})
    );

    let lines = ["!touch made", "/approve", "/permissions mode bypassPermissions"];
    lines.iter().for_each(|line| _ = client.prompt(&id, line));
    let request = model.requests().pop().unwrap();
    assert_eq!(
        (texts(&request, "user"), &request.json()["model"]),
        (lines.map(String::from).into(), &json!("other"))
    );
}

#[test]
fn the_mode_and_model_follow_a_session_in_a_bucket_to_another_machine() {
    let (s3, model) = (FakeS3::default(), Server::new(|_| say("ok")));
    let connect = |world: &World| {
        let mut command =
            world.command(&model, &["--acp-server", "--set", "session.dir=s3://bucket/sessions"]);
        command.envs(s3.variables());
        let mut client = Client::start(command);
        client.call("initialize", json!({"protocolVersion": 1}));
        client
    };
    let (here, there) = (World::new(), World::new());
    let mut client = connect(&here);
    let id = client.open(&here.workspace);
    client.prompt(&id, "hello");
    client.call("session/set_mode", json!({"sessionId": id, "modeId": "plan"}));
    let choice = json!({"sessionId": id, "configId": "model", "value": "litellm/other"});
    client.call("session/set_config_option", choice);

    let load = json!({"sessionId": id, "cwd": there.workspace, "mcpServers": []});
    let loaded = connect(&there).call("session/load", load);
    let chosen = [&loaded["modes"]["currentModeId"], &loaded["configOptions"][1]["currentValue"]];
    assert_eq!(chosen, ["plan", "litellm/other"]);
}

#[test]
fn limits_and_refusals_have_their_stop_reasons() {
    let text = || json!({"content": "part"});
    let model = Server::scripted([shell("true"), reply(text(), "length"), reply(text(), "content_filter")]);
    let world = World::new();
    let (mut client, id) = session(&world, &model, &["--max-steps", "1"]);
    for expected in ["max_turn_requests", "max_tokens", "refusal"] {
        assert_eq!(client.prompt(&id, "go")["stopReason"], expected);
    }
}

#[test]
fn a_subagents_calls_are_shown_inside_its_own_and_its_usage_counts() {
    let model = Server::new(|request| match (&*texts(request, "user")[0], texts(request, "tool").len()) {
        ("go", 0) => call("subagent", json!({"task": "dig"})),
        ("dig", 0) => shell("echo deep"),
        ("dig", _) => say("found"),
        _ => say("ok"),
    });
    let world = World::new();
    let (mut client, id) = session(&world, &model, &[]);
    let total = client.prompt(&id, "go")["usage"]["totalTokens"].take();
    assert_eq!(total, model.requests().len() * 15);
    let ids: Vec<_> = client.updates("tool_call").iter().map(|call| call["toolCallId"].clone()).collect();
    assert_eq!(ids, ["call_0", "call_0/call_0"]);
    assert_eq!(
        client.updates("tool_call_update").last().unwrap()["content"][0]["content"]["text"],
        "```\nfound\n```"
    );
}

#[test]
fn the_launch_line_of_fabrics_own_adapter_works() {
    let model =
        Server::scripted([shell("echo from-shell"), call("probe_t", json!({})), say("one"), say("two")]);
    let world = World::new();
    world.config(json!({"settings": {"mcpDiscovery": false, "skillDiscovery": false, "telemetry": false}}));
    let line = "--acp-server --set agentConfig.backgroundTasks=false --session off --memory off --skills off \
                --builtin-plugins environment --builtin-tools shell,read,write,edit --model litellm/served/id";
    let mut command = world.bare();
    command.args(line.split_whitespace()).arg("--instructions=- Be brief.").env("USERPROFILE", &world.home);
    command.envs([("NO_COLOR", "1"), ("STRANDS_CLI_TELEMETRY", "off"), ("STRANDS_CLI_MCP_DISCOVERY", "off")]);
    command.env("LITELLM_BASE_URL", model.url()).env("LITELLM_API_KEY", "unused");
    let mut client = Client::start(command);
    let capabilities = client.call("initialize", json!({"protocolVersion": 1}))["agentCapabilities"].take();
    assert_eq!(
        [&capabilities["loadSession"], &capabilities["sessionCapabilities"]["close"]],
        [&json!(false), &json!({})]
    );

    let mut probe = crate::mcp::server("cd \"$SCRATCH\"; echo $$ >pid", "say from-mcp");
    probe["name"] = "probe".into();
    probe["env"] = json!([{"name": "SCRATCH", "value": world.root}]);
    let id = client.call("session/new", json!({"cwd": world.workspace, "mcpServers": [probe]}))["sessionId"]
        .take();
    assert_eq!(
        client.prompt(&id, "first")["usage"],
        json!({"inputTokens": 30, "outputTokens": 15, "totalTokens": 45})
    );
    assert_eq!(
        client.prompt(&id, "second")["usage"],
        json!({"inputTokens": 10, "outputTokens": 5, "totalTokens": 15})
    );
    let request = model.requests().pop().unwrap();
    assert_eq!(
        (texts(&request, "user"), client.said("agent_message_chunk")),
        (vec!["first".into(), "second".into()], "onetwo".into())
    );
    assert!(results(&model)[0].contains("from-shell") && results(&model)[1] == "from-mcp");
    assert!(
        texts(&request, "system")[0].contains("- Be brief.")
            && !tool_names(&request).contains(&"todo_write".into())
    );

    assert_eq!(client.call("session/close", json!({"sessionId": id})), json!({}));
    let server = rustix::process::Pid::from_raw(world.read("../pid").trim().parse().unwrap()).unwrap();
    assert!(rustix::process::test_kill_process(server).is_err());
    client.signal(Signal::TERM);
    assert_eq!((client.status(), fs::read_dir(&world.workspace).unwrap().count()), (Some(143), 0));
}

#[test]
fn a_warning_is_a_notice_or_goes_to_standard_error() {
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    let args = ["--acp-server", "--set", "agentConfig.unheardOf=1"];
    for (capabilities, notices) in [(json!({}), 0), (json!({"session": {"notices": {}}}), 1)] {
        let mut command = world.command(&model, &args);
        command.stderr(fs::File::create(world.home.join("stderr")).unwrap());
        let mut client = Client::start(command);
        client.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        let id = client.open(&world.workspace);
        client.prompt(&id, "hi");
        let logged = world.read(world.home.join("stderr")).matches("unheardOf").count();
        assert_eq!((client.updates("notice").len(), logged), (notices, 1 - notices));
    }
}

#[test]
fn a_clients_remote_mcp_server_gets_its_headers_as_they_are() {
    let (world, model, remote) =
        (World::new(), Server::scripted([call("far_t", json!({})), say("ok")]), remote_mcp());
    let mut client = connect(&world, &model, &[], json!({}));
    let headers = json!([{"name": "x-token", "value": "${HOME}"}]);
    let server = json!({"type": "http", "name": "far", "url": remote.url(), "headers": headers});
    let id = client.call("session/new", json!({"cwd": world.workspace, "mcpServers": [server]}))["sessionId"]
        .take();
    client.prompt(&id, "go");
    assert_eq!(results(&model), ["${HOME}"]);
}

/// An editor that keeps the buffer of each file in `../NAME.buffer`.
fn editor(request: &Value) -> Option<Value> {
    let path = std::path::Path::new(request["params"]["path"].as_str()?);
    let buffer = path.with_file_name(format!("../{}.buffer", path.file_name()?.display()));
    if let Some(content) = request["params"]["content"].as_str() {
        fs::write(&buffer, content).expect("a writable file");
    }
    Some(json!({"content": fs::read_to_string(buffer).ok()}))
}

#[test]
fn a_rewind_brings_back_unsaved_text_and_overwrites_none() {
    let edit = |path: &str, old: &str| call("edit", json!({"path": path, "old_str": old, "new_str": "new"}));
    let model =
        Server::scripted([edit("a", "unsaved"), edit("b", "unsaved"), edit("c", "absent"), say("ok")]);
    let world = World::new();
    for name in ["a", "b", "c"] {
        world.write(name, "saved");
        world.write(format!("../{name}.buffer"), "unsaved");
    }
    let texts = || ["a", "../a.buffer", "b", "../b.buffer"].map(|path| world.read(path));
    let mut client = connect(
        &world,
        &model,
        &[],
        json!({"fs": {"readTextFile": true, "writeTextFile": true}, "session": {"notices": {}}}),
    );
    client.answer = editor;
    let id = client.open(&world.workspace);
    client.prompt(&id, "go");
    assert_eq!(texts(), ["new"; 4]);
    assert_eq!(world.read("c"), "saved");
    client.prompt(&id, "/rewind last");
    assert_eq!(texts(), ["unsaved"; 4]);
    client.prompt(&id, "/rewind undo");
    assert_eq!(texts(), ["new"; 4]);

    world.write("../b.buffer", "typed later");
    assert_eq!(client.prompt(&id, "/rewind last"), -32602);
    client.prompt(&id, "/rewind last --force");
    assert_eq!(texts(), ["unsaved"; 4]);
    client.prompt(&id, "/rewind undo");
    assert_eq!(texts(), ["new", "new", "typed later", "typed later"]);

    client.call("session/set_mode", json!({"sessionId": id, "modeId": "plan"}));
    client.prompt(&id, "/rewind last --force");
    assert!(json!(client.updates("notice")).to_string().contains("reload `a` in the editor"));
}

#[test]
fn a_loaded_session_keeps_its_model_and_is_never_looser() {
    let (world, model) = (World::new(), Server::new(|_| say("ok")));
    let (mut client, id) = session(&world, &model, &[]);
    client.prompt(&id, "hi");
    client.call(
        "session/set_config_option",
        json!({"sessionId": id, "configId": "model", "value": "litellm/other"}),
    );
    for (chosen, flag, loaded) in
        [("default", "auto", "default"), ("bypassPermissions", "auto", "auto"), ("default", "plan", "plan")]
    {
        client.call("session/set_mode", json!({"sessionId": id, "modeId": chosen}));
        client.call("session/close", json!({"sessionId": id}));
        client = connect(&world, &model, &["--permission-mode", flag], json!({}));
        let result = client.call("session/load", json!({"sessionId": id, "cwd": world.workspace}));
        let current = [&result["modes"]["currentModeId"], &result["configOptions"][1]["currentValue"]];
        assert_eq!(current, [loaded, "litellm/other"]);
    }
}

#[test]
fn only_a_media_tag_that_the_user_typed_attaches_its_file() {
    let (world, model) = (World::new(), Server::scripted([say("Seen.")]));
    world.write("a.mp4", b"\0\0\0\x18ftypisom");
    let mut command = world.bare();
    command.env("COSMOS3_BASE_URL", model.url()).args([
        "--acp-server",
        "--model",
        "cosmos",
        "--memory",
        "off",
    ]);
    let mut client = Client::start(command);
    client.call("initialize", json!({"protocolVersion": 1}));
    let (id, tag) = (client.open(&world.workspace), "<video>a.mp4</video>");
    let prompt = json!([
        {"type": "text", "text": tag},
        {"type": "resource_link", "name": tag, "uri": tag},
        {"type": "resource", "resource": {"uri": format!("{tag}\n```"), "text": tag}},
    ]);
    client.call("session/prompt", json!({"sessionId": id, "prompt": prompt}));
    assert_eq!(model.requests()[0].json().to_string().matches("data:video/mp4").count(), 1);
}
