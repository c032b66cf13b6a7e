//! Filter 32001: a Blosc chunk. Blosc2 has the same chunks, with a longer header.
//!
//! A chunk is cut into blocks. Each is shuffled, perhaps split into its planes, and compressed.

use super::input::{Input, check_filled, damaged, resize};
use super::{bitshuffle, blosclz, deflate, lz4, shuffle, zstd};
use crate::error::{Result, ensure, error};

// The flags in the header. Both shuffles together announce Blosc2's header.
const SHUFFLED: u8 = 0x01;
const STORED: u8 = 0x02;
const BIT_SHUFFLED: u8 = 0x04;
const UNSPLIT: u8 = 0x10;

// The filters that come before the codec.
const NONE: u8 = 0;
const SHUFFLE: u8 = 1;
const BIT_SHUFFLE: u8 = 2;
const DELTA: u8 = 3;
const TRUNCATE: u8 = 4;

struct Header {
    is_blosc2: bool,
    flags: u8,
    element_size: usize,
    len: usize,
    block_len: usize,
    filters: [u8; 6],
    filter_parameters: [u8; 6],
    /// Says which value all elements have, if they are not stored.
    special: u8,
}

pub(crate) fn decode(chunk: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<()> {
    let mut input = Input(chunk);
    let header = Header::parse(&mut input)?;
    let output = resize(output, header.len, limit)?;
    if header.special != 0 {
        return fill(header.special, header.element_size, input.0, output);
    }
    if header.flags & STORED != 0 {
        output.copy_from_slice(input.take(header.len)?);
        return Ok(());
    }
    let mut scratch = Vec::new();
    for start in (0..header.len).step_by(header.block_len) {
        let (before, rest) = output.split_at_mut(start);
        let block = &mut rest[..header.block_len.min(header.len - start)];
        header.decompress(Input(chunk).at(input.le32()?)?, block)?;
        header.unfilter(block, before, &mut scratch)?;
    }
    Ok(())
}

/// Writes one of Blosc2's special values to all of `output`.
pub(super) fn fill(special: u8, size: usize, value: &[u8], output: &mut [u8]) -> Result<()> {
    let value = match (special, size) {
        // Zero, and never written.
        (1 | 4, _) => &[0][..],
        (2, 4) => &f32::NAN.to_ne_bytes(),
        (2, 8) => &f64::NAN.to_ne_bytes(),
        (3, _) => Input(value).take(size)?,
        _ => return Err(error!(Format, "it has the unknown special value {special}")),
    };
    output.iter_mut().zip(value.iter().cycle()).for_each(|(to, from)| *to = *from);
    Ok(())
}

impl Header {
    fn parse(input: &mut Input) -> Result<Self> {
        let [version, _codec_version, flags, element_size] = input.array()?;
        let (len, block_len, _compressed_len) = (input.le32()?, input.le32()?, input.le32()?);
        ensure!((1..=5).contains(&version), Format, "it has the unknown version {version}");
        ensure!(element_size > 0 && block_len > 0, Format, "its elements or blocks are empty");
        let mut header = Self {
            is_blosc2: version > 2,
            flags,
            element_size: element_size.into(),
            len,
            block_len,
            filters: [NONE; 6],
            filter_parameters: [0; 6],
            special: 0,
        };
        match (flags & SHUFFLED != 0, flags & BIT_SHUFFLED != 0) {
            (true, true) => {
                (header.filters, _) = (input.array()?, input.take(2)?);
                header.filter_parameters = input.array()?;
                let [_, more_flags] = input.array()?;
                ensure!(
                    more_flags & 1 == 0,
                    Format,
                    "it needs a dictionary, which h5mpi cannot read"
                );
                header.special = more_flags >> 4 & 7;
            }
            (true, false) => header.filters[0] = SHUFFLE,
            (false, true) => header.filters[0] = BIT_SHUFFLE,
            (false, false) => {}
        }
        Ok(header)
    }

    fn decompress(&self, mut input: Input, block: &mut [u8]) -> Result<()> {
        let size = self.element_size;
        // Early versions of Blosc went by the sizes alone, and had no flag.
        let is_split = self.flags & UNSPLIT == 0
            && block.len() == self.block_len
            && (self.is_blosc2 || size <= 16 && block.len() / size >= 128);
        let streams = if is_split { size } else { 1 };
        ensure!(
            block.len().is_multiple_of(streams),
            Format,
            "a block does not hold whole elements"
        );
        for stream in block.chunks_mut(block.len() / streams) {
            match i32::from_le_bytes(input.array()?) {
                0 if self.is_blosc2 => stream.fill(0),
                byte @ -255..0 if self.is_blosc2 && input.byte()? & 1 == 1 => {
                    stream.fill(-byte as u8)
                }
                ..=0 => return Err(damaged("a block has no length")),
                len if len as usize == stream.len() => {
                    stream.copy_from_slice(input.take(stream.len())?)
                }
                len => decode_stream(self.flags >> 5, input.take(len as usize)?, stream)?,
            }
        }
        Ok(())
    }

    /// `before` is what the blocks before this one gave.
    fn unfilter(&self, block: &mut [u8], before: &[u8], scratch: &mut Vec<u8>) -> Result<()> {
        let size = self.element_size;
        for (filter, parameter) in self.filters.into_iter().zip(self.filter_parameters).rev() {
            match filter {
                NONE | TRUNCATE => {}
                SHUFFLE => {
                    block.clone_into(scratch);
                    let size = if parameter == 0 { size } else { parameter.into() };
                    shuffle::unshuffle(size, scratch, block);
                }
                // Blosc 1 leaves a block alone unless its elements come in eights.
                BIT_SHUFFLE if !self.is_blosc2 && !(block.len() / size).is_multiple_of(8) => {}
                BIT_SHUFFLE => bitshuffle::unshuffle(size, block, scratch),
                DELTA => undo_delta(size, block, before),
                other => return Err(error!(Format, "it needs Blosc2's plugin for filter {other}")),
            }
        }
        Ok(())
    }
}

fn decode_stream(codec: u8, input: &[u8], output: &mut [u8]) -> Result<()> {
    match codec {
        0 => blosclz::decode_exact(input, output),
        1 => lz4::decode_exact(input, output),
        2 => {
            let written = snap::raw::Decoder::new().decompress(input, output).map_err(damaged)?;
            check_filled(written, output)
        }
        3 => deflate::decode_exact(input, output),
        4 => zstd::decode_exact(input, output),
        _ => Err(error!(Format, "it needs a codec that is a plugin of Blosc2")),
    }
}

/// The first block holds each word's XOR with the word before, and the others that with the first.
fn undo_delta(size: usize, block: &mut [u8], before: &[u8]) {
    let word = match size {
        2 | 4 => size,
        _ if size.is_multiple_of(8) => 8,
        _ => 1,
    };
    for at in 0..block.len() / word * word {
        block[at] ^= match before {
            [] => at.checked_sub(word).map_or(0, |previous| block[previous]),
            first => first[at],
        };
    }
}
