//! Reductions and scans.

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, H5MpiType, Operation, Reduction};
use h5mpi_suite::shapes::*;
use h5mpi_suite::*;
use num_complex::Complex;

use crate::records::*;

#[test]
fn every_reduction_matches_its_serial_reference() {
    on_nodes([(1, 1), (2, 1), (3, 3), (4, 2)], |world| {
        on_each_channel!(world, all_methods);
        if world.size() == 3 {
            all_methods(&open::<Aligned>(world, false));
        }
    });
}

#[test]
fn other_kinds_of_field_are_reduced() {
    #[derive(H5MpiType, Clone, Copy, Debug, PartialEq)]
    struct Mode {
        amplitude: Complex<f32>,
        counts: [(u8, i64); 2],
    }
    on_ranks([3], |world| {
        let channel = Channel::<Mode>::new(world).unwrap();
        let mode = |n: u8| Mode {
            amplitude: Complex::new(n.into(), -f32::from(n)),
            counts: [(n.wrapping_mul(100), -i64::from(n)); 2],
        };
        assert_eq!(channel.all_reduce([mode(1)], Operation::Sum).unwrap(), [mode(3)]);
        let cubes = channel.all_reduce([mode(2); 9], Operation::Product).unwrap();
        let cube = Mode { amplitude: mode(2).amplitude.powi(3), counts: [(0, -8); 2] };
        assert_eq!(cubes, [cube; 9]);
        assert_error!(channel.all_reduce([mode(1)], Operation::Min), "minimum", "`amplitude`");

        let channel = Channel::<Tagged>::new(world).unwrap();
        let last = |_: &Tagged, right: &Tagged| *right;
        let own = Tagged::samples(world.rank() as usize..world.rank() as usize + 5000);
        assert_eq!(channel.all_reduce(own, last).unwrap(), Tagged::samples(2..5002));

        // Sums that round come out the same on all ranks, however long the slice is.
        let channel = Channel::<f32>::new(world).unwrap();
        let term = [1e8, 3.3, -1e8][world.rank() as usize];
        let short = channel.all_reduce([term], Operation::Sum).unwrap()[0];
        let long = channel.all_reduce(vec![term; 100_000], Operation::Sum).unwrap();
        assert!(long.iter().all(|&sum| sum == short));
        assert_eq!(*channel.all_gather([short]).unwrap(), [short; 3]);
        let zero = if world.rank() == 2 { 0.0 } else { -0.0 };
        let least = channel.all_reduce(vec![zero; 5000], Operation::Min).unwrap();
        let all = channel.all_gather(&least).unwrap();
        assert!(all.iter().all(|zero| zero.to_bits() == least[0].to_bits()));
    });
}

#[test]
fn a_struct_of_500_fields_is_summed() {
    #[derive(H5MpiType, PartialEq)]
    struct Huge(Vast, #[h5mpi(skip)] ());
    let huge = |factor| Huge(Vast::numbered(factor), ());
    on_ranks([2], |world| {
        let own: Vec<_> = (0..20).map(|_| huge(1 + world.rank() as u8)).collect();
        let sums = Channel::new(world).unwrap().all_reduce(own, Operation::Sum).unwrap();
        assert!(sums.len() == 20 && sums.iter().all(|sum| *sum == huge(3)));
    });
}

#[test]
fn a_panic_in_a_function_of_the_user_ends_the_job_even_if_it_is_caught() {
    for in_owner in [false, true] {
        let outcome = Job::new(2).run(|| {
            let universe = h5mpi::mpi::initialize().unwrap();
            let channel = Channel::<u32>::new(&universe.world()).unwrap();
            let fussy = || assert_eq!(channel.rank(), 0, "only one rank fails");
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match in_owner {
                true => channel.redistribute([1], |_| (fussy(), 0).1),
                false => channel.all_reduce([1; 9000], |_: &u32, _: &u32| (fussy(), 0).1),
            }));
        });
        outcome.failed().printed("only one rank fails");
    }
}

