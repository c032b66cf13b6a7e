//! Which ranks need ghosts of which particles, and the periodic shift of each ghost.
#![forbid(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use mpi::Rank;

use super::cuts::Cuts;
use super::position::Position;
use crate::comm::communicator::Comm;
use crate::error::{Result, ensure, error};
use crate::exchange::Exchange;
use crate::geometry::{Axes, MAX_AXES};
use crate::layout::{Fields, H5MpiType, Paths};

/// The most shares and images that a cutoff may reach.
const MOST_NEIGHBOURS: u64 = 1_000_000;

/// For each neighbour that needs any: its rank, its image along each axis, and the particles.
pub(super) type Selection = Vec<(Rank, [i32; MAX_AXES], Vec<usize>)>;

pub(super) fn select<const D: usize>(
    axes: &[Cuts; D],
    ranks: Axes,
    coordinates: Axes,
    positions: impl Iterator<Item = [f64; D]>,
    cutoff: f64,
) -> Result<Selection> {
    ensure!((0.0..f64::INFINITY).contains(&cutoff), Input, "the cutoff {cutoff} is not a distance");
    let reached = axes.iter().filter(|cuts| cuts.is_periodic && cutoff > cuts.len());
    let reached: f64 = reached
        .map(|cuts| (2.0 * cutoff / cuts.len() + 1.0) * (cuts.planes.len() - 1) as f64)
        .product();
    ensure!(
        reached as u64 <= MOST_NEIGHBOURS,
        Limit,
        "the cutoff {cutoff} reaches more than {MOST_NEIGHBOURS} periodic images of the shares"
    );

    let neighbours: [_; D] = from_fn(|axis| axes[axis].neighbours(coordinates[axis], cutoff));
    let share: [_; D] = from_fn(|axis| axes[axis].share(coordinates[axis]));
    let own: [_; D] = from_fn(|axis| {
        neighbours[axis]
            .iter()
            .position(|it| (it.coordinate, it.image) == (coordinates[axis], 0))
            .unwrap_or(0)
    });
    // Most particles are in this part of the share, which no other reaches.
    let inner: [_; D] = from_fn(|axis| {
        let [below, above] =
            [own[axis].wrapping_sub(1), own[axis] + 1].map(|at| neighbours[axis].get(at));
        let start = below.map_or(f64::MIN, |below| below.reach[1].next_up());
        start.max(share[axis].start)
            ..above.map_or(f64::MAX, |above| above.reach[0]).min(share[axis].end)
    });

    let shape = Axes::from_fn(D, |axis| neighbours[axis].len());
    let (strides, mut rows) =
        (shape.row_major_strides(1), vec![Vec::new(); shape.iter().product()]);
    let own_index = Axes::from(own).dot(&strides);
    for (row, position) in positions.enumerate() {
        if (0..D).fold(true, |all, axis| {
            all & (inner[axis].start <= position[axis]) & (position[axis] < inner[axis].end)
        }) {
            continue;
        }
        let is_ours = |axis: usize| {
            let (x, Range { start, end }) = (position[axis], share[axis].clone());
            start <= x
                && (x < end
                    || x == end
                        && start < end
                        && !axes[axis].is_periodic
                        && end == axes[axis].bounds().end)
        };
        if !(0..D).all(is_ours) {
            let error = error!(
                Input,
                "particle {row} is at {position:?}, outside its rank's share {share:?}: migrate first"
            );
            return Err(error.with_row(row));
        }
        // Those that need it are a box among the neighbours.
        let ranges: [_; D] = from_fn(|axis| {
            let (all, x) = (&neighbours[axis], position[axis]);
            all.partition_point(|it| it.reach[1] < x)..all.partition_point(|it| it.reach[0] <= x)
        });
        let mut at = ranges.each_ref().map(|range| range.start);
        loop {
            let index: usize = (0..D).map(|axis| at[axis] * strides[axis]).sum();
            if index != own_index {
                rows[index].push(row);
            }
            let Some(axis) = (0..D).rfind(|&axis| at[axis] + 1 < ranges[axis].end) else { break };
            at[axis] += 1;
            (axis + 1..D).for_each(|later| at[later] = ranges[later].start);
        }
    }

    let needed = rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty());
    let selection = needed.map(|(index, rows)| {
        let at = shape.position_of(index);
        let neighbour = |axis: usize| &neighbours[axis][at[axis]];
        let rank = (0..D).fold(0, |rank, axis| rank * ranks[axis] + neighbour(axis).coordinate);
        (rank as Rank, from_fn(|axis| if axis < D { neighbour(axis).image } else { 0 }), rows)
    });
    Ok(selection.collect())
}

