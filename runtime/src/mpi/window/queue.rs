//! Changes that wait for the end of the fence, when each target gets them in one message.

use std::collections::BTreeMap;
use std::ffi::c_int;

use mpi::{Rank, ffi};

use super::recipe::{Recipe, Recipes};
use crate::convert::Buffer;
use crate::error::Result;
use crate::geometry::{Axes, Region, Strided};
use crate::mpi_backend::comm::Comm;
use crate::mpi_backend::runtime::{call, ready};
use crate::mpi_backend::shared::wait_until;

const NUMBER: usize = size_of::<usize>();
const TAG: c_int = 0;

/// For each target, its changes in order. One is the length of a recipe's key, the key, the start
/// and the shape of a region, and the packed fields.
#[derive(Default)]
pub(super) struct Queue {
    outboxes: BTreeMap<Rank, Vec<u8>>,
    bytes: usize,
}

/// A change as it lies in an outbox or a message.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) recipe: usize,
    pub(super) region: Region,
    pub(super) values: Strided,
}

impl Queue {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn has(&self, rank: Rank) -> bool {
        self.outboxes.contains_key(&rank)
    }

    /// # Safety
    ///
    /// `here` must be records to read, in the shape of `region`.
    pub(super) unsafe fn push(
        &mut self,
        rank: Rank,
        region: &Region,
        here: &Strided,
        recipe: &Recipe,
    ) -> Result<()> {
        let (outbox, size) = (self.outboxes.entry(rank).or_default(), recipe.pack.target_size());
        let (before, len) = (outbox.len(), region.cells() * size);
        outbox.extend(recipe.key.len().to_ne_bytes());
        outbox.extend(&recipe.key);
        outbox.extend(bytemuck::cast_slice(&region.start));
        outbox.extend(bytemuck::cast_slice(&region.shape));
        outbox.reserve(len);
        // SAFETY: the room is reserved, and packed fields leave no gaps in it.
        let packed = unsafe {
            let values = Strided::packed(outbox.as_mut_ptr().add(outbox.len()), region.shape, size);
            let packed = here.transfer(&recipe.pack, &values, region.start);
            outbox.set_len(if packed.is_ok() { outbox.len() + len } else { before });
            packed
        };
        self.bytes += outbox.len() - before;
        packed
    }

    /// Takes out the changes for one rank.
    pub(super) fn take(&mut self, rank: Rank) -> Vec<u8> {
        let outbox = self.outboxes.remove(&rank).unwrap_or_default();
        self.bytes -= outbox.len();
        outbox
    }

    /// The rank with the most bytes waiting.
    pub(super) fn fullest(&self) -> Option<Rank> {
        self.outboxes.iter().max_by_key(|(_, outbox)| outbox.len()).map(|(rank, _)| *rank)
    }

    /// Sends every outbox, passes each message that arrives to `receive`, and tells whether `failed`
    /// holds on any rank. Collective.
    ///
    /// No rank knows who will write to it. Each joins a reduction once its own messages have been
    /// taken, so when that completes none is under way.
    pub(super) fn deliver(
        &mut self,
        comm: &Comm,
        failed: bool,
        mut receive: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        ready()?;
        let (mut any_failed, raw) = (i32::from(failed), comm.raw());
        // SAFETY: MPI is running. The buffers outlive their requests, since the caller ends the job
        // over any error.
        unsafe {
            let mut requests = vec![ffi::RSMPI_REQUEST_NULL; self.outboxes.len()];
            for ((&rank, outbox), request) in self.outboxes.iter().zip(&mut requests) {
                let (bytes, len) = (outbox.as_ptr().cast(), outbox.len() as c_int);
                call!(MPI_Issend(bytes, len, ffi::RSMPI_UINT8_T, rank, TAG, raw, request))?;
            }
            serve_until_done(comm, &mut requests, &mut receive)?;
            let (own, mut request) = (any_failed, [ffi::RSMPI_REQUEST_NULL]);
            let (own, all) = ((&raw const own).cast(), (&raw mut any_failed).cast());
            call!(MPI_Iallreduce(
                own,
                all,
                1,
                ffi::RSMPI_INT32_T,
                ffi::RSMPI_MAX,
                raw,
                &mut request[0]
            ))?;
            serve_until_done(comm, &mut request, &mut receive)?;
        }
        *self = Self::default();
        Ok(any_failed != 0)
    }
}

/// # Safety
///
/// MPI must be running, and the requests live or null.
unsafe fn serve_until_done(
    comm: &Comm,
    requests: &mut [ffi::MPI_Request],
    receive: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    // SAFETY: a status is all integers, and the buffer has room for the message that was probed.
    let mut poll = || unsafe {
        let (mut status, mut found, mut len, mut done) = (std::mem::zeroed(), 0, 0, 0);
        let (byte, raw) = (ffi::RSMPI_UINT8_T, comm.raw());
        call!(MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, TAG, raw, &mut found, &mut status))?;
        if found != 0 {
            call!(MPI_Get_count(&status, byte, &mut len))?;
            let mut message = Buffer::uninit(len as usize, 1)?;
            let (bytes, source) = (message.as_mut_ptr(), status.MPI_SOURCE);
            call!(MPI_Recv(bytes.cast(), len, byte, source, TAG, raw, ffi::RSMPI_STATUS_IGNORE))?;
            receive(std::slice::from_raw_parts(bytes, len as usize))?;
        }
        let (count, ignore) = (requests.len() as c_int, ffi::RSMPI_STATUSES_IGNORE);
        call!(MPI_Testall(count, requests.as_mut_ptr(), &mut done, ignore))?;
        Ok(done != 0)
    };
    let mut outcome = Ok(false);
    wait_until(comm, || {
        outcome = poll();
        outcome != Ok(false)
    })?;
    outcome.map(drop)
}

/// Reads the next change, for records with so many axes, and moves `bytes` past it.
pub(super) fn next_change(bytes: &mut &[u8], axes: usize, recipes: &mut Recipes) -> Result<Change> {
    let mut take = |len: usize| bytes.split_off(..len).expect("whole changes");
    let number = |bytes: &[u8]| bytemuck::pod_read_unaligned::<usize>(bytes);
    let key_len = number(take(NUMBER));
    let recipe = recipes.for_key(take(key_len))?;
    let [start, shape] = [(); 2].map(|()| Axes::from_fn(axes, |_| number(take(NUMBER))));
    let (region, size) = (Region { start, shape }, recipes[recipe].pack.target_size());
    let values = Strided::packed(take(region.cells() * size).as_ptr().cast_mut(), shape, size);
    Ok(Change { recipe, region, values })
}
