//! The `h5mpi` command.

fn main() -> std::process::ExitCode {
    h5mpi::__private::command()
}
