//! How nodes know each other: by a shared secret, their version and their certificates.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kiri_common::{Error, Result, SqlState};
use ring::hmac;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::auth::Tls;

pub(super) const TOKEN_HEADER: &str = "kiri-token";
pub(super) const VERSION_HEADER: &str = "kiri-version";

const SECRET_VARIABLE: &str = "KIRI_CLUSTER_SECRET";
const LEAST_SECRET_BYTES: usize = 16;
const SIGNED: &[u8] = b"a node of a Kiri cluster";

/// Plans and options have no stable form, so nodes work only with their own version.
pub(super) static VERSION: LazyLock<String> = LazyLock::new(|| {
    let pretended = std::env::var("KIRI_PRETEND_VERSION").ok().filter(|_| cfg!(debug_assertions));
    pretended.unwrap_or_else(|| env!("CARGO_PKG_VERSION").to_owned())
});

/// The secret itself is never sent, only a token that is made from it.
pub(super) struct Secret(hmac::Key);

impl Secret {
    pub fn from_environment() -> Result<Self> {
        match std::env::var(SECRET_VARIABLE) {
            Ok(secret) if secret.len() >= LEAST_SECRET_BYTES => {
                Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())))
            }
            _ => Err(Error::new(
                SqlState::CONFIG_FILE_ERROR,
                format!(
                    "a cluster needs {SECRET_VARIABLE}, of {LEAST_SECRET_BYTES} or more characters"
                ),
            )
            .hint("Give every node the same one, such as the output of \"openssl rand -hex 32\".")),
        }
    }

    pub(super) fn token(&self) -> String {
        BASE64_STANDARD.encode(hmac::sign(&self.0, SIGNED))
    }

    pub(super) fn accepts(&self, token: &[u8]) -> bool {
        BASE64_STANDARD.decode(token).is_ok_and(|tag| hmac::verify(&self.0, SIGNED, &tag).is_ok())
    }
}

/// Accepts this node's own certificate under any name, and any other that is signed for the name
/// by the rest of its chain or by one of `authorities`.
pub(super) fn verifier(
    tls: &Tls,
    authorities: Option<&Path>,
) -> Result<Arc<dyn ServerCertVerifier>> {
    let invalid = |reason: &dyn std::fmt::Display| {
        let message = format!("invalid certificate authority for the cluster: {reason}");
        Error::new(SqlState::CONFIG_FILE_ERROR, message)
    };
    let mut trusted = tls.chain.clone();
    if let Some(path) = authorities {
        let more =
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        match more {
            Ok(more) if !more.is_empty() => trusted.extend(more),
            _ => {
                return Err(invalid(&format_args!(
                    "\"{}\" has no PEM certificate",
                    path.display()
                )));
            }
        }
    }
    let own = trusted.first().cloned().ok_or_else(|| Error::internal("an empty chain"))?;
    let mut roots = RootCertStore::empty();
    trusted.into_iter().try_for_each(|root| roots.add(root)).map_err(|error| invalid(&error))?;
    let provider = Arc::clone(tls.config().crypto_provider());
    let signed = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build();
    Ok(Arc::new(Verifier { own, signed: signed.map_err(|error| invalid(&error))? }))
}

#[derive(Debug)]
struct Verifier {
    own: CertificateDer<'static>,
    signed: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        status: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match *certificate == self.own {
            true => Ok(ServerCertVerified::assertion()),
            false => self.signed.verify_server_cert(certificate, chain, name, status, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.signed.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signed.supported_verify_schemes()
    }
}
