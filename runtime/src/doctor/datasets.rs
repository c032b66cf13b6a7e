//! Parallel HDF5. What it writes is read by each rank alone, without MPI, and the reverse.

use std::mem::ManuallyDrop;
use std::ops::Range;

use hdf5::Dataspace;
use hdf5::dataset::{DatasetTransfer, FillTime, MpioActualTransferMode};
use hdf5_sys::h5d::{H5Dread, H5Dwrite};
use mpi::raw::FromRaw;
use mpi::topology::SimpleCommunicator;

use super::exam::{Exam, Record, Spread, all_same, same};
use crate::error::{Error, Result, ensure};
use crate::h5::file::Call;
use crate::h5::sys::call::h5call;
use crate::{File, Storage};

/// The rows of the array whose columns the ranks divide.
const HEIGHT: usize = 101;

enum Mode {
    Create,
    Open,
}

/// A table for each spread, each written in one call.
pub(super) fn tables(exam: &Exam, storage: &Storage, spreads: &[Spread]) -> Result<()> {
    const CALL: &str = "collective H5Dwrite";
    let totals = with_file(exam, Mode::Create, CALL, |file| {
        let write = |(name, &spread): (usize, _)| {
            let share = exam.share(spread)?;
            file.write_with(&name.to_string(), Record::outgoing(share.rows), storage)?;
            Ok(share.total)
        };
        spreads.iter().enumerate().map(write).collect::<Result<Vec<_>>>()
    })?;
    (0..).zip(totals).try_for_each(|(name, total)| verify(exam, CALL, &name.to_string(), total))
}

/// One table that grows, each time from within a chunk.
pub(super) fn extended(exam: &Exam, storage: &Storage) -> Result<()> {
    const CALL: &str = "H5Dset_extent and collective H5Dwrite";
    let total = with_file(exam, Mode::Create, CALL, |file| {
        let first = exam.share(Spread::Uneven)?;
        file.write_with("table", Record::outgoing(first.rows), storage)?;
        let mut total = first.total;
        for spread in [Spread::OddRanks, Spread::EvenRanks] {
            let share = exam.share(spread)?;
            file.append("table", Record::outgoing(share.rows.map(|row| total + row)))?;
            // Otherwise the appends would be joined.
            file.flush()?;
            total += share.total;
        }
        Ok(total)
    })?;
    verify(exam, CALL, "table", total)
}

/// Each rank writes a few columns of an array of fixed shape.
pub(super) fn write_columns(exam: &Exam, chunk: Option<[usize; 2]>) -> Result<()> {
    const CALL: &str = "collective H5Dwrite of a few columns from each rank";
    let (columns, width) = columns(exam)?;
    let values = cells(0..HEIGHT, columns.clone(), width);
    with_file(exam, Mode::Create, CALL, |file| {
        file.call(Call::new("write", "array"), |handle| {
            let builder = handle.raw().new_dataset::<u64>().fill_time(FillTime::Never);
            let builder = builder.shape([HEIGHT, width]);
            let builder = chunk.into_iter().fold(builder, |builder, chunk| builder.chunk(chunk));
            let array = handle.changed(builder.create("array").map_err(Error::from))?;
            let (ids, list) = exam.comm.all_ok(Selected::new(&array, columns))?;
            // SAFETY: the ids are live, and the buffer holds the selected numbers.
            handle.changed(unsafe {
                let ([number, memory, stored], from) = (ids.raw(), values.as_ptr().cast());
                h5call!(H5Dwrite(array.id(), number, memory, stored, list.id(), from))
            })?;
            exam.comm.all_ok(was_collective(&list))
        })
    })?;
    let rows = exam.rows_to_verify(HEIGHT);
    let real = File::open(&exam.path)
        .and_then(|file| file.read_region::<u64, 2>("array", [rows.clone(), 0..width]));
    let call = format!("{CALL}, read back without MPI");
    let real = real.map_err(within(&call))?;
    all_same(call, rows.start * width, cells(rows, 0..width, width), &real)
}

