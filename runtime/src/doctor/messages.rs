//! Datatypes, and the messages that they describe.

use std::array;

use mpi::collective::{CommunicatorCollectives, SystemOperation};
use mpi::ffi;

use super::context::{Context, Record, all_same, same, with_slack};
use crate::comm::datatype::Datatype;
use crate::comm::runtime::call;
use crate::error::Result;

const RECORD: usize = size_of::<Record>();

pub(super) fn extents(context: &Context) -> Result<()> {
    let (one, three) = (context.datatype(Ok)?, context.datatype(|record| record.contiguous(3))?);
    let tail = size_of::<u64>();
    for (what, datatype, len) in [("a resized struct", one, 1), ("3 resized structs", three, 3)] {
        let (mut all, mut data, mut size) = ((0, 0), (0, 0), 0);
        // SAFETY: the datatype is live, and each pointer is to a local of the right type.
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

pub(super) fn structs(context: &Context) -> Result<()> {
    let record = context.datatype(Ok)?;
    // Short and long messages take different routes.
    for len in [3, 20_000] {
        let (arrived, _) = ring_shift(context, len, (len, &record), (len, &record))?;
        let first = context.neighbours().0 * len;
        let expected = with_slack((first..first + len).map(Record::at));
        let call = format!("MPI_Sendrecv of {len} resized structs");
        context.comm.all_ok(all_same(call, 0, expected, &arrived))?;
    }
    Ok(())
}

pub(super) fn counts(context: &Context) -> Result<()> {
    let (record, pair) = (context.datatype(Ok)?, context.datatype(|record| record.contiguous(2))?);
    for (sent, pairs) in [(0, Some(0)), (4, Some(2)), (5, None)] {
        let (_, status) = ring_shift(context, 8, (sent, &record), (4, &pair))?;
        let after = format!("after receiving {sent} structs of 3 fields as pairs");
        context.comm.all_ok(check_status(&status, &pair, pairs, sent * Record::FIELDS, &after))?;
    }
    Ok(())
}

/// An error unless `status` tells of `count` whole items, or of no whole number, and of `elements`
/// basic ones.
pub(super) fn check_status(
    status: &ffi::MPI_Status,
    datatype: &Datatype,
    count: Option<i32>,
    elements: usize,
    after: &str,
) -> Result<()> {
    let mut real = (0, 0, 0);
    // SAFETY: the datatype is live, and each pointer is to a local of the right type.
    let undefined = unsafe {
        call!(MPI_Get_count(status, datatype.raw(), &mut real.0))?;
        call!(MPI_Get_elements(status, datatype.raw(), &mut real.1))?;
        call!(MPI_Get_elements_x(status, datatype.raw(), &mut real.2))?;
        ffi::RSMPI_UNDEFINED
    };
    same(format!("MPI_Get_count {after}"), count.unwrap_or(undefined), real.0)?;
    same(format!("MPI_Get_elements {after}"), elements as _, real.1)?;
    same(format!("MPI_Get_elements_x {after}"), elements as _, real.2)
}

pub(super) fn subarrays(context: &Context) -> Result<()> {
    const WHOLE: [usize; 3] = [5, 6, 7];
    const PART: [usize; 3] = [2, 3, 4];
    let (from, to, len) = ([1, 2, 3], [3, 0, 1], WHOLE.iter().product());
    let sent = context.datatype(|record| record.subarray(&WHOLE, &PART, &from))?;
    let received = context.datatype(|record| record.subarray(&WHOLE, &PART, &to))?;
    let (arrived, _) = ring_shift(context, len, (1, &sent), (1, &received))?;

    let mut expected = with_slack(vec![Record::default(); len]);
    for cell in 0..PART.iter().product() {
        let within = [cell / PART[2] / PART[1], cell / PART[2] % PART[1], cell % PART[2]];
        let index = |start: [usize; 3]| {
            let [i, j, k] = array::from_fn(|axis| start[axis] + within[axis]);
            (i * WHOLE[1] + j) * WHOLE[2] + k
        };
        expected[index(to)] = Record::at(context.neighbours().0 * len + index(from));
    }
    let call = format!(
        "MPI_Sendrecv of an MPI_Type_create_subarray of structs, {PART:?} of {WHOLE:?}, from \
         {from:?} to {to:?}"
    );
    all_same(call, 0, expected, &arrived)
}

pub(super) fn sums(context: &Context) -> Result<()> {
    /// Odd, so that a vectorised sum has a remainder.
    const LEN: usize = 10_007;
    let (rank, size) = (context.rank(), context.size());
    let mine = Vec::from_iter((0..LEN).map(|index| (index + rank + 1) as f64));
    let mut sums = vec![0.0; LEN];
    context.ranks.all_reduce_into(&mine, &mut sums, SystemOperation::sum());
    let expected = (0..LEN).map(|index| (index * size + size * (size + 1) / 2) as f64);
    all_same("MPI_Allreduce with MPI_SUM of MPI_DOUBLE", 0, expected, &sums)
}

/// Sends from `len` records to the next rank, and receives into as many from the previous one. Each
/// side is a count and a datatype that span no more.
fn ring_shift(
    context: &Context,
    len: usize,
    sent: (usize, &Datatype),
    received: (usize, &Datatype),
) -> Result<(Vec<Record>, ffi::MPI_Status)> {
    let outgoing = with_slack(Record::outgoing(context.rank() * len..(context.rank() + 1) * len));
    let mut incoming = vec![Record::default(); outgoing.len()];
    let (previous, next) = context.neighbours();
    // SAFETY: each side spans at most `len` records, and its buffer has twice as many. Any bytes
    // are a valid record or status.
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
            context.comm.raw(),
            &mut status,
        ));
        context.comm.all_ok(passed.map(|()| (incoming, status)))
    }
}
