//! The end of a plan. Dropping one waits for nobody, yet the neighbours learn of it.
//!
//! The links stay until the neighbours have left too: MPI may still use their buffers, and a later
//! communicator could be given their messages.

use std::sync::{Arc, Mutex, MutexGuard};

use super::neighbours::Neighbours;
use crate::comm::runtime::Owned;
use crate::sync::lock;

/// The links of dropped plans that have yet to part.
static PARTING: Mutex<Vec<Hold>> = Mutex::new(Vec::new());

/// The links of a live plan.
pub(super) struct Ties(Option<Hold>);

struct Hold {
    neighbours: Arc<Mutex<Neighbours>>,
    /// Finishes the parting if MPI ends first.
    _end: Owned<()>,
}

impl Ties {
    pub(super) fn new(neighbours: Neighbours) -> Self {
        free_the_parted();
        let neighbours = Arc::new(Mutex::new(neighbours));
        let at_the_end = neighbours.clone();
        let _end = Owned::with_release((), move || {
            while lock(&at_the_end).part().is_ok_and(|parted| !parted) {
                std::thread::yield_now();
            }
        });
        Self(Some(Hold { neighbours, _end }))
    }

    #[inline]
    pub(super) fn neighbours(&self) -> MutexGuard<'_, Neighbours> {
        lock(&self.0.as_ref().expect("it is taken only on drop").neighbours)
    }
}

impl Drop for Ties {
    fn drop(&mut self) {
        lock(&PARTING).extend(self.0.take());
        free_the_parted();
    }
}

fn free_the_parted() {
    lock(&PARTING).retain(|hold| !lock(&hold.neighbours).part().unwrap_or(false));
}
