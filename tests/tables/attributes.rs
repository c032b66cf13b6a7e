use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, FixedStr};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;

#[test]
fn h5py_reads_ours() {
    on_ranks([2], |world| {
        let file = File::create_parallel(world, scratch().join("t.h5")).unwrap();
        file.write("run/t", [1.0]).unwrap();
        file.write_attribute("/", "step", &7_u16).unwrap();
        file.write_attribute("run", "origin", &[0.5, 1.5]).unwrap();
        file.write_attribute("run/t", "first", &Tagged::sample(1)).unwrap();
        file.write_attribute("run/t", "unit", &FixedStr::<8>::try_from("µm").unwrap()).unwrap();
        file.write_attribute("/", "large", &[3_u64; 10_000]).unwrap();
        file.update_attribute("/", "step", &8_i64).unwrap();

        assert_eq!(file.write_attribute("/", "step", &9).unwrap_err().kind(), ErrorKind::Exists);
        assert_error!(file.update_attribute("/", "step", &-1), "`step`", "-1");
        assert_error!(file.write_attribute("/", "rank", &world.rank()), "disagree about the value");
        assert_error!(file.read_attribute::<u8>("/", "steps"), "`large`", "did you mean `step`");
        assert_error!(file.write_attribute("nowhere", "x", &1), "`nowhere`", "`run`");
        assert_eq!(file.read_attribute::<Tagged>("run/t", "first").unwrap(), Tagged::sample(1));
        file.close().unwrap();
    });
    python(
        "
        f = h5py.File('t.h5')
        assert sorted(f.attrs) == ['large', 'step'] and f.attrs['large'].sum() == 30_000
        assert f.attrs['step'] == 8 and f.attrs['step'].dtype == 'u2'
        assert f['run'].attrs['origin'].tolist() == [0.5, 1.5]
        assert f['run/t'].attrs['unit'].decode() == 'µm' and f['run/t'].attrs['first']['id'] == 1
        ",
        &[],
    );
}

#[test]
fn we_read_those_of_h5py() {
    python(
        "
        a = h5py.File('t.h5', 'w').attrs
        a['title'], a['names'], a['flag'] = 'shock tube', ['a', 'bc'], True
        a['box'], a['one'], a['none'] = np.arange(6, dtype='>i4').reshape(2, 3), [2.5], h5py.Empty('f')
        ",
        &[],
    );
    let file = File::open(scratch().join("t.h5")).unwrap();
    assert_eq!(file.read_attribute::<FixedStr<16>>("/", "title").unwrap().as_str(), "shock tube");
    assert_eq!(file.read_attribute::<[FixedStr<2>; 2]>("/", "names").unwrap()[1].as_str(), "bc");
    assert!(file.read_attribute::<bool>("/", "flag").unwrap());
    assert_eq!(file.read_attribute::<[[u8; 3]; 2]>("/", "box").unwrap(), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(file.read_attribute_values::<u8>("/", "box").unwrap(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(file.read_attribute::<f32>("/", "one").unwrap(), 2.5);
    assert_eq!(file.read_attribute_values::<f32>("/", "none").unwrap().len(), 0);
    assert_error!(file.read_attribute::<u8>("/", "box"), "[2, 3]", "read_attribute_values");
    assert_error!(file.read_attribute::<f32>("/", "none"), "[0]");
    assert_error!(file.read_attribute::<FixedStr<4>>("/", "title"), "`title`", 10);
}
