//! A model's name, and everything that follows from it without asking a server.

use std::collections::BTreeMap;

use strands_core::{ModelError, Price};

use crate::Effort::{self, High, Low, Max, Medium, Minimal, Xhigh};
use crate::catalog::{self, ModelFacts};
use crate::claude::{self, Claude};
use crate::effort::Levels;
use crate::failure::fatal;
use crate::provider::Provider;

const EVERY_LEVEL: &[Effort] = &[Minimal, Low, Medium, High, Xhigh, Max];
const USUAL_COSMOS: &str = "nvidia/Cosmos3-Nano";
/// What Bedrock adds to the price of newer models when requests must stay in one geography.
const REGIONAL_PREMIUM: f64 = 1.1;

/// One model of one provider.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) provider: Provider,
    /// As the provider knows it.
    pub(crate) id: String,
    /// As the catalog knows it.
    pub(crate) name: String,
    pub(crate) claude: Option<Claude>,
    /// The user's facts over the catalog's.
    pub(crate) facts: ModelFacts,
}

impl Target {
    /// Splits at the first `/`. A bare id or an ARN is Bedrock's, but `claude-*` is Anthropic's.
    pub(crate) fn parse(model: &str, overrides: &BTreeMap<String, ModelFacts>) -> Result<Self, ModelError> {
        let model = model.trim();
        if model.split('/').next().is_some_and(|provider| provider.trim().eq_ignore_ascii_case("local")) {
            return Err(fatal(format!("`{}` runs in the process, not on a server", model.escape_debug()))
                .with_hint("make it with `strands_local::LocalModel::new`"));
        }
        let (provider, id) = match model.split_once('/') {
            Some((provider, id)) if !model.starts_with("arn:") => (Provider::parse(provider)?, id.trim()),
            _ if model.starts_with("claude-") => (Provider::Anthropic, model),
            _ if Provider::parse(model).is_ok() => (Provider::parse(model)?, ""),
            _ => (Provider::Bedrock, model),
        };
        let id = if provider == Provider::Cosmos && id.is_empty() { USUAL_COSMOS } else { id };
        if id.is_empty() || id.contains(char::is_control) {
            return Err(fatal(format!("`{}` does not name a model", model.escape_debug()))
                .with_hint("write the model as PROVIDER/ID, such as `anthropic/claude-opus-5`"));
        }
        // A local model that is named after a hosted one has neither its window nor its price.
        let name = if provider == Provider::Ollama { String::new() } else { catalog::name_of(id) };
        let (claude, facts) = (Claude::parse(&name), catalog::look_up(&name));
        let mut target = Self { provider, id: id.to_owned(), name, claude, facts };
        target.facts.price = target.facts.price.map(|price| target.with_premium(price));

        if let Some(given) = overrides.get(&target.full_name()).or_else(|| overrides.get(id)) {
            if given.context_window == Some(0) || given.max_output_tokens == Some(0) {
                return Err(fatal(format!("a token limit of `{model}` is zero"))
                    .with_hint("correct `contextWindow` or `maxOutputTokens` under `models` in the config"));
            }
            target.facts = ModelFacts {
                context_window: given.context_window.or(target.facts.context_window),
                max_output_tokens: given.max_output_tokens,
                price: given.price.or(target.facts.price),
            };
        }
        Ok(target)
    }

