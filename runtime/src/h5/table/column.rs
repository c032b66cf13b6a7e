//! One dataset: a whole table of rows, or one column of a table.

use std::ffi::{CStr, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{null, null_mut};

use hdf5::dataset::{AllocTime, DatasetAccess, DatasetCreate, Layout};
use hdf5::plist::{CharEncoding, LinkCreate};
use hdf5::{Dataset, Dataspace, Datatype, Group, Location};
use hdf5_sys::h5d::{H5Dclose, H5Dcreate2, H5Dopen2, H5Dread, H5Dwrite};
use hdf5_sys::h5f::H5F_LIBVER_LATEST;
use hdf5_sys::h5f::H5F_libver_t::{self, H5F_LIBVER_V18, H5F_LIBVER_V110};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_filter_by_id2, H5Pget_filter2, H5Pget_nfilters};
use hdf5_sys::h5s::{
    H5S_UNLIMITED, H5S_seloper_t, H5Screate_simple, H5Smodify_select, H5Sselect_hyperslab,
    H5Sselect_none,
};
use hdf5_sys::h5z::H5Zfilter_avail;

use super::contents::Contents;
use super::names::c_name;
use super::selection::{Hyperslab, Round};
use super::storage::chunk_count;
use crate::convert::Format;
use crate::error::{Result, ensure, error};
use crate::h5::sys::call::h5call;
use crate::h5::sys::collective::Collective;

/// None of its methods agrees with other ranks.
pub(crate) struct Column {
    /// Closed in `drop`.
    pub(crate) dataset: ManuallyDrop<Dataset>,
    /// None if it lies in one piece from `start`: HDF5 takes long to make the list.
    pub(crate) creation: Option<DatasetCreate>,
    pub(crate) contents: Contents,
    /// Where its value lies in a row of the table.
    pub(crate) offset: usize,
    pub(crate) chunk: Option<Vec<usize>>,
    pub(crate) filters: c_int,
    /// Where it starts in the file, if it is allocated in one piece.
    start: Option<u64>,
}

impl Column {
    pub(crate) fn create(
        parent: &Group,
        name: &str,
        datatype: &Datatype,
        shape: &[usize],
        creation: &DatasetCreate,
    ) -> Result<Self> {
        let chunk = creation.chunk();
        let grows = chunk.is_some() && shape.len() == 1;
        let space = simple_space(shape, grows)?;
        let link = LinkCreate::build().char_encoding(CharEncoding::Utf8).finish()?;
        let (name, access) = (c_name(name)?, access_list(chunk.as_deref(), 0)?);
        // SAFETY: the name ends in a NUL, the ids are live, and the result is a new id.
        let create = || unsafe {
            let (parent, name, datatype) = (parent.id(), name.as_ptr(), datatype.id());
            let (space, link, creation, access) =
                (space.id(), link.id(), creation.id(), access.id());
            let id = h5call!(H5Dcreate2(parent, name, datatype, space, link, creation, access))?;
            Ok(hdf5::from_id(id)?)
        };
        let dataset = if grows { with_array_index(parent, create) } else { create() };
        Self::new(dataset?, None)
    }

    /// `found` is the dataset called `name` in `parent`. With `keep_chunk`, the last chunk that
    /// was decompressed stays in memory.
    pub(crate) fn open(
        parent: &Group,
        name: &str,
        found: Location,
        wanted: Option<&Format>,
        keep_chunk: bool,
    ) -> Result<Self> {
        let column = Self::new(found.as_dataset()?, wanted)?;
        let Some(chunk) = column.creation.as_ref().and_then(DatasetCreate::chunk) else {
            return Ok(column);
        };
        let value_size = column.contents.schema.format().size;
        let bytes = chunk.iter().fold(value_size, |bytes, &len| bytes.saturating_mul(len));
        let kept = if keep_chunk && column.filters > 0 { bytes } else { 0 };
        let (name, access) = (c_name(name)?, access_list(Some(&chunk), kept)?);
        // HDF5 sizes the chunk cache only when it opens a dataset that nothing else holds.
        drop((found, column));
        // SAFETY: the name ends in a NUL, the ids are live, and the result is a new id.
        let dataset =
            unsafe { hdf5::from_id(h5call!(H5Dopen2(parent.id(), name.as_ptr(), access.id()))?) };
        Self::new(dataset?, wanted)
    }

