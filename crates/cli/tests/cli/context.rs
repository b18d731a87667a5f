use serde_json::{Value, json};
use strands_testkit::{Request, Response, Server};

use crate::support::{World, call, calls, results, say, shell, texts, tool_names};

fn retrieve(input: Value) -> (&'static str, Value) {
    ("retrieve_context", input)
}

fn is_summary(request: &Request) -> bool {
    tool_names(request).is_empty()
}

/// Three commands of about 1,000 tokens each, with real token counts left out.
fn three_commands() -> Server {
    let step = std::sync::atomic::AtomicUsize::new(0);
    Server::new(move |request| {
        let delta = match is_summary(request) {
            true => json!({"content": "NOTES"}),
            false if step.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= 3 => {
                json!({"content": "done"})
            }
            false => {
                let function = json!({"name": "shell", "arguments": r#"{"command":"seq 1000"}"#});
                json!({"tool_calls": [{"index": 0, "id": "call_0", "function": function}]})
            }
        };
        Response::sse([
            json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}).to_string(),
            "[DONE]".into(),
        ])
    })
}

#[test]
fn a_long_output_is_previewed_with_its_status_and_can_be_searched() {
    for session in ["on", "off"] {
        let model = Server::scripted([
            shell("seq 5000; echo failed >&2; exit 3"),
            calls([
                retrieve(
                    json!({"reference": "call_0_0", "pattern": "^(2500|2502|3000)$", "context_lines": 1}),
                ),
                (
                    "retrieve_offloaded_content",
                    json!({"reference": "call_0_0", "line_range": {"start": 4999, "end": 9999}}),
                ),
                retrieve(json!({"reference": "call_0_0"})),
                retrieve(json!({"reference": "call_0_0", "pattern": "25("})),
                retrieve(json!({"reference": "call_0_0", "line_range": {"start": 6000}})),
                retrieve(json!({"reference": "../journal.jsonl"})),
            ]),
            say("done"),
        ]);
        World::new().run(&model, &["-p", "go", "--session", session]).ok();
        let results = results(&model);
        let preview: Value = serde_json::from_str(&results[0]).unwrap();
        assert_eq!((&preview["error"], &preview["exit_code"]), (&json!("failed\n"), &json!(3)));
        let output = preview["output"].as_str().unwrap();
        assert!(output.starts_with("[Truncated: 1 block, ~5974 tokens]\n1\n2\n"), "{output}");
        assert!(output.contains("\n475\n[... 20906 chars elided, lines 476-4761 ...]\n4762\n"), "{output}");
        assert!(output.ends_with("\n5000\n[Stashed] [ref: call_0_0]"));
        let found = "[3 of lines 1-5000 match]\n2499-2499\n2500:2500\n2501-2501\n2502:2502\n2503-2503\n--\n2999-2999\n3000:3000\n3001-3001";
        assert_eq!(results[1..3], [found, "[Lines 4999-5000 of 5000]\n4999:4999\n5000:5000"]);
        assert_eq!(results[3], (1..=5000).map(|number| format!("{number}\n")).collect::<String>());
        let errors = [
            "[0 of lines 1-5000 match]",
            "Error: `line_range` holds no line; the content has lines 1-5000",
            "Error: reference not found: ../journal.jsonl",
        ];
        assert_eq!(results[4..], errors);
    }
}

#[test]
fn one_huge_line_is_cut_between_characters_and_can_be_paged_after_a_resume() {
    let world = World::new();
    world.write("wide", "漢".repeat(15_000));
    world.run(&Server::scripted([shell("cat wide"), say("done")]), &["-p", "go"]).ok();
    let model = Server::scripted([
        calls([
            retrieve(json!({"reference": "call_0_0"})),
            retrieve(json!({"reference": "call_0_0", "line_range": {"start": 40}})),
        ]),
        say("done"),
    ]);
    world.run(&model, &["-p", "more", "--continue"]).ok();
    let results = results(&model);
    assert!(
        results[0].len() < 3_300 && results[0].contains("漢\\n[... 14000 chars elided, lines 2-44 ...]\\n漢")
    );
    assert!(results[1].ends_with("漢\n[truncated] Go on with line_range.start 40."));
    assert_eq!(results[1..].concat().matches('漢').count(), 15_000);
}

#[test]
fn reads_and_results_for_code_stay_whole() {
    let world = World::new();
    world.write("long.txt", "some words on a line\n".repeat(1_000));
    let code = "result = await shell(command='cat long.txt')\nprint(len(result['output']))";
    let model = Server::scripted([
        calls([("read", json!({"path": "long.txt"})), ("programmatic_tool_caller", json!({"code": code}))]),
        say("done"),
    ]);
    world.run(&model, &["-p", "go"]).ok();
    let results = results(&model);
    assert_eq!((results[0].matches("some words").count(), results[1].trim()), (1_000, "21000"));
}

