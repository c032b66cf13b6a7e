//! The types that were surveyed last. A survey takes about ten calls of HDF5 for each member, and
//! a program meets the same few types in table after table.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use hdf5::Datatype;
use hdf5_sys::h5t::H5Tencode;

use super::survey::Survey;
use crate::convert::Format;
use crate::error::Result;
use crate::h5::sys::call::h5call;
use crate::sync::lock;

const MAX_TYPES: usize = 32;
/// Enough for some hundreds of members.
const MAX_ENCODING_BYTES: usize = 16 << 10;

/// Each is known by its encoding, which says all about a type and holds no id or file open.
static KNOWN: Mutex<VecDeque<(Vec<u8>, Findings)>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
pub(super) struct Findings {
    pub(super) format: Arc<Format>,
    pub(super) allocates: bool,
}

pub(super) fn survey(datatype: &Datatype) -> Result<Findings> {
    let encoding = encode(datatype);
    if let Some((_, found)) = lock(&KNOWN).iter().find(|(key, _)| Some(key) == encoding.as_ref()) {
        return Ok(found.clone());
    }
    let mut survey = Survey { allocates: false };
    let format = Arc::new(hdf5::sync::sync(|| survey.format(datatype, 0))?);
    let found = Findings { format, allocates: survey.allocates };
    if let Some(encoding) = encoding {
        let mut known = lock(&KNOWN);
        known.truncate(MAX_TYPES - 1);
        known.push_front((encoding, found.clone()));
    }
    Ok(found)
}

fn encode(datatype: &Datatype) -> Option<Vec<u8>> {
    let (id, mut len) = (datatype.id(), 0);
    // SAFETY: the id is that of a type, and without a buffer the call only gives the length.
    unsafe { h5call!(H5Tencode(id, std::ptr::null_mut(), &mut len)) }.ok()?;
    let mut bytes = (len <= MAX_ENCODING_BYTES).then(|| vec![0_u8; len])?;
    // SAFETY: there is room for `len` bytes.
    unsafe { h5call!(H5Tencode(id, bytes.as_mut_ptr().cast(), &mut len)) }.ok()?;
    Some(bytes)
}