    fn new(dataset: Dataset, wanted: Option<&Format>) -> Result<Self> {
        let contents = Contents::of(&dataset, wanted)?;
        // Behind a user block, HDF5 1.10 gives an offset even if there is no storage.
        let start = dataset.offset().filter(|_| dataset.storage_size() > 0);
        let creation = start.is_none().then(|| dataset.dcpl()).transpose()?;
        let rank = contents.shape.len();
        let chunk = creation.as_ref().and_then(DatasetCreate::chunk);
        let chunk = chunk.map(|chunk| chunk.into_iter().take(rank).collect::<Vec<_>>());
        ensure!(
            chunk.as_ref().is_none_or(|chunk| chunk.len() == rank && !chunk.contains(&0)),
            Format,
            "the dataset is damaged: its chunks do not suit its shape"
        );
        let filters = match &creation {
            // SAFETY: the id is that of a creation list.
            Some(creation) => unsafe { h5call!(H5Pget_nfilters(creation.id())) }?,
            None => 0,
        };
        let dataset = ManuallyDrop::new(dataset);
        Ok(Self { dataset, creation, contents, offset: 0, chunk, filters, start })
    }

    pub(crate) fn size(&self) -> usize {
        self.contents.format.size
    }

    pub(crate) fn layout(&self) -> Layout {
        self.creation.as_ref().map_or(Layout::Contiguous, DatasetCreate::layout)
    }

    /// Whether its values are in raw files.
    pub(crate) fn is_external(&self) -> bool {
        self.creation.as_ref().is_some_and(|creation| !creation.external().is_empty())
    }

    /// Whether `file` describes all of it, and no link or mapping leads to another.
    pub(crate) fn lies_in(&self, file: &hdf5::File) -> bool {
        self.layout() != Layout::Virtual
            && self.dataset.file().is_ok_and(|own| own.id() == file.id())
    }

    /// The list that has its filters, if it has any.
    fn filter_list(&self) -> hid_t {
        self.creation.as_ref().map_or(H5P_DEFAULT, |creation| creation.id())
    }

    /// The number and the name of one of its filters.
    pub(crate) fn filter(&self, index: c_uint) -> Result<(c_int, String)> {
        let mut name = [0_u8; 80];
        // SAFETY: HDF5 checks the index, the name has the stated room, and null skips an answer.
        let id = unsafe {
            let (list, room, name) = (self.filter_list(), name.len() - 1, name.as_mut_ptr().cast());
            let (flags, count, values, config) = (null_mut(), null_mut(), null_mut(), null_mut());
            h5call!(H5Pget_filter2(list, index, flags, count, values, room, name, config))?
        };
        Ok((
            id,
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        ))
    }

    /// An error if HDF5 lacks a filter that the data went through.
    pub(crate) fn check_filters(&self) -> Result<()> {
        for index in 0..self.filters.cast_unsigned() {
            let (id, name) = self.filter(index)?;
            // SAFETY: any number may be asked about.
            let is_available =
                unsafe { h5call!(H5Zfilter_avail(id)) }.is_ok_and(|answer| answer > 0);
            ensure!(
                is_available,
                Format,
                "it needs filter {id} ({name:?}), which this HDF5 lacks: set HDF5_PLUGIN_PATH to \
                 the directory that has its plugin"
            );
        }
        Ok(())
    }

    pub(crate) fn has_filter(&self, id: c_int) -> bool {
        let list = self.filter_list();
        let (flags, count, values, config) = (null_mut(), null_mut(), null_mut(), null_mut());
        // SAFETY: the id is that of a creation list, and null skips an answer.
        self.filters > 0
            && unsafe {
                h5call!(H5Pget_filter_by_id2(list, id, flags, count, values, 0, null_mut(), config))
            }
            .is_ok()
    }

