//! Finding the parts of a chunk that no codec can shorten.
//!
//! After the shuffle, most planes of a simulation's floats are noise, and a codec is slowest on
//! those. A segment counts as noise if its bytes are evenly spread and a trial search finds no
//! repeat in it. A histogram alone would take a counter, or a copy of another field, for noise.

use std::ops::Range;

/// Shorter planes are judged together, and longer ones in pieces.
const SEGMENT_BYTES: Range<usize> = 1 << 10..16 << 10;
/// The trial looks for repeats that follow this byte, which any long repeat of noise contains.
const ANCHOR: u8 = 0x9d;

/// A stretch of a chunk that is all noise, or has none.
pub(super) struct Run {
    pub(super) bytes: Range<usize>,
    pub(super) is_noise: bool,
}

/// Divides `bytes`, which are `planes` planes, for a codec that finds repeats up to `window` back.
/// A repeat lies in one run with its source.
pub(super) fn runs(bytes: &[u8], planes: usize, window: usize) -> Vec<Run> {
    let plane = (bytes.len() / planes.max(1)).max(1);
    let segment_len = match plane < SEGMENT_BYTES.start {
        true => plane * SEGMENT_BYTES.start.div_ceil(plane),
        false => plane.div_ceil(plane.div_ceil(SEGMENT_BYTES.end)),
    };
    let mut is_noise = Vec::from_iter(bytes.chunks(segment_len).map(is_evenly_spread));
    let mut search = Search { last_seen: vec![0; 1 << 12], bytes, window };
    for (index, segment) in bytes.chunks(segment_len).enumerate() {
        let start = index * segment_len;
        if is_noise[index]
            && window > 0
            && let Some(source) = search.earliest_source(start..start + segment.len())
        {
            is_noise[source / segment_len..=index].fill(false);
        }
    }
    let mut end = 0;
    let runs = is_noise.chunk_by(|a, b| a == b).map(|segments| {
        let start = end;
        end = bytes.len().min(start + segments.len() * segment_len);
        Run { bytes: start..end, is_noise: segments[0] }
    });
    runs.collect()
}

/// Whether a sample has hardly more equal pairs of bytes than chance gives. A Huffman code then
/// saves 2% at most.
fn is_evenly_spread(segment: &[u8]) -> bool {
    const PIECES: usize = 32;
    const PIECE_BYTES: usize = 16;
    const PAIRS: usize = PIECES * PIECE_BYTES * (PIECES * PIECE_BYTES - 1) / 2;
    if segment.len() < PIECES * PIECE_BYTES {
        return false;
    }
    let (mut counts, mut equal_pairs) = ([0_u16; 256], 0);
    for piece in segment.chunks_exact(segment.len() / PIECES).take(PIECES) {
        for &byte in &piece[..PIECE_BYTES] {
            equal_pairs += usize::from(counts[usize::from(byte)]);
            counts[usize::from(byte)] += 1;
        }
        if equal_pairs > PAIRS / 256 * 6 / 5 {
            return false;
        }
    }
    true
}

/// The match finder of LZ77, tried at about one position in 256.
struct Search<'a> {
    /// For a hash of four bytes, the position after the last anchor that they followed.
    last_seen: Vec<u32>,
    bytes: &'a [u8],
    window: usize,
}

impl Search<'_> {
    fn earliest_source(&mut self, segment: Range<usize>) -> Option<usize> {
        let word = |at: usize| self.bytes[at..].first_chunk().copied().map(u32::from_le_bytes);
        let anchors = memchr::memchr_iter(ANCHOR, &self.bytes[segment.clone()]);
        let sources = anchors.filter_map(|anchor| {
            let at = segment.start + anchor + 1;
            let slot = &mut self.last_seen[(word(at)?.wrapping_mul(0x9e37_79b1) >> 20) as usize];
            let source = std::mem::replace(slot, at as u32) as usize;
            (source > 0 && at - source <= self.window && word(source) == word(at)).then_some(source)
        });
        sources.min()
    }
}
