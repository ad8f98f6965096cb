//! Signing keys, as a back end sees them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ossl_glue::evp::Pkey;
use ossl_glue::{ParamList, Secret};

pub struct SigningKey {
    /// No other key of this process has it, so it can name a copy on a device.
    pub id: u64,
    pub public: Public,
    /// Present for [`RsaSign`](crate::Operation::RsaSign) and
    /// [`MlDsaSign`](crate::Operation::MlDsaSign).
    pub private: Option<Private>,
}

pub enum Public {
    /// Big-endian, without leading zeros.
    Rsa {
        n: Vec<u8>,
        e: Vec<u8>,
    },
    /// The uncompressed point.
    Ec(Vec<u8>),
    MlDsa65(Vec<u8>),
    Falcon512(Vec<u8>),
}

pub enum Private {
    /// Each is 128 bytes, big-endian, and both primes have 1024 bits. `q_inverse` is q⁻¹ mod p.
    Rsa { p: Secret, q: Secret, dp: Secret, dq: Secret, q_inverse: Secret },
    /// The 4032 bytes of FIPS 204's skEncode.
    MlDsa65(Secret),
}

/// What a request to sign carries.
pub(crate) struct RequestKey {
    pub parts: Arc<SigningKey>,
    /// The same key for `cpu`. It is in that module's own library, which outlives any request.
    pub on_cpu: Option<Arc<Pkey<'static>>>,
}

impl SigningKey {
    pub(crate) fn new(public: Public, private: Option<Private>) -> Arc<Self> {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let id = KEYS.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { id, public, private })
    }
}

impl Public {
    pub(crate) fn rsa(parts: &ParamList) -> Option<Self> {
        let (n, e) = (parts.big_endian(c"n")?.to_vec(), parts.big_endian(c"e")?.to_vec());
        Some(Self::Rsa { n, e })
    }

    pub(crate) fn ml_dsa(parts: &ParamList) -> Option<Self> {
        Some(Self::MlDsa65(parts.octets(c"pub")?.to_vec()))
    }
}

impl Private {
    /// `None` unless the key has 2048 bits, in two primes of 1024.
    pub(crate) fn rsa(parts: &ParamList) -> Option<Self> {
        let full = |name, bytes| {
            let number = parts.big_endian(name);
            number.filter(|number| number.len() == bytes && number[0] >= 0x80)
        };
        let half = |name| padded(&parts.big_endian(name)?, 128);
        full(c"n", 256).filter(|_| !parts.has(c"rsa-factor3"))?;
        Some(Self::Rsa {
            p: full(c"rsa-factor1", 128)?,
            q: full(c"rsa-factor2", 128)?,
            dp: half(c"rsa-exponent1")?,
            dq: half(c"rsa-exponent2")?,
            q_inverse: half(c"rsa-coefficient1")?,
        })
    }

    pub(crate) fn ml_dsa(parts: &ParamList) -> Option<Self> {
        Some(Self::MlDsa65(parts.octets(c"priv")?.to_vec().into()))
    }
}

/// A big-endian number in exactly `bytes` bytes, if it fits.
pub(crate) fn padded(number: &[u8], bytes: usize) -> Option<Secret> {
    let mut padded = Secret::new(vec![0; bytes]);
    padded[bytes.checked_sub(number.len())?..].copy_from_slice(number);
    Some(padded)
}
