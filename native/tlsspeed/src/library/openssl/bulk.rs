//! Digests and ciphers. EVP hands these to an ENGINE that has them, whichever provider was fetched.

use std::ffi::c_int;
use std::ptr::{self, null_mut};

use ossl_glue::libcrypto::{self, EVP_CIPHER_CTX};

use super::errors::{check, own};
use super::{OpenSsl, engine_module, lacks, provider_module};
use crate::library::{CIPHER_KEY, Call, GCM_TAG_BYTES, IV, zeroed};
use crate::problem::Result;
use crate::task::{Cipher, Hash};

pub fn hasher(library: OpenSsl, hash: Hash) -> Result<Call> {
    let name = match hash {
        Hash::Sha256 => c"SHA2-256",
        Hash::Sha512 => c"SHA2-512",
        Hash::Sha3_256 => c"SHA3-256",
    };
    // SAFETY: the strings are live, the digest is new, and the getter gives a functional reference.
    let (digest, module) = unsafe {
        let digest = libcrypto::EVP_MD_fetch(null_mut(), name.as_ptr(), library.properties());
        let digest = own(digest, libcrypto::EVP_MD_free, "").map_err(|_| lacks(name))?;
        let engine = libcrypto::ENGINE_get_digest_engine(libcrypto::EVP_MD_get_type(digest.get()));
        let provider = provider_module(libcrypto::EVP_MD_get0_provider(digest.get()));
        (digest, engine_module(engine).unwrap_or(provider))
    };
    let hash = Call::new(move |input, output| {
        let (out, mut length) =
            (zeroed(output, libcrypto::EVP_MAX_MD_SIZE as usize).as_mut_ptr(), 0);
        // SAFETY: the input has its length, and `out` has room for any digest.
        let status = unsafe {
            libcrypto::EVP_Digest(
                input.as_ptr(),
                input.len(),
                out,
                &mut length,
                digest.get(),
                null_mut(),
            )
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
        Cipher::ChaCha20Poly1305 => c"ChaCha20-Poly1305",
        Cipher::Aes128Xts => c"AES-128-XTS",
    };
    // SAFETY: the objects are new, and the context takes a reference to the cipher. None of these
    // ciphers has a longer key or IV than those given.
    let (context, module) = unsafe {
        let fetched = libcrypto::EVP_CIPHER_fetch(null_mut(), name.as_ptr(), library.properties());
        let fetched = own(fetched, libcrypto::EVP_CIPHER_free, "").map_err(|_| lacks(name))?;
        let context =
            own(libcrypto::EVP_CIPHER_CTX_new(), libcrypto::EVP_CIPHER_CTX_free, "allocate")?;
        let (key, iv) = (CIPHER_KEY.as_ptr(), IV.as_ptr());
        check(
            libcrypto::EVP_EncryptInit_ex(context.get(), fetched.get(), null_mut(), key, iv),
            "set the key",
        )?;
        let engine =
            libcrypto::ENGINE_get_cipher_engine(libcrypto::EVP_CIPHER_get_nid(fetched.get()));
        let provider = provider_module(libcrypto::EVP_CIPHER_get0_provider(fetched.get()));
        (context, engine_module(engine).unwrap_or(provider))
    };
    // SAFETY: the context has this cipher and a key.
    let encrypt = Call::new(move |_, buffer| unsafe {
        match cipher {
            Cipher::Aes128Xts => update(context.get(), buffer),
            Cipher::Aes128Gcm | Cipher::Aes256Gcm | Cipher::ChaCha20Poly1305 => {
                seal(context.get(), buffer)
            }
        }
    });
    Ok(encrypt.by(module))
}

/// One GCM message, as a TLS record is: the key stays, and the IV is set anew.
///
/// # Safety
/// `context` encrypts with GCM and has a key.
unsafe fn seal(context: *mut EVP_CIPHER_CTX, buffer: &mut Vec<u8>) -> Result<()> {
    let (mut tag, mut written) = ([0; GCM_TAG_BYTES], 0);
    // SAFETY: by the contract. GCM's last step writes nothing, and `tag` has the room stated.
    unsafe {
        check(
            libcrypto::EVP_EncryptInit_ex(
                context,
                null_mut(),
                null_mut(),
                ptr::null(),
                IV.as_ptr(),
            ),
            "set the IV",
        )?;
        update(context, buffer)?;
        check(libcrypto::EVP_EncryptFinal_ex(context, tag.as_mut_ptr(), &mut written), "encrypt")?;
        let length = tag.len() as c_int;
        check(
            libcrypto::EVP_CIPHER_CTX_ctrl(
                context,
                libcrypto::EVP_CTRL_GCM_GET_TAG,
                length,
                tag.as_mut_ptr().cast(),
            ),
            "get the tag",
        )?;
    }
    buffer.extend_from_slice(&tag);
    Ok(())
}

/// # Safety
/// `context` encrypts with a cipher that neither pads nor holds bytes back.
unsafe fn update(context: *mut EVP_CIPHER_CTX, buffer: &mut [u8]) -> Result<()> {
    let (data, length, mut written) = (buffer.as_mut_ptr(), buffer.len() as c_int, 0);
    // SAFETY: by the contract it writes `length` bytes, and EVP allows exact overlap.
    let status = unsafe { libcrypto::EVP_EncryptUpdate(context, data, &mut written, data, length) };
    check(status, "encrypt")
}
