//! Saving a profile into a literal source.

use serde_json::{Value, json};

use crate::support::World;

#[track_caller]
fn check(name: &str, before: &str, profile: Value, after: &str) {
    for newline in ["\n", "\r\n"] {
        let world = World::new();
        let path = world.write(name, before.replace('\n', newline));
        world.open(&path).expect("a project").save(profile.as_object().expect("an object")).expect("an edit");
        assert_eq!(std::fs::read_to_string(path).expect("the file"), after.replace('\n', newline));
    }
}

#[test]
fn only_the_options_that_change_are_touched() {
    check(
        "agent.py",
        "# Mine.\nNAME = 'A'\nagent = create_harness(\n    name=NAME,  # Kept.\n    effort='low',\n    callback_handler=None,\n    model='a/b'  # Last.\n)\n",
        json!({"name": "A", "model": "c/d", "builtinTools": {"subagent": {"maxDepth": 1}}}),
        "# Mine.\nNAME = 'A'\nagent = create_harness(\n    name=NAME,  # Kept.\n    callback_handler=None,\n    model=\"c/d\",  # Last.\n    builtin_tools={\"subagent\": {\"max_depth\": 1}},\n)\n",
    );
}

#[test]
fn a_call_with_no_options_gets_some() {
    let named = json!({"name": "A"});
    check(
        "agent.py",
        "agent = create_harness()\n",
        named.clone(),
        "agent = create_harness(\n    name=\"A\",\n)\n",
    );
    let after = "export const agent = await createHarness({\n  name: \"A\",\n})\n";
    check("agent.ts", "export const agent = await createHarness()\n", named.clone(), after);
    check("agent.ts", "export const agent = await createHarness({})\n", named, after);
}

#[test]
fn what_the_language_cannot_say_leaves_the_file_alone() {
    let world = World::new();
    let path = world.write("agent.py", "agent = create_harness()\n");
    let profile = json!({"name": "A", "agentConfig": {"maxParallelTools": 2}});
    let error = world.open(&path).unwrap().save(profile.as_object().unwrap()).unwrap_err();
    assert!(error.message.ends_with("Python has no option for `agentConfig.maxParallelTools`"), "{error}");
    assert_eq!(std::fs::read_to_string(path).unwrap(), "agent = create_harness()\n");
}
