//! MPI's tags, which keep the kinds of traffic apart.
//!
//! The standard promises tags up to 32,767. Only the user's tags above 16,381 need more, and
//! nothing has that very tag, for which an idle rank probes.

use std::ffi::c_int;

use mpi::ffi;

use crate::channel::address::Tag;
use crate::comm::runtime::{call, ready};
use crate::error::Result;

pub(crate) const HEAD: c_int = 0;
pub(crate) const MEETING: c_int = 1;
pub(crate) const COLLECTIVE: c_int = 2;
/// A second stream to the same rank in one collective call.
pub(crate) const WRAPPED: c_int = 3;
const FIRST_BODY: c_int = 4;

/// Names one of a rank's bodies that are started bit by bit, which could otherwise interleave.
pub(crate) type Lane = u16;
pub(crate) const LANES: Lane = 16_000;
const PROMISED: c_int = 32_767;
const _: () = assert!(of_lane(LANES) < PROMISED);

/// For a body with one of the user's tags.
pub(crate) const fn of_body(tag: Tag) -> c_int {
    FIRST_BODY + 2 * tag as c_int
}

pub(crate) const fn of_lane(lane: Lane) -> c_int {
    of_body(lane) + 1
}

/// The greatest of the user's tags that this MPI has room for.
pub(crate) fn greatest() -> Result<Tag> {
    ready()?;
    let (mut bound, mut found) = (std::ptr::null::<c_int>(), 0);
    // SAFETY: MPI is running, and this attribute is a pointer to an `int`.
    let bound = unsafe {
        let (key, place) = (ffi::MPI_TAG_UB as c_int, (&raw mut bound).cast());
        call!(MPI_Comm_get_attr(ffi::RSMPI_COMM_WORLD, key, place, &mut found))?;
        if found != 0 { *bound } else { PROMISED }
    };
    Ok(Tag::try_from((bound - FIRST_BODY) / 2).unwrap_or(Tag::MAX))
}
