//! What the glue needs of libcrypto, and the C types that all dispatch tables share.
//!
//! Callbacks spell their pointer arguments as references, boxes and the wrappers here, with the
//! lifetimes and ownership that provider(7) and its sub-pages promise.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_ulong, c_void};
use std::marker::PhantomData;
use std::{ptr, slice};

use crate::error::{Error, Reason, Result, guard};
use crate::params::Param;

/// Whether the caller runs inside an OpenSSL asynchronous job, on that job's small stack.
pub fn in_async_job() -> bool {
    // SAFETY: the function only reads a thread-local pointer.
    !unsafe { ASYNC_get_current_job() }.is_null()
}

/// `OSSL_DISPATCH`.
#[repr(C)]
pub struct Dispatch {
    pub(crate) id: c_int,
    pub(crate) function: *const (),
}

/// A terminated dispatch table, from the function numbers of `core_dispatch.h`.
macro_rules! dispatch {
    ($($id:literal => $function:expr),* $(,)?) => {
        vec![
            $($crate::ffi::Dispatch { id: $id, function: $function as *const () },)*
            $crate::ffi::Dispatch { id: 0, function: std::ptr::null() },
        ]
    };
}
pub(crate) use dispatch;

/// Frees an object that a callback handed to OpenSSL as a box.
pub(crate) extern "C" fn free<T>(object: Option<Box<T>>) {
    guard(|| {
        drop(object);
        Ok(())
    });
}

pub(crate) extern "C" fn duplicate<T: Clone>(object: &T) -> Option<Box<T>> {
    guard(|| Ok(Box::new(object.clone())))
}

/// `OSSL_CALLBACK`.
pub(crate) type Callback = extern "C" fn(*const Param, *mut c_void) -> c_int;

/// A string argument, which may be null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    pub fn get(self) -> Option<&'a CStr> {
        // SAFETY: only C makes a `Text`, from a terminated string that outlives the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

/// # Safety
/// `data` is null or points to `length` bytes that outlive `'a`.
pub(crate) unsafe fn input<'a>(data: *const u8, length: usize) -> &'a [u8] {
    if data.is_null() {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(data, length) }
    }
}

/// The first `needed` bytes of a caller's buffer.
///
/// # Safety
/// `data` is null or points to `room` writable bytes that outlive `'a`.
pub(crate) unsafe fn output<'a>(data: *mut u8, room: usize, needed: usize) -> Result<&'a mut [u8]> {
    let room = if data.is_null() { 0 } else { room };
    if data.is_null() || room < needed {
        let message = format!("the result needs {needed} bytes and the buffer has {room}");
        return Err(Error::new(Reason::BufferTooSmall, message));
    }
    // SAFETY: the caller's promise, and `needed` is within `room`.
    Ok(unsafe { slice::from_raw_parts_mut(data, needed) })
}

/// A libcrypto object, with the function that frees it.
pub(crate) struct Owned(pub Object, unsafe extern "C" fn(Object));

impl Owned {
    /// # Safety
    /// `object` is null or the caller's to give away, and `free` is its destructor.
    pub unsafe fn new(object: Object, free: unsafe extern "C" fn(Object)) -> Option<Self> {
        (!object.is_null()).then(|| Self(object, free))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { self.1(self.0) }
    }
}

pub(crate) type Object = *mut c_void;
type Name = *const c_char;

pub(crate) const ERR_LIB_PROV: c_int = 57;
pub(crate) const ERR_RFLAG_FATAL_COMMON: c_int = 3 << 18;

