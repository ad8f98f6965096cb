//! The `liboqs` provider: ML-KEM-768, X25519MLKEM768, ML-DSA-65 and Falcon-512 for OpenSSL 3.5.

mod count;
mod falcon;
mod falcon_basis;
mod ml_dsa;
mod ml_kem;
mod oqs;
mod stack;

use ossl_glue::{Core, Error, Offer, Reason, Result};

use crate::count::Counted;
use crate::falcon::Falcon;
use crate::ml_dsa::MlDsa;
use crate::ml_kem::{Hybrid, MlKem};

const PROPERTIES: &str = "provider=liboqs";

struct Algorithm {
    name: &'static str,
    counted: Counted,
    add: fn(&mut Offer) -> &mut Offer,
}

static ALGORITHMS: [Algorithm; 4] = [
    Algorithm {
        name: "ML-KEM-768",
        counted: Counted::MlKem,
        add: |offer| offer.key_manager::<MlKem>(PROPERTIES).kem::<MlKem>(PROPERTIES),
    },
    Algorithm {
        name: "X25519MLKEM768",
        counted: Counted::MlKem,
        add: |offer| offer.key_manager::<Hybrid>(PROPERTIES).kem::<Hybrid>(PROPERTIES),
    },
    Algorithm {
        name: "ML-DSA-65",
        counted: Counted::MlDsa,
        add: |offer| {
            offer
                .key_manager::<MlDsa>(PROPERTIES)
                .signature::<MlDsa>(PROPERTIES)
                .tls_scheme(ml_dsa::TLS_SCHEME)
        },
    },
    Algorithm {
        name: "falcon512",
        counted: Counted::Falcon,
        add: |offer| {
            offer.key_manager::<Falcon>(PROPERTIES).signature::<Falcon>(PROPERTIES);
            offer.key_files::<Falcon>(PROPERTIES).tls_scheme(falcon::TLS_SCHEME)
        },
    },
];

ossl_glue::provider!(set_up);

fn set_up(core: &Core) -> Result<Offer> {
    let served = choose(core.setting(c"algorithms")?.as_deref())?;
    count::start(|counted| served.iter().any(|algorithm| algorithm.counted == counted))?;
    let build_info = oqs::start();
    let mut offer = Offer::new("tlslab liboqs provider", env!("CARGO_PKG_VERSION"), &build_info);
    for algorithm in served {
        (algorithm.add)(&mut offer);
    }
    Ok(offer)
}

/// The algorithms that the setting lists, or all of them without it.
fn choose(setting: Option<&str>) -> Result<Vec<&'static Algorithm>> {
    let Some(setting) = setting else {
        return Ok(ALGORITHMS.iter().collect());
    };
    let names: Vec<_> = setting.split([',', ':']).map(str::trim).collect();
    let is = |algorithm: &Algorithm, name: &str| algorithm.name.eq_ignore_ascii_case(name);
    if let Some(unknown) = names.iter().find(|name| !ALGORITHMS.iter().any(|known| is(known, name)))
    {
        let known = ALGORITHMS.each_ref().map(|algorithm| algorithm.name).join(", ");
        let message =
            format!("liboqs has no algorithm {unknown:?}. In `algorithms`, list some of {known}.");
        return Err(Error::new(Reason::NotSupported, message));
    }
    Ok(ALGORITHMS.iter().filter(|algorithm| names.iter().any(|name| is(algorithm, name))).collect())
}
