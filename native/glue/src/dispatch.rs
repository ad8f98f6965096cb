//! What all dispatch tables share.
//!
//! Callbacks spell their pointer arguments as references, boxes and the wrappers here, with the
//! lifetimes and ownership that provider(7) and its sub-pages promise.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::{ptr, slice};

use crate::error::{Error, Reason, Result, guard};

/// `OSSL_DISPATCH`.
#[repr(C)]
pub struct Dispatch {
    pub(crate) id: c_int,
    pub(crate) function: *const (),
}

/// `OSSL_OP_*`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Digest = 1,
    KeyManager = 10,
    KeyExchange = 11,
    Signature = 12,
    Kem = 14,
    Encoder = 20,
    Decoder = 21,
}

/// A terminated dispatch table, from the function numbers of `core_dispatch.h`.
macro_rules! dispatch {
    ($($id:literal => $function:expr),* $(,)?) => {
        vec![
            $($crate::dispatch::Dispatch { id: $id, function: $function as *const () },)*
            $crate::dispatch::Dispatch { id: 0, function: std::ptr::null() },
        ]
    };
}
pub(crate) use dispatch;

/// Frees an object that a callback handed to OpenSSL as a box.
pub(crate) extern "C" fn free<T>(object: Option<Box<T>>) {
    guard(|| {
        drop(object);
        Ok(())
    });
}

pub(crate) extern "C" fn duplicate<T: Clone>(object: &T) -> Option<Box<T>> {
    guard(|| Ok(Box::new(object.clone())))
}

/// A string argument, which may be null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> Text<'a> {
    pub fn get(self) -> Option<&'a CStr> {
        // SAFETY: only C makes a `Text`, from a terminated string that outlives the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

/// # Safety
/// `data` is null or points to `length` bytes that outlive `'a`.
pub(crate) unsafe fn input<'a>(data: *const u8, length: usize) -> &'a [u8] {
    if data.is_null() {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(data, length) }
    }
}

/// The first `needed` bytes of a caller's buffer.
///
/// # Safety
/// `data` is null or points to `room` writable bytes that outlive `'a`.
pub(crate) unsafe fn output<'a>(data: *mut u8, room: usize, needed: usize) -> Result<&'a mut [u8]> {
    let room = if data.is_null() { 0 } else { room };
    if data.is_null() || room < needed {
        let message = format!("the result needs {needed} bytes and the buffer has {room}");
        return Err(Error::new(Reason::BufferTooSmall, message));
    }
    // SAFETY: the caller's promise, and `needed` is within `room`.
    Ok(unsafe { slice::from_raw_parts_mut(data, needed) })
}

pub(crate) fn optional(text: Option<&CStr>) -> *const c_char {
    text.map_or(ptr::null(), CStr::as_ptr)
}
