//! The variables that choose exporters and conventions.

use std::collections::HashMap;
use std::time::Duration;

use strands_core::Env;
use strands_core::text::clip;
use strands_http::reqwest::Url;
use strands_http::reqwest::header::{HeaderName, HeaderValue};

use crate::Error;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SWITCHES_OFF: [&str; 2] = ["OTEL_SDK_DISABLED", "STRANDS_OTEL_DISABLED"];

/// Where traces or metrics go.
#[derive(Default)]
pub(crate) struct Signal {
    pub(crate) collector: Option<Collector>,
    pub(crate) to_console: bool,
}

#[derive(Clone)]
pub(crate) struct Collector {
    pub(crate) url: Url,
    /// The values are still percent-encoded.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) timeout: Duration,
    pub(crate) gzip: bool,
}

/// The words in `OTEL_SEMCONV_STABILITY_OPT_IN`.
pub(crate) struct Conventions {
    pub(crate) latest: bool,
    pub(crate) tool_definitions: bool,
    pub(crate) attributes_only: bool,
    pub(crate) usage_on_model_spans_only: bool,
}

impl Signal {
    /// As in Strands, and unlike OpenTelemetry's own default, no exporter is on until it is named.
    pub(crate) fn read(env: &Env, signal: &str) -> Result<Self, Error> {
        let variable = if signal == "traces" { "OTEL_TRACES_EXPORTER" } else { "OTEL_METRICS_EXPORTER" };
        let names = env.get(variable).unwrap_or_default().to_lowercase();
        let mut chosen = Self::default();
        if words(&names).any(|name| name == "none") || SWITCHES_OFF.iter().any(|name| is_true(env, name)) {
            return Ok(chosen);
        }
        for name in words(&names) {
            match (name, signal) {
                ("otlp", _) => chosen.collector = Some(Collector::read(env, signal)?),
                ("console", "traces") => chosen.to_console = true,
                (_, "traces") => return Err(unsupported(variable, name, "`otlp`, `console` or `none`")),
                _ => return Err(unsupported(variable, name, "`otlp` or `none`")),
            }
        }
        Ok(chosen)
    }

    pub(crate) fn is_on(&self) -> bool {
        self.collector.is_some() || self.to_console
    }
}

impl Collector {
    fn read(env: &Env, signal: &str) -> Result<Self, Error> {
        let own = format!("OTEL_EXPORTER_OTLP_{}_", signal.to_uppercase());
        let setting = |name: &str| {
            let variables = [format!("{own}{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
            variables
                .into_iter()
                .find_map(|variable| env.get(&variable).map(|value| (variable, value.trim())))
        };
        if let Some((variable, value)) = setting("PROTOCOL")
            && !value.eq_ignore_ascii_case("http/protobuf")
        {
            return Err(unsupported(&variable, value, "`http/protobuf`, which collectors take on port 4318"));
        }
        for name in ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"] {
            if let Some((variable, _)) = setting(name) {
                let way =
                    "SSL_CERT_FILE adds an authority, and a local collector can hold a client's certificate";
                return Err(Error(format!("{variable} is not supported: {way}")));
            }
        }
        // The exporter would drop such a header in silence. The value is left out, since it holds a key.
        let (variable, list) = setting("HEADERS").unwrap_or_default();
        let Some(headers) = words(list).map(header).collect() else {
            return Err(Error(format!("{variable} is not a list of `name=value` with commas between them")));
        };
        let gzip = match setting("COMPRESSION") {
            Some((_, value)) if value.eq_ignore_ascii_case("gzip") => true,
            Some((variable, value)) if !value.eq_ignore_ascii_case("none") => {
                return Err(unsupported(&variable, value, "`gzip` or `none`"));
            }
            _ => false,
        };
        let timeout = match setting("TIMEOUT") {
            Some((variable, value)) => Duration::from_millis(count(&variable, value)?.into()),
            None => DEFAULT_TIMEOUT,
        };
        let (variable, address) = setting("ENDPOINT").unwrap_or((String::new(), DEFAULT_ENDPOINT));
        // The value is left out, since it may hold a password.
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| Error(format!("{variable} is not an http:// or https:// URL")))?;
        if !variable.starts_with(&own) {
            url.set_path(&format!("{}/v1/{signal}", url.path().trim_end_matches('/')));
        }
        Ok(Self { url, headers, timeout, gzip })
    }
}

impl Conventions {
    pub(crate) fn read(env: &Env) -> Self {
        let has = |wanted| opt_ins(env).any(|word| word == wanted);
        // Langfuse reads no events.
        let addresses =
            ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "LANGFUSE_BASE_URL"];
        let is_langfuse =
            addresses.iter().filter_map(|name| env.get(name)).any(|url| url.contains("langfuse"));
        Self {
            latest: has("gen_ai_latest_experimental"),
            tool_definitions: has("gen_ai_tool_definitions"),
            attributes_only: is_langfuse || has("gen_ai_span_attributes_only"),
            usage_on_model_spans_only: has("gen_ai_usage_on_model_spans_only"),
        }
    }
}

pub(crate) fn opt_ins(env: &Env) -> impl Iterator<Item = &str> {
    words(env.get("OTEL_SEMCONV_STABILITY_OPT_IN").unwrap_or_default())
}

pub(crate) fn count(variable: &str, value: &str) -> Result<u32, Error> {
    let count = value.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| unsupported(variable, value, "a whole number above 0"))
}

pub(crate) fn unsupported(variable: &str, value: &str, wanted: &str) -> Error {
    Error(format!("{variable} is `{}`, which is not supported: use {wanted}", clip(value, 40)))
}

fn header(pair: &str) -> Option<(String, String)> {
    let (name, value) = pair.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
    (name.parse::<HeaderName>().is_ok() && value.parse::<HeaderValue>().is_ok())
        .then(|| (name.to_owned(), value.to_owned()))
}

fn is_true(env: &Env, variable: &str) -> bool {
    env.get(variable).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}
