//! MPI-IO. What it writes is read through the operating system, and the reverse.

use std::fs;
use std::os::unix::fs::FileExt;

use mpi::ffi::{self, MPI_Offset};

use super::context::Distribution::{EvenRanks, OddRanks, Uneven};
use super::context::{Context, Record, all_same, same, with_slack};
use super::messages::check_status;
use crate::comm::datatype::Datatype;
use crate::comm::info::Hints;
use crate::comm::io::MpiFile;
use crate::comm::runtime::call;
use crate::error::Result;

const ROW: usize = Record::PACKED_SIZE;

pub(super) fn independent_write(context: &Context) -> Result<()> {
    let share = context.share(Uneven)?;
    with_file(context, |file| file.write(Transfer::Write, share.rows.start, share.rows))?;
    verify(context, "MPI_File_write_at of structs", share.total)
}

pub(super) fn collective_write(context: &Context) -> Result<()> {
    let (ranges, total) = context.shares(&[Uneven, EvenRanks, OddRanks])?;
    with_file(context, |file| {
        ranges.into_iter().try_for_each(|rows| file.write(Transfer::WriteAll, rows.start, rows))
    })?;
    verify(context, "MPI_File_write_at_all of structs, from uneven and empty ranks", total)
}

/// The ranks take turns in the file, a few rows each.
pub(super) fn interleaved_write(context: &Context) -> Result<()> {
    const TURNS: usize = 500;
    const RUN: usize = 7;
    let (first, period) = (context.rank() * RUN, context.size() * RUN);
    let view = context.datatype(|_| Datatype::bytes(RUN * ROW)?.strided(TURNS, 1, period * ROW))?;
    let rows = (0..TURNS * RUN).map(|index| first + index / RUN * period + index % RUN);
    with_file(context, |file| {
        // SAFETY: the handles are live, and the name ends in a NUL.
        unsafe {
            let (byte, native) = (ffi::RSMPI_UINT8_T, c"native".as_ptr());
            let (at, info) = (offset(first), ffi::RSMPI_INFO_NULL);
            let set = call!(MPI_File_set_view(file.raw, at, byte, view.raw(), native, info));
            context.comm.all_ok(set)?;
        }
        file.write(Transfer::WriteAll, 0, rows)
    })?;
    verify(context, "MPI_File_write_at_all through a strided MPI_File_set_view", TURNS * period)
}

pub(super) fn collective_read(context: &Context) -> Result<()> {
    let (record, share) = (context.datatype(Ok)?, context.share(Uneven)?);
    let (rows, given) = (share.rows, context.rows_to_verify(share.total));
    let write = || {
        let file = create(context)?;
        let bytes = Vec::from_iter(given.clone().flat_map(|row| Record::at(row).pack()));
        file.write_all_at(&bytes, (given.start * ROW) as u64)?;
        Ok(file.sync_all()?)
    };
    context.comm.all_ok(write())?;
    let mut records = vec![Record::default(); rows.len()];
    with_file(context, |file| {
        file.transfer(Transfer::ReadAll, rows.start, rows.len(), &record, &mut records)
    })?;
    let expected = with_slack(rows.clone().map(Record::at));
    all_same("MPI_File_read_at_all of structs", rows.start, expected, &records)
}

/// HDF5 describes its buffers as derived types of bytes, and asks how many have moved. It fails a
/// write that seems short, and fills the rest of such a read with zeros.
pub(super) fn counts(context: &Context) -> Result<()> {
    let rows = context.share(Uneven)?.rows;
    let len = rows.len();
    let runs = context.datatype(|_| Datatype::bytes(ROW)?.strided(len, 1, size_of::<Record>()))?;
    with_file(context, |file| {
        let calls = [(Transfer::WriteAll, "write"), (Transfer::ReadAll, "read")];
        calls.into_iter().try_for_each(|(transfer, verb)| {
            let mut records = Record::outgoing(rows.clone());
            let status = file.transfer(transfer, rows.start, 1, &runs, &mut records)?;
            let after =
                format!("after MPI_File_{verb}_at_all of a vector of {len} times {ROW} bytes");
            context.comm.all_ok(check_status(&status, &runs, Some(1), len * ROW, &after))
        })
    })
}

fn offset(row: usize) -> MPI_Offset {
    (row * ROW) as _
}

/// Opens the file on all ranks, runs `work`, which must fail together, and closes it.
fn with_file<T>(context: &Context, work: impl FnOnce(&OpenFile) -> Result<T>) -> Result<T> {
    let mut hints = Hints::default();
    // So that these small transfers take several rounds, as large ones do.
    hints.set("cb_buffer_size", 64 << 10);
    let file = context.comm.all_ok(create(context))?;
    let file = MpiFile::open(context.comm, &context.path, &file, true, &hints)?;
    let worked = work(&OpenFile { context, raw: file.raw() });
    let closed = file.close();
    context.comm.all_ok(worked.and_then(|result| closed.map(|()| result)))
}

/// Opens the file through the operating system, and creates it unless another rank has.
fn create(context: &Context) -> Result<fs::File> {
    Ok(fs::File::options().write(true).create(true).truncate(false).open(&context.path)?)
}

/// A file that all ranks have open. Its calls fail together.
struct OpenFile<'a> {
    context: &'a Context<'a>,
    raw: ffi::MPI_File,
}

enum Transfer {
    Write,
    WriteAll,
    ReadAll,
}

impl OpenFile<'_> {
    /// Writes the records of `rows` from the place of row `at` on.
    fn write(
        &self,
        transfer: Transfer,
        at: usize,
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let (record, mut records) = (self.context.datatype(Ok)?, Record::outgoing(rows));
        self.transfer(transfer, at, records.len(), &record, &mut records).map(drop)
    }

    /// Moves `count` items of `datatype`, which span `records`. These get their slack first.
    fn transfer(
        &self,
        transfer: Transfer,
        row: usize,
        count: usize,
        datatype: &Datatype,
        records: &mut Vec<Record>,
    ) -> Result<ffi::MPI_Status> {
        *records = with_slack(records.drain(..));
        let (file, at, buffer) = (self.raw, offset(row), records.as_mut_ptr().cast());
        let (count, item) = (count as _, datatype.raw());
        // SAFETY: the file is open, the items span half of the buffer, and any bytes are a valid
        // record or status.
        unsafe {
            let mut status = std::mem::zeroed();
            let moved = match transfer {
                Transfer::Write => {
                    call!(MPI_File_write_at(file, at, buffer, count, item, &mut status))
                }
                Transfer::WriteAll => {
                    call!(MPI_File_write_at_all(file, at, buffer, count, item, &mut status))
                }
                Transfer::ReadAll => {
                    call!(MPI_File_read_at_all(file, at, buffer, count, item, &mut status))
                }
            };
            self.context.comm.all_ok(moved.map(|()| status))
        }
    }
}

/// An error unless the file is exactly `total` rows, each its own record.
fn verify(context: &Context, call: &str, total: usize) -> Result<()> {
    let (file, rows) = (fs::File::open(&context.path)?, context.rows_to_verify(total));
    same(format!("{call}: the bytes in the file"), (total * ROW) as u64, file.metadata()?.len())?;
    let mut bytes = vec![0; rows.len() * ROW];
    file.read_exact_at(&mut bytes, (rows.start * ROW) as u64)?;
    let records = Vec::from_iter(bytes.chunks(ROW).map(Record::unpack));
    all_same(format!("{call}, read back without MPI"), rows.start, rows.map(Record::at), &records)
}
