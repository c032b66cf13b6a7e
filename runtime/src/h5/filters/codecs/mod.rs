//! The byte formats of HDF5's filters. Nothing here calls HDF5, so it may run on any thread.

#![forbid(unsafe_code)]

pub(super) mod bitshuffle;
pub(super) mod blosc;
pub(super) mod blosc2;
mod blosclz;
pub(super) mod deflate;
pub(super) mod fletcher32;
mod input;
pub(super) mod lz4;
mod noise;
pub(super) mod shuffle;
pub(super) mod zstd;

pub(super) use input::resize;
