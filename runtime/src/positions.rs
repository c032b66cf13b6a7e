//! Row numbers or addresses as runs, so that evenly spaced ones cost nothing each.
#![forbid(unsafe_code)]

use std::ops::Range;
use std::rc::Rc;

/// The first position of a run, and the number of positions in it.
pub(crate) type Run = (usize, usize);

/// A queue of positions. It is cheap to clone, and one run needs no allocation.
#[derive(Clone)]
pub(crate) struct Positions {
    /// What is left of the present run, which is followed by `later[next..]`.
    present: Run,
    later: Option<Rc<Vec<Run>>>,
    next: usize,
    /// It is added to every position.
    offset: usize,
    /// The distance between the positions of a run.
    stride: usize,
    /// The runs may go on past this many positions.
    len: usize,
}

impl Positions {
    #[inline]
    pub(crate) fn new(stride: usize, runs: impl IntoIterator<Item = Run>) -> Self {
        let mut runs = runs.into_iter();
        let (present, later) = (runs.next().unwrap_or_default(), Vec::from_iter(runs));
        let len = later.iter().fold(present.1, |len, run| len.saturating_add(run.1));
        let later = (!later.is_empty()).then(|| Rc::new(later));
        Self { present, later, next: 0, offset: 0, stride, len }
    }

    /// Ranges that touch become one run.
    pub(crate) fn of_rows(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut runs = Vec::<Run>::new();
        for range in ranges {
            match runs.last_mut() {
                Some((first, len)) if *first + *len == range.start => *len += range.len(),
                _ => runs.push((range.start, range.len())),
            }
        }
        Self::new(1, runs)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn stride(&self) -> usize {
        self.stride
    }

    /// The length of each run that [`new`](Self::new) was given, if nothing has been removed since.
    pub(crate) fn run_lens(&self) -> impl Iterator<Item = u64> {
        std::iter::once(&self.present).chain(self.later()).map(|run| run.1 as u64)
    }

    #[inline]
    fn later(&self) -> &[Run] {
        self.later.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Whether the positions are known to be one run.
    #[inline]
    pub(crate) fn is_one_run(&self) -> bool {
        self.len <= self.present.1
    }

    /// Removes the first `count` positions, and visits their runs, of which some may be empty. Each
    /// comes with one a little further on, for prefetching. Panics if there are fewer.
    #[inline(always)]
    pub(crate) fn take_runs(&mut self, mut count: usize, mut visit: impl FnMut(Run, Option<Run>)) {
        const RUNS_AHEAD: usize = 3;
        self.len = self.len.checked_sub(count).expect("positions that are left");
        let (later, offset) = (self.later.as_deref().map_or(&[][..], Vec::as_slice), self.offset);
        let ((mut first, mut len), mut next) = (self.present, self.next);
        loop {
            let ahead = later.get(next + RUNS_AHEAD).map(|&(first, len)| (first + offset, len));
            visit((first + offset, len.min(count)), ahead);
            if count <= len {
                break;
            }
            (count, (first, len), next) = (count - len, later[next], next + 1);
        }
        (self.present, self.next) = ((first + count * self.stride, len - count), next);
    }

    /// Removes up to `most` positions from the first run that is not empty.
    #[inline]
    pub(crate) fn next_run(&mut self, most: usize) -> Option<Run> {
        let most = Some(most.min(self.len)).filter(|&most| most > 0)?;
        while self.present.1 == 0 {
            (self.present, self.next) = (self.later()[self.next], self.next + 1);
        }
        let (first, count) = (self.present.0, self.present.1.min(most));
        self.present = (first + count * self.stride, self.present.1 - count);
        self.len -= count;
        Some((first + self.offset, count))
    }

    /// The runs that are not empty.
    #[inline]
    pub(crate) fn runs(&self) -> impl Iterator<Item = Run> + use<> {
        let mut rest = self.clone();
        std::iter::from_fn(move || rest.next_run(usize::MAX))
    }

    #[inline]
    pub(crate) fn each(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (mut rest, stride, (mut next, mut left)) = (self.clone(), self.stride, (0, 0));
        (0..self.len).map(move |_| {
            if left == 0 {
                (next, left) = rest.next_run(usize::MAX).expect("one of `len` positions");
            }
            (next, left) = (next + stride, left - 1);
            next - stride
        })
    }

    /// Each position plus `offset`.
    #[inline]
    pub(crate) fn shifted(&self, offset: usize) -> Self {
        Self { offset: self.offset + offset, ..self.clone() }
    }

    /// Removes the first `count`, or all if there are fewer.
    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Self {
        let taken = Self { len: count.min(self.len), ..self.clone() };
        match self.len - taken.len {
            0 => self.len = 0,
            _ => self.take_runs(count, |_, _| ()),
        }
        taken
    }

    /// Removes the rows before row `end`. The rows must ascend.
    pub(crate) fn take_before(&mut self, end: usize) -> Self {
        let runs = self.runs().take_while(|&(first, _)| first < end);
        self.take(runs.map(|(first, len)| len.min(end - first)).sum())
    }

    /// Those whose index passes the test.
    pub(crate) fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        let (mut kept, mut index) = (Vec::new(), 0);
        for (first, len) in self.runs() {
            let mut start = 0;
            for end in (0..len).filter(|at| !keep(index + at)).chain([len]) {
                if end > start {
                    kept.push((first + start * self.stride, end - start));
                }
                start = end + 1;
            }
            index += len;
        }
        Self::new(self.stride, kept)
    }
}

#[cfg(test)]
mod tests {
    use super::Positions;

    #[test]
    fn runs_behave_as_the_list_of_their_positions() {
        let runs = [(90, 0), (10, 3), (50, 0), (4, 1), (60, 4), (0, 0)];
        let (positions, all) =
            (Positions::new(2, runs).shifted(1), [11, 13, 15, 5, 61, 63, 65, 67]);
        let list = |positions: &Positions| Vec::from_iter(positions.each());
        assert_eq!(Vec::from_iter(positions.run_lens()), [0, 3, 0, 1, 4, 0]);
        for cut in 0..=all.len() {
            let mut rest = positions.clone();
            let first = rest.take(cut);
            assert_eq!([list(&first), list(&rest)], [&all[..cut], &all[cut..]]);
            let odd = Vec::from_iter(all[cut..].iter().copied().skip(1).step_by(2));
            assert_eq!(list(&rest.filter(|index| index % 2 == 1)), odd);
        }
        let mut rows = Positions::of_rows([0..2, 2..3, 7..10]);
        assert_eq!(Vec::from_iter(rows.take_before(8).runs()), [(0, 3), (7, 1)]);
        assert_eq!(list(&rows), [8, 9]);
    }
}
