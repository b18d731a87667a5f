//! What a Claude model takes, read from its name. Anthropic's API, Bedrock and Mantle share this.

use serde_json::{Map, Value, json};

use crate::Effort::{self, High, Low, Max, Medium, Off, Xhigh};
use crate::effort::Levels;

pub(crate) const LEVELS: &[Effort] = &[Low, Medium, High, Xhigh, Max];
const MIN_BUDGET: u64 = 1024;

/// A model of the Claude family.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Claude {
    line: Line,
    /// Major and minor. A name without one counts as the newest.
    pub(crate) version: (u32, u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Line {
    OpusOrSonnet,
    Haiku,
    Other,
}

impl Claude {
    /// Reads a catalog name: `claude-opus-4-8`, or in the older order `claude-3-5-haiku`.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let words = name.strip_prefix("claude-")?.split('-');
        let line = words.clone().find_map(|word| match word {
            "opus" | "sonnet" => Some(Line::OpusOrSonnet),
            "haiku" => Some(Line::Haiku),
            _ => None,
        });
        let mut numbers = words.filter(|word| word.len() <= 2).filter_map(|word| word.parse().ok());
        let version = (numbers.next().unwrap_or(u32::MAX), numbers.next().unwrap_or(0));
        Some(Self { line: line.unwrap_or(Line::Other), version })
    }

    pub(crate) fn levels(self) -> Levels {
        match self.version {
            version if version < (4, 5) => Levels::NONE,
            _ if self.takes_budget() => Levels::opt_in(LEVELS),
            (4, 6) => Levels::opt_in(&[Low, Medium, High, Max]),
            (4, _) => Levels::opt_in(LEVELS),
            (5, 0) if self.line == Line::OpusOrSonnet => Levels::switchable(LEVELS),
            _ => Levels::always(LEVELS),
        }
    }

    pub(crate) fn max_output_tokens(self) -> u64 {
        match self.version {
            version if version < (3, 5) => 4096,
            (3, 5) => 8192,
            version if version < (4, 5) => 32_000,
            _ if self.takes_budget() => 64_000,
            _ => 128_000,
        }
    }

    /// Whether thinking is set by a number of tokens and not by a level.
    fn takes_budget(self) -> bool {
        self.version < if self.line == Line::Haiku { (5, 5) } else { (4, 6) }
    }
}

/// The request fields that set thinking. A model that is not Claude gets the newest form.
pub(crate) fn thinking(
    claude: Option<Claude>,
    effort: Option<Effort>,
    max_tokens: u64,
) -> Map<String, Value> {
    let fields = match effort {
        None => vec![],
        Some(Off) => vec![("thinking", json!({"type": "disabled"}))],
        Some(_) if claude.is_some_and(Claude::takes_budget) && max_tokens <= MIN_BUDGET => vec![],
        Some(level) if claude.is_some_and(Claude::takes_budget) => {
            let budget = match level {
                Low => 2048,
                Medium => 8192,
                Xhigh => 32_768,
                Max => 49_152,
                _ => 16_384,
            };
            vec![("thinking", json!({"type": "enabled", "budget_tokens": (max_tokens - 1).min(budget)}))]
        }
        Some(level) => vec![
            ("thinking", json!({"type": "adaptive", "display": "summarized"})),
            ("output_config", json!({"effort": level})),
        ],
    };
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
