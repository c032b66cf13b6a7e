//! The calls of [`File`] that write, append to and update tables.

use std::any::TypeId;

use crate::error::Result;
use crate::h5::file::{Call, File, State};
use crate::h5::table::append::Addition;
use crate::h5::table::storage::Storage;
use crate::h5::table::write::{update, write_new};
use crate::h5::variable;
use crate::layout::{Fields, H5MpiType, Paths};
use crate::records::Records;

impl File {
    /// Writes a new table: the records of all ranks, in rank order. A rank may have none.
    ///
    /// It is an error if `name` is taken. Groups on the way to it are created.
    pub fn write<T: H5MpiType>(&self, name: &str, records: impl AsRef<[T]>) -> Result<()> {
        self.write_with(name, records, &Storage::new())
    }

    /// [`write`](Self::write) as columns, in chunks or compressed.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// let storage = h5mpi::Storage::new().shuffle().deflate(4);
    /// file.write_with("energy", [1.0, 0.5, 0.25], &storage)?;
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn write_with<T: H5MpiType>(
        &self,
        name: &str,
        records: impl AsRef<[T]>,
        storage: &Storage,
    ) -> Result<()> {
        self.write_table(name, Records::of_any(records.as_ref()), storage)
    }

    /// Adds the records of all ranks, in rank order, to the end of a table. If there is none, it
    /// is created, with chunks about as large as this first append, from 4 to 256 KiB.
    ///
    /// If the stored type cannot hold some value exactly, nothing is added. Small appends are
    /// collected in memory, so a full disk may show only in a later call. Rows are safe from a crash
    /// once [`flush`](Self::flush) returns.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("log.h5");
    /// # h5mpi::File::create(&path)?.close()?;
    /// let file = h5mpi::File::open_rw(&path)?;
    /// for step in 0..1000_u32 {
    ///     file.append("residual", [(step, 1.0 / f64::from(step + 1))])?;
    /// }
    /// file.flush()?;
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn append<T: H5MpiType>(&self, name: &str, records: impl AsRef<[T]>) -> Result<()> {
        self.append_records(name, Records::of_any(records.as_ref()), TypeId::of::<T>())
    }

    /// Overwrites the rows from `first_row` on. Each rank passes its own rows, which must not
    /// overlap those of another. Stored members that `T` lacks keep their values.
    ///
    /// If the stored type cannot hold some value exactly, nothing is written.
    pub fn update<T: H5MpiType>(
        &self,
        name: &str,
        first_row: usize,
        records: impl AsRef<[T]>,
    ) -> Result<()> {
        self.update_fields(name, first_row, records, Fields::ALL)
    }

    /// [`update`](Self::update) of some fields only.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let file = h5mpi::File::create(directory.path().join("run.h5"))?;
    /// #[derive(h5mpi::H5MpiType)]
    /// struct Star { id: u32, mass: f64 }
    ///
    /// file.write("stars", [Star { id: 1, mass: 2.0 }, Star { id: 2, mass: 3.0 }])?;
    /// file.update_fields("stars", 1, [Star { id: 0, mass: 2.5 }], h5mpi::fields!(Star: mass))?;
    /// assert_eq!(file.read_field::<u32>("stars", "id")?, [1, 2]);
    /// # file.close()?;
    /// # Ok::<(), h5mpi::Error>(())
    /// ```
    pub fn update_fields<T: H5MpiType>(
        &self,
        name: &str,
        first_row: usize,
        records: impl AsRef<[T]>,
        fields: Fields<T>,
    ) -> Result<()> {
        const { T::LAYOUT.assert_fixed_size("`update` overwrites each row where it is") };
        self.update_table(name, first_row, Records::of(records.as_ref()), fields.paths())
    }

    fn write_table(&self, name: &str, records: Records, storage: &Storage) -> Result<()> {
        let layout = records.element().layout();
        let call = Call::new("write", name).of(layout).leaving_rows_alone();
        self.call(call.with(&storage.line()), |handle| {
            match layout.has_fixed_size() && !storage.variable_length {
                true => write_new(handle, name, records, storage),
                false => variable::write_new(handle, name, records, layout, storage),
            }
        })
    }

    fn append_records(&self, name: &str, records: Records, type_id: TypeId) -> Result<()> {
        let layout = records.element().layout();
        let addition = Addition { records, type_id, may_be_renamed: self.is_exposed.get() };
        self.enter(Call::new("append to", name).of(layout), |State { handle, appends, .. }| {
            handle.check_writable()?;
            if layout.has_fixed_size() && appends.add(handle, name, addition)? {
                return Ok(());
            }
            appends.finish(handle)?;
            variable::append(handle, name, records, layout)
        })
    }

    fn update_table(
        &self,
        name: &str,
        first_row: usize,
        records: Records,
        fields: Paths,
    ) -> Result<()> {
        let chosen = format!("the fields {fields:?}");
        let call = Call::new("update", name).of(records.element().layout()).with(&chosen);
        self.call(call, |handle| update(handle, name, first_row, records, fields))
    }
}
