//! Record shapes for tests and benchmarks, each with a twin that uses the two upstream derives.

mod noisy;
mod skipping;
mod tagged;

use std::fmt::Debug;
use std::ops::Range;

use h5mpi::H5MpiType;
use hdf5::H5Type;
use mpi::traits::Equivalence;

pub use noisy::Noisy;
pub use skipping::{Skipping, SkippingTwin};
pub use tagged::{Phase, PhaseTwin, Tagged, TaggedTwin};

/// A type with an endless series of known values.
pub trait Sample: Copy + Debug + Default + PartialEq + Send + Sync + 'static {
    /// The value at position `i`. Its floats are multiples of 1/4, so that sums are exact.
    fn sample(i: usize) -> Self;

    /// The values at a range of positions.
    fn samples(positions: Range<usize>) -> Vec<Self> {
        positions.map(Self::sample).collect()
    }
}

/// A record type that is timed. Its twin has the same layout, member names and samples.
pub trait Shape: H5MpiType + Sample {
    /// The name in the benchmarks' output.
    const NAME: &'static str;
    /// What a user of the `mpi` and `hdf5` crates would write.
    type Twin: Equivalence + H5Type + Sample;
}

/// Calls a function that is generic over a [`Shape`](crate::shapes::Shape) once for each of them.
#[macro_export]
macro_rules! for_each_shape {
    ($function:ident $arguments:tt) => {{
        $function::<$crate::shapes::Particle> $arguments;
        $function::<$crate::shapes::Cell> $arguments;
        $function::<$crate::shapes::Dense> $arguments;
        $function::<$crate::shapes::Small> $arguments;
        $function::<$crate::shapes::Wide> $arguments;
        $function::<$crate::shapes::Nested> $arguments;
        $function::<$crate::shapes::Tagged> $arguments;
        $function::<$crate::shapes::Skipping> $arguments;
    }};
}

/// Declares a shape and its twin. A field is `name: type = sample`, or `name: type | twin = sample`.
macro_rules! shape {
    ($(#[$doc:meta])* $label:literal, $name:ident, $twin:ident, |$i:ident| {
        $($field:ident: $type:tt $(| $twin_type:tt)? = $value:expr,)*
    }) => {
        $(#[$doc])*
        #[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        shape!(@twin $twin $($field [$($twin_type)? $type])*);

        impl Sample for $name {
            fn sample($i: usize) -> Self {
                Self { $($field: $value,)* }
            }
        }

        impl Sample for $twin {
            fn sample($i: usize) -> Self {
                Self { $($field: $value,)* }
            }
        }

        impl Shape for $name {
            const NAME: &'static str = $label;
            type Twin = $twin;
        }
    };
    // Types stay bare tokens, because `Equivalence` cannot see into a `ty` fragment.
    (@twin $twin:ident $($field:ident [$type:tt $($unused:tt)?])*) => {
        #[derive(Equivalence, H5Type, Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C)]
        pub struct $twin {
            $(pub $field: $type,)*
        }
    };
}
use shape;

fn real(i: usize) -> f64 {
    (i % (1 << 20)) as f64 * 0.25
}

fn vector(i: usize) -> [f64; 3] {
    [real(i), -real(i + 1), real(i + 2) * 2.0]
}

/// A number that fits in a field of any type.
fn little<T: From<u8>>(i: usize) -> T {
    T::from((i % 61) as u8)
}

shape!(
    /// The padded record: 80 bytes, 63 of them data.
    "particle", Particle, ParticleTwin, |i| {
        kind: u8 = little(i),
        pos: [f64; 3] = vector(i),
        mass: f32 = real(i + 3) as f32,
        vel: [f64; 3] = vector(i + 4),
        flags: u16 = (i % 1021) as u16,
        id: i64 = i as i64,
    }
);

shape!(
    /// A grid's cell: 48 bytes, the last 4 of them padding.
    "cell", Cell, CellTwin, |i| {
        density: f64 = real(i + 1),
        momentum: [f64; 3] = vector(i + 2),
        energy: f64 = i as f64,
        material: i32 = little(i),
    }
);

shape!(
    /// No padding, in 64 bytes.
    "dense", Dense, DenseTwin, |i| {
        id: u64 = i as u64,
        pos: [f64; 3] = vector(i),
        vel: [f64; 3] = vector(i + 3),
        mass: f32 = real(i + 6) as f32,
        group: i32 = little(i),
    }
);

shape!(
    /// 16 bytes, 13 of them data.
    "small", Small, SmallTwin, |i| {
        value: f64 = real(i),
        id: u32 = i as u32,
        flag: u8 = little(i),
    }
);

macro_rules! wide {
    ($($a:ident $b:ident $c:ident $d:ident $n:literal,)*) => {
        shape!(
            /// 40 small fields, with 20 holes among them.
            "wide", Wide, WideTwin, |i| {$(
                $a: u8 = little(i + $n),
                $b: i16 = little(i + $n + 10),
                $c: u8 = little(i + $n + 20),
                $d: f32 = real(i + $n) as f32,
            )*}
        );
    };
}

wide!(
    a0 b0 c0 d0 1, a1 b1 c1 d1 2, a2 b2 c2 d2 3, a3 b3 c3 d3 4, a4 b4 c4 d4 5,
    a5 b5 c5 d5 6, a6 b6 c6 d6 7, a7 b7 c7 d7 8, a8 b8 c8 d8 9, a9 b9 c9 d9 10,
);

shape!(
    /// Padded structs inside a struct, alone and in an array.
    "nested", Nested, NestedTwin, |i| {
        level: u16 = little(i),
        cell: Cell | CellTwin = Sample::sample(i),
        ends: [Small; 2] | [SmallTwin; 2] = [Sample::sample(i + 1), Sample::sample(i + 2)],
        id: u32 = i as u32,
    }
);
