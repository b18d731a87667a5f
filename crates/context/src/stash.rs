//! Content that left the context, by reference. Each entry is one JSON block, as in Strands' own stash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{CommandResult, ResultBlock, Storage, async_trait, lock};

/// An entry without a version was saved by Strands, and has this layout.
const VERSION: u64 = 1;
/// Longer lines are numbered as several, so that every part of an entry can be reached by line.
const MAX_LINE_BYTES: usize = 1_000;

/// One session's stash, shared by its agents.
pub struct Stash {
    storage: Box<dyn Storage>,
    /// Held from choosing a reference until it is taken.
    naming: tokio::sync::Mutex<()>,
}

impl Stash {
    /// A stash whose references are the keys of `storage`.
    pub fn new(storage: impl Storage + 'static) -> Self {
        Self { storage: Box::new(storage), naming: tokio::sync::Mutex::default() }
    }

    /// A stash that takes no memory and leaves nothing behind, however the process ends.
    pub fn temporary(directory: PathBuf) -> Self {
        Self::new(UnlinkedFile { directory, contents: Mutex::default() })
    }

    /// Takes a copy of every entry of `other`.
    pub async fn copy_from(&self, other: &Self) -> io::Result<()> {
        for reference in other.storage.list("").await? {
            if let Some(entry) = other.storage.read(&reference).await? {
                self.storage.write(&reference, entry).await?;
            }
        }
        Ok(())
    }

    /// Stores `text`, and returns its reference: `wanted`, unless that is taken.
    pub(crate) async fn put(&self, wanted: &str, text: &str) -> io::Result<String> {
        let entry = serde_json::to_vec(&json!({"version": VERSION, "text": text}))?;
        let _naming = self.naming.lock().await;
        let mut reference = wanted.to_owned();
        while self.storage.read(&reference).await?.is_some() {
            reference = format!("{wanted}_{:06x}", fastrand::u32(..1 << 24));
        }
        self.storage.write(&reference, entry).await?;
        Ok(reference)
    }

    /// The entry as text or media.
    pub(crate) async fn get(&self, reference: &str) -> io::Result<Option<ResultBlock>> {
        if let Some(entry) = self.entry(reference).await? {
            return Ok(Some(entry));
        }
        // Strands for Python refers to a whole result, and stores its blocks by number.
        let mut blocks = Vec::new();
        while let Some(block) = self.entry(&format!("{reference}_{}", blocks.len())).await? {
            blocks.push(block);
        }
        if blocks.len() < 2 {
            return Ok(blocks.pop());
        }
        let text = |(index, block)| match block {
            ResultBlock::Text(text) => text,
            _ => format!("[An image or document] [ref: {reference}_{index}]"),
        };
        Ok(Some(ResultBlock::Text(blocks.into_iter().enumerate().map(text).collect::<Vec<_>>().join("\n"))))
    }

    async fn entry(&self, reference: &str) -> io::Result<Option<ResultBlock>> {
        match self.storage.read(reference).await {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::InvalidFilename) => {
                Ok(None)
            }
            read => read?.map(|entry| decode(serde_json::from_slice(&entry)?)).transpose(),
        }
    }
}

fn decode(mut entry: Value) -> io::Result<ResultBlock> {
    const KINDS: [&str; 8] =
        ["text", "json", "image", "document", "toolUse", "toolResult", "reasoning", "reasoningContent"];
    if entry["version"].as_u64().is_some_and(|version| version > VERSION) {
        return Err(io::Error::other("the entry needs a newer strands"));
    }
    let kind = KINDS.into_iter().find(|kind| entry.get(kind).is_some());
    let kind = kind.ok_or_else(|| io::Error::other("the entry is not a content block"))?;
    let mut body = entry[kind].take();
    // Strands for Python wraps its base64.
    if let Some(bytes) = body.pointer_mut("/source/bytes").filter(|bytes| bytes.is_object()) {
        *bytes = bytes["data"].take();
    }
    Ok(match ResultBlock::deserialize(json!({kind: body})) {
        Ok(ResultBlock::Json(_)) | Err(_) => ResultBlock::Text(json_text(&body)),
        Ok(block) => block,
    })
}

/// JSON as text that can be searched by line.
pub(crate) fn json_text(json: &Value) -> String {
    let Some(CommandResult { output, error, exit_code, note }) = CommandResult::of(json) else {
        return json.as_str().map_or_else(|| format!("{json:#}"), str::to_owned);
    };
    let section = |heading: &str, text: &str| match text.trim_end() {
        "" => String::new(),
        text => format!("\n{heading}{text}"),
    };
    format!(
        "{}{}\n[exit code {exit_code}]{}",
        output.trim_end(),
        section("[stderr]\n", error),
        section("", note)
    )
}

/// The lines of an entry, each with its line feed. Previews and retrieval number them alike.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n').flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let line;
            (line, rest) = rest.split_at(rest.floor_char_boundary(MAX_LINE_BYTES));
            Some(line).filter(|line| !line.is_empty())
        })
    })
}

/// Values appended to one nameless file, which is made on the first write.
struct UnlinkedFile {
    directory: PathBuf,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    file: Option<File>,
    len: u64,
    places: BTreeMap<String, Range<u64>>,
}

#[async_trait]
impl Storage for UnlinkedFile {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let contents = lock(&self.contents);
        let Some((file, place)) = contents.file.as_ref().zip(contents.places.get(key)) else {
            return Ok(None);
        };
        let mut value = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut value, place.start)?;
        Ok(Some(value))
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        let Contents { file, len, places } = &mut *lock(&self.contents);
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile_in(&self.directory)?),
        };
        file.write_all_at(&value, *len)?;
        let start = std::mem::replace(len, *len + value.len() as u64);
        places.insert(key.to_owned(), start..*len);
        Ok(())
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        lock(&self.contents).places.remove(key);
        Ok(())
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        Ok(lock(&self.contents).places.keys().filter(|key| key.starts_with(prefix)).cloned().collect())
    }
}
