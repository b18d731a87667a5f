//! Slash commands and their panels in the full-screen chat.

use serde_json::json;
use strands_testkit::{Response, Server};
use vt100::Color;

use crate::chat_support::{DELETE, DOWN, ESC, READY, Stage, UP, stalling, waiting_command};
use crate::support::{call, say, wait_until};

#[test]
fn commands_and_their_arguments_are_completed() {
    let stage = Stage::new([]);
    let mut chat = stage.open(&[]);
    chat.press("/c").matches("completion").press("ac\t").shows("/cache [on|off]").shows("▸ on");
    chat.press(DOWN).press("\r").shows("❯ /cache off").press("\r").shows("Caching      off");
    chat.enter("/renam").shows("/rename <name>").enter("Ada").shows("now called Ada");
    chat.enter("/nonsense").shows("there is no command /nonsense").shows("│ ❯ /nonsense");
    assert_eq!(chat.enter("\x15/q").status(), Some(0));
}

#[test]
fn each_command_answers() {
    let stage = Stage::new([say("Hello.")]);
    stage.world.write("src/a.rs", "fn a() {}\n");
    let mut chat = stage.open(&["Hi"]);
    chat.shows("15 tokens");
    for (line, answer) in [
        ("/files", "a.rs"),
        ("/feat", "Eviction     on"),
        ("/eviction off", "Eviction     off"),
        ("/summarize off", "Summarizing  off"),
        ("/compact", "too short"),
        ("/approve", "not asking"),
        ("/plan", "· plan"),
        ("/todos", "The todo list is empty."),
        ("/diff", "changed no file"),
        ("/rewind 99", "/rewind lists the turns"),
        ("/settings frogTheme bogus", "there is no theme \"bogus\""),
        ("/settings frogTheme Classic", "Saved frogTheme: \"green\""),
        ("/skills", "There is no skill."),
        ("/session clear", "Deleted session"),
    ] {
        chat.enter(line).shows(answer).shows(READY);
    }
    chat.hides("Hello.").press("\x1b[Z").hides("· plan");
    for (line, answer) in
        [("/r src/a.rs", "│ 1  fn a() {}"), ("/tokens", "■ system"), ("/mcp", "No MCP server")]
    {
        chat.enter(line).shows(answer).press(ESC).shows("Ask anything");
    }
}

#[test]
fn help_is_searched_and_read() {
    let stage = Stage::new([]);
    let mut chat = stage.open(&[]);
    chat.press("?").shows("Controls").press("steer").matches("help").press(ESC);
    chat.enter("/help")
        .shows("Controls")
        .enter("subagent delegate")
        .shows("╭─ subagent")
        .press(ESC)
        .shows("╭─ Help");
}

#[test]
fn the_model_is_chosen_from_the_strip_and_a_key_is_never_shown_or_saved() {
    let mut stage = Stage::new([]);
    stage.model = Server::new(|request| match request.method.as_str() {
        "GET" => Response::json(200, &json!({"data": [{"id": "other"}, {"id": "test"}]})),
        _ => say("Hello."),
    });
    let mut chat = stage.open(&[]);
    chat.click("test ·").shows("▸ litellm/test").click("litellm/other").shows("· other ·").shows(READY);
    chat.enter("/effort").shows("▸ auto").press("\x1b[C\r").shows("off effort");
    chat.enter("/apikey")
        .shows("not set")
        .enter("litellm")
        .paste("sk-entered-by-hand\n")
        .shows("❯ ••••")
        .press("\r")
        .shows("is set");
    chat.enter("Hi sk-entered-by-hand").shows("Hello.");
    let request = stage.model.requests().pop().unwrap();
    assert_eq!(
        (request.header("authorization"), &request.json()["model"]),
        (Some("Bearer sk-entered-by-hand"), &json!("other"))
    );
    assert!(!stage.world.read(stage.world.home.join(".strands/cli/history.jsonl")).contains("sk-entered"));
}

#[test]
fn a_turn_is_diffed_and_rewound_with_two_escapes() {
    let stage = Stage::new([call("write", json!({"path": "a.txt", "content": "one\n2\n"})), say("Done.")]);
    stage.world.write("a.txt", "one\ntwo\n");
    let mut chat = stage.open_freely();
    chat.enter("Use digits")
        .shows("Done.")
        .enter("/diff")
        .shows("Changes in 1 file")
        .matches("diff")
        .press("q");
    chat.shows("Ask anything").press(ESC).press(ESC).shows("1. Use digits").press("\r");
    chat.shows("Rewound").hides("Done.").shows("│ ❯ Use digits");
    assert_eq!(stage.world.read("a.txt"), "one\ntwo\n");
}

