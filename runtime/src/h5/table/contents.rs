//! The type and the shape of a dataset or an attribute, and their limits.

use std::sync::Arc;

use hdf5::{Container, Datatype};

use crate::convert::{Class, Format};
use crate::error::{Result, ensure};
use crate::h5::types::datatype;
use crate::h5::types::schema::Schema;
use crate::layout::Scalar;

/// What a dataset or an attribute holds, seen as rows.
pub(crate) struct Contents {
    pub(crate) schema: Schema,
    pub(crate) format: Arc<Format>,
    pub(crate) shape: Vec<usize>,
    /// The last axes of the dataspace, if they are read as part of each row.
    pub(crate) folded: Vec<usize>,
}

impl Contents {
    /// Rows that are `wanted` as arrays take in the last axes, if those have the array's shape.
    pub(crate) fn of(container: &Container, wanted: Option<&Format>) -> Result<Self> {
        let (schema, mut shape) = (Schema::new(container.dtype()?)?, shape_of(container)?);
        let mut format = schema.format().clone();
        check_size(&shape, format.size)?;
        let dims = |format: Option<&Format>| match format.map(|format| &format.class) {
            Some(Class::Array { dims, .. }) => dims.clone(),
            _ => Vec::new(),
        };
        let mut folded = dims(wanted);
        folded.truncate(folded.len().saturating_sub(dims(Some(&format)).len()));
        if !folded.is_empty() && shape.ends_with(&folded) {
            shape.truncate(shape.len() - folded.len());
            format = Arc::new(Format::array(&folded, Arc::unwrap_or_clone(format)));
        } else {
            folded.clear();
        }
        Ok(Self { schema, format, shape, folded })
    }

    /// How many values of the stored type make `rows` rows.
    pub(crate) fn values(&self, rows: usize) -> usize {
        rows * self.folded.iter().product::<usize>()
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
