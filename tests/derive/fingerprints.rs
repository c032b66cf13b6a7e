//! What the fingerprints cover, and the byte map.

use std::collections::HashSet;
use std::marker::PhantomData;

use h5mpi::layout::Layout;
use h5mpi::{FixedStr, FixedVec, H5MpiType};
use h5mpi_suite::python;
use num_complex::Complex;

macro_rules! layout {
    ($(#[$attribute:meta])* enum $body:tt) => {{
        #[derive(H5MpiType)]
        $(#[$attribute])*
        enum Anonymous $body
        Anonymous::LAYOUT
    }};
    ($(#[$attribute:meta])* struct $body:tt) => {{
        #[derive(H5MpiType)]
        $(#[$attribute])*
        struct Anonymous $body
        Anonymous::LAYOUT
    }};
}

#[derive(H5MpiType)]
#[repr(i8)]
enum Spin {
    Down = -1,
    Up = 1,
}

#[test]
fn the_schema_fingerprint_follows_its_documented_method() {
    let layout = layout!(struct {
        spin: Spin,
        #[h5mpi(rename = "é")]
        grid: [[usize; 3]; 12],
        name: FixedStr<8>,
        wave: Complex<f32>,
        few: FixedVec<bool, 2>,
    });
    let text = "{4:spin=i8{4:Down=-1;2:Up=1;};2:é=[12][3]u64;4:name=str8;4:wave={1:r=f32;1:i=f32;};\
                3:few=vec{3:len=u32;5:items=[2]bool;};}";
    let script = "
        hash = 0xCBF29CE484222325
        for byte in sys.argv[1].encode():
            hash = (hash ^ byte) * 0x100000001B3 % 2**64
        print(hash)
    ";
    assert_eq!(python(script, &[&text]).trim(), layout.schema_fingerprint().to_string());
}

fn count(layouts: &[&Layout], fingerprint: fn(&Layout) -> u64) -> usize {
    HashSet::<u64>::from_iter(layouts.iter().map(|layout| fingerprint(layout))).len()
}

#[test]
fn any_change_to_the_stored_form_changes_both_fingerprints() {
    let all = [
        layout!(struct { a: f64, b: i64 }),
        layout!(struct { b: i64, a: f64 }),
        layout!(struct { a: f64, c: i64 }),
        layout!(struct { a: f64, b: u64 }),
        layout!(struct { a: f64, b: [i64; 1] }),
        layout!(struct { a: f64, b: (i64,) }),
        layout!(struct { a: f64, #[h5mpi(rename = "b.0")] b: i64 }),
        layout!(struct { a: f64 }),
        layout!(struct { len: u32, items: [u8; 2] }),
        layout!(#[repr(u8)] enum { A, B }),
        layout!(#[repr(u8)] enum { A, C }),
        layout!(#[repr(u8)] enum { A, B = 2 }),
        layout!(#[repr(i8)] enum { A, B }),
        <FixedVec<u8, 2>>::LAYOUT,
        <FixedStr<6>>::LAYOUT,
        <[u8; 6]>::LAYOUT,
        <[[u8; 2]; 3]>::LAYOUT,
        <[[u8; 3]; 2]>::LAYOUT,
        char::LAYOUT,
        u32::LAYOUT,
    ];
    assert_eq!(count(&all, Layout::schema_fingerprint), all.len());
    assert_eq!(count(&all, Layout::memory_fingerprint), all.len());
}

#[test]
fn only_the_memory_fingerprint_sees_where_fields_lie() {
    let moved = [
        layout!(#[repr(C)] struct { a: u8, b: u64 }),
        layout!(#[repr(C, packed)] struct { a: u8, b: u64 }),
        layout!(#[repr(C, align(32))] struct { a: u8, b: u64 }),
        layout!(#[repr(C)] struct { a: u8, #[h5mpi(skip)] _in_the_padding: u8, b: u64 }),
        layout!(#[repr(C)] struct { a: u8, b: u64, #[h5mpi(skip)] _no_bytes: () }),
    ];
    assert_eq!(count(&moved, Layout::schema_fingerprint), 1);
    assert_eq!(count(&moved, Layout::memory_fingerprint), moved.len());

    let same = [
        moved[0],
        layout!(#[repr(C)] struct { a: u8, b: usize, _marker: PhantomData<String> }),
        layout!(#[repr(C)] struct { #[h5mpi(rename = "a", alias = "z", default)] x: u8, b: u64 }),
    ];
    assert_eq!(count(&same, Layout::memory_fingerprint), 1);
}

#[test]
fn the_byte_map_marks_holes_and_shows_one_element_of_an_array() {
    #[derive(H5MpiType)]
    #[repr(C)]
    struct Hit(Spin, f32);

    let layout = layout!(#[repr(C)] struct {
        #[h5mpi(rename = "Serial number")]
        serial: FixedStr<3>,
        hits: [Hit; 1_000_000],
        #[h5mpi(skip)]
        cache: u64,
        wave: [Complex<f32>; 2],
        alive: bool,
    });
    let expected = r#"
Anonymous: 8000040 bytes (5000020 stored, 3000012 padding, 8 skipped), aligned to 8
 offset     size  field
      0        3  serial as "Serial number": FixedStr<3>
      3        1  (padding)
      4  8000000  hits: [Hit; 1000000]
      4        8    [0]: Hit
      4        1      0: Spin (enum of i8)
      5        3      (padding)
      8        4      1: f32
     12  7999992    (the other elements)
8000004        4  (padding)
8000008        8  cache: (skipped)
8000016       16  wave: [Complex<f32>; 2]
8000032        1  alive: bool
8000033        7  (padding)"#;
    assert_eq!(format!("\n{layout}"), expected);
}
