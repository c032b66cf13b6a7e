//! The filters of one dataset, applied to one chunk.

#![forbid(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::mem::{replace, swap, take};

use hdf5_sys::h5z::{H5Z_FILTER_DEFLATE, H5Z_FILTER_FLETCHER32, H5Z_FILTER_SHUFFLE};

use super::codecs::{bitshuffle, blosc, blosc2, deflate, fletcher32, lz4, resize, shuffle, zstd};
use crate::error::{Result, ensure, error};

pub(crate) const ZSTD: c_int = 32015;
pub(super) const LZ4: c_int = 32004;
pub(super) const BLOSC: c_int = 32001;
pub(super) const BLOSC2: c_int = 32026;
pub(super) const BITSHUFFLE: c_int = 32008;

/// The name of a filter that h5mpi can decode.
pub(super) fn filter_name(id: c_int) -> Option<&'static CStr> {
    Some(match id {
        H5Z_FILTER_DEFLATE => c"deflate",
        H5Z_FILTER_SHUFFLE => c"shuffle",
        H5Z_FILTER_FLETCHER32 => c"fletcher32",
        ZSTD => c"zstd",
        LZ4 => c"lz4",
        BLOSC => c"blosc",
        BLOSC2 => c"blosc2",
        BITSHUFFLE => c"bitshuffle",
        _ => return None,
    })
}

/// A filter's number and its parameters.
pub(super) type Stage = (c_int, Vec<u32>);

/// Filters in the order of writing.
pub(super) struct Pipeline(Vec<Stage>);

/// What one thread keeps from chunk to chunk.
#[derive(Default)]
pub(super) struct Context {
    scratch: Vec<u8>,
    spare: Vec<u8>,
    deflate: Option<deflate::Deflater>,
    zstd: Option<zstd_safe::CCtx<'static>>,
}

impl Pipeline {
    /// None if h5mpi cannot decode one of the filters.
    pub(super) fn new(stages: Vec<Stage>) -> Option<Self> {
        stages.iter().all(|(id, _)| filter_name(*id).is_some()).then_some(Self(stages))
    }

    pub(super) fn can_encode(&self) -> bool {
        self.0.iter().all(|(id, _)| ![LZ4, BLOSC, BLOSC2, BITSHUFFLE].contains(id))
    }

    /// Fills `stored` with the stored form of a `chunk`.
    pub(super) fn encode(
        &self,
        chunk: &[u8],
        stored: &mut Vec<u8>,
        context: &mut Context,
    ) -> Result<()> {
        let mut planes = 1;
        for (index, (id, parameters)) in self.0.iter().enumerate() {
            // The last filter writes to `stored`, so the scratch buffer keeps the size of a chunk.
            let (from, to) = match (self.0.len() - index) % 2 {
                1 => (&context.scratch, &mut *stored),
                _ => (&*stored, &mut context.scratch),
            };
            let from = if index == 0 { chunk } else { from };
            let parameter = parameters.first().copied();
            match *id {
                H5Z_FILTER_SHUFFLE => {
                    planes = parameter.unwrap_or(1) as usize;
                    shuffle::shuffle(planes, from, resize(to, from.len(), usize::MAX)?);
                }
                H5Z_FILTER_FLETCHER32 => fletcher32::encode(from, to),
                H5Z_FILTER_DEFLATE => {
                    let level = parameter.unwrap_or(6);
                    context.deflate.take_if(|encoder| encoder.level != level);
                    let encoder =
                        context.deflate.get_or_insert_with(|| deflate::Deflater::new(level));
                    encoder.encode(from, planes, to)?;
                }
                ZSTD => {
                    let tables = context.zstd.get_or_insert_default();
                    zstd::encode(tables, parameter.unwrap_or(3), from, planes, to)?;
                }
                _ => return Err(error!(Input, "h5mpi cannot write filter {id}")),
            }
        }
        Ok(())
    }

    pub(super) fn encode_in_place(&self, bytes: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        let chunk = replace(bytes, take(&mut context.spare));
        let encoded = self.encode(&chunk, bytes, context);
        context.spare = chunk;
        encoded
    }

    /// Turns the stored `bytes` of a chunk into its contents, of at most `limit` bytes. `skipped` has
    /// a bit for each filter that the chunk did not go through.
    pub(super) fn decode(
        &self,
        bytes: &mut Vec<u8>,
        skipped: u32,
        limit: usize,
        context: &mut Context,
    ) -> Result<()> {
        let applied = self.0.iter().enumerate().filter(|(index, _)| skipped >> index & 1 == 0);
        for (_, (id, parameters)) in applied.rev() {
            let to = &mut context.scratch;
            let decoded = match *id {
                H5Z_FILTER_FLETCHER32 => {
                    fletcher32::verify_and_remove(bytes)?;
                    continue;
                }
                H5Z_FILTER_SHUFFLE => resize(to, bytes.len(), usize::MAX).map(|to| {
                    let size = parameters.first().map_or(1, |&size| size as usize);
                    shuffle::unshuffle(size, bytes, to);
                }),
                H5Z_FILTER_DEFLATE => deflate::decode(bytes, to, limit),
                ZSTD => zstd::decode(bytes, to, limit),
                LZ4 => lz4::decode(bytes, to, limit),
                BLOSC => blosc::decode(bytes, to, limit),
                BLOSC2 => blosc2::decode(bytes, to, limit),
                _ => bitshuffle::decode(parameters, bytes, to, limit),
            };
            let name = filter_name(*id).unwrap_or_default().to_string_lossy();
            decoded.map_err(|error| {
                error.within(format_args!("it cannot be decompressed as {name}"))
            })?;
            swap(bytes, to);
        }
        Ok(())
    }

    /// [`decode`](Self::decode) of a chunk that must have `len` bytes.
    pub(super) fn decode_exact(
        &self,
        bytes: &mut Vec<u8>,
        skipped: u32,
        len: usize,
        context: &mut Context,
    ) -> Result<()> {
        // Between two filters it may have a checksum, or the overhead of a codec.
        self.decode(bytes, skipped, len + len / 64 + 1024, context)?;
        ensure!(bytes.len() == len, Format, "it holds {} bytes, not {len}", bytes.len());
        Ok(())
    }
}
