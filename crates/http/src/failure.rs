//! Decides what a provider's complaint means: by status and code first, by its words last.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;
use strands_core::text::clip;
use strands_core::{ModelError, ModelErrorKind};

use crate::aws::AwsError;

const MAX_MESSAGE_CHARS: usize = 1000;

const OUT_OF_CREDIT: &[&str] = &["insufficient_quota", "billing_error", "budget_exceeded"];
const THROTTLED: &[&str] = &[
    "throttlingexception",
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "resource_exhausted",
];
/// Inside a stream there is no status. Errors with these codes are as a 400; the rest are worth a retry.
const REFUSED: &[&str] = &[
    "accessdeniedexception",
    "authentication_error",
    "invalid_argument",
    "invalid_prompt",
    "invalid_request_error",
    "not_found_error",
    "permission_error",
    "validationexception",
];
const OVERFLOW_PHRASES: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input tokens exceeded",
    "exceed context limit",
    "exceeds the context window",
    "exceeds the context length",
    "exceeds the available context",
    "exceeds the maximum number of tokens",
    "longer than the context length",
    "maximum context length",
    "maximum prompt length",
    "max_model_len",
    "model maximum",
    "too many total text bytes",
    "too much media",
    "too many images",
];
const STALE_PHRASES: &[&str] = &[
    "bound to a different conversation",
    "`thinking` block",
    "thinking block",
    "thinking.signature",
    "redacted_thinking",
    "thought signature",
    "thought_signature",
    "encrypted content",
    "encrypted_content",
    "required following item",
    "required 'reasoning' item",
    "reasoningcontent",
    "reasoning content",
    "reasoning_content",
    "reasoning_details",
    "web_search_tool_result",
];
const MEDIA_WORDS: &[&str] = &[
    "image",
    "images",
    "document",
    "documents",
    "video",
    "videos",
    "pdf",
    "mime",
    "media",
    "multimodal",
    "vision",
];
/// Ollama reports these as faults of its own.
const MEDIA_FAULTS: &[&str] = &["image input", "image: unknown format"];

pub fn fatal(message: impl Into<String>) -> ModelError {
    ModelError::new(ModelErrorKind::Fatal, message)
}

pub fn transient(message: impl Into<String>) -> ModelError {
    ModelError::new(ModelErrorKind::Transient, message)
}

pub fn overflow() -> ModelError {
    ModelError::new(ModelErrorKind::Overflow, "the conversation has filled the model's context window")
}

/// The server could not read the model's own output. Another sample usually can be read.
pub fn bad_call() -> ModelError {
    ModelError { retry_after: Some(Duration::ZERO), ..transient("the model wrote a malformed tool call") }
}

/// A complaint, from a response that failed or from inside a stream.
#[derive(Debug, Default)]
pub struct Failure {
    pub status: Option<u16>,
    /// Every code and type that it gave, in lower case.
    codes: Vec<String>,
    message: String,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
}

