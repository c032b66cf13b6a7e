//! MPI-IO. What it writes is read through the operating system, and the reverse.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::FileExt;

use mpi::ffi::{self, MPI_Offset};

use super::exam::{Exam, Record, Spread, all_same, same, step, with_slack};
use super::messages::check_status;
use crate::comm::datatype::Datatype;
use crate::comm::info::Hints;
use crate::comm::runtime::call;
use crate::error::{Result, error};

const ROW: usize = Record::PACKED_SIZE;

pub(super) fn independent_write(exam: &Exam) -> Result<()> {
    let (record, share) = (exam.datatype(Ok)?, exam.share(Spread::Uneven)?);
    let records = with_slack(Record::outgoing(share.rows.clone()));
    with_file(exam, |file| {
        let (at, from, len) = (offset(share.rows.start), records.as_ptr(), share.rows.len() as _);
        // SAFETY: the buffer holds `len` records.
        unsafe {
            let status = ffi::RSMPI_STATUS_IGNORE;
            step!(exam, MPI_File_write_at(file, at, from.cast(), len, record.raw(), status))
        }
    })?;
    verify(exam, "MPI_File_write_at of structs", share.total)
}

pub(super) fn collective_write(exam: &Exam) -> Result<()> {
    let mut total = 0;
    with_file(exam, |file| {
        for spread in [Spread::Uneven, Spread::EvenRanks, Spread::OddRanks] {
            let share = exam.share(spread)?;
            let rows = total + share.rows.start..total + share.rows.end;
            write_all(exam, file, rows.start, Record::outgoing(rows))?;
            total += share.total;
        }
        Ok(())
    })?;
    verify(exam, "MPI_File_write_at_all of structs, from uneven and empty ranks", total)
}

/// The ranks take turns in the file, a few rows each.
pub(super) fn interleaved_write(exam: &Exam) -> Result<()> {
    const TURNS: usize = 500;
    const RUN: usize = 7;
    let (first, period) = (exam.rank() * RUN, exam.size() * RUN);
    let view = exam.datatype(|_| Datatype::bytes(RUN * ROW)?.strided(TURNS, 1, period * ROW))?;
    let rows = (0..TURNS * RUN).map(|index| first + index / RUN * period + index % RUN);
    with_file(exam, |file| {
        // SAFETY: the handles are live, and the name ends in a NUL.
        unsafe {
            let (byte, native, info) =
                (ffi::RSMPI_UINT8_T, c"native".as_ptr(), ffi::RSMPI_INFO_NULL);
            step!(exam, MPI_File_set_view(file, offset(first), byte, view.raw(), native, info))?;
        }
        write_all(exam, file, 0, Record::outgoing(rows))
    })?;
    verify(exam, "MPI_File_write_at_all through a strided MPI_File_set_view", TURNS * period)
}

pub(super) fn collective_read(exam: &Exam) -> Result<()> {
    let (record, share) = (exam.datatype(Ok)?, exam.share(Spread::Uneven)?);
    let (rows, given) = (share.rows, exam.rows_to_verify(share.total));
    let write = || {
        let file = fs::File::options().write(true).create(true).truncate(false).open(&exam.path)?;
        let bytes = Vec::from_iter(given.clone().flat_map(|row| Record::at(row).pack()));
        file.write_all_at(&bytes, (given.start * ROW) as u64)?;
        Ok(file.sync_all()?)
    };
    exam.comm.all_ok(write())?;
    let mut records = with_slack(vec![Record::default(); rows.len()]);
    with_file(exam, |file| {
        let (at, to, len) = (offset(rows.start), records.as_mut_ptr().cast(), rows.len() as _);
        // SAFETY: the buffer has room for `len` records.
        unsafe {
            let status = ffi::RSMPI_STATUS_IGNORE;
            step!(exam, MPI_File_read_at_all(file, at, to, len, record.raw(), status))
        }
    })?;
    let expected = with_slack(rows.clone().map(Record::at));
    all_same("MPI_File_read_at_all of structs", rows.start, expected, &records)
}

