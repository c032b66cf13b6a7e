//! Reading attributes into records. Nothing here involves another rank.

use std::ops::Range;

use hdf5::Location;

use super::stored::{Stored, optional_value, units_name};
use crate::convert::{Class, Format, Member, Outcome, Role};
use crate::error::{Error, Result, ensure};
use crate::h5::table::attribute::OpenAttribute;
use crate::h5::table::text::read_text;
use crate::h5::table::units::check_units;
use crate::h5::variable::{Direction, Step, plan_value};
use crate::layout::{Field, Layout};
use crate::records::variable::{has_variable_parts, inline_format, wanted_format};
use crate::records::{Conversion, Destination, Loaded, Records, RecordsMut, Scratch};

/// How stored values become records.
enum Unpacker {
    Fixed(Conversion),
    Variable(Step),
}

/// Reads the attribute `name` as one record.
pub(crate) fn read_one(
    owner: &Location,
    name: &str,
    layout: &'static Layout,
    to: &mut dyn Destination,
) -> Result<()> {
    let (stored, mut scratch) =
        (Stored::open(owner, name, &inline_format(layout))?, Scratch::default());
    let unpacker = Unpacker::new(stored.format(), layout)?;
    unpacker.run(load(&stored, &mut scratch)?.rows(), to.reserve(1)?).map_err(|fault| fault.alone())
}

/// Reads each value of the attribute `name` as a record.
pub(crate) fn read_each(
    owner: &Location,
    name: &str,
    layout: &'static Layout,
    to: &mut dyn Destination,
) -> Result<()> {
    let wanted = Some(wanted_format(layout));
    let attribute = OpenAttribute::open(owner, name, wanted.as_ref())?;
    let unpacker = Unpacker::new(&attribute.contents.format, layout)?;
    let mut records = to.reserve(attribute.len())?;
    attribute.read(&mut |_: Range<usize>, rows: Records| {
        unpacker.run(rows, records.reborrow()).map_err(|fault| fault.at_index("element", 0))
    })
}

/// Reads one struct, each of whose fields is an attribute.
pub(crate) fn read_fields(
    owner: &Location,
    layout: &'static Layout,
    to: &mut dyn Destination,
) -> Result<()> {
    let (ours, mut others) = (fields_of(layout)?, owner.attr_names()?);
    let (mut members, mut opened) = (Vec::new(), Vec::new());
    for member in ours.members() {
        let is_none = optional_value(&member.format).is_some()
            && !member.field.is_some_and(Field::has_default);
        let found = member.names().find(|&name| others.iter().any(|other| other == name));
        let Some(name) = found.or(is_none.then_some(&member.name)) else { continue };
        if let Some(units) = member.field.and_then(Field::units) {
            check_units(name, units, read_text(owner, &units_name(name)))?;
        }
        let in_field =
            |error: Error| error.within(format_args!("attribute `{name}`")).with_field(name);
        let stored = Stored::open(owner, name, &member.format).map_err(in_field)?;
        members.push(Member::named(name, stored.format().clone()));
        opened.push(stored);
        others.retain(|other| other != name);
    }
    // An error about a missing field can then suggest one of these.
    members.extend(others.iter().map(|name| Member::unopened(name)));
    let stored = Format::structure(Role::Plain, members);
    let unpacker = Unpacker::new(&stored, layout)?;

    let (mut scratches, mut row) =
        (Vec::from_iter(opened.iter().map(|_| Scratch::default())), Scratch::default());
    let loaded = opened.iter().zip(&mut scratches).map(|(stored, scratch)| load(stored, scratch));
    let loaded = loaded.collect::<Result<Vec<_>>>()?;
    let row = Loaded::interleave(&loaded, 0..1, row.room(1, stored.size)?);
    unpacker.run(row, to.reserve(1)?).map_err(|fault| fault.alone())
}

/// The inline format of a struct with named fields.
pub(super) fn fields_of(layout: &Layout) -> Result<Format> {
    let format = inline_format(layout);
    ensure!(
        matches!(format.class, Class::Struct { role: Role::Plain, .. }),
        Schema,
        "`{}` is no struct, so it has no fields to be attributes",
        layout.name()
    );
    Ok(format)
}

fn load<'a>(stored: &'a Stored, scratch: &'a mut Scratch) -> Result<Loaded<'a>> {
    match stored {
        Stored::Whole(attribute) => attribute.load(scratch),
        Stored::Empty(_, zero) => Ok(Loaded::new(zero.rows(), None)),
    }
}

impl Unpacker {
    fn new(stored: &Format, layout: &'static Layout) -> Result<Self> {
        match layout.has_fixed_size().then(|| Conversion::unpack(stored, layout)) {
            Some(fixed) if fixed.is_ok() || !has_variable_parts(stored) => fixed.map(Self::Fixed),
            _ => plan_value(Direction::Read, stored, layout).map(Self::Variable),
        }
    }

    fn run(&self, rows: Records, records: RecordsMut) -> Outcome {
        match self {
            Self::Fixed(conversion) => conversion.try_run(rows, records),
            Self::Variable(step) => step.unpack(rows, records),
        }
    }
}