#[test]
fn sessions_are_cleared_and_resumed_from_another_workspace() {
    let mut stage = Stage::new([say("About apples."), say("Go on.")]);
    let mut chat = stage.open(&["Apples?"]);
    chat.shows("About apples.").enter("/clear").shows("fresh conversation").hides("About apples.");
    assert_eq!(chat.press("\x04").status(), Some(0));

    stage.world.workspace = stage.world.root.join("workspace");
    let mut chat = stage.open(&[]);
    chat.enter("/sessions").shows("Apples?  ~/project").press("\r").shows("About apples.").shows("~/project");
    chat.enter("More").shows("Go on.");
    assert_eq!(stage.prompts(2).len(), 2);
}

#[test]
fn a_fork_is_a_second_conversation_to_switch_to() {
    let stage = Stage::new([say("Shared."), say("In the fork."), say("In the first.")]);
    let mut chat = stage.open(&["Hi"]);
    chat.shows("15 tokens").enter("/fork Explore").shows("In the fork.").shows("Shared.").shows(READY);
    chat.enter("/rename Scout").shows("Scout (2 agents)").enter("/agents").matches("agents");
    chat.press(UP).press("\r").hides("In the fork.").enter("Continue").shows("In the first.");
    assert_eq!(stage.prompts(3).len(), 2);
    assert_eq!(chat.press("\x04").status(), Some(0));
}

#[test]
fn a_task_is_cancelled_and_waiting_is_switched_in_the_panel() {
    let background = call("shell", json!({"command": waiting_command(), "_background_execution": true}));
    let stage = Stage::new([background, say("Started."), say("It was cancelled.")]);
    let mut chat = stage.open_freely();
    chat.enter("Go")
        .shows("Started.")
        .shows(READY)
        .enter("/tasks")
        .shows("working │")
        .press(DOWN)
        .press(DELETE);
    chat.shows("cancelled │").shows("has ended").press(ESC).hides("╭─ Tasks");

    let stage = Stage::new([]);
    stage
        .open(&[])
        .enter("/tasks")
        .shows("off │")
        .press("\r")
        .shows("Wait for completion: on")
        .shows(" on │");
}

#[test]
fn skills_and_memories_are_browsed() {
    let stage = Stage::new([]);
    stage
        .world
        .write(".agent/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up\n---\nBe neat.");
    stage.world.write(".agent/memory/tea.md", "The user drinks tea.\nGreen.");
    let mut command = stage.world.bare();
    command.env("LITELLM_BASE_URL", stage.model.url()).args(["--model", "litellm/test"]);
    let mut chat = crate::terminal::Terminal::sized(command, None, stage.size);
    chat.shows(READY).enter("/skills").shows("Tidies up").press("\r").shows("❯ $tidy").press("\x15");
    chat.enter("/memory").shows("drinks tea").press("\r").shows("Green.").press(ESC).press(DELETE);
    chat.shows("❯ /memory forget tea").press("\r").shows("Forgot tea");
}

#[test]
fn a_setting_is_saved_alone_and_a_broken_file_is_kept() {
    let stage = Stage::new([say("Hello.")]);
    let before = json!({"mine": {"url": "${URL}"}, "settings": {"animations": false, "telemetry": false}});
    stage.world.config(&before);
    let mut chat = stage.open(&["Hi"]);
    chat.shows("15 tokens").enter("/settings").shows("Spacing").enter("spacing").shows("❯ Hi\n ● Hello.");
    let mut after = before;
    after["settings"]["transcriptSpacing"] = "compact".into();
    assert_eq!(stage.saved(), after);

    chat.enter("\x15native");
    wait_until("the chat leaves the alternate screen", || !chat.screen().alternate_screen());
    stage.world.config("{broken");
    chat.shows("● Hello.").press("\r").shows("config.json");
    assert_eq!(stage.world.read(stage.world.home.join(".strands/cli/config.json")), "{broken");
}

#[test]
fn themes_are_previewed_applied_and_made() {
    let stage = Stage::new([]);
    let mut chat = stage.launch(&[], |command| command.env("COLORTERM", "truecolor"));
    let paper_becomes = |chat: &mut crate::terminal::Terminal, color| {
        wait_until("the background changes", || chat.cell("~/project").bgcolor() == color);
    };
    chat.shows(READY).enter("/settings").matches("settings").press("\r").click("Merlin");
    paper_becomes(&mut chat, Color::Rgb(0x17, 0x14, 0x2A));
    paper_becomes(chat.press(ESC), Color::Default);
    assert_eq!(stage.saved()["settings"].get("frogTheme"), None);

    chat.enter("\rcyb").shows("Cyborg │");
    assert_eq!(stage.saved()["settings"]["frogTheme"], "circuit");
    chat.enter("\rcustom").enter("background").enter("red").shows("not a colour").enter("#102030");
    paper_becomes(&mut chat, Color::Rgb(0x10, 0x20, 0x30));
    assert_eq!(stage.saved()["settings"]["customTheme"], json!({"dark": {"background": "#102030"}}));
    paper_becomes(chat.enter("\x15reset"), Color::Rgb(0x14, 0x17, 0x1A));
    paper_becomes(chat.enter("\x15variant"), Color::Rgb(0xFF, 0xFF, 0xFF));
}

