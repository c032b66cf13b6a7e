//! Filter 32008: blocks whose bits are grouped by their place in the element, each perhaps
//! compressed with LZ4 or zstd.

use super::input::{Input, resize};
use super::{lz4, shuffle, zstd};
use crate::error::{Result, ensure, error};

/// `parameters` are two version numbers, the size of an element, the elements in a block, and the
/// codec.
pub(crate) fn decode(
    parameters: &[u32],
    input: &[u8],
    output: &mut Vec<u8>,
    limit: usize,
) -> Result<()> {
    let parameter = |index| parameters.get(index).map_or(0, |&value| value as usize);
    let (size, mut input) = (parameter(2), Input(input));
    ensure!(size > 0, Format, "its elements are empty");
    let codec = match parameter(4) {
        0 => None,
        2 => Some(lz4::decode_exact as fn(&[u8], &mut [u8]) -> Result<()>),
        3 => Some(zstd::decode_exact as _),
        other => return Err(error!(Format, "it uses the unknown codec {other}")),
    };
    let (len, block_elements) = match codec {
        Some(_) => (input.be64()?, input.be32()? / size),
        None => (input.0.len(), parameter(3)),
    };
    let block_elements = match block_elements {
        0 => (8192 / size / 8 * 8).max(128),
        chosen => chosen,
    };
    ensure!(block_elements % 8 == 0, Format, "its blocks have {block_elements} elements");

    // Elements past the last eight are left as they are.
    let (blocks, rest) = resize(output, len, limit)?.split_at_mut(len / size / 8 * 8 * size);
    let mut scratch = Vec::new();
    for block in blocks.chunks_mut(block_elements.saturating_mul(size)) {
        match codec {
            Some(decode) => decode(input.counted()?, block)?,
            None => block.copy_from_slice(input.take(block.len())?),
        }
        unshuffle(size, block, &mut scratch);
    }
    rest.copy_from_slice(input.take(rest.len())?);
    Ok(())
}

/// Restores the elements of `block`, up to the last multiple of eight.
pub(super) fn unshuffle(size: usize, block: &mut [u8], planes: &mut Vec<u8>) {
    let count = block.len() / size / 8 * 8;
    let block = &mut block[..count * size];
    planes.resize(block.len(), 0);
    for (bits, plane) in block.chunks(count.max(1)).zip(planes.chunks_mut(count.max(1))) {
        // This brings together the eight bytes that hold the bits of eight elements.
        shuffle::unshuffle(8, bits, plane);
        for word in plane.as_chunks_mut().0 {
            *word = transpose_bits(u64::from_le_bytes(*word)).to_le_bytes();
        }
    }
    shuffle::unshuffle(size, planes, block);
}

/// Transposes a matrix of 8 by 8 bits.
fn transpose_bits(mut word: u64) -> u64 {
    for (shift, mask) in [(7, 0x00aa_00aa_00aa_00aa), (14, 0xcccc_0000_cccc), (28, 0xf0f0_f0f0)] {
        let differing = (word ^ word >> shift) & mask;
        word ^= differing ^ differing << shift;
    }
    word
}
