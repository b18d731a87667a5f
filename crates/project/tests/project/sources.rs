//! Which sources are only literals, and what those say.

use serde_json::{Value, json};

use crate::support::{World, fails_with};

const PYTHON: &str = "from strands_harness import create_harness\n";
const TYPESCRIPT: &str = "import { createHarness } from '@strands-agents/harness'\n";

#[test]
fn python_is_read_as_people_write_it() {
    let source = r#""""My agent."""
import os
from pathlib import Path
from strands_harness import create_harness

project_root = Path(__file__).parent

def project_path(path: str) -> str:
    return str(project_root / path)

RULES: str = """Be
brief.\t\d\U0001F642""" r'\n'  # A comment.
agent = create_harness(
    instructions=(RULES + "!"),
    builtin_tools=("read",),
    caching="auto",
    memory=None,
    callback_handler=None,
    tools=[],
    background_tasks={"timeout": 1_000, "max_concurrency": 2},
    skills=project_path("./skills"),
    mcp_servers={"s": {"url": os.environ["HOST"] + "/mcp", "continue_on_error": False}},
)

if __name__ == "__main__":
    agent("Hello")
"#;
    let world = World::new();
    let expected = json!({
        "instructions": "Be\nbrief.\t\\d🙂\\n!", "builtinTools": ["read"], "caching": true, "memory": false,
        "agentConfig": {"backgroundTasks": {"timeout": 1_000_000, "maxConcurrency": 2}},
        "skills": world.path("skills"), "mcpServers": {"s": {"url": "${HOST}/mcp", "continueOnError": false}},
    });
    assert_eq!(world.profile_of("agent.py", source), expected);
    assert_eq!(world.profile_of("agent.py", &format!("\u{feff}{}", source.replace('\n', "\r\n"))), expected);
}

#[test]
fn typescript_is_read_as_people_write_it() {
    let source = r#"import { fileURLToPath } from 'node:url';
import { resolve } from 'node:path';
import { createHarness } from '@strands-agents/harness';

const projectRoot = fileURLToPath(new URL('..', import.meta.url));
function projectPath(path: string): string { return resolve(projectRoot, path); }

/** A comment. */
const instructions = `It\'s
\ud83d\ude42\u{1F642}\d`;
export const agent = await createHarness({
  instructions, // Another.
  'builtinTools': ['read'] as const,
  printer: false,
  interventions: [projectPath('./agent/p.cedar')],
  mcpServers: { s: { command: 'serve', env: { A: process.env.A!, B: process.env.B || 'b' } } }
});
"#;
    let world = World::new();
    let expected = json!({
        "instructions": "It's\n🙂🙂d", "builtinTools": ["read"], "interventions": [world.path("agent/p.cedar")],
        "mcpServers": {"s": {"command": "serve", "env": {"A": "${A}", "B": "${B:-b}"}}},
    });
    assert_eq!(world.profile_of("agent/agent.ts", source), expected);
}

#[test]
fn anything_that_could_change_the_agent_makes_it_code() {
    let world = World::new();
    let deep = format!("agent = create_harness(name={}{})", "[".repeat(5_000), "]".repeat(5_000));
    let doubling: String = (0..60).map(|n| format!("a{} = a{n} + a{n}\n", n + 1)).collect();
    let doubling = format!("a0 = 'a'\n{doubling}agent = create_harness(name=a60)");
    for rest in [
        "agent = create_harness()\nagent.hooks.add_hook(guard)",
        "import guard\nagent = create_harness()",
        "agent = create_harness(tools=['./tools.py'])",
        "agent = create_harness(hooks=[guard])",
        "agent = create_harness(**options)",
        "agent = create_harness(name=f'{1}')",
        "agent = create_harness(name='a' * 2)",
        "import os\nagent = create_harness(instructions=os.environ['API_KEY'])",
        "import os\nKEY = os.environ['API_KEY']\nagent = create_harness(instructions=KEY)",
        "def project_path(path): return '/etc'\nagent = create_harness(skills=project_path('a'))",
        "create_harness = None\nagent = create_harness()",
        "agent = create_harness()\nagent = None",
        "agent = create_harness(); guard()",
        "agent = create_harness()\nf'{guard()}'",
        "agent = create_harness()\nif __name__ == '__main__':\n  pass\nelse:\n  guard()",
        "agent = create_harness(name='a'",
        "",
        &deep,
        &doubling,
    ] {
        assert_eq!(world.profile_of("agent.py", &format!("{PYTHON}{rest}\n")), Value::Null, "{rest}");
    }
    for rest in [
        "import './guard.js'\nexport const agent = await createHarness({})",
        "export const agent = await createHarness({ ...options })",
        "export const agent = await createHarness({ name: `${1}` })",
        "export const agent = await createHarness({ get name() { return 'a' } })",
        "export const agent = await createHarness({ __proto__: { name: 'a' } })",
        "export const agent = await createHarness({}), other = guard()",
        "export const agent = await createHarness({}).then(guard)",
    ] {
        assert_eq!(world.profile_of("agent.ts", &format!("{TYPESCRIPT}{rest}\n")), Value::Null, "{rest}");
    }
}

#[test]
fn a_bad_option_is_named_with_its_file() {
    let world = World::new();
    let path = world.write("agent.py", format!("{PYTHON}agent = create_harness(effort='huge')"));
    fails_with(world.open(&path), &format!("in `{}`: invalid value for effort", path.display()));
}
