//! provider-encoder(7) for any [`KeyFiles`]: PEM, DER and text, with PKCS #8 encryption.

use std::ffi::{CStr, CString, c_int, c_long, c_void};
use std::fmt::Write;
use std::ptr;

use zeroize::Zeroizing;

use crate::context::Context;
use crate::decoder::does_selection;
use crate::dispatch::{Dispatch, dispatch, free};
use crate::error::{Error, Reason, Result, answer, status};
use crate::key::{KeyFiles, first_name};
use crate::key_der;
use crate::keymgmt::{Handle, present};
use crate::libcrypto::{self, BIO, OSSL_CORE_BIO, Owned, X509_SIG};
use crate::params::{Param, Params, Selection, table};

/// Each encoder, with the properties that say what it writes.
pub(crate) fn all<K: KeyFiles>() -> [(&'static str, Vec<Dispatch>); 7] {
    [
        ("output=der,structure=PrivateKeyInfo", functions::<K, true, false, false>()),
        ("output=pem,structure=PrivateKeyInfo", functions::<K, true, true, false>()),
        ("output=der,structure=EncryptedPrivateKeyInfo", functions::<K, true, false, true>()),
        ("output=pem,structure=EncryptedPrivateKeyInfo", functions::<K, true, true, true>()),
        ("output=der,structure=SubjectPublicKeyInfo", functions::<K, false, false, false>()),
        ("output=pem,structure=SubjectPublicKeyInfo", functions::<K, false, true, false>()),
        ("output=text", dispatch![1 => new, 2 => free::<Encoder>, 11 => print::<K>]),
    ]
}

fn functions<K: KeyFiles, const PRIVATE: bool, const PEM: bool, const ENCRYPTED: bool>()
-> Vec<Dispatch> {
    dispatch![
        1 => new,
        2 => free::<Encoder>,
        5 => configure,
        6 => option_fields,
        10 => does_selection::<PRIVATE>,
        11 => encode::<K, PRIVATE, PEM, ENCRYPTED>,
    ]
}

struct Encoder {
    provider: &'static Context,
    /// Looked up only when writing, so that an unknown name cannot lead to a key in the clear.
    cipher: Option<CString>,
}

/// `OSSL_PASSPHRASE_CALLBACK`.
type Ask = extern "C" fn(*mut u8, usize, &mut usize, *const Param, *mut c_void) -> c_int;

extern "C" fn new(provider: &'static Context) -> Box<Encoder> {
    Box::new(Encoder { provider, cipher: None })
}

extern "C" fn configure(encoder: &mut Encoder, params: Params) -> c_int {
    status(|| {
        if let Some(name) = params.text(c"cipher")? {
            encoder.cipher = (!name.is_empty()).then(|| CString::new(name).unwrap_or_default());
        }
        Ok(())
    })
}

extern "C" fn option_fields() -> *const Param<'static> {
    const FIELDS: &[Param] = &[Param::text(c"cipher", c""), Param::END];
    table(FIELDS)
}

unsafe extern "C" fn encode<
    K: KeyFiles,
    const PRIVATE: bool,
    const PEM: bool,
    const ENCRYPTED: bool,
>(
    encoder: &Encoder,
    core_bio: *mut OSSL_CORE_BIO,
    handle: Option<&Handle<K>>,
    _: Params,
    _: Selection,
    ask: Option<Ask>,
    asker: *mut c_void,
) -> c_int {
    answer(|| {
        let key = key_of(handle)?;
        let (label, der) = match PRIVATE {
            true => (c"PRIVATE KEY", key_der::write_private(K::OID, &key.to_private_file()?)),
            false => (c"PUBLIC KEY", key_der::write_public(K::OID, &key.bytes().public)),
        };
        let der = der.map_err(|error| Error::new(Reason::Failed, error.to_string()))?;
        // SAFETY: OpenSSL passes a live core BIO.
        let bio = unsafe { encoder.provider.bio(core_bio)? };
        Ok(match &encoder.cipher {
            Some(cipher) if PRIVATE => {
                let encrypted = encrypt(encoder.provider, &der, cipher, &passphrase(ask, asker)?)?;
                let write =
                    if PEM { libcrypto::PEM_write_bio_PKCS8 } else { libcrypto::i2d_PKCS8_bio };
                // SAFETY: both objects are live.
                unsafe { write(bio.get(), encrypted.get()) > 0 }
            }
            None if ENCRYPTED => {
                return Err(Error::new(
                    Reason::InvalidData,
                    "name a cipher to encrypt the key with",
                ));
            }
            // SAFETY: the DER has the length that is passed.
            _ if PEM => unsafe {
                libcrypto::PEM_write_bio(
                    bio.get(),
                    label.as_ptr(),
                    c"".as_ptr(),
                    der.as_ptr(),
                    der.len() as c_long,
                ) > 0
            },
            _ => write(&bio, &der),
        })
    })
}

