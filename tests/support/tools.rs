//! Independent readers and compilers.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{process, rank, scratch};

const PYTHON_START: &str = "import sys, textwrap, h5py, numpy as np\n\
    exec(compile(textwrap.dedent(sys.argv.pop(1)), 'the script', 'exec'))";

/// Runs a command that must succeed within the time limit, and gives its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    assert!(!rank::before_body(), "every rank would repeat this step: put it in `in_parent`");
    let process::Finished { status, stdout, stderr } =
        process::finish(command, process::default_limit());
    assert!(status.success(), "{:?} failed ({status})\n{stdout}{stderr}", command.get_program());
    stdout
}

/// The Python that has h5py and NumPy: `H5MPI_PYTHON`, or else the system's own.
pub fn python_path() -> OsString {
    variable("H5MPI_PYTHON", "/usr/bin/python3")
}

/// Runs Python source in the test's directory, with `sys`, `h5py` and `np` imported and `args` in
/// `sys.argv[1:]`. The source may be indented as a whole. Gives what it prints.
#[track_caller]
pub fn python(source: &str, args: &[&dyn AsRef<OsStr>]) -> String {
    run(reader(python_path()).args(["-c", PYTHON_START, source]).args(args))
}

/// As [`python`], in the environment that has the current releases of the packages in
/// `tests/requirements.txt`, such as hdf5plugin, xarray and VTK.
#[track_caller]
pub fn readers(source: &str, args: &[&dyn AsRef<OsStr>]) -> String {
    run(readers_command().args(["-c", PYTHON_START, source]).args(args))
}

/// The Python of [`readers`], to run a script or to keep running beside a job.
pub fn readers_command() -> Command {
    let python = env::var_os("H5MPI_READERS").expect("`./dev test` sets H5MPI_READERS");
    let mut command = reader(python);
    // A cluster's modules would put their own packages and filters first.
    command.env_remove("PYTHONPATH").env_remove("HDF5_PLUGIN_PATH");
    command
}

/// Runs `h5dump` in the test's directory, and gives what it prints.
#[track_caller]
pub fn h5dump(args: &[&dyn AsRef<OsStr>]) -> String {
    run(reader("h5dump").args(args))
}

fn reader(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Started from a rank, Debian's h5py would take itself for one.
    command.env_remove("OMPI_COMM_WORLD_SIZE").env_remove("MPI_LOCALNRANKS");
    command.env("OPENBLAS_NUM_THREADS", "1").current_dir(scratch());
    command
}

/// Builds the program `name` in the test's directory, against this stack's MPI and HDF5.
///
/// `args` are sources and options. The first ends in `.c`, `.cpp` or `.f90` and picks the compiler.
/// A relative path is looked for in the test's directory. On a rank, this only gives the path.
#[track_caller]
pub fn compile(name: &str, args: &[&dyn AsRef<OsStr>]) -> PathBuf {
    let output = scratch().join(name);
    if rank::before_body() {
        return output;
    }
    let language = Path::new(args[0].as_ref()).extension().and_then(OsStr::to_str);
    let (compiler, libraries): (_, &[_]) = match language {
        Some("f90" | "F90") => (variable("MPIFC", "mpifort"), &["-lhdf5_fortran", "-lhdf5"]),
        Some("cpp") => (variable("MPICXX", "mpicxx"), &["-lhdf5"]),
        _ => (variable("MPICC", "mpicc"), &["-lhdf5"]),
    };
    let mut command = Command::new(compiler);
    command.current_dir(scratch()).args(["-I.", "-Wl,--as-needed", "-o"]).arg(&output);
    run(command.args(args).args(hdf5_options()).args(libraries));
    output
}

/// As [`compile`], for a shared object to [`preload`](crate::Job::preload).
#[track_caller]
pub fn compile_shared(name: &str, args: &[&dyn AsRef<OsStr>]) -> PathBuf {
    compile(name, &[args, &[&"-shared", &"-fPIC", &"-ldl"]].concat())
}

/// Finds HDF5 as the `hdf5` crate does.
fn hdf5_options() -> Vec<String> {
    let Ok(root) = env::var("HDF5_DIR") else {
        let options = run(Command::new("pkg-config").args(["--cflags", "--libs-only-L", "hdf5"]));
        return options.split_whitespace().map(String::from).collect();
    };
    vec![format!("-I{root}/include"), format!("-L{root}/lib"), format!("-Wl,-rpath,{root}/lib")]
}

fn variable(name: &str, default: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| default.into())
}
