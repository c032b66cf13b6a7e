//! The one agreement, with which ranks compare a call and fail together.
//!
//! It is one `MPI_Iallreduce` of a few numbers, or the same through shared memory. Only a failure
//! costs more.
#![forbid(unsafe_code)]

use std::fmt::Display;

use mpi::Rank;

use super::communicator::Comm;
use super::runtime::ready;
use super::signature::{EXTRA_NUMBERS, Signature};
use crate::error::{Error, Result, error};
use crate::layout::digest;

impl Comm {
    /// Passes `local` through if it is `Ok` on every rank. Otherwise all get the lowest rank's error.
    pub(crate) fn all_ok<T>(&self, local: Result<T>) -> Result<T> {
        self.agree("the call", "", local)
    }

    /// [`all_ok`](Self::all_ok), and also an error unless `text` is the same on all ranks. That
    /// error quotes the first line that differs: "ranks disagree about `what`: rank 0 has ...".
    pub(crate) fn agree<T>(&self, what: &str, text: &str, local: Result<T>) -> Result<T> {
        self.agree_by_digest(what, digest(text), &text, local)
    }

    /// [`agree`](Self::agree) on a `digest` that stands for `text`, which is formatted only if the
    /// ranks differ.
    pub(crate) fn agree_by_digest<T>(
        &self,
        what: &str,
        digest: u64,
        text: &dyn Display,
        local: Result<T>,
    ) -> Result<T> {
        self.agree_and_min(what, digest, text, local, []).map(|(value, [])| value)
    }

    /// [`agree_by_digest`](Self::agree_by_digest) that also gives the least of each of `numbers`.
    #[inline]
    pub(crate) fn agree_and_min<T, const N: usize>(
        &self,
        what: &str,
        digest: u64,
        text: &dyn Display,
        local: Result<T>,
        numbers: [i64; N],
    ) -> Result<(T, [i64; N])> {
        const { assert!(N <= EXTRA_NUMBERS) };
        let least = self.compare(what, digest, text, local.as_ref().err(), &numbers)?;
        Ok((local?, std::array::from_fn(|index| least[index])))
    }

    #[inline]
    fn compare(
        &self,
        what: &str,
        digest: u64,
        text: &dyn Display,
        failure: Option<&Error>,
        numbers: &[i64],
    ) -> Result<[i64; EXTRA_NUMBERS]> {
        let signature = Signature::of_call(failure.map(|_| self.rank()), digest, numbers);
        match self.least_signature(signature) {
            Ok(least) if least.first_failed().is_none() && least.has_one_digest() => {
                Ok(least.extra)
            }
            Ok(least) => Err(match least.first_failed() {
                Some(root) => self.failure_of(root, failure)?,
                None => self.disagreement(what, &text.to_string())?,
            }),
            Err(error) => Err(failure.cloned().unwrap_or(error)),
        }
    }

    #[inline]
    fn least_signature(&self, signature: Signature) -> Result<Signature> {
        ready()?;
        if let Some(gather) = self.shared_gather() {
            match gather.reduce(self, self.size(), signature) {
                Some(least) => return Ok(least),
                // A rank has left. All the others find that in this round, and meet it in MPI.
                None => gather.close(),
            }
        }
        self.reduce_signature(signature)
    }

    #[cold]
    fn failure_of(&self, root: Rank, failure: Option<&Error>) -> Result<Error> {
        let bytes = failure.map(|error| error.to_bytes(root)).unwrap_or_default();
        Ok(Error::from_bytes(&self.broadcast(root, bytes)?))
    }

    #[cold]
    fn disagreement(&self, what: &str, text: &str) -> Result<Error> {
        let text_of = |rank| {
            self.broadcast(rank, text.into())
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let first = text_of(0)?;
        let [rank] = self.least([if first == text { self.size() } else { self.rank() }.into()])?;
        let Some(rank) = Some(rank as Rank).filter(|&rank| rank < self.size()) else {
            return Ok(error!(Disagreement, "ranks disagree about {what}"));
        };
        let other = text_of(rank)?;
        let same = first.lines().zip(other.lines()).take_while(|(a, b)| a == b).count();
        let [first, other] =
            [&first, &other].map(|text| text.lines().nth(same).unwrap_or("nothing there"));
        Ok(error!(
            Disagreement,
            "ranks disagree about {what}: rank 0 has {first}, but rank {rank} has {other}"
        )
        .with_rank(rank))
    }
}
