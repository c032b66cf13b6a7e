//! Folding one record into another, field by field.

use std::fmt;
use std::ops::Add;

use super::column::Column;
use super::number::with_number;
use crate::layout::Scalar;

/// How two records become one, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// The sum. Integers wrap around, as they do in MPI.
    Sum,
    /// The smaller value. A NaN gives way to any number.
    Min,
    /// The larger value. A NaN gives way to any number.
    Max,
}

impl Operation {
    /// Folds a native `scalar` a row into the value that is already at the destination.
    pub(super) unsafe fn run(self, scalar: Scalar, column: Column) {
        // SAFETY: the type has the size of the scalar that the caller vouches for.
        unsafe {
            with_number!(scalar, Number => match self {
                Self::Sum => fold(column, Number::sum),
                Self::Min => fold(column, Number::min),
                Self::Max => fold(column, Number::max),
            });
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sum => "sum",
            Self::Min => "minimum",
            Self::Max => "maximum",
        })
    }
}

#[inline(never)]
unsafe fn fold<T>(column: Column, combine: impl Fn(T, T) -> T) {
    // SAFETY: the caller vouches that both places hold a `T`.
    column.for_each::<T>(|from, to| unsafe {
        to.write_unaligned(combine(to.read_unaligned(), from.read_unaligned()));
    });
}

trait Sum {
    fn sum(self, other: Self) -> Self;
}

macro_rules! sum {
    ($add:ident: $($type:ty),+) => {$(
        impl Sum for $type {
            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                self.$add(other)
            }
        }
    )+};
}

sum!(wrapping_add: u8, u16, u32, u64, i8, i16, i32, i64);
sum!(add: half::f16, f32, f64);
