//! One value from each of many records, and the loops that copy it.

use std::mem::MaybeUninit;

/// `rows` places to read and as many to write, each a stride after the last.
///
/// Every `unsafe fn` that takes a column asks the same of its caller: each place is readable or
/// writable for the size of the value, what is read is initialised, and the two sides do not
/// overlap. Nothing needs to be aligned.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) from: *const u8,
    pub(super) from_stride: usize,
    pub(super) to: *mut u8,
    pub(super) to_stride: usize,
    pub(super) rows: usize,
}

/// The rows that a loop visits.
///
/// Loops take them by reference and make their own iterator. Copying a struct that has just been
/// written stalls the processor, which would take a third of the time of a short column.
pub(super) trait Places {
    /// For each row, its number, where to read and where to write.
    fn places(&self) -> impl Iterator<Item = (usize, *const u8, *mut u8)>;
}

impl Places for Column {
    #[inline(always)]
    fn places(&self) -> impl Iterator<Item = (usize, *const u8, *mut u8)> {
        let column = *self;
        (0..column.rows).map(move |row| {
            let Self { from, to, .. } = column.slice(row, 1);
            (row, from, to)
        })
    }
}

impl Column {
    /// The column of the value `from` and `to` bytes further into each record.
    pub(super) fn offset(self, from: usize, to: usize) -> Self {
        Self { from: self.from.wrapping_add(from), to: self.to.wrapping_add(to), ..self }
    }

    /// `rows` rows from `first` on.
    pub(super) fn slice(self, first: usize, rows: usize) -> Self {
        Self { rows, ..self.offset(first * self.from_stride, first * self.to_stride) }
    }

    /// Visits the places of values of type `T`, with a loop that vectorises where they are adjacent.
    #[inline(always)]
    pub(super) fn for_each<T>(self, visit: impl Fn(*const T, *mut T)) {
        let width = size_of::<T>();
        let run =
            |column: Self| column.places().for_each(|(_, from, to)| visit(from.cast(), to.cast()));
        if self.from_stride == width && self.to_stride == width {
            run(Self { from_stride: width, to_stride: width, ..self });
        } else {
            run(self);
        }
    }

    /// Copies `len` bytes a row, which may include padding, and shows each row's number to `beside`.
    pub(super) unsafe fn copy(&self, len: usize, beside: impl Fn(usize)) {
        // SAFETY: both arms move exactly the `len` bytes at each place of the column.
        unsafe {
            if self.from_stride == len && self.to_stride == len {
                self.from.copy_to_nonoverlapping(self.to, len * self.rows);
            } else {
                copy_each(self, len, beside);
            }
        }
    }

    /// Copies a number of `width` bytes a row, reversing them.
    pub(super) unsafe fn swap(self, width: usize) {
        macro_rules! swap {
            ($bits:ty) => {
                // SAFETY: each place has `width` bytes, the size of this integer.
                self.for_each::<$bits>(|from, to| unsafe {
                    to.write_unaligned(from.read_unaligned().swap_bytes());
                })
            };
        }
        match width {
            2 => swap!(u16),
            4 => swap!(u32),
            8 => swap!(u64),
            _ => unreachable!("no number is {width} bytes wide"),
        }
    }
}

/// Copies `count` runs of `len` bytes, each a stride after the last. It does the work of a verbatim
/// plan on every run, for the cost of one call.
///
/// # Safety
///
/// Each run must be readable at `from` and writable at `to`, and the two sides must not overlap.
#[inline]
pub(crate) unsafe fn copy_runs(
    from: *const u8,
    from_stride: usize,
    to: *mut u8,
    to_stride: usize,
    len: usize,
    count: usize,
) {
    // SAFETY: the runs are the places of a column of `len` bytes.
    unsafe { Column { from, from_stride, to, to_stride, rows: count }.copy(len, |_| ()) }
}

/// [`Column::copy`] at any places, under the same conditions.
#[inline(always)]
pub(super) unsafe fn copy_each(rows: &impl Places, len: usize, beside: impl Fn(usize)) {
    // SAFETY: every arm moves exactly the `len` bytes that each place has.
    unsafe {
        match len {
            1 => copy_ends::<1, 0>(rows, len, beside),
            2 => copy_ends::<2, 0>(rows, len, beside),
            3 => copy_ends::<2, 1>(rows, len, beside),
            4 => copy_ends::<4, 0>(rows, len, beside),
            5..8 => copy_ends::<4, 4>(rows, len, beside),
            8 => copy_ends::<8, 0>(rows, len, beside),
            9..16 => copy_ends::<8, 8>(rows, len, beside),
            16 => copy_ends::<16, 0>(rows, len, beside),
            17..=32 => copy_ends::<16, 16>(rows, len, beside),
            33..=48 => copy_ends::<32, 16>(rows, len, beside),
            49..=64 => copy_ends::<48, 16>(rows, len, beside),
            65..=96 => copy_ends::<64, 32>(rows, len, beside),
            97..=128 => copy_ends::<96, 32>(rows, len, beside),
            _ => rows.places().for_each(|(row, from, to)| {
                beside(row);
                from.copy_to_nonoverlapping(to, len);
            }),
        }
    }
}

/// Copies the first `HEAD` and the last `TAIL` of `len` bytes, which between them cover it.
/// Moves of a constant size compile to a few instructions, where `memcpy` would be a call.
unsafe fn copy_ends<const HEAD: usize, const TAIL: usize>(
    rows: &impl Places,
    len: usize,
    beside: impl Fn(usize),
) {
    for (row, from, to) in rows.places() {
        beside(row);
        // SAFETY: `HEAD` and `TAIL` are at most `len`, and `MaybeUninit` lets padding through.
        unsafe {
            *to.cast::<MaybeUninit<[u8; HEAD]>>() = *from.cast();
            *to.add(len - TAIL).cast::<MaybeUninit<[u8; TAIL]>>() = *from.add(len - TAIL).cast();
        }
    }
}
