//! Hundreds of compiled structs, in every `repr`, checked against the addresses of their fields.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;

use h5mpi::layout::Layout;
use h5mpi::mpi::datatype::DatatypeRef;
use h5mpi::mpi::ffi;
use h5mpi::mpi::traits::*;
use h5mpi::{FixedStr, H5MpiType, Result};
use h5mpi_suite::on_ranks;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5t::{self, H5T_class_t};

/// Finds the bytes of each stored leaf, in declared order, with no help from the derive.
trait Probe: H5MpiType {
    /// # Safety
    ///
    /// `this` must point to room for a `Self`.
    unsafe fn leaves(this: *const Self, found: &mut Vec<Range<usize>>) {
        found.push(this.addr()..this.addr() + size_of::<Self>());
    }
}

impl Probe for u8 {}
impl Probe for i16 {}
impl Probe for f32 {}
impl Probe for f64 {}
impl Probe for Tag {}
impl Probe for FixedStr<5> {}

impl<T: Probe, const N: usize> Probe for [T; N] {
    unsafe fn leaves(this: *const Self, found: &mut Vec<Range<usize>>) {
        // SAFETY: each element is within the array.
        (0..N).for_each(|index| unsafe { T::leaves(this.cast::<T>().add(index), found) });
    }
}

#[derive(H5MpiType)]
#[repr(u32)]
enum Tag {
    Only = 7,
}

macro_rules! structs {
    ($($name:ident($($repr:tt)+),)+) => {$(
        #[derive(H5MpiType)]
        #[repr($($repr)+)]
        struct $name<A, B> {
            a: A,
            small: u8,
            #[h5mpi(skip)]
            _skipped: u16,
            b: B,
        }

        impl<A: Probe, B: Probe> Probe for $name<A, B> {
            unsafe fn leaves(this: *const Self, found: &mut Vec<Range<usize>>) {
                // SAFETY: each field is within the struct, and none is read.
                unsafe {
                    A::leaves(&raw const (*this).a, found);
                    u8::leaves(&raw const (*this).small, found);
                    B::leaves(&raw const (*this).b, found);
                }
            }
        }
    )+};
}

structs! {
    Reordered(Rust),
    InOrder(C),
    Packed(C, packed),
    PackedReordered(Rust, packed(2)),
    Packed4(C, packed(4)),
    Aligned(C, align(64)),
}

struct Case {
    name: &'static str,
    size: usize,
    leaves: Vec<Range<usize>>,
    layout: &'static Layout,
    mpi: fn() -> Result<DatatypeRef<'static>>,
    memory: fn() -> Result<hdf5::Datatype>,
    file: fn() -> Result<hdf5::Datatype>,
}

fn case<T: Probe>() -> Case {
    let (room, mut leaves) = (MaybeUninit::<T>::uninit(), Vec::new());
    // SAFETY: it is room for a `T`.
    unsafe { T::leaves(room.as_ptr(), &mut leaves) };
    Case {
        name: std::any::type_name::<T>(),
        size: size_of::<T>(),
        leaves: relative(leaves, room.as_ptr().addr()),
        layout: T::LAYOUT,
        mpi: h5mpi::mpi_datatype::<T>,
        memory: h5mpi::hdf5_memory_type::<T>,
        file: h5mpi::hdf5_file_type::<T>,
    }
}

fn relative(leaves: Vec<Range<usize>>, base: usize) -> Vec<Range<usize>> {
    leaves.into_iter().map(|leaf| leaf.start - base..leaf.end - base).collect()
}

/// Every struct with every pair of one type from each list.
macro_rules! product {
    ($all:ident, [$($name:ident),+], $firsts:tt, $seconds:tt) => {
        $(product!(@firsts $all, $name, $firsts, $seconds);)+
    };
    (@firsts $all:ident, $name:ident, [$($a:ty),+], $seconds:tt) => {
        $(product!(@seconds $all, $name, $a, $seconds);)+
    };
    (@seconds $all:ident, $name:ident, $a:ty, [$($b:ty),+]) => {
        $all.extend([$(case::<$name<$a, $b>> as fn() -> Case),+]);
    };
}

