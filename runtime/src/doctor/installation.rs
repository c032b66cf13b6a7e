//! Which libraries are in use, and whether they and the launcher belong together.

use std::env;
use std::ffi::{CStr, CString};
use std::ptr::NonNull;

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use super::context::Context;
use crate::comm::communicator::Comm;
use crate::comm::shared::same_node;
use crate::error::{Result, ensure, error};

/// Where launchers tell a process the size of its job. Slurm is last, as the others run within it.
const JOB_SIZES: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's launcher"),
    ("PMI_SIZE", "a PMI launcher, such as MPICH's,"),
    ("SLURM_STEP_NUM_TASKS", "srun"),
];

/// The head of the report. Collective.
pub(super) fn summary(comm: &Comm) -> Result<String> {
    let is_first = same_node(comm)?.rank() == 0;
    let (ranks, nodes) = (comm.size(), comm.share(is_first.into())?.total);
    let from = |symbol| match library_with(symbol, None) {
        Some(library) => format!(", from {}", library.to_string_lossy()),
        None => String::new(),
    };
    Ok(format!(
        "h5mpi  {}\nMPI    {}{}\nHDF5   {}{}\nranks  {ranks}, on {nodes} node{}\n",
        env!("CARGO_PKG_VERSION"),
        mpi_version(),
        from(MPI_SYMBOL),
        hdf5_version(),
        from(HDF5_SYMBOL),
        if nodes == 1 { "" } else { "s" },
    ))
}

pub(super) fn same_versions(context: &Context) -> Result<()> {
    let versions = format!("{}\nHDF5 {}", mpi_version(), hdf5_version());
    context.comm.agree("the versions", &versions, Ok(()))
}

/// Under the launcher of another MPI, each process starts a job of its own. So this fails only where
/// there is nobody to agree with.
pub(super) fn own_launcher() -> Result<()> {
    let told = JOB_SIZES.iter().find_map(|&(variable, launcher)| {
        Some((variable, launcher, env::var(variable).ok()?.parse::<usize>().ok()?))
    });
    // A shell from `srun --pty` passes its own step's size on to all that it starts.
    let told = told.filter(|told| told.1 != "srun" || env::var_os("SLURM_PTY_PORT").is_none());
    let Some((variable, launcher, size)) = told else { return Ok(()) };
    ensure!(
        size <= 1 || SimpleCommunicator::world().size() > 1,
        Mpi,
        "{launcher} started {size} processes ({variable}={size}), but each is alone in \
         MPI_COMM_WORLD: use the launcher that belongs to this program's MPI, {}",
        mpi_version()
    );
    Ok(())
}

/// What to say before MPI starts, which MPICH 5 does not survive under Open MPI's launcher. It is no
/// error yet, since an MPICH that was built for PMIx does.
#[cfg(feature = "cli")]
pub(crate) fn launcher_warning() -> Option<String> {
    let ((variable, launcher), version) = (JOB_SIZES[0], mpi_version());
    (env::var_os(variable).is_some() && version.contains("MPICH")).then(|| {
        format!("{launcher} started a program of {version}: if it fails, use that MPI's launcher")
    })
}

/// Tools that wrap MPI leave this name alone.
const MPI_SYMBOL: &CStr = c"PMPI_Comm_rank";
const HDF5_SYMBOL: &CStr = c"H5open";

/// The loader binds HDF5's calls to the program's MPI, whatever HDF5 was compiled for. But HDF5
/// still brings its own along, and a search that starts from HDF5 finds that one. A library that
/// is linked statically leaves nothing to compare.
pub(super) fn one_mpi() -> Result<()> {
    let Some(hdf5) = library_with(HDF5_SYMBOL, None) else { return Ok(()) };
    match (library_with(MPI_SYMBOL, None), library_with(MPI_SYMBOL, Some(&hdf5))) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(error!(
            Hdf5,
            "{hdf5:?} is linked to another MPI: expected {ours:?}, got {theirs:?}\nload an HDF5 \
             that was built with this MPI, and look at LD_LIBRARY_PATH"
        )),
        _ => Ok(()),
    }
}

fn mpi_version() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split([',', '\n', '\0']).next().unwrap_or_default();
    Vec::from_iter(first.split_whitespace().filter(|&word| word != "Version:")).join(" ")
}

fn hdf5_version() -> String {
    let (major, minor, release) = hdf5::library_version();
    format!("{major}.{minor}.{release}")
}

/// The path of the shared library that defines `symbol`. The search starts from the loaded library
/// `start`, or else from the program.
fn library_with(symbol: &CStr, start: Option<&CStr>) -> Option<CString> {
    // SAFETY: the names end in a NUL. The handle is checked and closed once, and `RTLD_NOLOAD` loads
    // nothing, so the library stays. `dladdr` accepts any address, and on success gives a C string.
    unsafe {
        let start = start.map_or(std::ptr::null(), CStr::as_ptr);
        let handle = NonNull::new(libc::dlopen(start, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        let address = libc::dlsym(handle.as_ptr(), symbol.as_ptr());
        libc::dlclose(handle.as_ptr());
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).into())
    }
}
