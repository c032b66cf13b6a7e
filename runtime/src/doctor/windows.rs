//! One-sided access. Each result is read from the target's own memory.

use std::ffi::c_int;
use std::ptr::null_mut;

use mpi::ffi::{self, MPI_Aint};

use super::exam::{Exam, all_same, same, step};
use crate::comm::communicator::Comm;
use crate::comm::datatype::Datatype;
use crate::comm::runtime::{Owned, call};
use crate::comm::shared::same_node;
use crate::error::Result;
use crate::layout::Scalar;
use crate::window::take_turn;

/// The numbers that each rank exposes.
const LEN: usize = 1024;
const BYTES: MPI_Aint = size_of::<Numbers>() as _;

/// MPI need not align them.
type Numbers = [f64; LEN];

/// Where the memory of a window comes from. Libraries have other code for each.
#[derive(Clone, Copy)]
pub(super) enum Memory {
    Allocated,
    Attached,
    Shared,
}

/// What a rank's numbers are at first: not zero, and unlike those of any other.
fn initial(rank: usize) -> impl Iterator<Item = f64> {
    (1..=LEN).map(move |index| (rank * LEN + index) as f64)
}

pub(super) fn put_and_get(exam: &Exam) -> Result<()> {
    let window = Window::new(exam, exam.comm, Memory::Allocated)?;
    let (previous, next) = exam.neighbours();
    let (mut got, len, target) = (vec![0.0; LEN], LEN as c_int, next as c_int);
    let negated = |rank| initial(rank).map(|value| -value);
    let outgoing = Vec::from_iter(negated(exam.rank()));
    // SAFETY: each buffer holds `LEN` numbers, as the window does, and outlives its epoch.
    unsafe {
        let (to, from, number) =
            (got.as_mut_ptr().cast(), outgoing.as_ptr().cast(), ffi::RSMPI_DOUBLE);
        window.epoch(|raw| call!(MPI_Get(to, len, number, target, 0, len, number, raw)))?;
        window.epoch(|raw| call!(MPI_Put(from, len, number, target, 0, len, number, raw)))?;
    }
    all_same("MPI_Get between fences", 0, initial(next), &got)?;
    all_same("MPI_Put between fences", 0, negated(previous), &window.values())
}

/// All ranks add to every other number of rank 0 at once.
pub(super) fn accumulate(exam: &Exam, memory: Memory) -> Result<()> {
    let stride = size_of::<[f64; 2]>();
    let strided = exam.datatype(|_| Datatype::scalar(Scalar::F64).strided(LEN / 2, 1, stride))?;
    let window = Window::new(exam, exam.comm, memory)?;
    // A dynamic window counts from address zero.
    let is_attached = matches!(memory, Memory::Attached) && exam.rank() == 0;
    let start = exam.comm.greatest(if is_attached { window.first.addr() } else { 0 })? as _;
    let terms = Vec::from_iter((0..LEN / 2).map(|index| (index + exam.rank() + 1) as f64));
    // SAFETY: both sides have `LEN / 2` numbers, and the terms outlive the epoch.
    window.epoch(|raw| unsafe {
        let (from, len, number) = (terms.as_ptr().cast(), terms.len() as _, ffi::RSMPI_DOUBLE);
        call!(MPI_Accumulate(from, len, number, 0, start, 1, strided.raw(), ffi::RSMPI_SUM, raw))
    })?;
    let (mut expected, size) = (Vec::from_iter(initial(exam.rank())), exam.size());
    if exam.rank() == 0 {
        for (index, value) in expected.iter_mut().step_by(2).enumerate() {
            *value += (index * size + size * (size + 1) / 2) as f64;
        }
    }
    let call = "MPI_Accumulate with MPI_SUM of MPI_DOUBLE into a vector on rank 0";
    all_same(call, 0, expected, &window.values())
}

/// Each rank draws a ticket from a counter on rank 0.
pub(super) fn fetch_and_add(exam: &Exam) -> Result<()> {
    let window = Window::new(exam, exam.comm, Memory::Allocated)?;
    let (raw, one, mut ticket) = (window.handle.raw(), 1.0_f64, 0.0_f64);
    // SAFETY: both buffers hold a number, and outlive the lock.
    exam.comm.all_ok(unsafe {
        call!(MPI_Win_lock(ffi::MPI_LOCK_SHARED as _, 0, 0, raw)).and_then(|()| {
            let (from, to) = ((&raw const one).cast(), (&raw mut ticket).cast());
            call!(MPI_Fetch_and_op(from, to, ffi::RSMPI_DOUBLE, 0, 0, ffi::RSMPI_SUM, raw))
                .and(call!(MPI_Win_unlock(0, raw)))
        })
    })?;
    window.epoch(|_| Ok(()))?;
    let (size, tickets) = (exam.size(), exam.comm.share(ticket as u32 as usize)?.total);
    let call = "MPI_Fetch_and_op of 1 from each rank on a counter of 1";
    same(format!("{call}: the sum of the results"), size * (size + 1) / 2, tickets)?;
    match exam.rank() {
        0 => same(format!("{call}: the counter"), (size + 1) as f64, window.values()[0]),
        _ => Ok(()),
    }
}

