//! Where features meet.

use std::process::Command;

use serde_json::json;
use strands_testkit::Server;

use crate::support::{World, call, finish, results, say, shell};

#[test]
fn a_utf_16_file_is_changed_as_text_and_stays_utf_16() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let world = World::new();
    ["a", "b"].iter().for_each(|name| world.write(name, utf16("\u{feff}size=b\r\n")));
    world.write("c", b"size=b\0");
    let edit = |path| call("edit", json!({"path": path, "old_str": "b", "new_str": "漢"}));
    let model = Server::scripted([
        edit("a"),
        call("write", json!({"path": "b", "content": "new\n"})),
        edit("c"),
        say("ok"),
    ]);
    world.run(&model, &["go"]).ok();
    let after = ["a", "b", "c"].map(|name| std::fs::read(world.workspace.join(name)).unwrap());
    assert_eq!(after, [utf16("\u{feff}size=漢\r\n"), utf16("\u{feff}new\r\n"), b"size=b\0".to_vec()]);
}

#[test]
fn file_tools_and_commands_share_tmpdir() {
    let write = |path| call("write", json!({"path": path, "content": "shared"}));
    let model =
        Server::scripted([write("$TMPDIR/t"), shell("cat $TMPDIR/t; ls"), write("${HOME}/t"), say("ok")]);
    World::new().run(&model, &["go"]).ok();
    assert_eq!(results(&model)[1], r#"{"output":"shared","error":"","exit_code":0}"#);
    assert!(results(&model)[2].contains("`${HOME}` is not expanded"));
}

#[test]
fn secrets_are_masked_in_skills_and_whichever_value_of_a_variable_wins() {
    let world = World::new();
    world.write(".agent/skills/s/SKILL.md", "---\nname: s\ndescription: d\n---\nUse winner-0123456789.");
    world.write("a.env", "API_TOKEN=loser-0123456789\nPRIVATE_KEY=\"-----BEGIN KEY-----\nYm9keS0wMTIzNDU2Nzg5YWJjZGVm==\n-----END KEY-----\"");
    world.write("copy", "loser-0123456789\n-----BEGIN KEY-----\nYm9keS0wMTIzNDU2Nzg5YWJjZGVm==\n");
    let model = Server::scripted([shell("cat copy; env"), say("ok")]);
    finish(world.command(&model, &["--env-file", "a.env", "-p", "/s"]).env("API_TOKEN", "winner-0123456789"))
        .ok();
    let sent = model.requests()[1].json().to_string();
    assert!(sent.contains("Use [secret:API_TOKEN]."), "{sent}");
    assert!(["winner-0", "loser-0", "Ym9keS0wMTIz"].iter().all(|secret| !sent.contains(secret)), "{sent}");
}

#[test]
fn a_deny_rule_in_another_agents_spelling_holds() {
    let (world, model) = (World::new(), Server::scripted([shell("rm q"), say("ok")]));
    world.config(json!({"permissions": {"deny": ["shell(rm:*)"]}}));
    world.write("q", "");
    world.run(&model, &["go"]).ok();
    assert!(world.workspace.join("q").exists());
}

#[test]
fn what_a_hook_changes_in_a_turn_without_tools_is_rewound() {
    let world = World::new();
    world.config(json!({"hooks": {"turnEnd": [{"command": "echo changed > a"}]}}));
    world.write("a", "first");
    world.run(&Server::scripted([say("ok")]), &["go"]).ok();
    assert_eq!(world.read("a"), "changed\n");
    finish(world.bare().arg("rewind")).ok();
    assert_eq!(world.read("a"), "first");
}

#[test]
fn huskys_scripts_are_protected_and_memories_only_while_git_ignores_them() {
    let world = World::new();
    let git = |args: &[&str]| Command::new("git").args(args).current_dir(&world.workspace).status();
    if git(&["init", "-q"]).is_err() {
        return;
    }
    git(&["config", "core.hooksPath", ".husky/_"]).unwrap();
    [".husky/pre-commit", ".husky/_/pre-commit", ".agent/memory/a.md"]
        .iter()
        .for_each(|path| world.write(path, ""));
    let attempt = || {
        let model =
            Server::scripted([shell("echo x >> .husky/pre-commit; echo x >> .agent/memory/a.md"), say("ok")]);
        world.run(&model, &["--memory", "on", "go"]).ok();
        [".husky/pre-commit", ".agent/memory/a.md"].map(|path| world.read(path))
    };
    assert_eq!(attempt(), ["", "x\n"]);
    world.write(".agent/memory/.gitignore", "*\n");
    std::fs::remove_dir_all(world.home.join(".strands")).unwrap();
    assert_eq!(attempt(), ["", "x\n"]);
}
