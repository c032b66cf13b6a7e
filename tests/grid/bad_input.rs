use std::thread::sleep;
use std::time::Duration;

use h5mpi::{
    Decomposition, ErrorKind, Ghosts, Grid, GridView, GridViewMut, H5MpiType, Halo, fields,
};
use h5mpi_suite::shapes::Cell;
use h5mpi_suite::*;
use mpi::traits::*;

use crate::{assert_ghosts, faces, numbered, ring};

#[test]
fn every_rank_hears_of_a_mistake_in_planning() {
    on_ranks([3], |world| {
        let odd = usize::from(world.rank() == 1);
        let line = || Decomposition::builder([9]);
        assert_error!(Decomposition::new(world, [9 + odd]), "shape [9]", "rank 1 has shape [10]");
        assert_error!(line().periodic([odd == 1]).build(world), "periodic [true]");
        assert_error!(line().ranks([2]).build(world), "3 ranks as [2]");
        assert_error!(line().lengths(0, [3, 3, 3 + odd]).build(world), "rank 1", "add up to 10");
        assert_error!(line().lengths(0, [3, 3 - odd, 3 + odd]).build(world), "cuts at");
        assert_error!(line().lengths(1, [9]).build(world), "no axis 1");
        assert_error!(line().ranks_per_node(1 - odd).build(world), "0 ranks per node");
        assert_error!(Decomposition::new(world, [1 << 40, 1 << 40]), "overflows");

        let line = line().build(world).unwrap();
        assert_error!(Grid::<f64, 1>::new(&line, [1 + odd]), "ghosts [1]", "ghosts [2]");
        assert_error!(Grid::<f64, 1>::new(&line, [usize::MAX * odd]), "rank 1", "overflows");
        let lopsided = Decomposition::builder([1 << 56]).lengths(0, [0, 1 << 56, 0]);
        assert_error!(Grid::<f64, 1>::new(&lopsided.build(world).unwrap(), [0]), "not enough");
        let other_type = match odd {
            0 => Grid::<f64, 1>::new(&line, [1]).map(drop),
            _ => Grid::<i64, 1>::new(&line, [1]).map(drop),
        };
        assert_error!(other_type, "f64", "i64");

        let wide = Grid::<f64, 1>::new(&line, [4]).unwrap();
        assert_error!(Halo::new(&line, &wide, Ghosts::Faces), "4 wide", "owns only 3");
        let grid = Grid::<Cell, 1>::new(&line, [1]).unwrap();
        assert_error!(Halo::new(&line, &grid, [Ghosts::Faces, Ghosts::All][odd]), "Faces", "All");
        let chosen = [fields!(Cell: density), fields!(Cell: energy)][odd];
        assert_error!(Halo::with_fields(&line, &grid, Ghosts::All, chosen), "density", "energy");

        let plan = |len, shape, ghosts| {
            let cells = vec![0.0; len];
            Halo::new(&line, GridView::new(&cells, shape).with_ghosts(ghosts), Ghosts::All)
        };
        assert_error!(plan(5 + odd, [5], [1]), "rank 1", "5 cells, but the slice has 6");
        assert_error!(plan(5 + odd, [5 + odd], [1]), "interior of [4]", "share has shape [3]");
        assert_error!(plan(5, [5], [1 + 2 * odd]), "no room for ghosts [3]");
        let stray = Grid::new(&Decomposition::serial([3]).unwrap(), [1]).unwrap();
        let cells = [&grid, &stray][odd];
        assert_error!(Halo::new(&line, cells, Ghosts::All), "rank 1", "other cuts");
        let unplaced = GridView::new(grid.as_slice(), [5]).with_ghosts([1]);
        Halo::new(&line, [unplaced.share_of(&line), unplaced][odd], Ghosts::All).unwrap();

        #[derive(H5MpiType, Default)]
        struct Marked {
            mass: f64,
            solid: bool,
        }
        let mut grid = Grid::<Marked, 1>::new(&line, [1]).unwrap();
        let mut halo = Halo::new(&line, &grid, Ghosts::All).unwrap();
        halo.exchange(&mut grid).unwrap();
        match odd {
            0 => assert_error!(halo.exchange(&mut grid), "with rank 1", "failed"),
            _ => assert_error!(halo.add_to_owners(&mut grid), "`solid`", "with_fields"),
        };
        let mut halo = Halo::with_fields(&line, &grid, Ghosts::All, fields!(Marked: mass)).unwrap();
        halo.add_to_owners(&mut grid).unwrap();
    });
}

