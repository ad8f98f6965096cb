//! ECDSA on P-256 in two steps: r and k⁻¹ ahead of time, and s when the digest comes.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use crypto_bigint::modular::constant_mod::{Residue, ResidueParams};
use crypto_bigint::{Encoding, U256, impl_modulus};
use ossl_glue::{Error, Reason, Result, Secret};
use zeroize::Zeroizing;

use crate::cpu;

impl_modulus!(Order, U256, "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551");
type Scalar = Residue<Order, { U256::LIMBS }>;

/// Whether 32 big-endian bytes are from 1 to n − 1.
pub fn is_scalar(bytes: &[u8]) -> bool {
    let number = Zeroizing::new(U256::from_be_slice(bytes));
    *number != U256::ZERO && *number < Order::MODULUS
}

/// r and k⁻¹.
pub fn nonce(k: &[u8]) -> Result<Secret> {
    let r = scalar(&base_multiple(k)?[1..]);
    let inverse = Zeroizing::new(scalar(k).invert().0);
    Ok([&bytes(&r)[..], &bytes(&inverse)[..]].concat().into())
}

/// The DER of (r, k⁻¹(e + rd)), unless either is zero.
pub fn signature(private: &[u8], nonce: &[u8], digest: &[u8]) -> Option<Vec<u8>> {
    let (mut e, used) = ([0; 32], digest.len().min(32));
    e[32 - used..].copy_from_slice(&digest[..used]);
    let (r, inverse) = (scalar(&nonce[..32]), scalar(&nonce[32..]));
    let sum = Zeroizing::new(*scalar(&e) + *r * *scalar(private));
    let integers = [integer(&*bytes(&r))?, integer(&*bytes(&(*inverse * *sum)))?].concat();
    Some([&[0x30, integers.len() as u8], &integers[..]].concat())
}

fn scalar(bytes: &[u8]) -> Zeroizing<Scalar> {
    Zeroizing::new(Scalar::new(&Zeroizing::new(U256::from_be_slice(bytes))))
}

fn bytes(scalar: &Scalar) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(scalar.retrieve().to_be_bytes())
}

fn integer(number: &[u8]) -> Option<Vec<u8>> {
    let digits = &number[number.iter().position(|byte| *byte != 0)?..];
    let sign: &[u8] = if digits[0] >= 0x80 { &[0] } else { &[] };
    Some([&[0x02, (sign.len() + digits.len()) as u8], sign, digits].concat())
}

type Object = *mut c_void;

#[rustfmt::skip]
#[link(name = "crypto")]
unsafe extern "C" {
    fn EC_GROUP_new_by_curve_name_ex(library: Object, query: *const c_char, curve: c_int) -> Object;
    fn EC_POINT_new(group: Object) -> Object;
    fn EC_POINT_mul(group: Object, product: Object, of_base: Object, point: Object, of_point: Object, scratch: Object) -> c_int;
    fn EC_POINT_point2oct(group: Object, point: Object, form: c_int, output: *mut u8, room: usize, scratch: Object) -> usize;
    fn EC_POINT_clear_free(point: Object);
    fn BN_bin2bn(bytes: *const u8, length: c_int, reuse: Object) -> Object;
    fn BN_clear_free(number: Object);
}

struct Group(Object);

// SAFETY: openssl-threads(7): a group that nobody changes may be shared.
unsafe impl Send for Group {}
// SAFETY: as above.
unsafe impl Sync for Group {}

/// kG, compressed. EVP has no call for a bare multiple.
fn base_multiple(k: &[u8]) -> Result<[u8; 33]> {
    const PRIME256V1: c_int = 415;
    const COMPRESSED: c_int = 2;
    static GROUP: OnceLock<Group> = OnceLock::new();
    let failed = || Error::new(Reason::Failed, "OpenSSL could not multiply on P-256");
    let &Group(group) = cpu::once(&GROUP, || {
        // SAFETY: a library that is never freed, and neither is the group.
        let group =
            unsafe { EC_GROUP_new_by_curve_name_ex(cpu::library()?.pointer(), null(), PRIME256V1) };
        (!group.is_null()).then_some(Group(group)).ok_or_else(failed)
    })?;
    let (mut output, none) = ([0; 33], null_mut());
    // SAFETY: each buffer has the length that is passed, and both objects are freed here.
    let done = unsafe {
        let (point, k) = (EC_POINT_new(group), BN_bin2bn(k.as_ptr(), k.len() as c_int, none));
        let done = !point.is_null()
            && !k.is_null()
            && EC_POINT_mul(group, point, k, none, none, none) == 1
            && EC_POINT_point2oct(
                group,
                point,
                COMPRESSED,
                output.as_mut_ptr(),
                output.len(),
                none,
            ) == output.len();
        BN_clear_free(k);
        EC_POINT_clear_free(point);
        done
    };
    done.then_some(output).ok_or_else(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hex(text: &str) -> [u8; 32] {
        U256::from_be_hex(text).to_be_bytes()
    }

    /// RFC 6979, A.2.5: "sample" with SHA-256.
    #[test]
    fn the_two_steps_give_the_published_signature() {
        let private = hex("C9AFA9D845BA75166B5C215767B1D6934E50C3DB36E89B127B8A622B120F6721");
        let k = hex("A6E3C57DD01ABE90086538398355DD4C3B17AA873382B0F24D6129493D8AAD60");
        let r = hex("EFD48B2AACB6A8FD1140DD9CD45E81D69D2C877B56AAF991C34D0EA84EAF3716");
        let s = hex("F7CB1C942D657C41D436C7A1B6E29F65F3E900DBB9AFF4064DC4AB2F843ACDA8");
        let digest = cpu::hash(crate::Digest::Sha256, &[b"sample"]).unwrap();
        let expected = [&[0x30, 70, 2, 33, 0], &r[..], &[2, 33, 0], &s].concat();
        assert_eq!(signature(&private, &nonce(&k).unwrap(), &digest), Some(expected));
    }

    #[test]
    fn zero_and_the_order_are_no_scalars_and_give_no_signature() {
        let order = Order::MODULUS.to_be_bytes();
        assert!(!is_scalar(&[0; 32]) && !is_scalar(&order));
        assert!(is_scalar(&Order::MODULUS.wrapping_sub(&U256::ONE).to_be_bytes()));
        assert_eq!(signature(&[1; 32], &[order, [1; 32]].concat(), &[1; 32]), None);
        assert_eq!(signature(&[1; 32], &[[1; 32], [0; 32]].concat(), &[1; 32]), None);
    }

    #[test]
    fn an_integer_loses_its_leading_zeros_and_stays_positive() {
        assert_eq!(integer(&[0, 0, 0x7f, 1]), Some(vec![2, 2, 0x7f, 1]));
        assert_eq!(integer(&[0, 0, 0x80, 1]), Some(vec![2, 3, 0, 0x80, 1]));
    }
}
