//! Safe forms of the calls on datasets, dataspaces and creation lists that the `hdf5` crate lacks.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use hdf5::dataset::{DatasetAccess, DatasetCreate};
use hdf5::plist::{CharEncoding, LinkCreate};
use hdf5::{Dataset, Dataspace, Datatype, Group, Location};
use hdf5_sys::h5d::{H5Dclose, H5Dcreate2, H5Dopen2};
use hdf5_sys::h5p::{
    H5Pget_filter2, H5Pget_nfilters, H5Pget_virtual_count, H5Pget_virtual_filename,
};
use hdf5_sys::h5s::H5S_seloper_t::{H5S_SELECT_OR, H5S_SELECT_SET};
use hdf5_sys::h5s::{H5Smodify_select, H5Sselect_hyperslab, H5Sselect_none};

use super::call::{c_name, constant_list, h5call};
use crate::error::Result;
use crate::staging::Hyperslab;

/// A dataset whose id is given up even if closing it fails. The `hdf5` crate's own drop would then
/// leave the id of a half-freed object.
pub(crate) struct OpenDataset(ManuallyDrop<Dataset>);

/// One step of a dataset's filter pipeline.
pub(crate) struct Filter {
    pub(crate) id: c_int,
    pub(crate) name: String,
    pub(crate) parameters: Vec<u32>,
}

impl OpenDataset {
    pub(crate) fn create(
        parent: &Group,
        name: &str,
        datatype: &Datatype,
        space: &Dataspace,
        creation: &DatasetCreate,
        access: &DatasetAccess,
    ) -> Result<Self> {
        static LINK: OnceLock<LinkCreate> = OnceLock::new();
        let link = constant_list(&LINK, || {
            LinkCreate::build().char_encoding(CharEncoding::Utf8).finish()
        })?;
        let (name, parent, datatype, space) =
            (c_name(name)?, parent.id(), datatype.id(), space.id());
        let (name, link, creation, access) = (name.as_ptr(), link.id(), creation.id(), access.id());
        // SAFETY: the name ends in a NUL, and the result is a new id.
        let dataset: Dataset = unsafe {
            hdf5::from_id(h5call!(H5Dcreate2(
                parent, name, datatype, space, link, creation, access
            ))?)
        }?;
        Ok(dataset.into())
    }

    pub(crate) fn open(parent: &Group, name: &str, access: &DatasetAccess) -> Result<Self> {
        let name = c_name(name)?;
        // SAFETY: the name ends in a NUL, and the result is a new id.
        let dataset: Dataset =
            unsafe { hdf5::from_id(h5call!(H5Dopen2(parent.id(), name.as_ptr(), access.id()))?) }?;
        Ok(dataset.into())
    }
}

impl From<Dataset> for OpenDataset {
    fn from(dataset: Dataset) -> Self {
        Self(ManuallyDrop::new(dataset))
    }
}

impl Deref for OpenDataset {
    type Target = Dataset;

    fn deref(&self) -> &Dataset {
        &self.0
    }
}

impl Drop for OpenDataset {
    fn drop(&mut self) {
        // SAFETY: this reference to the id is not used again. If the file has closed it, this fails.
        let _ = unsafe { h5call!(H5Dclose(self.0.id())) };
    }
}

/// Selects `tiles`, each with all of the `trailing` axes that follow its own.
pub(crate) fn select(space: &Dataspace, tiles: &[Hyperslab], trailing: &[usize]) -> Result<()> {
    const FEW_TILES: usize = 16;
    let (id, ndim) = (space.id(), space.ndim());
    // SAFETY: the only pointers are to a start and a count for each of the `ndim` axes.
    unsafe {
        if tiles.is_empty() {
            return h5call!(H5Sselect_none(id)).map(drop);
        }
        // HDF5 copies the whole selection to add to it, so many tiles are joined half to half.
        if tiles.len() > FEW_TILES {
            let ((first, second), other) = (tiles.split_at(tiles.len() / 2), space.copy());
            select(space, first, trailing)?;
            select(&other, second, trailing)?;
            return h5call!(H5Smodify_select(id, H5S_SELECT_OR, other.id())).map(drop);
        }
        for (index, tile) in tiles.iter().enumerate().filter(|_| ndim > 0) {
            let padded = |lens: &[usize], rest: &[usize]| {
                let lens = lens.iter().chain(rest).map(|&len| len as u64);
                Vec::from_iter(lens.chain(std::iter::repeat(0)).take(ndim))
            };
            let (start, count) = (padded(&tile.start, &[]), padded(&tile.shape, trailing));
            let operation = if index == 0 { H5S_SELECT_SET } else { H5S_SELECT_OR };
            let (start, count) = (start.as_ptr(), count.as_ptr());
            h5call!(H5Sselect_hyperslab(id, operation, start, null(), count, null()))?;
        }
    }
    Ok(())
}

/// The filters of a dataset, also those that this HDF5 lacks.
pub(crate) fn filters(creation: &DatasetCreate) -> Result<Vec<Filter>> {
    /// No filter that h5mpi runs itself looks at more.
    const MAX_PARAMETERS: usize = 8;
    let (list, mut filters) = (creation.id(), Vec::new());
    // SAFETY: the name and the parameters have the stated room, and null skips an answer.
    unsafe {
        for index in 0..h5call!(H5Pget_nfilters(list))?.cast_unsigned() {
            let mut name = [0_u8; 80];
            let (room, to) = (name.len() - 1, name.as_mut_ptr().cast());
            let (mut parameters, mut len) = (vec![0; MAX_PARAMETERS], MAX_PARAMETERS);
            let (flags, count, values, config) =
                (null_mut(), &mut len, parameters.as_mut_ptr(), null_mut());
            let id = h5call!(H5Pget_filter2(list, index, flags, count, values, room, to, config))?;
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
            parameters.truncate(len);
            filters.push(Filter { id, name: name.to_string_lossy().into_owned(), parameters });
        }
    }
    Ok(filters)
}

/// The names of the files that a virtual dataset maps.
pub(crate) fn virtual_sources(creation: &DatasetCreate) -> Result<BTreeSet<String>> {
    let (list, mut count, mut names) = (creation.id(), 0, BTreeSet::new());
    // SAFETY: without a buffer the call gives the name's length, and the buffer has one byte more.
    unsafe {
        h5call!(H5Pget_virtual_count(list, &mut count))?;
        for index in 0..count {
            let len = h5call!(H5Pget_virtual_filename(list, index, null_mut(), 0))? as usize;
            let mut name = vec![0_u8; len + 1];
            h5call!(H5Pget_virtual_filename(list, index, name.as_mut_ptr().cast(), len + 1))?;
            names.insert(String::from_utf8_lossy(&name[..len]).into_owned());
        }
    }
    Ok(names)
}

pub(crate) fn has_attribute(owner: &Location, name: &str) -> Result<bool> {
    let name = c_name(name)?;
    // SAFETY: the name ends in a NUL.
    Ok(unsafe { h5call!(hdf5_sys::h5a::H5Aexists(owner.id(), name.as_ptr())) }? > 0)
}
