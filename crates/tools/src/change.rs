//! The `write` and `edit` tools. Both change what was asked for and leave the rest of a file as it was.

use std::io::{self, Read};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use strands_core::{Access, FileChange, Tool, ToolContext, ToolError, ToolOutput};
use tokio::sync::Mutex;

use crate::builtin::Builtin;
use crate::nearest::{line_number, nearest};
use crate::newlines::{ending_at, normalize, original_offset, restyle};
use crate::read::{cannot, plain};
use crate::utf16::Utf16;

const BOM: &[u8] = "\u{feff}".as_bytes();
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// Held from reading a file to replacing it. The loop keeps the writes of one reply apart, but not those of
/// code, subagents and background tasks. Waiters go in order.
static CHANGING: Mutex<()> = Mutex::const_new(());

/// Creates or replaces a file. One that exists keeps its byte order mark and line endings.
pub fn write() -> impl Tool + 'static {
    Changer::<Write>(PhantomData).named("write", "Create or overwrite a file. Makes parent directories.")
}

/// Replaces the one occurrence of some text in a file.
pub fn edit() -> impl Tool + 'static {
    let description = "Replace old_str, which must occur exactly once in the file, with new_str.";
    Changer::<Edit>(PhantomData).named("edit", description)
}

/// A request to change one file.
trait Change: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    fn path(&self) -> &Path;

    /// The new content, given the present one or why there is none.
    fn apply(&self, before: Result<&[u8], &io::Error>) -> Result<Vec<u8>, ToolError>;

    fn report(&self) -> String;
}

#[derive(Deserialize, JsonSchema)]
struct Write {
    path: PathBuf,
    content: String,
}

impl Change for Write {
    fn path(&self) -> &Path {
        &self.path
    }

    fn apply(&self, before: Result<&[u8], &io::Error>) -> Result<Vec<u8>, ToolError> {
        let content = self.content.as_bytes();
        let Some(before) = before.ok().filter(|before| !before.contains(&0) && !content.is_empty()) else {
            return Ok(content.to_vec());
        };
        let (mark, old) = split_bom(before);
        let (new_mark, new) = split_bom(content);
        // Content with line endings of its own means them.
        let explicit = self.content.contains("\r\n");
        let text = if explicit { new.to_vec() } else { restyle(old, new, ending_at(old, old.len())) };
        Ok([mark.max(new_mark), &text].concat())
    }

    fn report(&self) -> String {
        let lines = if self.content.is_empty() { 0 } else { self.content.split('\n').count() };
        format!("Wrote {lines} lines to {}.", self.path.display())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Edit {
    path: PathBuf,
    old_str: String,
    new_str: String,
}

impl Change for Edit {
    fn path(&self) -> &Path {
        &self.path
    }

    fn apply(&self, before: Result<&[u8], &io::Error>) -> Result<Vec<u8>, ToolError> {
        let file = before.map_err(|error| cannot("edit", &self.path, error))?;
        self.replace(file).map_err(|why| cannot("edit", &self.path, why))
    }

    fn report(&self) -> String {
        format!("Edited {}.", self.path.display())
    }
}

impl Edit {
    fn replace(&self, file: &[u8]) -> Result<Vec<u8>, String> {
        let (old, new) = (self.old_str.as_bytes(), self.new_str.as_bytes());
        if old.is_empty() {
            return Err("`old_str` is empty; to create a file, use `write`".into());
        }
        if file.contains(&0) {
            return Err("it is binary; change it with the shell".into());
        }
        if !new.is_ascii() && is_legacy_text(file) {
            return Err("it is not UTF-8, so text outside ASCII would mix two encodings; use `iconv`".into());
        }
        // An edit that spells out carriage returns is about them, and is taken byte for byte.
        if (old.contains(&b'\r') || new.contains(&b'\r')) && memmem::find(file, old).is_some() {
            let start = find_once(file, old)?;
            return Ok([&file[..start], new, &file[start + old.len()..]].concat());
        }
        let old = normalize(old);
        let found = find_once(&normalize(file), &old)?;
        let [start, end] = [found, found + old.len()].map(|offset| original_offset(file, offset));
        let new = restyle(&file[start..end], &normalize(new), ending_at(file, end));
        Ok([&file[..start], &new, &file[end..]].concat())
    }
}

fn find_once(text: &[u8], wanted: &[u8]) -> Result<usize, String> {
    let Some(first) = memmem::find(text, wanted) else {
        return Err(match nearest(text, wanted) {
            Some(lines) => format!("`old_str` was not found. The nearest match is:\n{lines}"),
            None => "`old_str` was not found; read the file again".into(),
        });
    };
    // From the next byte, since a second occurrence may overlap the first.
    let mut others = memmem::find_iter(&text[first + 1..], wanted);
    let Some(second) = others.next() else { return Ok(first) };
    let count = 2 + others.count();
    let [first, second] = [first, first + 1 + second].map(|offset| line_number(text, offset));
    Err(format!(
        "`old_str` occurs {count} times, first on lines {first} and {second}; include more around it"
    ))
}

/// Whether the file is in an encoding such as Latin-1, rather than UTF-8 with a few damaged bytes.
fn is_legacy_text(file: &[u8]) -> bool {
    !file.is_ascii() && file.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

fn split_bom(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(if bytes.starts_with(BOM) { BOM.len() } else { 0 })
}

struct Changer<C>(PhantomData<C>);

#[async_trait]
impl<C: Change> Builtin for Changer<C> {
    type Input = C;

    fn access(&self, change: C) -> Access {
        Access::WriteFile(change.path().to_owned())
    }

    async fn preview(&self, cx: &ToolContext, change: C) -> Option<FileChange> {
        plan(cx, change).await.ok()?.1
    }

    async fn call(&self, cx: ToolContext, change: C) -> Result<ToolOutput, ToolError> {
        let (path, report) = (change.path().to_owned(), change.report());
        let _changing = CHANGING.lock().await;
        let (content, change) = plan(&cx, change).await?;
        cx.sandbox()?.write_file(&path, content).await.map_err(|error| cannot("write", &path, error))?;
        Ok(ToolOutput { change, ..report.into() })
    }
}

/// The file's new content, and the change as a person sees it unless the old content cannot be read.
async fn plan(cx: &ToolContext, change: impl Change) -> Result<(Vec<u8>, Option<FileChange>), ToolError> {
    let sandbox = cx.sandbox()?;
    let path = sandbox.workspace().join(plain(change.path())?).components().collect();
    let opened = sandbox.open(change.path()).await;
    let planning = move || {
        let before = opened.and_then(|file| {
            let mut bytes = Vec::new();
            if file.size > MAX_BYTES
                || file.reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES
            {
                return Err(io::Error::other("it is over 64 MiB; change it with the shell"));
            }
            Ok(bytes)
        });
        let (before, utf16) = match before.as_deref().ok().and_then(Utf16::decode) {
            Some((text, utf16)) => (Ok(text.into_bytes()), Some(utf16)),
            None => (before, None),
        };
        let content = change.apply(before.as_deref())?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let before = match before {
            Ok(bytes) => Some(text(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(_) => return Ok((content, None)),
        };
        let shown = FileChange { path, before, after: text(&content) };
        Ok((utf16.map_or(content, |utf16| utf16.encode(&shown.after)), Some(shown)))
    };
    tokio::task::spawn_blocking(planning).await?
}
