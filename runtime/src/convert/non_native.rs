//! Numbers that Rust has no type for: integers of 12 or 24 bits, bfloat16, long double.
//!
//! Each is widened to 64 bits, and goes on from there as any other number. They are rare, so the
//! fields are taken apart at run time.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Range;

use super::Order;
use super::number::Wide;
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

/// Whether a value is still the same in 64 bits.
pub(crate) enum Precision {
    Exact,
    Rounded,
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

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// False where the way through `f64` could spoil a value that `to` would hold.
    pub(super) fn casts_to(&self, to: Scalar) -> bool {
        matches!(self.encoding, Encoding::Integer { .. })
            || to.is_float()
            || to.is_number() && self.container().is_some()
    }

    /// The number in `stored`, unless it overflows an `f64`, or is rounded and that is not allowed.
    pub(super) fn widen_checked(&self, stored: &[u8], lossy: bool) -> Result<Wide, String> {
        match self.widen(stored) {
            (Wide::Float(nearest), Precision::Rounded) if nearest.is_infinite() => {
                Err(format!("a value past {:?} does not fit in f64", f64::MAX.copysign(nearest)))
            }
            (nearest, Precision::Rounded) if !lossy => Err(format!(
                "a value near {nearest} has no exact value in f64; only a read into a field marked \
                 `#[h5mpi(lossy)]` may round"
            )),
            (value, _) => Ok(value),
        }
    }

    /// The nearest value to the number in `stored`. One that overflows is rounded to infinity.
    pub(crate) fn widen(&self, stored: &[u8]) -> (Wide, Precision) {
        let mut bytes = [0; 16];
        bytes[..self.size].copy_from_slice(stored);
        if self.order == Order::Big {
            bytes[..self.size].reverse();
        }
        let all = u128::from_le_bytes(bytes);
        let field = |bits: &Range<usize>| all >> bits.start & ((1 << bits.len()) - 1);
        match &self.encoding {
            Encoding::Integer { bits, signed: false } => {
                (Wide::Unsigned(field(bits) as u64), Precision::Exact)
            }
            Encoding::Integer { bits, signed: true } => {
                let unused = 64 - bits.len();
                (Wide::Signed((field(bits) as i64) << unused >> unused), Precision::Exact)
            }
            Encoding::Float { sign, exponent, mantissa, bias, leading_one_implied } => {
                let (power, mut digits) = (field(exponent) as i32, field(mantissa));
                let fraction_len = mantissa.len() - usize::from(!leading_one_implied);
                let (magnitude, precision) = if power == (1 << exponent.len()) - 1 {
                    let is_infinite = digits & ((1 << fraction_len) - 1) == 0;
                    (if is_infinite { f64::INFINITY } else { f64::NAN }, Precision::Exact)
                } else {
                    digits |= u128::from(*leading_one_implied && power > 0) << fraction_len;
                    scaled(digits, power.max(1) - *bias as i32 - fraction_len as i32)
                };
                (Wide::Float(if all >> sign & 1 == 1 { -magnitude } else { magnitude }), precision)
            }
        }
    }
}

/// `digits` times two to the `power`.
fn scaled(digits: u128, power: i32) -> (f64, Precision) {
    if digits == 0 {
        return (0.0, Precision::Exact);
    }
    let (lowest, highest) = (power + digits.trailing_zeros() as i32, power + digits.ilog2() as i32);
    // In two steps, since the factor alone may be out of range when the product is not.
    let two_to = |power: i32| f64::from_bits(((1023 + power.clamp(-1022, 1023)) as u64) << 52);
    let value = digits as f64 * two_to(power / 2) * two_to(power - power / 2);
    let is_exact = value.is_finite() && highest - lowest <= 52 && lowest >= -1074;
    (value, if is_exact { Precision::Exact } else { Precision::Rounded })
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
