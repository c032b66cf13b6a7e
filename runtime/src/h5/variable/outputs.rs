//! The tables that the arrays of a type go to: new ones, or those of a table that is appended to.

use hdf5::Group;

use super::groups::{
    self, INDEX, Kind, Marked, OFFSETS, TAGS, VALID, VALUES, VARIANTS, damaged, same_len,
    whole_arrays,
};
use super::outline::read_numbers;
use crate::convert::{Format, Matcher};
use crate::error::{Result, ensure};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::create::check_column_name;
use crate::h5::table::names::create_group;
use crate::h5::table::storage::Storage;
use crate::h5::table::units::{Labels, write_labels};
use crate::layout::{Field, H5MpiType, Layout, Scalar, Tag, Variant};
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

fn kind_of(shape: Shape) -> Option<Kind> {
    Some(match shape {
        Shape::Struct(_) => Kind::Struct,
        Shape::Array { len, .. } => Kind::Array(len),
        Shape::List { is_text: true, .. } => Kind::Text,
        Shape::List { .. } => Kind::List,
        Shape::Union { is_option: true, .. } => Kind::Option,
        Shape::Union { .. } => Kind::Enum,
        Shape::Fixed | Shape::Pointer(_) | Shape::Converted(_) => return None,
    })
}

/// Creates the groups and the tables of a type. Its methods are collective.
pub(super) struct Creator<'a> {
    pub(super) handle: &'a Handle,
    /// The number of items in each array, on all ranks together.
    pub(super) totals: &'a [usize],
    /// Gives the storage for a table, from its number of rows and their size.
    pub(super) storage: &'a dyn Fn(usize, usize) -> Storage,
    pub(super) outputs: Vec<(Table, Output)>,
}

