//! A type found in a file, and reading and writing values of it with no conversion by HDF5.

use std::sync::Arc;

use hdf5::{Attribute, Dataset, Dataspace, Datatype};
use hdf5_sys::h5a::{H5Aread, H5Awrite};
#[cfg(not(hdf5_1_12))]
use hdf5_sys::h5d::H5Dvlen_reclaim as H5Treclaim;
use hdf5_sys::h5d::{H5Dread, H5Dwrite};
use hdf5_sys::h5p::H5P_DEFAULT;
#[cfg(hdf5_1_12)]
use hdf5_sys::h5t::H5Treclaim;

use super::parse::parse;
use crate::convert::Format;
use crate::error::Result;
use crate::h5::sys::call::h5call;
use crate::h5::sys::collective::Collective;
use crate::records::{Element, Loaded, Records, RecordsMut};

/// The type of a dataset, an attribute or a committed type, as it lies in memory once read.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    format: Arc<Format>,
    memory_type: Datatype,
    allocates: bool,
    value: Element,
}

/// The values in a file that one call moves.
pub(crate) enum FileValues<'a> {
    Attribute(&'a Attribute),
    /// The selection `file`, which in memory is all of `memory`.
    Dataset {
        dataset: &'a Dataset,
        memory: Dataspace,
        file: Dataspace,
        collective: Option<&'a Collective>,
    },
}

impl Schema {
    /// Describes what `H5Dget_type`, `H5Aget_type` or `H5Topen` gave. These have the offsets and
    /// sizes of memory, where a variable-length part is a pointer.
    pub(crate) fn new(datatype: Datatype) -> Result<Self> {
        let (format, allocates) = parse(&datatype)?;
        let value = if allocates { Element::stored(&format) } else { Element::Bytes(format.size) };
        Ok(Self { format, memory_type: datatype, allocates, value })
    }

    /// How a value lies in memory after a read.
    pub(crate) fn format(&self) -> &Arc<Format> {
        &self.format
    }

    /// Whether HDF5 allocates memory for each value that it reads. If not, a value in memory has the
    /// same bytes as in the file.
    pub(crate) fn allocates(&self) -> bool {
        self.allocates
    }

    /// Reads into `room`, whose rows are one value or several each. HDF5 leaves it as it was where
    /// storage was never written, so it is cleared first unless the caller knows that all `is_stored`.
    pub(crate) fn read<'a>(
        &'a self,
        values: FileValues,
        is_stored: bool,
        mut room: RecordsMut<'a>,
    ) -> Result<Loaded<'a>> {
        let count = values.count();
        let Element::Bytes(size) = room.element() else { panic!("HDF5 reads only into bytes") };
        assert_eq!(count * self.format.size, room.byte_len());
        let (datatype, to) = (self.memory_type.id(), room.as_mut_ptr());
        // SAFETY: the room holds exactly the values, and is borrowed until they are freed. Each
        // pointer in it is null from the clearing, or comes from this read.
        unsafe {
            if self.allocates || !is_stored {
                to.write_bytes(0, room.byte_len());
            }
            let free = (self.allocates && count > 0).then(|| -> Box<dyn FnOnce()> {
                // A failure to free loses no data, and there is no caller to tell.
                Box::new(move || {
                    if let Ok(space) = Dataspace::try_new(count) {
                        let _ = h5call!(H5Treclaim(datatype, space.id(), H5P_DEFAULT, to.cast()));
                    }
                })
            });
            let loaded = Loaded::new(Records::from_raw(to, room.len(), self.element(size)), free);
            match values {
                FileValues::Attribute(attribute) => {
                    h5call!(H5Aread(attribute.id(), datatype, to.cast()))
                }
                FileValues::Dataset { dataset, memory, file, collective } => {
                    let list = Collective::list(collective);
                    h5call!(H5Dread(
                        dataset.id(),
                        datatype,
                        memory.id(),
                        file.id(),
                        list,
                        to.cast()
                    ))
                }
            }?;
            Ok(loaded)
        }
    }

    /// Writes `rows`, which are one value or several each.
    pub(crate) fn write(&self, values: FileValues, rows: Records) -> Result<()> {
        assert_eq!(values.count() * self.format.size, rows.byte_len());
        if rows.len() > 0 {
            self.element(rows.element().size()).check_same(rows.element());
        }
        let (datatype, from) = (self.memory_type.id(), rows.as_ptr().cast());
        // SAFETY: the rows are exactly the values, and where the type has pointers theirs are live.
        unsafe {
            match values {
                FileValues::Attribute(attribute) => {
                    h5call!(H5Awrite(attribute.id(), datatype, from))
                }
                FileValues::Dataset { dataset, memory, file, collective } => {
                    let list = Collective::list(collective);
                    h5call!(H5Dwrite(dataset.id(), datatype, memory.id(), file.id(), list, from))
                }
            }
        }
        .map(drop)
    }

    fn element(&self, size: usize) -> Element {
        match self.value {
            Element::Bytes(_) => Element::Bytes(size),
            value => value.repeated(size / value.size()),
        }
    }
}

impl FileValues<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Attribute(attribute) => {
                attribute.space().map_or(0, |space| space.selection_size())
            }
            Self::Dataset { memory, .. } => memory.selection_size(),
        }
    }
}
