//! Lets the file tools see what the editor has not saved, and keeps the editor's buffers up to date.
//!
//! Invariant: the sandbox has the first word. The editor is asked only about a file that could be read or has
//! been written without it.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::sandbox::{Command, Exit, OpenFile, OutputSink};
use strands_core::{Sandbox, async_trait};
use strands_harness::SandboxLayer;

use crate::rpc::Client;

const READ: &str = "/fs/readTextFile";
const WRITE: &str = "/fs/writeTextFile";
/// A larger file is taken to be open in no editor.
const MAX_BYTES: u64 = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const BOM: char = '\u{feff}';

struct Buffers {
    inner: Arc<dyn Sandbox>,
    client: Arc<Client>,
    session_id: String,
}

/// `None` if the client offers no access to its files.
pub(crate) fn buffers(client: &Arc<Client>, session_id: &str) -> Option<SandboxLayer> {
    let offered = client.offers(READ) || client.offers(WRITE);
    let (client, session_id) = (client.clone(), session_id.to_owned());
    let layer: SandboxLayer = Arc::new(move |inner| {
        Arc::new(Buffers { inner, client: client.clone(), session_id: session_id.clone() })
    });
    offered.then_some(layer)
}

#[async_trait]
impl Sandbox for Buffers {
    fn workspace(&self) -> &Path {
        self.inner.workspace()
    }

    fn confinement(&self) -> Option<String> {
        self.inner.confinement()
    }

    async fn execute(&self, command: Command<'_>, sink: OutputSink<'_>) -> io::Result<Exit> {
        self.inner.execute(command, sink).await
    }

    async fn open(&self, path: &Path) -> io::Result<OpenFile> {
        let file = self.inner.open(path).await?;
        if !self.client.offers(READ) || file.size > MAX_BYTES {
            return Ok(file);
        }
        let read = move || {
            let (mut bytes, mut rest) = (Vec::new(), file.reader);
            rest.by_ref().take(MAX_BYTES).read_to_end(&mut bytes).map(|_| (bytes, rest))
        };
        let (saved, rest) = tokio::task::spawn_blocking(read).await??;
        let mut unsaved = None;
        if let Some(text) = as_text(&saved) {
            // An editor answers with an error for a file outside its project, which leaves the saved content.
            let answer = self.ask("fs/read_text_file", path, json!({})).await?.unwrap_or_default();
            unsaved = answer["content"].as_str().and_then(|buffer| changed(text, buffer));
        }
        Ok(match unsaved {
            Some(text) => OpenFile { size: text.len() as u64, reader: Box::new(Cursor::new(text)) },
            None => OpenFile { size: file.size, reader: Box::new(Cursor::new(saved).chain(rest)) },
        })
    }

    async fn write_file(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        let shares = self.client.offers(WRITE) && content.len() as u64 <= MAX_BYTES;
        let text = as_text(&content).filter(|_| shares).map(String::from);
        self.inner.write_file(path, content).await?;
        if let Some(text) = text
            && let Err(error) = self.ask("fs/write_text_file", path, json!({"content": text})).await
        {
            (self.client.warn)(&format!("`{}` is saved, but {error}", path.display()));
        }
        Ok(())
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.inner.resolve(path)
    }
}

impl Buffers {
    async fn ask(&self, method: &str, path: &Path, mut params: Value) -> io::Result<Option<Value>> {
        params["sessionId"] = self.session_id.as_str().into();
        params["path"] = self.resolve(path)?.to_string_lossy().into();
        let answer = tokio::time::timeout(PATIENCE, self.client.ask(method, params)).await;
        answer.map_err(|_| io::Error::other("the editor did not answer"))
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// The buffer as it would be saved, unless it is what is saved already. Editors hold text without the file's
/// byte order mark and carriage returns.
fn changed(saved: &str, buffer: &str) -> Option<String> {
    let bare = |text: &str| text.trim_start_matches(BOM).replace("\r\n", "\n");
    let text = Some(bare(buffer)).filter(|text| *text != bare(saved))?;
    let is_crlf = saved.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let text = if is_crlf { text.replace('\n', "\r\n") } else { text };
    Some(if saved.starts_with(BOM) { format!("{BOM}{text}") } else { text })
}
