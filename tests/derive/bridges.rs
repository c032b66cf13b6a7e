//! Derived types in plain calls of the `mpi` and `hdf5` crates.

use std::fmt::Debug;
use std::marker::PhantomData;

use h5mpi::mpi::collective::SystemOperation;
use h5mpi::mpi::topology::SimpleCommunicator;
use h5mpi::mpi::traits::*;
use h5mpi::{File, FixedStr, H5MpiType};
use h5mpi_suite::{on_ranks, python, scratch};
use hdf5::H5Type;
use num_complex::Complex;

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
struct Aligned(f64, i32);

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(C, packed)]
struct Packed(f64, u8);

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
struct Reordered<T> {
    small: u8,
    large: T,
    inner: [Packed; 2],
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(i8)]
enum Spin {
    Down = -1,
    Up = 1,
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[h5mpi(unsafe(bridges))]
struct Vouched {
    spin: Spin,
    alive: bool,
    name: FixedStr<3>,
}

#[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
struct Amplitude(Complex<f32>);

fn reordered(i: u8) -> Reordered<f64> {
    Reordered { small: i, large: 0.5 + f64::from(i), inner: [Packed(1.5, i), Packed(-2.0, 9)] }
}

fn vouched(i: u8) -> Vouched {
    let spin = if i == 1 { Spin::Down } else { Spin::Up };
    Vouched { spin, alive: i > 1, name: format!("n{i}").parse().unwrap() }
}

fn pass_three<T: Equivalence + PartialEq + Debug>(world: &SimpleCommunicator, make: fn(u8) -> T) {
    let records = [1, 2, 3].map(make);
    match world.rank() {
        0 => world.process_at_rank(1).send(&records[..]),
        _ => assert_eq!(world.process_at_rank(0).receive_vec::<T>().0, records),
    }
}

#[test]
fn the_mpi_crate_moves_every_record_of_a_slice() {
    on_ranks([2], |world| {
        pass_three(world, |i| Aligned(f64::from(i), -i32::from(i)));
        pass_three(world, |i| Packed(f64::from(i), i));
        pass_three(world, reordered);
        pass_three(world, vouched);

        // A transparent struct is MPI's own type, which its own operations accept.
        let (mine, mut sum) = (Amplitude(Complex::new(1.0, -2.0)), Amplitude(Complex::ZERO));
        world.all_reduce_into(&mine, &mut sum, SystemOperation::sum());
        assert_eq!(sum.0, Complex::new(2.0, -4.0));
    });
}

#[test]
fn the_hdf5_crate_writes_what_h5py_reads() {
    fn round_trip<T: H5Type + PartialEq + Debug>(file: &hdf5::File, name: &str, make: fn(u8) -> T) {
        let records = [1, 2].map(make);
        let builder = file.new_dataset_builder().packed(true);
        let dataset = builder.with_data(&records).create(name).unwrap();
        assert_eq!(dataset.read_raw::<T>().unwrap(), records);
    }
    let path = scratch().join("bridged.h5");
    let file = hdf5::File::create(&path).unwrap();
    round_trip(&file, "reordered", reordered);
    round_trip(&file, "vouched", vouched);
    file.close().unwrap();

    let script = r#"
        file = h5py.File(sys.argv[1])
        rows = file["reordered"][:]
        assert rows.dtype.names == ("small", "large", "inner"), rows.dtype
        assert rows["large"].tolist() == [1.5, 2.5]
        assert rows["inner"]["1"].tolist() == [[1, 9], [2, 9]]
        assert file["vouched"][:].tolist() == [(-1, False, b"n1"), (1, True, b"n2")]
    "#;
    python(script, &[&path]);
}

#[test]
fn h5mpi_reads_the_padded_and_nested_arrays_of_the_hdf5_crate() {
    let path = scratch().join("padded.h5");
    let records =
        [Reordered { small: 1, large: [[1u16, 2, 3], [4, 5, 6]], inner: [Packed(1.5, 7); 2] }];
    let file = hdf5::File::create(&path).unwrap();
    file.new_dataset_builder().with_data(&records).create("records").unwrap();
    file.close().unwrap();

    let found: Vec<Reordered<[[u16; 3]; 2]>> = File::open(&path).unwrap().read("records").unwrap();
    assert_eq!(found, records);
}

/// An inherent constant hides that of a trait, where its bounds hold.
struct Implements<T>(PhantomData<T>);

trait Otherwise {
    const MPI: bool = false;
    const HDF5: bool = false;
}

impl<T> Otherwise for Implements<T> {}

impl<T: Equivalence> Implements<T> {
    const MPI: bool = true;
}

impl<T: H5Type> Implements<T> {
    const HDF5: bool = true;
}

#[test]
fn only_types_that_any_bytes_fit_are_bridged() {
    #[derive(H5MpiType)]
    struct Flagged(f64, bool);
    #[derive(H5MpiType)]
    struct Skipping(f64, #[h5mpi(skip)] u8);
    #[derive(H5MpiType)]
    #[h5mpi(no_bridges)]
    struct OptedOut(f64);
    #[derive(H5MpiType, ::mpi::traits::Equivalence)]
    #[h5mpi(no_bridges)]
    struct Upstream(f64);

    macro_rules! expect {
        ($expected:expr => $($type:ty),+) => {$(
            let found = (Implements::<$type>::MPI, Implements::<$type>::HDF5);
            assert_eq!(found, $expected, stringify!($type));
        )+};
    }
    expect!((true, true) => Packed, Vouched, Reordered<(u8, [f32; 2])>, Reordered<Vouched>);
    expect!((true, true) => Reordered<OptedOut>, Reordered<()>);
    expect!((false, false) => Spin, Flagged, Skipping, OptedOut, Reordered<Spin>, Reordered<char>);
    expect!((false, false) => Reordered<[Flagged; 2]>, Reordered<(u8, FixedStr<2>)>);
    expect!((true, false) => Upstream);
}
