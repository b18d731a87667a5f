//! The transcript of the full-screen chat.

use serde_json::json;
use strands_testkit::Response;
use vt100::Color;

use crate::chat_support::{DOWN, ESC, PAGE_UP, READY, Stage, UP, stalling, waiting_command};
use crate::support::{call, reply, say, shell, wait_until};

const MARKDOWN: &str = "## Plan\n\nSome **bold** text, `code`, and a [link](https://example.com/a) in a sentence that \
is long enough to wrap.\n\n1. first\n   - nested\n2. second\n\n> quoted\n\n```rust\nfn main() {}\n```\n\n\
| Name | Size |\n|---|--:|\n| 漢字 | 1 |\n| 🦀 crab | 200 |\n\n- [x] done\n- [ ] open\n";

fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("Paragraph {number}.\n\n")).collect()
}

#[test]
fn it_opens_on_a_welcome_and_the_composer() {
    let stage = Stage::new([]);
    stage.world.write(".git/HEAD", "ref: refs/heads/trunk\n");
    stage.open(&[]).matches("welcome");
}

#[test]
fn markdown_looks_the_same_whole_streamed_and_resumed() {
    let pieces =
        MARKDOWN.chars().map(|piece| json!({"choices": [{"index": 0, "delta": {"content": piece}}]}));
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    for response in [say(MARKDOWN), Response::sse(pieces.chain([end])).in_chunks_of(50)] {
        let stage = Stage { size: (70, 38), ..Stage::new([response]) };
        let mut chat = stage.open(&["Show me"]);
        chat.shows("15 tokens").matches("markdown");
        assert!(chat.cell("bold").bold());
        wait_until("the code is coloured", || chat.cell("fn main").fgcolor() != Color::Default);
        let shown = chat.text();
        assert_eq!(chat.press("\x04").status(), Some(0));
        chat.expect("To resume: strands --session-id ");

        stage.open(&["--continue"]).shows(shown.split("\n\n   ").next().unwrap()).shows("○ open");
    }
}

#[test]
fn calls_show_their_diffs_output_and_todos() {
    let todos = json!([{"content": "Fix it", "status": "completed"}, {"content": "Test it", "activeForm": "Testing it", "status": "in_progress"}]);
    let replies = [
        call("todo_write", json!({"todos": todos})),
        call("read", json!({"path": "a.txt"})),
        call("edit", json!({"path": "a.txt", "old_str": "two", "new_str": "two and a half"})),
        call("write", json!({"path": "b.txt", "content": "new\nfile\n"})),
        shell(r"seq 8; printf '10%%\r\033[31m100%%\033[0m\n'; exit 3"),
        call("read", json!({"path": "missing"})),
        reply(json!({"reasoning_content": "That will do.", "content": "Done."}), "stop"),
    ];
    let stage = Stage { size: (80, 48), ..Stage::new(replies) };
    stage.world.write("a.txt", "one\ntwo\nthree\n");
    let mut chat = stage.open_freely();
    chat.enter("Go").shows("Done.").shows(READY).matches("calls");
    assert_ne!(chat.cell("2 + two").bgcolor(), chat.cell("2 - two").bgcolor());

    chat.click("4 earlier lines").shows("│ 1\n").hides("earlier lines");
    chat.click("│ 1").shows("4 earlier lines").press("\x0f").hides("earlier lines").shows("three");
    chat.enter("/todos").shows("│ ▸ Testing it");
}

