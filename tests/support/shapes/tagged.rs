//! The shape whose fields can hold invalid bit patterns.

use h5mpi::H5MpiType;
use hdf5::H5Type;
use mpi::traits::Equivalence;

use super::{Sample, Shape, real, shape, vector};

#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
#[repr(u8)]
pub enum Phase {
    #[default]
    Solid,
    Liquid,
    Gas,
}

#[derive(H5Type, Clone, Copy, Debug, Default, PartialEq)]
#[repr(u8)]
pub enum PhaseTwin {
    #[default]
    Solid = 0,
    Liquid = 1,
    Gas = 2,
}

// SAFETY: the enum is one byte, and the benchmarks only receive what they sent. The `mpi` crate's
// derive refuses enums, so this is what its users write.
unsafe impl Equivalence for PhaseTwin {
    type Out = <u8 as Equivalence>::Out;

    fn equivalent_datatype() -> Self::Out {
        u8::equivalent_datatype()
    }
}

impl Sample for Phase {
    fn sample(i: usize) -> Self {
        [Self::Solid, Self::Liquid, Self::Gas][i % 3]
    }
}

impl Sample for PhaseTwin {
    fn sample(i: usize) -> Self {
        [Self::Solid, Self::Liquid, Self::Gas][i % 3]
    }
}

shape!(
    /// Two enums and a `bool` among numbers.
    "tagged", Tagged, TaggedTwin, |i| {
        phase: Phase | PhaseTwin = Sample::sample(i),
        pos: [f64; 3] = vector(i),
        alive: bool = i % 5 < 3,
        before: Phase | PhaseTwin = Sample::sample(i / 3),
        mass: f32 = real(i + 3) as f32,
        id: u64 = i as u64,
    }
);
