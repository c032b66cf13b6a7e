//! Ending MPI, and with it the job if this rank has failed.

use std::time::{Duration, Instant};

use mpi::ffi;

use super::communicator;
use super::liveness::Monitor;
use super::runtime::{self, ready};
use super::teardown;
use crate::error::Result;
use crate::exit;

/// How long a failed rank waits for the others to print their errors and exit too.
const GRACE: Duration = Duration::from_secs(1);
/// The same, if it failed because another rank had left. That one has the error that matters, and
/// may still be dropping files.
const GRACE_AFTER_DEPARTURE: Duration = Duration::from_secs(8);
/// How long the clean-up of a failed job may take.
const CLEAN_UP_SECONDS: u32 = 20;

/// Has MPI end when the process exits. Not collective.
pub(crate) fn end_mpi_at_exit() -> Result<()> {
    ready()?;
    clean_up_when_mpi_ends();
    if exit::KNOWS_STATUS {
        exit::call_at_exit(end_mpi);
    }
    Ok(())
}

pub(crate) fn universe_dropped() {
    runtime::abort_if_panicking();
    if !exit::KNOWS_STATUS {
        end_mpi(0);
    }
}

/// Has the pending teardowns run when MPI ends, whoever ends it.
pub(super) fn clean_up_when_mpi_ends() {
    runtime::before_releases(|| {
        wait_for_all_ranks(|| true);
        teardown::run_all();
    });
}

fn end_mpi(status: i32) {
    if mpi::is_finalized() {
        return;
    }
    runtime::admit_this_thread();
    if status != 0 {
        // If the clean-up blocks, this signal ends the process, and the launcher then ends the job.
        // SAFETY: the call has no preconditions.
        unsafe { libc::alarm(GRACE_AFTER_DEPARTURE.as_secs() as u32 + CLEAN_UP_SECONDS) };
        let grace =
            if communicator::has_reported_departure() { GRACE_AFTER_DEPARTURE } else { GRACE };
        let deadline = Instant::now() + grace;
        // `MPI_Finalize` would wait for any rank that is not known to be exiting.
        let can_hear_all = Monitor::exists_for_world();
        wait_for_all_ranks(|| {
            if Instant::now() > deadline {
                runtime::abort(status);
            }
            can_hear_all
        });
    }
    runtime::release_all();
    // SAFETY: MPI is running, and `ready` refuses every later call.
    unsafe { ffi::MPI_Finalize() };
}

/// Leaves every communicator, and waits until the other ranks have too, and `may_return` agrees.
/// Meanwhile their collective calls with this rank fail.
fn wait_for_all_ranks(mut may_return: impl FnMut() -> bool) {
    super::idle::stop_tasks();
    let mut monitors = Monitor::take_all();
    teardown::drop_all();
    loop {
        monitors.retain_mut(|monitor| monitor.have_all_ended() == Ok(false));
        if may_return() & teardown::poll_dropped() & communicator::try_close_all()
            && monitors.is_empty()
        {
            return;
        }
        // The others may work for hours yet, perhaps on this core.
        std::thread::sleep(Duration::from_micros(50));
    }
}
