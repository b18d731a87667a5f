//! What a shell is given at its start, and the TOML file that says so.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use strands_shell_kit::{Credential, vfs};
use toml::Spanned;

use crate::{Bind, FileError, Injection, Limits, McpServer, Mode, Network};

const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY";

/// By default: no host files, no network and no variables of the host's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub binds: Vec<Bind>,
    pub env: BTreeMap<String, String>,
    pub umask: u32,
    pub limits: Limits,
    pub network: Network,
    pub allowed_urls: Vec<String>,
    pub credentials: Vec<CredentialConfig>,
    pub mcp_servers: Vec<McpServer>,
}

/// A secret to add to the requests under a URL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CredentialConfig {
    pub url: String,
    pub injection: Injection,
    /// Empty means all.
    pub methods: Vec<String>,
    pub secret: Secret,
}

/// Where a secret comes from.
#[derive(Clone, PartialEq, Eq)]
pub enum Secret {
    Literal(String),
    /// A variable of the host's, read once when the shell is made.
    Variable(String),
}

/// Why a shell could not be made.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    /// It never quotes the line, which may hold a secret.
    #[error("line {line}: {key}: {message}")]
    Invalid { line: usize, key: String, message: String },
    #[error("bind source not found: {}", .0.display())]
    SourceNotFound(PathBuf),
    #[error("cannot bind {} at {destination}: {cause}", .path.display())]
    Bind { path: PathBuf, destination: String, cause: FileError },
    #[error("cred: environment variable {0} not set")]
    SecretNotSet(String),
    #[error("cannot set the shell's variables: {0}")]
    Environment(strands_shell_kit::Error),
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct File {
    umask: Option<Spanned<String>>,
    network: Option<NetworkName>,
    allowed_urls: Vec<Spanned<String>>,
    env: BTreeMap<String, Spanned<String>>,
    bind: Vec<BindTable>,
    cred: Vec<Spanned<CredentialTable>>,
    mcp: Vec<ServerTable>,
    limits: LimitsTable,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum NetworkName {
    Listed,
    Public,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BindTable {
    source: Spanned<PathBuf>,
    destination: Spanned<String>,
    mode: Option<Spanned<String>>,
    #[serde(default)]
    readonly: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CredentialTable {
    url: String,
    kind: CredentialKind,
    api_key: Option<toml::Value>,
    api_key_env: Option<String>,
    param: Option<String>,
    #[serde(default)]
    methods: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum CredentialKind {
    Bearer,
    Query,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerTable {
    name: String,
    command: String,
    #[serde(default)]
    args: Vec<String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
struct LimitsTable {
    timeout: Option<NonZeroU64>,
    max_output: Option<usize>,
    max_file_size: Option<usize>,
    max_fds: Option<usize>,
    max_bg_jobs: Option<usize>,
    max_pipeline: Option<usize>,
    max_input: Option<usize>,
    max_inodes: Option<usize>,
    max_depth: Option<usize>,
    max_memory: Option<std::num::NonZeroUsize>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            binds: Vec::new(),
            env: BTreeMap::new(),
            umask: 0o022,
            limits: Limits::default(),
            network: Network::default(),
            allowed_urls: Vec::new(),
            credentials: Vec::new(),
            mcp_servers: Vec::new(),
        }
    }
}

impl Config {
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = std::fs::read(path).and_then(|bytes| strands_core::text::decode(&bytes));
        Self::from_toml(&text.map_err(|cause| ConfigError::Read { path: path.into(), cause })?)
    }

    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim_start_matches('\u{feff}');
        let invalid = |at: usize, key: &str, message: &str| ConfigError::Invalid {
            line: text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1,
            key: key.replace(".$__serde_spanned_private_value", ""),
            message: message.into(),
        };
        let refused = |key: &str, error: &toml::de::Error| {
            invalid(error.span().map_or(0, |it| it.start), key, error.message())
        };
        let document = toml::Deserializer::parse(text).map_err(|error| refused("invalid TOML", &error))?;
        let file: File = serde_path_to_error::deserialize(document)
            .map_err(|it| refused(&it.path().to_string(), it.inner()))?;

        let require = |holds: bool, at: usize, key: &str, message: &str| {
            if holds { Ok(()) } else { Err(invalid(at, key, message)) }
        };
        let require_url =
            |url: &str, at: usize, key: &str| check_url(url).map_err(|message| invalid(at, key, message));
        file.allowed_urls
            .iter()
            .try_for_each(|url| require_url(url.get_ref(), url.span().start, "allowed_urls"))?;
        for (name, value) in &file.env {
            check_variable(name).map_err(|it| invalid(value.span().start, &format!("env.{name}"), it))?;
        }
        let mut destinations = BTreeSet::new();
        for BindTable { source, destination, .. } in &file.bind {
            let missing = format!("bind source not found: {}", source.get_ref().display());
            require(source.get_ref().exists(), source.span().start, "bind.source", &missing)?;
            check_destination(destination.get_ref().as_bytes(), &mut destinations)
                .map_err(|message| invalid(destination.span().start, "bind.destination", message))?;
        }
        let umask = file.umask.map(|umask| {
            let bits = u32::from_str_radix(umask.get_ref().trim(), 8).ok().filter(|&bits| bits <= 0o777);
            bits.ok_or_else(|| invalid(umask.span().start, "umask", "expected octal digits, such as \"022\""))
        });
        let binds = file.bind.into_iter().map(|BindTable { source, destination, mode, readonly }| {
            let mode = mode.map(|it| {
                it.get_ref().parse().map_err(|error: String| invalid(it.span().start, "bind.mode", &error))
            });
            Ok(Bind {
                source: source.into_inner(),
                destination: destination.into_inner().into(),
                mode: mode.unwrap_or(Ok(Mode::Copy))?,
                readonly,
            })
        });
        let credentials = file.cred.into_iter().map(|table| {
            let (at, table) = (table.span().start, table.into_inner());
            require_url(&table.url, at, "cred.url")?;
            let known = table
                .methods
                .iter()
                .all(|method| METHODS.split(' ').any(|it| it.eq_ignore_ascii_case(method)));
            require(known, at, "cred.methods", &format!("expected some of {METHODS}"))?;
            let injection = match (table.kind, table.param) {
                (CredentialKind::Bearer, _) => Injection::Bearer,
                (CredentialKind::Query, Some(name)) => Injection::Query(name),
                (CredentialKind::Query, None) => {
                    return Err(invalid(at, "cred.param", "required for kind `query`"));
                }
            };
            let secret = match (table.api_key, table.api_key_env) {
                (Some(toml::Value::String(key)), _) => Secret::Literal(key),
                (Some(_), _) => return Err(invalid(at, "cred.api_key", "expected a string")),
                (None, Some(name)) => Secret::Variable(name),
                (None, None) => return Err(invalid(at, "cred", "needs `api_key` or `api_key_env`")),
            };
            Ok(CredentialConfig { url: table.url, injection, methods: table.methods, secret })
        });
        Ok(Self {
            binds: binds.collect::<Result<_, _>>()?,
            env: file.env.into_iter().map(|(name, value)| (name, value.into_inner())).collect(),
            umask: umask.unwrap_or(Ok(0o022))?,
            limits: file.limits.over(Limits::default()),
            network: if matches!(file.network, Some(NetworkName::Public)) {
                Network::Public
            } else {
                Network::Listed
            },
            allowed_urls: file.allowed_urls.into_iter().map(Spanned::into_inner).collect(),
            credentials: credentials.collect::<Result<_, _>>()?,
            mcp_servers: file
                .mcp
                .into_iter()
                .map(|ServerTable { name, command, args }| McpServer { name, command, args })
                .collect(),
        })
    }
}

impl CredentialConfig {
    pub(crate) fn resolve(&self) -> Result<Credential, ConfigError> {
        let secret = match &self.secret {
            Secret::Literal(secret) => secret.clone(),
            Secret::Variable(name) => {
                std::env::var(name).map_err(|_| ConfigError::SecretNotSet(name.clone()))?
            }
        };
        let methods = self.methods.iter().map(|method| method.to_ascii_uppercase()).collect();
        Ok(Credential { url: self.url.clone(), injection: self.injection.clone(), methods, secret })
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("Literal(..)"),
            Self::Variable(name) => f.debug_tuple("Variable").field(name).finish(),
        }
    }
}

impl LimitsTable {
    fn over(self, usual: Limits) -> Limits {
        Limits {
            timeout: self.timeout.map_or(usual.timeout, |seconds| Duration::from_secs(seconds.get())),
            max_output: self.max_output.unwrap_or(usual.max_output),
            max_file_size: self.max_file_size.unwrap_or(usual.max_file_size),
            max_fds: self.max_fds.unwrap_or(usual.max_fds),
            max_bg_jobs: self.max_bg_jobs.unwrap_or(usual.max_bg_jobs),
            max_pipeline: self.max_pipeline.unwrap_or(usual.max_pipeline),
            max_input: self.max_input.unwrap_or(usual.max_input),
            max_inodes: self.max_inodes.unwrap_or(usual.max_inodes),
            max_depth: self.max_depth.unwrap_or(usual.max_depth),
            max_memory: self.max_memory.map_or(usual.max_memory, usize::from),
        }
    }
}

pub(crate) fn check_url(url: &str) -> Result<(), &'static str> {
    match url.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
        Some("http" | "https") => Ok(()),
        _ => Err("expected a URL that begins with http:// or https://"),
    }
}

pub(crate) fn check_variable(name: &str) -> Result<(), &'static str> {
    let valid = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    if valid { Ok(()) } else { Err("not a valid variable name") }
}

/// Adds the destination to those that are `taken`.
pub(crate) fn check_destination(text: &[u8], taken: &mut BTreeSet<Vec<u8>>) -> Result<(), &'static str> {
    let path = vfs::path::normalize(vfs::HOME.as_bytes(), text);
    if text.is_empty() || text.starts_with(b"~") || path == b"/" {
        return Err("expected a path below `/`, without `~`");
    }
    if taken.insert(path) { Ok(()) } else { Err("another bind has the same destination") }
}
