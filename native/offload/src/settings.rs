//! The provider's section of the configuration file.

use std::cell::RefCell;
use std::ffi::CStr;
use std::ops::RangeInclusive;

use ossl_glue::Core;

pub struct Settings<'a> {
    core: &'a Core,
    asked: RefCell<Asked>,
}

/// Each setting that was read, with its value.
pub(crate) type Asked = Vec<(&'static CStr, Option<String>)>;

impl<'a> Settings<'a> {
    /// An empty value counts as none.
    pub fn text(&self, name: &'static CStr) -> Option<String> {
        let value = self.core.setting(name).ok().flatten();
        let value = value.filter(|value| !value.is_empty());
        self.asked.borrow_mut().push((name, value.clone()));
        value
    }

    pub fn number(
        &self,
        name: &'static CStr,
        default: u64,
        range: RangeInclusive<u64>,
    ) -> Result<u64, String> {
        let Some(text) = self.text(name) else {
            return Ok(default);
        };
        let (name, low, high) = (name.to_string_lossy(), range.start(), range.end());
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            format!("`{name}` is {text:?}. Set it to a whole number from {low} to {high}.")
        })
    }

    /// The place of the value among `choices`, of which the first is the default.
    pub fn choice(&self, name: &'static CStr, choices: &[&str]) -> Result<usize, String> {
        let Some(text) = self.text(name) else {
            return Ok(0);
        };
        let found = choices.iter().position(|choice| *choice == text);
        found.ok_or_else(|| {
            let (name, choices) = (name.to_string_lossy(), choices.join(", "));
            format!("`{name}` is {text:?}. Set it to one of {choices}.")
        })
    }

    pub(crate) fn new(core: &'a Core) -> Self {
        Self { core, asked: RefCell::default() }
    }

    pub(crate) fn asked(&self) -> Asked {
        self.asked.take()
    }
}
