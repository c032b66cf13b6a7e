//! The MPI launcher and its settings. A variable that is already set is left alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

/// Traffic stays on this machine, and no time goes into probing networks and devices.
const ONE_MACHINE: &[(&str, &str)] = &[
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_MCA_osc", "^ucx,pt2pt"),
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    ("UCX_TLS", "self,sm"),
    ("HWLOC_PLUGINS_PATH", ""),
    ("HWLOC_COMPONENTS", "-gl,-opencl,-pci"),
];

/// Many jobs share few cores.
const CROWDED: &[(&str, &str)] = &[
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
];

/// Whether the MPI that is linked in is MPICH or derives from it.
pub fn is_mpich() -> bool {
    mpi::environment::library_version().is_ok_and(|version| version.contains("MPICH"))
}

/// The launcher that `MPIEXEC` names, with any options that follow the name; else `mpiexec`.
fn command() -> Command {
    let line = env::var("MPIEXEC").unwrap_or_else(|_| "mpiexec".into());
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().expect("MPIEXEC names a program"));
    command.args(words).envs(unset(ONE_MACHINE));
    command
}

/// The launcher for a job that has a core for each rank.
pub(crate) fn pinned() -> Command {
    let mut command = command();
    // Open MPI binds two ranks to cores by itself.
    command.envs(unset(&[("HYDRA_BINDING", "core")]));
    // glibc raises these up to here as a program runs. Starting there keeps a baseline from paying
    // for fresh pages on every call, as HDF5's conversion buffer otherwise can.
    let settled = [("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "67108864")];
    command.envs(unset(&settled));
    command
}

/// The launcher for a job that runs beside others, with its session files in `directory`.
pub(crate) fn crowded(directory: &Path, preloads: &[PathBuf]) -> Command {
    let mut command = command();
    command.envs(unset(CROWDED)).env("TMPDIR", directory);
    let mut preloads = preloads.to_vec();
    preloads.extend(is_mpich().then(yield_library));
    if !preloads.is_empty() {
        preloads.extend(env::var_os("LD_PRELOAD").map(PathBuf::from));
        command.env("LD_PRELOAD", env::join_paths(preloads).expect("paths without colons"));
    }
    command
}

fn unset(settings: &[(&'static str, &'static str)]) -> Vec<(&'static str, &'static str)> {
    settings.iter().copied().filter(|(name, _)| env::var_os(name).is_none()).collect()
}

/// Builds `yield.c` beside the test program.
fn yield_library() -> PathBuf {
    static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let library = env::current_exe().expect("the test program").with_file_name("yield.so");
        let draft = library.with_extension(std::process::id().to_string());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/yield.c");
        crate::run(Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&draft));
        fs::rename(draft, &library).expect("a writable target directory");
        library
    };
    LIBRARY.get_or_init(build).clone()
}
