//! The plan for the ghosts of particles, and the periodic shift of each ghost.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::position::Position;
use super::zones::Zones;
use crate::comm::communicator::Comm;
use crate::comm::request::Request;
use crate::error::{Result, ensure};
use crate::exchange::Exchange;
use crate::exchange::link::{Links, RecordList};
use crate::layout::{Fields, H5MpiType, Paths};
use crate::records::Records;

const COUNTS_TAG: i32 = 0;

pub(super) struct Ghosts<T, const D: usize> {
    pub(super) plan: Exchange<T>,
    position: Position<T, D>,
    /// The ghosts that have crossed a periodic face, and what is added to their positions.
    shifts: Vec<(Range<usize>, [f64; D])>,
    /// For each choice of fields so far, the axes whose coordinates are among them.
    moved_axes: Vec<(Paths, [bool; D])>,
    /// Whether the particles are still those that the plan was made for.
    pub(super) is_current: bool,
}

impl<T: H5MpiType, const D: usize> Ghosts<T, D> {
    /// Collective.
    pub(super) fn new(comm: Comm, position: Position<T, D>) -> Result<Self> {
        let plan = Exchange::over(comm)?;
        Ok(Self { plan, position, shifts: Vec::new(), moved_axes: Vec::new(), is_current: false })
    }

    /// All ranks get the same answer, since only collective calls change it.
    pub(super) fn check_current(&self) -> Result<()> {
        ensure!(
            self.is_current,
            Input,
            "there are no ghosts of these particles: call `ghosts`, also after each migration"
        );
        Ok(())
    }

    /// For the `len` particles that `zones` has sorted. Collective, after an agreement on the cutoff.
    pub(super) fn rebuild(&mut self, comm: &Comm, zones: &Zones<D>, len: usize) -> Result<()> {
        self.is_current = false;
        self.shifts.clear();
        let mut received = swap_counts(comm, zones)?.into_iter();
        let (mut links, mut end) = (Links::new(), 0);
        for images in zones.by_rank() {
            let start = end;
            for (image, count) in images.iter().rev().zip(&mut received) {
                if image.shift != [0.0; D] && count > 0 {
                    self.shifts.push((end..end + count, image.shift));
                }
                end += count;
            }
            let mut rows = Vec::with_capacity(images.iter().map(|image| zones.count(image)).sum());
            for zone in images.iter().flat_map(|image| zones.rows(image)) {
                rows.extend(zone);
            }
            let link = links.entry(images[0].rank as usize).or_default();
            link.owned.extend(RecordList::of_rows(rows));
            link.ghosts.extend(RecordList::of_range(start..end));
        }
        self.plan.set_links(len, Ok(links))?;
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
        fields: Fields<T>,
    ) -> Result<()> {
        self.check_current()?;
        self.plan.forward_fields(particles, ghosts, fields)?;
        let fields = fields.paths();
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

/// Sends each neighbour the counts for its images, and gives theirs for ours. Each rank knows its
/// neighbours from the cuts, so this needs no collective call.
fn swap_counts<const D: usize>(comm: &Comm, zones: &Zones<D>) -> Result<Vec<usize>> {
    let sent = Vec::from_iter(zones.images.iter().map(|image| zones.count(image)));
    let mut received = sent.clone();
    let (mut ours, mut theirs, mut requests) = (&sent[..], &mut received[..], Vec::new());
    for images in zones.by_rank() {
        let (rank, len) = (images[0].rank, images.len());
        let counts = ours.split_off(..len).expect("a count for each image");
        let room = theirs.split_off_mut(..len).expect("a count for each image");
        if rank != comm.rank() {
            let counts = Records::bytes(bytemuck::cast_slice(counts), 1);
            requests.push(comm.irecv_bytes(bytemuck::cast_slice_mut(room), rank, COUNTS_TAG)?);
            requests.push(comm.isend(counts, rank, COUNTS_TAG)?);
        }
    }
    Request::wait_all(&mut requests)?;
    drop(requests);
    Ok(received)
}
