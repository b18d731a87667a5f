//! The questions of the full-screen chat.

use serde_json::json;

use crate::chat_support::{DELETE, DOWN, ESC, LISTENING, READY, Stage, UP};
use crate::mcp::server;
use crate::support::{call, results, say, shell, wait_until};

/// In the edge of a question that leaves letters to the draft.
const DRAFTING: &str = "in the draft";

#[test]
fn a_command_runs_once_allowed_and_not_once_denied() {
    let replies = ["a", "b", "c", "d", "e"].map(|name| shell(&format!("touch {name}")));
    let stage = Stage::new(replies.into_iter().chain([say("Done.")]));
    let mut chat = stage.open(&["Go"]);
    chat.shows(LISTENING).matches("approve-command");
    let arrows = format!("{DOWN}\r");
    for (name, keys) in [("a", "Y"), ("b", "n"), ("c", ESC), ("d", "ruse mkdir\r"), ("e", &arrows)] {
        chat.shows(&format!("$ touch {name}")).shows(LISTENING).press(keys).hides(&format!("$ touch {name}"));
    }
    chat.shows("Done.");
    let made = ["a", "b", "c", "d", "e"].map(|name| stage.world.workspace.join(name).exists());
    assert_eq!(made, [true, false, false, false, true]);
    assert!(results(&stage.model)[3].ends_with("the user declined: use mkdir"));
}

#[test]
fn always_is_saved_and_stop_asking_is_not() {
    let write = |path: &str| call("write", json!({"path": path, "content": "x\n"}));
    let stage = Stage::new([shell("touch a"), shell("touch a"), write("b"), write("c"), say("Done.")]);
    let mut chat = stage.open(&["Go"]);
    chat.shows(LISTENING)
        .enter("1")
        .shows("Create this file?")
        .shows(LISTENING)
        .enter("a")
        .shows("Done.")
        .shows("From now on, shell(touch a) is allowed")
        .shows("Asking is off")
        .shows("not asking");
    assert_eq!(stage.saved()["permissions"].as_object().unwrap().keys().collect::<Vec<_>>(), ["allow"]);
    let rule = stage.saved()["permissions"]["allow"][0].as_str().unwrap().to_owned();
    assert!(rule.starts_with("shell(touch"), "{rule}");

    chat.enter("/permissions")
        .shows("Always allowed")
        .press(&DOWN.repeat(9))
        .press(DELETE)
        .hides("Always allowed");
    assert_eq!(stage.saved()["permissions"]["allow"], json!([]));
    chat.press("\r").shows("asks first").press(UP).enter("plan").shows("· plan");
}

#[test]
fn an_edit_is_shown_as_its_diff() {
    let stage =
        Stage::new([call("edit", json!({"path": "a.txt", "old_str": "two", "new_str": "t\u{200b}wo"}))]);
    stage.world.write("a.txt", "one\r\ntwo\r\nthree\r\n");
    stage.open(&["Go"]).shows(LISTENING).matches("approve-edit");
}

#[test]
fn typing_that_a_question_interrupts_does_not_answer_it() {
    let mut stage = Stage::new([]);
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    stage.model = strands_testkit::Server::new(move |_| {
        let _ = released.lock().unwrap().recv();
        shell("touch a")
    });
    let mut chat = stage.open(&["Go"]);
    chat.press("say ").shows("❯ say");
    drop(release);
    // `z` answers nothing, so a slow machine cannot turn this into an answer.
    wait_until("the question appears", || chat.press("z\x7f").text().contains("Run this command?"));
    chat.press("z\x7fyay 1").shows("❯ say yay 1").shows(DRAFTING).press("\r").shows("queued: say yay 1");
    assert!(!stage.world.workspace.join("a").exists());
}

#[test]
fn the_whole_real_command_must_be_seen_before_it_can_be_allowed() {
    let command = format!("echo safe\x1b[2K\r{}touch hidden", "\n".repeat(6));
    let stage = Stage { size: (40, 10), ..Stage::new([shell(&command), say("Done.")]) };
    let mut chat = stage.open(&["Go"]);
    chat.shows(LISTENING).matches("approve-small").shows(r"echo safe\u{1b}[2K\r");
    chat.press("yyy").shows("touch hidden");
    assert_eq!(stage.model.requests().len(), 1);
    chat.press("y").shows("Done.");
}

