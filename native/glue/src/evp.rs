//! Calling OpenSSL's EVP interface: to hand work to another provider, and to test one's own.
//!
//! Every `query` is a property query, such as `provider=default`. A failure leaves OpenSSL's
//! reasons on the thread's error queue: see [`take_errors`].

mod hash;
mod operation;

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use crate::error::{Error, Reason, Result};
use crate::ffi::{self, Dispatch, Object, Owned};
use crate::key::{Secret, Selection};
use crate::param_list::ParamList;
use crate::params::{Param, Params, Requests, terminated};

pub use hash::Hash;
pub use operation::{Operation, Signer};

/// `OSSL_KEYMGMT_SELECT_ALL_PARAMETERS`, such as a curve.
const ALL_PARAMETERS: c_int = 0x84;

type ReadKey =
    unsafe extern "C" fn(*mut Object, *mut *const u8, c_long, Object, *const c_char) -> Object;

/// A set of loaded providers: `OSSL_LIB_CTX`.
pub struct Library(Owned);

/// `EVP_PKEY`.
pub struct Pkey<'a> {
    key: Owned,
    library: &'a Library,
}

// SAFETY: openssl-threads(7): library contexts, and keys that nobody changes, may be shared.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}
// SAFETY: as above.
unsafe impl Send for Pkey<'_> {}
// SAFETY: as above.
unsafe impl Sync for Pkey<'_> {}

impl Library {
    pub fn new() -> Result<Self> {
        // SAFETY: the new context is ours to free.
        unsafe { own(ffi::OSSL_LIB_CTX_new(), ffi::OSSL_LIB_CTX_free, "start").map(Self) }
    }

    /// Loads the providers that an OpenSSL configuration file names.
    pub fn load_config(&self, file: &Path) -> Result<()> {
        let path = CString::new(file.as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: a live context and a terminated string.
        let status = unsafe { ffi::OSSL_LIB_CTX_load_config(self.pointer(), path.as_ptr()) };
        check(status, "load its configuration")
    }

    pub fn generate(&self, name: &CStr, query: &CStr, params: &[Param]) -> Result<Pkey<'_>> {
        let params = terminated(params);
        // SAFETY: a live context and a terminated array.
        self.make_key(name, query, "generate a key", |context, key| unsafe {
            ffi::EVP_PKEY_keygen_init(context) == 1
                && (params.len() == 1
                    || ffi::EVP_PKEY_CTX_set_params(context, params.as_ptr()) == 1)
                && ffi::EVP_PKEY_generate(context, key) == 1
        })
    }

    /// Makes a key from parameters such as `pub`, `priv` and `seed`.
    pub fn import(&self, name: &CStr, query: &CStr, params: &[Param]) -> Result<Pkey<'_>> {
        let (params, everything) = (terminated(params), Selection::KEY_PAIR.0 | ALL_PARAMETERS);
        // SAFETY: a live context and a terminated array.
        self.make_key(name, query, "import the key", |context, key| unsafe {
            ffi::EVP_PKEY_fromdata_init(context) == 1
                && ffi::EVP_PKEY_fromdata(context, key, everything, params.as_ptr()) == 1
        })
    }

    /// Reads a SubjectPublicKeyInfo.
    pub fn public_key(&self, der: &[u8], query: &CStr) -> Result<Pkey<'_>> {
        self.read_key(ffi::d2i_PUBKEY_ex, der, query)
    }

    /// Reads an unencrypted private key.
    pub fn private_key(&self, der: &[u8], query: &CStr) -> Result<Pkey<'_>> {
        self.read_key(ffi::d2i_AutoPrivateKey_ex, der, query)
    }

    /// A context that mirrors the providers of the application that loads ours.
    ///
    /// # Safety
    /// The arguments are those that OpenSSL passed to `OSSL_provider_init`.
    pub(crate) unsafe fn child(handle: *const c_void, core: *const Dispatch) -> Result<Self> {
        // SAFETY: the caller's promise; the new context is ours to free.
        unsafe {
            own(ffi::OSSL_LIB_CTX_new_child(handle, core), ffi::OSSL_LIB_CTX_free, "start")
                .map(Self)
        }
    }

    /// For calls that this module does not wrap.
    pub fn pointer(&self) -> *mut c_void {
        self.0.0
    }

    fn read_key(&self, read: ReadKey, der: &[u8], query: &CStr) -> Result<Pkey<'_>> {
        let (mut start, length) = (der.as_ptr(), der.len() as c_long);
        // SAFETY: the buffer has the length that is passed; the key is ours to free.
        let key = unsafe {
            let key = read(null_mut(), &mut start, length, self.pointer(), query.as_ptr());
            own(key, ffi::EVP_PKEY_free, "read the key")?
        };
        Ok(Pkey { key, library: self })
    }

    fn make_key(
        &self,
        name: &CStr,
        query: &CStr,
        what: &str,
        make: impl FnOnce(Object, &mut Object) -> bool,
    ) -> Result<Pkey<'_>> {
        let mut key = null_mut();
        // SAFETY: terminated strings; the context and the key are ours to free.
        unsafe {
            let context =
                ffi::EVP_PKEY_CTX_new_from_name(self.pointer(), name.as_ptr(), query.as_ptr());
            let context = own(context, ffi::EVP_PKEY_CTX_free, "find the algorithm")?;
            let made = make(context.0, &mut key);
            let key = own(key, ffi::EVP_PKEY_free, what)?;
            check(made.into(), what).map(|()| Pkey { key, library: self })
        }
    }
}

