//! Token counts and money, with one meaning for every provider.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Token counts. A counter that the provider did not send is `None`, never zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// The whole reply, reasoning included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    /// The part of the input that was read from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_input_tokens: Option<u64>,
    /// The part of the input that was written to a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_input_tokens: Option<u64>,
}

/// US dollars per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Price {
    /// For the prompt.
    pub input: f64,
    /// For the reply.
    pub output: f64,
    /// The input price where absent.
    pub cache_read: Option<f64>,
    /// The input price where absent.
    pub cache_write: Option<f64>,
}

/// What one or more model calls consumed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spend {
    /// The tokens.
    pub usage: Usage,
    /// US dollars, for the calls whose price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Usage {
    /// Input and output together.
    pub fn total_tokens(&self) -> Option<u64> {
        sum_known(self.input_tokens, self.output_tokens, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let add = |total: &mut Option<u64>, more| *total = sum_known(*total, more, u64::saturating_add);
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.cache_read_input_tokens, other.cache_read_input_tokens);
        add(&mut self.cache_write_input_tokens, other.cache_write_input_tokens);
    }
}

impl Price {
    /// The cost of `usage` in US dollars, if it holds any count.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        usage.total_tokens()?;
        let count = |tokens: Option<u64>| tokens.unwrap_or(0) as f64;
        let (read, written) = (count(usage.cache_read_input_tokens), count(usage.cache_write_input_tokens));
        let uncached = (count(usage.input_tokens) - read - written).max(0.0);
        let micro_dollars = uncached * self.input
            + read * self.cache_read.unwrap_or(self.input)
            + written * self.cache_write.unwrap_or(self.input)
            + count(usage.output_tokens) * self.output;
        Some(micro_dollars / 1e6)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.cost = sum_known(self.cost, other.cost, |a, b| a + b);
    }
}

fn sum_known<T>(a: Option<T>, b: Option<T>, add: impl Fn(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(add)
}
