//! The ranks of one node, and memory that they share.

use std::hash::{BuildHasher, RandomState};

use mpi::{Rank, ffi};

use super::mapping::{self, Mapping};
use super::progress;
use super::runtime::{call, ready};
use crate::comm::communicator::Comm;
use crate::error::{Result, ensure, error};

/// Limits how many ranks count as sharing a node, unless the program sets a limit itself.
const LIMIT_VARIABLE: &str = "H5MPI_RANKS_PER_NODE";

/// The ranks of a communicator that share memory with this one.
pub(crate) struct Node {
    comm: Comm,
    /// Their ranks in the parent communicator, ascending.
    members: Vec<Rank>,
}

/// A segment for each rank of a [`Node`], zero at first, that all of them can read and write.
///
/// It comes from an MPI shared-memory window, but has a mapping of its own and the window is freed
/// at once. So dropping it is not collective, it may outlive MPI, and each segment stays in place
/// for as long as any rank can reach it. One mapping covers them all, since a process may have
/// only some 65,000, and a node has hundreds of ranks.
pub(crate) struct SharedMemory {
    pages: Mapping,
    /// Where each segment starts among the pages, and then their end.
    starts: Vec<usize>,
    own: usize,
    id: u64,
}

impl Node {
    /// Collective. With a `limit`, each node is cut into groups of so many ranks.
    pub(crate) fn new(parent: &Comm, limit: Option<usize>) -> Result<Self> {
        let limit = parent.all_ok(chosen_limit(limit))?;
        let limit = parent.least([limit.min(Rank::MAX as usize) as i64])?[0] as Rank;
        let (rank, mut raw) = (parent.rank(), parent.raw());
        // SAFETY: MPI is running, each new communicator is adopted once, and `members` has room
        // for a rank from each.
        unsafe {
            let whole = same_node(parent)?;
            call!(MPI_Comm_split(whole.raw(), whole.rank() / limit, rank, &mut raw))?;
            let comm = Comm::adopt(raw)?;
            let mut members = vec![0; comm.size() as usize];
            let (mine, all) = ((&raw const rank).cast(), members.as_mut_ptr().cast());
            call!(MPI_Allgather(mine, 1, ffi::RSMPI_INT32_T, all, 1, ffi::RSMPI_INT32_T, raw))?;
            Ok(Self { comm, members })
        }
    }

    /// The place on this node of a rank of the parent communicator, if it is here.
    pub(crate) fn index_of(&self, rank: Rank) -> Option<usize> {
        self.members.binary_search(&rank).ok()
    }

    /// The number of ranks here.
    pub(crate) fn size(&self) -> usize {
        self.members.len()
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
        let page = mapping::page_size();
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
        Ok(pages.map(|pages| SharedMemory { pages, starts, own, id: id.cast_unsigned() }))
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

impl SharedMemory {
    /// Each segment starts on a page, and no page is smaller.
    pub(crate) const ALIGN: usize = 4096;

    /// The start of the segment of the rank at `index` on the node.
    #[inline]
    pub(crate) fn segment(&self, index: usize) -> *mut u8 {
        self.pages.start().wrapping_add(self.starts[index])
    }

    pub(crate) fn own_segment(&self) -> *mut u8 {
        self.segment(self.own)
    }

    /// The same on all ranks of the node, and different for each allocation.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }
}

/// The ranks of `parent` that are on this rank's node, whatever the limit. Collective.
pub(crate) fn same_node(parent: &Comm) -> Result<Comm> {
    ready()?;
    let mut raw = parent.raw();
    // SAFETY: MPI is running, and the new communicator is adopted once.
    unsafe {
        let (kind, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
        call!(MPI_Comm_split_type(parent.raw(), kind, parent.rank(), info, &mut raw))?;
        Comm::adopt(raw)
    }
}

/// Waits for another rank to change shared memory. It spins briefly, and then gives up the core
/// and lets MPI and the thread's channels work, since that rank may be waiting for any of them.
#[inline]
pub(crate) fn wait_until(comm: &Comm, mut done: impl FnMut() -> bool) -> Result<()> {
    const SPINS: u32 = 256;
    let mut tries = 0;
    while !done() {
        if tries < SPINS {
            tries += 1;
            std::hint::spin_loop();
        } else {
            make_progress(comm)?;
            std::thread::yield_now();
        }
    }
    Ok(())
}

fn make_progress(comm: &Comm) -> Result<()> {
    /// No message has it. A probe that finds one at once need not let MPI work.
    const UNUSED_TAG: i32 = 32767;
    ready()?;
    progress::advance_all();
    // SAFETY: MPI is running, and the answer has a place.
    unsafe {
        let (source, status) = (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_STATUS_IGNORE);
        call!(MPI_Iprobe(source, UNUSED_TAG, comm.raw(), &mut 0, status))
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
