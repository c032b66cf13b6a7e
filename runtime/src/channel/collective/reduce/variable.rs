//! A reduction of records of variable size, whose steps move whole vectors.
#![forbid(unsafe_code)]

use super::combine::apply;
use super::fixed::swap;
use super::schedule::{Goal, Step, steps};
use crate::channel::transport::{Link, transfer_all};
use crate::records::{Destination, NewVec, Records, RecordsMut, new_vec};
use crate::{H5MpiType, Result};

/// The length that a rank announces once it has failed.
const NOTHING: usize = usize::MAX;

/// The inner error is that of a value which this rank could not send or receive. It still takes part
/// in the remaining steps.
pub(super) fn reduce<T: H5MpiType>(
    link: &Link,
    goal: Goal,
    records: Records,
    function: impl Fn(&T, &T) -> T,
    target: Option<RecordsMut>,
) -> Result<Result<()>> {
    let (wire, rank, len) = (&link.wire, link.comm().rank(), records.len());
    let mut partial = new_vec::<T>(|vector| wire.copy(records, vector.reserve(len)?));
    for step in steps(goal, rank, link.comm().size(), len, false) {
        match (swap_vectors(link, &step, &partial)?, &mut partial) {
            (Err(error), _) => partial = Err(error),
            (Ok(Some(theirs)), Ok(ours)) if step.combines => {
                for (ours, theirs) in ours.iter_mut().zip(&theirs) {
                    apply(&function, ours, theirs, step.receives_from_below(rank));
                }
            }
            (Ok(Some(theirs)), _) => partial = Ok(theirs),
            (Ok(None), _) => {}
        }
    }
    Ok(partial.and_then(|result| match target {
        Some(target) => wire.copy(Records::of_any(&result), target),
        None => Ok(()),
    }))
}

/// Makes the send and the receive of a step, each after its length. Gives the records, if any came.
fn swap_vectors<T: H5MpiType>(
    link: &Link,
    step: &Step,
    ours: &Result<Vec<T>>,
) -> Result<Result<Option<Vec<T>>>> {
    let (wire, mut theirs) = (&link.wire, NewVec::reusing(Vec::new()));
    let ends = ours
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|ours| Ok((wire.packer(Records::of_any(ours))?, theirs.reserve(ours.len())?)));
    let (rows, mut coming) = (ends.as_ref().map_or(NOTHING, |(packer, _)| packer.rows), NOTHING);
    let (sent, got) = (bytemuck::bytes_of(&rows), bytemuck::bytes_of_mut(&mut coming));
    swap(link, step, Records::bytes(sent, 1), RecordsMut::bytes(got, 1))?;

    let (packer, unpacker, outcome) = match ends {
        Ok((packer, target)) => (Some(packer), wire.unpacker(target, coming), Ok(())),
        Err(error) => (None, wire.discarder(coming), Err(error)),
    };
    let to = step.send.as_ref().map(|&(_, to)| to);
    let from = step.receive.as_ref().map(|&(_, from)| from).filter(|_| coming != NOTHING);
    let (sends, receives) =
        (Vec::from_iter(to.zip(packer)), Vec::from_iter(from.zip(Some(unpacker))));
    let unpacked = transfer_all(link, sends, receives, false, || true)?;
    Ok(outcome.and(unpacked).map(|()| from.map(|_| theirs.finish())))
}
