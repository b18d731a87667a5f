//! Where each provider is and how it lets us in, as the environment says.

use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use strands_core::{Env, ModelError};
use strands_http::Client;
use strands_http::aws::{Aws, AwsError};
use strands_http::reqwest::header::HeaderValue;
use url::Url;

use crate::aws::Signing;
use crate::endpoint::{Endpoint, secret};
use crate::failure::fatal;
use crate::provider::Provider;
use crate::target::Target;

const OLLAMA_PORT: u16 = 11434;

/// Where a provider is and what it takes to get in, to tell a person. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// The scheme, host and port.
    pub url: String,
    /// Whether a variable has set the URL.
    pub is_moved: bool,
    /// Whether it is usually the user's own server, and needs no key.
    pub is_open: bool,
    /// The variable that holds its key, or else the usual one.
    pub key_variable: &'static str,
    /// Whether a key is set. It may not be valid.
    pub has_key: bool,
    /// Whether the AWS credential chain can stand in for a key.
    pub takes_aws_chain: bool,
    /// The model that is used when none is named, as `provider/id`.
    pub usual_model: Option<&'static str>,
}

pub(crate) struct Access {
    env: Env,
    client: Client,
    aws: OnceLock<Result<Arc<Aws>, AwsError>>,
}

impl Access {
    pub(crate) fn new(env: Env, client: Client) -> Self {
        Self { env, client, aws: OnceLock::new() }
    }

    /// The server for `target`, or with none, the one that lists models.
    pub(crate) fn endpoint(
        &self,
        provider: Provider,
        target: Option<&Target>,
    ) -> Result<Endpoint, ModelError> {
        let mut endpoint = Endpoint::new(provider, self.client.clone(), self.base_url(provider, target)?);
        if target.map_or(provider == Provider::Anthropic, Target::speaks_messages) {
            endpoint.headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        take_login(&mut endpoint);
        match self.key(provider) {
            Some((variable, key)) => {
                let (name, value) = match variable {
                    "ANTHROPIC_API_KEY" => ("x-api-key", key.to_owned()),
                    "GOOGLE_API_KEY" | "GEMINI_API_KEY" => ("x-goog-api-key", key.to_owned()),
                    _ => ("authorization", format!("Bearer {key}")),
                };
                let value = secret(&value).ok_or_else(|| {
                    fatal(format!("{variable} holds a character that no key has"))
                        .with_hint("copy the key again, without line breaks or typographic quotes")
                })?;
                endpoint.headers.insert(name, value);
                endpoint.key_hint = format!("check the key in {variable}");
            }
            None if matches!(provider, Provider::Bedrock | Provider::Mantle) => {
                let aws = self.aws()?;
                aws.check().map_err(|error| ModelError::from(&error))?;
                endpoint.key_hint = aws.renewal_hint();
                let region = self.region(target)?;
                endpoint.signing = Some(Signing { aws, region, as_api_key: provider == Provider::Mantle });
            }
            None if provider.is_open() => {}
            None if endpoint.headers.contains_key("authorization") => {}
            None => {
                let variables = provider.key_variables().join(" or ");
                return Err(fatal(format!("`{}/` needs a key, and {variables} is not set", provider.name()))
                    .with_hint(format!("export {variables}, or choose another model with `--model`")));
            }
        }
        Ok(endpoint)
    }

    pub(crate) fn address(
        &self,
        provider: Provider,
        usual_model: Option<&'static str>,
    ) -> Result<Address, ModelError> {
        let key = self.key(provider).map(|(variable, _)| variable);
        // Google's first variable is the one that wins, and its last the one that people know.
        let usual_key = if provider == Provider::Google {
            provider.key_variables().last()
        } else {
            provider.key_variables().first()
        };
        Ok(Address {
            url: self.base_url(provider, None)?.origin().ascii_serialization(),
            is_moved: self.is_moved(provider),
            is_open: provider.is_open(),
            key_variable: key.or(usual_key.copied()).unwrap_or_default(),
            has_key: key.is_some(),
            takes_aws_chain: matches!(provider, Provider::Bedrock | Provider::Mantle),
            usual_model,
        })
    }

    pub(crate) fn has_credentials(&self, provider: Provider) -> bool {
        self.key(provider).is_some()
            || provider == Provider::Bedrock && self.aws().is_ok_and(|aws| aws.is_configured())
    }

    /// The window that the user has set for Ollama's models.
    pub(crate) fn ollama_context_length(&self) -> Result<Option<u64>, ModelError> {
        let Some(text) = self.variable("OLLAMA_CONTEXT_LENGTH") else { return Ok(None) };
        let tokens = text.parse().map_err(|_| {
            fatal(format!("OLLAMA_CONTEXT_LENGTH is `{}`, which is not a number", text.escape_debug()))
                .with_hint("give a number of tokens, such as 65536")
        })?;
        Ok(Some(tokens).filter(|&tokens| tokens > 0))
    }

    /// Whether the provider's URL variable is set.
    pub(crate) fn is_moved(&self, provider: Provider) -> bool {
        self.variable(provider.url_variable()).is_some()
    }

    /// A variable without the spaces and quotes that copying leaves on it.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        Some(self.env.get(name)?.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
    }

    fn key(&self, provider: Provider) -> Option<(&'static str, &str)> {
        provider.key_variables().iter().find_map(|&name| Some((name, self.variable(name)?)))
    }

