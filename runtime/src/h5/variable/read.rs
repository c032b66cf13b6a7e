//! Running the steps of a read. Nothing stored is trusted.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::steps::{Bounds, FieldStep, Step, len_of_fields};
use crate::convert::{Fault, Format, Outcome};
use crate::error::{Error, Result, error};
use crate::h5::table::Table;
use crate::layout::{DefaultValue, Exclusive, H5MpiType, Kind, Places, Tag};
use crate::positions::Positions;
use crate::records::variable::{Shape, run_now};
use crate::records::{Conversion, Items, Projection, Records, RecordsMut, Slots, refill_lists};
use crate::staging::Selection;

/// The values in a tile. Each column takes a call of HDF5 for each tile, and each level of nesting
/// about 50 bytes for each value.
const TILE: usize = 1 << 16;
/// The same where a tile's data exists twice for a time: as temporaries, or in HDF5's own memory.
const COPIED_TILE: usize = 1 << 12;
/// Reading this many bytes that are not wanted is quicker than another call.
const MAX_GAP_BYTES: usize = 16 << 10;

/// Where the stored values for a tile are.
#[derive(Clone)]
enum StoredTile<'a> {
    Rows(Positions),
    Memory(Items<'a>),
}

impl<'a> StoredTile<'a> {
    fn len(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.len(),
            Self::Memory(values) => values.len(),
        }
    }

    fn take(&mut self, count: usize) -> Self {
        match self {
            Self::Rows(rows) => Self::Rows(rows.take(count)),
            Self::Memory(values) => Self::Memory(values.take(count)),
        }
    }

    fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        match self {
            Self::Rows(rows) => Self::Rows(rows.filter(keep)),
            Self::Memory(values) => Self::Memory(values.filter(keep)),
        }
    }

    fn member(&self, member: &Projection) -> Self {
        Self::Memory(self.memory().project(*member))
    }

    fn rows(&self) -> &Positions {
        let Self::Rows(rows) = self else { unreachable!("a column is not inside a row") };
        rows
    }

    fn memory(&self) -> &Items<'a> {
        let Self::Memory(values) = self else { unreachable!("a row is loaded first") };
        values
    }
}

impl Step {
    /// Reads these rows, which the table has, into as many records.
    pub(crate) fn read_rows(&self, rows: Positions, records: RecordsMut) -> Result<()> {
        let outcome = self.read_tiles(StoredTile::Rows(rows.clone()), records.places(), TILE);
        let row = |index| rows.each().nth(index).unwrap_or(index);
        outcome.map_err(|fault| fault.renumbered(row).at_row(0))
    }

    /// Converts stored values that are in memory, as those of an attribute are, into as many records.
    pub(crate) fn unpack(&self, rows: Records, records: RecordsMut) -> Outcome {
        self.read_tiles(StoredTile::Memory(rows.into()), records.places(), TILE)
    }

    /// Overwrites `places` with the values of `from`, of which there are as many, `tile` at a time.
    fn read_tiles(&self, mut from: StoredTile, places: Places<Exclusive>, tile: usize) -> Outcome {
        assert_eq!(from.len(), places.len());
        places.tiles(tile).try_for_each(|(first, places)| {
            let outcome = self.read(&from.take(tile), places);
            outcome.map_err(|fault| fault.renumbered(|index| first + index))
        })
    }

    fn read(&self, from: &StoredTile, mut places: Places<Exclusive>) -> Outcome {
        match self {
            _ if self.is_flat() => self.fill(from, &mut places.into()),
            Self::Convert(_) => unreachable!("it is flat"),
            Self::Table(table, step) => load(table, from.rows(), &mut |first, values| {
                let places = places.take(values.len());
                let outcome = step.read(&StoredTile::Memory(values), places);
                outcome.map_err(|fault| fault.renumbered(|index| first + index))
            }),
            Self::Member(member, step) => step.read(&from.member(member), places),
            Self::Struct(fields) => fields.iter().try_for_each(|field| {
                let outcome = field.read(from, places.field(field.index));
                outcome.map_err(|fault| fault.in_field(field.field.name()))
            }),
            Self::List(bounds, step) => {
                let (lens, items) = bounds.find(from, step)?;
                step.read_lists(&lens, items, places)
            }
            Self::Union { tags, index, variants } => {
                let tags = match tags {
                    Some(step) => step.numbers::<Tag>(from)?,
                    None => vec![1; places.len()],
                };
                let index = index.as_ref().map(|step| step.numbers(from)).transpose()?;
                let mut present = places.select(&tags)?;
                for (variant, fields) in variants.iter().enumerate() {
                    let from = match (&index, len_of_fields(fields)) {
                        _ if fields.is_empty() || !present.has(variant) => continue,
                        (Some(index), Some(len)) => indexed(index, present.indices(variant), len)?,
                        _ => from.filter(|position| usize::from(tags[position]) == variant),
                    };
                    for field in fields {
                        let outcome = field.read(&from, present.field(variant, field.index));
                        outcome.map_err(|fault| present.locate(fault, variant, field.field))?;
                    }
                }
                Ok(())
            }
            Self::Required { valid, value } => {
                match valid.numbers::<bool>(from)?.iter().position(|valid| !valid) {
                    Some(index) => Err(Fault::new(index, "it is `None`: use an `Option`".into())),
                    None => value.read(from, places),
                }
            }
            Self::Inner(step) if matches!(Shape::of(places.layout()), Shape::Pointer(_)) => {
                step.read(from, places.pointees())
            }
            Self::Inner(_) if places.len() > COPIED_TILE => {
                self.read_tiles(from.clone(), places, COPIED_TILE)
            }
            Self::Inner(step) => {
                let mut incoming = places.incoming();
                step.read(from, incoming.places())?;
                places.convert(incoming)
            }
        }
    }

