//! What an export holds, and what it refuses.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;
use strands_project::Language::{Python, Rust, TypeScript};
use strands_project::export;

use crate::support::{World, contents, fails_with};

const SKILL: &str = "---\nname: review\ndescription: Reviews.\n---\nLook closely.\n";

#[track_caller]
fn names(path: &Path) -> String {
    contents(path).into_keys().collect::<Vec<_>>().join(" ")
}

#[test]
fn skills_policies_and_servers_are_bundled_and_state_is_not() {
    let world = World::new();
    for name in ["SKILL.md", "scripts/check.sh", ".env", "__pycache__/a.pyc"] {
        world.write(&format!(".agent/skills/review/{name}"), SKILL);
    }
    world.write(".agent/memory/fact.md", "A fact.");
    world.write("rules/team.cedar", "permit(principal, action, resource);");
    world.write("servers/notes.py", "import helper\n");
    world.write("servers/helper.py", "");
    let server = json!({"type": "stdio", "command": "python3", "args": ["servers/notes.py"], "env": {"TOKEN": "${NOTES}"}});
    world.write("mcp.json", json!({"mcpServers": {"notes": server}}).to_string());
    let profile = json!({
        "name": "Code Reviewer!", "model": "openai/gpt", "interventions": "rules/team.cedar",
        "mcpServers": "mcp.json", "session": {"id": "mine"},
    });
    let bundled = "agent/mcp/1/helper.py agent/mcp/1/notes.py agent/policies/team.cedar \
                   agent/skills/review/SKILL.md agent/skills/review/scripts/check.sh";

    let python = world.export(&profile, Python).unwrap();
    assert_eq!(python, world.path("code-reviewer-python.zip"));
    let own = "agent/__init__.py agent/agent.py";
    assert_eq!(
        names(&python),
        format!(".env.example .gitignore README.md {own} {bundled} pyproject.toml requirements.txt")
    );
    let files = contents(&python);
    assert_eq!(files[".env.example"], "NOTES=\nOPENAI_API_KEY=\n");
    assert_eq!(files["requirements.txt"], "strands-harness[openai]>=0.3.2\nstrands-agents[cedar]\n");
    assert_eq!(files["agent/agent.py"], include_str!("agent.py.txt"));

    let typescript = world.export(&profile, TypeScript).unwrap();
    let rest = "build.mjs package.json tsconfig.json";
    assert_eq!(
        names(&typescript),
        format!(".env.example .gitignore README.md agent/agent.ts {bundled} {rest}")
    );
    let project = world.open(&typescript).unwrap();
    let agent = project.entry().parent().unwrap();
    let server = json!({"command": "python3", "args": [agent.join("mcp/1/notes.py")], "env": {"TOKEN": "${NOTES}"}, "transport": "stdio"});
    let expected = json!({
        "name": "Code Reviewer!", "model": "openai/gpt", "skills": [agent.join("skills")],
        "interventions": agent.join("policies/team.cedar"), "mcpServers": {"notes": server},
    });
    assert_eq!(project.profile(), expected.as_object());

    // A literal project can change its language.
    let again = export(&world.setup(&expected), Some(&project), Some(Python), None).unwrap().path;
    assert_eq!((again.clone(), contents(&again)), (world.path("code-reviewer-python-2.zip"), files));
}

#[test]
fn the_rust_export_is_the_example_that_the_library_builds() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../strands-rs/examples/exported");
    let profile =
        json!({"name": "Greeter", "model": "litellm/test", "instructions": "Greet warmly.", "memory": false});
    let files = contents(&World::new().export(&profile, Rust).unwrap());
    for name in ["main.rs", "profile.json"] {
        assert_eq!(files[&format!("src/{name}")], fs::read_to_string(example.join(name)).unwrap());
    }
}

