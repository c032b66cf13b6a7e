//! Spreads a hot spot over a periodic mesh of blocks of many sizes: `./dev demo multiblock -n 4`.
//!
//! Halfway, the mesh is stored and read back balanced by cells. The result is the same, to the bit,
//! as that of the stencil on a single grid, and the file is the same on any number of ranks.

use std::ops::Index;

use h5mpi::mpi::traits::*;
use h5mpi::{Block, BlockHalo, Blocks, Decomposition, File, Ghosts, Grid, H5MpiType, Halo, Result};

/// Where the blocks begin along each axis, and where the last ends.
const CUTS: [usize; 5] = [0, 3, 11, 16, 22];
const SHAPE: [usize; 3] = [CUTS[4]; 3];
const STEPS: usize = 3;
const PATH: &str = "target/demo/multiblock.h5";

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Gas {
    density: f64,
    temperature: f64,
}

#[derive(H5MpiType, Clone, Copy)]
struct Patch {
    origin: [usize; 3],
}

type Mesh = Blocks<Gas, 3, Patch>;

/// It is hottest in a corner, so that heat crosses the periodic faces.
fn initial(position: [usize; 3]) -> Gas {
    let distance = position.iter().map(|&x| (x * x) as f64).sum::<f64>().sqrt();
    Gas { density: 1.0 + distance / 20.0, temperature: 300.0 + 900.0 / (1.0 + distance) }
}

fn diffuse(old: &impl Index<[isize; 3], Output = Gas>, [x, y, z]: [isize; 3]) -> Gas {
    let around =
        [[x - 1, y, z], [x + 1, y, z], [x, y - 1, z], [x, y + 1, z], [x, y, z - 1], [x, y, z + 1]];
    let Gas { density, temperature } = old[[x, y, z]];
    let inflow: f64 = around.iter().map(|&at| old[at].temperature - temperature).sum();
    Gas { density, temperature: temperature + inflow / (8.0 * density) }
}

fn block(id: u64) -> Result<Block<Gas, 3, Patch>> {
    let place = [id / 16, id / 4 % 4, id % 4].map(|at| at as usize);
    let (origin, shape) = (place.map(|at| CUTS[at]), place.map(|at| CUTS[at + 1] - CUTS[at]));
    let cell = |at: [usize; 3]| initial([0, 1, 2].map(|axis| origin[axis] + at[axis]));
    Ok(Block::from_fn(id, shape, [1, 1, 1], cell)?.with_metadata(Patch { origin }))
}

fn advance(space: &Decomposition<3>, mesh: &mut Mesh) -> Result<()> {
    let mut halo = BlockHalo::new(space, mesh, Ghosts::Faces, |block| block.metadata.origin)?;
    let mut next = mesh.clone();
    for _ in 0..STEPS {
        halo.exchange(mesh)?;
        for (new, old) in next.iter_mut().zip(mesh.iter()) {
            old.positions().for_each(|at| new[at] = diffuse(old, at));
        }
        std::mem::swap(mesh, &mut next);
    }
    Ok(())
}

/// The same run in one process.
fn on_one_grid() -> Result<Grid<Gas, 3>> {
    let space = Decomposition::builder(SHAPE).periodic([true; 3]).build_serial()?;
    let mut old = Grid::from_fn(&space, [1, 1, 1], initial)?;
    let (mut new, mut halo) = (old.clone(), Halo::new(&space, &old, Ghosts::Faces)?);
    for _ in 0..2 * STEPS {
        halo.exchange(&mut old)?;
        old.positions().for_each(|at| new[at] = diffuse(&old, at));
        std::mem::swap(&mut old, &mut new);
    }
    Ok(old)
}

pub(crate) fn main() -> Result<()> {
    let universe = h5mpi::mpi::initialize().unwrap();
    let world = universe.world();
    let space = Decomposition::builder(SHAPE).periodic([true; 3]).build(&world)?;

    let ids = (world.rank() as u64..64).step_by(world.size() as usize);
    let mut mesh = ids.map(block).collect::<Result<Mesh>>()?;
    mesh.redistribute(&world, |block| block.metadata.origin[2] as i32 % world.size())?;
    advance(&space, &mut mesh)?;

    std::fs::create_dir_all("target/demo")?;
    let file = File::create_parallel(&world, PATH)?;
    file.write_blocks("mesh", &mesh)?;
    file.close()?;

    let file = File::open_parallel(&world, PATH)?;
    let mut mesh: Mesh = file.read_blocks("mesh")?;
    file.close()?;
    advance(&space, &mut mesh)?;

    let expected = on_one_grid()?;
    for block in &mesh {
        for at in block.positions() {
            let global = [0, 1, 2].map(|axis| block.metadata.origin[axis] as isize + at[axis]);
            assert_eq!(block[at], expected[global]);
        }
    }
    println!("rank {}: {} blocks agree with the single grid", world.rank(), mesh.len());
    Ok(())
}
