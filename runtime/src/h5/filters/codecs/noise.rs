//! Finding the parts of a chunk in which a search for repeats would be wasted.
//!
//! After the shuffle, most planes of a simulation's floats are noise, and a codec is slowest on
//! those. A sample of each segment shows how its bytes are spread, and a trial search whether it has
//! repeats. A histogram alone would take a counter, or a copy of another field, for noise.

use std::ops::Range;

/// Shorter planes are judged together, and longer ones in pieces.
const SEGMENT_BYTES: Range<usize> = 1 << 10..16 << 10;
/// In noise, the trial looks for repeats that follow this byte, which any long repeat contains.
const ANCHOR: u8 = 0x9d;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// A Huffman code would save 2% at most, and there are no repeats.
    Noise,
    /// Some values are more common than others, but there are no repeats.
    Skewed,
    Repetitive,
}

/// A stretch of a chunk with one kind of content.
pub(super) struct Run {
    pub(super) bytes: Range<usize>,
    pub(super) content: Content,
}

/// Divides `bytes`, which are `planes` planes, for a codec that finds repeats up to `window` back.
/// A repeat lies in one run with its source.
pub(super) fn runs(bytes: &[u8], planes: usize, window: usize) -> Vec<Run> {
    let plane = (bytes.len() / planes.max(1)).max(1);
    let segment_len = match plane < SEGMENT_BYTES.start {
        true => plane * SEGMENT_BYTES.start.div_ceil(plane),
        false => plane.div_ceil(plane.div_ceil(SEGMENT_BYTES.end)),
    };
    let mut contents = Vec::from_iter(bytes.chunks(segment_len).map(judge_by_sample));
    let mut search = Search { last_seen: vec![0; 1 << 12], bytes, window };
    for (index, segment) in bytes.chunks(segment_len).enumerate().filter(|_| window > 0) {
        let (start, len) = (index * segment_len, segment.len());
        let anchors = match contents[index] {
            Content::Noise => [ANCHOR; 2],
            Content::Skewed => [segment[0], segment[len / 2]],
            Content::Repetitive => continue,
        };
        if let Some(source) = search.earliest_source(start..start + len, anchors) {
            contents[source / segment_len..=index].fill(Content::Repetitive);
        }
    }
    let mut end = 0;
    let runs = contents.chunk_by(|a, b| a == b).map(|segments| {
        let start = end;
        end = bytes.len().min(start + segments.len() * segment_len);
        Run { bytes: start..end, content: segments[0] }
    });
    runs.collect()
}

/// Goes by the chance that two bytes are equal, which is 1 in 256 for noise.
fn judge_by_sample(segment: &[u8]) -> Content {
    const PIECES: usize = 32;
    const PIECE_BYTES: usize = 16;
    const PAIRS: usize = PIECES * PIECE_BYTES * (PIECES * PIECE_BYTES - 1) / 2;
    if segment.len() < PIECES * PIECE_BYTES {
        return Content::Repetitive;
    }
    let (mut counts, mut equal_pairs, mut equal_neighbours) = ([0_u16; 256], 0, 0);
    for piece in segment.chunks_exact(segment.len() / PIECES).take(PIECES) {
        for &byte in &piece[..PIECE_BYTES] {
            equal_pairs += usize::from(counts[usize::from(byte)]);
            counts[usize::from(byte)] += 1;
        }
        equal_neighbours += usize::from(piece[0] == piece[1] && piece[1] == piece[2]);
        // Among so few values, repeats arise by chance.
        if equal_pairs > PAIRS / 24 || equal_neighbours > 1 {
            return Content::Repetitive;
        }
    }
    if equal_pairs > PAIRS / 256 * 6 / 5 { Content::Skewed } else { Content::Noise }
}

/// The match finder of LZ77, tried only after certain bytes.
struct Search<'a> {
    /// For a hash of four bytes, the position after the last anchor that they followed.
    last_seen: Vec<u32>,
    bytes: &'a [u8],
    window: usize,
}

impl Search<'_> {
    fn earliest_source(&mut self, segment: Range<usize>, anchors: [u8; 2]) -> Option<usize> {
        let word = |at: usize| self.bytes[at..].first_chunk().copied().map(u32::from_le_bytes);
        let anchors = memchr::memchr2_iter(anchors[0], anchors[1], &self.bytes[segment.clone()]);
        let sources = anchors.filter_map(|anchor| {
            let at = segment.start + anchor + 1;
            let slot = &mut self.last_seen[(word(at)?.wrapping_mul(0x9e37_79b1) >> 20) as usize];
            let source = std::mem::replace(slot, at as u32) as usize;
            (source > 0 && at - source <= self.window && word(source) == word(at)).then_some(source)
        });
        sources.min()
    }
}
