//! Takes `<answer>` and `</answer>` out of text that arrives in pieces.

const TAGS: [&str; 2] = ["<answer>", "</answer>"];

/// The space around the whole goes too. Whatever the model wrote outside the tags stays.
#[derive(Default)]
pub(super) struct AnswerTags {
    has_spoken: bool,
    /// Space that may be the end of the reply.
    space: String,
    /// What follows it, and may be the start of a tag.
    partial_tag: String,
}

impl AnswerTags {
    /// The text that is now certain.
    pub(super) fn strip(&mut self, piece: &str) -> String {
        let text = std::mem::take(&mut self.partial_tag) + piece;
        let (mut certain, mut rest) = (String::new(), text.as_str());
        while let Some(next) = rest.chars().next() {
            if let Some(after) = TAGS.iter().find_map(|tag| rest.strip_prefix(tag)) {
                rest = after;
                continue;
            }
            if TAGS.iter().any(|tag| tag.starts_with(rest)) {
                break;
            }
            if !next.is_whitespace() {
                certain.extend(self.space.drain(..).chain([next]));
                self.has_spoken = true;
            } else if self.has_spoken {
                self.space.push(next);
            }
            rest = &rest[next.len_utf8()..];
        }
        self.partial_tag = rest.to_owned();
        certain
    }

    /// At the end of the reply: what turned out to be no tag.
    pub(super) fn rest(&self) -> String {
        if self.partial_tag.is_empty() {
            String::new()
        } else {
            format!("{}{}", self.space, self.partial_tag)
        }
    }
}
