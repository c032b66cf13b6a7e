//! Stores a blast wave on a mesh of blocks of many sizes, and reads it back balanced by cells:
//! `./dev demo blast -n 4`. The file's contents are the same on any number of ranks.
//! Open `target/demo/blast.vtkhdf` in ParaView to see the mesh.

use h5mpi::mpi::traits::*;
use h5mpi::{Axis, Block, Blocks, Channel, File, H5MpiType, Result, VtkStep};

/// The unit cube is cut into so many patches along each axis.
const PATCHES: u64 = 6;
/// The cells of a patch on level 0.
const CELLS: [usize; 3] = [4, 5, 6];
const SHOCK_RADIUS: f64 = 0.6;
const PATH: &str = "target/demo/blast.h5";
const PICTURE: &str = "target/demo/blast.vtkhdf";

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
struct Gas {
    density: f64,
    pressure: f64,
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Patch {
    level: u8,
    origin: [f64; 3],
    spacing: [f64; 3],
}

type Mesh = Blocks<Gas, 3, Patch>;

/// How far a point is outside the shock, which spreads from a corner.
fn past_shock(point: [f64; 3]) -> f64 {
    point.iter().map(|x| x * x).sum::<f64>().sqrt() - SHOCK_RADIUS
}

/// A patch is finer the nearer it is to the shock.
fn block(id: u64) -> Result<Block<Gas, 3, Patch>> {
    let width = 1.0 / PATCHES as f64;
    let origin = [id / PATCHES / PATCHES, id / PATCHES, id].map(|at| (at % PATCHES) as f64 * width);
    let distance = past_shock(origin.map(|x| x + width / 2.0)).abs();
    let level = u8::from(distance < 2.0 * width) + u8::from(distance < width);
    let shape = CELLS.map(|len| len << level);
    let spacing = shape.map(|len| width / len as f64);
    let gas = |cell: [usize; 3]| {
        let centre = std::array::from_fn(|at| origin[at] + (cell[at] as f64 + 0.5) * spacing[at]);
        let past = past_shock(centre) / 0.02;
        Gas { density: 1.0 + 3.0 * (-past * past).exp(), pressure: 5.5 - 4.5 * past.tanh() }
    };
    Ok(Block::from_fn(id, shape, [2, 2, 2], gas)?.with_metadata(Patch { level, origin, spacing }))
}

/// The blocks for ParaView, each with its level and the position of its first cell on that level.
fn picture(mesh: &Mesh) -> VtkStep<'_, Gas> {
    let axes = [("x", CELLS[0]), ("y", CELLS[1]), ("z", CELLS[2])].map(|(name, len)| {
        let spacing = 1.0 / (PATCHES as usize * len) as f64;
        Axis::new(name, spacing / 2.0, spacing)
    });
    VtkStep::blocks(mesh, axes, |block| {
        let Patch { level, origin, spacing } = block.metadata;
        (level.into(), [0, 1, 2].map(|at| (origin[at] / spacing[at]).round() as usize))
    })
}

/// Prints how many blocks and cells each rank has. Collective.
fn report(channel: &Channel<(usize, usize)>, when: &str, mesh: &Mesh) -> Result<()> {
    let cells = mesh.iter().map(|block| block.shape().iter().product::<usize>()).sum();
    let loads = channel.gather([(mesh.len(), cells)], 0)?;
    if channel.rank() == 0 {
        println!("{when:>9}: (blocks, cells) {:?}", &loads[..]);
    }
    Ok(())
}

pub(crate) fn main() -> Result<()> {
    let universe = h5mpi::mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, size, channel) = (world.rank(), world.size(), Channel::new(&world)?);

    let ids = (rank as u64..PATCHES.pow(3)).step_by(size as usize);
    let mut mesh = ids.map(block).collect::<Result<Mesh>>()?;
    report(&channel, "made", &mesh)?;
    mesh.redistribute(&world, |block| i32::from(block.metadata.level) % size)?;
    report(&channel, "by level", &mesh)?;

    std::fs::create_dir_all("target/demo")?;
    let file = File::create_parallel(&world, PATH)?;
    file.write_blocks("mesh", &mesh)?;
    file.close()?;

    let file = File::create_parallel(&world, PICTURE)?;
    file.append_vtk(0.0, picture(&mesh))?;
    file.close()?;

    let file = File::open_parallel(&world, PATH)?;
    let balanced: Mesh = file.read_blocks("mesh")?;
    file.close()?;
    report(&channel, "read back", &balanced)?;
    for stored in &balanced {
        assert_eq!(stored, &block(stored.id())?);
    }
    if rank == 0 {
        println!("wrote {PATH}, and every block came back as it was made");
    }
    Ok(())
}
