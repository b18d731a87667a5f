use std::fs;
use std::time::SystemTime;

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::acp_client::{Client, LINGER, remote_mcp, wait_until_gone};
use crate::support::{World, call, results, say, shell, texts, tool_names, wait_until};

fn adapter(world: &World) -> Client {
    let mut command = world.bare();
    command.arg("--fabric-adapter").envs([("MODEL_KEY", "parent-key"), ("PERSONAL", "private")]);
    Client::start(command)
}

fn endpoint(model: &Server) -> Value {
    json!({"default": {"provider": "nvidia", "model": "org/served", "base_url": model.url(), "api_key_env": "MODEL_KEY"}})
}

fn operate(client: &mut Client, operation: &str, payload: Value) -> Value {
    client.write(json!({"operation": operation, "payload": payload}));
    client.until(|message| message["operation"] == operation)["outcome"].take()
}

fn start(client: &mut Client, world: &World, config: Value) -> Value {
    let environment = json!({"workspace": "workspace", "env": {"TASK": "given"}});
    let context = json!({"runtime_id": "r", "environment": environment});
    operate(
        client,
        "start",
        json!({"agent_name": "a", "base_dir": world.root, "config": config, "runtime_context": context}),
    )
}

fn request(input: Value, deadline: Option<u64>) -> Value {
    json!({"request": {"input": input}, "runtime_context": {"runtime_id": "r", "deadline_millis": deadline}})
}

fn invoke(client: &mut Client, input: &str) -> Value {
    operate(client, "invoke", request(input.into(), None))["output"].take()
}

