//! A file's round trip under any feature set that has HDF5, with or without MPI.
#![cfg(feature = "hdf5")]

use h5mpi::{File, H5MpiType};

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Reading {
    valid: bool,
    value: f64,
}

#[test]
fn a_table_is_stored_packed_and_read_back() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("readings.h5");
    let readings = [Reading { valid: true, value: 0.5 }, Reading { valid: false, value: -2.0 }];

    let file = File::create(&path)?;
    file.write("readings", &readings[..])?;
    file.close()?;

    let stored = h5mpi::hdf5::File::open(&path)?.dataset("readings")?.dtype()?.size();
    assert_eq!(stored, 9);
    assert_eq!(File::open(&path)?.read::<Reading>("readings")?, readings);
    Ok(())
}
