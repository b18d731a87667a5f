//! Writing in the full-screen chat.

use crate::chat_support::{DOWN, ESC, READY, Stage, UP, stalling, waiting_command};
use crate::support::{say, shell};

#[test]
fn a_draft_has_lines_and_the_usual_editing_keys() {
    let stage = Stage::new([say("Ok.")]);
    let mut chat = stage.open(&[]);
    // Three ways to a new line, then: kill a word, go up, to the start, type, and undo the last word.
    chat.press("one\ntwo\\\rthree\x1b[13;2u漢🦀 four five\x17").press(UP).press("\x01> oops\x1f");
    chat.shows("│ ❯ one").shows("│   > three").shows("│   漢🦀 four").hides("oops");
    let (row, column) = chat.find("three");
    crate::support::wait_until("the cursor is there", || chat.screen().cursor_position() == (row, column));
    chat.press(DOWN).enter("\x7f");
    stage.was_asked(1, "one\ntwo\n> three\n🦀 four");
}

#[test]
fn earlier_prompts_come_back_in_this_run_and_the_next() {
    let stage = Stage::new([say("A."), say("B."), say("C.")]);
    let mut chat = stage.open(&[]);
    chat.enter("apples").shows("A.").enter("pears").shows("B.");
    chat.press("draft")
        .press(UP)
        .shows("│ ❯ pears")
        .press(UP)
        .shows("│ ❯ apples")
        .press(&DOWN.repeat(2))
        .shows("│ ❯ draft");
    chat.enter("\x15/apikey sk-typed-by-mistake").shows("takes only");
    assert_eq!(chat.press("\x04").status(), Some(0));

    let mut chat = stage.open(&[]);
    // The suggestions for the draft that is replaced go with it.
    chat.press("/permissions")
        .shows("▸ /permissions")
        .press("\x12")
        .shows("▸ pears")
        .hides("sk-typed")
        .press("app")
        .hides("pears")
        .press("\r\r");
    stage.was_asked(3, "apples");
}

