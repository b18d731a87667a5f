//! The terminal's modes, and the promise that they are put back: on exit, on a panic, and around other programs.

use std::io::{self, Write};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use strands_core::lock;

/// Bracketed paste, focus reports, no wrapping at the edge, and unambiguous keys where the terminal has them.
const KEYS_ON: &str = "\x1b[?2004h\x1b[?1004h\x1b[?7l\x1b[>1u";
/// The same undone, with any frame ended, no style and a visible cursor.
const KEYS_OFF: &str = "\x1b[<u\x1b[?7h\x1b[?1004l\x1b[?2004l\x1b[?2026l\x1b[0m\x1b[?25h";
/// The alternate screen, and reports of clicks and drags. Mere movement is not reported, so it costs nothing.
const SCREEN_ON: &str = "\x1b[?1049h\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const SCREEN_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l\x1b[?1049l";

/// What undoes the modes that are set. It is global because a panic hook is.
static UNDO: Mutex<Option<String>> = Mutex::new(None);

/// While it lives, the terminal is ours.
pub(crate) struct Modes(());

impl Modes {
    pub(crate) fn set(full_screen: bool) -> io::Result<Self> {
        enable_raw_mode()?;
        let (on, off) = if full_screen { (SCREEN_ON, SCREEN_OFF) } else { ("", "") };
        *lock(&UNDO) = Some(format!("{KEYS_OFF}{off}"));
        let modes = Self(());
        write(format!("{on}{KEYS_ON}").as_bytes())?;
        Ok(modes)
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        restore();
    }
}

/// Makes a panic on this thread restore the terminal before its message is printed, so that it can be read.
/// One on another thread, such as a tool's, is survived, and goes to the log instead of over the screen.
pub(crate) fn restore_on_panic() {
    let (usual, ours) = (std::panic::take_hook(), std::thread::current().id());
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() == ours {
            restore();
        }
        if lock(&UNDO).is_some() { tracing::error!("{panic}") } else { usual(panic) }
    }));
}

/// If the terminal has gone, there is nothing left to restore.
fn restore() {
    if let Some(undo) = lock(&UNDO).take() {
        let _ = (write(undo.as_bytes()), disable_raw_mode());
    }
}

/// Asks the terminal to put `text` on the clipboard, which also works over ssh.
pub(crate) fn copy(text: &str) -> io::Result<()> {
    write(format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)).as_bytes())
}

pub(crate) fn ring() -> io::Result<()> {
    write(b"\x07")
}

pub(crate) fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes)?;
    out.flush()
}
