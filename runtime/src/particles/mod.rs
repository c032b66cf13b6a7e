//! Particles in a box that is cut among the ranks: migration, ghosts and load balance.
//!
//! Migration is a [`Channel::redistribute`](crate::Channel::redistribute), and the ghosts are an
//! [`Exchange`](crate::Exchange). This module only works out who gets what.

mod balance;
mod cuts;
mod domain;
mod ghosts;
mod position;
mod zones;

pub use domain::ParticleDomain;
