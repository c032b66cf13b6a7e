//! An open table, and what can be asked of it with no other rank.

use std::ops::Range;
use std::sync::Arc;

use hdf5_sys::h5z::H5Z_FILTER_SCALEOFFSET;

use super::column::Column;
use super::sources::check_sources;
use crate::convert::Format;
use crate::error::{Result, ensure};
use crate::fs::OpenMode;
use crate::fs::generation::Generation;
use crate::h5::handle::Handle;

/// On a group whose datasets do not all have the table's shape, this attribute says how many of
/// their leading axes are the table's.
pub(super) const NDIM_ATTRIBUTE: &str = "h5mpi_ndim";
/// This one names the datasets of a group that are dimension scales and not columns, with `/` between.
pub(crate) const DIMENSIONS_ATTRIBUTE: &str = "h5mpi_dimensions";
/// The scale of the first axis in a series of grids.
pub(crate) const TIME: &str = "time";
/// The only column of a group with dimensions, if a cell is no struct.
pub(crate) const VALUES: &str = "values";

/// An array of rows, of any shape. A row is the values of all columns side by side, and a table
/// that is one dataset has one column.
pub(crate) struct Table {
    pub(crate) columns: Vec<Column>,
    pub(super) format: Arc<Format>,
    pub(super) shape: Vec<usize>,
    /// The [`TIME`] scale of a series that was opened whole, which is truncated with it.
    pub(super) times: Option<Box<Self>>,
    /// Whether it was just created with this shape, so that each row is written once.
    pub(super) is_new: bool,
    /// Present if the file is only read, and so may have a writer.
    pub(super) generation: Option<Arc<Generation>>,
}

impl Table {
    /// How a row lies in the buffers of a transfer.
    pub(crate) fn format(&self) -> &Format {
        &self.format
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The same table, with all axes but the first as part of each row.
    pub(crate) fn with_one_axis(mut self) -> Self {
        if let ([column], [_, inner @ ..]) = (&mut self.columns[..], &self.shape[..])
            && column.path.is_empty()
            && !inner.contains(&0)
        {
            column.contents.keep_axes(1);
            self.format = column.contents.format.clone();
            self.shape.truncate(1);
        }
        self
    }

    /// An error unless the holders of the file can append records to a table that was opened.
    pub(crate) fn check_appendable(&self, handle: &Handle) -> Result<()> {
        let shape = &self.shape;
        ensure!(
            shape.len() == 1,
            Input,
            "it has the shape {shape:?}, but records can be appended only to a one-dimensional table"
        );
        self.max_len()?;
        self.check_writable(handle, true)
    }

    pub(crate) fn check_rows(&self, rows: &Range<usize>) -> Result<()> {
        crate::split::check_rows(rows, self.len())
    }

    /// Whether it stays as it is while the file is open.
    pub(crate) fn is_constant(&self, handle: &Handle) -> bool {
        handle.access() == OpenMode::Read
            && self.columns.iter().all(|column| column.lies_in(handle.raw()))
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.columns.iter().any(|column| !column.filters.is_empty())
    }

    /// The shape of the largest chunks among the columns.
    pub(crate) fn chunk(&self) -> Option<&[usize]> {
        let chunks = self.columns.iter().filter_map(Column::chunk);
        chunks.max_by_key(|chunk| chunk.iter().product::<usize>())
    }

    /// An error if a filter or a source file is missing.
    pub(super) fn check_readable(&self) -> Result<()> {
        self.columns
            .iter()
            .try_for_each(|column| column.check_filters(false).and(check_sources(column)))
    }

    /// An error unless the holders of the file can write to a table that was opened, also once it
    /// `grows`.
    pub(crate) fn check_writable(&self, handle: &Handle, grows: bool) -> Result<()> {
        self.check_readable()?;
        self.columns.iter().try_for_each(|column| {
            column.check_filters(true)?;
            ensure!(
                !column.has_filter(H5Z_FILTER_SCALEOFFSET),
                Input,
                "its scale-offset filter would change the values: write a new table instead"
            );
            if handle.ranks().is_parallel() { column.check_parallel_write(grows) } else { Ok(()) }
        })
    }
}
