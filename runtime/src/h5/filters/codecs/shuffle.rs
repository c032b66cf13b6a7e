//! The byte shuffle: the first byte of every element, then the second of every element, and so on.
//!
//! Each such stretch is called a plane. Bytes past the last whole element stay where they are.

/// The elements that are transposed at a time. They stay in the first-level cache.
const TILE: usize = 128;

/// `from` and `to` have the same length.
pub(crate) fn shuffle(size: usize, from: &[u8], to: &mut [u8]) {
    let count = from.len() / size.max(1);
    transpose(from, to, count, size);
}

pub(crate) fn unshuffle(size: usize, from: &[u8], to: &mut [u8]) {
    let count = from.len() / size.max(1);
    transpose(from, to, size, count);
}

/// Transposes a row-major matrix of bytes, and copies what follows it.
fn transpose(from: &[u8], to: &mut [u8], rows: usize, columns: usize) {
    let len = if rows.min(columns) > 1 { rows * columns } else { 0 };
    to[len..].copy_from_slice(&from[len..]);
    let (from, to) = (&from[..len], &mut to[..len]);
    match (rows, columns) {
        _ if len == 0 => {}
        (_, 2) => split::<2>(from, to),
        (_, 4) => split::<4>(from, to),
        (2, _) => join::<2>(from, to),
        (4, _) => join::<4>(from, to),
        (..8, _) | (_, ..8) => {
            for (column, to) in to.chunks_exact_mut(rows).enumerate() {
                to.iter_mut()
                    .zip(from[column..].iter().step_by(columns))
                    .for_each(|(to, from)| *to = *from);
            }
        }
        _ => transpose_blocks(from, to, rows, columns),
    }
}

fn split<const N: usize>(from: &[u8], to: &mut [u8]) {
    let elements = from.as_chunks::<N>().0;
    for (byte, plane) in to.chunks_exact_mut(elements.len()).enumerate() {
        for (to, element) in plane.iter_mut().zip(elements) {
            // As a shift, this is vectorised.
            let word =
                u32::from_le_bytes(std::array::from_fn(|at| if at < N { element[at] } else { 0 }));
            *to = (word >> (8 * byte)) as u8;
        }
    }
}

fn join<const N: usize>(from: &[u8], to: &mut [u8]) {
    let elements = to.as_chunks_mut::<N>().0;
    let count = elements.len();
    let planes: [&[u8]; N] = std::array::from_fn(|byte| &from[byte * count..][..count]);
    for (index, element) in elements.iter_mut().enumerate() {
        *element = planes.map(|plane| plane[index]);
    }
}

/// In blocks of 8 by 8, of which the last along each axis overlaps the one before.
fn transpose_blocks(from: &[u8], to: &mut [u8], rows: usize, columns: usize) {
    // Eight planes at a time, since planes tend to lie a power of two apart, in one set of the cache.
    let (long, short) = (rows.max(columns), rows.min(columns));
    for tile in (0..long).step_by(TILE) {
        for plane in (0..short).step_by(8) {
            for element in (tile..long.min(tile + TILE)).step_by(8) {
                let (element, plane) = (element.min(long - 8), plane.min(short - 8));
                let (row, column) =
                    if rows >= columns { (element, plane) } else { (plane, element) };
                let (from, to) = (&from[row * columns + column..], &mut to[column * rows + row..]);
                transpose_8x8(from, columns, to, rows);
            }
        }
    }
}

/// Swaps the off-diagonal quarters, then those of each quarter, then single bytes.
#[inline(always)]
fn transpose_8x8(from: &[u8], from_stride: usize, to: &mut [u8], to_stride: usize) {
    let mut words = [0; 8];
    for (row, word) in words.iter_mut().enumerate() {
        let bytes = &from[row * from_stride..row * from_stride + 8];
        *word = u64::from_le_bytes(bytes.try_into().expect("eight bytes"));
    }
    swap_squares::<4>(&mut words, 0xffff_ffff);
    swap_squares::<2>(&mut words, 0xffff_0000_ffff);
    swap_squares::<1>(&mut words, 0xff_00ff_00ff_00ff);
    for (row, word) in words.iter().enumerate() {
        to[row * to_stride..row * to_stride + 8].copy_from_slice(&word.to_le_bytes());
    }
}

#[inline(always)]
fn swap_squares<const SIDE: usize>(words: &mut [u64; 8], mask: u64) {
    for pair in 0..4 {
        let low = pair / SIDE * 2 * SIDE + pair % SIDE;
        let differing = (words[low] >> (8 * SIDE) ^ words[low + SIDE]) & mask;
        words[low] ^= differing << (8 * SIDE);
        words[low + SIDE] ^= differing;
    }
}
