//! Context windows and list prices, by model name.

use serde::Deserialize;
use strands_core::Price;

/// What a user knows of a model that the catalog lacks or has wrong.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelFacts {
    /// The most tokens in a request.
    pub context_window: Option<u64>,
    /// The most tokens in a response.
    pub max_output_tokens: Option<u64>,
    /// What its tokens cost.
    pub price: Option<Price>,
}

/// Name, the most tokens in a request, and US dollars per million input, output, cache-read and
/// cache-write tokens. As of January 2027.
const MODELS: &[(&str, u64, [f64; 4])] = &[
    ("claude-haiku-4-5", 200_000, [1.0, 5.0, 0.1, 1.25]),
    ("claude-haiku-5-5", 1_000_000, [0.1, 0.5, 0.01, 0.125]),
    ("claude-sonnet-4-5", 200_000, [3.0, 15.0, 0.3, 3.75]),
    ("claude-sonnet-4-6", 1_000_000, [3.0, 15.0, 0.3, 3.75]),
    ("claude-sonnet-5", 1_000_000, [2.0, 10.0, 0.2, 2.5]),
    ("claude-sonnet-5-5", 1_000_000, [2.0, 10.0, 0.1, 2.5]),
    ("claude-opus-4-5", 200_000, [5.0, 25.0, 0.5, 6.25]),
    ("claude-opus-4-6", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("claude-opus-4-7", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("claude-opus-4-8", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("claude-opus-5", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("claude-opus-5-5", 1_000_000, [4.0, 20.0, 0.2, 5.0]),
    ("claude-fable-5", 1_000_000, [10.0, 50.0, 1.0, 12.5]),
    ("claude-fable-5-1", 1_000_000, [10.0, 50.0, 0.25, 12.5]),
    ("claude-fable-5-2", 1_000_000, [8.0, 40.0, 0.2, 10.0]),
    ("claude-mythos-5", 1_000_000, [10.0, 50.0, 1.0, 12.5]),
    ("claude-mythos-5-1", 1_000_000, [10.0, 50.0, 0.25, 12.5]),
    ("claude-mythos-5-2", 1_000_000, [8.0, 40.0, 0.2, 10.0]),
    ("gpt-4o", 128_000, [2.5, 10.0, 1.25, 2.5]),
    ("gpt-4o-mini", 128_000, [0.15, 0.6, 0.075, 0.15]),
    ("gpt-4.1", 1_047_576, [2.0, 8.0, 0.5, 2.0]),
    ("gpt-4.1-mini", 1_047_576, [0.4, 1.6, 0.1, 0.4]),
    ("gpt-4.1-nano", 1_047_576, [0.1, 0.4, 0.025, 0.1]),
    ("o3", 200_000, [2.0, 8.0, 0.5, 2.0]),
    ("o4-mini", 200_000, [1.1, 4.4, 0.275, 1.1]),
    ("gpt-5", 272_000, [1.25, 10.0, 0.125, 1.25]),
    ("gpt-5-mini", 272_000, [0.25, 2.0, 0.025, 0.25]),
    ("gpt-5-nano", 272_000, [0.05, 0.4, 0.005, 0.05]),
    ("gpt-5.1", 272_000, [1.25, 10.0, 0.125, 1.25]),
    ("gpt-5.2", 272_000, [1.75, 14.0, 0.175, 1.75]),
    ("gpt-5.3-codex", 272_000, [1.75, 14.0, 0.175, 1.75]),
    ("gpt-5.4", 922_000, [2.5, 15.0, 0.25, 2.5]),
    ("gpt-5.4-mini", 272_000, [0.75, 4.5, 0.075, 0.75]),
    ("gpt-5.4-nano", 272_000, [0.2, 1.25, 0.02, 0.2]),
    ("gpt-5.5", 922_000, [5.0, 30.0, 0.5, 5.0]),
    ("gpt-5.6", 922_000, [4.0, 20.0, 0.4, 5.0]),
    ("gpt-5.6-sol", 922_000, [4.0, 20.0, 0.4, 5.0]),
    ("gpt-5.6-terra", 922_000, [2.0, 12.0, 0.2, 2.5]),
    ("gpt-5.6-luna", 922_000, [0.2, 1.2, 0.02, 0.25]),
    ("gpt-6-astra", 922_000, [10.0, 50.0, 1.0, 12.5]),
    ("gpt-6-sol", 922_000, [2.0, 10.0, 0.2, 2.5]),
    ("gpt-6-luna", 922_000, [0.1, 0.5, 0.01, 0.125]),
    ("gpt-6.1-sol", 922_000, [2.0, 10.0, 0.1, 2.5]),
    ("gpt-6.1-terra", 922_000, [1.0, 5.0, 0.05, 1.25]),
    ("gpt-6.2-astra", 922_000, [8.0, 40.0, 0.4, 10.0]),
    ("gpt-6.2-sol", 922_000, [2.0, 10.0, 0.1, 2.5]),
    ("gemini-2.5-pro", 1_048_576, [1.25, 10.0, 0.125, 1.25]),
    ("gemini-2.5-flash", 1_048_576, [0.3, 2.5, 0.03, 0.3]),
    ("gemini-2.5-flash-lite", 1_048_576, [0.1, 0.4, 0.01, 0.1]),
    ("gemini-3-flash-preview", 1_048_576, [0.5, 3.0, 0.05, 0.5]),
    ("gemini-3.1-pro-preview", 1_048_576, [2.0, 12.0, 0.2, 2.0]),
    ("gemini-3.1-flash-lite", 1_048_576, [0.25, 1.5, 0.025, 0.25]),
    ("gemini-3.5-flash", 1_048_576, [1.5, 9.0, 0.15, 1.5]),
    ("gemini-3.5-flash-lite", 1_048_576, [0.3, 2.5, 0.03, 0.3]),
    ("gemini-3.6-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    ("gemini-3.7-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    ("gemini-3.8-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    ("gemini-4-argon", 1_048_576, [2.0, 10.0, 0.1, 2.0]),
    ("gemini-4-carbon", 1_048_576, [2.0, 10.0, 0.1, 2.0]),
    ("gemini-4-hydrogen", 1_048_576, [1.5, 7.5, 0.075, 1.5]),
    ("gemini-4-neon", 1_048_576, [3.0, 15.0, 0.15, 3.0]),
    ("nova-micro", 128_000, [0.035, 0.14, 0.0088, 0.035]),
    ("nova-lite", 300_000, [0.06, 0.24, 0.015, 0.06]),
    ("nova-pro", 300_000, [0.8, 3.2, 0.2, 0.8]),
    ("nova-premier", 1_000_000, [2.5, 12.5, 0.625, 2.5]),
    ("nova-2-lite", 1_000_000, [0.3, 2.5, 0.075, 0.3]),
    ("grok-4.6", 500_000, [2.0, 6.0, 0.5, 2.0]),
    ("grok-4.7", 524_288, [2.0, 6.0, 0.5, 2.0]),
];

/// The windows of models that have no row, by the start of their name. The first match wins.
const FAMILIES: &[(&str, u64)] = &[
    ("gpt-3.5", 16_385),
    ("gpt-4", 128_000),
    ("gpt-5", 272_000),
    ("gpt-6", 922_000),
    ("gpt-oss", 128_000),
    ("gemini-", 1_048_576),
    ("llama3-8b", 8192),
    ("llama3-70b", 8192),
    ("llama", 128_000),
    ("mistral-small-2402", 32_000),
    ("mistral-large-2402", 32_000),
    ("mistral", 128_000),
];

/// The prefixes of Bedrock's inference profiles.
const GEOGRAPHIES: [&str; 9] = ["global.", "us.", "us-gov.", "eu.", "apac.", "au.", "jp.", "ca.", "in."];

/// The facts of the model with this [`name_of`].
pub(crate) fn look_up(name: &str) -> ModelFacts {
    let row = MODELS.iter().find(|row| row.0 == name);
    let family = || FAMILIES.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, window)| window);
    ModelFacts {
        context_window: row.map(|row| row.1).or_else(family),
        max_output_tokens: None,
        price: row.map(|&(_, _, [input, output, read, write])| Price {
            input,
            output,
            cache_read: Some(read),
            cache_write: Some(write),
        }),
    }
}

/// Splits a Bedrock id or ARN into its geography, which may be empty, and `vendor.model`.
pub(crate) fn split_geography(id: &str) -> (&str, &str) {
    let id = id.rsplit('/').next().unwrap_or(id);
    id.split_at(GEOGRAPHIES.iter().find(|prefix| id.starts_with(**prefix)).map_or(0, |prefix| prefix.len()))
}

/// A model's name without its route, vendor, date and revision, so that one row serves every provider.
pub(crate) fn name_of(id: &str) -> String {
    let id = split_geography(id).1.to_ascii_lowercase();
    let name = match id.split_once('.') {
        Some((vendor, name)) if vendor.bytes().all(|byte| byte.is_ascii_lowercase()) => name,
        _ => &id,
    };
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_date = |word: &str| matches!(word.len(), 4 | 8) && word.starts_with("20") && is_number(word);
    let is_revision = |word: &str| word.contains(':') || word.strip_prefix('v').is_some_and(is_number);
    let words = name.split('-').take_while(|word| !is_date(word) && !is_revision(word));
    let name = words.collect::<Vec<_>>().join("-");
    // Gateways write `claude-sonnet-4.5`.
    if name.starts_with("claude-") { name.replace('.', "-") } else { name }
}
