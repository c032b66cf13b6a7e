//! What the tests and benchmarks share: MPI jobs, independent readers, compilers and record shapes.

pub mod bench;
mod checks;
pub mod file_systems;
mod handles;
mod job;
mod launcher;
mod memory;
mod process;
mod rank;
mod scratch;
pub mod shapes;
mod tools;
mod vast;

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/manual.rs"));

pub use checks::{for_all, large, panic_message, proptest_config, sample_values};
pub use handles::handle_counter;
pub use job::{Job, Outcome, on_ranks};
pub use launcher::is_mpich;
pub use memory::{lasting_growth, peak_growth};
pub use rank::in_parent;
pub use scratch::scratch;
pub use tools::{
    compile, compile_shared, h5dump, python, python_path, readers, readers_command, run,
};
pub use vast::Vast;
