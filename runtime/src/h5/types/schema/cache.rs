//! The types that were parsed last. Parsing takes about ten calls of HDF5 for each member, and
//! a program meets the same few types in table after table.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use hdf5::Datatype;

use super::parse::Parser;
use crate::convert::Format;
use crate::error::Result;
use crate::h5::sys::datatype::encode;
use crate::sync::lock;

const MAX_TYPES: usize = 32;
/// Enough for some hundreds of members.
const MAX_ENCODING_BYTES: usize = 16 << 10;

/// Each is known by its encoding, which says all about a type and holds no id or file open.
static KNOWN: Mutex<VecDeque<(Vec<u8>, Parsed)>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
pub(super) struct Parsed {
    pub(super) format: Arc<Format>,
    pub(super) allocates: bool,
}

pub(super) fn parse(datatype: &Datatype) -> Result<Parsed> {
    let encoding = encode(datatype, MAX_ENCODING_BYTES);
    if let Some((_, found)) = lock(&KNOWN).iter().find(|(key, _)| Some(key) == encoding.as_ref()) {
        return Ok(found.clone());
    }
    let mut parser = Parser { allocates: false };
    let format = Arc::new(hdf5::sync::sync(|| parser.format(datatype, 0))?);
    let found = Parsed { format, allocates: parser.allocates };
    if let Some(encoding) = encoding {
        let mut known = lock(&KNOWN);
        known.truncate(MAX_TYPES - 1);
        known.push_front((encoding, found.clone()));
    }
    Ok(found)
}
