//! Complex numbers, stored as h5py stores them.

use memoffset::offset_of;
use num_complex::Complex;

use crate::layout::{Bridged, Field, H5MpiType, Kind, Layout};

/// How other tools spell the two parts.
const REAL: &[&str] = &["re", "real", "R", "Re", "Real", "RE", "REAL"];
const IMAGINARY: &[&str] =
    &["im", "imag", "img", "imaginary", "I", "Im", "Imag", "Imaginary", "IM", "IMAG"];

macro_rules! complex {
    ($($part:ty),+) => {$(
        // SAFETY: both fields are listed, at the offsets that the compiler gives.
        unsafe impl H5MpiType for Complex<$part> {
            const LAYOUT: &'static Layout = &Layout::of::<Self>("Complex", Kind::Complex(&[
                Field::new::<$part>("re", offset_of!(Self, re)).with_name("r").with_aliases(REAL),
                Field::new::<$part>("im", offset_of!(Self, im)).with_name("i").with_aliases(IMAGINARY),
            ]));
        }

        // SAFETY: any two floats are a complex number.
        unsafe impl Bridged for Complex<$part> {}
    )+};
}

complex!(f32, f64);
