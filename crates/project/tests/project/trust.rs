//! What needs the user's agreement, and for how long that lasts.

use serde_json::json;
use strands_project::Code;

use crate::support::{World, fails_with};

fn inspect(world: &World, entry: &str) -> Option<Code> {
    let project = world.open(entry).expect("a project");
    let setup = world.setup(&project.profile().cloned().unwrap_or_default().into());
    Code::inspect(Some(&project), &setup).expect("readable code")
}

#[test]
fn an_agreement_ends_when_any_file_that_runs_changes() {
    let world = World::new();
    world.write("agent.py", "from kit.tools import count\nagent = create_harness(tools=[count])\n");
    world.write("kit/tools.py", "from .words import split\n");
    fails_with(inspect(&world, ".").unwrap().bridge(), "is not trusted; it counts as code: line 1");
    for name in ["kit/words.py", "kit/__init__.py", "kit/tools.py", "requirements.txt", "agent.py"] {
        inspect(&world, ".").unwrap().trust().unwrap();
        world.write("unrelated.py", name);
        assert!(inspect(&world, ".").unwrap().is_trusted());
        world.write(name, "changed()");
        assert!(!inspect(&world, ".").unwrap().is_trusted(), "{name}");
    }
}

#[test]
fn a_literal_project_needs_an_agreement_only_to_reach_outside_the_sandbox() {
    let world = World::new();
    let described = |options: &str| {
        world.write("agent.py", format!("agent = create_harness({options})"));
        inspect(&world, ".")
            .map(|code| (code.is_bridged(), code.describe().lines().nth(1).unwrap().to_owned()))
    };
    assert_eq!(described("name='A', memory={'dir': './kept'}"), None);
    let server = r#"  MCP server "s": {"command":"serve"}"#;
    assert_eq!(described("mcp_servers={'s': {'command': 'serve'}}"), Some((false, server.into())));
    let folder = format!("  its memory folder is {:?}", world.host.home.join("notes"));
    assert_eq!(described("memory={'dir': '~/notes'}"), Some((false, folder)));
    assert_eq!(described("skills=['./skills']"), None);
    for source in ["~/private", "../beside", "https://skills.example/SKILL.md"] {
        let line = format!("  it takes skills from {source:?}");
        assert_eq!(described(&format!("skills={source:?}")), Some((false, line)));
    }
}

#[test]
fn a_profile_has_modules_in_one_language() {
    let world = World::new();
    let inspect = |tools| Code::inspect(None, &world.setup(&json!({"tools": tools})));
    assert!(inspect(json!([])).unwrap().is_none());
    fails_with(inspect(json!([{"module": "./a.py"}])), "cannot find the module's file");
    world.write("a.py", "");
    assert!(
        inspect(json!([{"module": "./a.py"}]))
            .unwrap()
            .unwrap()
            .describe()
            .starts_with("This agent has Python")
    );
    fails_with(inspect(json!([{"module": "./a.py"}, {"module": "./b.ts"}])), "is TypeScript, not Python");
    fails_with(inspect(json!(["./a.py"])), "is not a module reference");
}
