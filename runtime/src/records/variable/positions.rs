//! Positions as runs, so that adjacent ones cost nothing each.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;

/// Row numbers or addresses, in the order in which their values are wanted.
#[derive(Clone, Debug)]
pub(crate) struct Positions {
    /// The first position and the number of positions. No run is empty.
    runs: VecDeque<(usize, usize)>,
    stride: usize,
    len: usize,
}

impl Positions {
    /// None yet, for runs whose positions are `stride` apart.
    pub(crate) fn new(stride: usize) -> Self {
        Self { runs: VecDeque::new(), stride, len: 0 }
    }

    pub(crate) fn of_rows(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut rows = Self::new(1);
        ranges.into_iter().for_each(|range| rows.push(range.start, range.len()));
        rows
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn stride(&self) -> usize {
        self.stride
    }

    #[inline]
    pub(crate) fn push(&mut self, first: usize, count: usize) {
        match self.runs.back_mut() {
            _ if count == 0 => {}
            Some((start, len)) if *start + *len * self.stride == first => *len += count,
            _ => self.runs.push_back((first, count)),
        }
        self.len = self.len.saturating_add(count);
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.runs.iter().copied()
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = usize> {
        let stride = self.stride;
        self.runs()
            .flat_map(move |(first, count)| (0..count).map(move |index| first + index * stride))
    }

    /// Removes the first `count`, or all if there are fewer.
    pub(crate) fn take(&mut self, count: usize) -> Self {
        self.take_while(|taken, _| count - taken)
    }

    /// Removes the first rows, as far as they are before row `end`.
    pub(crate) fn take_before(&mut self, end: usize) -> Self {
        self.take_while(|_, first| end.saturating_sub(first))
    }

    /// `most` is given the number taken and the start of a run, and says how much of it to take.
    fn take_while(&mut self, most: impl Fn(usize, usize) -> usize) -> Self {
        let mut taken = Self::new(self.stride);
        while let Some((first, len)) = self.runs.pop_front() {
            let count = len.min(most(taken.len, first));
            taken.push(first, count);
            if count < len {
                self.runs.push_front((first + count * self.stride, len - count));
                break;
            }
        }
        self.len -= taken.len;
        taken
    }

    /// Those whose index passes the test.
    pub(crate) fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        let mut kept = Self::new(self.stride);
        self.each()
            .enumerate()
            .filter(|(index, _)| keep(*index))
            .for_each(|(_, at)| kept.push(at, 1));
        kept
    }
}
