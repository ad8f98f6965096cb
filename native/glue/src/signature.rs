//! provider-signature(7) for any [`Signature`].

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use crate::context::Context;
use crate::dispatch::{self, Dispatch, Text, dispatch, duplicate, free};
use crate::error::{Error, Reason, Result, answer, status};
use crate::evp::Library;
use crate::key::Key;
use crate::keymgmt::{Handle, present};
use crate::params::{Param, Params, Requests, table};

/// Signing and verifying. A message that arrives in pieces is gathered and passed on whole.
pub trait Signature: Key {
    /// The parameters of `configure`, ending with [`Param::END`].
    const OPTION_FIELDS: &'static [Param<'static>];
    /// The parameters of `describe_options`, ending with [`Param::END`].
    const DESCRIBED_FIELDS: &'static [Param<'static>] =
        &[Param::octets(c"algorithm-id", &[]), Param::END];
    type Options: Clone;

    fn begin(input: Input) -> Result<Self::Options>;
    fn configure(options: &mut Self::Options, params: Params) -> Result<()>;
    /// `algorithm-id` is the DER `AlgorithmIdentifier` that certificates carry.
    fn describe_options(&self, options: &Self::Options, requests: &mut Requests) -> Result<()>;
    fn max_signature_bytes(&self) -> usize;
    /// Fills the start of `signature`, which has room for the longest, and returns the length.
    fn sign(
        &self,
        library: &Library,
        options: &Self::Options,
        input: &[u8],
        signature: &mut [u8],
    ) -> Result<usize>;
    fn verify(
        &self,
        library: &Library,
        options: &Self::Options,
        input: &[u8],
        signature: &[u8],
    ) -> Result<bool>;
}

/// What the application is going to pass to `sign` or `verify`.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// The message, with the digest to apply if it named one.
    Message { digest: Option<&'a CStr> },
    /// The argument of `EVP_PKEY_sign`: a digest, for schemes that sign one.
    Raw,
}

impl Input<'_> {
    /// Refuses a digest, for a scheme that signs the message itself.
    pub fn without_digest(self, scheme: &str) -> Result<()> {
        let Self::Message { digest: Some(digest) } = self else {
            return Ok(());
        };
        let message = format!("{scheme} signs the message itself: leave out the digest {digest:?}");
        Err(Error::new(Reason::NotSupported, message))
    }
}

pub(crate) fn functions<K: Signature>() -> Vec<Dispatch> {
    dispatch![
        1 => new::<K>,
        2 => begin_raw::<K>,
        3 => sign::<K>,
        4 => begin_raw::<K>,
        5 => verify::<K>,
        8 => begin_digest::<K>,
        9 => update::<K>,
        10 => sign_gathered::<K>,
        11 => sign::<K>,
        12 => begin_digest::<K>,
        13 => update::<K>,
        14 => verify_gathered::<K>,
        15 => verify::<K>,
        16 => free::<Operation<K>>,
        17 => duplicate::<Operation<K>>,
        18 => describe::<K>,
        19 => described_fields::<K>,
        20 => configure::<K>,
        21 => option_fields::<K>,
        27 => begin_message::<K>,
        30 => begin_message::<K>,
    ]
}

struct Operation<K: Signature> {
    library: &'static Library,
    key: Option<Arc<K>>,
    options: Option<K::Options>,
    gathered: Vec<u8>,
}

impl<K: Signature> Operation<K> {
    fn begin(&mut self, key: Option<&Handle<K>>, input: Input, params: Params) -> Result<()> {
        self.key = Some(Handle::or_previous(key, &self.key)?);
        self.gathered.clear();
        // A restart without a key keeps the options, as OpenSSL's own providers do.
        let options = match &mut self.options {
            Some(options) if key.is_none() => options,
            options => options.insert(K::begin(input)?),
        };
        K::configure(options, params)
    }

    fn options(&self) -> Result<&K::Options> {
        self.options.as_ref().ok_or_else(not_begun)
    }
}

impl<K: Signature> Clone for Operation<K> {
    fn clone(&self) -> Self {
        Self {
            library: self.library,
            key: self.key.clone(),
            options: self.options.clone(),
            gathered: self.gathered.clone(),
        }
    }
}

