//! What the full-screen chat does to the terminal, and lets others do to it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;
use strands_harness::config::Profile;
use strands_harness::{Host, Setup};
use strands_testkit::Response;
use strands_tui::{VoiceBackend, VoiceControl, VoiceReport};
use tokio::sync::mpsc::UnboundedReceiver;
use vt100::{Color, MouseProtocolMode};

use crate::chat_support::{READY, Stage, stalling, waiting_command};
use crate::support::{call, say, shell};
use crate::terminal::Terminal;

#[track_caller]
fn ends_restored(chat: &mut Terminal, status: i32) {
    assert_eq!(chat.status(), Some(status));
    chat.expect("\x1b[<u").expect("\x1b[?1049l");
    let screen = chat.screen();
    let modes = [screen.alternate_screen(), screen.bracketed_paste(), screen.hide_cursor()];
    assert_eq!((modes, screen.mouse_protocol_mode()), ([false; 3], MouseProtocolMode::None));
}

#[test]
fn the_terminal_is_restored_however_the_chat_ends() {
    for (signal, status) in [(Signal::TERM, 143), (Signal::HUP, 129), (Signal::INT, 130)] {
        let stage = Stage::new([stalling("Half")]);
        let mut chat = stage.open(&["Go"]);
        chat.shows("Half").signal(signal);
        ends_restored(&mut chat, status);
        stage.open(&["--continue"]).shows("● Half");
    }
    let stage = Stage::new([]);
    ends_restored(stage.open(&[]).press("\x04"), 0);
    ends_restored(stage.open(&[]).enter("/exit"), 0);
}

struct Deaf;

#[strands_core::async_trait]
impl VoiceBackend for Deaf {
    fn voices(&self, _: &Setup) -> Vec<String> {
        Vec::new()
    }

    async fn listen(
        &self,
        _: Setup,
        _: bool,
        _: UnboundedReceiver<VoiceControl>,
        _: VoiceReport,
    ) -> strands_harness::Result<()> {
        Ok(())
    }
}

#[test]
fn a_panic_restores_the_terminal_before_its_message() {
    const HOME: &str = "HOME_OF_THE_CHAT_THAT_PANICS";
    // Nothing makes the real program panic, so this test runs itself on a terminal, as a chat that does.
    if let Some(home) = std::env::var_os(HOME).map(PathBuf::from) {
        let (workspace, temp_dir, executable) = (home.clone(), home.clone(), PathBuf::new());
        let host =
            Host { workspace, home, temp_dir, executable, env: Default::default(), opaque_env: Vec::new() };
        let (config, options, parts) = Default::default();
        let setup =
            Setup { host, config, profile: Profile::from_json(&json!({})).unwrap().0, options, parts };
        let chat = strands_tui::run(setup, None, tokio::sync::mpsc::unbounded_channel().1, Arc::new(Deaf));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            tokio::select!(biased; _ = chat => {}, () = async {} => panic!("the reason"))
        });
        return;
    }
    let stage = Stage::new([]);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(HOME, &stage.world.home).args(["--nocapture", "a_panic_restores_the_terminal"]);
    let mut chat = Terminal::start(command, None);
    ends_restored(chat.expect("Ask anything"), 101);
    chat.expect("the reason");
}

