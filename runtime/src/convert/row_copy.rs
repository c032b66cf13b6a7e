//! Plans that only copy, run as one pass over the rows.
//!
//! A pass for each step leaves the memory bus idle between tiles. Here a row is a few moves of one
//! size, in the order of their destinations. A move may run past the end of its field, into bytes
//! that a later move overwrites or that are padding.

use std::mem::MaybeUninit;

use super::column::{Column, Places};
use crate::prefetch::prefetch;

const MOVE_BYTES: usize = 16;
/// The offsets of more would not stay in registers.
const MAX_MOVES: usize = 8;
const PREFETCH_DISTANCE: usize = 2 << 10;

/// Where each move reads in a source record, and where it writes in a destination record.
#[derive(Debug)]
pub(super) struct RowCopy(Vec<[usize; 2]>);

impl RowCopy {
    /// Each of the `copies` is its two offsets and its length, and their destinations ascend. There is
    /// none if they take too many moves.
    pub(super) fn new(copies: &[[usize; 3]]) -> Option<Self> {
        let moves = copies.iter().flat_map(|&[from, to, len]| {
            (0..len).step_by(MOVE_BYTES).map(move |done| [from + done, to + done])
        });
        let moves = Vec::from_iter(moves.take(MAX_MOVES + 1));
        (1..=MAX_MOVES).contains(&moves.len()).then_some(Self(moves))
    }

    /// Copies all rows but the last few, whose moves would leave the column, and gives those.
    ///
    /// # Safety
    ///
    /// The column must be of whole, adjacent records, so that every byte of it can be accessed. The
    /// caller must go on to copy the rows that it is given.
    pub(super) unsafe fn run(&self, all: Column) -> Column {
        let left = MOVE_BYTES.div_ceil(all.from_stride.min(all.to_stride)).min(all.rows);
        let (most, moves) = (all.slice(0, all.rows - left), &self.0[..]);
        // SAFETY: a move starts within its record, and the rows that are left hold one on both sides.
        unsafe {
            match moves.len() {
                1 => copy_rows::<1>(most, moves),
                2 => copy_rows::<2>(most, moves),
                3 => copy_rows::<3>(most, moves),
                4 => copy_rows::<4>(most, moves),
                5 => copy_rows::<5>(most, moves),
                6 => copy_rows::<6>(most, moves),
                7 => copy_rows::<7>(most, moves),
                _ => copy_rows::<MAX_MOVES>(most, moves),
            }
        }
        all.slice(most.rows, left)
    }
}

/// Each of the `N` moves must stay within memory that can be accessed, for every row.
unsafe fn copy_rows<const N: usize>(column: Column, moves: &[[usize; 2]]) {
    let moves: [[usize; 2]; N] = moves.try_into().expect("so many moves");
    for (_, from, to) in column.places() {
        prefetch(from.wrapping_add(PREFETCH_DISTANCE), N * MOVE_BYTES);
        prefetch(to.wrapping_add(PREFETCH_DISTANCE), N * MOVE_BYTES);
        for [source, target] in moves {
            // SAFETY: both places have `MOVE_BYTES`, and `MaybeUninit` lets padding through.
            unsafe {
                *to.add(target).cast::<MaybeUninit<[u8; MOVE_BYTES]>>() = *from.add(source).cast();
            }
        }
    }
}
