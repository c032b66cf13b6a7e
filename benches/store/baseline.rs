//! What a user of the `hdf5` crate does. It cannot select in memory, so this calls HDF5 itself.

use std::ops::Range;
use std::path::Path;

use h5mpi_suite::bench::{Bench, Row};
use hdf5::dataset::{DatasetTransfer, MpioTransferMode};
use hdf5::{Dataset, Dataspace, Datatype, H5Type, OpenMode};
use hdf5_sys::h5d::{H5Dread, H5Dwrite};
use hdf5_sys::h5s::{H5S_seloper_t, H5Sselect_hyperslab};
use mpi::traits::*;

/// The ghost width of every array here.
pub(crate) const GHOSTS: [usize; 3] = [1; 3];

pub(crate) fn open(bench: &Bench, path: &Path, mode: OpenMode) -> hdf5::File {
    let mut options = hdf5::File::with_options();
    options.fapl().mpio(bench.world().as_raw(), None);
    options.open_as(path, mode).unwrap()
}

pub(crate) fn create<T: H5Type>(
    file: &hdf5::File,
    name: &str,
    shape: [usize; 3],
    packed: bool,
) -> Dataset {
    file.new_dataset::<T>().packed(packed).shape(shape).create(name).unwrap()
}

/// Times `write` beside a bare write of as many bytes, half on each rank.
pub(crate) fn compare_raw(bench: &Bench, row: &Row, len: usize, write: impl Fn(&Path)) {
    let (bytes, paths) = (vec![1; len / 2], ["baseline.bin", "h5mpi.h5"].map(|it| bench.path(it)));
    let start = bench.world().rank() as usize * bytes.len();
    row.compare(
        "raw-write",
        |timer| {
            bench.remove(&paths[0]);
            timer.once(|| bench.write_raw(&paths[0], start, &bytes));
        },
        |timer| {
            bench.remove(&paths[1]);
            timer.once(|| write(&paths[1]));
        },
    );
    paths.iter().for_each(|path| bench.remove(path));
}

/// Selects a box of `space`.
pub(crate) fn select(space: &Dataspace, ranges: [Range<usize>; 3]) {
    let start = ranges.each_ref().map(|range| range.start as u64);
    let count = ranges.each_ref().map(|range| range.len() as u64);
    let (set, none) = (H5S_seloper_t::H5S_SELECT_SET, std::ptr::null());
    // SAFETY: the space is live, and has three axes.
    assert!(
        unsafe { H5Sselect_hyperslab(space.id(), set, start.as_ptr(), none, count.as_ptr(), none) }
            >= 0
    );
}

/// The space of an array with ghosts, in which its interior of `shape` is selected.
pub(crate) fn interior(shape: [usize; 3]) -> Dataspace {
    let space = Dataspace::try_new(shape.map(|len| len + 2)).unwrap();
    select(&space, shape.map(|len| 1..len + 1));
    space
}

/// A type and a transfer list, which are built outside the timing.
pub(crate) struct Mover<T> {
    datatype: Datatype,
    list: DatasetTransfer,
    record: std::marker::PhantomData<T>,
}

impl<T: H5Type> Mover<T> {
    pub(crate) fn new(mode: MpioTransferMode) -> Self {
        let list = DatasetTransfer::build().mpio(mode).finish().unwrap();
        Self { datatype: Datatype::from_type::<T>().unwrap(), list, record: Default::default() }
    }

    pub(crate) fn write(
        &self,
        cells: &[T],
        memory: &Dataspace,
        dataset: &Dataset,
        file: &Dataspace,
    ) {
        assert_eq!(cells.len(), memory.size());
        let (datatype, list, from) = (self.datatype.id(), self.list.id(), cells.as_ptr().cast());
        // SAFETY: the ids are live, and the type and the memory space are those of the cells.
        assert!(
            unsafe { H5Dwrite(dataset.id(), datatype, memory.id(), file.id(), list, from) } >= 0
        );
    }

    pub(crate) fn read(
        &self,
        cells: &mut [T],
        memory: &Dataspace,
        dataset: &Dataset,
        file: &Dataspace,
    ) {
        assert_eq!(cells.len(), memory.size());
        let (datatype, list, to) = (self.datatype.id(), self.list.id(), cells.as_mut_ptr().cast());
        // SAFETY: as for a write, and the files hold only values that were written from this type.
        assert!(unsafe { H5Dread(dataset.id(), datatype, memory.id(), file.id(), list, to) } >= 0);
    }
}
