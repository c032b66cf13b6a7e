//! What h5py makes of our files.

use h5mpi::{File, FixedStr, FixedVec, H5MpiType};
use h5mpi_suite::{python, scratch};
use half::f16;
use num_complex::Complex32;

#[derive(H5MpiType, Clone, Copy)]
#[repr(i16)]
enum Spin {
    Down = -1,
    #[h5mpi(rename = "spin up")]
    Up = 1,
}

#[derive(H5MpiType)]
struct Everything {
    alive: bool,
    r#type: Spin,
    id: u64,
    #[h5mpi(rename = "ψ")]
    wave: Complex32,
    #[h5mpi(skip)]
    _cache: Vec<u8>,
    half: f16,
    letter: char,
    name: FixedStr<6>,
    stress: [[f64; 3]; 2],
    pairs: [(u8, i32); 2],
    links: FixedVec<u16, 3>,
}

#[test]
fn h5py_reads_every_kind_of_field_with_no_help() {
    let record = Everything {
        alive: true,
        r#type: Spin::Down,
        id: u64::MAX,
        wave: Complex32::new(1.5, -2.0),
        _cache: vec![1],
        half: f16::from_f32(0.25),
        letter: 'é',
        name: FixedStr::new("hélio").unwrap(),
        stress: [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]],
        pairs: [(1, -1), (2, -2)],
        links: FixedVec::new(&[7, 8]).unwrap(),
    };
    let file = File::create(scratch().join("ours.h5")).unwrap();
    file.write("t", [record]).unwrap();
    file.close().unwrap();
    python(
        "
        kind = np.dtype([
            ('alive', '?'), ('type', 'i2'), ('id', 'u8'), ('ψ', 'c8'), ('half', 'f2'), ('letter', 'u4'),
            ('name', 'S6'), ('stress', 'f8', (2, 3)), ('pairs', [('0', 'u1'), ('1', 'i4')], 2),
            ('links', [('len', 'u4'), ('items', 'u2', 3)]),
        ])
        row = (True, -1, 2**64 - 1, 1.5 - 2j, .25, ord('é'), 'hélio'.encode(), [[1, 2, 3], [4, 5, 6]],
               [(1, -1), (2, -2)], (2, [7, 8, 0]))
        stored = h5py.File('ours.h5')['t']
        assert stored.dtype == kind, stored.dtype
        assert stored[:].tobytes() == np.array([row], kind).tobytes(), stored[:]
        assert h5py.check_enum_dtype(stored.dtype['type']) == {'Down': -1, 'spin up': 1}
        assert h5py.check_string_dtype(stored.dtype['name']).encoding == 'utf-8'
        ",
        &[],
    );
}