#[test]
fn a_mistake_in_an_exchange_spreads_to_every_rank() {
    on_ranks([5], |world| {
        for ranks_per_node in [1, 2, 5] {
            let ring = ring(world, ranks_per_node);
            let mut grid = numbered(&ring, 0);
            let mut halo = faces(&grid);
            match world.rank() {
                0 => {
                    let wrong = halo.exchange(GridViewMut::new(&mut [0; 4], [2, 2]));
                    assert_error!(wrong, "planned for shape [6, 32]", "has shape [2, 2]");
                }
                1 | 4 => drop(assert_error!(halo.exchange(&mut grid), "with rank 0", "failed")),
                _ => {
                    halo.exchange(&mut grid).unwrap();
                    assert_ghosts(&grid, 0);
                }
            }
            assert_error!(halo.exchange(&mut grid));

            // Nothing is lost, and a new plan works.
            faces(&grid).exchange(&mut grid).unwrap();
            assert_ghosts(&grid, 0);
        }

        // Rank 0 is a step behind when it plans again, yet a long wait for rank 3 is not endless.
        let mut grid = numbered(&ring(world, 5), 0);
        let dawdle = |time| sleep(Duration::from_millis(if world.rank() == 3 { time } else { 0 }));
        if let Some(mut halo) = Some(faces(&grid)).filter(|_| world.rank() > 0) {
            dawdle(700);
            assert_eq!(halo.exchange(&mut grid).is_ok(), [2, 3].contains(&world.rank()));
        }
        let mut halo = faces(&grid);
        dawdle(50);
        halo.exchange(&mut grid).unwrap();
    });
}

#[test]
fn neighbours_that_are_out_of_step_get_an_error() {
    on_ranks([2], |world| {
        for ranks_per_node in [1, 2] {
            let mut grid = numbered(&ring(world, ranks_per_node), 0);
            let mut halo = faces(&grid);
            let call = [Halo::exchange, Halo::add_to_owners][world.rank() as usize];
            let error = assert_error!(call(&mut halo, &mut grid), "different calls");
            assert_eq!(
                (error.kind(), error.rank()),
                (ErrorKind::Disagreement, Some(1 - world.rank()))
            );
        }
        let ring = ring(world, 2);
        let mut grids = [numbered(&ring, 0), numbered(&ring, 100)];
        let mut halo = faces(&grids[0]);
        assert_error!(halo.exchange(&mut grids[world.rank() as usize]), "different grids");
    });
}

#[test]
fn a_plan_serves_only_decompositions_like_its_own() {
    let grid = |periodic| {
        let line = Decomposition::builder([8]).periodic([periodic]).build_serial().unwrap();
        Grid::filled(&line, [1], 0.5).unwrap()
    };
    let mut halo = faces(&grid(true));
    halo.exchange(&mut grid(true)).unwrap();
    assert_error!(halo.exchange(&mut grid(false)), "other cuts, ranks or periodic axes");
}

#[test]
fn a_bad_setting_is_named() {
    let job = Job::new(2).env("H5MPI_RANKS_PER_NODE", "two").on_world(|world| {
        assert_error!(Decomposition::new(world, [4]), "H5MPI_RANKS_PER_NODE", "two");
    });
    job.succeeded();
}
