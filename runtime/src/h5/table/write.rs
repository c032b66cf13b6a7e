//! Writing a slice of records as a new table, or over rows that exist.

use super::names::{Vacancy, exists};
use super::storage::Storage;
use super::stored::Table;
use super::transfer::Change;
use crate::convert::Format;
use crate::error::Result;
use crate::fs::generation::Freed;
use crate::h5::handle::Handle;
use crate::layout::{H5MpiType, Paths};
use crate::records::{Conversion, Records};
use crate::staging::{Pack, Selection};

/// Creates the table `name` with the `records` of all ranks, in rank order. Collective.
pub(crate) fn write_new(
    handle: &Handle,
    name: &str,
    records: Records,
    storage: &Storage,
) -> Result<()> {
    let layout = records.element().layout();
    let stored = Format::stored(layout);
    let conversion = &Conversion::pack(layout, Conversion::ALL, &stored)?;
    let first_row = handle.ranks().sum_below(records.len())?;
    let rows = first_row..first_row + records.len();
    let own = [rows.end, rows.len().saturating_mul(stored.size)];
    let (vacancy, [total, most_bytes]) =
        handle.ranks().greatest_if_ok(Vacancy::find(handle.raw(), name), own)?;
    vacancy.fill(handle, |group, name| {
        let table = Table::create(handle, group, name, &stored, &[total], storage)?;
        table.write_share(handle, rows, most_bytes, &mut Pack { records, conversion, first_row })
    })
}

/// Makes `values`, which all ranks pass, the rows of a small table from `start` on, and its last.
/// The table is created if need be. Collective.
pub(crate) fn append_at<T: H5MpiType>(
    handle: &Handle,
    name: &str,
    start: usize,
    values: &[T],
) -> Result<()> {
    let (ranks, layout) = (handle.ranks(), T::LAYOUT);
    let records = Records::of(if ranks.rank() == 0 { values } else { &[] });
    let open = || {
        let table = Table::open(handle, name, Some(&Format::memory(layout)))?;
        table.check_appendable(handle)?;
        Ok((Conversion::pack(layout, Conversion::ALL, table.format())?, table))
    };
    let found =
        exists(handle.raw(), name).and_then(|exists| (exists || start > 0).then(open).transpose());
    let Some((conversion, mut table)) = ranks.all_ok(found)? else {
        return write_new(handle, name, records, &Storage::for_log(0, layout.packed_size()));
    };
    table.truncate(handle, start)?;
    if values.is_empty() {
        return Ok(());
    }
    let selection = Selection::rows(&[start + values.len()], start..start + records.len());
    let mut source = Pack { records, conversion: &conversion, first_row: start };
    table.grow(handle, values.len(), |table| table.write(handle, &selection, &mut source))
}

/// Overwrites the `fields` of the rows from `first_row` on, which differs between ranks. Collective.
pub(crate) fn update(
    handle: &Handle,
    name: &str,
    first_row: usize,
    records: Records,
    fields: Paths,
) -> Result<()> {
    handle.check_writable()?;
    let layout = records.element().layout();
    let rows = first_row..first_row.saturating_add(records.len());
    let prepare = || {
        let table = Table::open(handle, name, Some(&Format::memory(layout).selected(fields)))?;
        table.check_writable(handle, false)?;
        table.check_rows(&rows)?;
        let (conversion, change) = match Conversion::pack(layout, fields, table.format()) {
            Ok(conversion) => (conversion, Change::Overwrite),
            Err(_) => (Conversion::update(layout, fields, table.format())?, Change::Update),
        };
        conversion.validate(records, first_row)?;
        Ok((table, conversion, change))
    };
    let (table, conversion, change) = handle.ranks().all_ok(prepare())?;
    handle.ranks().check_apart(&rows)?;
    let selection = Selection::rows(table.shape(), rows);
    let mut source = Pack { records, conversion: &conversion, first_row };
    if table.is_filtered() || table.format().has_pointers() {
        handle.before_freeing(Freed::Anything);
    }
    table.before_overwrite(handle, &selection)?;
    table.change(handle, &selection, &mut source, change).map_err(|error| handle.fail_torn(error))
}
