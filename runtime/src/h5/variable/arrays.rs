//! The tables that the arrays of a type go to: new ones, or those of a table that is appended to.

use hdf5::Group;

use super::groups::{self, INDEX, Kind, Marked, OFFSETS, TAGS, VALID, VALUES, VARIANTS};
use super::outline::read_numbers;
use crate::convert::{Format, Matcher, Member};
use crate::error::{Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::create::check_column_name;
use crate::h5::table::names::create_group;
use crate::h5::table::storage::Storage;
use crate::h5::table::units::{Labels, write_labels};
use crate::layout::{Field, H5MpiType, Layout, Variant};
use crate::records::Conversion;
use crate::records::variable::{Shape, labels, stored_name, stored_tag_format, tag_format};

/// One table, and how it is made from the items of an array.
pub(super) struct Output {
    pub(super) table: Table,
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

fn has_data(variant: &Variant) -> bool {
    Shape::stored(variant.fields()).next().is_some()
}

/// Creates the groups and the tables of a type. Its methods are collective.
pub(super) struct Creator<'a> {
    pub(super) handle: &'a Handle,
    /// The items of each array, and the storage for so many items of a size.
    pub(super) totals: &'a [usize],
    pub(super) storage: &'a dyn Fn(usize, usize) -> Storage,
    pub(super) outputs: Vec<Output>,
}

impl Creator<'_> {
    /// `array` is the number of the first array of `layout`.
    pub(super) fn create(
        &mut self,
        (parent, name): (&Group, &str),
        (layout, labels): (&'static Layout, Labels),
        array: usize,
    ) -> Result<()> {
        let (layout, total) = (layout.innermost(), self.totals[array]);
        let shape = Shape::of(layout);
        let Some(kind) = kind_of(shape) else {
            let table = self.table((parent, name), (&Format::stored(layout), labels), total)?;
            let conversion = Conversion::pack(layout, Conversion::ALL, table.format())?;
            self.outputs.push(Output { table, array, content: Content::Items, conversion });
            return Ok(());
        };
        let group = groups::create(parent, name, kind)
            .and_then(|group| write_labels(&group, &labels.attributes(None)).and(Ok(group)));
        let (group, labels) = (&self.handle.changed(group)?, labels.of(None));
        match shape {
            Shape::Struct(fields) => self.fields(group, (fields, labels), array).map(drop),
            Shape::Array { element, .. } => self.create((group, VALUES), (element, labels), array),
            Shape::List { item, .. } => {
                self.numbers((group, OFFSETS), array, total + 1, Content::Offsets { values: 0 })?;
                self.create((group, VALUES), (item, labels), array + 1)
            }
            Shape::Union { variants, is_option } => {
                let name = if is_option { VALID } else { TAGS };
                let table = self.table(
                    (group, name),
                    (&stored_tag_format(layout), Labels::default()),
                    total,
                )?;
                let conversion = Conversion::pack_tags(&tag_format(layout), table.format())?;
                self.outputs.push(Output { table, array, content: Content::Items, conversion });
                if is_option {
                    let inner = variants[1].fields()[0].stored();
                    return inner.map_or(Ok(()), |inner| {
                        self.create((group, VALUES), (inner, labels), array + 1)
                    });
                }
                let content = Content::Index {
                    values: variants.iter().map(|variant| has_data(variant).then_some(0)).collect(),
                };
                self.numbers((group, INDEX), array, total, content)?;
                self.variants(group, (variants, labels), array + 1)
            }
            _ => unreachable!("it has a kind"),
        }
    }

    fn variants(
        &mut self,
        parent: &Group,
        (variants, labels): (&[Variant], Labels),
        mut array: usize,
    ) -> Result<()> {
        let all = self.handle.changed(create_group(parent, VARIANTS))?;
        for variant in variants.iter().filter(|variant| has_data(variant)) {
            check_column_name(variant.name())?;
            let group = self.handle.changed(groups::create(&all, variant.name(), Kind::Struct))?;
            array = self.fields(&group, (variant.fields(), labels), array)?;
        }
        Ok(())
    }

    /// Gives the number of the next array.
    fn fields(
        &mut self,
        group: &Group,
        (fields, labels): (&'static [Field], Labels),
        mut array: usize,
    ) -> Result<usize> {
        for (_, field, layout) in Shape::stored(fields) {
            check_column_name(field.name())?;
            self.create((group, field.name()), (layout, labels.of(Some(field))), array)?;
            array += Shape::count_arrays(layout);
        }
        Ok(array)
    }

    fn numbers(
        &mut self,
        place: (&Group, &str),
        array: usize,
        len: usize,
        content: Content,
    ) -> Result<()> {
        let table = self.table(place, (&Format::stored(i64::LAYOUT), Labels::default()), len)?;
        let conversion = Conversion::pack(i64::LAYOUT, Conversion::ALL, table.format())?;
        self.outputs.push(Output { table, array, content, conversion });
        Ok(())
    }

    fn table(
        &self,
        (parent, name): (&Group, &str),
        stored: (&Format, Labels),
        len: usize,
    ) -> Result<Table> {
        Table::create_labelled(
            self.handle,
            parent,
            name,
            stored,
            &[len],
            &(self.storage)(len, stored.0.size),
        )
    }
}

/// Opens the tables of a type that is appended. Its methods involve no other rank.
pub(super) struct Opener<'a> {
    handle: &'a Handle,
    matcher: Matcher,
    /// Those of the field that is being opened.
    labels: Labels,
    outputs: Vec<Output>,
}

/// The rows of a part. It has none to count if it does not match.
type Len = Option<usize>;

impl<'a> Opener<'a> {
    /// Gives the outputs, and the number of rows that the table has.
    pub(super) fn open(
        handle: &'a Handle,
        name: &str,
        layout: &'static Layout,
    ) -> Result<(Vec<Output>, usize)> {
        let mut opener = Self {
            handle,
            matcher: Matcher::writing(),
            labels: Labels::default(),
            outputs: Vec::new(),
        };
        let len = opener.object(name, layout, 0, "")?;
        opener.matcher.finish()?;
        Ok((opener.outputs, len.unwrap_or(0)))
    }

    fn object(
        &mut self,
        name: &str,
        layout: &'static Layout,
        array: usize,
        path: &str,
    ) -> Result<Len> {
        let (layout, marked) = (layout.innermost(), Marked::open(self.handle.raw(), name)?);
        let shape = Shape::of(layout);
        let marked = match (kind_of(shape), marked) {
            (None, None) => return self.items(name, layout, None, (array, path), Content::Items),
            (ours, Some(marked)) if ours == Some(marked.kind) => marked,
            (_, marked) => {
                let stored = marked.map_or("a fixed size".into(), |marked| marked.kind.describe());
                self.matcher.refuse_type(path, layout, &stored, "append the type that was written");
                return Ok(None);
            }
        };
        let (values, in_items) = (&marked.child(VALUES), &format!("{path}[]"));
        match shape {
            Shape::Struct(fields) => self.fields(Some(&marked), fields, array, path),
            Shape::Array { element, len } => {
                Ok(self.object(values, element, array, in_items)?.map(|values| values / len))
            }
            Shape::List { item, .. } => {
                let values = self.object(values, item, array + 1, in_items)?;
                let content = Content::Offsets { values: values.unwrap_or(0) };
                let count =
                    self.items(&marked.child(OFFSETS), i64::LAYOUT, None, (array, path), content)?;
                let offsets = &self.outputs.last().expect("the offsets").table;
                if let Some(values) = values {
                    let last =
                        read_numbers(offsets, offsets.len().saturating_sub(1)..offsets.len())?;
                    ensure!(
                        last == [values as i64],
                        Format,
                        "the offsets of `{name}` do not end at its {values} values"
                    );
                }
                Ok(count.map(|count| count.saturating_sub(1)))
            }
            Shape::Union { variants, is_option: true } => {
                let len = self.items(
                    &marked.child(VALID),
                    layout,
                    Some(layout),
                    (array, path),
                    Content::Items,
                )?;
                match variants[1].fields()[0].stored() {
                    Some(inner) => {
                        same_len(name, len, self.object(values, inner, array + 1, path)?)
                    }
                    None if marked.has(VALUES) => {
                        Err(error!(Schema, "`{name}` needs a value for each row"))
                    }
                    None => Ok(len),
                }
            }
            Shape::Union { variants, .. } => {
                let len = self.items(
                    &marked.child(TAGS),
                    layout,
                    Some(layout),
                    (array, path),
                    Content::Items,
                )?;
                let labels = labels(self.outputs.last().expect("the tags").table.format());
                let values = self.variants(&marked, (variants, &labels), array + 1, path)?;
                let content = Content::Index { values };
                same_len(
                    name,
                    len,
                    self.items(&marked.child(INDEX), i64::LAYOUT, None, (array, path), content)?,
                )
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
            let (first, fields) = (array, variant.fields());
            array += Shape::stored(fields).map(|field| Shape::count_arrays(field.2)).sum::<usize>();
            // The conversion of the tags refuses a value of a variant that the table does not name.
            let Some(name) = stored_name(variant, labels) else { return Ok(None) };
            let name = format!("{VARIANTS}/{name}");
            let data =
                parent.has(&name).then(|| Marked::open(self.handle.raw(), &parent.child(&name)));
            let path = &format!("{path}.{}", variant.name());
            self.fields(data.transpose()?.flatten().as_ref(), fields, first, path)
        });
        lens.collect()
    }

    fn fields(
        &mut self,
        marked: Option<&Marked>,
        fields: &'static [Field],
        mut array: usize,
        path: &str,
    ) -> Result<Len> {
        let names = marked.map(Marked::members).transpose()?.unwrap_or_default();
        let members = Vec::from_iter(names.iter().map(|name| Member::unopened(name)));
        let mut len = None;
        for ((_, field, layout), member) in
            Shape::stored(fields).zip(self.matcher.pair(fields, &members, path))
        {
            if let (Some(marked), Some(member)) = (marked, member) {
                let (name, path) = (marked.child(&member.name), format!("{path}.{}", field.name()));
                let outer = self.labels;
                self.labels = outer.of(Some(field));
                len = same_len(&name, len, self.object(&name, layout, array, &path)?)?;
                self.labels = outer;
            }
            array += Shape::count_arrays(layout);
        }
        Ok(len)
    }

    /// Opens the table for values of `layout`, or for the tags of `tags_of`.
    fn items(
        &mut self,
        name: &str,
        layout: &'static Layout,
        tags_of: Option<&Layout>,
        (array, path): (usize, &str),
        content: Content,
    ) -> Result<Len> {
        let ours = tags_of.map_or_else(|| Format::memory(layout), tag_format);
        let table = Table::open(self.handle, name, Some(&ours))?;
        table.check_appendable(self.handle)?;
        table.check_units(&ours, self.labels, path)?;
        let stored = table.format();
        let conversion = match tags_of {
            Some(_) => Conversion::pack_tags(&ours, stored),
            None => Conversion::pack(layout, Conversion::ALL, stored),
        };
        let conversion =
            conversion.map_err(|error| error.within(format_args!("`{name}`")).with_field(path))?;
        let len = table.len();
        self.outputs.push(Output { table, array, content, conversion });
        Ok(Some(len))
    }
}

fn same_len(name: &str, one: Len, other: Len) -> Result<Len> {
    ensure!(
        one.zip(other).is_none_or(|(one, other)| one == other),
        Format,
        "`{name}` does not have as many rows as the columns beside it"
    );
    Ok(one.or(other))
}
