//! Calls that all ranks make. Each begins with one agreement on its arguments.

mod broadcast;
mod call;
mod redistribute;
mod reduce;
mod shares;
mod varcount;

pub use reduce::Reduction;
pub use shares::Shares;
