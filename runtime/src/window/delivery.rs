//! The end of a fence: a barrier that carries the outboxes to their targets.
//!
//! In round k each rank writes to the one 2^k further on, and passes on the parcels whose remaining
//! way has that bit. After log P rounds every parcel has arrived, and every rank knows that all have
//! finished. A parcel holds a short outbox, or announces a long one, which goes straight there.

use std::collections::BTreeMap;
use std::ffi::c_int;

use mpi::{Rank, ffi};

use super::queue::Outbox;
use crate::comm::communicator::Comm;
use crate::comm::progress;
use crate::comm::runtime::{call, ready};
use crate::comm::shared::wait_until;
use crate::error::Result;

/// A longer outbox costs more to pass on than a message of its own does.
const PARCEL_BYTES: usize = 4 << 10;
/// Bounds the parcels on one rank, which are never more than there are ranks, and its answers.
const HELD_BYTES: usize = 4 << 20;

const ROUND: c_int = 0;
const LONG: c_int = 1;
const ANSWER: c_int = 2;

/// What starts a parcel.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Label {
    target: Rank,
    origin: Rank,
    /// Zero if the calls come separately.
    calls_len: u32,
    answer_len: u32,
}

/// Delivers the outboxes and fills in their answers. Once all ranks are here, calls `arrived`, and
/// then `serve` with each outbox for this rank. Tells whether `failed` holds on any. Collective.
///
/// # Safety
///
/// After an error MPI may still use buffers that are gone, so unless it has ended the job must.
pub(super) unsafe fn deliver(
    comm: &Comm,
    outboxes: &mut BTreeMap<Rank, Outbox>,
    inbox: &mut Vec<u8>,
    failed: bool,
    arrived: impl FnOnce() -> Result<()>,
    mut serve: impl FnMut(&[u8], &mut [u8]) -> Result<()>,
) -> Result<bool> {
    ready()?;
    let longest = PARCEL_BYTES.min(HELD_BYTES / comm.size() as usize);
    let (mut parcels, mut requests) = (Vec::new(), Vec::new());
    // SAFETY: MPI is running, and each buffer is left alone until its request is complete.
    unsafe {
        for (&target, Outbox { calls, answer, .. }) in outboxes {
            if calls.is_empty() {
                continue;
            }
            let carried = if calls.len() <= longest { &calls[..] } else { &[] };
            let (calls_len, answer_len) = (carried.len() as u32, answer.len() as u32);
            let label = Label { target, origin: comm.rank(), calls_len, answer_len };
            parcels.extend(bytemuck::bytes_of(&label));
            parcels.extend(carried);
            if carried.len() < calls.len() {
                requests.push(start_send(comm, calls, target, LONG)?);
            }
            if !answer.is_empty() {
                requests.push(start_receive(comm, answer, target, ANSWER)?);
            }
        }
        let any_failed = pass_on(comm, &mut parcels, failed)?;
        arrived()?;
        let (mut answers, mut held) = (Vec::new(), 0);
        for (Label { origin, calls_len, answer_len, .. }, parcel) in each_parcel(&parcels) {
            let mut answer = vec![0; answer_len as usize];
            if calls_len == 0 {
                inbox.clear();
                receive(comm, inbox, origin, LONG)?;
            }
            serve(if calls_len == 0 { inbox } else { &parcel[size_of::<Label>()..] }, &mut answer)?;
            if answer_len > 0 {
                held += answer.len();
                answers.push((start_send(comm, &answer, origin, ANSWER)?, answer));
            }
            // Their receives have been started, so this waits for no rank to do anything else.
            if held > HELD_BYTES {
                held = 0;
                answers.drain(..).try_for_each(|(request, _answer)| wait(request))?;
            }
        }
        requests.extend(answers.iter().map(|(request, _)| request));
        requests.into_iter().try_for_each(|request| wait(request)).map(|()| any_failed)
    }
}

