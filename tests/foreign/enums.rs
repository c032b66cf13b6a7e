//! Enums and `bool`.

use h5mpi::{FixedStr, H5MpiType};
use h5mpi_suite::assert_error;

use crate::{column, written_by_h5py};

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Kind {
    Ion = 1,
    #[h5mpi(alias = "e-")]
    Electron,
    #[h5mpi(rename = "γ ray")]
    Photon,
}

#[test]
fn enums_match_by_name() {
    let file = written_by_h5py(
        "
        def enum(name, base, names, values):
            column(name, h5py.enum_dtype(names, base), values)
        enum('renumbered', 'u1', {'Ion': 3, 'Electron': 1, 'γ ray': 2}, [3, 1, 2])
        enum('signed', '>i2', {'Ion': -300, 'e-': -1, 'γ ray': 300, 'Unused': 0}, [-300, -1, 300])
        enum('wide', '>i8', {'Ion': -2**63, 'Electron': 2**63 - 1, 'γ ray': 2**40}, [-2**63, 2**63 - 1, 2**40])
        enum('unknown', 'i4', {'Ion': 0, 'Muon': 5}, [0, 5])
        enum('unnamed', 'i4', {'Ion': 0}, [0, 0, -7])
        enum('other', 'i4', {'Red': 1, 'Green': 2}, [1])
        column('number', 'u1', [1])
        ",
    );
    for name in ["renumbered", "signed", "wide"] {
        assert_eq!(column::<Kind>(&file, name).unwrap(), [Kind::Ion, Kind::Electron, Kind::Photon]);
    }
    assert_error!(column::<Kind>(&file, "unknown"), "`x`", "row 1", "`Muon`", "`Ion`");
    assert_error!(column::<Kind>(&file, "unnamed"), "`x`", "row 2", "-7");
    assert_error!(column::<Kind>(&file, "other"), "no names in common", "`Red`");
    assert_error!(column::<Kind>(&file, "number"), "enum", "use a number");

    assert_eq!(column::<i32>(&file, "signed").unwrap(), [-300, -1, 300]);
    assert_eq!(column::<i8>(&file, "unnamed").unwrap(), [0, 0, -7]);
    assert_error!(column::<f64>(&file, "signed"), "f64", "enum of i16");
}

#[test]
fn a_bool_reads_from_an_enum_or_an_integer() {
    let file = written_by_h5py(
        "
        column('numpy', '?', [False, True])
        column('inverted', h5py.enum_dtype({'True': 0, 'False': 7}, '>i4'), [7, 0])
        column('fortran', '>i4', [0, 1])
        column('two', 'u1', [0, 1, 2])
        column('intel', 'i4', [0, -1])
        column('float', 'f4', [0, 1])
        f['spoilt'] = np.array([1, 2], 'u1').view([('x', '?')])
        ",
    );
    for name in ["numpy", "inverted", "fortran"] {
        assert_eq!(column::<bool>(&file, name).unwrap(), [false, true], "{name}");
    }
    assert_eq!(column::<u8>(&file, "numpy").unwrap(), [0, 1]);
    assert_error!(column::<bool>(&file, "two"), "`x`", "row 2", "2 is not a bool");
    assert_error!(column::<bool>(&file, "intel"), "row 1", "-1");
    assert_error!(column::<bool>(&file, "spoilt"), "`x`", "row 1", "value 2");
    assert_error!(column::<bool>(&file, "float"), "bool", "f32");
}

#[test]
fn a_failed_read_leaves_only_valid_values() {
    #[derive(H5MpiType, Clone, Copy)]
    #[repr(C)]
    struct Row {
        kind: Kind,
        alive: bool,
        name: FixedStr<2>,
    }
    // The rows have the layout of `Row`, which tempts a reader to fill it in place.
    let file = written_by_h5py(
        r"
        kind = h5py.enum_dtype({'Ion': 1, 'Electron': 2, 'γ ray': 3}, 'u1')
        for name, spoilt in [('kind', 0), ('alive', 1), ('name', 2)]:
            data = np.tile(np.array([2, 1, ord('o'), ord('k')], 'u1'), (5000, 1))
            data[3000:, spoilt] = 0xff
            f[name] = data.reshape(-1).view([('kind', kind), ('alive', '?'), ('name', 'S2')])
        ",
    );
    for name in ["kind", "alive", "name"] {
        let mut rows = vec![Row { kind: Kind::Ion, alive: false, name: FixedStr::default() }; 5000];
        assert_error!(file.read_into(name, &mut rows), format!("`{name}`"), "row 3000");
        // SAFETY: a `Row` is four bytes with no padding.
        let bytes =
            unsafe { std::slice::from_raw_parts(rows.as_ptr().cast::<u8>(), 4 * rows.len()) };
        assert!(!bytes.contains(&0xff), "{name}");
    }
}
