//! Which cells pass between blocks that are placed in one index space.
//!
//! The decomposition of the space is the directory. Each rank tells the ranks whose shares its
//! blocks reach, those match ghosts with interiors, and both ends of each match are told. So no rank
//! sees all the blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::grid_links::Ghosts;
use crate::comm::group::ProcessGroup;
use crate::error::{Result, ensure, error};
use crate::exchange::link::{Links, RecordList};
use crate::geometry::{Axes, BoxTree, Region};
use crate::grid::partition::Partition;

/// A block of this rank's, and where its interior is in the index space.
pub(super) struct PlacedBlock {
    pub(super) id: u64,
    pub(super) interior: Region,
    pub(super) ghosts: Axes,
}

/// Some cells of a block: all of its interior, or a box that holds ghosts to be filled.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    id: u64,
    is_interior: u64,
    /// In the index space.
    region: Region,
    first: BlockCell,
}

/// A cell of a block. Its position counts from the block's first ghost.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct BlockCell {
    rank: usize,
    /// The block's index among those that its rank has placed.
    array: usize,
    position: Axes,
}

/// A box of ghosts, and the owned cells that they mirror.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Match {
    owned: BlockCell,
    ghost: BlockCell,
    shape: Axes,
}

/// The links of this rank's blocks. Collective on `group`, which has the ranks of `space`.
pub(super) fn block_links(
    group: &ProcessGroup,
    space: &Partition,
    blocks: &[PlacedBlock],
    which: Ghosts,
) -> Result<Links> {
    group.all_ok(check(space, blocks))?;
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for (array, block) in blocks.iter().enumerate() {
        for claim in block.claims(space, array, which) {
            for (rank, _) in space.shares_in(&claim.region) {
                claims.entry(rank).or_default().push(claim);
            }
        }
    }
    let claims = group.sparse_exchange(Vec::from_iter(claims))?;
    let claims = Vec::from_iter(claims.into_iter().flat_map(|(_, claims)| claims));
    let matches = group.sparse_exchange(group.all_ok(find_matches(&claims, space.share()))?)?;

    // The two directions between a pair of blocks use the same cache lines, so they go together.
    let mut matches = Vec::from_iter(matches.into_iter().flat_map(|(_, matches)| matches));
    matches.sort_by_cached_key(|Match { owned, ghost, .. }| {
        let (from, to) = ((owned.rank, owned.array), (ghost.rank, ghost.array));
        (from.min(to), from.max(to), from, ghost.position.to_vec())
    });
    let mut links = Links::new();
    for Match { owned, ghost, shape } in matches {
        let cells = |first: BlockCell| {
            RecordList::of_box(first.array, Region { start: first.position, shape })
        };
        if owned.rank == space.rank {
            links.entry(ghost.rank).or_default().owned.push(cells(owned));
        }
        if ghost.rank == space.rank {
            links.entry(owned.rank).or_default().ghosts.push(cells(ghost));
        }
    }
    Ok(links)
}

fn check(space: &Partition, blocks: &[PlacedBlock]) -> Result<()> {
    if let Some(twins) = blocks.windows(2).find(|two| two[0].id == two[1].id) {
        return Err(error!(Input, "two blocks have the id {}", twins[0].id));
    }
    for PlacedBlock { id, interior, .. } in blocks {
        let Region { start, shape } = interior;
        ensure!(
            interior.is_within(&space.shape),
            Input,
            "block {id}, of shape {shape:?} at {start:?}, is not inside the index space {:?}",
            space.shape
        );
    }
    Ok(())
}

impl PlacedBlock {
    /// Its interior, and boxes that hold the ghosts to be filled, cut where they wrap around.
    fn claims(&self, space: &Partition, array: usize, which: Ghosts) -> Vec<Claim> {
        let axes = self.ghosts.len();
        let only =
            |axis| Axes::from_fn(axes, |each| if each == axis { self.ghosts[axis] } else { 0 });
        let reaches = match which {
            Ghosts::Faces => Vec::from_iter((0..axes).map(only)),
            Ghosts::All => vec![self.ghosts],
        };
        let claim = |is_interior: bool, region, position| {
            let first = BlockCell { rank: space.rank, array, position };
            Claim { id: self.id, is_interior: is_interior.into(), region, first }
        };
        let mut claims = vec![claim(true, self.interior, self.ghosts)];
        for reach in reaches.into_iter().filter(|reach| reach.iter().any(|&width| width > 0)) {
            let runs = Vec::from_iter((0..axes).map(|axis| self.runs(space, axis, reach[axis])));
            for image in Region::whole(Axes::from_fn(axes, |axis| runs[axis].len())).pieces(1) {
                let run = |axis: usize| &runs[axis][image.start[axis]];
                let region = Region::from_fn(axes, |axis| run(axis).0.clone());
                claims.push(claim(false, region, Axes::from_fn(axes, |axis| run(axis).1)));
            }
        }
        claims
    }

    /// The ranges of the space along one axis that the interior and `reach` ghosts on each side
    /// stand for, each with the position in the block of its first cell.
    fn runs(&self, space: &Partition, axis: usize, reach: usize) -> Vec<(Range<usize>, usize)> {
        let (width, len) = (self.ghosts[axis], space.shape[axis]);
        let (mut position, end) = (width - reach, width + self.interior.shape[axis] + reach);
        let mut runs = Vec::new();
        while position < end {
            let global = self.interior.start[axis] as i128 + position as i128 - width as i128;
            position += match space.wrap(axis, global) {
                Some(start) => {
                    let count = (len - start).min(end - position);
                    runs.push((start..start + count, position));
                    count
                }
                None if global < 0 => global.unsigned_abs() as usize,
                None => break,
            };
        }
        runs
    }
}

/// The matches that start in this rank's `share`, for the ranks at both their ends.
fn find_matches(claims: &[Claim], share: Region) -> Result<Vec<(usize, Vec<Match>)>> {
    let interiors = claims.iter().filter(|claim| claim.is_interior == 1);
    let interiors = BoxTree::new(interiors.map(|claim| (claim.region, claim)));
    let mut matches = BTreeMap::<_, Vec<_>>::new();
    for claim in claims {
        let mut overlap = None;
        interiors.overlaps(&claim.region, &mut |owner, common| {
            let [owned, ghost] = [*owner, claim].map(|Claim { region, first, .. }| {
                let position = common.relative_to(region.start).shifted(first.position).start;
                BlockCell { position, ..*first }
            });
            let starts_here =
                (0..common.axes()).all(|axis| share.range(axis).contains(&common.start[axis]));
            if owned != ghost && claim.is_interior == 1 {
                overlap = Some((claim.id.min(owner.id), claim.id.max(owner.id), common));
            } else if owned != ghost && starts_here {
                let found = Match { owned, ghost, shape: common.shape };
                matches.entry(owned.rank).or_default().push(found);
                if ghost.rank != owned.rank {
                    matches.entry(ghost.rank).or_default().push(found);
                }
            }
        });
        if let Some((first, second, cells)) = overlap {
            return Err(error!(Input, "blocks {first} and {second} both own the cells {cells:?}"));
        }
    }
    Ok(Vec::from_iter(matches))
}
