//! Certificate checks that read no file for a public server.
//!
//! Loading the system's store takes milliseconds, so it waits for an issuer that the bundled roots do not know.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use strands_core::Env;

/// Variables that name a PEM file of authorities to trust as well.
const CA_FILES: [&str; 4] = ["SSL_CERT_FILE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];

pub(crate) fn config(env: Env, trusts_all: bool) -> ClientConfig {
    #[allow(deprecated, reason = "the provider with post-quantum key exchange needs cmake to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier {
        env,
        trusts_all,
        provider: provider.clone(),
        bundled: OnceLock::new(),
        local: OnceLock::new(),
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

#[derive(Debug)]
struct Verifier {
    env: Env,
    trusts_all: bool,
    provider: Arc<CryptoProvider>,
    bundled: OnceLock<Arc<WebPkiServerVerifier>>,
    local: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
}

impl Verifier {
    fn bundled(&self) -> &WebPkiServerVerifier {
        self.bundled.get_or_init(|| {
            let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
            let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone());
            builder.build().expect("the bundle is not empty")
        })
    }

    /// The system's authorities and those that the environment names.
    fn load_local(&self) -> Result<rustls_platform_verifier::Verifier, Error> {
        let mut roots = Vec::new();
        for variable in CA_FILES {
            let Some(path) = self.env.get(variable) else { continue };
            let found = rustls_native_certs::load_certs_from_paths(Some(Path::new(path)), None).certs;
            if found.is_empty() {
                return Err(Error::General(format!("no certificate can be read from `{path}` ({variable})")));
            }
            roots.extend(found);
        }
        for directory in self.env.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths) {
            roots.extend(rustls_native_certs::load_certs_from_paths(None, Some(&directory)).certs);
        }
        // One odd entry in a large bundle must not spoil the rest.
        roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
        rustls_platform_verifier::Verifier::new_with_extra_roots(roots, self.provider.clone())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.trusts_all {
            return Ok(ServerCertVerified::assertion());
        }
        match self.bundled().verify_server_cert(leaf, chain, name, ocsp, now) {
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                let local = self.local.get_or_init(|| self.load_local()).as_ref().map_err(Clone::clone)?;
                local.verify_server_cert(leaf, chain, name, ocsp, now)
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.bundled().verify_tls12_signature(message, cert, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.bundled().verify_tls13_signature(message, cert, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
