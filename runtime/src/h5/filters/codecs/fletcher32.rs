//! Filter 3: a Fletcher checksum of big-endian 16-bit words, added after the bytes.

use super::input::damaged;
use crate::error::Result;

pub(crate) fn encode(input: &[u8], output: &mut Vec<u8>) {
    input.clone_into(output);
    output.extend(checksum(input).to_le_bytes());
}

pub(crate) fn verify_and_remove(bytes: &mut Vec<u8>) -> Result<()> {
    let (data, stored) = bytes.split_last_chunk().ok_or_else(|| damaged("it is cut short"))?;
    let [a, b, c, d] = checksum(data).to_le_bytes();
    // Before 1.6.3, HDF5 swapped the bytes of each half.
    if ![[a, b, c, d], [b, a, d, c]].contains(stored) {
        return Err(damaged("it fails its checksum"));
    }
    bytes.truncate(data.len());
    Ok(())
}

fn checksum(bytes: &[u8]) -> u32 {
    // The sums are in ones' complement, so only a sum of nothing but zeros is 0.
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    let (mut low, mut high) = (0, 0);
    for piece in bytes.chunks(1 << 16) {
        let (words, odd) = piece.as_chunks();
        for word in words.iter().copied().chain(odd.first().map(|&byte| [byte, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (reduce(low), reduce(high));
    }
    (high << 16 | low) as u32
}
