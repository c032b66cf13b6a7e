//! The files that a virtual dataset draws on. HDF5 reads zeros in the place of one that is missing.

use std::path::Path;

use hdf5::dataset::{FillValue, Layout};

use super::column::Column;
use crate::convert::list;
use crate::error::{Result, ensure};
use crate::h5::sys::dataset::virtual_sources;

/// An error if a source file is nowhere that HDF5 looks. Gaps are taken to be meant if the dataset
/// has a fill value to mark them, or names its sources by a pattern.
pub(crate) fn check_sources(Column { dataset, creation, .. }: &Column) -> Result<()> {
    let Some(creation) = creation else { return Ok(()) };
    if creation.layout() != Layout::Virtual
        || creation.fill_value_defined() == FillValue::UserDefined
        || std::env::var_os("HDF5_VDS_PREFIX").is_some()
    {
        return Ok(());
    }
    let own = dataset.filename();
    let real = std::fs::canonicalize(&own).unwrap_or_default();
    let directories = [Path::new(&own).parent(), real.parent(), Some(Path::new("."))];
    let is_found = |name: &str| {
        let path = Path::new(name);
        let relative = path.file_name().filter(|_| path.is_absolute()).map_or(path, Path::new);
        path.exists()
            || directories.iter().flatten().any(|directory| directory.join(relative).exists())
    };
    let mut missing = virtual_sources(creation)?;
    missing.retain(|name| !name.contains(['%', char::REPLACEMENT_CHARACTER]) && !is_found(name));
    let names = list(missing.iter().map(String::as_str));
    ensure!(
        missing.is_empty(),
        NotFound,
        "it is virtual, and these source files are missing: {names}"
    );
    Ok(())
}
