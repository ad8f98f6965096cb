//! Real ephemeral key exchange, as a rustls group.

use fips203::ml_kem_768::{CipherText, DecapsKey, KG};
use fips203::traits::{Decaps, KeyGen, SerDes};
use rustls::crypto::ring::kx_group::X25519;
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};
use support::algorithms::{Exchange, Group, Negotiated};

use super::key_shares::split_reply;

pub fn real(group: Group) -> &'static dyn SupportedKxGroup {
    match group {
        Group::X25519 => X25519,
        Group::X25519MlKem768 => &Real(Group::X25519MlKem768),
        Group::MlKem768 => &Real(Group::MlKem768),
    }
}

#[derive(Debug)]
struct Real(Group);

impl SupportedKxGroup for Real {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let (mut public, mut keys) = (Vec::new(), Vec::new());
        for part in self.0.parts() {
            keys.push(match part {
                Exchange::X25519 => {
                    let key = X25519.start()?;
                    public.extend(key.pub_key());
                    Key::X25519(key)
                }
                Exchange::MlKem768 => {
                    let pair = KG::try_keygen().map_err(|_| Error::FailedToGetRandomBytes)?;
                    public.extend(pair.0.into_bytes());
                    Key::MlKem768(Box::new(pair.1))
                }
            });
        }
        Ok(Box::new(Ephemeral { group: self.0, public, keys }))
    }

    fn name(&self) -> NamedGroup {
        self.0.code_point().into()
    }
}

struct Ephemeral {
    group: Group,
    public: Vec<u8>,
    /// One for each part of the group.
    keys: Vec<Key>,
}

enum Key {
    X25519(Box<dyn ActiveKeyExchange>),
    MlKem768(Box<DecapsKey>),
}

impl ActiveKeyExchange for Ephemeral {
    fn complete(self: Box<Self>, reply: &[u8]) -> Result<SharedSecret, Error> {
        let invalid = || Error::from(PeerMisbehaved::InvalidKeyShare);
        let mut secret = Vec::new();
        for ((_, reply), key) in
            split_reply(self.group, reply).map_err(|_| invalid())?.zip(self.keys)
        {
            match key {
                Key::X25519(key) => secret.extend(key.complete(reply)?.secret_bytes()),
                Key::MlKem768(key) => {
                    let ciphertext =
                        CipherText::try_from_bytes(reply.try_into().map_err(|_| invalid())?);
                    let own = ciphertext.and_then(|ciphertext| key.try_decaps(&ciphertext));
                    secret.extend(own.map_err(|_| invalid())?.into_bytes());
                }
            }
        }
        Ok(SharedSecret::from(secret.as_slice()))
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        self.group.code_point().into()
    }
}
