//! A record of 500 fields.

use h5mpi::H5MpiType;

macro_rules! declare {
    ([$step:tt $($steps:tt)*] $($field:tt)*) => {
        declare!([$($steps)*] $($field)* $($field)* $($field)* $($field)* $($field)*);
    };
    ([] $($field:tt)*) => {
        /// Its fields are `u8`, `f64`, `i16` and `f32`, over and over.
        #[derive(H5MpiType, Clone, Copy, Default, PartialEq)]
        #[repr(C)]
        pub struct Vast($(pub $field),*);

        impl Vast {
            /// Each field is `factor`, at most 4, times a number that differs from those near it.
            pub fn numbered(factor: u8) -> Self {
                let mut numbers = (1..=61).cycle();
                let mut next = || numbers.next().unwrap() * factor;
                Self($($field::from(next())),*)
            }
        }
    };
}

declare!([five times over] u8 f64 i16 f32);
