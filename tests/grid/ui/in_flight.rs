use h5mpi::{Grid, Halo};

fn write_during_the_exchange(halo: &mut Halo<f64, 1>, grid: &mut Grid<f64, 1>) {
    let flight = halo.start(&mut *grid).unwrap();
    grid[[0]] = 1.0;
    flight.finish().unwrap();
}

fn read_a_ghost_too_early(halo: &mut Halo<f64, 1>, grid: &mut Grid<f64, 1>) -> f64 {
    let _flight = halo.start(&mut *grid).unwrap();
    grid[[-1]]
}

fn start_twice(halo: &mut Halo<f64, 1>, [a, b]: &mut [Grid<f64, 1>; 2]) {
    let _first = halo.start(a).unwrap();
    let _second = halo.start(b).unwrap();
}

fn main() {}
