//! Pairing what is stored with a Rust type, which gives the steps of a read or every mismatch.

use super::groups::{
    INDEX, Kind, MAX_DEPTH, Marked, OFFSETS, TAGS, VALID, VALUES, VARIANTS, damaged, same_len,
    whole_arrays,
};
use super::steps::{Bounds, FieldStep, Step, VariantStep};
use crate::convert::{Class, Format, Matcher, Member};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{find, others};
use crate::h5::table::units::Labels;
use crate::layout::{self, Field, H5MpiType, Layout, Tag, Variant};
use crate::records::variable::{
    Shape, StoredField, has_variable_parts, labels, stored_name, tags, validity, wanted_format,
};
use crate::records::{Conversion, Projection, Sequence};

/// Something stored: a marked group, or a value within the rows of a table.
#[derive(Clone, Copy)]
enum Stored<'a> {
    Group(&'a Marked),
    Inline(&'a Format),
}

/// What a stored value is to become.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    layout: &'static Layout,
    /// The option or the enum, if the values are its tags.
    tags_of: Option<&'static Layout>,
    /// The members that lead from the stored value to the one that is wanted.
    member: &'a [&'a str],
    path: &'a str,
    lossy: bool,
    labels: Labels,
}

/// A step, and the number of rows if it reads any column.
type Planned = (Step, Option<usize>);

pub(super) struct Planner<'a> {
    handle: Option<&'a Handle>,
    pub(super) matcher: Matcher,
    depth: usize,
    /// Whether all the tables so far stay as they are while the file is open.
    pub(super) is_constant: bool,
    pub(super) is_chunked: bool,
}

impl Stored<'_> {
    fn has(self, name: &str) -> bool {
        match self {
            Self::Group(marked) => marked.has(name),
            Self::Inline(format) => format.member(name).is_some(),
        }
    }

    fn is_option(self) -> bool {
        match self {
            Self::Group(marked) => marked.kind == Kind::Option,
            Self::Inline(format) => validity(format).is_some(),
        }
    }

    /// Whether it has the tags of an enum with data.
    fn is_enum(self) -> bool {
        match self {
            Self::Group(marked) => marked.kind == Kind::Enum,
            Self::Inline(format) => tags(format).is_some(),
        }
    }

    /// Nothing unless it is a struct.
    fn members(self) -> Result<Option<Vec<Member>>> {
        Ok(match self {
            Self::Group(marked) if marked.kind == Kind::Struct => Some(marked.members()?),
            Self::Inline(Format { class: Class::Struct { members, .. }, .. }) => {
                Some(members.clone())
            }
            _ => None,
        })
    }
}

impl<'a> Target<'a> {
    pub(super) fn record(layout: &'static Layout, member: &'a [&'a str]) -> Self {
        Self { layout, tags_of: None, member, path: "", lossy: false, labels: Labels::default() }
    }

    fn of(self, layout: &'static Layout) -> Self {
        Self { layout, tags_of: None, ..self }
    }

    fn tags(self) -> Self {
        Self { tags_of: Some(self.layout), ..self.numbers::<Tag>() }
    }

    /// The numbers that say where its values are.
    fn numbers<T: H5MpiType>(self) -> Self {
        Self { path: self.path, ..Self::record(T::LAYOUT, &[]) }
    }
}

impl<'a> Planner<'a> {
    pub(super) fn new(handle: Option<&'a Handle>) -> Self {
        Self { handle, matcher: Matcher::reading(), depth: 0, is_constant: true, is_chunked: false }
    }

    fn handle(&self) -> &'a Handle {
        self.handle.expect("only a file has groups")
    }

