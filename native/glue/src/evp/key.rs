//! Library contexts, and their keys.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use super::errors::{check, own};
use crate::dispatch::Dispatch;
use crate::error::Result;
use crate::libcrypto::{self, EVP_PKEY, EVP_PKEY_CTX, OSSL_LIB_CTX, OSSL_PARAM, Owned};
use crate::param_list::ParamList;
use crate::params::{Param, Params, Requests, Secret, Selection, terminated};

/// Such as a curve.
const ALL_PARAMETERS: c_int = libcrypto::OSSL_KEYMGMT_SELECT_ALL_PARAMETERS;

type Key = *mut EVP_PKEY;
type ReadKey =
    unsafe extern "C" fn(*mut Key, *mut *const u8, c_long, *mut OSSL_LIB_CTX, *const c_char) -> Key;

/// A set of loaded providers: `OSSL_LIB_CTX`.
pub struct Library(Owned<OSSL_LIB_CTX>);

/// `EVP_PKEY`.
pub struct Pkey<'a> {
    pub(super) key: Owned<EVP_PKEY>,
    pub(super) library: &'a Library,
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
        unsafe {
            own(libcrypto::OSSL_LIB_CTX_new(), libcrypto::OSSL_LIB_CTX_free, "start").map(Self)
        }
    }

    /// Loads the providers that an OpenSSL configuration file names.
    pub fn load_config(&self, file: &Path) -> Result<()> {
        let path = CString::new(file.as_os_str().as_bytes()).unwrap_or_default();
        // SAFETY: a live context and a terminated string.
        let status = unsafe { libcrypto::OSSL_LIB_CTX_load_config(self.pointer(), path.as_ptr()) };
        check(status, "load its configuration")
    }

    pub fn generate(&self, name: &CStr, query: &CStr, params: &[Param]) -> Result<Pkey<'_>> {
        let params = terminated(params);
        // SAFETY: a live context and a terminated array.
        self.make_key(name, query, "generate a key", |context, key| unsafe {
            libcrypto::EVP_PKEY_keygen_init(context) == 1
                && (params.len() == 1
                    || libcrypto::EVP_PKEY_CTX_set_params(context, params.as_ptr().cast()) == 1)
                && libcrypto::EVP_PKEY_generate(context, key) == 1
        })
    }

    /// Makes a key from parameters such as `pub`, `priv` and `seed`.
    pub fn import(&self, name: &CStr, query: &CStr, params: &[Param]) -> Result<Pkey<'_>> {
        let (params, everything) = (terminated(params), Selection::KEY_PAIR.0 | ALL_PARAMETERS);
        // SAFETY: a live context and a terminated array.
        self.make_key(name, query, "import the key", |context, key| unsafe {
            libcrypto::EVP_PKEY_fromdata_init(context) == 1
                && libcrypto::EVP_PKEY_fromdata(context, key, everything, params.as_ptr() as _) == 1
        })
    }

    /// Reads a SubjectPublicKeyInfo.
    pub fn public_key(&self, der: &[u8], query: &CStr) -> Result<Pkey<'_>> {
        self.read_key(libcrypto::d2i_PUBKEY_ex, der, query)
    }

    /// Reads an unencrypted private key.
    pub fn private_key(&self, der: &[u8], query: &CStr) -> Result<Pkey<'_>> {
        self.read_key(libcrypto::d2i_AutoPrivateKey_ex, der, query)
    }

    /// A context that mirrors the providers of the application that loads ours.
    ///
    /// # Safety
    /// The arguments are those that OpenSSL passed to `OSSL_provider_init`.
    pub(crate) unsafe fn child(handle: *const c_void, core: *const Dispatch) -> Result<Self> {
        // SAFETY: the caller's promise; the new context is ours to free.
        unsafe {
            own(
                libcrypto::OSSL_LIB_CTX_new_child(handle, core.cast()),
                libcrypto::OSSL_LIB_CTX_free,
                "start",
            )
            .map(Self)
        }
    }

    /// For calls that this module does not wrap.
    pub fn pointer(&self) -> *mut OSSL_LIB_CTX {
        self.0.get()
    }

    fn read_key(&self, read: ReadKey, der: &[u8], query: &CStr) -> Result<Pkey<'_>> {
        let (mut start, length) = (der.as_ptr(), der.len() as c_long);
        // SAFETY: the buffer has the length that is passed; the key is ours to free.
        let key = unsafe {
            let key = read(null_mut(), &mut start, length, self.pointer(), query.as_ptr());
            own(key, libcrypto::EVP_PKEY_free, "read the key")?
        };
        Ok(Pkey { key, library: self })
    }

    fn make_key(
        &self,
        name: &CStr,
        query: &CStr,
        what: &str,
        make: impl FnOnce(*mut EVP_PKEY_CTX, &mut Key) -> bool,
    ) -> Result<Pkey<'_>> {
        let mut key = null_mut();
        // SAFETY: terminated strings; the context and the key are ours to free.
        unsafe {
            let context = libcrypto::EVP_PKEY_CTX_new_from_name(
                self.pointer(),
                name.as_ptr(),
                query.as_ptr(),
            );
            let context = own(context, libcrypto::EVP_PKEY_CTX_free, "find the algorithm")?;
            let made = make(context.get(), &mut key);
            let key = own(key, libcrypto::EVP_PKEY_free, what)?;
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
                    libcrypto::EVP_PKEY_get_octet_string_param(
                        self.key.get(),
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
        let status = unsafe { libcrypto::EVP_PKEY_get_params(self.key.get(), requests.0.cast()) };
        check(status, "read the key")
    }

    /// The selected parts, with the domain parameters.
    pub fn export(&self, selection: Selection) -> Result<ParamList> {
        extern "C" fn keep(params: *const OSSL_PARAM, list: *mut c_void) -> c_int {
            // SAFETY: `list` is the one below, which nothing else uses meanwhile.
            unsafe { &mut *list.cast::<ParamList>() }.merge(Params(params.cast()));
            1
        }
        let (selection, mut list) = (selection.0 | ALL_PARAMETERS, ParamList::default());
        let receiver = (&raw mut list).cast();
        // SAFETY: a live key, and the argument that `keep` expects.
        let status =
            unsafe { libcrypto::EVP_PKEY_export(self.key.get(), selection, keep, receiver) };
        check(status, "read the key").map(|()| list)
    }

    /// The longest signature, ciphertext or shared secret.
    pub fn max_output_bytes(&self) -> usize {
        // SAFETY: a live key.
        unsafe { libcrypto::EVP_PKEY_get_size(self.key.get()) }.try_into().unwrap_or(0)
    }
}
