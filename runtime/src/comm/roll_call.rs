//! Finding out that a wait can never end, because a rank has left or is in another call.
//!
//! All our communicators of the same ranks make their agreements on one more, in *rounds* of one
//! non-blocking reduction each. A rank that is in an agreement, or is ending MPI, answers a round as
//! *present*. A rank that has waited elsewhere for a while answers as *away*, and those present then
//! go on to another round. So a quick call costs nothing, and no rank stays unheard for good.
//!
//! The clock only says when to answer. A wait fails on one of two proofs, and never for being long:
//!
//! - An away rank has begun a *step*, such as a channel's collective call, that a present one has not.
//! - All ranks are idle in two rounds, and a count in between finds no message on its way.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use mpi::{Rank, Threading, ffi};

use super::leftovers::discard_leftovers;
use super::progress;
use super::runtime::{Stage, attribute_key, call, ready, when_ending};
use crate::comm::communicator::{Ballot, Comm};
use crate::error::{Error, Result, error};
use crate::sync::lock;

/// How long a rank waits before it answers as away.
const PATIENCE: Duration = Duration::from_millis(500);
/// A wait looks at the clock only after so many tries.
const QUICK_TRIES: u32 = 256;
/// Each holds a communicator until MPI ends, and MPICH has few.
const MOST_GROUPS: usize = 64;
const NOBODY: i64 = i64::MAX;

static ALL: Mutex<Vec<&'static RollCall>> = Mutex::new(Vec::new());

/// A communicator remembers its roll call, since Open MPI compares two in O(ranks²) steps.
// SAFETY: it is first used while MPI is running.
static CACHE_KEY: LazyLock<c_int> = LazyLock::new(|| unsafe { attribute_key(None) });

/// What is counted, to know whether any is still on its way through MPI.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// That there is a message.
    Sent,
    /// That its receiver has taken it.
    Fetched,
}

/// What a rank waits for, other than an agreement.
#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    /// The other ranks, in the last step that it began.
    Step,
    /// Only for others to send, if it is `receiving`, and to fetch, if it is `sending`.
    Messages { receiving: bool, sending: bool },
    /// Something that may end by itself.
    Other,
}

/// A round gives every rank the least of each number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Answer {
    ballot: Ballot,
    are_all_present: i64,
    first_present: i64,
    first_ending: i64,
    steps_of_present: i64,
    minus_steps_of_away: i64,
    /// [`BUSY`], [`IDLE`] or [`STUCK`].
    calm: i64,
}

const BUSY: i64 = 0;
const IDLE: i64 = 1;
/// Idle since the last round, with nothing on its way.
const STUCK: i64 = 2;

pub(crate) struct RollCall {
    pub(crate) comm: Comm,
    rounds: Mutex<Rounds>,
    /// Why some wait could not end. The ranks' channels are out of step from then on.
    verdict: OnceLock<Error>,
    communicators: AtomicU64,
    /// Begun since the last agreement.
    steps: AtomicU64,
    /// It has left a halo or a window since the last agreement, so having begun fewer steps proves nothing.
    is_excused: AtomicBool,
    /// Of each [`Word`], how many have left for each rank, and how many have come to this one.
    told: Vec<[AtomicU64; 2]>,
    heard: [AtomicU64; 2],
}

// SAFETY: there is a roll call only where MPI lets no two threads call it at once.
unsafe impl Sync for RollCall {}
// SAFETY: a request is a name for something inside MPI, and `ready` checks each thread that uses it.
unsafe impl Send for Rounds {}

/// MPI uses the vectors while there is a request, which may outlast the wait that began it.
struct Rounds {
    request: Option<ffi::MPI_Request>,
    /// This rank's, and that of all.
    answers: Vec<Answer>,
    /// From a round in which all are idle to the next: [`RollCall::told`], and then its sum for us.
    counts: Vec<[u64; 2]>,
    is_counting: bool,
    /// The first rank that ended MPI, after whose last round there can be no other.
    ended: Option<i64>,
}

/// One wait's part in the roll call. It must be made anew whenever something has moved.
#[derive(Default)]
pub(crate) struct Wait {
    tries: u32,
    since: Option<Instant>,
    was_idle: bool,
}

impl RollCall {
    /// The one that has the ranks of `comm`, in their order. Either all of them find it, or none.
    ///
    /// # Safety
    ///
    /// MPI must be running, and the communicator live.
    pub(crate) unsafe fn find(comm: ffi::MPI_Comm) -> Option<&'static Self> {
        let all = lock(&ALL);
        all.first()?;
        let (key, mut found, mut is_cached) = (*CACHE_KEY, None::<&'static Self>, 0);
        // SAFETY: passed on from the caller. The attribute is such a reference, which never dangles.
        unsafe {
            ffi::MPI_Comm_get_attr(comm, key, (&raw mut found).cast(), &mut is_cached);
            if is_cached != 0 {
                return found;
            }
            let found = *all.iter().find(|known| {
                let mut likeness = 0;
                call!(MPI_Comm_compare(known.comm.raw(), comm, &mut likeness)).is_ok()
                    && likeness == ffi::RSMPI_CONGRUENT
            })?;
            ffi::MPI_Comm_set_attr(comm, key, std::ptr::from_ref(found).cast_mut().cast());
            Some(found)
        }
    }

