//! All ranks add to a 2 by 2 patch of one rank's 10 by 10 array, and then deposit particles on a
//! grid of structs that is spread over all of them: `./dev demo accumulate -n 4`.

use h5mpi::mpi::traits::*;
use h5mpi::{Decomposition, Grid, GridWindow, H5MpiType, Operation, Result, Window};

const SIDE: usize = 16;
const PARTICLES: usize = 1000;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Cell {
    charge: f64,
    current: [f32; 3],
    particles: u32,
}

const BACKGROUND: Cell = Cell { charge: -1.0, current: [0.0; 3], particles: 0 };
/// What a particle adds to each of the eight cells around it.
const EIGHTH: Cell = Cell { charge: 0.125, current: [0.25, 0.0, -0.5], particles: 1 };

fn main() -> Result<()> {
    let universe = h5mpi::mpi::initialize().expect("MPI starts once");
    patch(&universe.world())?;
    deposit(&universe.world())
}

fn patch(world: &impl Communicator) -> Result<()> {
    let mut array = Window::with_shape(world, [10, 10], [1; 100])?;
    array.fence(|epoch| epoch.accumulate((0, [3..5, 6..8]), [10, 20, 30, 40], Operation::Sum))?;

    if world.rank() == 0 {
        let mut expected = [1; 100];
        for (index, added) in [(36, 10), (37, 20), (46, 30), (47, 40)] {
            expected[index] += added * world.size();
        }
        assert_eq!(array[..], expected);
        for row in array.chunks(10) {
            println!("{row:3?}");
        }
    }
    Ok(())
}

fn deposit(world: &impl Communicator) -> Result<()> {
    let cube = Decomposition::new(world, [SIDE; 3])?;
    let mut grid = Grid::filled(&cube, [1; 3], BACKGROUND)?;

    // A rank's particles are anywhere in the cube, and many lie between the shares of two ranks.
    let mut mine = (world.rank() as usize..PARTICLES).step_by(world.size() as usize);
    GridWindow::new(&cube, &mut grid)?.fence(|epoch| {
        mine.try_for_each(|particle| {
            epoch.accumulate(corner(particle).map(|at| at..at + 2), [EIGHTH; 8], Operation::Sum)
        })
    })?;

    let corners = Vec::from_iter((0..PARTICLES).map(corner));
    for position in grid.positions() {
        let cell = grid.to_global(position).map(isize::cast_unsigned);
        let touches =
            |corner: &&[usize; 3]| (0..3).all(|axis| cell[axis].wrapping_sub(corner[axis]) < 2);
        let count = corners.iter().filter(touches).count() as u16;
        let expected = Cell {
            charge: BACKGROUND.charge + f64::from(count) * EIGHTH.charge,
            current: EIGHTH.current.map(|part| f32::from(count) * part),
            particles: count.into(),
        };
        assert_eq!(grid[position], expected);
    }
    println!("rank {}: cells {:?} equal a serial deposit", world.rank(), cube.share());
    Ok(())
}

/// The first of the eight cells around a particle.
fn corner(particle: usize) -> [usize; 3] {
    [101, 211, 307].map(|prime| particle * prime % 1009 % (SIDE - 1))
}
