//! Making links from lists of ranks and indices, and finding those from global ids.
//!
//! Each step is a sparse exchange, so a rank's cost follows its own lists and not the size of the job.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use mpi::Rank;

use super::link::{Links, RecordList};
use crate::comm::communicator::Comm;
use crate::error::{Result, ensure, error};

/// So many consecutive ids have one home, so that a rank with a range of ids talks to few others.
const IDS_PER_BLOCK: u64 = 1024;
/// In place of an index, for an id that a rank needs.
const NEEDED: u64 = u64::MAX;

/// For each needed id, the rank that owns it and its index there. Collective, after an agreement.
///
/// Each id has a home rank, which a hash chooses. Owners and those in need both write to it.
pub(super) fn find_owners(
    comm: &Comm,
    owned: &[u64],
    needed: &[u64],
) -> Result<Vec<(Rank, usize)>> {
    // Fibonacci hashing spreads consecutive blocks evenly, and those at any regular stride.
    let hash = |id: u64| (id / IDS_PER_BLOCK).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let home = |id: u64| ((hash(id) * comm.size() as u64) >> 32) as Rank;
    let entries = owned.iter().copied().zip(0..).chain(needed.iter().map(|&id| (id, NEEDED)));
    let entries = by_rank(entries.map(|(id, index)| (home(id), [id, index])));
    let answers = comm.all_ok(answer(comm.sparse_exchange(Vec::from_iter(entries))?))?;

    let answers = comm.sparse_exchange(answers)?.into_iter();
    let mut answers = BTreeMap::from_iter(answers.map(|(home, list)| (home, list.into_iter())));
    let next = |&id: &u64| answers.get_mut(&home(id)).and_then(Iterator::next);
    let owners = needed.iter().map(next).map(|owner| owner.expect("each id has an answer"));
    Ok(owners.map(|[rank, index]| (rank as Rank, index as usize)).collect())
}

/// The owner and the index of each id that each rank has asked this home about, in order.
fn answer(lists: Vec<(Rank, Vec<[u64; 2]>)>) -> Result<Vec<(Rank, Vec<[u64; 2]>)>> {
    let mut owners = Vec::new();
    for (rank, list) in &lists {
        let owned = list.iter().filter(|&&[_, index]| index != NEEDED);
        owners.extend(owned.map(|&[id, index]| (id, *rank, index)));
    }
    owners.sort();
    if let Some(&[(id, first, _), (_, second, _)]) =
        owners.windows(2).find(|two| two[0].0 == two[1].0)
    {
        ensure!(first == second, Input, "id {id} is owned by both rank {first} and rank {second}");
        return Err(error!(Input, "id {id} is owned twice by rank {first}"));
    }
    let answer = |(rank, list): (Rank, Vec<[u64; 2]>)| {
        let owner = |[id, _]: [u64; 2]| match owners.binary_search_by_key(&id, |owner| owner.0) {
            Ok(at) => Ok([owners[at].1 as u64, owners[at].2]),
            Err(_) => Err(error!(Input, "no rank owns id {id}, which rank {rank} needs")),
        };
        let needed = list.into_iter().filter(|&[_, index]| index == NEEDED);
        Ok((rank, needed.map(owner).collect::<Result<_>>()?))
    };
    lists.into_iter().map(answer).collect()
}

/// The links for ghosts that each name their owner's rank and index. Collective. The inner error is
/// this rank's alone.
pub(super) fn links_from_sources(
    comm: &Comm,
    owned_len: usize,
    sources: &[(Rank, usize)],
) -> Result<Result<Links>> {
    let check = |(ghost, &(rank, _)): (usize, &(Rank, usize))| {
        (comm.check_rank("rank", rank))
            .map_err(|error| error.within(format_args!("ghost {ghost}")).with_row(ghost))
    };
    comm.agree("the call", "a plan from sources", sources.iter().enumerate().try_for_each(check))?;
    let wanted = comm.sparse_exchange(Vec::from_iter(by_rank(sources.iter().copied())))?;
    let mut links = Links::new();
    for (rank, rows) in wanted {
        if let Some(&row) = rows.iter().find(|&&row| row >= owned_len) {
            let own = comm.rank();
            let error = error!(
                Input,
                "rank {rank} needs index {row} of rank {own}, which owns {owned_len} records"
            );
            return Ok(Err(error.with_row(row)));
        }
        links.entry(rank as usize).or_default().owned.extend(RecordList::of_rows(rows));
    }
    for (rank, rows) in by_rank(sources.iter().map(|&(rank, _)| rank).zip(0..)) {
        links.entry(rank as usize).or_default().ghosts.extend(RecordList::of_rows(rows));
    }
    Ok(Ok(links))
}

/// The links for owned records that each name a rank to have a ghost on. Collective.
pub(super) fn links_from_destinations(
    comm: &Comm,
    owned_len: usize,
    destinations: &[(usize, Rank)],
) -> Result<Links> {
    let check = |&(row, rank): &(usize, Rank)| {
        ensure!(row < owned_len, Input, "index {row} is not among the {owned_len} owned records");
        comm.check_rank("rank", rank).map_err(|error| error.within(format_args!("index {row}")))
    };
    let checked =
        destinations.iter().try_for_each(|each| check(each).map_err(|e| e.with_row(each.0)));
    comm.agree("the call", "a plan from destinations", checked)?;
    let (mut links, mut counts, mut end) = (Links::new(), Vec::new(), 0);
    for (rank, rows) in by_rank(destinations.iter().map(|&(row, rank)| (rank, row))) {
        counts.push((rank, rows.len()));
        links.entry(rank as usize).or_default().owned.extend(RecordList::of_rows(rows));
    }
    for (rank, count) in comm.notify(&counts)? {
        links
            .entry(rank as usize)
            .or_default()
            .ghosts
            .extend(RecordList::of_range(end..end + count));
        end += count;
    }
    Ok(links)
}

/// Keeps the order of the items for each rank.
fn by_rank<T>(items: impl Iterator<Item = (Rank, T)>) -> BTreeMap<Rank, Vec<T>> {
    let mut lists = BTreeMap::<_, Vec<T>>::new();
    for (rank, item) in items {
        lists.entry(rank).or_default().push(item);
    }
    lists
}
