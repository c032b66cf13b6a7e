use h5mpi::{Ghosts, Grid, H5MpiType, Halo, fields};

#[derive(H5MpiType)]
struct Cell {
    density: f64,
}

fn misspelt(grid: &Grid<Cell, 2>) {
    let _ = Halo::with_fields(grid.decomposition(), grid, Ghosts::Faces, fields!(Cell: desnity));
}

fn change_a_cell_that_is_being_sent(halo: &mut Halo<f64, 1>, grid: &mut Grid<f64, 1>) {
    halo.start(grid).unwrap().interior()[[0]] = 1.0;
}

fn main() {}