    /// Collective. There is none if threads may make calls in another order on each rank.
    pub(crate) fn start(parent: &Comm) -> Result<Option<&'static Self>> {
        let is_ordered = mpi::environment::threading_support() < Threading::Multiple;
        let has_room = lock(&ALL).len() < MOST_GROUPS;
        if parent.size() == 1 || !parent.all(is_ordered && has_room)? {
            return Ok(None);
        }
        let (answers, counts) = (vec![Answer::zeroed(); 2], Vec::new());
        let rounds = Rounds { request: None, answers, counts, is_counting: false, ended: None };
        let new = Box::leak(Box::new(Self {
            // SAFETY: the parent has just been used.
            comm: unsafe { Comm::plain_duplicate(parent.raw()) }?,
            rounds: Mutex::new(rounds),
            verdict: OnceLock::new(),
            communicators: AtomicU64::new(0),
            steps: AtomicU64::new(0),
            is_excused: AtomicBool::new(false),
            told: (0..parent.size()).map(|_| Default::default()).collect(),
            heard: Default::default(),
        }));
        lock(&ALL).push(new);
        when_ending(Stage::RollCalls, take_leave);
        Ok(Some(new))
    }

    /// A number for a new communicator of these ranks, the same on all.
    pub(crate) fn next_number(&self) -> u64 {
        self.communicators.fetch_add(1, Relaxed) + 1
    }

    #[inline]
    pub(crate) fn begin_step(&self) {
        increment(&self.steps);
    }

    pub(crate) fn excuse(&self) {
        self.is_excused.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn tell(&self, word: Word, to: Rank) {
        increment(&self.told[to as usize][word as usize]);
    }

    #[inline]
    pub(crate) fn hear(&self, word: Word) {
        increment(&self.heard[word as usize]);
    }

    #[inline]
    pub(crate) fn verdict(&self) -> Result<()> {
        self.verdict.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Waits until all ranks are present, and gives the least of their ballots.
    pub(crate) fn meet(&self, ballot: Ballot) -> Result<Ballot> {
        ready()?;
        let mut wait = Wait::default();
        loop {
            if let Some(least) = self.attend(&mut wait, Some(ballot))? {
                return Ok(least);
            }
            progress::advance_all();
            if wait.is_long() {
                discard_leftovers();
            }
        }
    }

    /// One try at [`meet`](Self::meet). A rank that is ending MPI has no ballot.
    fn attend(&self, wait: &mut Wait, ballot: Option<Ballot>) -> Result<Option<Ballot>> {
        let (rounds, rank) = (&mut *lock(&self.rounds), self.comm.rank().into());
        if rounds.request.is_none() && rounds.ended.is_none() {
            // A rank that is ending MPI or dropping a file is not about to recover.
            let is_excused = self.is_excused.load(Relaxed)
                && ballot.is_some_and(|ballot| ballot.do_all_insist == 0);
            let answer = Answer {
                ballot: ballot.unwrap_or(Ballot::zeroed()),
                are_all_present: 1,
                first_present: rank,
                first_ending: if ballot.is_none() { rank } else { NOBODY },
                steps_of_present: if is_excused { NOBODY } else { self.steps.load(Relaxed) as i64 },
                minus_steps_of_away: 0,
                calm: wait.calm(rounds, progress::is_idle(), true),
            };
            self.answer(rounds, answer)?;
        }
        let least = self.advance(rounds)?;
        rounds.ended.map_or(Ok(least), |rank| Err(has_ended(rank)))
    }

    #[cold]
    fn attend_from_afar(&self, wait: &mut Wait, awaited: Awaited) -> Result<()> {
        let rounds = &mut *lock(&self.rounds);
        if rounds.request.is_some() {
            wait.since = None;
            self.advance(rounds)?;
        } else if wait.since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            self.verdict()?;
            let has_all = |word: Word| {
                let told = rounds.counts.last().map_or(0, |told| told[word as usize]);
                told <= self.heard[word as usize].load(Relaxed)
            };
            let (steps, calm) = match awaited {
                Awaited::Step => (self.steps.load(Relaxed), wait.calm(rounds, false, false)),
                Awaited::Other => (0, wait.calm(rounds, false, false)),
                Awaited::Messages { receiving, sending } => {
                    let has_all =
                        (!receiving || has_all(Word::Sent)) && (!sending || has_all(Word::Fetched));
                    (0, wait.calm(rounds, true, has_all))
                }
            };
            let answer = Answer {
                first_present: NOBODY,
                first_ending: NOBODY,
                steps_of_present: NOBODY,
                minus_steps_of_away: -(steps as i64),
                calm,
                ..Answer::zeroed()
            };
            self.answer(rounds, answer)?;
        }
        self.verdict()
    }

    fn answer(&self, rounds: &mut Rounds, answer: Answer) -> Result<()> {
        const LEN: i32 = (size_of::<Answer>() / size_of::<i64>()) as i32;
        ready()?;
        rounds.answers[0] = answer;
        // SAFETY: both answers are so many numbers, and are left alone while there is a request.
        unsafe {
            let (ours, mut request) = (rounds.answers.as_mut_ptr(), ffi::RSMPI_REQUEST_NULL);
            let (all, integer, least) = (ours.add(1).cast(), ffi::RSMPI_INT64_T, ffi::RSMPI_MIN);
            let comm = self.comm.raw();
            call!(MPI_Iallreduce(ours.cast(), all, LEN, integer, least, comm, &mut request))?;
            rounds.request = Some(request);
        }
        Ok(())
    }

    /// Acts on a round that is over, in the same way on all ranks. Gives its ballot if all were present.
    fn advance(&self, rounds: &mut Rounds) -> Result<Option<Ballot>> {
        let (Some(request), mut is_over) = (&mut rounds.request, 0) else { return Ok(None) };
        ready()?;
        // SAFETY: the request is live.
        unsafe { call!(MPI_Test(request, &mut is_over, ffi::RSMPI_STATUS_IGNORE)) }?;
        if rounds.request.take_if(|_| is_over != 0).is_none()
            || std::mem::take(&mut rounds.is_counting)
        {
            return Ok(None);
        }
        let (all, has_counted) =
            (rounds.answers[1], !std::mem::take(&mut rounds.counts).is_empty());
        if all.are_all_present == 1 {
            self.steps.store(0, Relaxed);
            self.is_excused.store(false, Relaxed);
            rounds.ended = Some(all.first_ending).filter(|&rank| rank != NOBODY);
            if let Some(rank) = rounds.ended {
                self.verdict.get_or_init(|| has_ended(rank));
            }
            return Ok(Some(all.ballot));
        }
        if -all.minus_steps_of_away > all.steps_of_present || all.calm == STUCK {
            self.verdict.get_or_init(|| all.verdict());
        } else if all.calm == IDLE && !has_counted {
            self.count(rounds)?;
        }
        Ok(None)
    }

    /// Starts to add up, for each rank, what the others have told it.
    fn count(&self, rounds: &mut Rounds) -> Result<()> {
        let told = self.told.iter().map(|told| told.each_ref().map(|count| count.load(Relaxed)));
        rounds.counts = told.chain([[0; 2]]).collect();
        // SAFETY: there are two numbers for each rank and then room for two, which stay meanwhile.
        unsafe {
            let (from, mut request) = (rounds.counts.as_mut_ptr(), ffi::RSMPI_REQUEST_NULL);
            let (to, from) = (from.add(self.told.len()).cast(), from.cast());
            let (integer, sum, comm) = (ffi::RSMPI_UINT64_T, ffi::RSMPI_SUM, self.comm.raw());
            call!(MPI_Ireduce_scatter_block(from, to, 2, integer, sum, comm, &mut request))?;
            (rounds.request, rounds.is_counting) = (Some(request), true);
        }
        Ok(())
    }
}

