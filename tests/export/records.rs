//! Types that are hard to declare.

use std::marker::PhantomData;

use h5mpi::{FixedStr, FixedVec, H5MpiType};
use num_complex::Complex;

#[derive(H5MpiType)]
#[repr(i64)]
pub(crate) enum Extremes {
    Lowest = i64::MIN,
    #[h5mpi(rename = "it's \"*/ é")]
    Highest = i64::MAX,
}

#[derive(H5MpiType)]
#[repr(u64)]
pub(crate) enum Unsigned {
    Zero,
    #[h5mpi(rename = "ZERO")]
    Highest = u64::MAX,
    #[h5mpi(rename = "mpi_type")]
    Top = 1 << 63,
}

#[derive(H5MpiType, Clone, Copy)]
#[repr(i8)]
pub(crate) enum Spin {
    Down = -128,
    Up = 1,
}

/// The name of an intrinsic type in Fortran, and generic.
#[derive(H5MpiType, Clone, Copy)]
pub(crate) struct Real<T>(u8, T);

#[derive(H5MpiType)]
#[repr(C, align(64))]
pub(crate) struct Aligned(#[h5mpi(skip)] u8, f32);

#[derive(H5MpiType)]
pub(crate) struct Kinds {
    flag: bool,
    letter: char,
    integers: (u8, u16, u32, u64, i8, i16, i32, i64, usize),
    half: [half::f16; 3],
    waves: (Complex<f32>, [Complex<f64>; 2]),
    names: [[FixedStr<5>; 3]; 2],
    enums: (Extremes, [Spin; 3]),
    #[h5mpi(skip)]
    _cache: Vec<u8>,
    few: FixedVec<Real<f64>, 2>,
    single: Real<f32>,
    aligned: [Aligned; 2],
    nothing: (PhantomData<u8>, [f64; 0]),
}

#[derive(H5MpiType)]
#[repr(C)]
#[allow(non_snake_case)]
pub(crate) struct Names {
    #[h5mpi(rename = "Serial number")]
    a: u8,
    Serial_number: i16,
    serial_number: f64,
    class: u8,
    int: u8,
    r#type: u8,
    end: u8,
    I: u8,
    EOF: u8,
    unix: u8,
    uint8_t: u8,
    MPI_COMM_WORLD: u8,
    padding: u8,
    hard_Spin: Spin,
    __reserved: Unsigned,
    #[h5mpi(rename = "2x2")]
    b: u8,
    #[h5mpi(rename = "温度")]
    c: f32,
    #[h5mpi(rename = "密度")]
    d: f32,
    #[h5mpi(rename = "*/ #error\n\"); ??/ \\ '! & \r\u{2028}{x}\\")]
    e: u8,
    #[h5mpi(
        rename = "a_name_that_is_far_longer_than_the_sixty_three_characters_that_are_allowed_in_\
                      Fortran_and_even_than_the_hundred_and_thirty_two_of_a_whole_line_1"
    )]
    f: u8,
    #[h5mpi(
        rename = "a_name_that_is_far_longer_than_the_sixty_three_characters_that_are_allowed_in_\
                      Fortran_and_even_than_the_hundred_and_thirty_two_of_a_whole_line_2"
    )]
    g: u8,
}

#[derive(H5MpiType)]
#[repr(C, packed)]
pub(crate) struct Packed(u8, f64, Complex<f32>, Real<f64>);

#[derive(H5MpiType)]
#[repr(C, packed(2))]
pub(crate) struct Tail(f64, u8);

/// Its last field is stored as a type that needs more alignment than it has.
#[derive(H5MpiType)]
#[repr(C)]
pub(crate) struct Misaligned(u64, Packed, Tail, u8, #[h5mpi(as = f64)] Unaligned);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Unaligned([u8; 8]);
