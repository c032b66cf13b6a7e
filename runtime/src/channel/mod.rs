//! Typed messages between ranks.
//!
//! Only the public methods are compiled for each record type. They erase it, and the rest works on
//! `Records` and a `Destination`.
//!
//! ```text
//! address          ranks, tags and envelopes
//! transport/       records as bytes, and their transfer between two ranks that know the length
//! matching/        headers, which MPI matches with receives, and the receives that are posted
//! handle           `Channel` itself
//! blocking, scope  the calls between two ranks
//! collective/      the calls of all ranks: one agreement, and then MPI's collective
//! ```

mod address;
mod blocking;
mod buckets;
mod collective;
mod handle;
mod matching;
mod scope;
pub(crate) mod transport;

pub use address::{Address, Envelope, Origin, Tag};
pub use collective::{Reduction, Shares};
pub use handle::Channel;
pub use scope::{Request, Scope};
