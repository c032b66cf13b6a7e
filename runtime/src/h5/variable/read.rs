//! The steps that read stored values into records, and how they run. Nothing stored is trusted.

use std::ops::Range;

use crate::convert::Member;
use crate::error::{Error, error};
use crate::h5::table::Table;
use crate::layout::{Field, H5MpiType, Kind};
use crate::records::variable::{
    Exclusive, Fault, Outcome, Places, Positions, Sequence, Shape, Slots, StoredValues, Tag,
    Unpacker,
};
use crate::records::{Records, RecordsMut};
use crate::staging::Selection;

/// The values in a tile. Each column takes a call of HDF5 for each tile, and each level of nesting
/// about 50 bytes for each value.
pub(super) const TILE: usize = 1 << 16;
/// The same where a tile's data exists twice for a time: as temporaries, or in HDF5's own memory.
const COPIED_TILE: usize = 1 << 12;
/// Reading this many bytes that are not wanted is quicker than another call.
const MAX_GAP_BYTES: usize = 16 << 10;

pub(super) enum Step {
    /// From values in memory to values of a fixed size.
    Unpack(Unpacker),
    /// From rows of a table to those rows in memory.
    Load(Table, Box<Step>),
    /// From compounds in memory to one of their members.
    Member(Member, Box<Step>),
    Struct(Vec<FieldStep>),
    List(Bounds, Box<Step>),
    /// With no tags, each value is the `Some` of an option.
    Union {
        tags: Option<Box<Step>>,
        index: Option<Box<Step>>,
        variants: Vec<VariantStep>,
    },
    /// From options to values that must be there.
    Required {
        valid: Box<Step>,
        value: Box<Step>,
    },
    /// Into a pointer or a conversion.
    Inner(Box<Step>),
}

/// With no step, the field gets its default.
pub(super) struct FieldStep {
    pub(super) index: usize,
    pub(super) field: &'static Field,
    pub(super) step: Option<Step>,
}

#[derive(Default)]
pub(super) struct VariantStep {
    pub(super) fields: Vec<FieldStep>,
    /// The rows of its columns, if any is read.
    pub(super) len: Option<usize>,
}

/// How a list's items are found.
pub(super) enum Bounds {
    /// By a column of offsets into so many values.
    Offsets(Box<Step>, usize),
    /// Each row has this many.
    Every(usize),
    Inline(Sequence),
}

/// Where the stored values for a tile are.
#[derive(Clone)]
pub(super) enum At<'a> {
    Rows(Positions),
    Memory(StoredValues<'a>),
}

impl<'a> At<'a> {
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

    fn rows(&self) -> &Positions {
        let Self::Rows(rows) = self else { unreachable!("a column is not inside a row") };
        rows
    }

    fn memory(&self) -> &StoredValues<'a> {
        let Self::Memory(values) = self else { unreachable!("a row is loaded first") };
        values
    }
}

impl Step {
    /// Overwrites `places` with the values `at`, of which there are as many.
    pub(super) fn read(&self, at: &At, mut places: Places<Exclusive>) -> Outcome {
        match self {
            _ if self.is_flat() => self.fill(at, &mut places.leaves()),
            Self::Unpack(_) => unreachable!("it is flat"),
            Self::Load(table, step) => load(table, at.rows(), &mut |range, values| {
                step.read(&At::Memory(values), places.slice(range.clone()))
                    .map_err(|fault| fault.renumbered(|index| range.start + index))
            }),
            Self::Member(member, step) => {
                step.read(&At::Memory(at.memory().member(member)), places)
            }
            Self::Struct(fields) => fields.iter().try_for_each(|field| {
                (field.read(at, places.field(field.index)))
                    .map_err(|fault| fault.in_field(field.field.name()))
            }),
            Self::List(bounds, step) => {
                let (lens, items) = bounds.find(at)?;
                step.read_lists(&lens, items, places)
            }
            Self::Union { tags, index, variants } => {
                let tags = match tags {
                    Some(step) => step.numbers::<Tag>(at, places.len())?,
                    None => vec![1; places.len()],
                };
                let index = index.as_ref().map(|step| step.numbers(at, tags.len())).transpose()?;
                places.select(&tags)?;
                let mut present = places.variants();
                for (variant, VariantStep { fields, len }) in variants.iter().enumerate() {
                    if fields.is_empty() || present.count(variant) == 0 {
                        continue;
                    }
                    let at = match (&index, len) {
                        (Some(index), Some(len)) => {
                            indexed(index, present.positions(variant), *len)?
                        }
                        _ => at.filter(|position| usize::from(tags[position]) == variant),
                    };
                    for field in fields {
                        let places =
                            present.field(variant, field.index).expect("a variant that occurs");
                        (field.read(&at, places))
                            .map_err(|fault| present.locate(fault, variant, field.index))?;
                    }
                }
                Ok(())
            }
            Self::Required { valid, value } => {
                match valid.numbers::<bool>(at, places.len())?.iter().position(|valid| !valid) {
                    Some(index) => {
                        Err(Fault::at(index, error!(Value, "it is `None`: use an `Option`")))
                    }
                    None => value.read(at, places),
                }
            }
            Self::Inner(step) if matches!(Shape::of(places.layout()), Shape::Pointer(_)) => {
                step.read(at, places.pointees())
            }
            Self::Inner(step) => {
                let mut rest = at.clone();
                (0..places.len()).step_by(COPIED_TILE).try_for_each(|first| {
                    let mut tile = places.slice(first..places.len().min(first + COPIED_TILE));
                    let mut incoming = tile.incoming();
                    let outcome = step.read(&rest.take(COPIED_TILE), incoming.places());
                    (outcome.and_then(|()| incoming.finish()))
                        .map_err(|fault| fault.renumbered(|index| first + index))
                })
            }
        }
    }

