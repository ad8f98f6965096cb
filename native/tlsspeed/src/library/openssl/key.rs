//! Keys, the contexts of their operations, and who serves those.

use std::ffi::{CStr, c_int};
use std::ptr::{self, null_mut};

use ossl_glue::libcrypto::{self, EVP_PKEY, EVP_PKEY_CTX, Owned};

use super::errors::{check, own};
use super::{DEFAULT_PROVIDER, OpenSsl, engine_module, provider_module};
use crate::library::Module;
use crate::problem::{Result, bad_input, unsupported};

/// What an `_init` function returns for an operation that the key's type lacks.
const NOT_SUPPORTED: c_int = -2;

pub struct Key {
    pub library: OpenSsl,
    object: Owned<EVP_PKEY>,
}

// SAFETY: libcrypto lets threads share a key that none of them changes, as servers do.
unsafe impl Send for Key {}
// SAFETY: as above.
unsafe impl Sync for Key {}

/// An `EVP_PKEY_CTX`. It holds a reference to its key.
pub struct Context(Owned<EVP_PKEY_CTX>);

/// Makes keys of one type.
pub struct Maker {
    library: OpenSsl,
    pub context: Context,
}

impl Key {
    /// As a server loads its key.
    pub fn from_pem(library: OpenSsl, pem: &[u8]) -> Result<Self> {
        // The empty passphrase keeps OpenSSL from asking the terminal for one.
        // SAFETY: the BIO borrows `pem`, of at most 1 MiB, and is freed first. The key is new.
        let object = unsafe {
            let bio = libcrypto::BIO_new_mem_buf(pem.as_ptr().cast(), pem.len() as c_int);
            let bio = own(bio, libcrypto::BIO_free_all, "allocate")?;
            let key =
                libcrypto::PEM_read_bio_PrivateKey(bio.get(), null_mut(), None, c"".as_ptr() as _);
            own(key, libcrypto::EVP_PKEY_free, "read it")
        };
        let advice = "--key: give an unencrypted private key in PEM";
        Ok(Self {
            library,
            object: object.map_err(|it| bad_input(format!("{advice}; {}", it.reason)))?,
        })
    }

    pub fn from_raw_public(library: OpenSsl, name: &CStr, public: &[u8]) -> Result<Self> {
        let (name, properties, length) = (name.as_ptr(), library.properties(), public.len());
        // SAFETY: the strings and the bytes are live, and the key is new.
        let object = unsafe {
            let key = libcrypto::EVP_PKEY_new_raw_public_key_ex(
                null_mut(),
                name,
                properties,
                public.as_ptr(),
                length,
            );
            own(key, libcrypto::EVP_PKEY_free, "import a public key")?
        };
        Ok(Self { library, object })
    }

    pub fn get(&self) -> *mut EVP_PKEY {
        self.object.get()
    }

    pub fn is(&self, name: &CStr, bits: Option<usize>) -> bool {
        // SAFETY: the key and the string are live.
        unsafe {
            libcrypto::EVP_PKEY_is_a(self.get(), name.as_ptr()) == 1
                && bits.is_none_or(|bits| libcrypto::EVP_PKEY_get_bits(self.get()) as usize == bits)
        }
    }

    pub fn largest_output_bytes(&self) -> usize {
        // SAFETY: the key is live.
        unsafe { libcrypto::EVP_PKEY_get_size(self.get()) }.max(0) as usize
    }

    pub fn raw_public(&self) -> Result<Vec<u8>> {
        // No key here has a longer one. The call is told the room, and refuses too little.
        let mut public = vec![0; 4096];
        let mut length = public.len();
        // SAFETY: `length` is the room at `public`.
        let status = unsafe {
            libcrypto::EVP_PKEY_get_raw_public_key(self.get(), public.as_mut_ptr(), &mut length)
        };
        public.truncate(length);
        check(status, "export a public key").map(|()| public)
    }

