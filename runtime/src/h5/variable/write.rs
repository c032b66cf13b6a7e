//! Writing and appending records of variable size as columns. Every function is collective.
//!
//! A first walk over the records counts the items of each array, which gives each rank its place in
//! each table. Then each table is written like any other, from a walk that visits only its array.

use std::ops::Range;

use super::groups::Marked;
use super::inline;
use super::outputs::{Content, Creator, Opener, Output};
use crate::error::{Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{create_object, exists};
use crate::h5::table::storage::Storage;
use crate::h5::table::units::Labels;
use crate::layout::{Layout, Tag};
use crate::records::variable::{ArrayCounts, ArrayItems};
use crate::records::{BATCH_BYTES, Conversion, Items, Records, RecordsMut};
use crate::split::pieces;
use crate::staging::{Selection, Source};

/// Where this rank's items go among those of all ranks.
struct Shares {
    /// The items of each array.
    items: Vec<Range<usize>>,
    totals: Vec<usize>,
    /// For each array of lengths or tags, what the lower ranks have: the items of their lists, or
    /// the values of each variant.
    below: Vec<Vec<usize>>,
}

impl Shares {
    fn new(handle: &Handle, counts: Result<ArrayCounts>) -> Result<Self> {
        let ranks = handle.ranks();
        let ArrayCounts { items, inside } = ranks.all_ok(counts)?;
        let shares = items.iter().map(|&count| ranks.share(count)).collect::<Result<Vec<_>>>()?;
        let below =
            |counts: &Vec<usize>| counts.iter().map(|&count| ranks.sum_below(count)).collect();
        let (items, totals) = shares.into_iter().unzip();
        Ok(Self { items, totals, below: inside.iter().map(below).collect::<Result<_>>()? })
    }
}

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
    let shares = Shares::new(handle, ArrayCounts::of(records, rows.start, &[]))?;
    let storage = &|len, size| match storage {
        Some(storage) => storage.for_array(total, len, size),
        None => Storage::for_log(len, size).columns(),
    };
    create_object(handle, name, |group, name| {
        let mut creator = Creator { handle, totals: &shares.totals, storage, outputs: Vec::new() };
        creator.create((group, name), (layout, Labels::default()), 0)?;
        creator.outputs.iter().try_for_each(|Output { table, array, content, conversion }| {
            let mut source = ArraySource::new(records, *array, content, conversion, &shares);
            let mut rows = shares.items[*array].clone();
            if let Content::Offsets { .. } = content {
                // The first rank also writes the offset at which the first list starts.
                source.lacks_zero = handle.ranks().rank() == 0;
                rows = rows.start + usize::from(!source.lacks_zero)..rows.end + 1;
            }
            source.write(handle, table, rows)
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
    let (mut outputs, len) = ranks.all_ok(Opener::open(handle, name, layout))?;
    let checks = Vec::from_iter(outputs.iter().filter_map(|output| match output.content {
        Content::Items if output.conversion.can_fail() => Some((output.array, &output.conversion)),
        _ => None,
    }));
    let first_row = len + ranks.sum_below(records.len())?;
    let shares = Shares::new(handle, ArrayCounts::of(records, first_row, &checks))?;
    for Output { table, array, .. } in &outputs {
        let (len, most) = (table.len().saturating_add(shares.totals[*array]), table.max_len()?);
        ensure!(len <= most, Limit, "one of its columns can have at most {most} rows, not {len}");
    }
    let lens = Vec::from_iter(outputs.iter().map(|output| output.table.len()));
    let outcome =
        outputs.iter_mut().try_for_each(|Output { table, array, content, conversion }| {
            let (end, rows, more) = (table.len(), &shares.items[*array], shares.totals[*array]);
            if more == 0 {
                return Ok(());
            }
            let source = ArraySource::new(records, *array, content, conversion, &shares);
            table.grow(handle, more, |table| {
                source.write(handle, table, end + rows.start..end + rows.end)
            })
        });
    if outcome.is_err() {
        for (output, len) in
            outputs.iter_mut().zip(lens).filter(|(output, len)| output.table.len() != *len)
        {
            handle.undo(|| output.table.resize(len));
        }
    }
    outcome
}

/// The rows of one table, which are asked for in order.
struct ArraySource<'a> {
    items: ArrayItems<'a>,
    content: &'a Content,
    conversion: &'a Conversion,
    /// The last offset, or the next index of each variant that has data.
    counts: Vec<Option<i64>>,
    lacks_zero: bool,
}

impl<'a> ArraySource<'a> {
    fn new(
        records: Records<'a>,
        array: usize,
        content: &'a Content,
        conversion: &'a Conversion,
        shares: &Shares,
    ) -> Self {
        let stored = match content {
            Content::Items => &[][..],
            Content::Offsets { values } => &[Some(*values)],
            Content::Index { values } => values,
        };
        let counts = stored
            .iter()
            .zip(&shares.below[array])
            .map(|(stored, below)| Some(((*stored)? + below) as i64));
        let items = ArrayItems::new(records, array);
        Self { items, content, conversion, counts: counts.collect(), lacks_zero: false }
    }

    fn write(mut self, handle: &Handle, table: &Table, rows: Range<usize>) -> Result<()> {
        table.write(handle, &Selection::ranges([rows]), &mut self)?;
        handle.ranks().all_ok(self.items.finish())
    }

    /// Takes the items for so many rows of offsets or of an index.
    fn numbers(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut numbers = Vec::from_iter(std::mem::take(&mut self.lacks_zero).then_some(0));
        let items = Items::from(self.items.next(count - numbers.len())?);
        let mut add = |counter: usize, more: i64| {
            let count = self.counts[counter].as_mut()?;
            *count += more;
            Some(*count)
        };
        if let Content::Offsets { .. } = self.content {
            numbers
                .extend(items.into_vec::<u64>().into_iter().filter_map(|len| add(0, len as i64)));
        } else {
            let index = |tag: Tag| add(tag.into(), 1).map_or(0, |count| count - 1);
            numbers.extend(items.into_vec().into_iter().map(index));
        }
        Ok(numbers)
    }
}

impl Source for ArraySource<'_> {
    fn pack(&mut self, positions: Range<usize>, mut rows: RecordsMut) -> Result<()> {
        let most = BATCH_BYTES.div_ceil(self.conversion.source().size());
        pieces(rows.len(), most).try_for_each(|batch| {
            let (count, first_row) = (batch.len(), positions.start + batch.start);
            let rows = rows.slice(batch);
            match self.content {
                Content::Items => self.conversion.run(self.items.next(count)?, rows, first_row),
                _ => self.conversion.run(Records::of(&self.numbers(count)?), rows, first_row),
            }
        })
    }
}
