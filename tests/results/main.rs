//! What users open results with: h5py, pandas, xarray and VTK.

mod manual;
mod units;
mod vectors;
mod vtk;
mod xarray;

use h5mpi::{Axis, Decomposition, FixedStr, Grid, H5MpiType};
use mpi::topology::SimpleCommunicator;

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
#[repr(u8)]
enum Phase {
    #[default]
    Solid = 3,
    Liquid = 7,
}

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Spin {
    up: bool,
    z: f32,
}

/// One field of each kind.
#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Cell {
    /// Mass per volume
    #[h5mpi(units = "kg m-3")]
    density: f64,
    flow: [f32; 3],
    stress: [[i16; 2]; 2],
    phase: Phase,
    spin: Spin,
    tag: FixedStr<4>,
}

impl Cell {
    fn of(number: usize) -> Self {
        let (real, small, is_odd) = (number as f32, (number % 1000) as i16, number % 2 == 1);
        Self {
            density: number as f64,
            flow: [real, -real, 0.5],
            stress: [[small, 1], [2, -small]],
            phase: if is_odd { Phase::Liquid } else { Phase::Solid },
            spin: Spin { up: is_odd, z: real / 2.0 },
            tag: FixedStr::new("ab").unwrap(),
        }
    }
}

/// A grid whose cell `[i, j, k]` has the number `ijk`, in decimal, plus 1000 for each `step`.
fn grid<const D: usize>(decomposition: &Decomposition<D>, step: usize) -> Grid<Cell, D> {
    let number = |at: [usize; D]| at.iter().fold(0, |number, index| 10 * number + index);
    Grid::from_fn(decomposition, [1; D], |at| Cell::of(1000 * step + number(at))).unwrap()
}

fn axes() -> [Axis; 3] {
    [
        Axis::new("east", 1.0, 0.5).with_units("m"),
        Axis::new("north", -2.0, 2.0),
        Axis::new("depth", 0.0, -0.25),
    ]
}

fn cube(world: &SimpleCommunicator) -> Decomposition<3> {
    Decomposition::builder([3, 4, 5]).axes(axes()).build(world).unwrap()
}
