//! Turns text into the terms that search compares.
//!
//! Terms are kept in the CLI's index cache: a change here needs a new version of it.

use rust_stemmers::{Algorithm, Stemmer};

/// The hash of a stemmed word.
pub type Term = u32;

/// Longer words are data, not English.
const MAX_STEMMED_BYTES: usize = 32;

/// The terms of `text`, in order, without words too common to tell entries apart.
pub fn terms(text: &str) -> Vec<Term> {
    stems(text, is_common)
}

/// Equal for two statements that differ only in case, punctuation, articles and inflection. Order and words
/// such as "not" count.
pub fn gist(text: &str) -> Vec<Term> {
    let mut gist = stems(text, |word| matches!(word, "a" | "an" | "the"));
    // They tell C from C++ and C#, and "< 3" from "> 3".
    let signs = text.trim_start_matches(['#', ' ']).bytes().filter(|byte| b"+#<>=".contains(byte));
    gist.extend(signs.map(Term::from));
    gist
}

fn stems(text: &str, skip: fn(&str) -> bool) -> Vec<Term> {
    let (stemmer, text) = (Stemmer::create(Algorithm::English), text.to_lowercase());
    let mut terms = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !skip(word)) {
        if word.contains(is_unspaced) {
            // These scripts mark no word boundaries, so each pair of characters stands for a word.
            let characters: Vec<char> = word.chars().collect();
            for run in characters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
                let width = if is_unspaced(run[0]) { run.len().min(2) } else { run.len() };
                terms.extend(run.windows(width).map(|part| hash(&String::from_iter(part))));
            }
        } else if word.len() <= MAX_STEMMED_BYTES {
            terms.push(hash(&stemmer.stem(word)));
        } else {
            terms.push(hash(word));
        }
    }
    terms
}

fn hash(word: &str) -> Term {
    crc32fast::hash(word.as_bytes())
}

/// Thai to Burmese, Khmer, kana, Han and Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

#[rustfmt::skip]
fn is_common(word: &str) -> bool {
    matches!(
        word,
        "a" | "about" | "am" | "an" | "and" | "any" | "are" | "as" | "at" | "be" | "been" | "but" | "by" | "can"
            | "could" | "did" | "do" | "does" | "for" | "from" | "had" | "has" | "have" | "how" | "i" | "if" | "in"
            | "into" | "is" | "it" | "its" | "me" | "my" | "no" | "not" | "of" | "on" | "or" | "our" | "please" | "s"
            | "should" | "so" | "t" | "than" | "that" | "the" | "their" | "them" | "then" | "there" | "these"
            | "they" | "this" | "to" | "was" | "we" | "were" | "what" | "when" | "where" | "which" | "who" | "why"
            | "will" | "with" | "would" | "you" | "your"
    )
}
