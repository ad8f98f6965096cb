//! Mutual TLS between the provider and the key server.
//!
//! It is rustls' and not OpenSSL's, so that the engine under test neither does nor counts it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// The name that a key server's certificate carries, unless its clients are told another.
pub const SERVER_NAME: &str = "keyserver.tlslab.test";

/// PEM files: who this end is, and whose certificates it accepts from the other.
#[derive(clap::Args)]
pub struct Identity {
    /// This end's certificate, for mutual TLS
    #[arg(long, value_name = "FILE")]
    pub certificate: PathBuf,
    /// Its private key
    #[arg(long = "certificate-key", value_name = "FILE")]
    pub key: PathBuf,
    /// The authorities that may vouch for the other end
    #[arg(long, value_name = "FILE")]
    pub ca: PathBuf,
}

impl Identity {
    pub fn server(&self) -> Result<Arc<ServerConfig>, String> {
        let verifier = WebPkiClientVerifier::builder_with_provider(self.roots()?, ring())
            .build()
            .map_err(|error| error.to_string())?;
        let mut config = ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&self.certificate)?, self.private_key()?)
            .map_err(|error| self.unusable(&error))?;
        // With no resumption, every connection shows a certificate that is valid now.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config.into())
    }

    pub fn client(&self) -> Result<Arc<ClientConfig>, String> {
        let mut config = ClientConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(self.roots()?)
            .with_client_auth_cert(certificates(&self.certificate)?, self.private_key()?)
            .map_err(|error| self.unusable(&error))?;
        config.resumption = Resumption::disabled();
        Ok(config.into())
    }

    fn roots(&self) -> Result<Arc<RootCertStore>, String> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(&self.ca)? {
            let added = roots.add(certificate);
            added.map_err(|error| format!("cannot trust the CA in {:?}: {error}", self.ca))?;
        }
        Ok(roots.into())
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|error| unreadable(&self.key, "unencrypted private key", error))
    }

    fn unusable(&self, error: &rustls::Error) -> String {
        format!(
            "cannot use {:?} with the key {:?} for mutual TLS: {error}. \
             Give an RSA, ECDSA or Ed25519 certificate of version 3, and its own key.",
            self.certificate, self.key
        )
    }
}

/// The certificates in a PEM file: one at least.
pub fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|found| match found.is_empty() {
            true => Err(pem::Error::NoItemsFound),
            false => Ok(found),
        })
        .map_err(|error| unreadable(file, "certificate", error))
}

fn unreadable(file: &Path, what: &str, error: pem::Error) -> String {
    match error {
        pem::Error::Io(error) => format!("cannot read {file:?}: {error}"),
        _ => format!("{file:?} holds no {what} in PEM form"),
    }
}

// Deprecated for its lack of post-quantum key exchange. The channel carries only signatures and
// what they sign, from which no recorded session can be decrypted later.
#[allow(deprecated)]
fn ring() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
