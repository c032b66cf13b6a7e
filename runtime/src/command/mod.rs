//! The `h5mpi` command: its arguments, its output and its exit codes.
#![forbid(unsafe_code)]

#[cfg(feature = "parallel")]
mod doctor;
mod import;
mod row;
mod show;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::error::{Error, Result};

/// Look into HDF5 files, and declare Rust types that read them.
#[derive(Parser)]
#[command(name = "h5mpi", version, after_help = EXIT_CODES)]
enum Command {
    /// Print Rust types that read a dataset, an attribute or a committed type
    Import(import::Import),
    /// List the objects of a file, or show the type and first rows of one
    Show(show::Show),
    /// Check the MPI and HDF5 in use, by value: mpiexec -n N h5mpi doctor [DIR]
    #[cfg(feature = "parallel")]
    Doctor(doctor::Doctor),
}

const EXIT_CODES: &str = "Exit codes: 0 success, 1 failure, 2 wrong arguments.";

/// Runs the command with the arguments of this process.
pub fn command() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Import(import) => import.run(),
        Command::Show(show) => show.run(),
        #[cfg(feature = "parallel")]
        Command::Doctor(doctor) => return doctor.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report("error", error);
            ExitCode::FAILURE
        }
    }
}

/// Prints some lines. If nobody reads them any more, the work is done.
fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        outcome => outcome.map_err(|error| Error::from(error).within("cannot write the output")),
    }
}

fn report(level: &str, message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(printable).collect();
    // If this fails, there is nowhere to say so.
    let _ = writeln!(io::stderr(), "{level}: {}", lines.join("\n"));
}

/// Text from a file, with whatever could move a terminal's cursor escaped.
fn printable(text: &str) -> String {
    let shown = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}
