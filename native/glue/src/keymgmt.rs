//! provider-keymgmt(7) for any [`Key`].

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use crate::context::Context;
use crate::dispatch::{Dispatch, Operation, dispatch, free, optional};
use crate::error::{Error, Reason, Result, answer, guard, status};
use crate::key::Key;
use crate::params::{Callback, Param, Params, Requests, Selection, table, terminated};

/// The key object that OpenSSL holds. It makes one empty and fills it in a second call.
pub(crate) struct Handle<K> {
    // OpenSSL unloads a provider only after freeing all of its objects.
    pub provider: &'static Context,
    pub key: Option<Arc<K>>,
}

pub(crate) fn functions<K: Key>() -> Vec<Dispatch> {
    dispatch![
        1 => new::<K>,
        2 => begin_generation::<K>,
        4 => configure_generation::<K>,
        5 => generation_fields::<K>,
        6 => generate::<K>,
        7 => free::<Generation<K>>,
        8 => load::<K>,
        10 => free::<Handle<K>>,
        11 => describe::<K>,
        12 => fields::<K>,
        13 => set_share::<K>,
        14 => share_fields,
        20 => operation_name::<K>,
        21 => has::<K>,
        // Validation: every key was checked when it was made.
        22 => has::<K>,
        23 => matches::<K>,
        40 => import::<K>,
        41 => fields::<K>,
        42 => export::<K>,
        43 => fields::<K>,
        44 => duplicate::<K>,
    ]
}

impl<K: Key> Handle<K> {
    /// The key that an operation starts with: the one given or, on a restart, the one it had.
    pub fn or_previous(handle: Option<&Self>, previous: &Option<Arc<K>>) -> Result<Arc<K>> {
        present(handle.map_or(previous, |handle| &handle.key)).cloned()
    }

    fn fill(&mut self, make: impl FnOnce() -> Result<K>) -> Result<()> {
        if self.key.is_some() {
            return Err(Error::new(Reason::NotSupported, "a key cannot be changed once it is set"));
        }
        self.key = Some(Arc::new(make()?));
        Ok(())
    }
}

pub(crate) fn present<K>(key: &Option<Arc<K>>) -> Result<&Arc<K>> {
    key.as_ref().ok_or_else(|| Error::new(Reason::MissingKey, "the key is empty"))
}

struct Generation<K: Key> {
    provider: &'static Context,
    selection: Selection,
    settings: K::Generation,
}

extern "C" fn new<K>(provider: &'static Context) -> Box<Handle<K>> {
    Box::new(Handle { provider, key: None })
}

extern "C" fn begin_generation<K: Key>(
    provider: &'static Context,
    selection: Selection,
    params: Params,
) -> Option<Box<Generation<K>>> {
    guard(|| {
        let mut settings = K::Generation::default();
        K::configure_generation(&mut settings, params)?;
        Ok(Box::new(Generation { provider, selection, settings }))
    })
}

extern "C" fn configure_generation<K: Key>(
    generation: &mut Generation<K>,
    params: Params,
) -> c_int {
    status(|| K::configure_generation(&mut generation.settings, params))
}

extern "C" fn generation_fields<K: Key>() -> *const Param<'static> {
    const { table(K::GENERATION_FIELDS) }
}

extern "C" fn generate<K: Key>(generation: &Generation<K>) -> Option<Box<Handle<K>>> {
    guard(|| {
        let mut handle = new(generation.provider);
        // libssl generates "parameters" to get an empty key for the peer's share.
        if generation.selection.any_key() {
            handle.fill(|| K::generate(&generation.provider.library, &generation.settings))?;
        }
        Ok(handle)
    })
}

/// The reference is a handle that this provider's decoder lends for the length of the call.
extern "C" fn load<K>(reference: &Handle<K>, size: usize) -> Option<Box<Handle<K>>> {
    (size == size_of::<Handle<K>>())
        .then(|| Box::new(Handle { provider: reference.provider, key: reference.key.clone() }))
}

extern "C" fn describe<K: Key>(handle: &Handle<K>, mut requests: Requests) -> c_int {
    status(|| K::describe(handle.key.as_deref(), &mut requests))
}

extern "C" fn fields<K: Key>() -> *const Param<'static> {
    const { table(K::FIELDS) }
}

extern "C" fn set_share<K: Key>(handle: &mut Handle<K>, params: Params) -> c_int {
    let library = &handle.provider.library;
    status(|| match params.octets(c"encoded-pub-key")? {
        Some(share) => handle.fill(|| K::from_share(library, share)),
        None => Ok(()),
    })
}

extern "C" fn share_fields() -> *const Param<'static> {
    const FIELDS: &[Param] = &[Param::octets(c"encoded-pub-key", &[]), Param::END];
    table(FIELDS)
}

extern "C" fn operation_name<K: Key>(operation: c_int) -> *const c_char {
    optional(K::SIGNATURE_NAME.filter(|_| operation == Operation::Signature as c_int))
}

extern "C" fn has<K: Key>(handle: Option<&Handle<K>>, selection: Selection) -> c_int {
    answer(|| {
        Ok(handle.is_some_and(|handle| match &handle.key {
            Some(key) => key.has_private() || !selection.private(),
            None => !selection.any_key(),
        }))
    })
}

extern "C" fn matches<K: Key>(a: &Handle<K>, b: &Handle<K>, selection: Selection) -> c_int {
    answer(|| {
        let equal = matches!((&a.key, &b.key), (Some(a), Some(b)) if a.public() == b.public());
        Ok(equal || !selection.any_key())
    })
}

extern "C" fn import<K: Key>(
    handle: &mut Handle<K>,
    selection: Selection,
    params: Params,
) -> c_int {
    let library = &handle.provider.library;
    status(|| match selection.any_key() {
        true => handle.fill(|| K::import(library, selection, params)),
        false => Ok(()),
    })
}

pub(crate) extern "C" fn export<K: Key>(
    handle: &Handle<K>,
    selection: Selection,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    answer(|| {
        let parts =
            if selection.any_key() { present(&handle.key)?.export(selection) } else { vec![] };
        Ok(receive(terminated(&parts).as_ptr(), receiver) != 0)
    })
}

extern "C" fn duplicate<K: Key>(
    handle: &Handle<K>,
    selection: Selection,
) -> Option<Box<Handle<K>>> {
    guard(|| {
        let mut copy = new(handle.provider);
        match &handle.key {
            Some(key) if selection.private() => copy.key = Some(Arc::clone(key)),
            Some(key) if selection.public() => {
                let parts = terminated(&key.export(selection));
                copy.fill(|| K::import(&handle.provider.library, selection, Params::new(&parts)))?;
            }
            _ => {}
        }
        Ok(copy)
    })
}
