//! Makes every Rust sample in the README and in docs/ a doctest of this package, and tells
//! the tests whether Debian's other MPI is installed.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    println!("cargo::rerun-if-env-changed=H5MPI_OTHER_MPI");
    println!("cargo::rustc-check-cfg=cfg(other_mpi)");
    if env::var_os("H5MPI_OTHER_MPI").is_some_and(|name| !name.is_empty()) {
        println!("cargo::rustc-cfg=other_mpi");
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