#[rustfmt::skip]
#[link(name = "crypto")]
unsafe extern "C" {
    fn ASYNC_get_current_job() -> Object;
    pub fn CRYPTO_memcmp(a: *const u8, b: *const u8, length: usize) -> c_int;

    pub fn ERR_new();
    pub fn ERR_set_debug(file: Name, line: c_int, function: Name);
    pub fn ERR_set_error(library: c_int, reason: c_int, format: Name, ...);
    pub fn ERR_get_error_all(file: *mut Name, line: *mut c_int, function: *mut Name, data: *mut Name, flags: *mut c_int) -> c_ulong;
    pub fn ERR_set_mark() -> c_int;
    pub fn ERR_pop_to_mark() -> c_int;
    pub fn CRYPTO_clear_free(data: *mut c_void, length: usize, file: Name, line: c_int);
    pub fn ERR_reason_error_string(code: c_ulong) -> Name;

    pub fn OSSL_PARAM_get_int(param: *const Param, value: *mut c_int) -> c_int;
    pub fn OSSL_PARAM_set_int(param: *mut Param, value: c_int) -> c_int;
    pub fn OSSL_PARAM_set_octet_string(param: *mut Param, value: *const u8, length: usize) -> c_int;
    pub fn OSSL_PARAM_set_utf8_string(param: *mut Param, value: Name) -> c_int;
    pub fn OSSL_PARAM_set_utf8_ptr(param: *mut Param, value: Name) -> c_int;

    pub fn OSSL_LIB_CTX_new() -> Object;
    pub fn OSSL_LIB_CTX_new_child(handle: *const c_void, core: *const Dispatch) -> Object;
    pub fn OSSL_LIB_CTX_load_config(library: Object, file: Name) -> c_int;
    pub fn OSSL_LIB_CTX_free(library: Object);
    pub fn OSSL_PROVIDER_get0_name(provider: Object) -> Name;

    pub fn BIO_new_from_core_bio(library: Object, core_bio: Object) -> Object;
    pub fn BIO_read_ex(bio: Object, data: *mut u8, length: usize, done: *mut usize) -> c_int;
    pub fn BIO_write_ex(bio: Object, data: *const u8, length: usize, done: *mut usize) -> c_int;
    pub fn BIO_vfree(bio: Object);
    pub fn PEM_read_bio(bio: Object, label: *mut *mut c_char, header: *mut *mut c_char, data: *mut *mut u8, length: *mut c_long) -> c_int;
    pub fn d2i_PUBKEY_ex(reuse: *mut Object, data: *mut *const u8, length: c_long, library: Object, query: Name) -> Object;
    pub fn d2i_AutoPrivateKey_ex(reuse: *mut Object, data: *mut *const u8, length: c_long, library: Object, query: Name) -> Object;
    pub fn PEM_write_bio(bio: Object, label: Name, header: Name, data: *const u8, length: c_long) -> c_int;
    pub fn PEM_write_bio_PKCS8(bio: Object, encrypted: Object) -> c_int;
    pub fn i2d_PKCS8_bio(bio: Object, encrypted: Object) -> c_int;
    pub fn d2i_PKCS8_PRIV_KEY_INFO(reuse: *mut Object, data: *mut *const u8, length: c_long) -> Object;
    pub fn PKCS8_PRIV_KEY_INFO_free(info: Object);
    pub fn PKCS8_encrypt_ex(scheme: c_int, cipher: Object, passphrase: *const u8, length: c_int, salt: *mut u8, salt_length: c_int, iterations: c_int, info: Object, library: Object, query: Name) -> Object;
    pub fn X509_SIG_free(encrypted: Object);
    pub fn EVP_CIPHER_fetch(library: Object, name: Name, query: Name) -> Object;
    pub fn EVP_CIPHER_free(cipher: Object);

    pub fn EVP_PKEY_free(key: Object);
    pub fn EVP_PKEY_get_octet_string_param(key: Object, name: Name, data: *mut u8, room: usize, length: *mut usize) -> c_int;
    pub fn EVP_PKEY_get_params(key: Object, params: *mut Param) -> c_int;
    pub fn EVP_PKEY_export(key: Object, selection: c_int, receive: Callback, receiver: *mut c_void) -> c_int;
    pub fn EVP_PKEY_CTX_get_params(context: Object, params: *mut Param) -> c_int;
    pub fn EVP_PKEY_sign_init(context: Object) -> c_int;
    pub fn EVP_PKEY_sign(context: Object, signature: *mut u8, length: *mut usize, input: *const u8, input_length: usize) -> c_int;
    pub fn EVP_PKEY_verify_init(context: Object) -> c_int;
    pub fn EVP_PKEY_verify(context: Object, signature: *const u8, length: usize, input: *const u8, input_length: usize) -> c_int;
    pub fn EVP_PKEY_get_size(key: Object) -> c_int;
    pub fn EVP_PKEY_CTX_new_from_name(library: Object, name: Name, query: Name) -> Object;
    pub fn EVP_PKEY_CTX_new_from_pkey(library: Object, key: Object, query: Name) -> Object;
    pub fn EVP_PKEY_CTX_set_params(context: Object, params: *const Param) -> c_int;
    pub fn EVP_PKEY_CTX_get0_provider(context: Object) -> Object;
    pub fn EVP_PKEY_CTX_free(context: Object);
    pub fn EVP_PKEY_keygen_init(context: Object) -> c_int;
    pub fn EVP_PKEY_generate(context: Object, key: *mut Object) -> c_int;
    pub fn EVP_PKEY_fromdata_init(context: Object) -> c_int;
    pub fn EVP_PKEY_fromdata(context: Object, key: *mut Object, selection: c_int, params: *const Param) -> c_int;
    pub fn EVP_PKEY_derive_init(context: Object) -> c_int;
    pub fn EVP_PKEY_derive_set_peer_ex(context: Object, peer: Object, validate: c_int) -> c_int;
    pub fn EVP_PKEY_derive(context: Object, secret: *mut u8, length: *mut usize) -> c_int;
    pub fn EVP_PKEY_encapsulate_init(context: Object, params: *const Param) -> c_int;
    pub fn EVP_PKEY_encapsulate(context: Object, ciphertext: *mut u8, ciphertext_length: *mut usize, secret: *mut u8, secret_length: *mut usize) -> c_int;
    pub fn EVP_PKEY_decapsulate_init(context: Object, params: *const Param) -> c_int;
    pub fn EVP_PKEY_decapsulate(context: Object, secret: *mut u8, secret_length: *mut usize, ciphertext: *const u8, ciphertext_length: usize) -> c_int;

    pub fn EVP_MD_fetch(library: Object, name: Name, query: Name) -> Object;
    pub fn EVP_MD_free(digest: Object);
    pub fn EVP_MD_get_size(digest: Object) -> c_int;
    pub fn EVP_DigestInit_ex2(context: Object, digest: Object, params: *const Param) -> c_int;
    pub fn EVP_DigestUpdate(context: Object, data: *const u8, length: usize) -> c_int;
    pub fn EVP_DigestFinal_ex(context: Object, output: *mut u8, length: *mut c_uint) -> c_int;
    pub fn EVP_DigestFinalXOF(context: Object, output: *mut u8, length: usize) -> c_int;
    pub fn EVP_MD_CTX_new() -> Object;
    pub fn EVP_MD_CTX_free(context: Object);
    pub fn EVP_MD_CTX_get_pkey_ctx(context: Object) -> Object;
    pub fn EVP_DigestSignInit_ex(context: Object, inner: *mut Object, digest: Name, library: Object, query: Name, key: Object, params: *const Param) -> c_int;
    pub fn EVP_DigestSign(context: Object, signature: *mut u8, length: *mut usize, message: *const u8, message_length: usize) -> c_int;
    pub fn EVP_DigestVerifyInit_ex(context: Object, inner: *mut Object, digest: Name, library: Object, query: Name, key: Object, params: *const Param) -> c_int;
    pub fn EVP_DigestVerify(context: Object, signature: *const u8, length: usize, message: *const u8, message_length: usize) -> c_int;
}

pub(crate) const OSSL_PARAM_INTEGER: c_uint = 1;
pub(crate) const OSSL_PARAM_UNSIGNED_INTEGER: c_uint = 2;
pub(crate) const OSSL_PARAM_UTF8_STRING: c_uint = 4;
pub(crate) const OSSL_PARAM_OCTET_STRING: c_uint = 5;
pub(crate) const OSSL_PARAM_UTF8_PTR: c_uint = 6;

pub(crate) fn optional(text: Option<&CStr>) -> *const c_char {
    text.map_or(ptr::null(), CStr::as_ptr)
}
