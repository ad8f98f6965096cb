//! provider-decoder(7) for any [`KeyFiles`]. The default provider undoes PEM and encryption first.

use std::ffi::{CString, c_int, c_void};
use std::sync::Arc;
use std::{ptr, slice};

use der::{Decode, Encode, Header, SliceReader, Tag};

use crate::context::Context;
use crate::dispatch::{Dispatch, dispatch, free};
use crate::error::{Error, Reason, answer};
use crate::key::{Key, KeyFiles, first_name};
use crate::key_der::{self, Found};
use crate::keymgmt::{self, Handle};
use crate::libcrypto::{self, BIO, OSSL_CORE_BIO, Owned};
use crate::params::{Callback, Param, Secret, Selection};

pub(crate) const OSSL_OBJECT_PKEY: c_int = 2;

/// The functions of the decoder of PrivateKeyInfo, or else of SubjectPublicKeyInfo.
pub(crate) fn functions<K: KeyFiles, const PRIVATE: bool>() -> Vec<Dispatch> {
    dispatch![
        1 => new,
        2 => free::<Decoder>,
        10 => does_selection::<PRIVATE>,
        11 => decode::<K, PRIVATE>,
        20 => export::<K, PRIVATE>,
    ]
}

/// The most private part that is selected decides, and selecting nothing means anything.
pub(crate) extern "C" fn does_selection<const PRIVATE: bool>(
    _: &Context,
    selection: Selection,
) -> c_int {
    (selection.0 == 0 || (selection.any_key() && selection.private() == PRIVATE)).into()
}

pub(crate) struct Decoder(pub &'static Context);

pub(crate) extern "C" fn new(provider: &'static Context) -> Box<Decoder> {
    Box::new(Decoder(provider))
}

/// Succeeding without calling `receive` lets the next decoder try.
unsafe extern "C" fn decode<K: KeyFiles, const PRIVATE: bool>(
    &Decoder(provider): &Decoder,
    core_bio: *mut OSSL_CORE_BIO,
    _: Selection,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    answer(|| {
        // SAFETY: OpenSSL passes a live core BIO.
        let Some(der) = read_sequence(&unsafe { provider.bio(core_bio)? }) else {
            return Ok(true);
        };
        let found = if PRIVATE {
            key_der::read_private(K::OID, &der)
        } else {
            key_der::read_public(K::OID, &der)
        };
        let key = match found {
            Found::Key(contents) if PRIVATE => K::from_private_file(&provider.library, contents)?,
            Found::Key(contents) => K::from_public(&provider.library, contents)?,
            Found::SomethingElse => return Ok(true),
            Found::Malformed => {
                let message = format!("the DER of this {} key is malformed", first_name::<K>());
                return Err(Error::new(Reason::InvalidKey, message));
            }
        };
        Ok(hand_over(provider, key, receive, receiver))
    })
}

pub(crate) fn hand_over<K: Key>(
    provider: &'static Context,
    key: K,
    receive: Callback,
    receiver: *mut c_void,
) -> bool {
    let handle = Handle { provider, key: Some(Arc::new(key)) };
    // SAFETY: a handle is two pointers with no padding, and outlives the call below.
    let reference =
        unsafe { slice::from_raw_parts(ptr::from_ref(&handle).cast(), size_of_val(&handle)) };
    let name = CString::new(first_name::<K>()).unwrap_or_default();
    let object = [
        Param::int(c"type", &OSSL_OBJECT_PKEY),
        Param::text(c"data-type", &name),
        Param::octets(c"reference", reference),
        Param::END,
    ];
    receive(object.as_ptr(), receiver) != 0
}

/// Hands a decoded key to another provider's key manager.
pub(crate) extern "C" fn export<K: Key, const PRIVATE: bool>(
    _: &Decoder,
    reference: &Handle<K>,
    size: usize,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    let selection = if PRIVATE { Selection::KEY_PAIR } else { Selection::PUBLIC };
    if size == size_of::<Handle<K>>() {
        keymgmt::export(reference, selection, receive, receiver)
    } else {
        0
    }
}

/// Reads one SEQUENCE and no further, since more objects may follow in the file.
pub(crate) fn read_sequence(bio: &Owned<BIO>) -> Option<Secret> {
    // The longest header of anything under 64 KB, as every key here is.
    let mut start = [0; 4];
    fill(bio, &mut start)?;
    let header = Header::decode(&mut SliceReader::new(&start).ok()?).ok();
    let header = header.filter(|header| header.tag() == Tag::Sequence)?;
    let length = (header.encoded_len() + header.length()).and_then(usize::try_from).ok()?;
    let mut der = Secret::new(vec![0; length]);
    let (head, rest) = der.split_at_mut_checked(start.len())?;
    head.copy_from_slice(&start);
    fill(bio, rest)?;
    Some(der)
}

fn fill(bio: &Owned<BIO>, mut buffer: &mut [u8]) -> Option<()> {
    while !buffer.is_empty() {
        let (start, room) = (buffer.as_mut_ptr().cast(), buffer.len() as c_int);
        // SAFETY: the buffer has the length that is passed.
        let done = unsafe { libcrypto::BIO_read(bio.get(), start, room) };
        buffer = buffer.get_mut(usize::try_from(done).ok().filter(|&done| done > 0)?..)?;
    }
    Some(())
}
