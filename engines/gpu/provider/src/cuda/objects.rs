//! The driver's objects, each released when it is dropped.

use std::ffi::{CString, c_int};
use std::ptr;
use std::sync::Arc;

use super::driver::{self, Address, Driver, Handle};
use crate::kernels::Kernel;

/// As `cuDriverGetVersion` counts: the oldest CUDA that a host may compile the kernels with.
const OLDEST_CUDA: c_int = 12000;
const OLDEST_CAPABILITY: c_int = 8;

/// A device's primary context, with the kernels loaded.
pub struct Context {
    driver: Driver,
    device: c_int,
    handle: Handle,
    functions: Vec<(CString, Handle)>,
}

impl Context {
    /// `fatbin` is as long as its header says.
    pub fn open<'a>(
        index: c_int,
        fatbin: &[u8],
        kernels: impl Iterator<Item = &'a Kernel>,
    ) -> Result<Self, String> {
        let driver = Driver::load()?;
        let (device, mut handle) = (choose_device(&driver, index)?, Handle::default());
        // SAFETY: the device came from the driver.
        unsafe { driver.retain_context(&mut handle, device) }?;
        let mut context = Self { driver, device, handle, functions: Vec::new() };
        let mut module = Handle::default();
        // SAFETY: the whole image is there. The module lasts as long as the context.
        unsafe { context.enter()?.load_module(&mut module, fatbin.as_ptr().cast()) }
            .map_err(|error| format!("{error}. Kernels from nvcc 13 need driver 580 or later"))?;
        for name in kernels.map(Kernel::name) {
            let mut function = Handle::default();
            // SAFETY: a loaded module, and a terminated name.
            unsafe { context.driver.function(&mut function, module, name.as_ptr()) }.map_err(
                |error| format!("{error} for {name:?}. Build the fatbin and the module together"),
            )?;
            context.functions.push((name.into(), function));
        }
        Ok(context)
    }

    /// The driver, with this context made the calling thread's.
    pub fn enter(&self) -> Result<&Driver, String> {
        // SAFETY: the context is retained for as long as `self` lives.
        unsafe { self.driver.set_context(self.handle) }?;
        Ok(&self.driver)
    }

    pub fn function(&self, kernel: &Kernel) -> Handle {
        let found = (self.functions.iter()).find(|(name, _)| **name == *kernel.name());
        found.expect("every layout's kernel was loaded").1
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it was retained once, and every object of it holds an `Arc` of `self`.
        let _ = unsafe { self.driver.release_context(self.device) };
    }
}

fn choose_device(driver: &Driver, index: c_int) -> Result<c_int, String> {
    let [mut version, mut count, mut device, mut major, mut minor] = [0; 5];
    // SAFETY: these calls only write the integers that they are lent.
    unsafe {
        driver.version(&mut version)?;
        if version < OLDEST_CUDA {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(format!(
                "the driver runs CUDA {major}.{minor}. Install driver 580 or later"
            ));
        }
        driver.init(0).map_err(|error| {
            format!("{error}. `tlslab doctor` checks the host; CUDA also cannot outlive a fork")
        })?;
        driver.device_count(&mut count)?;
        if index >= count {
            return Err(format!(
                "`device` is {index}, and the driver shows {count} in all. Count from 0"
            ));
        }
        driver.device(&mut device, index)?;
        driver.attribute(&mut major, driver::COMPUTE_CAPABILITY_MAJOR, device)?;
        driver.attribute(&mut minor, driver::COMPUTE_CAPABILITY_MINOR, device)?;
    }
    if major < OLDEST_CAPABILITY {
        return Err(format!(
            "device {index} has compute capability {major}.{minor}. The kernels need 8.0 or more"
        ));
    }
    Ok(device)
}

type Release<T> = unsafe fn(&Driver, T) -> Result<(), String>;

/// An object of a context. The driver puts off releasing one until the work on it has ended.
pub struct Owned<T: Copy> {
    context: Arc<Context>,
    value: T,
    release: Release<T>,
}

// SAFETY: `value` is a handle or an allocation that nothing else owns, and the driver lets any
// thread use and release it.
unsafe impl<T: Copy> Send for Owned<T> {}

impl<T: Copy> Owned<T> {
    pub fn get(&self) -> T {
        self.value
    }

    fn new(
        context: &Arc<Context>,
        mut value: T,
        create: impl FnOnce(&Driver, &mut T) -> Result<(), String>,
        release: Release<T>,
    ) -> Result<Self, String> {
        create(context.enter()?, &mut value)?;
        Ok(Self { context: context.clone(), value, release })
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        if let Ok(driver) = self.context.enter() {
            // SAFETY: `release` belongs to the function that made the value, and runs once.
            let _ = unsafe { (self.release)(driver, self.value) };
        }
    }
}

/// A stream that waits for no other.
pub fn stream(context: &Arc<Context>) -> Result<Owned<Handle>, String> {
    // SAFETY: it only writes the handle.
    let create = |driver: &Driver, stream: &mut _| unsafe {
        driver.create_stream(stream, driver::STREAM_NON_BLOCKING)
    };
    Owned::new(context, Handle::default(), create, Driver::destroy_stream)
}

/// An event on which a thread sleeps. By default it would spin, on one of the server's cores.
pub fn event(context: &Arc<Context>) -> Result<Owned<Handle>, String> {
    let flags = driver::EVENT_BLOCKING_SYNC | driver::EVENT_DISABLE_TIMING;
    // SAFETY: it only writes the handle.
    let create = |driver: &Driver, event: &mut _| unsafe { driver.create_event(event, flags) };
    Owned::new(context, Handle::default(), create, Driver::destroy_event)
}

/// Not zeroed.
pub fn device_memory(context: &Arc<Context>, bytes: usize) -> Result<Owned<Address>, String> {
    // SAFETY: it only writes the address.
    let create = |driver: &Driver, address: &mut _| unsafe { driver.allocate(address, bytes) };
    Owned::new(context, 0, create, Driver::free)
}

/// Not zeroed. The device can reach it directly.
pub fn pinned_memory(context: &Arc<Context>, bytes: usize) -> Result<Owned<*mut u8>, String> {
    // SAFETY: it only writes the pointer.
    let create = |driver: &Driver, memory: &mut _| unsafe {
        driver.allocate_pinned(memory, bytes, driver::MEMHOSTALLOC_DEVICEMAP)
    };
    Owned::new(context, ptr::null_mut(), create, Driver::free_pinned)
}
