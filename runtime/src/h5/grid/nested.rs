//! Arrays that are vectors of vectors.

use std::fmt;
use std::marker::PhantomData;

use crate::convert::Plan;
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region, Strided};
use crate::grid::Decomposition;
use crate::grid::part::{Part, Place};
use crate::layout::H5MpiType;

/// Nested `Vec`s to write, with their ghosts and their place in a global array.
///
/// It is made from a `&Vec<Vec<T>>`, or from three or four levels. A whole array with no ghosts
/// needs none: [`File::write_grid`](crate::File::write_grid) takes the reference itself.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
/// let rows = vec![vec![0.5; 8]; 6];
/// file.write_grid("all", &rows)?;
/// file.write_grid("interior", h5mpi::NestedView::from(&rows).with_ghosts([1, 1]))?;
/// assert_eq!(file.shape("interior")?, [4, 6]);
/// # file.close()?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
pub struct NestedView<'a, T, const D: usize> {
    pub(crate) nest: Nest<'a>,
    cells: PhantomData<&'a [T]>,
}

/// A [`NestedView`] with no type.
#[derive(Clone, Copy)]
pub(crate) struct Nest<'a> {
    vectors: &'a dyn Vectors,
    ghosts: Axes,
    place: Place<'a>,
}

trait Vectors {
    /// The length of the vector that `path` leads to, and the address of its first element.
    fn at(&self, path: &[usize]) -> (usize, *const u8);
}

impl<T: H5MpiType> Vectors for Vec<T> {
    fn at(&self, _: &[usize]) -> (usize, *const u8) {
        (self.len(), self.as_ptr().cast())
    }
}

impl<T> Vectors for Vec<Vec<T>>
where
    Vec<T>: Vectors,
{
    fn at(&self, path: &[usize]) -> (usize, *const u8) {
        match path.split_first() {
            Some((&index, rest)) => self[index].at(rest),
            None => (self.len(), self.as_ptr().cast()),
        }
    }
}

macro_rules! nestings {
    ($($axes:literal => $nested:ty,)+) => {$(
        impl<'a, T: H5MpiType> From<&'a $nested> for NestedView<'a, T, $axes> {
            fn from(vectors: &'a $nested) -> Self {
                let nest = Nest { vectors, ghosts: [0; $axes].into(), place: Place::Whole };
                Self { nest, cells: PhantomData }
            }
        }

        impl<'a, T: H5MpiType> super::GridSource<'a, T, $axes> for &'a $nested {
            fn source(self) -> super::write::Source<'a> {
                NestedView::<T, $axes>::from(self).source()
            }
        }
    )+};
}

nestings! {
    2 => Vec<Vec<T>>,
    3 => Vec<Vec<Vec<T>>>,
    4 => Vec<Vec<Vec<Vec<T>>>>,
}

impl<'a, T, const D: usize> NestedView<'a, T, D> {
    /// See [`GridView::with_ghosts`](crate::GridView::with_ghosts).
    #[must_use]
    pub fn with_ghosts(mut self, ghosts: [usize; D]) -> Self {
        self.nest.ghosts = ghosts.into();
        self
    }

    /// See [`GridView::share_of`](crate::GridView::share_of).
    #[must_use]
    pub fn share_of(mut self, decomposition: &'a Decomposition<D>) -> Self {
        self.nest.place = Place::Share(decomposition.partition());
        self
    }

    /// See [`GridView::at`](crate::GridView::at).
    #[must_use]
    pub fn at(mut self, start: [usize; D], global_shape: [usize; D]) -> Self {
        self.nest.place = Place::At { start: start.into(), global: global_shape.into() };
        self
    }
}

impl<T, const D: usize> fmt::Debug for NestedView<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NestedView").field("ghosts", &self.nest.ghosts).finish_non_exhaustive()
    }
}

impl Nest<'_> {
    /// Checks that the vectors are not ragged. The part says where the cells go, not where they are.
    pub(crate) fn part(&self) -> Result<Part> {
        let zeros = Region::whole(self.ghosts).start;
        let mut shape = zeros;
        for axis in 0..shape.len() {
            let (outer, first) = (Axes::from_fn(axis, |outer| shape[outer]), &zeros[..axis]);
            let count = outer.iter().product();
            shape[axis] = if count > 0 { self.vectors.at(first).0 } else { self.unseen(axis) };
            for path in (0..count).map(|index| outer.position_of(index)) {
                let (len, expected) = (self.vectors.at(&path).0, shape[axis]);
                ensure!(
                    len == expected,
                    Input,
                    "the rows are ragged: the one at {path:?} has length {len}, but the one at \
                     {first:?} has {expected}"
                );
            }
        }
        let nowhere = Strided { first: std::ptr::null_mut(), shape, strides: zeros };
        Part::new(nowhere, self.ghosts, self.place, None)
    }

    /// The length of an axis that follows an empty one, and so has no vector to show it.
    fn unseen(&self, axis: usize) -> usize {
        let interior = match self.place {
            Place::Share(partition) => partition.share().shape[axis],
            Place::Whole | Place::At { .. } => 0,
        };
        self.ghosts[axis].saturating_mul(2).saturating_add(interior)
    }

    /// Runs `plan` from a `region` of the interior to `to`.
    ///
    /// # Safety
    ///
    /// [`part`](Self::part) must have succeeded, and `plan` must lead from the cells to `to`, which
    /// has the shape of the region and no gaps along the last axis.
    pub(crate) unsafe fn transfer(&self, plan: &Plan, region: Region, to: &Strided) {
        let last = region.axes() - 1;
        let len = region.shape[last];
        for line in Region::whole(region.shape).pieces(len) {
            let start = line.shifted(region.start).shifted(self.ghosts).start;
            let (_, first) = self.vectors.at(&start[..last]);
            // SAFETY: the line lies within its vector, and `to` has room for all the lines.
            unsafe {
                let from = first.add(start[last] * plan.source_size());
                plan.run(from, to.part(&line).first, len)
            }
            .expect("a valid record fits its own schema");
        }
    }
}
