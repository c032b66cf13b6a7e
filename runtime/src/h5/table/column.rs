//! One dataset: a whole table of rows, or one column of a table. Nothing here agrees on errors.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;

use hdf5::dataset::{AllocTime, DatasetAccess, DatasetCreate, Layout};
use hdf5::{Dataspace, Datatype, Extent, Extents, Group};

use super::contents::Contents;
use super::storage::{Storage, chunk_count};
use crate::convert::Format;
use crate::error::{Result, ensure, error};
use crate::h5::filters::{self, FilteredDataset};
use crate::h5::sys::call::constant_list;
use crate::h5::sys::collective::Collective;
use crate::h5::sys::dataset::{Filter, OpenDataset, filters, select};
use crate::h5::types::schema::FileValues;
use crate::records::{Loaded, Records, RecordsMut};
use crate::staging::Round;

pub(crate) struct Column {
    pub(crate) dataset: OpenDataset,
    /// Its name within the table's group, such as `spin/z`. It is empty if it is the table.
    pub(crate) path: String,
    /// None if it lies in one piece from `start`: HDF5 takes long to make the list.
    pub(crate) creation: Option<DatasetCreate>,
    pub(crate) contents: Contents,
    pub(crate) filters: Vec<Filter>,
    /// Present if h5mpi runs the filters itself.
    pub(super) filtered: Option<FilteredDataset>,
    /// Where it starts in the file, if it is allocated in one piece.
    pub(crate) start: Option<u64>,
    /// Along all axes of the dataset.
    chunk: Option<Vec<usize>>,
}

impl Column {
    /// Creates a dataset with the table's `shape` and then the `trailing` axes of one value, which
    /// every chunk has whole.
    pub(crate) fn create(
        parent: &Group,
        name: &str,
        datatype: &Datatype,
        (shape, trailing, chunk): (&[usize], &[usize], Option<&[usize]>),
        storage: &Storage,
    ) -> Result<Self> {
        let grows = chunk.is_some() && storage.grows(shape);
        let space = simple_space(&[shape, trailing].concat(), grows)?;
        let whole_chunk = chunk.map(|chunk| [chunk, trailing].concat());
        let creation = storage.creation_list(whole_chunk.as_deref(), grows)?;
        let access = access_list(cache_bytes(chunk.is_some() && shape.len() > 1))?;
        let dataset = OpenDataset::create(parent, name, datatype, &space, &creation, &access)?;
        let mut column = Self::new(dataset, None)?;
        column.contents.keep_axes(shape.len());
        Ok(column)
    }

    /// With `keep_chunk`, the last chunk that was decompressed stays in memory.
    pub(crate) fn open(
        parent: &Group,
        name: &str,
        wanted: Option<&Format>,
        keep_chunk: bool,
    ) -> Result<Self> {
        let open =
            |bytes| Self::new(OpenDataset::open(parent, name, &access_list(bytes)?)?, wanted);
        let mut column = open(0)?;
        let Some(chunk) = &column.chunk else { return Ok(column) };
        let Contents { schema, shape, trailing, .. } = &column.contents;
        let bytes =
            chunk.iter().fold(schema.format().size, |bytes, &len| bytes.saturating_mul(len));
        let kept = if keep_chunk && !column.filters.is_empty() { bytes } else { 0 };
        let cache_bytes = cache_bytes(shape.len() > 1 || !chunk.ends_with(trailing)).max(kept);
        match &mut column.filtered {
            Some(filtered) if keep_chunk => filtered.cache_bytes = cache_bytes,
            _ if cache_bytes == 0 => {}
            _ => {
                // HDF5 sizes the chunk cache only when it opens a dataset that nothing else holds.
                drop(column);
                return open(cache_bytes);
            }
        }
        Ok(column)
    }

    fn new(dataset: OpenDataset, wanted: Option<&Format>) -> Result<Self> {
        let contents = Contents::of(&dataset, wanted)?;
        // Behind a user block, HDF5 1.10 gives an offset even if there is no storage.
        let start = dataset.offset().filter(|_| dataset.storage_size() > 0);
        let creation = start.is_none().then(|| dataset.dcpl()).transpose()?;
        let chunk = creation.as_ref().and_then(DatasetCreate::chunk);
        let ndim = contents.shape.len() + contents.trailing.len();
        ensure!(
            chunk.as_ref().is_none_or(|chunk| chunk.len() == ndim && !chunk.contains(&0)),
            Format,
            "the dataset is damaged: its chunks do not suit its shape"
        );
        let filters = creation.as_ref().map(filters).transpose()?.unwrap_or_default();
        let filtered = (creation.as_ref().filter(|_| !contents.schema.allocates()))
            .and_then(|creation| FilteredDataset::new(&dataset, creation, &filters));
        Ok(Self {
            dataset,
            path: String::new(),
            creation,
            contents,
            filters,
            filtered,
            start,
            chunk,
        })
    }

