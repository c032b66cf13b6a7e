//! What becomes of the communicator of a channel that is dropped.
//!
//! MPI would give a message that was never received to the next communicator with the same number,
//! and so to a channel of another type. A communicator is therefore freed only once all its ranks
//! have dropped it and thrown away what was left. They find that out without waiting for each other.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use mpi::ffi;

use super::roll_call::{RollCall, Word};
use super::runtime::{Stage, call, when_ending};
use crate::comm::communicator::Comm;
use crate::convert::Buffer;
use crate::error::Result;
use crate::sync::lock;

static RETIRED: Mutex<Vec<Retired>> = Mutex::new(Vec::new());

/// How many more messages this rank has sent through MPI than it has asked for.
pub(crate) struct Balance(Arc<AtomicI64>);

struct Retired {
    comm: ffi::MPI_Comm,
    balance: i64,
    counted_tag: c_int,
    roll_call: Option<&'static RollCall>,
    /// Adds up the balances: this rank's is the first number, and the sum lands in the second.
    sum: Option<(ffi::MPI_Request, Vec<i64>)>,
}

// SAFETY: the handles are names for things inside MPI, which only threads that may call it use.
unsafe impl Send for Retired {}

impl Balance {
    /// Takes over the freeing of `comm`, as all its ranks must. The roll call counts the messages
    /// that have `counted_tag`.
    pub(crate) fn new(comm: &mut Comm, counted_tag: c_int) -> Self {
        let balance = Arc::new(AtomicI64::new(0));
        let (last, roll_call) = (Arc::clone(&balance), comm.roll_call());
        comm.release_with(move |comm| {
            lock(&RETIRED).push(Retired {
                comm,
                balance: last.load(Relaxed),
                counted_tag,
                roll_call,
                sum: None,
            });
            discard_leftovers();
            when_ending(Stage::Leftovers, || {
                while !lock(&RETIRED).is_empty() {
                    discard_leftovers();
                    std::thread::yield_now();
                }
            });
        });
        Self(balance)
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

/// Throws away what has come for dropped channels, and frees the communicators that nothing is left in.
pub(crate) fn discard_leftovers() {
    lock(&RETIRED).retain_mut(|retired| {
        // SAFETY: a communicator is retired only while MPI works, and the communicator is freed once.
        unsafe {
            match retired.is_empty() {
                Ok(false) => return true,
                Ok(true) => drop(call!(MPI_Comm_free(&mut retired.comm))),
                // MPI may still write the sum.
                Err(_) => std::mem::forget(retired.sum.take()),
            }
        }
        false
    });
}

impl Retired {
    /// Whether all ranks have found that no message is left. If some are, they count again.
    unsafe fn is_empty(&mut self) -> Result<bool> {
        // SAFETY: the caller vouches for MPI, and the numbers stay in place while the request lives.
        unsafe {
            self.discard_messages()?;
            if let Some((request, sum)) = &mut self.sum {
                let mut is_known = 0;
                call!(MPI_Test(request, &mut is_known, ffi::RSMPI_STATUS_IGNORE))?;
                if is_known == 0 || sum[1] <= 0 {
                    return Ok(is_known != 0);
                }
            }
            let (request, sum) = self.sum.insert((ffi::RSMPI_REQUEST_NULL, vec![self.balance, 0]));
            let (from, to) = (sum.as_ptr().cast(), sum.as_mut_ptr().add(1).cast());
            let (integer, add) = (ffi::RSMPI_INT64_T, ffi::RSMPI_SUM);
            call!(MPI_Iallreduce(from, to, 1, integer, add, self.comm, request)).map(|()| false)
        }
    }

    unsafe fn discard_messages(&mut self) -> Result<()> {
        let (mut found, mut len, mut status) = (0, 0, MaybeUninit::<ffi::MPI_Status>::zeroed());
        // SAFETY: the caller vouches for MPI, and the buffer has room for the message that was found.
        unsafe {
            let (any_rank, any_tag) = (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_ANY_TAG);
            let (byte, comm, status) = (ffi::RSMPI_UINT8_T, self.comm, status.as_mut_ptr());
            loop {
                call!(MPI_Iprobe(any_rank, any_tag, comm, &mut found, status))?;
                if found == 0 {
                    return Ok(());
                }
                call!(MPI_Get_count(status, byte, &mut len))?;
                let mut bytes = Buffer::uninit(len as usize, 1)?;
                let (from, tag) = ((*status).MPI_SOURCE, (*status).MPI_TAG);
                call!(MPI_Recv(bytes.as_mut_ptr().cast(), len, byte, from, tag, comm, status))?;
                self.balance -= 1;
                self.roll_call
                    .filter(|_| tag == self.counted_tag)
                    .inspect(|all| all.hear(Word::Sent));
            }
        }
    }
}
