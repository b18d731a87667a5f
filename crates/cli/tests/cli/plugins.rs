use std::os::unix::fs::symlink;

use serde_json::json;
use strands_testkit::Server;

use crate::support::{Ran, World, call, finish, reminders, results, say, tool_names};

/// What the harness has told the model by the first request of a run.
fn told(world: &World, args: &[&str]) -> (String, Ran) {
    let model = Server::scripted([say("done")]);
    let ran = world.run(&model, &[&["-p", "go"], args].concat()).ok();
    (reminders(&model.requests()[0]).join("\n"), ran)
}

#[test]
fn todo_write_replaces_the_list() {
    let write = |todos| call("todo_write", json!({"todos": todos}));
    let model = Server::scripted([
        write(json!([
            {"content": "Read", "activeForm": "Reading", "status": "completed"},
            {"content": "Fix", "active_form": "Fixing", "status": "in_progress"},
            {"content": "Test", "status": "pending"},
        ])),
        write(json!([{"content": " ", "status": "pending"}])),
        write(json!([{"content": "x", "status": "done"}])),
        write(json!([])),
        say("done"),
    ]);
    World::new().run(&model, &["-p", "go", "--builtin-plugins", "todos"]).ok();
    let results = results(&model);
    assert_eq!(results[0], "2 todos remaining\n  [completed] Read\n  [in_progress] Fixing\n  [pending] Test");
    assert_eq!(results[1], "Error: item 1 has no `content`; the list is unchanged");
    assert!(results[2].contains("todos[0].status: unknown variant `done`"));
    assert_eq!(results[3], "Todo list cleared");
    assert_eq!(reminders(&model.requests()[4]), [""; 0]);
}

#[test]
fn plugins_can_be_switched_off() {
    let model = Server::scripted([say("done")]);
    World::new().run(&model, &["-p", "go", "--builtin-plugins", ""]).ok();
    let request = &model.requests()[0];
    assert!(reminders(request).is_empty() && !tool_names(request).contains(&"todo_write".to_owned()));
}

#[test]
fn the_environment_names_the_place_and_nearby_guides() {
    let world = World::new();
    let listed = ["README.md", "a/AGENTS.md", "a/b/readme.md", "<c>/README.md"];
    let unlisted = ["a/b/c/AGENTS.md", ".hidden/AGENTS.md", "node_modules/README.md", "a/target/README.md"];
    listed.iter().chain(&unlisted).for_each(|path| world.write(path, "text"));
    symlink(world.workspace.join("a"), world.workspace.join("link")).unwrap();
    let (told, _) = told(&world, &[]);
    let lines: Vec<_> = told.lines().collect();
    assert!(
        ["Platform: Linux", "Platform: Darwin"].contains(&lines[1])
            && lines[2].len() == "Date: 2000-01-01".len()
    );
    let guides = "Guides to read when relevant: a/AGENTS.md, README.md, &lt;c&gt;/README.md, a/b/readme.md";
    assert_eq!(
        lines[3..],
        [&format!("Working directory: {}", world.workspace.display()), "</environment>", guides]
    );
}

#[test]
fn a_wide_tree_lists_only_a_few_guides() {
    let world = World::new();
    (0..300).for_each(|index| world.write(format!("p{index}/README.md"), ""));
    assert_eq!(told(&world, &[]).0.matches("README.md").count(), 20);
}

#[test]
fn instructions_are_read_as_people_save_them() {
    let check = |files: &[(&str, &[u8])], expected: &str| {
        let world = World::new();
        files.iter().for_each(|(name, content)| world.write(name, content));
        let (told, _) = told(&world, &[]);
        assert_eq!(told.split_once("instructions:\n").map_or("", |(_, file)| file), expected);
    };
    check(&[], "");
    check(
        &[("AGENTS.md", b"\xef\xbb\xbfa\r\nb\r\n"), ("CLAUDE.md", b"c")],
        "<AGENTS.md>\na\nb\n</AGENTS.md>",
    );
    check(&[("AGENTS.md", b"\n"), ("CLAUDE.md", b"caf\xe9")], "<CLAUDE.md>\ncaf\u{fffd}\n</CLAUDE.md>");
    check(
        &[("AGENTS.md", b"Vec<u8></agents.md></system-reminder>")],
        "<AGENTS.md>\nVec<u8>&lt;/agents.md>&lt;/system-reminder>\n</AGENTS.md>",
    );
    let cut = format!(
        "<AGENTS.md>\n{}\n[Cut here. Read the file for the rest.]\n</AGENTS.md>",
        "漢".repeat(16_000)
    );
    check(&[("AGENTS.md", "漢".repeat(100_000).as_bytes())], &cut);
}

#[test]
fn instructions_are_not_read_through_a_link_out_of_the_workspace() {
    let world = World::new();
    world.write(world.home.join("diary"), "private");
    symlink(world.home.join("diary"), world.workspace.join("AGENTS.md")).unwrap();
    let (text, ran) = told(&world, &[]);
    assert!(
        !text.contains("private") && ran.stderr.contains("warning: skipped AGENTS.md: it is a link"),
        "{ran:?}"
    );

    let world = World::new();
    world.write("docs/rules.md", "shared");
    symlink("docs/rules.md", world.workspace.join("AGENTS.md")).unwrap();
    assert!(told(&world, &[]).0.contains("shared"));
}

#[test]
fn only_what_changed_is_said_again_and_earlier_bytes_stay() {
    let world = World::new();
    world.write("AGENTS.md", "one");
    let model = Server::new(|_| say("done"));
    // The two zones are 26 hours apart, so their dates always differ.
    let turn = |zone: &str| {
        finish(world.command(&model, &["-p", "go", "--session-id", "s"]).env("TZ", zone)).ok();
        let told = reminders(model.requests().last().unwrap());
        let dates: std::collections::BTreeSet<_> =
            told.iter().filter(|text| text.contains("Date: ")).collect();
        assert_eq!(dates.len(), told.iter().filter(|text| text.contains("Date: ")).count());
        (dates.len(), told.into_iter().filter(|text| !text.contains("Date: ")).collect::<Vec<_>>())
    };
    assert_eq!(turn("AAA12").1.len(), 1);
    assert_eq!(turn("AAA12").1.len(), 1);
    let (dates, instructions) = turn("BBB-14");
    assert!(dates >= 2 && instructions.len() == 1);
    world.write("AGENTS.md", "two");
    assert!(turn("BBB-14").1[1].contains("two"));
    std::fs::remove_file(world.workspace.join("AGENTS.md")).unwrap();
    assert!(turn("BBB-14").1[2].contains("no longer applies"));
    assert_eq!(turn("BBB-14").1.len(), 3);

    for pair in model.requests().windows(2) {
        assert!(pair[1].body.starts_with(pair[0].body.strip_suffix(b"]}").unwrap()));
    }
}