/// HDF5 describes its buffers as derived types of bytes, and asks how many have moved. It fails a
/// write that seems short, and fills the rest of such a read with zeros.
pub(super) fn counts(exam: &Exam) -> Result<()> {
    let rows = exam.share(Spread::Uneven)?.rows;
    let (at, len) = (offset(rows.start), rows.len());
    let runs = exam.datatype(|_| Datatype::bytes(ROW)?.strided(len, 1, size_of::<Record>()))?;
    let mut bytes = vec![1_u8; len * size_of::<Record>()];
    let check = |status: &_, call| {
        let after = format!("after {call} of a vector of {len} times {ROW} bytes");
        exam.comm.all_ok(check_status(status, &runs, 1, len * ROW, &after))
    };
    // SAFETY: the buffer spans the datatype, and a status is all integers.
    with_file(exam, |file| unsafe {
        let (buffer, [mut written, mut read]) =
            (bytes.as_mut_ptr().cast(), std::mem::zeroed::<[_; 2]>());
        step!(exam, MPI_File_write_at_all(file, at, buffer, 1, runs.raw(), &mut written))?;
        check(&written, "MPI_File_write_at_all")?;
        step!(exam, MPI_File_read_at_all(file, at, buffer, 1, runs.raw(), &mut read))?;
        check(&read, "MPI_File_read_at_all")
    })
}

fn offset(row: usize) -> MPI_Offset {
    (row * ROW) as _
}

/// Opens the file on all ranks, runs `work`, which must fail together, and closes it.
fn with_file(exam: &Exam, work: impl FnOnce(ffi::MPI_File) -> Result<()>) -> Result<()> {
    let mut hints = Hints::default();
    // So that these small transfers take several rounds, as large ones do.
    hints.set("cb_buffer_size", 64 << 10);
    let info = exam.comm.all_ok(hints.to_info())?;
    let name = CString::new(exam.path.as_os_str().as_encoded_bytes());
    let name = exam.comm.all_ok(name.map_err(|_| error!(Input, "the path holds a NUL")))?;
    // SAFETY: the name ends in a NUL, and the file is closed once, and only if all ranks have it.
    unsafe {
        let (mode, mut file) = (ffi::MPI_MODE_CREATE | ffi::MPI_MODE_RDWR, ffi::RSMPI_FILE_NULL);
        step!(
            exam,
            MPI_File_open(exam.comm.raw(), name.as_ptr(), mode as _, info.raw(), &mut file)
        )?;
        let worked = step!(exam, MPI_File_set_errhandler(file, ffi::RSMPI_ERRORS_RETURN))
            .and_then(|()| work(file));
        exam.comm.all_ok(worked.and(call!(MPI_File_close(&mut file))))
    }
}

fn write_all(exam: &Exam, file: ffi::MPI_File, row: usize, records: Vec<Record>) -> Result<()> {
    let (record, len, records) = (exam.datatype(Ok)?, records.len() as _, with_slack(records));
    // SAFETY: the file is open, and the buffer holds `len` records.
    unsafe {
        let (from, status) = (records.as_ptr().cast(), ffi::RSMPI_STATUS_IGNORE);
        step!(exam, MPI_File_write_at_all(file, offset(row), from, len, record.raw(), status))
    }
}

/// An error unless the file is exactly `total` rows, each its own record.
fn verify(exam: &Exam, call: &str, total: usize) -> Result<()> {
    let (file, rows) = (fs::File::open(&exam.path)?, exam.rows_to_verify(total));
    same(format!("{call}: the bytes in the file"), (total * ROW) as u64, file.metadata()?.len())?;
    let mut bytes = vec![0; rows.len() * ROW];
    file.read_exact_at(&mut bytes, (rows.start * ROW) as u64)?;
    let records = Vec::from_iter(bytes.chunks(ROW).map(Record::unpack));
    all_same(format!("{call}, read back without MPI"), rows.start, rows.map(Record::at), &records)
}
