//! An attribute, seen as a small table that is read and written whole. Nothing here involves another rank.

use hdf5::{Attribute, Location};

use super::contents::Contents;
use super::names::others;
use crate::convert::Format;
use crate::error::{Result, error};
use crate::h5::sys::dataset::has_attribute;
use crate::h5::types::schema::FileValues;
use crate::records::{Loaded, Records, Scratch};
use crate::staging::Sink;

pub(crate) struct OpenAttribute {
    attribute: Attribute,
    pub(crate) contents: Contents,
}

impl OpenAttribute {
    /// Its trailing axes become part of each row if those are `wanted` as arrays.
    pub(crate) fn new(attribute: Attribute, wanted: Option<&Format>) -> Result<Self> {
        Ok(Self { contents: Contents::of(&attribute, wanted)?, attribute })
    }

    pub(crate) fn open(owner: &Location, name: &str, wanted: Option<&Format>) -> Result<Self> {
        if !has_attribute(owner, name)? {
            let others = others(name, &owner.attr_names()?);
            return Err(error!(NotFound, "it has no attribute `{name}`: it has {others}"));
        }
        Self::new(owner.attr(name)?, wanted)
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.contents.shape.iter().product()
    }

    /// Whether it has a type but no shape, as `h5py.Empty` does.
    pub(crate) fn is_null(&self) -> Result<bool> {
        Ok(self.attribute.space()?.is_null())
    }

    /// Reads all rows, of which there must be some.
    pub(crate) fn load<'a>(&'a self, scratch: &'a mut Scratch) -> Result<Loaded<'a>> {
        let room = scratch.room(self.len(), self.contents.format.size)?;
        self.contents.schema.read(FileValues::Attribute(&self.attribute), false, room)
    }

    /// Gives all rows to `sink` at once, if there are any.
    pub(crate) fn read(&self, sink: &mut dyn Sink) -> Result<()> {
        match self.len() {
            0 => Ok(()),
            len => sink.unpack(0..len, self.load(&mut Scratch::default())?.rows()),
        }
    }

    pub(crate) fn write(&self, rows: Records) -> Result<()> {
        self.contents.schema.write(FileValues::Attribute(&self.attribute), rows)
    }
}
