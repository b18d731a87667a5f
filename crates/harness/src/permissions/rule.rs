//! Rules, as the user writes them: `tool` or `tool(pattern)`.
//!
//! An allow rule is read narrowly and a deny rule widely, so that a doubt never lets a call through.

use std::sync::Arc;

use super::command::CommandPattern;
use super::path::PathPattern;
use super::site::SitePattern;

/// Stands for a tool in rules about commands that leave the sandbox.
pub(super) use strands_tools::OUTSIDE_SANDBOX;

/// The list that a rule is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Allow,
    Deny,
}

pub(super) struct Rule {
    /// As written.
    pub(super) text: String,
    /// In lower case.
    pub(super) tool: String,
    pub(super) pattern: Pattern,
}

pub(super) enum Pattern {
    Any,
    Command(CommandPattern),
    Path(PathPattern),
    Site(SitePattern),
}

/// Text in which some stars stand for any run of characters. It is kept as the pieces between them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Wildcard(pub(super) Vec<String>);

impl Rule {
    /// The error names the rule.
    pub(super) fn parse_all(texts: &[String], side: Side) -> Result<Vec<Arc<Self>>, String> {
        let parse = |text: &String| {
            Self::parse(text.trim(), side).map(Arc::new).map_err(|cause| format!("the rule `{text}` {cause}"))
        };
        texts.iter().map(parse).collect()
    }

    fn parse(text: &str, side: Side) -> Result<Self, String> {
        let (tool, pattern) = match text.split_once('(') {
            Some((tool, rest)) => (tool, rest.strip_suffix(')').ok_or("does not end with `)`")?.trim()),
            None => (text, "*"),
        };
        let tool = tool.trim().to_ascii_lowercase();
        if !is_tool_pattern(&tool) {
            return Err("is not of the form `tool` or `tool(pattern)`".into());
        }
        let pattern = match (tool.as_str(), pattern) {
            (_, "") => return Err("has an empty pattern".into()),
            (OUTSIDE_SANDBOX, "*") if side == Side::Allow => {
                return Err("must name a command; to run all of them unconfined, use `--sandbox off`".into());
            }
            ("shell" | OUTSIDE_SANDBOX | "read" | "write" | "edit" | "web_fetch", "*") => Pattern::Any,
            (_, "*") if !text.contains('(') => Pattern::Any,
            ("shell" | OUTSIDE_SANDBOX, _) => {
                // Other agents write "with any arguments" as `rm:*`.
                let spaced = pattern
                    .strip_suffix(":*")
                    .filter(|_| side == Side::Deny)
                    .map(|prefix| format!("{prefix}* *"));
                Pattern::Command(CommandPattern::parse(spaced.as_deref().unwrap_or(pattern))?)
            }
            ("read" | "write" | "edit", _) => Pattern::Path(PathPattern::parse(pattern, side)?),
            ("web_fetch", _) => Pattern::Site(SitePattern::parse(pattern)?),
            _ => {
                let tools = format!("shell, {OUTSIDE_SANDBOX}, read, write, edit and web_fetch");
                return Err(format!("has a pattern, which only {tools} take"));
            }
        };
        Ok(Self { text: text.to_owned(), tool, pattern })
    }

    /// Whether the rule is about every call to the tool called `name`.
    pub(super) fn covers_tool(&self, name: &str) -> bool {
        matches!(self.pattern, Pattern::Any)
            && matches_pieces(self.tool.split('*'), &name.to_ascii_lowercase())
    }
}

/// Whether `text` is a tool's name, perhaps with stars.
pub(crate) fn is_tool_pattern(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c))
}

impl Wildcard {
    /// Takes every star in `text` as a wildcard.
    pub(crate) fn new(text: &str) -> Self {
        Self(text.split('*').map(str::to_owned).collect())
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        matches_pieces(self.0.iter().map(String::as_str), text)
    }

    /// The text, if it has no wildcard.
    pub(super) fn literal(&self) -> Option<&str> {
        match &self.0[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether it is a lone star.
    pub(super) fn is_star(&self) -> bool {
        self.0.len() > 1 && self.0.iter().all(String::is_empty)
    }
}

fn matches_pieces<'a>(mut pieces: impl DoubleEndedIterator<Item = &'a str>, text: &str) -> bool {
    let Some(rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let Some(middle) = rest.strip_suffix(last) else { return false };
    pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}
