//! Reductions. The baseline's operation is a plain loop, which it declares commutative.

use std::ffi::{c_int, c_void};

use h5mpi::{Operation, Reduction};
use h5mpi_suite::bench::Bench;
use h5mpi_suite::shapes::Shape;
use mpi::collective::UnsafeUserOperation;
use mpi::ffi::MPI_Datatype;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use crate::SIZES;
use crate::records::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    AllReduce,
    Reduce,
    Scan,
}

pub fn reduce<T: Shape + Timed, B: Baseline>(bench: &Bench, call: Call, sizes: &[usize]) {
    reduce_with::<T, B>(bench, call, sizes, T::fold);
}

/// For the shapes whose own operation is the sum of every field.
pub fn field_wise_sum<T: Shape + Timed, B: Baseline>(bench: &Bench) {
    reduce_with::<T, B>(bench, Call::AllReduce, &SIZES, Operation::Sum);
}

fn reduce_with<T: Shape + Timed, B: Baseline>(
    bench: &Bench,
    call: Call,
    sizes: &[usize],
    how: impl Reduction<T> + Copy,
) {
    let (world, rank, root) =
        (bench.world(), bench.world().rank(), bench.world().process_at_rank(0));
    // SAFETY: the operation is used on the baseline's records alone.
    let operation = unsafe { UnsafeUserOperation::commutative(fold::<B>) };
    for mut setup in setups::<T, B>(bench, sizes, [1, 1]) {
        let Setup { row, channel, theirs, ours } = &mut setup;
        let (own, result) = (&theirs.outgoing[..], &mut theirs.incoming[..]);
        let mut plain = || match call {
            Call::AllReduce => world.all_reduce_into(own, result, &operation),
            Call::Reduce if rank == 0 => root.reduce_into_root(own, result, &operation),
            Call::Reduce => root.reduce_into(own, &operation),
            Call::Scan => world.scan_into(own, result, &operation),
        };
        let (own, result) = (&ours.outgoing[..], &mut ours.incoming[..]);
        let mut reduce = || match call {
            Call::AllReduce => channel.all_reduce_into(own, how, result),
            Call::Reduce => channel.reduce_into(own, how, 0, result),
            Call::Scan => channel.scan_into(own, how, result),
        };
        row.compare(
            B::NAME,
            |timer| timer.batch(&mut plain),
            |timer| timer.batch(|| reduce().unwrap()),
        );
        match (call, rank) {
            (Call::Reduce, 1) => {}
            (Call::Scan, 0) => setup.check(0..setup.row.size()),
            _ => assert_eq!([is_folded(&theirs.incoming), is_folded(&ours.incoming)], [true; 2]),
        }
    }
}

/// Either order will do, since an operation that picks a record may meet equal keys.
fn is_folded<T: Timed>(result: &[T]) -> bool {
    let pairs = (0..).map(|i| (T::sample(i), T::sample(result.len() + i)));
    result.iter().zip(pairs).all(|(got, (a, b))| [a.fold(&b), b.fold(&a)].contains(got))
}

unsafe extern "C" fn fold<T: Timed>(
    left: *mut c_void,
    right: *mut c_void,
    len: *mut c_int,
    _: *mut MPI_Datatype,
) {
    let (left, right) = (left.cast::<T>(), right.cast::<T>());
    // SAFETY: MPI passes `len` records at both places.
    unsafe {
        for index in 0..*len as usize {
            *right.add(index) = (*left.add(index)).fold(&*right.add(index));
        }
    }
}
