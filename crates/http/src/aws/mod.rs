//! AWS settings, the standard credential chain, and request signing.

mod chain;
mod host;
mod sign;

use futures_util::FutureExt;
use reqsign_aws_v4::{Profile, SharedConfig};
use reqsign_core::{Context, SigningCredential};
use strands_core::Env;
use strands_core::text::error_chain;
use tokio::sync::Mutex;

use self::chain::{Chain, Source};
use crate::Client;

pub use reqsign_aws_v4::Credential;
pub use sign::Signer;

/// Where Strands goes when nothing names a region.
const DEFAULT_REGION: &str = "us-west-2";

/// The AWS account that the environment and the shared config files describe.
pub struct Aws {
    env: Env,
    context: Context,
    profile: Profile,
    region: String,
    source: Source,
    /// Locked while it is renewed, so that concurrent requests share one renewal.
    credential: Mutex<Option<Credential>>,
}

/// Why AWS cannot be used. It never holds a credential.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct AwsError {
    pub message: String,
    pub hint: String,
    /// Whether trying again may help.
    pub is_transient: bool,
}

impl Aws {
    /// Reads the shared config files. Credentials are not looked up until they are asked for.
    pub fn load(env: Env, client: Client) -> Result<Self, AwsError> {
        let context = host::context(&env, client);
        let profile =
            SharedConfig::new().load(&context).now_or_never().expect("files are read without waiting");
        let profile = profile.map_err(|error| misconfigured(error_chain(&error)))?;
        let region = profile.region().map(str::trim).filter(|region| !region.is_empty());
        let region = region.unwrap_or(DEFAULT_REGION).to_ascii_lowercase();
        // It becomes part of a host name.
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(misconfigured(format!("`{}` is not an AWS region", region.escape_debug())));
        }
        let context = context.with_env(host::variables(&env, Some(&region)));
        let source = Source::find(&env, &profile);
        Ok(Self { env, context, profile, region, source, credential: Mutex::default() })
    }

    /// From `AWS_REGION`, `AWS_DEFAULT_REGION` or the profile, else `us-west-2`.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// The URL that the user has set for a service, named as in config files: `bedrock_runtime`.
    pub fn endpoint_url(&self, service: &str) -> Option<String> {
        let ignore = self.env.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
        let ignore = ignore.or_else(|| self.profile.get("ignore_configured_endpoint_urls"));
        if ignore.is_some_and(is_true) {
            return None;
        }
        let own = self.env.get(&format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()));
        (own.or_else(|| self.env.get("AWS_ENDPOINT_URL")).map(str::to_owned))
            .or_else(|| self.service_url(service))
            .or_else(|| self.profile.endpoint_url().map(str::to_owned))
    }

    /// Whether credentials are configured. An instance role does not count: only a request could find it.
    pub fn is_configured(&self) -> bool {
        self.source != Source::Instance
    }

    /// Fails if it is already plain that [`Aws::credential`] will find nothing.
    pub fn check(&self) -> Result<(), AwsError> {
        let is_off = self.env.get("AWS_EC2_METADATA_DISABLED").is_some_and(is_true);
        if is_off && !self.is_configured() { Err(self.no_credentials()) } else { Ok(()) }
    }

    /// Credentials that are good for some minutes more.
    pub async fn credential(&self) -> Result<Credential, AwsError> {
        let mut cached = self.credential.lock().await;
        if let Some(credential) = cached.as_ref().filter(|credential| credential.is_valid()) {
            return Ok(credential.clone());
        }
        let is_renewal = cached.is_some();
        let chain = Chain { context: &self.context, region: &self.region };
        match chain.fetch(self.source, &self.profile, 0).await {
            Ok(credential) => Ok(cached.insert(credential).clone()),
            // Off EC2 there is no metadata service, which is no fault.
            Err(error) if self.source != Source::Instance || is_renewal => Err(AwsError {
                message: format!("cannot get AWS credentials: {}", error_chain(&error)),
                hint: self.renewal_hint(),
                is_transient: error.is_retryable(),
            }),
            Err(_) => Err(self.no_credentials()),
        }
    }

    /// Forgets credentials that a service refused, so that the next request looks them up again.
    pub async fn forget_credential(&self) {
        *self.credential.lock().await = None;
    }

    /// What the user can do when the credentials fail.
    pub fn renewal_hint(&self) -> String {
        let profile = self.profile.name();
        match self.source {
            Source::Sso => format!("sign in with `aws sso login --profile {profile}`"),
            Source::Login => format!("sign in with `aws login --profile {profile}`"),
            _ => "check the credentials with `aws sts get-caller-identity`, and their permissions".to_owned(),
        }
    }

    /// Reads `endpoint_url` under `SERVICE =` in the `[services NAME]` section that the profile names.
    fn service_url(&self, service: &str) -> Option<String> {
        let section = ["services", self.profile.get("services")?];
        let path =
            self.context.expand_home_dir(self.env.get("AWS_CONFIG_FILE").unwrap_or("~/.aws/config"))?;
        let config = std::fs::read_to_string(path).ok()?;
        let (mut in_section, mut in_service) = (false, false);
        config.trim_start_matches('\u{feff}').lines().find_map(|line| {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                (in_section, in_service) = (name.split_whitespace().eq(section), false);
            }
            let (key, value) = line.split_once('=').filter(|_| !line.starts_with(['#', ';']))?;
            if !key.starts_with([' ', '\t']) {
                in_service = in_section && key.trim().eq_ignore_ascii_case(service);
            }
            (in_service && key.trim().eq_ignore_ascii_case("endpoint_url")).then(|| value.trim().to_owned())
        })
    }

    fn no_credentials(&self) -> AwsError {
        AwsError {
            message: format!("no AWS credentials were found for the profile `{}`", self.profile.name()),
            hint:
                "run `aws configure`, or set AWS_PROFILE, AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and \
                   AWS_SECRET_ACCESS_KEY"
                    .to_owned(),
            is_transient: false,
        }
    }
}

fn misconfigured(message: String) -> AwsError {
    let hint = "check AWS_REGION, `~/.aws/config` and `~/.aws/credentials`".to_owned();
    AwsError { message, hint, is_transient: false }
}

fn is_true(word: &str) -> bool {
    word.trim().eq_ignore_ascii_case("true")
}