/// Each rank reads a few columns of a chunked array that one process wrote.
pub(super) fn read_columns(exam: &Exam) -> Result<()> {
    const CALL: &str = "collective H5Dread of a few columns on each rank";
    let (columns, width) = columns(exam)?;
    let write = || {
        let file = File::create(&exam.path)?;
        let array = file.hdf5().new_dataset::<u64>().chunk([16, 5]).shape([HEIGHT, width]);
        array.create("array")?.write_raw(&cells(0..HEIGHT, 0..width, width))?;
        file.close()
    };
    exam.comm.all_ok(if exam.rank() == 0 { write() } else { Ok(()) })?;
    let expected = cells(0..HEIGHT, columns.clone(), width);
    let mut values = vec![0_u64; expected.len()];
    with_file(exam, Mode::Open, CALL, |file| {
        let array = exam.comm.all_ok(file.hdf5().dataset("array").map_err(Error::from))?;
        let (ids, list) = exam.comm.all_ok(Selected::new(&array, columns))?;
        // SAFETY: the ids are live, and the buffer has room for the selected numbers.
        exam.comm.all_ok(unsafe {
            let ([number, memory, stored], to) = (ids.raw(), values.as_mut_ptr().cast());
            h5call!(H5Dread(array.id(), number, memory, stored, list.id(), to))
        })?;
        exam.comm.all_ok(was_collective(&list))
    })?;
    all_same(CALL, 0, expected, &values)
}

/// This rank's columns, and the width of the array. Collective.
fn columns(exam: &Exam) -> Result<(Range<usize>, usize)> {
    exam.comm.share(7 + exam.rank() % 3).map(|share| (share.rows, share.total))
}

/// The numbers in a box of the array, which counts from 1.
fn cells(rows: Range<usize>, columns: Range<usize>, width: usize) -> Vec<u64> {
    let row = |row| columns.clone().map(move |column| (row * width + column + 1) as u64);
    rows.flat_map(row).collect()
}

/// The arguments of a transfer of some columns.
struct Selected(hdf5::Datatype, Dataspace, Dataspace);

impl Selected {
    fn new(array: &hdf5::Dataset, columns: Range<usize>) -> Result<(Self, DatasetTransfer)> {
        let memory = Dataspace::try_new([HEIGHT, columns.len()])?;
        let selected = Self(array.dtype()?, memory, array.space()?.select((.., columns))?);
        Ok((
            selected,
            DatasetTransfer::build().mpio(hdf5::dataset::MpioTransferMode::Collective).finish()?,
        ))
    }

    fn raw(&self) -> [hdf5_sys::h5i::hid_t; 3] {
        [self.0.id(), self.1.id(), self.2.id()]
    }
}

fn was_collective(list: &DatasetTransfer) -> Result<()> {
    ensure!(
        list.actual_io_mode()? != MpioActualTransferMode::NoCollective,
        Value,
        "H5Pget_mpio_actual_io_mode: expected a collective transfer, got an independent one: {:?}",
        list.no_collective_cause()?
    );
    Ok(())
}

/// Opens the file on all ranks, runs `work`, which makes `call` and fails together, and closes it.
fn with_file<T>(
    exam: &Exam,
    mode: Mode,
    call: &str,
    work: impl FnOnce(&File) -> Result<T>,
) -> Result<T> {
    // SAFETY: the communicator is live, and is not freed through this.
    let comm = ManuallyDrop::new(unsafe { SimpleCommunicator::from_raw(exam.comm.raw()) });
    let file = match mode {
        Mode::Create => File::create_parallel(&*comm, &exam.path).map_err(within("H5Fcreate")),
        Mode::Open => File::open_parallel(&*comm, &exam.path).map_err(within("H5Fopen")),
    }?;
    let worked = work(&file).map_err(within(call));
    let closed = file.close().map_err(within("H5Fclose"));
    worked.and_then(|result| closed.map(|()| result))
}

fn within(call: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.within(call)
}

/// An error unless the table is exactly `total` rows, each its own record. Collective.
fn verify(exam: &Exam, call: &str, name: &str, total: usize) -> Result<()> {
    let (call, rows) = (format!("{call}, read back without MPI"), exam.rows_to_verify(total));
    let compare = || {
        let file = File::open(&exam.path).map_err(within(&call))?;
        same(format!("{call}: the shape"), vec![total], file.shape(name).map_err(within(&call))?)?;
        let records = file.read_rows(name, rows.clone()).map_err(within(&call))?;
        all_same(&call, rows.start, rows.map(Record::at), &records)
    };
    exam.comm.all_ok(compare())
}
