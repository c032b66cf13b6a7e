//! The file of `writer.c`.

use std::process::Command;

use h5mpi::{ErrorKind, File, FixedStr, FixedVec, H5MpiType};
use h5mpi_suite::{assert_error, compile, run, scratch};
use num_complex::Complex64;

use crate::column;

fn written_by_c() -> File {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/foreign/writer.c");
    run(Command::new(compile("writer", &[&source])).current_dir(scratch()));
    File::open(scratch().join("c.h5")).unwrap()
}

#[test]
fn the_types_of_c_and_fortran_are_read() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Atom {
        name: FixedStr<6>,
        pos: [[f64; 3]; 2],
        alive: bool,
        id: i32,
    }
    #[derive(H5MpiType, Debug, PartialEq)]
    #[repr(u8)]
    enum Place {
        First,
        Last,
    }
    let file = written_by_c();
    let atom = |name: &str, id: i32| Atom {
        name: name.parse().unwrap(),
        pos: [[0, 1, 2], [3, 4, 5]].map(|row| row.map(|n| f64::from(n - 10 * id))),
        alive: id != 0,
        id,
    };
    assert_eq!(file.read::<Atom>("atoms").unwrap(), [atom("Fe", 0), atom("carbon", -1)]);
    assert_eq!(column::<FixedStr<6>>(&file, "fortran").unwrap(), [" a b", "", "carbon"]);
    assert_eq!(column::<u32>(&file, "bitfield").unwrap(), [0x8001, 1]);
    assert_error!(column::<bool>(&file, "bitfield"), "row 0", 0x8001);
    assert_eq!(column::<Place>(&file, "wide enum").unwrap(), [Place::Last, Place::First]);
    assert_eq!(column::<u64>(&file, "wide enum").unwrap(), [u64::MAX - 1, 1]);
    assert_eq!(column::<i16>(&file, "12 bits").unwrap(), [5, -1]);
    assert_eq!(column::<f64>(&file, "24 bits").unwrap(), [65536.0, -2.0]);
    assert_error!(column::<u32>(&file, "24 bits"), "`x`", "row 1", -2);
    assert_eq!(column::<f32>(&file, "bfloat16").unwrap(), [1.5, f32::NEG_INFINITY]);
    assert_eq!(column::<f32>(&file, "quadruple").unwrap(), [-1.5]);
    if hdf5::library_version() >= (2, 0, 0) {
        let file = File::open(scratch().join("rare.h5")).unwrap();
        assert_eq!(column::<Complex64>(&file, "complex").unwrap(), [Complex64::new(1.5, -2.0)]);
    }
}

#[test]
fn the_one_bit_flag_of_pytables_is_a_bool() {
    #[derive(H5MpiType)]
    struct Flag {
        x: bool,
    }
    let file = written_by_c();
    assert_eq!(column::<bool>(&file, "pytables flag").unwrap(), [false, true]);
    assert_eq!(column::<i32>(&file, "pytables flag").unwrap(), [0, 1]);
    file.close().unwrap();
    let file = File::open_rw(scratch().join("c.h5")).unwrap();
    file.update("pytables flag", 0, [Flag { x: true }, Flag { x: false }]).unwrap();
    assert_eq!(column::<u8>(&file, "pytables flag").unwrap(), [1, 0]);

    let rare = File::open(scratch().join("rare.h5")).unwrap();
    assert_error!(column::<bool>(&rare, "spoilt flag"), "row 1", "2 is not a bool");
}

#[test]
fn sequences_nest() {
    #[derive(H5MpiType, Clone, Copy, Debug, PartialEq, Default)]
    struct Step {
        volume: FixedStr<4>,
        cells: FixedVec<u32, 2>,
    }
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Track<const N: usize> {
        id: u8,
        steps: FixedVec<Step, N>,
        weight: f32,
    }
    let file = written_by_c();
    let core = Step { volume: "core".parse().unwrap(), cells: FixedVec::new(&[1, 256]).unwrap() };
    let expected = [
        Track::<2> { id: 1, steps: FixedVec::new(&[core, Step::default()]).unwrap(), weight: 0.5 },
        Track { id: 2, steps: FixedVec::default(), weight: 1.5 },
    ];
    assert_eq!(file.read::<Track<2>>("tracks").unwrap(), expected);
    assert_error!(file.read::<Track<1>>("tracks"), "`steps`", "row 0", "FixedVec<_, 2>");
}

#[test]
fn what_cannot_be_read_is_named_and_does_not_stop_the_rest() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Plain {
        id: i32,
        name: FixedStr<5>,
        blob: [u8; 5],
    }
    #[derive(H5MpiType)]
    struct Whole {
        owner: u64,
        when: i64,
    }
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Length {
        #[h5mpi(rename = "\u{fffd}m")]
        microns: u8,
    }
    #[derive(H5MpiType)]
    struct Ambiguous {
        #[h5mpi(rename = "caf\u{fffd}")]
        cafe: u8,
    }
    let file = written_by_c();
    assert_eq!(
        file.read::<Plain>("mixed").unwrap(),
        [Plain { id: 7, name: "seven".parse().unwrap(), blob: *b"blob\0" }]
    );
    assert_error!(file.read::<Whole>("mixed"), "reference", "time class", "leave it out");
    assert_eq!(file.read::<Length>("latin-1").unwrap(), [Length { microns: 1 }]);
    assert_error!(file.read::<Ambiguous>("latin-1"), "several members of that name");
    assert_error!(column::<i64>(&file, "128 bits"), "`x`", "integer of 128 bits");

    let file = File::open(scratch().join("rare.h5")).unwrap();
    assert_eq!(assert_error!(column::<u8>(&file, "at the limit")).kind(), ErrorKind::Schema);
    let error = assert_error!(column::<u8>(&file, "past the limit"), "nested more than 64");
    assert_eq!(error.kind(), ErrorKind::Limit);
}
