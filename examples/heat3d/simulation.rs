//! The stencil, its halos, its checkpoints and its time steps for ParaView.

use std::ops::Range;
use std::path::PathBuf;

use h5mpi::mpi::collective::SystemOperation;
use h5mpi::mpi::traits::*;
use h5mpi::{
    Axis, Decomposition, File, Ghosts, Grid, GridView, H5MpiType, Halo, Storage, VtkStep, fields,
};

const STEPS_PER_CHECKPOINT: u64 = 20;
/// Seven points are stable up to 1/6.
const TIME_STEP: f64 = 0.16;

#[derive(clap::Parser)]
pub struct Options {
    /// Cells along the shortest side.
    #[arg(long, default_value_t = 12)]
    size: usize,
    /// The step to stop at.
    #[arg(long, default_value_t = 100)]
    steps: u64,
    /// Start from the checkpoint.
    #[arg(long)]
    restart: bool,
    #[arg(long, default_value = "target/demo/heat3d.h5")]
    checkpoint: PathBuf,
}

/// The ghosts outside the block keep the default, which lets no heat through.
#[derive(H5MpiType, Clone, Copy, Default, PartialEq)]
#[repr(u8)]
enum Material {
    #[default]
    Vacuum,
    Clay,
    Copper,
    Heater,
}

#[derive(H5MpiType, Clone, Copy, Default)]
struct Cell {
    /// Temperature above the surroundings
    #[h5mpi(units = "K")]
    temperature: f64,
    conductivity: f32,
    material: Material,
}

impl Cell {
    /// Positions are in units of the shortest side, so the block is 4 by 2 by 1.
    fn at([x, y, z]: [f64; 3]) -> Self {
        let from_heater = (x - 0.8).hypot(y - 1.0).hypot(z - 0.5);
        let in_spine = (y - 1.0).abs() < 0.12 && (0.8..3.5).contains(&x);
        let in_fin = (y - 1.0).abs() < 0.75 && (1.5..3.5).contains(&x) && x % 0.6 > 0.42;
        let (material, conductivity, temperature) = match () {
            () if from_heater < 0.35 => (Material::Heater, 1.0, 100.0),
            () if in_spine || in_fin => (Material::Copper, 1.0, 0.0),
            () => (Material::Clay, 0.01, 0.0),
        };
        Self { temperature, conductivity, material }
    }

    fn inflow_from(&self, other: &Self) -> f64 {
        f64::from(self.conductivity.min(other.conductivity))
            * (other.temperature - self.temperature)
    }
}

pub fn run(world: &impl Communicator, options: &Options) -> h5mpi::Result<()> {
    let (mut step, mut old) =
        if options.restart { restart(world, options)? } else { begin(world, options)? };
    if world.rank() == 0 {
        let (shape, ranks) = (old.decomposition().global_shape(), old.decomposition().ranks());
        println!("{shape:?} cells on {ranks:?} ranks, from step {step}");
    }
    options.checkpoint.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let movie_path = options.checkpoint.with_extension("vtkhdf");
    if !options.restart {
        File::create_parallel(world, &movie_path)?.close()?;
    }
    let movie = File::open_or_create_parallel(world, &movie_path)?;
    movie.truncate_vtk(step as f64 * TIME_STEP)?;
    let mut new = Grid::new(old.decomposition(), old.ghosts())?;

    // Only the temperature changes, so the other fields cross over once.
    Halo::new(old.decomposition(), &old, Ghosts::Faces)?.exchange(&mut old)?;
    new.as_mut_slice().copy_from_slice(old.as_slice());
    let mut halo =
        Halo::with_fields(old.decomposition(), &old, Ghosts::Faces, fields!(Cell: temperature))?;

    let mut checkpoint = None;
    while step < options.steps {
        let inner = old.inner();
        let flight = halo.start(&mut old)?;
        conduct(flight.interior(), &mut new, inner);
        flight.finish()?;
        for region in old.rim() {
            conduct(GridView::from(&old), &mut new, region);
        }
        std::mem::swap(&mut old, &mut new);

        step += 1;
        if step % STEPS_PER_CHECKPOINT == 0 || step == options.steps {
            movie.append_vtk(step as f64 * TIME_STEP, VtkStep::grid(&old))?;
            movie.flush()?;
            let file = File::options().background().create_parallel(world, &options.checkpoint)?;
            file.write_grid_with("cells", &old, &Storage::new().columns())?;
            file.write_attribute("cells", "step", &step)?;
            checkpoint = Some(file.close_in_background()?);
            report(world, &old, step, options);
        } else if let Some(checkpoint) = &checkpoint {
            // The file gets its name as soon as this finds it in storage.
            checkpoint.is_complete()?;
        }
    }
    movie.close()?;
    checkpoint.map_or(Ok(()), |checkpoint| checkpoint.wait())
}

fn begin(world: &impl Communicator, options: &Options) -> h5mpi::Result<(u64, Grid<Cell, 3>)> {
    let spacing = 1.0 / options.size as f64;
    let axes = ["x", "y", "z"].map(|name| Axis::new(name, spacing / 2.0, spacing).with_units("m"));
    let shape = [4, 2, 1].map(|len| len * options.size);
    let block = Decomposition::builder(shape).axes(axes.clone()).build(world)?;
    let cell = |index: [usize; 3]| Cell::at([0, 1, 2].map(|axis| axes[axis].position(index[axis])));
    Ok((0, Grid::from_fn(&block, [1; 3], cell)?))
}

fn restart(world: &impl Communicator, options: &Options) -> h5mpi::Result<(u64, Grid<Cell, 3>)> {
    let file = File::open_parallel(world, &options.checkpoint)?;
    let shape = file.shape("cells")?.try_into().expect("a checkpoint has three axes");
    let block = Decomposition::builder(shape).axes(file.read_axes("cells")?).build(world)?;
    let cells = file.read_grid("cells", &block, [1; 3])?;
    let step = file.read_attribute("cells", "step")?;
    file.close()?;
    Ok((step, cells))
}

fn conduct(old: GridView<Cell, 3>, new: &mut Grid<Cell, 3>, [is, js, ks]: [Range<isize>; 3]) {
    for i in is {
        for j in js.clone() {
            for k in ks.clone() {
                let cell = &old[[i, j, k]];
                let inflow = cell.inflow_from(&old[[i - 1, j, k]])
                    + cell.inflow_from(&old[[i + 1, j, k]])
                    + cell.inflow_from(&old[[i, j - 1, k]])
                    + cell.inflow_from(&old[[i, j + 1, k]])
                    + cell.inflow_from(&old[[i, j, k - 1]])
                    + cell.inflow_from(&old[[i, j, k + 1]]);
                if cell.material != Material::Heater {
                    new[[i, j, k]].temperature = cell.temperature + TIME_STEP * inflow;
                }
            }
        }
    }
}

fn report(world: &impl Communicator, cells: &Grid<Cell, 3>, step: u64, options: &Options) {
    let own: f64 = cells.positions().map(|position| cells[position].temperature).sum();
    let mut total = 0.0;
    world.all_reduce_into(&own, &mut total, SystemOperation::sum());
    if world.rank() == 0 {
        let mean = total / cells.decomposition().global_shape().iter().product::<usize>() as f64;
        let (steps, path) = (options.steps, options.checkpoint.display());
        println!("step {step:>4} of {steps}: mean temperature {mean:.4}, saved in {path}");
    }
}