    fn base_url(&self, provider: Provider, target: Option<&Target>) -> Result<Url, ModelError> {
        let variable = provider.url_variable();
        let given = self.variable(variable);
        let (default, version) = match provider {
            Provider::Anthropic => ("https://api.anthropic.com", "/v1"),
            Provider::OpenAi => ("https://api.openai.com/v1", ""),
            Provider::Google => ("https://generativelanguage.googleapis.com", "/v1beta"),
            Provider::LiteLlm => ("http://127.0.0.1:4000", "/v1"),
            Provider::Cosmos => ("http://localhost:8000", "/v1"),
            Provider::Ollama => return ollama_url(given.unwrap_or("127.0.0.1")),
            Provider::Bedrock => return self.bedrock_url(target),
            Provider::Mantle => return self.mantle_url(target),
        };
        Ok(ending_in(parse_url(given.unwrap_or(default), variable)?, version))
    }

    fn bedrock_url(&self, target: Option<&Target>) -> Result<Url, ModelError> {
        let service = if target.is_some() { "bedrock_runtime" } else { "bedrock" };
        let region = self.region(target)?;
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let usual = || format!("https://{}.{region}.{domain}", service.replace('_', "-"));
        parse_url(
            self.aws()?.endpoint_url(service).unwrap_or_else(usual).trim(),
            "the endpoint set for Bedrock",
        )
    }

    /// Mantle serves different models under different paths, and refuses the wrong one.
    fn mantle_url(&self, target: Option<&Target>) -> Result<Url, ModelError> {
        const UNDER_OPENAI: [&str; 5] = ["gpt-5.", "gpt-6", "gpt-daybreak-", "grok-4.", "gemma-4-"];
        let path = match target {
            Some(target) if target.speaks_messages() => "/anthropic/v1",
            Some(target) if target.is(&UNDER_OPENAI) => "/openai/v1",
            _ => "/v1",
        };
        let for_claude = Some("ANTHROPIC_BEDROCK_MANTLE_BASE_URL").filter(|_| path == "/anthropic/v1");
        if let Some((variable, url)) = for_claude.and_then(|name| Some((name, self.variable(name)?))) {
            return Ok(ending_in(parse_url(url, variable)?, "/v1"));
        }
        let variable = Provider::Mantle.url_variable();
        let mut url = match self.variable(variable) {
            Some(given) => parse_url(given, variable)?,
            None => {
                parse_url(&format!("https://bedrock-mantle.{}.api.aws", self.region(target)?), "the region")?
            }
        };
        let given = url.path().trim_end_matches('/');
        let root = ["/openai/v1", "/v1"].iter().find_map(|path| given.strip_suffix(path)).unwrap_or(given);
        url.set_path(&format!("{root}{path}"));
        Ok(url)
    }

    fn aws(&self) -> Result<Arc<Aws>, ModelError> {
        let loaded = self.aws.get_or_init(|| Aws::load(self.env.clone(), self.client.clone()).map(Arc::new));
        loaded.as_ref().cloned().map_err(ModelError::from)
    }

    /// An ARN is valid only in the region that it names.
    fn region(&self, target: Option<&Target>) -> Result<String, ModelError> {
        let in_arn = target.and_then(|target| target.id.strip_prefix("arn:")?.split(':').nth(2));
        let is_region = |word: &&str| {
            !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        Ok(in_arn.filter(is_region).unwrap_or(self.aws()?.region()).to_owned())
    }
}

/// The value is left out of the error, since it may hold a password.
fn parse_url(text: &str, source: &str) -> Result<Url, ModelError> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        fatal(format!("{source} is not an HTTP or HTTPS URL"))
            .with_hint("write it in full, as in `https://example.com` or `http://127.0.0.1:8000`")
    })
}

/// Appends `suffix` to the path, unless the user already has.
fn ending_in(mut url: Url, suffix: &str) -> Url {
    let path = url.path().trim_end_matches('/');
    url.set_path(&format!("{}{suffix}", path.strip_suffix(suffix).unwrap_or(path)));
    url
}

/// As Ollama's own client reads it: only a host without a scheme gets Ollama's port.
fn ollama_url(host: &str) -> Result<Url, ModelError> {
    let text = if host.contains("://") {
        host.to_owned()
    } else {
        let (authority, path) = host.split_at(host.find('/').unwrap_or(host.len()));
        match authority.rsplit_once(':') {
            _ if authority.parse::<std::net::Ipv6Addr>().is_ok() => {
                format!("http://[{authority}]:{OLLAMA_PORT}{path}")
            }
            Some(("", port)) => format!("http://127.0.0.1:{port}{path}"),
            Some((_, port)) if !port.ends_with(']') => format!("http://{host}"),
            _ => format!("http://{authority}:{OLLAMA_PORT}{path}"),
        }
    };
    // The server reads the same variable, where this address means every interface.
    let mut url =
        parse_url(&text.replacen("://0.0.0.0", "://127.0.0.1", 1), Provider::Ollama.url_variable())?;
    let path = url.path().trim_end_matches('/');
    // The native API is beside `/v1`, which a user of other clients may have added.
    let path = path.strip_suffix("/v1").unwrap_or(path).to_owned();
    url.set_path(&path);
    Ok(url)
}

/// Moves `user:password@` from the URL into a header. A key in the same header replaces it.
fn take_login(endpoint: &mut Endpoint) {
    let url = &mut endpoint.base;
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
        let _ = (url.set_username(""), url.set_password(None));
        let value = secret(&format!("Basic {}", BASE64_STANDARD.encode(login)));
        endpoint.headers.insert("authorization", value.expect("base64 is printable"));
    }
}
