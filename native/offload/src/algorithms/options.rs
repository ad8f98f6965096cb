//! The options of a signature, kept as given: we read those that we know, and whatever else is
//! asked for goes to another provider with all of them.

use std::ffi::{CStr, CString};

use ossl_glue::evp::{Pkey, discarding_errors};
use ossl_glue::{Input, ParamList, Requests, Result};

use crate::cpu;
use crate::operation::Digest;

#[derive(Clone)]
pub struct Options {
    /// The input is a digest already.
    raw: bool,
    /// The digest that was named for a message.
    digest: Option<CString>,
    pub given: ParamList,
}

/// A digest, with its function if that was named.
pub type Hashed = (Option<Digest>, Vec<u8>);

impl Options {
    pub fn new(input: Input) -> Self {
        let (raw, digest) = match input {
            Input::Raw => (true, None),
            Input::Message { digest } => (false, digest.map(CString::from)),
        };
        Self { raw, digest, given: ParamList::default() }
    }

    /// For a scheme that signs the message itself, whichever call brings it.
    pub fn for_messages() -> Self {
        Self::new(Input::Message { digest: None })
    }

    pub fn has_only(&self, known: &[&CStr]) -> bool {
        self.given.names().all(|name| known.contains(&name))
    }

    pub fn digest_named(&self, option: &CStr) -> Option<Digest> {
        Digest::named(self.given.text(option)?)
    }

    /// What RSA or ECDSA is to sign, or `None` for a function that we lack or a wrong length.
    pub fn hashed(&self, input: &[u8]) -> Result<Option<Hashed>> {
        let named = self.given.has(c"digest");
        if self.raw {
            let digest =
                self.digest_named(c"digest").filter(|digest| digest.bytes() == input.len());
            return Ok((digest.is_some() || !named).then(|| (digest, input.to_vec())));
        }
        let name = self.digest.as_ref().map_or(Ok("SHA256"), |name| name.to_str());
        let digest = name.ok().and_then(Digest::named).filter(|_| !named);
        digest.map(|digest| Ok((Some(digest), cpu::hash(digest, &[input])?))).transpose()
    }

    pub fn sign(
        &self,
        key: &Pkey,
        query: &CStr,
        input: &[u8],
        signature: &mut [u8],
    ) -> Result<usize> {
        if self.raw {
            let mut signer = key.raw_signer(query)?;
            signer.configure(&self.given.params())?;
            return signer.sign(input, signature);
        }
        let mut signer = key.signer(query, self.digest.as_deref(), &[])?;
        signer.configure(&self.given.params())?;
        signer.sign(input, signature)
    }

    pub fn verify(&self, key: &Pkey, query: &CStr, input: &[u8], signature: &[u8]) -> Result<bool> {
        if self.raw {
            let mut verifier = key.raw_verifier(query)?;
            verifier.configure(&self.given.params())?;
            return Ok(verifier.verify(input, signature));
        }
        let mut verifier = key.verifier(query, self.digest.as_deref(), &[])?;
        verifier.configure(&self.given.params())?;
        verifier.verify(input, signature)
    }

    pub fn describe(&self, key: &Pkey, query: &CStr, requests: &mut Requests) -> Result<()> {
        if self.raw {
            let mut verifier = key.raw_verifier(query)?;
            verifier.configure(&self.given.params())?;
            return verifier.describe(requests);
        }
        // Some providers make no signer of a key reference, which has no private key.
        let mut signer = match discarding_errors(|| key.signer(query, self.digest.as_deref(), &[]))
        {
            Ok(signer) => signer,
            Err(_) => key.verifier(query, self.digest.as_deref(), &[])?,
        };
        signer.configure(&self.given.params())?;
        signer.describe(requests)
    }
}