extern "C" fn new<K: Signature>(provider: &'static Context) -> Box<Operation<K>> {
    Box::new(Operation {
        library: &provider.library,
        key: None,
        options: None,
        gathered: Vec::new(),
    })
}

extern "C" fn begin_raw<K: Signature>(
    operation: &mut Operation<K>,
    key: Option<&Handle<K>>,
    params: Params,
) -> c_int {
    status(|| operation.begin(key, Input::Raw, params))
}

extern "C" fn begin_message<K: Signature>(
    operation: &mut Operation<K>,
    key: Option<&Handle<K>>,
    params: Params,
) -> c_int {
    status(|| operation.begin(key, Input::Message { digest: None }, params))
}

extern "C" fn begin_digest<K: Signature>(
    operation: &mut Operation<K>,
    digest: Text,
    key: Option<&Handle<K>>,
    params: Params,
) -> c_int {
    let digest = digest.get().filter(|name| !name.is_empty());
    status(|| operation.begin(key, Input::Message { digest }, params))
}

extern "C" fn configure<K: Signature>(operation: &mut Operation<K>, params: Params) -> c_int {
    status(|| K::configure(operation.options.as_mut().ok_or_else(not_begun)?, params))
}

extern "C" fn option_fields<K: Signature>() -> *const Param<'static> {
    const { table(K::OPTION_FIELDS) }
}

extern "C" fn describe<K: Signature>(operation: &Operation<K>, mut requests: Requests) -> c_int {
    status(|| present(&operation.key)?.describe_options(operation.options()?, &mut requests))
}

extern "C" fn described_fields<K: Signature>() -> *const Param<'static> {
    const { table(K::DESCRIBED_FIELDS) }
}

unsafe extern "C" fn update<K: Signature>(
    operation: &mut Operation<K>,
    data: *const u8,
    length: usize,
) -> c_int {
    status(|| {
        let too_long = |_| Error::new(Reason::Failed, "the message does not fit in memory");
        operation.gathered.try_reserve(length).map_err(too_long)?;
        operation
            .gathered
            // SAFETY: `length` is that of `data`.
            .extend_from_slice(unsafe { dispatch::input(data, length) });
        Ok(())
    })
}

unsafe extern "C" fn sign<K: Signature>(
    operation: &Operation<K>,
    signature: *mut u8,
    length: &mut usize,
    room: usize,
    input: *const u8,
    input_length: usize,
) -> c_int {
    status(|| {
        let key = present(&operation.key)?;
        *length = key.max_signature_bytes();
        if !signature.is_null() {
            // SAFETY: each length is that of its buffer.
            let (input, signature) = unsafe {
                (dispatch::input(input, input_length), dispatch::output(signature, room, *length)?)
            };
            *length = key.sign(operation.library, operation.options()?, input, signature)?;
        }
        Ok(())
    })
}

unsafe extern "C" fn sign_gathered<K: Signature>(
    operation: &Operation<K>,
    signature: *mut u8,
    length: &mut usize,
    room: usize,
) -> c_int {
    let message = &operation.gathered;
    // SAFETY: the caller's buffer, and a vector with its own length.
    unsafe { sign(operation, signature, length, room, message.as_ptr(), message.len()) }
}

unsafe extern "C" fn verify<K: Signature>(
    operation: &Operation<K>,
    signature: *const u8,
    length: usize,
    input: *const u8,
    input_length: usize,
) -> c_int {
    // SAFETY: each length is that of its buffer.
    let (input, signature) =
        unsafe { (dispatch::input(input, input_length), dispatch::input(signature, length)) };
    answer(|| {
        present(&operation.key)?.verify(operation.library, operation.options()?, input, signature)
    })
}

unsafe extern "C" fn verify_gathered<K: Signature>(
    operation: &Operation<K>,
    signature: *const u8,
    length: usize,
) -> c_int {
    let message = &operation.gathered;
    // SAFETY: the caller's buffer, and a vector with its own length.
    unsafe { verify(operation, signature, length, message.as_ptr(), message.len()) }
}

fn not_begun() -> Error {
    Error::new(Reason::MissingKey, "the operation has not been given a key")
}
