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

#[test]
fn the_hdf5_crate_reads_and_writes_the_arrays_of_h5mpi() {
    fn records<T>(make: fn(u16) -> T) -> Vec<Reordered<[[T; 3]; 2]>> {
        let record = |i: u16| {
            let large = [[0, 1, 2], [3, 4, 5]].map(|line| line.map(|j| make(i + j)));
            Reordered { small: i as u8, large, inner: [Packed(1.5, 7); 2] }
        };
        // More than HDF5 converts at a time.
        (0..20_000).map(record).collect()
    }
    let path = scratch().join("ours.h5");
    let file = File::create(&path).unwrap();
    file.write("numbers", records(u32::from)).unwrap();
    file.write("pairs", records(|i| (i, 0.5f64))).unwrap();
    file.write("cubes", records(|i| [i, 1])).unwrap();
    file.close().unwrap();

    let file = hdf5::File::open_rw(&path).unwrap();
    let [numbers, pairs, cubes] =
        ["numbers", "pairs", "cubes"].map(|name| file.dataset(name).unwrap());
    assert!(numbers.read_raw::<Reordered<_>>().unwrap() == records(u32::from));
    assert!(numbers.read_raw::<Reordered<_>>().unwrap() == records(f64::from));
    assert!(numbers.read_raw::<Reordered<_>>().unwrap() == records(|i| i));
    assert!(pairs.read_raw::<Reordered<_>>().unwrap() == records(|i| (i, 0.5f64)));
    assert!(cubes.read_raw::<Reordered<_>>().unwrap() == records(|i| [i64::from(i), 1]));
    assert!(numbers.read_raw::<Reordered<[[u32; 2]; 3]>>().is_err());
    assert!(numbers.read_raw::<Reordered<[u32; 6]>>().is_err());
    assert!(pairs.read_raw::<Reordered<[[u32; 3]; 2]>>().is_err());

    // The second of each pair keeps its value.
    pairs.write_raw(&records(|i| (i + 1,))).unwrap();
    drop((numbers, pairs, cubes));
    file.close().unwrap();
    let script = r#"
        large = h5py.File(sys.argv[1])["pairs"]["large"]
        expected = np.arange(20000)[:, None, None] + np.arange(1, 7).reshape(2, 3)
        assert (large["0"] == expected).all() and (large["1"] == 0.5).all()
    "#;
    python(script, &[&path]);
}

/// It compiles only if the name is not ambiguous.
const _: () = {
    use h5mpi::mpi::traits::*;
    use h5mpi::*;
    let _: (Operation, Option<&dyn Communicator>) = (Operation::Sum, None);
};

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