fn cases() -> impl Iterator<Item = Case> {
    let mut all = Vec::new();
    product!(
        all,
        [Reordered, InOrder, Packed, PackedReordered, Packed4, Aligned],
        [u8, f64, Tag, FixedStr<5>, [[i16; 3]; 2], [Reordered<f32, f64>; 2]],
        [i16, f64, [f32; 0], Packed<f64, u8>, [Packed<f64, i16>; 3], [Aligned<f64, f32>; 2]]
    );
    assert_eq!(all.len(), 216);
    all.into_iter().map(|make| make())
}

#[test]
fn mpi_packs_exactly_the_fields() {
    on_ranks([1], |world| {
        for Case { name, size, leaves, layout, mpi, .. } in cases() {
            const RECORDS: usize = 3;
            let byte = |index: usize| (index.wrapping_mul(2_654_435_761) >> 13) as u8;
            let memory = Vec::from_iter((0..RECORDS * size).map(byte));
            let of_record = |record: &[u8]| {
                Vec::from_iter(leaves.iter().flat_map(|leaf| record[leaf.clone()].to_vec()))
            };
            let expected = Vec::from_iter(memory.chunks(size).flat_map(of_record));

            let datatype = mpi().unwrap().as_raw();
            let (mut data, mut lower, mut extent, mut end) = (0, 0, 0, 0);
            let mut packed = vec![0u8; expected.len()];
            // SAFETY: there is a place for each answer.
            unsafe {
                ffi::MPI_Type_size(datatype, &mut data);
                ffi::MPI_Type_get_extent(datatype, &mut lower, &mut extent);
            }
            assert_eq!((lower, extent as usize), (0, size), "{name}");
            assert_eq!(data as usize * RECORDS, expected.len(), "{name}");
            assert_eq!(data as usize, layout.packed_size(), "{name}");
            // SAFETY: the buffers have the lengths that were just checked.
            unsafe {
                let (from, to) = (memory.as_ptr().cast(), packed.as_mut_ptr().cast());
                let (count, room) = (RECORDS as c_int, packed.len() as c_int);
                ffi::MPI_Pack(from, count, datatype, to, room, &mut end, world.as_raw());
            }
            assert_eq!(packed, expected, "{name}");
        }
    });
}

/// The bytes of each leaf of an HDF5 type, by HDF5's own account.
fn hdf5_leaves(datatype: hid_t, base: usize, found: &mut Vec<Range<usize>>) {
    // SAFETY: the ids are live, the lock is held, and each new id is closed.
    hdf5::sync::sync(|| unsafe {
        let size = h5t::H5Tget_size(datatype);
        match h5t::H5Tget_class(datatype) {
            H5T_class_t::H5T_COMPOUND => {
                for index in 0..h5t::H5Tget_nmembers(datatype) as u32 {
                    let member = h5t::H5Tget_member_type(datatype, index);
                    hdf5_leaves(member, base + h5t::H5Tget_member_offset(datatype, index), found);
                    h5t::H5Tclose(member);
                }
            }
            H5T_class_t::H5T_ARRAY => {
                let element = h5t::H5Tget_super(datatype);
                for offset in (0..size).step_by(h5t::H5Tget_size(element)) {
                    hdf5_leaves(element, base + offset, found);
                }
                h5t::H5Tclose(element);
            }
            _ => found.push(base..base + size),
        }
    });
}

#[test]
fn hdf5_has_the_compilers_offsets_in_memory_and_none_between_in_files() {
    for Case { name, size, leaves, memory, file, .. } in cases() {
        let (memory, mut found) = (memory().unwrap(), Vec::new());
        hdf5_leaves(memory.id(), 0, &mut found);
        assert_eq!((memory.size(), &found), (size, &leaves), "{name}");

        let mut end = 0;
        let packed = Vec::from_iter(leaves.iter().map(|leaf| {
            end += leaf.len();
            end - leaf.len()..end
        }));
        let (file, mut found) = (file().unwrap(), Vec::new());
        hdf5_leaves(file.id(), 0, &mut found);
        assert_eq!((file.size(), found), (end, packed), "{name}");
    }
}
