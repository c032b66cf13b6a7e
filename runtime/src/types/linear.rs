//! The vectors, matrices and quaternions of glam and nalgebra, which are stored as arrays.
//!
//! Both keep a matrix column by column, and files keep it row by row. So its layout is a struct
//! with a field for each element, in the order of the rows, which stands for an array.

use crate::layout::{Bridged, Field, H5MpiType, Kind, Layout, Meaning};

/// The most rows and columns of a matrix.
const MAX_LEN: usize = 16;

/// `m0_0` to `mf_f`.
const NAMES: &[[[u8; 4]; MAX_LEN]; MAX_LEN] = &{
    let (mut names, mut index) = ([[*b"m0_0"; MAX_LEN]; MAX_LEN], 0);
    while index < MAX_LEN * MAX_LEN {
        let (row, column, digits) = (index / MAX_LEN, index % MAX_LEN, b"0123456789abcdef");
        names[row][column] = [b'm', digits[row], b'_', digits[column]];
        index += 1;
    }
    names
};

/// The elements of a matrix whose columns start `stride` elements apart.
const fn elements<T: H5MpiType, const R: usize, const C: usize>(stride: usize) -> [[Field; C]; R] {
    assert!(C == 1 || R <= MAX_LEN && C <= MAX_LEN, "a matrix has at most 16 rows and columns");
    assert!(T::LAYOUT.is_plain_data(), "the elements of a matrix must be plain numbers");
    let (mut fields, mut index) = ([[Field::new::<T>("m", 0); C]; R], 0);
    while index < R * C && R <= MAX_LEN {
        let (row, column) = (index / C, index % C);
        let Ok(name) = str::from_utf8(&NAMES[row][column]) else { unreachable!() };
        fields[row][column] = Field::new::<T>(name, (column * stride + row) * size_of::<T>());
        index += 1;
    }
    fields
}

/// The layout of a type that is `len` of `T` and nothing else.
const fn vector<V, T: H5MpiType>(name: &'static str, len: usize) -> Layout {
    assert!(size_of::<V>() == len * size_of::<T>());
    Layout::of::<V>(name, Kind::Array { element: T::LAYOUT, len })
}

/// The layout of a type whose `fields` are the elements of an array of this `shape`.
const fn array_of_fields<M>(
    name: &'static str,
    shape: &'static [usize],
    fields: &'static [Field],
) -> Layout {
    Layout::of::<M>(name, Kind::Struct(fields)).with_meaning(Meaning::Array(shape))
}

#[cfg(feature = "glam")]
mod of_glam {
    use glam::*;

    use super::*;

    macro_rules! vectors {
        ($($number:ty: $($type:ident $len:literal)+;)+) => {$($(
            // SAFETY: it is so many numbers, in the order x, y, z, w.
            unsafe impl H5MpiType for $type {
                const LAYOUT: &'static Layout = &vector::<Self, $number>(stringify!($type), $len);
            }

            // SAFETY: any numbers are valid.
            unsafe impl Bridged for $type {}
        )+)+};
    }

    vectors! {
        f32: Vec2 2 Vec3 3 Vec4 4 Quat 4;
        f64: DVec2 2 DVec3 3 DVec4 4 DQuat 4;
        i8: I8Vec2 2 I8Vec3 3 I8Vec4 4;
        u8: U8Vec2 2 U8Vec3 3 U8Vec4 4;
        i16: I16Vec2 2 I16Vec3 3 I16Vec4 4;
        u16: U16Vec2 2 U16Vec3 3 U16Vec4 4;
        i32: IVec2 2 IVec3 3 IVec4 4;
        u32: UVec2 2 UVec3 3 UVec4 4;
        i64: I64Vec2 2 I64Vec3 3 I64Vec4 4;
        u64: U64Vec2 2 U64Vec3 3 U64Vec4 4;
    }

