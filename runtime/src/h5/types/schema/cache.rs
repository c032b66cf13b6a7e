//! The types that were surveyed last. A survey takes about ten calls of HDF5 for each member, and
//! a program meets the same few types in table after table.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use hdf5::Datatype;

use super::survey::Surveyor;
use crate::convert::Format;
use crate::error::Result;
use crate::h5::sys::datatype::encode;
use crate::sync::lock;

const MAX_TYPES: usize = 32;
/// Enough for some hundreds of members.
const MAX_ENCODING_BYTES: usize = 16 << 10;

/// Each is known by its encoding, which says all about a type and holds no id or file open.
static KNOWN: Mutex<VecDeque<(Vec<u8>, Survey)>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
pub(super) struct Survey {
    pub(super) format: Arc<Format>,
    pub(super) allocates: bool,
}

pub(super) fn survey(datatype: &Datatype) -> Result<Survey> {
    let encoding = encode(datatype, MAX_ENCODING_BYTES);
    if let Some((_, found)) = lock(&KNOWN).iter().find(|(key, _)| Some(key) == encoding.as_ref()) {
        return Ok(found.clone());
    }
    let mut survey = Surveyor { allocates: false };
    let format = Arc::new(hdf5::sync::sync(|| survey.format(datatype, 0))?);
    let found = Survey { format, allocates: survey.allocates };
    if let Some(encoding) = encoding {
        let mut known = lock(&KNOWN);
        known.truncate(MAX_TYPES - 1);
        known.push_front((encoding, found.clone()));
    }
    Ok(found)
}