#[test]
fn a_runtime_keeps_its_conversation_apart_from_the_users_profile() {
    let world = World::new();
    world.config("{broken");
    world.write(world.home.join(".ssh/id_rsa"), "key");
    let usage =
        json!({"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}});
    let cached = json!({"choices": [{"index": 0, "delta": {"content": "two"}, "finish_reason": "stop"}], "usage": usage});
    let model = Server::scripted([
        shell("echo \"$TASK,$PERSONAL,$MODEL_KEY,$LITELLM_API_KEY.\"; touch ~/own && echo writable"),
        call("read", json!({"path": world.home.join(".ssh/id_rsa")})),
        say("one"),
        Response::sse([cached.to_string(), "[DONE]".into()]),
    ]);
    let settings = json!({"builtin_tools": ["shell", "read"], "max_invocations": 2});
    let instructions = json!({"system": {"content": "Be brief.", "mode": "append"}});
    let mut client = adapter(&world);
    let config =
        json!({"harness": {"settings": settings}, "models": endpoint(&model), "instructions": instructions});
    assert_eq!(start(&mut client, &world, config), json!({"status": "succeeded", "output": null}));

    assert_eq!(
        operate(&mut client, "invoke", request(json!({}), None))["output"]["error"]["code"],
        "invalid_input"
    );
    let first = invoke(&mut client, "first");
    assert_eq!([&first["output"]["response"], &first["extensions"]["stop_reason"]], ["one", "end_turn"]);
    assert_eq!(
        (&first["usage"]["total_tokens"], first["usage"].get("cached_input_tokens")),
        (&json!(45), None)
    );
    assert!(
        results(&model)[0].contains("given,,,.\\nwritable") && results(&model)[1].contains("cannot read"),
        "{:?}",
        results(&model)
    );
    let usage = invoke(&mut client, "second")["usage"].take();
    assert_eq!([&usage["input_tokens"], &usage["cached_input_tokens"], &usage["total_tokens"]], [10, 4, 15]);
    assert_eq!(invoke(&mut client, "third")["error"]["code"], "invocation_limit");

    let last = model.requests().pop().unwrap();
    assert_eq!(
        (last.header("authorization"), &last.json()["model"]),
        (Some("Bearer parent-key"), &json!("org/served"))
    );
    assert_eq!(
        [texts(&last, "user"), tool_names(&last)[..2].into()],
        [["first", "second"], ["shell", "read"]]
    );
    assert!(texts(&last, "system")[0].contains("Be brief.") && !tool_names(&last).contains(&"write".into()));
    assert_eq!(operate(&mut client, "stop", json!({"runtime_id": "r"}))["status"], "succeeded");
    assert_eq!(client.status(), Some(0));
    assert_eq!(fs::read_dir(&world.workspace).unwrap().count(), 0);
    wait_until("nothing temporary is left", || fs::read_dir(world.root.join("tmp")).unwrap().count() == 0);
}

#[test]
fn what_cannot_be_honoured_fails_the_start() {
    let model = |fields: Value| {
        let mut model = json!({"provider": "openai", "model": "m"});
        model.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        json!({"models": {"default": model}})
    };
    let server = |server: Value| json!({"mcp": {"servers": {"s": server}}});
    let cases = [
        (model(json!({})), "needs a `base_url`"),
        (model(json!({"base_url": "http://model.invalid/v1"})), "must use HTTPS"),
        (model(json!({"base_url": "http://localhost.model.invalid/v1"})), "must use HTTPS"),
        (model(json!({"base_url": "https://me:pw@model.invalid"})), "must not hold a user"),
        (
            model(json!({"base_url": "https://model.invalid", "api_key_env": "UNSET"})),
            "UNSET, which is not set",
        ),
        (model(json!({"provider": "bedrock", "api_key_env": "MODEL_KEY"})), "takes neither"),
        (model(json!({"provider": "other"})), "is not one of"),
        (model(json!({"temperature": 1})), "unknown field `temperature`"),
        (json!({"models": {"planner": {}}}), "unknown field `planner`"),
        (json!({"instructions": {"system": {"content": "x"}}}), "only the mode `append`"),
        (json!({"harness": {"settings": {"builtin_tools": ["subagent"]}}}), "subagent"),
        (json!({"harness": {"settings": {"max_invocations": 0}}}), "from 1 to 10000"),
        (server(json!({"transport": "stdio", "url": "python"})), "absolute path"),
        (server(json!({"transport": "sse", "url": "http://mcp.invalid"})), "must use HTTPS"),
        (
            server(
                json!({"transport": "sse", "url": "https://mcp.invalid", "custom_headers": {"a": "${UNSET}"}}),
            ),
            "UNSET",
        ),
        (
            server(json!({"transport": "stdio", "url": "/bin/sh", "allowed_tools": []})),
            "unknown field `allowed_tools`",
        ),
    ];
    let world = World::new();
    let mut client = adapter(&world);
    for (config, cause) in cases {
        let error = start(&mut client, &world, config)["error"].take();
        assert!(
            error["stage"] == "start" && error["message"].as_str().unwrap().contains(cause),
            "{cause}: {error}"
        );
    }
    assert_eq!(fs::read_dir(world.root.join("tmp")).unwrap().count(), 0);

    // Starting sends nothing, so the host need not exist.
    let mut listed = model(json!({"base_url": "http://Model.invalid:8000/v1"}));
    listed["harness"] = json!({"settings": {"insecure_http_model_hosts": ["model.INVALID"]}});
    let mut broken = listed.clone();
    broken["mcp"] = json!({"servers": {"s": {"transport": "stdio", "url": "/no/such/server"}}});
    assert_eq!(start(&mut client, &world, broken)["error"]["code"], "start_failed");
    assert_eq!(start(&mut client, &world, listed)["status"], "succeeded");
    assert_eq!(client.hang_up().status(), Some(0));
}

#[test]
fn a_deadline_ends_the_conversation() {
    let (world, model) = (World::new(), Server::new(|_| Response::sse([""; 0]).then_stall()));
    let mut client = adapter(&world);
    start(&mut client, &world, json!({"models": endpoint(&model)}));
    let soon = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 1500;
    for deadline in [1, soon] {
        let result = operate(&mut client, "invoke", request("go".into(), Some(deadline)))["output"].take();
        assert_eq!([&result["status"], &result["error"]["code"]], ["failed", "deadline_exceeded"]);
    }
    assert_eq!(invoke(&mut client, "again")["error"]["code"], "session_ended");
    assert_eq!(operate(&mut client, "stop", json!({"runtime_id": "r"}))["status"], "succeeded");
}

#[test]
fn a_stop_cancels_the_invocation_and_ends_its_commands() {
    let (world, model) = (World::new(), Server::scripted([shell(LINGER)]));
    let mut client = adapter(&world);
    start(&mut client, &world, json!({"models": endpoint(&model)}));
    client.write(json!({"operation": "invoke", "payload": request("go".into(), None)}));
    wait_until("the command starts", || world.workspace.join("started").exists());
    assert_eq!(operate(&mut client, "stop", json!({"runtime_id": "r"}))["status"], "succeeded");
    assert_eq!(client.seen[1]["outcome"]["output"]["status"], "cancelled");
    wait_until_gone(&world.workspace);
}

#[test]
fn a_remote_mcp_servers_headers_take_variables_from_the_task_or_the_parent() {
    let (world, model, remote) =
        (World::new(), Server::scripted([call("far_t", json!({})), say("ok")]), remote_mcp());
    let headers = json!({"x-token": "${TASK} ${PERSONAL}"});
    let server = json!({"transport": "streamable-http", "url": remote.url(), "custom_headers": headers});
    let mut client = adapter(&world);
    start(&mut client, &world, json!({"models": endpoint(&model), "mcp": {"servers": {"far": server}}}));
    invoke(&mut client, "go");
    assert_eq!(remote.requests().last().unwrap().header("x-token"), Some("given private"));
}
