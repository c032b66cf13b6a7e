//! The shape with a field that is neither sent nor stored.
//!
//! The upstream derives cannot skip, so the twin's two datatypes are written by hand.

use std::mem::offset_of;
use std::sync::LazyLock;

use h5mpi::H5MpiType;
use hdf5::H5Type;
use hdf5::types::{CompoundField, CompoundType, TypeDescriptor};
use mpi::datatype::{DatatypeRef, UserDatatype};
use mpi::traits::Equivalence;

use super::{Sample, Shape, real, vector};

/// `cache` is zero in every sample, so that a sample equals itself after a round trip.
#[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Skipping {
    pub id: u64,
    pub pos: [f64; 3],
    #[h5mpi(skip)]
    pub cache: [f64; 2],
    pub mass: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct SkippingTwin {
    pub id: u64,
    pub pos: [f64; 3],
    pub cache: [f64; 2],
    pub mass: f32,
}

const OFFSETS: [usize; 3] =
    [offset_of!(SkippingTwin, id), offset_of!(SkippingTwin, pos), offset_of!(SkippingTwin, mass)];

// SAFETY: the members are the fields at their own offsets, and alignment gives the right extent.
unsafe impl Equivalence for SkippingTwin {
    type Out = DatatypeRef<'static>;

    fn equivalent_datatype() -> Self::Out {
        static DATATYPE: LazyLock<UserDatatype> = LazyLock::new(|| {
            let types = [
                u64::equivalent_datatype(),
                f64::equivalent_datatype(),
                f32::equivalent_datatype(),
            ];
            UserDatatype::structured(&[1, 3, 1], &OFFSETS.map(|at| at as mpi::Address), &types)
        });
        DATATYPE.as_ref()
    }
}

// SAFETY: the members are the fields at their own offsets, and the size is the struct's.
unsafe impl H5Type for SkippingTwin {
    fn type_descriptor() -> TypeDescriptor {
        let fields = vec![
            CompoundField::typed::<u64>("id", OFFSETS[0], 0),
            CompoundField::typed::<[f64; 3]>("pos", OFFSETS[1], 1),
            CompoundField::typed::<f32>("mass", OFFSETS[2], 2),
        ];
        TypeDescriptor::Compound(CompoundType { fields, size: size_of::<Self>() })
    }
}

impl Sample for Skipping {
    fn sample(i: usize) -> Self {
        Self { id: i as u64, pos: vector(i), cache: [0.0; 2], mass: real(i + 3) as f32 }
    }
}

impl Sample for SkippingTwin {
    fn sample(i: usize) -> Self {
        let Skipping { id, pos, cache, mass } = Skipping::sample(i);
        Self { id, pos, cache, mass }
    }
}

impl Shape for Skipping {
    const NAME: &'static str = "skipping";
    type Twin = SkippingTwin;
}
