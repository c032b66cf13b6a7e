//! Moving blocks between ranks.

use mpi::Rank;
use mpi::traits::Communicator;

use super::entry::Entry;
use super::{Block, Blocks};
use crate::channel::Channel;
use crate::convert::{Format, NewRecords, Plan};
use crate::error::{Result, ensure};
use crate::layout::{H5MpiType, Layout};

/// So many blocks are on their way to or from a rank at a time.
const WAVE: usize = 32;

/// A block's journey, as one of its two ranks sees it.
enum Leg<'a, T> {
    Send(&'a [T], Rank),
    Receive(&'a mut [T], Rank),
}

impl<T: H5MpiType + Default, const D: usize, M: H5MpiType> Blocks<T, D, M> {
    /// Moves each block, with its ghosts and metadata, to the rank that `owner` names. Collective.
    ///
    /// `owner` is called once for each block, in order. If it panics, the job ends. A block that
    /// stays is not touched, and the cells of the others travel straight from block to block.
    ///
    /// ```no_run
    /// # use h5mpi::mpi::traits::*;
    /// # let world = h5mpi::mpi::initialize().unwrap().world();
    /// # let mut mesh = h5mpi::Blocks::<f64, 3>::new();
    /// mesh.redistribute(&world, |block| (block.id() % world.size() as u64) as i32)?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an owner is outside the communicator, memory is short or two blocks with one id would
    /// meet, every rank gets the error and keeps the blocks that it had.
    pub fn redistribute(
        &mut self,
        comm: &impl Communicator,
        owner: impl FnMut(&Block<T, D, M>) -> Rank,
    ) -> Result<()> {
        let cells = Channel::<T>::new(comm)?;
        let notices = Channel::<u8>::brief(cells.comm())?;
        let (comm, rank) = (notices.comm(), notices.rank());
        let owners: Vec<_> = notices.guarded(|| self.iter().map(owner).collect())?;
        let described =
            self.iter().map(|block| (block.entry(), (&raw const block.metadata).cast()));
        const { M::LAYOUT.assert_fixed_size("this call moves each record as one block of bytes") };
        // SAFETY: each pointer is to a block's metadata.
        let outgoing = unsafe { announce(&notices, D, M::LAYOUT, &owners, &mut { described }) }?;
        let incoming = notices.all_to_all(&outgoing)?;

        let prepare = || {
            let notice_size = size_of::<Entry>() + M::LAYOUT.packed_size();
            let mut metadata = NewRecords::<M>::new(incoming.len() / notice_size)?;
            // SAFETY: the notices come from `announce`, and there is room for a record from each.
            let (entries, senders) =
                unsafe { open(incoming.shares(), M::LAYOUT, metadata.as_mut_ptr()) }?;
            let staying = self.iter().zip(&owners).filter(|&(_, &owner)| owner == rank);
            let staying = staying.map(|(block, _)| (block.id(), rank));
            let arriving = entries.iter().zip(&senders).map(|(entry, &from)| (entry.id, from));
            check_ids(staying.chain(arriving).collect())?;
            // SAFETY: `open` has filled in the records.
            Ok((Block::<T, D>::all_like(&entries)?, senders, unsafe { metadata.finish() }))
        };
        let (mut arrivals, senders, metadata) = comm.all_ok(notices.guarded(prepare)?)?;

        let leaving = self.iter().zip(&owners).filter(|&(_, &owner)| owner != rank);
        let sends = leaving.map(|(block, &to)| Leg::Send(block.as_slice(), to));
        let arriving = arrivals.iter_mut().zip(senders);
        let receives = arriving.map(|(block, from)| Leg::Receive(block.as_mut_slice(), from));
        comm.all_ok(travel(&cells, sends.chain(receives)))?;

        let mut owners = owners.into_iter();
        self.blocks.retain(|_, _| owners.next() == Some(rank));
        self.extend(
            arrivals.into_iter().zip(metadata).map(|(block, its)| block.with_metadata(its)),
        );
        Ok(())
    }
}

/// For each rank, a notice of each block that it will get: the entry, and then the metadata, packed.
/// Collective.
///
/// # Safety
///
/// The pointers must be to records of the `metadata` layout.
unsafe fn announce(
    channel: &Channel<u8>,
    axes: usize,
    metadata: &Layout,
    owners: &[Rank],
    blocks: &mut dyn Iterator<Item = (Entry, *const u8)>,
) -> Result<Vec<Vec<u8>>> {
    let (rank, size) = (channel.rank(), channel.size());
    let mut write = || {
        let pack = Plan::write(&Format::memory(metadata), &Format::stored(metadata))?;
        let mut notices = vec![Vec::new(); size as usize];
        for ((entry, record), &owner) in blocks.zip(owners).filter(|&(_, &owner)| owner != rank) {
            ensure!(
                (0..size).contains(&owner),
                Input,
                "the owner of block {} is rank {owner}, but there are {size} ranks",
                entry.id
            );
            let bytes = &mut notices[owner as usize];
            bytes.extend(bytemuck::bytes_of(&entry));
            let start = bytes.len();
            bytes.resize(start + pack.target_size(), 0);
            // SAFETY: the caller vouches for the record, and there is room for it.
            unsafe { pack.run(record, bytes[start..].as_mut_ptr(), 1) }
                .map_err(|fault| fault.at("the metadata"))?;
        }
        Ok(notices)
    };
    let text = format!("{axes} axes\n{}", metadata.schema_lines());
    channel.comm().agree("the blocks or their metadata", &text, write())
}

/// The entry and the sender of each notice. Their metadata goes to `room`.
///
/// # Safety
///
/// The notices must be those that each rank announced, and `room` must hold a record for each.
unsafe fn open<'a>(
    notices: impl Iterator<Item = &'a [u8]>,
    metadata: &Layout,
    room: *mut u8,
) -> Result<(Vec<Entry>, Vec<Rank>)> {
    let unpack = Plan::write(&Format::stored(metadata), &Format::memory(metadata))?;
    let mut arrivals = Vec::<(Entry, Rank)>::new();
    for (bytes, from) in notices.zip(0..) {
        for notice in bytes.chunks(size_of::<Entry>() + unpack.source_size()) {
            let (entry, packed) = notice.split_at(size_of::<Entry>());
            // SAFETY: passed on from the caller.
            unsafe { unpack.run(packed.as_ptr(), room.add(arrivals.len() * metadata.size()), 1) }
                .map_err(|fault| fault.at("the metadata"))?;
            arrivals.push((bytemuck::pod_read_unaligned(entry), from));
        }
    }
    Ok(arrivals.into_iter().unzip())
}

