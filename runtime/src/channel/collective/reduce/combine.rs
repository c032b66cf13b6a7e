//! The ways to combine two records: field by field, or with a function of the user's.

use std::mem::ManuallyDrop;

use crate::channel::transport::{Link, Wire, copy};
use crate::prefetch::prefetch_ahead;
use crate::records::{Destination, Records, RecordsMut, new_vec};
use crate::split::pieces;
use crate::{H5MpiType, Operation, Result};

/// What is worked on twice goes through in tiles of this size, which fit the first-level cache.
const TILE_BYTES: usize = 8 << 10;

/// How two records become one: an [`Operation`], or a function `Fn(&T, &T) -> T`.
///
/// An `Operation` works field by field, and the build fails unless every stored field is a number.
///
/// A function must be associative, but need not be commutative: its first argument always stands
/// for lower ranks than its second. It sees skipped fields at their defaults. If it panics, the job
/// ends. A closure needs the types of its arguments written out.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine two records of type `{T}` into one",
    note = "use an `h5mpi::Operation`, or a function such as `|left: &{T}, right: &{T}| -> {T}`"
)]
pub trait Reduction<T>: sealed::Sealed<T> {}

impl<T: H5MpiType> Reduction<T> for Operation {}
impl<T: H5MpiType, F: Fn(&T, &T) -> T> Reduction<T> for F {}

mod sealed {
    use crate::{H5MpiType, Operation};

    pub trait Sealed<T> {
        /// The function, or else the operation.
        fn function(self) -> Result<impl Fn(&T, &T) -> T, Operation>;
    }

    impl<T: H5MpiType> Sealed<T> for Operation {
        fn function(self) -> Result<impl Fn(&T, &T) -> T, Operation> {
            const { T::LAYOUT.require_numbers("a field-wise reduction", false) };
            Err::<fn(&T, &T) -> T, _>(self)
        }
    }

    impl<T: H5MpiType, F: Fn(&T, &T) -> T> Sealed<T> for F {
        fn function(self) -> Result<impl Fn(&T, &T) -> T, Operation> {
            Ok(self)
        }
    }
}

/// Combines some rows with others, in place.
pub(super) type Combine<'a> = &'a dyn Fn(Operands) -> Result<()>;

pub(super) struct Operands<'a> {
    /// One operand, which the result replaces.
    pub(super) result: RecordsMut<'a>,
    pub(super) other: Records<'a>,
    /// Whether `other` stands for lower ranks, and so is the left operand.
    pub(super) is_other_lower: bool,
}

#[inline(always)]
pub(super) fn apply<T>(function: impl Fn(&T, &T) -> T, ours: &mut T, theirs: &T, is_lower: bool) {
    *ours = if is_lower { function(theirs, ours) } else { function(ours, theirs) };
}

/// The records are not aligned, so the function is shown copies, which are never dropped.
pub(super) fn combine_records<T>(function: impl Fn(&T, &T) -> T, operands: Operands) {
    let Operands { mut result, other, is_other_lower } = operands;
    assert_eq!([result.byte_len(), other.byte_len()], [other.len() * size_of::<T>(); 2]);
    let into = result.as_mut_ptr().cast::<ManuallyDrop<T>>();
    let (own, others) = (into.cast_const(), other.as_ptr().cast::<ManuallyDrop<T>>());
    let operands = if is_other_lower { [others, own] } else { [own, others] };
    for index in 0..other.len() {
        prefetch_ahead(others.wrapping_add(index));
        // SAFETY: the slices have so many records, and the operands' are valid ones of the channel's type.
        unsafe {
            let [left, right] = operands.map(|first| first.add(index).read_unaligned());
            into.add(index).write_unaligned(ManuallyDrop::new(function(&left, &right)));
        }
    }
}

/// Makes whole records for the function, a tile at a time.
pub(super) fn combine_packed<T: H5MpiType>(
    function: impl Fn(&T, &T) -> T,
    wire: &Wire,
    operands: Operands,
) -> Result<()> {
    let Operands { mut result, other, is_other_lower } = operands;
    let unpack = |rows: Records| {
        let fill = |to: &mut dyn Destination| {
            to.reserve(rows.len()).map(|target| wire.unpack(rows, target))
        };
        new_vec::<T>(fill)
    };
    pieces(other.len(), (TILE_BYTES / size_of::<T>().max(1)).max(1)).try_for_each(|tile| {
        let (rows, others) = (result.slice(tile.clone()), unpack(other.slice(tile))?);
        let mut records = unpack(rows.as_ref())?;
        for (own, other) in records.iter_mut().zip(&others) {
            apply(&function, own, other, is_other_lower);
        }
        wire.pack(Records::of_any(&records).into(), rows);
        Ok(())
    })
}

/// A conversion takes its left operands from its target. The order shows in signed zeros and NaNs,
/// and two ranks that combine the same records must get the same bits.
pub(super) fn combine_fields(link: &Link, operation: Operation, operands: Operands) -> Result<()> {
    let (wire, combination) = (&link.wire, link.wire.combination(operation)?);
    let Operands { mut result, other, is_other_lower } = operands;
    if !is_other_lower {
        return combination.run(other, result, 0);
    }
    let tile_len = wire.fit(TILE_BYTES).min(other.len()).max(1);
    let mut spare = link.buffer(tile_len)?;
    pieces(other.len(), tile_len).try_for_each(|tile| {
        let (result, other) = (result.slice(tile.clone()), other.slice(tile));
        let right = copy(result.as_ref(), spare.uninit(..other.byte_len(), wire.row));
        combination.run(right.as_ref(), copy(other, result), 0)
    })
}
