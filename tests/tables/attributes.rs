use std::collections::BTreeMap;
use std::path::PathBuf;

use h5mpi::mpi::traits::*;
use h5mpi::{ErrorKind, File, FixedStr, FixedVec, H5MpiType};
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
        assert_error!(file.write_attribute("/", "rank", &world.rank()), "`rank` = 0", "`rank` = 1");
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
        assert f['run/t'].attrs['unit'] == 'µm' and f['run/t'].attrs['first']['id'] == 1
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

#[derive(H5MpiType, Clone, Debug, PartialEq)]
enum Thermostat {
    Off,
    Langevin { gamma: f64 },
}

#[derive(H5MpiType, Clone, Debug, PartialEq)]
struct Config {
    title: String,
    input: PathBuf,
    code: FixedStr<8>,
    seed: u128,
    #[h5mpi(units = "nm")]
    size: [f64; 3],
    species: Vec<String>,
    outputs: Vec<f32>,
    probes: Vec<[i16; 2]>,
    groups: Vec<Vec<u8>>,
    limit: Option<u32>,
    note: Option<String>,
    extra: Option<Vec<u8>>,
    twice: Option<Option<u8>>,
    thermostat: Thermostat,
    masses: BTreeMap<String, f64>,
    few: FixedVec<u8, 3>,
}

fn configs() -> [Config; 2] {
    let full = Config {
        title: "mélange".into(),
        input: "in/a.xyz".into(),
        code: FixedStr::new("md").unwrap(),
        seed: 1 << 100,
        size: [1.0, 2.0, 3.0],
        species: vec!["Na".into(), String::new()],
        outputs: vec![0.5],
        probes: vec![[1, 2], [3, 4], [5, 6]],
        groups: vec![vec![1, 2], vec![]],
        limit: Some(0),
        note: Some(String::new()),
        extra: Some(Vec::new()),
        twice: Some(None),
        thermostat: Thermostat::Langevin { gamma: 0.25 },
        masses: [("Na".into(), 23.0)].into(),
        few: FixedVec::try_from(&[7][..]).unwrap(),
    };
    let empty = Config {
        title: String::new(),
        species: Vec::new(),
        outputs: Vec::new(),
        probes: Vec::new(),
        groups: Vec::new(),
        limit: None,
        note: None,
        extra: None,
        twice: None,
        thermostat: Thermostat::Off,
        masses: BTreeMap::new(),
        ..full.clone()
    };
    [full, empty]
}

#[test]
fn a_struct_is_one_attribute_for_each_field() {
    on_ranks([2], |world| {
        let (path, [full, empty]) = (scratch().join("t.h5"), configs());
        for (object, config) in
            [("run/full", &empty), ("run/full", &full), ("/", &full), ("/", &empty)]
        {
            let file = File::open_or_create_parallel(world, &path).unwrap();
            file.write_attributes(object, config).unwrap();
            assert_eq!(&file.read_attributes::<Config>(object).unwrap(), config);
            file.close().unwrap();
        }
        let file = File::open_rw_parallel(world, &path).unwrap();
        let own = Config { species: vec![world.rank().to_string()], ..full.clone() };
        assert_eq!(file.write_attributes("own", &own).unwrap_err().kind(), ErrorKind::Disagreement);
        let error =
            file.write_attributes("own", &Config { title: "a\0b".into(), ..full }).unwrap_err();
        assert_eq!((error.kind(), error.field()), (ErrorKind::Value, Some("title")));
        assert_error!(file.write_attributes("own", &1), "no struct");
        assert!(!file.contains("own").unwrap());
        file.close().unwrap();
    });
    python(
        "
        f = h5py.File('t.h5')
        full, empty = f['run/full'].attrs, f.attrs
        assert (full['title'], full['input'], full['code'], full['size.units']) == ('mélange', 'in/a.xyz', 'md', 'nm')
        assert full['species'].tolist() == ['Na', ''] and full['limit'] == 0 and full['note'] == ''
        shapes = [full.get_id(name).shape for name in ['size', 'outputs', 'probes', 'groups', 'extra', 'masses']]
        assert shapes == [(3,), (1,), (3, 2), (2,), (0,), (1,)], shapes
        assert empty['probes'].shape == (0, 2) and isinstance(empty['limit'], h5py.Empty)
        assert len(full) == len(empty) == 17
        ",
        &[],
    );
}