/// Each rank doubles the numbers of the next on its node, by plain loads and stores.
pub(super) fn shared(exam: &Exam) -> Result<()> {
    let node = exam.comm.all_ok(same_node(exam.comm))?;
    let window = Window::new(exam, &node, Memory::Shared)?;
    let (next, mut len, mut theirs) = ((node.rank() + 1) % node.size(), 0, null_mut::<Numbers>());
    // SAFETY: each answer has a place.
    unsafe {
        let place = (&raw mut theirs).cast();
        step!(exam, MPI_Win_shared_query(window.handle.raw(), next, &mut len, &mut 0, place))?;
    }
    // The standard has the segments adjacent, in rank order. They may not be followed otherwise.
    let distance = theirs.addr().wrapping_sub(window.first.addr()) as MPI_Aint;
    let expected = (BYTES, (next - node.rank()) as MPI_Aint * BYTES);
    let call = "MPI_Win_shared_query: the size of the next segment and the distance to it";
    exam.comm.all_ok(same(call, expected, (len, distance)))?;
    window.epoch(|_| {
        // SAFETY: the segment holds `LEN` numbers, which no other rank touches in this epoch.
        unsafe { theirs.write_unaligned(theirs.read_unaligned().map(|value| 2.0 * value)) };
        Ok(())
    })?;
    let expected = initial(node.rank() as usize).map(|value| 2.0 * value);
    all_same("stores into memory from MPI_Win_allocate_shared", 0, expected, &window.values())
}

/// `LEN` numbers on each rank. All ranks must drop it together.
struct Window<'a> {
    exam: &'a Exam<'a>,
    handle: Owned<ffi::MPI_Win>,
    first: *mut Numbers,
    /// Freed after the window that it is attached to.
    _attached: Vec<f64>,
}

impl<'a> Window<'a> {
    fn new(exam: &'a Exam, comm: &Comm, memory: Memory) -> Result<Self> {
        let mut attached = vec![0.0; LEN];
        let mut first = attached.as_mut_ptr().cast::<Numbers>();
        let _turn = take_turn(exam.comm)?;
        // SAFETY: each answer has a place, the memory holds `LEN` numbers, and the window is freed
        // once, and only if all ranks have it.
        let handle = unsafe {
            let (info, all, place) = (ffi::RSMPI_INFO_NULL, comm.raw(), (&raw mut first).cast());
            let mut raw = ffi::RSMPI_WIN_NULL;
            exam.comm.all_ok(match memory {
                Memory::Allocated => call!(MPI_Win_allocate(BYTES, 1, info, all, place, &mut raw)),
                Memory::Attached => call!(MPI_Win_create_dynamic(info, all, &mut raw)),
                Memory::Shared => {
                    call!(MPI_Win_allocate_shared(BYTES, 1, info, all, place, &mut raw))
                }
            })?;
            let handle = Owned::new(raw, ffi::MPI_Win_free);
            step!(exam, MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            if let Memory::Attached = memory {
                step!(exam, MPI_Win_attach(raw, first.cast(), BYTES))?;
            }
            for (index, value) in initial(comm.rank() as usize).enumerate() {
                first.cast::<f64>().add(index).write_unaligned(value);
            }
            handle
        };
        let window = Self { exam, handle, first, _attached: attached };
        window.epoch(|_| Ok(()))?;
        Ok(window)
    }

    /// Runs `access` between two fences, and fails together.
    fn epoch(&self, access: impl FnOnce(ffi::MPI_Win) -> Result<()>) -> Result<()> {
        let raw = self.handle.raw();
        // SAFETY: the window is live.
        unsafe {
            step!(self.exam, MPI_Win_fence(0, raw))?;
            let accessed = access(raw);
            let closed = call!(MPI_Win_fence(ffi::MPI_MODE_NOSUCCEED as _, raw));
            self.exam.comm.all_ok(accessed.and(closed))
        }
    }

    /// This rank's numbers, between epochs.
    fn values(&self) -> Numbers {
        // SAFETY: the memory holds `LEN` numbers.
        unsafe { self.first.read_unaligned() }
    }
}
