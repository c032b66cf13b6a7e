//! The derive, and the layouts and datatypes that come of it.

mod attributes;
mod bridges;
mod checks;
mod datatypes;
mod fingerprints;
mod fixed;
mod generated;
