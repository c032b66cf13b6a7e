//! Filter 32004: the length, the length of a block, and then each LZ4 block behind its own length.

use super::input::{Input, check_filled, damaged, resize};
use crate::error::{Result, ensure};

pub(crate) fn decode(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<()> {
    let mut input = Input(input);
    let (len, block_len) = (input.be64()?, input.be32()?);
    ensure!(block_len > 0, Format, "its blocks are empty");
    for block in resize(output, len, limit)?.chunks_mut(block_len) {
        match input.counted()? {
            stored if stored.len() == block.len() => block.copy_from_slice(stored),
            compressed => decode_exact(compressed, block)?,
        }
    }
    Ok(())
}

pub(super) fn decode_exact(input: &[u8], output: &mut [u8]) -> Result<()> {
    check_filled(lz4_flex::block::decompress_into(input, output).map_err(damaged)?, output)
}
