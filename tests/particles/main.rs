//! `ParticleDomain` against serial references, and the example that uses it.

mod domain;
mod md;
