//! Makes every Rust sample in the README and in docs/ a doctest of this package, and tells
//! the tests whether Debian's other MPI is installed, and whether mpi4py uses this one.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    for (variable, name) in [("H5MPI_OTHER_MPI", "other_mpi"), ("H5MPI_MPI4PY", "mpi4py")] {
        println!("cargo::rerun-if-env-changed={variable}");
        println!("cargo::rustc-check-cfg=cfg({name})");
        if env::var_os(variable).is_some_and(|value| !value.is_empty()) {
            println!("cargo::rustc-cfg={name}");
        }
    }
    let mut modules = String::new();
    for entry in fs::read_dir(".")?.chain(fs::read_dir("docs")?) {
        let page = entry?.path();
        if page.extension().is_some_and(|extension| extension == "md") {
            let name = page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {page:?})");
            modules += &format!("#[doc = include_str!({path})]\nmod page_{name} {{}}\n");
        }
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("manual.rs"), modules)
}
