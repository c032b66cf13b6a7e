//! Blosc's own LZ77 codec, which exists as a library only inside Blosc.

use super::input::{Input, check_filled, damaged};
use crate::error::Result;

/// The greatest distance that fits in a token and one byte. It announces two more bytes.
const FAR: usize = 8191;

pub(super) fn decode_exact(input: &[u8], output: &mut [u8]) -> Result<()> {
    let (mut input, mut written) = (Input(input), 0);
    while !input.0.is_empty() {
        // The high bits of the first token are a version.
        let token = usize::from(input.byte()?) & if written == 0 { 31 } else { 255 };
        let room = output.len() - written;
        if token < 32 {
            let literals = input.take(token + 1)?;
            let to = output[written..].get_mut(..literals.len());
            to.ok_or_else(|| damaged("it gives too many bytes"))?.copy_from_slice(literals);
            written += literals.len();
            continue;
        }
        let (mut len, mut goes_on) = (2 + (token >> 5), token >> 5 == 7);
        while goes_on {
            let more = input.byte()?;
            (len, goes_on) = (len + usize::from(more), more == 255);
        }
        let distance = match (token & 31) << 8 | usize::from(input.byte()?) {
            FAR => 1 + FAR + usize::from(u16::from_be_bytes(input.array()?)),
            near => 1 + near,
        };
        if distance > written || len > room {
            return Err(damaged("a match lies outside the block"));
        }
        // A match may overlap its source, so each copy can be twice as long as the last.
        let (source, end) = (written - distance, written + len);
        while written < end {
            let count = (written - source).min(end - written);
            output.copy_within(source..source + count, written);
            written += count;
        }
    }
    check_filled(written, output)
}
