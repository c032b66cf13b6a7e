//! Damaged columns, and values that cannot be stored.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use h5mpi::mpi::traits::Communicator;
use h5mpi_suite::{in_parent, on_ranks, python};

use super::*;

#[test]
fn damage_gives_every_rank_the_field_and_the_row() {
    use ErrorKind::*;
    let cases = [
        ("t['hits/offsets'][8] = 3", Format, "hits", Some(7)),
        ("t['hits/offsets'][10] = 2**40", Format, "hits", Some(9)),
        ("t['hits/offsets'][0] = -1", Format, "hits", Some(0)),
        ("t['counts/values/key/offsets'][7] = 1", Format, "counts[0].key", Some(7)),
        ("t['source/tags'][8] = 9", Value, "source", Some(8)),
        ("t['source/index'][6] = 4", Format, "source", Some(6)),
        ("t['source/variants/Decay/0/offsets'][3] = 99", Format, "source.Decay.0", Some(8)),
        ("t['label/values'][t['label/offsets'][7]] = 0xff", Value, "label", Some(7)),
        (
            "valid = t['parent/valid']; valid.id.write(h5py.h5s.ALL, h5py.h5s.ALL, np.full(10, 2, 'i1'), valid.id.get_type())",
            Value,
            "parent",
            Some(0),
        ),
        (
            "del t['label/values']; t.create_dataset('label/values', (2**61,), 'u1', chunks=(64,)); t['label/offsets'][10] = 2**61",
            Limit,
            "label",
            Some(9),
        ),
        ("del t['parent/values']; t['parent/values'] = [1, 2]", Format, "parent", None),
        ("del t['hits/offsets']", Format, "hits", None),
        ("t['hits'].attrs['h5mpi_list'] = 2", Format, "", None),
        (
            "del t['id']; t['id'] = t['parent']; del t['id/values']; t['id/values'] = t['id']",
            Limit,
            "",
            None,
        ),
    ];
    in_parent(|| {
        save(events(0..10));
        let source = "
            file = h5py.File('t.h5', 'a')
            for index, damage in enumerate(sys.argv[1:]):
                file.copy('t', str(index))
                t = file[str(index)]
                exec(damage)
            ";
        python(source, &cases.each_ref().map(|case| &case.0 as _));
    });
    on_ranks([2], |world| {
        let file = File::open_parallel(world, path()).unwrap();
        for (index, (damage, kind, field, row)) in cases.into_iter().enumerate() {
            let found = failure(file.read::<Event>(&index.to_string()));
            assert_eq!(found, (kind, field.into(), row), "{damage}");
        }
        // A range reads only its own part.
        assert_eq!(file.read_rows::<Event>("0", 0..7).unwrap(), events(0..7));
    });
}

#[test]
fn a_value_that_cannot_be_stored_fails_on_every_rank_and_leaves_nothing() {
    #[derive(H5MpiType)]
    struct Slash(#[h5mpi(rename = "a/b")] String);
    on_ranks([2], |world| {
        let file = File::create_parallel(world, path()).unwrap();
        let name = PathBuf::from(OsStr::from_bytes([b"ok", b"\xff\xfe"][world.rank() as usize]));
        assert_eq!(failure(file.write("t", [(1, name)])), (ErrorKind::Value, "1".into(), Some(1)));
        assert_eq!(failure(file.write("t", [Slash("".into())])).0, ErrorKind::Input);
        assert!(!file.contains("t").unwrap());
        file.write("t", events(0..2)).unwrap();
        assert_eq!(failure(file.append("t", events(0..2))).0, ErrorKind::Input);
        assert_eq!(failure(file.truncate("t", 1)).0, ErrorKind::Input);
        assert_eq!(file.read::<Event>("t").unwrap(), events(0..2));
        file.close().unwrap();
    });
}

#[test]
fn nothing_is_appended_after_part_of_an_array_or_a_list() {
    let pair = [(1, [Some(2_u8), None])];
    let file = File::create(path()).unwrap();
    file.append("t", pair).unwrap();
    file.append("lists", [(vec![1_u8],)]).unwrap();
    file.close().unwrap();
    python("for part in h5py.File('t.h5', 'a')['t/1/values'].values(): part.resize((3,))", &[]);
    python("h5py.File('t.h5', 'a')['lists/0/values'].resize((2,))", &[]);
    let file = File::open_rw(path()).unwrap();
    let after_stray_item = failure(file.append("lists", [(vec![1_u8],)]));
    assert_eq!(after_stray_item, (ErrorKind::Format, "0".into(), None));
    assert_eq!(failure(file.append("t", pair)), (ErrorKind::Format, "1".into(), None));
    file.close().unwrap();
}

#[test]
fn a_map_refuses_a_key_that_is_stored_twice() {
    #[derive(H5MpiType)]
    struct Entry {
        key: u8,
        value: u8,
    }
    save([vec![], vec![Entry { key: 1, value: 2 }, Entry { key: 1, value: 3 }]]);
    assert_eq!(failure(load::<BTreeMap<u8, u8>>("t")), (ErrorKind::Value, "".into(), Some(1)));
}
