//! `Channel`, on real ranks, against serial references.

mod agreement;
mod collectives;
mod departures;
mod large;
mod lifetime;
mod messages;
mod progress;
mod records;
mod reductions;
mod resources;
mod scopes;
mod variable;
