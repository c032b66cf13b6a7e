//! Strings are read whole, or not at all.

use h5mpi::{File, FixedStr, FixedVec, Result};
use h5mpi_suite::assert_error;

use crate::{column, written_by_h5py};

fn texts<const N: usize>(file: &File, name: &str) -> Result<Vec<String>> {
    Ok(column::<FixedStr<N>>(file, name)?.iter().map(ToString::to_string).collect())
}

#[test]
fn strings_of_any_width_and_character_set_are_read_if_they_fit() {
    let file = written_by_h5py(
        "
        words = [word.encode() for word in ['', 'iron ', 'résumé']]
        column('exact', 'S8', words)
        column('wide', 'S300', words)
        column('utf-8', h5py.string_dtype('utf-8', 9), words)
        column('variable', h5py.string_dtype('utf-8'), words)
        column('variable ascii', h5py.string_dtype('ascii'), words)
        ",
    );
    for name in ["exact", "wide", "utf-8", "variable", "variable ascii"] {
        assert_eq!(texts::<8>(&file, name).unwrap(), ["", "iron ", "résumé"], "{name}");
        assert_eq!(texts::<99>(&file, name).unwrap(), ["", "iron ", "résumé"], "{name}");
        assert_error!(texts::<7>(&file, name), name, "`x`", "row 2", "FixedStr<8>");
        assert_error!(column::<u64>(&file, name), "string", "use a String or a FixedStr");
    }
}

#[test]
fn odd_strings_are_kept_or_refused() {
    let file = written_by_h5py(
        r"
        column('inner nul', 'S4', [b'a\0b'])
        column('latin-1', 'S4', [b'cafe', b'caf\xe9'])
        column('variable latin-1', h5py.string_dtype('ascii'), [b'cafe', b'caf\xe9'])
        column('array', (h5py.string_dtype(), 2), [['a', 'bcd']])
        f.create_dataset('never written', (2,), [('x', h5py.string_dtype())])
        f['bare'] = ['one', 'three']
        ",
    );
    assert_eq!(texts::<4>(&file, "inner nul").unwrap(), ["a\0b"]);
    for name in ["latin-1", "variable latin-1"] {
        assert_error!(texts::<8>(&file, name), "row 1", r"caf\xe9", "not UTF-8", "FixedVec<u8, 4>");
        assert_eq!(*column::<FixedVec<u8, 6>>(&file, name).unwrap()[1], *b"caf\xe9");
        assert_error!(column::<FixedVec<f32, 6>>(&file, name), "use a String or a FixedStr");
    }
    assert_eq!(column::<[FixedStr<3>; 2]>(&file, "array").unwrap(), [["a", "bcd"]]);
    assert_error!(column::<[FixedStr<2>; 2]>(&file, "array"), "x[1]", "FixedStr<3>");
    assert_eq!(texts::<4>(&file, "never written").unwrap(), ["", ""]);
    assert_eq!(file.read::<FixedStr<5>>("bare").unwrap(), ["one", "three"]);
}
