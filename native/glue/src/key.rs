//! What a provider says about a type of key.

use std::ffi::{CStr, c_int};

use crate::error::{Error, Reason, Result};
use crate::evp::Library;
use crate::libcrypto;
use crate::params::{Param, Params, Requests, Secret, Selection};

/// A public key or a key pair. Its constructors check it, so one that exists is valid.
///
/// `library` reaches the other providers that the application has loaded.
pub trait Key: Sized + Send + Sync + 'static {
    /// The name and its aliases, joined by colons.
    const NAMES: &'static CStr;
    /// The name of its signature algorithm, where that is not the key's own.
    const SIGNATURE_NAME: Option<&'static CStr> = None;
    /// The parameters of `import`, `export` and `describe`, ending with [`Param::END`].
    const FIELDS: &'static [Param<'static>];
    /// The parameters of `configure_generation`, ending with [`Param::END`].
    const GENERATION_FIELDS: &'static [Param<'static>];
    type Generation: Default;

    fn configure_generation(generation: &mut Self::Generation, params: Params) -> Result<()>;
    fn generate(library: &Library, generation: &Self::Generation) -> Result<Self>;
    /// The key may keep `library`, since OpenSSL frees a provider's keys before the provider.
    fn import(library: &'static Library, selection: Selection, params: Params) -> Result<Self>;
    /// Reads a peer's TLS key share.
    fn from_share(library: &Library, share: &[u8]) -> Result<Self>;

    fn export(&self, selection: Selection) -> Vec<Param<'_>>;
    /// Answers `EVP_PKEY_get_params`. OpenSSL also asks about keys that are still empty.
    fn describe(key: Option<&Self>, requests: &mut Requests) -> Result<()>;
    /// Bytes that are equal exactly when the public keys are.
    fn public(&self) -> &[u8];
    fn has_private(&self) -> bool;
}

/// A [`Key`] whose parts are plain byte strings, as those of X25519 and the lattice schemes are.
pub trait RawKey: Sized + Send + Sync + 'static {
    /// The name and its aliases, joined by colons.
    const NAMES: &'static CStr;
    const SIZES: Sizes;

    fn generate(library: &Library, seed: Option<&[u8]>) -> Result<Self>;
    fn from_public(library: &Library, public: &[u8]) -> Result<Self>;
    /// The glue compares `public` with the result, so only a scheme that needs it has to read it.
    fn from_private(library: &Library, private: &[u8], public: Option<&[u8]>) -> Result<Self>;
    fn bytes(&self) -> &KeyBytes;
}

/// A key with PEM and DER forms: PKCS #8 and SubjectPublicKeyInfo, with no algorithm parameters.
pub trait KeyFiles: RawKey {
    /// The contents of the algorithm's OBJECT IDENTIFIER.
    const OID: &'static [u8];

    /// Reads the OCTET STRING that is nested in the `privateKey` field.
    fn from_private_file(library: &Library, contents: &[u8]) -> Result<Self>;
    fn to_private_file(&self) -> Result<Secret>;
}

pub struct KeyBytes {
    pub public: Vec<u8>,
    pub private: Option<Secret>,
    pub seed: Option<Secret>,
}

pub struct Sizes {
    pub bits: c_int,
    pub security_bits: c_int,
    /// The longest signature, ciphertext or shared secret.
    pub max_output_bytes: usize,
}

impl KeyBytes {
    pub fn public_only(public: &[u8]) -> Self {
        Self { public: public.to_vec(), private: None, seed: None }
    }

    pub fn pair(public: &[u8], private: &[u8]) -> Self {
        Self { private: Some(private.to_vec().into()), ..Self::public_only(public) }
    }

    pub fn private(&self) -> Result<&[u8]> {
        let missing =
            || Error::new(Reason::MissingKey, "this needs a private key, not a public one");
        self.private.as_ref().map(|private| private.as_slice()).ok_or_else(missing)
    }

