//! What the user has sent before, in any session: `~/.strands/cli/history.jsonl`, a record a line.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strands_harness::Host;

const VERSION: u32 = 1;
/// Only the end of the file is read.
const RECALLED_BYTES: u64 = 1 << 20;
/// A longer prompt is a paste, and would crowd the rest out of the file.
const MAX_PROMPT_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    text: String,
}

pub(crate) struct History {
    path: PathBuf,
    /// Oldest first. The file is read when they are first wanted.
    prompts: Option<Vec<String>>,
}

impl History {
    pub(crate) fn new(host: &Host) -> Self {
        Self { path: host.state_dir().join("cli/history.jsonl"), prompts: None }
    }

    /// Whether the chat has never run here before. From now on, it has.
    pub(crate) fn begin(&self) -> bool {
        !self.path.exists() && self.append(b"").is_ok()
    }

    pub(crate) fn prompts(&mut self) -> &mut Vec<String> {
        self.prompts.get_or_insert_with(|| read(&self.path).unwrap_or_default())
    }

    /// Remembers a prompt for this run, and with `save` for later ones. A home that cannot be written to only
    /// loses the latter.
    pub(crate) fn add(&mut self, text: &str, save: bool) {
        if self.prompts().last().is_some_and(|last| last == text) {
            return;
        }
        self.prompts().push(text.to_owned());
        let line = serde_json::to_string(&Record { version: VERSION, text: text.to_owned() })
            .map_err(io::Error::from);
        if save
            && text.len() <= MAX_PROMPT_BYTES
            && let Err(error) = line.and_then(|line| self.append(format!("{line}\n").as_bytes()))
        {
            tracing::warn!("cannot save the prompt history: {error}");
        }
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.path.parent().map(strands_storage::create_private_dir).transpose()?;
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?.write_all(bytes)
    }
}

fn read(path: &PathBuf) -> io::Result<Vec<String>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(RECALLED_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    let records =
        bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Record>(line).ok());
    Ok(records.filter(|record| record.version == VERSION).map(|record| record.text).collect())
}
