//! Discarding the messages that a dropped channel never received.
//!
//! MPI would give them to the next communicator with the same context, and so to a channel of
//! another type.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use super::communicator::Comm;
use super::teardown::Teardown;

/// How many more messages this rank has sent through MPI than it has asked for.
pub(crate) struct Balance(Arc<AtomicI64>, #[expect(dead_code)] Teardown);

impl Balance {
    pub(crate) fn new(comm: &mut Comm, _: c_int) -> Self {
        let balance = Arc::new(AtomicI64::new(0));
        let (last, polled) = (Arc::clone(&balance), Arc::clone(&balance));
        let close = move |comm: &Comm| {
            while comm.sums([last.load(Relaxed) as u64]).is_ok_and(|[sum]| sum as i64 > 0) {
                discard(comm, &last);
            }
        };
        Self(
            balance,
            Teardown::new(comm, Duration::ZERO, close).polling(move |comm| discard(comm, &polled)),
        )
    }

    #[inline]
    pub(crate) fn add(&self, messages: i64) {
        self.0.store(self.0.load(Relaxed) + messages, Relaxed);
    }

    /// After a failure the counts mean nothing, and no rank must wait for them to even out.
    pub(crate) fn write_off(&self) {
        self.0.store(i32::MIN.into(), Relaxed);
    }
}

fn discard(comm: &Comm, balance: &AtomicI64) {
    while let Ok(Some(message)) = comm.iprobe(None, None) {
        drop(
            comm.irecv_bytes(&mut vec![0; message.bytes()], message.source(), message.tag())
                .and_then(|mut request| request.wait()),
        );
        balance.fetch_sub(1, Relaxed);
    }
}