    macro_rules! matrices {
        ($($number:ty: $($type:ident $len:literal)+;)+) => {$($(
            // SAFETY: it is its columns, one after another.
            unsafe impl H5MpiType for $type {
                const LAYOUT: &'static Layout = &{
                    assert!(size_of::<Self>() == $len * $len * size_of::<$number>());
                    let fields = const { &elements::<$number, $len, $len>($len) }.as_flattened();
                    array_of_fields::<Self>(stringify!($type), &[$len, $len], fields)
                };
            }

            // SAFETY: any numbers are valid.
            unsafe impl Bridged for $type {}
        )+)+};
    }

    matrices! {
        f32: Mat2 2 Mat3 3 Mat4 4;
        f64: DMat2 2 DMat3 3 DMat4 4;
    }

    /// The fourth lane of a SIMD vector. It is no padding: it must be initialised.
    const fn lane(column: usize) -> Field {
        Field::skipped::<f32>("lane", 16 * column + 12, f32::default)
    }

    // SAFETY: it is four lanes, of which the first three are x, y and z.
    unsafe impl H5MpiType for Vec3A {
        const LAYOUT: &'static Layout = &array_of_fields::<Self>(
            "Vec3A",
            &[3],
            &const {
                let [[x], [y], [z]] = elements::<f32, 3, 1>(4);
                [x, y, z, lane(0)]
            },
        );
    }

    // SAFETY: it is three `Vec3A`s, which are its columns.
    unsafe impl H5MpiType for Mat3A {
        const LAYOUT: &'static Layout = &array_of_fields::<Self>(
            "Mat3A",
            &[3, 3],
            &const {
                let [[a, b, c], [d, e, f], [g, h, i]] = elements::<f32, 3, 3>(4);
                [a, b, c, d, e, f, g, h, i, lane(0), lane(1), lane(2)]
            },
        );
    }
}

#[cfg(feature = "nalgebra")]
mod of_nalgebra {
    use nalgebra::{Point, Quaternion, SMatrix, Scalar, Unit};

    use super::*;

    // SAFETY: it is `repr(C)`, and holds only its columns, one after another.
    unsafe impl<T: H5MpiType, const R: usize, const C: usize> H5MpiType for SMatrix<T, R, C> {
        const LAYOUT: &'static Layout = &{
            let fields = const { &elements::<T, R, C>(R) }.as_flattened();
            let (dense, dims) = (vector::<Self, T>("SVector", R * C), const { &[R, C] });
            if C == 1 { dense } else { array_of_fields::<Self>("SMatrix", dims, fields) }
        };
    }

    // SAFETY: it is `repr(C)`, and holds only its coordinates.
    unsafe impl<T: H5MpiType + Scalar, const D: usize> H5MpiType for Point<T, D> {
        const LAYOUT: &'static Layout = &vector::<Self, T>("Point", D);
    }

    // SAFETY: it is `repr(C)`, and holds only its coordinates i, j, k and w.
    unsafe impl<T: H5MpiType> H5MpiType for Quaternion<T> {
        const LAYOUT: &'static Layout = &vector::<Self, T>("Quaternion", 4);
    }

    // SAFETY: it is `repr(transparent)`, and safe code can make one of any length.
    unsafe impl<T: H5MpiType> H5MpiType for Unit<T> {
        const LAYOUT: &'static Layout =
            &Layout::transparent::<Self>("Unit", &[Field::new::<T>("value", 0)]);
    }

    // SAFETY: it is valid if its elements are.
    unsafe impl<T: Bridged, const R: usize, const C: usize> Bridged for SMatrix<T, R, C> {}

    // SAFETY: it is valid if its coordinates are.
    unsafe impl<T: Bridged + Scalar, const D: usize> Bridged for Point<T, D> {}

    // SAFETY: it is valid if its coordinates are.
    unsafe impl<T: Bridged> Bridged for Quaternion<T> {}

    // SAFETY: it is valid if its value is.
    unsafe impl<T: Bridged> Bridged for Unit<T> {}
}
