//! How a new table is stored.

use std::fmt;
use std::sync::OnceLock;

use hdf5::dataset::{AllocTime, ChunkOpts, DatasetCreate, FillTime};

use crate::error::{Result, ensure};
use crate::h5::filters;
use crate::h5::sys::call::constant_list;

/// Bounds on a default chunk: small enough to rewrite or skip, and few enough to index.
const DEFAULT_CHUNK_BYTES: (usize, usize) = (256 << 10, 4 << 20);
/// Past the least size, a default chunk is this fraction of the table.
const DEFAULT_CHUNKS: usize = 256;
/// A bound on the default chunks of all columns together, which are written at once.
const DEFAULT_CHUNK_SET_BYTES: usize = 8 << 20;
/// The least chunk of a table that `append` begins. Even a table of one row takes a whole chunk.
const MIN_LOG_CHUNK_BYTES: usize = 4 << 10;
const MAX_CHUNK_BYTES: usize = 1 << 30;

/// How [`File::write_with`](crate::File::write_with) stores a table. The default is one contiguous
/// dataset of compound rows.
///
/// A table with a chunk size or a filter is chunked, and every chunked table can be appended to.
///
/// ```
/// use h5mpi::Storage;
///
/// let archive = Storage::new().columns().shuffle().deflate(4).checksum();
/// let log = Storage::new().appendable();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Storage {
    pub(crate) columns: bool,
    /// The length along each axis.
    pub(crate) chunk: Option<Vec<usize>>,
    pub(crate) variable_length: bool,
    appendable: bool,
    /// Whether the first of several axes is time.
    pub(crate) is_series: bool,
    shuffle: bool,
    pub(crate) codec: Option<Compression>,
    checksum: bool,
}

/// Each has its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Deflate(u8),
    Zstd(u8),
}

impl Storage {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// A group with one dataset for each field, so that reading a few fields touches no others.
    pub fn columns(self) -> Self {
        Self { columns: true, ..self }
    }

    /// Stores each `String` and `Vec` as HDF5's own variable-length type, for readers that expect
    /// one, and not as columns with offsets. Only one process can write such a table.
    pub fn variable_length(self) -> Self {
        Self { variable_length: true, ..self }
    }

    /// Chunks of the default size, so that [`append`](crate::File::append) can add rows.
    pub fn appendable(self) -> Self {
        Self { appendable: true, ..self }
    }

    /// Chunks of so many rows.
    pub fn chunk(self, rows: usize) -> Self {
        self.chunk_shape([rows])
    }

    /// Chunks of so many cells along each axis of a grid.
    pub fn chunk_shape(self, shape: impl AsRef<[usize]>) -> Self {
        Self { chunk: Some(shape.as_ref().to_vec()), ..self }
    }

    /// Groups the bytes of each chunk by their place in the row, which helps compression.
    pub fn shuffle(self) -> Self {
        Self { shuffle: true, ..self }
    }

    /// Compresses each chunk as gzip does, at a level from 1 (fast) to 9 (small). Any HDF5 reads it.
    ///
    /// Use it with [`shuffle`](Self::shuffle), which makes numbers smaller and much quicker to write.
    pub fn deflate(self, level: u8) -> Self {
        Self { codec: Some(Compression::Deflate(level)), ..self }
    }

