//! provider-kem(7) for any [`Kem`].

use std::ffi::c_int;
use std::sync::Arc;

use zeroize::Zeroize;

use crate::context::Context;
use crate::dispatch::{self, Dispatch, dispatch, duplicate, free};
use crate::error::{Error, Reason, Result, guard, status};
use crate::evp::Library;
use crate::key::Key;
use crate::keymgmt::{Handle, present};
use crate::params::{Param, Params, table};

/// Key encapsulation. Every buffer has exactly the length declared here.
pub trait Kem: Key {
    const CIPHERTEXT_BYTES: usize;
    const SECRET_BYTES: usize;
    /// The parameters of `configure`, ending with [`Param::END`].
    const OPTION_FIELDS: &'static [Param<'static>];
    type Options: Clone + Default;

    fn configure(options: &mut Self::Options, params: Params) -> Result<()>;
    fn encapsulate(
        &self,
        library: &Library,
        options: &mut Self::Options,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()>;
    fn decapsulate(&self, library: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()>;
}

pub(crate) fn functions<K: Kem>() -> Vec<Dispatch> {
    dispatch![
        1 => new::<K>,
        2 => begin::<K>,
        3 => encapsulate::<K>,
        4 => begin::<K>,
        5 => decapsulate::<K>,
        6 => free::<Operation<K>>,
        7 => duplicate::<Operation<K>>,
        10 => configure::<K>,
        11 => option_fields::<K>,
    ]
}

struct Operation<K: Kem> {
    library: &'static Library,
    key: Option<Arc<K>>,
    options: K::Options,
}

impl<K: Kem> Clone for Operation<K> {
    fn clone(&self) -> Self {
        Self { library: self.library, key: self.key.clone(), options: self.options.clone() }
    }
}

extern "C" fn new<K: Kem>(provider: &'static Context) -> Option<Box<Operation<K>>> {
    let library = &provider.library;
    guard(|| Ok(Box::new(Operation { library, key: None, options: K::Options::default() })))
}

extern "C" fn begin<K: Kem>(
    operation: &mut Operation<K>,
    key: Option<&Handle<K>>,
    params: Params,
) -> c_int {
    status(|| {
        operation.key = Some(Handle::or_previous(key, &operation.key)?);
        K::configure(&mut operation.options, params)
    })
}

extern "C" fn configure<K: Kem>(operation: &mut Operation<K>, params: Params) -> c_int {
    status(|| K::configure(&mut operation.options, params))
}

extern "C" fn option_fields<K: Kem>() -> *const Param<'static> {
    const { table(K::OPTION_FIELDS) }
}

unsafe extern "C" fn encapsulate<K: Kem>(
    operation: &mut Operation<K>,
    ciphertext: *mut u8,
    ciphertext_length: Option<&mut usize>,
    secret: *mut u8,
    secret_length: Option<&mut usize>,
) -> c_int {
    status(|| {
        let ciphertext_room = report(ciphertext_length, K::CIPHERTEXT_BYTES, ciphertext);
        let secret_room = report(secret_length, K::SECRET_BYTES, ciphertext);
        if ciphertext.is_null() {
            return Ok(());
        }
        // SAFETY: on entry each length is the room in its buffer.
        let (ciphertext, secret) = unsafe {
            (
                dispatch::output(ciphertext, ciphertext_room, K::CIPHERTEXT_BYTES)?,
                dispatch::output(secret, secret_room, K::SECRET_BYTES)?,
            )
        };
        present(&operation.key)?
            .encapsulate(operation.library, &mut operation.options, ciphertext, secret)
            .inspect_err(|_| secret.zeroize())
    })
}

unsafe extern "C" fn decapsulate<K: Kem>(
    operation: &Operation<K>,
    secret: *mut u8,
    secret_length: Option<&mut usize>,
    ciphertext: *const u8,
    length: usize,
) -> c_int {
    status(|| {
        let room = report(secret_length, K::SECRET_BYTES, secret);
        if secret.is_null() {
            return Ok(());
        }
        // SAFETY: on entry each length is that of its buffer.
        let (ciphertext, secret) = unsafe {
            (dispatch::input(ciphertext, length), dispatch::output(secret, room, K::SECRET_BYTES)?)
        };
        if ciphertext.len() != K::CIPHERTEXT_BYTES {
            let message = format!(
                "a ciphertext is {} bytes long, not {}",
                K::CIPHERTEXT_BYTES,
                ciphertext.len()
            );
            return Err(Error::new(Reason::InvalidData, message));
        }
        present(&operation.key)?
            .decapsulate(operation.library, ciphertext, secret)
            .inspect_err(|_| secret.zeroize())
    })
}

/// Stores `needed` and returns the room that was there. A size query (no buffer) leaves that unset.
fn report(length: Option<&mut usize>, needed: usize, buffer: *mut u8) -> usize {
    let Some(length) = length else { return 0 };
    let room = if buffer.is_null() { 0 } else { *length };
    *length = needed;
    room
}
