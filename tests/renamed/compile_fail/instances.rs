extern crate hpc as h5mpi;

use h5mpi::H5MpiType;
use h5mpi::layout::{Field, Layout};

#[derive(H5MpiType)]
#[h5mpi(size = 24)]
struct Vector<T>([T; 3]);

struct ByHand<T>([T; 2]);

unsafe impl<T: H5MpiType> H5MpiType for ByHand<T> {
    const LAYOUT: &'static Layout =
        &Layout::structure::<Self>("ByHand", &[Field::new::<T>("a", 0), Field::new::<T>("b", 4)]);
}

fn main() {
    println!("{} {}", Vector::<f64>::LAYOUT, ByHand::<f32>::LAYOUT);
    println!("{} {}", Vector::<f32>::LAYOUT, ByHand::<f64>::LAYOUT);
}
