//! A wrong directory, launcher or HDF5. The last two need Debian's other MPI to be installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use h5mpi::mpi::traits::*;
use h5mpi_suite::*;

use crate::{COMMAND, assert_cleaned_up, checks, directory};

/// A file of the MPI that the tests are not linked to, with `{}` for its name.
fn of_the_other_mpi(pattern: &str) -> PathBuf {
    pattern.replace("{}", if is_mpich() { "openmpi" } else { "mpich" }).into()
}

#[test]
fn a_bad_directory_is_an_error_on_every_rank() {
    in_parent(|| {
        fs::write(scratch().join("file"), "").unwrap();
        for name in ["a:b", "private", &"long".repeat(60)] {
            fs::create_dir(scratch().join(name)).unwrap();
        }
    });
    on_ranks([2], |world| {
        let doctor = |directory: &Path| h5mpi::doctor(world, directory, std::io::sink());
        assert_error!(doctor(&scratch().join("missing")), "cannot write to", "missing", "No such");
        assert_error!(doctor(&scratch().join("file")), "cannot write to", "Not a directory");
        // Not even root can write there.
        assert_error!(doctor(Path::new("/proc")), "cannot write to /proc");
        assert_error!(doctor(&scratch().join("a:b")), "a:b", "colon");
        assert_error!(doctor(&scratch().join("long".repeat(60))), "too long");
        let own = if world.rank() == 0 { directory() } else { scratch().join("private") };
        assert_error!(doctor(&own), "on rank 1", "private", "a directory that all ranks share");
    });
    assert_cleaned_up();
}

#[test]
fn the_command_reports_a_missing_directory_once() {
    let outcome = Job::of(3, COMMAND, &[&"doctor", &scratch().join("missing")]).launch();
    outcome.failed().inspect(|output| assert_eq!(output.matches("cannot write to").count(), 1));
}

#[test]
#[cfg_attr(not(other_mpi), ignore = "needs a Debian stack, and the other one installed")]
fn the_launcher_of_another_mpi_is_noticed() {
    let launcher = of_the_other_mpi("/usr/bin/mpiexec.{}");
    let mut command = Command::new("sh");
    command.args(["-c", r#"! "$@" 2>&1"#, "sh"]).arg(launcher);
    command.args(["-n", "2", COMMAND, "doctor"]).arg(directory()).env("TMPDIR", scratch());
    command.envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self"),
        ("UCX_TLS", "self,sm"),
    ]);
    let output = run(&mut command);
    // MPICH 5 ends the process as it starts, so only the warning before that can show.
    let has_started = !output.contains("Fatal error in internal_Init");
    assert_eq!(output.contains("started 2 processes"), has_started, "{output}");
    assert_eq!(output.contains("launcher started a program of MPICH"), is_mpich(), "{output}");
    assert_cleaned_up();
}

#[test]
#[cfg_attr(not(other_mpi), ignore = "needs a Debian stack, and the other one installed")]
fn an_hdf5_of_another_mpi_is_noticed_before_it_crashes() {
    let library = format!("/usr/lib/{}-linux-gnu/libhdf5_{{}}.so", std::env::consts::ARCH);
    let library = of_the_other_mpi(&library);
    let preload = format!(r#"LD_PRELOAD="{} $LD_PRELOAD" exec "$@""#, library.display());
    Job::of(2, "sh", &[&"-c", &preload, &"sh", &COMMAND, &"doctor", &directory()])
        .launch()
        .failed()
        .printed("is linked to another MPI")
        .printed("libmpich.so")
        .printed("libmpi.so")
        .inspect(|output| {
            assert_eq!(checks(output, "FAILED"), ["HDF5 linked to this MPI"]);
            assert_eq!(checks(output, "skipped: HDF5 would crash").len(), 9);
        });
    assert_cleaned_up();
}
