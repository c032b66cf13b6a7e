//! Reading and writing the fields of a record that are its position.

use std::marker::PhantomData;

use crate::convert::{Class, Format};
use crate::error::{Result, ensure};
use crate::layout::{Fields, H5MpiType, Paths, Scalar};

/// Invariant: at each offset, a `T` has a stored `f32` if `is_single`, and an `f64` if not.
pub(super) struct Position<T, const D: usize> {
    offsets: [usize; D],
    is_single: bool,
    record: PhantomData<fn(T) -> T>,
}

impl<T, const D: usize> Clone for Position<T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

/// A loop that has its own copy can keep the offsets in registers.
impl<T, const D: usize> Copy for Position<T, D> {}

impl<T: H5MpiType, const D: usize> Position<T, D> {
    pub(super) fn new(fields: Fields<T>) -> Result<Self> {
        let numbers = scalars::<T>(fields.paths());
        let are_all = |kind| numbers.iter().all(|&(_, scalar)| scalar == Some(kind));
        ensure!(
            numbers.len() == D && (are_all(Scalar::F32) || are_all(Scalar::F64)),
            Input,
            "the position of a `{}` must be {D} numbers that are all f32 or all f64",
            T::LAYOUT.name()
        );
        let offsets = std::array::from_fn(|axis| numbers[axis].0);
        Ok(Self { offsets, is_single: are_all(Scalar::F32), record: PhantomData })
    }

    /// For each axis, whether its coordinate is among these fields.
    pub(super) fn axes_among(&self, fields: Paths) -> [bool; D] {
        let numbers = scalars::<T>(fields);
        self.offsets.map(|ours| numbers.iter().any(|&(offset, _)| offset == ours))
    }

    #[inline(always)]
    pub(super) fn get(&self, record: &T) -> [f64; D] {
        std::array::from_fn(|axis| self.coordinate(record, axis))
    }

    pub(super) fn set(&self, record: &mut T, position: [f64; D]) {
        (0..D).for_each(|axis| self.set_coordinate(record, axis, position[axis]));
    }

    /// Moves all the records along one axis.
    #[inline]
    pub(super) fn shift(self, records: &mut [T], axis: usize, distance: f64) {
        for record in records {
            self.set_coordinate(record, axis, self.coordinate(record, axis) + distance);
        }
    }

    #[inline(always)]
    fn coordinate(&self, record: &T, axis: usize) -> f64 {
        let place = std::ptr::from_ref(record).wrapping_byte_add(self.offsets[axis]);
        // SAFETY: by the type's invariant, the record has such a number there.
        unsafe {
            match self.is_single {
                true => place.cast::<f32>().read_unaligned().into(),
                false => place.cast::<f64>().read_unaligned(),
            }
        }
    }

    #[inline(always)]
    fn set_coordinate(&self, record: &mut T, axis: usize, x: f64) {
        let place = std::ptr::from_mut(record).wrapping_byte_add(self.offsets[axis]);
        // SAFETY: by the type's invariant, the record has such a number there.
        unsafe {
            match self.is_single {
                true => place.cast::<f32>().write_unaligned(x as f32),
                false => place.cast::<f64>().write_unaligned(x),
            }
        }
    }

    /// What [`get`](Self::get) would give after `x` was set.
    #[inline]
    pub(super) fn rounded(&self, x: f64) -> f64 {
        if self.is_single { f64::from(x as f32) } else { x }
    }
}

/// The offset of each value in the chosen fields, in declared order, and its type if it is a scalar.
fn scalars<T: H5MpiType>(fields: Paths) -> Vec<(usize, Option<Scalar>)> {
    fn add(format: &Format, offset: usize, all: &mut Vec<(usize, Option<Scalar>)>) {
        match &format.class {
            Class::Scalar(scalar, _) => all.push((offset, Some(*scalar))),
            Class::Array { dims, element } => {
                (0..dims.iter().product())
                    .for_each(|at: usize| add(element, offset + at * element.size, all));
            }
            Class::Struct { members, .. } => {
                members.iter().for_each(|member| add(&member.format, offset + member.offset, all));
            }
            _ => all.push((offset, None)),
        }
    }
    let mut all = Vec::new();
    add(&Format::memory(T::LAYOUT).selected(fields), 0, &mut all);
    all
}
