//! Small attributes that describe an object. Nothing here involves another rank.

use hdf5::types::VarLenUnicode;
use hdf5::{H5Type, Location};

use super::attribute::OpenAttribute;
use crate::error::{Result, ensure, error};
use crate::h5::sys::dataset::has_attribute;
use crate::h5::sys::datatype::{self as h5t, New};
use crate::h5::types::schema::{FileValues, Schema};
use crate::layout::H5MpiType;
use crate::records::{Conversion, Records, RecordsMut};
use crate::staging::Unpack;
use crate::types::FixedStr;

/// Longer text is no unit, name or one-line description.
const MAX_TEXT_BYTES: usize = 2048;

/// A variable-length string, which is a `str` in h5py.
pub(crate) fn write_text(owner: &Location, name: &str, text: &str) -> Result<()> {
    Ok(owner.new_attr::<VarLenUnicode>().create(name)?.write_scalar(&variable_text(text)?)?)
}

pub(crate) fn variable_text(text: &str) -> Result<VarLenUnicode> {
    text.parse().map_err(|_| error!(Value, "an HDF5 string cannot hold the NUL in {text:?}"))
}

/// A fixed-length ASCII string, for readers that accept no other. `text` has any NUL that they need.
pub(crate) fn write_ascii(owner: &Location, name: &str, text: &str) -> Result<()> {
    let datatype = h5t::create(New::Copy(*hdf5::globals::H5T_C_S1))?;
    h5t::set_size(&datatype, text.len())?;
    if !text.ends_with('\0') {
        h5t::set_text_padding(&datatype, hdf5_sys::h5t::H5T_str_t::H5T_STR_NULLPAD)?;
    }
    let attribute = owner.new_attr_builder().empty_as(&datatype).create(name)?;
    let value = Records::bytes(text.as_bytes(), text.len());
    Schema::new(datatype)?.write(FileValues::Attribute(&attribute), value)
}

/// An attribute of shape `(n,)`.
pub(crate) fn write_list<T: H5Type>(owner: &Location, name: &str, values: &[T]) -> Result<()> {
    Ok(owner.new_attr::<T>().packed(true).shape([values.len()]).create(name)?.write_raw(values)?)
}

/// The values of an attribute that has exactly `len`.
pub(crate) fn read_list<T: H5MpiType + Clone + Default>(
    owner: &Location,
    name: &str,
    len: usize,
) -> Result<Vec<T>> {
    let attribute = OpenAttribute::open(owner, name, None)?;
    let (found, mut values) = (attribute.len(), vec![T::default(); len]);
    ensure!(found == len, Format, "the attribute `{name}` has {found} values, not {len}");
    let conversion = &Conversion::unpack(&attribute.contents.format, T::LAYOUT)?;
    attribute.read(&mut Unpack {
        records: RecordsMut::of(&mut values),
        conversion,
        first_row: 0,
    })?;
    Ok(values)
}

/// The strings of an attribute that has exactly `len`, of any kind.
pub(crate) fn read_texts(owner: &Location, name: &str, len: usize) -> Result<Vec<String>> {
    let texts = read_list::<FixedStr<MAX_TEXT_BYTES>>(owner, name, len)?;
    Ok(texts.iter().map(|text| text.as_str().to_owned()).collect())
}

/// The text of an attribute, unless there is none or it holds something else.
pub(crate) fn read_text(owner: &Location, name: &str) -> Option<String> {
    has_attribute(owner, name).ok()?.then(|| read_texts(owner, name, 1).ok()?.pop())?
}
