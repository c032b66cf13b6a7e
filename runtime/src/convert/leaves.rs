//! Columns of values that have no parts, such as numbers and strings, with safe access to them.

use std::mem::MaybeUninit;

use super::column::{Column, Places};
use super::{Fault, Outcome};

/// A column whose values have known sizes.
///
/// Invariant: each row has `from_size` initialised bytes to read, and `to_size` others to write.
#[derive(Clone, Copy)]
pub(super) struct Leaves {
    column: Column,
    from_size: usize,
    to_size: usize,
}

/// The place for one value.
pub(super) struct Output<'a>(&'a mut [MaybeUninit<u8>]);

impl Leaves {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariant for as long as the result is used.
    pub(super) unsafe fn new(column: Column, (from_size, to_size): (usize, usize)) -> Self {
        Self { column, from_size, to_size }
    }

    /// Converts each row until one has a problem. The sizes are repeated here so that they can be
    /// constants.
    #[inline(always)]
    pub(super) fn try_each(
        self,
        (from_size, to_size): (usize, usize),
        mut convert: impl FnMut(&[u8], Output) -> Result<(), String>,
    ) -> Outcome {
        assert!((from_size, to_size) == (self.from_size, self.to_size));
        for (row, from, to) in self.column.places() {
            // SAFETY: by the invariant, these bytes are initialised, writable and apart.
            let (from, to) = unsafe {
                (
                    std::slice::from_raw_parts(from, from_size),
                    std::slice::from_raw_parts_mut(to.cast(), to_size),
                )
            };
            convert(from, Output(to)).map_err(|problem| Fault::new(row, problem))?;
        }
        Ok(())
    }
}

impl Output<'_> {
    /// Writes `bytes`, and `filling` in the rest of the place.
    #[inline(always)]
    pub(super) fn write(self, bytes: &[u8], filling: u8) {
        let (used, rest) = self.0.split_at_mut(bytes.len());
        used.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = MaybeUninit::new(byte));
        rest.fill(MaybeUninit::new(filling));
    }
}