    /// [`read`](Self::read) for a step that is flat.
    fn fill(&self, from: &StoredTile, slots: &mut Slots) -> Outcome {
        match self {
            Self::Convert(conversion) => slots.unpack(conversion, from.memory().clone()),
            Self::Table(table, step) => load(table, from.rows(), &mut |_, values| {
                step.fill(&StoredTile::Memory(values), slots)
            }),
            Self::Member(member, step) => step.fill(&from.member(member), slots),
            _ => unreachable!("it is not flat"),
        }
    }

    fn numbers<T: H5MpiType + Copy + Default>(&self, from: &StoredTile) -> Outcome<Vec<T>> {
        let mut numbers = vec![T::default(); from.len()];
        self.fill(from, &mut RecordsMut::of(&mut numbers).into())?;
        Ok(numbers)
    }

    /// Gives `lists` these lengths, and reads their items with this step.
    fn read_lists(&self, lens: &[u64], mut items: StoredTile, lists: Places<Exclusive>) -> Outcome {
        match (lists.layout().kind(), Shape::of(lists.layout())) {
            (Kind::Str, _) => lists.tiles(COPIED_TILE).try_for_each(|(first, texts)| {
                let outcome =
                    self.read_fixed_texts(&lens[first..][..texts.len()], &mut items, texts);
                outcome.map_err(|fault| fault.renumbered(|index| first + index))
            }),
            (_, Shape::List { item, .. }) if self.is_flat() && item.is_plain_data() => {
                run_now(refill_lists(lists, lens, async |slots| self.fill(&items, slots)))
            }
            _ => {
                let outcome = self.read_tiles(items, lists.resize(lens)?, TILE);
                outcome.map_err(|fault| fault.in_lists(lens, false))
            }
        }
    }

    /// Fills each text up to the width of a `FixedStr`, and then reads it as such a string.
    fn read_fixed_texts(
        &self,
        lens: &[u64],
        items: &mut StoredTile,
        texts: Places<Exclusive>,
    ) -> Outcome {
        let (layout, width) = (texts.layout(), texts.layout().size());
        if let Some((index, len)) = lens.iter().enumerate().find(|(_, len)| **len > width as u64) {
            let problem =
                format!("the text does not fit in {width} bytes: it needs FixedStr<{len}>");
            return Err(Fault::new(index, problem));
        }
        let bytes = self.numbers::<u8>(&items.take(lens.iter().sum::<u64>() as usize));
        let bytes = bytes.map_err(|fault| fault.in_lists(lens, true))?;
        let (mut rest, mut rows) = (&bytes[..], vec![0; lens.len() * width]);
        for (index, &len) in lens.iter().enumerate() {
            let text = rest.split_off(..len as usize).expect("the bytes of all texts");
            if text.ends_with(&[0]) {
                let problem = "the text ends in a NUL, which FixedStr cannot keep";
                return Err(Fault::new(index, problem.into()));
            }
            rows[index * width..][..text.len()].copy_from_slice(text);
        }
        let conversion = Conversion::unpack(&Format::memory(layout), layout)?;
        Slots::from(texts).unpack(&conversion, Records::bytes(&rows, width).into())
    }
}

impl FieldStep {
    fn read(&self, from: &StoredTile, places: Places<Exclusive>) -> Outcome {
        if let Some(step) = &self.step {
            return step.read(from, places);
        }
        match DefaultValue::of(self.field) {
            Some(value) => Slots::from(places).fill(&mut value.repeated(from.len()).into()),
            None => places.reset(),
        }
        Ok(())
    }
}