#[test]
fn the_stash_of_an_imported_session_can_be_read() {
    let world = World::new();
    let data = json!({"messages": [{"role": "user", "content": [{"text": "hi"}]}]});
    let snapshot = json!({"scope": "agent", "schemaVersion": "1.0", "data": data});
    world
        .write(".agent/sessions/old/scopes/agent/agent/snapshots/snapshot_latest.json", snapshot.to_string());
    let entries = [
        json!({"text": "plain"}),
        json!({"json": {"output": "a\nb\n", "error": "", "exit_code": 1}}),
        json!({"json": {"key": [1]}}),
        json!({"version": 2, "text": "later"}),
        json!({"token": "not a block"}),
        json!({"json": {"output": "a", "error": "b", "exit_code": 124, "note": "Timed out."}}),
        json!({"json": {"output": "", "error": "", "exit_code": 0, "rows": 7}}),
    ];
    for (index, entry) in entries.iter().enumerate() {
        world.write(
            format!(".agent/sessions/old/context/old/scopes/agent/agent/t_{index}"),
            entry.to_string(),
        );
    }
    let model = Server::scripted([
        calls((0..entries.len()).map(|index| retrieve(json!({"reference": format!("t_{index}")})))),
        say("done"),
    ]);
    world.run(&model, &["-p", "go", "--session-id", "old"]).ok();
    let expected = [
        "plain",
        "a\nb\n[exit code 1]",
        "{\n  \"key\": [\n    1\n  ]\n}",
        "Error: the entry needs a newer strands",
        "Error: the entry is not a content block",
        "a\n[stderr]\nb\n[exit code 124]\nTimed out.",
        "{\n  \"output\": \"\",\n  \"error\": \"\",\n  \"exit_code\": 0,\n  \"rows\": 7\n}",
    ];
    assert_eq!(results(&model), expected);
}

#[test]
fn flags_adjust_offloading() {
    let check = |args: &[&str], truncated: bool, retrievable: bool| {
        let model = Server::scripted([shell("seq 2000"), say("done")]);
        World::new().run(&model, &[&["-p", "go"], args].concat()).ok();
        let has_tool = tool_names(&model.requests()[0]).contains(&"retrieve_context".to_owned());
        assert_eq!(
            (results(&model)[0].contains("[Truncated"), has_tool),
            (truncated, retrievable),
            "{args:?}"
        );
    };
    check(&[], true, true);
    check(&["--no-eviction"], false, true);
    check(&["-e", "3000"], false, true);
    check(&["--no-eviction", "--eviction-limit", "100"], true, true);
    check(&["-e", "100", "--no-eviction"], false, true);
    check(&["--context-manager", "agentic"], false, true);
    check(&["--context-manager", "off"], false, false);
    check(&["--context-manager", "off", "-e", "100"], true, true);
    check(&["--set", "contextManager.stash=false"], true, false);
    check(&["--set", "contextManager.stash.retrievalTool=false"], true, false);
    check(&["--set", r#"contextManager.strategies=["largeToolOffloading"]"#], false, true);
}

#[test]
fn flags_adjust_summarizing() {
    let check = |args: &[&str], summaries: usize, results_left: usize| {
        let model = three_commands();
        World::new().run(&model, &[&["-p", "go", "--builtin-tools", "shell"], args].concat()).ok();
        let count = model.requests().iter().filter(|request| is_summary(request)).count();
        assert_eq!((count, results(&model).len()), (summaries, results_left), "{args:?}");
    };
    check(&["--summarize"], 0, 3);
    check(&["--summarize-threshold", "3200"], 1, 2);
    check(&["--summarize-threshold", "3200", "--summarize-keep", "2", "--context-manager", "off"], 1, 1);
    check(&["--summarize-threshold", "3200", "--no-summarize"], 0, 3);
    check(&["--no-summarize", "--summarize-threshold", "3200"], 1, 2);
}

#[test]
fn a_providers_overflow_is_cured_by_a_summary() {
    let overflow =
        Response::json(400, &json!({"error": {"code": "context_length_exceeded", "message": "too long"}}));
    let read = || call("read", json!({"path": "none"}));
    let model = Server::scripted([read(), read(), read(), overflow, say("NOTES"), say("done")]);
    let ran = World::new().run(&model, &["-p", "go"]).ok();
    assert!(ran.stdout == "done\n" && ran.stderr.contains("note: summarizing 2 older messages"), "{ran:?}");
    assert!(texts(&model.requests()[5], "user").concat().contains("[Summarized: 2 earlier messages"));
}

#[test]
fn a_bad_setting_is_named() {
    let (world, model) = (World::new(), Server::scripted([]));
    let fails = |args: &[&str], cause: &str| {
        drop(world.run(&model, &[&["-p", "go"], args].concat()).failed_with(cause))
    };
    fails(&["--context-manager", "smart"], "contextManager: expected auto, agentic, off or an object");
    fails(&["--set", r#"contextManager.strategies=["x"]"#], "strategies[0]: unknown variant `x`");
    fails(&["--set", "contextManager.stash.tool=1"], "unknown field `tool`");
    fails(&["-e", "0"], "expected a whole number above 0");
}
