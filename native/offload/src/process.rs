//! What the provider needs of the operating system: threads, forks, exit and randomness.

use std::marker::PhantomData;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use ossl_glue::{Error, Reason, Result};
use rustix::io::retry_on_intr;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::rand::{GetRandomFlags, getrandom};
use support::cpus::{self, Cpus};

/// No lock here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value that each process makes for itself: a fork has none of its parent's threads, and must
/// not use its parent's pools. A module has room for one.
pub struct PerProcess<T>(PhantomData<T>);

impl<T: Sync> PerProcess<T> {
    /// # Safety
    /// The module makes no other, since all would share one place.
    pub const unsafe fn new() -> Self {
        Self(PhantomData)
    }

    /// `start` runs once in each process.
    pub fn get(&self, make: fn() -> T, start: fn(&'static T)) -> &'static T {
        let place = forgotten_by_forks();
        if place.load(SeqCst).is_null() {
            let made = Box::into_raw(Box::new(make()));
            match place.compare_exchange(ptr::null_mut(), made.cast(), SeqCst, SeqCst) {
                // SAFETY: a value that has been stored is never freed.
                Ok(_) => start(unsafe { &*made }),
                // SAFETY: another thread was first, so nobody has seen this one.
                Err(_) => drop(unsafe { Box::from_raw(made) }),
            }
        }
        // SAFETY: as above, and only a fork, which copies just its caller, empties the place.
        unsafe { &*place.load(SeqCst).cast() }
    }
}

/// The handler serves `fork`, and the page's advice serves a bare `clone` or `_Fork` too.
fn forgotten_by_forks() -> &'static AtomicPtr<()> {
    static PLACE: OnceLock<&AtomicPtr<()>> = OnceLock::new();
    extern "C" fn forget() {
        WORKING.store(0, SeqCst);
        if let Some(place) = PLACE.get() {
            place.store(ptr::null_mut(), SeqCst);
        }
    }
    // SAFETY: a new page of zeros, which is never unmapped; the handler only stores to atomics.
    PLACE.get_or_init(|| unsafe {
        libc::pthread_atfork(None, None, Some(forget));
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let Ok(page) = mm::mmap_anonymous(ptr::null_mut(), 1, access, MapFlags::PRIVATE) else {
            return Box::leak(Box::default());
        };
        let _ = mm::madvise(page, 1, Advice::LinuxWipeOnFork);
        &*page.cast::<AtomicPtr<()>>()
    })
}

/// Keeps the module mapped after OpenSSL unloads it, since its threads go on.
pub fn stay_loaded() {
    // SAFETY: `dladdr` fills the structure with this module's name, and `dlopen` loads nothing new.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        if libc::dladdr(stay_loaded as *const _, &mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// The thread takes none of the application's signals.
pub fn spawn(
    name: &str,
    cpus: &'static Cpus,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let pinned = move || {
        // On failure the thread stays where it is.
        let _ = cpus::pin(cpus);
        // The usual slack of 50 µs would be added to every deadline and delay.
        let _ = rustix::thread::set_current_timer_slack(NonZero::new(1000));
        body();
    };
    // SAFETY: both sets are filled before they are read, and the caller gets its own back.
    unsafe {
        let (mut all, mut own) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let spawned = thread::Builder::new().name(name.into()).spawn(pinned);
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, ptr::null_mut());
        spawned.map(drop)
    }
}

static WORKING: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Runs what must not overlap the clean-up of OpenSSL or of a driver. Never returns after exit began.
pub fn before_exit<T>(work: impl FnOnce() -> T) -> T {
    WORKING.fetch_add(1, SeqCst);
    let done = (!EXITING.load(SeqCst)).then(work);
    WORKING.fetch_sub(1, SeqCst);
    done.unwrap_or_else(|| sleep_for_ever())
}

/// Handlers run last first, so call this after starting whatever has one of its own.
pub fn wait_at_exit() {
    extern "C" fn wait() {
        const PATIENCE: Duration = Duration::from_secs(2);
        let (began, first) = (Instant::now(), !EXITING.swap(true, SeqCst));
        while first && WORKING.load(SeqCst) > 0 && began.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
    }
    // SAFETY: the module stays loaded.
    unsafe { libc::atexit(wait) };
}

pub fn sleep_for_ever() -> ! {
    loop {
        thread::park();
    }
}

/// The kernel's generator has no state in this process for a fork to copy.
pub fn fill_random(mut bytes: &mut [u8]) -> Result<()> {
    while !bytes.is_empty() {
        let filled = retry_on_intr(|| getrandom(&mut *bytes, GetRandomFlags::empty()))
            .map_err(|error| Error::new(Reason::Failed, format!("no random bytes: {error}")))?;
        bytes = &mut bytes[filled..];
    }
    Ok(())
}