#[test]
fn a_paste_of_a_megabyte_is_folded_and_sent_whole() {
    let stage = Stage::new([say("Got it.")]);
    stage.world.config(r#"{"models": {"litellm/test": {"contextWindow": 2000000}}}"#);
    let text = "0123456789 漢 0123456789 0123456789 012345678 /x\r".repeat(21_000);
    let mut chat = stage.open(&[]);
    chat.paste(&text).shows("[Paste 1: 21000 lines]").press("\x7f").shows("Ask anything");
    chat.press("See ").paste(&text).paste("a\rb").shows("See [Paste 2: 21000 lines]a").press("\r");
    chat.shows("Got it.").shows("more lines");
    assert!(stage.prompts(1)[0].starts_with(&format!("See {}a\nb", text.replace('\r', "\n"))));
}

#[test]
fn a_burst_of_keys_is_read_to_its_end() {
    let stage = Stage::new([say("Ok.")]);
    let text = "word ".repeat(700) + "end";
    stage.open(&[]).enter(&text).shows("Ok.");
    stage.was_asked(1, &text);
}

#[test]
fn files_are_completed_without_the_ignored_and_a_dropped_image_is_attached() {
    let stage = Stage::new([say("Ok.")]);
    for path in ["src/parser.rs", "target/parser.rs", "my notes.md"] {
        stage.world.write(path, "the text");
    }
    stage.world.write(".gitignore", "target\n");
    stage.world.write("a shot.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    let mut chat = stage.open(&[]);
    chat.press("Read @prs")
        .shows("▸ src/parser.rs")
        .hides("target/")
        .press("\t@my")
        .shows("▸ my notes.md")
        .press("\r");
    chat.shows("Read @src/parser.rs @\"my notes.md\"");
    chat.paste(&format!("{}/a\\ shot.gif ", stage.world.workspace.display())).press("\r").shows("Ok.");
    let request = String::from_utf8(stage.model.requests()[0].body.clone()).unwrap();
    assert!(request.contains("the text") && request.contains("data:image/gif;base64,"), "{request}");
}

#[test]
fn the_users_editor_gets_the_draft_and_the_terminal() {
    let stage = Stage::new([say("Ok.")]);
    stage.world.write("editor", "echo editing; read word; [ $word != fail ] && echo \" $word\" >>\"$1\"");
    let mut chat = stage.launch(&[], |command| command.env("EDITOR", "sh editor"));
    chat.shows(READY)
        .press("draft\x07")
        .shows("editing")
        .enter("fail")
        .shows("cannot edit with `sh editor`")
        .shows("│ ❯ draft");
    chat.press("\x07").shows("editing").enter("grown").shows("│ ❯ draft grown").press("\r");
    stage.was_asked(1, "draft grown");
}

#[test]
fn during_a_turn_enter_queues_and_alt_enter_steers() {
    let stage = Stage::new([shell(waiting_command()), say("Steered."), say("Next.")]);
    let mut chat = stage.open_freely();
    chat.enter("Go").shows("│ begun").enter("latr").shows("queued: latr");
    chat.press(UP).hides("queued:").enter("\x7fer").press("now\x1b\r").press("a draft").matches("busy");
    stage.world.write("go", "");
    chat.shows("Next.").hides("queued:").hides("steering:").shows("│ ❯ a draft");
    stage.was_asked(2, "now");
    stage.was_asked(3, "later");
}

#[test]
fn escape_and_ctrl_c_interrupt_and_keep_the_draft() {
    let stage = Stage::new([stalling("First half"), stalling("Second half")]);
    let mut chat = stage.open(&["Go"]);
    chat.shows("First half").press("kept").shows("❯ kept").press("\x1b").shows("Interrupted.").shows(READY);
    chat.press("\r").shows("Second half").press("too\x03").shows(READY).shows("│ ❯ too").shows("First half");
    chat.press("\x03").shows("Ask anything");
    assert_eq!(chat.press("\x03").status(), Some(130));
}

#[test]
fn a_bang_runs_a_command_without_the_model() {
    let stage = Stage::new([]);
    let mut chat = stage.open(&[]);
    chat.press("!seq 7; exit 2")
        .shows("╭─ shell")
        .press("\r")
        .shows("exit 2 · exit 2")
        .shows("│ 1\n")
        .shows("│ 7\n");
    chat.enter(&format!("!{}", waiting_command()))
        .shows("│ begun")
        .press("\x03")
        .shows("Interrupted.")
        .shows(READY);
    assert!(stage.model.requests().is_empty());
}

#[test]
fn a_double_escape_stops_one_turn() {
    let stage = Stage::new([stalling("First half"), stalling("Second half")]);
    let mut chat = stage.open(&["Go"]);
    chat.shows("First half").enter("next").shows("queued: next").press(ESC);
    std::thread::sleep(std::time::Duration::from_millis(150));
    chat.press(ESC).shows("Second half").enter("later").shows("queued: later").shows("Writing");
    assert_eq!(chat.text().matches("Interrupted.").count(), 1);
}

#[test]
fn a_mistyped_command_stays_and_a_long_draft_is_recalled() {
    let stage = Stage::new([say("Ok.")]);
    let text = "0123456789\n".repeat(3_000);
    let mut chat = stage.open(&[]);
    chat.press("/reviw ").paste(&text).press("\r").shows("no command /reviw").shows("│ ❯ /reviw [Paste 1");
    chat.press("\x01see \x03").shows("Ask anything").press(UP).shows("│ ❯ [Paste 2").press("\r").shows("Ok.");
    assert!(stage.prompts(1)[0].starts_with(&format!("see /reviw {}", text.trim_end())));
}

#[test]
#[cfg(target_os = "linux")]
fn ctrl_v_attaches_the_image_on_the_clipboard() {
    use std::os::unix::fs::PermissionsExt;
    const GIF: &[u8] = b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let stage = Stage::new([say("A dot.")]);
    let bin = stage.world.root.join("bin");
    let mut chat = stage.launch(&[], |command| command.env("PATH", &bin));
    chat.shows(READY).press("\x16").shows("needs `xclip`");
    stage.world.write(bin.join("xclip"), "#!/bin/sh\nexec /bin/cat clipboard\n");
    std::fs::set_permissions(bin.join("xclip"), PermissionsExt::from_mode(0o755)).unwrap();
    chat.press("\x16").shows("no image on the clipboard");
    stage.world.write("clipboard", GIF);
    chat.press("\x16")
        .shows("❯ [Image 1]")
        .press("\x7f\x16")
        .shows("❯ [Image 2]")
        .enter(" is what?")
        .shows("A dot.");
    chat.shows("+ gif image");
    assert_eq!(stage.model.requests()[0].json().to_string().matches("data:image/gif;base64,").count(), 1);
}
