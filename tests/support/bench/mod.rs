//! The benchmark harness. A program in `benches/` hands its cases to [`main`].
//!
//! A ratio is the baseline's time over h5mpi's: the median of paired, interleaved repetitions on
//! two ranks, each taking the time of the slower rank.

mod report;
mod targets;
mod timer;

use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, process};

use clap::Parser;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use tempfile::TempDir;

use crate::{launcher, rank};
pub use timer::Timer;

/// Times h5mpi beside its baselines.
#[derive(Parser)]
#[command(bin_name = "./dev bench")]
struct Options {
    /// The cases to run [default: all]
    cases: Vec<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Only these record shapes
    #[arg(long, value_delimiter = ',')]
    shape: Vec<String>,
    /// Only these sizes
    #[arg(long, value_delimiter = ',')]
    size: Vec<usize>,
    /// Only these baselines
    #[arg(long, value_delimiter = ',')]
    baseline: Vec<String>,
    /// Take few repetitions, for a rough figure
    #[arg(long)]
    quick: bool,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
    /// The directory that the ranks share; its presence marks a rank
    #[arg(long, hide = true)]
    ranks_in: Option<PathBuf>,
}

fn passes<T: PartialEq<U>, U: ?Sized>(filter: &[T], value: &U) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted == value)
}

/// A case's name, and the function that times its rows.
pub type Case = (&'static str, fn(&Bench));

/// Launches this program on two ranks, which run the cases that the command line selects.
pub fn main(cases: &[Case]) {
    let options = Options::parse();
    let cases: Vec<_> = cases.iter().filter(|(name, _)| passes(&options.cases, *name)).collect();
    if cases.is_empty() || !options.bench {
        return;
    }
    let Some(directory) = &options.ranks_in else { process::exit(launch()) };
    rank::with_world(|world| {
        assert_eq!(world.size(), 2, "MPIEXEC must name the launcher of the MPI that is linked in");
        if world.rank() == 0 && !options.json {
            report::print_heading();
        }
        for (case, run) in cases {
            run(&Bench { case, world, directory, options: &options });
        }
    });
}

fn launch() -> i32 {
    let program = env::current_exe().expect("this program");
    // The system's temporary directory is often in memory, which is not where results go.
    let parent = env::var_os("H5MPI_BENCH_DIR").map_or(program.with_file_name(""), PathBuf::from);
    let directory = TempDir::with_prefix_in("bench-", parent).expect("a directory for the files");
    let mut command = launcher::pinned();
    command.args(["-n", "2"]).arg(program).arg("--ranks-in").arg(directory.path());
    let status = command.args(env::args_os().skip(1)).status().expect("an MPI launcher");
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// What a case works with, on each rank.
pub struct Bench<'a> {
    case: &'a str,
    world: &'a SimpleCommunicator,
    directory: &'a Path,
    options: &'a Options,
}

impl<'a> Bench<'a> {
    /// The two ranks.
    pub fn world(&self) -> &'a SimpleCommunicator {
        self.world
    }

    /// A path that is the same on both ranks, in a directory that is removed at the end.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Removes a file, if it exists, so that the next write makes a new one. Collective.
    pub fn remove(&self, path: impl AsRef<Path>) {
        self.world.barrier();
        if self.world.rank() == 0
            && let Err(error) = fs::remove_file(path)
        {
            assert_eq!(error.kind(), io::ErrorKind::NotFound, "{error}");
        }
        self.world.barrier();
    }

    /// Closes a baseline's file as durably as h5mpi closes its own.
    pub fn close_durably(&self, file: hdf5::File, path: &Path, is_parallel: bool) {
        let sync = |path: &Path| fs::File::open(path).unwrap().sync_all().unwrap();
        // Parallel HDF5 syncs when it flushes, and serial HDF5 never does.
        if is_parallel {
            file.flush().unwrap();
        }
        file.close().unwrap();
        if self.world.rank() == 0 {
            sync(path);
            sync(self.directory);
        }
    }

    /// The limit of a write: this rank's bytes, already packed, with no HDF5 and with write-back
    /// started early.
    pub fn write_raw(&self, path: &Path, start: usize, bytes: &[u8]) {
        const PIECE: usize = 2 << 20;
        let file = fs::File::options().write(true).create(true).truncate(false).open(path).unwrap();
        for (offset, piece) in (start..).step_by(PIECE).zip(bytes.chunks(PIECE)) {
            file.write_all_at(piece, offset as u64).unwrap();
            #[cfg(target_os = "linux")]
            // SAFETY: the call takes an open file and numbers.
            unsafe {
                let file = std::os::fd::AsRawFd::as_raw_fd(&file);
                libc::sync_file_range(file, offset as _, PIECE as _, libc::SYNC_FILE_RANGE_WRITE)
            };
        }
        file.sync_all().unwrap();
        if self.world.rank() == 0 {
            fs::File::open(self.directory).unwrap().sync_all().unwrap();
        }
    }

    /// The rows of one shape, less those that the command line leaves out.
    pub fn rows(&self, shape: &str, sizes: impl IntoIterator<Item = usize>) -> Vec<Row<'_>> {
        let wanted =
            |size: &usize| passes(&self.options.shape, shape) && passes(&self.options.size, size);
        let row = |size| Row { bench: self, shape: shape.into(), size };
        sizes.into_iter().filter(wanted).map(row).collect()
    }
}

/// One shape at one size.
pub struct Row<'a> {
    bench: &'a Bench<'a>,
    shape: String,
    size: usize,
}

impl Row<'_> {
    /// The size that this row is for.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Times h5mpi against the baseline called `name`, and prints the result. Collective.
    ///
    /// Each side is one repetition. It calls [`Timer::once`] or [`Timer::batch`] a single time, on
    /// both ranks; what it does before and after that, such as set-up and checks, is not timed.
    pub fn compare(
        &self,
        name: &str,
        mut baseline: impl FnMut(&mut Timer),
        mut h5mpi: impl FnMut(&mut Timer),
    ) {
        self.compare_sides(name, [&mut baseline, &mut h5mpi]);
    }

    fn compare_sides(&self, baseline: &str, sides: timer::Sides) {
        let Bench { case, world, options, .. } = *self.bench;
        if !passes(&options.baseline, baseline) {
            // A check that follows may still need the results of both sides.
            return timer::warm_up(world, sides);
        }
        let (budget, least_pairs) = if options.quick { (150, 3) } else { (1000, 7) };
        let times = timer::measure(world, sides, Duration::from_millis(budget), least_pairs);
        if world.rank() == 0 {
            let line = report::Line { case, baseline, shape: &self.shape, size: self.size, times };
            println!("{}", if options.json { line.json() } else { line.text() });
        }
    }
}
