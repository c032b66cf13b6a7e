//! The calls of [`File`] that read tables.

use std::any::TypeId;
use std::marker::PhantomData;
use std::ops::Range;

use crate::comm::group::ProcessGroup;
use crate::error::{Result, ensure};
use crate::h5::file::{Call, File};
use crate::h5::reader::{Reader, ReaderKey};
use crate::h5::variable::Outline;
use crate::layout::{H5MpiType, Layout};
use crate::records::{Destination, RecordsMut, fill_vec, new_vec};

/// Which rows a rank reads.
enum Rows {
    EvenShare,
    /// An even share of the first axis, of a table with so many axes if that is given.
    #[cfg(feature = "ndarray")]
    Slab(Option<usize>),
    /// So many, after those of the lower ranks. Together they must be all.
    Next(usize),
    Range(Range<usize>),
}

impl File {
    /// Reads a table, whether it is stored as rows or as columns. On a parallel file each rank gets
    /// an even share, in rank order.
    ///
    /// Members are matched to fields by name, and each value is converted exactly or refused. A
    /// dataset of any shape is read as flat rows, in row-major order. If `T` is an array, it may take
    /// the last axes: a dataset of `f64` with the shape `[n, 3]` reads as `n` of `[f64; 3]`.
    pub fn read<T: H5MpiType>(&self, name: &str) -> Result<Vec<T>> {
        Ok(self.read_new(name, None, Rows::EvenShare)?.0)
    }

    /// [`read`](Self::read) into `records`, whose skipped fields stay as they are. The slices of
    /// all ranks, laid end to end, must have as many records as the table has rows.
    ///
    /// After an error each field holds a valid value: its old one or the one from the file, or
    /// any if the file itself could not be read.
    pub fn read_into<T: H5MpiType>(&self, name: &str, records: &mut [T]) -> Result<()> {
        self.read_slice(name, Rows::Next(records.len()), records)
    }

    /// [`read`](Self::read) of a range of rows. Each rank passes its own.
    pub fn read_rows<T: H5MpiType>(&self, name: &str, rows: Range<usize>) -> Result<Vec<T>> {
        Ok(self.read_new(name, None, Rows::Range(rows))?.0)
    }

    /// [`read_into`](Self::read_into) of the rows from `first_row` on. Each rank passes its own.
    pub fn read_rows_into<T: H5MpiType>(
        &self,
        name: &str,
        first_row: usize,
        records: &mut [T],
    ) -> Result<()> {
        self.read_slice(
            name,
            Rows::Range(first_row..first_row.saturating_add(records.len())),
            records,
        )
    }

    /// [`read`](Self::read) of the one member that is stored as `member`, such as `mass`, or
    /// `spin.z` for one that is nested.
    pub fn read_field<T: H5MpiType>(&self, name: &str, member: &str) -> Result<Vec<T>> {
        Ok(self.read_new(name, Some(member), Rows::EvenShare)?.0)
    }

    /// [`read`](Self::read) with the stored shape. On a parallel file each rank gets an even share
    /// of the first axis, or all of a scalar.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// # file.hdf5().new_dataset::<f32>().shape([4, 6]).create("image")?;
    /// let image: ndarray::Array2<f64> = file.read_array("image")?;
    /// assert_eq!(image.dim(), (4, 6));
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    #[cfg(feature = "ndarray")]
    pub fn read_array<T: H5MpiType, D: ndarray::Dimension>(
        &self,
        name: &str,
    ) -> Result<ndarray::Array<T, D>> {
        let (records, shape) = self.read_new(name, None, Rows::Slab(D::NDIM))?;
        let array = ndarray::ArrayD::from_shape_vec(shape, records);
        Ok(array.and_then(|array| array.into_dimensionality()).expect("a shape that was checked"))
    }