impl Creator<'_> {
    /// `array` is the number of the first array of `layout`.
    pub(super) fn create(
        &mut self,
        place: (&Group, &str),
        (layout, labels): (&'static Layout, Labels),
        mut array: usize,
    ) -> Result<()> {
        let (layout, shape) = (layout.innermost(), Shape::of(layout.innermost()));
        let Some(kind) = kind_of(shape) else {
            return self.table(place, (layout, labels), array, Content::Items);
        };
        let group = groups::create(place.0, place.1, kind)
            .and_then(|group| write_labels(&group, &labels.attributes(None)).and(Ok(group)));
        let (group, labels) = (&self.handle.changed(group)?, labels.of(None));
        let (tags, numbers) = ((layout, Labels::default()), (i64::LAYOUT, Labels::default()));
        match shape {
            Shape::Struct(fields) => self.fields(group, (fields, labels), &mut array),
            Shape::Array { element, .. } => self.create((group, VALUES), (element, labels), array),
            Shape::List { item, .. } => {
                self.table((group, OFFSETS), numbers, array, Content::Offsets { values: 0 })?;
                self.create((group, VALUES), (item, labels), array + 1)
            }
            Shape::Union { variants, is_option: true } => {
                self.table((group, VALID), tags, array, Content::Items)?;
                let Some(inner) = variants[1].fields()[0].stored() else { return Ok(()) };
                self.create((group, VALUES), (inner, labels), array + 1)
            }
            Shape::Union { variants, .. } => {
                self.table((group, TAGS), tags, array, Content::Items)?;
                let values =
                    variants.iter().map(|variant| variant.has_data().then_some(0)).collect();
                self.table(
                    (group, INDEX),
                    numbers,
                    array,
                    Content::Index { values, filler_tag: 0 },
                )?;
                let all = self.handle.changed(create_group(group, VARIANTS))?;
                array += 1;
                variants.iter().filter(|variant| variant.has_data()).try_for_each(|variant| {
                    check_column_name(variant.name())?;
                    let group = groups::create(&all, variant.name(), Kind::Struct);
                    self.fields(
                        &self.handle.changed(group)?,
                        (variant.fields(), labels),
                        &mut array,
                    )
                })
            }
            _ => unreachable!("it has a kind"),
        }
    }

    fn fields(
        &mut self,
        group: &Group,
        (fields, labels): (&'static [Field], Labels),
        next_array: &mut usize,
    ) -> Result<()> {
        Shape::stored(fields, next_array).try_for_each(
            |StoredField { field, layout, arrays, .. }| {
                check_column_name(field.name())?;
                self.create((group, field.name()), (layout, labels.of(Some(field))), arrays.start)
            },
        )
    }

    /// Creates the table for values of a fixed size, or for the tags of an option or an enum.
    fn table(
        &mut self,
        (parent, name): (&Group, &str),
        (layout, labels): (&'static Layout, Labels),
        array: usize,
        content: Content,
    ) -> Result<()> {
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

/// Opens the tables of a type that is appended. Its methods involve no other rank.
pub(super) struct Opener<'a> {
    handle: &'a Handle,
    matcher: Matcher,
    /// Those of the field that is being opened.
    labels: Labels,
    outputs: Vec<(Table, Output)>,
}

/// The number of rows in a part of the table, or `None` if it does not match the type.
type Len = Option<usize>;

impl<'a> Opener<'a> {
    /// Gives the outputs, and the number of rows that the table has.
    pub(super) fn open(
        handle: &'a Handle,
        name: &str,
        layout: &'static Layout,
    ) -> Result<(Vec<(Table, Output)>, usize)> {
        let (matcher, labels) = (Matcher::writing(), Labels::default());
        let mut opener = Self { handle, matcher, labels, outputs: Vec::new() };
        let len = opener.object(name, layout, 0, "")?;
        opener.matcher.finish()?;
        Ok((opener.outputs, len.unwrap_or(0)))
    }

    fn object(
        &mut self,
        name: &str,
        layout: &'static Layout,
        mut array: usize,
        path: &str,
    ) -> Result<Len> {
        let (layout, marked) = (layout.innermost(), Marked::open(self.handle.raw(), name)?);
        let (shape, at) = (Shape::of(layout), (array, path));
        let marked = match (kind_of(shape), marked) {
            (None, None) => {
                return self.table(name, layout, at, Content::Items).map(Table::len).map(Some);
            }
            (ours, Some(marked)) if ours == Some(marked.kind) => marked,
            (_, marked) => {
                let stored = marked.map_or("a fixed size".into(), |marked| marked.kind.describe());
                self.matcher.refuse_type(path, layout, &stored, "append the type that was written");
                return Ok(None);
            }
        };
        let (values, in_items) = (&marked.child(VALUES), &format!("{path}[]"));
        match shape {
            Shape::Struct(fields) => self.fields(Some(&marked), fields, &mut array, path),
            Shape::Array { element, len } => {
                let values = self.object(values, element, array, in_items)?;
                values.map(|values| whole_arrays(path, values, len)).transpose()
            }
            Shape::List { item, .. } => {
                let values = self.object(values, item, array + 1, in_items)?;
                let content = Content::Offsets { values: values.unwrap_or(0) };
                let offsets = self.table(&marked.child(OFFSETS), i64::LAYOUT, at, content)?;
                let len = offsets.len().saturating_sub(1);
                if let Some(values) = values
                    && read_numbers(offsets, len..offsets.len())? != [values as i64]
                {
                    return Err(damaged(
                        path,
                        format_args!("its offsets do not end at its {values} values"),
                    ));
                }
                Ok(Some(len))
            }
            Shape::Union { variants, is_option: true } => {
                let len = Some(self.table(&marked.child(VALID), layout, at, Content::Items)?.len());
                let Some(inner) = variants[1].fields()[0].stored() else {
                    ensure!(!marked.has(VALUES), Schema, "`{name}` needs a value for each row");
                    return Ok(len);
                };
                same_len(path, len, self.object(values, inner, array + 1, path)?)
            }
            Shape::Union { variants, .. } => {
                let tags = self.table(&marked.child(TAGS), layout, at, Content::Items)?;
                let (len, labels) = (tags.len(), labels(tags.format()));
                let values = self.variants(&marked, (variants, &labels), array + 1, path)?;
                let named = variants.iter().position(|it| stored_name(it, &labels).is_some());
                let content = Content::Index { values, filler_tag: named.unwrap_or(0) as Tag };
                let index = self.table(&marked.child(INDEX), i64::LAYOUT, at, content)?;
                same_len(path, Some(len), Some(index.len()))
            }
            _ => unreachable!("it has a kind"),
        }
    }

    /// Gives the number of values that each variant has.
    fn variants(
        &mut self,
        parent: &Marked,
        (variants, labels): (&[Variant], &[String]),
        mut array: usize,
        path: &str,
    ) -> Result<Vec<Len>> {
        let lens = variants.iter().map(|variant| {
            // The conversion of the tags refuses a value of a variant that the table does not name.
            let Some(name) = stored_name(variant, labels) else {
                Shape::stored(variant.fields(), &mut array).for_each(drop);
                return Ok(None);
            };
            let name = format!("{VARIANTS}/{name}");
            let data =
                parent.has(&name).then(|| Marked::open(self.handle.raw(), &parent.child(&name)));
            let path = &format!("{path}.{}", variant.name());
            self.fields(data.transpose()?.flatten().as_ref(), variant.fields(), &mut array, path)
        });
        lens.collect()
    }

    fn fields(
        &mut self,
        marked: Option<&Marked>,
        fields: &'static [Field],
        next_array: &mut usize,
        path: &str,
    ) -> Result<Len> {
        let members = marked.map(Marked::members).transpose()?.unwrap_or_default();
        let (members, outer, mut len) =
            (self.matcher.pair(fields, &members, path), self.labels, None);
        for (StoredField { field, layout, arrays, .. }, member) in
            Shape::stored(fields, next_array).zip(members)
        {
            let (Some(marked), Some(member)) = (marked, member) else { continue };
            let (name, path) = (&marked.child(&member.name), &format!("{path}.{}", field.name()));
            self.labels = outer.of(Some(field));
            len = same_len(path, len, self.object(name, layout, arrays.start, path)?)?;
        }
        self.labels = outer;
        Ok(len)
    }

    /// Opens the table for values of a fixed size, or for the tags of an option or an enum.
    fn table(
        &mut self,
        name: &str,
        layout: &'static Layout,
        (array, path): (usize, &str),
        content: Content,
    ) -> Result<&Table> {
        let ours = Format::tags(layout, Scalar::U16).unwrap_or_else(|| Format::memory(layout));
        let table = Table::open(self.handle, name, Some(&ours))?;
        table.check_appendable(self.handle)?;
        table.check_units(&ours, self.labels, path)?;
        let conversion = Conversion::pack(layout, Conversion::ALL, table.format())
            .map_err(|error| error.within(format_args!("`{name}`")).with_field(path))?;
        self.outputs.push((table, Output { array, content, conversion }));
        Ok(&self.outputs[self.outputs.len() - 1].0)
    }
}
