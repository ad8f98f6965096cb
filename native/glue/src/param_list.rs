//! Parameters that outlive the call that brought them.

use std::ffi::{CStr, CString, c_uint};

use crate::params::{
    OSSL_PARAM_INTEGER, OSSL_PARAM_OCTET_STRING, OSSL_PARAM_UNSIGNED_INTEGER,
    OSSL_PARAM_UTF8_STRING, Param, Params, Secret,
};

/// Copies, wiped when dropped. Each reader gives `None` for a value of another type.
#[derive(Clone, Default)]
pub struct ParamList(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    name: CString,
    data_type: c_uint,
    /// Followed by a NUL, since providers read texts as C strings.
    terminated: Secret,
}

impl ParamList {
    /// A later value replaces an earlier one of the same name.
    pub fn merge(&mut self, params: Params) {
        for (name, data_type, value) in params.values() {
            self.0.retain(|entry| *entry.name != *name);
            self.0.push(Entry {
                name: name.into(),
                data_type,
                terminated: [value, &[0]].concat().into(),
            });
        }
    }

    pub fn params(&self) -> Vec<Param<'_>> {
        let param = |entry: &Entry| {
            let value = entry.value();
            Param::new(entry.name.as_ptr(), entry.data_type, value.as_ptr(), value.len())
        };
        self.0.iter().map(param).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &CStr> {
        self.0.iter().map(|entry| entry.name.as_c_str())
    }

    pub fn has(&self, name: &CStr) -> bool {
        self.names().any(|own| own == name)
    }

    pub fn octets(&self, name: &CStr) -> Option<&[u8]> {
        self.value(name, OSSL_PARAM_OCTET_STRING)
    }

    pub fn text(&self, name: &CStr) -> Option<&str> {
        let text = self.value(name, OSSL_PARAM_UTF8_STRING)?;
        std::str::from_utf8(text.split(|byte| *byte == 0).next()?).ok()
    }

    pub fn int(&self, name: &CStr) -> Option<i32> {
        let bytes = self.value(name, OSSL_PARAM_INTEGER)?;
        bytes.try_into().ok().map(i32::from_ne_bytes)
    }

    /// An unsigned integer, big-endian and without leading zeros.
    pub fn big_endian(&self, name: &CStr) -> Option<Secret> {
        let reversed = self.value(name, OSSL_PARAM_UNSIGNED_INTEGER)?;
        let length = reversed.iter().rposition(|byte| *byte != 0)? + 1;
        Some(Secret::new(reversed[..length].iter().rev().copied().collect()))
    }

    fn value(&self, name: &CStr, data_type: c_uint) -> Option<&[u8]> {
        let entry = self.0.iter().find(|entry| *entry.name == *name)?;
        (entry.data_type == data_type).then(|| entry.value())
    }
}

impl Entry {
    fn value(&self) -> &[u8] {
        &self.terminated[..self.terminated.len() - 1]
    }
}
