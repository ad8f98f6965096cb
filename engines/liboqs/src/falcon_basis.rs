//! Checks of Falcon-512 keys, which liboqs lacks.
//!
//! Its signer retries until a signature is short enough, so with a damaged basis it need never
//! return. The conditions are those of key generation (Falcon specification 1.2, algorithm 5), the
//! encodings those of section 3.11, and polynomials are modulo x^512 + 1.

use std::f64::consts::PI;

use ossl_glue::{Error, Reason, Result};
use zeroize::Zeroizing;

const N: usize = 512;
const Q: i64 = 12289;
const PUBLIC_HEADER: u8 = 0x09;
const PRIVATE_HEADER: u8 = 0x59;
/// The limit on the squared Gram-Schmidt norm, 1.17² q, rounded up past any error of ours.
const MAX_SQUARED_NORM: f64 = 16823.0;

type Polynomial = Zeroizing<Vec<i64>>;

/// `public` has the right length.
pub fn check_public(public: &[u8]) -> Result<()> {
    let valid = public[0] == PUBLIC_HEADER && unpack(&public[1..], 14).all(|value| value < Q);
    valid
        .then_some(())
        .ok_or_else(|| Error::new(Reason::InvalidKey, "the Falcon-512 public key is damaged"))
}

/// Both keys have the right length.
pub fn check_pair(private: &[u8], public: &[u8]) -> Result<()> {
    check_public(public)?;
    let h = collect(unpack(&public[1..], 14));
    let (f, rest) = private[1..].split_at(N * 6 / 8);
    let (g, big_f) = rest.split_at(N * 6 / 8);
    let (f, g, big_f) = (signed(f, 6), signed(g, 6), signed(big_f, 8));
    // h = g / f = G / F modulo q.
    let times_h = |factor| {
        collect(multiply(&h, factor).iter().map(|value| (value + Q / 2).rem_euclid(Q) - Q / 2))
    };
    let big_g = times_h(&big_f);
    let mut determinant = multiply(&f, &big_g);
    determinant
        .iter_mut()
        .zip(multiply(&g, &big_f).iter())
        .for_each(|(value, other)| *value -= other);

    let valid = private[0] == PRIVATE_HEADER
        && times_h(&f) == g
        && determinant[0] == Q
        && determinant[1..].iter().all(|value| *value == 0)
        && big_g.iter().all(|value| value.abs() <= i8::MAX.into())
        && squared_norm(&f, &g) < MAX_SQUARED_NORM;
    let message = "the Falcon-512 private key is damaged, or is not that of its public key";
    valid.then_some(()).ok_or_else(|| Error::new(Reason::InvalidKey, message))
}

/// The larger squared length of the two orthogonalised basis vectors.
fn squared_norm(f: &[i64], g: &[i64]) -> f64 {
    let turns: Vec<_> = (0..2 * N).map(|step| (PI * step as f64 / N as f64).sin_cos()).collect();
    let power_at = |polynomial: &[i64], root: usize| {
        let (sin, cos) = polynomial.iter().enumerate().fold((0.0, 0.0), |sum, (degree, &value)| {
            let turn = turns[degree * root % (2 * N)];
            (sum.0 + value as f64 * turn.0, sum.1 + value as f64 * turn.1)
        });
        sin * sin + cos * cos
    };
    let first = f.iter().chain(g).map(|value| value * value).sum::<i64>() as f64;
    let second: f64 =
        (1..2 * N).step_by(2).map(|root| 1.0 / (power_at(f, root) + power_at(g, root))).sum();
    first.max(second * (Q * Q) as f64 / N as f64)
}

fn multiply(a: &[i64], b: &[i64]) -> Polynomial {
    let mut product = Zeroizing::new(vec![0; 2 * N]);
    for (degree, factor) in a.iter().enumerate() {
        product[degree..].iter_mut().zip(b).for_each(|(sum, value)| *sum += factor * value);
    }
    collect((0..N).map(|degree| product[degree] - product[N + degree]))
}

fn signed(bytes: &[u8], bits: usize) -> Polynomial {
    collect(unpack(bytes, bits).map(|value| value << (64 - bits) >> (64 - bits)))
}

/// N values of `bits` bits each, the most significant first.
fn unpack(bytes: &[u8], bits: usize) -> impl Iterator<Item = i64> {
    (0..N).map(move |index| {
        let start = index * bits;
        let byte = |offset| i64::from(bytes.get(start / 8 + offset).copied().unwrap_or(0));
        let window = (byte(0) << 16) | (byte(1) << 8) | byte(2);
        (window >> (24 - start % 8 - bits)) & ((1 << bits) - 1)
    })
}

/// The iterators here know their length, so no vector grows and leaves an unwiped copy.
fn collect(values: impl Iterator<Item = i64>) -> Polynomial {
    Zeroizing::new(values.collect())
}
