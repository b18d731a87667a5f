//! Syntax colours, worked out on another thread so that a grammar never delays a key.
//!
//! A line's colours depend on the lines before it, so each is filed under a hash of the language and all lines
//! up to it. A block that grows keeps the colours it has, and the worker goes on from where it stopped.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use ratatui_core::style::Style;
use strands_core::lock;
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};
use tokio::sync::Notify;

use crate::row::Row;
use crate::theme::Theme;

/// Grammars backtrack, so minified lines and the far end of huge blocks stay plain.
const MAX_LINE_BYTES: usize = 500;
const MAX_BLOCK_LINES: usize = 2_000;
const MAX_REMEMBERED_LINES: usize = 100_000;

const SCOPES: [(&str, Token); 14] = [
    ("comment", Token::Comment),
    ("string", Token::String),
    ("constant", Token::Constant),
    ("keyword.operator", Token::Plain),
    ("keyword", Token::Keyword),
    ("storage", Token::Keyword),
    ("entity.name.function", Token::Function),
    ("support.function", Token::Function),
    ("support.macro", Token::Function),
    ("variable.function", Token::Function),
    ("entity", Token::Type),
    ("support", Token::Type),
    ("markup.inserted", Token::String),
    ("markup.deleted", Token::Deleted),
];

#[derive(Clone, Copy)]
enum Token {
    Plain,
    Comment,
    String,
    Constant,
    Keyword,
    Function,
    Type,
    Deleted,
}

/// Where each token of a line ends.
type Tokens = Vec<(usize, Token)>;

/// Marks rows that wait for their colours.
#[derive(Clone, Copy)]
pub(crate) struct Provisional(u64);

struct Job {
    language: String,
    lines: Vec<(u64, String)>,
}

#[derive(Default)]
struct Shared {
    known: Mutex<HashMap<u64, Tokens>>,
    /// How many jobs are done.
    version: AtomicU64,
    progress: Arc<Notify>,
}

#[derive(Default)]
pub(crate) struct Highlighter {
    shared: Arc<Shared>,
    /// Started at the first block of code.
    worker: OnceCell<mpsc::Sender<Job>>,
    missed: Cell<bool>,
}

impl Highlighter {
    /// Is told when more colours are known.
    pub(crate) fn progress(&self) -> Arc<Notify> {
        self.shared.progress.clone()
    }

    /// Lays something out. If any of its lines had to stay plain, the result is [`Provisional`].
    pub(crate) fn watch<T>(&self, lay_out: impl FnOnce() -> T) -> (T, Option<Provisional>) {
        let version = self.shared.version.load(Ordering::SeqCst);
        let result = lay_out();
        (result, self.missed.take().then_some(Provisional(version)))
    }

    /// Whether more colours are known than when something was laid out.
    pub(crate) fn has_news(&self, since: Option<Provisional>) -> bool {
        since.is_some_and(|since| since.0 != self.shared.version.load(Ordering::SeqCst))
    }

    /// A row for each line, in the colours known so far. `language` is a name or a file extension.
    pub(crate) fn rows(&self, language: &str, lines: &[&str], theme: &Theme) -> Vec<Row> {
        let mut hasher = DefaultHasher::new();
        language.hash(&mut hasher);
        let keyed = lines.iter().take(if language.is_empty() { 0 } else { MAX_BLOCK_LINES }).map(|line| {
            line.hash(&mut hasher);
            hasher.finish()
        });
        let keys: Vec<u64> = keyed.collect();
        let known = lock(&self.shared.known);
        if keys.last().is_some_and(|last| !known.contains_key(last)) {
            self.missed.set(true);
            let lines = keys.iter().zip(lines).map(|(key, line)| (*key, format!("{line}\n"))).collect();
            let _ = self.worker().send(Job { language: language.to_owned(), lines });
        }
        let paint = |(index, line): (usize, &&str)| {
            let (mut row, mut start) = (Row::default(), 0);
            for &(end, token) in keys.get(index).and_then(|key| known.get(key)).into_iter().flatten() {
                let end = end.min(line.len());
                row.push(line.get(start..end).unwrap_or_default(), token.style(theme));
                start = end;
            }
            row.with(line.get(start..).unwrap_or_default(), theme.text)
        };
        lines.iter().enumerate().map(paint).collect()
    }

    fn worker(&self) -> &mpsc::Sender<Job> {
        self.worker.get_or_init(|| {
            let ((sender, jobs), shared) = (mpsc::channel(), self.shared.clone());
            std::thread::spawn(move || work(&jobs, &shared));
            sender
        })
    }
}

impl Token {
    fn style(self, theme: &Theme) -> Style {
        match self {
            Self::Plain => theme.text,
            Self::Comment => theme.muted,
            Self::String => theme.success,
            Self::Constant => theme.warning,
            Self::Keyword => theme.art,
            Self::Function => theme.hover,
            Self::Type => theme.accent,
            Self::Deleted => theme.error,
        }
    }
}

fn work(jobs: &mpsc::Receiver<Job>, shared: &Shared) {
    let syntaxes = two_face::syntax::extra_newlines();
    let scopes: Vec<_> =
        SCOPES.iter().filter_map(|(name, token)| Some((Scope::new(name).ok()?, *token))).collect();
    // The state after the last line but one of the last job, since the very last may still be growing.
    let mut saved: Option<(u64, ParseState, ScopeStack)> = None;
    for Job { language, lines } in jobs {
        if lines.last().is_some_and(|(key, _)| lock(&shared.known).contains_key(key)) {
            continue;
        }
        let syntax = syntaxes.find_syntax_by_token(&language).unwrap_or(syntaxes.find_syntax_plain_text());
        let resumed = saved.clone().and_then(|(key, state, stack)| {
            Some((lines.iter().position(|line| line.0 == key)? + 1, state, stack))
        });
        let (start, mut state, mut stack) =
            resumed.unwrap_or((0, ParseState::new(syntax), ScopeStack::new()));
        let mut found = Vec::new();
        for (index, (key, line)) in lines.iter().enumerate().skip(start) {
            found.push((*key, tokens(line, &mut state, &mut stack, &syntaxes, &scopes).unwrap_or_default()));
            if index + 2 == lines.len() {
                saved = Some((*key, state.clone(), stack.clone()));
            }
        }
        let mut known = lock(&shared.known);
        if known.len() > MAX_REMEMBERED_LINES {
            known.clear();
            saved = None;
        }
        known.extend(found);
        shared.version.fetch_add(1, Ordering::SeqCst);
        shared.progress.notify_one();
    }
}

fn tokens(
    line: &str,
    state: &mut ParseState,
    stack: &mut ScopeStack,
    syntaxes: &SyntaxSet,
    scopes: &[(Scope, Token)],
) -> Option<Tokens> {
    let line = Some(line).filter(|line| line.len() <= MAX_LINE_BYTES)?;
    let changes = state.parse_line(line, syntaxes).ok()?;
    let mut tokens = Vec::new();
    for (range, change) in ScopeRangeIterator::new(&changes, line) {
        stack.apply(change).ok()?;
        let kind = |scope: &Scope| scopes.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        if !range.is_empty() {
            tokens.push((
                range.end,
                stack.as_slice().iter().rev().find_map(kind).map_or(Token::Plain, |found| found.1),
            ));
        }
    }
    Some(tokens)
}
