//! Parallel HDF5. What it writes is read by each rank alone, without MPI, and the reverse.
#![forbid(unsafe_code)]

use std::ops::Range;

use hdf5::Dataspace;
use hdf5::dataset::FillTime;

use super::context::Distribution::{self, EvenRanks, OddRanks, Uneven};
use super::context::{Context, Record, all_same, same};
use crate::error::{Error, Result};
use crate::h5::file::Call;
use crate::h5::sys::collective::Collective;
use crate::h5::types::schema::{FileValues, Schema};
use crate::records::{Records, RecordsMut};
use crate::{File, Storage};

/// The rows of the array whose columns the ranks divide.
const HEIGHT: usize = 101;
/// The chunks of that array.
const CHUNK: [usize; 2] = [16, 5];
/// The chunks of a table. No share ends where one does, so ranks meet within chunks.
const CHUNK_ROWS: usize = 509;

/// The tables of a check, and for each its first write and its appends.
type Tables = &'static [&'static [Distribution]];

pub(super) const UNEVEN: Tables = &[&[Uneven]];
pub(super) const EMPTY: Tables = &[&[EvenRanks], &[OddRanks]];
pub(super) const EXTENDED: Tables = &[&[Uneven, OddRanks, EvenRanks]];

#[derive(Clone, Copy)]
pub(super) enum Layout {
    Contiguous,
    Chunked,
    Compressed,
}

/// First through HDF5's own filters, and then with chunks that h5mpi has compressed.
pub(super) fn compressed(context: &Context) -> Result<()> {
    context.comm.all_ok(write_columns(context, Layout::Compressed))?;
    tables(context, Layout::Compressed, EXTENDED)
}

pub(super) fn tables(context: &Context, layout: Layout, tables: Tables) -> Result<()> {
    let call = match tables[0].len() {
        1 => "collective H5Dwrite",
        _ => "H5Dset_extent and collective H5Dwrite",
    };
    let storage = match layout {
        Layout::Contiguous => Storage::new(),
        Layout::Chunked => Storage::new().chunk(CHUNK_ROWS),
        Layout::Compressed => Storage::new().chunk(CHUNK_ROWS).shuffle().deflate(1),
    };
    let mut written = Vec::new();
    with_file(create(context)?, call, |file| {
        for writes in tables {
            let (name, (ranges, total)) = (written.len().to_string(), context.shares(writes)?);
            file.write_with(&name, Record::outgoing(ranges[0].clone()), &storage)?;
            for rows in &ranges[1..] {
                file.append(&name, Record::outgoing(rows.clone()))?;
                // Otherwise the appends would be joined.
                file.flush()?;
            }
            written.push((name, total));
        }
        Ok(())
    })?;
    written.iter().try_for_each(|(name, total)| verify(context, call, name, *total))
}

/// Each rank writes a few columns of an array of fixed shape.
pub(super) fn write_columns(context: &Context, layout: Layout) -> Result<()> {
    const CALL: &str = "collective H5Dwrite of a few columns from each rank";
    let (columns, width) = columns(context)?;
    let values = cells(0..HEIGHT, columns.clone(), width);
    with_file(create(context)?, CALL, |file| {
        file.call(Call::new("write", "array"), |handle| {
            let builder = handle.raw().new_dataset::<u64>().fill_time(FillTime::Never);
            let builder = match layout {
                Layout::Contiguous => builder,
                Layout::Chunked => builder.chunk(CHUNK),
                Layout::Compressed => builder.chunk(CHUNK).shuffle().deflate(1),
            };
            let array = handle
                .changed(builder.shape([HEIGHT, width]).create("array").map_err(Error::from))?;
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
        let array = file.hdf5().new_dataset::<u64>().chunk(CHUNK).shape([HEIGHT, width]);
        array.create("array")?.write_raw(&cells(0..HEIGHT, 0..width, width))?;
        file.close()
    };
    context.comm.all_ok(if context.rank() == 0 { write() } else { Ok(()) })?;
    let expected = cells(0..HEIGHT, columns.clone(), width);
    let mut values = vec![0_u64; expected.len()];
    let file = File::open_parallel(context.ranks, &context.path).map_err(within("H5Fopen"))?;
    with_file(file, CALL, |file| {
        let array = context.comm.all_ok(file.hdf5().dataset("array").map_err(Error::from))?;
        let room = RecordsMut::bytes(bytemuck::cast_slice_mut(&mut values), size_of::<u64>());
        let read = |schema: &Schema, from: FileValues| schema.read(from, true, room).map(drop);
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
    call: impl FnOnce(&Schema, FileValues) -> Result<()>,
) -> Result<Collective> {
    let prepare = || {
        let memory = Dataspace::try_new([HEIGHT, columns.len()])?;
        let file = dataset.space()?.select((.., columns))?;
        Ok((Schema::new(dataset.dtype()?)?, memory, file, Collective::new()?))
    };
    let (schema, memory, file, list) = context.comm.all_ok(prepare())?;
    let moved =
        call(&schema, FileValues::Dataset { dataset, memory, file, collective: Some(&list) });
    context.comm.all_ok(moved.map(|()| list))
}

fn create(context: &Context) -> Result<File> {
    File::create_parallel(context.ranks, &context.path).map_err(within("H5Fcreate"))
}

/// Runs `work`, which makes `call` and fails together, and closes the file.
fn with_file(file: File, call: &str, work: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let worked = work(&file).map_err(within(call));
    worked.and(file.close().map_err(within("H5Fclose")))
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
