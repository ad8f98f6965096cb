//! `OSSL_PARAM` arrays: building them, reading them and answering them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::{iter, ptr};

use zeroize::Zeroizing;

use crate::error::{Error, Reason, Result};
use crate::{dispatch, libcrypto};

pub(crate) const OSSL_PARAM_INTEGER: c_uint = 1;
pub(crate) const OSSL_PARAM_UNSIGNED_INTEGER: c_uint = 2;
pub(crate) const OSSL_PARAM_UTF8_STRING: c_uint = 4;
pub(crate) const OSSL_PARAM_OCTET_STRING: c_uint = 5;
const OSSL_PARAM_UTF8_PTR: c_uint = 6;

/// Bytes that are wiped when dropped.
pub type Secret = Zeroizing<Vec<u8>>;

/// `OSSL_CALLBACK`.
pub(crate) type Callback = extern "C" fn(*const Param, *mut c_void) -> c_int;

/// One `OSSL_PARAM`, borrowing its value. In a table of names, the value is a placeholder.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Param<'a> {
    key: *const c_char,
    data_type: c_uint,
    data: *mut c_void,
    data_size: usize,
    return_size: usize,
    value: PhantomData<&'a [u8]>,
}

/// Parameters that OpenSSL passed in. Unknown names are ignored, as provider(7) asks.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Params<'a>(pub(crate) *const Param<'a>);

/// Parameters that OpenSSL asks to have filled in. Setting one that was not asked for does nothing.
#[repr(transparent)]
pub struct Requests<'a>(pub(crate) *mut Param<'a>);

/// The parts of a key that a call is about: `OSSL_KEYMGMT_SELECT_*`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Selection(pub(crate) c_int);

impl Selection {
    pub const PUBLIC: Self = Self(2);
    pub const KEY_PAIR: Self = Self(3);

    pub fn private(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn public(self) -> bool {
        self.0 & 2 != 0
    }

    pub(crate) fn any_key(self) -> bool {
        self.private() || self.public()
    }
}

impl<'a> Param<'a> {
    /// The last entry of every table.
    pub const END: Self = Self::new(ptr::null(), 0, ptr::null(), 0);

    pub const fn octets(key: &'static CStr, value: &'a [u8]) -> Self {
        Self::new(key.as_ptr(), OSSL_PARAM_OCTET_STRING, value.as_ptr(), value.len())
    }

    pub const fn text(key: &'static CStr, value: &'a CStr) -> Self {
        Self::new(key.as_ptr(), OSSL_PARAM_UTF8_STRING, value.as_ptr().cast(), value.count_bytes())
    }

    pub const fn int(key: &'static CStr, value: &'a c_int) -> Self {
        Self::new(key.as_ptr(), OSSL_PARAM_INTEGER, ptr::from_ref(value).cast(), size_of::<c_int>())
    }

    /// An unsigned integer of any size, in the machine's byte order.
    pub const fn unsigned(key: &'static CStr, value: &'a [u8]) -> Self {
        Self::new(key.as_ptr(), OSSL_PARAM_UNSIGNED_INTEGER, value.as_ptr(), value.len())
    }

    pub(crate) const fn text_pointer(key: &'static CStr, place: *mut *const c_char) -> Self {
        Self::new(key.as_ptr(), OSSL_PARAM_UTF8_PTR, place.cast(), 0)
    }

    pub(crate) const fn new(
        key: *const c_char,
        data_type: c_uint,
        data: *const u8,
        data_size: usize,
    ) -> Self {
        let data = data.cast_mut().cast();
        Self { key, data_type, data, data_size, return_size: usize::MAX, value: PhantomData }
    }
}

impl<'a> Params<'a> {
    pub fn octets(self, key: &CStr) -> Result<Option<&'a [u8]>> {
        self.bytes(key, OSSL_PARAM_OCTET_STRING)
    }