    /// Compresses each chunk with Zstandard instead of deflate, at a level from 1 (fast) to 22 (small).
    ///
    /// This is HDF5's registered filter 32015. h5py reads it once `hdf5plugin` is imported.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("run.h5");
    /// let file = h5mpi::File::create(&path)?;
    /// file.write_with("density", [1.5; 1000], &h5mpi::Storage::new().shuffle().zstd(1))?;
    /// assert_eq!(file.read::<f64>("density")?, [1.5; 1000]);
    /// file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn zstd(self, level: u8) -> Self {
        Self { codec: Some(Compression::Zstd(level)), ..self }
    }

    /// Gives each chunk a Fletcher-32 checksum, so that a read notices damage.
    pub fn checksum(self) -> Self {
        Self { checksum: true, ..self }
    }

    /// For a table that begins with an append of so many `rows`, which the later ones likely match.
    pub(crate) fn for_log(rows: usize, row_size: usize) -> Self {
        let bytes = rows.saturating_mul(row_size).clamp(MIN_LOG_CHUNK_BYTES, DEFAULT_CHUNK_BYTES.0);
        Self::new().chunk(1 << (bytes / row_size).max(1).ilog2())
    }

    /// For one array of `len` items of `size` bytes, among those of a table of `rows` variable-size
    /// records. A chunk of a chosen length has about the items of so many records.
    pub(crate) fn for_array(&self, rows: usize, len: usize, size: usize) -> Self {
        let scaled = |&chunk: &usize| {
            let items = chunk.saturating_mul(len.saturating_sub(1).div_ceil(rows.max(1)).max(1));
            items.min(chunk.max(DEFAULT_CHUNK_BYTES.1 / size))
        };
        let chunk = self.chunk.as_ref().map(|chunk| chunk.iter().map(scaled).collect());
        Self { chunk, ..self.clone().columns() }
    }

    /// Whether the first axis of a chunked table of this shape has no limit.
    pub(crate) fn grows(&self, shape: &[usize]) -> bool {
        shape.len() == 1 || self.is_series
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.shuffle || self.codec.is_some() || self.checksum
    }

    /// The shape of the chunks, if any, for rows of `row_size` bytes whose widest column has
    /// `column_size`. The size of the whole table must not overflow.
    pub(crate) fn chunks_for(
        &self,
        shape: &[usize],
        row_size: usize,
        column_size: usize,
    ) -> Result<Option<Vec<usize>>> {
        match self.codec {
            Some(Compression::Deflate(level)) => {
                ensure!((1..=9).contains(&level), Input, "the deflate level {level} is not 1 to 9");
                ensure!(
                    hdf5::filters::deflate_available(),
                    Hdf5,
                    "this HDF5 was built without zlib"
                );
            }
            Some(Compression::Zstd(level)) => {
                ensure!((1..=22).contains(&level), Input, "the zstd level {level} is not 1 to 22");
                filters::register();
            }
            None => {}
        }
        let grows = self.grows(shape);
        let mut chunk = match &self.chunk {
            Some(chunk) => chunk.clone(),
            None if self.appendable || self.is_filtered() => {
                default_chunk(shape, row_size, column_size, self.codec)
            }
            None => return Ok(None),
        };
        ensure!(
            chunk.len() == shape.len() && !chunk.contains(&0),
            Input,
            "a chunk of shape {chunk:?} does not suit data of shape {shape:?}"
        );
        if !grows {
            if shape.is_empty() || shape.contains(&0) {
                return Ok(None);
            }
            chunk.iter_mut().zip(shape).for_each(|(len, &whole)| *len = whole.min(*len));
        }
        let bytes = chunk.iter().fold(column_size, |bytes, &len| bytes.saturating_mul(len));
        ensure!(
            bytes <= MAX_CHUNK_BYTES,
            Limit,
            "a chunk of shape {chunk:?} has {bytes} bytes, but the limit is {MAX_CHUNK_BYTES}"
        );
        Ok(Some(chunk))
    }

    pub(crate) fn creation_list(
        &self,
        chunk: Option<&[usize]>,
        grows: bool,
    ) -> Result<DatasetCreate> {
        static CONTIGUOUS: OnceLock<DatasetCreate> = OnceLock::new();
        let mut list = DatasetCreate::build();
        // Ranks can write only storage that is allocated, also in a table that one process began.
        list.obj_track_times(false).fill_time(FillTime::Never).alloc_time(Some(AllocTime::Early));
        if self.variable_length {
            // HDF5 frees the old value that a write replaces, so it must know that there is none.
            list.fill_time(FillTime::IfSet);
        } else if chunk.is_none() {
            return constant_list(&CONTIGUOUS, || list.finish());
        }
        if let Some(chunk) = chunk {
            list.chunk(chunk.to_vec());
            if grows {
                // Setting any options selects the chunk index of HDF5 1.10. Unlike the older B-tree,
                // it keeps its entries in place as it grows, which a reader beside the writer needs.
                list.chunk_opts(ChunkOpts::empty());
            }
            if self.shuffle {
                list.shuffle();
            }
            match self.codec {
                Some(Compression::Deflate(level)) => list.deflate(level),
                Some(Compression::Zstd(level)) => list.add_filter(filters::ZSTD, &[level.into()]),
                None => &mut list,
            };
            if self.checksum {
                list.fletcher32();
            }
        }
        Ok(list.finish()?)
    }

    /// One line, for the ranks to compare.
    pub(crate) fn line(&self) -> impl fmt::Display {
        format!("{self:?}")
    }
}

/// How many chunks it takes to cover `shape`.
pub(crate) fn chunk_count(shape: &[usize], chunk: &[usize]) -> usize {
    shape.iter().zip(chunk).map(|(len, chunk)| len.div_ceil(*chunk)).product()
}

fn default_chunk(
    shape: &[usize],
    row_size: usize,
    column_size: usize,
    codec: Option<Compression>,
) -> Vec<usize> {
    let (total, (mut least, most)) =
        (shape.iter().product::<usize>() * column_size, DEFAULT_CHUNK_BYTES);
    if let Some(Compression::Deflate(_)) = codec {
        // Deflate builds several Huffman codes for each chunk, which takes long beside a short one.
        least = (total / 16).clamp(least, 4 * least);
    }
    let bytes = (total / DEFAULT_CHUNKS).clamp(least, most);
    let rows = (bytes / column_size).min(DEFAULT_CHUNK_SET_BYTES / row_size).max(1);
    if shape.len() == 1 {
        return vec![1 << rows.ilog2()];
    }
    let mut chunk: Vec<_> = shape.iter().map(|&len| len.max(1)).collect();
    while chunk.iter().product::<usize>() > rows {
        // Of equal axes the first is cut, so that runs along the last stay long.
        if let Some(longest) = chunk.iter_mut().rev().max() {
            *longest = longest.div_ceil(2);
        }
    }
    chunk
}