#[test]
fn a_header_of_another_program_reads_into_a_struct() {
    #[derive(H5MpiType, Debug, PartialEq)]
    #[h5mpi(rename_all = "PascalCase")]
    struct Header {
        #[h5mpi(units = "Mpc")]
        box_size: f64,
        #[h5mpi(alias = "NumPart_Total")]
        counts: [u64; 3],
        code: String,
        masses: Vec<f64>,
        one: Vec<u8>,
        absent: Option<f32>,
        #[h5mpi(default)]
        files: u8,
    }
    #[derive(H5MpiType, Debug)]
    struct Misspelt {
        #[h5mpi(rename = "Mases")]
        masses: Vec<f64>,
    }
    #[derive(H5MpiType, Debug, PartialEq)]
    struct AllDefaults {
        #[h5mpi(default)]
        files: u8,
    }
    python(
        "
        f = h5py.File('t.h5', 'w')
        for name, units, counts in [('Header', 'Mpc', [0, 8, 1]), ('km', 'km', [0, 8, 1]), ('negative', 'Mpc', [0, -8, 1])]:
            f.create_group(name).attrs.update({
                'BoxSize': [25.0], 'BoxSize.units': units, 'NumPart_Total': np.array(counts, '>i4'),
                'Code': np.bytes_('SWIFT'), 'Masses': np.array([0, 0.5], 'f4'), 'One': 1, 'Other': f.ref})
        ",
        &[],
    );
    let file = File::open(scratch().join("t.h5")).unwrap();
    let (code, masses, one) = ("SWIFT".into(), vec![0.0, 0.5], vec![1]);
    let header =
        Header { box_size: 25.0, counts: [0, 8, 1], code, masses, one, absent: None, files: 0 };
    assert_eq!(file.read_attributes::<Header>("Header").unwrap(), header);
    assert_eq!(file.read_attributes::<AllDefaults>("Header").unwrap(), AllDefaults { files: 0 });
    assert_error!(file.read_attributes::<Header>("km"), "\"Mpc\"", "\"km\"");
    assert_eq!(
        assert_error!(file.read_attributes::<Header>("negative"), "-8").field(),
        Some("Counts[1]")
    );
    assert_error!(file.read_attributes::<Misspelt>("Header"), "did you mean `Masses`");
}

#[test]
fn setting_an_attribute_replaces_any_type_and_shape() {
    let path = scratch().join("t.h5");
    let file = File::create(&path).unwrap();
    file.set_attribute("/", "a", &1_u8).unwrap();
    file.set_attribute("/", "a", &[0.5, 1.5][..]).unwrap();
    assert_eq!(file.read_attribute::<Vec<f32>>("/", "a").unwrap(), [0.5, 1.5]);
    file.update_attribute("/", "a", &vec![2, 3]).unwrap();
    assert_error!(file.update_attribute("/", "a", &vec![2]), "`a`");
    file.set_attribute("/", "names", &["x", "yz"]).unwrap();
    assert_eq!(file.read_attribute_values::<String>("/", "names").unwrap(), ["x", "yz"]);
    file.set_attribute("/", "none", &[0_u8; 0][..]).unwrap();
    for step in 0..3 {
        file.set_attribute("/", "status", format!("{step:>100}").as_str()).unwrap();
    }
    file.update_attribute("/", "status", &FixedStr::<4>::new("done").unwrap()).unwrap();
    assert_eq!(file.set_attribute("/", "status", "a\0").unwrap_err().kind(), ErrorKind::Value);
    assert_eq!(file.set_attribute("absent", "a", &1).unwrap_err().kind(), ErrorKind::NotFound);
    file.close().unwrap();
    let all = python(
        "print({k: np.asarray(v).tolist() for k, v in h5py.File('t.h5').attrs.items()})",
        &[],
    );
    assert_eq!(all.trim(), "{'a': [2.0, 3.0], 'names': ['x', 'yz'], 'none': [], 'status': 'done'}");
}

#[test]
fn an_error_names_the_field_or_the_element_and_no_row() {
    let file = File::create(scratch().join("t.h5")).unwrap();
    file.set_attribute("/", "number", &300).unwrap();
    file.set_attribute("/", "numbers", &[300, 1][..]).unwrap();
    file.write_attributes("pair", &(300, String::from("text"))).unwrap();
    file.write_attributes("fixed", &(300, 1)).unwrap();
    let nul = || String::from("a\0b");
    for (error, place) in [
        (file.read_attribute::<u8>("/", "number").unwrap_err(), (None, None)),
        (file.read_attribute::<Vec<u8>>("/", "numbers").unwrap_err(), (Some("[0]"), None)),
        (file.read_attribute_values::<u8>("/", "numbers").unwrap_err(), (None, Some(0))),
        (file.read_attributes::<(u8, String)>("pair").unwrap_err(), (Some("0"), None)),
        (file.read_attributes::<(u8, u8)>("fixed").unwrap_err(), (Some("0"), None)),
        (file.update_attribute("/", "number", &u64::MAX).unwrap_err(), (None, None)),
        (file.set_attribute("/", "text", &nul()).unwrap_err(), (None, None)),
        (file.set_attribute("/", "texts", &["a", &nul()]).unwrap_err(), (None, Some(1))),
        (file.write_attributes("pair", &(1, nul())).unwrap_err(), (Some("1"), None)),
    ] {
        assert_eq!((error.field(), error.row()), place, "{error}");
        assert!(!error.to_string().contains("row "), "{error}");
    }
    file.close().unwrap();
}
