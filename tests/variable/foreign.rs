//! HDF5's own variable-length data, as h5py writes and reads it.

use h5mpi::{FixedStr, Storage};
use h5mpi_suite::{on_ranks, python};

use super::*;

#[test]
fn strings_and_sequences_read_into_string_and_vec() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Frame {
        role: String,
        frame: u64,
        data: Vec<u8>,
    }
    python(
        "
        file = h5py.File('t.h5', 'w')
        text, data = h5py.string_dtype(), h5py.vlen_dtype('u1')
        rows = [('tête', 1, np.full(12_000_000, 7, 'u1')), ('', 2, np.zeros(0, 'u1'))]
        file['frames'] = np.array(rows, [('role', text), ('frame', 'u8'), ('data', data)])
        file['columns/role'] = np.array(['a', 'bc'], text)
        file['columns/frame'] = [5, 6]
        file['columns/data'] = np.array([[1, 2, 3], [4, 5, 6]], 'u1')
        file.create_dataset('board', data=np.array(list('abcdef'), text).reshape(2, 3), chunks=(2, 2))
        letters = np.zeros((2, 256), 'i1')
        letters[0, :2], letters[1, :1] = list(b'hi'), list(b'x')
        file['letters'] = letters
        file['single'] = np.array([([1.5], b'x' * 70)], [('0', 'f8', (1,)), ('1', 'S70')])
        ",
        &[],
    );
    let frame = |role: &str, frame, data| Frame { role: role.into(), frame, data };
    assert!(
        load::<Frame>("frames").unwrap()
            == [frame("tête", 1, vec![7; 12_000_000]), frame("", 2, vec![])]
    );
    assert_eq!(
        load::<Frame>("columns").unwrap(),
        [frame("a", 5, vec![1, 2, 3]), frame("bc", 6, vec![4, 5, 6])]
    );
    assert_eq!(load::<String>("board").unwrap().concat(), "abcdef");
    assert_eq!(load::<[String; 3]>("board").unwrap()[1], ["d", "e", "f"]);
    assert_eq!(load::<String>("letters").unwrap(), ["hi", "x"]);
    assert_eq!(load::<FixedStr<2>>("letters").unwrap(), ["hi", "x"]);
    assert_eq!(load::<[FixedStr<2>; 2]>("letters").unwrap(), [["hi", "x"]]);
    assert_eq!(load::<(f64, [u8; 70])>("single").unwrap(), [(1.5, [b'x'; 70])]);
}

#[test]
fn one_process_appends_to_such_a_table_and_writes_one_on_request() {
    python(
        "
        rows = np.array([(1, 'a'), (2, 'b')], [('0', 'i4'), ('1', h5py.string_dtype())])
        h5py.File('t.h5', 'w').create_dataset('log', data=rows, maxshape=(None,))
        ",
        &[],
    );
    let file = File::open_rw(path()).unwrap();
    file.append("log", [(3, String::from("c"))]).unwrap();
    file.append("log", [(4, FixedStr::<4>::new("dé").unwrap())]).unwrap();
    let with_nul = [(5, String::new()), (6, String::from("a\0b"))];
    assert_eq!(failure(file.append("log", with_nul)), (ErrorKind::Value, "1".into(), Some(5)));
    let inline = Storage::new().variable_length();
    file.write_with("rows", events(0..50), &inline).unwrap();
    file.write_with("columns", events(0..30), &inline.columns().appendable()).unwrap();
    file.append("columns", events(30..50)).unwrap();
    file.close().unwrap();
    for name in ["rows", "columns"] {
        assert_eq!(load::<Event>(name).unwrap(), events(0..50));
    }
    python(
        "
        file = h5py.File('t.h5')
        assert file['log'][:].tolist() == [(1, b'a'), (2, b'b'), (3, b'c'), (4, 'dé'.encode())]
        assert h5py.check_string_dtype(file['rows'].dtype['label']).length is None
        assert file['rows'].fields('label')[4].decode() == 'é4' and file['columns/label'].asstr()[40] == 'é40'
        assert file['columns/hits'][33]['layer'].tolist() == [0, 1, 2]
        ",
        &[],
    );
}

#[test]
fn compressed_columns_may_stand_beside_columns_of_strings() {
    let file = File::create(path()).unwrap();
    let storage = Storage::new().variable_length().columns().appendable().deflate(1);
    let records = Vec::from_iter((0..40_u32).map(|n| (n, n.to_string())));
    file.write_with("t", &records[..30], &storage).unwrap();
    file.append("t", &records[30..]).unwrap();
    file.close().unwrap();
    assert_eq!(load::<(u32, String)>("t").unwrap(), records);
    python("assert h5py.File('t.h5')['t/0'][:].tolist() == list(range(40))", &[]);
}

#[test]
fn ranks_read_such_a_table_but_are_told_that_they_cannot_write_it() {
    let inline = Storage::new().variable_length().appendable();
    h5mpi_suite::in_parent(|| {
        let file = File::create(path()).unwrap();
        file.write_with("t", events(0..8), &inline).unwrap();
        file.close().unwrap();
    });
    on_ranks([2], |world| {
        use h5mpi::mpi::traits::Communicator;
        let (file, rank) = (File::open_rw_parallel(world, path()).unwrap(), world.rank() as usize);
        assert_eq!(failure(file.append("t", events(0..1))).0, ErrorKind::Input);
        assert_eq!(failure(file.write_with("new", events(0..1), &inline)).0, ErrorKind::Input);
        assert_eq!(file.read::<Event>("t").unwrap(), events(4 * rank..4 * rank + 4));
        file.close().unwrap();
    });
}
