//! Records that are to be sent: all of a slice, or those at some positions.

use std::ops::Range;

use mpi::Rank;

use crate::prefetch::prefetch;
use crate::records::variable::Outgoing;
use crate::records::{Records, RecordsMut};

/// Copies the records at some positions end to end. It is [`gather`] for one record type.
pub(super) type Gather = fn(Records, &[u32], RecordsMut);

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(super) records: Records<'a>,
    pub(super) positions: Option<&'a [u32]>,
}

impl<'a> From<Records<'a>> for Source<'a> {
    #[inline]
    fn from(records: Records<'a>) -> Self {
        Self { records, positions: None }
    }
}

impl<'a> From<Source<'a>> for Outgoing<'a> {
    fn from(Source { records, positions }: Source<'a>) -> Self {
        positions.map_or(Self::all(records), |positions| Self::picked(records, positions))
    }
}

impl Source<'_> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.positions.map_or(self.records.len(), <[u32]>::len)
    }

    #[inline]
    pub(crate) fn slice(self, rows: Range<usize>) -> Self {
        match self.positions {
            Some(positions) => Self { positions: Some(&positions[rows]), ..self },
            None => self.records.slice(rows).into(),
        }
    }
}

/// The positions of some records, sorted by the rank that each is for. It is kept between calls, so
/// that they touch no fresh memory and no bucket of a rank that gets nothing.
#[derive(Default)]
pub(crate) struct Buckets {
    positions: Vec<Vec<u32>>,
    /// The ranks whose buckets are not empty.
    ranks: Vec<Rank>,
}

impl Buckets {
    /// [`add`](Self::add) takes up to so many records at a time.
    pub(crate) const TILE_LEN: usize = 128;

    pub(crate) fn reset(&mut self, size: Rank) {
        const MOST_KEPT: usize = 4 << 20;
        self.positions.resize(size as usize, Vec::new());
        let most = MOST_KEPT / size as usize;
        for rank in self.ranks.drain(..) {
            self.positions[rank as usize].clear();
            self.positions[rank as usize].shrink_to(most);
        }
    }

    /// Adds the positions from `first` on to the buckets of their `owners`, which are valid ranks.
    pub(crate) fn add(&mut self, first: u32, owners: &[Rank]) {
        /// With so few buckets, each push would wait for the last one to the same bucket.
        const FEW_RANKS: usize = 4;
        if self.positions.len() > FEW_RANKS {
            return owners.iter().zip(first..).for_each(|(&rank, at)| self.extend(rank, &[at]));
        }
        let mut found = [0; Self::TILE_LEN];
        for rank in 0..self.positions.len() as Rank {
            let mut len = 0;
            for (index, &owner) in owners.iter().enumerate() {
                found[len % Self::TILE_LEN] = first + index as u32;
                len += usize::from(owner == rank);
            }
            self.extend(rank, &found[..len]);
        }
    }

    #[inline(always)]
    fn extend(&mut self, rank: Rank, positions: &[u32]) {
        let bucket = &mut self.positions[rank as usize];
        if bucket.is_empty() && !positions.is_empty() {
            self.ranks.push(rank);
        }
        bucket.extend_from_slice(positions);
    }

    /// Each rank that gets some of `records`, and which.
    pub(crate) fn parts<'a>(&'a self, records: Records<'a>) -> Vec<(Rank, Source<'a>)> {
        let part = |rank| Source { records, positions: Some(&self.positions[rank as usize]) };
        self.ranks.iter().map(|&rank| (rank, part(rank))).collect()
    }
}

/// With a constant size, each copy is a few instructions.
pub(super) fn gather<T>(from: Records, positions: &[u32], mut to: RecordsMut) {
    /// The hardware cannot guess the positions.
    const AHEAD: usize = 16;
    let (size, source, target) = (size_of::<T>(), from.as_ptr(), to.as_mut_ptr());
    assert!(from.element().size() == size && to.byte_len() == positions.len() * size);
    for (index, &position) in positions.iter().enumerate() {
        let later = *positions.get(index + AHEAD).unwrap_or(&position) as usize;
        prefetch(source.wrapping_add(later * size), size.min(256));
        assert!((position as usize) < from.len());
        // SAFETY: both places are checked to be in their slices, which `to` being exclusive keeps apart.
        unsafe {
            source
                .add(position as usize * size)
                .copy_to_nonoverlapping(target.add(index * size), size);
        }
    }
}

/// Copies elements as they are, padding included, to room for the same kind of element. Gives the copy.
#[inline]
pub(crate) fn copy<'a>(from: Records, mut to: RecordsMut<'a>) -> RecordsMut<'a> {
    /// Above this, glibc uses a string instruction, which on AMD processors is many times slower for
    /// some pairs of addresses and for lines in another core's cache.
    const STEP: usize = 2 << 10;
    let len = from.byte_len();
    assert_eq!(len, to.byte_len());
    // SAFETY: both slices have `len` bytes, and `to` being exclusive keeps them apart. All of it is
    // written.
    unsafe {
        for start in (0..len).step_by(STEP) {
            let next = len.min(start + STEP);
            prefetch(from.as_ptr().add(next), STEP.min(len - next));
            let target = to.as_mut_ptr().add(start);
            from.as_ptr().add(start).copy_to_nonoverlapping(target, STEP.min(len - start));
        }
        to.assume_init()
    }
}

/// [`copy`] with non-temporal stores, which do not read the memory that they overwrite.
#[cfg(target_arch = "x86_64")]
pub(super) fn copy_past_cache(from: Records, mut to: RecordsMut) {
    const LINE: usize = 64;
    const AHEAD: usize = 2 << 10;
    let (source, target, len) = (from.as_ptr(), to.as_mut_ptr(), from.byte_len());
    assert_eq!(len, to.byte_len());
    let head = target.align_offset(LINE).min(len);
    let end = head + (len - head) / LINE * LINE;
    // SAFETY: both slices have `len` bytes, and `to` being exclusive keeps them apart. The stores
    // are aligned, and are fenced before anything else can see them. Assembly may copy padding.
    unsafe {
        source.copy_to_nonoverlapping(target, head);
        for at in (head..end).step_by(LINE) {
            prefetch(source.add(end.min(at + AHEAD)), 1);
            std::arch::asm!(
                ".irp part, 0, 16, 32, 48",
                "movdqu {bytes}, [{source} + \\part]",
                "movntdq [{target} + \\part], {bytes}",
                ".endr",
                source = in(reg) source.add(at),
                target = in(reg) target.add(at),
                bytes = out(xmm_reg) _,
                options(nostack, preserves_flags),
            );
        }
        source.add(end).copy_to_nonoverlapping(target.add(end), len - end);
        std::arch::x86_64::_mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn copy_past_cache(from: Records, to: RecordsMut) {
    copy(from, to);
}
