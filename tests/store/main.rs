//! Grids and blocks in files.

mod bad_input;
mod blocks;
mod costs;
mod grids;
#[path = "../../examples/multiblock.rs"]
mod multiblock;
mod valgrind;

use h5mpi_suite::shapes::Cell;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;

/// Python that gives the values of `Cell::sample` for an array of positions.
const CELLS: &str = "
def cells(i):
    real = lambda j: (j % 2**20) * 0.25
    out = np.zeros(i.shape, [('density', 'f8'), ('momentum', 'f8', 3), ('energy', 'f8'), ('material', 'i4')])
    out['density'], out['energy'], out['material'] = real(i + 1), i, i % 61
    out['momentum'] = np.stack([real(i + 2), -real(i + 3), 2 * real(i + 4)], -1)
    return out

def same(stored, expected):
    return all(np.array_equal(stored[name][...], expected[name]) for name in expected.dtype.names)
";

/// A cell that no sample equals, for ghosts.
const GHOST: Cell = Cell { density: -1.0, momentum: [0.5; 3], energy: -1.0, material: -1 };

/// Runs `body` on the first `ranks` ranks of `world`, while the others wait.
fn on_first(world: &SimpleCommunicator, ranks: usize, body: impl FnOnce(&SimpleCommunicator)) {
    let takes_part = (world.rank() as usize) < ranks;
    let color = if takes_part { Color::with_value(0) } else { Color::undefined() };
    world.split_by_color(color).inspect(|comm| body(comm));
    world.barrier();
}

/// The row-major number of a position in a shape.
fn number<const D: usize>(position: [usize; D], shape: [usize; D]) -> usize {
    (0..D).fold(0, |number, axis| number * shape[axis] + position[axis])
}
