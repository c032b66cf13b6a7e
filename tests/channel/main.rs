//! `Channel`, on real ranks, against serial references.

mod agreement;
mod collectives;
mod large;
mod lifetime;
mod messages;
mod records;
mod reductions;
mod resources;
mod scopes;