impl Wait {
    /// Call it after each try that fails. It is an error once the wait is known to be endless.
    #[inline]
    pub(crate) fn check(&mut self, comm: &Comm, awaited: impl FnOnce() -> Awaited) -> Result<()> {
        match comm.roll_call() {
            Some(roll_call) if self.is_long() => roll_call.attend_from_afar(self, awaited()),
            _ => Ok(()),
        }
    }

    #[inline]
    fn is_long(&mut self) -> bool {
        self.tries = self.tries.saturating_add(1);
        self.tries > QUICK_TRIES
    }

    fn calm(&mut self, rounds: &Rounds, is_idle: bool, has_all: bool) -> i64 {
        let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
        match is_idle {
            true if was_idle && has_all && !rounds.counts.is_empty() => STUCK,
            true => IDLE,
            false => BUSY,
        }
    }
}

impl Answer {
    fn verdict(&self) -> Error {
        match (self.first_ending, self.first_present) {
            (NOBODY, NOBODY) => error!(
                Input,
                "all ranks wait for messages that none is sending or receiving: \
                 ranks that send to each other need `exchange` or a `scope`"
            ),
            (NOBODY, rank) => error!(
                Input,
                "this call would wait for ever: rank {rank} waits in another, \
                 such as dropping a file after an error of its own"
            ),
            (rank, _) => has_ended(rank),
        }
    }
}

fn has_ended(rank: i64) -> Error {
    error!(
        Mpi,
        "this call would wait for ever: rank {rank} is ending MPI, perhaps after an error of its own"
    )
}

/// Why some wait of this rank could not end, if that is known.
pub(crate) fn any_verdict() -> Result<()> {
    lock(&ALL).iter().try_for_each(|roll_call| roll_call.verdict())
}

/// Stays present in every roll call until all its ranks are, whether they are ending too or not.
fn take_leave() {
    let mut open = Vec::from_iter(lock(&ALL).iter().map(|&all| (all, Wait::default())));
    while !open.is_empty() {
        discard_leftovers();
        open.retain_mut(|(roll_call, wait)| roll_call.attend(wait, None).is_ok());
        // The others may work for hours yet, perhaps on this core.
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// One thread at a time counts, so this needs no locked instruction.
#[inline]
fn increment(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}
