//! Files that hdf5plugin wrote, whole and damaged.

use std::fmt::Debug;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use h5mpi::{ErrorKind, File, FixedStr, H5MpiType};
use h5mpi_suite::*;
use proptest::prelude::*;

#[derive(H5MpiType, Debug, PartialEq)]
struct Record {
    id: u32,
    x: f64,
    kind: u8,
}

/// A dataset, and where its first chunk is.
struct Stored {
    array: String,
    filter: String,
    offset: u64,
    len: usize,
}

fn written_by_plugins() -> (PathBuf, Vec<Stored>) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compression/plugins.py");
    let lines = run(readers_command().arg(script));
    let parse = |line: &str| {
        let [array, filter, offset, len] = Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        let (offset, len) = (offset.parse().unwrap(), len.parse().unwrap());
        Stored { array: array.into(), filter: filter.into(), offset, len }
    };
    (scratch().join("plugins.h5"), lines.lines().map(parse).collect())
}

fn check<T: H5MpiType + PartialEq + Debug>(file: &File, Stored { array, filter, .. }: &Stored) {
    let plain: Vec<T> = file.read(&format!("{array}/plain")).unwrap();
    for name in [format!("{array}/{filter}"), format!("{array}/virtual-{filter}")] {
        assert!(file.read::<T>(&name).unwrap() == plain, "{name}");
    }
    let some = plain.len() / 3..plain.len() / 3 + 50;
    assert_eq!(
        file.read_rows::<T>(&format!("{array}/{filter}"), some.clone()).unwrap(),
        plain[some]
    );
}

#[test]
fn every_filter_is_read_with_no_plugin() {
    let (path, datasets) = written_by_plugins();
    assert_eq!(datasets.len(), 6 * 30);
    let file = File::open(&path).unwrap();
    for dataset in &datasets {
        match dataset.array.as_str() {
            "bytes" => check::<u8>(&file, dataset),
            "records" => check::<Record>(&file, dataset),
            _ => check::<f64>(&file, dataset),
        }
    }
    assert_eq!(file.read::<FixedStr<5>>("words").unwrap()[1].as_str(), "beta");
    let error = assert_error!(file.read::<u8>("short"), "chunk at [0]", "3 bytes, not 100");
    assert_eq!(error.kind(), ErrorKind::Format);

    // Chunks that were never written, and one that skipped its filter.
    let mut sparse = vec![-1_i16; 30];
    sparse[9] = 5;
    sparse.splice(16..24, 0..8);
    assert_eq!(file.read::<i16>("sparse").unwrap(), sparse);
    drop(file);

    let file = File::open_rw(&path).unwrap();
    file.update("sparse", 23, [70_i16, 71]).unwrap();
    file.append("small/shuffled-zstd", [0.5]).unwrap();
    assert_error!(file.update("small/lz4", 0, [0.5]), "filter 32004", "can only read");
    file.close().unwrap();
    readers(
        "
        import hdf5plugin
        file = h5py.File('plugins.h5')
        assert list(file['sparse'][20:]) == [4, 5, 6, 70, 71, -1, -1, -1, -1, -1]
        assert list(file['small/shuffled-zstd']) == [*file['small/plain'], 0.5]
        ",
        &[],
    );
}

/// Most changes are near the start and the end of a chunk, where the framing is.
#[test]
fn a_damaged_chunk_is_an_error_and_never_a_crash() {
    let (path, datasets) = written_by_plugins();
    let bytes = fs::File::options().read(true).write(true).open(&path).unwrap();
    let place = prop_oneof![0..40_isize, 0..200_isize, -90..0_isize, any::<isize>()];
    let value = prop_oneof![any::<u8>(), Just(0), Just(255), Just(128)];
    let changes =
        sample_values(if large() { 3000 } else { 60 }, prop::collection::vec((place, value), 1..4));
    let is_chosen = |dataset: &&Stored| {
        dataset.array == "small" || dataset.array == "boxes" && dataset.filter == "blosc2-lz4-1"
    };
    let file = File::open(&path).unwrap();
    for Stored { array, filter, offset, len } in datasets.iter().filter(is_chosen) {
        let (name, mut whole, mut errors) = (format!("{array}/{filter}"), vec![0; *len], 0);
        let expected = file.read::<f64>(&name).unwrap();
        bytes.read_exact_at(&mut whole, *offset).unwrap();
        for change in &changes {
            let mut damaged = whole.clone();
            change
                .iter()
                .for_each(|&(at, value)| damaged[at.rem_euclid(*len as isize) as usize] = value);
            bytes.write_all_at(&damaged, *offset).unwrap();
            match file.read::<f64>(&name) {
                Err(error) => {
                    assert_eq!(
                        (error.kind(), error.row()),
                        (ErrorKind::Format, Some(0)),
                        "{error}"
                    );
                    errors += 1;
                }
                Ok(values) if ["deflate", "shuffled-zstd"].contains(&filter.as_str()) => {
                    assert!(values == expected, "{name} has a checksum");
                }
                Ok(values) => assert_eq!(values.len(), expected.len()),
            }
        }
        // A chunk that is not compressed has no framing.
        assert!(errors > 0 || *len == size_of_val(&expected[..]), "{name}");
    }
}
