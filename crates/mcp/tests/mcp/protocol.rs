use std::sync::atomic::{AtomicUsize, Ordering};

use strands_core::Message;
use strands_mcp::{Prompt, PromptArgument, Tasks};

use super::*;
use crate::stdio::Person;

const STAMP: &str = "2027-01-01T00:00:00Z";

/// A server of protocol 2026-07-28 only.
fn modern(script: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static) -> testkit::Server {
    testkit::Server::new(move |request| {
        if request.method == "POST" && request.json()["method"] == "initialize" {
            let error = json!({"code": -32022, "message": "Unsupported protocol version"});
            return Response::json(
                400,
                &json!({"jsonrpc": "2.0", "id": request.json()["id"], "error": error}),
            );
        }
        serve(request, |method, params| match method {
            "server/discover" => Some(json!({"resultType": "complete", "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"})),
            _ => script(method, params),
        })
    })
}

fn task(result_type: &str, status: &str) -> Value {
    json!({"resultType": result_type, "taskId": "7", "status": status, "createdAt": STAMP, "lastUpdatedAt": STAMP,
        "ttlMs": null, "pollIntervalMs": 1})
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn question() -> Value {
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    json!({"who": {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": schema}}})
}

fn answer() -> Value {
    json!({"who": {"action": "accept", "content": {"name": "Ada"}}})
}

async fn connect_with_person(config: ServerConfig) -> Arc<Server> {
    Server::connect(config, Host { elicitor: Some(Arc::new(Person::default())), ..host() }).await.unwrap()
}

#[tokio::test]
async fn only_what_can_be_served_is_advertised() {
    let mock = mock(|_, _| None);
    connect(remote("s", &mock)).await;
    let full = Host { roots: vec!["/".into()], elicitor: Some(Arc::new(Person::default())), ..host() };
    Server::connect(ServerConfig { sampling: true, ..remote("s", &mock) }, full).await.unwrap();
    let advertised: Vec<_> =
        sent(&mock, "initialize").iter().map(|params| params["capabilities"].clone()).collect();
    assert_eq!(
        advertised,
        [json!({}), json!({"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}})]
    );
}

#[tokio::test]
async fn every_page_is_read_and_an_endless_list_is_refused() {
    let paged = mock(|method, params| match (method, params["cursor"].as_str()) {
        ("tools/list", None) => Some(json!({"tools": [{"name": "b", "inputSchema": {}}], "nextCursor": "2"})),
        ("tools/list", _) => Some(json!({"tools": [{"name": "a", "inputSchema": {}}]})),
        _ => None,
    });
    assert_eq!(names(&[connect(remote("s", &paged)).await]), ["s_a", "s_b"]);
    let endless =
        mock(|method, _| (method == "tools/list").then(|| json!({"tools": [], "nextCursor": "again"})));
    let config = ServerConfig { startup_timeout: PATIENCE * 5, ..remote("s", &endless) };
    let expected = "MCP server `s` broke the protocol: `tools/list` has more than 1000 pages";
    assert_eq!(connect_error(config, host()).await, expected);
}

#[tokio::test]
async fn resources_are_a_tool_and_prompts_are_messages() {
    let mock = mock(|method, params| match method {
        "initialize" => Some(initialized(json!({"resources": {}, "prompts": {}}))),
        "resources/list" => Some(json!({"resources": [{"uri": "note://1", "name": "One"}]})),
        "resources/templates/list" => {
            Some(json!({"resourceTemplates": [{"uriTemplate": "note://{n}", "name": "Any"}]}))
        }
        "resources/read" => Some(json!({"contents": [{"uri": params["uri"], "text": params["uri"]}]})),
        "prompts/list" => {
            Some(json!({"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": true}]}]}))
        }
        "prompts/get" => Some(
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": params["arguments"]["who"]}}]}),
        ),
        _ => None,
    });
    let server = connect(remote("s", &mock)).await;
    assert_eq!(call(&server, "s_read_resource", json!({})).await, said("note://1 | One\nnote://{n} | Any"));
    assert_eq!(call(&server, "s_read_resource", json!({"uri": "note://2"})).await, said("note://2"));
    let arguments = vec![PromptArgument { name: "who".into(), required: true }];
    assert_eq!(server.prompts(), [Prompt { name: "greet".into(), description: None, arguments }]);
    let messages = server.prompt("greet", &[("who".into(), "Ada".into())].into()).await;
    assert_eq!(messages, Ok(vec![Message::user(vec!["Ada".into()])]));
}

#[tokio::test]
async fn a_server_that_only_declares_resources_and_prompts_costs_no_tool() {
    let declared = initialized(json!({"tools": {}, "resources": {}, "prompts": {}}));
    let mock = mock(move |method, _| (method == "initialize").then(|| declared.clone()));
    assert_eq!(names(&[connect(remote("s", &mock)).await]), ["s_t"]);
}

#[tokio::test]
async fn a_call_that_needs_input_is_made_again_with_it() {
    let asking =
        json!({"resultType": "input_required", "inputRequests": question(), "requestState": "opaque"});
    let mock = modern(move |method, params| {
        (method == "tools/call" && params["requestState"].is_null()).then(|| asking.clone())
    });
    assert_eq!(call(&connect_with_person(remote("s", &mock)).await, "s_t", json!({})).await, said("ok"));
    let again = json!({"name": "t", "arguments": {}, "inputResponses": answer(), "requestState": "opaque"});
    assert_eq!(sent(&mock, "tools/call"), [json!({"name": "t", "arguments": {}}), again]);
}

#[tokio::test]
async fn a_task_is_polled_and_its_question_answered_once() {
    let polls = AtomicUsize::new(0);
    let mock = modern(move |method, _| match method {
        "tools/call" => Some(task("task", "working")),
        "tasks/update" => Some(json!({"resultType": "complete"})),
        "tasks/get" if polls.fetch_add(1, Ordering::SeqCst) < 2 => {
            Some(with(task("complete", "input_required"), "inputRequests", question()))
        }
        "tasks/get" => Some(with(task("complete", "completed"), "result", text_result("late"))),
        _ => None,
    });
    let server =
        connect_with_person(ServerConfig { tasks: Some(Tasks::default()), ..remote("s", &mock) }).await;
    assert_eq!(call(&server, "s_t", json!({})).await, said("late"));
    assert_eq!(sent(&mock, "tasks/update"), [json!({"taskId": "7", "inputResponses": answer()})]);
}

#[tokio::test]
async fn a_task_that_takes_too_long_is_cancelled() {
    let mock = modern(|method, _| match method {
        "tools/call" => Some(task("task", "working")),
        "tasks/get" => Some(task("complete", "working")),
        _ => None,
    });
    let tasks = Some(Tasks { poll_timeout: Duration::from_millis(20), ..Tasks::default() });
    let server = connect(ServerConfig { tasks, ..remote("s", &mock) }).await;
    assert_eq!(
        call(&server, "s_t", json!({})).await,
        Err("MCP server `s` did not answer within 20ms".into())
    );
    until(|| sent(&mock, "tasks/cancel") == [json!({"taskId": "7"})]).await;
}

#[tokio::test]
async fn an_older_server_runs_a_task_where_it_must_or_is_allowed_to() {
    let tool = |support| json!({"name": support, "inputSchema": {}, "execution": {"taskSupport": support}});
    let mock = mock(move |method, params| match method {
        "initialize" => {
            Some(initialized(json!({"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}})))
        }
        "tools/list" => Some(json!({"tools": [tool("forbidden"), tool("optional"), tool("required")]})),
        "tools/call" if params["task"] == json!({"ttl": 60_000}) => Some(json!({"task": {"taskId": "7"}})),
        "tasks/result" => Some(text_result("task")),
        _ => None,
    });
    for (tasks, expected) in [(None, ["ok", "ok", "task"]), (Some(Tasks::default()), ["ok", "task", "task"])]
    {
        let server = connect(ServerConfig { tasks, ..remote("s", &mock) }).await;
        for (name, expected) in ["s_forbidden", "s_optional", "s_required"].into_iter().zip(expected) {
            assert_eq!(call(&server, name, json!({})).await, said(expected), "{name}");
        }
    }
}
