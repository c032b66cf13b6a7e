//! The const checks, called at run time so that one build tests them all.

use h5mpi::layout::{Field, Layout, Variant};
use h5mpi::{FixedStr, H5MpiType};
use h5mpi_suite::panic_message;
use num_complex::Complex;

#[test]
fn a_hand_written_struct_is_checked() {
    let refusal = |fields: &[Field]| {
        let fields = fields.to_vec().leak();
        panic_message(|| Layout::structure::<[u64; 2]>("Pair", fields))
    };
    let (a, b) = (Field::new::<u64>("a", 0), Field::new::<u32>("b", 8));
    assert_eq!(Layout::structure::<[u64; 2]>("Pair", vec![b, a].leak()).padding(), 4);
    for (fields, message) in [
        (
            &[a, Field::new::<u32>("b", 7)][..],
            "`a` of `Pair` at bytes 0..8 overlaps `b` at bytes 7..11",
        ),
        (&[a, Field::skipped("b", 2, || 0u8)], "overlaps `b` at bytes 2..3"),
        (
            &[Field::new::<u32>("b", 13)],
            "`b` of `Pair` ends at byte 17, past the struct's size of 16",
        ),
        (&[Field::new::<u32>("b", usize::MAX)], "past the struct's size"),
        (&[a, b.with_name("a")], "`Pair` has the stored name `a` twice"),
        (&[a.with_aliases(&["x", "y"]), b.with_aliases(&["z", "y"])], "the stored name `y` twice"),
        (&[a.with_name("")], "empty or has a NUL"),
        (&[a.with_name("a\0")], "empty or has a NUL"),
        (&[], "`Pair` has nothing to send or store"),
    ] {
        assert!(refusal(fields).contains(message), "{}", refusal(fields));
    }
}

