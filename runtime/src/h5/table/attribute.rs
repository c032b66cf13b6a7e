//! Attributes, seen as small tables that are read and written whole.

use hdf5::{Attribute, Datatype, Location};

use super::contents::{Contents, storable_type, trailing_axes};
use super::names::others;
use crate::convert::Format;
use crate::error::{Result, ensure, error};
use crate::h5::handle::Handle;
use crate::h5::sys::dataset::has_attribute;
use crate::h5::types::schema::Values;
use crate::layout::{Layout, digest};
use crate::records::{Conversion, Records, RecordsMut, Scratch};
use crate::staging::{Destination, Sink};

/// An attribute that is open. No method involves another rank.
pub(crate) struct OpenAttribute {
    attribute: Attribute,
    pub(crate) contents: Contents,
}

/// A value that is packed, and the attribute that it is for.
pub(crate) struct Packed {
    target: Target,
    bytes: Vec<u8>,
}

enum Target {
    Existing(OpenAttribute),
    New { datatype: Datatype, shape: Vec<usize> },
}

impl OpenAttribute {
    /// Its trailing axes become part of each value if those are `wanted` as arrays.
    pub(crate) fn open(owner: &Location, name: &str, wanted: Option<&Format>) -> Result<Self> {
        if !has_attribute(owner, name)? {
            let others = others(name, &owner.attr_names()?);
            return Err(error!(NotFound, "it has no attribute `{name}`: it has {others}"));
        }
        let attribute = owner.attr(name)?;
        Ok(Self { contents: Contents::of(&attribute, wanted)?, attribute })
    }

    /// [`open`](Self::open) of an attribute that must be one value of `layout`.
    pub(crate) fn open_one(owner: &Location, name: &str, layout: &Layout) -> Result<Self> {
        let attribute = Self::open(owner, name, Some(&Format::memory(layout)))?;
        let shape = &attribute.contents.shape;
        ensure!(
            attribute.len() == 1,
            Input,
            "it has the shape {shape:?}, not one value: use an array type or `read_attribute_values`"
        );
        Ok(attribute)
    }

    pub(crate) fn len(&self) -> usize {
        self.contents.shape.iter().product()
    }

    /// Gives all values to `sink` at once, if there are any.
    pub(crate) fn read(&self, sink: &mut dyn Sink) -> Result<()> {
        let (len, mut scratch) = (self.len(), Scratch::default());
        if len == 0 {
            return Ok(());
        }
        let room = scratch.room(len, self.contents.format.size)?;
        let loaded = self.contents.schema.read(Values::Attribute(&self.attribute), false, room)?;
        sink.unpack(0..len, loaded.rows())
    }

    pub(crate) fn read_records(
        &self,
        layout: &'static Layout,
        to: &mut dyn Destination,
    ) -> Result<()> {
        let conversion = &Conversion::unpack(&self.contents.format, layout)?;
        let records = to.reserve(self.len())?;
        self.read(&mut crate::staging::Unpack { records, conversion, first_row: 0 })
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        let schema = &self.contents.schema;
        schema
            .write(Values::Attribute(&self.attribute), Records::bytes(bytes, schema.format().size))
    }
}

impl Packed {
    /// For a new attribute, which has the `shape` of the values and then the axes of one.
    pub(crate) fn new(values: Records, layout: &'static Layout, shape: &[usize]) -> Result<Self> {
        let stored = Format::stored(layout);
        let (trailing, element) = trailing_axes(&stored, shape.len());
        let target =
            Target::New { datatype: storable_type(element)?, shape: [shape, trailing].concat() };
        Ok(Self { target, bytes: pack(values, layout, &stored)? })
    }

    /// For an attribute that keeps its type, which must hold the value exactly.
    pub(crate) fn over(
        attribute: OpenAttribute,
        value: Records,
        layout: &'static Layout,
    ) -> Result<Self> {
        let bytes = pack(value, layout, &attribute.contents.format)?;
        Ok(Self { target: Target::Existing(attribute), bytes })
    }

    /// Writes the attribute `name`, if all ranks have the same value. Collective.
    pub(crate) fn write(self, handle: &Handle, owner: &Location, name: &str) -> Result<()> {
        let text =
            format!("a value with the checksum {:016x}", digest(&format!("{:?}", self.bytes)));
        handle.ranks().agree("the value", &text, Ok(()))?;
        handle.reserve(self.bytes.len(), 1)?;
        handle.changed(self.write_locally(owner, name))
    }

    fn write_locally(self, owner: &Location, name: &str) -> Result<()> {
        let attribute = match self.target {
            Target::Existing(attribute) => attribute,
            Target::New { datatype, shape } => {
                let attribute =
                    owner.new_attr_builder().empty_as(datatype).shape(shape).create(name)?;
                OpenAttribute { contents: Contents::of(&attribute, None)?, attribute }
            }
        };
        if self.bytes.is_empty() { Ok(()) } else { attribute.write(&self.bytes) }
    }
}

fn pack(values: Records, layout: &'static Layout, stored: &Format) -> Result<Vec<u8>> {
    let mut bytes = crate::staging::zeroed_rows(values.len(), stored.size)?;
    let conversion = Conversion::pack(layout, Conversion::ALL, stored)?;
    conversion.run(values, RecordsMut::bytes(&mut bytes, stored.size), 0).and(Ok(bytes))
}
