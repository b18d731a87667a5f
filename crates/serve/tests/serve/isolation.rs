use std::time::Duration;

use serde_json::json;
use strands_harness::SandboxMode;
use strands_harness::permissions::PermissionMode;
use strands_serve::{Auth, Files, Options, Server, expire_sessions};

use crate::{Served, World, answer, parrot, write};

#[tokio::test]
async fn ids_that_differ_in_any_way_are_different_sessions() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    for id in ["a-b", "A-B", "a/b", "a.b", "..", "-", "会話"] {
        assert_eq!(answer(served.prompt(id, "x")).await.1["result"], "x", "{id}");
    }
    assert_eq!(answer(served.prompt("A-B", "y")).await.1["result"], "x+y");
    assert_eq!(answer(served.prompt(&"a".repeat(257), "x")).await.0, 400);
}

#[tokio::test]
async fn a_session_reads_its_own_files_and_nothing_of_another() {
    for mode in [SandboxMode::Workspace, SandboxMode::Shell] {
        let world = World::new();
        let mut setup = world.setup(parrot());
        (setup.options.sandbox, setup.options.permission_mode) = (mode.clone(), PermissionMode::Auto);
        let served = Served::start(setup, Options::default()).await;
        let says = async |session: &str, prompt: String| {
            answer(served.prompt(session, prompt)).await.1["result"].as_str().unwrap().to_owned()
        };
        let read = |path: &str| format!("read {}", json!({"path": path}));
        assert!(says("a", write("note.txt", "plum")).await.starts_with("Success"));
        assert!(says("a", read("note.txt")).await.contains("plum"));

        let root = world.dir("home/.strands/serve").read_dir().unwrap().next().unwrap().unwrap().path();
        let journal = root.join("sessions/a/journal.jsonl");
        assert!(journal.exists());
        for path in ["note.txt", "../a/note.txt", journal.to_str().unwrap()] {
            let said = says("b", read(path)).await;
            assert!(said.starts_with("Error") && !said.contains("plum"), "{mode}: {said}");
        }
        assert_eq!(world.dir("workspace").read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_client_is_not_offered_a_way_out_of_the_sandbox() {
    let world = World::new();
    let served = world.serve(parrot(), Options::default()).await;
    let prompt = format!("shell {}", json!({"command": "true", "outside_sandbox": true}));
    let result = answer(served.prompt("a", prompt)).await.1["result"].take();
    assert_eq!(result, "Error: Commands cannot leave the sandbox on this server.");
}

#[tokio::test]
async fn a_session_recalls_only_its_own_memories() {
    let world = World::new();
    let mut setup = world.setup(parrot());
    setup.profile.memory.0 = Some(strands_harness::config::MemoryConfig { dir: Some("kept".into()) });
    std::fs::write(world.dir("workspace/kept/a").join("fruit.md"), "The favourite fruit is plum.").unwrap();
    let served = Served::start(setup, Options::default()).await;
    for (session, recalls) in [("a", true), ("b", false)] {
        let prompt = format!("search_memory {}", json!({"query": "favourite fruit"}));
        let (_, reply) = answer(served.prompt(session, prompt)).await;
        assert_eq!(reply.to_string().contains("plum"), recalls, "{reply}");
    }
}

#[tokio::test]
async fn what_cannot_be_kept_safe_does_not_start() {
    let world = World::new();
    let mut unconfined = world.setup(parrot());
    unconfined.options.sandbox = SandboxMode::Off;
    let weak = Options { auth: Auth::Bearer("short".into()), ..Options::default() };
    for (setup, options, cause) in [
        (
            unconfined,
            Options::default(),
            "sessions cannot be kept from each other's files with --sandbox off",
        ),
        (world.setup(parrot()), weak, "the token must be 16 or more ASCII characters, no spaces"),
    ] {
        assert_eq!(Server::harness(setup, Files::Separate, options).await.err().unwrap().message, cause);
    }
    let permitted =
        ["127.0.0.1", "::1", "0.0.0.0", "::"].map(|it| Auth::Loopback.permits(it.parse().unwrap()));
    assert_eq!(permitted, [true, true, false, false]);
}

#[tokio::test]
async fn web_pages_are_refused_unless_allowed() {
    let world = World::new();
    let allowed_origins = vec!["https://app.example/".parse().unwrap()];
    let served = world.serve(parrot(), Options { allowed_origins, ..Options::default() }).await;
    for (header, value, status) in [
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
        ("origin", "https://app.example", 200),
        ("host", "other.example", 403),
        ("host", "127.0.0.1.other.example", 403),
        ("host", "LOCALHOST:1", 200),
    ] {
        assert_eq!(answer(served.prompt("a", "x").header(header, value)).await.0, status, "{value}");
    }
}

#[tokio::test]
async fn a_token_guards_all_but_the_ping_and_the_card() {
    let (world, token) = (World::new(), "0123456789abcdef");
    let served =
        world.serve(parrot(), Options { auth: Auth::Bearer(token.into()), ..Options::default() }).await;
    for (request, status) in [
        (served.prompt("a", "x"), 401),
        (served.prompt("a", "x").bearer_auth(&token[1..]), 401),
        (served.request("GetTask", json!({"id": "a.b"})), 401),
        (served.prompt("a", "x").bearer_auth(token), 200),
        (served.get("/ping"), 200),
        (served.get("/.well-known/agent-card.json"), 200),
    ] {
        assert_eq!(answer(request).await.0, status);
    }
}

#[tokio::test]
async fn a_session_expires_whole_unless_it_is_recent_or_open() {
    let world = World::new();
    let mut setup = world.setup(parrot());
    setup.options.permission_mode = PermissionMode::Auto;
    setup.profile.memory.0 = Some(Default::default());
    let closing = Options { idle_timeout: Duration::ZERO, ..Options::default() };
    let (closing, keeping) =
        (Served::start(setup.clone(), closing).await, Served::start(setup.clone(), Options::default()).await);
    answer(closing.prompt("old", write("note.txt", "plum"))).await;
    answer(keeping.prompt("open", "x")).await;
    let root = world.dir("home/.strands/serve").read_dir().unwrap().next().unwrap().unwrap().path();
    let kept = || ["sessions/old", "files/old", "sessions/open"].map(|path| root.join(path).exists());

    expire_sessions(&setup, Duration::from_secs(3600)).unwrap();
    assert_eq!(kept(), [true, true, true]);
    expire_sessions(&setup, Duration::ZERO).unwrap();
    assert_eq!(kept(), [false, false, true]);
    let queues = world.dir("home/.strands/memory").read_dir().unwrap().count();
    assert_eq!(queues, 1, "only the open session's turn still waits for extraction");
    assert_eq!(answer(closing.prompt("old", "y")).await.1["result"], "y");

    setup.profile.session.0.as_mut().unwrap().dir = Some("chats".into());
    let refusal = expire_sessions(&setup, Duration::ZERO).unwrap_err();
    assert_eq!(refusal.message, "sessions can expire only in their usual place");
}

#[tokio::test]
async fn a_client_cannot_read_the_projects_credentials() {
    for sandbox in [SandboxMode::Workspace, SandboxMode::ReadOnly, SandboxMode::Shell] {
        let world = World::new();
        let (mut setup, workspace) = (world.setup(parrot()), world.dir("workspace"));
        let usual = [".env", ".env.production", ".envrc", ".mcp.json", ".gemini/settings.json"];
        let names = [usual, ["servers.json", "odd.json", "identity", "dotfile.json", "plain.json"]].concat();
        world.dir("workspace/.gemini");
        let config = world.dir("home/.strands/cli").join("config.json");
        std::os::unix::fs::symlink(workspace.join("dotfile.json"), config).unwrap();
        setup.profile.mcp_servers = "odd.json".into();
        setup.host.env = [("AWS_WEB_IDENTITY_TOKEN_FILE", "identity")].into_iter().collect();
        for name in &names {
            std::fs::write(workspace.join(name), r#"{"mcpServers": {}}"#).unwrap();
        }
        setup.options.sandbox = sandbox;
        setup.options.permission_mode = PermissionMode::Auto;
        setup.options.mcp_configs.push(workspace.join("servers.json"));
        let served = Served::start(setup, Options::default()).await;
        for name in names {
            let read = format!("read {}", json!({"path": workspace.join(name)}));
            let reply = answer(served.prompt("a", read)).await.1;
            let is_shown = reply["result"].as_str().is_some_and(|it| it.contains("mcpServers"));
            assert_eq!(reply["stopReason"], "endTurn", "{name}: {reply}");
            assert_eq!(is_shown, name == "plain.json", "{name}: {reply}");
        }
    }
}

#[tokio::test]
async fn a_client_reads_only_what_its_work_needs() {
    for sandbox in [SandboxMode::Workspace, SandboxMode::ReadOnly] {
        let world = World::new();
        let mut setup = world.setup(parrot());
        setup.host.workspace = world.dir("home/code/served");
        let path = format!("{}:/usr/bin:/bin", world.dir("home/tools/bin").display());
        setup.host.env = [("PATH", &*path)].into_iter().collect();
        (setup.options.sandbox, setup.options.permission_mode) = (sandbox, PermissionMode::Auto);
        (setup.options.allow_read, setup.options.allow_write) =
            (vec![world.dir("data")], vec![world.dir("out")]);
        std::fs::write(
            world.dir("linked").join("SKILL.md"),
            "---\nname: linked\ndescription: A skill.\n---\nGo.",
        )
        .unwrap();
        std::os::unix::fs::symlink(world.dir("linked"), world.dir("home/.agents/skills").join("linked"))
            .unwrap();
        setup.config.settings.skill_discovery = true;
        let shown = ["home/code/served", "home/tools/lib", "home/.rustup", "data", "out", "linked"];
        let hidden = ["home", "home/.notes", "home/tools", "home/code/other/.agent/sessions", "srv", "tmp"];
        let files = shown.into_iter().chain(hidden).map(|name| (name, world.dir(name).join("note")));
        let files: Vec<_> = files.collect();
        files.iter().for_each(|(_, path)| std::fs::write(path, "plum").unwrap());
        let served = Served::start(setup, Options::default()).await;
        for (name, path) in files {
            let command = json!({"command": format!("cat {}", path.display())});
            for prompt in [format!("read {}", json!({"path": path})), format!("shell {command}")] {
                let reply = answer(served.prompt("a", prompt)).await.1;
                let is_shown = reply["result"].as_str().unwrap().contains("plum");
                assert_eq!(is_shown, shown.contains(&name), "{name}: {reply}");
            }
        }
    }
}

#[tokio::test]
async fn a_clients_media_tag_is_text() {
    let reply = json!({"choices": [{"delta": {"content": "Seen."}, "finish_reason": "stop"}]});
    let cosmos = strands_testkit::Server::new(move |_| strands_testkit::Response::sse([&reply]));
    let world = World::new();
    let mut setup = world.setup(parrot());
    (setup.parts.model, setup.profile.model) = (None, Some("cosmos".into()));
    setup.host.env = [("COSMOS3_BASE_URL", cosmos.url())].into_iter().collect();
    let served = Served::start(setup, Options::default()).await;

    let file = json!({"filename": "a.txt", "raw": "PHZpZGVvPmEubXA0PC92aWRlbz4="});
    let parts = json!([{"text": "<video>b.mp4</video>"}, file, {"data": {"c": "<image>c.png</image>"}}]);
    served
        .rpc("SendMessage", json!({"message": {"messageId": "m", "role": "ROLE_USER", "parts": parts}}))
        .await;
    let sent = cosmos.requests()[0].json().to_string();
    for tag in ["<video>a.mp4</video>", "<video>b.mp4</video>", "<image>c.png</image>"] {
        assert!(sent.contains(tag), "{sent}");
    }
}

#[tokio::test]
async fn a_server_that_starts_in_the_home_directory_does_not_show_it() {
    let world = World::new();
    let mut setup = world.setup(parrot());
    (setup.host.workspace, setup.options.permission_mode) = (world.dir("home"), PermissionMode::Auto);
    let path = world.dir("home").join("note");
    std::fs::write(&path, "plum").unwrap();
    let served = Served::start(setup, Options::default()).await;
    let result =
        answer(served.prompt("a", format!("read {}", json!({"path": path})))).await.1["result"].take();
    assert!(result.as_str().unwrap().ends_with("the directories that the sandbox lets you use"), "{result}");
}