#[test]
fn a_running_command_shows_its_output_and_a_subagent_its_steps() {
    let stage = Stage::new([shell(waiting_command()), say("Over.")]);
    stage
        .open_freely()
        .enter("Go")
        .shows("│ begun")
        .shows("Running shell")
        .shows(" · 1s")
        .press(ESC)
        .shows("Interrupted.");

    let mut stage = Stage::new([]);
    stage.model = strands_testkit::Server::new(|request| {
        let body = String::from_utf8_lossy(&request.body);
        match ["Found it", "Started background task", "Delegate now", "begun\\\\n"]
            .map(|text| body.contains(text))
        {
            [true, ..] => say("All in."),
            [_, true, ..] => say("Waiting."),
            [_, _, true, _] => call("subagent", json!({"task": "Look around"})),
            [.., true] => say("Found it"),
            _ => shell(waiting_command()),
        }
    });
    let mut chat = stage.open_freely();
    chat.enter("Delegate now")
        .shows("Waiting.")
        .shows(READY)
        .shows("subagent Look around · 1 call")
        .shows("│ ● shell echo begun");
    chat.enter("/agents").shows("subagent of agent-1").press(ESC);
    chat.enter("/tasks")
        .shows("Wait for completion")
        .shows("working")
        .press(ESC)
        .hides("Wait for completion");
    stage.world.write("go", "");
    chat.shows("│ Found it").shows("All in.");
}

#[test]
fn a_wait_for_a_rate_limit_counts_down_and_a_failure_says_why() {
    let limited =
        Response::json(429, &json!({"error": {"message": "slow down"}})).header("retry-after", "50");
    let stage = Stage::new([limited, Response::json(401, &json!({"error": {"message": "bad key"}}))]);
    let mut chat = stage.open(&["Go"]);
    chat.shows("Retrying in 4").shows("slow down").press(ESC).shows("Interrupted.");
    chat.enter("Again").shows("bad key").shows("● failed");
}

#[test]
fn a_reply_that_is_cut_and_retried_is_shown_once() {
    let stage = Stage::new([stalling("Half a rep").then_cut(), say("The whole reply.")]);
    stage.open(&["Go"]).shows("The whole reply.").hides("Half a rep");
}

#[test]
fn the_view_scrolls_and_stays_put_and_search_finds_what_is_hidden() {
    let stage = Stage::new([shell("echo need''le; seq 20"), say(&numbered(40)), say("Latest.")]);
    let mut chat = stage.open_freely();
    chat.enter("Go").shows("Paragraph 40.").shows(READY);
    chat.press(PAGE_UP).shows("Paragraph 30.").shows("more below").hides("Paragraph 40.");
    chat.press("\x1b[1;5H")
        .shows("❯ Go")
        .press(&"\x1b[<65;5;5M".repeat(10))
        .hides("❯ Go")
        .shows("Paragraph 10.");
    chat.press("\x1b[1;5F").shows("Paragraph 40.").hides("more below");

    chat.press("\x06paragraph 1").shows("Paragraph 19.").press(&UP.repeat(10)).shows("Paragraph 1.");
    chat.press("\x15needle").shows("│ needle");
    assert!(chat.cell("needle").inverse());
    chat.press("x").shows("no match").press(ESC).enter("More").shows("Latest.");
}

#[test]
fn a_drag_copies_text_without_gutters_or_wrapping() {
    let stage = Stage {
        size: (40, 20),
        ..Stage::new([say("Run this, which is longer than one row of the screen:\n\n```\nif x:\n    y\n```")])
    };
    let mut chat = stage.open(&["Go"]);
    let (from, (row, _)) = (chat.shows("15 tokens").find("Run this"), chat.find("    y"));
    // "Run this, which is longer than one row of the screen:\n\nif x:\n    y"
    let copied = "UnVuIHRoaXMsIHdoaWNoIGlzIGxvbmdlciB0aGFuIG9uZSByb3cgb2YgdGhlIHNjcmVlbjoKCmlmIHg6CiAgICB5";
    chat.drag(from, (row, 39)).expect(&format!("\x1b]52;c;{copied}\x07")).shows("Copied 66 characters");
    chat.press("\x18").shows("Copied 74 characters");
}

#[test]
fn any_size_works_and_resizing_reflows_a_reply_as_it_streams() {
    let stage =
        Stage { size: (40, 10), ..Stage::new([stalling(&format!("{}\n\n{}", "漢".repeat(30), MARKDOWN))]) };
    let mut chat = stage.open(&[]);
    chat.matches("small").enter(&"漢".repeat(300)).shows("○ open").press("/").expect("\x1b[2J");
    for (columns, rows) in [(2, 2), (7, 3), (12, 30), (200, 5), (41, 11)] {
        chat.resize(columns, rows);
        chat.expect("\x1b[2J");
    }
    chat.resize(100, 50);
    chat.shows(&format!("● {}\n", "漢".repeat(30))).shows("long enough to\n   wrap.");
    chat.resize(41, 60);
    chat.shows(&format!("● {}\n   {}\n", "漢".repeat(18), "漢".repeat(12)));
}