    /// An unsigned integer of any size, in the machine's byte order.
    pub fn unsigned(self, key: &CStr) -> Result<Option<&'a [u8]>> {
        self.bytes(key, OSSL_PARAM_UNSIGNED_INTEGER)
    }

    pub fn text(self, key: &CStr) -> Result<Option<&'a str>> {
        let text = |bytes| std::str::from_utf8(bytes).map_err(|_| wrong_type(key));
        self.bytes(key, OSSL_PARAM_UTF8_STRING)?.map(text).transpose()
    }

    pub fn int(self, key: &CStr) -> Result<Option<c_int>> {
        let Some(param) = self.find(key) else {
            return Ok(None);
        };
        let mut value = 0;
        // SAFETY: `find` returns an entry of the caller's array.
        match unsafe { libcrypto::OSSL_PARAM_get_int(param.cast(), &mut value) } {
            1 => Ok(Some(value)),
            _ => Err(wrong_type(key)),
        }
    }

    pub(crate) fn new(list: &'a [Param<'a>]) -> Self {
        Self(table(list))
    }

    fn bytes(self, key: &CStr, data_type: c_uint) -> Result<Option<&'a [u8]>> {
        // SAFETY: `find` returns an entry of the caller's array, which lives for `'a`.
        match self.find(key).map(|param| unsafe { &*param }) {
            Some(param) if param.data_type != data_type => Err(wrong_type(key)),
            // SAFETY: a parameter of these types points to `data_size` bytes.
            Some(param) => Ok(Some(unsafe { dispatch::input(param.data.cast(), param.data_size) })),
            None => Ok(None),
        }
    }

    /// Each name, with the type and the bytes of its value.
    pub(crate) fn values(self) -> impl Iterator<Item = (&'a CStr, c_uint, &'a [u8])> {
        // SAFETY: each entry has a terminated name and points to `data_size` bytes, or else, being
        // of a pointer type, is left out.
        self.entries().filter_map(|param| unsafe {
            let Param { key, data_type, data, data_size, .. } = *param;
            (data_type <= OSSL_PARAM_OCTET_STRING)
                .then(|| (CStr::from_ptr(key), data_type, dispatch::input(data.cast(), data_size)))
        })
    }

    fn find(self, key: &CStr) -> Option<*const Param<'a>> {
        self.entries()
            // SAFETY: both are terminated strings.
            .find(|param| unsafe { libc::strcmp((**param).key, key.as_ptr()) } == 0)
    }

    fn entries(self) -> impl Iterator<Item = *const Param<'a>> {
        iter::successors((!self.0.is_null()).then_some(self.0), |param| Some(param.wrapping_add(1)))
            // SAFETY: the array is terminated, and the walk stops at its terminator.
            .take_while(|param| !unsafe { (**param).key }.is_null())
    }
}

impl<'a> Requests<'a> {
    pub fn octets(&mut self, key: &CStr, value: &[u8]) -> Result<()> {
        // SAFETY: `param` is the caller's, and OpenSSL checks its type and room.
        self.set(key, |param| unsafe {
            libcrypto::OSSL_PARAM_set_octet_string(param.cast(), value.as_ptr(), value.len())
        })
    }

    pub fn text(&mut self, key: &CStr, value: &CStr) -> Result<()> {
        // SAFETY: as in `octets`.
        self.set(key, |param| unsafe {
            libcrypto::OSSL_PARAM_set_utf8_string(param.cast(), value.as_ptr())
        })
    }

    pub fn int(&mut self, key: &CStr, value: c_int) -> Result<()> {
        // SAFETY: as in `octets`.
        self.set(key, |param| unsafe { libcrypto::OSSL_PARAM_set_int(param.cast(), value) })
    }

    /// The caller keeps the pointer, so `value` has to last as long as the provider.
    pub(crate) fn text_pointer(&mut self, key: &CStr, value: &CStr) -> Result<()> {
        // SAFETY: as in `octets`.
        self.set(key, |param| unsafe {
            libcrypto::OSSL_PARAM_set_utf8_ptr(param.cast(), value.as_ptr())
        })
    }

    fn set(&mut self, key: &CStr, write: impl FnOnce(*mut Param<'a>) -> c_int) -> Result<()> {
        match Params(self.0).find(key) {
            Some(param) if write(param.cast_mut()) != 1 => Err(wrong_type(key)),
            _ => Ok(()),
        }
    }
}

/// A list as C wants it. For a constant list, call this in a `const` block to check it at build time.
pub(crate) const fn table<'a>(list: &'a [Param<'a>]) -> *const Param<'a> {
    assert!(
        matches!(list.last(), Some(last) if last.key.is_null()),
        "end the table with Param::END"
    );
    list.as_ptr()
}

pub(crate) fn terminated<'a>(list: &[Param<'a>]) -> Vec<Param<'a>> {
    [list, &[Param::END]].concat()
}

fn wrong_type(key: &CStr) -> Error {
    Error::new(Reason::InvalidData, format!("the parameter {key:?} has the wrong type or size"))
}
