//! Arrays that are vectors of vectors.

use std::fmt;
use std::marker::PhantomData;

use super::source::{AnyGrid, GridSource};
use crate::error::{Result, ensure};
use crate::geometry::{Axes, Region};
use crate::grid::Decomposition;
use crate::grid::placement::{Place, Placement};
use crate::layout::{H5MpiType, Layout};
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
    vectors: Records<'a>,
    cell: &'static Layout,
    ghosts: Axes,
    place: Place<'a>,
}

/// The cells of a [`Nest`] that is not ragged, without the ghosts.
struct Interior<'a> {
    nest: Nest<'a>,
    shape: Axes,
}

impl<'a> Nest<'a> {
    /// The layout says how deep the vectors go: to the compiler, a `Vec` could be a cell too.
    fn of<T: H5MpiType>(vectors: &'a [Vec<T>]) -> Self {
        let (axes, cell) = const {
            let (depth, cell) = T::LAYOUT.inside_lists();
            cell.assert_fixed_size("a grid keeps its cells in one block of memory");
            assert!(depth <= 2, "a grid has at most four dimensions");
            (depth + 2, cell)
        };
        let ghosts = Axes::from_fn(axes, |_| 0);
        Self { vectors: Records::of_any(vectors), cell, ghosts, place: Place::Whole }
    }

    /// The vector that `path` leads to.
    fn vector(&self, path: &[usize]) -> Records<'a> {
        path.iter().fold(self.vectors, |vectors, &index| vectors.list(index))
    }

    fn erase(self) -> AnyGrid<'a> {
        let interior = (self.placement())
            .map(|at| (Box::new(Interior { nest: self, shape: at.region.shape }) as _, at));
        let axes = if let Place::Share(partition) = self.place { &partition.axes[..] } else { &[] };
        AnyGrid { layout: self.cell, interior, axes }
    }
}

impl<'a, T: H5MpiType, const D: usize> GridSource<'a, T, D> for NestedView<'a, T, D> {
    fn erase(self) -> AnyGrid<'a> {
        self.nest.erase()
    }
}

/// Also for three or four levels, where `T` is a `Vec` itself.
impl<'a, T: H5MpiType> GridSource<'a, T, 2> for &'a Vec<Vec<T>> {
    fn erase(self) -> AnyGrid<'a> {
        Nest::of(self).erase()
    }
}

macro_rules! nestings {
    ($($axes:literal => $nested:ty,)+) => {$(
        impl<'a, T: H5MpiType> From<&'a $nested> for NestedView<'a, T, $axes> {
            fn from(vectors: &'a $nested) -> Self {
                const { T::LAYOUT.assert_fixed_size("a grid keeps its cells in one block of memory") };
                Self { nest: Nest::of(vectors), cells: PhantomData }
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
            shape[axis] = if count > 0 { self.vector(first).len() } else { self.unseen(axis) };
            for path in (0..count).map(|index| outer.position_of(index)) {
                let (len, expected) = (self.vector(&path).len(), shape[axis]);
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
        let (last, nest) = (region.axes() - 1, self.nest);
        Region::whole(region.shape).pieces(region.shape[last]).try_for_each(|line| {
            let in_vectors = line.shifted(region.start).shifted(nest.ghosts);
            let from = nest.vector(&in_vectors.start[..last]).slice(in_vectors.range(last));
            conversion.run(from, to.part(&line).into_records().expect("a line with no gaps"), 0)
        })
    }
}
