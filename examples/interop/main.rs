//! One MPI job in which Rust, C, Fortran and Python ranks pass the same records round.
//!
//! Run it with `./dev demo interop`. It writes the declarations for the other languages into
//! `target/demo/interop`, compiles their programs, and launches them beside a copy of itself.

mod ring;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use h5mpi::mpi;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/interop");

fn main() -> Result {
    if env::args().nth(1).as_deref() == Some("rank") {
        let universe = mpi::initialize().ok_or("MPI was already running")?;
        return Ok(ring::lead(&universe.world(), Path::new("tracks.h5"))?);
    }

    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/demo/interop");
    fs::create_dir_all(&directory)?;
    env::set_current_dir(&directory)?;
    ring::write_declarations(&directory)?;
    println!("wrote tracker.h, tracker.f90 and tracker.py in {}", directory.display());

    let hdf5 = hdf5_options()?;
    let (c, fortran) = (format!("{SOURCES}/rank.c"), format!("{SOURCES}/rank.f90"));
    run(tool("MPICC", "mpicc").args([&c, "-I.", "-o", "c-rank"]).args(&hdf5).arg("-lhdf5"))?;
    let mut compiler = tool("MPIFC", "mpifort");
    compiler.args(["tracker.f90", &fortran, "-o", "fortran-rank"]).args(&hdf5);
    run(compiler.args(["-lhdf5_fortran", "-lhdf5"]))?;

    let mut job = tool("MPIEXEC", "mpiexec");
    job.env("PMIX_MCA_pmdl", "^ompi"); // Or Debian 13's launcher crashes on several programs.
    job.args(["-n", "1"]).arg(env::current_exe()?).arg("rank");
    job.args([":", "-n", "1", "./c-rank", "tracks.h5"]);
    job.args([":", "-n", "1", "./fortran-rank", "tracks.h5"]);
    let python = env::var_os("H5MPI_PYTHON").unwrap_or_else(|| "python3".into());
    if ring::can_join(&python) {
        job.args([":", "-n", "1"]).arg(python).args([&format!("{SOURCES}/rank.py"), "tracks.h5"]);
    } else {
        println!("Python stays out: {} has no mpi4py built for this MPI", python.display());
    }
    run(job.env("PYTHONPATH", &directory))
}

/// The program, perhaps with options, that `./dev` has put in a variable.
fn tool(variable: &str, default: &str) -> Command {
    let line = env::var(variable).unwrap_or_else(|_| default.into());
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or(default));
    command.args(words);
    command
}

fn hdf5_options() -> Result<Vec<String>> {
    let Ok(root) = env::var("HDF5_DIR") else {
        let found =
            Command::new("pkg-config").args(["--cflags", "--libs-only-L", "hdf5"]).output()?;
        return Ok(String::from_utf8(found.stdout)?.split_whitespace().map(String::from).collect());
    };
    Ok(vec![format!("-I{root}/include"), format!("-L{root}/lib"), format!("-Wl,-rpath,{root}/lib")])
}

fn run(command: &mut Command) -> Result {
    let name = command.get_program().display().to_string();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{name} failed: {status}").into()),
        Err(error) => Err(format!("cannot run {name}: {error}").into()),
    }
}
