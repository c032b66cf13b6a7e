//! Folding one record into another, field by field.

use std::fmt;
use std::num::Wrapping;
use std::ops::{Add, Mul, Sub};

use super::column::{Column, Places};
use super::{Class, Format, Role};
use crate::layout::Scalar;

/// How two records become one, field by field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// The sum. Integers wrap around, as they do in MPI.
    Sum,
    /// The smaller value. A NaN gives way to any number.
    Min,
    /// The larger value. A NaN gives way to any number.
    Max,
    /// The product. Integers wrap around, and complex numbers are multiplied as such.
    Product,
}

/// An operation on `len` adjacent numbers of one native type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fold {
    pub(super) operation: Operation,
    pub(super) scalar: Scalar,
    /// Whether each number is a pair of scalars, which only a product needs to know.
    pub(super) is_complex: bool,
    pub(super) len: usize,
}

impl Fold {
    /// The operation on one number, or the product of complex ones.
    pub(super) fn of(operation: Operation, format: &Format) -> Option<Self> {
        match &format.class {
            &Class::Scalar(scalar, _) if scalar.is_number() => {
                Some(Self { operation, scalar, is_complex: false, len: 1 })
            }
            Class::Struct { role: Role::Complex, members } if operation == Operation::Product => {
                Some(Self { is_complex: true, ..Self::of(operation, &members[0].format)? })
            }
            _ => None,
        }
    }

    pub(super) fn size(self) -> usize {
        (self.len * self.scalar.size()) << usize::from(self.is_complex)
    }

    /// The same on `count` times as many numbers.
    pub(super) fn repeated(self, count: usize) -> Self {
        Self { len: self.len * count, ..self }
    }

    /// Folds each row's numbers into those that are already at the destination.
    #[inline]
    pub(super) unsafe fn run(&self, column: &Column) {
        // SAFETY: adjacent rows hold the same numbers as one long row.
        unsafe {
            if [column.from_stride, column.to_stride] == [self.size(); 2] {
                self.repeated(column.rows).run_at(&column.slice(0, column.rows.min(1)));
            } else {
                self.run_at(column);
            }
        }
    }

    /// [`run`](Self::run) at any places. A destination may come more than once.
    pub(super) unsafe fn run_at(&self, rows: &impl Places) {
        // SAFETY: the type has the size of the number that each place holds.
        unsafe {
            macro_rules! fold_as {
                ($number:ty) => {
                    match self.operation {
                        Operation::Sum => fold(rows, self.len, <$number>::add),
                        Operation::Min => fold(rows, self.len, <$number>::min),
                        Operation::Max => fold(rows, self.len, <$number>::max),
                        Operation::Product => fold(rows, self.len, <$number>::mul),
                    }
                };
            }
            match self.scalar {
                Scalar::F32 if self.is_complex => fold(rows, self.len, complex_product::<f32>),
                Scalar::F64 if self.is_complex => fold(rows, self.len, complex_product::<f64>),
                Scalar::U8 => fold_as!(Wrapping<u8>),
                Scalar::U16 => fold_as!(Wrapping<u16>),
                Scalar::U32 => fold_as!(Wrapping<u32>),
                Scalar::U64 => fold_as!(Wrapping<u64>),
                Scalar::I8 => fold_as!(Wrapping<i8>),
                Scalar::I16 => fold_as!(Wrapping<i16>),
                Scalar::I32 => fold_as!(Wrapping<i32>),
                Scalar::I64 => fold_as!(Wrapping<i64>),
                Scalar::F16 => fold_as!(half::f16),
                Scalar::F32 => fold_as!(f32),
                Scalar::F64 => fold_as!(f64),
                Scalar::Bool | Scalar::Char => unreachable!("only numbers are combined"),
            }
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sum => "sum",
            Self::Min => "minimum",
            Self::Max => "maximum",
            Self::Product => "product",
        })
    }
}

#[inline(never)]
unsafe fn fold<T: Copy>(rows: &impl Places, len: usize, combine: impl Fn(T, T) -> T + Copy) {
    // Groups of a constant size become vector instructions, with no set-up for each row.
    // SAFETY: the groups make up exactly the `len` numbers at each place.
    unsafe {
        if len >= 8 {
            for (_, from, to) in rows.places() {
                let stride = size_of::<[T; 8]>();
                let row =
                    Column { from, from_stride: stride, to, to_stride: stride, rows: len / 8 };
                fold_group::<T, 8>(&row, 0, combine);
            }
        }
        match len % 8 {
            1 => fold_group::<T, 1>(rows, len - 1, combine),
            2 => fold_group::<T, 2>(rows, len - 2, combine),
            3 => fold_group::<T, 3>(rows, len - 3, combine),
            4 => fold_group::<T, 4>(rows, len - 4, combine),
            5 => fold_group::<T, 5>(rows, len - 5, combine),
            6 => fold_group::<T, 6>(rows, len - 6, combine),
            7 => fold_group::<T, 7>(rows, len - 7, combine),
            _ => {}
        }
    }
}

/// Folds the `N` numbers from `first` on in each row.
#[inline(always)]
unsafe fn fold_group<T: Copy, const N: usize>(
    rows: &impl Places,
    first: usize,
    combine: impl Fn(T, T) -> T,
) {
    for (_, from, to) in rows.places() {
        let from = from.cast::<T>().wrapping_add(first).cast::<[T; N]>();
        let to = to.cast::<T>().wrapping_add(first).cast::<[T; N]>();
        // SAFETY: the group lies within the numbers that both places hold.
        unsafe {
            let (old, new) = (to.read_unaligned(), from.read_unaligned());
            to.write_unaligned(std::array::from_fn(|index| combine(old[index], new[index])));
        }
    }
}

#[inline(always)]
fn complex_product<T>([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2]
where
    T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
{
    [a * c - b * d, a * d + b * c]
}
