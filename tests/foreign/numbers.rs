//! Numbers convert exactly, or not at all.

use std::fmt::Debug;

use h5mpi::{File, H5MpiType};
use h5mpi_suite::assert_error;
use half::f16;
use num_complex::{Complex32, Complex64};

use crate::{column, lossy_column, written_by_h5py};

#[test]
fn every_kind_of_number_reads_as_every_other() {
    fn check<T: H5MpiType + Debug + PartialEq>(file: &File, expected: [T; 3]) {
        for kind in ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"] {
            for order in ["<", ">"] {
                assert_eq!(
                    column::<T>(file, &format!("{order}{kind}")).unwrap(),
                    expected,
                    "{order}{kind}"
                );
            }
        }
    }
    let file = written_by_h5py(
        "
        for kind in 'u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8'.split():
            for order in '<>':
                column(order + kind, order + kind, [0, 1, 127])
        ",
    );
    macro_rules! check {
        ($($type:ty),+) => { $(check(&file, [0_u8, 1, 127].map(|value| value as $type));)+ };
    }
    check!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
    check(&file, [0.0, 1.0, 127.0].map(f16::from_f32));
}

#[test]
fn a_value_that_would_change_is_refused_and_lossy_only_rounds() {
    let file = written_by_h5py(
        "
        column('wide', '>i4', [1, 32767, 100000])
        column('negative', 'i1', [0, -1])
        column('unsigned', 'u8', [2**63 - 1, 2**63])
        column('huge', 'f8', [1, 1e300])
        column('tenth', 'f8', [.5, .1])
        column('odd', 'i8', [2**53, 2**53 + 1])
        column('halves', 'f4', [2, 2.5, 3.5, -0.75])
        column('special', '>f8', [np.inf, -np.inf, -0.0, np.nan])
        ",
    );
    for read in [column::<i16>, lossy_column] {
        assert_error!(read(&file, "wide"), "wide", "`x`", "row 2", "100000", "i16");
        assert_error!(read(&file, "special"), "row 0", "inf");
    }
    for read in [column::<f32>, lossy_column] {
        assert_error!(read(&file, "huge"), "row 1", "1e300", "f32");
        let special = read(&file, "special").unwrap();
        assert_eq!(format!("{special:?}"), "[inf, -inf, -0.0, NaN]");
    }
    assert_error!(lossy_column::<u64>(&file, "negative"), "row 1", "-1", "u64");
    assert_error!(lossy_column::<i64>(&file, "unsigned"), "row 1", 1_u64 << 63);
    assert_error!(lossy_column::<f16>(&file, "wide"), "row 2", "100000");

    assert_error!(column::<f32>(&file, "tenth"), "row 1", "0.1", "lossy");
    assert_eq!(lossy_column::<f32>(&file, "tenth").unwrap(), [0.5, 0.1]);
    assert_error!(column::<f64>(&file, "odd"), "row 1", "9007199254740993", "lossy");
    assert_eq!(lossy_column::<f64>(&file, "odd").unwrap(), [9_007_199_254_740_992.0; 2]);
    assert_error!(column::<i32>(&file, "halves"), "row 1", "2.5", "lossy");
    assert_eq!(lossy_column::<i32>(&file, "halves").unwrap(), [2, 2, 4, -1]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_double_rounds_only_into_a_lossy_field() {
    let file = written_by_h5py(
        "
        one = np.longdouble(1)
        column('exact', 'g', [0, -0.0, -1.5, .1, 5e-324, 2.5e-310, sys.float_info.max, -np.inf, np.nan])
        column('finer', 'g', [1, one / 3, one + one / 2**53, one + one / 2**53 + one / 2**60])
        column('tiny', 'g', [np.ldexp(one, -1075), np.ldexp(one, -16400)])
        column('huge', 'g', [1, -np.ldexp(one, 1024)])
        column('vast', 'g', [np.ldexp(one, 16000)])
        ",
    );
    let exact = [0.0, -0.0, -1.5, 0.1, 5e-324, 2.5e-310, f64::MAX, f64::NEG_INFINITY, f64::NAN];
    assert_eq!(format!("{:?}", column::<f64>(&file, "exact").unwrap()), format!("{exact:?}"));
    assert_error!(column::<f32>(&file, "exact"), "row 3", "0.1", "lossy");
    assert_error!(column::<f64>(&file, "finer"), "`x`", "row 1", "0.333", "lossy");
    assert_eq!(
        lossy_column::<f64>(&file, "finer").unwrap(),
        [1.0, 1.0 / 3.0, 1.0, 1.0 + f64::EPSILON]
    );
    assert_error!(column::<f64>(&file, "tiny"), "row 0", "lossy");
    assert_eq!(lossy_column::<f64>(&file, "tiny").unwrap(), [0.0; 2]);
    assert_error!(lossy_column::<f64>(&file, "huge"), "row 1", "does not fit in f64");
    assert_error!(lossy_column::<f64>(&file, "vast"), "row 0", "does not fit in f64");
    assert_error!(column::<i64>(&file, "exact"), "float of", "use f64");
}

#[test]
fn a_char_is_a_unicode_scalar_value() {
    let file = written_by_h5py(
        "
        column('good', '>u4', [65, 0x1f600])
        column('surrogate', 'u2', [65, 0xd800])
        ",
    );
    assert_eq!(column::<char>(&file, "good").unwrap(), ['A', '😀']);
    assert_error!(column::<char>(&file, "surrogate"), "row 1", 0xd800, "char");
}

#[test]
fn complex_numbers_read_under_the_usual_spellings() {
    let file = written_by_h5py(
        "
        column('numpy', '>c8', [1.5 - 2j])
        column('fine', 'c16', [1 + .1j])
        f['bare'] = [1.5 - 2j]
        for real, imaginary in [('re', 'im'), ('real', 'imag'), ('real', 'img'), ('Re', 'Im'), ('Real', 'Imaginary')]:
            column(imaginary, [(imaginary, 'f8'), (real, 'f4')], [(-2, 1.5)])
        column('polar', [('abs', 'f8'), ('arg', 'f8')], [(1, 0)])
        ",
    );
    let value = [Complex64::new(1.5, -2.0)];
    for name in ["numpy", "im", "imag", "img", "Im", "Imaginary"] {
        assert_eq!(column::<Complex64>(&file, name).unwrap(), value, "{name}");
    }
    assert_eq!(file.read::<Complex64>("bare").unwrap(), value);
    assert_error!(column::<Complex32>(&file, "fine"), "x.i", "0.1");
    assert_eq!(lossy_column::<Complex32>(&file, "fine").unwrap(), [Complex32::new(1.0, 0.1)]);
    assert_error!(column::<Complex64>(&file, "polar"), "x.r", "`abs`, `arg`");
    assert_error!(column::<f64>(&file, "numpy"), "`x`", "f64");
}