    /// `provider/id`.
    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.provider.name(), self.id)
    }

    /// Whether the catalog name starts with any of `prefixes`.
    pub(crate) fn is(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }

    /// What to send for `effort`.
    pub(crate) fn resolve(&self, effort: Effort) -> Result<Option<Effort>, ModelError> {
        let levels = self.levels();
        match effort {
            Effort::Auto => Ok(levels.auto),
            Effort::Off => Ok(levels.off),
            level if levels.offered.contains(&level) => Ok(Some(level)),
            level => {
                let accepted: Vec<_> = levels.accepted().iter().map(Effort::to_string).collect();
                Err(fatal(format!("`{}` has no effort `{level}`", self.full_name()))
                    .with_hint(format!("use one of {}", accepted.join(", "))))
            }
        }
    }

    pub(crate) fn levels(&self) -> Levels {
        let unknown = Levels::on_request(EVERY_LEVEL);
        match (self.provider, self.claude) {
            (Provider::Ollama, _) => {
                Levels { off: Some(Effort::Off), ..Levels::on_request(&[Low, Medium, High, Max]) }
            }
            (Provider::LiteLlm, _) => Levels { off: self.gpt_levels().and_then(|gpt| gpt.off), ..unknown },
            (Provider::Cosmos, _) => Levels::on_request(&[High]),
            (Provider::Google, _) => self.gemini_levels(),
            (Provider::OpenAi, _) => self.gpt_levels().unwrap_or(unknown),
            (_, Some(claude)) => claude.levels(),
            (Provider::Anthropic, None) => Levels::on_request(claude::LEVELS),
            _ if self.is(&["grok-"]) => Levels::always(&[Low, Medium, High, Xhigh]),
            (Provider::Mantle, None) => self.gpt_levels().unwrap_or(unknown),
            _ if self.is(&["nova-2"]) => Levels::opt_in(&[Low, Medium, High]),
            _ if self.is(&["qwen"]) => Levels::switchable(EVERY_LEVEL),
            (Provider::Bedrock, None) => self.gpt_levels().unwrap_or(Levels::NONE),
        }
    }

    /// Whether the provider can search the web for this model, beside other tools.
    pub(crate) fn searches(&self) -> bool {
        match self.provider {
            Provider::Anthropic => self.claude.is_some_and(|claude| claude.version >= (4, 0)),
            Provider::OpenAi => {
                self.is(&["gpt-4o", "gpt-4.1", "gpt-5", "gpt-6", "o3", "o4"])
                    && !self.is(&["gpt-4.1-nano", "o3-mini"])
            }
            Provider::Mantle => self.is(&["gpt-5.", "gpt-6"]),
            Provider::Google => self.is_gemini_3_or_later(),
            Provider::Bedrock | Provider::Ollama | Provider::LiteLlm | Provider::Cosmos => false,
        }
    }

    /// False only for a model that is known to read nothing but text.
    pub(crate) fn sees(&self) -> bool {
        !self.is(&["gpt-oss", "gpt-3.5", "o3-mini", "nova-micro", "llama3-1", "llama3-3", "llama3-2-3b"])
    }

    /// Whether it is reached through Anthropic's Messages API.
    pub(crate) fn speaks_messages(&self) -> bool {
        self.provider == Provider::Anthropic || self.provider == Provider::Mantle && self.claude.is_some()
    }

    pub(crate) fn is_gemini_3_or_later(&self) -> bool {
        self.is(&["gemini-"]) && !self.is(&["gemini-1.", "gemini-2."])
    }

    /// The reply limit for protocols that demand one.
    pub(crate) fn max_output_tokens(&self) -> u64 {
        self.facts.max_output_tokens.unwrap_or(self.claude.map_or(32_000, Claude::max_output_tokens))
    }

    fn gpt_levels(&self) -> Option<Levels> {
        let on_aws = matches!(self.provider, Provider::Bedrock | Provider::Mantle);
        let has = |word| self.name.split('-').any(|part| part == word);
        Some(match () {
            () if self.is(&["gpt-3", "gpt-4"]) || self.is(&["gpt-"]) && has("chat") => Levels::NONE,
            () if self.is(&["gpt-oss", "o1", "o3", "o4"]) => Levels::always(&[Low, Medium, High]),
            () if !self.is(&["gpt-5", "gpt-6", "gpt-daybreak"]) => return None,
            () if self.name == "gpt-5-pro" => Levels::always(&[High]),
            () if has("pro") => Levels::always(&[Medium, High, Xhigh]),
            () if has("codex") && self.is(&["gpt-5-", "gpt-5.1"]) => Levels::always(&[Low, Medium, High]),
            () if has("codex") => Levels::always(&[Low, Medium, High, Xhigh]),
            () if self.name == "gpt-5" || self.is(&["gpt-5-"]) => {
                Levels::always(&[Minimal, Low, Medium, High])
            }
            () if self.is(&["gpt-5.1"]) => Levels::switchable(&[Low, Medium, High]),
            () if self.is(&["gpt-5.6"]) && on_aws => Levels::switchable(claude::LEVELS),
            () if self.is(&["gpt-5."]) => Levels::switchable(&[Low, Medium, High, Xhigh]),
            () if self.is(&["gpt-6-sol", "gpt-6-luna", "gpt-6.1-terra"]) => {
                Levels::switchable(claude::LEVELS)
            }
            () => Levels::always(claude::LEVELS),
        })
    }

    fn gemini_levels(&self) -> Levels {
        const ALL: &[Effort] = &[Minimal, Low, Medium, High];
        match () {
            () if self.is(&["gemini-2.5-pro"]) => Levels::always(ALL),
            () if self.is(&["gemini-2.5"]) => Levels::switchable(ALL),
            () if self.is(&["gemini-1.", "gemini-2."]) => Levels::NONE,
            () if !self.is(&["gemini-"]) => Levels::on_request(ALL),
            () if self.is(&[
                "gemini-3-flash",
                "gemini-3.1-flash",
                "gemini-3.5-flash",
                "gemini-3.6-flash",
            ]) =>
            {
                Levels::always(ALL)
            }
            () => Levels::always(&[Low, Medium, High]),
        }
    }

    fn with_premium(&self, price: Price) -> Price {
        let is_regional = match self.provider {
            Provider::Bedrock => !matches!(catalog::split_geography(&self.id).0, "" | "global."),
            provider => provider == Provider::Mantle,
        };
        if !is_regional || self.is(&["nova-"]) && !self.is(&["nova-2"]) {
            return price;
        }
        let raise = |dollars: f64| dollars * REGIONAL_PREMIUM;
        Price {
            input: raise(price.input),
            output: raise(price.output),
            cache_read: price.cache_read.map(raise),
            cache_write: price.cache_write.map(raise),
        }
    }
}
