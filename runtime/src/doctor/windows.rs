//! One-sided access. Each result is read from the target's own memory.

use std::ffi::c_int;
use std::ptr::null_mut;

use mpi::ffi::{self, MPI_Aint};

use super::context::{Context, all_same, same};
use crate::comm::communicator::Comm;
use crate::comm::datatype::Datatype;
use crate::comm::runtime::{Owned, call};
use crate::comm::shared::same_node;
use crate::error::Result;
use crate::layout::Scalar;
use crate::window::lock_window_creation;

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

pub(super) fn put_and_get(context: &Context) -> Result<()> {
    let window = Window::new(context, context.comm, Memory::Allocated)?;
    let (previous, next) = context.neighbours();
    let negated = |rank| initial(rank).map(|value| -value);
    let (mut got, mut outgoing) = (vec![0.0; LEN], Vec::from_iter(negated(context.rank())));
    window.access(Access::Get, next, &mut got)?;
    window.access(Access::Put, next, &mut outgoing)?;
    all_same("MPI_Get between fences", 0, initial(next), &got)?;
    all_same("MPI_Put between fences", 0, negated(previous), &window.values())
}

/// All ranks add to every other number of rank 0 at once.
pub(super) fn accumulate(context: &Context, memory: Memory) -> Result<()> {
    let stride = size_of::<[f64; 2]>();
    let strided =
        context.datatype(|_| Datatype::scalar(Scalar::F64).strided(LEN / 2, 1, stride))?;
    let window = Window::new(context, context.comm, memory)?;
    // A dynamic window counts from address zero.
    let is_attached = matches!(memory, Memory::Attached) && context.rank() == 0;
    let start = context.comm.greatest(if is_attached { window.first.addr() } else { 0 })? as _;
    let mut terms = Vec::from_iter((0..LEN / 2).map(|index| (index + context.rank() + 1) as f64));
    window.access(Access::AddToEveryOther { start, strided: &strided }, 0, &mut terms)?;
    let (mut expected, size) = (Vec::from_iter(initial(context.rank())), context.size());
    if context.rank() == 0 {
        for (index, value) in expected.iter_mut().step_by(2).enumerate() {
            *value += (index * size + size * (size + 1) / 2) as f64;
        }
    }
    let call = "MPI_Accumulate with MPI_SUM of MPI_DOUBLE into a vector on rank 0";
    all_same(call, 0, expected, &window.values())
}

/// Each rank draws a ticket from a counter on rank 0.
pub(super) fn fetch_and_add(context: &Context) -> Result<()> {
    let window = Window::new(context, context.comm, Memory::Allocated)?;
    let mut numbers = [1.0, 0.0];
    window.access(Access::FetchAndAdd, 0, &mut numbers)?;
    window.epoch(|| Ok(()))?;
    let [_, ticket] = numbers;
    let (size, tickets) = (context.size(), context.comm.share(ticket as u32 as usize)?.total);
    let call = "MPI_Fetch_and_op of 1 from each rank on a counter of 1";
    same(format!("{call}: the sum of the results"), size * (size + 1) / 2, tickets)?;
    match context.rank() {
        0 => same(format!("{call}: the counter"), (size + 1) as f64, window.values()[0]),
        _ => Ok(()),
    }
}

/// Each rank doubles the numbers of the next on its node, by plain loads and stores.
pub(super) fn shared(context: &Context) -> Result<()> {
    let node = context.comm.all_ok(same_node(context.comm))?;
    let window = Window::new(context, &node, Memory::Shared)?;
    let (next, mut len, mut theirs) = ((node.rank() + 1) % node.size(), 0, null_mut::<Numbers>());
    // SAFETY: the query writes to three locals. `theirs` is only followed once it has proved to be
    // a segment of `LEN` numbers, which no other rank touches in that epoch.
    unsafe {
        let (raw, place) = (window.handle.raw(), (&raw mut theirs).cast());
        context.comm.all_ok(call!(MPI_Win_shared_query(raw, next, &mut len, &mut 0, place)))?;
        // The standard has the segments adjacent, in rank order.
        let distance = theirs.addr().wrapping_sub(window.first.addr()) as MPI_Aint;
        let expected = (BYTES, (next - node.rank()) as MPI_Aint * BYTES);
        let call = "MPI_Win_shared_query: the size of the next segment and the distance to it";
        context.comm.all_ok(same(call, expected, (len, distance)))?;
        window.epoch(|| {
            theirs.write_unaligned(theirs.read_unaligned().map(|value| 2.0 * value));
            Ok(())
        })?;
    }
    let expected = initial(node.rank() as usize).map(|value| 2.0 * value);
    all_same("stores into memory from MPI_Win_allocate_shared", 0, expected, &window.values())
}

