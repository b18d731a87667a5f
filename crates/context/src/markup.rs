//! Puts other people's text between our tags, so that it cannot pass for ours.

use strands_core::Block;

const REMINDER: &str = "system-reminder";

/// A note from the harness to the model. It stays in the history, out of the user's sight.
pub fn reminder(source: &str, text: &str) -> Block {
    Block::injected(source, format!("<{REMINDER}>\n{}\n</{REMINDER}>", defuse(text, &[REMINDER])))
}

/// `text` as one line of XML character data.
pub fn escape_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => line.push_str("&amp;"),
            '<' => line.push_str("&lt;"),
            '>' => line.push_str("&gt;"),
            _ => line.push(if c.is_control() { ' ' } else { c }),
        }
    }
    line
}

/// `text` with only `tags` escaped. Code and Markdown stay as they are, so a model can quote them exactly.
pub fn defuse(text: &str, tags: &[&str]) -> String {
    let mut pieces = text.split('<');
    let mut defused = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let name = piece.trim_start_matches(['/', ' ']);
        let is_tag = |tag: &&str| {
            name.split_at_checked(tag.len()).is_some_and(|(head, rest)| {
                head.eq_ignore_ascii_case(tag) && !rest.starts_with(char::is_alphanumeric)
            })
        };
        defused.extend([if tags.iter().any(is_tag) { "&lt;" } else { "<" }, piece]);
    }
    defused
}
