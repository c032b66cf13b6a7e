//! The MPI and HDF5 types as others see them, and their lifetimes.

use std::thread;

use h5mpi::mpi::traits::*;
use h5mpi::mpi::{self, Threading};
use h5mpi::{ErrorKind, FixedStr, FixedVec, H5MpiType, mpi_datatype};
use h5mpi_suite::{Job, assert_error, compile_shared, in_parent, on_ranks, panic_message};
use h5mpi_suite::{python, scratch};
use num_complex::Complex;

#[derive(H5MpiType, Clone, Copy)]
#[repr(i16)]
enum Charge {
    Negative = -1,
    #[h5mpi(rename = "très positif")]
    Positive = 300,
}

#[derive(H5MpiType)]
struct Kinds {
    r#type: Charge,
    alive: bool,
    letter: char,
    #[h5mpi(rename = "2x2")]
    matrix: [[f32; 3]; 4],
    #[h5mpi(rename = "Serial number")]
    serial: FixedStr<5>,
    #[h5mpi(rename = "a.mask")]
    half: half::f16,
    wave: Complex<f64>,
    pair: (u8, usize),
    few: FixedVec<i8, 2>,
}

#[test]
fn h5py_knows_every_kind_of_member() {
    let path = scratch().join("types.h5");
    let file = hdf5::File::create(&path).unwrap();
    let datatype = h5mpi::hdf5_file_type::<Kinds>().unwrap();
    // SAFETY: the ids are live, the name ends in a NUL and the lock is held.
    let status = hdf5::sync::sync(|| unsafe {
        hdf5_sys::h5t::H5Tcommit2(file.id(), c"kinds".as_ptr(), datatype.id(), 0, 0, 0)
    });
    assert_eq!(status, 0);
    drop((datatype, file));
    let script = r#"
        found = h5py.File(sys.argv[1])["kinds"].dtype
        assert found == np.dtype([
            ("type", "i2"), ("alive", "?"), ("letter", "u4"), ("2x2", "f4", (4, 3)),
            ("Serial number", "S5"), ("a.mask", "f2"), ("wave", "c16"),
            ("pair", [("0", "u1"), ("1", "u8")]), ("few", [("len", "u4"), ("items", "i1", (2,))]),
        ]), found
        assert h5py.check_enum_dtype(found["type"]) == {"Negative": -1, "très positif": 300}
        assert h5py.check_string_dtype(found["Serial number"]).encoding == "utf-8"
    "#;
    python(script, &[&path]);
}

#[derive(H5MpiType)]
struct Tracers<const N: usize>([f64; N]);

#[test]
fn types_that_the_libraries_cannot_hold_are_errors() {
    in_parent(|| {
        assert_error!(h5mpi::hdf5_file_type::<Tracers<0>>(), "`Tracers` has nothing");
        assert_error!(h5mpi::hdf5_memory_type::<[u8; 0]>(), "nothing to send or store");
    });
    on_ranks([1], |_| {
        assert_error!(mpi_datatype::<Tracers<0>>(), "`Tracers` has nothing");
        let error = assert_error!(mpi_datatype::<Tracers<{ 1 << 31 }>>(), 1u32 << 31);
        assert_eq!(error.kind(), ErrorKind::Limit);
    });
}

#[test]
fn a_datatype_exists_only_while_mpi_runs() {
    let job = Job::new(1).run(|| {
        assert_error!(mpi_datatype::<Tracers<1>>(), "MPI has not started");
        let message = panic_message(Tracers::<1>::equivalent_datatype);
        assert!(message.contains("`Tracers`: MPI has not started"), "{message}");

        // The `mpi` crate's own universe ends MPI when it is dropped.
        let universe = ::mpi::initialize().unwrap();
        mpi_datatype::<Tracers<1>>().unwrap();
        drop(universe);
        assert_error!(mpi_datatype::<Tracers<1>>(), "MPI has ended");
    });
    job.succeeded();
}

#[test]
fn each_type_is_committed_once_and_all_are_freed() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/derive/count_datatypes.c");
    let job = Job::new(1).preload(compile_shared("count.so", &[&source])).run(|| {
        let _universe = mpi::initialize_with_threading(Threading::Multiple).unwrap();
        let handles = || {
            let all =
                [mpi_datatype::<Tracers<1>>, mpi_datatype::<Tracers<2>>, mpi_datatype::<Kinds>];
            all.map(|datatype| datatype().unwrap().as_raw())
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..100).for_each(|_| assert!(handles() == handles())));
            }
        });
        let [one, two, three] = handles();
        assert!(one != two && two != three && one != three);
    });
    job.succeeded().printed("3 committed, 0 live");
}

#[test]
fn hdf5_types_may_come_before_mpi_and_outlive_it() {
    for hdf5_first in [true, false] {
        let job = Job::new(1).run(|| {
            let make = || h5mpi::hdf5_file_type::<Kinds>().unwrap();
            let early = hdf5_first.then(make);
            let universe = mpi::initialize().unwrap();
            let during = make();
            drop(universe);
            assert_eq!(make().size(), Kinds::LAYOUT.packed_size());
            assert_eq!(during.size(), Kinds::LAYOUT.packed_size());
            drop((early, during));
        });
        job.succeeded();
    }
}