    /// Whether it gives whole values of a fixed size, and so can [`fill`](Self::fill).
    pub(super) fn is_flat(&self) -> bool {
        match self {
            Self::Unpack(_) => true,
            Self::Load(_, step) | Self::Member(_, step) => step.is_flat(),
            _ => false,
        }
    }

    fn fill(&self, at: &At, slots: &mut dyn Slots) -> Outcome {
        match self {
            Self::Unpack(unpacker) => unpacker.fill(at.memory(), slots),
            Self::Load(table, step) => {
                load(table, at.rows(), &mut |_, values| step.fill(&At::Memory(values), slots))
            }
            Self::Member(member, step) => step.fill(&At::Memory(at.memory().member(member)), slots),
            _ => unreachable!("it is not flat"),
        }
    }

    fn numbers<T: H5MpiType + Copy + Default>(&self, at: &At, len: usize) -> Outcome<Vec<T>> {
        let mut numbers = vec![T::default(); len];
        self.fill(at, &mut RecordsMut::of(&mut numbers).into_slots())?;
        Ok(numbers)
    }

    /// Gives `lists` these lengths, and reads their items with this step.
    fn read_lists(&self, lens: &[u64], mut items: At, mut lists: Places<Exclusive>) -> Outcome {
        let layout = lists.layout();
        let in_lists = |fault: Box<Fault>, first| {
            fault.in_lists(first, lens.iter().map(|&len| len as usize), layout.is_text())
        };
        let mut runs = match (layout.kind(), Shape::of(layout)) {
            (Kind::Str, _) => {
                return lens.chunks(COPIED_TILE).enumerate().try_for_each(|(tile, lens)| {
                    let first = tile * COPIED_TILE;
                    (self.read_fixed_texts(
                        lens,
                        &mut items,
                        lists.slice(first..first + lens.len()),
                    ))
                    .map_err(|fault| fault.renumbered(|index| first + index))
                });
            }
            (_, Shape::List { item, .. }) if self.is_flat() && !item.has_skipped() => {
                let outcome = self.fill(&items, &mut lists.refill_lists(lens)?);
                return outcome.map_err(|fault| in_lists(fault, 0));
            }
            (_, Shape::List { .. }) => lists.resize_lists(lens)?,
            _ => lists.resize_bounded(lens)?,
        };
        loop {
            let first = runs.taken();
            let Some(tile) = runs.next_tile(TILE) else { return Ok(()) };
            self.read(&items.take(tile.len()), tile).map_err(|fault| in_lists(fault, first))?;
        }
    }

