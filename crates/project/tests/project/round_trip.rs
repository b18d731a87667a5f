//! Export and then import gives the same profile.

use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};
use strands_project::Language;

use crate::support::{World, contents};

/// Any characters, and often those that mean something in a source file.
fn text() -> impl Strategy<Value = String> {
    let tricky = vec![
        "\"", "'", "`", "\\", "\n", "\r\n", "\0", "\"\"\"", "#", "//", "\u{2028}", "\u{feff}", "🙂", "{",
        "%s",
    ];
    let piece = prop_oneof![
        select(tricky).prop_map(String::from),
        any::<char>().prop_map(String::from),
        "[a-z ]{1,30}"
    ];
    vec(piece, 0..8).prop_map(|pieces| format!("a{}z", pieces.concat()))
}

fn with_variables() -> impl Strategy<Value = String> {
    vec(prop_oneof![text(), "\\$\\{[XYZ_]{1,4}(:-[a-c\"' ]{0,5})?\\}"], 0..3)
        .prop_map(|pieces| pieces.concat())
}

/// Without the members that were not chosen.
fn object(mut value: Value) -> Value {
    value.as_object_mut().expect("an object").retain(|_, member| !member.is_null());
    value
}

fn server() -> impl Strategy<Value = Value> {
    let names = select(vec!["MODE", "continueOnError", "tool_filters", "__proto__", "a b"]);
    let program =
        (vec(with_variables(), 0..3), of(btree_map(names, with_variables(), 0..3)), of(any::<bool>()));
    let remote = (of(with_variables()), of(vec("[a-z]{1,5}", 0..3)), any::<bool>());
    prop_oneof![
        program.prop_map(|(args, env, may_fail)| {
            object(json!({"command": "serve", "args": args, "env": env, "continueOnError": may_fail}))
        }),
        remote.prop_map(|(prefix, allowed, signs_in)| object(json!({
            "url": "https://mcp.example/${PLACE}",
            "headers": {"Authorization": "Bearer ${NOTES_TOKEN}"},
            "prefix": prefix,
            "toolFilters": allowed.map(|allowed| json!({"allowed": allowed})),
            "auth": signs_in.then(|| json!({"clientId": "me", "clientSecret": "${CLIENT_SECRET}"})),
        }))),
    ]
}

fn tools() -> impl Strategy<Value = Value> {
    let edits = (of(any::<bool>()), of(text()), of(0..5u32), of(vec("[a-z]{1,5}", 0..3)), any::<bool>());
    prop_oneof![
        subsequence(vec!["shell", "read", "write", "edit", "web_fetch", "subagent"], 0..6).prop_map(Value::from),
        edits.prop_map(|(all, shell, depth, allowed, exa)| object(json!({
            "*": all,
            "shell": shell.map(|description| json!({"description": description})),
            "subagent": depth.map(|depth| json!({"maxDepth": depth})),
            "programmatic_tool_caller": allowed.map(|allowed| json!({"allowedTools": allowed, "timeout": 1.5})),
            "web_search": exa.then_some("exa"),
        }))),
    ]
}

fn agent_config() -> impl Strategy<Value = Value> {
    (text(), any::<bool>(), 1..9u32, 1..10_000_000u64).prop_map(|(prompt, waits, most, timeout)| {
        let tasks = json!({"waitForCompletion": waits, "maxConcurrency": most, "timeout": timeout});
        json!({"systemPrompt": prompt, "backgroundTasks": tasks})
    })
}

prop_compose! {
    fn profile()(
        (name, description, instructions) in (text(), of(text()), of(text())),
        model in select(vec!["anthropic/claude", "openai/gpt", "ollama/qwen3:8b", "us.amazon.nova-pro-v1:0"]),
        (effort, caching) in (of(select(vec!["auto", "off", "low", "max"])), of(any::<bool>())),
        (tools, plugins) in (of(tools()), of(subsequence(vec!["todos", "environment"], 0..=2))),
        context in of(select(vec![json!("auto"), json!("agentic"), json!(false)])),
        (session, memory) in (of(select(vec![json!(false), json!({"dir": "./kept"})])), of(any::<bool>())),
        skills in of(select(vec![json!(false), json!(["https://skills.example/SKILL.md"])])),
        servers in of(btree_map(text(), server(), 1..3)),
        interventions in of(prop_oneof![text().prop_map(Value::from), Just(json!(["ask"]))]),
        agent_config in of(agent_config()),
    ) -> Value {
        object(json!({
            "name": name, "description": description, "instructions": instructions, "model": model, "effort": effort,
            "caching": caching, "builtinTools": tools, "builtinPlugins": plugins, "contextManager": context,
            "session": session, "memory": memory, "skills": skills, "mcpServers": servers,
            "interventions": interventions, "agentConfig": agent_config,
        }))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_export_is_read_back_as_the_same_profile(profile in profile()) {
        let world = World::new();
        for language in [Language::TypeScript, Language::Python] {
            let project = world.open(world.export(&profile, language)?)?;
            let source = std::fs::read_to_string(project.entry())?;
            prop_assert_eq!(&Value::from(project.profile().cloned()), &profile, "{}", source);
        }
        let rust = contents(&world.export(&profile, Language::Rust)?);
        prop_assert_eq!(serde_json::from_str::<Value>(&rust["src/profile.json"])?, profile);
    }

    #[test]
    fn a_source_can_be_edited_into_any_other_profile(before in profile(), after in profile()) {
        let world = World::new();
        for language in [Language::TypeScript, Language::Python] {
            let project = world.open(world.export(&before, language)?)?;
            project.save(after.as_object().expect("an object"))?;
            prop_assert_eq!(&Value::from(project.reread()?.profile().cloned()), &after);
        }
    }
}
