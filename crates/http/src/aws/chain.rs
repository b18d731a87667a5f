//! The standard credential chain.
//!
//! Only its first configured link is asked. Were that to fail over to the next, requests would go out under
//! another identity.

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider,
    Profile, ProfileCredentialProvider, RequestSigner, SSOCredentialProvider, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, Error, ProvideCredential, Result, Signer};
use strands_core::Env;

/// More roles than this in a row are taken for a circle.
const MAX_ROLES: usize = 10;

/// A link of the chain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Environment,
    Keys,
    Role,
    WebIdentity,
    Sso,
    Process,
    Login,
    Container,
    Instance,
}

impl Source {
    pub(super) fn find(env: &Env, profile: &Profile) -> Self {
        let is_set = |name| env.get(name).is_some();
        match Self::of_profile(profile) {
            _ if is_set("AWS_ACCESS_KEY_ID") && is_set("AWS_SECRET_ACCESS_KEY") => Self::Environment,
            Some(source) => source,
            None if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") => Self::WebIdentity,
            None if is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") => Self::Container,
            None if is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI") => Self::Container,
            None => Self::Instance,
        }
    }

    fn of_profile(profile: &Profile) -> Option<Self> {
        let settings = [
            ("web_identity_token_file", Self::WebIdentity),
            ("role_arn", Self::Role),
            ("sso_account_id", Self::Sso),
            ("aws_access_key_id", Self::Keys),
            ("credential_process", Self::Process),
            ("login_session", Self::Login),
        ];
        settings.into_iter().find(|(key, _)| profile.get(key).is_some()).map(|(_, source)| source)
    }
}

pub(super) struct Chain<'a> {
    pub(super) context: &'a Context,
    pub(super) region: &'a str,
}

impl Chain<'_> {
    /// `roles` counts those that wait to be assumed with the result.
    pub(super) async fn fetch(&self, source: Source, profile: &Profile, roles: usize) -> Result<Credential> {
        let name = profile.name();
        match source {
            Source::Environment => self.ask(EnvCredentialProvider::new()).await,
            Source::Keys => self.ask(ProfileCredentialProvider::new().with_profile(name)).await,
            Source::Role => Box::pin(self.assume_role(profile, roles)).await,
            Source::WebIdentity => {
                let mut role = AssumeRoleWithWebIdentityCredentialProvider::new()
                    .with_region(self.region.to_owned())
                    .with_regional_sts_endpoint();
                if let (Some(arn), Some(file)) =
                    (profile.get("role_arn"), profile.get("web_identity_token_file"))
                {
                    role = role.with_role_arn(arn).with_web_identity_token_file(file);
                }
                self.ask(role).await
            }
            Source::Sso => self.ask(SSOCredentialProvider::new().with_profile(name)).await,
            Source::Process => self.ask(ProcessCredentialProvider::new().with_profile(name)).await,
            // Only the AWS CLI can renew the session that `aws login` made.
            Source::Login => {
                let command =
                    format!("aws configure export-credentials \"--profile={}\"", name.replace('"', ""));
                self.ask(ProcessCredentialProvider::new().with_command(command)).await
            }
            Source::Container => self.ask(ECSCredentialProvider::new()).await,
            Source::Instance => self.ask(IMDSv2CredentialProvider::new()).await,
        }
    }

    async fn ask(&self, provider: impl ProvideCredential<Credential = Credential>) -> Result<Credential> {
        let found = Box::pin(provider.provide_credential(self.context)).await?;
        found.ok_or_else(|| Error::config_invalid("their settings are incomplete"))
    }

    /// The library's own walk along source profiles ignores an STS endpoint that the user has set.
    async fn assume_role(&self, profile: &Profile, roles: usize) -> Result<Credential> {
        let invalid =
            |fault: &str| Error::config_invalid(format!("the profile `{}` {fault}", profile.name()));
        if profile.get("mfa_serial").is_some() {
            return Err(invalid("needs an MFA code; use `aws configure export-credentials --format env`"));
        }
        let base = match (profile.get("source_profile"), profile.get("credential_source")) {
            _ if roles == MAX_ROLES => return Err(invalid("is in a circle of source profiles")),
            (Some(name), None) => {
                let base = SharedConfig::new().with_profile(name).load(self.context).await?;
                // Keys end the walk, so a profile can be its own source.
                let source =
                    base.get("aws_access_key_id").map(|_| Source::Keys).or(Source::of_profile(&base));
                let source = source.ok_or_else(|| invalid("has a source profile without credentials"))?;
                self.fetch(source, &base, roles + 1).await?
            }
            (None, Some("Environment")) => self.fetch(Source::Environment, profile, roles).await?,
            (None, Some("EcsContainer")) => self.fetch(Source::Container, profile, roles).await?,
            (None, Some("Ec2InstanceMetadata")) => self.fetch(Source::Instance, profile, roles).await?,
            _ => return Err(invalid("needs either `source_profile` or a known `credential_source`")),
        };
        let mut keys = StaticCredentialProvider::new(&base.access_key_id, &base.secret_access_key);
        if let Some(token) = &base.session_token {
            keys = keys.with_session_token(token);
        }
        let signer = Signer::new(self.context.clone(), keys, RequestSigner::new("sts", self.region));
        let mut role =
            AssumeRoleCredentialProvider::new(profile.get("role_arn").unwrap_or_default().into(), signer)
                .with_region(self.region.into())
                .with_regional_sts_endpoint()
                .with_role_session_name(profile.get("role_session_name").unwrap_or("strands").into());
        if let Some(id) = profile.get("external_id") {
            role = role.with_external_id(id.into());
        }
        if let Some(seconds) = profile.get("duration_seconds") {
            role = role
                .with_duration_seconds(seconds.parse().map_err(|_| invalid("has a bad `duration_seconds`"))?);
        }
        self.ask(role).await
    }
}
