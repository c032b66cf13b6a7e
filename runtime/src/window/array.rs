//! [`Window`]: an array of records on each rank.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};

use mpi::Rank;
use mpi::traits::Communicator;

use super::access::TargetPart;
use super::epoch::Epoch;
use super::fence::{RawWindow, Targets};
use crate::comm::communicator::Comm;
use crate::comm::shared::{Node, SharedMemory};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::memory::{CellVec, Memory};
use crate::layout::{H5MpiType, Layout};
use crate::records::{Cells, CellsMut, Records, RecordsMut};

/// Records on each rank that the others can read and change without its help.
///
/// Between fences a window is a plain slice of this rank's records. During a
/// [`fence`](Self::fence) it is borrowed, and all access goes through the [`Epoch`].
///
/// ```no_run
/// use h5mpi::{H5MpiType, Operation, Window};
///
/// #[derive(H5MpiType, Clone, Copy, Default)]
/// struct Bin { weight: f64, hits: u32 }
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let mut bins = Window::new(&universe.world(), [Bin::default(); 16])?;
/// bins.fence(|epoch| {
///     epoch.accumulate((0, 3..4), [Bin { weight: 0.5, hits: 1 }], Operation::Sum)
/// })?;
/// println!("{} hits", bins[3].hits);
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// Creating a window is collective. Dropping one is not, and it may outlive MPI.
#[doc(alias = "MPI_Win_allocate")]
pub struct Window<T, const D: usize = 1> {
    // Dropped first, so that MPI lets go of the memory before it is freed.
    raw: RawWindow,
    records: Storage<T>,
    shape: [usize; D],
}

enum Storage<T> {
    /// The caller's own vector, so that there is no second copy.
    Heap(Vec<T>),
    Shared(CellVec<T>),
}

/// Some of one rank's records in a [`Window`]: `(rank, 2..6)`, or `(rank, [0..2, 4..8])`.
#[derive(Clone, Debug)]
pub struct Target<const D: usize = 1> {
    rank: Rank,
    ranges: [Range<usize>; D],
}

// SAFETY: a window owns its records, and each fence checks that its thread may call MPI.
unsafe impl<T: Send, const D: usize> Send for Window<T, D> {}

impl<T: H5MpiType> Window<T> {
    /// A window of `records`. Ranks may have different numbers of them, or none. Collective.
    ///
    /// # Errors
    ///
    /// If the ranks' types differ in their fields, or in how they lie in memory.
    pub fn new(comm: &impl Communicator, records: impl Into<Vec<T>>) -> Result<Self> {
        let records = records.into();
        Self::with_shape(comm, [records.len()], records)
    }
}

impl<T: H5MpiType, const D: usize> Window<T, D> {
    /// [`new`](Window::new) for a row-major array of 1 to 4 dimensions, with a shape for each rank.
    pub fn with_shape(
        comm: &impl Communicator,
        shape: [usize; D],
        records: impl Into<Vec<T>>,
    ) -> Result<Self> {
        const { T::LAYOUT.assert_fixed_size("a window exposes the bytes of its records") };
        let (comm, records) = (Comm::duplicate(comm)?, records.into());
        let (node, shared) = prepare(&comm, T::LAYOUT, shape.into(), records.len())?;
        let memory = shared.map(|memory| Memory::in_segment(memory, offset(T::LAYOUT)));
        let shared = memory.as_ref().and_then(Memory::shared).cloned();
        let records = match memory {
            Some(memory) => Storage::Shared(memory.fill(records.len(), records.into_iter())),
            None => Storage::Heap(records),
        };
        let cells = Cells::row_major(Records::of(records.as_slice()), shape.into());
        let raw = RawWindow::new(comm, &node, T::LAYOUT, cells, shared)?;
        Ok(Self { raw, records, shape })
    }

