//! Checks of the MPI and the HDF5 in use, by value.

mod context;
mod datasets;
mod directory;
mod installation;
mod messages;
mod mpi_io;
mod windows;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator};

use self::context::Context;
use self::datasets::{
    EMPTY, EXTENDED,
    Layout::{Chunked, Contiguous},
    UNEVEN, tables, write_columns,
};
use self::directory::Directory;
#[cfg(feature = "cli")]
pub(crate) use self::installation::launcher_warning;
use self::windows::Memory;
use crate::comm::communicator::Comm;
use crate::comm::runtime::{Owned, call, ready};
use crate::error::{Error, Result, ensure};

/// What a check cannot run without.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Mpi,
    Peers,
    Hdf5,
    Zlib,
}

/// Collective. It may return early only with an error that all ranks have, or at its last step.
type Check = fn(&Context) -> Result<()>;

const CHECKS: &[(&str, Need, Check)] = {
    use Need::{Hdf5, Mpi, Peers, Zlib};
    &[
        ("same versions on all ranks", Mpi, installation::same_versions),
        ("HDF5 linked to this MPI", Mpi, |_| installation::one_mpi()),
        ("struct extents", Mpi, messages::extents),
        ("struct messages", Mpi, messages::structs),
        ("element counts", Mpi, messages::counts),
        ("subarrays", Mpi, messages::subarrays),
        ("sums", Mpi, messages::sums),
        ("put and get", Mpi, windows::put_and_get),
        ("accumulate", Mpi, |context| windows::accumulate(context, Memory::Allocated)),
        ("accumulate, dynamic window", Peers, |context| {
            windows::accumulate(context, Memory::Attached)
        }),
        ("fetch and add", Mpi, windows::fetch_and_add),
        ("shared window", Mpi, windows::shared),
        ("MPI-IO independent write", Mpi, mpi_io::independent_write),
        ("MPI-IO collective write", Mpi, mpi_io::collective_write),
        ("MPI-IO interleaved write", Mpi, mpi_io::interleaved_write),
        ("MPI-IO collective read", Mpi, mpi_io::collective_read),
        ("MPI-IO element counts", Mpi, mpi_io::counts),
        ("HDF5 contiguous, uneven ranks", Hdf5, |context| tables(context, Contiguous, UNEVEN)),
        ("HDF5 contiguous, empty ranks", Hdf5, |context| tables(context, Contiguous, EMPTY)),
        ("HDF5 contiguous, interleaved", Hdf5, |context| write_columns(context, Contiguous)),
        ("HDF5 chunked, interleaved", Hdf5, |context| write_columns(context, Chunked)),
        ("HDF5 unlimited, uneven ranks", Hdf5, |context| tables(context, Chunked, UNEVEN)),
        ("HDF5 unlimited, empty ranks", Hdf5, |context| tables(context, Chunked, EMPTY)),
        ("HDF5 unlimited, extended", Hdf5, |context| tables(context, Chunked, EXTENDED)),
        ("HDF5 collective read", Hdf5, datasets::read_columns),
        ("HDF5 compressed", Zlib, datasets::compressed),
    ]
};

/// Checks that the MPI and the HDF5 in use move the right values, as `h5mpi doctor` does.
///
/// Collective. Rank 0 writes the versions and a line for each check to `report` as it goes, with
/// the call, the expected value and the real one for each that fails. The files are in a new
/// directory within `directory`, which is removed afterwards.
///
/// ```no_run
/// let universe = h5mpi::mpi::initialize().unwrap();
/// h5mpi::doctor(&universe.world(), "/scratch/run", std::io::stdout())?;
/// # Ok::<(), h5mpi::Error>(())
/// ```
///
/// # Errors
///
/// The same on all ranks. If checks fail, the rest still run, and the error names those that failed
/// and has the kind [`Value`](crate::ErrorKind::Value). None runs if the launcher belongs to
/// another MPI, or if some rank cannot write to `directory`.
pub fn doctor(
    comm: &impl Communicator,
    directory: impl AsRef<Path>,
    mut report: impl Write,
) -> Result<()> {
    run_checks(Comm::duplicate(comm)?, &comm.duplicate(), directory.as_ref(), &mut report)
}