impl Failure {
    /// Reads an error in any provider's shape, or a proxy's page.
    pub fn parse(body: &str) -> Self {
        let Ok(json) = serde_json::from_str::<Value>(body) else {
            return Self { message: page_title(body).to_owned(), ..Self::default() };
        };
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
        let messages = [error, &error["message"], &error["Message"], &error["detail"]];
        let mut message = messages.into_iter().find_map(Value::as_str).unwrap_or(body).to_owned();
        // OpenRouter keeps the words of the provider behind it here.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {raw}");
        }
        let details = error["details"].as_array().into_iter().flatten();
        let codes = ["code", "type", "status"].map(|key| &error[key]).into_iter();
        let codes = codes.chain(details.clone().map(|detail| &detail["reason"]));
        let status = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        Self {
            status: status.filter(|status| (400..600).contains(status)).map(|status| status as u16),
            codes: codes.filter_map(Value::as_str).map(str::to_ascii_lowercase).collect(),
            message,
            retry_after: details
                .filter_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'))
                .find_map(|delay| seconds(delay, 1.0)),
            should_retry: None,
        }
    }

    /// Adds a code that came outside the body.
    pub fn with_code(mut self, code: &str) -> Self {
        self.codes.push(code.split(':').next().unwrap_or(code).to_ascii_lowercase());
        self
    }

    /// Adds what the status line and headers say.
    pub fn with_response(self, status: u16, headers: &HeaderMap) -> Self {
        let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
        let until = |date| {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?;
            Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
        };
        let retry_after = header("retry-after-ms")
            .and_then(|wait| seconds(wait, 0.001))
            .or_else(|| header("retry-after").and_then(|wait| seconds(wait, 1.0).or_else(|| until(wait))))
            .or(self.retry_after);
        let should_retry = header("x-should-retry").and_then(|word| word.parse().ok());
        let failure = Self { status: Some(status), retry_after, should_retry, ..self };
        header("x-amzn-errortype").into_iter().fold(failure, Self::with_code)
    }

    /// Whether the credentials were the trouble.
    pub fn is_about_key(&self) -> bool {
        matches!(self.status, Some(401 | 403)) || self.has_code(&["api_key_invalid"])
    }

    /// Whether the server does not know the model.
    pub fn is_about_model(&self) -> bool {
        self.status == Some(404)
            || self.has_code(&["model_not_found"])
            || self.says(&["model identifier is invalid", "on-demand throughput", "invalid model name"])
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }

    fn is_out_of_credit(&self) -> bool {
        let is_spend_cap =
            self.retry_after.is_none() && self.says(&["usage limits", "spend limit", "spend cap"]);
        self.status == Some(402) || self.has_code(OUT_OF_CREDIT) || is_spend_cap
    }

    fn kind(&self) -> ModelErrorKind {
        use ModelErrorKind::*;
        let is_refusal = self.status.map_or(self.has_code(REFUSED), |status| matches!(status, 400 | 422));
        // Some servers report the caller's mistakes as their own.
        let may_be_ours = is_refusal || matches!(self.status, None | Some(500));
        let mut words = self.message.split(|c: char| !c.is_ascii_alphanumeric());
        let names_media = words.any(|word| MEDIA_WORDS.iter().any(|media| word.eq_ignore_ascii_case(media)));
        let kind = match self.status {
            _ if self.is_out_of_credit() => Fatal,
            Some(429 | 529) => Throttled,
            _ if self.has_code(THROTTLED) => Throttled,
            Some(413) => Overflow,
            _ if self.has_code(&["context_length_exceeded"]) => Overflow,
            _ if self.is_about_key() || self.is_about_model() => Fatal,
            _ if may_be_ours && self.says(OVERFLOW_PHRASES) => Overflow,
            _ if is_refusal && self.says(STALE_PHRASES) => StaleReasoning,
            _ if is_refusal && names_media || may_be_ours && self.says(MEDIA_FAULTS) => MediaRejected,
            _ if is_refusal => Fatal,
            None | Some(408 | 409 | 424 | 500..) => Transient,
            Some(_) => Fatal,
        };
        match (kind, self.should_retry) {
            (Throttled | Transient, Some(false)) => Fatal,
            (Fatal, Some(true)) => Transient,
            _ => kind,
        }
    }
}

impl From<Failure> for ModelError {
    fn from(failure: Failure) -> Self {
        let status = failure.status.map(|status| format!("HTTP {status}"));
        let message = match (failure.message.trim(), status.or_else(|| failure.codes.first().cloned())) {
            ("", label) => label.unwrap_or_else(|| "the server reported an error".to_owned()),
            (words, Some(label)) => format!("{words} ({label})"),
            (words, None) => words.to_owned(),
        };
        let hint = failure.is_out_of_credit().then(|| "check the account's credit and spending limit".into());
        Self { kind: failure.kind(), message, hint, retry_after: failure.retry_after }
    }
}

impl From<&AwsError> for ModelError {
    fn from(error: &AwsError) -> Self {
        let kind = if error.is_transient { ModelErrorKind::Transient } else { ModelErrorKind::Fatal };
        Self::new(kind, one_line(&error.message)).with_hint(&error.hint)
    }
}

/// Makes a server's words one short line that a terminal will not act on.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    clip(&words.collect::<Vec<_>>().join(" "), MAX_MESSAGE_CHARS).into_owned()
}

fn page_title(body: &str) -> &str {
    body.split_once("<title>").and_then(|(_, rest)| rest.split_once('<')).map_or(body, |(title, _)| title)
}

fn seconds(number: &str, scale: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * scale).ok()
}