    /// An error if parallel HDF5 cannot write it, or cannot once it `grows`.
    pub(crate) fn check_parallel_write(&self, grows: bool) -> Result<()> {
        let creation = self.creation.as_ref();
        let is_early = creation.is_some_and(|list| list.alloc_time() == AllocTime::Early);
        let is_allocated = || {
            let needed = chunk_count(&self.dataset.shape(), &creation?.chunk()?);
            Some(self.dataset.num_chunks()? >= needed)
        };
        let obstacle = match self.layout() {
            _ if self.contents.schema.allocates() => "it has variable-length values",
            Layout::Contiguous if !self.is_external() => return Ok(()),
            Layout::Chunked if is_early => return Ok(()),
            Layout::Chunked if !grows && is_allocated() == Some(true) => return Ok(()),
            Layout::Chunked => "it allocates each chunk as late as possible",
            _ => "its storage is compact, external or virtual",
        };
        Err(error!(Input, "ranks cannot write this dataset, since {obstacle}: use one process"))
    }

    /// The most rows that a column of rank 1 can have, if there is a limit.
    pub(crate) fn max_len(&self) -> Result<Option<usize>> {
        Ok(self.dataset.space()?.maxdims()[0])
    }

    pub(crate) fn resize(&self, len: usize) -> hdf5::Result<()> {
        self.dataset.resize([&[len], &self.contents.folded[..]].concat())
    }

    /// Reads the rows of `round`, or takes part with none.
    ///
    /// # Safety
    ///
    /// `to` must have room for them.
    pub(crate) unsafe fn read(
        &self,
        round: Option<&Round>,
        to: *mut u8,
        together: Option<&Collective>,
    ) -> Result<()> {
        let (memory, file) = self.spaces(round)?;
        let (dataset, datatype) = (self.dataset.id(), self.contents.schema.memory_type().id());
        // SAFETY: the ids are live, and the memory space has the size that the caller vouches for.
        unsafe {
            // Where storage was never written, HDF5 may leave the buffer as it was.
            if let Some(round) = round.filter(|_| self.start.is_none()) {
                to.write_bytes(0, round.count * self.size());
            }
            h5call!(H5Dread(
                dataset,
                datatype,
                memory.id(),
                file.id(),
                Collective::list(together),
                to.cast()
            ))?;
        }
        Ok(())
    }

    /// Writes the rows of `round`, or takes part with none.
    ///
    /// # Safety
    ///
    /// `from` must point to them.
    pub(crate) unsafe fn write(
        &self,
        round: Option<&Round>,
        from: *const u8,
        together: Option<&Collective>,
    ) -> Result<()> {
        let (memory, file) = self.spaces(round)?;
        let (dataset, datatype) = (self.dataset.id(), self.contents.schema.memory_type().id());
        // SAFETY: the ids are live, and the memory space has the size that the caller vouches for.
        unsafe {
            h5call!(H5Dwrite(
                dataset,
                datatype,
                memory.id(),
                file.id(),
                Collective::list(together),
                from.cast()
            ))
        }?;
        round.and(together).inspect(|together| together.debug_assert_honoured());
        Ok(())
    }

    /// The bytes of the file from the first row of `round` to its last, if they are known.
    pub(crate) fn span_of(&self, round: &Round) -> Option<Range<u64>> {
        let (first, last, shape) =
            (round.tiles.first()?, round.tiles.last()?, &self.contents.shape);
        let end = last.first_row_of_run(shape)? + last.shape.iter().product::<usize>();
        let offset = |row: usize| self.start?.checked_add((row * self.size()) as u64);
        Some(offset(first.first_row_of_run(shape)?)?..offset(end)?)
    }

    /// The dataspaces of a round in memory and in the file.
    fn spaces(&self, round: Option<&Round>) -> Result<(Dataspace, Dataspace)> {
        let (file, folded) = (self.dataset.space()?, &self.contents.folded[..]);
        let Some(round) = round else {
            // SAFETY: the id is that of a dataspace.
            unsafe { h5call!(H5Sselect_none(file.id())) }?;
            return Ok((file.clone(), file));
        };
        // HDF5 maps chunks quickly only between selections of the same shape.
        let shape = match &round.tiles[..] {
            [tile] => [&tile.shape, folded].concat(),
            _ => [&[round.count], folded].concat(),
        };
        if !shape.is_empty() {
            select(&file, &round.tiles, folded)?;
        }
        Ok((simple_space(&shape, false)?, file))
    }
}

