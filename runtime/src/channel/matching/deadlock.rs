//! Finding out that a receive waits for a message which nobody is left to send.
#![forbid(unsafe_code)]

use std::time::Duration;

use mpi::Rank;

use super::queue::Queue;
use crate::channel::address::Origin;
use crate::comm::communicator::{Comm, departure};
use crate::comm::counter::Peers;
use crate::error::{Error, error};

/// After so long a wait, a receive asks whether its sender has ended. If so, it waits as long again
/// for a message that was still on its way.
const LONG_WAIT: Duration = Duration::from_millis(500);

/// Watches one wait.
#[derive(Default)]
pub(super) struct Watch {
    /// How many of the possible senders are known to have ended.
    ended: Rank,
    /// How long the wait had lasted when the last of them was found.
    since: Duration,
}

impl Watch {
    /// The error of a receive that accepts `from`, if its message can no longer come.
    #[cold]
    pub(super) fn deadlock(
        &mut self,
        comm: &Comm,
        queue: &Queue,
        from: Origin,
        waited: Duration,
    ) -> Option<Error> {
        let (rank, size) = (comm.rank(), comm.size());
        let others = from.rank.map_or(size - 1, |sender| (sender != rank).into());
        let other = |index| from.rank.unwrap_or((rank + 1 + index) % size);
        while self.ended < others {
            if waited < LONG_WAIT || !comm.has_ended(other(self.ended)) {
                return None;
            }
            (self.ended, self.since) = (self.ended + 1, waited);
        }
        if queue.to_self.iter().any(|&own| from.accepts(own)) {
            return None;
        }
        match others {
            0 => Some(error!(
                Deadlock,
                "rank {rank} would wait for ever for a message from itself, which it has not sent"
            )),
            _ => (waited > self.since + LONG_WAIT).then(|| departure(other(0))),
        }
    }
}
