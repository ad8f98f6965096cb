//! `keyserver load`: a cheap client that keeps a key server's queue full.

use std::time::{Duration, Instant};

use keyless::client::{Client, Outcomes, Target};
use keyless::public_key::{KeyType, PublicKey};
use keyless::scheme::{Hash, Scheme};
use ring::digest::{SHA256, digest};
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use support::cli::print;

use crate::options::Load;

const TIMEOUT: Duration = Duration::from_secs(30);
const VERIFY_EVERY: u64 = 64;
/// As long as what a TLS 1.3 server signs when its cipher suite has SHA-256.
const MESSAGE_BYTES: usize = 130;
const P256_POINT_BYTES: usize = 65;

pub fn run(options: &Load) -> Result<(), String> {
    let key = PublicKey::of_certificate_file(&options.sign_for)?;
    let target = Target::new(&options.server, &options.server_name, &options.identity, TIMEOUT)?;
    let address = target.address;
    if !address.ip().is_loopback() && !options.allow_remote {
        return Err(format!(
            "{address} is not on loopback. If that key server is yours, add --allow-remote."
        ));
    }
    let (scheme, verifier) = scheme_for(&key);
    let mut score = Score {
        verifier: verifier.map(|verifier| UnparsedPublicKey::new(verifier, key.bits.as_slice())),
        ..Score::default()
    };
    let (mut client, id) = (Client::new(target, options.connections), key.id());

    // The clock runs until the last answer, so no work is counted that fell outside it.
    let (began, mut sent) = (Instant::now(), 0);
    loop {
        let sending = sent == 0 || began.elapsed() < Duration::from_millis(options.duration_ms);
        while sending && sent - score.signed < options.depth {
            let message = message(sent);
            let hashed = digest(&SHA256, &message);
            let input = scheme.hash().map_or(&message[..], |_| hashed.as_ref());
            let request = scheme.request(&id, input).ok_or("the scheme has no opcode")?;
            client.submit(&request, sent, &mut score);
            sent += 1;
        }
        if let Some(why) = &score.failure {
            return Err(format!("a request to {address} failed: {why}"));
        }
        if score.signed == sent {
            break;
        }
        client.turn(None, &mut score);
    }
    let (seconds, signed) = (began.elapsed().as_secs_f64(), score.signed as f64);
    print(&format!(
        r#"{{"signatures": {signed}, "verified": {}, "seconds": {seconds:.6}, "signatures_per_s": {:.1}, "mean_wait_us": {:.1}}}"#,
        score.verified,
        signed / seconds,
        score.waited.as_secs_f64() * 1e6 / signed,
    ))
}

fn scheme_for(key: &PublicKey) -> (Scheme, Option<&'static dyn VerificationAlgorithm>) {
    match key.key_type {
        KeyType::Rsa => (Scheme::RsaPss(Hash::Sha256), Some(&signature::RSA_PSS_2048_8192_SHA256)),
        KeyType::Ecdsa if key.bits.len() == P256_POINT_BYTES => {
            (Scheme::Ecdsa(Hash::Sha256), Some(&signature::ECDSA_P256_SHA256_ASN1))
        }
        KeyType::Ecdsa => (Scheme::Ecdsa(Hash::Sha256), None),
        KeyType::Ed25519 => (Scheme::Ed25519, Some(&signature::ED25519)),
        KeyType::MlDsa65 => (Scheme::MlDsa65, None),
        KeyType::Falcon512 => (Scheme::Falcon512, None),
    }
}

fn message(number: u64) -> [u8; MESSAGE_BYTES] {
    let mut message = [b' '; MESSAGE_BYTES];
    message[..8].copy_from_slice(&number.to_be_bytes());
    message
}

#[derive(Default)]
struct Score<'a> {
    verifier: Option<UnparsedPublicKey<&'a [u8]>>,
    signed: u64,
    verified: u64,
    waited: Duration,
    failure: Option<String>,
}

impl Outcomes<u64> for Score<'_> {
    fn answered(&mut self, number: u64, signature: &[u8], waited: Duration) {
        self.signed += 1;
        self.waited += waited;
        if let (Some(verifier), 0) = (&self.verifier, number % VERIFY_EVERY) {
            match verifier.verify(&message(number), signature) {
                Ok(()) => self.verified += 1,
                Err(_) => self.failed(number, "its signature is wrong"),
            }
        }
    }

    fn failed(&mut self, _: u64, why: &str) {
        self.failure.get_or_insert_with(|| why.to_owned());
    }
}
