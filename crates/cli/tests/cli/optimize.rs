//! `strands optimize`.

use serde_json::json;
use strands_testkit::Server;

use crate::support::{World, call, finish, say, texts, tool_names};

/// Cases that pass once the prompt says to shout, and a model that proposes that.
fn shouting() -> (World, Server) {
    let model = Server::new(|request| match (&tool_names(request)[..], texts(request, "user").concat()) {
        ([form], _) => call(form, json!({"text": "Shout."})),
        (_, word) if texts(request, "system").concat().contains("Shout.") => say(&word.to_uppercase()),
        (_, word) => say(&word),
    });
    let world = World::new();
    world.write(
        "cases.yaml",
        "cases: [{input: a, expected_output: A}, {input: b, expected_output: B}]\nevaluators: [Equals]",
    );
    (world, model)
}

#[test]
fn a_search_ends_in_a_diff_that_is_applied_only_when_asked() {
    let (world, model) = shouting();
    let refused = world.run(&model, &["optimize", "cases.yaml", "-o", "cases.yaml"]);
    refused.failed_with("it holds something else");

    let expected = "\
Start: training 0.00, held out 0.00 (1 and 1 cases)
Round 1, profile.instructions: kept: training 1.00, held out 1.00
The training or the held-out cases have the top score. 4 rollouts, 75 tokens.

--- profile.instructions
+++ profile.instructions
@@ -0,0 +1 @@
+Shout.

Nothing has been changed yet. To apply this: strands optimize --apply optimized.json
";
    assert_eq!(world.run(&model, &["optimize", "cases.yaml", "--record", "tape"]).ok().stdout, expected);
    assert_eq!(
        finish(world.bare().args(["optimize", "cases.yaml", "--replay", "tape"])).ok().stdout,
        expected
    );
    assert_eq!(world.run(&model, &["eval", "cases.yaml"]).status, 1);
    finish(world.bare().args(["optimize", "--apply", "optimized.json"])).ok();
    world.run(&model, &["eval", "cases.yaml"]).ok();
}

#[test]
fn a_search_on_a_project_is_applied_to_that_project() {
    let (world, model) = shouting();
    world.write(
        "mine/agent.py",
        "from strands_harness import create_harness\n\nagent = create_harness()  # Mine.\n",
    );
    let entry = world.workspace.join("mine/agent.py").display().to_string();
    let tool = world.run(&model, &["--agent", "mine", "optimize", "cases.yaml", "--tune", "tool:shell"]);
    tool.failed_with("no option for a tool's description");
    assert!(model.requests().is_empty());
    let search = world.run(&model, &["--agent", "mine", "optimize", "cases.yaml"]).ok();
    let advice = format!("strands --agent '{entry}' optimize --apply optimized.json\n");
    assert!(search.stdout.ends_with(&advice), "{search:#?}");

    let applied =
        finish(world.bare().args(["--agent", &entry, "optimize", "--apply", "optimized.json"])).ok();
    assert!(applied.stdout.contains(&entry) && world.read(&entry).contains("# Mine."), "{applied:#?}");
    world.run(&model, &["--agent", "mine", "eval", "cases.yaml"]).ok();
    assert_eq!(world.run(&model, &["eval", "cases.yaml"]).status, 1);
}

#[test]
fn no_result_replaces_the_recording() {
    let (world, model) = shouting();
    let refusal = "would replace the recording";
    world.run(&model, &["optimize", "cases.yaml", "--record", "new", "-o", "./new"]).failed_with(refusal);
    world.run(&model, &["eval", "cases.yaml", "--record", "tape", "--exit-zero"]).ok();
    let tape = world.read("tape");
    for (source, output) in [("--record", "-o"), ("--replay", "--html"), ("--replay", "--junit")] {
        let ran = world.run(&model, &["eval", "cases.yaml", source, "tape", output, "tape"]);
        assert!(ran.status == 2 && ran.stderr.contains(refusal), "{ran:#?}");
    }
    assert_eq!(world.read("tape"), tape);
}

#[test]
fn a_change_that_cannot_be_saved_is_shown() {
    let (world, model) = shouting();
    let ran = world.run(&model, &["optimize", "cases.yaml", "-o", "cases.yaml/result.json"]);
    assert!(
        ran.status == 1 && ran.stdout.contains("+Shout.") && ran.stderr.contains("cannot write"),
        "{ran:?}"
    );
}