/// An error if two of the blocks, each with the rank that has it now, have one id.
fn check_ids(mut blocks: Vec<(u64, Rank)>) -> Result<()> {
    blocks.sort_unstable();
    match blocks.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => Err(Entry::duplicate(pair[0].0, [pair[0].1 as usize, pair[1].1 as usize])),
        None => Ok(()),
    }
}

/// Makes the journeys, a few at a time. Those between two ranks must be in the same order on both.
///
/// All ranks sort them by one key. So the first that is unfinished anywhere has been started at
/// both its ends, and the ranks cannot all be waiting.
fn travel<'a, T: H5MpiType>(
    channel: &Channel<T>,
    legs: impl Iterator<Item = Leg<'a, T>>,
) -> Result<()> {
    let (rank, size) = (channel.rank(), channel.size());
    let mut counts = vec![[0usize; 2]; size as usize];
    let keyed = legs.map(|leg| {
        let (count, from, to) = match leg {
            Leg::Send(_, to) => (&mut counts[to as usize][0], rank, to),
            Leg::Receive(_, from) => (&mut counts[from as usize][1], from, rank),
        };
        *count += 1;
        ((*count, (to - from).rem_euclid(size), from), leg)
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_unstable_by_key(|&(key, _)| key);
    keyed.chunks_mut(WAVE).try_for_each(|wave| {
        channel.scope(|scope| {
            wave.iter_mut().try_for_each(|(_, leg)| match leg {
                Leg::Send(cells, to) => scope.send(cells, *to).map(drop),
                Leg::Receive(cells, from) => scope.receive_into(*from, cells).map(drop),
            })
        })
    })
}
