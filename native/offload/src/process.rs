//! What the provider needs of the operating system: threads, forks, exit and randomness.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use ossl_glue::{Error, Reason, Result};

use crate::queue::Queue;

/// No lock here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The queue of this process. A fork has none of its parent's threads and must not use its parent's
/// pools, so it makes another. `start` runs once for each.
pub fn queue(make: fn() -> Queue, start: fn(&'static Queue)) -> &'static Queue {
    let place = forgotten_by_forks();
    if place.load(SeqCst).is_null() {
        let made = Box::into_raw(Box::new(make()));
        match place.compare_exchange(ptr::null_mut(), made, SeqCst, SeqCst) {
            // SAFETY: a queue that has been stored is never freed.
            Ok(_) => start(unsafe { &*made }),
            // SAFETY: another thread was first, so nobody has seen this one.
            Err(_) => drop(unsafe { Box::from_raw(made) }),
        }
    }
    // SAFETY: as above, and only a fork, which copies just its caller, empties the place.
    unsafe { &*place.load(SeqCst) }
}

/// The handler serves `fork`, and the page's advice serves a bare `clone` or `_Fork` too.
fn forgotten_by_forks() -> &'static AtomicPtr<Queue> {
    static PLACE: OnceLock<&AtomicPtr<Queue>> = OnceLock::new();
    extern "C" fn forget() {
        WORKING.store(0, SeqCst);
        if let Some(place) = PLACE.get() {
            place.store(ptr::null_mut(), SeqCst);
        }
    }
    // SAFETY: a new page of zeros, which is never unmapped; the handler only stores to atomics.
    PLACE.get_or_init(|| unsafe {
        libc::pthread_atfork(None, None, Some(forget));
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let page = libc::mmap(ptr::null_mut(), 1, access, flags, -1, 0);
        if page == libc::MAP_FAILED {
            return Box::leak(Box::default());
        }
        libc::madvise(page, 1, libc::MADV_WIPEONFORK);
        &*page.cast::<AtomicPtr<Queue>>()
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

#[derive(Clone, Copy)]
pub struct Cpus(Option<libc::cpu_set_t>);

impl Cpus {
    pub fn of_this_thread() -> Self {
        // SAFETY: zeros are an empty set, and its size is passed.
        unsafe {
            let mut set = mem::zeroed();
            Self((libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0).then_some(set))
        }
    }
}

/// The thread takes none of the application's signals.
pub fn spawn(name: &str, cpus: Cpus, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let pinned = move || {
        if let Cpus(Some(set)) = cpus {
            // SAFETY: the set's size is passed. On failure the thread stays where it is.
            unsafe { libc::sched_setaffinity(0, size_of_val(&set), &set) };
        }
        // SAFETY: no pointers. The usual slack of 50 µs would be added to every deadline and delay.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong) };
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

pub fn open_file_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: the structure is ours, and keeps the usual limit on failure.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur
}

/// The kernel's generator has no state in this process for a fork to copy.
pub fn fill_random(mut bytes: &mut [u8]) -> Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the buffer has the length that is passed.
        let filled = unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) };
        match usize::try_from(filled).map_err(|_| io::Error::last_os_error()) {
            Ok(filled) => bytes = &mut bytes[filled..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => {
                return Err(Error::new(Reason::Failed, format!("no random bytes: {error}")));
            }
        }
    }
    Ok(())
}
