//! Moving bytes and records from one rank to another. Nothing here knows which call they are for.

pub(super) mod block;
pub(super) mod butterfly;
pub(super) mod link;
pub(super) mod nearby;
pub(super) mod pipe;
pub(super) mod stream;
pub(super) mod tags;
pub(super) mod wire;
