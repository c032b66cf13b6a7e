//! One axis of the box, and the planes that cut it among the ranks.
#![forbid(unsafe_code)]

use std::ops::Range;

use mpi::Rank;

#[derive(Clone, Debug)]
pub(super) struct Cuts {
    /// Where each share starts, and then the end. They do not decrease, and the first is below the last.
    pub(super) planes: Vec<f64>,
    pub(super) is_periodic: bool,
    /// The coordinate of this rank's share.
    pub(super) own: usize,
}

/// The rank with this `coordinate` along each of the `axes`.
#[inline]
pub(super) fn rank_at<const D: usize>(
    axes: &[Cuts; D],
    coordinate: impl Fn(usize) -> usize,
) -> Rank {
    (0..D).fold(0, |rank, axis| rank * axes[axis].shares() + coordinate(axis)) as Rank
}

/// A share, or a periodic image of one, that is within the cutoff of this rank's.
pub(super) struct Neighbour {
    pub(super) coordinate: usize,
    /// It lies so many lengths of the box further up.
    pub(super) image: i32,
    /// The positions that it needs ghosts of.
    pub(super) reach: Range<f64>,
}

impl Cuts {
    #[inline]
    pub(super) fn bounds(&self) -> Range<f64> {
        self.planes[0]..self.planes[self.shares()]
    }

    pub(super) fn len(&self) -> f64 {
        self.bounds().end - self.bounds().start
    }

    #[inline]
    pub(super) fn shares(&self) -> usize {
        self.planes.len() - 1
    }

    pub(super) fn share(&self, coordinate: usize) -> Range<f64> {
        self.planes[coordinate]..self.planes[coordinate + 1]
    }

    /// The share, with the upper end of a closed axis if that is in it.
    pub(super) fn owned(&self, coordinate: usize) -> Range<f64> {
        let Range { start, end } = self.share(coordinate);
        let has_end = !self.is_periodic && start < end && end == self.bounds().end;
        start..if has_end { end.next_up() } else { end }
    }

    /// The position in the box that `x` stands for, if any, among those that `round` can give. The
    /// upper end belongs to a closed axis, and not to a periodic one.
    #[inline]
    pub(super) fn wrap(&self, x: f64, round: impl Fn(f64) -> f64) -> Option<f64> {
        let Range { start, end } = self.bounds();
        if (start..end).contains(&x) || !self.is_periodic {
            return (start..=end).contains(&x).then_some(x);
        }
        // Rounding can put the result just outside. The lower end is then as near as any position.
        let wrapped = round(start + (x - start).rem_euclid(end - start));
        let inside = [wrapped, round(start), f64::from((start as f32).next_up())];
        inside.into_iter().find(|x| (start..end).contains(x)).filter(|_| x.is_finite())
    }

    /// The coordinate of the share that has `x`, which is in the box.
    #[inline]
    pub(super) fn owner(&self, x: f64) -> usize {
        let end = self.bounds().end;
        self.planes.partition_point(|&plane| plane <= x && plane < end) - 1
    }

    /// Those of our share, itself included, from the lowest up. Empty shares have none, and are
    /// none. Two shares are each other's neighbours or neither is, however the numbers are rounded.
    pub(super) fn neighbours(&self, cutoff: f64) -> Vec<Neighbour> {
        let own = self.own;
        let reach = |coordinate: usize, image: i32| {
            let (share, shift) = (self.share(coordinate), f64::from(image) * self.len());
            share.start + shift - cutoff..(share.end + shift + cutoff).next_up()
        };
        let overlap = |a: Range<f64>, b: Range<f64>| a.start < b.end && b.start < a.end;
        let is_near = |other: usize, image: i32| {
            [own, other].iter().all(|&coordinate| !self.share(coordinate).is_empty())
                && (overlap(reach(other, image), self.owned(own))
                    || overlap(reach(own, -image), self.owned(other)))
        };
        let images = if self.is_periodic { (cutoff / self.len()) as i32 + 1 } else { 0 };
        let mut neighbours = Vec::new();
        for image in -images..=images {
            for coordinate in (0..self.shares()).filter(|&other| is_near(other, image)) {
                neighbours.push(Neighbour { coordinate, image, reach: reach(coordinate, image) });
            }
        }
        neighbours
    }
}
