//! The tables that the arrays of a type go to: new ones, or those of a table that is appended to.
#![forbid(unsafe_code)]

use hdf5::Group;

use super::groups::{self, INDEX, Kind, OFFSETS, TAGS, VALID, VALUES, VARIANTS};
use super::planner::{Direction, plan_table};
use super::steps::{Bounds, FieldStep, Step, len_of_fields};
use crate::convert::Format;
use crate::error::{Result, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::create::check_column_name;
use crate::h5::table::names::create_group;
use crate::h5::table::storage::Storage;
use crate::h5::table::units::{Labels, write_labels};
use crate::layout::{Field, H5MpiType, Layout, Tag};
use crate::records::Conversion;
use crate::records::variable::{Shape, StoredField, labels, stored_name, stored_tag_format};

/// How the rows of one table are made from the items of an array.
pub(super) struct Output {
    /// The number of the array.
    pub(super) array: usize,
    pub(super) content: Content,
    /// From the items, or for offsets and an index from `i64`, to the rows.
    pub(super) conversion: Conversion,
}

pub(super) enum Content {
    Items,
    /// The running sum of the lengths, from the number of values that the table has.
    Offsets {
        values: usize,
    },
    /// A running count for each variant that has data, from the number of values that it has.
    Index {
        values: Vec<Option<usize>>,
        /// The first variant that the table names.
        filler_tag: Tag,
    },
}

/// Gives the storage for a table, from its number of rows and their size.
type StorageFor<'a> = &'a dyn Fn(usize, usize) -> Storage;

/// Creates the groups and the tables for `layout`, whose arrays have `totals` items. Collective.
pub(super) fn create(
    handle: &Handle,
    parent: &Group,
    name: &str,
    layout: &'static Layout,
    totals: &[usize],
    storage: StorageFor,
) -> Result<Vec<(Table, Output)>> {
    let mut creator = Creator { handle, totals, storage, next_array: 0, outputs: Vec::new() };
    creator.part(parent, name, layout, Labels::default())?;
    Ok(creator.outputs)
}

struct Creator<'a> {
    handle: &'a Handle,
    totals: &'a [usize],
    storage: StorageFor<'a>,
    next_array: usize,
    outputs: Vec<(Table, Output)>,
}

impl Creator<'_> {
    fn part(
        &mut self,
        parent: &Group,
        name: &str,
        layout: &'static Layout,
        labels: Labels,
    ) -> Result<()> {
        let layout = layout.innermost();
        let Some(kind) = Kind::of(layout) else {
            return self.table(parent, name, layout, labels, Content::Items);
        };
        let group = groups::create(parent, name, kind)
            .and_then(|group| write_labels(&group, &labels.attributes(None)).and(Ok(group)));
        let (group, labels) = (&self.handle.changed(group)?, labels.of(None));
        let unlabelled = Labels::default();
        match Shape::of(layout) {
            Shape::Struct(fields) => self.fields(group, fields, labels),
            Shape::Array { element, .. } => self.part(group, VALUES, element, labels),
            Shape::List { item, .. } => {
                self.table(
                    group,
                    OFFSETS,
                    i64::LAYOUT,
                    unlabelled,
                    Content::Offsets { values: 0 },
                )?;
                self.part(group, VALUES, item, labels)
            }
            Shape::Union { variants, is_option: true } => {
                self.table(group, VALID, layout, unlabelled, Content::Items)?;
                let Some(inner) = variants[1].fields()[0].stored() else { return Ok(()) };
                self.part(group, VALUES, inner, labels)
            }
            Shape::Union { variants, .. } => {
                self.table(group, TAGS, layout, unlabelled, Content::Items)?;
                // The index is made from the same array as the tags.
                self.next_array -= 1;
                let values = variants.iter().map(|it| it.has_data().then_some(0)).collect();
                let index = Content::Index { values, filler_tag: 0 };
                self.table(group, INDEX, i64::LAYOUT, unlabelled, index)?;
                let all = self.handle.changed(create_group(group, VARIANTS))?;
                for variant in variants.iter().filter(|variant| variant.has_data()) {
                    check_column_name(variant.name())?;
                    let group = groups::create(&all, variant.name(), Kind::Struct);
                    self.fields(&self.handle.changed(group)?, variant.fields(), labels)?;
                }
                Ok(())
            }
            _ => unreachable!("it has a kind"),
        }
    }

    fn fields(&mut self, group: &Group, fields: &[Field], labels: Labels) -> Result<()> {
        for field in fields {
            let Some(layout) = field.stored() else { continue };
            check_column_name(field.name())?;
            self.part(group, field.name(), layout, labels.of(Some(field)))?;
        }
        Ok(())
    }

    /// Creates the table of the next array: values of a fixed size, or the tags of an option or an enum.
    fn table(
        &mut self,
        parent: &Group,
        name: &str,
        layout: &'static Layout,
        labels: Labels,
        content: Content,
    ) -> Result<()> {
        let array = self.next_array;
        self.next_array += 1;
        let len = self.totals[array] + usize::from(matches!(content, Content::Offsets { .. }));
        let stored = if layout.has_fixed_size() {
            Format::stored(layout)
        } else {
            stored_tag_format(layout)
        };
        let storage = &(self.storage)(len, stored.size);
        let table =
            Table::create_labelled(self.handle, parent, name, (&stored, labels), &[len], storage)?;
        let conversion = Conversion::pack(layout, Conversion::ALL, table.format())?;
        self.outputs.push((table, Output { array, content, conversion }));
        Ok(())
    }
}

