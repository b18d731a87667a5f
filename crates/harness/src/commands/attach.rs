//! Turns files that a person names into blocks.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;
use strands_core::{Agent, Block, Event, ResultBlock, Run, Tool};

use crate::markup::{defuse, escape_line};
use crate::services::Services;
use crate::{Error, Result};

const SOURCE: &str = "mention";
const TAG: &str = "mentioned-file";
const MAX_MENTIONS: usize = 20;
const MAX_ENTRIES: usize = 300;

/// `@path` or `@"a path"`, at the start of a word.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[ \t\r\n(])@(?:"([^"\n]+)"|([^ \t\r\n]+))"#).expect("a valid pattern")
});

/// A file or directory, and the lines of it that were asked for.
#[derive(PartialEq, Eq, Hash, Clone)]
pub(super) struct Excerpt {
    pub(super) path: PathBuf,
    lines: Option<(usize, usize)>,
}

/// The image or document at `path`, for [`Input::attachments`](super::Input). It blocks.
pub fn attachment(path: &Path) -> Result<Block> {
    let failed = |cause| Error::file("attach", path, cause);
    // Opening a pipe would wait for ever.
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::file("attach", path, "it is not a file"));
    }
    load(path, std::fs::File::open(path).map_err(failed)?)
}

/// Like [`attachment`], for what has no file, such as a picture on the clipboard.
pub fn attachment_from_bytes(name: &str, bytes: &[u8]) -> Result<Block> {
    load(Path::new(name), bytes)
}

fn load(path: &Path, content: impl Read) -> Result<Block> {
    match strands_tools::load_media(path, content).map_err(|cause| Error::file("attach", path, cause))? {
        Some(ResultBlock::Image(image)) => Ok(Block::Image(image)),
        Some(ResultBlock::Document(document)) => Ok(Block::Document(document)),
        _ => Err(Error::file("attach", path, "it is not a PNG, JPEG, GIF, WebP, PDF or Office file")
            .hint("mention a text file as @path")),
    }
}

pub(crate) fn has_mentions(text: &str) -> bool {
    text.contains('@') && MENTION.is_match(text)
}

/// The content of the files that `text` mentions. A word that names no file is only a word, and a file that
/// cannot be read gets a warning.
pub(crate) async fn expand_mentions(text: &str, services: &Services, run: &Run) -> Vec<Block> {
    if !text.contains('@') {
        return Vec::new();
    }
    let warn = |text| run.emit(Event::Warning { text });
    let (mut blocks, mut seen) = (Vec::new(), HashSet::new());
    for found in MENTION.captures_iter(text) {
        let word = found.iter().skip(1).flatten().next().map_or("", |word| word.as_str());
        let bare = word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '\'', '"']);
        let existing = |word| {
            Some((word, Excerpt::named(word, services))).filter(|(_, it)| services.sandbox.has(&it.path))
        };
        let Some((name, excerpt)) =
            [word, bare].into_iter().filter(|word| !word.is_empty()).find_map(existing)
        else {
            continue;
        };
        if !seen.insert(excerpt.clone()) {
            continue;
        }
        if seen.len() > MAX_MENTIONS {
            warn(format!("only the first {MAX_MENTIONS} mentioned files are attached"));
            break;
        }
        let media = services.capabilities(&services.model_name).is_ok_and(|model| model.media);
        match excerpt.read(services, run, media).await {
            Ok(content) => blocks.extend(content.into_iter().map(|part| block(name, part, services))),
            Err(error) => warn(format!("@{name} is not attached: {error}")),
        }
    }
    blocks
}

fn block(name: &str, part: ResultBlock, services: &Services) -> Block {
    let text = match part {
        ResultBlock::Image(image) => return Block::Image(image),
        ResultBlock::Document(document) => return Block::Document(document),
        ResultBlock::Text(text) => text,
        ResultBlock::Json(json) => json.to_string(),
    };
    let body = defuse(&services.secrets.mask(&text), &[TAG, "system-reminder"]);
    let name = escape_line(name).replace('"', "&quot;");
    Block::injected(SOURCE, format!("<{TAG} path=\"{name}\">\n{body}\n</{TAG}>"))
}

impl Excerpt {
    /// Reads `path`, `path:12` or `path:12-40`. A file whose own name ends so wins.
    pub(super) fn named(word: &str, services: &Services) -> Self {
        let host = &services.setup.host;
        let whole = Self { path: host.absolute(&host.workspace, word), lines: None };
        let ranged = || {
            let (path, range) = word.rsplit_once(':')?;
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let lines = (from.parse().ok()?, to.parse().ok()?);
            Some(Self { path: host.absolute(&host.workspace, path), lines: Some(lines) })
        };
        ranged().filter(|_| !services.sandbox.has(&whole.path)).unwrap_or(whole)
    }

    /// What the `read` tool gives, so the sandbox's hidden files and the limits of a page hold here too.
    pub(super) async fn read(&self, services: &Services, run: &Run, media: bool) -> Result<Vec<ResultBlock>> {
        if self.path.is_dir() {
            return Ok(vec![ResultBlock::Text(listing(self.path.clone()).await?)]);
        }
        let model = services.agent_model(&services.model_name, false)?;
        let cx = Agent::builder(model)
            .sandbox(services.sandbox.for_naming(&self.path))
            .build()
            .tool_context(SOURCE, run);
        let (offset, limit) =
            self.lines.map(|(from, to)| (from, to.saturating_sub(from).saturating_add(1))).unzip();
        let input = json!({"path": self.path.to_string_lossy(), "offset": offset, "limit": limit});
        let output = strands_tools::read(media).call(cx, input).await;
        Ok(output.map_err(|error| Error::new(error.0))?.content)
    }
}

/// A directory two levels deep, or one if that is too long, without what git ignores.
pub(super) async fn listing(directory: PathBuf) -> Result<String> {
    let list = move || {
        std::fs::read_dir(&directory).map_err(|cause| Error::file("list", &directory, cause))?;
        let (found, cut) =
            Some(entries(&directory, 2)).filter(|(_, cut)| !cut).unwrap_or_else(|| entries(&directory, 1));
        let lines = found.into_iter().map(|(depth, name)| format!("{}{name}", "  ".repeat(depth - 1)));
        let more = cut.then(|| format!("… only the first {MAX_ENTRIES} are shown"));
        Ok(super::text::lines_or(lines.chain(more), "(empty)"))
    };
    tokio::task::spawn_blocking(list).await.map_err(Error::new)?
}

/// Each entry's depth and name, which for a directory ends in a slash, and whether there were too many.
pub(super) fn entries(directory: &Path, depth: usize) -> (Vec<(usize, String)>, bool) {
    let mut walk = ignore::WalkBuilder::new(directory);
    walk.max_depth(Some(depth)).hidden(false).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".agent");
    let mut found = walk.build().flatten().filter(|entry| entry.depth() > 0).map(|entry| {
        let slash = if entry.file_type().is_some_and(|kind| kind.is_dir()) { "/" } else { "" };
        (entry.depth(), format!("{}{slash}", entry.file_name().to_string_lossy().replace('\n', " ")))
    });
    (found.by_ref().take(MAX_ENTRIES).collect(), found.next().is_some())
}
