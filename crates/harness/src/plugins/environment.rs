//! The `environment` plugin: tells the model where it is, and what the project asks of agents.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::text::decode_lossy;
use strands_core::{Block, Env, Event, Hook, Message, async_trait, lock};

use crate::context::{Compacted, window_of};
use crate::markup::{defuse, escape_line, reminder};
use crate::services::Services;

/// The sources of the two blocks. They change apart, so that a new day does not repeat the instructions.
const FACTS: &str = "environment";
const INSTRUCTIONS: &str = "instructions";
const WITHDRAWN: &str = "The project's instruction file is gone, and no longer applies.";
const GARBLED: &str = "some characters of the project's instruction file are unreadable; save it as UTF-8";

/// The first of these that has any text is used.
pub const INSTRUCTION_FILES: [&str; 8] =
    ["AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", "claude.md", "Claude.md", "CLAUDE.MD"];
const MAX_INSTRUCTION_CHARS: u64 = 16_000;

const LISTED_FILES: [&str; 2] = ["AGENTS.md", "README.md"];
const SKIPPED_DIRECTORIES: [&str; 8] =
    ["node_modules", "dist", "build", "target", "__pycache__", "venv", "site-packages", "vendor"];
const MAX_DEPTH: usize = 2;
const MAX_LISTED: usize = 20;
/// The walk comes before the first request, so it stops at either of these.
const MAX_DIRECTORIES: usize = 128;
const MAX_ENTRIES: usize = 4_000;

pub(super) struct Environment {
    services: Arc<Services>,
    other_files: OnceLock<String>,
    /// So that a file that cannot be used is reported once.
    warned: OnceLock<()>,
}

#[async_trait]
impl Hook for Environment {
    /// Late, so that its blocks come before those of other hooks and these see only the user's input.
    fn order(&self) -> i32 {
        40
    }

    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        if event.input.iter().all(|block| block.is_blank() || matches!(block, Block::Injected { .. })) {
            return Ok(());
        }
        // At four characters a token, that is an eighth of the window.
        let max_chars = window_of(&**cx.agent.model(), cx.run).await.map_or(u64::MAX, |window| window / 2);
        let instructions = self.instructions(max_chars.min(MAX_INSTRUCTION_CHARS) as usize).await;
        let warn = |text| *self.warned.get_or_init(|| cx.run.emit(Event::Warning { text }));
        let instructions = instructions.map_err(warn).unwrap_or_default();
        if instructions.as_ref().is_some_and(|text| text.contains([char::REPLACEMENT_CHARACTER, '\0'])) {
            warn(GARBLED.into());
        }
        let history = cx.agent.conversation().messages();
        let instructions = instructions.or_else(|| newest(history, INSTRUCTIONS).map(|_| WITHDRAWN.into()));
        // The facts distract a small model more than they help: it spells out long paths, and gets them wrong.
        let facts = (!self.services.setup.is_lean(cx.agent.model().id())).then(|| self.facts());
        let current = [(FACTS, facts), (INSTRUCTIONS, instructions)];
        let news = current.into_iter().filter_map(|(source, text)| {
            let block = reminder(source, &self.services.secrets.mask(&text?));
            (newest(history, source) != Some(&block)).then_some(block)
        });
        event.input.splice(..0, news);
        Ok(())
    }
}

impl Environment {
    pub(super) fn new(services: Arc<Services>) -> Self {
        Self { services, other_files: OnceLock::new(), warned: OnceLock::new() }
    }

    fn facts(&self) -> String {
        let (workspace, remote) = (self.services.sandbox.workspace(), self.services.sandbox.remote());
        let other_files = self.other_files.get_or_init(|| {
            let guides = if remote.is_some() { Vec::new() } else { guides(workspace) };
            let paths: Vec<_> = guides.iter().map(|path| escape_line(&path.to_string_lossy())).collect();
            if paths.is_empty() {
                String::new()
            } else {
                format!("\nGuides to read when relevant: {}", paths.join(", "))
            }
        });
        format!(
            "<environment>\nPlatform: {}\nDate: {}\nWorking directory: {}\n</environment>{other_files}",
            remote.map_or_else(
                || rustix::system::uname().sysname().to_string_lossy().into_owned(),
                |remote| defuse(remote.platform(), &[FACTS]).to_string(),
            ),
            today(&self.services.setup.host.env),
            defuse(&workspace.to_string_lossy(), &[FACTS]),
        )
    }