/// Opens the tables at `name` to append values of `layout`, and gives the number of rows that they
/// hold. It involves no other rank.
pub(super) fn open(
    handle: &Handle,
    name: &str,
    layout: &'static Layout,
) -> Result<(Vec<(Table, Output)>, usize)> {
    let root = plan_table(Direction::Write, handle, name, layout, &[])?;
    let (len, mut existing) = (root.len().unwrap_or(0), Existing { handle, outputs: Vec::new() });
    existing.add(root, layout, 0)?;
    Ok((existing.outputs, len))
}

/// Takes the tables out of the steps of a write, in which each group has the kind of its type.
struct Existing<'a> {
    handle: &'a Handle,
    outputs: Vec<(Table, Output)>,
}

impl Existing<'_> {
    /// `array` is the number of the first array of `layout`.
    fn add(&mut self, step: Step, layout: &Layout, mut array: usize) -> Result<()> {
        match (step, Shape::of(layout.innermost())) {
            (Step::Struct(steps), Shape::Struct(fields)) => self.fields(steps, fields, &mut array),
            (Step::List(Bounds::Every(_), values), Shape::Array { element, .. }) => {
                self.add(*values, element, array)
            }
            (Step::List(Bounds::Offsets(offsets), values), Shape::List { item, .. }) => {
                let content = Content::Offsets { values: values.len().unwrap_or(0) };
                self.table(*offsets, array, content)?;
                self.add(*values, item, array + 1)
            }
            (
                Step::Union { tags: Some(tags), index, variants: steps },
                Shape::Union { variants, .. },
            ) => {
                let labels = labels(self.table(*tags, array, Content::Items)?.format());
                if let Some(index) = index {
                    let values = steps.iter().map(|fields| len_of_fields(fields)).collect();
                    let named = variants.iter().position(|it| stored_name(it, &labels).is_some());
                    let filler_tag = named.unwrap_or(0) as Tag;
                    self.table(*index, array, Content::Index { values, filler_tag })?;
                }
                array += 1;
                variants.iter().zip(steps).try_for_each(|(variant, steps)| {
                    self.fields(steps, variant.fields(), &mut array)
                })
            }
            (step, _) => self.table(step, array, Content::Items).map(drop),
        }
    }

    /// A variant that the table does not name has no steps, but its arrays still have numbers.
    fn fields(
        &mut self,
        steps: Vec<FieldStep>,
        fields: &'static [Field],
        next_array: &mut usize,
    ) -> Result<()> {
        let mut steps = steps.into_iter();
        for StoredField { layout, arrays, .. } in Shape::stored(fields, next_array) {
            if let Some(FieldStep { step: Some(step), .. }) = steps.next() {
                self.add(step, layout, arrays.start)?;
            }
        }
        Ok(())
    }

    fn table(&mut self, step: Step, array: usize, content: Content) -> Result<&Table> {
        if let Step::Table(table, step) = step
            && let Step::Convert(conversion) = *step
        {
            table.check_appendable(self.handle)?;
            self.outputs.push((table, Output { array, content, conversion }));
            return Ok(&self.outputs[self.outputs.len() - 1].0);
        }
        Err(error!(Schema, "one of its columns has a variable-length type of HDF5's own"))
    }
}
