//! Pairing what is stored with a Rust type, which gives the steps of a read or every mismatch.

use std::iter::once;
use std::ops::Range;

use super::groups::{INDEX, Kind, MAX_DEPTH, Marked, OFFSETS, TAGS, VALID, VALUES, VARIANTS};
use super::read::{At, Bounds, FieldStep, Step, TILE, VariantStep};
use crate::convert::{Class, Format, Matcher, Member};
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::h5::table::names::{find, others};
use crate::h5::table::units::Labels;
use crate::layout::{self, Field, H5MpiType, Layout, Variant};
use crate::records::variable::{
    Places, Positions, Sequence, Shape, StoredValues, Tag, Unpacker, has_variable_parts, labels,
    stored_name, tag_format, tags, validity, wanted_format,
};
use crate::records::{Records, RecordsMut};
use crate::split::pieces;

/// Reads a table if either it or the record type has no fixed size. It involves no other rank.
pub(crate) struct VariableReader {
    root: Step,
    shape: Vec<usize>,
    is_constant: bool,
    is_chunked: bool,
}

impl VariableReader {
    /// For the table `name`, or for the member of it that the names in `member` lead to.
    pub(crate) fn open(
        handle: &Handle,
        name: &str,
        layout: &'static Layout,
        member: &[&str],
    ) -> Result<Self> {
        let mut planner = Planner::new(Some(handle));
        let want = Want { member, ..Want::record(layout) };
        let (root, len) = planner.object(name, want)?;
        planner.matcher.finish()?;
        let shape = match &root {
            Step::Load(table, _) => table.shape().to_vec(),
            _ => vec![
                len.ok_or_else(|| error!(Schema, "it is a group with no column for any field"))?,
            ],
        };
        Ok(Self { root, shape, is_constant: planner.is_constant, is_chunked: planner.is_chunked })
    }

    /// For rows that are in memory already, as those of an attribute are.
    pub(crate) fn of_format(stored: &Format, layout: &'static Layout) -> Result<Self> {
        let mut planner = Planner::new(None);
        let (root, _) = planner.value(Stored::Inline(stored), Want::record(layout))?;
        planner.matcher.finish()?;
        Ok(Self { root, shape: Vec::new(), is_constant: true, is_chunked: false })
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether the table stays as it is while the file is open.
    pub(crate) fn is_constant(&self) -> bool {
        self.is_constant
    }

    pub(crate) fn is_chunked(&self) -> bool {
        self.is_chunked
    }

    /// Reads these ranges of rows, which the table has, into as many records.
    pub(crate) fn read(
        &self,
        rows: impl IntoIterator<Item = Range<usize>>,
        records: RecordsMut,
    ) -> Result<()> {
        self.run(Positions::of_rows(rows), records, At::Rows)
    }

    /// Converts `rows`, of the format given to [`of_format`](Self::of_format), into as many records.
    pub(crate) fn unpack(&self, rows: Records, records: RecordsMut) -> Result<()> {
        let all = Positions::of_rows(once(0..rows.len()));
        self.run(all, records, |tile| At::Memory(StoredValues::among(rows, 0, &tile)))
    }

    fn run<'a>(
        &self,
        mut rows: Positions,
        mut records: RecordsMut,
        at: impl Fn(Positions) -> At<'a>,
    ) -> Result<()> {
        assert_eq!(rows.len(), records.len());
        pieces(rows.len(), TILE).try_for_each(|tile| {
            let rows = rows.take(TILE);
            let outcome = self.root.read(&at(rows.clone()), Places::of(records.slice(tile)));
            outcome.map_err(|fault| {
                fault.renumbered(|index| rows.each().nth(index).unwrap_or(index)).into_error(0)
            })
        })
    }
}