#[test]
fn a_table_wraps_its_cells_and_then_becomes_a_list() {
    let table = "| Option | Meaning | Default |\n|---|---|---|\n| `--depth` | How many levels of directories are searched | unlimited |\n| `--hidden` | Whether dot files count | no |\n";
    let stage = Stage { size: (50, 22), ..Stage::new([say(table)]) };
    let mut chat = stage.open(&["Go"]);
    chat.shows("15 tokens").matches("table").resize(30, 22);
    chat.shows("Option: --hidden\n   Meaning: Whether dot files\n");
}

#[test]
fn native_scrollback_keeps_each_line_once_and_after_the_exit() {
    let stage = Stage::new([shell("echo out"), say(&numbered(30))]);
    stage.settings(json!({"nativeScrollback": true}));
    let mut chat = stage.open_freely();
    chat.enter("Go").shows("Paragraph 30.").shows(READY).matches("native");
    assert!(!chat.screen().alternate_screen() && !chat.output().contains("\x1b[?1000h"));
    assert_eq!(chat.press("\x04").status(), Some(0));
    chat.shows("To resume").hides("Ask anything");

    let (mut screen, mut lines) = (chat.screen(), chat.text().lines().map(String::from).collect::<Vec<_>>());
    for back in 1.. {
        screen.set_scrollback(back);
        if screen.scrollback() < back {
            break;
        }
        lines.insert(0, screen.rows(0, 80).next().unwrap());
    }
    let paragraphs: Vec<_> = lines
        .iter()
        .filter_map(|line| line.trim_end().split_once("Paragraph "))
        .map(|(_, rest)| rest)
        .collect();
    assert_eq!(paragraphs, (1..=30).map(|number| format!("{number}.")).collect::<Vec<_>>());
    assert_eq!(lines.iter().filter(|line| line.contains("shell echo out")).count(), 1);
}

#[test]
fn native_scrollback_is_redrawn_without_an_erase_that_tmux_would_save() {
    let stage = Stage::new([say("Hello.")]);
    stage.settings(json!({"nativeScrollback": true}));
    let mut chat = stage.open(&["Go"]);
    chat.expect("15 tokens").expect("\x1b[?2026l").resize(50, 24);
    chat.press("x").shows("│ ❯ x");
    assert_eq!(chat.output().matches("15 tokens").count(), 1);
    chat.press("\x0c").expect("15 tokens");
    assert!(["\x1b[H\x1b[J", "\x1b[2J"].iter().all(|erase| !chat.output().contains(erase)));
}

#[test]
fn a_resumed_conversation_shows_its_diffs_and_interruptions() {
    let edit = |old: &str| call("edit", json!({"path": "a.txt", "old_str": old, "new_str": "slow"}));
    let write = call("write", json!({"path": "a.txt", "content": "one\nquick\n"}));
    let mut stage = Stage::new([write, edit("quick"), edit("absent"), stalling("Half a"), say("Whole.")]);
    stage.size = (80, 36);
    let mut chat = stage.open_freely();
    chat.enter("First").shows("Half a").press(ESC).shows("Interrupted.").enter("Second").shows("Whole.");
    assert_eq!(chat.shows(READY).press("\x04").status(), Some(0));
    stage.open(&["--continue"]).matches("resumed");
}

#[test]
fn help_on_a_small_screen_explains_the_chosen_line_below() {
    let mut stage = Stage::new([]);
    stage.size = (40, 10);
    stage
        .launch(&[], |command| command)
        .shows(READY)
        .enter("/help")
        .shows("Controls")
        .press(DOWN)
        .matches("help-small");
}
