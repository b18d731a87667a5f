//! The providers by name, and what to tell a user when one of them fails.

use strands_core::ModelError;

use crate::failure::fatal;

/// What may stand before the `/` of a model's name. `local` has no protocol: `strands-local` serves it.
pub const PROVIDERS: [&str; 9] =
    ["bedrock", "bedrock-mantle", "anthropic", "openai", "google", "ollama", "litellm", "cosmos", "local"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provider {
    Bedrock,
    Mantle,
    Anthropic,
    OpenAi,
    Google,
    Ollama,
    LiteLlm,
    Cosmos,
}

impl Provider {
    pub(crate) fn parse(name: &str) -> Result<Self, ModelError> {
        use Provider::*;
        let all = [Bedrock, Mantle, Anthropic, OpenAi, Google, Ollama, LiteLlm, Cosmos];
        all.into_iter().find(|provider| provider.name().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            fatal(format!("unknown provider `{name}`"))
                .with_hint(format!("write the model as PROVIDER/ID, with one of {}", PROVIDERS.join(", ")))
        })
    }

    pub(crate) fn name(self) -> &'static str {
        PROVIDERS[self as usize]
    }

    /// Whether it is usually the user's own server, and needs no key.
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Ollama | Self::LiteLlm | Self::Cosmos)
    }

    /// The variable that moves the provider to another server.
    pub(crate) fn url_variable(self) -> &'static str {
        match self {
            Self::Bedrock => "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            Self::Mantle => "AWS_BEDROCK_BASE_URL",
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
            Self::Google => "GOOGLE_GEMINI_BASE_URL",
            Self::Ollama => "OLLAMA_HOST",
            Self::LiteLlm => "LITELLM_BASE_URL",
            Self::Cosmos => "COSMOS3_BASE_URL",
        }
    }

    /// The variables that may hold its key. The first that is set wins.
    pub(crate) fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Bedrock | Self::Mantle => &["AWS_BEARER_TOKEN_BEDROCK"],
            Self::Anthropic => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            Self::OpenAi => &["OPENAI_API_KEY"],
            Self::Google => &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            Self::Ollama => &["OLLAMA_API_KEY"],
            Self::LiteLlm => &["LITELLM_API_KEY"],
            Self::Cosmos => &["COSMOS3_API_KEY"],
        }
    }

    /// The way out when nothing answers.
    pub(crate) fn unreachable_hint(self) -> String {
        let variable = self.url_variable();
        match self {
            Self::Ollama => format!("start it with `ollama serve`, or set {variable} to where it runs"),
            Self::LiteLlm | Self::Cosmos => format!("start the server, or set {variable} to where it runs"),
            _ => format!("check the network, any proxy variables, and {variable} if you have set it"),
        }
    }

    /// The way out when the server does not know the model.
    pub(crate) fn unknown_model_hint(self) -> String {
        match self {
            Self::Ollama => "download the model with `ollama pull`; `ollama list` shows what you have".into(),
            Self::Bedrock => {
                "check the model id and AWS_REGION; many models need a prefix such as `global.` \
                              or `us.`"
                    .into()
            }
            _ => format!("check the model id, and {} if you have set it", self.url_variable()),
        }
    }
}
