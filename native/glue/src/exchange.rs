//! provider-keyexch(7) for any [`KeyExchange`].

use std::ffi::c_int;
use std::sync::Arc;

use zeroize::Zeroize;

use crate::context::Context;
use crate::dispatch::{self, Dispatch, dispatch, duplicate, free};
use crate::error::{Result, status};
use crate::evp::Library;
use crate::key::Key;
use crate::keymgmt::{Handle, present};

/// Diffie-Hellman key agreement. `secret` has exactly the length declared here.
pub trait KeyExchange: Key {
    const SECRET_BYTES: usize;

    fn derive(&self, library: &Library, peer: &Self, secret: &mut [u8]) -> Result<()>;
}

pub(crate) fn functions<K: KeyExchange>() -> Vec<Dispatch> {
    dispatch![
        1 => new::<K>,
        2 => begin::<K>,
        3 => derive::<K>,
        4 => set_peer::<K>,
        5 => free::<Operation<K>>,
        6 => duplicate::<Operation<K>>,
    ]
}

struct Operation<K> {
    library: &'static Library,
    key: Option<Arc<K>>,
    peer: Option<Arc<K>>,
}

impl<K> Clone for Operation<K> {
    fn clone(&self) -> Self {
        Self { library: self.library, key: self.key.clone(), peer: self.peer.clone() }
    }
}

extern "C" fn new<K>(provider: &'static Context) -> Box<Operation<K>> {
    Box::new(Operation { library: &provider.library, key: None, peer: None })
}

extern "C" fn begin<K: Key>(operation: &mut Operation<K>, key: Option<&Handle<K>>) -> c_int {
    status(|| Handle::or_previous(key, &operation.key).map(|key| operation.key = Some(key)))
}

extern "C" fn set_peer<K: Key>(operation: &mut Operation<K>, peer: Option<&Handle<K>>) -> c_int {
    status(|| Handle::or_previous(peer, &None).map(|peer| operation.peer = Some(peer)))
}

unsafe extern "C" fn derive<K: KeyExchange>(
    operation: &Operation<K>,
    secret: *mut u8,
    length: &mut usize,
    room: usize,
) -> c_int {
    status(|| {
        *length = K::SECRET_BYTES;
        if secret.is_null() {
            return Ok(());
        }
        // SAFETY: `room` is the size of the buffer.
        let secret = unsafe { dispatch::output(secret, room, K::SECRET_BYTES)? };
        present(&operation.key)?
            .derive(operation.library, present(&operation.peer)?, secret)
            .inspect_err(|_| secret.zeroize())
    })
}
