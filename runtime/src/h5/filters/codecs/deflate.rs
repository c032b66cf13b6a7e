//! Filter 1: a zlib stream (RFC 1950). Noise goes into stored blocks, which every zlib reads.

use zlib_rs::adler32::adler32;
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Inflate, InflateFlush, Status, Strategy};

use super::input::{check_filled, damaged, resize};
use super::noise::{self, Content};
use crate::error::{Result, ensure, error};

const WINDOW_BITS: u8 = 15;
/// Deflate with a window of 32 KiB, and no dictionary.
const HEADER: [u8; 2] = [0x78, 0x01];
const MAX_STORED_BYTES: usize = u16::MAX as usize;
/// A match of 258 bytes takes at least two bits.
const MAX_RATIO: usize = 1032;
/// An empty block with the fixed code, marked as the last.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];

/// A compressor for one level, which keeps its tables from chunk to chunk.
pub(crate) struct Deflater {
    pub(crate) level: u32,
    full: Deflate,
    huffman_only: Deflate,
}

impl Deflater {
    pub(crate) fn new(level: u32) -> Self {
        // Level 1 of zlib-rs has only the fixed Huffman code. Its level 2 is what zlib calls 1.
        let own_level = if level == 1 { 2 } else { level.min(9).cast_signed() };
        // A negative window leaves out the header and the checksum.
        let window_bits = -i32::from(WINDOW_BITS);
        let config = DeflateConfig { level: own_level, window_bits, ..Default::default() };
        let stream = |strategy| Deflate::new_with_config(DeflateConfig { strategy, ..config });
        Self { level, full: stream(Strategy::Default), huffman_only: stream(Strategy::HuffmanOnly) }
    }

    /// `input` consists of so many `planes`.
    pub(crate) fn encode(
        &mut self,
        input: &[u8],
        planes: usize,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        output.clear();
        output.extend(HEADER);
        let runs = noise::runs(input, planes, 1 << WINDOW_BITS);
        for run in &runs {
            let (bytes, is_last) = (&input[run.bytes.clone()], run.bytes.end == input.len());
            match run.content {
                Content::Noise => store(bytes, output),
                Content::Skewed => compress(&mut self.huffman_only, bytes, is_last, output)?,
                Content::Repetitive => compress(&mut self.full, bytes, is_last, output)?,
            }
        }
        if runs.last().is_none_or(|run| run.content == Content::Noise) {
            output.extend(LAST_BLOCK);
        }
        output.extend(adler32(1, input).to_be_bytes());
        Ok(())
    }
}

/// Adds blocks that refer to nothing before them, and end at the end of a byte.
fn compress(stream: &mut Deflate, bytes: &[u8], is_last: bool, output: &mut Vec<u8>) -> Result<()> {
    let (start, room) = (output.len(), zlib_rs::compress_bound(bytes.len()) + 16);
    resize(output, start + room, usize::MAX)?;
    stream.reset();
    let flush = if is_last { DeflateFlush::Finish } else { DeflateFlush::SyncFlush };
    let status = stream.compress(bytes, &mut output[start..], flush);
    let written = stream.total_out() as usize;
    ensure!(status.is_ok() && written < room, Hdf5, "deflate failed: {status:?}");
    output.truncate(start + written);
    Ok(())
}

fn store(bytes: &[u8], output: &mut Vec<u8>) {
    for block in bytes.chunks(MAX_STORED_BYTES) {
        let len = block.len() as u16;
        output.push(0);
        output.extend([len.to_le_bytes(), (!len).to_le_bytes()].as_flattened());
        output.extend_from_slice(block);
    }
}

/// The stream does not give its length, so `output` first grows to the `limit`.
pub(crate) fn decode(input: &[u8], output: &mut Vec<u8>, limit: usize) -> Result<()> {
    let room = limit.min(input.len().saturating_mul(MAX_RATIO));
    let written = inflate(input, resize(output, room, limit)?)?;
    output.truncate(written);
    Ok(())
}

pub(super) fn decode_exact(input: &[u8], output: &mut [u8]) -> Result<()> {
    check_filled(inflate(input, output)?, output)
}

fn inflate(input: &[u8], output: &mut [u8]) -> Result<usize> {
    let mut stream = Inflate::new(true, WINDOW_BITS);
    match stream.decompress(input, output, InflateFlush::Finish) {
        Ok(Status::StreamEnd) => Ok(stream.total_out() as usize),
        Ok(_) => Err(error!(Format, "it is cut short, or gives more than {} bytes", output.len())),
        Err(error) => Err(damaged(stream.error_message().unwrap_or(error.as_str()))),
    }
}