fn run_checks(
    comm: Comm,
    ranks: &SimpleCommunicator,
    parent: &Path,
    report: &mut dyn Write,
) -> Result<()> {
    installation::own_launcher()?;
    let _handlers = comm.all_ok(ReturnedErrors::new())?;
    // The ranks wait for each piece, so that none can crash before the name of its check is out.
    let mut say = |text: &dyn Display| {
        comm.all_ok(if comm.rank() == 0 { write_now(report, text) } else { Ok(()) })
    };
    say(&installation::summary(&comm)?)?;
    let mut directory = Directory::create(&comm, parent)?;
    say(&format_args!("files  {}\n\n", directory.path.display()))?;

    let has_hdf5 = comm.all_ok(installation::one_mpi()).is_ok();
    let has_zlib = comm.all(hdf5::filters::deflate_available())?;
    let (mut passed, mut failed) = (0, Vec::new());
    for (number, &(name, need, check)) in CHECKS.iter().enumerate() {
        say(&format_args!("{:.<34} ", format!("{name} ")))?;
        let context = Context { comm: &comm, ranks, path: directory.path.join(number.to_string()) };
        let verdict = match need {
            Need::Peers if comm.size() == 1 => "skipped: it needs two ranks".into(),
            Need::Hdf5 | Need::Zlib if !has_hdf5 => "skipped: HDF5 would crash".into(),
            Need::Zlib if !has_zlib => "skipped: this HDF5 was built without zlib".into(),
            // HDF5 reads chunks back as it writes, and hangs if one rank meets a damaged chunk.
            Need::Zlib if failed.iter().any(|&(_, need)| need == Need::Hdf5) => {
                "skipped: HDF5 would hang after the failures above".into()
            }
            _ => match context.comm.all_ok(check(&context)) {
                Ok(()) => {
                    passed += 1;
                    "ok".into()
                }
                Err(error) => {
                    failed.push((name, need));
                    format!("FAILED\n{error}").replace('\n', "\n    ")
                }
            },
        };
        say(&format_args!("{verdict}\n"))?;
    }
    let skipped = CHECKS.len() - passed - failed.len();
    say(&format_args!("\n{passed} passed, {} failed, {skipped} skipped\n", failed.len()))?;
    let removed = comm.all_ok(directory.remove());
    let names = Vec::from_iter(failed.into_iter().map(|(name, _)| name));
    ensure!(names.is_empty(), Value, "these checks failed: {}", names.join("; "));
    removed
}

fn write_now(report: &mut dyn Write, text: &dyn Display) -> Result<()> {
    match report.write_all(text.to_string().as_bytes()).and_then(|()| report.flush()) {
        // The verdict still matters when nobody reads the lines.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| Error::from(error).within("cannot write the report")),
    }
}

/// While this lives, a failed call on a datatype returns rather than ends the job. MPI 3 sends such
/// errors to the handler of `MPI_COMM_WORLD`, and MPI 4 to that of `MPI_COMM_SELF`.
struct ReturnedErrors([Handler; 2]);

type Handler = Owned<ffi::MPI_Errhandler>;

impl ReturnedErrors {
    fn new() -> Result<Self> {
        replace_handlers([None, None]).map(Self)
    }
}

impl Drop for ReturnedErrors {
    fn drop(&mut self) {
        let _ = replace_handlers(self.0.each_ref().map(Some));
    }
}

/// Gives `MPI_COMM_WORLD` and `MPI_COMM_SELF` these error handlers, or else `MPI_ERRORS_RETURN`, and
/// gives those that they had.
fn replace_handlers([world, alone]: [Option<&Handler>; 2]) -> Result<[Handler; 2]> {
    ready()?;
    // SAFETY: MPI is running, the handles are live, and it gives out a handler that is ours to free.
    let replace = |comm: SimpleCommunicator, new: Option<&Handler>| unsafe {
        let (comm, mut old) = (comm.as_raw(), ffi::RSMPI_ERRORS_RETURN);
        call!(MPI_Comm_get_errhandler(comm, &mut old))?;
        let old = Owned::new(old, ffi::MPI_Errhandler_free);
        let new = new.map_or(ffi::RSMPI_ERRORS_RETURN, Owned::raw);
        call!(MPI_Comm_set_errhandler(comm, new)).map(|()| old)
    };
    Ok([
        replace(SimpleCommunicator::world(), world)?,
        replace(SimpleCommunicator::self_comm(), alone)?,
    ])
}
