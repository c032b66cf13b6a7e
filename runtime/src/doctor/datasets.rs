//! Parallel HDF5. What it writes is read by each rank alone, without MPI, and the reverse.

use std::ops::Range;

use hdf5::dataset::{DatasetTransfer, FillTime};
use hdf5::{Dataspace, Datatype};
use hdf5_sys::h5d::{H5Dread, H5Dwrite};

use super::context::{Context, Distribution, Record, all_same, same};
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

/// No share ends where a chunk does, so ranks meet within chunks.
pub(super) fn chunked() -> Storage {
    Storage::new().chunk(509)
}

/// First through HDF5's own filters, and then with chunks that h5mpi has compressed.
pub(super) fn compressed(context: &Context) -> Result<()> {
    context.comm.all_ok(write_columns(context, Some([16, 5]), true))?;
    extended(context, &chunked().shuffle().deflate(1))
}

/// A table for each distribution, each written in one call.
pub(super) fn tables(
    context: &Context,
    storage: &Storage,
    distributions: &[Distribution],
) -> Result<()> {
    const CALL: &str = "collective H5Dwrite";
    let totals = with_file(context, Mode::Create, CALL, |file| {
        let write = |(name, &distribution): (usize, _)| {
            let share = context.share(distribution)?;
            file.write_with(&name.to_string(), Record::outgoing(share.rows), storage)?;
            Ok(share.total)
        };
        distributions.iter().enumerate().map(write).collect::<Result<Vec<_>>>()
    })?;
    (0..).zip(totals).try_for_each(|(name, total)| verify(context, CALL, &name.to_string(), total))
}

/// One table that grows, each time from within a chunk.
pub(super) fn extended(context: &Context, storage: &Storage) -> Result<()> {
    const CALL: &str = "H5Dset_extent and collective H5Dwrite";
    let total = with_file(context, Mode::Create, CALL, |file| {
        let first = context.share(Distribution::Uneven)?;
        file.write_with("table", Record::outgoing(first.rows), storage)?;
        let mut total = first.total;
        for distribution in [Distribution::OddRanks, Distribution::EvenRanks] {
            let share = context.share(distribution)?;
            file.append("table", Record::outgoing(share.rows.map(|row| total + row)))?;
            // Otherwise the appends would be joined.
            file.flush()?;
            total += share.total;
        }
        Ok(total)
    })?;
    verify(context, CALL, "table", total)
}

/// Each rank writes a few columns of an array of fixed shape.
pub(super) fn write_columns(
    context: &Context,
    chunk: Option<[usize; 2]>,
    deflates: bool,
) -> Result<()> {
    const CALL: &str = "collective H5Dwrite of a few columns from each rank";
    let (columns, width) = columns(context)?;
    let mut values = cells(0..HEIGHT, columns.clone(), width);
    with_file(context, Mode::Create, CALL, |file| {
        file.call(Call::new("write", "array"), |handle| {
            let builder = handle.raw().new_dataset::<u64>().fill_time(FillTime::Never);
            let builder = builder.shape([HEIGHT, width]);
            let builder = chunk.into_iter().fold(builder, |builder, chunk| builder.chunk(chunk));
            let builder = if deflates { builder.shuffle().deflate(1) } else { builder };
            let array = handle.changed(builder.create("array").map_err(Error::from))?;
            let list =
                handle.changed(transfer(context, Mode::Create, &array, columns, &mut values))?;
            context.comm.all_ok(was_collective(&list))
        })
    })?;
    let rows = context.rows_to_verify(HEIGHT);
    let real = File::open(&context.path)
        .and_then(|file| file.read_region::<u64, 2>("array", [rows.clone(), 0..width]));
    let call = format!("{CALL}, read back without MPI");
    let real = real.map_err(within(&call))?;
    all_same(call, rows.start * width, cells(rows, 0..width, width), &real)
}

