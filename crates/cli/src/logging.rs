//! The debug log. It is off by default, because it can hold prompts and tool output.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;

use rustix::fs::OFlags;
use strands_core::text::printable;
use strands_harness::secrets::Secrets;
use strands_harness::{Error, Result, Setup};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const OFF: [&str; 7] = ["off", "0", "false", "none", "no", "disable", "disabled"];

/// Logs to `STRANDS_CLI_LOG_FILE`, if `STRANDS_CLI_LOG` is on. Without that variable, the log goes to standard error
/// or, if the screen is taken, to a file in the temporary directory.
pub(crate) fn start(setup: &Setup, is_full_screen: bool) -> Result<()> {
    let env = &setup.host.env;
    let switch = env.get("STRANDS_CLI_LOG").map(|switch| switch.trim().to_lowercase());
    let Some(switch) = switch.filter(|switch| !OFF.contains(&switch.as_str())) else { return Ok(()) };
    let level = match env.get("STRANDS_CLI_LOG_LEVEL") {
        Some(name) => level(name).ok_or_else(|| {
            Error::new(format!("STRANDS_CLI_LOG_LEVEL is `{name}`")).hint("use debug, info, warn or error")
        })?,
        None => level(&switch).unwrap_or(Level::DEBUG),
    };
    let chosen = env.get("STRANDS_CLI_LOG_FILE").map(|path| setup.host.absolute(&setup.host.workspace, path));
    let usual = is_full_screen.then(|| setup.host.temp_dir.join("strands/cli.log"));
    let is_shared = chosen.is_none();
    let sink: Box<dyn Write + Send> = match chosen.or(usual) {
        Some(path) => {
            let file = open(&path, is_shared).map_err(|error| {
                Error::file("open the log", &path, error).hint("check STRANDS_CLI_LOG_FILE")
            })?;
            Box::new(file)
        }
        None => Box::new(io::stderr()),
    };
    let writer = Mutex::new(Masked { secrets: Secrets::new(setup), sink });
    // Only our own records: libraries may log headers.
    let ours = Targets::new().with_target("strands", level);
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_writer(writer).finish().with(ours);
    tracing::subscriber::set_global_default(subscriber).map_err(Error::new)
}

fn level(name: &str) -> Option<Level> {
    [Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR]
        .into_iter()
        .find(|level| level.as_str().eq_ignore_ascii_case(name.trim()))
}

/// In a shared directory, another user may have made the file, so as to read it.
fn open(path: &Path, is_shared: bool) -> io::Result<std::fs::File> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(OFlags::NOFOLLOW.bits().cast_signed())
        .open(path)?;
    if is_shared && file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(file)
}

/// Each write is one whole record, so a secret is never split between two.
struct Masked {
    secrets: Secrets,
    sink: Box<dyn Write + Send>,
}

impl Write for Masked {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        self.sink.write_all(printable(&self.secrets.mask(&String::from_utf8_lossy(record))).as_bytes())?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
