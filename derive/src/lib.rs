//! The derive macro of h5mpi. Depend on `h5mpi`, which re-exports it.
//!
//! The input is parsed (`model`, `attributes`), checked (`check`) and expanded (`expand`). The
//! output is data, a layout constant and its assertions: all logic lives in the runtime.

#![forbid(unsafe_code)]

mod attributes;
mod case;
mod check;
mod expand;
mod mistakes;
mod model;
mod unstorable;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

use crate::mistakes::Mistakes;
use crate::model::Item;

/// Records the layout of a struct or an enum, for MPI and HDF5.
///
/// Any `repr` works. The derive also implements `mpi::Equivalence` and `hdf5::H5Type` if every bit
/// pattern is a valid value. With a `bool`, an enum, a `String`, a `Vec` or a skipped field it does
/// not, and the `mpi` crate then says that `[T]` is not a `Buffer`: use h5mpi's own calls.
///
/// | On | `#[h5mpi(...)]` | Meaning |
/// |---|---|---|
/// | type | `size = N`, `align = N`, `no_padding` | the build fails unless it holds |
/// | type | `schema = 0x...` | a change to the stored form fails the build |
/// | type | `rename_all = "..."`, `crate = path` | as in serde |
/// | type | `no_bridges` | never implements `Equivalence` and `H5Type` |
/// | type | `unsafe(bridges)` | always implements them: you vouch for the data |
/// | field | `offset = N` | the build fails unless it holds |
/// | field, variant | `rename = "..."` | the stored name |
/// | field, variant | `alias = "..."` | an older name, accepted on read |
/// | field | `default`, `default = expr` | the value when a file lacks the member |
/// | field | `skip` | never sent or stored |
/// | field | `lossy` | allows rounding on read |
/// | field | `as = Type` | stores a foreign `bytemuck::Pod` type as `Type` |
/// | field | `with = module` | stores any type as what `module::to_stored` gives and `module::from_stored` takes |
/// | field | `units = "..."` | stored with the data, and compared when it is read or sent |
#[proc_macro_derive(H5MpiType, attributes(h5mpi))]
pub fn derive(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let mut mistakes = Mistakes::default();
    let item = Item::parse(&input, &mut mistakes);
    check::item(&item, &mut mistakes);
    match mistakes.into_error() {
        None => expand::item(&item),
        Some(error) => expand::fallback(&item, &error),
    }
    .into()
}
