//! `h5mpi doctor`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use mpi::traits::Communicator;

use super::report;
use crate::doctor::{doctor, launcher_warning};

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// Where to write the files, which are removed afterwards; all ranks must see it
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Doctor {
    pub(super) fn run(self) -> ExitCode {
        if let Some(doubt) = launcher_warning() {
            report("warning", doubt);
        }
        let Some(universe) = crate::mpi::initialize() else {
            report("error", "MPI cannot be started");
            return ExitCode::FAILURE;
        };
        let world = universe.world();
        let Err(error) = doctor(&world, self.dir, io::stdout()) else {
            return ExitCode::SUCCESS;
        };
        if world.rank() == 0 {
            report("error", error);
        }
        ExitCode::FAILURE
    }
}