    /// Plans the read of a marked group or of an ordinary table.
    pub(super) fn object(&mut self, name: &str, target: Target) -> Result<Planned> {
        let handle = self.handle();
        if let Some(marked) = self.marked(name)? {
            return self.value(Stored::Group(&marked), target);
        }
        let wanted = wanted_format(target.layout).nested_in(target.member);
        let table = match Table::open(handle, name, Some(&wanted)) {
            // No field names a column of this group, which the report of all mismatches should say.
            Err(error) if error.kind() == ErrorKind::Schema && self.depth > 0 => {
                let group = find(handle.raw(), name)?.as_group().map_err(|_| error)?;
                let marked = Marked { group, kind: Kind::Struct, name: name.into() };
                return self.value(Stored::Group(&marked), target);
            }
            table => table?,
        };
        // Offsets and indices count the first axis, so any others belong to the values.
        let table = if self.depth > 0 { table.with_one_axis() } else { table };
        if self.depth > 0 && table.shape().len() != 1 {
            let stored = format!("{} of shape {:?}", table.format(), table.shape());
            self.matcher.refuse_type(target.path, target.layout, &stored, "the shapes differ");
            return Ok((Step::Struct(Vec::new()), None));
        }
        if target.labels.units.is_some() {
            table.check_units(&wanted, target.labels, target.path)?;
        }
        self.is_constant &= table.is_constant(handle);
        self.is_chunked |= table.chunk().is_some();
        let (step, len) = (self.inline(table.format(), target)?, table.len());
        Ok((Step::Load(table, Box::new(step)), Some(len)))
    }

    /// Plans the conversion of values that are in memory.
    pub(super) fn inline(&mut self, stored: &Format, target: Target) -> Result<Step> {
        Ok(self.value(Stored::Inline(stored), target)?.0)
    }

    fn marked(&self, name: &str) -> Result<Option<Marked>> {
        ensure!(self.depth < MAX_DEPTH, Limit, "its groups are nested more than {MAX_DEPTH} deep");
        Marked::open(self.handle().raw(), name)
    }

    /// Plans the read of a part that `stored` must have.
    fn part(&mut self, stored: Stored, name: &str, target: Target) -> Result<Planned> {
        if !stored.has(name) {
            return Err(damaged(target.path, format_args!("it has no `{name}`")));
        }
        match stored {
            Stored::Group(marked) => {
                self.depth += 1;
                let planned = self.object(&marked.child(name), target);
                self.depth -= 1;
                planned
            }
            Stored::Inline(format) => {
                let (member, format) = Projection::member(format, &[name]).expect("it has one");
                Ok((Step::Member(member, Box::new(self.inline(format, target)?)), None))
            }
        }
    }

    /// [`part`](Self::part) for offsets, tags or the bytes of text, which are one plain column.
    fn flat_part(
        &mut self,
        stored: Stored,
        name: &str,
        target: Target,
    ) -> Result<(Box<Step>, Option<usize>)> {
        match self.part(stored, name, target)? {
            (step, len) if step.is_flat() => Ok((Box::new(step), len)),
            _ => Err(damaged(target.path, format_args!("its `{name}` is not a column of numbers"))),
        }
    }

    fn value(&mut self, stored: Stored, target: Target) -> Result<Planned> {
        let (layout, shape) = (target.layout, Shape::parts_of(target.layout));
        if let [name, rest @ ..] = target.member {
            return self.chosen_member(stored, name, Target { member: rest, ..target });
        }
        let is_option = matches!(shape, Shape::Union { is_option: true, .. });
        let is_alike = matches!(stored, Stored::Inline(_)) && matches!(shape, Shape::Struct(_));
        match (stored, shape) {
            (_, Shape::Pointer(inner) | Shape::Converted(inner)) => {
                let (step, len) = self.value(stored, target.of(inner))?;
                Ok((Step::Inner(Box::new(step)), len))
            }
            // A compound with the members of an option may well be a struct of the user's.
            _ if stored.is_option() && !is_option && !(is_alike && has_field(layout, VALID)) => {
                let (valid, len) = self.flat_part(stored, VALID, target.numbers::<bool>())?;
                let (value, other) = self.part(stored, VALUES, target)?;
                let len = same_len(target.path, len, other)?;
                Ok((Step::Required { valid, value: Box::new(value) }, len))
            }
            (_, _) if matches!(layout.kind(), layout::Kind::Enum { .. }) && stored.is_enum() => {
                self.part(stored, TAGS, target)
            }
            (Stored::Inline(format), _)
                if layout.has_fixed_size() && !is_taken_apart(layout, format) =>
            {
                let (ours, rules) = (target.tags_of.unwrap_or(layout), (target.path, target.lossy));
                let conversion = Conversion::unpack_part(&mut self.matcher, format, ours, rules)?;
                Ok((Step::Unpack(conversion), None))
            }
            (_, Shape::Union { variants, is_option: true }) => {
                self.option(stored, &variants[1], target)
            }
            (_, Shape::Union { variants, .. }) => self.union(stored, variants, target),
            (_, Shape::Struct(fields)) => match stored.members()? {
                Some(members) => {
                    let (fields, len) = self.fields(stored, &members, fields, target)?;
                    Ok((Step::Struct(fields), len))
                }
                None => Ok(self.refuse(stored, target)),
            },
            _ => self.list(stored, target),
        }
    }