/// Selects `tiles`, each with all of the `folded` axes. HDF5 copies the whole selection to add to
/// it, so many tiles are joined half to half.
fn select(space: &Dataspace, tiles: &[Hyperslab], folded: &[usize]) -> Result<()> {
    const FEW_TILES: usize = 16;
    use H5S_seloper_t::{H5S_SELECT_OR, H5S_SELECT_SET};
    if tiles.len() > FEW_TILES {
        let (first, second) = tiles.split_at(tiles.len() / 2);
        let other = space.copy();
        select(space, first, folded)?;
        select(&other, second, folded)?;
        // SAFETY: the ids are those of dataspaces.
        return unsafe { h5call!(H5Smodify_select(space.id(), H5S_SELECT_OR, other.id())) }
            .map(drop);
    }
    let mut operation = H5S_SELECT_SET;
    for tile in tiles {
        let start = sizes(&[&tile.start[..], &vec![0; folded.len()]].concat());
        let count = sizes(&[&tile.shape, folded].concat());
        // SAFETY: both have a number for each axis of the dataspace.
        unsafe {
            let (start, count) = (start.as_ptr(), count.as_ptr());
            h5call!(H5Sselect_hyperslab(space.id(), operation, start, null(), count, null()))?;
        }
        operation = H5S_SELECT_OR;
    }
    Ok(())
}

impl Drop for Column {
    fn drop(&mut self) {
        // Unlike the `hdf5` crate's drop, this leaves no id of a half-freed dataset if it fails.
        // SAFETY: the id is ours and is not used again. If the file has closed it, this fails.
        let _ = unsafe { h5call!(H5Dclose(self.dataset.id())) };
    }
}

fn sizes(lens: &[usize]) -> Vec<u64> {
    lens.iter().map(|&len| len as u64).collect()
}

/// A dataspace of `shape`, which is a scalar one if that is empty.
pub(crate) fn simple_space(shape: &[usize], grows: bool) -> Result<Dataspace> {
    let (dims, unlimited) = (sizes(shape), vec![H5S_UNLIMITED; shape.len()]);
    let most = if grows { unlimited.as_ptr() } else { null() };
    // SAFETY: both have a number for each axis, and the result is a new id.
    Ok(unsafe { hdf5::from_id(h5call!(H5Screate_simple(dims.len() as _, dims.as_ptr(), most))?) }?)
}

/// Rows of rank 1 go straight between the file and our buffer, and no write waits in a cache.
/// Boxes of higher rank need the cache, or HDF5 would move each of their short runs on its own.
fn access_list(chunk: Option<&[usize]>, kept_bytes: usize) -> Result<DatasetAccess> {
    const BOX_CACHE_BYTES: usize = 4 << 20;
    let bytes = if chunk.is_some_and(|chunk| chunk.len() > 1) { BOX_CACHE_BYTES } else { 0 };
    Ok(DatasetAccess::build().chunk_cache(521, bytes.max(kept_bytes), 1.0).finish()?)
}

/// Has `create` make a dataset whose chunks are indexed by an array, as they are from HDF5 1.10 on.
/// The older tree moves entries from node to node as it grows, and a kill in between loses them. The
/// rest of the file keeps the older format, which needs no repair after a kill.
fn with_array_index(parent: &Group, create: impl FnOnce() -> Result<Dataset>) -> Result<Dataset> {
    unsafe extern "C" {
        fn H5Fset_libver_bounds(file: hid_t, low: H5F_libver_t, high: H5F_libver_t) -> c_int;
    }
    let file = parent.file()?;
    // SAFETY: the id is that of an open file.
    let oldest = |low| unsafe { h5call!(H5Fset_libver_bounds(file.id(), low, H5F_LIBVER_LATEST)) };
    oldest(H5F_LIBVER_V110)?;
    let dataset = create();
    oldest(H5F_LIBVER_V18).and(dataset)
}
