//! Numbers from one type to another, exactly or not at all.
#![forbid(unsafe_code)]

use super::leaves::{Leaves, Output};
use super::non_native::NonNativeNumber;
use super::number::{Bits, CastTarget, Wide, with_type};
use super::{Order, Outcome};
use crate::layout::Scalar;

/// A checked conversion from any number to a scalar.
#[derive(Debug)]
pub(super) enum Cast {
    Scalar(Scalar, Order, CastTo),
    NonNative(NonNativeNumber, CastTo),
}

/// What a cast makes, and whether it may round.
#[derive(Clone, Copy, Debug)]
pub(super) struct CastTo {
    pub(super) scalar: Scalar,
    pub(super) order: Order,
    pub(super) lossy: bool,
}

impl Cast {
    pub(super) fn sizes(&self) -> (usize, usize) {
        match self {
            Self::Scalar(from, _, to) => (from.size(), to.scalar.size()),
            Self::NonNative(from, to) => (from.size(), to.scalar.size()),
        }
    }

    pub(super) fn run(&self, leaves: Leaves) -> Outcome {
        match *self {
            Self::Scalar(from, order, to) => with_type!(from, From => {
                with_type!(to.scalar, To => to.cast::<<From as CastTarget>::Bits, To>(order, leaves))
            }),
            Self::NonNative(ref from, to) => leaves.try_each(self.sizes(), |bytes, place| {
                let value = from.widen_checked(bytes, to.lossy)?;
                with_type!(to.scalar, To => to.store::<To>(value, place))
            }),
        }
    }
}

impl CastTo {
    #[inline(never)]
    fn cast<From: Bits, To: CastTarget>(self, from_order: Order, leaves: Leaves) -> Outcome {
        leaves.try_each((size_of::<From>(), size_of::<To::Bits>()), |from, to| {
            self.store::<To>(From::read(from, from_order).widen(), to)
        })
    }

    #[inline(always)]
    fn store<To: CastTarget>(self, value: Wide, to: Output) -> Result<(), String> {
        let Some(narrow) = To::narrow(value, self.lossy) else {
            return Err(self.refusal(value, To::narrow(value, true).is_some()));
        };
        narrow.write(to, self.order);
        Ok(())
    }

    #[cold]
    fn refusal(self, value: Wide, would_round: bool) -> String {
        let to = self.scalar.name();
        match self.scalar {
            Scalar::Bool => format!("{value} is not a bool, which is 0 or 1"),
            Scalar::Char => format!("{value} is not a char, which is a Unicode scalar value"),
            _ if would_round => format!(
                "{value} has no exact value in {to}; only a read into a field marked \
                 `#[h5mpi(lossy)]` may round"
            ),
            _ => format!("{value} does not fit in {to}"),
        }
    }
}