/// Each rank reads a few columns of a chunked array that one process wrote.
pub(super) fn read_columns(context: &Context) -> Result<()> {
    const CALL: &str = "collective H5Dread of a few columns on each rank";
    let (columns, width) = columns(context)?;
    let write = || {
        let file = File::create(&context.path)?;
        let array = file.hdf5().new_dataset::<u64>().chunk([16, 5]).shape([HEIGHT, width]);
        array.create("array")?.write_raw(&cells(0..HEIGHT, 0..width, width))?;
        file.close()
    };
    context.comm.all_ok(if context.rank() == 0 { write() } else { Ok(()) })?;
    let expected = cells(0..HEIGHT, columns.clone(), width);
    let mut values = vec![0_u64; expected.len()];
    with_file(context, Mode::Open, CALL, |file| {
        let array = context.comm.all_ok(file.hdf5().dataset("array").map_err(Error::from))?;
        let list = transfer(context, Mode::Open, &array, columns, &mut values)?;
        context.comm.all_ok(was_collective(&list))
    })?;
    all_same(CALL, 0, expected, &values)
}

/// This rank's columns, and the width of the array. Collective.
fn columns(context: &Context) -> Result<(Range<usize>, usize)> {
    context.comm.share(7 + context.rank() % 3).map(|share| (share.rows, share.total))
}

/// The numbers in a box of the array, which counts from 1.
fn cells(rows: Range<usize>, columns: Range<usize>, width: usize) -> Vec<u64> {
    let row = |row| columns.clone().map(move |column| (row * width + column + 1) as u64);
    rows.flat_map(row).collect()
}

/// Moves `values` to or from some columns of `array`, in one collective call that fails together.
fn transfer(
    context: &Context,
    mode: Mode,
    array: &hdf5::Dataset,
    columns: Range<usize>,
    values: &mut [u64],
) -> Result<DatasetTransfer> {
    assert_eq!(values.len(), HEIGHT * columns.len());
    let prepare = || {
        let memory = Dataspace::try_new([HEIGHT, columns.len()])?;
        let list =
            DatasetTransfer::build().mpio(hdf5::dataset::MpioTransferMode::Collective).finish()?;
        Ok((Datatype::from_type::<u64>()?, memory, array.space()?.select((.., columns))?, list))
    };
    let (number, memory, stored, list) = context.comm.all_ok(prepare())?;
    let [array, number, memory, stored] = [array.id(), number.id(), memory.id(), stored.id()];
    let buffer = values.as_mut_ptr().cast();
    // SAFETY: the memory space is as many `u64` as `values`, by the assertion above.
    let moved = unsafe {
        match mode {
            Mode::Create => h5call!(H5Dwrite(array, number, memory, stored, list.id(), buffer)),
            Mode::Open => h5call!(H5Dread(array, number, memory, stored, list.id(), buffer)),
        }
    };
    context.comm.all_ok(moved.map(|_| list))
}

fn was_collective(list: &DatasetTransfer) -> Result<()> {
    ensure!(
        list.actual_io_mode()? != hdf5::dataset::MpioActualTransferMode::NoCollective,
        Value,
        "H5Pget_mpio_actual_io_mode: expected a collective transfer, got an independent one: {:?}",
        list.no_collective_cause()?
    );
    Ok(())
}

/// Opens the file on all ranks, runs `work`, which makes `call` and fails together, and closes it.
fn with_file<T>(
    context: &Context,
    mode: Mode,
    call: &str,
    work: impl FnOnce(&File) -> Result<T>,
) -> Result<T> {
    let file = match mode {
        Mode::Create => {
            File::create_parallel(context.ranks, &context.path).map_err(within("H5Fcreate"))
        }
        Mode::Open => File::open_parallel(context.ranks, &context.path).map_err(within("H5Fopen")),
    }?;
    let worked = work(&file).map_err(within(call));
    let closed = file.close().map_err(within("H5Fclose"));
    worked.and_then(|result| closed.map(|()| result))
}

fn within(call: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.within(call)
}

/// An error unless the table is exactly `total` rows, each its own record. Collective.
fn verify(context: &Context, call: &str, name: &str, total: usize) -> Result<()> {
    let (call, rows) = (format!("{call}, read back without MPI"), context.rows_to_verify(total));
    let compare = || {
        let file = File::open(&context.path).map_err(within(&call))?;
        same(format!("{call}: the shape"), vec![total], file.shape(name).map_err(within(&call))?)?;
        let records = file.read_rows(name, rows.clone()).map_err(within(&call))?;
        all_same(&call, rows.start, rows.map(Record::at), &records)
    };
    context.comm.all_ok(compare())
}
