//! Hints for MPI-IO, such as `striping_factor` or `cb_nodes`.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fmt;

use mpi::ffi;

use super::runtime::{Owned, call, ready};
use crate::error::{Result, error};

/// The user's hints. They display one a line, for ranks to agree on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hints(BTreeMap<String, String>);

impl Hints {
    pub(crate) fn set(&mut self, key: &str, value: impl fmt::Display) {
        // Before 4.1.6, Open MPI knew the standard's striping hints only by these other names.
        let synonyms = [["striping_factor", "stripe_width"], ["striping_unit", "stripe_size"]];
        let keys = synonyms.into_iter().find(|keys| keys.contains(&key)).unwrap_or([key; 2]);
        self.0.extend(keys.map(|key| (key.to_owned(), value.to_string())));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether some hint says how a new file is spread over disks.
    pub(crate) fn has_striping(&self) -> bool {
        self.0.keys().any(|key| key.contains("strip"))
    }

    /// The hints as MPI takes them. Not collective.
    pub(crate) fn to_info(&self) -> Result<Owned<ffi::MPI_Info>> {
        ready()?;
        // SAFETY: MPI is running, and nothing else frees the new handle.
        let info = unsafe {
            let mut raw = ffi::RSMPI_INFO_NULL;
            call!(MPI_Info_create(&mut raw))?;
            Owned::new(raw, ffi::MPI_Info_free)
        };
        for (key, value) in &self.0 {
            let key = checked("key", key, ffi::MPI_MAX_INFO_KEY)?;
            let value = checked("value", value, ffi::MPI_MAX_INFO_VAL)?;
            // SAFETY: both are C strings of a length that MPI accepts.
            unsafe { call!(MPI_Info_set(info.raw(), key.as_ptr(), value.as_ptr())) }?;
        }
        Ok(info)
    }
}

/// MPI would end the job over a key or a value that it does not accept.
fn checked(part: &str, text: &str, room: u32) -> Result<CString> {
    let longest = room as usize - 1;
    let fits = (1..=longest).contains(&text.len());
    CString::new(text).ok().filter(|_| fits).ok_or_else(|| {
        error!(Input, "the {part} of a hint needs 1 to {longest} bytes, none zero, not {text:?}")
    })
}

impl fmt::Display for Hints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(key, value)| writeln!(f, "the hint {key:?} = {value:?}"))
    }
}