    /// The shape of a chunk along the table's axes.
    pub(crate) fn chunk(&self) -> Option<&[usize]> {
        Some(&self.chunk.as_ref()?[..self.contents.shape.len()])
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

    /// An error if a filter that the data went through is missing, or can only read when it `writes`.
    pub(crate) fn check_filters(&self, writes: bool) -> Result<()> {
        if !self.filters.is_empty() || self.layout() == Layout::Virtual {
            filters::register();
        }
        for Filter { id, name, .. } in &self.filters {
            let info = hdf5::filters::Filter::get_info(*id);
            ensure!(
                info.is_available && (info.encode_enabled || !writes),
                Format,
                "it needs filter {id} ({name:?}), which this HDF5 {}: set HDF5_PLUGIN_PATH to the \
                 directory that has its plugin",
                if info.is_available { "can only read" } else { "lacks" }
            );
        }
        Ok(())
    }

    pub(crate) fn has_filter(&self, id: c_int) -> bool {
        self.filters.iter().any(|filter| filter.id == id)
    }

    /// An error if parallel HDF5 cannot write it, or cannot once it `grows`.
    pub(crate) fn check_parallel_write(&self, grows: bool) -> Result<()> {
        let is_early =
            (self.creation.as_ref()).is_some_and(|list| list.alloc_time() == AllocTime::Early);
        let is_allocated = || {
            let needed = chunk_count(&self.dataset.shape(), self.chunk.as_ref()?);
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

    /// Reads the values of `round`, or takes part in a collective call with none.
    pub(crate) fn read<'a>(
        &'a self,
        round: Option<&Round>,
        room: RecordsMut<'a>,
        collective: Option<&Collective>,
    ) -> Result<Loaded<'a>> {
        self.contents.schema.read(self.values(round, collective)?, self.start.is_some(), room)
    }

    /// Writes the values of `round`, or takes part in a collective call with none.
    pub(crate) fn write(
        &self,
        round: Option<&Round>,
        values: Records,
        collective: Option<&Collective>,
    ) -> Result<()> {
        self.contents.schema.write(self.values(round, collective)?, values)?;
        round.and(collective).inspect(|list| list.debug_assert_honoured());
        Ok(())
    }

    /// The bytes of the file from the first row of `round` to its last, if they are known.
    pub(crate) fn span_of(&self, round: &Round) -> Option<Range<u64>> {
        let (first, last) = (round.tiles.first()?, round.tiles.last()?);
        let Contents { shape, format, .. } = &self.contents;
        let end = last.first_row_of_run(shape)? + last.shape.iter().product::<usize>();
        let offset = |row: usize| self.start?.checked_add((row * format.size) as u64);
        Some(offset(first.first_row_of_run(shape)?)?..offset(end)?)
    }

    fn values<'a>(
        &'a self,
        round: Option<&Round>,
        collective: Option<&'a Collective>,
    ) -> Result<FileValues<'a>> {
        let (file, trailing) = (self.dataset.space()?, &self.contents.trailing[..]);
        let (tiles, count) = round.map_or((&[][..], 0), |round| (&round.tiles, round.count));
        select(&file, tiles, trailing)?;
        let memory = match tiles {
            [] => file.clone(),
            // HDF5 maps chunks quickly only between selections of the same shape.
            [tile] => simple_space(&[&tile.shape, trailing].concat(), false)?,
            _ => simple_space(&[&[count], trailing].concat(), false)?,
        };
        Ok(FileValues::Dataset { dataset: &self.dataset, memory, file, collective })
    }
}

/// A dataspace of `shape`, which is a scalar one if that is empty. Only the first axis `grows`.
fn simple_space(shape: &[usize], grows: bool) -> Result<Dataspace> {
    let extent =
        |(axis, &len)| if grows && axis == 0 { Extent::resizable(len) } else { Extent::fixed(len) };
    Ok(Dataspace::try_new(match shape {
        [] => Extents::Scalar,
        _ => Extents::simple(Vec::from_iter(shape.iter().enumerate().map(extent))),
    })?)
}

/// Whole rows go straight between the file and our buffer, and no write waits in a cache. Chunks
/// that are boxes need the cache, or HDF5 would move each of their short runs on its own.
fn cache_bytes(is_box: bool) -> usize {
    if is_box { 4 << 20 } else { 0 }
}

fn access_list(cache_bytes: usize) -> Result<DatasetAccess> {
    static UNCACHED: OnceLock<DatasetAccess> = OnceLock::new();
    let make = || DatasetAccess::build().chunk_cache(521, cache_bytes, 1.0).finish();
    if cache_bytes == 0 { constant_list(&UNCACHED, make) } else { Ok(make()?) }
}
