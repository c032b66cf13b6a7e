use h5mpi::{Channel, H5MpiType, Operation};

#[derive(H5MpiType)]
struct Cell {
    density: f64,
    is_wall: bool,
}

fn total(channel: &Channel<Cell>, cells: &[Cell]) -> h5mpi::Result<Vec<Cell>> {
    channel.all_reduce(cells, Operation::Sum)
}

fn main() {
    std::hint::black_box(total as fn(_, _) -> _);
}
