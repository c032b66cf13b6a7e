//! Calls that all ranks make. Each begins with one agreement on its arguments.

mod broadcast;
mod call;
mod combine;
mod redistribute;
mod reduce;
mod reduction;
mod schedule;
mod shares;
mod varcount;

pub use combine::Reduction;
pub use shares::Shares;
