//! provider-base(7): loading, settings, capabilities and unloading.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use crate::context::Context;
use crate::dispatch::{Dispatch, Text, dispatch, free};
use crate::error::{Error, Reason, Result, status};
use crate::evp::Library;
use crate::offer::{Algorithm, Offer, TlsScheme};
use crate::params::{Callback, Param, Requests, table};

const TLS_1_3: c_int = 0x0304;

/// Exports `OSSL_provider_init`, given a `fn(&Core) -> Result<Offer>`.
#[macro_export]
macro_rules! provider {
    ($set_up:path) => {
        /// # Safety
        /// For OpenSSL to call, as provider-base(7) describes.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn OSSL_provider_init(
            handle: *const ::std::ffi::c_void,
            core: *const $crate::Dispatch,
            functions: &mut *const $crate::Dispatch,
            context: &mut *mut ::std::ffi::c_void,
        ) -> ::std::ffi::c_int {
            // SAFETY: the arguments are passed on as they came.
            unsafe { $crate::initialise($set_up, handle, core, functions, context) }
        }
    };
}

/// The OpenSSL that is loading the provider.
pub struct Core {
    handle: *const c_void,
    functions: *const Dispatch,
}

/// OpenSSL hands its address to every function, and algorithms take that for its first field's.
#[repr(C)]
struct Provider {
    context: Context,
    offer: Offer,
    functions: Vec<Dispatch>,
}

/// The body of [`provider!`].
///
/// # Safety
/// The last four arguments are those that OpenSSL passed to `OSSL_provider_init`.
pub unsafe fn initialise(
    set_up: fn(&Core) -> Result<Offer>,
    handle: *const c_void,
    core: *const Dispatch,
    functions: &mut *const Dispatch,
    context: &mut *mut c_void,
) -> c_int {
    status(|| {
        let core = Core { handle, functions: core };
        // OpenSSL drops the errors of a provider that fails to load and carries on without it.
        let offer =
            set_up(&core).inspect_err(|error| eprintln!("cannot load a provider: {error}"))?;
        offer.tls_schemes.iter().try_for_each(|scheme| core.register(scheme))?;
        let provider = Box::new(Provider {
            // SAFETY: the caller's promise.
            context: Context { library: unsafe { Library::child(handle, core.functions)? } },
            offer,
            functions: dispatch![
                1024 => free::<Provider>,
                1025 => fields,
                1026 => describe,
                1027 => algorithms,
                1030 => capabilities,
            ],
        });
        *functions = provider.functions.as_ptr();
        *context = Box::into_raw(provider).cast();
        Ok(())
    })
}

impl Core {
    /// A value from the provider's section of the configuration file.
    pub fn setting(&self, name: &'static CStr) -> Result<Option<String>> {
        type GetParams = unsafe extern "C" fn(*const c_void, *mut Param) -> c_int;
        let mut value = ptr::null();
        let mut request = [Param::text_pointer(name, &raw mut value), Param::END];
        // SAFETY: function 2 is `core_get_params`, which stores a terminated string or nothing.
        unsafe {
            mem::transmute::<*const (), GetParams>(self.function(2)?)(
                self.handle,
                request.as_mut_ptr(),
            );
            Ok((!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into_owned()))
        }
    }

    /// Both calls succeed if the OID is known already.
    fn register(&self, scheme: &TlsScheme) -> Result<()> {
        type Register = unsafe extern "C" fn(
            *const c_void,
            *const c_char,
            *const c_char,
            *const c_char,
        ) -> c_int;
        let (oid, name) = (scheme.oid.as_ptr(), scheme.algorithm.as_ptr());
        // SAFETY: functions 12 and 11 are `core_obj_create` and `core_obj_add_sigid`, of this type.
        let registered = unsafe {
            let create = mem::transmute::<*const (), Register>(self.function(12)?);
            let add_signature = mem::transmute::<*const (), Register>(self.function(11)?);
            create(self.handle, oid, name, name) != 0
                && add_signature(self.handle, oid, c"".as_ptr(), oid) != 0
        };
        let failed =
            || Error::new(Reason::Failed, format!("cannot register the OID {:?}", scheme.oid));
        registered.then_some(()).ok_or_else(failed)
    }

    fn function(&self, id: c_int) -> Result<*const ()> {
        // SAFETY: the table is terminated, and the walk stops at its terminator.
        let entries = (0..).map(|index| unsafe { &*self.functions.add(index) });
        let found = entries.take_while(|entry| entry.id != 0).find(|entry| entry.id == id);
        let missing =
            || Error::new(Reason::NotSupported, "this OpenSSL is too old: use 3.5 or newer");
        found.map(|entry| entry.function).ok_or_else(missing)
    }
}

extern "C" fn fields() -> *const Param<'static> {
    const FIELDS: &[Param] = &[
        Param::text_pointer(c"name", ptr::null_mut()),
        Param::text_pointer(c"version", ptr::null_mut()),
        Param::text_pointer(c"buildinfo", ptr::null_mut()),
        Param::int(c"status", &0),
        Param::END,
    ];
    table(FIELDS)
}

extern "C" fn describe(provider: &Provider, mut requests: Requests) -> c_int {
    status(|| {
        requests.text_pointer(c"name", &provider.offer.name)?;
        requests.text_pointer(c"version", &provider.offer.version)?;
        requests.text_pointer(c"buildinfo", &provider.offer.build_info)?;
        requests.int(c"status", 1)
    })
}

extern "C" fn algorithms(
    provider: &Provider,
    operation: c_int,
    no_cache: &mut c_int,
) -> *const Algorithm {
    *no_cache = 0;
    provider.offer.algorithms(operation)
}

/// Groups need no capability: libssl takes the default provider's and fetches their algorithms.
extern "C" fn capabilities(
    provider: &Provider,
    kind: Text,
    receive: Callback,
    receiver: *mut c_void,
) -> c_int {
    let declare = |scheme: &TlsScheme| {
        let code_point = c_int::from(scheme.code_point);
        let params = [
            Param::text(c"tls-sigalg-iana-name", scheme.iana_name),
            Param::text(c"tls-sigalg-name", scheme.algorithm),
            Param::text(c"tls-sigalg-oid", scheme.oid),
            Param::int(c"tls-sigalg-code-point", &code_point),
            Param::int(c"tls-sigalg-sec-bits", &scheme.security_bits),
            Param::int(c"tls-min-tls", &TLS_1_3),
            Param::int(c"tls-max-tls", &0),
            Param::END,
        ];
        receive(params.as_ptr(), receiver) != 0
    };
    // libssl gives up on a provider that reports failure for a capability it merely lacks.
    let asked = kind.get().is_some_and(|kind| kind.to_bytes().eq_ignore_ascii_case(b"TLS-SIGALG"));
    (!asked || provider.offer.tls_schemes.iter().all(declare)).into()
}
