//! What the derive records.

use std::marker::PhantomData;
use std::mem::offset_of;

use h5mpi::layout::{Field, Kind, Scalar};
use h5mpi::{FixedStr, H5MpiType};

#[derive(H5MpiType, Clone, Copy, Default)]
#[h5mpi(rename_all = "SCREAMING_SNAKE_CASE", size = 2)]
#[repr(i16)]
enum Species {
    #[default]
    HeavyIon = -3,
    #[h5mpi(rename = "e⁻", alias = "electron")]
    Electron,
    Photon = 1 << 9,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Foreign(f32, f32);

#[derive(H5MpiType)]
#[h5mpi(rename_all = "camelCase", size = 48 + size_of::<Vec<u8>>(), align = 8)]
#[repr(C)]
struct Everything {
    r#type: Species,
    #[h5mpi(offset = 8, lossy, default = 1.5)]
    rest_mass: f64,
    #[h5mpi(rename = "Serial number", alias = "2x2", alias = "a.mask", default)]
    serial: FixedStr<16>,
    #[h5mpi(as = [f32; 2])]
    spin: Foreign,
    #[h5mpi(skip)]
    cache: Vec<u8>,
    last: bool,
}

#[test]
fn attributes_are_recorded() {
    let fields = Everything::LAYOUT.fields();
    let names: Vec<_> = fields.iter().map(Field::name).collect();
    assert_eq!(names, ["type", "restMass", "Serial number", "spin", "cache", "last"]);
    assert_eq!(fields[1].rust_name(), "rest_mass");
    assert!(fields[1].is_lossy() && fields[1].has_default());
    assert!(!fields[0].is_lossy() && !fields[0].has_default());
    assert_eq!(fields[2].aliases(), ["2x2", "a.mask"]);
    assert!(matches!(fields[3].layout().unwrap().kind(), Kind::Array { len: 2, .. }));
    assert!(fields[4].layout().is_none());
    assert_eq!(fields[5].offset(), offset_of!(Everything, last));
    assert_eq!(Everything::LAYOUT.packed_size(), 35);
    assert_eq!(Everything::LAYOUT.padding(), 13);
}

#[test]
fn variants_have_their_names_and_values() {
    let Kind::Enum { repr, variants } = Species::LAYOUT.kind() else { panic!() };
    let found: Vec<_> = variants.iter().map(|variant| (variant.name(), variant.value())).collect();
    assert_eq!(repr, Scalar::I16);
    assert_eq!(found, [("HEAVY_ION", -3), ("e⁻", -2), ("PHOTON", 512)]);
    assert_eq!(variants[1].aliases(), ["electron"]);
}

#[test]
fn generics_are_bounded_by_their_use() {
    trait Physics {
        type Real;
    }
    struct Euler;
    impl Physics for Euler {
        type Real = f32;
    }

    #[derive(H5MpiType)]
    #[h5mpi(no_padding, size = 4 * (N + 1))]
    struct State<P, S = (), const N: usize = 3>
    where
        P: Physics,
    {
        density: P::Real,
        tracers: [P::Real; N],
        #[h5mpi(skip)]
        scratch: S,
        physics: PhantomData<P>,
    }

    assert_eq!(State::<Euler>::LAYOUT.packed_size(), 16);
    assert_eq!(State::<Euler, (), 0>::LAYOUT.stored_fields().count(), 1);
}

#[test]
fn a_transparent_struct_is_its_field() {
    #[derive(H5MpiType)]
    #[repr(transparent)]
    struct Length<Unit>(PhantomData<Unit>, f64);

    let layout = Length::<String>::LAYOUT;
    assert!(matches!(layout.kind(), Kind::Scalar(Scalar::F64)));
    assert_eq!(layout.schema_fingerprint(), f64::LAYOUT.schema_fingerprint());
}
