//! `strands export`, `/export` and `--agent`, where neither Node nor Python is needed.

use serde_json::json;
use strands_testkit::Server;

use crate::chat_support::Stage;
use crate::plain::chat;
use crate::support::{World, finish, say, texts, tool_names};

const CODE: &str = "import tools\nagent = create_harness(tools=[tools.count])\n";

#[test]
fn an_export_runs_natively_with_flags_over_its_options() {
    let world = World::new();
    world.write("team/review/SKILL.md", "---\nname: review\ndescription: Reviews changes.\n---\nLook.\n");
    let profile = json!({"name": "Rev", "model": "openai/gpt", "instructions": "Be terse.", "skills": "team", "builtinTools": ["read", "edit"]});
    for language in ["typescript", "python"] {
        world.config(json!({"profile": profile}));
        let zip = world.workspace.join(format!("rev-{language}.zip"));
        let said = finish(world.bare().args(["export", language])).ok().stdout;
        assert!(said.ends_with(&format!("project as {}\n", zip.display())), "{said}");

        world.config(json!({"profile": {"instructions": "Ramble."}}));
        let model = Server::scripted([say("Fine.")]);
        let args = ["--agent", zip.to_str().unwrap(), "--set", "builtinTools.edit=false", "-p", "Hi"];
        assert_eq!(finish(world.command(&model, &args).env("PATH", "")).ok().stdout, "Fine.\n");
        let request = &model.requests()[0];
        let system = texts(request, "system").concat();
        assert!(system.contains("Be terse.") && !system.contains("Ramble."), "{system}");
        assert!(request.json().to_string().contains("Reviews changes."));
        let has = |name: &str| tool_names(request).iter().any(|tool| tool == name);
        assert_eq!(["read", "edit", "shell"].map(has), [true, false, false]);
    }
}

#[test]
fn a_project_that_searches_through_exa_says_so() {
    let (world, model) = (World::new(), Server::scripted([say("Fine.")]));
    world.write("agent.py", "agent = create_harness(builtin_tools={'web_search': 'exa'})");
    let stderr = finish(&mut world.command(&model, &["--agent", "agent.py", "-p", "Hi"])).ok().stderr;
    assert!(stderr.contains("goes to Exa (exa.ai), a third party"), "{stderr}");
}

#[test]
fn the_saved_project_is_the_default_agent() {
    let (world, model) = (World::new(), Server::scripted([say("Fine.")]));
    world.write("mine/agent.py", "agent = create_harness(instructions='Be terse.')");
    world.config(json!({"agentProject": world.workspace.join("mine/agent.py")}));
    world.run(&model, &["-p", "Hi"]).ok();
    assert!(texts(&model.requests()[0], "system").concat().contains("Be terse."));
}

#[test]
fn nothing_of_a_project_runs_until_the_user_agrees() {
    let (world, model) = (World::new(), Server::scripted([say("Fine."), say("Fine.")]));
    world.write(
        "p/agent.py",
        "agent = create_harness(mcp_servers={'s': {'command': 'touch', 'args': ['ran']}})",
    );
    let ran = world.workspace.join("ran");
    world.run(&model, &["--agent", "p", "-p", "Hi"]).failed_with("is not trusted");
    world.run(&model, &["mcp", "list", "--agent", "p"]).failed_with("is not trusted");
    let mut refusing = chat(&world, &model, &["--agent", "p"]);
    refusing.expect(r#"MCP server "s": {"command":"touch","args":["ran"]}"#).expect("[y/N] ").press("\r");
    assert_eq!((refusing.status(), ran.exists()), (Some(1), false));

    let mut agreeing = chat(&world, &model, &["--agent", "p", "Hi"]);
    agreeing.expect("[y/N] ").press("y\r").expect("you > ").press("exit\r");
    assert_eq!((agreeing.status(), ran.exists()), (Some(0), true));
    world.run(&model, &["--agent", "p", "-p", "Hi"]).ok();
}

#[test]
fn code_is_not_run_under_a_limit_that_would_not_hold() {
    let (world, model) = (World::new(), Server::scripted([]));
    world.write("agent.py", CODE);
    world.run(&model, &["--agent", ".", "-p", "Hi"]).failed_with("is not trusted");
    for (flag, cause) in [
        ("--permission-mode=plan", "plan mode cannot"),
        ("--sandbox=workspace", "--sandbox cannot"),
        ("--max-cost=1", "--max-cost cannot"),
    ] {
        world.run(&model, &["--agent", ".", "--trust-agent", flag, "-p", "Hi"]).failed_with(cause);
    }
    let mut without_python = world.command(&model, &["--agent", ".", "--trust-agent", "-p", "Hi"]);
    finish(without_python.env("PATH", "")).failed_with("cannot start `python3`");
}

#[test]
fn the_chat_exports_the_agent_as_it_is_now() {
    let stage = Stage::new([say("Fine.")]);
    let mut chat = stage.open(&[]);
    chat.enter("/export cobol").shows("choose typescript, python or rust");
    chat.enter("/model litellm/other").shows("The model is now");
    chat.enter("/export python 'my agent.zip'").shows("Saved the Python project");
    let mut again = stage.world.bare();
    again.env("LITELLM_BASE_URL", stage.model.url()).args(["--agent", "my agent.zip", "-p", "Hi"]);
    finish(&mut again).ok();
    assert_eq!(stage.model.requests()[0].json()["model"], "other");
}

#[test]
fn a_bare_export_offers_the_languages_unless_the_agent_has_one() {
    let stage = Stage::new([]);
    let mut chat = stage.open(&["--name", "Scout"]);
    chat.enter("/export").shows("enter choose").shows("TypeScript").shows("Rust");
    chat.enter("python").shows("Saved the Python project");
    assert!(stage.world.workspace.join("scout-python.zip").exists());
    stage.open(&["--agent", "scout-python.zip"]).enter("/export").shows("Saved the Python project");
}
