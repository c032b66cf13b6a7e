//! Bytes between ranks that have agreed on a type.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use mpi::{Rank, ffi};

use super::butterfly::Butterfly;
use super::nearby::{Nearby, Neighbour};
use super::tags;
use super::wire::{Pick, Wire};
use crate::channel::address::Tag;
use crate::comm::communicator::Comm;
use crate::comm::leftovers::Balance;
use crate::comm::progress;
use crate::comm::roll_call::{Awaited, Wait, Word, any_verdict};
use crate::comm::runtime::{call, end_job, on_unwind, ready};
use crate::comm::shared::wait_until;
use crate::error::{Error, Result, ensure};
use crate::layout::Layout;

/// Records travel whole, so this keeps each message and each buffer small.
const MAX_RECORD_BYTES: usize = 64 << 20;

/// One end of one message: its bytes, of which there are far fewer than 2 GiB, and the other rank.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) start: *mut u8,
    pub(crate) len: usize,
    pub(crate) peer: Rank,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: *const u8, len: usize, peer: Rank) -> Self {
        Self { start: start.cast_mut(), len, peer }
    }
}

/// A message in flight. MPI has let go of its bytes once this is complete, or dropped.
pub(crate) struct MpiRequest(Option<ffi::MPI_Request>);

/// What all calls on one channel share. Each layer above adds its methods to it.
pub(crate) struct Link {
    pub(crate) comm: Comm,
    pub(crate) wire: Wire,
    pub(crate) nearby: Option<Nearby>,
    greatest_tag: Tag,
    balance: Balance,
    /// How many have begun.
    pub(crate) meetings: Cell<u64>,
    /// The heads that this rank has sent to itself, and that have yet to come.
    pub(crate) own_heads: Cell<usize>,
    /// Set whenever a head has come or records have moved.
    pub(crate) has_moved: Cell<bool>,
    /// After a failure in MPI, no one knows which messages are still to come.
    failure: OnceCell<Error>,
    in_collective: Cell<bool>,
}

impl Link {
    pub(crate) fn new(
        mut comm: Comm,
        layout: &'static Layout,
        pick: Pick,
        shares_memory: bool,
    ) -> Result<Self> {
        let greatest_tag = tags::greatest()?;
        let order = if cfg!(target_endian = "big") { "big" } else { "little" };
        let (lines, size) = (layout.schema_lines(), layout.packed_size());
        let schema = format!("{lines}{size} bytes of {order}-endian data");
        let packed = comm.agree("the record type", &schema, Self::packed_wire(layout, pick))?;
        let is_verbatim = comm.all_have(layout.memory_fingerprint())? && !layout.has_skipped();
        let wire = if is_verbatim { Wire::verbatim(layout, pick) } else { packed };
        // Guests have a round of their own.
        let rounds = Butterfly::new(&comm).rounds + 1;
        let nearby = if shares_memory { Nearby::new(&comm, rounds)? } else { None };
        let balance = Balance::new(&mut comm, tags::HEAD);
        let (meetings, own_heads, has_moved, failure, in_collective) = Default::default();
        Ok(Self {
            comm,
            wire,
            nearby,
            greatest_tag,
            balance,
            meetings,
            own_heads,
            has_moved,
            failure,
            in_collective,
        })
    }

    fn packed_wire(layout: &'static Layout, pick: Pick) -> Result<Wire> {
        layout.require_data()?;
        let (name, size) = (layout.name(), layout.size());
        ensure!(
            size <= MAX_RECORD_BYTES,
            Limit,
            "`{name}` has {size} bytes, but a channel's records have at most {MAX_RECORD_BYTES}"
        );
        Wire::packed(layout, pick)
    }