    /// Reads a table of any size, at most `rows` rows at a time on each rank.
    ///
    /// Each rank goes through its even share. All ranks get the same number of batches, so the last
    /// may be empty, and each step is collective. After an error there are no more.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// # file.write("mass", [0.5; 100])?;
    /// let mut sum = 0.0;
    /// for batch in file.read_batches::<f64>("mass", 1 << 20)? {
    ///     sum += batch?.iter().sum::<f64>();
    /// }
    /// # assert_eq!(sum, 50.0);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn read_batches<T: H5MpiType>(&self, name: &str, rows: usize) -> Result<Batches<'_, T>> {
        self.call(
            Call::new("read", name).of(T::LAYOUT).with(&format!("batches of {rows} rows")),
            |handle| {
                ensure!(rows > 0, Input, "a batch needs at least one row");
                let reader = handle.read_metadata(|| Reader::open(handle, name, T::LAYOUT, None));
                let reader = handle.ranks().all_ok(reader)?;
                let (len, ranks) = (reader.len(), handle.ranks());
                let (rest, left) =
                    (ranks.even_share(len), len.div_ceil(ranks.size()).div_ceil(rows));
                Ok(Batches {
                    file: self,
                    name: name.into(),
                    reader,
                    rest,
                    rows,
                    left,
                    record: PhantomData,
                })
            },
        )
    }

    /// The shape of a table: `[rows]` for one that h5mpi wrote from a slice, and `[]` for a scalar.
    /// A table of arrays has their axes too, so that of `[f64; 3]` is `[rows, 3]`.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        self.call(Call::new("find the shape of", name), |handle| {
            let table = handle.read_metadata(|| Outline::open(handle, name));
            Ok(handle.ranks().all_ok(table)?.shape())
        })
    }

    fn read_new<T: H5MpiType>(
        &self,
        name: &str,
        member: Option<&str>,
        rows: Rows,
    ) -> Result<(Vec<T>, Vec<usize>)> {
        let record = (T::LAYOUT, TypeId::of::<T>());
        fill_vec(Vec::new(), |records| self.read_table(name, record, member, rows, records))
    }

    fn read_slice<T: H5MpiType>(&self, name: &str, rows: Rows, records: &mut [T]) -> Result<()> {
        let record = (T::LAYOUT, TypeId::of::<T>());
        self.read_table(name, record, None, rows, &mut RecordsMut::of_any(records)).map(drop)
    }

    /// Gives the shape of what this rank has read.
    fn read_table(
        &self,
        name: &str,
        (layout, record): (&'static Layout, TypeId),
        member: Option<&str>,
        rows: Rows,
        to: &mut dyn Destination,
    ) -> Result<Vec<usize>> {
        let detail = format!("{}\nthe member {member:?}", rows.manner());
        let call = Call::new("read", name).of(layout).with(&detail);
        self.call_with_readers(call, |handle, readers| {
            let ranks = handle.ranks();
            let share = if let Rows::Next(count) = rows { ranks.share(count)? } else { (0..0, 0) };
            let key = ReaderKey { name: name.into(), member: member.map(String::from), record };
            let read = || {
                let kept = readers.take(&key);
                let is_constant = kept.is_some();
                let open = || Reader::open(handle, name, layout, member);
                let reader = handle.read_metadata(|| kept.map_or_else(open, Ok))?;
                // The next range may start in the chunk that this one ends in.
                let is_wanted = !reader.is_chunked() || matches!(rows, Rows::Range(_));
                let (rows, shape) = rows.resolve(ranks, &reader, share)?;
                reader.read(rows, to)?;
                if is_wanted && (is_constant || reader.is_constant(handle)) {
                    readers.keep(key, reader);
                }
                Ok(shape)
            };
            ranks.all_ok(read())
        })
    }
}

impl Rows {
    /// What the ranks must have in common.
    fn manner(&self) -> String {
        match self {
            Self::EvenShare => "an even share".into(),
            #[cfg(feature = "ndarray")]
            Self::Slab(ndim) => format!("an array of {ndim:?} axes"),
            Self::Next(_) => "a slice to fill".into(),
            Self::Range(_) => "a range of rows".into(),
        }
    }

    /// The rows, which are not checked yet, and their shape. For `Next`, `share` has the rows and
    /// the number that all ranks ask for.
    fn resolve(
        self,
        ranks: &ProcessGroup,
        table: &Reader,
        share: (Range<usize>, usize),
    ) -> Result<(Range<usize>, Vec<usize>)> {
        let len = table.len();
        let rows = match self {
            Self::EvenShare => ranks.even_share(len),
            #[cfg(feature = "ndarray")]
            Self::Slab(ndim) => {
                let mut shape = table.shape().to_vec();
                if let Some(ndim) = ndim.filter(|&ndim| ndim != shape.len()) {
                    return Err(crate::error::error!(
                        Input,
                        "its shape {shape:?} does not have {ndim} axes"
                    ));
                }
                let Some((first, inner)) = shape.split_first_mut() else {
                    return Ok((0..1, shape));
                };
                let (planes, plane) = (ranks.even_share(*first), inner.iter().product::<usize>());
                *first = planes.len();
                return Ok((planes.start * plane..planes.end * plane, shape));
            }
            Self::Next(_) => {
                let (rows, total) = share;
                ensure!(total == len, Input, "it has {len} rows, but there is room for {total}");
                rows
            }
            Self::Range(rows) => rows,
        };
        Ok((rows.clone(), vec![rows.len()]))
    }
}

/// The rows of a table, a batch at a time, from [`File::read_batches`].
#[must_use]
pub struct Batches<'a, T> {
    file: &'a File,
    name: String,
    reader: Reader,
    rest: Range<usize>,
    rows: usize,
    left: usize,
    record: PhantomData<fn() -> T>,
}

impl<T: H5MpiType> Iterator for Batches<'_, T> {
    type Item = Result<Vec<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let rows = self.rest.start..self.rest.start + self.rows.min(self.rest.len());
        self.rest.start = rows.end;
        let batch = new_vec(|records| {
            let call = Call::new("read a batch of", &self.name);
            self.file.call(call, |handle| handle.ranks().all_ok(self.reader.read(rows, records)))
        });
        if batch.is_err() {
            self.left = 0;
        }
        Some(batch)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left.min(1), Some(self.left))
    }
}

impl<T> std::fmt::Debug for Batches<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut batches = f.debug_struct("Batches");
        batches.field("name", &self.name).field("rest", &self.rest).finish_non_exhaustive()
    }
}
