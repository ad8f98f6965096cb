//! rustls with one group, one scheme and one cipher, and a count of each call into AWS-LC for them.

use std::fmt;
use std::sync::Arc;

use ossl_glue::Counters;
use rustls::crypto::aws_lc_rs::{self, cipher_suite, kx_group};
use rustls::crypto::{ActiveKeyExchange, CompletedKeyExchange, CryptoProvider, SupportedKxGroup};
use rustls::ffdhe_groups::FfdheGroup;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, Signer, SigningKey, SingleCertAndKey};
use rustls::{
    Error, NamedGroup, ServerConfig, SignatureAlgorithm, SignatureScheme, SupportedCipherSuite,
};

use crate::options::Options;

/// A group, and the algorithms in it.
pub type Group = (&'static dyn SupportedKxGroup, &'static [&'static str]);

pub static GROUPS: [(&str, Group); 3] = [
    ("X25519", (kx_group::X25519, &["X25519"])),
    ("X25519MLKEM768", (kx_group::X25519MLKEM768, &["X25519", "ML-KEM-768"])),
    ("MLKEM768", (kx_group::MLKEM768, &["ML-KEM-768"])),
];

pub static SCHEMES: [(&str, SignatureScheme); 9] = [
    ("rsa_pss_rsae_sha256", SignatureScheme::RSA_PSS_SHA256),
    ("rsa_pss_rsae_sha384", SignatureScheme::RSA_PSS_SHA384),
    ("rsa_pss_rsae_sha512", SignatureScheme::RSA_PSS_SHA512),
    ("ecdsa_secp256r1_sha256", SignatureScheme::ECDSA_NISTP256_SHA256),
    ("ecdsa_secp384r1_sha384", SignatureScheme::ECDSA_NISTP384_SHA384),
    ("ed25519", SignatureScheme::ED25519),
    ("mldsa44", SignatureScheme::ML_DSA_44),
    ("mldsa65", SignatureScheme::ML_DSA_65),
    ("mldsa87", SignatureScheme::ML_DSA_87),
];

pub static CIPHERS: [(&str, SupportedCipherSuite); 3] = [
    ("TLS_AES_128_GCM_SHA256", cipher_suite::TLS13_AES_128_GCM_SHA256),
    ("TLS_AES_256_GCM_SHA384", cipher_suite::TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", cipher_suite::TLS13_CHACHA20_POLY1305_SHA256),
];

pub fn config(options: &Options) -> Result<Arc<ServerConfig>, String> {
    let mut provider = aws_lc_rs::default_provider();
    let mut identity = identity(options, &provider)?;
    let signature = signature_algorithm(&*identity.key, options.scheme)?;

    let (group, halves) = options.group;
    let names = [halves, &[&signature]].concat();
    let counters = Counters::from_environment("aws-lc", &names);
    let counters = counters.map_err(|error| error.to_string().trim_end_matches('.').to_owned())?;
    let counters = &*Box::leak(Box::new(counters));
    let tally = Tally { counters, first: 0, count: halves.len() };
    provider.kx_groups = vec![Box::leak(Box::new(Counted { inner: group, tally }))];
    provider.cipher_suites = vec![options.cipher];
    let tally = Tally { counters, first: halves.len(), count: 1 };
    identity.key = Arc::new(Counted { inner: (identity.key, options.scheme), tally });

    let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(|error| error.to_string())?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = options.tickets.into();
    if options.tickets {
        config.ticketer = aws_lc_rs::Ticketer::new().map_err(|error| error.to_string())?;
    }
    Ok(Arc::new(config))
}

fn identity(options: &Options, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
    let (certificate, key) = (&options.certificate, &options.key);
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain: Vec<_> = chain.map_err(|error| format!("--certificate {certificate:?}: {error}"))?;
    if chain.is_empty() {
        return Err(format!("--certificate {certificate:?}: give a PEM file with a CERTIFICATE"));
    }
    let der = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| format!("--key {key:?}: {error}; give an unencrypted key in PEM"))?;
    CertifiedKey::from_der(chain, der, provider).map_err(|error| match error {
        Error::InconsistentKeys(_) => format!("--key {key:?} is not the first certificate's key"),
        other => format!("rustls cannot use this --certificate and --key: {other}"),
    })
}

/// The name that tlslab counts it by.
fn signature_algorithm(key: &dyn SigningKey, scheme: SignatureScheme) -> Result<String, String> {
    let signature = key.choose_scheme(&[scheme]).and_then(|signer| signer.sign(&[]).ok());
    let signature = signature.ok_or("--key cannot make this --signature: give one that fits")?;
    Ok(match scheme {
        SignatureScheme::ECDSA_NISTP256_SHA256 => "ECDSA-P256".into(),
        SignatureScheme::ECDSA_NISTP384_SHA384 => "ECDSA-P384".into(),
        SignatureScheme::ED25519 => "Ed25519".into(),
        SignatureScheme::ML_DSA_44 => "ML-DSA-44".into(),
        SignatureScheme::ML_DSA_65 => "ML-DSA-65".into(),
        SignatureScheme::ML_DSA_87 => "ML-DSA-87".into(),
        _ => format!("RSA-{}", signature.len() * 8),
    })
}

/// The adjacent counters that one operation adds to.
#[derive(Clone, Copy)]
struct Tally {
    counters: &'static Counters,
    first: usize,
    count: usize,
}

impl Tally {
    fn add_one(self) {
        (self.first..self.first + self.count).for_each(|index| self.counters.add(index, 1));
    }
}

struct Counted<T> {
    inner: T,
    tally: Tally,
}

impl<T: fmt::Debug> fmt::Debug for Counted<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(formatter)
    }
}

impl SupportedKxGroup for Counted<&dyn SupportedKxGroup> {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        self.inner.start()
    }

    /// All that a TLS 1.3 server calls.
    fn start_and_complete(&self, share: &[u8]) -> Result<CompletedKeyExchange, Error> {
        self.inner.start_and_complete(share).inspect(|_| self.tally.add_one())
    }

    fn ffdhe_group(&self) -> Option<FfdheGroup<'static>> {
        None
    }

    fn name(&self) -> NamedGroup {
        self.inner.name()
    }
}

impl SigningKey for Counted<(Arc<dyn SigningKey>, SignatureScheme)> {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let (key, scheme) = &self.inner;
        let inner = key.choose_scheme(&[*offered.iter().find(|it| *it == scheme)?])?;
        Some(Box::new(Counted { inner, tally: self.tally }))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.inner.0.algorithm()
    }
}

impl Signer for Counted<Box<dyn Signer>> {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.inner.sign(message).inspect(|_| self.tally.add_one())
    }

    fn scheme(&self) -> SignatureScheme {
        self.inner.scheme()
    }
}