#[test]
fn a_rewound_prompt_is_recalled_whole_if_there_is_a_draft() {
    let stage = Stage::new([say("One."), say("Two."), say("Three.")]);
    let long = "word ".repeat(60) + "end";
    let mut chat = stage.open(&[]);
    chat.enter(&long).shows("One.").enter("second").shows("Two.").shows(READY);
    chat.press("draft").press(ESC).press(ESC).shows("1. word").enter(DOWN);
    chat.shows("Up recalls").shows("│ ❯ draft").enter(UP).shows("Three.");
    stage.was_asked(3, &long);
}

#[test]
fn leaving_takes_a_second_press_while_a_task_or_another_agent_works() {
    let background = call("shell", json!({"command": waiting_command(), "_background_execution": true}));
    let stage = Stage::new([background, say("Started.")]);
    let mut chat = stage.open_freely();
    chat.enter("Go").shows("Started.").shows(READY).press("\x03").shows("exit and stop 1 background task");
    assert_eq!(chat.press("x\x7f\x03\x03").status(), Some(130));

    let stage = Stage::new([stalling("In the fork")]);
    let mut chat = stage.open(&[]);
    chat.enter("/fork Explore").shows("In the fork").enter("/agents").shows("╭─ Agents").enter(UP);
    chat.hides("In the fork").press("\x04").shows("exit and stop agent ");
    assert_eq!(chat.press("x\x7f\x04\x04").status(), Some(0));
}

#[test]
fn the_shell_sandboxs_diff_shows_all_that_an_apply_would_do() {
    let script =
        r"rm gone; chmod 755 tool; ln -s tool link; printf '\0' > data; echo agent > both; mkdir made";
    let stage = Stage::new([call("shell", json!({"command": script})), say("Done.")]);
    ["gone", "tool", "both"].iter().for_each(|path| stage.world.write(path, ""));
    let mut chat = stage.open(&["--sandbox", "shell", "--session", "off", "--permission-mode", "auto", "Go"]);
    chat.shows("Done.").shows("loses them").shows(READY);
    stage.world.write("both", "human\n");
    chat.enter("/diff");
    for title in [
        "both  conflict: changed on the host too  +1 -1",
        "data  new file 644  binary or too large to show",
        "gone  deleted",
        "link  new link  +1",
        "made  new directory 755",
        "tool  was file ",
        "now file 755",
    ] {
        chat.shows(title);
    }
    chat.press("q").shows("Ask anything").enter("/apply").shows("nothing was applied");
    chat.enter("/discard both").shows("Discarded").enter("/apply").shows("Applied the changes to 5 paths");
    assert_eq!([stage.world.read("both"), stage.world.read("data")], ["human\n", "\0"]);
}

#[test]
fn another_voice_service_forgets_the_model_and_the_voice_of_the_last() {
    let stage = Stage::new([]);
    let mut chat = stage.open(&[]);
    chat.enter("/settings voiceModel /Models/Whisper").shows(r#"Saved voiceModel: "/Models/Whisper""#);
    chat.enter("/settings voiceName 7").shows(r#"Saved voiceName: "7""#);
    chat.enter("/settings voiceService local").shows(r#"Saved voiceService: "local""#);
    let local = json!({"animations": false, "voiceModel": "/Models/Whisper", "voiceName": "7", "voiceService": "local"});
    assert_eq!(stage.saved()["settings"], local);
    chat.enter("/settings voiceService OpenAI").shows(r#"Saved voiceService: "openai""#);
    assert_eq!(stage.saved()["settings"], json!({"animations": false, "voiceService": "openai"}));

    chat.enter("/settings voiceName Marin").shows(r#"Saved voiceName: "Marin""#);
    chat.enter("/voice").shows("OpenAI Realtime").enter(&DOWN.repeat(5)).shows("Gemini Live");
    assert_eq!(stage.saved()["settings"], json!({"animations": false, "voiceService": "google"}));
}

#[test]
fn the_diff_names_changes_that_have_no_lines() {
    let script = "chmod 755 tool; rm gone link; ln -s tool link; touch made";
    let stage = Stage::new([call("shell", json!({"command": script})), say("Done.")]);
    [("tool", "true\n"), ("gone", ""), ("link", "tool")]
        .iter()
        .for_each(|(path, text)| stage.world.write(path, text));
    let mut chat = stage.open_freely();
    chat.enter("Go").shows("Done.").shows(READY).enter("/diff").shows("Changes in 4 files");
    chat.shows("gone  deleted").shows("now link").shows("made  new empty file").shows("now file 755");
}