    /// The one member that was asked for by name.
    fn chosen_member(&mut self, stored: Stored, name: &str, target: Target) -> Result<Planned> {
        let members = stored.members()?.unwrap_or_default();
        if members.iter().any(|member| member.name == name) {
            let path = &format!("{}.{name}", target.path);
            return self.part(stored, name, Target { path, ..target });
        }
        let others = others(name, &Vec::from_iter(members.into_iter().map(|member| member.name)));
        Err(error!(Schema, "it has no member `{name}`: it has {others}").with_field(name))
    }

    fn refuse(&mut self, stored: Stored, target: Target) -> Planned {
        let (stored, advice) = match stored {
            Stored::Inline(format) => (format.to_string(), ""),
            Stored::Group(Marked { kind, .. }) => (kind.describe(), kind.advice()),
        };
        self.matcher.refuse_type(target.path, target.layout, &stored, advice);
        (Step::Struct(Vec::new()), None)
    }

    fn fields(
        &mut self,
        stored: Stored,
        members: &[Member],
        fields: &'static [Field],
        target: Target,
    ) -> Result<(Vec<FieldStep>, Option<usize>)> {
        let (mut steps, mut len) = (Vec::new(), None);
        let members = self.matcher.pair(fields, members, target.path);
        for (StoredField { index, field, layout, .. }, member) in
            Shape::stored(fields, &mut 0).zip(members)
        {
            let path = &format!("{}.{}", target.path, field.name());
            let (lossy, labels) = (target.lossy || field.is_lossy(), target.labels.of(Some(field)));
            let target = Target { path, lossy, labels, ..target.of(layout) };
            let planned =
                member.map(|member| self.part(stored, &member.name, target)).transpose()?;
            len = same_len(path, len, planned.as_ref().and_then(|planned| planned.1))?;
            steps.push(FieldStep { index, field, step: planned.map(|planned| planned.0) });
        }
        Ok((steps, len))
    }

    fn option(
        &mut self,
        stored: Stored,
        some: &'static Variant,
        target: Target,
    ) -> Result<Planned> {
        let (field, mut tags, mut len) = (&some.fields()[0], None, None);
        let value = match (stored.is_option(), field.stored()) {
            (true, inner) => {
                let valid = self.flat_part(stored, VALID, target.tags())?;
                (tags, len) = (Some(valid.0), valid.1);
                if inner.is_some() && !stored.has(VALUES) {
                    return Ok(self.refuse(stored, target));
                }
                inner.map(|inner| self.part(stored, VALUES, target.of(inner))).transpose()?
            }
            (false, Some(inner)) => Some(self.value(stored, target.of(inner))?),
            (false, None) => return Ok(self.refuse(stored, target)),
        };
        len = same_len(target.path, len, value.as_ref().and_then(|value| value.1))?;
        let fields =
            Vec::from_iter(value.map(|(step, _)| FieldStep { index: 0, field, step: Some(step) }));
        let variants = vec![VariantStep::default(), VariantStep { fields, len: None, data: None }];
        Ok((Step::Union { tags, index: None, variants }, len))
    }

    fn union(
        &mut self,
        stored: Stored,
        variants: &'static [Variant],
        target: Target,
    ) -> Result<Planned> {
        let (tags, mut len) = match stored {
            _ if stored.is_enum() => self.flat_part(stored, TAGS, target.tags())?,
            Stored::Inline(Format { class: Class::Enum { .. }, .. }) => {
                (Box::new(self.value(stored, target.tags())?.0), None)
            }
            _ => return Ok(self.refuse(stored, target)),
        };
        let mut index = None;
        if let Stored::Group(_) = stored {
            let (step, other) = self.flat_part(stored, INDEX, target.numbers::<i64>())?;
            (index, len) = (Some(step), same_len(target.path, len, other)?);
        }
        let labels = labels_of(&tags, stored);
        let variants = variants.iter().map(|variant| {
            let Some(name) = stored_name(variant, &labels) else {
                return Ok(VariantStep::default());
            };
            let path = &format!("{}.{}", target.path, variant.name());
            // Each stored variant has its own columns, and a step reads those of one.
            let matches = variant.names().filter(|name| labels.iter().any(|label| label == name));
            if matches.count() > 1 && variant.has_data() {
                let advice = "a variant with data can take only one of them";
                self.matcher.refuse_type(path, target.layout, &"several variants", advice);
            }
            self.variant(stored, name, variant.fields(), Target { path, ..target })
        });
        let variants = variants.collect::<Result<_>>()?;
        Ok((Step::Union { tags: Some(tags), index, variants }, len))
    }