    /// Succeeds if this thread may call MPI, and the channel has not failed for good.
    #[inline]
    pub(crate) fn ready(&self) -> Result<()> {
        ready()?;
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))?;
        self.remember(self.comm.roll_call().map_or(Ok(()), |roll_call| roll_call.verdict()))
    }

    #[inline]
    pub(crate) fn count_head_from(&self, rank: Rank) {
        self.own_heads.set(self.own_heads.get() - usize::from(rank == self.comm.rank()));
        self.has_moved.set(true);
    }

    /// Counts a word that is on its way to a rank through MPI, for the roll call.
    #[inline]
    pub(crate) fn tell(&self, word: Word, to: Rank) {
        self.comm.roll_call().inspect(|roll_call| roll_call.tell(word, to));
    }

    #[inline]
    pub(crate) fn hear(&self, word: Word) {
        self.comm.roll_call().inspect(|roll_call| roll_call.hear(word));
    }

    #[inline]
    pub(crate) fn check_tag(&self, tag: Tag) -> Result<()> {
        let most = self.greatest_tag;
        ensure!(tag <= most, Limit, "tag {tag} is too great: this MPI has room for up to {most}");
        Ok(())
    }

    #[inline]
    pub(crate) fn neighbour(&self, rank: Rank) -> Option<Neighbour<'_>> {
        self.nearby.as_ref()?.neighbour(rank)
    }

    /// Passes on the result of a step that the protocol cannot do without, and remembers a failure.
    #[inline]
    pub(crate) fn remember<R>(&self, result: Result<R>) -> Result<R> {
        result.map_err(|error| self.fail(error))
    }

    #[cold]
    fn fail(&self, error: Error) -> Error {
        self.balance.write_off();
        self.failure.get_or_init(|| error).clone()
    }

    /// Runs a collective call. If the user's code panics in it, the job ends.
    #[inline]
    pub(crate) fn collective<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        self.ready()?;
        ensure!(
            !self.in_collective.replace(true),
            Input,
            "a collective call cannot start inside another on the same channel"
        );
        let result = on_unwind(|| self.in_collective.set(false), body);
        self.in_collective.set(false);
        result
    }

    /// Tries until there is an answer, and serves the thread's channels between tries.
    #[inline]
    pub(crate) fn until<R>(
        &self,
        awaited: impl Fn() -> Awaited,
        mut attempt: impl FnMut() -> Result<Option<R>>,
    ) -> Result<R> {
        loop {
            let (mut answer, mut wait) = (None, Wait::default());
            // A wait gives up the core after a while, so it begins anew while records are moving.
            self.remember(wait_until(&self.comm, || {
                answer = attempt().transpose();
                if answer.is_none() {
                    progress::advance_all();
                    if self.has_moved.take() {
                        return true;
                    }
                    answer = self.remember(wait.check(&self.comm, &awaited)).err().map(Err);
                }
                answer.is_some()
            }))?;
            if let Some(answer) = answer {
                return answer;
            }
        }
    }

    /// Starts a send. A `confirmed` one is complete only once a receive has matched it.
    ///
    /// # Safety
    ///
    /// The bytes must stay readable and unchanged while the request lasts.
    #[inline]
    pub(crate) unsafe fn start_send(
        &self,
        span: Span,
        tag: c_int,
        confirmed: bool,
    ) -> Result<MpiRequest> {
        let (start, len, peer) = (span.start.cast(), span.len as c_int, span.peer);
        // SAFETY: passed on from the caller.
        unsafe {
            let (byte, comm, mut raw) =
                (ffi::RSMPI_UINT8_T, self.comm.raw(), ffi::RSMPI_REQUEST_NULL);
            self.remember(match confirmed {
                true => call!(MPI_Issend(start, len, byte, peer, tag, comm, &mut raw)),
                false => call!(MPI_Isend(start, len, byte, peer, tag, comm, &mut raw)),
            })?;
            self.balance.add(1);
            Ok(MpiRequest(Some(raw)))
        }
    }

    /// # Safety
    ///
    /// The bytes must stay writable and untouched while the request lasts.
    #[inline]
    pub(crate) unsafe fn start_receive(&self, span: Span, tag: c_int) -> Result<MpiRequest> {
        let (start, len, peer) = (span.start.cast(), span.len as c_int, span.peer);
        // SAFETY: passed on from the caller.
        unsafe {
            let (byte, comm, mut raw) =
                (ffi::RSMPI_UINT8_T, self.comm.raw(), ffi::RSMPI_REQUEST_NULL);
            self.remember(call!(MPI_Irecv(start, len, byte, peer, tag, comm, &mut raw)))?;
            self.balance.add(-1);
            Ok(MpiRequest(Some(raw)))
        }
    }

    #[inline]
    pub(crate) fn is_complete(&self, request: &mut MpiRequest) -> Result<bool> {
        let Some(raw) = &mut request.0 else { return Ok(true) };
        let mut is_complete = 0;
        // SAFETY: the request is live.
        self.remember(unsafe { call!(MPI_Test(raw, &mut is_complete, ffi::RSMPI_STATUS_IGNORE)) })?;
        if is_complete != 0 {
            request.0 = None;
            self.has_moved.set(true);
        }
        Ok(is_complete != 0)
    }

    /// A rank, `from` if that is given, whose next message with the tag has come.
    pub(crate) fn probe(&self, from: Option<Rank>, tag: c_int) -> Result<Option<Rank>> {
        let (mut found, mut status) = (0, MaybeUninit::<ffi::MPI_Status>::zeroed());
        // SAFETY: a status is plain numbers.
        unsafe {
            let from = from.unwrap_or(ffi::RSMPI_ANY_SOURCE);
            let comm = self.comm.raw();
            self.remember(call!(MPI_Iprobe(from, tag, comm, &mut found, status.as_mut_ptr())))?;
            Ok((found != 0).then(|| status.assume_init().MPI_SOURCE))
        }
    }

    /// Waits briefly for a message of at most `len` bytes, while nothing else moves. Gives its sender.
    ///
    /// # Safety
    ///
    /// The bytes must be writable.
    #[inline]
    pub(crate) unsafe fn receive(
        &self,
        start: *mut u8,
        len: usize,
        from: Option<Rank>,
        tag: c_int,
    ) -> Result<Option<Rank>> {
        const TRIES: usize = 4000;
        let (mut status, mut is_complete, mut cancelled) =
            (MaybeUninit::<ffi::MPI_Status>::zeroed(), 0, 0);
        // SAFETY: passed on from the caller, since the request ends here; a status is plain numbers.
        unsafe {
            let span = Span::new(start, len, from.unwrap_or(ffi::RSMPI_ANY_SOURCE));
            let (mut request, into) = (self.start_receive(span, tag)?, status.as_mut_ptr());
            let raw = request.0.as_mut().expect("it has just started");
            for _ in 0..TRIES {
                self.remember(call!(MPI_Test(raw, &mut is_complete, into)))?;
                if is_complete != 0 {
                    break;
                }
            }
            if is_complete == 0 {
                self.remember(call!(MPI_Cancel(raw)))?;
                self.remember(call!(MPI_Wait(raw, into)))?;
                self.remember(call!(MPI_Test_cancelled(into, &mut cancelled)))?;
                self.balance.add((cancelled != 0).into());
            }
            request.0 = None;
            Ok((cancelled == 0).then(|| status.assume_init().MPI_SOURCE))
        }
    }

    /// Sends and receives at once, and waits for both while this thread's other messages move.
    ///
    /// # Safety
    ///
    /// The two must be readable and writable, and not overlap.
    #[inline]
    pub(crate) unsafe fn swap(
        &self,
        out: Option<Span>,
        into: Option<Span>,
        tag: c_int,
    ) -> Result<()> {
        // SAFETY: passed on from the caller; both requests end here.
        let requests = unsafe {
            [
                out.map(|span| self.start_send(span, tag, false)).transpose()?,
                into.map(|span| self.start_receive(span, tag)).transpose()?,
            ]
        };
        let mut wait = Wait::default();
        for mut request in requests.into_iter().flatten() {
            while !self.is_complete(&mut request)? {
                progress::advance_all();
                self.remember(wait.check(&self.comm, || Awaited::Step))?;
            }
        }
        Ok(())
    }
}

impl Drop for MpiRequest {
    #[inline]
    fn drop(&mut self) {
        // Only a failure leaves a request unfinished.
        if let Some(raw) = self.0 {
            take_back(raw);
        }
    }
}

/// MPI may refuse to cancel a send, and its bytes must not be freed before a receiver has taken them.
#[cold]
fn take_back(mut raw: ffi::MPI_Request) {
    const GRACE: Duration = Duration::from_secs(2);
    let (start, mut is_complete) = (Instant::now(), 0);
    // SAFETY: MPI is running, and the request is live unless MPI has made it null.
    unsafe {
        if ready().is_err() || raw == ffi::RSMPI_REQUEST_NULL {
            return;
        }
        ffi::MPI_Cancel(&mut raw);
        while ffi::MPI_Test(&mut raw, &mut is_complete, ffi::RSMPI_STATUS_IGNORE) == 0
            && is_complete == 0
        {
            if start.elapsed() > GRACE {
                let cause = any_verdict().err().map_or("MPI failed".into(), |why| why.to_string());
                end_job(format_args!("a message cannot be taken back, and {cause}"));
            }
        }
    }
}
