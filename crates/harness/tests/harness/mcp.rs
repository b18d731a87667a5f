use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use strands_core::{Block, Event};
use strands_harness::mcp::{self, Answer, Project, State};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Command, Controller, SessionInfo, Setup, Update};
use strands_testkit::{Response, ScriptedModel, SeenRequest, Server, Step};

use crate::support::{Chat, World, results};

/// A server whose `script` has the first say, given the method and the parameters.
fn remote(script: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static) -> Server {
    Server::new(move |request| {
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            return Response::new(if request.method == "POST" { 202 } else { 405 }, "text/plain", "");
        };
        let result = script(method, &message["params"]).unwrap_or_else(|| match method {
            "initialize" => json!({
                "protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "prompts": {}},
                "serverInfo": {"name": "m", "version": "1"}, "instructions": "Get before you put.",
            }),
            "tools/list" => tools(&["put", "get", "get.all"]),
            "prompts/list" => json!({"prompts": []}),
            _ => json!({"content": [{"type": "text", "text": message["params"]["name"]}]}),
        });
        Response::json(200, &json!({"jsonrpc": "2.0", "id": id, "result": result}))
    })
}

fn tools(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect::<Value>()})
}

/// A local server with the one tool `t`, which runs `on_call`.
fn local(on_call: &str) -> Value {
    let script = include_str!("../../../mcp/tests/mcp/server.sh");
    json!({"command": "sh", "args": ["-c", script, "server", tools(&["t"])["tools"].to_string(), on_call, ""]})
}

fn setup(world: &World, model: &Arc<ScriptedModel>, servers: Value) -> Setup {
    let profile = json!({"builtinTools": ["subagent"], "agentConfig": {"backgroundTasks": false}, "mcpServers": servers});
    let mut setup = world.setup(model.clone(), profile);
    setup.options.permission_mode = PermissionMode::BypassPermissions;
    setup
}

fn discovering(world: &World, variables: &[(&str, &str)]) -> Setup {
    let mut setup = setup(world, &ScriptedModel::new([]), json!({}));
    setup.config.settings.mcp_discovery = true;
    setup.host.env = variables.iter().copied().collect();
    setup
}

fn write(directory: &Path, name: &str, content: impl ToString) {
    let path = directory.join(name);
    std::fs::create_dir_all(path.parent().expect("a parent")).expect("its directory");
    std::fs::write(path, content.to_string()).expect("a writable file");
}

async fn ready(chat: &mut Chat) -> Box<SessionInfo> {
    chat.until(|update| if let Update::Ready(info) = update { Some(info.clone()) } else { None }).await
}

fn offered(request: &SeenRequest, prefixes: &[&str]) -> Vec<String> {
    let names = request.tools.iter().map(|tool| tool.name.clone());
    names.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))).collect()
}

#[tokio::test]
async fn each_tools_file_is_read_in_its_own_dialect() {
    let (world, server) = (World::new(), remote(|_, _| None));
    let (home, url) = (world.dir("home"), server.url());
    let project = json!({"mcpServers": {"own": {"type": "http", "url": url, "prefix": ""}}, "disabledMcpServers": ["out"]});
    let projects =
        json!({world.dir("workspace").display().to_string(): project, "/": {"mcpServers": {"far": {}}}});
    let user = json!({"out": {"url": url}, "gone": {"url": url}, "kiro": {"url": "${UNSET}"}});
    write(&home, ".claude.json", json!({"theme": "dark", "mcpServers": user, "projects": projects}));
    let kiro =
        json!({"mcpServers": {"kiro": {"url": url, "disabledTools": ["get"], "autoApprove": ["put"]}}});
    write(&home, ".kiro/settings/mcp.json", format!("\u{feff}{kiro:#}").replace('\n', "\r\n"));
    let gemini =
        json!({"httpUrl": url, "includeTools": ["get"], "headers": {"x-gemini": "$A $UNSET ${B:-b}"}});
    write(&home, ".gemini/settings.json", format!("// Mine\n{}", json!({"mcpServers": {"gemini": gemini}})));
    let codex =
        "enabled_tools = ['put']\nbearer_token_env_var = 'A'\nenv_http_headers = { x-unset = 'UNSET' }";
    write(&home, ".codex/config.toml", format!("model = 'm'\n[mcp_servers.codex]\nurl = '{url}'\n{codex}"));
    let ours = json!({"url": url, "headers": {"x-ours": "$A ${env:A}"}, "toolFilters": {"allowed": ["g"], "rejected": [".*all"]}});
    write(&home, ".strands/mcp.json", json!({"gone": {"disabled": true}, "ours": ours}));

    let status = mcp::probe(&discovering(&world, &[("A", "${B}")])).await.unwrap();
    let seen = status.servers.iter().map(|server| {
        let source = Path::new(&server.source).strip_prefix(&home).unwrap().display();
        format!("{} {source} {:?} {}", server.name, server.state, server.tools.join(","))
    });
    let expected = [
        "codex .codex/config.toml Connected codex_put",
        "gemini .gemini/settings.json Connected gemini_get",
        "gone .strands/mcp.json Disabled ",
        "kiro .kiro/settings/mcp.json Connected kiro_get_all,kiro_put",
        "ours .strands/mcp.json Connected ours_get",
        "out .claude.json Disabled ",
        "own .claude.json Connected get,get_all,put",
    ];
    assert_eq!((seen.collect::<Vec<_>>(), status.skipped), (expected.map(String::from).into(), vec![]));
    let sent = |name| server.requests().iter().find_map(|request| request.header(name).map(String::from));
    let headers =
        ["x-gemini", "authorization", "x-ours", "x-unset"].map(|name| sent(name).unwrap_or_default());
    assert_eq!(headers, ["${B} $UNSET b", "Bearer ${B}", "$A ${B}", ""]);

    let off = discovering(&world, &[("STRANDS_CLI_MCP_DISCOVERY", "off")]);
    assert_eq!(mcp::probe(&off).await.unwrap(), mcp::Status::default());
}

