//! The debug log. It is off by default, because it can hold prompts and tool output.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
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

/// Logs to `STRANDS_CLI_LOG_FILE`, or else to standard error, if `STRANDS_CLI_LOG` is on.
pub(crate) fn start(setup: &Setup) -> Result<()> {
    let env = &setup.host.env;
    let switch = env.get("STRANDS_CLI_LOG").map(|switch| switch.trim().to_lowercase());
    let Some(switch) = switch.filter(|switch| !OFF.contains(&switch.as_str())) else { return Ok(()) };
    let level = match env.get("STRANDS_CLI_LOG_LEVEL") {
        Some(name) => level(name).ok_or_else(|| {
            Error::new(format!("STRANDS_CLI_LOG_LEVEL is `{name}`")).hint("use debug, info, warn or error")
        })?,
        None => level(&switch).unwrap_or(Level::DEBUG),
    };
    let sink: Box<dyn Write + Send> = match env.get("STRANDS_CLI_LOG_FILE") {
        Some(path) => {
            let path = setup.host.absolute(&setup.host.workspace, path);
            let file = open(&path).map_err(|error| {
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

fn open(path: &Path) -> io::Result<std::fs::File> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(OFlags::NOFOLLOW.bits().cast_signed())
        .open(path)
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