    /// The project's instructions as they are now, or a warning.
    async fn instructions(&self, max_chars: usize) -> Result<Option<String>, String> {
        for name in INSTRUCTION_FILES {
            let text = match self.read_start(name, max_chars).await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.map_err(|error| format!("skipped {name}: {error}"))?,
            };
            let text = text.trim().replace("\r\n", "\n");
            let (text, rest) =
                text.split_at(text.char_indices().nth(max_chars).map_or(text.len(), |(end, _)| end));
            if !text.is_empty() {
                let cut = if rest.is_empty() { "" } else { "\n[Cut here. Read the file for the rest.]" };
                let text = defuse(text, &[name]);
                return Ok(Some(format!(
                    "Follow the project's instructions:\n<{name}>\n{text}{cut}\n</{name}>"
                )));
            }
        }
        Ok(None)
    }

    /// Enough of a workspace file to tell whether it has more than `chars` characters.
    async fn read_start(&self, name: &str, chars: usize) -> io::Result<String> {
        let Services { setup, sandbox, .. } = &*self.services;
        let inside = |path: PathBuf, workspace: &Path| match path.starts_with(workspace) {
            true => Ok(path),
            false => Err(io::Error::other("it is a link that leads out of the workspace")),
        };
        let (limit, mut bytes) = ((chars as u64 + 2) * 4, Vec::new());
        if let Some(project) = setup.options.project.as_ref().filter(|_| setup.options.tenant) {
            // The project is the operator's, and no client's tools act in it.
            let path = project.join(name);
            // Most names are absent, which one call tells. Resolving takes one for each directory.
            path.symlink_metadata()?;
            fs::File::open(inside(path.canonicalize()?, project)?)?.take(limit).read_to_end(&mut bytes)?;
        } else if sandbox.remote().is_none() && !sandbox.has(&sandbox.workspace().join(name)) {
            // Opening would have the sandbox work out its rules, which takes hundreds of system calls.
            return Err(ErrorKind::NotFound.into());
        } else {
            let path = inside(sandbox.resolve(Path::new(name))?, sandbox.workspace())?;
            sandbox.open(&path).await?.reader.take(limit).read_to_end(&mut bytes)?;
        }
        Ok(decode_lossy(&bytes).into_owned())
    }
}

/// The newest of each block, if the compaction removed it.
pub(crate) fn reminders(Compacted { before, after, .. }: &Compacted) -> Vec<Block> {
    let lost = |source| newest(before, source).filter(|&block| newest(after, source) != Some(block));
    [FACTS, INSTRUCTIONS].into_iter().filter_map(lost).cloned().collect()
}

fn today(env: &Env) -> Date {
    let local = env.get("TZ").is_none().then(local_zone).flatten();
    Timestamp::now().to_zoned_datetime(local.unwrap_or_else(TimeZone::system)).date()
}

/// `TimeZone::system` lists the whole zone database first, which start-up cannot afford.
fn local_zone() -> Option<TimeZone> {
    /// Parsing the file costs far more than reading it.
    static LAST: Mutex<Option<(Vec<u8>, TimeZone)>> = Mutex::new(None);
    let bytes = fs::read("/etc/localtime").ok()?;
    let mut last = lock(&LAST);
    if last.as_ref().is_none_or(|(known, _)| *known != bytes) {
        *last = TimeZone::tzif("local", &bytes).ok().map(|zone| (bytes, zone));
    }
    last.as_ref().map(|(_, zone)| zone.clone())
}

fn newest<'a>(messages: &'a [Arc<Message>], wanted: &str) -> Option<&'a Block> {
    let mut blocks = messages.iter().flat_map(|message| &message.content);
    blocks.rfind(|block| matches!(block, Block::Injected { source, .. } if source == wanted))
}

/// The nearest guides below the workspace, breadth first. Links are not followed.
fn guides(workspace: &Path) -> Vec<PathBuf> {
    let (mut found, mut waiting) = (Vec::new(), VecDeque::from([(PathBuf::new(), 0)]));
    let mut entries_left = MAX_ENTRIES;
    for _ in 0..MAX_DIRECTORIES {
        let Some((directory, depth)) = waiting.pop_front().filter(|_| entries_left > 0) else { break };
        let entries = fs::read_dir(workspace.join(&directory)).into_iter().flatten().flatten();
        // One huge directory must not use up the whole walk.
        let entries = entries.take(entries_left.min(MAX_ENTRIES / 4)).inspect(|_| entries_left -= 1);
        let mut entries: Vec<_> = entries
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.file_type().ok()?)))
            .collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in entries {
            let listed = &LISTED_FILES[usize::from(depth == 0)..];
            if kind.is_file() && listed.iter().any(|listed| listed.eq_ignore_ascii_case(&name)) {
                found.push(directory.join(name));
            } else if kind.is_dir()
                && depth < MAX_DEPTH
                && !name.starts_with('.')
                && !SKIPPED_DIRECTORIES.contains(&&*name)
            {
                waiting.push_back((directory.join(name), depth + 1));
            }
        }
    }
    // If there are too many, instructions matter more than introductions.
    found
        .sort_by_key(|path| !path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(LISTED_FILES[0])));
    found.truncate(MAX_LISTED);
    found
}
