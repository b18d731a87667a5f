//! One server as a file describes it, in our spelling or in that of Claude Code, Kiro, Gemini CLI or Codex.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};
use strands_mcp::{Auth, HttpProtocol, Program, Remote, ServerConfig, Tasks, ToolFilter, Transport, Url};

use super::variables::Variables;
use crate::Host;
use crate::config::document;

/// A server's settings. It is not `Debug`, since it may hold secrets.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub(super) struct Entry {
    command: Option<String>,
    args: Vec<Text>,
    env: BTreeMap<String, Text>,
    cwd: Option<String>,
    url: Option<String>,
    http_url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: BTreeMap<String, Text>,
    transport: Option<Kind>,
    r#type: Option<Kind>,
    disabled: Option<bool>,
    enabled: Option<bool>,
    continue_on_error: Option<bool>,
    required: bool,
    prefix: Option<String>,
    tool_filters: Patterns,
    #[serde(alias = "enabled_tools")]
    include_tools: Option<Vec<String>>,
    #[serde(alias = "disabled_tools", alias = "disabledTools")]
    exclude_tools: Vec<String>,
    auth: Option<Client>,
    oauth: Option<Client>,
    tasks_config: Option<TaskBounds>,
    sampling: bool,
    timeout: Option<Positive>,
    #[serde(alias = "startup_timeout_ms")]
    startup_timeout: Option<Positive>,
    #[serde(rename = "tool_timeout_sec")]
    timeout_seconds: Option<Positive>,
    #[serde(rename = "startup_timeout_sec")]
    startup_seconds: Option<Positive>,
    /// Variables that are passed on if they are set.
    #[serde(rename = "env_vars")]
    passed_variables: Vec<String>,
    /// Headers that are sent if their variables are set.
    #[serde(rename = "env_http_headers")]
    header_variables: BTreeMap<String, String>,
    #[serde(rename = "bearer_token_env_var")]
    token_variable: Option<String>,
    #[serde(flatten)]
    pub(super) unknown: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Stdio,
    Sse,
    #[serde(alias = "http", alias = "streamableHttp", alias = "streamable_http")]
    StreamableHttp,
}

/// A misspelt key here would offer the tools that it was meant to hide.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct Patterns {
    allowed: Option<Vec<String>>,
    rejected: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
struct Client {
    #[serde(alias = "client_id")]
    client_id: Option<String>,
    #[serde(alias = "client_secret")]
    client_secret: Option<String>,
    scopes: Vec<String>,
    issuer: Option<String>,
    callback_port: u16,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct TaskBounds {
    ttl: Option<Positive>,
    poll_timeout: Option<Positive>,
}

/// A string. People also write ports and switches without quotes.
#[derive(Clone, PartialEq)]
struct Text(String);

/// A number of seconds or milliseconds.
#[derive(Clone, Copy, PartialEq)]
struct Positive(f64);

impl Entry {
    /// Reads an entry, and checks all that does not depend on the environment.
    pub(super) fn parse(value: &Value) -> Result<Self, String> {
        let switched_off = value["disabled"].as_bool().unwrap_or(value["enabled"] == false);
        if switched_off {
            return Ok(Self { disabled: Some(true), ..Self::default() });
        }
        let entry: Self =
            document::parse(value).map_err(|cause| cause.trim_start_matches(".: ").to_owned())?;
        entry.filter()?;
        let (kind, target) = entry.target()?;
        if kind != Some(Kind::Stdio) && !target.contains('$') {
            parse_url(target)?;
        }
        match (&entry.auth, &entry.oauth) {
            (Some(_), Some(_)) => Err("it has both `auth` and `oauth`".into()),
            (Some(auth), _) if auth.client_id.is_none() || auth.client_secret.is_none() => {
                Err("`auth` needs `clientId` and `clientSecret`; to sign in with a browser, use `oauth`"
                    .into())
            }
            _ => Ok(entry),
        }
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.disabled == Some(true)
    }

    pub(super) fn has_cwd(&self) -> bool {
        self.cwd.is_some()
    }

    /// Whether the session must not start without this server.
    pub(super) fn is_required(&self) -> bool {
        self.continue_on_error.map_or(self.required, |may_fail| !may_fail)
    }

    /// How to reach the server. A relative `cwd` starts at `base`.
    pub(super) fn resolve(
        &self,
        name: &str,
        host: &Host,
        base: &Path,
        variables: &mut Variables<'_>,
    ) -> Result<ServerConfig, String> {
        let transport = match self.target()? {
            (Some(Kind::Stdio), command) => Transport::Stdio(self.program(command, host, base, variables)?),
            (kind, url) => Transport::Http(self.remote(url, kind, variables)?),
        };
        let mut config = ServerConfig::new(name, transport);
        if let Some(prefix) = &self.prefix {
            config.prefix = variables.expand(prefix)?;
        }
        (config.filter, config.sampling) = (self.filter()?, self.sampling);
        // Some tools count `timeout` in seconds, and nobody means less than one.
        let timeout = self.timeout.map(|time| if time.0 < 1_000.0 { time.seconds() } else { time.millis() });
        config.timeout = timeout.or(self.timeout_seconds.map(Positive::seconds)).unwrap_or(config.timeout);
        let startup =
            self.startup_timeout.map(Positive::millis).or(self.startup_seconds.map(Positive::seconds));
        config.startup_timeout = startup.unwrap_or(config.startup_timeout);
        config.tasks = self.tasks_config.as_ref().map(|bounds| Tasks {
            ttl: bounds.ttl.map_or(Tasks::default().ttl, Positive::millis),
            poll_timeout: bounds.poll_timeout.map_or(Tasks::default().poll_timeout, Positive::millis),
        });
        Ok(config)
    }

