//! The type and the shape of a dataset or an attribute, and their limits.

use std::sync::Arc;

use hdf5::{Container, Datatype};

use crate::convert::{Class, Format, Role};
use crate::error::{Result, ensure};
use crate::h5::types::datatype;
use crate::h5::types::schema::Schema;
use crate::layout::Scalar;

/// What a dataset or an attribute holds, seen as rows.
pub(crate) struct Contents {
    pub(crate) schema: Schema,
    pub(crate) format: Arc<Format>,
    pub(crate) shape: Vec<usize>,
    /// The last axes of the dataspace, which are part of each row.
    pub(crate) trailing: Vec<usize>,
}

impl Contents {
    /// Rows that are `wanted` as arrays take in the last axes, if those have the array's shape.
    pub(crate) fn of(container: &Container, wanted: Option<&Format>) -> Result<Self> {
        let (schema, shape) = (Schema::new(container.dtype()?)?, shape_of(container)?);
        let format = schema.format().clone();
        check_size(&shape, format.size)?;
        let taken = wanted.map_or(0, |wanted| axes_taken(wanted, &format, &shape));
        let mut contents = Self { schema, format, shape, trailing: Vec::new() };
        contents.keep_axes(contents.shape.len() - taken);
        Ok(contents)
    }

    /// Makes all but the first `ndim` axes part of each row. None of them may be empty.
    pub(crate) fn keep_axes(&mut self, ndim: usize) {
        let axes = self.shape.split_off(ndim);
        if !axes.is_empty() {
            self.format = Arc::new(Format::array(&axes, Format::clone(&self.format)));
            self.trailing.splice(..0, axes);
        }
    }
}

/// How many of the last axes of `shape` it takes to make a `wanted` value of `stored` ones.
fn axes_taken(wanted: &Format, stored: &Format, shape: &[usize]) -> usize {
    let ndim = if let Class::Array { dims, .. } = &stored.class { dims.len() } else { 0 };
    let is_array =
        matches!(wanted.class, Class::Array { .. } | Class::Struct { role: Role::Array(_), .. });
    let packed = is_array.then(|| wanted.clone().packed());
    match (&packed.as_ref().unwrap_or(wanted).class, &stored.class) {
        // Text may be kept as the last axis of a dataset of bytes.
        (Class::Text(_) | Class::VarText, _) if stored.is_byte() => {
            matches!(shape, [_, .., (1..)]).into()
        }
        (Class::Array { dims, element }, _)
            if matches!(element.class, Class::Text(_) | Class::VarText) && stored.is_byte() =>
        {
            let fits = matches!(shape, [outer @ .., (1..)] if outer.ends_with(dims));
            if fits && !dims.contains(&0) { dims.len() + 1 } else { 0 }
        }
        (Class::Array { dims, .. }, _) => {
            let axes = &dims[..dims.len().saturating_sub(ndim)];
            if shape.ends_with(axes) && !axes.contains(&0) { axes.len() } else { 0 }
        }
        (
            Class::Struct { role: Role::Sequence, .. } | Class::VarSequence(_),
            Class::Scalar(..) | Class::Enum { .. },
        ) => matches!(shape, [_, .., len] if *len > 0).into(),
        _ => 0,
    }
}

/// The axes that a new dataset or attribute of `ndim` dimensions gains for values of `format`, and
/// what it then holds. An array is stored as trailing axes, which is how its readers expect it.
pub(crate) fn trailing_axes(format: &Format, ndim: usize) -> (&[usize], &Format) {
    const MAX_NDIM: usize = 32;
    match &format.class {
        Class::Array { dims, element } if ndim + dims.len() <= MAX_NDIM => (dims, element),
        _ => (&[], format),
    }
}

/// A container with no dataspace has no rows.
pub(crate) fn shape_of(container: &Container) -> Result<Vec<usize>> {
    let space = container.space()?;
    Ok(if space.is_null() { vec![0] } else { space.shape() })
}

/// An error unless the bytes of a table can be counted.
pub(crate) fn check_size(shape: &[usize], row_size: usize) -> Result<()> {
    let bytes = shape.iter().try_fold(row_size, |bytes, &len| bytes.checked_mul(len.max(1)));
    ensure!(
        bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok()),
        Limit,
        "the shape {shape:?} is too large for rows of {row_size} bytes"
    );
    Ok(())
}

/// The HDF5 type of a new dataset or attribute. HDF5 describes it in one message of under 64 KiB.
pub(crate) fn storable_type(format: &Format) -> Result<Datatype> {
    const MAX_BYTES: usize = 65_000;
    /// At most what version 3 of the datatype message takes.
    fn bytes(format: &Format) -> usize {
        8 + match &format.class {
            Class::Struct { members, .. } => {
                members.iter().map(|member| member.name.len() + 5 + bytes(&member.format)).sum()
            }
            Class::Enum { labels, .. } => {
                12 + labels.iter().map(|label| label.name.len() + 1 + format.size).sum::<usize>()
            }
            Class::Array { dims, element } => 1 + 4 * dims.len() + bytes(element),
            Class::VarSequence(element) => bytes(element),
            Class::Scalar(Scalar::Bool, _) => 25,
            _ => 12,
        }
    }
    let bytes = bytes(format);
    ensure!(
        bytes <= MAX_BYTES,
        Limit,
        "it takes {bytes} bytes to describe the type, but HDF5 allows {MAX_BYTES}: use fewer \
         fields, shorter names, or a table of columns"
    );
    datatype::of_format(format)
}
