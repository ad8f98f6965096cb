//! provider-digest(7) for any [`Digest`].

use std::ffi::{CStr, c_int};

use crate::dispatch::{self, Dispatch, dispatch, duplicate, free};
use crate::error::{Error, Reason, Result, status};
use crate::params::{Param, Requests, table};

/// A hash function. A message that arrives in pieces is gathered and passed on whole.
pub trait Digest {
    /// The name and its aliases, joined by colons.
    const NAMES: &'static CStr;
    const BYTES: usize;
    const BLOCK_BYTES: usize;

    /// `output` has exactly the length declared here.
    fn digest(message: &[u8], output: &mut [u8]) -> Result<()>;
}

pub(crate) fn functions<D: Digest>() -> Vec<Dispatch> {
    dispatch![
        1 => new,
        2 => begin,
        3 => update,
        4 => finish::<D>,
        6 => free::<Gathered>,
        7 => duplicate::<Gathered>,
        8 => describe::<D>,
        11 => fields,
    ]
}

#[derive(Clone, Default)]
struct Gathered(Vec<u8>);

extern "C" fn new() -> Box<Gathered> {
    Box::default()
}

extern "C" fn begin(gathered: &mut Gathered) -> c_int {
    gathered.0.clear();
    1
}

unsafe extern "C" fn update(gathered: &mut Gathered, data: *const u8, length: usize) -> c_int {
    status(|| {
        let too_long = |_| Error::new(Reason::Failed, "the message does not fit in memory");
        gathered.0.try_reserve(length).map_err(too_long)?;
        // SAFETY: `length` is that of `data`.
        let data = unsafe { dispatch::input(data, length) };
        gathered.0.extend_from_slice(data);
        Ok(())
    })
}

unsafe extern "C" fn finish<D: Digest>(
    gathered: &Gathered,
    output: *mut u8,
    length: &mut usize,
    room: usize,
) -> c_int {
    status(|| {
        *length = D::BYTES;
        // SAFETY: `room` is the size of the buffer.
        D::digest(&gathered.0, unsafe { dispatch::output(output, room, D::BYTES)? })
    })
}

extern "C" fn describe<D: Digest>(mut requests: Requests) -> c_int {
    status(|| {
        requests.int(c"size", D::BYTES as c_int)?;
        requests.int(c"blocksize", D::BLOCK_BYTES as c_int)
    })
}

extern "C" fn fields() -> *const Param<'static> {
    const FIELDS: &[Param] = &[Param::int(c"size", &0), Param::int(c"blocksize", &0), Param::END];
    table(FIELDS)
}