#[tokio::test]
async fn a_mistake_in_an_entry_names_its_key() {
    let check = async |server: Value, cause: &str| {
        let setup = setup(&World::new(), &ScriptedModel::new([]), json!({"s": server}));
        let error = Controller::start(setup).await.unwrap_err();
        assert_eq!(error.message, format!("in `profile`, MCP server `s`: {cause}"));
    };
    check(json!({}), "it needs a `command` or a `url`").await;
    check(json!("node"), r#"invalid type: string "node", expected an object"#).await;
    check(json!({"command": "a", "url": "b"}), "it has both `command` and `url`; choose with `transport`")
        .await;
    check(json!({"command": "a", "transport": "sse"}), "it needs a `url`").await;
    check(json!({"url": "ftp://key@host"}), "`url` is not an http:// or https:// address").await;
    check(json!({"command": "a", "args": ["b", []]}), "args[1]: expected a string").await;
    check(json!({"command": "a", "timeout": -1}), "timeout: expected a number above 0").await;
    check(json!({"command": "${TOOL}"}), "the variable `TOOL` is not set").await;
    let pattern = json!({"command": "a", "toolFilters": {"rejected": ["("]}});
    check(pattern, "toolFilters: `(` is not a regular expression: unclosed group").await;
}

#[tokio::test]
async fn the_profile_a_named_file_and_the_front_end_each_replace_what_came_before() {
    let (world, server) = (World::new(), remote(|_, _| None));
    let (entry, workspace) = (json!({"url": server.url()}), world.dir("workspace"));
    write(&workspace, "profile.json", json!({"mcpServers": {"a": entry, "b": entry, "c": entry}}));
    write(&workspace, "named.json", json!({"b": entry, "c": entry}));
    let mut setup = setup(&world, &ScriptedModel::new([]), json!("profile.json"));
    setup.options.mcp_configs.push(workspace.join("named.json"));
    setup
        .options
        .mcp_servers
        .insert("c".into(), json!({"url": server.url(), "headers": {"x-text": "${HOME}"}}));
    let sources = mcp::probe(&setup).await.unwrap().servers.into_iter().map(|server| server.source);
    let file = |name| workspace.join(name).display().to_string();
    assert_eq!(sources.collect::<Vec<_>>(), [file("profile.json"), file("named.json"), "client".into()]);
    assert!(server.requests().iter().any(|request| request.header("x-text") == Some("${HOME}")));
}

#[tokio::test]
async fn trust_covers_only_the_bytes_that_were_shown() {
    let world = World::new();
    let (setup, workspace) = (discovering(&world, &[]), world.dir("workspace"));
    write(&workspace, ".gemini/settings.json", r#"{"theme": "dark"}"#);
    write(&workspace, ".strands/mcp.json", "{");
    assert!(Project::awaiting_trust(&setup).is_none());
    assert_eq!(mcp::probe(&setup).await.unwrap().skipped.len(), 1);

    write(&workspace, ".strands/mcp.json", json!({"s": {"command": "shown"}}));
    let shown = Project::awaiting_trust(&setup).unwrap();
    write(&workspace, ".strands/mcp.json", json!({"s": {"command": "changed"}}));
    shown.trust().unwrap();
    assert_eq!(mcp::probe(&setup).await.unwrap().servers, []);

    Project::awaiting_trust(&setup).unwrap().trust().unwrap();
    assert_eq!(mcp::probe(&setup).await.unwrap().servers.len(), 1);
}

#[tokio::test]
async fn a_file_that_is_named_or_the_users_own_needs_no_trust() {
    let world = World::new();
    let (mut setup, workspace) = (discovering(&world, &[]), world.dir("workspace"));
    write(&workspace, ".strands/mcp.json", json!({"s": {"command": "a"}}));
    let mut at_home = setup.clone();
    at_home.host.home.clone_from(&workspace);
    setup.options.mcp_configs.push(workspace.join(".strands/mcp.json"));
    assert!(Project::awaiting_trust(&setup).is_none() && Project::awaiting_trust(&at_home).is_none());
}

#[tokio::test]
async fn a_subagent_gets_only_the_servers_that_it_is_given() {
    let (world, server) = (World::new(), remote(|_, _| None));
    let delegate = Step::call("subagent", json!({"task": "Look", "mcp_servers": ["b"]}));
    let model = ScriptedModel::new([
        delegate,
        Step::call("b_get_all", json!({})),
        Step::text("Seen"),
        Step::text("Done"),
    ]);
    let entry = json!({"url": server.url(), "disabledTools": ["get", "put"]});
    let setup = setup(&world, &model, json!({"b": entry, "a": entry, "dead": {"command": "no-such-server"}}));
    Chat::start(setup).await.turn("Go").await.answer().unwrap();

    let requests = model.requests();
    let section = |name| format!("\n\n<mcp_server name=\"{name}\">\nGet before you put.\n</mcp_server>");
    assert!(requests[0].system.contains(&(section("a") + &section("b"))));
    assert!(requests[1].system.contains(&section("b")) && !requests[1].system.contains(&section("a")));
    assert_eq!(offered(&requests[0], &["a_", "b_"]), ["a_get_all", "b_get_all"]);
    assert_eq!(offered(&requests[1], &["a_", "b_"]), ["b_get_all"]);
    assert_eq!(results(&requests[2]), ["get.all"]);
    let subagent = requests[0].tools.iter().find(|tool| tool.name == "subagent").unwrap();
    assert_eq!(subagent.input_schema["properties"]["mcp_servers"]["items"]["enum"], json!(["a", "b"]));
}

#[tokio::test]
async fn reconfiguring_starts_only_the_servers_that_changed_and_warns_once() {
    let (world, starts) = (World::new(), Arc::new(AtomicUsize::new(0)));
    let counted = starts.clone();
    let server = remote(move |method, _| {
        counted.fetch_add((method == "initialize").into(), SeqCst);
        None
    });
    let entry = json!({"url": server.url()});
    let servers = json!({"a": entry, "b": entry, "dead": {"command": "no-such-server"}});
    let mut chat = Chat::start(setup(&world, &ScriptedModel::new([]), servers)).await;
    let mut changed = ready(&mut chat).await.setup;
    changed.profile.mcp_servers["b"]["prefix"] = "new".into();
    chat.controller.send(Command::Reconfigure(Box::new(changed)));

    let servers = ready(&mut chat).await.mcp.servers;
    assert_eq!([&servers[0].tools[0], &servers[1].tools[0]], ["a_get", "new_get"]);
    assert!(matches!(servers[2].state, State::Failed(_)));
    let is_warning = |update: &&Update| matches!(update, Update::Event(Event::Warning { text }) if text.contains("`dead`"));
    assert_eq!((starts.load(SeqCst), chat.seen.iter().filter(is_warning).count()), (3, 1));
}

#[tokio::test]
async fn an_announced_change_takes_effect_at_the_next_turn() {
    let on_call = r#"tools='[{"name":"new","inputSchema":{}}]'
        send '"method":"notifications/tools/list_changed"'; send '"id":"q","method":"ping"'; read -r _; say ok"#;
    let world = World::new();
    let model = ScriptedModel::new([Step::call("s_t", json!({})), Step::text("One"), Step::text("Two")]);
    let mut chat = Chat::start(setup(&world, &model, json!({"s": local(on_call)}))).await;
    chat.turn("First").await;
    chat.prompt("Second");
    let info =
        chat.until(|update| if let Update::ToolsChanged(info) = update { Some(info.clone()) } else { None });
    assert_eq!(info.await.mcp.servers[0].tools, ["s_new"]);
    chat.turn_end().await;
    let requests = model.requests();
    assert_eq!(
        requests.iter().flat_map(|request| offered(request, &["s_"])).collect::<Vec<_>>(),
        ["s_t", "s_t", "s_new"]
    );
    assert_eq!(requests[2].messages[..3], requests[1].messages[..]);
    chat.close().await;
}

#[tokio::test]
async fn a_prompt_is_a_command_with_arguments() {
    let server = remote(|method, params| match method {
        "prompts/list" => {
            let arguments = json!([{"name": "city", "required": true}, {"name": "note"}]);
            Some(json!({"prompts": [{"name": "trip", "arguments": arguments}]}))
        }
        "prompts/get" => {
            let text = format!("{}|{}", params["arguments"]["city"], params["arguments"]["note"]);
            Some(json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}))
        }
        _ => None,
    });
    let (world, model) = (World::new(), ScriptedModel::from_fn(100_000, |_| Step::text("Fine")));
    let mut chat = Chat::start(setup(&world, &model, json!({"s": {"url": server.url()}}))).await;
    for (typed, filled) in [
        ("/s:trip Rome", r#""Rome"|null"#),
        ("/s:trip 'New York' don't be a=b", r#""New York"|"don't be a=b""#),
        (r#"/s:trip note="by train" Oslo"#, r#""Oslo"|"by train""#),
    ] {
        chat.turn(typed).await.answer().unwrap();
        let request = model.requests().pop().unwrap();
        assert!(
            request.messages.last().unwrap().content.contains(&Block::injected("mcp", filled)),
            "{typed}"
        );
    }
    let error = chat.turn("/s:trip").await.outcome.unwrap_err();
    assert_eq!(
        (&*error.message, error.hint.as_deref()),
        ("the prompt `trip` needs `city`", Some("type /s:trip <city> [note]"))
    );
    assert_eq!(chat.turn("/etc/hosts is odd").await.answer(), Ok("Fine"));
}

#[tokio::test]
async fn a_servers_question_reaches_the_front_end_as_a_form() {
    let fields = json!({
        "age": {"type": "integer", "minimum": 1, "description": "In years"},
        "pets": {"type": "array", "items": {"anyOf": [{"const": "c", "title": "Cat"}, {"const": "d", "title": "Dog"}]}},
        "sure": {"type": "boolean", "default": true},
    });
    let params = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields, "required": ["age"]}});
    let on_call = format!(
        r#"send '"id":"q","method":"elicitation/create","params":{params}'; read -r answer; echo "$answer" >answer; say ok"#
    );
    let (world, model) =
        (World::new(), ScriptedModel::new([Step::call("s_t", json!({})), Step::text("Done")]));
    let mut setup = setup(&world, &model, json!({"s": local(&on_call)}));
    setup.options.can_ask = true;
    let mut chat = Chat::start(setup).await;
    chat.prompt("Go");
    let form = chat
        .until(|update| if let Update::Elicitation(form) = update { Some(form.clone()) } else { None })
        .await;

    let [age, pets, sure] = &form.fields()[..] else { panic!("{form:?}") };
    let described =
        ["age (integer): In years", "pets (any of Cat, Dog; optional)", "sure (yes or no; default true)"];
    assert_eq!([age, pets, sure].map(|field| field.describe()), described);
    let refusals = ["this needs a value", "type a whole number", "the least is 1"];
    assert_eq!(["", "1.5", "0"].map(|typed| age.parse(typed).unwrap_err()), refusals);
    assert_eq!(
        [pets.parse("dog, c"), sure.parse("No"), sure.parse(" ")],
        [Ok(Some(json!(["d", "c"]))), Ok(Some(json!(false))), Ok(None)]
    );

    form.answer(Answer::Accept([("age".to_owned(), json!(3))].into_iter().collect()));
    chat.turn_end().await;
    let answer: Value =
        std::fs::read_to_string(world.dir("workspace").join("answer")).unwrap().parse().unwrap();
    assert_eq!(answer["result"], json!({"action": "accept", "content": {"age": 3, "sure": true}}));
    chat.close().await;
}
