//! Streaming Markdown in, sentences that can be read aloud out.

use pulldown_cmark::{Event, Options, Parser};

/// A sentence that grows past this many bytes is cut at the next space, or at twice this anywhere.
const LONG: usize = 300;
/// Longer inline code is a command or an expression, not a name.
const LONGEST_NAME: usize = 40;
const ABBREVIATIONS: [&str; 7] = ["e.g.", "i.e.", "vs.", "mr.", "mrs.", "ms.", "dr."];

/// Splits a reply as it arrives. Code blocks, markup and addresses are left out.
#[derive(Debug, Default)]
pub struct Sentences {
    pending: String,
    /// What opened the code block that we are in.
    fence: Option<String>,
    /// Whether a sentence of this line has gone, so that `pending` is not its start.
    is_mid_line: bool,
}

impl Sentences {
    /// The sentences that `text` completes.
    pub fn push(&mut self, text: &str) -> Vec<String> {
        text.chars().filter_map(|next| self.step(next)).collect()
    }

    /// What is left at the end of a reply. The next text starts afresh.
    pub fn finish(&mut self) -> Option<String> {
        std::mem::take(self).end_line()
    }

    fn step(&mut self, next: char) -> Option<String> {
        if next == '\n' {
            return self.end_line();
        }
        if self.is_code() {
            self.pending.extend((self.pending.len() < LONG).then_some(next));
            return None;
        }
        let is_over = self.pending.len() > 2 * LONG
            || self.pending.ends_with(['。', '！', '？'])
            || next.is_whitespace() && (self.pending.len() > LONG || ends_sentence(&self.pending));
        let sentence = is_over.then(|| spoken(&std::mem::take(&mut self.pending), self.is_mid_line));
        self.is_mid_line |= is_over;
        self.pending.push(next);
        sentence.flatten()
    }

    fn end_line(&mut self) -> Option<String> {
        let sentence = if self.is_code() { None } else { spoken(&self.pending, self.is_mid_line) };
        if let Some(fence) = fence_of(&self.pending).filter(|_| !self.is_mid_line) {
            match &self.fence {
                None => self.fence = Some(fence.to_owned()),
                Some(open) if fence.starts_with(open) && self.pending.trim_end().ends_with(fence) => {
                    self.fence = None;
                }
                Some(_) => {}
            }
        }
        self.pending.clear();
        self.is_mid_line = false;
        sentence
    }

    fn is_code(&self) -> bool {
        let is_indented = self.pending.starts_with("    ") || self.pending.starts_with('\t');
        let is_item =
            self.pending.trim_start().starts_with(|first| matches!(first, '-' | '*' | '+' | '0'..='9'));
        !self.is_mid_line
            && (self.fence.is_some() || fence_of(&self.pending).is_some() || is_indented && !is_item)
    }
}

/// The backticks or tildes with which `line` opens or closes a code block.
fn fence_of(line: &str) -> Option<&str> {
    let line = line.trim_start_matches([' ', '\t', '>']);
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
}

fn ends_sentence(text: &str) -> bool {
    let bare = text.trim_end_matches(['*', '_', '"', '”', ')']);
    let word = bare.rsplit([' ', '(']).next().unwrap_or_default();
    bare.ends_with(['.', '!', '?'])
        && bare.contains(char::is_alphabetic)
        && text.matches('`').count().is_multiple_of(2)
        && !ABBREVIATIONS.iter().any(|short| short.eq_ignore_ascii_case(word))
}

fn spoken(markdown: &str, is_mid_line: bool) -> Option<String> {
    let (markdown, mut text) = (markdown.trim(), String::new());
    let is_number = markdown.trim_end_matches(['.', ')']).bytes().all(|byte| byte.is_ascii_digit());
    // After an escaped bracket, which is not spoken, `42.` or `- 5` opens no list.
    let lead = if is_mid_line || is_number { r"\[" } else { "" };
    for event in Parser::new_ext(&format!("{lead}{markdown}"), Options::ENABLE_TASKLISTS) {
        match event {
            Event::Code(code) if code.len() > LONGEST_NAME => text.push_str("code"),
            Event::Text(part) | Event::Code(part) | Event::Html(part) | Event::InlineHtml(part) => {
                text += &part
            }
            _ => {}
        }
    }
    let text = text.trim_matches('|').replace(" |", ",");
    let words = text.split_whitespace().map(|word| if word.contains("://") { "link" } else { word });
    let words = words.flat_map(|word| word.split(|mark| "*_`~|<>[]{}\\".contains(mark)));
    let text = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    text.contains(char::is_alphanumeric).then_some(text)
}
