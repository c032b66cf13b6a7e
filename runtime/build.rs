//! Explains an HDF5 that cannot serve the `parallel` feature. Nothing upstream checks that HDF5
//! and the `mpi` crate use the same MPI, and a program that links two of them crashes.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for version in ["1_12", "1_14", "2_0"] {
        println!("cargo::rustc-check-cfg=cfg(hdf5_{version})");
        if std::env::var_os(format!("DEP_HDF5_VERSION_{version}_0")).is_some() {
            println!("cargo::rustc-cfg=hdf5_{version}");
        }
    }
    #[cfg(feature = "parallel")]
    if let Some(fault) = parallel::fault() {
        println!("cargo::error={fault}");
    }
}

#[cfg(feature = "parallel")]
mod parallel {
    use std::env;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    pub(crate) fn fault() -> Option<String> {
        if cfg!(feature = "hdf5-static") {
            return Some(
                "`hdf5-static` builds a serial HDF5, which the default feature `parallel` cannot \
                 use: set `default-features = false`"
                    .into(),
            );
        }
        let include = env::var("DEP_HDF5_INCLUDE").ok()?;
        if env::var_os("DEP_HDF5_HAVE_PARALLEL").is_none() {
            return Some(format!(
                "the HDF5 in {include} is a serial build: set HDF5_DIR to a parallel one (on \
                 Debian, /usr/lib/{}-linux-gnu/hdf5/openmpi from libhdf5-openmpi-dev), or use \
                 `default-features = false, features = [\"mpi\", \"hdf5\"]`",
                env::consts::ARCH
            ));
        }
        let (theirs, ours) = (mpi_of_hdf5()?, mpi_of_bindings()?);
        let file = ours.file_name()?.to_str().filter(|name| name.contains(".so."))?;
        (!file.starts_with(&theirs)).then(|| {
            format!(
                "the HDF5 in {include} is linked to {theirs}, but the MPI in use is {}: set \
                 HDF5_DIR to an HDF5 built with this MPI, or set MPICC to the mpicc that built \
                 this HDF5 and run `cargo clean`",
                ours.display()
            )
        })
    }

    /// The MPI library that HDF5 asks the loader for, such as `libmpi.so.40`.
    fn mpi_of_hdf5() -> Option<String> {
        let directories = match env::var_os("HDF5_DIR") {
            Some(root) => vec![Path::new(&root).join("lib")],
            None => pkg_config::Config::new().cargo_metadata(false).probe("hdf5").ok()?.link_paths,
        };
        let listing = Command::new("ldd").arg(find(&directories, "hdf5")?).output().ok()?.stdout;
        let listing = String::from_utf8_lossy(&listing);
        let is_mpi =
            |word: &&str| word.starts_with("libmpi.so.") || word.starts_with("libmpich.so.");
        listing.split_whitespace().find(is_mpi).map(String::from)
    }

    /// The MPI library that the `mpi` crate links, such as `/usr/lib/libmpi.so.40.30.4`.
    fn mpi_of_bindings() -> Option<PathBuf> {
        let mpi = build_probe_mpi::probe().ok()?;
        let name = mpi.libs.iter().find(|name| matches!(name.as_str(), "mpi" | "mpich"))?;
        find(&mpi.lib_paths, name)
    }

    fn find(directories: &[PathBuf], library: &str) -> Option<PathBuf> {
        directories.iter().find_map(|dir| dir.join(format!("lib{library}.so")).canonicalize().ok())
    }
}
