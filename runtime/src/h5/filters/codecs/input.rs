//! Parsing bytes that may be damaged.

use std::fmt::Display;

use crate::error::{Error, Result, ensure, error};

/// What is left to parse. A read past its end is an error.
#[derive(Clone, Copy)]
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl<'a> Input<'a> {
    /// The input from `offset` on.
    pub(super) fn at(mut self, offset: usize) -> Result<Self> {
        self.take(offset).map(|_| self)
    }

    pub(super) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| damaged("it is cut short"))
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N).map(|bytes| std::array::from_fn(|at| bytes[at]))
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub(super) fn le32(&mut self) -> Result<usize> {
        self.array().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    pub(super) fn be32(&mut self) -> Result<usize> {
        self.array().map(|bytes| u32::from_be_bytes(bytes) as usize)
    }

    pub(super) fn be64(&mut self) -> Result<usize> {
        self.array().map(|bytes| u64::from_be_bytes(bytes).try_into().unwrap_or(usize::MAX))
    }

    /// Bytes that follow their length, which is in four big-endian bytes.
    pub(super) fn counted(&mut self) -> Result<&'a [u8]> {
        let len = self.be32()?;
        self.take(len)
    }
}

pub(super) fn damaged(cause: impl Display) -> Error {
    error!(Format, "{cause}")
}

/// Gives `output` the length `len` that some header claims, if that is within `limit`.
pub(crate) fn resize(output: &mut Vec<u8>, len: usize, limit: usize) -> Result<&mut [u8]> {
    ensure!(len <= limit, Format, "it claims {len} bytes, where at most {limit} fit");
    (output.try_reserve_exact(len.saturating_sub(output.len())))
        .map_err(|_| error!(Limit, "there is no memory for its {len} bytes"))?;
    output.resize(len, 0);
    Ok(output)
}

/// An error unless a codec has filled all of its output.
pub(super) fn check_filled(written: usize, output: &[u8]) -> Result<()> {
    ensure!(written == output.len(), Format, "it gives {written} bytes, not {}", output.len());
    Ok(())
}
