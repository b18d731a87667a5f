//! Signature Version 4.
//!
//! The caller supplies the hash of the body, so that a body which only grows need not be hashed again.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HeaderValue, InvalidHeaderValue};
use ring::hmac;

use super::Credential;
use crate::event_stream::{self, Header};
use crate::{hex, percent_encode, sha256_hex};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// Who signs, for which service and when.
#[derive(Debug, Clone, Copy)]
pub struct Signer<'a> {
    pub credential: &'a Credential,
    pub region: &'a str,
    pub service: &'a str,
    pub time: SystemTime,
}

impl Signer<'_> {
    /// Signs the host and every header that `request` has. Fails if the credential is not printable.
    pub fn sign(&self, request: &mut reqwest::Request, body_sha256: &[u8]) -> Result<(), InvalidHeaderValue> {
        self.sign_for(request, &hex(body_sha256)).map(drop)
    }

    /// Signs a request whose body is an event stream. The first frame's signature follows from the one returned.
    pub fn sign_stream(&self, request: &mut reqwest::Request) -> Result<Vec<u8>, InvalidHeaderValue> {
        const EVENTS: &str = "STREAMING-AWS4-HMAC-SHA256-EVENTS";
        request.headers_mut().insert("x-amz-content-sha256", HeaderValue::from_static(EVENTS));
        self.sign_for(request, EVENTS)
    }

    /// Wraps `frame` in a signed one, and puts its signature in place of `last`. An empty `frame` ends the stream.
    pub fn sign_frame(&self, frame: &[u8], last: &mut Vec<u8>) -> Vec<u8> {
        let seconds = jiff::Timestamp::try_from(self.time).unwrap_or_default().as_second();
        let date = Header::Time(seconds * 1000).encode(":date");
        let hashes = [hex(last), sha256_hex(&date), sha256_hex(frame)].join("\n");
        *last = self.mac(&format!("{ALGORITHM}-PAYLOAD"), &hashes);
        event_stream::encode(&[date, Header::Bytes(last).encode(":chunk-signature")].concat(), frame)
    }

    fn sign_for(&self, request: &mut reqwest::Request, body: &str) -> Result<Vec<u8>, InvalidHeaderValue> {
        let secret = |text: &str| {
            let mut value = HeaderValue::from_str(text)?;
            value.set_sensitive(true);
            Ok::<_, InvalidHeaderValue>(value)
        };
        request.headers_mut().remove(AUTHORIZATION);
        request.headers_mut().insert("x-amz-date", HeaderValue::from_str(&self.stamp())?);
        if let Some(token) = &self.credential.session_token {
            request.headers_mut().insert("x-amz-security-token", secret(token)?);
        }

        let url = request.url();
        let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let values =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or("")));
        let headers: BTreeMap<_, _> = values.chain([("host", host)]).collect();
        let names = headers.keys().copied().collect::<Vec<_>>().join(";");
        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}:{}\n", value.trim())).collect();
        let path = match self.service {
            "s3" => url.path().to_owned(),
            // The others have it encoded a second time.
            _ => url.path().split('/').map(percent_encode).collect::<Vec<_>>().join("/"),
        };
        let query = canonical_query(url.query_pairs());
        let method = request.method();
        let raw = self.signature(&format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{body}"));

        let (key, scope, signature) = (&self.credential.access_key_id, self.scope(), hex(&raw));
        let header =
            format!("{ALGORITHM} Credential={key}/{scope}, SignedHeaders={names}, Signature={signature}");
        request.headers_mut().insert(AUTHORIZATION, secret(&header)?);
        Ok(raw)
    }

    /// A Bedrock API key that stands for the credential, for at most twelve hours. Asks no server.
    pub fn bedrock_api_key(&self, lifetime: Duration) -> String {
        const HOST: &str = "bedrock.amazonaws.com";
        let parameters = [
            ("Action", "CallWithBearerToken".to_owned()),
            ("X-Amz-Algorithm", ALGORITHM.to_owned()),
            ("X-Amz-Credential", format!("{}/{}", self.credential.access_key_id, self.scope())),
            ("X-Amz-Date", self.stamp()),
            ("X-Amz-Expires", lifetime.as_secs().to_string()),
            ("X-Amz-SignedHeaders", "host".to_owned()),
        ];
        let token = self.credential.session_token.clone().map(|token| ("X-Amz-Security-Token", token));
        let query = canonical_query(parameters.into_iter().chain(token));
        let signature = self.signature(&format!("POST\n/\n{query}\nhost:{HOST}\n\nhost\n{}", sha256_hex("")));
        let url = format!("{HOST}/?{query}&X-Amz-Signature={}&Version=1", hex(&signature));
        format!("bedrock-api-key-{}", BASE64_STANDARD.encode(url))
    }

    fn stamp(&self) -> String {
        jiff::Timestamp::try_from(self.time).unwrap_or_default().strftime("%Y%m%dT%H%M%SZ").to_string()
    }

    fn scope(&self) -> String {
        format!("{}/{}/{}/aws4_request", &self.stamp()[..8], self.region, self.service)
    }

    fn signature(&self, canonical_request: &str) -> Vec<u8> {
        self.mac(ALGORITHM, &sha256_hex(canonical_request))
    }

    fn mac(&self, algorithm: &str, hashes: &str) -> Vec<u8> {
        let scope = self.scope();
        let text = format!("{algorithm}\n{}\n{scope}\n{hashes}", self.stamp());
        let secret = format!("AWS4{}", self.credential.secret_access_key).into_bytes();
        scope.split('/').chain([&*text]).fold(secret, |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        })
    }
}

fn canonical_query(pairs: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let mut pairs: Vec<_> =
        pairs.map(|(name, value)| [name.as_ref(), value.as_ref()].map(percent_encode)).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}
