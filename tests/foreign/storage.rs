//! The ways in which HDF5 can store and name the same rows.

use h5mpi::H5MpiType;
use h5mpi_suite::assert_error;

use crate::written_by_h5py;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct Row {
    id: i64,
    x: f64,
}

fn rows(count: i64) -> Vec<Row> {
    (0..count).map(|id| Row { id, x: id as f64 / 2.0 }).collect()
}

#[test]
fn every_layout_and_link_leads_to_the_same_rows() {
    let file = written_by_h5py(
        "
        data = np.array([(n, n / 2) for n in range(12)], [('id', 'i8'), ('x', 'f8')])
        with h5py.File('other.h5', 'w', libver='latest', userblock_size=512) as other:
            other['t'] = data
        f['type'] = data.dtype
        f.create_dataset('committed', data=data, dtype=f['type'])
        f.create_dataset('filtered', data=data, chunks=(5,), shuffle=True, compression='gzip', fletcher32=True)
        f.create_dataset('lzf', data=data, compression='lzf')
        f.create_dataset('cube', data=data.reshape(2, 3, 2), chunks=(1, 2, 2), maxshape=(None, None, 2))
        f.create_dataset('raw file', data=data, external=[(os.path.abspath('rows.bin'), 0, data.nbytes)])
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        f.create_dataset('compact', data=data, dcpl=compact)
        virtual = h5py.VirtualLayout((12,), data.dtype)
        virtual[:5] = h5py.VirtualSource(f['filtered'])[:5]
        virtual[5:] = h5py.VirtualSource('other.h5', 't', (12,))[5:]
        f.create_virtual_dataset('virtual', virtual)
        f['soft'], f['external'] = h5py.SoftLink('/compact'), h5py.ExternalLink('other.h5', 't')
        f['group/up'] = f['/']
        f['dangling'], f['loop'] = h5py.SoftLink('/gone'), h5py.SoftLink('/loop')
        f['lost'] = h5py.ExternalLink('gone.h5', 't')
        ",
    );
    let names = [
        "committed",
        "filtered",
        "lzf",
        "cube",
        "raw file",
        "compact",
        "virtual",
        "soft",
        "external",
    ];
    for name in names.into_iter().chain(["/group/up/group/up/compact"]) {
        assert_eq!(file.read::<Row>(name).unwrap(), rows(12), "{name}");
    }
    for name in ["dangling", "loop", "lost", "type", "group"] {
        assert_error!(file.read::<Row>(name), name);
    }
}

#[test]
fn rows_that_were_never_written_hold_the_fill_value_or_zero() {
    let file = written_by_h5py(
        "
        kind = np.dtype([('id', 'i8'), ('x', 'f8')])
        for order, label in [('<', 'native'), ('>', 'swapped')]:
            for chunks in [None, (100,)]:
                never = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                never.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
                if chunks:
                    never.set_chunk(chunks)
                stored = h5py.h5t.py_create(kind.newbyteorder(order))
                name = label + (' chunked' if chunks else '')
                h5py.h5d.create(f.id, name.encode(), stored, h5py.h5s.create_simple((200000,)), never)
                if chunks:
                    f[name][:100] = np.ones(100, kind)
        f.create_dataset('filled', (3,), kind, chunks=(1,), fillvalue=np.array((7, .5), kind))[1] = (1, 1)
        f['null'] = h5py.Empty(kind)
        f['no columns'] = np.zeros((3, 0), kind)
        f['scalar'] = np.zeros((), kind)
        ",
    );
    let (zero, one, fill) = (Row { id: 0, x: 0.0 }, Row { id: 1, x: 1.0 }, Row { id: 7, x: 0.5 });
    for (name, written) in
        [("native", 0), ("swapped", 0), ("native chunked", 100), ("swapped chunked", 100)]
    {
        let mut expected = vec![zero; 200_000];
        expected[..written].fill(one);
        let mut existing = vec![fill; 200_000];
        file.read_into(name, &mut existing).unwrap();
        assert!(existing == expected, "{name}");
        assert!(file.read::<Row>(name).unwrap() == expected, "{name}");
    }
    assert_eq!(file.read::<Row>("filled").unwrap(), [fill, one, fill]);
    assert_eq!(file.read::<Row>("null").unwrap(), []);
    assert_eq!(file.read::<Row>("no columns").unwrap(), []);
    assert_eq!(file.read::<Row>("scalar").unwrap(), [zero]);
}

#[test]
fn unwritten_rows_are_zero_behind_a_user_block_too() {
    let file = written_by_h5py(
        "
        with h5py.File('other.h5', 'w', userblock_size=512) as other:
            never = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            never.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            h5py.h5d.create(other.id, b't', h5py.h5t.NATIVE_INT64, h5py.h5s.create_simple((9,)), never)
        f['t'] = h5py.ExternalLink('other.h5', 't')
        ",
    );
    let mut existing = [7_i64; 9];
    file.read_into("t", &mut existing).unwrap();
    assert_eq!(existing, [0; 9]);
}

#[test]
fn a_missing_source_is_an_error_unless_a_fill_value_marks_it() {
    let file = written_by_h5py(
        "
        data = np.ones(1000, [('id', 'i8'), ('x', 'f8')])
        virtual = h5py.VirtualLayout(data.shape, data.dtype)
        virtual[:] = h5py.VirtualSource('moved.h5', 't', data.shape)
        f.create_virtual_dataset('orphan', virtual)
        f.create_virtual_dataset('marked', virtual, fillvalue=np.array((-1, 0), data.dtype))
        ",
    );
    assert_error!(file.read::<Row>("orphan"), "moved.h5");
    assert_eq!(file.read::<Row>("marked").unwrap(), [Row { id: -1, x: 0.0 }; 1000]);
}
