//! Matching by name.

use h5mpi::{ErrorKind, H5MpiType};
use h5mpi_suite::assert_error;

use crate::{column, written_by_h5py};

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Hit {
    layer: u8,
    energy: f64,
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Event {
    id: i64,
    first: Hit,
    hits: [[Hit; 3]; 2],
}

fn event(row: usize) -> Event {
    let hit = |n: usize| Hit { layer: n as u8, energy: n as f64 / 4.0 };
    let hits = [0, 1].map(|i| [0, 1, 2].map(|j| hit(row + 3 * i + j)));
    Event { id: -(row as i64), first: hit(7 * row), hits }
}

#[test]
fn members_match_in_any_order_padding_and_byte_order_at_every_depth() {
    let file = written_by_h5py(
        "
        def spread(members, gap):
            'Lists the members against the order of their offsets, with gaps between them.'
            sizes = [np.dtype(kind).itemsize + gap for _, kind in members]
            offsets = [sum(sizes[n + 1:]) + gap for n in range(len(members))]
            names, formats = zip(*members)
            return np.dtype(dict(names=names, formats=formats, offsets=offsets, itemsize=sum(sizes) + gap))
        rows = np.arange(20000)
        for name, order, arrange in [
            ('packed', '<', np.dtype),
            ('aligned', '<', lambda members: np.dtype(members, align=True)),
            ('big', '>', lambda members: np.dtype(members[::-1])),
            ('spread', '>', lambda members: spread(members, 3)),
        ]:
            hit = arrange([('layer', 'u1'), ('spare', 'S3'), ('energy', order + 'f8')])
            kind = arrange([('id', order + 'i8'), ('first', hit), ('more', 'f4'), ('hits', (hit, (2, 3)))])
            data = np.full(len(rows) * kind.itemsize, 0xa5, 'u1').view(kind)
            data['id'] = -rows
            for part, n in [('first', 7 * rows), ('hits', rows[:, None, None] + np.arange(6).reshape(2, 3))]:
                data[part]['layer'], data[part]['energy'] = n % 256, n / 4
            f[name] = data
        ",
    );
    let expected: Vec<_> = (0..20_000).map(event).collect();
    for name in ["packed", "aligned", "big", "spread"] {
        assert!(file.read::<Event>(name).unwrap() == expected, "{name}");
    }
}

#[test]
fn members_with_awkward_names_are_read() {
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Row {
        r#type: u8,
        #[h5mpi(rename = "2x2")]
        square: u8,
        #[h5mpi(rename = "Serial number")]
        serial: u8,
        #[h5mpi(rename = "a.mask")]
        mask: u8,
        #[h5mpi(rename = "温度 / \"K\"")]
        temperature: u8,
    }
    let file = written_by_h5py(
        r#"
        names = ['温度 / "K"', 'a.mask', 'Serial number', '2x2', 'type', 'Type']
        table('t', [(name, 'u1') for name in names], [(5, 4, 3, 2, 1, 0)])
        "#,
    );
    let row = Row { r#type: 1, square: 2, serial: 3, mask: 4, temperature: 5 };
    assert_eq!(file.read::<Row>("t").unwrap(), [row]);
}

#[test]
fn aliases_defaults_and_skipped_fields_bridge_versions() {
    #[derive(H5MpiType, Clone, Debug, PartialEq)]
    struct Inner {
        x: f64,
        #[h5mpi(default = [1, 2])]
        tags: [u16; 2],
    }
    #[derive(H5MpiType, Clone, Debug, PartialEq)]
    struct Row {
        #[h5mpi(alias = "index", alias = "number")]
        id: u32,
        #[h5mpi(default)]
        charge: f32,
        inner: [Inner; 2],
        #[h5mpi(skip)]
        note: String,
    }
    let file = written_by_h5py(
        "
        inner = ('inner', [('x', 'f8')], 2)
        table('old', [('number', 'u2'), inner, ('note', 'S4')], [(7, [(.5,), (1.5,)], 'old')])
        table('both', [('index', 'u2'), ('id', 'u2'), ('charge', 'f4'), inner], [(1, 2, -1, [(.5,), (1.5,)])])
        ",
    );
    let inner = [0.5, 1.5].map(|x| Inner { x, tags: [1, 2] });
    let old = Row { id: 7, charge: 0.0, inner, note: String::new() };
    assert_eq!(file.read::<Row>("old").unwrap(), std::slice::from_ref(&old));
    assert_eq!(file.read::<Row>("both").unwrap(), [Row { id: 2, charge: -1.0, ..old.clone() }]);

    let inner = [9.0; 2].map(|x| Inner { x, tags: [9; 2] });
    let mut existing = [Row { id: 9, charge: 9.0, inner, note: "mine".into() }];
    file.read_into("old", &mut existing).unwrap();
    assert_eq!(existing, [Row { note: "mine".into(), ..old }]);
}

#[test]
fn one_error_lists_every_mismatch() {
    #[derive(H5MpiType, Debug)]
    struct Row {
        id: u64,
        charge: f32,
        velocity: [f64; 3],
        pos: [f64; 3],
        name: f64,
        first: Hit,
    }
    let file = written_by_h5py(
        "
        members = [('id', 'u8'), ('Velocty', 'f8', 3), ('pos', 'f8', 2), ('name', 'S8'), ('first', [('layer', 'u1')])]
        f['t'] = np.zeros(2, members)
        f['empty'] = np.zeros(0, members)
        f['plain'] = np.zeros(2)
        column('square', ('i4', (2, 3)), [np.zeros((2, 3))])
        ",
    );
    for name in ["t", "empty"] {
        let error =
            assert_error!(file.read::<Row>(name), name, "members are `id`, `Velocty`, `pos`");
        assert_eq!(error.kind(), ErrorKind::Schema);
        let message = error.to_string();
        for words in [
            ["`charge`", "(missing)", "#[h5mpi(default)]"],
            ["`velocity`", "(missing)", "did you mean `Velocty`"],
            ["`pos`", "[f64; 3]", "[f64; 2]"],
            ["`name`", "f64", "string of 8 bytes"],
            ["`first.energy`", "f64", "(missing)"],
        ] {
            let says_all = |line: &str| words.iter().all(|word| line.contains(word));
            assert!(message.lines().any(says_all), "no line with {words:?} in {message}");
        }
    }
    assert_error!(file.read::<Hit>("plain"), "plain", "struct", "no members: use f64");
    assert_error!(file.read::<f64>("t"), "f64", "use a struct with fields among `id`, `Velocty`");
    for (name, advice) in [("poss", "did you mean `pos`?"), ("charge", "the stored members")] {
        let error = assert_error!(file.read_field::<f64>("t", name), advice);
        assert!(!error.to_string().contains("#[h5mpi"), "there is no field to mark: {error}");
    }
    assert_error!(column::<[[i32; 2]; 3]>(&file, "square"), "[[i32; 2]; 3]", "[[i32; 3]; 2]");
    assert_error!(column::<[i32; 6]>(&file, "square"), "[i32; 6]", "shapes differ");
}

#[test]
fn a_bad_value_is_located_at_any_depth() {
    let file = written_by_h5py(
        "
        hit = [('layer', 'i4'), ('energy', 'f8')]
        data = np.zeros(30000, [('id', 'i8'), ('first', hit), ('hits', hit, (2, 3))])
        data['hits']['layer'][23456, 1, 2] = 300
        data['first']['layer'][23457] = -1
        f['events'] = data
        ",
    );
    let error =
        assert_error!(file.read::<Event>("events"), "events", "hits[1][2].layer", "row 23456", 300);
    assert_eq!(error.kind(), ErrorKind::Value);
}
