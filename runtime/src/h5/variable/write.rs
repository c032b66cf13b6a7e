//! Writing and appending records of variable size as columns. Every function is collective.
//!
//! A first walk over the records counts the items of each array, which gives each rank its place in
//! each table. Then each table is written like any other, from a walk that visits only its array.
#![forbid(unsafe_code)]

use super::groups::Marked;
use super::shares::shares;
use super::source::write_array;
use super::{inline, outputs};
use crate::error::{Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::table::names::{create_object, exists};
use crate::h5::table::storage::Storage;
use crate::layout::Layout;
use crate::records::Records;

/// Writes a new table, as columns unless `storage` asks for HDF5's own variable-length types.
pub(crate) fn write_new(
    handle: &Handle,
    name: &str,
    records: Records,
    layout: &'static Layout,
    storage: &Storage,
) -> Result<()> {
    match storage.variable_length {
        true => inline::write_new(handle, name, records, layout, storage),
        false => write_columns(handle, name, records, layout, Some(storage)),
    }
}

/// Appends to a table in the form that it has, or begins one.
pub(crate) fn append(
    handle: &Handle,
    name: &str,
    records: Records,
    layout: &'static Layout,
) -> Result<()> {
    let is_marked = || match exists(handle.raw(), name)? {
        true => Marked::open(handle.raw(), name).map(|marked| Some(marked.is_some())),
        false => Ok(None),
    };
    match handle.ranks().all_ok(is_marked())? {
        None => write_columns(handle, name, records, layout, None),
        Some(true) => append_columns(handle, name, records, layout),
        Some(false) => inline::append(handle, name, records, layout),
    }
}

/// With no `storage`, the table is one that a first `append` of these records begins.
fn write_columns(
    handle: &Handle,
    name: &str,
    records: Records,
    layout: &'static Layout,
    storage: Option<&Storage>,
) -> Result<()> {
    let (rows, total) = handle.ranks().share(records.len())?;
    let shares = shares(handle, records, rows.start, &[])?;
    let totals = &Vec::from_iter(shares.iter().map(|share| share.total));
    let storage = &|len, size| match storage {
        Some(storage) => storage.for_array(total, len, size),
        None => Storage::for_log(len, size).columns(),
    };
    create_object(handle, name, |group, name| {
        let outputs = outputs::create(handle, group, name, layout, totals, storage)?;
        outputs.iter().try_for_each(|(table, output)| {
            write_array(handle, (table, 0), output, (records, rows.start), &shares)
        })
    })
}

/// If it fails, the table has its old rows.
fn append_columns(
    handle: &Handle,
    name: &str,
    records: Records,
    layout: &'static Layout,
) -> Result<()> {
    let ranks = handle.ranks();
    // Every rank reads the last offsets, which a background file may still have in memory.
    handle.write_snapshots()?;
    let (mut outputs, len) = ranks.all_ok(outputs::open(handle, name, layout))?;
    let first_row = len + ranks.sum_below(records.len())?;
    let shares = shares(handle, records, first_row, &outputs)?;
    outputs.retain(|(_, output)| shares[output.array].total > 0);
    for (table, output) in &outputs {
        let (len, most) =
            (table.len().saturating_add(shares[output.array].total), table.max_len()?);
        ensure!(len <= most, Limit, "one of its columns can have at most {most} rows, not {len}");
    }
    let lens = Vec::from_iter(outputs.iter().map(|(table, _)| table.len()));
    let outcome = outputs.iter_mut().zip(&lens).try_for_each(|((table, output), &len)| {
        table.grow(handle, shares[output.array].total, |table| {
            write_array(handle, (table, len), output, (records, first_row), &shares)
        })
    });
    for ((table, _), len) in outputs.iter_mut().zip(lens) {
        if outcome.is_err() && table.len() != len {
            handle.undo(|| table.resize(len));
        }
    }
    outcome
}
