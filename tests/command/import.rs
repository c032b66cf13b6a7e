//! `h5mpi import`.

use std::process::Command;

use h5mpi::File;
use h5mpi_suite::shapes::{Nested, Sample, Tagged};
use h5mpi_suite::{compile, python, python_path, run, scratch};

use crate::{quietly, shell, write_run};

#[test]
fn the_output_reads_like_handwritten_code() {
    write_run();
    let expected = r#"// The type of "step/particles".
#[derive(h5mpi::H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Particles {
    pub r#type: ParticlesType,
    #[h5mpi(rename = "Mass")]
    pub mass: f64,
    pub path: [ParticlesPath; 2],
    pub at: ParticlesPath,
    pub ok: bool,
}

#[derive(h5mpi::H5MpiType, Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ParticlesType {
    #[h5mpi(rename = "ION")]
    Ion = 0,
    #[h5mpi(rename = "free electron")]
    FreeElectron = 5,
}

#[derive(h5mpi::H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct ParticlesPath {
    pub x: f32,
    pub y: f32,
}
"#;
    assert_eq!(quietly("h5mpi import run.h5 step/particles"), expected);
    assert!(quietly("h5mpi import run.h5 /step@origin").contains("pub struct Origin {"));
    assert!(quietly("h5mpi import run.h5 point --name Spot").contains("pub struct Spot {"));
    assert!(quietly("h5mpi import run.h5 plain").ends_with("pub type Plain = i64;\n"));

    let notes = shell("h5mpi import run.h5 notes");
    for line in [
        "pub text: String,",
        "pub tags: Vec<i16>,",
        "// \"about\" is left out: it is an object or region reference.",
    ] {
        assert!(notes.stdout.contains(line), "no {line} in {}", notes.stdout);
    }
    let warning = "warning: member \"about\" is left out: it is an object or region reference\n";
    assert_eq!((notes.code, notes.stderr.as_str()), (0, warning));
}

#[test]
fn a_type_that_depends_on_the_values_comes_with_a_warning() {
    python(
        r"
        with h5py.File('odd.h5', 'w') as f:
            data = np.zeros(50000, [('state', h5py.enum_dtype({'Off': 0}, 'i2')), ('name', 'S4')])
            data[-1] = (9, b'caf\xe9')
            f['late'] = data
            f.create_dataset('links', (1,), [('inner', [('to', h5py.ref_dtype)])])
        ",
        &[],
    );
    for (object, field, warning) in [
        ("late", "pub state: i16,", "\"state\" is an enum that lacks a name"),
        ("late", "pub name: h5mpi::FixedVec<u8, 4>,", "\"name\" holds text that is not UTF-8"),
    ] {
        let output = shell(&format!("h5mpi import odd.h5 {object}"));
        assert!(output.code == 0 && output.stdout.contains(field), "{}", output.stdout);
        assert!(output.stderr.contains(warning), "{}", output.stderr);
    }
    let output = shell("h5mpi import odd.h5 links");
    assert_eq!((output.code, output.stdout.as_str()), (1, ""));
    assert!(output.stderr.contains("\"inner.to\" is an object or region"), "{}", output.stderr);
}

/// Runs the driver of `./dev corpus`, which also has rustfmt and rustc check the code.
#[test]
fn awkward_files_import_with_no_compile_failure_and_read_as_in_h5py() {
    let source = |name| format!("{}/tests/{name}", env!("CARGO_MANIFEST_DIR"));
    run(Command::new(compile("writer", &[&source("foreign/writer.c")])).current_dir(scratch()));
    run(Command::new(python_path()).arg(source("command/awkward.py")).current_dir(scratch()));
    let deep = shell("h5mpi import rare.h5 'at the limit'; rm rare.h5");
    assert!(deep.stderr.contains("nested more than 32 deep"), "{}", deep.stderr);
    let ours = File::create(scratch().join("ours.h5")).unwrap();
    ours.write("tagged", Tagged::samples(0..9)).unwrap();
    ours.write("nested", Nested::samples(0..9)).unwrap();
    ours.close().unwrap();

    let report =
        run(Command::new(python_path()).arg("-B").arg(source("command/corpus.py")).arg(scratch()));
    let others = report.lines().filter(|line| line.contains(".h5 ") && !line.starts_with("equal"));
    for line in others {
        let lacks = |name| !line.contains(&format!("'/{name}'"));
        // What h5py can read of the odd numbers depends on its version.
        let past_h5py = [
            "24 bits",
            "128 bits",
            "bfloat16",
            "quadruple",
            "latin-1",
            "mixed",
            "tracks",
            "pytables flag",
        ];
        let is_expected = line.contains("c.h5") && !past_h5py.into_iter().all(lacks);
        assert!(is_expected || !["vast", "only references"].into_iter().all(lacks), "{report}");
    }
    assert!(report.contains("equal     awkward.h5 '/member names'"), "{report}");
    assert!(report.contains("equal     awkward.h5 '/enum of one bit'"), "{report}");
}
