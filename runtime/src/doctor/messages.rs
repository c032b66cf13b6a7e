//! Datatypes, and the messages that they describe.

use std::array;

use mpi::ffi;

use super::exam::{Exam, Record, all_same, same, step, with_slack};
use crate::comm::datatype::Datatype;
use crate::comm::runtime::call;
use crate::error::Result;

const RECORD: usize = size_of::<Record>();

pub(super) fn extents(exam: &Exam) -> Result<()> {
    let (one, three) = (exam.datatype(Ok)?, exam.datatype(|record| record.contiguous(3))?);
    let tail = size_of::<u64>();
    for (what, datatype, len) in [("a resized struct", one, 1), ("3 resized structs", three, 3)] {
        let (mut all, mut data, mut size) = ((0, 0), (0, 0), 0);
        // SAFETY: the datatype is live, and each answer has a place.
        unsafe {
            call!(MPI_Type_get_extent(datatype.raw(), &mut all.0, &mut all.1))?;
            call!(MPI_Type_get_true_extent(datatype.raw(), &mut data.0, &mut data.1))?;
            call!(MPI_Type_size_x(datatype.raw(), &mut size))?;
        }
        let (extent, packed) = (len * RECORD, len * Record::PACKED_SIZE);
        same(format!("MPI_Type_get_extent of {what}"), (0, extent as _), all)?;
        same(format!("MPI_Type_get_true_extent of {what}"), (0, (extent - tail) as _), data)?;
        same(format!("MPI_Type_size_x of {what}"), packed as _, size)?;
    }
    Ok(())
}

pub(super) fn structs(exam: &Exam) -> Result<()> {
    let record = exam.datatype(Ok)?;
    // Short and long messages take different routes.
    for len in [3, 20_000] {
        let (arrived, _) = pass_on(exam, len, (len, &record), (len, &record))?;
        let first = exam.neighbours().0 * len;
        let expected = with_slack((first..first + len).map(Record::at));
        let call = format!("MPI_Sendrecv of {len} resized structs");
        exam.comm.all_ok(all_same(call, 0, expected, &arrived))?;
    }
    Ok(())
}

pub(super) fn counts(exam: &Exam) -> Result<()> {
    let (record, pair) = (exam.datatype(Ok)?, exam.datatype(|record| record.contiguous(2))?);
    // SAFETY: this is a constant.
    let undefined = unsafe { ffi::RSMPI_UNDEFINED };
    for (sent, pairs) in [(0, 0), (4, 2), (5, undefined)] {
        let (_, status) = pass_on(exam, 8, (sent, &record), (4, &pair))?;
        let after = format!("after receiving {sent} structs of 3 fields as pairs");
        exam.comm.all_ok(check_status(&status, &pair, pairs, sent * Record::FIELDS, &after))?;
    }
    Ok(())
}

/// An error unless `status` tells of `count` whole items, and of `elements` basic ones.
pub(super) fn check_status(
    status: &ffi::MPI_Status,
    datatype: &Datatype,
    count: i32,
    elements: usize,
    after: &str,
) -> Result<()> {
    let mut real = (0, 0, 0);
    // SAFETY: the datatype is live, and each answer has a place.
    unsafe {
        call!(MPI_Get_count(status, datatype.raw(), &mut real.0))?;
        call!(MPI_Get_elements(status, datatype.raw(), &mut real.1))?;
        call!(MPI_Get_elements_x(status, datatype.raw(), &mut real.2))?;
    }
    same(format!("MPI_Get_count {after}"), count, real.0)?;
    same(format!("MPI_Get_elements {after}"), elements as _, real.1)?;
    same(format!("MPI_Get_elements_x {after}"), elements as _, real.2)
}

pub(super) fn subarrays(exam: &Exam) -> Result<()> {
    const WHOLE: [usize; 3] = [5, 6, 7];
    const PART: [usize; 3] = [2, 3, 4];
    let (from, to, len) = ([1, 2, 3], [3, 0, 1], WHOLE.iter().product());
    let sent = exam.datatype(|record| record.subarray(&WHOLE, &PART, &from))?;
    let received = exam.datatype(|record| record.subarray(&WHOLE, &PART, &to))?;
    let (arrived, _) = pass_on(exam, len, (1, &sent), (1, &received))?;

    let mut expected = with_slack(vec![Record::default(); len]);
    for cell in 0..PART.iter().product() {
        let within = [cell / PART[2] / PART[1], cell / PART[2] % PART[1], cell % PART[2]];
        let index = |start: [usize; 3]| {
            let [i, j, k] = array::from_fn(|axis| start[axis] + within[axis]);
            (i * WHOLE[1] + j) * WHOLE[2] + k
        };
        expected[index(to)] = Record::at(exam.neighbours().0 * len + index(from));
    }
    let call = format!(
        "MPI_Sendrecv of an MPI_Type_create_subarray of structs, {PART:?} of {WHOLE:?}, from \
         {from:?} to {to:?}"
    );
    all_same(call, 0, expected, &arrived)
}

pub(super) fn sums(exam: &Exam) -> Result<()> {
    /// Odd, so that a vectorised sum has a remainder.
    const LEN: usize = 10_007;
    let (rank, size) = (exam.rank(), exam.size());
    let mine = Vec::from_iter((0..LEN).map(|index| (index + rank + 1) as f64));
    let mut sums = vec![0.0; LEN];
    // SAFETY: both buffers hold `LEN` numbers.
    unsafe {
        let (from, to, comm) = (mine.as_ptr().cast(), sums.as_mut_ptr().cast(), exam.comm.raw());
        step!(exam, MPI_Allreduce(from, to, LEN as _, ffi::RSMPI_DOUBLE, ffi::RSMPI_SUM, comm))?;
    }
    let expected = (0..LEN).map(|index| (index * size + size * (size + 1) / 2) as f64);
    all_same("MPI_Allreduce with MPI_SUM of MPI_DOUBLE", 0, expected, &sums)
}

/// Sends from `len` records to the next rank, and receives into as many from the previous one. Each
/// side is a count and a datatype that span no more.
fn pass_on(
    exam: &Exam,
    len: usize,
    sent: (usize, &Datatype),
    received: (usize, &Datatype),
) -> Result<(Vec<Record>, ffi::MPI_Status)> {
    let outgoing = with_slack(Record::outgoing(exam.rank() * len..(exam.rank() + 1) * len));
    let mut incoming = vec![Record::default(); outgoing.len()];
    let (previous, next) = exam.neighbours();
    // SAFETY: the callers in this file keep within the buffers, and a status is all integers.
    unsafe {
        let mut status = std::mem::zeroed();
        let passed = call!(MPI_Sendrecv(
            outgoing.as_ptr().cast(),
            sent.0 as _,
            sent.1.raw(),
            next as _,
            0,
            incoming.as_mut_ptr().cast(),
            received.0 as _,
            received.1.raw(),
            previous as _,
            0,
            exam.comm.raw(),
            &mut status,
        ));
        exam.comm.all_ok(passed.map(|()| (incoming, status)))
    }
}
