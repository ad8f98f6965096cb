//! Round-3 Falcon-512, with oqs-provider's name, OID, code point and files.

use std::ffi::CStr;

use ossl_glue::evp::Library;
use ossl_glue::{
    Error, Input, KeyBytes, KeyFiles, Param, Params, RawKey, Reason, Requests, Result, Secret,
    Signature, Sizes, TlsScheme, expect_length,
};

use crate::count::Counted;
use crate::falcon_basis;
use crate::oqs::FALCON;

const ALGORITHM_ID: &[u8] = &[0x30, 0x07, 0x06, 0x05, 0x2b, 0xce, 0x0f, 0x03, 0x0b];
const PRIVATE_FILE_BYTES: usize = FALCON.keys.private_bytes + FALCON.keys.public_bytes;

pub const TLS_SCHEME: TlsScheme = TlsScheme {
    iana_name: c"falcon512",
    algorithm: c"falcon512",
    oid: c"1.3.9999.3.11",
    code_point: 0xfed7,
    security_bits: 128,
};

pub struct Falcon(KeyBytes);

impl RawKey for Falcon {
    const NAMES: &'static CStr = c"falcon512:1.3.9999.3.11";
    const SIZES: Sizes = Sizes {
        bits: 8 * FALCON.keys.public_bytes as i32,
        security_bits: TLS_SCHEME.security_bits,
        max_output_bytes: FALCON.max_signature_bytes,
    };

    fn generate(_: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if seed.is_some() {
            return Err(Error::new(Reason::NotSupported, "Falcon-512 keys have no seed"));
        }
        FALCON.keys.generate(None).map(Self)
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        falcon_basis::check_public(FALCON.keys.public(public)?)?;
        Ok(Self(KeyBytes::public_only(public)))
    }

    fn from_private(_: &Library, private: &[u8], public: Option<&[u8]>) -> Result<Self> {
        let missing = || {
            Error::new(Reason::MissingKey, "give the Falcon-512 public key with the private one")
        };
        let public = public.ok_or_else(missing)?;
        falcon_basis::check_pair(FALCON.keys.private(private)?, FALCON.keys.public(public)?)?;
        Ok(Self(KeyBytes {
            private: Some(private.to_vec().into()),
            ..KeyBytes::public_only(public)
        }))
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

/// The file holds the private key and then the public one.
impl KeyFiles for Falcon {
    const OID: &'static [u8] = ALGORITHM_ID.split_at(4).1;

    fn from_private_file(library: &Library, contents: &[u8]) -> Result<Self> {
        expect_length::<PRIVATE_FILE_BYTES>(Reason::InvalidKey, "a Falcon-512 key pair", contents)?;
        let (private, public) = contents.split_at(FALCON.keys.private_bytes);
        Self::from_private(library, private, Some(public))
    }

    fn to_private_file(&self) -> Result<Secret> {
        Ok([self.0.private()?, &self.0.public].concat().into())
    }
}

impl Signature for Falcon {
    const OPTION_FIELDS: &'static [Param<'static>] = &[Param::END];
    type Options = ();

    fn begin(input: Input) -> Result<()> {
        input.without_digest(FALCON.keys.name)
    }

    fn configure((): &mut (), params: Params) -> Result<()> {
        match params.octets(c"context-string")? {
            Some([_, ..]) => {
                Err(Error::new(Reason::NotSupported, "Falcon-512 has no context string"))
            }
            _ => Ok(()),
        }
    }

    fn describe_options(&self, (): &(), requests: &mut Requests) -> Result<()> {
        requests.octets(c"algorithm-id", ALGORITHM_ID)
    }

    fn max_signature_bytes(&self) -> usize {
        FALCON.max_signature_bytes
    }

    fn sign(&self, _: &Library, (): &(), message: &[u8], signature: &mut [u8]) -> Result<usize> {
        FALCON
            .sign(self.0.private()?, None, &[], message, signature)
            .inspect(|_| Counted::Falcon.count())
    }

    fn verify(&self, _: &Library, (): &(), message: &[u8], signature: &[u8]) -> Result<bool> {
        FALCON.verify(&self.0.public, &[], message, signature)
    }
}
