//! What the ranks must agree on, and what happens when they do not.

use h5mpi::mpi::traits::*;
use h5mpi::{Channel, ErrorKind, H5MpiType, Operation};
use h5mpi_suite::shapes::{Sample, Shape};
use h5mpi_suite::*;
use mpi::topology::SimpleCommunicator;

use crate::records::*;

#[test]
fn ranks_with_different_schemas_all_get_an_error_that_names_the_field() {
    #[derive(H5MpiType)]
    struct Forwards {
        a: f64,
        b: i64,
    }
    #[derive(H5MpiType)]
    struct Backwards {
        b: i64,
        a: f64,
    }
    #[derive(H5MpiType)]
    struct Longer {
        a: f64,
        b: i64,
        charge: f32,
    }
    fn against<Last: H5MpiType>(world: &SimpleCommunicator) -> h5mpi::Result<()> {
        match world.rank() {
            2 => Channel::<Last>::new(world).map(drop),
            _ => Channel::<Forwards>::new(world).map(drop),
        }
    }
    on_ranks([3], |world| {
        assert_error!(against::<Backwards>(world), "`a` of type f64", "rank 2", "`b` of type i64");
        assert_error!(against::<Longer>(world), "`charge`");
        assert_error!(against::<[f64; 0]>(world), "rank 2", "nothing to send");
        assert_error!(against::<[u8; 65 << 20]>(world), "rank 2", "at most");
        against::<Forwards>(world).unwrap();
    });
}

#[test]
fn records_of_any_size_and_alignment_arrive_whole() {
    fn three<T: Record>(world: &SimpleCommunicator) {
        let (channel, mut incoming) = (open::<T>(world, false), blank::<T>(4));
        channel
            .exchange(records::<T>(world.rank(), 3), 1 - world.rank(), &mut incoming[..3])
            .unwrap();
        check(&incoming[..3], &values(1 - world.rank(), 3));
        check_blank(&incoming[3..]);
    }
    fn shape<T: Shape>(world: &SimpleCommunicator) {
        let all = Channel::<T>::new(world).unwrap().broadcast(T::samples(0..3000), 1);
        assert!(all.unwrap() == <T as Sample>::samples(0..3000));
    }
    on_ranks([2], |world| {
        three::<Aligned>(world);
        three::<Packed>(world);
        for_each_shape!(shape(world));

        // One record that is longer than a block.
        let channel = Channel::<[u8; 140_000]>::new(world).unwrap();
        let own: Vec<_> = (0..3).map(|index| [index + 3 * world.rank() as u8; 140_000]).collect();
        let mine = channel.redistribute(&own, |record| i32::from(record[0] % 2)).unwrap();
        assert!(
            mine.iter().zip((world.rank() as u8..).step_by(2)).all(|(got, n)| *got == [n; 140_000])
        );
        assert_eq!(mine.len(), 3);
        assert!(channel.all_reduce(&own[..1], Operation::Sum).unwrap() == [[3; 140_000]]);
    });
}

#[test]
fn a_mistake_on_one_rank_is_the_same_error_on_all() {
    on_nodes([(2, 1), (3, 2)], |world| on_each_channel!(world, mistakes));
}

fn mistakes<T: Record>(channel: &Channel<T>) {
    let (size, sum) = (channel.size(), Operation::Sum);
    for (len, culprit) in [(2, 0), (2, size - 1), (2000, 0), (33_000, size - 1)] {
        let wrong = channel.rank() == culprit;
        let (extra, by) = (usize::from(wrong), format!("rank {culprit}"));
        let (own, mut room) = (records::<T>(0, len), blank::<T>(len * size as usize + 1));
        let (parts, all) = (vec![&own[..]; size as usize], len * size as usize);

        let other_root = i32::from(wrong);
        assert_error!(channel.broadcast(&own, other_root), "disagree", "root 0", "root 1");
        assert_error!(channel.gather(&own, other_root), "root 0", "root 1");
        assert_error!(channel.scatter(&parts, other_root), "root 0", "root 1");
        assert_error!(channel.reduce(&own, sum, other_root), "root 0", "root 1");
        for root in [-1, size] {
            assert_error!(channel.scatter(&parts, root), format!("root {root} is not among"));
            let root = if wrong { root } else { 0 };
            let error = assert_error!(channel.broadcast_into(&mut room, root), "is not among");
            assert_eq!((error.kind(), error.rank()), (ErrorKind::Input, Some(culprit)));
        }

        assert_error!(channel.broadcast_into(&mut room[..len + extra], 0), len, len + 1);
        assert_error!(channel.all_reduce(&own[extra..], sum), len, len - 1);
        assert_error!(channel.scan_into(&own, sum, &mut room[..len + extra]), by, len + 1);
        assert_error!(channel.gather_into(&own, culprit, &mut room), by, all, all + 1);
        assert_error!(channel.all_gather_into(&own, &mut room[..all + extra]), by, all + 1);
        assert_error!(channel.scatter_into(&parts, 0, &mut room[..len + extra]), by, len + 1);
        assert_error!(channel.all_to_all_into(&parts, &mut room[..all - extra]), by, all - 1);
        assert_error!(channel.all_to_all(&parts[extra..]), by, "parts");
        assert_error!(channel.scatter(&parts[1..], culprit), by, "parts");
        check_blank(&room);

        let operation = if wrong { Operation::Max } else { sum };
        assert_error!(channel.all_reduce(&own, operation), "Sum", "Max");
        let first = |left: &T, _: &T| T::of(left.value());
        let result = if wrong { channel.scan(&own, first) } else { channel.scan(&own, sum) };
        assert_error!(result, "Sum", "a function");
        let result = if wrong { channel.scan(&own, sum) } else { channel.broadcast(&own, 0) };
        assert_error!(result, "`scan`", "`broadcast`");

        for stray in [-1, size] {
            let owner = |record: &T| if wrong && record.value().2 == 13 { stray } else { 0 };
            assert_error!(
                channel.redistribute(&own, owner),
                by,
                "record 1",
                format!("is rank {stray}")
            );
        }
        let nested =
            |_: &T| assert_error!(channel.all_gather([]), "inside another").rank().unwrap_or(0);
        channel.redistribute(&own[..1], nested).unwrap();

        check(&channel.redistribute(&own, |_| channel.rank()).unwrap(), &values(0, len));
    }
}