    fn variant(
        &mut self,
        stored: Stored,
        name: &str,
        fields: &'static [Field],
        target: Target,
    ) -> Result<VariantStep> {
        let path = &format!("{VARIANTS}/{name}");
        let (marked, inline) = match stored {
            Stored::Group(group) if group.has(path) => (self.marked(&group.child(path))?, None),
            Stored::Group(_) => (None, None),
            Stored::Inline(format) => (None, Projection::member(format, &[VARIANTS, name])),
        };
        let data = marked.as_ref().map(Stored::Group).or(inline.map(|it| Stored::Inline(it.1)));
        let members = data.map(Stored::members).transpose()?.flatten().unwrap_or_default();
        let (fields, len) = self.fields(data.unwrap_or(stored), &members, fields, target)?;
        Ok(VariantStep { fields, len, data: inline.map(|it| it.0) })
    }

    fn list(&mut self, stored: Stored, target: Target) -> Result<Planned> {
        let (layout, is_text) = (target.layout, target.layout.is_text());
        let Some(item) = layout.item() else { return Ok(self.refuse(stored, target)) };
        let is_bytes = item.schema_fingerprint() == u8::LAYOUT.schema_fingerprint();
        let path = &if is_text { target.path.to_owned() } else { format!("{}[]", target.path) };
        let items = Target { path, ..target.of(item) };
        let marked = match stored {
            Stored::Group(marked) => marked,
            Stored::Inline(format) => {
                let text = format.as_text().filter(|_| is_text);
                let format = text.as_ref().unwrap_or(format);
                let holds_text = matches!(format.class, Class::Text(_) | Class::VarText);
                let Some(sequence) = Sequence::of(format).filter(|sequence| match holds_text {
                    true => is_bytes,
                    false => !is_text || sequence.item.is_byte(),
                }) else {
                    return Ok(self.refuse(stored, target));
                };
                let step = self.inline(&sequence.item, items)?;
                return Ok((Step::List(Bounds::Inline(sequence), Box::new(step)), None));
            }
        };
        let (step, values) = match marked.kind {
            Kind::Text if !is_bytes => return Ok(self.refuse(stored, target)),
            Kind::Text => self.flat_part(stored, VALUES, items)?,
            Kind::List | Kind::Array(_) if !is_text => {
                self.part(stored, VALUES, items).map(|(step, len)| (Box::new(step), len))?
            }
            _ => return Ok(self.refuse(stored, target)),
        };
        if let Kind::Array(len) = marked.kind {
            let Some(values) = values else {
                return Err(error!(Schema, "no field names a column of `{}`", marked.name));
            };
            return Ok((
                Step::List(Bounds::Every(len), step),
                Some(whole_arrays(target.path, values, len)?),
            ));
        }
        let (offsets, count) = self.flat_part(stored, OFFSETS, target.numbers::<i64>())?;
        let len = count.and_then(|count| count.checked_sub(1));
        let len = len.ok_or_else(|| damaged(target.path, format_args!("it has no offsets")))?;
        let bounds = Bounds::Offsets(offsets, values.unwrap_or(isize::MAX as usize));
        Ok((Step::List(bounds, step), Some(len)))
    }
}

/// Whether a fixed-size value is read part by part, because no one plan could convert `stored`.
fn is_taken_apart(layout: &Layout, stored: &Format) -> bool {
    has_variable_parts(stored)
        && (layout.elements().is_some() || matches!(Shape::parts_of(layout), Shape::Struct(_)))
}

fn has_field(layout: &Layout, name: &str) -> bool {
    layout.stored_fields().any(|(field, _)| field.name() == name || field.aliases().contains(&name))
}

/// The names of the stored variants, whose tags `step` reads from `stored`.
fn labels_of(step: &Step, stored: Stored) -> Vec<String> {
    match (step, stored) {
        (Step::Load(table, _), _) => labels(table.format()),
        (_, Stored::Inline(format)) => labels(tags(format).map_or(format, |tags| &tags.format)),
        _ => Vec::new(),
    }
}