    /// For RSA and EC keys, which have no raw form.
    pub fn encoded_public(&self) -> Result<Vec<u8>> {
        // SAFETY: a null output asks for the length.
        let length = unsafe { libcrypto::i2d_PublicKey(self.get(), ptr::null_mut()) };
        check(length, "export a public key")?;
        let mut public = vec![0; length as usize];
        // SAFETY: there is room for that length, and only a copy of the pointer is advanced.
        let status = unsafe { libcrypto::i2d_PublicKey(self.get(), &mut public.as_mut_ptr()) };
        check(status, "export a public key").map(|()| public)
    }

    /// A context that `begin` has made ready for one kind of operation.
    pub fn context(&self, begin: impl FnOnce(*mut EVP_PKEY_CTX) -> c_int) -> Result<Context> {
        // SAFETY: the key and the string are live, and the context is new.
        let context = unsafe {
            let new = libcrypto::EVP_PKEY_CTX_new_from_pkey(
                null_mut(),
                self.get(),
                self.library.properties(),
            );
            own(new, libcrypto::EVP_PKEY_CTX_free, "use the key")?
        };
        check_beginning(begin(context.get())).map(|()| Context(context))
    }

    /// # Safety
    /// `context` is a live `EVP_PKEY_CTX` of this key, with an operation begun.
    pub unsafe fn module(&self, context: *mut EVP_PKEY_CTX) -> Module {
        // SAFETY: the key is live, and so by the contract is the context.
        unsafe { module_of(context, libcrypto::EVP_PKEY_get_base_id(self.get())) }
    }
}

impl Context {
    pub fn get(&self) -> *mut EVP_PKEY_CTX {
        self.0.get()
    }
}

impl Maker {
    pub fn new(library: OpenSsl, name: &CStr, curve: Option<&CStr>) -> Result<Self> {
        // SAFETY: the strings are live, and the context is new.
        unsafe {
            let context = libcrypto::EVP_PKEY_CTX_new_from_name(
                null_mut(),
                name.as_ptr(),
                library.properties(),
            );
            let context = own(context, libcrypto::EVP_PKEY_CTX_free, "");
            let context = Context(context.map_err(|_| super::lacks(name))?);
            check_beginning(libcrypto::EVP_PKEY_keygen_init(context.get()))?;
            if let Some(curve) = curve {
                let status = libcrypto::EVP_PKEY_CTX_set_group_name(context.get(), curve.as_ptr());
                check(status, "choose the curve")?;
            }
            Ok(Self { library, context })
        }
    }

    pub fn generate(&self) -> Result<Key> {
        let mut key = null_mut();
        // SAFETY: the context is live and ready to generate, and the key is new.
        let object = unsafe {
            check(libcrypto::EVP_PKEY_keygen(self.context.get(), &mut key), "generate a key")?;
            own(key, libcrypto::EVP_PKEY_free, "generate a key")?
        };
        Ok(Key { library: self.library, object })
    }
}

pub fn check_beginning(status: c_int) -> Result<()> {
    let begun = check(status, "begin the operation");
    begun.map_err(|it| if status == NOT_SUPPORTED { unsupported(it.reason) } else { it })
}

/// An ENGINE serves either instead of any provider, or from under the default provider, whose RSA
/// and EC code calls the default ENGINE's methods.
///
/// # Safety
/// `context` is a live `EVP_PKEY_CTX`.
pub unsafe fn module_of(context: *mut EVP_PKEY_CTX, nid: c_int) -> Module {
    // SAFETY: by the contract; each of the ENGINE getters gives a functional reference or null.
    unsafe {
        let provider = libcrypto::EVP_PKEY_CTX_get0_provider(context);
        let module = provider_module(provider);
        if module.name != DEFAULT_PROVIDER {
            return module;
        }
        let instead = provider.is_null().then(|| libcrypto::ENGINE_get_pkey_meth_engine(nid));
        let beneath = || match nid {
            libcrypto::EVP_PKEY_RSA => engine_module(libcrypto::ENGINE_get_default_RSA()),
            libcrypto::EVP_PKEY_EC => engine_module(libcrypto::ENGINE_get_default_EC()),
            _ => None,
        };
        engine_module(instead.unwrap_or(null_mut())).or_else(beneath).unwrap_or(module)
    }
}
