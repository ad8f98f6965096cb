//! Digests and ciphers. EVP hands these to an ENGINE that has them, whichever provider was fetched.

use std::ffi::c_int;
use std::ptr;

use super::ffi::{self, NULL, Object, Owned, check};
use super::{OpenSsl, engine_module, lacks, provider_module};
use crate::catalogue::{Cipher, Hash};
use crate::library::{CIPHER_KEY, Call, GCM_TAG_BYTES, IV, zeroed};
use crate::problem::Result;

const LARGEST_DIGEST_BYTES: usize = 64;
const CTRL_GET_TAG: c_int = 0x10;

pub fn hasher(library: OpenSsl, hash: Hash) -> Result<Call> {
    let name = match hash {
        Hash::Sha256 => c"SHA2-256",
        Hash::Sha512 => c"SHA2-512",
        Hash::Sha3 => c"SHA3-256",
    };
    // SAFETY: the strings are live, the digest is new, and the getter gives a functional reference.
    let (digest, module) = unsafe {
        let digest = ffi::EVP_MD_fetch(NULL, name.as_ptr(), library.properties());
        let digest = Owned::new(digest, ffi::EVP_MD_free, "").map_err(|_| lacks(name))?;
        let engine = ffi::ENGINE_get_digest_engine(ffi::EVP_MD_get_type(digest.get()));
        let provider = provider_module(ffi::EVP_MD_get0_provider(digest.get()));
        (digest, engine_module(engine).unwrap_or(provider))
    };
    let hash = Call::new(move |input, output| {
        let (out, mut length) = (zeroed(output, LARGEST_DIGEST_BYTES).as_mut_ptr(), 0);
        // SAFETY: the input has its length, and `out` has room for any digest.
        let status = unsafe {
            ffi::EVP_Digest(input.as_ptr(), input.len(), out, &mut length, digest.get(), NULL)
        };
        output.truncate(length as usize);
        check(status, "hash")
    });
    Ok(hash.by(module))
}

pub fn encrypter(library: OpenSsl, cipher: Cipher) -> Result<Call> {
    let name = match cipher {
        Cipher::Aes128Gcm => c"AES-128-GCM",
        Cipher::Aes256Gcm => c"AES-256-GCM",
        Cipher::Aes128Xts => c"AES-128-XTS",
    };
    // SAFETY: the objects are new, and the context takes a reference to the cipher. None of these
    // ciphers has a longer key or IV than those given.
    let (context, module) = unsafe {
        let fetched = ffi::EVP_CIPHER_fetch(NULL, name.as_ptr(), library.properties());
        let fetched = Owned::new(fetched, ffi::EVP_CIPHER_free, "").map_err(|_| lacks(name))?;
        let context = Owned::new(ffi::EVP_CIPHER_CTX_new(), ffi::EVP_CIPHER_CTX_free, "allocate")?;
        let (key, iv) = (CIPHER_KEY.as_ptr(), IV.as_ptr());
        check(ffi::EVP_EncryptInit_ex(context.get(), fetched.get(), NULL, key, iv), "set the key")?;
        let engine = ffi::ENGINE_get_cipher_engine(ffi::EVP_CIPHER_get_nid(fetched.get()));
        let provider = provider_module(ffi::EVP_CIPHER_get0_provider(fetched.get()));
        (context, engine_module(engine).unwrap_or(provider))
    };
    // SAFETY: the context has this cipher and a key.
    let encrypt = Call::new(move |_, buffer| unsafe {
        match cipher {
            Cipher::Aes128Xts => update(context.get(), buffer),
            _ => seal(context.get(), buffer),
        }
    });
    Ok(encrypt.by(module))
}

/// One GCM message, as a TLS record is: the key stays, and the IV is set anew.
///
/// # Safety
/// `context` encrypts with GCM and has a key.
unsafe fn seal(context: Object, buffer: &mut Vec<u8>) -> Result<()> {
    let (mut tag, mut written) = ([0; GCM_TAG_BYTES], 0);
    // SAFETY: by the contract. GCM's last step writes nothing, and `tag` has the room stated.
    unsafe {
        check(
            ffi::EVP_EncryptInit_ex(context, NULL, NULL, ptr::null(), IV.as_ptr()),
            "set the IV",
        )?;
        update(context, buffer)?;
        check(ffi::EVP_EncryptFinal_ex(context, tag.as_mut_ptr(), &mut written), "encrypt")?;
        let length = tag.len() as c_int;
        check(
            ffi::EVP_CIPHER_CTX_ctrl(context, CTRL_GET_TAG, length, tag.as_mut_ptr()),
            "get the tag",
        )?;
    }
    buffer.extend_from_slice(&tag);
    Ok(())
}

/// # Safety
/// `context` encrypts with a cipher that neither pads nor holds bytes back.
unsafe fn update(context: Object, buffer: &mut [u8]) -> Result<()> {
    let (data, length, mut written) = (buffer.as_mut_ptr(), buffer.len() as c_int, 0);
    // SAFETY: by the contract it writes `length` bytes, and EVP allows exact overlap.
    check(unsafe { ffi::EVP_EncryptUpdate(context, data, &mut written, data, length) }, "encrypt")
}
