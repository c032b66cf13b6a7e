//! The derive macro of h5mpi. Depend on `h5mpi`, which re-exports and documents it.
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

/// Records the layout of a struct or a fieldless enum, for MPI and HDF5.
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
