//! Times the provider's operations against the same calls made straight to liboqs.
//!
//! `liboqs-overhead OPENSSL_CONF ROUNDS` prints a line for each operation and round: the name, then
//! the CPU nanoseconds of one direct call and of one through the provider, separated by tabs. The
//! two alternate in short batches, and take turns to go first.

use std::error::Error;
use std::ffi::CStr;
use std::path::Path;
use std::process::ExitCode;
use std::ptr::null;

use oqs_sys::common::OQS_STATUS;
use oqs_sys::{kem, sig};
use ossl_glue::Param;
use ossl_glue::evp::{Library, take_errors};

const OURS: &CStr = c"provider=liboqs";
/// As long as what a TLS 1.3 server signs under SHA-256.
const MESSAGE: [u8; 130] = [0x20; 130];

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprint!("{error}\n{}", take_errors());
            ExitCode::FAILURE
        }
    }
}

fn run() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [config, rounds] = &arguments[..] else {
        return Err("usage: liboqs-overhead OPENSSL_CONF ROUNDS".into());
    };
    let (library, rounds) = (Library::new()?, rounds.parse()?);
    library.load_config(Path::new(config))?;
    ml_kem(&library, rounds)?;
    signatures(&library, rounds, c"ML-DSA-65", c"ML-DSA-65")?;
    signatures(&library, rounds, c"falcon512", c"Falcon-512")
}

fn ml_kem(library: &Library, rounds: usize) -> Outcome {
    let key = library.generate(c"ML-KEM-768", OURS, &[])?;
    let (public, private) = (key.octets(c"pub")?, key.octets(c"priv")?);
    let (mut ciphertext, mut secret) = ([0; 1088], [0; 32]);
    let (mut direct_ciphertext, mut direct_secret) = (ciphertext, secret);
    let mut direct = || {
        // SAFETY: the buffers and the key have ML-KEM-768's lengths.
        check(unsafe {
            kem::OQS_KEM_ml_kem_768_encaps(
                direct_ciphertext.as_mut_ptr(),
                direct_secret.as_mut_ptr(),
                public.as_ptr(),
            )
        })
    };

    let mut operation = key.encapsulation(OURS, &[])?;
    compare("ML-KEM-768 encapsulate", rounds, 100, &mut direct, || {
        Ok(operation.encapsulate(&mut ciphertext, &mut secret).map(drop)?)
    })?;
    compare("ML-KEM-768 encapsulate, with set-up", rounds, 100, &mut direct, || {
        let share = library.import(c"ML-KEM-768", OURS, &[Param::octets(c"pub", &public)])?;
        Ok(share.encapsulation(OURS, &[])?.encapsulate(&mut ciphertext, &mut secret).map(drop)?)
    })?;

    let mut operation = key.decapsulation(OURS)?;
    compare(
        "ML-KEM-768 decapsulate",
        rounds,
        100,
        || {
            // SAFETY: as above.
            check(unsafe {
                kem::OQS_KEM_ml_kem_768_decaps(
                    direct_secret.as_mut_ptr(),
                    ciphertext.as_ptr(),
                    private.as_ptr(),
                )
            })
        },
        || Ok(operation.decapsulate(&ciphertext, &mut secret).map(drop)?),
    )
}

fn signatures(library: &Library, rounds: usize, algorithm: &CStr, oqs_name: &CStr) -> Outcome {
    let name = oqs_name.to_str()?;
    let key = library.generate(algorithm, OURS, &[])?;
    let (public, private) = (key.octets(c"pub")?, key.octets(c"priv")?);
    let scheme =
        // SAFETY: a terminated string. The object is kept until the process ends.
        unsafe { sig::OQS_SIG_new(oqs_name.as_ptr()).as_ref() }.ok_or("liboqs lacks the scheme")?;
    let mut signature = vec![0; key.max_output_bytes()];
    let (mut direct_signature, mut length) = (signature.clone(), 0);
    let mut direct = || {
        // SAFETY: the signature has room for the longest, and the key is the scheme's.
        check(unsafe {
            sig::OQS_SIG_sign_with_ctx_str(
                scheme,
                direct_signature.as_mut_ptr(),
                &mut length,
                MESSAGE.as_ptr(),
                MESSAGE.len(),
                null(),
                0,
                private.as_ptr(),
            )
        })
    };

    let mut signer = key.signer(OURS, None, &[])?;
    compare(&format!("{name} sign"), rounds, 40, &mut direct, || {
        Ok(signer.sign(&MESSAGE, &mut signature).map(drop)?)
    })?;
    compare(&format!("{name} sign, with set-up"), rounds, 40, &mut direct, || {
        Ok(key.signer(OURS, None, &[])?.sign(&MESSAGE, &mut signature).map(drop)?)
    })?;

    let (signature, mut verifier) = (&direct_signature[..length], key.verifier(OURS, None, &[])?);
    compare(
        &format!("{name} verify"),
        rounds,
        40,
        || {
            // SAFETY: each buffer goes with its length, and the key is the scheme's.
            check(unsafe {
                sig::OQS_SIG_verify(
                    scheme,
                    MESSAGE.as_ptr(),
                    MESSAGE.len(),
                    signature.as_ptr(),
                    length,
                    public.as_ptr(),
                )
            })
        },
        || {
            verifier
                .verify(&MESSAGE, signature)?
                .then_some(())
                .ok_or("a good signature was refused".into())
        },
    )
}

fn compare(
    name: &str,
    rounds: usize,
    batch: u32,
    mut direct: impl FnMut() -> Outcome,
    mut provider: impl FnMut() -> Outcome,
) -> Outcome {
    let sides: [&mut dyn FnMut() -> Outcome; 2] = [&mut direct, &mut provider];
    for round in 0..rounds {
        let mut each_ns = [0.0; 2];
        for side in [round % 2, 1 - round % 2] {
            let start_ns = cpu_ns();
            (0..batch).try_for_each(|_| sides[side]())?;
            each_ns[side] = (cpu_ns() - start_ns) as f64 / f64::from(batch);
        }
        println!("{name}\t{:.1}\t{:.1}", each_ns[0], each_ns[1]);
    }
    Ok(())
}

fn cpu_ns() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: a clock that Linux always has, and room for its value.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn check(status: OQS_STATUS) -> Outcome {
    matches!(status, OQS_STATUS::OQS_SUCCESS).then_some(()).ok_or_else(|| "liboqs failed".into())
}
