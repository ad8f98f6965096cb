//! libcrypto's declarations, ownership of its objects, and its error queue.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::{self, NonNull};

use crate::problem::{Problem, Result, failed};

/// Any of libcrypto's opaque structures.
pub type Object = *mut c_void;
pub const NULL: Object = ptr::null_mut();
type Text = *const c_char;
pub type Password = extern "C" fn(*mut c_char, c_int, c_int, Object) -> c_int;

#[link(name = "crypto")]
#[rustfmt::skip]
unsafe extern "C" {
    pub safe fn OpenSSL_version(kind: c_int) -> Text;
    pub fn OPENSSL_init_crypto(options: u64, settings: Object) -> c_int;
    pub fn OSSL_PROVIDER_available(library: Object, name: Text) -> c_int;
    pub fn OSSL_PROVIDER_get0_name(provider: Object) -> Text;
    fn ERR_get_error_all(file: Object, line: Object, function: Object, data: *mut Text, flags: Object) -> c_ulong;
    safe fn ERR_reason_error_string(code: c_ulong) -> Text;

    pub safe fn ENGINE_get_default_RSA() -> Object;
    pub safe fn ENGINE_get_default_EC() -> Object;
    pub safe fn ENGINE_get_pkey_meth_engine(nid: c_int) -> Object;
    pub safe fn ENGINE_get_digest_engine(nid: c_int) -> Object;
    pub safe fn ENGINE_get_cipher_engine(nid: c_int) -> Object;
    pub safe fn ENGINE_get_first() -> Object;
    pub fn ENGINE_get_next(engine: Object) -> Object;
    pub fn ENGINE_get_id(engine: Object) -> Text;
    pub fn ENGINE_finish(engine: Object) -> c_int;

    pub fn BIO_new_mem_buf(bytes: *const u8, length: c_int) -> Object;
    pub fn BIO_vfree(bio: Object);
    pub fn PEM_read_bio_PrivateKey(bio: Object, into: Object, password: Password, data: Object) -> Object;
    pub fn i2d_PublicKey(key: Object, out: *mut *mut u8) -> c_int;

    pub fn EVP_PKEY_new_raw_public_key_ex(library: Object, name: Text, properties: Text, key: *const u8, length: usize) -> Object;
    pub fn EVP_PKEY_get_raw_public_key(key: Object, out: *mut u8, length: *mut usize) -> c_int;
    pub fn EVP_PKEY_is_a(key: Object, name: Text) -> c_int;
    pub fn EVP_PKEY_get_bits(key: Object) -> c_int;
    pub fn EVP_PKEY_get_size(key: Object) -> c_int;
    pub fn EVP_PKEY_get_base_id(key: Object) -> c_int;
    pub fn EVP_PKEY_free(key: Object);

    pub fn EVP_PKEY_CTX_new_from_name(library: Object, name: Text, properties: Text) -> Object;
    pub fn EVP_PKEY_CTX_new_from_pkey(library: Object, key: Object, properties: Text) -> Object;
    pub fn EVP_PKEY_CTX_get0_provider(context: Object) -> Object;
    pub fn EVP_PKEY_CTX_set_group_name(context: Object, name: Text) -> c_int;
    pub fn EVP_PKEY_CTX_set_signature_md(context: Object, digest: Object) -> c_int;
    pub fn EVP_PKEY_CTX_set_rsa_padding(context: Object, padding: c_int) -> c_int;
    pub fn EVP_PKEY_CTX_set_rsa_pss_saltlen(context: Object, length: c_int) -> c_int;
    pub fn EVP_PKEY_CTX_free(context: Object);
    pub fn EVP_PKEY_keygen_init(context: Object) -> c_int;
    pub fn EVP_PKEY_keygen(context: Object, key: *mut Object) -> c_int;
    pub fn EVP_PKEY_sign_init(context: Object) -> c_int;
    pub fn EVP_PKEY_sign(context: Object, out: *mut u8, length: *mut usize, digest: *const u8, digest_length: usize) -> c_int;
    pub fn EVP_PKEY_verify_init(context: Object) -> c_int;
    pub fn EVP_PKEY_verify(context: Object, signature: *const u8, length: usize, digest: *const u8, digest_length: usize) -> c_int;
    pub fn EVP_PKEY_derive_init(context: Object) -> c_int;
    pub fn EVP_PKEY_derive_set_peer(context: Object, peer: Object) -> c_int;
    pub fn EVP_PKEY_derive(context: Object, out: *mut u8, length: *mut usize) -> c_int;
    pub fn EVP_PKEY_encapsulate_init(context: Object, parameters: Object) -> c_int;
    pub fn EVP_PKEY_encapsulate(context: Object, out: *mut u8, length: *mut usize, secret: *mut u8, secret_length: *mut usize) -> c_int;
    pub fn EVP_PKEY_decapsulate_init(context: Object, parameters: Object) -> c_int;
    pub fn EVP_PKEY_decapsulate(context: Object, out: *mut u8, length: *mut usize, ciphertext: *const u8, ciphertext_length: usize) -> c_int;

    pub safe fn EVP_sha256() -> Object;
    pub safe fn EVP_sha384() -> Object;
    pub fn EVP_MD_fetch(library: Object, name: Text, properties: Text) -> Object;
    pub fn EVP_MD_get0_provider(digest: Object) -> Object;
    pub fn EVP_MD_get_type(digest: Object) -> c_int;
    pub fn EVP_MD_free(digest: Object);
    pub fn EVP_Digest(input: *const u8, length: usize, out: *mut u8, out_length: *mut c_uint, digest: Object, engine: Object) -> c_int;
    pub safe fn EVP_MD_CTX_new() -> Object;
    pub fn EVP_MD_CTX_get_pkey_ctx(context: Object) -> Object;
    pub fn EVP_MD_CTX_free(context: Object);
    pub fn EVP_DigestSignInit_ex(context: Object, inner: Object, digest: Text, library: Object, properties: Text, key: Object, parameters: Object) -> c_int;
    pub fn EVP_DigestSign(context: Object, out: *mut u8, length: *mut usize, message: *const u8, message_length: usize) -> c_int;
    pub fn EVP_DigestVerifyInit_ex(context: Object, inner: Object, digest: Text, library: Object, properties: Text, key: Object, parameters: Object) -> c_int;
    pub fn EVP_DigestVerify(context: Object, signature: *const u8, length: usize, message: *const u8, message_length: usize) -> c_int;

    pub fn EVP_CIPHER_fetch(library: Object, name: Text, properties: Text) -> Object;
    pub fn EVP_CIPHER_get0_provider(cipher: Object) -> Object;
    pub fn EVP_CIPHER_get_nid(cipher: Object) -> c_int;
    pub fn EVP_CIPHER_free(cipher: Object);
    pub safe fn EVP_CIPHER_CTX_new() -> Object;
    pub fn EVP_CIPHER_CTX_ctrl(context: Object, command: c_int, length: c_int, data: *mut u8) -> c_int;
    pub fn EVP_CIPHER_CTX_free(context: Object);
    pub fn EVP_EncryptInit_ex(context: Object, cipher: Object, engine: Object, key: *const u8, iv: *const u8) -> c_int;
    pub fn EVP_EncryptUpdate(context: Object, out: *mut u8, written: *mut c_int, input: *const u8, length: c_int) -> c_int;
    pub fn EVP_EncryptFinal_ex(context: Object, out: *mut u8, written: *mut c_int) -> c_int;

    pub safe fn ASYNC_WAIT_CTX_new() -> Object;
    pub fn ASYNC_WAIT_CTX_get_all_fds(wait: Object, descriptors: *mut c_int, count: *mut usize) -> c_int;
    pub fn ASYNC_WAIT_CTX_get_changed_fds(wait: Object, added: *mut c_int, added_count: *mut usize, removed: *mut c_int, removed_count: *mut usize) -> c_int;
    pub fn ASYNC_WAIT_CTX_free(wait: Object);
    pub fn ASYNC_start_job(job: *mut Object, wait: Object, result: *mut c_int, function: unsafe extern "C" fn(Object) -> c_int, arguments: Object, size: usize) -> c_int;
}

