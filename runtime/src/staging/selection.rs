//! The part of a table that a rank moves, and its division into rounds of bounded size.
#![forbid(unsafe_code)]

use std::ops::Range;

/// HDF5 and MPI-IO spend some hundred bytes on each range that one call moves.
const MAX_TILES: usize = 1 << 15;

/// A box of rows.
#[derive(Clone, Debug)]
pub(crate) struct Hyperslab {
    pub(crate) start: Vec<usize>,
    pub(crate) shape: Vec<usize>,
}

/// Some rows of a table of any shape. Their *positions* count from zero, in row-major order.
#[derive(Clone, Debug)]
pub(crate) struct Selection(Vec<Hyperslab>);

/// What one I/O call moves: a box, or several ranges of a one-dimensional table.
pub(crate) struct Round {
    pub(crate) tiles: Vec<Hyperslab>,
    pub(crate) count: usize,
    first: usize,
    /// The shape of the region that the box was cut from.
    within: Vec<usize>,
}

impl Hyperslab {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Where it starts in the row-major order of a table of `shape`, if it is one run there.
    pub(crate) fn first_row_of_run(&self, shape: &[usize]) -> Option<usize> {
        let row = || self.start.iter().zip(shape).fold(0, |row, (start, len)| row * len + start);
        is_one_run(&self.shape, shape).then(row)
    }

    /// Cuts it into boxes of at most `limit` rows, or of one `unit` if that is more, along the
    /// table's grid of units. Each comes with the position of its first row.
    pub(crate) fn tiles(
        &self,
        unit: &[usize],
        limit: usize,
    ) -> impl Iterator<Item = (usize, Self)> {
        let Self { start, shape } = self;
        let axes = 0..shape.len();
        let mut step = unit.to_vec();
        for axis in axes.clone().rev() {
            let others = axes.clone().filter(|&other| other != axis);
            let fit = limit / others.map(|other| step[other].min(shape[other])).product::<usize>();
            if fit < shape[axis] {
                step[axis] *= (fit / unit[axis]).max(1);
                break;
            }
            step[axis] = usize::MAX;
        }
        let cells = |axis: usize| {
            (start[axis] + shape[axis] - 1) / step[axis] + 1 - start[axis] / step[axis]
        };
        let cells: Vec<_> = axes.map(cells).collect();
        (0..cells.iter().product()).map(move |mut index: usize| {
            let (mut tile, mut position, mut stride) = (self.clone(), 0, 1);
            for axis in (0..shape.len()).rev() {
                let edge = (start[axis] / step[axis] + index % cells[axis]) * step[axis];
                let end = edge.saturating_add(step[axis]).min(start[axis] + shape[axis]);
                tile.start[axis] = edge.max(start[axis]);
                tile.shape[axis] = end - tile.start[axis];
                position += (tile.start[axis] - start[axis]) * stride;
                stride *= shape[axis];
                index /= cells[axis];
            }
            (position, tile)
        })
    }
}

impl Selection {
    /// The box of `shape` whose first corner is `start`. It must lie within the table.
    pub(crate) fn region(start: &[usize], shape: &[usize]) -> Self {
        let region = Hyperslab { start: start.to_vec(), shape: shape.to_vec() };
        Self(if region.len() == 0 { Vec::new() } else { vec![region] })
    }

    /// A range of the rows of a table of `shape`, counted in row-major order.
    pub(crate) fn rows(shape: &[usize], mut rows: Range<usize>) -> Self {
        let mut regions = Vec::new();
        while !rows.is_empty() {
            let mut region = Hyperslab { start: shape.to_vec(), shape: shape.to_vec() };
            rows.start += leading_box(shape, &rows, &mut region.start, &mut region.shape);
            regions.push(region);
        }
        Self(regions)
    }

