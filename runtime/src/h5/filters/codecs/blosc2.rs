//! Filter 32026: a Blosc2 frame that holds one chunk.
//!
//! The frame's header is MessagePack with its fields at fixed offsets. For a dataset of several
//! dimensions it has a `b2nd` entry, and the chunk then holds the array box by box.

use super::blosc;
use super::input::{Input, damaged, resize};
use crate::error::{Result, ensure};

const MAGIC: &[u8] = b"b2frame\0";
const MAGIC_AT: usize = 2;
const HEADER_LEN_AT: usize = 11;
const LEN_AT: usize = 30;
const COMPRESSED_LEN_AT: usize = 39;
const ELEMENT_SIZE_AT: usize = 48;
const ENTRY_COUNT_AT: usize = 92;
/// Boxes may reach past the array, though the filter chooses none that is larger than it.
const MAX_PADDING_FACTOR: usize = 256;

pub(crate) fn decode(frame: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<()> {
    let frame = Input(frame);
    ensure!(frame.at(MAGIC_AT)?.take(MAGIC.len())? == MAGIC, Format, "it has no frame");
    let size = frame.at(ELEMENT_SIZE_AT)?.be32()?;
    let Some(boxes) = entry(frame, b"b2nd")?.map(Boxes::parse).transpose()? else {
        return decode_chunk(frame, size, output, limit);
    };
    let (len, padded_len) = (product(size, &boxes.shape), product(size, &boxes.padded_shape()));
    let fits = size > 0 && len <= limit && padded_len / MAX_PADDING_FACTOR <= len;
    ensure!(fits, Format, "it claims the shape {:?}", boxes.shape);
    let mut padded = Vec::new();
    decode_chunk(frame, size, &mut padded, padded_len)?;
    ensure!(padded.len() == padded_len, Format, "its boxes do not fill its shape");
    boxes.assemble(size, &padded, resize(output, len, limit)?);
    Ok(())
}

fn decode_chunk(frame: Input, size: usize, output: &mut Vec<u8>, limit: usize) -> Result<()> {
    let chunks = frame.at(frame.at(HEADER_LEN_AT)?.be32()?)?;
    // The chunks are followed by one more, which lists their offsets.
    let mut offsets = Vec::new();
    blosc::decode(chunks.at(frame.at(COMPRESSED_LEN_AT)?.be64()?)?.0, &mut offsets, 8)?;
    let offset = i64::from_le_bytes(Input(&offsets).array()?);
    match usize::try_from(offset) {
        Ok(offset) => blosc::decode(chunks.at(offset)?.0, output, limit),
        // A negative offset names a special value in its highest byte.
        Err(_) => {
            let output = resize(output, frame.at(LEN_AT)?.be64()?, limit)?;
            blosc::fill((offset >> 56) as u8 & 7, size, &[], output)
        }
    }
}

/// The contents of the header's entry, or "metalayer", called `name`.
fn entry<'a>(frame: Input<'a>, name: &[u8]) -> Result<Option<Input<'a>>> {
    let mut entries = frame.at(ENTRY_COUNT_AT)?;
    for _ in 0..u16::from_be_bytes(entries.array()?) {
        let name_len = entries.byte()? & 0x1f;
        let (found, _tag, offset) =
            (entries.take(name_len.into())?, entries.byte()?, entries.be32()?);
        if found == name {
            return Ok(Some(Input(frame.at(offset)?.at(1)?.counted()?)));
        }
    }
    Ok(None)
}

fn product(first: usize, others: &[usize]) -> usize {
    others.iter().fold(first, |product, &len| product.saturating_mul(len))
}

/// An array, and the boxes that it is stored in: in row-major order, each of them row-major too.
struct Boxes {
    shape: Vec<usize>,
    box_shape: Vec<usize>,
}

impl Boxes {
    fn parse(mut input: Input) -> Result<Self> {
        let [_tag, _version, axes] = input.array()?;
        let mut lengths = |number: fn(&mut Input) -> Result<usize>| {
            input.byte()?;
            let length = |_| input.byte().and_then(|_tag| number(&mut input));
            (0..axes).map(length).collect::<Result<Vec<_>>>()
        };
        let shape = lengths(|input| input.be64())?;
        let (chunk_shape, box_shape) =
            (lengths(|input| input.be32())?, lengths(|input| input.be32())?);
        if axes == 0 || shape != chunk_shape || shape.contains(&0) || box_shape.contains(&0) {
            return Err(damaged("it does not hold one array"));
        }
        Ok(Self { shape, box_shape })
    }

    fn padded_shape(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.box_shape).map(|(len, &by)| len.next_multiple_of(by)).collect()
    }

    fn assemble(&self, size: usize, boxes: &[u8], array: &mut [u8]) {
        let (last, box_bytes) = (self.shape.len() - 1, product(size, &self.box_shape));
        let piece_bytes = self.box_shape[last] * size;
        for (mut line, to) in array.chunks_mut(self.shape[last] * size).enumerate() {
            // The offset of the line's start, and the strides between and within boxes.
            let (mut offset, mut within) = (0, piece_bytes);
            let mut between = box_bytes * self.shape[last].div_ceil(self.box_shape[last]);
            for (&len, &by) in self.shape[..last].iter().zip(&self.box_shape).rev() {
                offset += line % len / by * between + line % len % by * within;
                (line, between, within) = (line / len, between * len.div_ceil(by), within * by);
            }
            for (index, piece) in to.chunks_mut(piece_bytes).enumerate() {
                piece.copy_from_slice(&boxes[offset + index * box_bytes..][..piece.len()]);
            }
        }
    }
}
