//! Calls that all ranks make.

mod broadcast;
mod folding;
mod meeting;
mod parcel;
mod redistribute;
mod reduce;
mod routing;
mod shares;

pub use reduce::Reduction;
pub(super) use routing::Lists;
pub use shares::Shares;
