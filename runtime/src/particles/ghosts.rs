//! The plan for the ghosts of particles, and the periodic shift of each ghost.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::position::Position;
use super::zones::Zones;
use crate::comm::communicator::Comm;
use crate::comm::request::Request;
use crate::error::{Result, error};
use crate::exchange::indexed::IndexPlan;
use crate::layout::{H5MpiType, Paths};
use crate::records::{Records, RecordsMut};

const COUNTS_TAG: i32 = 0;

pub(super) struct Ghosts<T, const D: usize> {
    pub(super) plan: IndexPlan,
    position: Position<T, D>,
    /// The ghosts that have crossed a periodic face, and what is added to their positions.
    shifts: Vec<(Range<usize>, [f64; D])>,
    /// For each choice of fields so far, the axes whose coordinates are among them.
    moved_axes: Vec<(Paths, [bool; D])>,
    /// Whether the particles are still those that the plan was made for.
    is_current: bool,
}

impl<T: H5MpiType, const D: usize> Ghosts<T, D> {
    /// Collective.
    pub(super) fn new(comm: Comm, position: Position<T, D>) -> Result<Self> {
        let plan = IndexPlan::new(comm, T::LAYOUT)?;
        Ok(Self { plan, position, shifts: Vec::new(), moved_axes: Vec::new(), is_current: false })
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

    /// For the `len` particles that `zones` has sorted. Collective, after an agreement on the cutoff.
    pub(super) fn rebuild(&mut self, comm: &Comm, zones: &Zones<D>, len: usize) -> Result<()> {
        self.expire();
        self.shifts.clear();
        let sent = zones.images.iter().map(|image| zones.rows(image).map(<[_]>::len).sum());
        let sent = Vec::from_iter(sent);
        let received = swap_counts(comm, zones, &sent)?;

        let (mut lists, mut counts, mut end) = (Vec::new(), Vec::new(), 0);
        for range in by_rank(zones) {
            let (images, start) = (&zones.images[range.clone()], end);
            let mut rows = Vec::with_capacity(sent[range.clone()].iter().sum());
            images.iter().flat_map(|image| zones.rows(image)).for_each(|zone| rows.extend(zone));
            for (image, &count) in images.iter().rev().zip(&received[range]) {
                if image.shift != [0.0; D] && count > 0 {
                    self.shifts.push((end..end + count, image.shift));
                }
                end += count;
            }
            lists.push((images[0].rank, rows));
            counts.push((images[0].rank, end - start));
        }
        self.plan.set_sent(len, lists, counts)?;
        self.is_current = true;
        Ok(())
    }

    pub(super) fn make(&mut self, particles: &[T]) -> Result<Vec<T>> {
        let mut ghosts = self.plan.new_ghosts(particles)?;
        self.shift(&mut ghosts, [true; D]);
        Ok(ghosts)
    }

    pub(super) fn refresh(
        &mut self,
        particles: &[T],
        ghosts: &mut [T],
        fields: Paths,
    ) -> Result<()> {
        self.plan.run((None, fields), Records::of_any(particles), RecordsMut::of_any(ghosts))?;
        let known = self.moved_axes.iter().find(|(paths, _)| *paths == fields);
        let axes = known.map(|&(_, axes)| axes).unwrap_or_else(|| {
            let axes = self.position.axes_among(fields);
            self.moved_axes.push((fields, axes));
            axes
        });
        self.shift(ghosts, axes);
        Ok(())
    }

    fn shift(&self, ghosts: &mut [T], axes: [bool; D]) {
        let position = self.position;
        for (rows, shift) in &self.shifts {
            // Most ghosts have crossed one face only.
            for axis in (0..D).filter(|&axis| axes[axis] && shift[axis] != 0.0) {
                position.shift(&mut ghosts[rows.clone()], axis, shift[axis]);
            }
        }
    }
}

/// The images of each rank.
fn by_rank<const D: usize>(zones: &Zones<D>) -> impl Iterator<Item = Range<usize>> {
    let runs = zones.images.chunk_by(|a, b| a.rank == b.rank);
    runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end))
}

/// Sends each neighbour the counts for its images, and gives theirs for ours. Each rank knows its
/// neighbours from the cuts, so this needs no collective call.
fn swap_counts<const D: usize>(
    comm: &Comm,
    zones: &Zones<D>,
    sent: &[usize],
) -> Result<Vec<usize>> {
    let mut received = sent.to_vec();
    let (mut rest, mut requests) = (&mut received[..], Vec::new());
    for range in by_rank(zones) {
        let (rank, room) = (zones.images[range.start].rank, rest.split_off_mut(..range.len()));
        if let Some(room) = room.filter(|_| rank != comm.rank()) {
            let counts = Records::bytes(bytemuck::cast_slice(&sent[range]), 1);
            requests.push(comm.irecv_bytes(bytemuck::cast_slice_mut(room), rank, COUNTS_TAG)?);
            requests.push(comm.isend(counts, rank, COUNTS_TAG)?);
        }
    }
    Request::wait_all(&mut requests)?;
    drop(requests);
    Ok(received)
}