impl Bounds {
    /// The length of each list, and where their items are among `values`.
    fn find<'a>(
        &self,
        from: &StoredTile<'a>,
        values: &Step,
    ) -> Outcome<(Vec<u64>, StoredTile<'a>)> {
        match self {
            Self::Inline(sequence) => {
                from.memory().lists(sequence).map(|(lens, items)| (lens, StoredTile::Memory(items)))
            }
            Self::Every(len) => {
                let ranges =
                    from.rows().runs().map(|(first, count)| first * len..(first + count) * len);
                Ok((
                    vec![*len as u64; from.rows().len()],
                    StoredTile::Rows(Positions::of_rows(ranges)),
                ))
            }
            Self::Offsets(step) => {
                let values = values.len().unwrap_or(isize::MAX as usize);
                let (lens, items) = read_offsets(step, from.rows(), values)?;
                Ok((lens, StoredTile::Rows(items)))
            }
        }
    }
}

fn read_offsets(step: &Step, rows: &Positions, values: usize) -> Outcome<(Vec<u64>, Positions)> {
    // Each run of rows needs one offset more.
    let ends = Positions::of_rows(rows.runs().map(|(first, count)| first..first + count + 1));
    let offsets = step.numbers::<i64>(&StoredTile::Rows(ends)).map_err(|fault| {
        let owners = rows
            .runs()
            .flat_map(|(_, count)| (0..=count).map(move |index| usize::from(index < count)));
        fault.renumbered(|index| owners.take(index).sum::<usize>().min(rows.len() - 1))
    })?;
    let (mut rest, mut lens, mut items) =
        (&offsets[..], Vec::with_capacity(rows.len()), Vec::new());
    for (_, count) in rows.runs() {
        let run = rest.split_off(..=count).expect("the offsets of all runs");
        for pair in run.windows(2) {
            let (start, end) = (pair[0], pair[1]);
            if start < 0 || end < start || end as u64 > values as u64 {
                return Err(Fault::of(lens.len(), bad_offsets(start, end, values)));
            }
            lens.push((end - start) as u64);
        }
        items.push(run[0] as usize..run[count] as usize);
    }
    Ok((lens, Positions::of_rows(items)))
}

#[cold]
fn bad_offsets(start: i64, end: i64, values: usize) -> Error {
    match end < start {
        true => error!(Format, "its offsets decrease, from {start} to {end}"),
        false => {
            error!(Format, "its offsets {start}..{end} are not within the {values} stored values")
        }
    }
}

/// The rows of a variant's columns, which have `len`, for the values at `positions`.
fn indexed<'a>(
    index: &[i64],
    positions: impl Iterator<Item = usize>,
    len: usize,
) -> Outcome<StoredTile<'a>> {
    let rows = positions.map(|position| match usize::try_from(index[position]) {
        Ok(row) if row < len => Ok(row..row + 1),
        _ => {
            let row = index[position];
            let error =
                error!(Format, "its index is {row}, but its variant has {len} stored values");
            Err(Fault::of(position, error))
        }
    });
    Ok(StoredTile::Rows(Positions::of_rows(rows.collect::<Outcome<Vec<_>>>()?)))
}

/// Is given the number of rows that came before, and some more in memory.
type Visit<'a> = &'a mut dyn FnMut(usize, Items) -> Outcome;

/// Reads `rows` in order, with one call for those that are near each other.
fn load(table: &Table, rows: &Positions, visit: Visit) -> Outcome {
    let (mut rest, mut done) = (rows.clone(), 0);
    while let Some((window, count)) = next_window(table, &rest) {
        let (mut inside, mut fault) = (rest.take(count), None);
        let mut sink = |positions: Range<usize>, loaded: Records| {
            let chosen = inside.take_before(window.start + positions.end);
            let values = Items::among(loaded, window.start + positions.start, &chosen);
            fault = visit(done, values).err();
            done += chosen.len();
            if fault.is_some() { Err(error!(Value, "see the fault")) } else { Ok(()) }
        };
        let outcome = table.read(&Selection::rows(table.shape(), window.clone()), &mut sink);
        fault.map_or(outcome.map_err(Into::into), Err)?;
    }
    Ok(())
}

/// The range of the table for the next read, and how many of the first `rows` lie in it, ascending.
fn next_window(table: &Table, rows: &Positions) -> Option<(Range<usize>, usize)> {
    let start = rows.runs().next()?.0;
    let mut limit = if table.format().has_pointers() { start + COPIED_TILE } else { usize::MAX };
    if let (Some(_), [_, .., line]) = (table.chunk(), table.shape()) {
        // Chunks of several dimensions give their rows in order only within a line.
        limit = limit.min((start / line + 1) * line);
    }
    let gap = MAX_GAP_BYTES / table.format().size.max(1);
    let (mut end, mut count) = (start, 0);
    for (first, len) in rows.runs() {
        if first < end || first - end > gap || first >= limit {
            break;
        }
        end = limit.min(first + len);
        count += end - first;
    }
    Some((start..end, count))
}