#[test]
fn a_hand_written_enum_is_checked() {
    fn refusal<Repr: H5MpiType>(variants: &[(&'static str, i128)]) -> String {
        let variants =
            Vec::from_iter(variants.iter().map(|&(name, value)| Variant::new(name, value)));
        panic_message(|| Layout::enumeration::<u8, Repr>("Kind", variants.leak()))
    }
    const ENDS: &[Variant] = &[Variant::new("A", -128), Variant::new("B", 127)];
    assert_eq!(Layout::enumeration::<u8, i8>("Kind", ENDS).size(), 1);
    assert_eq!(refusal::<u16>(&[("A", 0)]), "`Kind` has size 1, expected 2");
    assert_eq!(refusal::<bool>(&[("A", 0)]), "the `repr` of `Kind` must be an integer");
    assert_eq!(refusal::<u8>(&[]), "`Kind` has no variants");
    assert_eq!(refusal::<u8>(&[("A", -1)]), "`Kind`: the value of `A` does not fit in u8");
    assert_eq!(refusal::<i8>(&[("A", 128)]), "`Kind`: the value of `A` does not fit in i8");
    assert_eq!(refusal::<u8>(&[("A", 1), ("B", 1)]), "`Kind`: `A` and `B` have the same value");
    assert_eq!(refusal::<u8>(&[("A", 1), ("A", 2)]), "`Kind` has the stored name `A` twice");
}

#[test]
fn a_foreign_type_is_stored_only_as_plain_numbers() {
    fn refusal<Stored: H5MpiType>() -> String {
        panic_message(|| Field::stored_as::<u64, Stored>("spin", 0))
    }
    assert!(refusal::<[f32; 3]>().ends_with("has size 12, expected 8"));
    assert!(refusal::<(u32, char)>().ends_with("must hold only integers and floats"));
    assert!(refusal::<FixedStr<8>>().ends_with("must hold only integers and floats"));
    assert!(refusal::<(u32, u8)>().ends_with("has 3 bytes of padding"));
}

#[derive(H5MpiType)]
#[repr(u32)]
enum Kind {
    Ion,
}

#[derive(H5MpiType)]
#[repr(C)]
struct Ours {
    r#type: Kind,
    name: FixedStr<3>,
    #[h5mpi(alias = "psi")]
    wave: [Complex<f64>; 2],
    #[h5mpi(skip)]
    scratch: u64,
}

#[derive(H5MpiType)]
#[repr(C)]
struct Theirs<Kind = u32, Part = f64, const N: usize = 2> {
    #[h5mpi(rename = "type")]
    type_: Kind,
    name: [i8; 3],
    __bindgen_padding_0: u8,
    psi: [Parts<Part>; N],
    scratch: f64,
}

#[derive(H5MpiType)]
#[repr(C)]
struct Parts<T> {
    re: f64,
    im: T,
}

const _: () = Ours::LAYOUT.assert_same_as(<Theirs>::LAYOUT);
const _: () = <Theirs>::LAYOUT.assert_same_as(Ours::LAYOUT);

#[test]
fn a_difference_between_two_layouts_is_named() {
    #[derive(H5MpiType)]
    #[repr(C)]
    struct Swapped {
        im: f64,
        re: f64,
    }
    #[derive(H5MpiType)]
    #[repr(C, align(16))]
    struct Aligned {
        re: f64,
        im: f64,
    }
    #[derive(H5MpiType)]
    struct Short {
        re: f64,
    }
    #[track_caller]
    fn differ<A: H5MpiType, B: H5MpiType>(ending: &str) {
        let message = panic_message(|| A::LAYOUT.assert_same_as(B::LAYOUT));
        assert!(message.ends_with(ending), "{message}");
    }
    differ::<Ours, Theirs<f32>>(
        "`Ours` differs from `Theirs`: field `type` has type `Kind`, expected `f32`",
    );
    differ::<Ours, Theirs<u64>>("field `type` has size 4, expected 8");
    differ::<Ours, Theirs<u32, i64>>("field `wave.im` has type `f64`, expected `i64`");
    differ::<Ours, Theirs<u32, f64, 3>>("field `wave` has length 2, expected 3");
    differ::<Parts<f64>, Swapped>("field `re` is at offset 0, expected 8");
    differ::<Parts<f64>, Aligned>("it has alignment 8, expected 16");
    differ::<Parts<f64>, Short>("field `im` is only in the first");
    differ::<Short, Parts<f64>>("field `im` is only in the second");
}

/// Doubles the list of fields once for each `*`.
macro_rules! wide {
    ($name:ident, $($field:ty)+) => {
        #[derive(H5MpiType)]
        #[h5mpi(no_padding, size = 4096)]
        #[repr(C)]
        struct $name($($field),+);
    };
    ($name:ident * $($stars:tt)*) => {
        wide!(@double $name [$($stars)*] f64 f64);
    };
    (@double $name:ident [] $($field:tt)+) => {
        wide!($name, $($field)+);
    };
    (@double $name:ident [* $($stars:tt)*] $($field:tt)+) => {
        wide!(@double $name [$($stars)*] $($field)+ $($field)+);
    };
}

#[test]
fn the_checks_on_512_fields_are_within_the_compilers_limits() {
    wide!(One *********);
    wide!(Other *********);
    const { One::LAYOUT.assert_same_as(Other::LAYOUT) };
    assert_eq!(One::LAYOUT.fields().len(), 512);
    assert_eq!(const { One::LAYOUT.memory_fingerprint() }, Other::LAYOUT.memory_fingerprint());
}

#[test]
fn an_offset_is_checked_by_name() {
    let layout = Parts::<u8>::LAYOUT;
    layout.assert_offset("im", 8);
    let refusal = |name| panic_message(|| layout.assert_offset(name, 4));
    assert_eq!(refusal("im"), "field `im` of `Parts` is at offset 8, expected 4");
    assert_eq!(refusal("i"), "`Parts` has no field `i`");
}

/// A generic struct has all its checks in one constant.
#[test]
fn a_generic_struct_can_pin_1024_offsets() {
    macro_rules! pinned {
        ([] $($offset:expr),+) => {
            #[derive(H5MpiType)]
            #[repr(C)]
            struct Pinned<T>($(#[h5mpi(offset = $offset)] T),+);
        };
        ([$half:literal $($rest:literal)*] $($offset:expr),+) => {
            pinned!([$($rest)*] $($offset,)+ $($offset + $half),+);
        };
    }
    pinned!([1 2 4 8 16 32 64 128 256 512] 0);
    assert_eq!(Pinned::<u8>::LAYOUT.size(), 1024);
}
