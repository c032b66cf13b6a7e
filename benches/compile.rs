//! The debug build of many structs, with this derive and with the two that it replaces.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use h5mpi_suite::bench::{self, Bench, Timer};
use h5mpi_suite::run;
use mpi::traits::*;
use serde_json::Value;

const FIELDS: usize = 20;
const TYPES: [&str; 7] = ["f64", "u8", "[f64; 3]", "f32", "u16", "i64", "[i32; 2]"];

fn main() {
    bench::main(&[("compile", compile)]);
}

fn compile(bench: &Bench) {
    // Unused, a layout costs no code at all; so also time a crate that asks for every datatype.
    for (shape, used) in [("declared", false), ("used", true)] {
        for row in bench.rows(shape, [200]) {
            let build = |name: &str, derives| {
                let mut command = (bench.world().rank() == 0).then(|| {
                    let path = bench.path(&format!("{name}.rs"));
                    fs::write(&path, source(derives, row.size(), used)).unwrap();
                    rustc(&path)
                });
                move |timer: &mut Timer| drop(timer.once(|| command.as_mut().map(run)))
            };
            let theirs = build("theirs", "mpi::traits::Equivalence, hdf5::H5Type");
            row.compare("both-derives", theirs, build("ours", "h5mpi::H5MpiType"));
        }
    }
}

fn source(derives: &str, structs: usize, used: bool) -> String {
    let mut source = String::new();
    for index in 0..structs {
        let field =
            |field| format!("pub f{index}_{field}: {},", TYPES[(index + field) % TYPES.len()]);
        let fields = String::from_iter((0..FIELDS).map(field));
        source += &format!("#[derive({derives})] #[repr(C)] pub struct S{index} {{ {fields} }}\n");
        if used {
            source += &format!(
                "pub fn use_{index}() -> hdf5::types::TypeDescriptor {{
                    <S{index} as mpi::traits::Equivalence>::equivalent_datatype();
                    <S{index} as hdf5::H5Type>::type_descriptor()
                }}\n"
            );
        }
    }
    source
}

/// The compiler as `cargo build` would call it, on the libraries of this very benchmark.
fn rustc(source: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--profile=bench", "--package=h5mpi-suite", "--message-format=json"]);
    // With the development dependencies, features are as in the build that has just been made.
    cargo.arg("--bench=compile");
    let messages = run(cargo.current_dir(env!("CARGO_MANIFEST_DIR")));
    let messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let messages = Vec::from_iter(messages.filter(|line| line["reason"] == "compiler-artifact"));

    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.args(["--edition=2021", "--crate-type=lib", "-Cdebuginfo=2", "-Cembed-bitcode=no"]);
    rustc.arg(source).arg("--out-dir").arg(source.with_file_name(""));
    for (name, target) in [("h5mpi", "h5mpi"), ("mpi", "mpi"), ("hdf5", "hdf5_metno")] {
        let built = messages.iter().find(|message| message["target"]["name"] == target).unwrap();
        let library = PathBuf::from(built["filenames"][0].as_str().unwrap());
        rustc.arg(format!("--extern={name}={}", library.display()));
        rustc.arg(format!("-Ldependency={}", library.with_file_name("").display()));
    }
    rustc
}