enum Access<'a> {
    Get,
    Put,
    AddToEveryOther {
        start: MPI_Aint,
        strided: &'a Datatype,
    },
    /// Adds the first number of the buffer, and fetches into the second.
    FetchAndAdd,
}

/// `LEN` numbers on each rank. All ranks must drop it together.
struct Window<'a> {
    context: &'a Context<'a>,
    handle: Owned<ffi::MPI_Win>,
    first: *mut Numbers,
    /// Freed after the window that it is attached to.
    _attached: Vec<f64>,
}

impl<'a> Window<'a> {
    fn new(context: &'a Context, comm: &Comm, memory: Memory) -> Result<Self> {
        let mut attached = vec![0.0; LEN];
        let mut first = attached.as_mut_ptr().cast::<Numbers>();
        let _lock = lock_window_creation(context.comm)?;
        // SAFETY: MPI writes only to locals, the memory holds `LEN` numbers, and the window is freed
        // once, and only if all ranks have it.
        let handle = unsafe {
            let (info, all, place) = (ffi::RSMPI_INFO_NULL, comm.raw(), (&raw mut first).cast());
            let mut raw = ffi::RSMPI_WIN_NULL;
            context.comm.all_ok(match memory {
                Memory::Allocated => call!(MPI_Win_allocate(BYTES, 1, info, all, place, &mut raw)),
                Memory::Attached => call!(MPI_Win_create_dynamic(info, all, &mut raw)),
                Memory::Shared => {
                    call!(MPI_Win_allocate_shared(BYTES, 1, info, all, place, &mut raw))
                }
            })?;
            let handle = Owned::new(raw, ffi::MPI_Win_free);
            context.comm.all_ok(call!(MPI_Win_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN)))?;
            if let Memory::Attached = memory {
                context.comm.all_ok(call!(MPI_Win_attach(raw, first.cast(), BYTES)))?;
            }
            for (index, value) in initial(comm.rank() as usize).enumerate() {
                first.cast::<f64>().add(index).write_unaligned(value);
            }
            handle
        };
        let window = Self { context, handle, first, _attached: attached };
        window.epoch(|| Ok(()))?;
        Ok(window)
    }

    /// Makes one access to `target` in an epoch of its own, and fails together.
    fn access(&self, access: Access, target: usize, buffer: &mut [f64]) -> Result<()> {
        assert!((2..=LEN).contains(&buffer.len()));
        let (ours, len, target) = (buffer.as_mut_ptr(), buffer.len() as c_int, target as c_int);
        // SAFETY: the buffer has `len` numbers, at least two, and the target has as many. The epoch
        // ends while the buffer is borrowed.
        unsafe {
            let (buffer, number, sum) = (ours.cast(), ffi::RSMPI_DOUBLE, ffi::RSMPI_SUM);
            let raw = self.handle.raw();
            match access {
                Access::Get => {
                    self.epoch(|| call!(MPI_Get(buffer, len, number, target, 0, len, number, raw)))
                }
                Access::Put => {
                    self.epoch(|| call!(MPI_Put(buffer, len, number, target, 0, len, number, raw)))
                }
                Access::AddToEveryOther { start, strided } => self.epoch(|| {
                    let strided = strided.raw();
                    call!(MPI_Accumulate(buffer, len, number, target, start, 1, strided, sum, raw))
                }),
                Access::FetchAndAdd => {
                    let fetched = ours.add(1).cast();
                    let locked = call!(MPI_Win_lock(ffi::MPI_LOCK_SHARED as _, target, 0, raw));
                    self.context.comm.all_ok(locked.and_then(|()| {
                        call!(MPI_Fetch_and_op(buffer, fetched, number, target, 0, sum, raw))
                            .and(call!(MPI_Win_unlock(target, raw)))
                    }))
                }
            }
        }
    }

    /// Runs `access` between two fences, and fails together.
    fn epoch(&self, access: impl FnOnce() -> Result<()>) -> Result<()> {
        let raw = self.handle.raw();
        // SAFETY: the window is live.
        unsafe {
            self.context.comm.all_ok(call!(MPI_Win_fence(0, raw)))?;
            let accessed = access();
            let closed = call!(MPI_Win_fence(ffi::MPI_MODE_NOSUCCEED as _, raw));
            self.context.comm.all_ok(accessed.and(closed))
        }
    }

    /// This rank's numbers, between epochs.
    fn values(&self) -> Numbers {
        // SAFETY: the memory holds `LEN` numbers.
        unsafe { self.first.read_unaligned() }
    }
}
