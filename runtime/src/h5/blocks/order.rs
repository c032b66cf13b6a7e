//! Putting the blocks of all ranks in the order of their ids, by a sample sort.

use crate::comm::group::ProcessGroup;
use crate::error::Result;
use crate::grid::blocks::BlockEntry;
use crate::scramble::scramble;

/// With so many samples for each, no sorting rank is likely to get twice its share of the index.
const SAMPLES_PER_SORTER: usize = 32;
/// All ranks get the samples of every sorter, so there are no more sorters than have this much to do.
const LEAST_ROWS_PER_SORTER: usize = 1024;

/// The order of all blocks, as far as one rank knows it.
pub(super) struct BlockOrder {
    /// The adjacent rows of the index that this rank writes.
    pub(super) rows: Vec<BlockEntry>,
    pub(super) blocks: usize,
    pub(super) cells: usize,
}

impl BlockOrder {
    /// Sets the row and the offset of this rank's `entries`, which are sorted by id. Collective.
    pub(super) fn find(
        ranks: &ProcessGroup,
        entries: &mut [BlockEntry],
        ndim: usize,
    ) -> Result<Self> {
        let (size, [blocks]) = (ranks.size(), ranks.sums([entries.len() as u64])?);
        let sorters = (blocks as usize / LEAST_ROWS_PER_SORTER).clamp(1, size);
        // Chosen by a hash, the samples follow no pattern that the ids have.
        let one_in = (blocks / (SAMPLES_PER_SORTER * sorters) as u64).max(1);
        let ids = entries.iter().map(|entry| entry.id).filter(|_| sorters > 1);
        let samples = Vec::from_iter(ids.filter(|&id| scramble(id).is_multiple_of(one_in)));
        let mut samples = if sorters > 1 { ranks.all_gather_varying(samples)? } else { samples };
        samples.sort_unstable();
        let sorter = |entry: &BlockEntry| {
            let below = samples.partition_point(|&id| id < entry.id);
            // They are spread over the ranks, and so over the nodes.
            below * sorters / (samples.len() + 1) * size / sorters
        };
        let mut received = ranks.sparse_exchange(by_rank(entries, sorter))?;

        let each = received
            .iter_mut()
            .flat_map(|(rank, entries)| entries.iter_mut().map(|entry| (*rank, entry)));
        let mut sorted = Vec::from_iter(each);
        sorted.sort_by_key(|(_, entry)| entry.id);
        let twins = sorted.windows(2).find(|pair| pair[0].1.id == pair[1].1.id);
        let unique = twins.map_or(Ok(()), |pair| {
            Err(BlockEntry::duplicate(pair[0].1.id, [pair[0].0, pair[1].0]))
        });

        let len = |entry: &BlockEntry| entry.shape(ndim).cells();
        let own_cells = sorted.iter().map(|(_, entry)| len(entry)).sum();
        let (first_row, mut offset) = (ranks.sum_below(sorted.len())?, ranks.sum_below(own_cells)?);
        let ((), [cells]) = ranks.greatest_if_ok(unique, [offset + own_cells])?;
        let rows = sorted.into_iter().zip(first_row..).map(|((_, entry), row)| {
            (entry.row, entry.offset) = (row as u64, offset as u64);
            offset += len(entry);
            *entry
        });
        let rows = rows.collect();
        let places = received.into_iter().map(|(rank, entries)| {
            (rank, entries.iter().map(|entry| [entry.row, entry.offset]).collect())
        });
        let places = concatenated(ranks.sparse_exchange(places.collect())?);
        for (entry, [row, offset]) in entries.iter_mut().zip(places) {
            (entry.row, entry.offset) = (row, offset);
        }
        Ok(Self { rows, blocks: blocks as usize, cells })
    }
}

/// The values for each rank, which must not decrease from one value to the next. If it does, some
/// go to a wrong rank, but none is lost.
pub(super) fn by_rank<P: Copy>(
    values: &[P],
    mut rank_of: impl FnMut(&P) -> usize,
) -> Vec<(usize, Vec<P>)> {
    let mut lists = Vec::<(usize, Vec<P>)>::new();
    for value in values {
        match (rank_of(value), lists.last_mut()) {
            (rank, Some((last, list))) if rank <= *last => list.push(*value),
            (rank, _) => lists.push((rank, vec![*value])),
        }
    }
    lists
}

/// The values from all ranks, in rank order.
pub(super) fn concatenated<P>(lists: Vec<(usize, Vec<P>)>) -> Vec<P> {
    lists.into_iter().flat_map(|(_, values)| values).collect()
}
