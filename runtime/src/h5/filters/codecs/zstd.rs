//! Filter 32015: one Zstandard frame (RFC 8878) that states the length of its contents.

use zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush};
use zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective};

use super::input::{check_filled, damaged, resize};
use super::noise;
use crate::error::{Error, Result, ensure, error};

/// `input` consists of so many `planes`. `context` keeps its tables from chunk to chunk.
pub(crate) fn encode(
    context: &mut CCtx,
    level: u32,
    input: &[u8],
    planes: usize,
    output: &mut Vec<u8>,
) -> Result<()> {
    // zstd looks for repeats across blocks by itself.
    let runs = noise::runs(input, planes, 0);
    output.clear();
    output.reserve(zstd_safe::compress_bound(input.len()) + 16 * runs.len());
    context.reset(ResetDirective::SessionOnly).map_err(failed)?;
    // Negative levels wrap around among a filter's parameters.
    context.set_parameter(CParameter::CompressionLevel(level.cast_signed())).map_err(failed)?;
    // Noise is stored as it is, so nothing else would show that it was damaged.
    context.set_parameter(CParameter::ChecksumFlag(true)).map_err(failed)?;
    context.set_pledged_src_size(Some(input.len() as u64)).map_err(failed)?;
    let mut output = OutBuffer::around(output);
    // A block has one Huffman code, which noise would spoil, so each run ends a block.
    for run in runs {
        let ending = if run.bytes.end == input.len() { ZSTD_e_end } else { ZSTD_e_flush };
        let mut bytes = InBuffer::around(&input[run.bytes]);
        let unwritten = context.compress_stream2(&mut output, &mut bytes, ending);
        ensure!(unwritten.map_err(failed)? == 0, Hdf5, "zstd has exceeded its own bound");
    }
    Ok(())
}

fn failed(code: usize) -> Error {
    error!(Hdf5, "zstd failed: {}", zstd_safe::get_error_name(code))
}

pub(crate) fn decode(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<()> {
    let len = zstd_safe::get_frame_content_size(input).map_err(|_| damaged("it has no frame"))?;
    let len = len.ok_or_else(|| damaged("its frame does not give its length"))?;
    decode_exact(input, resize(output, len.try_into().unwrap_or(usize::MAX), limit)?)
}

pub(super) fn decode_exact(input: &[u8], output: &mut [u8]) -> Result<()> {
    let written = zstd_safe::decompress(output, input);
    check_filled(written.map_err(|code| damaged(zstd_safe::get_error_name(code)))?, output)
}