    /// The transport, unless it is left to the server, and the command or the URL.
    fn target(&self) -> Result<(Option<Kind>, &str), String> {
        let implied = self.http_url.as_ref().map(|_| Kind::StreamableHttp);
        let [command, url] = [self.command.as_deref(), self.http_url.as_deref().or(self.url.as_deref())]
            .map(|text| text.filter(|text| !text.trim().is_empty()));
        match (self.transport.or(self.r#type).or(implied), command, url) {
            (None, Some(_), Some(_)) => {
                Err("it has both `command` and `url`; choose with `transport`".into())
            }
            (None | Some(Kind::Stdio), Some(command), _) => Ok((Some(Kind::Stdio), command)),
            (Some(Kind::Stdio), None, _) => Err("it needs a `command`".into()),
            (kind, _, Some(url)) => Ok((kind, url)),
            (Some(_), _, None) => Err("it needs a `url`".into()),
            (None, None, None) => Err("it needs a `command` or a `url`".into()),
        }
    }

    fn program(
        &self,
        command: &str,
        host: &Host,
        base: &Path,
        variables: &mut Variables<'_>,
    ) -> Result<Program, String> {
        let mut command = variables.expand(command)?;
        if command.starts_with("~/") {
            command = host.absolute(base, command).to_string_lossy().into_owned();
        }
        let args = self.args.iter().map(|arg| variables.expand(&arg.0)).collect::<Result<_, _>>()?;
        let passed = self.passed_variables.iter();
        let mut env: BTreeMap<_, _> =
            passed.filter_map(|name| Some((name.clone(), host.env.get(name)?.to_owned()))).collect();
        for (name, value) in &self.env {
            env.insert(name.clone(), variables.expand_field(name, &value.0)?);
        }
        let cwd = self.cwd.as_deref().map(|cwd| variables.expand(cwd)).transpose()?;
        let cwd = cwd.map_or_else(|| host.workspace.clone(), |cwd| host.absolute(base, cwd));
        Ok(Program { command, args, env, cwd })
    }

    fn remote(&self, url: &str, kind: Option<Kind>, variables: &mut Variables<'_>) -> Result<Remote, String> {
        let mut remote = Remote::new(parse_url(&variables.expand(url)?)?);
        remote.protocol =
            kind.map(|kind| if kind == Kind::Sse { HttpProtocol::Sse } else { HttpProtocol::Streamable });
        for (name, value) in &self.headers {
            remote.headers.insert(name.clone(), variables.expand_field(name, &value.0)?);
        }
        for (name, variable) in &self.header_variables {
            if let Ok(value) = variables.expand_field(name, &format!("${{{variable}}}")) {
                remote.headers.insert(name.clone(), value);
            }
        }
        if let Some(variable) = &self.token_variable {
            let value = variables.expand_field("Authorization", &format!("Bearer ${{{variable}}}"))?;
            remote.headers.insert("Authorization".into(), value);
        }
        if let Some(client) = self.auth.as_ref().or(self.oauth.as_ref()) {
            let mut expand = |field, text: &Option<String>| {
                text.as_deref().map(|text| variables.expand_field(field, text)).transpose()
            };
            remote.auth = Auth {
                client_credentials: self.auth.is_some(),
                client_id: expand("clientId", &client.client_id)?,
                client_secret: expand("clientSecret", &client.client_secret)?,
                issuer: expand("issuer", &client.issuer)?,
                scopes: client
                    .scopes
                    .iter()
                    .map(|scope| variables.expand(scope))
                    .collect::<Result<_, _>>()?,
                callback_port: client.callback_port,
            };
        }
        Ok(remote)
    }

    fn filter(&self) -> Result<ToolFilter, String> {
        let compile = |patterns: &[String], names: &[String]| {
            let exact = names.iter().map(|name| format!("^{}$", regex::escape(name)));
            let compiled = patterns.iter().cloned().chain(exact).map(|pattern| {
                Regex::new(&pattern).map_err(|error| {
                    let cause = error.to_string();
                    let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                    format!("toolFilters: `{pattern}` is not a regular expression: {cause}")
                })
            });
            compiled.collect::<Result<Vec<_>, _>>()
        };
        let allowed = match (self.tool_filters.allowed.as_deref(), self.include_tools.as_deref()) {
            (None, None) => None,
            (patterns, names) => Some(compile(patterns.unwrap_or_default(), names.unwrap_or_default())?),
        };
        Ok(ToolFilter { allowed, rejected: compile(&self.tool_filters.rejected, &self.exclude_tools)? })
    }
}

/// The error leaves out the URL, which may hold a key.
fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "`url` is not an http:// or https:// address".into())
}

impl Positive {
    fn seconds(self) -> Duration {
        // A year is as good as for ever, and can be added to any clock.
        Duration::from_secs_f64(self.0.min(31_536_000.0))
    }

    fn millis(self) -> Duration {
        Self(self.0 / 1_000.0).seconds()
    }
}

impl<'de> Deserialize<'de> for Positive {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = Value::deserialize(deserializer)?.as_f64().filter(|&number| number > 0.0);
        number.map(Self).ok_or_else(|| de::Error::custom("expected a number above 0"))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(de::Error::custom("expected a string")),
        }
    }
}