pub(super) struct Ghosts<T, const D: usize> {
    pub(super) plan: Exchange<T>,
    /// The ghosts that have crossed a periodic face, and what is added to their positions.
    shifts: Vec<(Range<usize>, [f64; D])>,
    /// For each choice of fields so far, the axes whose coordinates are among them.
    moved_axes: Vec<(Paths, [bool; D])>,
    /// Whether the particles are still those that the plan was made for.
    is_current: bool,
}

impl<T: H5MpiType, const D: usize> Ghosts<T, D> {
    /// Collective.
    pub(super) fn new(comm: Comm) -> Result<Self> {
        Ok(Self {
            plan: Exchange::empty(comm, None)?,
            shifts: Vec::new(),
            moved_axes: Vec::new(),
            is_current: false,
        })
    }

    pub(super) fn expire(&mut self) {
        self.is_current = false;
    }

    /// All ranks get the same answer, since only collective calls change it.
    pub(super) fn current(ghosts: &mut Option<Self>) -> Result<&mut Self> {
        let ghosts = ghosts.as_mut().filter(|ghosts| ghosts.is_current);
        ghosts.ok_or_else(|| {
            error!(
                Input,
                "there are no ghosts of these particles: call `ghosts`, also after each migration"
            )
        })
    }

    /// `lens` are those of the box. Collective, after an agreement on `comm`.
    pub(super) fn rebuild(
        &mut self,
        comm: &Comm,
        position: &Position<T, D>,
        lens: [f64; D],
        selection: Selection,
        particles: &[T],
    ) -> Result<Vec<T>> {
        self.expire();
        // Both the plan and the notices put the ghosts by source rank, and then in this order.
        let notices = selection.iter().map(|(rank, image, rows)| {
            (
                *rank,
                from_fn::<i64, { MAX_AXES + 1 }, _>(|at| {
                    image.get(at).map_or(rows.len() as i64, |&image| image.into())
                }),
            )
        });
        let (notices, mut end) = (comm.notify(&Vec::from_iter(notices))?, 0);
        self.shifts.clear();
        for (_, [image @ .., len]) in notices {
            end += len as usize;
            if image != [0; MAX_AXES] {
                self.shifts.push((
                    end - len as usize..end,
                    from_fn(|axis| -image[axis] as f64 * lens[axis]),
                ));
            }
        }
        let mut destinations =
            Vec::with_capacity(selection.iter().map(|(.., rows)| rows.len()).sum());
        selection
            .iter()
            .for_each(|(rank, _, rows)| destinations.extend(rows.iter().map(|&row| (row, *rank))));
        self.plan.set_destinations(particles.len(), &destinations)?;
        let mut ghosts = self.plan.new_ghosts(particles)?;
        self.shift(position, &mut ghosts, [true; D]);
        self.is_current = true;
        Ok(ghosts)
    }

    pub(super) fn refresh(
        &mut self,
        position: &Position<T, D>,
        particles: &[T],
        ghosts: &mut [T],
        fields: Fields<T>,
    ) -> Result<()> {
        self.plan.forward_fields(particles, ghosts, fields)?;
        let known = self.moved_axes.iter().find(|(paths, _)| *paths == fields.paths());
        let axes = known.map(|&(_, axes)| axes).unwrap_or_else(|| {
            let axes = position.axes_among(fields.paths());
            self.moved_axes.push((fields.paths(), axes));
            axes
        });
        self.shift(position, ghosts, axes);
        Ok(())
    }

    fn shift(&self, position: &Position<T, D>, ghosts: &mut [T], axes: [bool; D]) {
        for (rows, shift) in &self.shifts {
            let shift: [_; D] = from_fn(|axis| if axes[axis] { shift[axis] } else { 0.0 });
            for ghost in ghosts[rows.clone()].iter_mut().filter(|_| axes != [false; D]) {
                let old = position.get(ghost);
                position.set(ghost, from_fn(|axis| old[axis] + shift[axis]));
            }
        }
    }
}
