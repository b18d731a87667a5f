//! Finds each provider's credentials or server, and asks it for its models.

use std::time::Duration;

use strands_http::Client;
use strands_http::aws::Aws;
use strands_models::Address;

use super::EMBEDDED_MODEL;
use crate::config::env_file;
use crate::secrets::Secrets;
use crate::{Error, PROVIDERS, Setup, services};

const PATIENCE: Duration = Duration::from_secs(10);
/// Parts of the names of embedding and ranking models, which servers list among the others.
const NOT_FOR_CHAT: [&str; 4] = ["embed", "minilm", "bge-", "rerank"];
/// The variables that give AWS credentials without a profile.
const AWS_ROLE_VARIABLES: [&str; 3] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
];

/// What was learned of one provider. It holds no secret.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    /// Its name, as in `provider/id`.
    pub provider: &'static str,
    /// Where its credentials or its server were found, or else what is missing.
    pub source: String,
    /// How far it could be reached, with its models if it listed them.
    pub reach: Reach,
    /// The model to suggest, as `provider/id`.
    pub usual_model: Option<String>,
}

/// How far a provider could be reached.
#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    /// It has no credentials, or no server where one usually runs.
    Absent,
    /// It is set up, and did not list its models.
    Failed(Error),
    /// With its models, as `provider/id`.
    Listed(Vec<String>),
}

/// The providers that have credentials or a server to look for. Cosmos takes no tools, so it is never suggested.
pub fn detectable() -> impl Iterator<Item = &'static str> {
    PROVIDERS.into_iter().filter(|provider| ![EMBEDDED_MODEL, "cosmos"].contains(provider))
}

/// Looks for one provider. One that needs credentials is contacted only if it has them.
pub async fn detect(setup: &Setup, provider: &'static str) -> Finding {
    let (providers, secrets) = (services::providers_of(setup).remote, Secrets::new(setup));
    let finding = |source: String, reach, usual_model| Finding {
        provider,
        source: secrets.mask(&source).into_owned(),
        reach,
        usual_model,
    };
    let failed =
        |error: Error| Reach::Failed(Error { message: secrets.mask(&error.message).into(), ..error });
    let address = match providers.address(provider) {
        Ok(address) => address,
        Err(error) => return finding("its settings are wrong".into(), failed(error.into()), None),
    };
    let source = match credentials(setup, &address) {
        _ if address.is_open => address.url.clone(),
        Some(source) => source,
        None if address.takes_aws_chain => return finding("no AWS credentials".into(), Reach::Absent, None),
        None => return finding(format!("{} is not set", address.key_variable), Reach::Absent, None),
    };
    let listing = match tokio::time::timeout(PATIENCE, providers.list(provider)).await {
        Ok(listing) => listing.map_err(Error::from),
        Err(_) => {
            let silent = Error::new(format!("{} did not answer in {} s", address.url, PATIENCE.as_secs()));
            Err(silent.hint("check the network, and try again"))
        }
    };
    let hinted =
        setup.host.env.get(&format!("{}_MODEL", provider.to_uppercase())).filter(|_| address.is_open);
    let usual = hinted.map(|id| format!("{provider}/{id}")).or(address.usual_model.map(String::from));
    match listing {
        Ok(mut models) => {
            // Enter takes the first one.
            models.sort_by_key(|model| NOT_FOR_CHAT.iter().any(|part| model.to_lowercase().contains(part)));
            let usual = usual.filter(|usual| hinted.is_some() || models.contains(usual));
            finding(source, Reach::Listed(models), usual)
        }
        Err(_) if address.is_open && !address.is_moved && !address.has_key => {
            finding(format!("no server at {source}"), Reach::Absent, None)
        }
        Err(error) => finding(source, failed(error), usual),
    }
}

impl Finding {
    /// Whether it is worth enabling unasked. An AWS role is often allowed to call models and not to list them.
    pub fn is_usable(&self) -> bool {
        match &self.reach {
            Reach::Absent => false,
            Reach::Failed(_) => self.provider == "bedrock" && self.usual_model.is_some(),
            Reach::Listed(_) => true,
        }
    }

    /// Its models, the usual one first.
    pub fn models(&self) -> impl Iterator<Item = &String> {
        let listed = if let Reach::Listed(models) = &self.reach { models.as_slice() } else { &[] };
        self.usual_model.iter().chain(listed.iter().filter(|model| self.usual_model.as_ref() != Some(*model)))
    }
}

fn credentials(setup: &Setup, address: &Address) -> Option<String> {
    if address.has_key {
        return Some(origin(setup, address.key_variable));
    }
    let env = &setup.host.env;
    let aws = address.takes_aws_chain.then(|| Aws::load(env.clone(), Client::new(env.clone())).ok());
    let aws = aws.flatten().filter(Aws::is_configured)?;
    let is_set = |name: &&str| env.get(name).is_some();
    let keys = Some("AWS_ACCESS_KEY_ID").filter(|name| is_set(name) && is_set(&"AWS_SECRET_ACCESS_KEY"));
    let role = AWS_ROLE_VARIABLES.into_iter().find(is_set).filter(|_| !is_set(&"AWS_PROFILE"));
    let source = match keys.or(role) {
        Some(variable) => origin(setup, variable),
        None => format!("AWS profile {}", env.get("AWS_PROFILE").unwrap_or("default")),
    };
    Some(format!("{source}, {}", aws.region()))
}

/// The variable's name, and the env file that gave its value, if one did.
fn origin(setup: &Setup, variable: &str) -> String {
    let gives =
        |(name, value): &(String, String)| name == variable && setup.host.env.get(name) == Some(value);
    let mut files = setup.options.env_files.iter().rev();
    match files.find(|file| env_file::read(file).is_ok_and(|variables| variables.iter().any(gives))) {
        Some(file) => {
            format!("{variable} in {}", file.strip_prefix(&setup.host.workspace).unwrap_or(file).display())
        }
        None => variable.to_owned(),
    }
}
