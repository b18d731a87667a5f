//! Proves to Bedrock who is asking, with credentials from the AWS chain.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use strands_core::ModelError;
use strands_http::aws::{Aws, Signer};
use strands_http::reqwest::Request;
use strands_http::reqwest::header::AUTHORIZATION;

use crate::endpoint::{Payload, secret};
use crate::failure::fatal;

/// Each request gets a new key, which need only outlast a wrong clock.
const API_KEY_LIFETIME: Duration = Duration::from_hours(1);

pub(crate) struct Signing {
    pub(crate) aws: Arc<Aws>,
    pub(crate) region: String,
    /// Whether to send a short-lived API key, as Strands does to Mantle, and not to sign the request.
    pub(crate) as_api_key: bool,
}

impl Signing {
    pub(crate) async fn sign(
        &self,
        request: &mut Request,
        payload: &mut Payload<'_>,
    ) -> Result<(), ModelError> {
        let credential = &self.aws.credential().await.map_err(|error| ModelError::from(&error))?;
        let signer = Signer { credential, region: &self.region, service: "bedrock", time: SystemTime::now() };
        if self.as_api_key {
            let bearer = secret(&format!("Bearer {}", signer.bedrock_api_key(API_KEY_LIFETIME)));
            request.headers_mut().insert(AUTHORIZATION, bearer.expect("base64 is printable"));
            return Ok(());
        }
        signer.sign(request, payload.sha256().as_ref()).map_err(|_| {
            fatal("the AWS credentials hold a character that no key has").with_hint(self.aws.renewal_hint())
        })
    }
}