    fn parts(&self, selection: Selection) -> impl Iterator<Item = (&'static CStr, &[u8])> {
        let secrets = [(c"priv", &self.private), (c"seed", &self.seed)]
            .into_iter()
            .filter(move |_| selection.private())
            .filter_map(|(name, secret)| Some((name, secret.as_ref()?.as_slice())));
        // The public key always goes along: not every scheme can work it out from the private one.
        secrets.chain([(c"pub", self.public.as_slice())])
    }
}

impl<K: RawKey> Key for K {
    const NAMES: &'static CStr = <K as RawKey>::NAMES;
    const FIELDS: &'static [Param<'static>] = &[
        Param::octets(c"pub", &[]),
        Param::octets(c"priv", &[]),
        Param::octets(c"seed", &[]),
        Param::octets(c"encoded-pub-key", &[]),
        Param::int(c"bits", &0),
        Param::int(c"security-bits", &0),
        Param::int(c"max-size", &0),
        Param::END,
    ];
    const GENERATION_FIELDS: &'static [Param<'static>] = &[Param::octets(c"seed", &[]), Param::END];
    type Generation = Option<Secret>;

    fn configure_generation(seed: &mut Option<Secret>, params: Params) -> Result<()> {
        if let Some(given) = params.octets(c"seed")? {
            *seed = Some(given.to_vec().into());
        }
        Ok(())
    }

    fn generate(library: &Library, seed: &Option<Secret>) -> Result<Self> {
        RawKey::generate(library, seed.as_ref().map(|seed| seed.as_slice()))
    }

    fn import(library: &Library, selection: Selection, params: Params) -> Result<Self> {
        let secret = |name| {
            if selection.private() { params.octets(name) } else { Ok(None) }
        };
        let (seed, private, public) = (secret(c"seed")?, secret(c"priv")?, params.octets(c"pub")?);
        let key: K = match (seed, private, public) {
            (Some(seed), ..) => RawKey::generate(library, Some(seed))?,
            (None, Some(private), _) => K::from_private(library, private, public)?,
            (None, None, Some(public)) => return K::from_public(library, public),
            (None, None, None) => return Err(Error::new(Reason::MissingKey, "no key was given")),
        };
        let own = key.bytes();
        if !agrees(private, own.private()?) || !agrees(public, &own.public) {
            return Err(Error::new(
                Reason::InvalidKey,
                "the parts of the key do not belong together",
            ));
        }
        Ok(key)
    }

    fn from_share(library: &Library, share: &[u8]) -> Result<Self> {
        K::from_public(library, share)
    }

    fn export(&self, selection: Selection) -> Vec<Param<'_>> {
        self.bytes().parts(selection).map(|(name, value)| Param::octets(name, value)).collect()
    }

    fn describe(key: Option<&Self>, requests: &mut Requests) -> Result<()> {
        requests.int(c"bits", K::SIZES.bits)?;
        requests.int(c"security-bits", K::SIZES.security_bits)?;
        requests.int(c"max-size", K::SIZES.max_output_bytes as c_int)?;
        // The empty name says that signing takes the message itself, and no digest.
        requests.text(c"mandatory-digest", c"")?;
        let Some(bytes) = key.map(K::bytes) else {
            return Ok(());
        };
        requests.octets(c"encoded-pub-key", &bytes.public)?;
        bytes.parts(Selection::KEY_PAIR).try_for_each(|(name, value)| requests.octets(name, value))
    }

    fn public(&self) -> &[u8] {
        &self.bytes().public
    }

    fn has_private(&self) -> bool {
        self.bytes().private.is_some()
    }
}

pub(crate) fn first_name<K: Key>() -> String {
    K::NAMES.to_string_lossy().split(':').next().unwrap_or_default().to_owned()
}

fn agrees(given: Option<&[u8]>, own: &[u8]) -> bool {
    given.is_none_or(|given| {
        given.len() == own.len()
            // SAFETY: both have the length that is passed.
            && unsafe { libcrypto::CRYPTO_memcmp(given.as_ptr().cast(), own.as_ptr().cast(), own.len()) } == 0
    })
}
