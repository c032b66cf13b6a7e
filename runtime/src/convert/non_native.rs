//! Numbers that Rust has no type for: integers of 12 or 24 bits, bfloat16, long double.
//!
//! Each is widened to 64 bits, and goes on from there as any other number. They are rare, so the
//! fields are taken apart at run time.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Range;

use super::Order;
use super::Outcome;
use super::leaves::Leaves;
use super::number::{Cast, Wide};
use crate::layout::Scalar;

/// A number given by the places of its bits, counted from the least significant.
#[derive(Clone, Debug)]
pub(crate) struct NonNativeNumber {
    size: usize,
    order: Order,
    encoding: Encoding,
}

#[derive(Clone, Debug)]
pub(crate) enum Encoding {
    Integer {
        bits: Range<usize>,
        signed: bool,
    },
    /// As in IEEE 754, except that the mantissa may include its leading one, as x87's does.
    Float {
        sign: usize,
        exponent: Range<usize>,
        mantissa: Range<usize>,
        bias: usize,
        leading_one_implied: bool,
    },
}

/// How a value fared on its way to 64 bits.
#[derive(PartialEq)]
pub(crate) enum Widening {
    Exact,
    Rounded,
    Overflowed,
}

impl NonNativeNumber {
    /// `None` if the bits are not within `size` bytes, or are more than can be read.
    pub(crate) fn new(size: usize, order: Order, encoding: Encoding) -> Option<Self> {
        let fits =
            |bits: &Range<usize>, most| (1..=most).contains(&bits.len()) && bits.end <= 8 * size;
        let is_readable = size <= 16
            && match &encoding {
                Encoding::Integer { bits, .. } => fits(bits, 64),
                // One-byte floats disagree on whether the top exponent means infinity.
                Encoding::Float { sign, exponent, mantissa, bias, .. } => {
                    size > 1
                        && *sign < 8 * size
                        && fits(exponent, 20)
                        && fits(mantissa, 112)
                        && *bias < 1 << 20
                }
            };
        is_readable.then_some(Self { size, order, encoding })
    }

    /// The narrowest Rust number that holds every value, if there is one.
    pub(crate) fn container(&self) -> Option<Scalar> {
        match &self.encoding {
            Encoding::Integer { bits, signed } => {
                Scalar::integer(bits.len().div_ceil(8).next_power_of_two(), *signed)
            }
            Encoding::Float { exponent, mantissa, bias, .. } => {
                let highest = ((1_usize << exponent.len()) - 2).saturating_sub(*bias);
                [(Scalar::F32, 23, 127), (Scalar::F64, 52, 1023)]
                    .into_iter()
                    .find(|&(_, digits, reach)| {
                        mantissa.len() <= digits && highest.max(*bias) <= reach
                    })
                    .map(|(scalar, ..)| scalar)
            }
        }
    }

    /// What [`widen`](Self::widen) gives the bits of.
    pub(crate) fn wide_scalar(&self) -> Scalar {
        match self.encoding {
            Encoding::Integer { signed: true, .. } => Scalar::I64,
            Encoding::Integer { signed: false, .. } => Scalar::U64,
            Encoding::Float { .. } => Scalar::F64,
        }
    }

