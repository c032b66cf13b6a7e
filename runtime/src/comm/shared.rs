//! The ranks of one node, and allocating memory that they share.
//!
//! Ranks synchronise there with the types of [`counter`](super::counter), and in no other way.

use std::hash::{BuildHasher, RandomState};

use bytemuck::Zeroable;
use mpi::{Rank, ffi};

use super::mapping::{self, Mapping};
use super::runtime::{call, ready};
pub(crate) use super::segments::{SharedMemory, SharedSignals};
use super::shared_gather::SharedGather;
use crate::comm::communicator::Comm;
use crate::error::{Result, ensure, error};

/// Limits how many ranks count as sharing a node, unless the program sets a limit itself.
const LIMIT_VARIABLE: &str = "H5MPI_RANKS_PER_NODE";

/// The ranks of a communicator that share memory with this one.
pub(crate) struct Node {
    comm: Comm,
    /// Their ranks in the parent communicator, ascending.
    members: Vec<usize>,
}

impl Node {
    /// Collective. With a `limit`, each node is cut into groups of so many ranks.
    pub(crate) fn new(parent: &Comm, limit: Option<usize>) -> Result<Self> {
        let limit = parent.all_ok(chosen_limit(limit))?;
        let limit = parent.least([limit.min(Rank::MAX as usize) as i64])?[0] as Rank;
        let whole = same_node(parent)?;
        let comm = split(&whole, Some(whole.rank() / limit))?;
        Ok(Self { members: comm.all_gather(&[parent.rank() as usize])?, comm })
    }

    /// The place on this node of a rank of the parent communicator, if it is here.
    pub(crate) fn index_of(&self, rank: Rank) -> Option<usize> {
        self.members.binary_search(&(rank as usize)).ok()
    }

    /// The number of ranks here.
    pub(crate) fn size(&self) -> usize {
        self.members.len()
    }

    /// Has the later agreements of `comm` go through shared memory, if this is all of its ranks. That
    /// pays for a communicator with many small calls. Collective.
    pub(crate) fn share_agreements(&self, comm: &Comm) -> Result<()> {
        if self.size() == comm.size() as usize
            && let Some(contributions) = self.allocate_signals(SharedGather::PER_RANK, 0)?
        {
            comm.set_shared_gather(SharedGather::new(contributions));
        }
        Ok(())
    }

    /// Whether `holds` is true on every rank of the node. Collective on the node.
    pub(crate) fn all(&self, holds: bool) -> Result<bool> {
        self.comm.all(holds)
    }

    /// [`allocate`](Self::allocate) for `count` signals, as many on all ranks, and `len` bytes.
    pub(crate) fn allocate_signals<S: Zeroable + Sync>(
        &self,
        count: usize,
        len: usize,
    ) -> Result<Option<SharedSignals<S>>> {
        let memory = self.allocate(count * size_of::<S>() + len)?;
        Ok(memory.map(|memory| SharedSignals::new(memory, count)))
    }

    /// Collective on the node. Gives this rank a segment of `len` bytes that starts on a page.
    ///
    /// Every rank gets `None` if there is nobody to share with or shared memory is short.
    pub(crate) fn allocate(&self, len: usize) -> Result<Option<SharedMemory>> {
        ready()?;
        if self.size() == 1 {
            return Ok(None);
        }
        // MPI aligns a segment as it likes, so there is a page to spare. The cap keeps the sum
        // from overflowing, and is more than any node has.
        let page = rustix::param::page_size();
        let padded = len.clamp(1, isize::MAX as usize / self.size() / 2);
        let padded = padded.next_multiple_of(page) + page;
        let mut starts = vec![0];
        for len in self.comm.all_gather(&[padded])? {
            starts.push(starts[starts.len() - 1] + len);
        }
        // Ask first: when the window does not fit, Open MPI fails on one rank and the rest hang.
        if !self.comm.all(len < padded && mapping::has_room_for(starts[self.size()]))? {
            return Ok(None);
        }
        let own = self.comm.rank() as usize;
        let ours = starts[own]..starts[own + 1] - page;
        let mut pages = self.map_window(padded, &starts)?;
        if !self.comm.all(pages.as_ref().is_some_and(|pages| pages.commit(&ours)))? {
            return Ok(None);
        }
        #[cfg(target_os = "linux")]
        if let Some(pages) = &mut pages {
            pages.prefer_huge_pages(&ours);
        }
        let [id] = self.comm.least([RandomState::new().hash_one(own).cast_signed()])?;
        Ok(pages.map(|pages| SharedMemory { pages, starts, page, own, id: id.cast_unsigned() }))
    }

    /// Makes a window with `len` bytes of ours, maps all of it again, and frees it.
    fn map_window(&self, len: usize, starts: &[usize]) -> Result<Option<Mapping>> {
        let mut base = std::ptr::null_mut::<u8>();
        // SAFETY: MPI is running, each result has a place of its type, and the segments are
        // mapped while the window lives.
        unsafe {
            let mut window = std::mem::zeroed::<ffi::MPI_Win>();
            let (info, comm, place) = (ffi::RSMPI_INFO_NULL, self.comm.raw(), &raw mut base);
            let made =
                call!(MPI_Win_allocate_shared(len as _, 1, info, comm, place.cast(), &mut window));
            if !self.comm.all(made.is_ok())? {
                return Ok(None);
            }
            let segment = |rank: usize| {
                let (mut len, mut unit, mut start) = (0, 0, std::ptr::null_mut::<u8>());
                let place = (&raw mut start).cast();
                call!(MPI_Win_shared_query(window, rank as Rank, &mut len, &mut unit, place))
                    .ok()?;
                Some(start)
            };
            // The standard has the segments adjacent, in rank order.
            let first = segment(0).filter(|first| {
                (1..self.size()).all(|rank| segment(rank) == Some(first.wrapping_add(starts[rank])))
            });
            let mapped =
                first.and_then(|first| Mapping::of_pages_within(first, starts[self.size()]));
            call!(MPI_Win_free(&mut window))?;
            // A library that keeps the pages for its next window would hand them out twice.
            Ok(mapped.filter(|_| !mapping::is_mapped(base)))
        }
    }
}

/// The ranks of `parent` that are on this rank's node, whatever the limit. Collective.
pub(crate) fn same_node(parent: &Comm) -> Result<Comm> {
    split(parent, None)
}

/// The ranks that pass the same `color`, or without one those of this node, in their order.
fn split(parent: &Comm, color: Option<i32>) -> Result<Comm> {
    ready()?;
    let (mut raw, rank) = (parent.raw(), parent.rank());
    // SAFETY: MPI is running, and the new communicator is adopted once.
    unsafe {
        let (by_node, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
        match color {
            Some(color) => call!(MPI_Comm_split(raw, color, rank, &mut raw)),
            None => call!(MPI_Comm_split_type(raw, by_node, rank, info, &mut raw)),
        }?;
        Comm::adopt(raw)
    }
}

fn chosen_limit(limit: Option<usize>) -> Result<usize> {
    let limit = match (limit, std::env::var_os(LIMIT_VARIABLE)) {
        (Some(limit), _) => limit,
        (None, Some(text)) => text
            .to_string_lossy()
            .parse()
            .map_err(|_| error!(Input, "{LIMIT_VARIABLE} is {text:?}, not a number of ranks"))?,
        (None, None) => usize::MAX,
    };
    ensure!(limit > 0, Input, "0 ranks per node is too few: 1 turns shared memory off");
    Ok(limit)
}
