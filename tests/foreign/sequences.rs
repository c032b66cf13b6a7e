//! Variable-length sequences, read into `FixedVec`.

use h5mpi::{File, FixedVec, H5MpiType, Result};
use h5mpi_suite::{assert_error, python, scratch};

use crate::{column, written_by_h5py};

fn lists<T: H5MpiType + Copy, const N: usize>(file: &File, name: &str) -> Result<Vec<Vec<T>>> {
    Ok(column::<FixedVec<T, N>>(file, name)?.iter().map(|items| items.to_vec()).collect())
}

#[test]
fn a_sequence_is_read_if_it_fits_and_can_be_stored_again() {
    let file = written_by_h5py(
        "
        column('ragged', h5py.vlen_dtype('i4'), [np.array(items, 'i4') for items in [[1], [], [2, 3, 400]]])
        column('array', ('i2', 2), [[5, 6]])
        column('overlong', [('len', 'u4'), ('items', 'i4', 2)], [(2, [1, 2]), (3, [1, 2])])
        ",
    );
    let ragged = [vec![1], vec![], vec![2, 3, 400]];
    assert_eq!(lists::<i64, 3>(&file, "ragged").unwrap(), ragged);
    assert_error!(lists::<i32, 2>(&file, "ragged"), "ragged", "`x`", "row 2", "FixedVec<_, 3>");
    assert_error!(lists::<u8, 3>(&file, "ragged"), "x[2]", "row 2", 400);
    assert_error!(column::<[i32; 3]>(&file, "ragged"), "row 0", "it has 1 items, not 3");
    assert_eq!(lists::<i32, 4>(&file, "array").unwrap(), [[5, 6]]);
    assert_error!(lists::<i32, 8>(&file, "overlong"), "row 1", "length is 3");

    let path = scratch().join("again.h5");
    let again = File::create(&path).unwrap();
    again.write("t", column::<FixedVec<i32, 4>>(&file, "ragged").unwrap()).unwrap();
    again.close().unwrap();
    let seen =
        python("t = h5py.File(sys.argv[1])['t']; print(t['len'], t['items'].tolist())", &[&path]);
    assert_eq!(seen.trim(), "[1 0 3] [[1, 0, 0, 0], [0, 0, 0, 0], [2, 3, 400, 0]]");
    let narrower = File::open(&path).unwrap().read::<FixedVec<i64, 3>>("t").unwrap();
    assert_eq!(Vec::from_iter(narrower.iter().map(|items| items.to_vec())), ragged);
}