    /// Opens the records of all ranks to each other while `work` runs. Collective.
    ///
    /// When it returns, every change that any rank made is in place. If `work` fails on one rank,
    /// all get its error, and the changes made until then stand. A panic in it ends the job.
    #[doc(alias = "MPI_Win_fence")]
    pub fn fence<'env, R>(
        &mut self,
        work: impl FnOnce(&mut Epoch<'_, 'env, T, Target<D>>) -> Result<R>,
    ) -> Result<R> {
        let own =
            CellsMut::row_major(RecordsMut::of(self.records.as_mut_slice()), self.shape.into());
        Epoch::fence(&mut self.raw, own, &Target::locate, work)
    }
}

impl<T, const D: usize> Window<T, D> {
    /// The shape of this rank's records.
    pub fn shape(&self) -> [usize; D] {
        self.shape
    }

    /// The shape of the records of `rank`, if there is such a rank.
    pub fn shape_of(&self, rank: Rank) -> Option<[usize; D]> {
        self.raw.targets.shape_of(rank).ok().map(Axes::to_array)
    }

    /// Whether all ranks reach each other's records through shared memory.
    pub fn shares_memory(&self) -> bool {
        self.raw.shares_memory()
    }
}

impl<T> Storage<T> {
    #[inline]
    fn as_slice(&self) -> &[T] {
        match self {
            Self::Heap(records) => records,
            Self::Shared(records) => records,
        }
    }

    #[inline]
    fn as_mut_slice(&mut self) -> &mut [T] {
        match self {
            Self::Heap(records) => records,
            Self::Shared(records) => records,
        }
    }
}

/// Checks the shape and the type, and finds shared memory if all ranks are on one node.
fn prepare(
    comm: &Comm,
    layout: &Layout,
    shape: Axes,
    len: usize,
) -> Result<(Node, Option<SharedMemory>)> {
    let fits = shape.checked_cells(layout.size()).and_then(|cells| {
        ensure!(
            cells == len,
            Input,
            "the shape {shape:?} has {cells} records, but {len} were given"
        );
        Ok(())
    });
    RawWindow::agree(comm, layout, shape.len(), fits)?;
    let node = Node::new(comm, None)?;
    let can_share = node.size() == comm.size() as usize && layout.align() <= SharedMemory::ALIGN;
    let shared =
        if can_share { node.allocate(offset(layout) + len * layout.size())? } else { None };
    Ok((node, shared))
}

/// Where records start in shared memory. A large vector starts just after a page does, and a copy
/// is slow when its destination is a few bytes further into a page than its source.
fn offset(layout: &Layout) -> usize {
    layout.align().max(2048)
}

impl<const D: usize> Target<D> {
    #[inline]
    fn locate(&self, targets: &Targets, parts: &mut Vec<TargetPart>) -> Result<Axes> {
        let rank = self.rank;
        let there = Region::checked(&self.ranges, targets.shape_of(rank)?)
            .map_err(|error| error.within(format_args!("the window of rank {rank}")))?;
        if there.cells() > 0 {
            parts.push(TargetPart { rank, there, here: Region::whole(there.shape) });
        }
        Ok(there.shape)
    }
}

impl From<(Rank, Range<usize>)> for Target {
    #[inline]
    fn from((rank, range): (Rank, Range<usize>)) -> Self {
        Self { rank, ranges: [range] }
    }
}

impl<const D: usize> From<(Rank, [Range<usize>; D])> for Target<D> {
    fn from((rank, ranges): (Rank, [Range<usize>; D])) -> Self {
        Self { rank, ranges }
    }
}

impl<T, const D: usize> Deref for Window<T, D> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.records.as_slice()
    }
}

impl<T, const D: usize> DerefMut for Window<T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.records.as_mut_slice()
    }
}

impl<T, const D: usize> AsRef<[T]> for Window<T, D> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T, const D: usize> fmt::Debug for Window<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("shape", &self.shape).finish_non_exhaustive()
    }
}
