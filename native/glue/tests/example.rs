//! The smallest provider: X25519 that hands its arithmetic to OpenSSL, driven through libcrypto.

use std::ffi::CStr;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use ossl_glue::evp::{Library, Pkey, discarding_errors, take_errors};
use ossl_glue::libcrypto::{ERR_set_mark, OSSL_PROVIDER_add_builtin};
use ossl_glue::{
    Core, KeyBytes, KeyExchange, Offer, Param, RawKey, Reason, Result, Sizes, expect_length,
};

const X25519: &CStr = c"X25519";
const DEFAULT: &CStr = c"provider=default";
const EXAMPLE: &CStr = c"provider=example";
const SHARE_THAT_PANICS: [u8; 32] = [0x55; 32];

ossl_glue::provider!(set_up);

fn set_up(core: &Core) -> Result<Offer> {
    let properties = core.setting(c"properties")?.unwrap_or_default();
    let mut offer = Offer::new("example", "1", "");
    offer.key_manager::<Curve>(&properties).key_exchange::<Curve>(&properties);
    Ok(offer)
}

struct Curve(KeyBytes);

impl RawKey for Curve {
    const NAMES: &'static CStr = c"X25519:1.3.101.110";
    const SIZES: Sizes = Sizes { bits: 253, security_bits: 128, max_output_bytes: 32 };

    fn generate(library: &Library, _: Option<&[u8]>) -> Result<Self> {
        Self::from_private(library, &library.generate(X25519, DEFAULT, &[])?.octets(c"priv")?, None)
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        Ok(Self(KeyBytes::public_only(expect_length::<32>(Reason::InvalidKey, "a share", public)?)))
    }

    fn from_private(library: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        let key = library.import(X25519, DEFAULT, &[Param::octets(c"priv", private)])?;
        let public = key.octets(c"pub")?.to_vec();
        Ok(Self(KeyBytes { public, private: Some(key.octets(c"priv")?), seed: None }))
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl KeyExchange for Curve {
    const SECRET_BYTES: usize = 32;

    fn derive(&self, library: &Library, peer: &Self, secret: &mut [u8]) -> Result<()> {
        assert_ne!(peer.0.public, SHARE_THAT_PANICS);
        let own = library.import(X25519, DEFAULT, &[Param::octets(c"priv", self.0.private()?)])?;
        let peer = library.import(X25519, DEFAULT, &[Param::octets(c"pub", &peer.0.public)])?;
        own.key_exchange(DEFAULT, &peer)?.derive(secret).map(drop)
    }
}

#[test]
fn discarded_errors_leave_the_queue_as_it_was() {
    let fail = || assert!(LIBRARY.public_key(b"no DER", DEFAULT).is_err());
    let fail_otherwise = || assert!(LIBRARY.generate(c"no such key", DEFAULT, &[]).is_err());
    for before in [&(|| {}) as &dyn Fn(), &fail_otherwise] {
        take_errors();
        before();
        let expected = take_errors();
        before();
        discarding_errors(|| {
            fail();
            assert_eq!(ERR_set_mark(), 1);
        });
        let panicked = std::panic::catch_unwind(|| {
            discarding_errors(|| {
                fail();
                panic!("after an error")
            })
        });
        assert!(panicked.is_err());
        assert_eq!(take_errors(), expected);
    }
}

#[test]
fn a_key_exchange_agrees_with_the_default_provider_whoever_made_the_keys() {
    let ours = LIBRARY.generate(X25519, EXAMPLE, &[]).unwrap();
    let theirs = LIBRARY.generate(X25519, DEFAULT, &[]).unwrap();
    assert_eq!(theirs.key_exchange(EXAMPLE, &ours).unwrap().provider(), "example");
    assert_eq!(derive(&theirs, EXAMPLE, &ours).unwrap(), derive(&ours, DEFAULT, &theirs).unwrap());
}

#[test]
fn a_panic_becomes_an_openssl_error_and_the_provider_carries_on() {
    let own = LIBRARY.generate(X25519, EXAMPLE, &[]).unwrap();
    let peer =
        LIBRARY.import(X25519, EXAMPLE, &[Param::octets(c"pub", &SHARE_THAT_PANICS)]).unwrap();
    assert!(derive(&own, EXAMPLE, &peer).is_err());
    assert!(take_errors().contains("the provider panicked"));
    assert!(derive(&own, EXAMPLE, &own).is_ok());
}

#[test]
fn a_short_buffer_is_refused_and_left_alone() {
    let key = LIBRARY.generate(X25519, EXAMPLE, &[]).unwrap();
    let mut buffer = [7; 32];
    assert!(key.key_exchange(EXAMPLE, &key).unwrap().derive(&mut buffer[..31]).is_err());
    assert!(take_errors().contains("needs 32 bytes and the buffer has 31"));
    assert_eq!(buffer, [7; 32]);
}

#[test]
fn a_parameter_of_the_wrong_type_is_named() {
    assert!(LIBRARY.import(X25519, EXAMPLE, &[Param::int(c"pub", &9)]).is_err());
    assert!(take_errors().contains("\"pub\" has the wrong type"));
}

fn derive(own: &Pkey, query: &CStr, peer: &Pkey) -> Result<[u8; 32]> {
    let mut secret = [0; 32];
    own.key_exchange(query, peer)?.derive(&mut secret).map(|_| secret)
}

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let config = Path::new(env!("CARGO_TARGET_TMPDIR")).join("example.cnf");
    let text = "openssl_conf = init\nconfig_diagnostics = 1\n[init]\nproviders = all\n\
                [all]\ndefault = built_in\nexample = example\n[built_in]\nactivate = 1\n\
                [example]\nactivate = 1\nproperties = provider=example\n";
    fs::write(&config, text).unwrap();
    let library = Library::new().unwrap();
    // SAFETY: a live library, and an entry point of the right type.
    let added = unsafe {
        OSSL_PROVIDER_add_builtin(library.pointer(), c"example".as_ptr(), OSSL_provider_init as _)
    };
    assert_eq!(added, 1);
    library.load_config(&config).unwrap();
    library
});
