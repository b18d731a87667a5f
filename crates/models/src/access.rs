//! Where each provider is and how it lets us in, as the environment says.

use base64::prelude::{BASE64_STANDARD, Engine};
use strands_core::{Env, ModelError};
use strands_http::Client;
use strands_http::reqwest::header::HeaderValue;
use url::Url;

use crate::endpoint::Endpoint;
use crate::failure::fatal;
use crate::provider::Provider;
use crate::target::Target;

const OLLAMA_PORT: u16 = 11434;

pub(crate) struct Access {
    pub(crate) env: Env,
    client: Client,
}

impl Access {
    pub(crate) fn new(env: Env, client: Client) -> Self {
        Self { env, client }
    }

    /// The server for `target`, or with none, the one that lists models.
    pub(crate) fn endpoint(
        &self,
        provider: Provider,
        _target: Option<&Target>,
    ) -> Result<Endpoint, ModelError> {
        let mut endpoint = Endpoint::new(provider, self.client.clone(), self.base_url(provider)?);
        if provider == Provider::Anthropic {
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
            // These servers are often the user's own, and open.
            None if matches!(provider, Provider::Ollama | Provider::LiteLlm) => {}
            None if endpoint.headers.contains_key("authorization") => {}
            None => {
                let variables = provider.key_variables().join(" or ");
                return Err(fatal(format!("`{}/` needs a key, and {variables} is not set", provider.name()))
                    .with_hint(format!("export {variables}, or choose another model with `--model`")));
            }
        }
        Ok(endpoint)
    }

    pub(crate) fn has_credentials(&self, provider: Provider) -> bool {
        self.key(provider).is_some()
    }

    /// Whether the provider's URL variable is set.
    pub(crate) fn is_moved(&self, provider: Provider) -> bool {
        self.variable(provider.url_variable()).is_some()
    }

    /// A variable without the spaces and quotes that copying leaves on it.
    fn variable(&self, name: &str) -> Option<&str> {
        Some(self.env.get(name)?.trim().trim_matches(['"', '\''])).filter(|value| !value.is_empty())
    }

    fn key(&self, provider: Provider) -> Option<(&'static str, &str)> {
        provider.key_variables().iter().find_map(|&name| Some((name, self.variable(name)?)))
    }

    fn base_url(&self, provider: Provider) -> Result<Url, ModelError> {
        let variable = provider.url_variable();
        let given = self.variable(variable);
        let (default, version) = match provider {
            Provider::Anthropic => ("https://api.anthropic.com", "/v1"),
            Provider::OpenAi => ("https://api.openai.com/v1", ""),
            Provider::Google => ("https://generativelanguage.googleapis.com", "/v1beta"),
            Provider::LiteLlm => ("http://127.0.0.1:4000", "/v1"),
            Provider::Ollama => return ollama_url(given.unwrap_or("127.0.0.1")),
            Provider::Bedrock | Provider::Mantle => {
                return Err(fatal(format!("`{}/` is not supported yet", provider.name())));
            }
        };
        Ok(ending_in(parse_url(given.unwrap_or(default), variable)?, version))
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

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}