    /// Ascending, disjoint ranges of a one-dimensional table.
    pub(crate) fn ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut regions = Vec::<Hyperslab>::new();
        for rows in ranges.into_iter().filter(|rows| !rows.is_empty()) {
            match regions.last_mut() {
                Some(last) if last.start[0] + last.shape[0] == rows.start => {
                    last.shape[0] += rows.len();
                }
                _ => regions.push(Hyperslab { start: vec![rows.start], shape: vec![rows.len()] }),
            }
        }
        Self(regions)
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(Hyperslab::len).sum()
    }

    /// Its ranges of the first axis.
    pub(crate) fn planes(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.0.iter().map(|region| region.start[0]..region.start[0] + region.shape[0])
    }

    /// The rows whose first index is in `planes`.
    pub(crate) fn within(&self, planes: Range<usize>) -> Self {
        let end = |region: &Hyperslab| region.start[0] + region.shape[0];
        let from = &self.0[self.0.partition_point(|region| end(region) <= planes.start)..];
        let regions = from.iter().take_while(|region| region.start[0] < planes.end).map(|region| {
            let mut part = region.clone();
            part.start[0] = region.start[0].max(planes.start);
            part.shape[0] = end(region).min(planes.end) - part.start[0];
            part
        });
        Self(regions.collect())
    }

    /// In how many runs the rows lie in a table of `shape`, which may be stored in chunks.
    pub(crate) fn runs(&self, shape: &[usize], chunk: Option<&[usize]>) -> usize {
        let runs = |part: &[usize], whole| part[..last_partial_axis(part, whole)].iter().product();
        let of_region = |region: &Hyperslab| -> usize {
            match chunk {
                None => runs(&region.shape, shape),
                Some(&[len]) => (region.start[0] % len + region.shape[0]).div_ceil(len),
                Some(chunk) => {
                    region.tiles(chunk, 1).map(|(_, tile)| runs(&tile.shape, chunk)).sum()
                }
            }
        };
        self.0.iter().map(of_region).sum()
    }

    /// Rounds of at most `limit` rows, which split a `unit` only where the selection does.
    pub(crate) fn rounds(&self, unit: &[usize], limit: usize) -> impl Iterator<Item = Round> {
        let mut end = 0;
        let singles = self.0.iter().flat_map(move |region| {
            let base = end;
            end += region.len();
            region.tiles(unit, limit).map(move |(position, tile)| Round {
                count: tile.len(),
                tiles: vec![tile],
                first: base + position,
                within: region.shape.clone(),
            })
        });
        let mut singles = singles.peekable();
        std::iter::from_fn(move || {
            let mut round = singles.next()?;
            while let Some(next) = singles.next_if(|next| {
                unit.len() == 1
                    && round.tiles.len() < MAX_TILES
                    && round.count + next.count <= limit
            }) {
                round.count += next.count;
                round.tiles.extend(next.tiles);
            }
            Some(round)
        })
    }
}

impl Round {
    /// The positions of the rows, as runs in the order in which they are in the file.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let shape = &self.tiles[0].shape;
        let starts = run_starts(&shape[..last_partial_axis(shape, &self.within)], &self.within);
        let len = self.count / starts.len();
        starts.map(move |start| self.first + start..self.first + start + len)
    }

    /// The positions of the rows, if they are one run.
    pub(crate) fn only_span(&self) -> Option<Range<usize>> {
        is_one_run(&self.tiles[0].shape, &self.within).then(|| self.first..self.first + self.count)
    }
}

/// Sets `start` and `lens` to the largest box with which the row-major `rows` of an array of `shape`
/// begin, and gives the number of its rows. `rows` must not be empty.
pub(super) fn leading_box(
    shape: &[usize],
    rows: &Range<usize>,
    start: &mut [usize],
    lens: &mut [usize],
) -> usize {
    let (mut count, mut stride) = (1, 1);
    for axis in (0..shape.len()).rev() {
        start[axis] = rows.start / stride % shape[axis];
        // The box extends along an axis only if it has the whole of all later axes.
        let most = if count == stride { rows.len() / stride } else { 1 };
        lens[axis] = most.min(shape[axis] - start[axis]);
        count *= lens[axis];
        stride *= shape[axis];
    }
    count
}

