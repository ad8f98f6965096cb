//! X25519 and ML-KEM-768.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use ossl_glue::libcrypto::{self, NID_X25519, NID_undef};
use ossl_glue::ml_kem::CIPHERTEXT_BYTES;

use super::OpenSsl;
use super::errors::check;
use super::key::{Key, Maker, module_of};
use crate::library::{Call, ExchangeKey, Generator, SECRET_BYTES, zeroed};
use crate::problem::Result;
use crate::task::Exchange;

const X25519: &CStr = c"X25519";
const ML_KEM: &CStr = c"ML-KEM-768";

pub fn generator(library: OpenSsl, exchange: Exchange) -> Result<Generator> {
    let (name, nid) = match exchange {
        Exchange::X25519 => (X25519, NID_X25519),
        Exchange::MlKem768 => (ML_KEM, NID_undef),
    };
    let maker = Maker::new(library, name, None)?;
    // SAFETY: the context is live.
    let module = unsafe { module_of(maker.context.get(), nid) };
    Ok(Generator::new(move || Ok(Arc::new(Share { exchange, key: maker.generate()? }))).by(module))
}

pub fn encapsulator(library: OpenSsl, public: &[u8]) -> Result<Call> {
    let key = Key::from_raw_public(library, ML_KEM, public)?;
    // SAFETY: the context is live, and null parameters are none.
    let begin = |context| unsafe { libcrypto::EVP_PKEY_encapsulate_init(context, null_mut()) };
    let context = key.context(begin)?;
    // SAFETY: the context is this key's, and has begun.
    let module = unsafe { key.module(context.get()) };
    let encapsulate = Call::new(move |_, output| {
        let output = zeroed(output, CIPHERTEXT_BYTES + SECRET_BYTES);
        let (ciphertext, secret) = output.split_at_mut(CIPHERTEXT_BYTES);
        let (mut length, mut secret_length) = (ciphertext.len(), secret.len());
        let (ciphertext, secret) = (ciphertext.as_mut_ptr(), secret.as_mut_ptr());
        // SAFETY: the context is ready to encapsulate, and each length is the room at its pointer.
        let status = unsafe {
            libcrypto::EVP_PKEY_encapsulate(
                context.get(),
                ciphertext,
                &mut length,
                secret,
                &mut secret_length,
            )
        };
        check(status, "encapsulate")
    });
    Ok(encapsulate.by(module))
}

struct Share {
    exchange: Exchange,
    key: Key,
}

impl ExchangeKey for Share {
    fn public(&self) -> Result<Vec<u8>> {
        self.key.raw_public()
    }

    fn opener(self: Arc<Self>, received: Vec<u8>) -> Result<Call> {
        let exchange = self.exchange;
        // SAFETY: the context is live, and null parameters are none.
        let context = self.key.context(|context| unsafe {
            match exchange {
                Exchange::X25519 => libcrypto::EVP_PKEY_derive_init(context),
                Exchange::MlKem768 => libcrypto::EVP_PKEY_decapsulate_init(context, null_mut()),
            }
        })?;
        if exchange == Exchange::X25519 {
            let peer = Key::from_raw_public(self.key.library, X25519, &received)?;
            // SAFETY: both are live, and the context takes a reference to the peer.
            let status = unsafe { libcrypto::EVP_PKEY_derive_set_peer(context.get(), peer.get()) };
            check(status, "set the peer's share")?;
        }
        // SAFETY: the context is this key's, and has begun.
        let module = unsafe { self.key.module(context.get()) };
        let open = Call::new(move |_, output| {
            let (out, mut length) = (zeroed(output, SECRET_BYTES).as_mut_ptr(), SECRET_BYTES);
            let (context, input, size) = (context.get(), received.as_ptr(), received.len());
            // SAFETY: the context is ready for this exchange, and each pointer has its length.
            let status = unsafe {
                match exchange {
                    Exchange::X25519 => libcrypto::EVP_PKEY_derive(context, out, &mut length),
                    Exchange::MlKem768 => {
                        libcrypto::EVP_PKEY_decapsulate(context, out, &mut length, input, size)
                    }
                }
            };
            check(status, "get the shared secret")
        });
        Ok(open.by(module))
    }
}
