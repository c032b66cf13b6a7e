//! The derive, and the layouts and datatypes that come of it.

mod attributes;
