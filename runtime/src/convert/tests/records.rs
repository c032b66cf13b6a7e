//! Rust records as the destination: attributes, skipped fields and sequences.

use std::rc::Rc;

use crate::convert::{Buffer, Class, Format, Member, Plan, Role};
use crate::records::{Conversion, Records, RecordsMut, new_vec};
use crate::{ErrorKind, FixedStr, FixedVec, H5MpiType, Result, fields};

/// Stores `old`, and reads it into as many records.
fn convert<Old: H5MpiType>(old: &[Old], new: RecordsMut) -> Result<()> {
    let stored = Format::stored(Old::LAYOUT);
    let mut bytes = vec![0; old.len() * stored.size];
    let pack = Conversion::pack(Old::LAYOUT, Conversion::ALL, &stored)?;
    pack.run(Records::of(old), RecordsMut::bytes(&mut bytes, stored.size), 0).unwrap();
    let unpack = Conversion::unpack(&stored, new.element().layout())?;
    unpack.run(Records::bytes(&bytes, stored.size), new, 0)
}

fn read<Old: H5MpiType, New: H5MpiType>(old: &[Old]) -> Result<Vec<New>> {
    new_vec(|new| convert(old, new.reserve(old.len())?))
}

#[derive(H5MpiType, Debug, PartialEq, Default)]
struct Cached {
    value: u32,
    #[h5mpi(skip)]
    cache: Option<Rc<u8>>,
}

#[derive(H5MpiType)]
struct Old {
    id: u16,
    velocty: f32,
}

#[derive(H5MpiType, Debug, PartialEq)]
struct New {
    #[h5mpi(alias = "id")]
    key: u64,
    #[h5mpi(default = [5, 6].map(|value| Cached { value, cache: Some(Rc::new(1)) }))]
    extra: [Cached; 2],
}

#[test]
fn a_default_fills_only_stored_fields() {
    let old = [Old { id: 9, velocty: 0.0 }];
    let fresh = [5, 6].map(|value| Cached { value, cache: None });
    assert_eq!(read::<_, New>(&old).unwrap(), [New { key: 9, extra: fresh }]);

    let kept = Rc::new(7);
    let with_cache = |value| Cached { value, cache: Some(kept.clone()) };
    let mut existing = [New { key: 0, extra: [0, 0].map(with_cache) }];
    convert(&old, RecordsMut::of(&mut existing)).unwrap();
    assert_eq!(existing, [New { key: 9, extra: [5, 6].map(with_cache) }]);
    assert_eq!(Rc::strong_count(&kept), 3);
}

#[test]
fn many_rows_are_copied_with_no_write_outside_them() {
    #[derive(H5MpiType, Clone, Copy, Debug, Default, PartialEq)]
    #[repr(C)]
    struct Padded {
        kind: u8,
        pos: [u64; 3],
        value: u32,
    }
    #[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
    struct Kind {
        kind: u8,
    }
    let padded = |i: usize| Padded { kind: i as u8, pos: [!i as u64; 3], value: !(i as u32) };
    for len in 30..70 {
        let old = Vec::from_iter((0..len).map(padded));
        assert_eq!(read::<_, Padded>(&old).unwrap(), old);

        let mut kinds = [Kind { kind: 255 }; 100];
        convert(&old, RecordsMut::of(&mut kinds[1..=len])).unwrap();
        let expected = (0..100).map(|at| if (1..=len).contains(&at) { at as u8 - 1 } else { 255 });
        assert!(kinds.iter().map(|it| it.kind).eq(expected));

        let kept = Rc::new(7);
        let with_cache = |value| Cached { value, cache: Some(kept.clone()) };
        let mut cached = Vec::from_iter((0..len).map(|_| with_cache(0)));
        convert(&old, RecordsMut::of(&mut cached)).unwrap();
        assert_eq!(cached, Vec::from_iter(old.iter().map(|it| with_cache(it.value))));
    }
}

