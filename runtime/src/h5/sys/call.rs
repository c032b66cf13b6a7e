//! Raw HDF5 calls, and HDF5's errors in one line.

use std::ffi::CString;
use std::sync::OnceLock;

use hdf5::{ErrorFrame, MinorErrorCode};

use crate::error::{Error, ErrorKind, Result, ensure, error};

/// Calls an HDF5 function under the library's lock, and turns a negative result into an error:
/// `h5call!(H5Tset_size(id, 8))?`. It needs an `unsafe` block. A new id is given an owner with
/// `hdf5::from_id`.
macro_rules! h5call {
    ($call:expr) => {
        ::hdf5::sync::sync(|| ::hdf5::h5check($call).map_err($crate::Error::from))
    };
}
pub(crate) use h5call;

/// A property list that never changes, and so is made once. That happens outside the cell's lock,
/// for which a thread that holds HDF5's may wait.
pub(crate) fn constant_list<T: Clone>(
    cell: &OnceLock<T>,
    make: impl FnOnce() -> hdf5::Result<T>,
) -> Result<T> {
    if let Some(list) = cell.get() {
        return Ok(list.clone());
    }
    let list = make()?;
    Ok(cell.get_or_init(|| list).clone())
}

/// The name of an object, a member or a label, as HDF5 takes it.
pub(crate) fn c_text(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| error!(Input, "HDF5 cannot hold the NUL in the name {name:?}"))
}

/// The name of an object or an attribute. HDF5 counts the latter's bytes in 16 bits, unchecked.
pub(crate) fn c_name(name: &str) -> Result<CString> {
    const MAX_BYTES: usize = 65_000;
    ensure!(!name.is_empty(), Input, "the name is empty");
    let len = name.len();
    ensure!(len <= MAX_BYTES, Limit, "the name has {len} bytes, more than {MAX_BYTES}");
    c_text(name)
}

impl From<hdf5::Error> for Error {
    fn from(error: hdf5::Error) -> Self {
        let Some(stack) = error.stack().filter(|stack| !stack.is_empty()) else {
            return error!(Hdf5, "{error}");
        };
        if let Some(code) = stack.iter().rev().find_map(os_error) {
            let error = Self::from(std::io::Error::from_raw_os_error(code));
            return match stack.iter().any(|frame| frame.desc().starts_with("unable to lock")) {
                true => {
                    error.within("cannot lock it, as happens while another program has it open")
                }
                false => error,
            };
        }
        let kind = stack.minor_codes().rev().find_map(kind_of).unwrap_or(ErrorKind::Hdf5);
        // The outermost frame says what was tried, and the innermost why it failed.
        let (attempt, cause) = (stack[0].desc(), stack[stack.len() - 1].desc());
        let cause = match cause {
            // HDF5 1.14 drops the filter's own words.
            "filter returned failure during read" => {
                "a chunk fails its checksum or cannot be decompressed"
            }
            cause => cause,
        };
        let message = if attempt == cause { cause.into() } else { format!("{attempt}: {cause}") };
        Self::new(kind, message.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

/// HDF5 reports a failed system call only as text, among addresses and the time of day.
fn os_error(frame: &ErrorFrame) -> Option<i32> {
    let (_, rest) = frame.desc().rsplit_once("errno = ")?;
    rest.split(',').next()?.parse().ok().filter(|&code| code != 0)
}

fn kind_of(code: MinorErrorCode) -> Option<ErrorKind> {
    match code {
        MinorErrorCode::NotHdf5 | MinorErrorCode::Truncated => Some(ErrorKind::Format),
        MinorErrorCode::Exists | MinorErrorCode::AlreadyExists => Some(ErrorKind::Exists),
        MinorErrorCode::Mpi | MinorErrorCode::MpiErrStr => Some(ErrorKind::Mpi),
        _ => None,
    }
}
