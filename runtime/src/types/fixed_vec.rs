//! A bounded sequence held inline.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

use memoffset::offset_of;

use crate::error::{Error, Result, ensure};
use crate::layout::{Field, H5MpiType, Kind, Layout};

/// Up to `N` items inside the record, for the calls that need a fixed size.
///
/// It reads any variable-length sequence that fits. Parallel HDF5 cannot write those, so it is
/// stored as the compound `{len: u32, items: [T; N]}`, with the unused items zero.
///
/// ```
/// use h5mpi::FixedVec;
///
/// let mut neighbours = FixedVec::<u32, 3>::new(&[7, 9])?;
/// neighbours.push(4)?;
/// assert_eq!(*neighbours, [7, 9, 4]);
/// assert!(neighbours.push(5).is_err());
/// # Ok::<(), h5mpi::Error>(())
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FixedVec<T: Copy, const N: usize> {
    len: u32,
    /// The first `len` are values and the rest zero, so that all of them can be sent.
    items: [MaybeUninit<T>; N],
}

impl<T: Copy, const N: usize> FixedVec<T, N> {
    /// Copies `items`.
    ///
    /// # Errors
    ///
    /// If there are more than `N`.
    pub fn new(items: &[T]) -> Result<Self> {
        let mut sequence = Self::default();
        sequence.extend_from_slice(items)?;
        Ok(sequence)
    }

    /// Adds one item at the end.
    ///
    /// # Errors
    ///
    /// If there are already `N`.
    pub fn push(&mut self, item: T) -> Result<()> {
        self.extend_from_slice(&[item])
    }

    /// Adds all of `items` at the end, or none.
    ///
    /// # Errors
    ///
    /// If that would make more than `N`.
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<()> {
        let len = self.len() + items.len();
        ensure!(len <= N, Value, "{len} items do not fit in FixedVec<_, {N}>");
        for (slot, item) in self.items[self.len as usize..].iter_mut().zip(items) {
            slot.write(*item);
        }
        self.len = len as u32;
        Ok(())
    }

    /// Removes the last item.
    pub fn pop(&mut self) -> Option<T> {
        let last = *self.last()?;
        self.truncate(self.len() - 1);
        Some(last)
    }

    /// Keeps at most the first `len` items.
    pub fn truncate(&mut self, len: usize) {
        while self.len() > len {
            self.len -= 1;
            self.items[self.len as usize] = MaybeUninit::zeroed();
        }
    }
}

// SAFETY: both fields are listed, and `Kind::Sequence` stands for the invariant between them.
unsafe impl<T: H5MpiType + Copy, const N: usize> H5MpiType for FixedVec<T, N> {
    const LAYOUT: &'static Layout = &{
        assert!(N > 0 && T::LAYOUT.packed_size() > 0, "a FixedVec needs room for some data");
        T::LAYOUT.assert_fixed_size("a FixedVec holds its items in the record");
        assert!(T::LAYOUT.is_plain_data(), "the items of a FixedVec cannot have skipped fields");
        let fields = &const {
            [
                Field::new::<u32>("len", offset_of!(Self, len)),
                Field::new::<[T; N]>("items", offset_of!(Self, items)),
            ]
        };
        Layout::of::<Self>("FixedVec", Kind::Sequence(fields))
    };
}

impl<T: Copy, const N: usize> Default for FixedVec<T, N> {
    fn default() -> Self {
        const { assert!(N <= u32::MAX as usize, "a FixedVec counts its items in a u32") };
        Self { len: 0, items: [MaybeUninit::zeroed(); N] }
    }
}

impl<T: Copy, const N: usize> Deref for FixedVec<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are values.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr().cast(), self.len as usize) }
    }
}

impl<T: Copy, const N: usize> DerefMut for FixedVec<T, N> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` items are values.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.len as usize) }
    }
}

impl<T: Copy, const N: usize> AsRef<[T]> for FixedVec<T, N> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Copy, const N: usize> TryFrom<&[T]> for FixedVec<T, N> {
    type Error = Error;

    fn try_from(items: &[T]) -> Result<Self> {
        Self::new(items)
    }
}

impl<'a, T: Copy, const N: usize> IntoIterator for &'a FixedVec<T, N> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Copy + PartialEq, const N: usize> PartialEq for FixedVec<T, N> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Copy + Eq, const N: usize> Eq for FixedVec<T, N> {}

impl<T: Copy + PartialOrd, const N: usize> PartialOrd for FixedVec<T, N> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (**self).partial_cmp(other)
    }
}

impl<T: Copy + Ord, const N: usize> Ord for FixedVec<T, N> {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl<T: Copy + Hash, const N: usize> Hash for FixedVec<T, N> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<T: Copy + fmt::Debug, const N: usize> fmt::Debug for FixedVec<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
