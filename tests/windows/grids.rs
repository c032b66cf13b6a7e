//! Windows over grids, by global position.

use std::ops::Range;

use h5mpi::Operation::Sum;
use h5mpi::{Decomposition, Ghosts, Grid, GridViewMut, GridWindow, Halo};
use h5mpi_suite::*;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use proptest::prelude::*;

const SHAPE: [usize; 3] = [3, 7, 6];
const GHOST: (i32, f64) = (-1, -1.0);

pub fn a_region_may_span_shares(world: &SimpleCommunicator) {
    halos_between_fences(world);
    a_grid_of_other_ranks(world);
    let size = world.size() as usize;
    let mut lopsided = vec![0; size];
    (lopsided[0], lopsided[size - 1]) = (2, if size == 1 { 6 } else { 4 });
    let cuts = Decomposition::builder(SHAPE);
    for cuts in [cuts.clone(), cuts.lengths(2, lopsided)] {
        let cuts = cuts.build(world).unwrap();
        let mut grid = Grid::filled(&cuts, [1, 0, 2], GHOST).unwrap();
        let mut window = GridWindow::new(&cuts, &mut grid).unwrap();
        let is_split = std::env::var_os("H5MPI_RANKS_PER_NODE").is_some();
        assert_eq!(window.shares_memory(), !is_split);
        deposit(world, &cuts, &mut window);
        drop(window);
        let ghosts = grid.as_slice().iter().filter(|cell| **cell == GHOST).count();
        assert_eq!(ghosts, grid.as_slice().len() - grid.positions().count());

        let extent = cuts.shape().map(|len| len + 2);
        let mut own = vec![GHOST; extent.iter().product()];
        let view = GridViewMut::column_major(&mut own, extent).with_ghosts([1; 3]);
        deposit(world, &cuts, &mut GridWindow::new(&cuts, view).unwrap());

        let wrong = GridViewMut::new(&mut own, extent);
        assert_error!(GridWindow::new(&cuts, wrong), "share has shape");
        let ring = Decomposition::builder(SHAPE).periodic([true; 3]).build_serial().unwrap();
        let mut stray = Grid::filled(&ring, [1, 0, 2], GHOST).unwrap();
        let cells = if world.rank() == 0 { &mut stray } else { &mut grid };
        assert_error!(GridWindow::new(&cuts, cells), "other cuts");
    }
}

fn halos_between_fences(world: &SimpleCommunicator) {
    let ring = Decomposition::builder([12]).periodic([true]).build(world).unwrap();
    let mut grid = Grid::filled(&ring, [1], 5).unwrap();
    let mut halo = Halo::new(&ring, &grid, Ghosts::Faces).unwrap();
    let mut window = GridWindow::new(&ring, &mut grid).unwrap();
    for step in 1..3 {
        let whole = [12].map(|len| 0..len);
        window.fence(|epoch| epoch.accumulate(whole, [1; 12], Sum)).unwrap();
        halo.exchange(window.view_mut()).unwrap();
        assert_eq!(window.view()[[-1]], 5 + step * world.size());
    }
}

/// The grid's shared memory is in the order of the ranks that made it, not of the window's.
fn a_grid_of_other_ranks(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let reversed = world.split_by_color_with_key(Color::with_value(0), -rank).unwrap();
    let [ours, theirs] =
        [world, &reversed].map(|comm| Decomposition::new(comm, [size as usize]).unwrap());
    let mut grid = Grid::filled(&ours, [0], rank).unwrap();
    let mut window =
        GridWindow::new(&theirs, GridViewMut::from(&mut grid).share_of(&theirs)).unwrap();
    let all = window.fence(|epoch| epoch.get([size as usize].map(|len| 0..len)));
    assert_eq!(all.unwrap(), Vec::from_iter((0..size).rev()));
}

fn positions([x, y, z]: [Range<usize>; 3]) -> Vec<[usize; 3]> {
    let mut all = Vec::new();
    for i in x {
        for j in y.clone() {
            all.extend(z.clone().map(|k| [i, j, k]));
        }
    }
    all
}

/// Every rank adds to the same random regions.
fn deposit(
    world: &SimpleCommunicator,
    cuts: &Decomposition<3>,
    window: &mut GridWindow<'_, (i32, f64), 3>,
) {
    let row = |[i, j, k]: [usize; 3]| (i * SHAPE[1] + j) * SHAPE[2] + k;
    let local =
        |at: [usize; 3]| [0, 1, 2].map(|axis| (at[axis] - cuts.share()[axis].start) as isize);
    let whole = SHAPE.map(|len| 0..len);
    let mut model =
        Vec::from_iter((0..SHAPE.iter().product::<usize>()).map(|row| (row as i32, 0.5)));
    for at in positions(cuts.share()) {
        window.view_mut()[local(at)] = model[row(at)];
    }

    let range = |len| (0..=len, 0..=len).prop_map(|(a, b): (usize, usize)| a.min(b)..a.max(b));
    let fence = window.fence(|epoch| {
        assert_error!(epoch.get([0..1, 0..8, 0..1]), "[3, 7, 6]");
        for region in sample_values(40, SHAPE.map(range)).into_iter().chain([whole.clone()]) {
            let cells = positions(region.clone());
            let values = Vec::from_iter((1..=cells.len() as i32).map(|value| (value, 0.25)));
            epoch.accumulate(region, &values, Sum)?;
            for (at, value) in cells.into_iter().zip(values) {
                model[row(at)].0 += world.size() * value.0;
                model[row(at)].1 += f64::from(world.size()) * value.1;
            }
        }
        Ok(())
    });
    fence.unwrap();
    for at in positions(cuts.share()) {
        assert_eq!(window.view()[local(at)], model[row(at)]);
    }
    assert_eq!(window.fence(|epoch| epoch.get(whole)).unwrap(), model);
}
