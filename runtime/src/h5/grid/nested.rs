//! Arrays that are vectors of vectors.

use std::fmt;
use std::marker::PhantomData;

use super::source::{AnyGrid, GridSource};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::Decomposition;
use crate::grid::placement::{Place, Placement};
use crate::layout::H5MpiType;
use crate::records::{CellsMut, Conversion, Records};
use crate::staging::Array;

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
    nest: Nest<'a>,
    cells: PhantomData<&'a [T]>,
}

/// A [`NestedView`] with no type.
#[derive(Clone, Copy)]
struct Nest<'a> {
    vectors: &'a dyn Vectors,
    ghosts: Axes,
    place: Place<'a>,
}

/// The cells of a [`Nest`] that is not ragged, without the ghosts.
struct Interior<'a> {
    nest: Nest<'a>,
    shape: Axes,
}

trait Vectors {
    /// The length of the vector that `path` leads to.
    fn len_at(&self, path: &[usize]) -> usize;

    /// The innermost vector that `path` leads to.
    fn line(&self, path: &[usize]) -> Records<'_>;
}

impl<T: H5MpiType> Vectors for Vec<T> {
    fn len_at(&self, _: &[usize]) -> usize {
        self.len()
    }

    fn line(&self, _: &[usize]) -> Records<'_> {
        Records::of(self)
    }
}

impl<T> Vectors for Vec<Vec<T>>
where
    Vec<T>: Vectors,
{
    fn len_at(&self, path: &[usize]) -> usize {
        path.split_first().map_or(self.len(), |(&index, rest)| self[index].len_at(rest))
    }

    fn line(&self, path: &[usize]) -> Records<'_> {
        self[path[0]].line(&path[1..])
    }
}

impl<'a, T: H5MpiType, const D: usize> GridSource<'a, T, D> for NestedView<'a, T, D> {
    fn erase(self) -> AnyGrid<'a> {
        let nest = self.nest;
        let interior = nest
            .placement()
            .map(|at| (Box::new(Interior { nest, shape: at.region.shape }) as _, at));
        AnyGrid { layout: T::LAYOUT, interior }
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

        impl<'a, T: H5MpiType> GridSource<'a, T, $axes> for &'a $nested {
            fn erase(self) -> AnyGrid<'a> {
                NestedView::<T, $axes>::from(self).erase()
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
    /// Checks that the vectors are not ragged.
    fn placement(&self) -> Result<Placement> {
        let zeros = Region::whole(self.ghosts).start;
        let mut shape = zeros;
        for axis in 0..shape.len() {
            let (outer, first) = (Axes::from_fn(axis, |outer| shape[outer]), &zeros[..axis]);
            let count = outer.iter().product();
            shape[axis] = if count > 0 { self.vectors.len_at(first) } else { self.unseen(axis) };
            for path in (0..count).map(|index| outer.position_of(index)) {
                let (len, expected) = (self.vectors.len_at(&path), shape[axis]);
                ensure!(
                    len == expected,
                    Input,
                    "the rows are ragged: the one at {path:?} has length {len}, but the one at \
                     {first:?} has {expected}"
                );
            }
        }
        Placement::new(shape, self.ghosts, self.place)
    }

    /// The length of an axis that follows an empty one, and so has no vector to show it.
    fn unseen(&self, axis: usize) -> usize {
        let interior = match self.place {
            Place::Share(partition) => partition.share().shape[axis],
            Place::Whole | Place::At { .. } => 0,
        };
        self.ghosts[axis].saturating_mul(2).saturating_add(interior)
    }
}

impl Array for Interior<'_> {
    fn shape(&self) -> Axes {
        self.shape
    }

    fn pack_box(&self, conversion: &Conversion, region: &Region, mut to: CellsMut) -> Result<()> {
        let (last, Nest { vectors, ghosts, .. }) = (region.axes() - 1, self.nest);
        Region::whole(region.shape).pieces(region.shape[last]).try_for_each(|line| {
            let in_vectors = line.shifted(region.start).shifted(ghosts);
            let from = vectors.line(&in_vectors.start[..last]).slice(in_vectors.range(last));
            conversion.run(from, to.part(&line).into_records().expect("a line with no gaps"), 0)
        })
    }
}