    /// The bits of the nearest [`wide_scalar`](Self::wide_scalar) to the number in `stored`.
    pub(crate) fn widen(&self, stored: &[u8]) -> (u64, Widening) {
        let mut bytes = [0; 16];
        bytes[..self.size].copy_from_slice(stored);
        if self.order == Order::Big {
            bytes[..self.size].reverse();
        }
        let all = u128::from_le_bytes(bytes);
        let field = |bits: &Range<usize>| all >> bits.start & ((1 << bits.len()) - 1);
        match &self.encoding {
            Encoding::Integer { bits, signed } => {
                let unused = if *signed { 128 - bits.len() } else { 0 };
                (((field(bits) << unused).cast_signed() >> unused) as u64, Widening::Exact)
            }
            Encoding::Float { sign, exponent, mantissa, bias, leading_one_implied } => {
                let (power, mut digits) = (field(exponent) as i32, field(mantissa));
                let fraction_len = mantissa.len() - usize::from(!leading_one_implied);
                let (magnitude, widening) = if power == (1 << exponent.len()) - 1 {
                    let is_infinite = digits & ((1 << fraction_len) - 1) == 0;
                    (if is_infinite { f64::INFINITY } else { f64::NAN }, Widening::Exact)
                } else {
                    digits |= u128::from(*leading_one_implied && power > 0) << fraction_len;
                    scaled(digits, power.max(1) - *bias as i32 - fraction_len as i32)
                };
                (magnitude.to_bits() | ((all >> sign) as u64) << 63, widening)
            }
        }
    }
}

/// `digits` times two to the `power`.
fn scaled(digits: u128, power: i32) -> (f64, Widening) {
    if digits == 0 {
        return (0.0, Widening::Exact);
    }
    let (lowest, highest) = (power + digits.trailing_zeros() as i32, power + digits.ilog2() as i32);
    // In two steps, since the factor alone may be out of range when the product is not.
    let two_to = |power: i32| f64::from_bits(((1023 + power.clamp(-1022, 1023)) as u64) << 52);
    let value = digits as f64 * two_to(power / 2) * two_to(power - power / 2);
    let widening = match value.is_finite() {
        true if highest - lowest <= 52 && lowest >= -1074 => Widening::Exact,
        true => Widening::Rounded,
        false => Widening::Overflowed,
    };
    (value, widening)
}

impl fmt::Display for NonNativeNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.encoding {
            Encoding::Integer { bits, signed: true } => {
                write!(f, "signed integer of {} bits", bits.len())
            }
            Encoding::Integer { bits, .. } => write!(f, "unsigned integer of {} bits", bits.len()),
            Encoding::Float { exponent, mantissa, .. } => {
                write!(f, "float of {} bits", 1 + exponent.len() + mantissa.len())
            }
        }
    }
}

/// A checked conversion from a non-native number to a scalar.
#[derive(Debug)]
pub(super) struct NonNativeCast {
    from: NonNativeNumber,
    onward: Cast,
    lossy: bool,
}

impl NonNativeCast {
    /// `None` where the way through `f64` could spoil a value that the scalar would hold.
    pub(super) fn new(from: &NonNativeNumber, to: (Scalar, Order), lossy: bool) -> Option<Self> {
        let wide = from.wide_scalar();
        let is_sound =
            !wide.is_float() || to.0.is_float() || to.0.is_number() && from.container().is_some();
        is_sound.then(|| Self {
            from: from.clone(),
            onward: Cast::new((wide, Order::NATIVE), to, lossy),
            lossy,
        })
    }

    pub(super) fn sizes(&self) -> (usize, usize) {
        (self.from.size, self.onward.sizes().1)
    }

    pub(super) fn run(&self, leaves: Leaves) -> Outcome {
        leaves.try_each(self.sizes(), |from, to| {
            let (bits, widening) = self.from.widen(from);
            if widening == Widening::Overflowed || widening == Widening::Rounded && !self.lossy {
                return Err(refusal(f64::from_bits(bits)));
            }
            let value = match self.from.wide_scalar() {
                Scalar::I64 => Wide::Signed(bits.cast_signed()),
                Scalar::U64 => Wide::Unsigned(bits),
                _ => Wide::Float(f64::from_bits(bits)),
            };
            self.onward.convert(value, to)
        })
    }
}

#[cold]
fn refusal(nearest: f64) -> String {
    match nearest.is_finite() {
        true => format!(
            "a value near {nearest:?} has no exact value in f64; only a read into a field marked \
             `#[h5mpi(lossy)]` may round"
        ),
        false => format!("a value past {:?} does not fit in f64", f64::MAX.copysign(nearest)),
    }
}
