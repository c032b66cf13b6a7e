//! Scalars, arrays, tuples and markers.

use std::marker::PhantomData;

use crate::layout::{Bridged, Field, H5MpiType, Kind, Layout, Meaning, Scalar};

macro_rules! scalars {
    ($($type:ty => $scalar:expr,)+) => {$(
        // SAFETY: the scalar has the size and the valid values of the type.
        unsafe impl H5MpiType for $type {
            const LAYOUT: &'static Layout = &Layout::of::<Self>($scalar.name(), Kind::Scalar($scalar));
        }
    )+};
}

scalars! {
    bool => Scalar::Bool,
    char => Scalar::Char,
    u8 => Scalar::U8,
    u16 => Scalar::U16,
    u32 => Scalar::U32,
    u64 => Scalar::U64,
    i8 => Scalar::I8,
    i16 => Scalar::I16,
    i32 => Scalar::I32,
    i64 => Scalar::I64,
    f32 => Scalar::F32,
    f64 => Scalar::F64,
}

#[cfg(feature = "f16")]
scalars! {
    half::f16 => Scalar::F16,
}

macro_rules! pointer_sized {
    ($($type:ident),+) => {$(
        // SAFETY: it is the integer of its size and sign.
        unsafe impl H5MpiType for $type {
            const LAYOUT: &'static Layout = &{
                let scalar = Scalar::integer(size_of::<Self>(), Self::MIN != 0).unwrap();
                Layout::of::<Self>(stringify!($type), Kind::Scalar(scalar))
                    .with_meaning(Meaning::PointerSized)
            };
        }
    )+};
}

pointer_sized!(usize, isize);

/// Where the less significant half of a 128-bit integer is.
const LOW: usize = if cfg!(target_endian = "little") { 0 } else { 8 };

macro_rules! wide {
    ($($type:ident: $high:ty),+) => {$(
        // SAFETY: the two halves are the integer's bytes.
        unsafe impl H5MpiType for $type {
            const LAYOUT: &'static Layout = &Layout::of::<Self>(stringify!($type), Kind::Struct(&[
                Field::new::<u64>("low", LOW),
                Field::new::<$high>("high", 8 - LOW),
            ]))
            .with_meaning(Meaning::WideInteger);
        }
    )+};
}

wide!(u128: u64, i128: i64);

macro_rules! bridged {
    ($($type:ty),+) => {$(
        // SAFETY: every bit pattern is a number.
        unsafe impl Bridged for $type {}
    )+};
}

bridged!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, u128, i128, f32, f64);
#[cfg(feature = "f16")]
bridged!(half::f16);

// SAFETY: an array is valid if its elements are.
unsafe impl<T: Bridged, const N: usize> Bridged for [T; N] {}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized> Bridged for PhantomData<T> {}

// SAFETY: it has no bytes.
unsafe impl Bridged for () {}

// SAFETY: an array is its elements, one after another.
unsafe impl<T: H5MpiType, const N: usize> H5MpiType for [T; N] {
    const LAYOUT: &'static Layout =
        &Layout::of::<Self>("array", Kind::Array { element: T::LAYOUT, len: N });
}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + 'static> H5MpiType for PhantomData<T> {
    const LAYOUT: &'static Layout = &Layout::of::<Self>("PhantomData", Kind::Struct(&[]));
}

// SAFETY: it has no bytes.
unsafe impl H5MpiType for () {
    const LAYOUT: &'static Layout = &Layout::of::<Self>("()", Kind::Struct(&[]));
}

macro_rules! tuples {
    ([$($index:tt $type:ident)*]) => {};
    ([$($index:tt $type:ident)*] $next_index:tt $next:ident $($rest:tt)*) => {
        tuples!(@impl $($index $type)* $next_index $next);
        tuples!([$($index $type)* $next_index $next] $($rest)*);
    };
    (@impl $($index:tt $type:ident)+) => {
        // SAFETY: every element is listed, at the offset that the compiler gives.
        unsafe impl<$($type: H5MpiType),+> H5MpiType for ($($type,)+) {
            const LAYOUT: &'static Layout = &Layout::of::<Self>("tuple", Kind::Struct(&[$(
                Field::new::<$type>(stringify!($index), memoffset::offset_of_tuple!(Self, $index)),
            )+]));
        }

        // SAFETY: a tuple is valid if its elements are.
        unsafe impl<$($type: Bridged),+> Bridged for ($($type,)+) {}
    };
}

tuples!([] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L);