unsafe extern "C" fn print<K: KeyFiles>(
    encoder: &Encoder,
    core_bio: *mut OSSL_CORE_BIO,
    handle: Option<&Handle<K>>,
    _: Params,
    selection: Selection,
) -> c_int {
    answer(|| {
        let key = key_of(handle)?.bytes();
        let private = key.private().ok().filter(|_| selection.private());
        let kind = if private.is_some() { "Private" } else { "Public" };
        // Sized once: growing would leave a copy behind that is never wiped.
        let room = 4 * (key.public.len() + private.map_or(0, <[u8]>::len)) + 256;
        let mut text = Zeroizing::new(String::with_capacity(room));
        *text += &format!("{} {kind}-Key:", first_name::<K>());
        for (name, bytes) in [("\npriv:", private), ("\npub:", Some(&key.public))] {
            for (index, byte) in bytes.unwrap_or_default().iter().enumerate() {
                *text += if index == 0 { name } else { ":" };
                *text += if index % 15 == 0 { "\n    " } else { "" };
                write!(text, "{byte:02x}").expect("a string takes any text");
            }
        }
        *text += "\n";
        Ok(write(
            // SAFETY: OpenSSL passes a live core BIO.
            &unsafe { encoder.provider.bio(core_bio)? },
            text.as_bytes(),
        ))
    })
}

fn key_of<K>(handle: Option<&Handle<K>>) -> Result<&K> {
    Ok(present(handle.map_or(&None, |handle| &handle.key))?)
}

fn passphrase(ask: Option<Ask>, asker: *mut c_void) -> Result<Zeroizing<Vec<u8>>> {
    let (mut passphrase, mut length) = (Zeroizing::new(vec![0; 1024]), 0);
    if ask.is_none_or(|ask| {
        ask(passphrase.as_mut_ptr(), passphrase.len(), &mut length, ptr::null(), asker) != 1
    }) {
        return Err(Error::new(
            Reason::InvalidData,
            "no passphrase was given to encrypt the key with",
        ));
    }
    passphrase.truncate(length);
    Ok(passphrase)
}

fn encrypt(
    provider: &Context,
    der: &[u8],
    cipher: &CStr,
    passphrase: &[u8],
) -> Result<Owned<X509_SIG>> {
    const PBES2: c_int = -1;
    let failed = || Error::new(Reason::Failed, format!("cannot encrypt the key with {cipher:?}"));
    let library = provider.library.pointer();
    // SAFETY: each buffer has the length that is passed, and each object gets its own destructor.
    unsafe {
        let cipher = libcrypto::EVP_CIPHER_fetch(library, cipher.as_ptr(), ptr::null());
        let cipher = Owned::new(cipher, libcrypto::EVP_CIPHER_free).ok_or_else(failed)?;
        let info = libcrypto::d2i_PKCS8_PRIV_KEY_INFO(
            ptr::null_mut(),
            &mut der.as_ptr(),
            der.len() as c_long,
        );
        let info = Owned::new(info, libcrypto::PKCS8_PRIV_KEY_INFO_free).ok_or_else(failed)?;
        let (text, length) = (passphrase.as_ptr(), passphrase.len() as c_int);
        let encrypted = libcrypto::PKCS8_encrypt_ex(
            PBES2,
            cipher.get(),
            text,
            length,
            ptr::null_mut(),
            0,
            0,
            info.get(),
            library,
            ptr::null(),
        );
        Owned::new(encrypted, libcrypto::X509_SIG_free).ok_or_else(failed)
    }
}

fn write(bio: &Owned<BIO>, bytes: &[u8]) -> bool {
    let length = bytes.len() as c_int;
    // SAFETY: the bytes have the length that is passed.
    unsafe { libcrypto::BIO_write(bio.get(), bytes.as_ptr().cast(), length) == length }
}