#[test]
fn a_secret_refuses_the_export() {
    let mut world = World::new();
    for (server, field) in [
        (json!({"command": "s", "env": {"NOTES_TOKEN": "abc"}}), "env"),
        (json!({"command": "s", "env": {"NOTES_TOKEN": "${NOTES:-abc}"}}), "env"),
        (json!({"command": "s", "args": ["--api-key", "abc"]}), "args"),
        (json!({"command": "s", "args": ["--password=abc"]}), "args"),
        (json!({"command": "s", "args": ["--header", "Authorization: Bearer abc"]}), "args"),
        (json!({"command": "s", "args": ["-H", "X-Api-Key:abc"]}), "args"),
        (json!({"command": "s", "args": ["--header=Cookie:id=abc"]}), "args"),
        (json!({"command": "s", "args": ["-e", "GITHUB_PAT=abc"]}), "args"),
        (json!({"command": "s", "args": ["--config", r#"{"apiKey": "abc"}"#]}), "args"),
        (json!({"command": "s", "env": {"HEADERS": r#"{"Authorization": "Bearer abc"}"#}}), "env"),
        (json!({"url": "https://me:abc@mcp.example/${PLACE}"}), "url"),
        (json!({"url": "https://mcp.example/?token=abc"}), "url"),
        (json!({"url": "https://mcp.example", "headers": {"Authorization": "Bearer abc"}}), "headers"),
        (json!({"url": "https://mcp.example", "headers": {"Cookie": "id=abc"}}), "headers"),
        (json!({"url": "https://mcp.example", "auth": {"clientId": "me", "clientSecret": "abc"}}), "auth"),
    ] {
        for language in [TypeScript, Python, Rust] {
            let cause = format!("`{field}` of the MCP server `s` holds a secret");
            fails_with(world.export(&json!({"mcpServers": {"s": server}}), language), &cause);
        }
    }
    world.host.env = [("OPENAI_API_KEY", "0123456789abcdef")].into_iter().collect();
    fails_with(
        world.export(&json!({"instructions": "Use 0123456789abcdef"}), Python),
        "`agent/agent.py` would hold",
    );
    world.write("s/SKILL.md", format!("{SKILL}0123456789abcdef"));
    fails_with(world.export(&json!({"skills": "s"}), Rust), "`agent/skills/s/SKILL.md` would hold");
    assert_eq!(fs::read_dir(&world.host.workspace).unwrap().count(), 1);
}

#[test]
fn what_cannot_be_carried_over_is_refused_or_noted() {
    let world = World::new();
    let hiding = json!({"mcpServers": {"s": {"command": "s", "excludeTools": ["delete"]}}});
    fails_with(world.export(&hiding, Python), "has no `excludeTools`");
    fails_with(
        world.export(&json!({"model": "local/tiny"}), TypeScript),
        "does not have the model `local/tiny`",
    );
    fails_with(world.export(&json!({"skills": "absent"}), Python), "there are none");
    fails_with(world.export(&json!({"interventions": "absent.cedar"}), Python), "absent.cedar");
    world.write("s/SKILL.md", SKILL);
    symlink(world.write("private", ""), world.path("s/link")).unwrap();
    fails_with(world.export(&json!({"skills": "s"}), Python), "it is a link");

    let setup = world.setup(&json!({"agentConfig": {"maxParallelTools": 2}}));
    let notes = export(&setup, None, Some(Python), None).unwrap().notes;
    assert_eq!(notes, ["It leaves out `agentConfig.maxParallelTools`, which Strands' Python harness lacks."]);
    let judged = world.setup(&json!({"agentConfig": {"decisionModel": {"model": "openai/small"}}}));
    let notes = export(&judged, None, Some(Python), Some(Path::new("judged.zip"))).unwrap().notes;
    assert_eq!(notes, ["It leaves out `agentConfig.decisionModel`, which Strands' Python harness lacks."]);
    fails_with(export(&setup, None, Some(Python), Some(Path::new("private"))), "cannot write");
    assert_eq!(fs::read(world.path("private")).unwrap(), b"");
}

#[test]
fn modules_are_bundled_with_what_they_import() {
    let world = World::new();
    world.write("kit/__init__.py", "");
    world.write("kit/tools.py", "from . import words\nimport json\n");
    for name in ["kit/words.py", "kit/unused.py", "kit/data.csv"] {
        world.write(name, "");
    }
    let reference = json!({"module": "./kit/tools.py", "export": "count", "files": ["./kit/data.csv"], "dependency": "rich"});
    let profile = json!({"tools": [reference]});
    let files = contents(&world.export(&profile, Python).unwrap());
    let modules: Vec<_> = files.keys().filter_map(|name| name.strip_prefix("agent/modules/")).collect();
    assert_eq!(modules, ["__init__.py", "data.csv", "tools.py", "words.py"]);
    assert_eq!(files["requirements.txt"], "strands-harness>=0.3.2\nrich\n");
    fails_with(world.export(&profile, TypeScript), "is Python, not TypeScript");
    fails_with(world.export(&profile, Rust), "cannot be turned into Rust");
}

#[test]
fn code_is_exported_as_it_is_and_only_in_its_own_language() {
    let world = World::new();
    let source = "import { tools } from './tools.js'\nexport const agent = await createHarness({ tools })\n";
    let project = world.open(world.write("p/main.ts", source)).unwrap();
    for name in ["p/tools.ts", "p/diary.txt", "p/.env", "p/node_modules/a/index.js", "p/out/a"] {
        world.write(name, "");
    }
    let again =
        |language| export(&world.setup(&json!({})), Some(&project), language, None).map(|done| done.path);
    assert_eq!(names(&again(None).unwrap()), ".strands-entrypoint main.ts tools.ts");

    world.write("p/package.json", "{}");
    world.write("p/.gitignore", "out/\n");
    let whole = again(None).unwrap();
    assert_eq!(names(&whole), ".gitignore .strands-entrypoint diary.txt main.ts package.json tools.ts");
    assert_eq!(fs::read_to_string(world.open(whole).unwrap().entry()).unwrap(), source);
    fails_with(again(Some(Python)), "is TypeScript code");
}

#[test]
fn a_token_in_any_file_refuses_the_export_and_what_only_resembles_one_does_not() {
    let world = World::new();
    for token in ["ghp_", "sk-ant-api03-"].map(|start| format!("{start}q7Rk2mZx9TbW4nLc8VdH")) {
        fails_with(
            world.export(&json!({"instructions": format!("Use {token}.")}), Python),
            "agent.py` would hold",
        );
        world.write("s/SKILL.md", format!("{SKILL}T={token}"));
        fails_with(world.export(&json!({"skills": "s"}), Rust), "SKILL.md` would hold a secret on line 6");
    }
    let harmless = "sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx AKIAIOSFODNN7EXAMPLE sk-1234567890abcdefgh \
                    npm_package_config_port_8080 ASIA_PACIFIC_REGION_2024 task-q7Rk2mZx9TbW4nLc8VdH";
    world.write("s/SKILL.md", format!("{SKILL}{harmless}"));
    let args = [
        "--header",
        "Authorization: Bearer ${T}",
        "-e",
        "API_KEY=${K}",
        "auth:latest",
        r#"{"token": "${T}"}"#,
    ];
    world
        .export(&json!({"skills": "s", "mcpServers": {"s": {"command": "s", "args": args}}}), Python)
        .unwrap();
}

#[test]
fn whatever_path_is_named_the_export_can_be_opened() {
    let world = World::new();
    let setup = world.setup(&json!({"name": "A"}));
    for (named, written) in
        [("new/", "new/a-python.zip"), ("mine-1.0", "mine-1.0.zip"), ("a/b/c.ZIP", "a/b/c.ZIP")]
    {
        let path = export(&setup, None, Some(Python), Some(Path::new(named))).unwrap().path;
        assert_eq!(path, world.path(written));
        assert_eq!(world.open(path).unwrap().profile().unwrap()["name"], "A");
    }
}