    fn read_fixed_texts(
        &self,
        lens: &[u64],
        items: &mut At,
        mut texts: Places<Exclusive>,
    ) -> Outcome {
        let width = texts.layout().size();
        if let Some(index) = lens.iter().position(|&len| len > width as u64) {
            let len = lens[index];
            let error =
                error!(Value, "the text does not fit in {width} bytes: it needs FixedStr<{len}>");
            return Err(Fault::at(index, error));
        }
        let total = lens.iter().sum::<u64>() as usize;
        let bytes = self.numbers::<u8>(&items.take(total), total);
        let bytes =
            bytes.map_err(|fault| fault.in_lists(0, lens.iter().map(|&len| len as usize), true))?;
        let mut rest = &bytes[..];
        lens.iter().enumerate().try_for_each(|(index, &len)| {
            texts.set_text(index, rest.split_off(..len as usize).expect("the bytes of all texts"))
        })
    }
}

impl FieldStep {
    fn read(&self, at: &At, mut places: Places<Exclusive>) -> Outcome {
        match &self.step {
            Some(step) => step.read(at, places),
            None => Ok(places.reset(self.field)?),
        }
    }
}

impl Bounds {
    /// The length of each list, and where their items are.
    fn find<'a>(&self, at: &At<'a>) -> Outcome<(Vec<u64>, At<'a>)> {
        match self {
            Self::Inline(sequence) => {
                at.memory().items(sequence).map(|(lens, items)| (lens, At::Memory(items)))
            }
            Self::Every(len) => {
                let ranges =
                    at.rows().runs().map(|(first, count)| first * len..(first + count) * len);
                Ok((vec![*len as u64; at.rows().len()], At::Rows(Positions::of_rows(ranges))))
            }
            Self::Offsets(step, values) => {
                let (lens, items) = read_offsets(step, at.rows(), *values)?;
                Ok((lens, At::Rows(items)))
            }
        }
    }
}

fn read_offsets(step: &Step, rows: &Positions, values: usize) -> Outcome<(Vec<u64>, Positions)> {
    // Each run of rows needs one offset more.
    let ends = Positions::of_rows(rows.runs().map(|(first, count)| first..first + count + 1));
    let offsets = step.numbers::<i64>(&At::Rows(ends.clone()), ends.len()).map_err(|fault| {
        let owners = rows
            .runs()
            .flat_map(|(_, count)| (0..=count).map(move |index| usize::from(index < count)));
        fault.renumbered(|index| owners.take(index).sum::<usize>().min(rows.len() - 1))
    })?;
    let (mut rest, mut lens, mut items) =
        (&offsets[..], Vec::with_capacity(rows.len()), Positions::new(1));
    for (_, count) in rows.runs() {
        let run = rest.split_off(..=count).expect("the offsets of all runs");
        for pair in run.windows(2) {
            let (start, end) = (pair[0], pair[1]);
            if start < 0 || end < start || end as u64 > values as u64 {
                return Err(Fault::at(lens.len(), bad_offsets(start, end, values)));
            }
            lens.push((end - start) as u64);
        }
        items.push(run[0] as usize, (run[count] - run[0]) as usize);
    }
    Ok((lens, items))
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
) -> Outcome<At<'a>> {
    let mut rows = Positions::new(1);
    for position in positions {
        let row = index[position];
        let beyond =
            || error!(Format, "its index is {row}, but its variant has {len} stored values");
        let row = usize::try_from(row).ok().filter(|&row| row < len);
        rows.push(row.ok_or_else(|| Fault::at(position, beyond()))?, 1);
    }
    Ok(At::Rows(rows))
}

/// Is given some of the rows in memory, and their place among all.
type Visit<'a> = &'a mut dyn FnMut(Range<usize>, StoredValues) -> Outcome;

/// Reads `rows` in order, with one call for those that are near each other.
fn load(table: &Table, rows: &Positions, visit: Visit) -> Outcome {
    let (mut rest, mut done) = (rows.clone(), 0);
    while let Some((window, count)) = next_window(table, &rest) {
        let (mut inside, mut fault) = (rest.take(count), None);
        let mut sink = |positions: Range<usize>, loaded: Records| {
            let chosen = inside.take_before(window.start + positions.end);
            let values = StoredValues::among(loaded, window.start + positions.start, &chosen);
            done += chosen.len();
            fault = visit(done - chosen.len()..done, values).err();
            if fault.is_some() { Err(error!(Value, "see the fault")) } else { Ok(()) }
        };
        let outcome = table.read(&Selection::rows(table.shape(), window.clone()), &mut sink);
        fault.map_or(outcome.map_err(Into::into), Err)?;
    }
    Ok(())
}

/// A range that covers the first so many of `rows`, which ascend within it.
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
