//! New tables, and changes to rows that exist.

use std::marker::PhantomData;

use super::names::create_whole;
use super::selection::Selection;
use super::storage::Storage;
use crate::convert::{Format, Plan};
use crate::error::Result;
use crate::h5::file::{Call, File};
use crate::h5::handle::Handle;
use crate::h5::table::Table;
use crate::layout::{Fields, H5MpiType, Layout, Paths};

/// A slice of records with its type forgotten, so that the work is compiled once.
#[derive(Clone, Copy)]
pub(crate) struct AnyRecords<'a> {
    pub(crate) layout: &'static Layout,
    pub(crate) first: *const u8,
    pub(crate) count: usize,
    borrow: PhantomData<&'a ()>,
}

impl<'a> AnyRecords<'a> {
    pub(crate) fn of<T: H5MpiType>(records: &'a [T]) -> Self {
        let (first, count) = (records.as_ptr().cast(), records.len());
        Self { layout: T::LAYOUT, first, count, borrow: PhantomData }
    }

    /// Finds the first value that the stored type cannot hold.
    ///
    /// # Safety
    ///
    /// `plan` must start from the memory format of these records.
    pub(crate) unsafe fn validate(self, plan: &Plan, first_row: usize) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { plan.validate(self.first, self.layout.size(), self.count, first_row) }
    }
}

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
        self.write_table(name, AnyRecords::of(records.as_ref()), storage)
    }

    fn write_table(&self, name: &str, records: AnyRecords, storage: &Storage) -> Result<()> {
        self.call(Call::new("write", name).of(records.layout).with(&storage.line()), |handle| {
            write_new(handle, name, records, storage)
        })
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
        self.update_table(name, first_row, AnyRecords::of(records.as_ref()), fields.paths())
    }

    fn update_table(
        &self,
        name: &str,
        first_row: usize,
        records: AnyRecords,
        paths: Paths,
    ) -> Result<()> {
        let ours = Format::memory(records.layout).selected(paths);
        let chosen = format!("the fields {paths:?}");
        self.call(Call::new("update", name).of(records.layout).with(&chosen), |handle| {
            handle.check_writable()?;
            let rows = first_row..first_row.saturating_add(records.count);
            let prepare = || {
                let table = Table::open(handle, name, Some(&ours))?;
                table.check_writable(handle, false)?;
                table.check_rows(&rows)?;
                let (plan, keep_rest) = match Plan::write(&ours, table.format()) {
                    Ok(plan) => (plan, false),
                    Err(_) => (Plan::update(&ours, table.format())?, true),
                };
                // SAFETY: the plan starts from some fields of the records.
                unsafe { records.validate(&plan, first_row) }?;
                Ok((table, plan, keep_rest))
            };
            let (table, plan, keep_rest) = handle.ranks().all_ok(prepare())?;
            handle.ranks().check_apart(&rows)?;
            let rows = Selection::rows(table.shape(), rows);
            // SAFETY: the plan leads from the records to the table, and each has a row.
            unsafe { table.write_records(handle, &rows, &plan, records.first, keep_rest) }
                .map_err(|error| handle.fail(error))?;
            // HDF5 may have moved filtered chunks, and reused the room that the index on disk names.
            if table.is_filtered() && !handle.is_disposable() { handle.flush() } else { Ok(()) }
        })
    }
}

pub(crate) fn write_new(
    handle: &Handle,
    name: &str,
    records: AnyRecords,
    storage: &Storage,
) -> Result<()> {
    let stored = Format::stored(records.layout);
    let plan = Plan::write(&Format::memory(records.layout), &stored)?;
    let (rows, total) = handle.ranks().share(records.count)?;
    create_whole(handle, name, |group, name| {
        let table = Table::create(handle, group, name, &stored, &[total], storage)?;
        // SAFETY: the plan leads from the records to the table, and each has a row.
        unsafe {
            table.write_records(handle, &Selection::ranges([rows]), &plan, records.first, false)
        }
    })
}
