//! The ways to combine two records: field by field, or with a function of the user's.

use std::mem::ManuallyDrop;

use crate::channel::transport::{Destination, Link, Wire, copy, fill_vec};
use crate::records::{Records, RecordsMut};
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

/// Combines this rank's rows with another's.
pub(super) type Combine<'a> = &'a dyn Fn(Operands) -> Result<()>;

pub(super) struct Operands<'a> {
    pub(super) result: RecordsMut<'a>,
    /// This rank's rows, unless they are in `result`.
    pub(super) ours: Option<Records<'a>>,
    pub(super) theirs: Records<'a>,
    /// Whether theirs stand for lower ranks.
    pub(super) are_lower: bool,
}

#[inline(always)]
pub(super) fn apply<T>(function: impl Fn(&T, &T) -> T, ours: &mut T, theirs: &T, is_lower: bool) {
    *ours = if is_lower { function(theirs, ours) } else { function(ours, theirs) };
}

/// The records are not aligned, so the function is shown copies, which are never dropped.
pub(super) fn combine_records<T>(function: impl Fn(&T, &T) -> T, operands: Operands) {
    let Operands { mut result, ours, theirs, are_lower } = operands;
    let lens = [result.byte_len(), ours.unwrap_or(theirs).byte_len(), theirs.byte_len()];
    assert_eq!(lens, [theirs.len() * size_of::<T>(); 3]);
    let into = result.as_mut_ptr().cast::<ManuallyDrop<T>>();
    let mut operands =
        [ours.map_or(into.cast_const(), |ours| ours.as_ptr().cast()), theirs.as_ptr().cast()];
    operands.rotate_left(are_lower.into());
    for index in 0..theirs.len() {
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
    let Operands { result, ours, theirs, are_lower } = operands;
    let mut ours = match ours {
        Some(ours) => copy(ours, result),
        None => result,
    };
    let unpack = |rows: Records| {
        let fill = |to: &mut dyn Destination| {
            to.reserve(rows.len()).map(|target| wire.unpack(rows, target))
        };
        fill_vec::<T, _>(Vec::new(), fill).map(|(records, ())| records)
    };
    pieces(theirs.len(), (TILE_BYTES / size_of::<T>().max(1)).max(1)).try_for_each(|tile| {
        let (rows, others) = (ours.slice(tile.clone()), unpack(theirs.slice(tile))?);
        let mut records = unpack(rows.as_ref())?;
        records
            .iter_mut()
            .zip(&others)
            .for_each(|(own, other)| apply(&function, own, other, are_lower));
        wire.pack(Records::of_any(&records).into(), rows);
        Ok(())
    })
}

/// A conversion takes its left operands from its target. The order shows in signed zeros and NaNs,
/// and two ranks that combine the same records must get the same bits.
pub(super) fn combine_fields(link: &Link, operation: Operation, operands: Operands) -> Result<()> {
    let (wire, combination) = (&link.wire, link.wire.combination(operation)?);
    let Operands { mut result, ours, theirs, are_lower } = operands;
    pieces(theirs.len(), wire.fit(TILE_BYTES)).try_for_each(|tile| {
        let (result, theirs) = (result.slice(tile.clone()), theirs.slice(tile.clone()));
        match (ours.map(|ours| ours.slice(tile)), are_lower) {
            (None, false) => combination.run(theirs, result, 0),
            (Some(ours), false) => combination.run(theirs, copy(ours, result), 0),
            (Some(ours), true) => combination.run(ours, copy(theirs, result), 0),
            (None, true) => {
                let mut spare = link.buffer(theirs.len())?;
                let ours = copy(result.as_ref(), spare.uninit(0.., wire.row));
                combination.run(ours.as_ref(), copy(theirs, result), 0)
            }
        }
    })
}
