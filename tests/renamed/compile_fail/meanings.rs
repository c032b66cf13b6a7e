extern crate hpc as h5mpi;

use h5mpi::H5MpiType;

#[derive(Clone, Copy)]
#[repr(C)]
struct IVec3([i32; 3]);

impl std::ops::Index<usize> for IVec3 {
    type Output = i32;

    fn index(&self, index: usize) -> &i32 {
        &self.0[index]
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Matrix3([[f64; 3]; 3]);

unsafe impl h5mpi::__private::Zeroable for IVec3 {}
unsafe impl h5mpi::__private::Pod for IVec3 {}
unsafe impl h5mpi::__private::Zeroable for Matrix3 {}
unsafe impl h5mpi::__private::Pod for Matrix3 {}

#[derive(H5MpiType)]
struct Fine(#[h5mpi(as = [i32; 3])] IVec3);

#[derive(H5MpiType)]
struct OtherNumbers(#[h5mpi(as = [f32; 3])] IVec3);

#[derive(H5MpiType)]
struct Transposed(#[h5mpi(as = [[f64; 3]; 3])] Matrix3);

#[derive(H5MpiType)]
struct Halves(#[h5mpi(as = [u64; 2])] u128);

fn main() {}
