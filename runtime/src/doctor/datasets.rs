//! Parallel HDF5. What it writes is read by each rank alone, without MPI, and the reverse.
#![forbid(unsafe_code)]

use std::ops::Range;

use hdf5::Dataspace;
use hdf5::dataset::FillTime;

use super::context::{Context, Distribution, Record, all_same, same};
use crate::error::{Error, Result};
use crate::h5::file::Call;
use crate::h5::sys::collective::Collective;
use crate::h5::types::schema::{Schema, Values};
use crate::records::{Records, RecordsMut};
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
    let values = cells(0..HEIGHT, columns.clone(), width);
    with_file(context, Mode::Create, CALL, |file| {
        file.call(Call::new("write", "array"), |handle| {
            let builder = handle.raw().new_dataset::<u64>().fill_time(FillTime::Never);
            let builder = builder.shape([HEIGHT, width]);
            let builder = chunk.into_iter().fold(builder, |builder, chunk| builder.chunk(chunk));
            let builder = if deflates { builder.shuffle().deflate(1) } else { builder };
            let array = handle.changed(builder.create("array").map_err(Error::from))?;
            let rows = Records::bytes(bytemuck::cast_slice(&values), size_of::<u64>());
            let list = transfer(context, &array, columns, |schema, to| schema.write(to, rows));
            context.comm.all_ok(handle.changed(list)?.check_honoured())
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
        let room = RecordsMut::bytes(bytemuck::cast_slice_mut(&mut values), size_of::<u64>());
        let read = |schema: &Schema, from: Values| schema.read(from, true, room).map(drop);
        context.comm.all_ok(transfer(context, &array, columns, read)?.check_honoured())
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

/// Has `call` move some columns of `dataset`, in one collective transfer that fails together.
fn transfer(
    context: &Context,
    dataset: &hdf5::Dataset,
    columns: Range<usize>,
    call: impl FnOnce(&Schema, Values) -> Result<()>,
) -> Result<Collective> {
    let prepare = || {
        let memory = Dataspace::try_new([HEIGHT, columns.len()])?;
        let file = dataset.space()?.select((.., columns))?;
        Ok((Schema::new(dataset.dtype()?)?, memory, file, Collective::new()?))
    };
    let (schema, memory, file, list) = context.comm.all_ok(prepare())?;
    let moved = call(&schema, Values::Dataset { dataset, memory, file, collective: Some(&list) });
    context.comm.all_ok(moved.map(|()| list))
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
