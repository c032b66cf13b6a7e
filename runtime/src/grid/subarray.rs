//! MPI's datatype for a region of an array.

use std::fmt;
use std::ops::Range;

use mpi::datatype::{UncommittedDatatype, UserDatatype};
use mpi::ffi::MPI_Datatype;
use mpi::raw::AsRaw;

use super::array::Grid;
use super::view::GridView;
use crate::comm::datatype::Datatype;
use crate::error::{Result, ensure};
use crate::geometry::Region;
use crate::layout::H5MpiType;

/// The committed MPI datatype of a region of an array, for plain `mpi` calls.
///
/// Use it with a count of 1 and the whole array, ghosts included, as the buffer. It lists the cells
/// in the order of memory, each as its [`mpi_datatype`](crate::mpi_datatype). It is freed when
/// dropped, or when MPI ends.
///
/// ```no_run
/// use h5mpi::mpi::{datatype::View, traits::*};
/// use h5mpi::{Decomposition, Grid};
///
/// let universe = h5mpi::mpi::initialize().unwrap();
/// let grid = Grid::<f64, 2>::new(&Decomposition::serial([8, 8])?, [1, 1])?;
/// let column = grid.subarray([0..8, 3..4])?;
/// // SAFETY: the datatype was made for this array.
/// let buffer = unsafe { View::with_count_and_datatype(grid.as_slice(), 1, &column) };
/// universe.world().process_at_rank(1).send(&buffer);
/// # Ok::<(), h5mpi::Error>(())
/// ```
pub struct Subarray(Datatype);

impl<T: H5MpiType, const D: usize> Grid<T, D> {
    /// The MPI datatype of a region of local positions, which may include ghosts or be empty.
    pub fn subarray(&self, region: [Range<isize>; D]) -> Result<Subarray> {
        GridView::from(self).subarray(region)
    }
}

impl<T: H5MpiType, const D: usize> GridView<'_, T, D> {
    /// [`Grid::subarray`] for a row-major or column-major array with no gaps.
    pub fn subarray(&self, region: [Range<isize>; D]) -> Result<Subarray> {
        let (array, bounds) = (*self.cells()?.0.raw(), self.bounds());
        let fits = |(part, all): (&Range<_>, &Range<_>)| {
            [all.start, part.start, part.end, all.end].is_sorted()
        };
        ensure!(
            region.iter().zip(&bounds).all(fits),
            Input,
            "the region {region:?} is not a part of {bounds:?}"
        );
        let region = Region::from_fn(D, |axis| {
            let (range, first) = (&region[axis], bounds[axis].start);
            range.start.abs_diff(first)..range.end.abs_diff(first)
        });
        let record = Datatype::of(T::LAYOUT)?;
        if region.cells() == 0 {
            return record.contiguous(0)?.commit().map(Subarray);
        }
        let is_row_major = array.is_packed(size_of::<T>());
        ensure!(
            is_row_major || array.transposed().is_packed(size_of::<T>()),
            Input,
            "a subarray needs a row-major or column-major array with no gaps"
        );
        let [whole, part, start] = [array.shape, region.shape, region.start]
            .map(|axes| if is_row_major { axes } else { axes.reversed() });
        record.subarray(&whole, &part, &start)?.commit().map(Subarray)
    }
}

// SAFETY: the handle is live for as long as `self` and MPI are.
unsafe impl AsRaw for Subarray {
    type Raw = MPI_Datatype;

    fn as_raw(&self) -> MPI_Datatype {
        self.0.raw()
    }
}

impl UncommittedDatatype for Subarray {
    type DuplicatedDatatype = UserDatatype;
}

impl mpi::datatype::Datatype for Subarray {}

impl fmt::Debug for Subarray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subarray").finish_non_exhaustive()
    }
}
