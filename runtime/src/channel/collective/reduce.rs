//! Reductions: the calls, and the two ways in which records can be folded.

use std::mem::ManuallyDrop;

use mpi::Rank;

use super::folding::Goal;
use crate::channel::Channel;
use crate::channel::room::{GivenSlice, NewVec, Room};
use crate::channel::transport::block::TILE_BYTES;
use crate::channel::transport::wire::{Outgoing, Wire};
use crate::convert::NewRecords;
use crate::split::pieces;
use crate::{H5MpiType, Operation, Result};

/// How two records become one: an [`Operation`], or a function `Fn(&T, &T) -> T`.
///
/// An `Operation` works field by field, and the build fails unless every stored field is a number.
///
/// A function must be associative, but need not be commutative: its first argument always stands
/// for lower ranks than its second. It sees skipped fields at their defaults. If it panics, the job
/// ends. A closure needs the types of its arguments written out.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot fold two records of type `{T}` into one",
    note = "use an `h5mpi::Operation`, or a function such as `|left: &{T}, right: &{T}| -> {T}`"
)]
pub trait Reduction<T>: sealed::Sealed<T> {}

impl<T: H5MpiType> Reduction<T> for Operation {}
impl<T: H5MpiType, F: Fn(&T, &T) -> T> Reduction<T> for F {}

mod sealed {
    use crate::{H5MpiType, Operation};

    pub enum Method<F> {
        FieldWise(Operation),
        Function(F),
    }

    pub trait Sealed<T> {
        fn method(self) -> Method<impl Fn(&T, &T) -> T>;
    }

    impl<T: H5MpiType> Sealed<T> for Operation {
        fn method(self) -> Method<impl Fn(&T, &T) -> T> {
            const { T::LAYOUT.require_numbers("a field-wise sum, minimum or maximum", false) };
            Method::<fn(&T, &T) -> T>::FieldWise(self)
        }
    }

    impl<T: H5MpiType, F: Fn(&T, &T) -> T> Sealed<T> for F {
        fn method(self) -> Method<impl Fn(&T, &T) -> T> {
            Method::Function(self)
        }
    }
}

impl<T: H5MpiType> Channel<T> {
    /// Gives every rank the fold of all ranks' records, position by position. Collective.
    ///
    /// All ranks pass as many records, and get the same result to the last bit.
    ///
    /// ```no_run
    /// use h5mpi::{Channel, H5MpiType, Operation};
    ///
    /// #[derive(H5MpiType, Clone, Copy)]
    /// struct Peak { height: f64, cell: u64 }
    ///
    /// # fn summarise(channel: &Channel<Peak>, mine: Peak) -> h5mpi::Result<()> {
    /// let totals = channel.all_reduce([mine], Operation::Sum)?;
    /// let higher = |a: &Peak, b: &Peak| if b.height > a.height { *b } else { *a };
    /// let highest = channel.all_reduce([mine], higher)?[0];
    /// # Ok(())
    /// # }
    /// ```
    pub fn all_reduce(&self, records: impl AsRef<[T]>, how: impl Reduction<T>) -> Result<Vec<T>> {
        self.fold_to_new(Goal::All, records.as_ref(), how)
    }

    /// [`all_reduce`](Self::all_reduce) into a slice of the same length.
    pub fn all_reduce_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        result: &mut [T],
    ) -> Result<()> {
        self.fold(Goal::All, records.as_ref(), how, &mut GivenSlice::new(result))
    }

    /// Gives `root` what [`all_reduce`](Self::all_reduce) would, and the others nothing. Collective.
    pub fn reduce(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        root: Rank,
    ) -> Result<Vec<T>> {
        self.fold_to_new(Goal::Root(root), records.as_ref(), how)
    }

    /// [`reduce`](Self::reduce) into the root's slice of the same length.
    pub fn reduce_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        root: Rank,
        result: &mut [T],
    ) -> Result<()> {
        self.fold(Goal::Root(root), records.as_ref(), how, &mut GivenSlice::new(result))
    }

    /// Gives each rank the fold of the records of rank 0 up to and including itself. Collective.
    pub fn scan(&self, records: impl AsRef<[T]>, how: impl Reduction<T>) -> Result<Vec<T>> {
        self.fold_to_new(Goal::Prefix, records.as_ref(), how)
    }

    /// [`scan`](Self::scan) into a slice of the same length.
    pub fn scan_into(
        &self,
        records: impl AsRef<[T]>,
        how: impl Reduction<T>,
        result: &mut [T],
    ) -> Result<()> {
        self.fold(Goal::Prefix, records.as_ref(), how, &mut GivenSlice::new(result))
    }

    fn fold_to_new(&self, goal: Goal, records: &[T], how: impl Reduction<T>) -> Result<Vec<T>> {
        let mut room = NewVec::new();
        self.fold(goal, records, how, &mut room)?;
        // SAFETY: success means that the room was filled.
        Ok(unsafe { room.finish() })
    }

    fn fold(
        &self,
        goal: Goal,
        records: &[T],
        how: impl Reduction<T>,
        room: &mut dyn Room,
    ) -> Result<()> {
        let records = Outgoing::of(records);
        // SAFETY: the records and the room are of the channel's type, and a fold is only ever
        // given whole records as they travel on this wire.
        self.collective(|link| unsafe {
            match how.method() {
                sealed::Method::FieldWise(operation) => {
                    link.fold_fields(goal, records, operation, room)
                }
                sealed::Method::Function(function) => {
                    let mut fold = |left, right, into, len| {
                        // A type with skipped fields never travels verbatim, so it needs no code for that.
                        if const { !T::LAYOUT.has_skipped() } && link.wire.is_verbatim() {
                            fold_verbatim(&function, [left, right], into, len);
                        } else {
                            fold_packed(&function, &link.wire, [left, right], into, len);
                        }
                    };
                    link.fold(goal, records, Ok(None), &mut fold, room)
                }
            }
        })
    }
}

/// The records are not aligned, so the function is shown copies, which are never dropped.
unsafe fn fold_verbatim<T>(
    function: impl Fn(&T, &T) -> T,
    operands: [*const u8; 2],
    into: *mut u8,
    len: usize,
) {
    let [left, right] = operands.map(<*const u8>::cast::<ManuallyDrop<T>>);
    let into = into.cast::<ManuallyDrop<T>>();
    for index in 0..len {
        // SAFETY: the caller vouches for `len` valid records at each place.
        unsafe {
            let (left, right) =
                (left.add(index).read_unaligned(), right.add(index).read_unaligned());
            into.add(index).write_unaligned(ManuallyDrop::new(function(&left, &right)));
        }
    }
}

/// Makes whole records for the function, a tile at a time.
unsafe fn fold_packed<T: H5MpiType>(
    function: impl Fn(&T, &T) -> T,
    wire: &Wire,
    operands: [*const u8; 2],
    into: *mut u8,
    len: usize,
) {
    for tile in pieces(len, (TILE_BYTES / size_of::<T>().max(1)).max(1)) {
        // SAFETY: the caller vouches for `len` packed records at each place.
        unsafe {
            let unpack = |first: *const u8| {
                let mut records =
                    NewRecords::<T>::new(tile.len()).expect("memory for a few records");
                wire.unpack(first.add(tile.start * wire.size), records.as_mut_ptr(), tile.len());
                records.finish()
            };
            let [mut left, right] = operands.map(unpack);
            left.iter_mut().zip(&right).for_each(|(left, right)| *left = function(left, right));
            wire.pack(Outgoing::of(&left), into.add(tile.start * wire.size));
        }
    }
}
