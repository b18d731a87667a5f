//! Long-term memory, wherever it is kept: finding facts, showing them to a model, and having a model write them.

mod extract;
mod recall;
mod words;

pub use extract::{KNOWN_SHOWN, extract, extraction_request};
pub use recall::{Recall, excerpt, search_memory};
use strands_core::text::clip;
use strands_core::{BoxError, Role, async_trait};
pub use words::{Term, gist, terms};

/// How many turns gather before a model is asked for the facts in them.
pub const TURNS_PER_EXTRACTION: usize = 5;
const MAX_MESSAGE_CHARS: usize = 2_000;
const MAX_TURN_BYTES: usize = 8 << 10;
const MAX_SLUG_CHARS: usize = 50;
/// The usual BM25 parameters.
const K1: f64 = 1.2;
const B: f64 = 0.75;

/// Where facts are kept and searched.
#[async_trait]
pub trait MemoryStore: Send + Sync {
    /// Up to `limit` matches, best first. The model reads them as they are, so keep them short.
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError>;

    /// Keeps a fact. By default the store is read-only.
    async fn add(&self, _fact: &str) -> Result<(), BoxError> {
        Err("this memory is read-only".into())
    }
}

/// A memory that matches a query.
#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    /// What the store calls it.
    pub key: String,
    /// The fact.
    pub content: String,
    /// Higher is better. A hit far below the best one is not recalled.
    pub score: f64,
}

/// What was said in one turn, within a bound.
#[derive(Default)]
pub struct TurnNotes(Vec<(Role, String)>);

impl TurnNotes {
    /// Adds the text of a message.
    pub fn push(&mut self, role: Role, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let (turn, speaker) = (&mut self.0, if role == Role::User { "user" } else { "assistant" });
        turn.push((role, format!("{speaker}: {}\n", clip(text.trim(), MAX_MESSAGE_CHARS))));
        // Remarks along the way go first: the request and the answer say the most.
        while turn.len() > 2 && turn.iter().map(|(_, line)| line.len()).sum::<usize>() > MAX_TURN_BYTES {
            let remark = turn[..turn.len() - 1].iter().position(|(role, _)| *role == Role::Assistant);
            turn.remove(remark.unwrap_or(0));
        }
    }

    /// Gives the notes, and starts the next turn's.
    pub fn take(&mut self) -> String {
        self.0.drain(..).map(|(_, line)| line).collect()
    }
}

/// The names of the documents that share a term with `query`, with their BM25 scores, best first.
pub fn rank<'a>(
    documents: impl Iterator<Item = (&'a str, &'a [Term])>,
    mut query: Vec<Term>,
) -> Vec<(&'a str, f64)> {
    query.sort_unstable();
    query.dedup();
    let (mut holders, mut matches, mut count, mut total_length) =
        (vec![0.0; query.len()], Vec::new(), 0.0, 0);
    for (name, terms) in documents {
        count += 1.0;
        total_length += terms.len();
        let mut found: Vec<_> = terms.iter().filter_map(|term| query.binary_search(term).ok()).collect();
        found.sort_unstable();
        found.chunk_by(PartialEq::eq).for_each(|same| holders[same[0]] += 1.0);
        matches.extend((!found.is_empty()).then_some((name, terms.len(), found)));
    }
    let rarity: Vec<f64> = holders.iter().map(|n: &f64| f64::ln_1p((count - n + 0.5) / (n + 0.5))).collect();
    let mut ranked = Vec::with_capacity(matches.len());
    for (name, length, found) in matches {
        let damping = K1 * (1.0 - B + B * length as f64 * count / total_length as f64);
        let weight = |same: &[usize]| rarity[same[0]] * (K1 + 1.0) / (1.0 + damping / same.len() as f64);
        ranked.push((name, found.chunk_by(PartialEq::eq).map(weight).sum::<f64>()));
    }
    ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(b.0)));
    ranked
}

/// A name for a fact, from its first line. `None` if that has nothing to make one of.
pub fn slug(fact: &str) -> Option<String> {
    let title = fact.lines().next().unwrap_or_default().trim_start_matches('#').to_lowercase();
    let kept: String =
        title.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '-' || c.is_whitespace()).collect();
    let mut slug = kept.split_whitespace().collect::<Vec<_>>().join("-");
    slug.truncate(MAX_SLUG_CHARS);
    // A name that starts with a hyphen would read as an option.
    Some(slug.trim_matches('-').to_owned()).filter(|slug| !slug.is_empty())
}

/// `text` as the content of an XML element.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
