//! The VTKHDF format, which ParaView and VTK read: the group `VTKHDF`, beside whatever else a file has.
//!
//! A grid is an `ImageData`, particles are a `PolyData` of vertices, and blocks are an
//! `OverlappingAMR`. Each field is a column, to which every step is appended.
#![forbid(unsafe_code)]

mod amr;
mod arrays;
mod image;
pub(crate) mod link;
mod points;
pub(crate) mod root;
mod step;

pub(crate) use step::AnyStep;
pub use step::VtkStep;
