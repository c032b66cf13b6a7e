//! Transfers that MPI could not count in one call.

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, H5MpiType};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;

use crate::records::{Page as Converted, on_nodes, watched};

/// A page of bytes, with or without a skipped field.
trait Page: H5MpiType + Copy {
    const ZERO: Self;
    fn bytes(&mut self) -> &mut [u8];
}

impl Page for [u8; 4096] {
    const ZERO: Self = [0; 4096];

    fn bytes(&mut self) -> &mut [u8] {
        self
    }
}

impl Page for Converted {
    const ZERO: Self = Self([0; 4096], 0);

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

#[test]
fn transfers_are_cut_into_pieces() {
    let outcome = watched(2, 2).on_world(|world| {
        every_call::<[u8; 4096]>(world, 4096);
        every_call::<[u8; 4096]>(world, 4097);
    });
    outcome.succeeded();
}

#[test]
#[ignore = "needs gigabytes: ./dev test --large"]
fn transfers_over_2_gib_work() {
    on_ranks([2], |world| every_call::<[u8; 4096]>(world, (1 << 19) + 3));
    on_nodes([(2, 1), (2, 2)], |world| every_call::<Converted>(world, (1 << 19) + 3));
    // More records than an `int` can count.
    on_nodes([(2, 1), (2, 2)], |world| {
        let (channel, len) = (Channel::<u8>::new(world).unwrap(), (1 << 31) + 5);
        if world.rank() == 0 {
            let mut bytes = vec![1; len];
            bytes[len - 1] = 2;
            channel.send(bytes, 1).unwrap();
        } else {
            let bytes = channel.receive(0).unwrap();
            assert!(bytes.len() == len && bytes[len - 2..] == [1, 2]);
            assert!(bytes[..1 << 31].chunks(4096).all(|page| page == [1; 4096]));
        }
    });
}

/// Rank 0 sends `len` pages to rank 1 in every way, and each holds one such slice at a time.
fn every_call<T: Page>(world: &SimpleCommunicator, len: usize) {
    let (channel, is_sender) = (Channel::<T>::new(world).unwrap(), world.rank() == 0);
    // Pages go by reference, since an unoptimised build copies a value many times over.
    let patterns = Vec::from_iter((0..251).map(|byte| [byte; 4096]));
    let mut pages = vec![T::ZERO; len];
    for (index, page) in pages.iter_mut().enumerate().filter(|_| is_sender) {
        page.bytes().copy_from_slice(&patterns[index % 251]);
    }
    let check = |pages: &mut [T]| {
        assert_eq!(pages.len(), len);
        for (index, page) in pages.iter_mut().enumerate().filter(|_| !is_sender) {
            assert!(*page.bytes() == patterns[index % 251], "page {index}");
            page.bytes().copy_from_slice(&patterns[0]);
        }
    };
    type Call<'a, T> = &'a dyn Fn(&[T], &mut [T]) -> h5mpi::Result<()>;
    let calls: [Call<T>; 5] = [
        &|from, to| channel.exchange(from, 1 - world.rank(), to),
        &|from, to| {
            channel.scope(|scope| {
                scope.send(from, 1 - world.rank())?;
                scope.receive_into(1 - world.rank(), to).map(drop)
            })
        },
        &|from, to| channel.gather_into(from, 1, to),
        &|from, to| channel.scatter_into(&[&[], from], 0, to),
        &|from, to| channel.all_to_all_into(&[&[], from], to),
    ];
    for call in calls {
        let (from, to) = pages.split_at_mut(if is_sender { len } else { 0 });
        call(from, to).unwrap();
        check(&mut pages);
    }
    channel.broadcast_into(&mut pages, 0).unwrap();
    check(&mut pages);

    // An `Operation` is cut into the same pieces, but would take minutes over so many bytes.
    let mut firsts = channel.reduce(&pages, |first: &T, _: &T| *first, 1).unwrap();
    check(if is_sender { &mut pages } else { &mut firsts });
    drop(firsts);

    pages.truncate(if is_sender { len } else { 0 });
    pages.shrink_to_fit();
    check(&mut channel.all_gather(&pages).unwrap().into_vec());
    let mut moved = channel.redistribute(&pages, |_| 1).unwrap();
    check(if is_sender { &mut pages } else { &mut moved });
}