#[test]
fn ctrl_z_hands_the_terminal_back_until_fg() {
    let stage = Stage::new([]);
    let strands = stage.world.command(&stage.model, &[]);
    let mut shell = Command::new("sh");
    shell
        .args(["-mc", r#""$@"; echo suspended; read -r line; fg"#, "sh"])
        .arg(strands.get_program())
        .args(strands.get_args());
    shell
        .current_dir(&stage.world.workspace)
        .env_clear()
        .envs(strands.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut chat = Terminal::start(shell, None);
    chat.shows(READY).press("draft\x1a").shows("suspended");
    assert!(!chat.screen().alternate_screen());
    chat.enter("").shows("│ ❯ draft").press("\x15\x04");
    ends_restored(&mut chat, 0);
}

#[test]
fn an_error_at_the_start_is_printed_on_the_usual_screen() {
    let stage = Stage::new([]);
    let mut chat = stage.launch(&["--mcp-config", "absent.json"], |command| command);
    ends_restored(&mut chat, 1);
    chat.shows("error: ").shows("absent.json");
}

#[test]
fn no_escape_sequence_of_a_model_a_tool_or_a_file_name_reaches_the_terminal() {
    let delta = |text: &str| json!({"choices": [{"index": 0, "delta": {"content": text}}]});
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]});
    let pieces = ["a\x1b", "]52;c;ZXZpbA==\x07 &#27;]0;title&#7; \u{9b}2J `\x1b", "[5m` end"];
    for native in [false, true] {
        let stage = Stage::new([
            shell(r"printf '\033]52;c;ZXZpbA==\007\033[5m'"),
            call("write", json!({"path": "\x1b]0;title\x07.txt", "content": "\x1b[5m\n"})),
            Response::sse(pieces.map(delta).into_iter().chain([end.clone()])),
        ]);
        stage.settings(json!({"nativeScrollback": native}));
        let mut chat = stage.open_freely();
        chat.enter("Go").shows(" end").shows(READY).press("\x0f@title").shows("▸ ]0;title.txt");
        let output = chat.output();
        assert!(
            ["\x1b]", "\x07", "\x1b[5m", "\u{9b}"].iter().all(|active| !output.contains(active)),
            "{output:?}"
        );
    }
}

#[test]
fn a_command_cannot_read_the_keyboard() {
    let reader = format!("cat; cat /dev/tty 2>/dev/null || echo no terminal; {}", waiting_command());
    let stage = Stage::new([shell(&reader), say("Done.")]);
    let mut chat = stage.open_freely();
    chat.enter("Go")
        .press("every key ")
        .shows("│ no terminal")
        .press("arrives")
        .shows("│ ❯ every key arrives");
    stage.world.write("go", "");
    chat.shows("Done.")
        .enter(&format!("\x15!{}", reader.replace("no terminal", "none either")))
        .shows("│ none either");
}

#[test]
fn colours_suit_the_terminal() {
    let accent = |variables: &[(&str, &str)]| {
        let stage = Stage::new([]);
        let mut chat = stage.launch(&[], |command| command.envs(variables.iter().copied()));
        chat.shows(READY).cell("❯").fgcolor()
    };
    assert_eq!(accent(&[("COLORTERM", "truecolor")]), Color::Rgb(0x4C, 0xC9, 0xA6));
    assert_eq!(accent(&[("COLORTERM", "truecolor"), ("COLORFGBG", "0;15")]), Color::Rgb(0x08, 0x7A, 0x60));
    assert_eq!(accent(&[]), Color::Idx(79));
    assert_eq!(accent(&[("COLORTERM", "truecolor"), ("NO_COLOR", "1")]), Color::Default);
}

#[test]
fn a_key_that_skips_the_intro_is_not_lost() {
    let stage = Stage::new([]);
    stage.world.config("{}");
    stage.launch(&[], |command| command).shows("Ask anything").press("x").shows("│ ❯ x");
}

#[test]
fn the_log_goes_to_a_file_and_the_bell_rings_only_for_someone_who_is_away() {
    let stage = Stage::new([shell("true"), say("One."), say("Two.")]);
    let mut chat =
        stage.launch(&["--permission-mode", "auto", "Go"], |command| command.env("STRANDS_CLI_LOG", "1"));
    chat.shows("One.").shows(READY);
    assert!(stage.world.read(stage.world.root.join("tmp/strands/cli.log")).contains("tool finished"));
    assert!(!chat.output().contains("tool finished") && !chat.output().contains('\x07'));
    chat.enter("\x1b[OMore").expect("\x07");
}
