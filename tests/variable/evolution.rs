//! Reading and appending with another type than the one that was written.

use std::collections::BTreeSet;
use std::time::Duration;

use h5mpi::{FixedStr, FixedVec, Storage};

use super::*;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
enum OldKind {
    Ion,
    Electron,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Old {
    name: FixedStr<4>,
    bonds: FixedVec<u16, 3>,
    mass: f32,
    kind: OldKind,
    size: [u8; 2],
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum NewKind {
    Molecule(Vec<u8>),
    Electron,
    #[h5mpi(alias = "Ion")]
    Charged {
        #[h5mpi(default = 1)]
        charge: i8,
    },
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct New {
    #[h5mpi(alias = "name")]
    label: String,
    bonds: Vec<u64>,
    mass: Option<f64>,
    kind: NewKind,
    size: Vec<u8>,
    #[h5mpi(default = vec!["none".into()])]
    tags: Vec<String>,
}

/// The stored names of [`Old`], with the types of [`New`].
#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Between {
    name: String,
    bonds: Vec<u64>,
    mass: Option<f64>,
    kind: BetweenKind,
    size: Vec<u8>,
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum BetweenKind {
    Electron,
    Ion,
    Other(u8),
}

fn old() -> [Old; 2] {
    let old = |name, bonds, kind| {
        let (name, bonds) = (FixedStr::new(name).unwrap(), FixedVec::new(bonds).unwrap());
        Old { name, bonds, mass: 0.5, kind, size: [1, 2] }
    };
    [old("He", &[1, 2], OldKind::Ion), old("", &[], OldKind::Electron)]
}

fn between() -> [Between; 2] {
    let new = |name: &str, bonds, kind| Between {
        name: name.into(),
        bonds,
        mass: Some(0.5),
        kind,
        size: vec![1, 2],
    };
    [new("He", vec![1, 2], BetweenKind::Ion), new("", vec![], BetweenKind::Electron)]
}

#[test]
fn fixed_types_read_as_variable_ones() {
    let file = File::create(path()).unwrap();
    file.write("rows", old()).unwrap();
    file.write_with("columns", old(), &Storage::new().columns()).unwrap();
    file.write("lists", between()).unwrap();
    file.write_with("inline", between(), &Storage::new().variable_length()).unwrap();
    let first = New {
        label: "He".into(),
        bonds: vec![1, 2],
        mass: Some(0.5),
        kind: NewKind::Charged { charge: 1 },
        size: vec![1, 2],
        tags: vec!["none".into()],
    };
    let second = New { label: "".into(), bonds: vec![], kind: NewKind::Electron, ..first.clone() };
    for name in ["rows", "columns", "lists", "inline"] {
        assert_eq!(file.read::<New>(name).unwrap(), [first.clone(), second.clone()], "{name}");
        assert_eq!(file.read::<Old>(name).unwrap(), old(), "{name}");
    }
    file.close().unwrap();
}

#[test]
fn variable_types_read_as_fixed_ones_only_where_the_values_fit() {
    type Change = fn(&mut Between);
    let changes: [(&str, Change); 6] = [
        ("name", |it| it.name = "xenon".into()),
        ("bonds", |it| it.bonds = vec![1; 4]),
        ("bonds[1]", |it| it.bonds = vec![1, 1 << 16]),
        ("mass", |it| it.mass = None),
        ("kind", |it| it.kind = BetweenKind::Other(1)),
        ("size", |it| it.size.clear()),
    ];
    for (field, change) in changes {
        let mut records = between();
        change(&mut records[1]);
        save(records);
        assert_eq!(failure(load::<Old>("t")), (ErrorKind::Value, field.into(), Some(1)));
    }
}

#[test]
fn one_error_lists_every_mismatch_and_lossy_reaches_the_items() {
    #[derive(H5MpiType, Debug)]
    struct Wrong {
        label: Vec<f64>,
        hits: Vec<(u8,)>,
        parnet: Option<u64>,
    }
    #[derive(H5MpiType)]
    struct Rounded(#[h5mpi(lossy)] Vec<Option<f32>>);
    save(events(0..3));
    let error = load::<Wrong>("t").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Schema);
    for part in ["`label`", "use a String", "`hits[].0`", "did you mean `parent`?"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    save([(vec![None, Some(0.1_f64)],)]);
    assert_eq!(load::<Rounded>("t").unwrap()[0].0, [None, Some(0.1)]);
    assert_eq!(
        failure(load::<(Vec<Option<f32>>,)>("t")),
        (ErrorKind::Value, "0[1]".into(), Some(0))
    );
}

#[test]
fn an_append_converts_exactly_or_changes_nothing() {
    let file = File::create(path()).unwrap();
    file.append("t", [(vec![1_u8], Some(2_i8))]).unwrap();
    file.append("t", [(vec![3_u64, 4], None::<i64>)]).unwrap();
    let too_large = [(vec![5_u64], Some(6_i64)), (vec![7, 256], None)];
    assert_eq!(failure(file.append("t", too_large)), (ErrorKind::Value, "0[1]".into(), Some(3)));
    assert_eq!(failure(file.append("t", [(vec![1_u8],)])).0, ErrorKind::Schema);
    assert_eq!(failure(file.append("t", [(String::new(), Some(1_i8))])).0, ErrorKind::Schema);
    assert_eq!(failure(file.append("t", [(1_u8, 1_i8)])).0, ErrorKind::Schema);
    assert_eq!(
        file.read::<(Vec<u8>, Option<i8>)>("t").unwrap(),
        [(vec![1], Some(2)), (vec![3, 4], None)]
    );

    file.append("fixed", old()).unwrap();
    file.append("fixed", between()).unwrap();
    let mut long = between();
    long[1].name = "xenon".into();
    assert_eq!(failure(file.append("fixed", long)), (ErrorKind::Value, "name".into(), Some(5)));
    assert_eq!(file.read::<Old>("fixed").unwrap(), [old(), old()].concat());
    file.close().unwrap();
}

#[test]
fn maps_and_sets_are_appended_to_columns_and_to_variable_length_rows() {
    type Record = (BTreeMap<u8, f64>, BTreeSet<u8>, Option<Box<u8>>);
    let record = |n: u8| (BTreeMap::from([(n, 0.5)]), BTreeSet::from([n, 9]), Some(Box::new(n)));
    let file = File::create(path()).unwrap();
    for (name, storage) in [("columns", Storage::new()), ("rows", Storage::new().variable_length())]
    {
        file.write_with(name, [record(1)], &storage.appendable()).unwrap();
        file.append(name, [record(2)]).unwrap();
        // A read would allow each of these changes.
        let (map, set, option) = record(3);
        let refusals = [
            file.append(name, [(map.clone(), set.clone(), 3_u8)]),
            file.append(name, [(map.clone(), set, Some(()))]),
            file.append(name, [(map, String::new(), option)]),
        ];
        assert_eq!(refusals.map(|it| failure(it).0), [ErrorKind::Schema; 3], "{name}");
        assert_eq!(file.read::<Record>(name).unwrap(), [record(1), record(2)]);
    }
    file.close().unwrap();
}

#[test]
fn none_is_appended_whatever_the_table_can_hold() {
    mod plain {
        pub fn to_stored(number: &i64) -> i64 {
            *number
        }

        pub fn from_stored(number: i64) -> Result<i64, String> {
            Ok(number)
        }
    }
    #[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
    enum OldSign {
        Minus = -1,
        Plus = 1,
    }
    #[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
    enum Sign {
        Neutral,
        Plus,
    }
    #[derive(H5MpiType, Clone, Debug, PartialEq)]
    enum OldShape {
        Ring(String),
        Ball(OldSign, Option<u8>),
    }
    #[derive(H5MpiType, Clone, Debug, PartialEq)]
    enum Shape {
        Cube(f32),
        Ball(Sign, Option<u8>),
    }
    #[derive(H5MpiType, Clone, Debug, PartialEq)]
    struct Count(#[h5mpi(with = plain, default = -1)] i64);
    type Stored = Option<([OldSign; 2], [OldShape; 2], (Box<u8>,))>;
    type Appended = Option<([Sign; 2], [Shape; 2], Count)>;

    let ball = |n: usize| (n % 2 == 1).then_some(n as u8);
    let first: Stored = Some((
        [OldSign::Minus; 2],
        ["a", "b"].map(|name| OldShape::Ring(name.into())),
        (Box::new(9),),
    ));
    let has_value = |n: usize| n % 3 == 1 && n > 300;
    let appended = Vec::<Appended>::from_iter((0..700).map(|n| {
        let shapes = [n, n + 1].map(|n| Shape::Ball(Sign::Plus, ball(n)));
        has_value(n).then_some(([Sign::Plus; 2], shapes, Count(n as i64 % 200)))
    }));
    let expected = (0..700).map(|n| {
        let shapes = [n, n + 1].map(|n| OldShape::Ball(OldSign::Plus, ball(n)));
        has_value(n).then_some(([OldSign::Plus; 2], shapes, (Box::new((n % 200) as u8),)))
    });
    let expected = Vec::from_iter(std::iter::once(first.clone()).chain(expected));

    let file = File::create(path()).unwrap();
    file.append("t", [first]).unwrap();
    file.append("t", &appended).unwrap();
    let cube = Some(([Sign::Plus; 2], [Shape::Ball(Sign::Plus, None), Shape::Cube(1.0)], Count(0)));
    let refused = failure(file.append("t", [None, None, cube]));
    assert_eq!(refused, (ErrorKind::Value, "1[1]".into(), Some(703)));
    assert_eq!(file.read::<Stored>("t").unwrap(), expected);
    file.truncate("t", 400).unwrap();
    assert_eq!(file.read::<Stored>("t").unwrap(), expected[..400]);
    file.close().unwrap();
    let check = "
        values = h5py.File('t.h5')['t/values']
        assert set(values['0'][:].flat) == {-1, 1} and len(values['2/0']) == 400
        shapes = values['1/values']
        assert shapes['index'][2:].tolist() == list(range(798)) and len(shapes['variants/Ball/0']) == 798
        ";
    h5mpi_suite::python(check, &[]);
}

#[test]
fn with_stores_any_type_as_another_and_reports_what_it_refuses() {
    mod seconds {
        use std::time::{Duration, TryFromFloatSecsError};

        pub fn to_stored(time: &Duration) -> f64 {
            time.as_secs_f64()
        }

        pub fn from_stored(seconds: f64) -> Result<Duration, TryFromFloatSecsError> {
            Duration::try_from_secs_f64(seconds)
        }
    }
    #[derive(H5MpiType, Debug, PartialEq)]
    struct Step(#[h5mpi(with = seconds)] Duration);
    save([Step(Duration::from_millis(1500))]);
    assert_eq!(load::<(f64,)>("t").unwrap(), [(1.5,)]);
    save([(2.0,), (-1.0,)]);
    assert_eq!(
        File::open(path()).unwrap().read_rows::<Step>("t", 0..1).unwrap(),
        [Step(Duration::from_secs(2))]
    );
    assert_eq!(failure(load::<Step>("t")), (ErrorKind::Value, "0".into(), Some(1)));
}

#[test]
fn units_and_descriptions_are_stored_with_the_items_and_compared() {
    #[derive(H5MpiType)]
    struct Track {
        /// Where it was seen.
        #[h5mpi(units = "nm")]
        points: Vec<Option<[f64; 2]>>,
    }
    #[derive(H5MpiType)]
    struct InMetres {
        #[h5mpi(units = "m")]
        points: Vec<Option<[f64; 2]>>,
    }
    let file = File::create(path()).unwrap();
    file.append("t", [Track { points: vec![Some([1.0, 2.0])] }]).unwrap();
    assert_eq!(file.read::<Track>("t").unwrap()[0].points, [Some([1.0, 2.0])]);
    let refusal = (ErrorKind::Schema, "points[]".into(), None);
    assert_eq!(failure(file.read::<InMetres>("t")), refusal);
    assert_eq!(failure(file.append("t", [InMetres { points: vec![] }])), refusal);
    file.close().unwrap();
    let check = "
        points = h5py.File('t.h5')['t/points']
        assert dict(points.attrs) == dict(h5mpi_list=1, long_name='Where it was seen.')
        assert dict(points['values/values'].attrs) == dict(units='nm') and not points['offsets'].attrs
        ";
    h5mpi_suite::python(check, &[]);
}

#[test]
fn the_axes_of_items_are_never_taken_for_more_items() {
    save([vec![[1.0, 2.0, 3.0]], vec![[4.0, 5.0, 6.0]]]);
    assert_eq!(failure(load::<Vec<f64>>("t")).0, ErrorKind::Schema);
    assert_eq!(load::<Vec<Vec<f64>>>("t").unwrap()[1], [[4.0, 5.0, 6.0]]);
    save([vec![1_u8, 2], vec![3]]);
    assert_eq!(failure(load::<Vec<[u8; 3]>>("t")).0, ErrorKind::Schema);
    assert_eq!(failure(load::<Vec<String>>("t")).0, ErrorKind::Schema);
}

#[test]
fn two_stored_variants_merge_only_into_one_with_no_data() {
    #[derive(H5MpiType)]
    enum Gait {
        Walk(f64),
        Run(f64),
    }
    #[derive(H5MpiType)]
    enum WithSpeed {
        #[h5mpi(alias = "Run")]
        Walk(f64),
    }
    #[derive(H5MpiType, Debug, PartialEq)]
    enum Without {
        #[h5mpi(alias = "Run")]
        Walk,
    }
    save([Gait::Run(5.0), Gait::Walk(1.0)]);
    assert_eq!(failure(load::<WithSpeed>("t")), (ErrorKind::Schema, "Walk".into(), None));
    assert_eq!(load::<Without>("t").unwrap(), [Without::Walk, Without::Walk]);
}
