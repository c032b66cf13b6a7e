//! Moving blocks between ranks.
//!
//! The ranks announce their blocks in a sparse exchange, make room for them, and then send the cells.

use std::collections::BTreeMap;

use mpi::Rank;
use mpi::traits::Communicator;

use super::entry::BlockEntry;
use super::{Block, Blocks};
use crate::channel::transport::{Link, transfer_all};
use crate::comm::communicator::Comm;
use crate::comm::runtime::without_unwinding;
use crate::error::{Result, ensure};
use crate::layout::{H5MpiType, Layout};
use crate::records::variable::Codec;
use crate::records::{Records, RecordsMut, new_vec};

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
        let link = Link::new::<T>(Comm::duplicate(comm)?)?;
        without_unwinding(|| self.move_to(&link, self.iter().map(owner).collect()))
    }

    fn move_to(&mut self, link: &Link, owners: Vec<Rank>) -> Result<()> {
        let (comm, wire, rank) = (link.comm(), &link.wire, link.comm().rank());
        let owned = || self.iter().zip(owners.iter().copied());
        let leaving = || owned().filter(|&(_, owner)| owner != rank);

        let announce = || {
            let (notices, mut outgoing) = (Notices::new(M::LAYOUT)?, BTreeMap::<_, Vec<u8>>::new());
            for (block, owner) in leaving() {
                let (id, size) = (block.id(), comm.size());
                ensure!(
                    (0..size).contains(&owner),
                    Input,
                    "the owner of block {id} is rank {owner}, but there are {size} ranks"
                );
                let metadata = Records::of_any(std::slice::from_ref(&block.metadata));
                notices.write(block.entry(), metadata, outgoing.entry(owner).or_default())?;
            }
            Ok((notices, Vec::from_iter(outgoing)))
        };
        let text = format!("{D} axes\n{}", M::LAYOUT.schema_lines());
        let (notices, outgoing) = comm.agree("the blocks or their metadata", &text, announce())?;
        let incoming = comm.sparse_exchange(outgoing)?;

        let (mut senders, mut entries, mut streams) = (Vec::new(), Vec::new(), Vec::new());
        for (from, bytes) in &incoming {
            for (entry, stream) in Notices::split(bytes) {
                senders.push(*from);
                entries.push(entry);
                streams.push(stream);
            }
        }
        let prepare = || {
            let staying =
                owned().filter(|&(_, owner)| owner == rank).map(|(block, _)| (block.id(), rank));
            check_ids(
                staying.chain(entries.iter().map(|entry| entry.id).zip(senders.clone())).collect(),
            )?;
            let metadata =
                new_vec::<M>(|all| notices.read(&entries, &streams, all.reserve(streams.len())?))?;
            let sends =
                leaving().map(|(block, to)| Ok((to, wire.packer(Records::of(block.as_slice()))?)));
            Ok((Block::<T, D>::all_like(&entries)?, metadata, sends.collect::<Result<_>>()?))
        };
        let (mut arrivals, metadata, sends) = comm.all_ok(prepare())?;

        let receives = senders.into_iter().zip(&mut arrivals).map(|(from, block)| {
            let cells = block.as_mut_slice();
            let len = cells.len();
            (from, wire.unpacker(RecordsMut::of(cells), len))
        });
        transfer_all(link, sends, receives.collect(), false, || true)??;

        let mut owners = owners.into_iter();
        self.blocks.retain(|_, _| owners.next() == Some(rank));
        self.extend(
            arrivals.into_iter().zip(metadata).map(|(block, its)| block.with_metadata(its)),
        );
        Ok(())
    }
}

/// What a rank is told of each block that it will get: the entry, a length, and so many bytes of
/// packed metadata.
struct Notices {
    /// There is none if the metadata stores nothing.
    codec: Option<Codec>,
}

impl Notices {
    fn new(metadata: &'static Layout) -> Result<Self> {
        let codec = metadata.require_data().ok().map(|()| Codec::new(metadata, false));
        Ok(Self { codec: codec.transpose()? })
    }

    fn write(&self, entry: BlockEntry, metadata: Records, bytes: &mut Vec<u8>) -> Result<()> {
        let stream = self.codec.as_ref().map_or(Ok(Vec::new()), |codec| codec.to_bytes(metadata));
        let stream = stream.map_err(|fault| fault.alone().within(place(entry.id)))?;
        bytes.extend(bytemuck::bytes_of(&entry));
        bytes.extend(stream.len().to_ne_bytes());
        bytes.extend(stream);
        Ok(())
    }

    /// The entry and the packed metadata of each notice.
    fn split(mut bytes: &[u8]) -> impl Iterator<Item = (BlockEntry, &[u8])> {
        std::iter::from_fn(move || {
            let entry = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<BlockEntry>())?);
            let len: usize = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<usize>())?);
            Some((entry, bytes.split_off(..len)?))
        })
    }

    fn read(
        &self,
        entries: &[BlockEntry],
        streams: &[&[u8]],
        mut metadata: RecordsMut,
    ) -> Result<()> {
        let Some(codec) = &self.codec else { return Ok(()) };
        streams.iter().enumerate().try_for_each(|(index, &stream)| {
            let outcome = codec.read_bytes(stream, metadata.slice(index..index + 1));
            outcome.map_err(|fault| fault.alone().within(place(entries[index].id)))
        })
    }
}

fn place(id: u64) -> String {
    format!("the metadata of block {id}")
}

/// An error if two of the blocks, each with the rank that has it now, have one id.
fn check_ids(mut blocks: Vec<(u64, Rank)>) -> Result<()> {
    blocks.sort_unstable();
    match blocks.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => {
            Err(BlockEntry::duplicate(pair[0].0, [pair[0].1 as usize, pair[1].1 as usize]))
        }
        None => Ok(()),
    }
}
