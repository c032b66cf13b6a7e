//! Random exchanges against what one process works out from the global array.

use std::array::from_fn;
use std::collections::HashMap;
use std::ops::Range;

use h5mpi::{Decomposition, Fields, Ghosts, Grid, GridViewMut, H5MpiType, Halo, fields};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use proptest::prelude::*;

/// Wide enough that the longer lines are read in place.
#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Probe {
    count: i32,
    values: [f64; 6],
    id: i64,
}

impl Probe {
    /// What `rank` puts at a global position, where it may have a ghost.
    fn new(rank: usize, position: &[isize]) -> Self {
        let id = position.iter().fold(rank as i64 + 1, |id, &x| id * 3001 + x as i64 + 3);
        Self { count: id as i32, values: from_fn(|i| (id % 9973) as f64 + i as f64), id }
    }

    fn take(&mut self, other: Self, add: bool, partly: bool) {
        let base = if add { *self } else { Self::default() };
        self.count = base.count.wrapping_add(other.count);
        self.id = base.id + other.id;
        if !partly {
            self.values = from_fn(|i| base.values[i] + other.values[i]);
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Array {
    Grid,
    RowMajor,
    ColumnMajor,
}

#[derive(Clone, Debug)]
struct Case<const D: usize> {
    /// Of the shares along each axis.
    lengths: [Vec<usize>; D],
    widths: [usize; D],
    periodic: [bool; D],
    ghosts: Ghosts,
    ranks_per_node: usize,
    array: Array,
    partly: bool,
}

fn cases<const D: usize>(size: usize) -> impl Strategy<Value = Case<D>> {
    use proptest::array::uniform;
    use proptest::sample::select;
    let factors = match size {
        4 => vec![2, 2],
        6 => vec![2, 3],
        8 => vec![2, 2, 2],
        prime => vec![prime],
    };
    let lengths = uniform::<_, 8>(select(&[0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5]));
    (
        (uniform::<_, 3>(0..D), uniform::<_, D>(lengths), uniform(select(&[0, 1, 1, 1, 2]))),
        (uniform(any::<bool>()), select(&[Ghosts::Faces, Ghosts::All]), select(&[1, 2, 3, 8, 8])),
        (select(&[Array::Grid, Array::Grid, Array::RowMajor, Array::ColumnMajor]), any::<bool>()),
    )
        .prop_map(move |((axes, lengths, widths), rest, (array, partly))| {
            let (periodic, ghosts, ranks_per_node) = rest;
            let mut ranks = [1; D];
            factors.iter().zip(axes).for_each(|(factor, axis)| ranks[axis] *= factor);
            let mut lengths: [_; D] = from_fn(|axis| lengths[axis][..ranks[axis]].to_vec());
            if D < 4 {
                lengths[D - 1].iter_mut().filter(|len| **len > 3).for_each(|len| *len *= 4);
            }
            Case { lengths, widths, periodic, ghosts, ranks_per_node, array, partly }
        })
}

/// The positions of a box, with the last axis fastest or the first.
fn positions<const D: usize>(bounds: &[Range<isize>; D], array: Array) -> Vec<[isize; D]> {
    let cell = |mut index: usize| {
        let mut position = [0; D];
        for step in 0..D {
            let axis = if matches!(array, Array::ColumnMajor) { step } else { D - 1 - step };
            position[axis] = bounds[axis].start + (index % bounds[axis].len()) as isize;
            index /= bounds[axis].len();
        }
        position
    };
    (0..bounds.iter().map(Range::len).product()).map(cell).collect()
}

impl<const D: usize> Case<D> {
    fn shape(&self) -> [usize; D] {
        self.lengths.each_ref().map(|lengths| lengths.iter().sum())
    }

    fn share(&self, mut rank: usize) -> [Range<isize>; D] {
        let mut share = from_fn(|_| 0..0);
        for (axis, lengths) in self.lengths.iter().enumerate().rev() {
            let start = lengths[..rank % lengths.len()].iter().sum::<usize>() as isize;
            share[axis] = start..start + lengths[rank % lengths.len()] as isize;
            rank /= lengths.len();
        }
        share
    }

    fn positions(&self, rank: usize) -> Vec<[isize; D]> {
        let (share, widths) = (self.share(rank), self.widths.map(|width| width as isize));
        positions(&from_fn(|a| share[a].start - widths[a]..share[a].end + widths[a]), self.array)
    }

    /// Each ghost of a rank that the exchange reaches, and the cell that it mirrors.
    fn mirrors(&self, rank: usize) -> Vec<([isize; D], [isize; D])> {
        let (share, shape) = (self.share(rank), self.shape().map(|len| len as isize));
        if share.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let reached = self.positions(rank).into_iter().filter(|at| {
            let crossed = (0..D).filter(|&axis| !share[axis].contains(&at[axis])).count();
            let exists = (0..D).all(|a| self.periodic[a] || (0..shape[a]).contains(&at[a]));
            exists && (crossed == 1 || crossed > 1 && self.ghosts == Ghosts::All)
        });
        reached.map(|at| (at, from_fn(|axis| at[axis].rem_euclid(shape[axis])))).collect()
    }

    fn has_too_wide_a_ghost(&self) -> bool {
        let too_wide = |axis: usize| {
            let mut owned = self.lengths[axis].iter().filter(|&&len| len > 0);
            (self.periodic[axis] || owned.clone().count() > 1)
                && owned.any(|&len| len < self.widths[axis])
        };
        !self.shape().contains(&0) && (0..D).any(too_wide)
    }

    fn expected(&self, world: &SimpleCommunicator, add: bool) -> Vec<Probe> {
        let (rank, size) = (world.rank() as usize, world.size() as usize);
        let shares = Vec::from_iter((0..size).map(|rank| self.share(rank)));
        let owner = |cell: [isize; D]| {
            shares.iter().position(|share| (0..D).all(|a| share[a].contains(&cell[a]))).unwrap()
        };
        let positions = self.positions(rank);
        let mut cells = Vec::from_iter(positions.iter().map(|at| Probe::new(rank, at)));
        let index: HashMap<_, _> = positions.into_iter().zip(0usize..).collect();
        for other in (0..size).filter(|&other| add || other == rank) {
            for (ghost, cell) in self.mirrors(other) {
                if !add {
                    cells[index[&ghost]].take(Probe::new(owner(cell), &cell), add, self.partly);
                } else if owner(cell) == rank {
                    cells[index[&cell]].take(Probe::new(other, &ghost), add, self.partly);
                }
            }
        }
        cells
    }

    /// Tells whether any cell of this rank changed.
    fn check(&self, world: &SimpleCommunicator) -> bool {
        let rank = world.rank() as usize;
        let builder = Decomposition::builder(self.shape()).periodic(self.periodic);
        let builder = (0..D).fold(builder, |it, axis| it.lengths(axis, &self.lengths[axis]));
        let decomposition = builder.ranks_per_node(self.ranks_per_node).build(world).unwrap();
        let mut grid = Grid::<Probe, D>::new(&decomposition, self.widths).unwrap();
        let fields = if self.partly { fields!(Probe: id, count) } else { Fields::ALL };
        let planned = self.view(&mut grid, &decomposition);
        let halo = Halo::with_fields(&decomposition, &planned, self.ghosts, fields);
        if self.has_too_wide_a_ghost() {
            assert_error!(halo, "the ghosts on axis", "are 2 wide", "owns only 1");
            return false;
        }
        let mut halo = halo.unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let start = Vec::from_iter(self.positions(rank).iter().map(|at| Probe::new(rank, at)));
        let expected = [false, true].map(|add| self.expected(world, add));
        for (add, split) in [(false, false), (true, false), (false, true)] {
            grid.as_mut_slice().copy_from_slice(&start);
            let view = self.view(&mut grid, &decomposition);
            let outcome = match (add, split) {
                (true, _) => halo.add_to_owners(view),
                (_, true) => halo.start(view).and_then(|flight| flight.finish()),
                _ => halo.exchange(view),
            };
            outcome.unwrap();
            assert!(grid.as_slice() == expected[usize::from(add)], "add: {add}, {self:?}");
        }
        expected[0] != start
    }

    fn view<'a>(
        &self,
        grid: &'a mut Grid<Probe, D>,
        decomposition: &'a Decomposition<D>,
    ) -> GridViewMut<'a, Probe, D> {
        let shape = grid.shape_with_ghosts();
        let view = match self.array {
            Array::Grid => return grid.into(),
            Array::RowMajor => GridViewMut::new(grid.as_mut_slice(), shape),
            Array::ColumnMajor => GridViewMut::column_major(grid.as_mut_slice(), shape),
        };
        view.with_ghosts(self.widths).share_of(decomposition)
    }
}

fn check_random<const D: usize>(world: &SimpleCommunicator) -> usize {
    let count = if large() { 200 } else { 48 / world.size().max(3) as usize };
    let cases = sample_values(count, cases::<D>(world.size() as usize));
    cases.iter().filter(|case| case.check(world)).count()
}

#[test]
fn exchanges_match_a_serial_reference() {
    on_ranks([1, 2, 3, 4, 6, 8], |world| {
        let checks = [check_random::<1>, check_random::<2>, check_random::<3>, check_random::<4>];
        let effective: usize = checks.iter().map(|check| check(world)).sum();
        assert!(effective >= 6, "only {effective} cases moved any cell");
    });
}

#[test]
fn large_faces_and_edges_go_in_several_rounds() {
    on_ranks([3], |world| {
        for (ranks_per_node, array) in [(2, Array::Grid), (2, Array::ColumnMajor)] {
            let case = Case {
                lengths: [vec![1, 1, 1], vec![16], vec![2100]],
                widths: [1, 1, 0],
                periodic: [true; 3],
                ghosts: Ghosts::All,
                ranks_per_node,
                array,
                partly: false,
            };
            assert!(case.check(world));
        }
        // Across the last axis, a fill has smaller pieces within a node than beyond it.
        let case = Case {
            lengths: [vec![5000], vec![1, 1, 1]],
            widths: [0, 1],
            periodic: [true; 2],
            ghosts: Ghosts::Faces,
            ranks_per_node: 2,
            array: Array::Grid,
            partly: false,
        };
        assert!(case.check(world) && 5000 * size_of::<Probe>() > 256 << 10);
    });
}
