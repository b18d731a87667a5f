//! `strands optimize`.

use serde_json::json;
use strands_testkit::Server;

use crate::support::{World, call, finish, say, texts, tool_names};

#[test]
fn a_search_ends_in_a_diff_that_is_applied_only_when_asked() {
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