#[test]
fn compile_fail_field_wise_operations_and_records_in_flight() {
    let cases = trybuild::TestCases::new();
    // With a case that passes, all are built and not just checked, which evaluates the constants.
    cases.pass("tests/channel/ui/accepted.rs");
    cases.compile_fail("tests/channel/ui/refused/*.rs");
}

pub fn all_methods<T: Record>(channel: &Channel<T>) {
    // Composing the maps `t -> kind * t + id` is associative, but not commutative.
    let compose = |a: Value, b: Value| {
        (
            a.0.wrapping_mul(b.0),
            a.1 + b.1,
            i32::from(a.0.wrapping_mul(b.2 as u8).wrapping_add(a.2 as u8)),
        )
    };
    let function = |a: &T, b: &T| {
        assert!(std::ptr::from_ref(a).is_aligned() && std::ptr::from_ref(b).is_aligned());
        T::of(compose(a.value(), b.value()))
    };
    // The last two are halved, and the last is more than one piece, which grows with the ranks.
    let long = around(channel, 256 << 10 << channel.size().ilog2())[1];
    for len in [0, 1, 50, 2601].into_iter().chain((channel.size() < 4).then_some(long)) {
        all_calls(channel, len, function, &compose);
    }
    for len in [1, 2601] {
        all_calls(channel, len, Operation::Sum, &|a, b| {
            (a.0.wrapping_add(b.0), a.1 + b.1, a.2 + b.2)
        });
    }
    all_calls(channel, 9, Operation::Product, &|a, b| {
        (a.0.wrapping_mul(b.0), a.1 * b.1, a.2.wrapping_mul(b.2))
    });
    for len in [2, 1000] {
        all_calls(channel, len, Operation::Min, &|a, b| (a.0.min(b.0), a.1.min(b.1), a.2.min(b.2)));
        all_calls(channel, len, Operation::Max, &|a, b| (a.0.max(b.0), a.1.max(b.1), a.2.max(b.2)));
    }
}

fn all_calls<T: Record>(
    channel: &Channel<T>,
    len: usize,
    how: impl Reduction<T> + Copy,
    reference: &dyn Fn(Value, Value) -> Value,
) {
    let (rank, size) = (channel.rank(), channel.size());
    let fold =
        |a: Vec<Value>, b: Vec<Value>| a.into_iter().zip(b).map(|(a, b)| reference(a, b)).collect();
    let up_to = |end| (0..end).map(|rank| values(rank, len)).reduce(fold).unwrap();
    let (own, total, prefix) = (records::<T>(rank, len), up_to(size), up_to(rank + 1));
    let filled = |call: &dyn Fn(&mut [T]) -> h5mpi::Result<()>| {
        let mut result = blank(len);
        call(&mut result).map(|()| result).unwrap()
    };

    check(&channel.all_reduce(&own, how).unwrap(), &total);
    check(&filled(&|result| channel.all_reduce_into(&own, how, result)), &total);
    check(&channel.scan(&own, how).unwrap(), &prefix);
    check(&filled(&|result| channel.scan_into(&own, how, result)), &prefix);
    let below = if rank == 0 { Vec::new() } else { up_to(rank) };
    check(&channel.exclusive_scan(&own, how).unwrap(), &below);
    let result = filled(&|result| channel.exclusive_scan_into(&own, how, result));
    if rank == 0 {
        check_blank(&result)
    } else {
        check(&result, &below)
    }
    for root in (0..size).filter(|&root| len < 1000 || root == size - 1) {
        check(&channel.reduce(&own, how, root).unwrap(), if rank == root { &total } else { &[] });
    }
    let result = filled(&|result| channel.reduce_into(&own, how, 0, result));
    if rank == 0 { check(&result, &total) } else { check_blank(&result) }
}