/// Exchanges this rank's parcels for those that are meant for it.
///
/// # Safety
///
/// As for [`deliver`], and MPI must be running.
unsafe fn pass_on(comm: &Comm, parcels: &mut Vec<u8>, mut failed: bool) -> Result<bool> {
    let (rank, size) = (i64::from(comm.rank()), i64::from(comm.size()));
    for step in (0..).map(|round| 1 << round).take_while(|&step| step < size) {
        let (mut going, mut staying) = (Vec::new(), Vec::new());
        for (label, parcel) in each_parcel(parcels) {
            let way = (i64::from(label.target) - rank).rem_euclid(size);
            if way & step == 0 { &mut staying } else { &mut going }.extend(parcel);
        }
        going.push(failed.into());
        *parcels = staying;
        let [ahead, behind] = [step, -step].map(|by| (rank + by).rem_euclid(size) as Rank);
        // SAFETY: passed on from the caller.
        unsafe {
            let request = start_send(comm, &going, ahead, ROUND)?;
            receive(comm, parcels, behind, ROUND).and_then(|()| wait(request))?;
        }
        failed |= parcels.pop() == Some(1);
    }
    Ok(failed)
}

fn each_parcel(mut parcels: &[u8]) -> impl Iterator<Item = (Label, &[u8])> {
    std::iter::from_fn(move || {
        let label: Label = bytemuck::pod_read_unaligned(parcels.get(..size_of::<Label>())?);
        Some((label, parcels.split_off(..size_of::<Label>() + label.calls_len as usize)?))
    })
}

/// Adds a message of any length to `bytes`.
///
/// # Safety
///
/// MPI must be running.
unsafe fn receive(comm: &Comm, bytes: &mut Vec<u8>, source: Rank, tag: c_int) -> Result<()> {
    // SAFETY: a status is all integers, and there is room for the message that was probed.
    unsafe {
        let (mut status, mut found, mut len) = (std::mem::zeroed(), 0, 0);
        let (byte, raw, mut probed) = (ffi::RSMPI_UINT8_T, comm.raw(), Ok(()));
        wait_until(comm, || {
            probed = call!(MPI_Iprobe(source, tag, raw, &mut found, &mut status));
            found != 0 || probed.is_err()
        })?;
        probed.and_then(|()| call!(MPI_Get_count(&status, byte, &mut len)))?;
        bytes.reserve_exact(len as usize);
        let room = bytes.spare_capacity_mut().as_mut_ptr().cast();
        call!(MPI_Recv(room, len, byte, source, tag, raw, ffi::RSMPI_STATUS_IGNORE))?;
        bytes.set_len(bytes.len() + len as usize);
    }
    Ok(())
}

/// # Safety
///
/// MPI must be running, and has the bytes until the request is complete.
unsafe fn start_send(comm: &Comm, bytes: &[u8], to: Rank, tag: c_int) -> Result<ffi::MPI_Request> {
    let (first, len) = (bytes.as_ptr().cast(), bytes.len() as c_int);
    // SAFETY: passed on from the caller.
    unsafe {
        let mut request = ffi::RSMPI_REQUEST_NULL;
        call!(MPI_Isend(first, len, ffi::RSMPI_UINT8_T, to, tag, comm.raw(), &mut request))?;
        Ok(request)
    }
}

/// # Safety
///
/// As for [`start_send`].
unsafe fn start_receive(
    comm: &Comm,
    room: &mut [u8],
    from: Rank,
    tag: c_int,
) -> Result<ffi::MPI_Request> {
    let (first, len) = (room.as_mut_ptr().cast(), room.len() as c_int);
    // SAFETY: passed on from the caller.
    unsafe {
        let mut request = ffi::RSMPI_REQUEST_NULL;
        call!(MPI_Irecv(first, len, ffi::RSMPI_UINT8_T, from, tag, comm.raw(), &mut request))?;
        Ok(request)
    }
}

/// # Safety
///
/// MPI must be running, and the request live.
unsafe fn wait(request: ffi::MPI_Request) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { progress::wait(request, ffi::RSMPI_STATUS_IGNORE) }
}
