//! One process, with no MPI.

use h5mpi::{Decomposition, Ghosts, Grid, GridView, GridViewMut, H5MpiType, Halo};
use h5mpi_suite::*;
use ndarray::{Array2, ShapeBuilder, array, s};

fn plate() -> Grid<usize, 2> {
    Grid::from_fn(&Decomposition::serial([3, 4]).unwrap(), [1, 2], |[x, y]| 10 * x + y).unwrap()
}

#[test]
fn positions_name_the_same_cells_everywhere() {
    let mut grid = plate();
    grid[[-1, -2]] = 99;
    *grid.get_global_mut([2, 3]).unwrap() += 100;
    assert_eq!((grid.shape(), grid.shape_with_ghosts()), ([3, 4], [5, 8]));
    assert_eq!((grid.as_slice()[0], grid.as_slice()[2 * 8 + 3]), (99, 11));
    assert_eq!(grid.line([2, 1]), [21, 22, 123, 0, 0]);
    assert_eq!(grid.array(), array![[0, 1, 2, 3], [10, 11, 12, 13], [20, 21, 22, 123]]);
    grid.array_mut()[[1, 1]] = 7;
    assert_eq!((grid[[1, 1]], grid.array_with_ghosts()[[2, 3]]), (7, 7));
    assert_eq!(grid.get_global([3, 0]), None);

    let far = [isize::MIN, isize::MIN + 1, -3, -2, -1, 0, 3, 4, 5, 6, isize::MAX];
    for (x, y) in far.iter().flat_map(|&x| far.map(|y| (x, y))) {
        assert_eq!(grid.get([x, y]).is_some(), (-1..4).contains(&x) && (-2..6).contains(&y));
    }
    assert_eq!(panic_message(|| grid[[4, 0]]), "position 4 on axis 0 is outside -1..4");
    assert_eq!(panic_message(|| grid[[0, -3]]), "position -3 on axis 1 is outside -2..6");
}

#[test]
fn the_inner_region_and_the_rim_tile_the_interior() {
    for_all(64, [0..6usize, 0..6, 0..3, 0..4], |[nx, ny, gx, gy]| {
        let mut grid = Grid::new(&Decomposition::serial([nx, ny]).unwrap(), [gx, gy]).unwrap();
        for [xs, ys] in grid.rim().chain([grid.inner()]) {
            xs.for_each(|x| ys.clone().for_each(|y| grid[[x, y]] += 1usize));
        }
        assert!(grid.positions().all(|position| grid[position] == 1));
        assert_eq!(grid.as_slice().iter().sum::<usize>(), nx * ny);
        let cells = grid.inner().map(|range| range.len());
        assert_eq!(cells, [nx.saturating_sub(2 * gx), ny.saturating_sub(2 * gy)]);
    });
}

#[test]
fn a_flight_lends_only_cells_that_are_safe() {
    let torus = Decomposition::builder([4, 4]).periodic([true; 2]).build_serial().unwrap();
    let mut grid = Grid::from_fn(&torus, [1, 1], |[x, y]| 10 * x + y).unwrap();
    let mut halo = Halo::new(&torus, &grid, Ghosts::All).unwrap();
    let mut flight = halo.start(&mut grid).unwrap();
    assert_eq!(flight.interior().line([3, 1]), [31, 32, 33]);
    assert!(panic_message(|| flight.interior()[[-1, 0]]).contains("outside 0..4"));
    assert!(panic_message(|| flight.inner_mut()[[1, 3]] = 0).contains("outside 1..3"));
    flight.inner_mut()[[2, 1]] += 100;
    drop(flight);
    assert_eq!((grid[[2, 1]], grid[[-1, -1]]), (121, 33));
}

#[test]
fn ndarray_views_of_any_order_have_halos() {
    let torus = Decomposition::builder([2, 2]).periodic([true; 2]).build_serial().unwrap();
    let mut halo =
        Halo::new(&torus, &Grid::<u8, 2>::new(&torus, [1, 1]).unwrap(), Ghosts::All).unwrap();
    for column_major in [false, true] {
        let mut whole = Array2::zeros((4, 9).set_f(column_major));
        let mut spaced = whole.slice_mut(s![.., 1..;2]);
        spaced.slice_mut(s![1..3, 1..3]).assign(&array![[1, 2], [3, 4]]);
        halo.exchange(GridViewMut::from(spaced.view_mut()).with_ghosts([1, 1])).unwrap();
        assert_eq!(spaced, array![[4, 3, 4, 3], [2, 1, 2, 1], [4, 3, 4, 3], [2, 1, 2, 1]]);
        assert_eq!(whole.sum(), 40);
    }
    let whole = Array2::<u8>::zeros((4, 4));
    let reversed = GridView::from(whole.slice(s![.., ..;-1])).with_ghosts([1, 1]);
    assert_error!(Halo::new(&torus, reversed, Ghosts::All), "axis 1", "backwards");
}

#[test]
fn cells_are_aligned_and_threads_can_share_them() {
    #[derive(H5MpiType, Default)]
    #[repr(align(8192))]
    struct Page(u8);
    let grid = Grid::<Page, 1>::new(&Decomposition::serial([3]).unwrap(), [1]).unwrap();
    assert!(grid.as_slice().as_ptr().is_aligned());

    let grid = plate();
    std::thread::scope(|scope| scope.spawn(|| assert_eq!(grid[[2, 1]], 21)).join().unwrap());
    std::thread::spawn(move || drop(grid)).join().unwrap();
}
