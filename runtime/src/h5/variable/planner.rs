//! Pairing what is stored with a Rust type, which gives the steps of a read or a write, or else every
//! mismatch. A read may change the kind of a container, as from an array to a list; a write to columns
//! may not.
#![forbid(unsafe_code)]

use std::fmt::Display;

use super::groups::{
    INDEX, Kind, MAX_DEPTH, Marked, OFFSETS, TAGS, VALID, VALUES, VARIANTS, damaged,
};
use super::outline::read_numbers;
use super::sides::{RustSide, Stored};
use super::steps::{Bounds, FieldStep, Step, len_of_fields};
use crate::convert::{Class, Format, Matcher, Member};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{find, others};
use crate::layout::{self, Field, H5MpiType, Layout, Variant};
use crate::records::variable::{
    Shape, StoredField, has_variable_parts, is_writable_array, labels, stored_name, tags,
    wanted_format,
};
use crate::records::{Conversion, Projection, Sequence};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// The steps for the table `name`, or for the member of it that the names in `member` lead to. It
/// involves no other rank.
pub(crate) fn plan_table(
    direction: Direction,
    handle: &Handle,
    name: &str,
    layout: &'static Layout,
    member: &[&str],
) -> Result<Step> {
    let mut planner = Planner::new(direction, Some(handle));
    let root = planner.object(name, RustSide::record(layout, member))?;
    planner.matcher.finish().map(|()| root)
}

/// The steps for stored values that are in memory.
pub(crate) fn plan_value(
    direction: Direction,
    stored: &Format,
    layout: &'static Layout,
) -> Result<Step> {
    let mut planner = Planner::new(direction, None);
    let root = planner.inline(stored, RustSide::record(layout, &[]))?;
    planner.matcher.finish().map(|()| root)
}

struct Planner<'a> {
    handle: Option<&'a Handle>,
    is_write: bool,
    matcher: Matcher,
    depth: usize,
}

impl<'a> Planner<'a> {
    fn new(direction: Direction, handle: Option<&'a Handle>) -> Self {
        let is_write = direction == Direction::Write;
        let matcher = if is_write { Matcher::writing() } else { Matcher::reading() };
        Self { handle, is_write, matcher, depth: 0 }
    }

