//! Key shares whose secret costs the client almost nothing, and the server as much as any other.
//!
//! - X25519: the share is the base point, so the secret is the server's own share.
//! - ML-KEM-768 (FIPS 203): the encapsulation key has t = 0, which is the key of the secret vector
//!   s = 0. Decryption is then just the rounding of the ciphertext's second part, v.
//!
//! Anyone who sees such a connection can compute its keys.

use sha3::{Digest, Sha3_256, Sha3_512};
use support::algorithms::{Exchange, Group};

use crate::failure::{Cause, Failure};

const MLKEM_V_SIZE: usize = 128;
/// Of each part of a group.
const SECRET_SIZE: usize = 32;

/// One cheap key share of a group.
pub struct CheapKeyShare {
    group: Group,
    pub public: Vec<u8>,
    /// ML-KEM's H(ek), which every decapsulation needs.
    key_hash: [u8; 32],
}

impl CheapKeyShare {
    /// `rho` seeds the matrix that the server expands.
    pub fn new(group: Group, rho: [u8; 32]) -> Self {
        let (mut public, mut key_hash) = (Vec::new(), [0; 32]);
        for part in group.parts() {
            let mut key = vec![0; part.client_share_bytes()];
            match part {
                Exchange::X25519 => key[0] = 9,
                Exchange::MlKem768 => {
                    key[part.client_share_bytes() - rho.len()..].copy_from_slice(&rho);
                    key_hash = Sha3_256::digest(&key).into();
                }
            }
            public.extend(key);
        }
        Self { group, public, key_hash }
    }

    /// Writes the shared secret into `buffer` and returns the part used.
    pub fn secret<'a>(&self, reply: &[u8], buffer: &'a mut [u8; 64]) -> Result<&'a [u8], Failure> {
        for ((part, reply), secret) in
            split_reply(self.group, reply)?.zip(buffer.chunks_mut(SECRET_SIZE))
        {
            match part {
                Exchange::X25519 => secret.copy_from_slice(reply),
                Exchange::MlKem768 => {
                    let v = reply.last_chunk().expect("a ciphertext ends with v");
                    let hash = Sha3_512::new().chain_update(message(v)).chain_update(self.key_hash);
                    secret.copy_from_slice(&hash.finalize()[..SECRET_SIZE]);
                }
            }
        }
        Ok(&buffer[..SECRET_SIZE * self.group.parts().len()])
    }
}

/// Splits a server's key share among the parts of its group.
pub fn split_reply(
    group: Group,
    mut reply: &[u8],
) -> Result<impl Iterator<Item = (Exchange, &[u8])>, Failure> {
    let size = group.server_share_bytes();
    if reply.len() != size {
        return Err(Cause::Protocol
            .with(format!("The server's {group} share has {} bytes, not {size}.", reply.len())));
    }
    Ok(group.parts().iter().map(move |&part| {
        let own;
        (own, reply) = reply.split_at(part.server_share_bytes());
        (part, own)
    }))
}

/// Rounds each 4-bit coefficient of v to a bit: 1 where it is nearer to q/2 than to 0.
fn message(v: &[u8; MLKEM_V_SIZE]) -> [u8; 32] {
    std::array::from_fn(|index| {
        let word = u32::from_le_bytes(std::array::from_fn(|byte| v[4 * index + byte]));
        (0..8).fold(0, |bits, bit| {
            bits | (u8::from((5..=11).contains(&((word >> (4 * bit)) & 15))) << bit)
        })
    })
}
