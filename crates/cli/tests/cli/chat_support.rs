//! Drives the full-screen chat, and compares its screen with the files in `screens/`.
//!
//! `UPDATE_SCREENS=1 cargo test` rewrites those files.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::{World, texts, wait_until};
use crate::terminal::Terminal;

pub(crate) const ESC: &str = "\x1b[27u";
pub(crate) const UP: &str = "\x1b[A";
pub(crate) const DOWN: &str = "\x1b[B";
pub(crate) const PAGE_UP: &str = "\x1b[5~";
pub(crate) const DELETE: &str = "\x1b[3~";
pub(crate) const READY: &str = "○ ready";
/// In the edge of a question that takes keys.
pub(crate) const LISTENING: &str = "press a key";

/// A chat that is about to start.
pub(crate) struct Stage {
    pub(crate) world: World,
    pub(crate) model: Server,
    pub(crate) size: (u16, u16),
}

impl Stage {
    /// The workspace is `~/project`, and nothing is animated, so that screens are always the same.
    pub(crate) fn new(replies: impl IntoIterator<Item = Response>) -> Self {
        let mut world = World::new();
        world.workspace = world.home.join("project");
        std::fs::create_dir(&world.workspace).expect("a new directory");
        let stage = Self { world, model: Server::scripted(replies), size: (80, 24) };
        stage.settings(json!({}));
        stage
    }

    pub(crate) fn settings(&self, mut settings: Value) {
        settings["animations"] = false.into();
        self.world.config(json!({"settings": settings}));
    }

    pub(crate) fn saved(&self) -> Value {
        serde_json::from_str(&self.world.read(self.world.home.join(".strands/cli/config.json")))
            .expect("JSON")
    }

    #[track_caller]
    pub(crate) fn open(&self, args: &[&str]) -> Terminal {
        let mut chat = self.launch(args, |command| command);
        chat.shows("· test ·");
        chat
    }

    /// Where no call needs approval.
    #[track_caller]
    pub(crate) fn open_freely(&self) -> Terminal {
        self.open(&["--permission-mode", "auto"])
    }

    pub(crate) fn launch(
        &self,
        args: &[&str],
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Terminal {
        let mut command = self.world.command(&self.model, args);
        adjust(&mut command);
        Terminal::sized(command, None, self.size)
    }

    /// The user's messages in the request with this number, from 1.
    #[track_caller]
    pub(crate) fn prompts(&self, request: usize) -> Vec<String> {
        self.model.wait_for_requests(request);
        texts(&self.model.requests()[request - 1], "user")
    }

    /// Checks how the last of those starts. Reminders may follow it.
    #[track_caller]
    pub(crate) fn was_asked(&self, request: usize, prompt: &str) {
        let last = self.prompts(request).pop().unwrap_or_default();
        assert_eq!(last.split("\n<").next().map(str::trim_end), Some(prompt));
    }
}

impl Terminal {
    pub(crate) fn enter(&mut self, line: &str) -> &mut Self {
        self.press(line).press("\r")
    }

    pub(crate) fn paste(&mut self, text: &str) -> &mut Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    #[track_caller]
    pub(crate) fn shows(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("the screen shows {text:?}"), || self.text().contains(text));
        self
    }

    #[track_caller]
    pub(crate) fn hides(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("the screen no longer shows {text:?}"), || !self.text().contains(text));
        self
    }

    /// The row and column where `text` starts.
    #[track_caller]
    pub(crate) fn find(&mut self, text: &str) -> (u16, u16) {
        let mut found = None;
        wait_until(&format!("the screen shows {text:?}"), || {
            let place =
                |(line, row): (&str, u16)| Some((row, line[..line.find(text)?].chars().count() as u16));
            found = self.text().lines().zip(0..).find_map(place);
            found.is_some()
        });
        found.unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn cell(&mut self, text: &str) -> vt100::Cell {
        let (row, column) = self.find(text);
        self.screen().cell(row, column).expect("a cell on the screen").clone()
    }

    #[track_caller]
    pub(crate) fn click(&mut self, text: &str) -> &mut Self {
        let place = self.find(text);
        self.drag(place, place)
    }

    pub(crate) fn drag(&mut self, from: (u16, u16), to: (u16, u16)) -> &mut Self {
        let [from, to] = [from, to].map(|(row, column)| format!("{};{}", column + 1, row + 1));
        self.press(&format!("\x1b[<0;{from}M\x1b[<32;{to}M\x1b[<0;{to}m"))
    }

    /// Waits until the screen is the one in `screens/NAME.txt`, but for its clocks and the version.
    #[track_caller]
    pub(crate) fn matches(&mut self, name: &str) -> &mut Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cli/screens/{name}.txt"));
        if std::env::var_os("UPDATE_SCREENS").is_some() {
            std::thread::sleep(Duration::from_secs(3));
            std::fs::write(&path, timeless(&self.text())).expect("a writable file");
        }
        let expected = std::fs::read_to_string(&path).expect("a saved screen");
        wait_until(&format!("the screen is\n{expected}"), || timeless(&self.text()) == expected);
        self
    }

    pub(crate) fn text(&self) -> String {
        let screen = self.screen();
        screen.rows(0, screen.size().1).map(|row| format!("{}\n", row.trim_end())).collect()
    }
}

/// The start of a reply that never ends.
pub(crate) fn stalling(text: &str) -> Response {
    Response::sse([json!({"choices": [{"index": 0, "delta": {"content": text}}]})]).then_stall()
}

/// A command that runs until the file `go` exists.
pub(crate) fn waiting_command() -> &'static str {
    "echo begun; until [ -e go ]; do sleep 0.02; done"
}

fn timeless(screen: &str) -> String {
    let is_clock =
        |part: &&str| part.trim().strip_suffix('s').is_some_and(|number| number.parse::<u32>().is_ok());
    let line = |line: &str| {
        let parts: Vec<_> = line.trim_start().split(" · ").filter(|part| !is_clock(part)).collect();
        format!("{}{}\n", &line[..line.len() - line.trim_start().len()], parts.join(" · "))
    };
    screen.replace(env!("CARGO_PKG_VERSION"), "X").lines().map(line).collect()
}
