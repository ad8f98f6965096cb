//! provider-decoder(7) for any [`KeyReference`]: one decoder undoes the PEM, and one makes the key.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use crate::decoder::{self, Decoder, OSSL_OBJECT_PKEY};
use crate::dispatch::{self, Dispatch, dispatch, free};
use crate::error::{Result, answer};
use crate::evp::{Library, discarding_errors};
use crate::key::Key;
use crate::key_der;
use crate::libcrypto::{self, BIO, OSSL_CORE_BIO, Owned};
use crate::params::{Callback, Param, Secret, Selection};

const LABEL: &CStr = c"TLSLAB KEY REFERENCE";
pub(crate) const STRUCTURE: &CStr = c"KeyReference";
/// Well above any public key, and within what the next decoder reads.
const MAX_BYTES: usize = 32 << 10;

/// A key whose private half is elsewhere. Its file is the PEM of its SubjectPublicKeyInfo, under
/// the label `TLSLAB KEY REFERENCE`.
pub trait KeyReference: Key {
    /// The contents of the algorithm's OBJECT IDENTIFIER.
    const OID: &'static [u8];

    fn from_reference(library: &'static Library, public_key_info: &[u8]) -> Result<Self>;
}

pub(crate) fn pem_functions() -> Vec<Dispatch> {
    dispatch![1 => decoder::new, 2 => free::<Decoder>, 11 => decode_pem]
}

pub(crate) fn functions<K: KeyReference>() -> Vec<Dispatch> {
    dispatch![
        1 => decoder::new,
        2 => free::<Decoder>,
        10 => decoder::does_selection::<true>,
        11 => decode::<K>,
        20 => decoder::export::<K, true>,
    ]
}

/// Succeeding without calling `receive` lets the next decoder try.
unsafe extern "C" fn decode_pem(
    &Decoder(provider): &Decoder,
    core_bio: *mut OSSL_CORE_BIO,
    _: Selection,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    answer(|| {
        // SAFETY: OpenSSL passes a live core BIO.
        let bio = unsafe { provider.bio(core_bio)? };
        let Some(der) = discarding_errors(|| read_pem(&bio)) else {
            return Ok(true);
        };
        let object = [
            Param::int(c"type", &OSSL_OBJECT_PKEY),
            Param::text(c"data-structure", STRUCTURE),
            Param::octets(c"data", &der),
            Param::END,
        ];
        Ok(receive(object.as_ptr(), receiver) != 0)
    })
}

unsafe extern "C" fn decode<K: KeyReference>(
    &Decoder(provider): &Decoder,
    core_bio: *mut OSSL_CORE_BIO,
    _: Selection,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    answer(|| {
        // SAFETY: OpenSSL passes a live core BIO.
        let der = decoder::read_sequence(&unsafe { provider.bio(core_bio)? });
        let Some(public) = der.as_ref().and_then(|der| key_der::read_reference(K::OID, der)) else {
            return Ok(true);
        };
        let key = K::from_reference(&provider.library, public)?;
        Ok(decoder::hand_over(provider, key, receive, receiver))
    })
}

/// Reads one PEM block, as OpenSSL's own decoder does. It may be another decoder's private key.
fn read_pem(bio: &Owned<BIO>) -> Option<Secret> {
    let (mut label, mut header, mut data, mut length) = (null_mut(), null_mut(), null_mut(), 0);
    // SAFETY: on success the three buffers are ours to free, and `data` has this length.
    unsafe {
        if libcrypto::PEM_read_bio(bio.get(), &mut label, &mut header, &mut data, &mut length) != 1
        {
            return None;
        }
        let length = length as usize;
        let ours = CStr::from_ptr(label) == LABEL && length <= MAX_BYTES;
        let der = ours.then(|| key_der::write_reference(dispatch::input(data, length)));
        for (buffer, secret_bytes) in [(label.cast(), 0), (header.cast(), 0), (data.cast(), length)]
        {
            libcrypto::CRYPTO_clear_free(buffer, secret_bytes, c"".as_ptr(), 0);
        }
        der?.ok()
    }
}
