//! Reads a picture from the clipboard. A terminal pastes only text, so the desktop's own program is asked.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use strands_core::{Block, Env};
use strands_harness::commands::attachment_from_bytes;
use strands_harness::{Error, Result};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(5);
/// Above what any provider takes, so that the usual message about size is the one given.
const MAX_BYTES: u64 = 64 << 20;

pub(crate) async fn image(env: &Env) -> Result<Block> {
    let (program, arguments, package): (_, &[_], _) = match env.get("WAYLAND_DISPLAY") {
        _ if cfg!(target_os = "macos") => ("pngpaste", &["-"], "pngpaste"),
        Some(_) => ("wl-paste", &["--no-newline", "--type", "image"], "wl-clipboard"),
        None => ("xclip", &["-selection", "clipboard", "-target", "image/png", "-out"], "xclip"),
    };
    let read = async {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, mut bytes) = (command.kill_on_drop(true).spawn()?, Vec::new());
        if let Some(output) = child.stdout.take() {
            output.take(MAX_BYTES).read_to_end(&mut bytes).await?;
        }
        std::io::Result::Ok(bytes)
    };
    match tokio::time::timeout(PATIENCE, read).await.unwrap_or_else(|late| Err(late.into())) {
        Ok(bytes) if bytes.is_empty() => {
            Err(Error::new("there is no image on the clipboard").hint("over ssh, attach a file with @path"))
        }
        Ok(bytes) => attachment_from_bytes("the clipboard", &bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Error::new(format!("pasting an image needs `{program}`"))
                .hint(format!("install {package}, or attach a file with @path")))
        }
        Err(error) => Err(Error::new(format!("cannot read the clipboard with `{program}`: {error}"))),
    }
}
