//! Records of variable size, split into flat arrays of fixed-size records and joined again.
//!
//! As in Arrow, a type is a tree of arrays. Each largest part of a fixed size is one array. A list or
//! a text is an array of lengths and the arrays of its items. An option or an enum is an array of
//! tags and the arrays of each variant's fields.
//!
//! The work goes depth first through a tile of values at a time, so memory does not grow with the
//! data, and no code is compiled for a type but the few functions in its layout. Joining always
//! overwrites whole records, which stay valid wherever it stops. `layout::Places` leads from a tile
//! to its parts, and `Items` and `Slots` copy those of a fixed size.
//!
//! ```text
//! shape     the tree of arrays
//! split     hands each array's items to a sink
//! join      takes them from a source
//! codec     how the items of each array lie in a stream of bytes, and whole streams
//! stream    a stream in pieces, for messages
//! formats   the names and formats of the parts in a file
//! ```

mod codec;
#[cfg(feature = "hdf5")]
mod formats;
mod join;
mod shape;
mod split;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use codec::Codec;
#[cfg(feature = "cli")]
pub(crate) use formats::compound;
#[cfg(any(feature = "mpi", test))]
pub(crate) use stream::{Decoder, Encoder};
#[cfg(feature = "hdf5")]
pub(crate) use {
    formats::{
        TAGS, VALID, VALUES, VARIANTS, has_variable_parts, inline_format, is_writable_array,
        labels, stored_name, stored_tag_format, tags, validity, wanted_format,
    },
    shape::{Shape, StoredField},
    split::{ItemSink, Mask, masked_pieces, resume, run_now, split},
};
