//! The `h5mpi` command.
#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    h5mpi::__private::command()
}
