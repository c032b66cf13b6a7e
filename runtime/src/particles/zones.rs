//! Which ranks need ghosts of which particles.
//!
//! The planes at which the neighbours' cutoffs end divide a share into zones, usually three along
//! each axis. All particles of a zone go to the same neighbours, so one pass sorts them.
#![forbid(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use mpi::Rank;

use super::cuts::{Cuts, rank_at};
use super::position::Position;
use crate::error::{Error, Result, ensure, error};
use crate::geometry::{Axes, Region};
use crate::layout::H5MpiType;

/// The most shares and images that a cutoff may reach.
const MOST_NEIGHBOURS: u64 = 1_000_000;
/// So many particles stay in the first-level cache.
const TILE: usize = 128;

pub(super) struct Zones<const D: usize> {
    pub(super) cutoff: f64,
    /// By rank, and then by shift. Each of those ranks has the opposite images, in reverse order.
    pub(super) images: Vec<Image<D>>,
    share: [Range<f64>; D],
    /// Along each axis, where each zone starts, and then the end of the last.
    edges: [Vec<f64>; D],
    /// The zone that no neighbour needs, which has most particles. It may be empty.
    inner: [Range<f64>; D],
    /// The particles of each other zone, in row-major order of the zones.
    rows: Vec<Vec<usize>>,
}

/// Another share, or a periodic image of any, that is within the cutoff of this rank's.
pub(super) struct Image<const D: usize> {
    pub(super) rank: Rank,
    /// From that rank's share to the image.
    pub(super) shift: [f64; D],
    /// Those that it needs.
    zones: Vec<usize>,
}

impl<const D: usize> Zones<D> {
    pub(super) fn new(axes: &[Cuts; D], cutoff: f64) -> Result<Self> {
        check_cutoff(axes, cutoff)?;
        let neighbours: [_; D] = axes.each_ref().map(|cuts| cuts.neighbours(cutoff));
        let edges: [_; D] = from_fn(|axis| {
            let owned = axes[axis].owned(axes[axis].own);
            let ends = neighbours[axis].iter().flat_map(|it| [it.reach.start, it.reach.end]);
            let mut edges = Vec::from_iter(ends.filter(|end| owned.contains(end)));
            edges.extend([owned.start, owned.end]);
            edges.sort_by(f64::total_cmp);
            edges.dedup();
            edges
        });
        let shape = Axes::from_fn(D, |axis| edges[axis].len() - 1);
        let strides = shape.row_major_strides(1);

        let mut images = Vec::new();
        let mut is_needed = vec![false; shape.iter().product()];
        for at in Region::whole(Axes::from_fn(D, |axis| neighbours[axis].len())).pieces(1) {
            let along: [_; D] = from_fn(|axis| &neighbours[axis][at.start[axis]]);
            if (0..D).all(|axis| along[axis].coordinate == axes[axis].own && along[axis].image == 0)
            {
                continue;
            }
            let zones = Region::from_fn(D, |axis| {
                let first_from = |x| edges[axis][..shape[axis]].partition_point(|&edge| edge < x);
                first_from(along[axis].reach.start)..first_from(along[axis].reach.end)
            });
            let zones = Vec::from_iter(zones.pieces(1).map(|zone| zone.start.dot(&strides)));
            zones.iter().for_each(|&zone| is_needed[zone] = true);
            let rank = rank_at(axes, |axis| along[axis].coordinate);
            let shift = from_fn(|axis| f64::from(along[axis].image) * axes[axis].len());
            images.push(Image { rank, shift, zones });
        }
        images.sort_by_key(|image| image.rank);

        let inner = is_needed.iter().position(|&it| !it).map(|zone| shape.position_of(zone));
        let inner = from_fn(|axis| {
            inner.map_or(0.0..0.0, |at| edges[axis][at[axis]]..edges[axis][at[axis] + 1])
        });
        let share = axes.each_ref().map(|cuts| cuts.share(cuts.own));
        Ok(Self { cutoff, images, share, edges, inner, rows: vec![Vec::new(); is_needed.len()] })
    }

    /// Finds the zone of each particle.
    pub(super) fn sort<T: H5MpiType>(
        &mut self,
        particles: &[T],
        position: Position<T, D>,
    ) -> Result<()> {
        self.rows.iter_mut().for_each(Vec::clear);
        let (inner, edges) = (self.inner.clone(), self.edges.each_ref().map(Vec::as_slice));
        for (first, tile) in (0..).step_by(TILE).zip(particles.chunks(TILE)) {
            // No branch depends on a position, since the processor could not predict it.
            let (mut outer, mut len) = ([0; TILE], 0);
            for (index, particle) in tile.iter().enumerate() {
                outer[len % TILE] = index as u8;
                len += usize::from(!is_within(&inner, position.get(particle)));
            }
            for index in outer[..len].iter().map(|&index| usize::from(index)) {
                let position = position.get(&tile[index]);
                let zone = (0..D).try_fold(0, |zone, axis| {
                    let along = zone_along(edges[axis], position[axis])?;
                    Some(zone * (edges[axis].len() - 1) + along)
                });
                let zone = zone.ok_or_else(|| outside(first + index, position, &self.share))?;
                self.rows[zone].push(first + index);
            }
        }
        Ok(())
    }

    /// The images of each rank.
    pub(super) fn by_rank(&self) -> impl Iterator<Item = &[Image<D>]> {
        self.images.chunk_by(|a, b| a.rank == b.rank)
    }

    /// The particles that an image needs, zone by zone.
    pub(super) fn rows<'a>(&'a self, image: &'a Image<D>) -> impl Iterator<Item = &'a [usize]> {
        image.zones.iter().map(|&zone| &self.rows[zone][..])
    }

    pub(super) fn count(&self, image: &Image<D>) -> usize {
        self.rows(image).map(<[_]>::len).sum()
    }
}

/// The zone that has `x`, if any.
#[inline(always)]
fn zone_along(edges: &[f64], x: f64) -> Option<usize> {
    match *edges {
        // The usual number needs no search.
        [start, low, high, end] => {
            (start <= x && x < end).then(|| usize::from(low <= x) + usize::from(high <= x))
        }
        _ => {
            let passed = edges.partition_point(|&edge| edge <= x);
            (1..edges.len()).contains(&passed).then(|| passed - 1)
        }
    }
}

#[inline(always)]
pub(super) fn is_within<const D: usize>(ranges: &[Range<f64>; D], position: [f64; D]) -> bool {
    (0..D).fold(true, |all, axis| {
        all & (ranges[axis].start <= position[axis]) & (position[axis] < ranges[axis].end)
    })
}

fn check_cutoff(axes: &[Cuts], cutoff: f64) -> Result<()> {
    ensure!((0.0..f64::INFINITY).contains(&cutoff), Input, "the cutoff {cutoff} is not a distance");
    let reached = axes.iter().filter(|cuts| cuts.is_periodic && cutoff > cuts.len());
    let reached: f64 =
        reached.map(|cuts| (2.0 * cutoff / cuts.len() + 1.0) * cuts.shares() as f64).product();
    ensure!(
        reached as u64 <= MOST_NEIGHBOURS,
        Limit,
        "the cutoff {cutoff} reaches more than {MOST_NEIGHBOURS} periodic images of the shares"
    );
    Ok(())
}

#[cold]
fn outside<const D: usize>(row: usize, position: [f64; D], share: &[Range<f64>]) -> Error {
    error!(
        Input,
        "particle {row} is at {position:?}, outside its rank's share {share:?}: migrate first"
    )
    .with_row(row)
}