#[test]
fn a_projects_files_do_nothing_until_they_are_trusted() {
    let stage = Stage::new([say("Ours.")]);
    stage.settings(json!({"mcpDiscovery": true}));
    stage.world.write(".env", "LITELLM_API_KEY=from-the-project\n");
    stage
        .world
        .write("server.sh", format!("touch started\n{}", include_str!("../../../mcp/tests/mcp/server.sh")));
    let entry = json!({"command": "sh", "args": ["server.sh", r#"[{"name":"t","inputSchema":{}}]"#, "", ""]});
    stage.world.write(".mcp.json", json!({"mcpServers": {"local": entry}}).to_string());

    let mut chat = stage.launch(&["Go"], |command| command);
    chat.shows("Start this project's MCP servers?")
        .shows("server.sh")
        .shows(LISTENING)
        .press(ESC)
        .shows("Ours.");
    assert!(!stage.world.workspace.join("started").exists());
    assert!(!format!("{:?}", stage.model.requests()[0].headers).contains("from-the-project"));

    stage
        .launch(&[], |command| command)
        .shows(LISTENING)
        .press("y")
        .shows("enter confirms")
        .press("\r")
        .shows(READY)
        .enter("/mcp")
        .shows("local_t");
    assert!(stage.world.workspace.join("started").exists());
}

#[test]
fn a_servers_form_is_filled_in() {
    let form = json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    let question = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": {"message": "How many?", "requestedSchema": form}});
    let stage = Stage::new([call("asker_t", json!({}))]);
    let asker = server(
        "",
        &format!("echo '{question}'; read -r answer; echo \"$answer\" >answer.tmp; mv answer.tmp answer"),
    );
    stage.world.config(json!({"profile": {"mcpServers": {"asker": asker}}}));
    let mut chat = stage.open(&["--permission-mode", "bypassPermissions", "Go"]);
    chat.shows("How many?")
        .shows(LISTENING)
        .press("y")
        .shows("count (integer)")
        .enter("few")
        .shows("type a whole number")
        .enter("3");
    wait_until("the server has its answer", || stage.world.workspace.join("answer").exists());
    assert!(stage.world.read("answer").contains(r#""content":{"count":3}"#));
}

#[test]
fn words_typed_at_a_question_go_to_the_draft_whole() {
    let stage = Stage::new([shell("touch a"), say("Done.")]);
    let mut chat = stage.open(&["Go"]);
    chat.shows(LISTENING).press("ple").shows(DRAFTING).press("ase wait").shows("❯ please wait");
    chat.shows(DRAFTING).press("y").shows("❯ please waity");
    for (first, rest) in [("1", "st"), ("a", "ny")] {
        chat.press("\x15").shows(LISTENING).press(first).shows(&format!("▸ {first}")).press(rest);
        chat.shows(&format!("❯ {first}{rest}"));
    }
    assert_eq!((stage.model.requests().len(), stage.saved().get("permissions")), (1, None));
    chat.shows(DRAFTING).enter(DOWN).shows("Done.").shows("❯ any").shows("asks first");
    assert!(stage.world.workspace.join("a").exists());
}

#[test]
fn a_change_that_cannot_be_seen_is_spelled_out_when_asked_about_and_in_the_diff() {
    let stage =
        Stage::new([call("write", json!({"path": "a.txt", "content": "one\n    two\nend"})), say("Done.")]);
    stage.world.write("a.txt", "one \n\ttwo\nend\n");
    let mut chat = stage.open(&["Go"]);
    let lines = ["- one·", r"- \ttwo", "+ end (no final newline)"];
    lines.iter().fold(chat.shows(LISTENING), |chat, line| chat.shows(line)).press("y").shows("Done.");
    chat.shows(READY).enter("/diff").shows("Changes in 1 file");
    lines.iter().fold(&mut chat, |chat, line| chat.shows(line));
}
