//! Writing and appending rows of HDF5's own variable-length types, which only one process can do.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::image::{Image, ImageBuilder};
use crate::error::{Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::create_object;
use crate::h5::table::storage::Storage;
use crate::layout::Layout;
use crate::records::variable::{inline_format, wanted_format};
use crate::records::{Records, RecordsMut};
use crate::staging::{Selection, Source};

/// About the bytes of the rows, and of what they point to, that are made and written together.
const BATCH_BYTES: usize = 4 << 20;

/// Collective.
pub(super) fn write_new(
    handle: &Handle,
    name: &str,
    records: Records,
    layout: &'static Layout,
    storage: &Storage,
) -> Result<()> {
    let stored = inline_format(layout);
    ensure!(
        !handle.ranks().is_parallel() || !stored.has_pointers(),
        Input,
        "parallel HDF5 cannot write its variable-length types: leave out `variable_length`, or use \
         one process"
    );
    let (rows, total) = handle.ranks().share(records.len())?;
    create_object(handle, name, |group, name| {
        let table = Table::create(handle, group, name, &stored, &[total], storage)?;
        write(handle, &table, &ImageBuilder::new(layout, table.format())?, records, rows.start)
    })
}

/// Appends to an ordinary table, which keeps its type. If that fails, it has its old rows. Collective.
pub(super) fn append(
    handle: &Handle,
    name: &str,
    records: Records,
    layout: &'static Layout,
) -> Result<()> {
    let (rows, total) = handle.ranks().share(records.len())?;
    let open = || {
        let table = Table::open(handle, name, Some(&wanted_format(layout)))?;
        table.check_appendable(handle)?;
        let (len, most) = (table.len().saturating_add(total), table.max_len()?);
        ensure!(len <= most, Limit, "it can have at most {most} rows, not {len}");
        Ok((ImageBuilder::new(layout, table.format())?, table))
    };
    let (builder, mut table) = handle.ranks().all_ok(open())?;
    let first_row = table.len() + rows.start;
    table.grow(handle, total, |table| write(handle, table, &builder, records, first_row))
}

/// Collective, since a table with no pointers, as for options or fixed strings, may have many writers.
fn write(
    handle: &Handle,
    table: &Table,
    builder: &ImageBuilder,
    records: Records,
    first_row: usize,
) -> Result<()> {
    let mut done = 0;
    loop {
        let image = builder.build(records.slice(done..records.len()), BATCH_BYTES);
        let image = image.map_err(|fault| fault.at_row(first_row + done));
        let numbers =
            image.as_ref().map_or([0; 2], |image| [image.rows().len(), image.heap_bytes()]);
        let (image, [most, heap_bytes]) = handle.ranks().greatest_if_ok(image, numbers)?;
        if most == 0 {
            return Ok(());
        }
        handle.reserve(heap_bytes, 1)?;
        let rows = first_row + done..first_row + done + image.rows().len();
        done += rows.len();
        table.write(handle, &Selection::ranges([rows]), &mut &image)?;
    }
}

impl Source for &Image {
    fn pack(&mut self, positions: Range<usize>, rows: RecordsMut) -> Result<()> {
        Records::bytes(self.bytes(), self.rows().element().size()).pack(positions, rows)
    }

    fn as_rows(&self) -> Option<Records<'_>> {
        Some(self.rows())
    }
}
