//! What the ranks compare at the start of a collective call.

use std::fmt::{self, Display};

use mpi::Rank;

use crate::channel::transport::{Link, Packer};
use crate::comm::shared_gather::ATTACHED_BYTES;
use crate::layout::digest;
use crate::records::Records;
use crate::scramble::hash;
use crate::{Operation, Result};

/// Memory for a result below this size is taken for granted, which saves a second agreement.
pub(super) const SMALL_BYTES: usize = 1 << 20;

/// No more than this is attached by all ranks together, since each may read it all.
const MOST_ATTACHED_BYTES: usize = 32 << 10;

/// The arguments that must be the same on all ranks.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) name: &'static str,
    pub(super) root: Option<Rank>,
    pub(super) len: Option<usize>,
    pub(super) operation: Option<Operation>,
}

impl Call {
    pub(super) fn new(name: &'static str, root: Option<Rank>) -> Self {
        Self { name, root, len: None, operation: None }
    }

    /// Passes `local` through if it is `Ok` on all ranks and they make the same call, together with
    /// the least of each of its numbers.
    #[inline]
    pub(super) fn agree<R, const N: usize>(
        &self,
        link: &Link,
        local: Result<(R, [i64; N])>,
    ) -> Result<(R, [i64; N])> {
        let comm = link.comm();
        let local = self.root.map_or(Ok(()), |root| comm.check_rank("root", root)).and(local);
        let numbers = local.as_ref().map_or([0; N], |&(_, numbers)| numbers);
        let local = local.map(|(value, _)| value).map_err(|error| error.within(self.name));

        let operation = self.operation.map_or(0, |operation| operation as u64 + 1);
        let parts = [self.root.unwrap_or(0) as u64, self.len.unwrap_or(0) as u64, operation];
        let digest = hash(digest(self.name), parts);
        let agreed = comm.agree_and_min("a collective call", digest, self, local, numbers)?;
        // A scope's receive may have failed during the wait, and this rank has then left.
        link.unless_failed(|| Ok(agreed))
    }

    /// Whether so many rows of each rank can travel with an agreement, which is the same on all.
    #[inline]
    pub(super) fn can_attach(link: &Link, rows: usize) -> bool {
        let (bytes, comm) = (link.wire.bytes(rows), link.comm());
        comm.shared_gather().is_some()
            && bytes <= ATTACHED_BYTES
            && bytes * comm.size() as usize <= MOST_ATTACHED_BYTES
    }

    /// Has the rows of `packers` travel with the next agreement, end to end, if they can.
    #[inline]
    pub(super) fn attach(link: &Link, packers: &mut [Packer]) {
        let rows = packers.iter().map(|packer| packer.rows).sum();
        if let Some(gather) = link.comm().shared_gather().filter(|_| Self::can_attach(link, rows)) {
            gather.attach(rows, link.wire.row, |mut rest| {
                for packer in packers {
                    let target;
                    (target, rest) = rest.split_at(packer.rows);
                    packer.pack(&link.wire, 0..packer.rows, target);
                }
            });
        }
    }

    /// The rows that `rank` attached, once the ranks have agreed on this call and on nothing since.
    #[inline]
    pub(super) fn attached<'a>(&self, link: &'a Link, rank: Rank) -> Records<'a> {
        let gather = link.comm().shared_gather().expect("the rows could be attached");
        // SAFETY: the rank makes this call too, which attaches rows of the wire and nothing else. They
        // are used up before the call's next agreement.
        unsafe { gather.attached(rank, link.wire.row) }
    }

    /// A later agreement, on a step that may have failed.
    pub(super) fn all_ok<R>(&self, link: &Link, local: Result<R>) -> Result<R> {
        link.comm().all_ok(local.map_err(|error| error.within(self.name)))
    }

    /// Passes on the room for a result, with an agreement unless it `is_small` on all ranks.
    pub(super) fn allocated<R>(&self, link: &Link, is_small: bool, target: Result<R>) -> Result<R> {
        if is_small { target.map_err(|error| link.fail(error)) } else { self.all_ok(link, target) }
    }

    /// Ends the call, with an agreement if unpacking can have failed.
    pub(super) fn finish(&self, link: &Link, unpacked: Result<()>) -> Result<()> {
        if link.wire.is_stream() { self.all_ok(link, unpacked) } else { unpacked }
    }
}

/// One line for each argument, of which an error quotes the first that differs.
impl Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "called `{}`", self.name)?;
        self.root.map_or(Ok(()), |root| writeln!(f, "root {root}"))?;
        self.len.map_or(Ok(()), |len| writeln!(f, "{len} records"))?;
        match self.operation {
            Some(operation) => write!(f, "{operation:?}"),
            None => f.write_str("a function"),
        }
    }
}
