//! provider-decoder(7) for any [`KeyFiles`]. The default provider undoes PEM and encryption first.

use std::ffi::{CString, c_int, c_void};
use std::sync::Arc;
use std::{ptr, slice};

use crate::der::{self, Found};
use crate::error::{Error, Reason, answer};
use crate::ffi::{self, Callback, Dispatch, Object, Owned, dispatch, free};
use crate::key::{Key, KeyFiles, Secret, Selection, first_name};
use crate::keymgmt::{self, Handle};
use crate::params::Param;
use crate::provider::Provider;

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
    _: &Provider,
    selection: Selection,
) -> c_int {
    (selection.0 == 0 || (selection.any_key() && selection.private() == PRIVATE)).into()
}

pub(crate) struct Decoder(pub &'static Provider);

pub(crate) extern "C" fn new(provider: &'static Provider) -> Box<Decoder> {
    Box::new(Decoder(provider))
}

/// Succeeding without calling `receive` lets the next decoder try.
unsafe extern "C" fn decode<K: KeyFiles, const PRIVATE: bool>(
    &Decoder(provider): &Decoder,
    core_bio: Object,
    _: Selection,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    answer(|| {
        // SAFETY: OpenSSL passes a live core BIO.
        let Some(der) = read_sequence(&unsafe { provider.bio(core_bio)? }) else {
            return Ok(true);
        };
        let found =
            if PRIVATE { der::read_private(K::OID, &der) } else { der::read_public(K::OID, &der) };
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
    provider: &'static Provider,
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
pub(crate) fn read_sequence(bio: &Owned) -> Option<Secret> {
    let mut start = [0; 4];
    fill(bio, &mut start)?;
    let (header, contents) = der::lengths(&start).filter(|_| start[0] == der::SEQUENCE)?;
    let mut der = Secret::new(vec![0; header + contents]);
    let (head, rest) = der.split_at_mut_checked(start.len())?;
    head.copy_from_slice(&start);
    fill(bio, rest)?;
    Some(der)
}

fn fill(bio: &Owned, mut buffer: &mut [u8]) -> Option<()> {
    while !buffer.is_empty() {
        let mut done = 0;
        // SAFETY: the buffer has the length that is passed.
        if unsafe { ffi::BIO_read_ex(bio.0, buffer.as_mut_ptr(), buffer.len(), &mut done) } != 1
            || done == 0
        {
            return None;
        }
        buffer = buffer.get_mut(done..)?;
    }
    Some(())
}
