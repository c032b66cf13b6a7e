//! Filtering several chunks at once, on the cores that this process has to itself.
//!
//! The threads call neither MPI nor HDF5, and end before the call that started them returns.

#![forbid(unsafe_code)]

use std::sync::{LazyLock, Mutex};
use std::{env, thread};

use super::pipeline::Context;
use crate::error::Result;
use crate::sync::lock;

/// Each chunk of a batch is in memory up to four times.
const MAX_BATCH_BYTES: usize = 12 << 20;
/// Starting a thread costs as much as filtering a tenth of this.
const MIN_THREAD_BYTES: usize = 256 << 10;

/// Where launchers give the number of ranks on this node. Slurm's has a list, such as `32(x4),16`.
const RANKS_ON_NODE: [&str; 4] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
];
/// Any of these shows that the process is a rank.
const RANK: [&str; 3] = ["PMI_RANK", "PMIX_RANK", "ALPS_APP_PE"];

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread_count(cores, |name| env::var(name).ok())
});

/// Ranks may or may not share the `cores` that each is allowed on, so they are taken to share them.
/// This goes by the launcher, since a serial file or a small communicator knows nothing of the others.
pub(super) fn thread_count(cores: usize, variable: impl Fn(&str) -> Option<String>) -> usize {
    let numbers = |name: &&str| {
        let text = variable(name)?;
        let entries = text.split(',').map(|entry| entry.split('(').next()?.trim().parse().ok());
        entries.collect::<Option<Vec<usize>>>()
    };
    let chosen = ["H5MPI_THREADS", "OMP_NUM_THREADS"].iter().find_map(numbers);
    let ranks = RANKS_ON_NODE.iter().find_map(numbers).and_then(|ranks| ranks.into_iter().max());
    let threads = match (chosen, ranks) {
        (Some(chosen), _) => chosen[0].min(cores),
        (None, Some(ranks)) => cores / ranks.max(1),
        (None, None) if RANK.iter().any(|name| variable(name).is_some()) => 1,
        (None, None) => cores,
    };
    threads.max(1)
}

/// How many chunks of this size to filter at once: a few for each thread.
pub(crate) fn batch_len(chunk_bytes: usize) -> usize {
    let wanted = match *THREADS {
        1 => 1,
        threads => threads * (2_usize << 20).div_ceil(chunk_bytes),
    };
    wanted.min(MAX_BATCH_BYTES / chunk_bytes).max(1)
}

/// The codecs and the buffers of one transfer, which serve all its columns and rounds.
#[derive(Default)]
pub(crate) struct Workers {
    contexts: Vec<Context>,
    spare_buffers: Vec<Vec<u8>>,
}

impl Workers {
    pub(super) fn buffer(&mut self) -> Vec<u8> {
        self.spare_buffers.pop().unwrap_or_default()
    }

    pub(super) fn recycle(&mut self, buffer: Vec<u8>) {
        self.spare_buffers.push(buffer);
    }

    /// Does `work` on each job, which is a chunk of `chunk_bytes`.
    pub(super) fn run<J: Send>(
        &mut self,
        jobs: &mut [J],
        chunk_bytes: usize,
        work: impl Fn(&mut J, &mut Context) -> Result<()> + Sync,
    ) -> Result<()> {
        let worthwhile = jobs.len().saturating_mul(chunk_bytes) / MIN_THREAD_BYTES;
        let threads = THREADS.min(worthwhile).min(jobs.len()).max(1);
        self.contexts.resize_with(self.contexts.len().max(threads), Default::default);
        let queue = Mutex::new(jobs.iter_mut().enumerate());
        let serve = |context: &mut Context| {
            let mut jobs = std::iter::from_fn(|| lock(&queue).next());
            jobs.find_map(|(index, job)| Some((index, work(job, context).err()?)))
        };
        let (own, others) = self.contexts[..threads].split_at_mut(1);
        let first_failure = thread::scope(|scope| {
            // If the system refuses a thread, the others do its share.
            let spawn =
                |context| thread::Builder::new().spawn_scoped(scope, || serve(context)).ok();
            let others = Vec::from_iter(others.iter_mut().filter_map(spawn));
            let own = serve(&mut own[0]);
            let joined = others.into_iter().map(|other| other.join());
            let failures = joined
                .filter_map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            failures.chain(own).min_by_key(|(index, _)| *index)
        });
        first_failure.map_or(Ok(()), |(_, error)| Err(error))
    }
}