/// A box has one run for each index into its `leading` axes. Gives the distance of each run from the
/// first, in a row-major array of shape `whole`.
pub(crate) fn run_starts(
    leading: &[usize],
    whole: &[usize],
) -> impl ExactSizeIterator<Item = usize> {
    let plane: usize = whole[leading.len()..].iter().product();
    (0..leading.iter().product()).map(move |mut index: usize| {
        let (mut start, mut stride) = (0, plane);
        for axis in (0..leading.len()).rev() {
            start += index % leading[axis] * stride;
            stride *= whole[axis];
            index /= leading[axis];
        }
        start
    })
}

/// The axis at which the runs of a box of shape `part` begin, in an array of shape `whole`.
pub(crate) fn last_partial_axis(part: &[usize], whole: &[usize]) -> usize {
    part.iter().zip(whole).rposition(|(part, whole)| part != whole).unwrap_or(0)
}

fn is_one_run(part: &[usize], whole: &[usize]) -> bool {
    part[..last_partial_axis(part, whole)].iter().all(|&len| len == 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The row-major numbers of a box's rows in a table of `shape`.
    fn rows_of(region: &Hyperslab, shape: &[usize]) -> Vec<usize> {
        (0..shape.len()).fold(vec![0], |rows, axis| {
            let along = region.start[axis]..region.start[axis] + region.shape[axis];
            rows.iter().flat_map(|row| along.clone().map(move |i| row * shape[axis] + i)).collect()
        })
    }

    fn check(selection: &Selection, shape: &[usize], unit: &[usize], limit: usize, rows: &[usize]) {
        let mut seen = vec![None; rows.len()];
        for round in selection.rounds(unit, limit) {
            assert!(round.count <= limit.max(unit.iter().product()));
            let moved: Vec<_> = round.tiles.iter().flat_map(|tile| rows_of(tile, shape)).collect();
            let positions: Vec<_> = round.spans().flatten().collect();
            assert_eq!((moved.len(), positions.len()), (round.count, round.count));
            assert_eq!(round.only_span().is_some(), round.spans().count() == 1);
            for (position, row) in positions.into_iter().zip(moved) {
                assert_eq!(seen[position].replace(row), None);
            }
        }
        assert_eq!(seen, Vec::from_iter(rows.iter().copied().map(Some)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn rounds_move_each_row_once_to_its_position(
            axes in prop::collection::vec((0..4usize, 1..6usize, 0..3usize, 1..4usize), 0..5),
            ends in any::<(usize, usize)>(),
            limit in 1..60usize,
        ) {
            let pick = |part: fn(&(usize, usize, usize, usize)) -> usize| {
                Vec::from_iter(axes.iter().map(part))
            };
            let (shape, unit) = (pick(|axis| axis.0 + axis.1 + axis.2), pick(|axis| axis.3));
            let region = Hyperslab { start: pick(|axis| axis.0), shape: pick(|axis| axis.1) };
            let selection = Selection::region(&region.start, &region.shape);
            check(&selection, &shape, &unit, limit, &rows_of(&region, &shape));

            let len = shape.iter().product::<usize>() + 1;
            let rows = (ends.0 % len).min(ends.1 % len)..(ends.0 % len).max(ends.1 % len);
            let selection = Selection::rows(&shape, rows.clone());
            check(&selection, &shape, &unit, limit, &Vec::from_iter(rows));

            let ranges = (0..limit).map(|i| i * 7..i * 7 + ends.0.rotate_left(i as u32) % 8);
            let selection = Selection::ranges(ranges.clone());
            check(&selection, &[420], &[3], limit, &Vec::from_iter(ranges.flatten()));
        }
    }
}
