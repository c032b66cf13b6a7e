//! How each scalar widens to 64 bits, and which wide values it can hold.
#![forbid(unsafe_code)]

use std::fmt;

use half::f16;

use super::Order;
use super::leaves::Output;
use crate::layout::Scalar;

/// Runs `$body` with `$type` as the Rust type of `$scalar`.
macro_rules! with_type {
    ($scalar:expr, $type:ident => $body:expr) => {
        with_type!(@ $scalar, $type, $body, Bool bool, Char char, U8 u8, U16 u16, U32 u32, U64 u64,
            I8 i8, I16 i16, I32 i32, I64 i64, F16 half::f16, F32 f32, F64 f64)
    };
    (@ $scalar:expr, $type:ident, $body:expr, $($variant:ident $rust:ty),+) => {
        match $scalar {
            $(Scalar::$variant => {
                type $type = $rust;
                $body
            })+
        }
    };
}
pub(super) use with_type;

/// Any number, exactly.
#[derive(Clone, Copy)]
pub(crate) enum Wide {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl Wide {
    /// The value of the scalar that `bytes` are. That of a `bool` or a `char` is its integer.
    pub(crate) fn read(bytes: &[u8], scalar: Scalar, order: Order) -> Self {
        with_type!(scalar, Number => <Number as CastTarget>::Bits::read(bytes, order).widen())
    }
}

impl fmt::Display for Wide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A number as it lies in bytes.
pub(super) trait Bits: Copy {
    fn read(from: &[u8], order: Order) -> Self;
    fn write(self, to: Output, order: Order);
    fn widen(self) -> Wide;
}

/// What a number can become.
pub(super) trait CastTarget {
    type Bits: Bits;
    fn narrow(value: Wide, lossy: bool) -> Option<Self::Bits>;
}

macro_rules! bits {
    ($wide:ident: $($type:ty),+) => {$(
        impl Bits for $type {
            #[inline(always)]
            fn read(from: &[u8], order: Order) -> Self {
                let bytes = from.try_into().expect("a number's own size");
                if order == Order::Big { Self::from_be_bytes(bytes) } else { Self::from_le_bytes(bytes) }
            }

            #[inline(always)]
            fn write(self, to: Output, order: Order) {
                to.write(&if order == Order::Big { self.to_be_bytes() } else { self.to_le_bytes() }, 0);
            }

            #[inline(always)]
            fn widen(self) -> Wide {
                Wide::$wide(self.into())
            }
        }
    )+};
}

bits!(Unsigned: u8, u16, u32, u64);
bits!(Signed: i8, i16, i32, i64);
bits!(Float: f16, f32, f64);

/// 2^63 and 2^64: the first floats past `i64` and `u64`, where a cast would saturate.
const PAST_I64: f64 = 9_223_372_036_854_775_808.0;
const PAST_U64: f64 = 2.0 * PAST_I64;

macro_rules! integer_targets {
    ($($type:ty),+) => {$(
        impl CastTarget for $type {
            type Bits = Self;

            #[inline(always)]
            fn narrow(value: Wide, lossy: bool) -> Option<Self> {
                match value {
                    Wide::Signed(value) => value.try_into().ok(),
                    Wide::Unsigned(value) => value.try_into().ok(),
                    Wide::Float(value) => {
                        let value = if lossy { value.round_ties_even() } else { value };
                        let whole = value as Self;
                        let past = if Self::MIN == 0 { PAST_U64 } else { PAST_I64 };
                        (whole as f64 == value && value < past).then_some(whole)
                    }
                }
            }
        }
    )+};
}

integer_targets!(u8, u16, u32, u64, i8, i16, i32, i64);

macro_rules! float_targets {
    ($($type:ty: $value:ident => $from_integer:expr, $from_float:expr;)+) => {$(
        impl CastTarget for $type {
            type Bits = Self;

            #[inline(always)]
            fn narrow(value: Wide, lossy: bool) -> Option<Self> {
                let near: Self = match value {
                    Wide::Signed($value) => $from_integer,
                    Wide::Unsigned($value) => $from_integer,
                    Wide::Float($value) => $from_float,
                };
                let exact = match value {
                    Wide::Signed(value) => i64::narrow(near.widen(), false) == Some(value),
                    Wide::Unsigned(value) => u64::narrow(near.widen(), false) == Some(value),
                    Wide::Float(value) => f64::from(near) == value || value.is_nan(),
                };
                (exact || lossy && near.is_finite()).then_some(near)
            }
        }
    )+};
}

float_targets! {
    f16: value => nearest_f16(value as f64), nearest_f16(value);
    f32: value => value as f32, value as f32;
    f64: value => value as f64, value;
}

/// `f16::from_f64` rounds twice, so a value just past a tie can go the wrong way. Cutting it to the
/// digits of an `f32`, with the last one set if any were lost, leaves only one rounding.
fn nearest_f16(value: f64) -> f16 {
    const LOST: u64 = (1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)) - 1;
    let bits = value.to_bits();
    let sticky = if bits & LOST == 0 { 0 } else { LOST + 1 };
    f16::from_f32(f64::from_bits(bits & !LOST | sticky) as f32)
}

impl CastTarget for bool {
    type Bits = u8;

    #[inline(always)]
    fn narrow(value: Wide, _: bool) -> Option<u8> {
        u8::narrow(value, false).filter(|&bits| bits <= 1)
    }
}

impl CastTarget for char {
    type Bits = u32;

    #[inline(always)]
    fn narrow(value: Wide, _: bool) -> Option<u32> {
        u32::narrow(value, false).filter(|&bits| Self::from_u32(bits).is_some())
    }
}
