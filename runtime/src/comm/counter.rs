//! How ranks synchronise in shared memory.
//!
//! A rank announces each step of its own by raising a [`Counter`] that only it writes. Whatever it
//! did before is then visible to the ranks that see the new value. It closes the counter when it
//! will take no more steps, so that nobody waits for it in vain.
#![forbid(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use mpi::Rank;

/// What a wait needs from the communicator of the ranks.
pub(crate) trait Peers {
    /// Whether the process of `rank` is known to be exiting. The first call sends it a message, so
    /// ask only once a wait has become long.
    fn has_ended(&self, rank: Rank) -> bool;

    /// Lets this rank's messages advance.
    fn progress(&self);

    fn own_rank(&self) -> Rank;
}

/// A number that starts at zero, and that one rank raises.
#[derive(Zeroable)]
pub(crate) struct Counter(AtomicU64);

const CLOSED: u64 = 1 << 63;

impl Counter {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire) & !CLOSED
    }

    #[inline]
    pub(crate) fn publish(&self, value: u64) {
        self.0.store(value, Release);
    }

    pub(crate) fn close(&self) {
        self.0.fetch_or(CLOSED, Release);
    }

    /// Waits until `owner` has published at least `least`, and gives the value. It is `None` if that
    /// rank has closed the counter or ended first.
    #[inline]
    pub(crate) fn wait(&self, least: u64, comm: &impl Peers, owner: Rank) -> Option<u64> {
        // A closed counter is greater than any value.
        let poll = || Some(self.0.load(Acquire)).filter(|&value| value >= least);
        wait_for(comm, owner, poll).map(|value| value & !CLOSED).filter(|&value| value >= least)
    }
}

/// One rank's half of a rendezvous that either both of two ranks take part in, or neither.
#[derive(Zeroable)]
pub(crate) struct Handshake(AtomicU64);

impl Handshake {
    /// Offers `key` for so many tries, and tells whether `theirs` has offered the same. A key
    /// must not come twice. After a success, this half must stay as it is until the other rank has
    /// returned too.
    #[inline]
    pub(crate) fn meet(&self, theirs: &Self, key: u64, mut tries: usize) -> bool {
        let [offered, leaving, left] = [1, 2, 3].map(|state| key << 2 | state);
        self.0.store(offered, SeqCst);
        loop {
            let seen = theirs.0.load(SeqCst);
            if seen == offered {
                return true;
            } else if seen == left || tries == 0 && seen != leaving {
                // As in Dekker's algorithm: a rank that has seen our offer has made its own before,
                // so we see that one here.
                self.0.store(leaving, SeqCst);
                let is_alone = ![offered, leaving].contains(&theirs.0.load(SeqCst));
                self.0.store(if is_alone { left } else { offered }, SeqCst);
                if is_alone {
                    return false;
                }
            }
            tries = tries.saturating_sub(1);
            std::hint::spin_loop();
        }
    }
}

/// A readers-writer ticket lock. It is first come, first served, so a rank that polls cannot starve
/// one that writes. Both counts have writers in their low half, and readers in their high half.
#[derive(Zeroable)]
pub(crate) struct TicketLock {
    requested: AtomicU64,
    released: AtomicU64,
    /// The last rank that took the lock.
    holder: AtomicU64,
}

impl TicketLock {
    const WRITER: u64 = 1;
    const READER: u64 = 1 << 32;

    /// Takes the lock, or gives the rank that has ended with it.
    #[inline]
    pub(crate) fn lock(&self, comm: &impl Peers, exclusive: bool) -> Result<(), Rank> {
        let (unit, awaited) =
            if exclusive { (Self::WRITER, u64::MAX) } else { (Self::READER, Self::READER - 1) };
        let earlier = self.requested.fetch_add(unit, Relaxed);
        let is_free = || (self.released.load(Acquire) ^ earlier) & awaited == 0;
        while !is_free() {
            let holder = self.holder.load(Relaxed);
            let has_moved = || is_free() || self.holder.load(Relaxed) != holder;
            wait_for(comm, holder as Rank, || has_moved().then_some(())).ok_or(holder as Rank)?;
        }
        self.holder.store(comm.own_rank() as u64, Relaxed);
        Ok(())
    }

    #[inline]
    pub(crate) fn unlock(&self, exclusive: bool) {
        self.released.fetch_add(if exclusive { Self::WRITER } else { Self::READER }, Release);
    }
}

/// Polls until there is a result, which depends on rank `peer`. It is `None` if that rank has ended.
#[inline]
pub(crate) fn wait_for<T>(
    comm: &impl Peers,
    peer: Rank,
    mut poll: impl FnMut() -> Option<T>,
) -> Option<T> {
    const SPINS: u32 = 256;
    /// Asking whether a rank has ended costs a message.
    const LONG_WAIT: Duration = Duration::from_millis(100);

    for _ in 0..SPINS {
        if let Some(result) = poll() {
            return Some(result);
        }
        std::hint::spin_loop();
    }
    let start = Instant::now();
    loop {
        let has_ended = start.elapsed() > LONG_WAIT && comm.has_ended(peer);
        if let result @ Some(_) = poll() {
            return result;
        } else if has_ended {
            return None;
        }
        // The peer may be waiting for one of our messages.
        comm.progress();
        std::thread::yield_now();
    }
}