    fn handle(&self) -> &'a Handle {
        self.handle.expect("only a file has groups")
    }

    /// Plans for a marked group or an ordinary table.
    fn object(&mut self, name: &str, target: RustSide) -> Result<Step> {
        let (handle, marked) = (self.handle(), self.marked(name)?);
        let kind = marked.as_ref().map(|marked| marked.kind);
        if self.is_write && kind != Kind::of(target.layout) {
            let stored = kind.map_or("a fixed size".into(), Kind::describe);
            return self.mismatch(target, &stored, "append the type that was written");
        }
        if let Some(marked) = marked {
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
            return self.mismatch(target, &stored, "the shapes differ");
        }
        if target.labels.units.is_some() {
            table.check_units(&wanted, target.labels, target.path)?;
        }
        let step = self.inline(table.format(), target)?;
        Ok(Step::Table(table, step.into()))
    }

    /// Plans for values that are in memory.
    fn inline(&mut self, stored: &Format, target: RustSide) -> Result<Step> {
        if self.is_write && !is_writable_array(stored) {
            return self.mismatch(target, stored, "HDF5 would lose data in such an array");
        }
        self.value(Stored::Inline(stored), target)
    }

    fn marked(&self, name: &str) -> Result<Option<Marked>> {
        ensure!(self.depth < MAX_DEPTH, Limit, "its groups are nested more than {MAX_DEPTH} deep");
        Marked::open(self.handle().raw(), name)
    }

    /// Plans for a part that `stored` must have.
    fn part(&mut self, stored: Stored, name: &str, target: RustSide) -> Result<Step> {
        if !stored.has(name) {
            return Err(damaged(target.path, format_args!("it has no `{name}`")));
        }
        match stored {
            Stored::Group(marked) => {
                self.depth += 1;
                let step = self.object(&marked.child(name), target);
                self.depth -= 1;
                step
            }
            Stored::Inline(format) => {
                let (member, format) = Projection::member(format, &[name]).expect("it has one");
                Ok(Step::Member(member, self.inline(format, target)?.into()))
            }
        }
    }

    /// [`part`](Self::part) for offsets, tags or the bytes of text, which are one plain column.
    fn flat_part(&mut self, stored: Stored, name: &str, target: RustSide) -> Result<Box<Step>> {
        match self.part(stored, name, target)? {
            step if step.is_flat() => Ok(step.into()),
            _ => Err(damaged(target.path, format_args!("its `{name}` is not a column of numbers"))),
        }
    }

    fn value(&mut self, stored: Stored, target: RustSide) -> Result<Step> {
        let (layout, shape) = (target.layout, Shape::parts_of(target.layout));
        if let [name, rest @ ..] = target.member {
            return self.chosen_member(stored, name, RustSide { member: rest, ..target });
        }
        let is_fieldless_enum = matches!(layout.kind(), layout::Kind::Enum { .. });
        match (stored, shape) {
            (_, Shape::Pointer(inner) | Shape::Converted(inner)) => {
                let step = self.value(stored, target.of(inner))?;
                Ok(if self.is_write { step } else { Step::Inner(step.into()) })
            }
            _ if !self.is_write && stored.is_option_around(layout) => {
                let valid = self.flat_part(stored, VALID, target.numbers::<bool>())?;
                let value = self.part(stored, VALUES, target)?;
                check_same_len(target.path, valid.len(), value.len())?;
                Ok(Step::Required { valid, value: value.into() })
            }
            _ if !self.is_write && is_fieldless_enum && stored.is_enum() => {
                self.part(stored, TAGS, target)
            }
            (Stored::Inline(format), _) if self.is_one_conversion(layout, format) => {
                let (ours, matcher) = (target.tags_of.unwrap_or(layout), &mut self.matcher);
                Ok(Step::Convert(match self.is_write {
                    true => Conversion::pack_part(matcher, ours, format, target.path)?,
                    false => {
                        Conversion::unpack_part(matcher, format, ours, target.path, target.lossy)?
                    }
                }))
            }
            (_, Shape::Union { variants, is_option: true }) => {
                self.option(stored, &variants[1].fields()[0], target)
            }
            (_, Shape::Union { variants, .. }) => self.union(stored, variants, target),
            (_, Shape::Struct(fields)) => match stored.members()? {
                Some(members) => self.fields(stored, &members, fields, target).map(Step::Struct),
                None => self.refuse(stored, target),
            },
            _ => self.list(stored, target),
        }
    }

    /// Whether one plan of the engine converts the whole value. Otherwise it goes part by part.
    fn is_one_conversion(&self, layout: &Layout, stored: &Format) -> bool {
        let has_parts =
            layout.elements().is_some() || matches!(Shape::parts_of(layout), Shape::Struct(_));
        layout.has_fixed_size()
            && match self.is_write {
                true => !stored.has_pointers(),
                false => !(has_parts && has_variable_parts(stored)),
            }
    }

    /// The one member that was asked for by name.
    fn chosen_member(&mut self, stored: Stored, name: &str, target: RustSide) -> Result<Step> {
        let members = stored.members()?.unwrap_or_default();
        if members.iter().any(|member| member.name == name) {
            let path = &format!("{}.{name}", target.path);
            return self.part(stored, name, RustSide { path, ..target });
        }
        let others = others(name, &Vec::from_iter(members.into_iter().map(|member| member.name)));
        Err(error!(Schema, "it has no member `{name}`: it has {others}").with_field(name))
    }

    fn refuse(&mut self, stored: Stored, target: RustSide) -> Result<Step> {
        match stored {
            Stored::Inline(format) => self.mismatch(target, format, ""),
            Stored::Group(Marked { kind, .. }) => {
                self.mismatch(target, &kind.describe(), kind.advice())
            }
        }
    }

    /// Notes a mismatch and goes on, to find the others too. The step that it gives never runs.
    fn mismatch(&mut self, target: RustSide, stored: &dyn Display, advice: &str) -> Result<Step> {
        self.matcher.refuse_type(target.path, target.layout, stored, advice);
        Ok(Step::Struct(Vec::new()))
    }

    fn fields(
        &mut self,
        stored: Stored,
        members: &[Member],
        fields: &'static [Field],
        target: RustSide,
    ) -> Result<Vec<FieldStep>> {
        let (members, mut steps) = (self.matcher.pair(fields, members, target.path), Vec::new());
        for (StoredField { index, field, layout, .. }, member) in
            Shape::stored(fields, &mut 0).zip(members)
        {
            let path = &format!("{}.{}", target.path, field.name());
            let (lossy, labels) = (target.lossy || field.is_lossy(), target.labels.of(Some(field)));
            let target = RustSide { path, lossy, labels, ..target.of(layout) };
            let step = member.map(|member| self.part(stored, &member.name, target)).transpose()?;
            if let Some(len) = step.as_ref().and_then(Step::len) {
                check_same_len(path, len_of_fields(&steps), Some(len))?;
            }
            steps.push(FieldStep { index, field, step });
        }
        Ok(steps)
    }

    /// `field` is that of `Some`, which holds no data in an `Option<()>`.
    fn option(&mut self, stored: Stored, field: &'static Field, target: RustSide) -> Result<Step> {
        let tags = stored.is_option().then(|| self.flat_part(stored, VALID, target.tags()));
        let tags = tags.transpose()?;
        let value = match (&tags, field.stored()) {
            (None, Some(inner)) => Some(self.value(stored, target.of(inner))?),
            (Some(tags), Some(inner)) if stored.has(VALUES) => {
                let value = self.part(stored, VALUES, target.of(inner))?;
                check_same_len(target.path, tags.len(), value.len())?;
                Some(value)
            }
            // A read can pass over stored values, but a write would have none for them.
            (Some(_), None) if !(self.is_write && stored.has(VALUES)) => None,
            _ => return self.refuse(stored, target),
        };
        let some = value.map(|step| FieldStep { index: 0, field, step: Some(step) });
        Ok(Step::Union { tags, index: None, variants: vec![Vec::new(), Vec::from_iter(some)] })
    }

    fn union(&mut self, stored: Stored, variants: &[Variant], target: RustSide) -> Result<Step> {
        let tags = match stored {
            _ if stored.is_enum() => self.flat_part(stored, TAGS, target.tags())?,
            Stored::Inline(Format { class: Class::Enum { .. }, .. }) => {
                self.value(stored, target.tags())?.into()
            }
            _ => return self.refuse(stored, target),
        };
        let mut index = None;
        if let Stored::Group(_) = stored {
            let step = self.flat_part(stored, INDEX, target.numbers::<i64>())?;
            check_same_len(target.path, tags.len(), step.len())?;
            index = Some(step);
        }
        let labels = labels_of(&tags, stored);
        let variants = variants.iter().map(|variant| {
            // The conversion of the tags refuses a variant that has no stored name.
            let Some(name) = stored_name(variant, &labels) else { return Ok(Vec::new()) };
            let path = &format!("{}.{}", target.path, variant.name());
            // Each stored variant has its own columns, and a step reads those of one.
            let matches = variant.names().filter(|name| labels.iter().any(|label| label == name));
            if !self.is_write && matches.count() > 1 && variant.has_data() {
                let advice = "a variant with data can take only one of them";
                self.matcher.refuse_type(path, target.layout, &"several variants", advice);
            }
            self.variant(stored, name, variant.fields(), RustSide { path, ..target })
        });
        Ok(Step::Union { variants: variants.collect::<Result<_>>()?, tags: Some(tags), index })
    }

    fn variant(
        &mut self,
        stored: Stored,
        name: &str,
        fields: &'static [Field],
        target: RustSide,
    ) -> Result<Vec<FieldStep>> {
        let path = &format!("{VARIANTS}/{name}");
        if let Stored::Group(group) = stored
            && group.has(path)
            && let Some(data) = self.marked(&group.child(path))?
        {
            let members = Stored::Group(&data).members()?.unwrap_or_default();
            self.fields(Stored::Group(&data), &members, fields, target)
        } else if let Stored::Inline(format) = stored
            && let Some((member, data)) = Projection::member(format, &[VARIANTS, name])
        {
            let mut steps = self.fields(Stored::Inline(data), data.members(), fields, target)?;
            for FieldStep { step, .. } in &mut steps {
                *step = step.take().map(|step| Step::Member(member, step.into()));
            }
            Ok(steps)
        } else {
            self.fields(stored, &[], fields, target)
        }
    }

    fn list(&mut self, stored: Stored, target: RustSide) -> Result<Step> {
        let (layout, is_text) = (target.layout, target.layout.is_text());
        let Some(item) = layout.item() else { return self.refuse(stored, target) };
        let is_bytes = item.schema_fingerprint() == u8::LAYOUT.schema_fingerprint();
        let path = &if is_text { target.path.to_owned() } else { format!("{}[]", target.path) };
        let items = RustSide { path, ..target.of(item) };
        let marked = match stored {
            Stored::Group(marked) => marked,
            Stored::Inline(format) => {
                // A read takes text for bytes, and bytes for text.
                let text = format.as_text().filter(|_| is_text && !self.is_write);
                let fits = |sequence: &Sequence| match sequence.container.is_text() {
                    holds_text if self.is_write => holds_text == is_text,
                    true => is_bytes,
                    false => !is_text || sequence.item.is_byte(),
                };
                let Some(sequence) = Sequence::of(text.as_ref().unwrap_or(format)).filter(fits)
                else {
                    return self.refuse(stored, target);
                };
                let step = self.inline(&sequence.item, items)?;
                return Ok(Step::List(Bounds::Inline(sequence), step.into()));
            }
        };
        let values = match marked.kind {
            Kind::Text if is_bytes => self.flat_part(stored, VALUES, items)?,
            Kind::List | Kind::Array(_) if !is_text => self.part(stored, VALUES, items)?.into(),
            _ => return self.refuse(stored, target),
        };
        let Kind::Array(len) = marked.kind else {
            let offsets = self.flat_part(stored, OFFSETS, target.numbers::<i64>())?;
            if offsets.len() == Some(0) {
                return Err(damaged(target.path, "it has no offsets"));
            }
            // New offsets go on from the last one.
            if self.is_write
                && let (Step::Table(offsets, _), Some(count)) = (&*offsets, values.len())
                && read_numbers(offsets, offsets.len() - 1..offsets.len())? != [count as i64]
            {
                let problem = format!("its offsets do not end at its {count} values");
                return Err(damaged(target.path, problem));
            }
            return Ok(Step::List(Bounds::Offsets(offsets), values));
        };
        match values.len() {
            Some(count) if count % len == 0 => Ok(Step::List(Bounds::Every(len), values)),
            Some(_) => {
                Err(damaged(target.path, format_args!("its values are not arrays of {len}")))
            }
            // The report of all mismatches says more.
            None if !self.matcher.is_complete() => Ok(*values),
            None => Err(error!(Schema, "no field names a column of `{}`", marked.name)),
        }
    }
}

/// An error if two parts of the field at `path` both have a number of rows, and these differ.
fn check_same_len(path: &str, one: Option<usize>, other: Option<usize>) -> Result<()> {
    match one.zip(other) {
        Some((one, other)) if one != other => {
            Err(damaged(path, format_args!("it has {other} rows beside a column of {one}")))
        }
        _ => Ok(()),
    }
}

/// The names of the stored variants, whose tags `step` converts.
fn labels_of(step: &Step, stored: Stored) -> Vec<String> {
    match (step, stored) {
        (Step::Table(table, _), _) => labels(table.format()),
        (_, Stored::Inline(format)) => labels(tags(format).map_or(format, |tags| &tags.format)),
        _ => Vec::new(),
    }
}
