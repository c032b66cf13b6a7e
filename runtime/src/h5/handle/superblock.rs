//! The one number in a file that h5mpi writes behind HDF5's back: where the file ends.
//!
//! HDF5 opens no file that is shorter than the superblock says, and reads nothing past that end. Yet
//! as it flushes, it writes the superblock after the index and after cutting the file, or before
//! lengthening it. A kill in between would cost the last chunks, or the whole file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// A superblock of version 2 or 3 with addresses of 8 bytes. Older ones are longer.
const LEN: usize = 48;
const CHECKSUM_AT: usize = LEN - 4;

/// Has the superblock at `start` say that `len` bytes from there on are in use. The file
/// must be that long. A superblock of an unknown kind is left alone.
pub(crate) fn set_len(mut file: &File, start: u64, len: u64) -> io::Result<()> {
    let mut block = [0; LEN + 4];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut block)?;
    let sum = |block: &[u8]| checksum(&block[..CHECKSUM_AT]).to_le_bytes();
    let (base_at, has_checksum) = match block[8] {
        _ if !block.starts_with(b"\x89HDF\r\n\x1a\n") => return Ok(()),
        0 if block[13] == 8 => (24, false),
        1 if block[13] == 8 => (28, false),
        2 | 3 if block[9] == 8 && block[CHECKSUM_AT..LEN] == sum(&block) => (12, true),
        _ => return Ok(()),
    };
    let address = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| block[at + byte]));
    let (end_at, end) = (base_at + 16, address(base_at).saturating_add(len));
    let old_end = address(end_at);
    if old_end == end {
        return Ok(());
    }
    block[end_at..end_at + 8].copy_from_slice(&end.to_le_bytes());
    if has_checksum {
        let sum = sum(&block);
        block[CHECKSUM_AT..LEN].copy_from_slice(&sum);
    }
    file.seek(SeekFrom::Start(start))?;
    file.write_all(&block[..LEN.max(end_at + 8)])?;
    // It must be in storage before the file is cut.
    if end < old_end { file.sync_data() } else { Ok(()) }
}

/// Bob Jenkins's lookup3, as the file format prescribes, of one byte or more.
fn checksum(bytes: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    for (index, piece) in bytes.chunks(12).enumerate() {
        for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate().filter(|_| index > 0) {
            let [this, next, last] = [0, 1, 2].map(|ahead| (step + ahead) % 3);
            state[this] = state[this].wrapping_sub(state[last]) ^ state[last].rotate_left(turn);
            state[last] = state[last].wrapping_add(state[next]);
        }
        for (at, &byte) in piece.iter().enumerate() {
            state[at / 4] = state[at / 4].wrapping_add(u32::from(byte) << (at % 4 * 8));
        }
    }
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (this, last) = ((step + 2) % 3, state[(step + 1) % 3]);
        state[this] = (state[this] ^ last).wrapping_sub(last.rotate_left(turn));
    }
    state[2]
}