/// An object with the function that frees it.
pub struct Owned {
    object: NonNull<c_void>,
    free: unsafe extern "C" fn(Object),
}

impl Owned {
    /// Fails with the error queue if `object` is null.
    ///
    /// # Safety
    /// `object` is null, or the caller's to free with `free`.
    pub unsafe fn new(
        object: Object,
        free: unsafe extern "C" fn(Object),
        of: &str,
    ) -> Result<Self> {
        NonNull::new(object).map(|object| Self { object, free }).ok_or_else(|| error(of))
    }

    pub fn get(&self) -> Object {
        self.object.as_ptr()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { (self.free)(self.get()) }
    }
}

#[inline]
pub fn check(status: c_int, doing: &str) -> Result<()> {
    if status > 0 { Ok(()) } else { Err(error(doing)) }
}

/// Empties the thread's error queue, and tells its first entry, which is nearest to the cause.
#[cold]
pub fn error(doing: &str) -> Problem {
    let mut first = None;
    loop {
        let mut data = ptr::null();
        // SAFETY: `data` is a live local, and the other outputs may be null.
        let code = unsafe { ERR_get_error_all(NULL, NULL, NULL, &mut data, NULL) };
        if code == 0 {
            break;
        }
        // SAFETY: both are null or strings that last until the next use of the queue.
        let parts = unsafe { [text(ERR_reason_error_string(code)), text(data)] };
        let parts: Vec<_> = parts.into_iter().flatten().filter(|it| !it.is_empty()).collect();
        first.get_or_insert(parts.join(": "));
    }
    let cause = first.filter(|it| !it.is_empty()).unwrap_or("it gave no reason".into());
    failed(format!("OpenSSL could not {doing}: {}", cause.trim_end_matches('.')))
}

/// # Safety
/// `string` is null or a C string.
pub unsafe fn text(string: Text) -> Option<String> {
    // SAFETY: by the contract.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}