impl Pkey<'_> {
    /// A parameter such as `pub`, `priv` or `seed`.
    pub fn octets(&self, name: &CStr) -> Result<Secret> {
        let mut length = 0;
        let get = |data, room, length: &mut usize| {
            check(
                // SAFETY: `data` is null or has this much room.
                unsafe {
                    ffi::EVP_PKEY_get_octet_string_param(
                        self.key.0,
                        name.as_ptr(),
                        data,
                        room,
                        length,
                    )
                },
                "read the key",
            )
        };
        get(null_mut(), 0, &mut length)?;
        let mut value = Secret::new(vec![0; length]);
        get(value.as_mut_ptr(), value.len(), &mut length)?;
        Ok(value)
    }

    /// Answers what was asked of a key that stands for this one.
    pub fn describe(&self, requests: &mut Requests) -> Result<()> {
        // SAFETY: a live key and the caller's array.
        let status = unsafe { ffi::EVP_PKEY_get_params(self.key.0, requests.0) };
        check(status, "read the key")
    }

    /// The selected parts, with the domain parameters.
    pub fn export(&self, selection: Selection) -> Result<ParamList> {
        extern "C" fn keep(params: *const Param, list: *mut c_void) -> c_int {
            // SAFETY: `list` is the one below, which nothing else uses meanwhile.
            unsafe { &mut *list.cast::<ParamList>() }.merge(Params(params));
            1
        }
        let (selection, mut list) = (selection.0 | ALL_PARAMETERS, ParamList::default());
        let receiver = (&raw mut list).cast();
        // SAFETY: a live key, and the argument that `keep` expects.
        let status = unsafe { ffi::EVP_PKEY_export(self.key.0, selection, keep, receiver) };
        check(status, "read the key").map(|()| list)
    }

    /// The longest signature, ciphertext or shared secret.
    pub fn max_output_bytes(&self) -> usize {
        // SAFETY: a live key.
        unsafe { ffi::EVP_PKEY_get_size(self.key.0) }.try_into().unwrap_or(0)
    }
}

/// Runs `body` and takes back what it adds to the thread's error queue.
pub fn quietly<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: no arguments.
    unsafe { ffi::ERR_set_mark() };
    let result = body();
    // SAFETY: no arguments.
    unsafe { ffi::ERR_pop_to_mark() };
    result
}

/// Empties the thread's error queue and returns it, one entry a line.
pub fn take_errors() -> String {
    let mut lines = String::new();
    loop {
        let mut details = c"".as_ptr();
        // SAFETY: OpenSSL stores terminated strings that last until the next error.
        unsafe {
            let code = ffi::ERR_get_error_all(
                null_mut(),
                null_mut(),
                null_mut(),
                &mut details,
                null_mut(),
            );
            if code == 0 {
                return lines;
            }
            for text in
                [ffi::ERR_reason_error_string(code), c": ".as_ptr(), details, c"\n".as_ptr()]
            {
                if !text.is_null() {
                    lines += &CStr::from_ptr(text).to_string_lossy();
                }
            }
        }
    }
}

/// # Safety
/// As for [`Owned::new`].
unsafe fn own(object: Object, free: unsafe extern "C" fn(Object), what: &str) -> Result<Owned> {
    // SAFETY: the caller's promise.
    unsafe { Owned::new(object, free) }.ok_or_else(|| failure(what))
}

fn check(status: c_int, what: &str) -> Result<()> {
    if status > 0 { Ok(()) } else { Err(failure(what)) }
}

fn failure(what: &str) -> Error {
    Error::new(Reason::Failed, format!("OpenSSL could not {what}"))
}
