//! What all checks share: their ranks, their records, and how values are compared.
#![forbid(unsafe_code)]

use std::fmt::{self, Debug, Display};
use std::ops::Range;
use std::path::PathBuf;

use mpi::topology::SimpleCommunicator;

use crate::H5MpiType;
use crate::comm::communicator::Comm;
use crate::comm::datatype::Datatype;
use crate::comm::scalar::Share;
use crate::error::{Result, ensure, error};
use crate::split::even_part;

/// One run of one check.
pub(super) struct Context<'a> {
    pub(super) comm: &'a Comm,
    /// The same ranks, for the public calls that open a file.
    pub(super) ranks: &'a SimpleCommunicator,
    /// A name for its file, which does not exist yet.
    pub(super) path: PathBuf,
}

/// Which ranks have rows. No two neighbours have the same number.
#[derive(Clone, Copy)]
pub(super) enum Distribution {
    Uneven,
    EvenRanks,
    OddRanks,
}

impl Context<'_> {
    pub(super) fn rank(&self) -> usize {
        self.comm.rank() as usize
    }

    pub(super) fn size(&self) -> usize {
        self.comm.size() as usize
    }

    /// The previous and the next rank on a ring.
    pub(super) fn neighbours(&self) -> (usize, usize) {
        ((self.rank() + self.size() - 1) % self.size(), (self.rank() + 1) % self.size())
    }

    /// The rows that this rank writes. Collective.
    pub(super) fn share(&self, distribution: Distribution) -> Result<Share> {
        let has_rows = match distribution {
            Distribution::Uneven => true,
            Distribution::EvenRanks => self.rank().is_multiple_of(2),
            Distribution::OddRanks => !self.rank().is_multiple_of(2),
        };
        self.comm.share(if has_rows { 3000 + 617 * (self.rank() % 5) } else { 0 })
    }

    /// This rank's rows in each of several writes that follow each other, and the rows of all.
    /// Collective.
    pub(super) fn shares(&self, writes: &[Distribution]) -> Result<(Vec<Range<usize>>, usize)> {
        let (mut ranges, mut total) = (Vec::new(), 0);
        for &distribution in writes {
            let share = self.share(distribution)?;
            ranges.push(total + share.rows.start..total + share.rows.end);
            total += share.total;
        }
        Ok((ranges, total))
    }

    /// The rows that this rank verifies, which for the most part another has written.
    pub(super) fn rows_to_verify(&self, total: usize) -> Range<usize> {
        even_part(total, self.size(), self.neighbours().1)
    }

    /// The committed datatype that `build` makes from that of a [`Record`]. Collective.
    pub(super) fn datatype(
        &self,
        build: impl FnOnce(Datatype) -> Result<Datatype>,
    ) -> Result<Datatype> {
        self.comm.all_ok(Datatype::of(Record::LAYOUT).and_then(build).and_then(Datatype::commit))
    }
}

/// A struct with a gap and a tail, which are fields so that a check can see them overwritten. Any
/// bytes are a valid record.
#[derive(H5MpiType, Clone, Copy, Default, PartialEq)]
#[h5mpi(no_bridges)]
#[repr(C)]
pub(super) struct Record {
    kind: u8,
    #[h5mpi(skip)]
    gap: [u8; 3],
    id: u32,
    x: f64,
    #[h5mpi(skip)]
    tail: u64,
}

impl Record {
    pub(super) const FIELDS: usize = 3;
    pub(super) const PACKED_SIZE: usize = 13;

    /// The record of a row, as it arrives in one that was zero. It differs from zero at both ends.
    pub(super) fn at(row: usize) -> Self {
        Self { kind: row as u8 | 1, id: row as u32, x: row as f64 + 0.5, ..Self::default() }
    }

    /// The records of `rows` as they leave, with a gap and a tail that must not travel.
    pub(super) fn outgoing(rows: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let marked = |row| Self { gap: [0xEE; 3], tail: 0xEEEE, ..Self::at(row) };
        rows.into_iter().map(marked).collect()
    }

    /// The record as a file holds it. This is by hand, so as to rest on nothing under test.
    pub(super) fn pack(self) -> Vec<u8> {
        [&[self.kind][..], &self.id.to_ne_bytes(), &self.x.to_ne_bytes()].concat()
    }

    pub(super) fn unpack(bytes: &[u8]) -> Self {
        use bytemuck::pod_read_unaligned as read;
        Self { kind: bytes[0], id: read(&bytes[1..5]), x: read(&bytes[5..]), ..Self::default() }
    }
}

impl Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, gap, id, x, tail } = *self;
        write!(f, "{{kind: {kind}, id: {id}, x: {x:?}}}")?;
        if (gap, tail) != Default::default() {
            write!(f, " with the padding {gap:02x?} and {tail:#x}")?;
        }
        Ok(())
    }
}

/// The records followed by as many zeros, so that a library with a wrong extent stays in the buffer.
pub(super) fn with_slack(records: impl IntoIterator<Item = Record>) -> Vec<Record> {
    let mut records = Vec::from_iter(records);
    records.resize(2 * records.len() + 1, Record::default());
    records
}

/// An error unless `call` gave the expected value.
pub(super) fn same<T: PartialEq + Debug>(call: impl Display, expected: T, real: T) -> Result<()> {
    ensure!(expected == real, Value, "{call}: expected {expected:?}, got {real:?}");
    Ok(())
}

/// [`same`] for a list, whose indices start at `first`.
pub(super) fn all_same<T: PartialEq + Debug>(
    call: impl Display,
    first: usize,
    expected: impl IntoIterator<Item = T>,
    real: &[T],
) -> Result<()> {
    let expected = Vec::from_iter(expected);
    same(format_args!("{call}: the number of values"), expected.len(), real.len())?;
    let mut wrong = (0..real.len()).filter(|&at| expected[at] != real[at]);
    let Some(at) = wrong.next() else { return Ok(()) };
    let (count, len, index) = (1 + wrong.count(), real.len(), first + at);
    Err(error!(
        Value,
        "{call}: {count} wrong of {len} values\nat index {index}: expected {:?}, got {:?}",
        expected[at],
        real[at]
    ))
}