/// Something stored: a marked group, or a value within the rows of a table.
#[derive(Clone, Copy)]
enum Stored<'a> {
    Group(&'a Marked),
    Inline(&'a Format),
}

/// What a stored value is to become.
#[derive(Clone, Copy)]
struct Want<'a> {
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

struct Planner<'a> {
    handle: Option<&'a Handle>,
    matcher: Matcher,
    depth: usize,
    is_constant: bool,
    is_chunked: bool,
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

    /// Nothing unless it is a struct.
    fn members(self) -> Result<Option<Vec<Member>>> {
        Ok(match self {
            Self::Group(marked) if marked.kind == Kind::Struct => {
                Some(marked.members()?.iter().map(|name| Member::unopened(name)).collect())
            }
            Self::Inline(Format { class: Class::Struct { members, .. }, .. }) => {
                Some(members.clone())
            }
            _ => None,
        })
    }
}

impl Want<'_> {
    fn record(layout: &'static Layout) -> Self {
        Self {
            layout,
            tags_of: None,
            member: &[],
            path: "",
            lossy: false,
            labels: Labels::default(),
        }
    }

    fn of(self, layout: &'static Layout) -> Self {
        Self { layout, tags_of: None, ..self }
    }

    fn tags(self) -> Self {
        Self { tags_of: Some(self.layout), ..self.numbers::<Tag>() }
    }

    /// The numbers that say where its values are.
    fn numbers<T: H5MpiType>(self) -> Self {
        Self { path: self.path, ..Self::record(T::LAYOUT) }
    }
}

impl<'a> Planner<'a> {
    fn new(handle: Option<&'a Handle>) -> Self {
        Self { handle, matcher: Matcher::reading(), depth: 0, is_constant: true, is_chunked: false }
    }