#[test]
fn all_mismatches_are_listed_side_by_side() {
    #[derive(H5MpiType, Debug)]
    struct Wrong {
        id: FixedStr<4>,
        velocity: f32,
        charge: i8,
    }
    let error = read::<Old, Wrong>(&[]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Schema);
    let expected = r#"the stored type does not match the Rust type:
  field       in Rust            stored
  `id`        string of 4 bytes  u16
  `velocity`  f32                (missing)  did you mean `velocty`? add #[h5mpi(alias = "velocty")]
  `charge`    i8                 (missing)  add #[h5mpi(default)] to do without it
  the stored members are `id`, `velocty`"#;
    assert_eq!(error.to_string(), expected);
}

#[test]
fn a_write_loses_no_field_and_invents_no_member() {
    let (short, long) = (Format::stored(<(u8,)>::LAYOUT), Format::stored(<(u8, u8)>::LAYOUT));
    assert!(Plan::write(&short, &long).unwrap_err().to_string().contains("needs a value"));
    assert!(Plan::update(&long, &short).unwrap_err().to_string().contains("would be lost"));
    assert!(Plan::update(&short, &long).is_ok());
}

#[test]
fn sequences_change_capacity_and_item_type() {
    let old =
        [&[1u32, 2][..], &[], &[3, 300, 5]].map(|items| FixedVec::<u32, 4>::new(items).unwrap());
    let wide: Vec<FixedVec<f64, 3>> = read(&old).unwrap();
    assert_eq!(
        wide.iter().map(|items| items.to_vec()).collect::<Vec<_>>(),
        [&[1.0, 2.0][..], &[], &[3.0, 300.0, 5.0]]
    );

    let error = read::<_, FixedVec<u32, 2>>(&old).unwrap_err();
    assert_eq!(error.to_string(), "row 2: 3 items do not fit in 2: they need FixedVec<_, 3>");

    let mut narrow = [FixedVec::<u8, 3>::new(&[9]).unwrap(); 3];
    let error = convert(&old, RecordsMut::of(&mut narrow)).unwrap_err();
    assert_eq!(error.to_string(), "field `[1]`, row 2: 300 does not fit in u8");
    assert_eq!(narrow.map(|items| items.len()), [2, 0, 0]);
}

#[test]
fn a_stored_length_past_the_items_is_refused() {
    #[derive(H5MpiType)]
    struct Forged {
        len: u32,
        items: [u8; 2],
    }
    let error = read::<_, FixedVec<u8, 8>>(&[Forged { len: 3, items: [1, 2] }]).unwrap_err();
    assert_eq!(error.to_string(), "row 0: the length is 3, but only 2 items are stored");
}

#[test]
fn a_selection_keeps_only_the_chosen_fields() {
    type Record = (u8, (u16, u32), u64);
    let paths = fields!(Record: 2, 1.0).paths();
    let (from, mut to): ([Record; 1], [Record; 1]) = ([(1, (2, 3), 4)], [(0, (0, 0), 0)]);
    let copy = Conversion::copy(Record::LAYOUT, paths).unwrap();
    copy.run(Records::of(&from), RecordsMut::of(&mut to), 0).unwrap();
    assert_eq!(to, [(0, (2, 0), 4)]);
    assert_eq!(Format::memory(Record::LAYOUT).selected(paths).packed().size, 10);
}

#[test]
fn an_impossible_allocation_is_an_error() {
    for count in [1 << 50, usize::MAX] {
        assert_eq!(
            new_vec::<u64>(|new| new.reserve(count).map(drop)).err().unwrap().kind(),
            ErrorKind::Limit
        );
        assert_eq!(Buffer::zeroed(count, 8).err().unwrap().kind(), ErrorKind::Limit);
    }
}

#[test]
fn wide_types_with_no_names_in_common_give_a_short_report() {
    let wide = |stem: &str, count| {
        let member = |offset| Member {
            name: format!("{stem}_{offset}"),
            offset,
            format: Format::memory(u8::LAYOUT),
            field: None,
        };
        let members = (0..count).map(member).collect();
        Format { size: count, class: Class::Struct { members, role: Role::Plain } }
    };
    let error = Plan::read(&wide("specie", 500), &wide("species", 5000)).unwrap_err().to_string();
    assert!(error.contains("did you mean `specie_49`?") && error.contains("and 4950 more"));
    assert_eq!(error.lines().count(), 54);
}