    fn handle(&self) -> &'a Handle {
        self.handle.expect("only a file has groups")
    }

    /// Plans the read of a marked group or of an ordinary table.
    fn object(&mut self, name: &str, want: Want) -> Result<Planned> {
        let handle = self.handle();
        if let Some(marked) = self.marked(name)? {
            return self.value(Stored::Group(&marked), want);
        }
        let wanted = wanted_format(want.layout).nested_in(want.member);
        let table = match Table::open(handle, name, Some(&wanted)) {
            // No field names a column of this group, which the report of all mismatches should say.
            Err(error) if error.kind() == ErrorKind::Schema && self.depth > 0 => {
                let (group, name) =
                    (find(handle.raw(), name)?.as_group().map_err(|_| error)?, name.into());
                return self
                    .value(Stored::Group(&Marked { group, kind: Kind::Struct, name }), want);
            }
            table => table?,
        };
        // Offsets and indices count the first axis, so any others belong to the values.
        let table = if self.depth > 0 { table.with_one_axis() } else { table };
        if self.depth > 0 && table.shape().len() != 1 {
            let stored = format!("{} of shape {:?}", table.format(), table.shape());
            self.matcher.refuse_type(want.path, want.layout, &stored, "the shapes differ");
            return Ok((Step::Struct(Vec::new()), None));
        }
        if want.labels.units.is_some() {
            table.check_units(&wanted, want.labels, want.path)?;
        }
        self.is_constant &= table.is_constant(handle);
        self.is_chunked |= table.chunk().is_some();
        let (step, len) = (self.value(Stored::Inline(table.format()), want)?.0, table.len());
        Ok((Step::Load(table, Box::new(step)), Some(len)))
    }

    fn marked(&self, name: &str) -> Result<Option<Marked>> {
        ensure!(self.depth < MAX_DEPTH, Limit, "its groups are nested more than {MAX_DEPTH} deep");
        Marked::open(self.handle().raw(), name)
    }

    /// Plans the read of a part that `stored` must have.
    fn part(&mut self, stored: Stored, name: &str, want: Want) -> Result<Planned> {
        if !stored.has(name) {
            return Err(damaged(want.path, format_args!("it has no `{name}`")));
        }
        match stored {
            Stored::Group(marked) => {
                self.depth += 1;
                let planned = self.object(&marked.child(name), want);
                self.depth -= 1;
                planned
            }
            Stored::Inline(format) => {
                let member = format.member(name).expect("a member that it has");
                let (step, _) = self.value(Stored::Inline(&member.format), want)?;
                Ok((Step::Member(member.clone(), Box::new(step)), None))
            }
        }
    }

    /// [`part`](Self::part) for offsets, tags or the bytes of text, which are one plain column.
    fn flat_part(
        &mut self,
        stored: Stored,
        name: &str,
        want: Want,
    ) -> Result<(Box<Step>, Option<usize>)> {
        match self.part(stored, name, want)? {
            (step, len) if step.is_flat() => Ok((Box::new(step), len)),
            _ => Err(damaged(want.path, format_args!("its `{name}` is not a column of numbers"))),
        }
    }

    fn value(&mut self, stored: Stored, want: Want) -> Result<Planned> {
        let (layout, shape) = (want.layout, Shape::parts_of(want.layout));
        if let [name, rest @ ..] = want.member {
            return self.chosen_member(stored, name, Want { member: rest, ..want });
        }
        let is_option = matches!(shape, Shape::Union { is_option: true, .. });
        let is_alike = matches!(stored, Stored::Inline(_)) && matches!(shape, Shape::Struct(_));
        match (stored, shape) {
            (_, Shape::Pointer(inner) | Shape::Converted(inner)) => {
                let (step, len) = self.value(stored, want.of(inner))?;
                Ok((Step::Inner(Box::new(step)), len))
            }
            // A compound with the members of an option may well be a struct of the user's.
            _ if stored.is_option() && !is_option && !(is_alike && has_field(layout, VALID)) => {
                let (valid, len) = self.flat_part(stored, VALID, want.numbers::<bool>())?;
                let (value, other) = self.part(stored, VALUES, want)?;
                Ok((
                    Step::Required { valid, value: Box::new(value) },
                    same_len(want.path, len, other)?,
                ))
            }
            (_, _) if matches!(layout.kind(), layout::Kind::Enum { .. }) && is_enum(stored) => {
                self.part(stored, TAGS, want)
            }
            (Stored::Inline(format), _)
                if layout.has_fixed_size() && !is_taken_apart(layout, format) =>
            {
                let ours = want.tags_of.map_or_else(|| Format::memory(layout), tag_format);
                let context = (want.path, want.lossy);
                Ok((
                    Step::Unpack(Unpacker::new(
                        &mut self.matcher,
                        (format, &ours),
                        layout,
                        context,
                    )?),
                    None,
                ))
            }
            (_, Shape::Union { variants, is_option: true }) => {
                self.option(stored, &variants[1], want)
            }
            (_, Shape::Union { variants, .. }) => self.union(stored, variants, want),
            (_, Shape::Struct(fields)) => match stored.members()? {
                Some(members) => {
                    let (fields, len) = self.fields(stored, &members, fields, want)?;
                    Ok((Step::Struct(fields), len))
                }
                None => Ok(self.refuse(stored, want)),
            },
            _ => self.list(stored, want),
        }
    }

    /// The one member that was asked for by name.
    fn chosen_member(&mut self, stored: Stored, name: &str, want: Want) -> Result<Planned> {
        let members = stored.members()?.unwrap_or_default();
        if members.iter().any(|member| member.name == name) {
            return self.part(
                stored,
                name,
                Want { path: &format!("{}.{name}", want.path), ..want },
            );
        }
        let others = others(name, &Vec::from_iter(members.into_iter().map(|member| member.name)));
        Err(error!(Schema, "it has no member `{name}`: it has {others}").with_field(name))
    }

    fn refuse(&mut self, stored: Stored, want: Want) -> Planned {
        let (stored, advice) = match stored {
            Stored::Inline(format) => (format.to_string(), ""),
            Stored::Group(Marked { kind, .. }) => (
                kind.describe(),
                match kind {
                    Kind::Text => "use a String",
                    Kind::List | Kind::Array(_) => "use a Vec",
                    Kind::Enum => "use an enum",
                    Kind::Struct | Kind::Option => "",
                },
            ),
        };
        self.matcher.refuse_type(want.path, want.layout, &stored, advice);
        (Step::Struct(Vec::new()), None)
    }

    fn fields(
        &mut self,
        stored: Stored,
        members: &[Member],
        fields: &'static [Field],
        want: Want,
    ) -> Result<(Vec<FieldStep>, Option<usize>)> {
        let (mut steps, mut len) = (Vec::new(), None);
        let members = self.matcher.pair(fields, members, want.path);
        for ((index, field, layout), member) in Shape::stored(fields).zip(members) {
            let path = &format!("{}.{}", want.path, field.name());
            let (lossy, labels) = (want.lossy || field.is_lossy(), want.labels.of(Some(field)));
            let want = Want { path, lossy, labels, ..want.of(layout) };
            let planned = member.map(|member| self.part(stored, &member.name, want)).transpose()?;
            len = same_len(path, len, planned.as_ref().and_then(|planned| planned.1))?;
            steps.push(FieldStep { index, field, step: planned.map(|planned| planned.0) });
        }
        Ok((steps, len))
    }

    fn option(&mut self, stored: Stored, some: &'static Variant, want: Want) -> Result<Planned> {
        let (field, mut tags, mut len) = (&some.fields()[0], None, None);
        let value = match (stored.is_option(), field.stored()) {
            (true, inner) => {
                let valid = self.flat_part(stored, VALID, want.tags())?;
                (tags, len) = (Some(valid.0), valid.1);
                match inner {
                    Some(_) if !stored.has(VALUES) => return Ok(self.refuse(stored, want)),
                    inner => {
                        inner.map(|inner| self.part(stored, VALUES, want.of(inner))).transpose()?
                    }
                }
            }
            (false, Some(inner)) => Some(self.value(stored, want.of(inner))?),
            (false, None) => return Ok(self.refuse(stored, want)),
        };
        len = same_len(want.path, len, value.as_ref().and_then(|value| value.1))?;
        let fields =
            Vec::from_iter(value.map(|(step, _)| FieldStep { index: 0, field, step: Some(step) }));
        let variants = vec![VariantStep::default(), VariantStep { fields, len: None }];
        Ok((Step::Union { tags, index: None, variants }, len))
    }

    fn union(
        &mut self,
        stored: Stored,
        variants: &'static [Variant],
        want: Want,
    ) -> Result<Planned> {
        let (tags, mut len) = match stored {
            _ if is_enum(stored) => self.flat_part(stored, TAGS, want.tags())?,
            Stored::Inline(Format { class: Class::Enum { .. }, .. }) => {
                (Box::new(self.value(stored, want.tags())?.0), None)
            }
            _ => return Ok(self.refuse(stored, want)),
        };
        let mut index = None;
        if let Stored::Group(_) = stored {
            let (step, other) = self.flat_part(stored, INDEX, want.numbers::<i64>())?;
            (index, len) = (Some(step), same_len(want.path, len, other)?);
        }
        let labels = labels_of(&tags, stored);
        let variants = variants.iter().map(|variant| {
            let Some(name) = stored_name(variant, &labels) else {
                return Ok(VariantStep::default());
            };
            let path = &format!("{}.{}", want.path, variant.name());
            // Each stored variant has its own columns, and a step reads those of one.
            let matches = variant.names().filter(|name| labels.iter().any(|label| label == name));
            if matches.count() > 1 && Shape::stored(variant.fields()).next().is_some() {
                let advice = "a variant with data can take only one of them";
                self.matcher.refuse_type(path, want.layout, &"several variants", advice);
            }
            self.variant(stored, name, variant.fields(), Want { path, ..want })
        });
        let variants = variants.collect::<Result<_>>()?;
        Ok((Step::Union { tags: Some(tags), index, variants }, len))
    }

    fn variant(
        &mut self,
        stored: Stored,
        name: &str,
        fields: &'static [Field],
        want: Want,
    ) -> Result<VariantStep> {
        let (marked, mut route) = match stored {
            Stored::Group(marked) => {
                let name = format!("{VARIANTS}/{name}");
                (
                    if marked.has(&name) { self.marked(&marked.child(&name))? } else { None },
                    Vec::new(),
                )
            }
            Stored::Inline(format) => {
                let all = format.member(VARIANTS);
                (
                    None,
                    Vec::from_iter(
                        all.and_then(|all| Some([all, all.format.member(name)?]))
                            .into_iter()
                            .flatten(),
                    ),
                )
            }
        };
        let data = marked
            .as_ref()
            .map(Stored::Group)
            .or(route.last().map(|data| Stored::Inline(&data.format)));
        let members = data.map(Stored::members).transpose()?.flatten().unwrap_or_default();
        let (mut fields, len) = self.fields(data.unwrap_or(stored), &members, fields, want)?;
        route.reverse();
        for field in &mut fields {
            let inside = |step, member: &&Member| Step::Member((*member).clone(), Box::new(step));
            field.step = field.step.take().map(|step| route.iter().fold(step, inside));
        }
        Ok(VariantStep { fields, len })
    }

    fn list(&mut self, stored: Stored, want: Want) -> Result<Planned> {
        let (layout, is_text) = (want.layout, want.layout.is_text());
        let item = match (Shape::of(layout), layout.elements()) {
            _ if is_text => u8::LAYOUT,
            (Shape::List { item, .. }, _) | (_, Some((item, _))) => item,
            _ => return Ok(self.refuse(stored, want)),
        };
        let is_bytes = item.schema_fingerprint() == u8::LAYOUT.schema_fingerprint();
        let path = &if is_text { want.path.to_owned() } else { format!("{}[]", want.path) };
        let items = Want { path, ..want.of(item) };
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
                    return Ok(self.refuse(stored, want));
                };
                let (step, _) = self.value(Stored::Inline(&sequence.item), items)?;
                return Ok((Step::List(Bounds::Inline(sequence), Box::new(step)), None));
            }
        };
        let (step, values) = match marked.kind {
            Kind::Text if !is_bytes => return Ok(self.refuse(stored, want)),
            Kind::Text => self.flat_part(stored, VALUES, items)?,
            Kind::List | Kind::Array(_) if !is_text => {
                self.part(stored, VALUES, items).map(|(step, len)| (Box::new(step), len))?
            }
            _ => return Ok(self.refuse(stored, want)),
        };
        if let Kind::Array(len) = marked.kind {
            if values.is_some_and(|values| values % len != 0) {
                return Err(damaged(want.path, format_args!("its values are not arrays of {len}")));
            }
            let len_known = values
                .ok_or_else(|| error!(Schema, "no field names a column of `{}`", marked.name));
            return Ok((Step::List(Bounds::Every(len), step), Some(len_known? / len)));
        }
        let (offsets, count) = self.flat_part(stored, OFFSETS, want.numbers::<i64>())?;
        let len = count.and_then(|count| count.checked_sub(1));
        let len = len.ok_or_else(|| damaged(want.path, format_args!("it has no offsets")))?;
        Ok((
            Step::List(Bounds::Offsets(offsets, values.unwrap_or(isize::MAX as usize)), step),
            Some(len),
        ))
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

/// Whether it has the tags of an enum with data.
fn is_enum(stored: Stored) -> bool {
    match stored {
        Stored::Group(marked) => marked.kind == Kind::Enum,
        Stored::Inline(format) => tags(format).is_some(),
    }
}

/// The names of the stored variants, whose tags `step` reads from `stored`.
fn labels_of(step: &Step, stored: Stored) -> Vec<String> {
    match (step, stored) {
        (Step::Load(table, _), _) => labels(table.format()),
        (Step::Member(member, _), _) => labels(&member.format),
        (_, Stored::Inline(format)) => labels(format),
        _ => Vec::new(),
    }
}

fn same_len(path: &str, one: Option<usize>, other: Option<usize>) -> Result<Option<usize>> {
    match (one, other) {
        (Some(one), Some(other)) if one != other => {
            Err(damaged(path, format_args!("it has {other} rows beside a column of {one}")))
        }
        _ => Ok(one.or(other)),
    }
}

fn damaged(path: &str, problem: std::fmt::Arguments) -> Error {
    match path.strip_prefix('.').unwrap_or(path) {
        "" => error!(Format, "the table is damaged: {problem}"),
        path => error!(Format, "field `{path}` is damaged: {problem}").with_field(path),
    }
}
